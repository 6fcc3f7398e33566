// Finds the tensors that share their channels with a layer's result, by a flood fill through the operators that a
// change of those channels passes through, forwards and backwards. It ends at layers, whose weights take the change in.
#include "sema/ops/reduce.h"
#include "sema/quantise/prepare/prepare.h"

typedef struct GroupSearch {
    Quantiser *quantiser;
    Arena *arena;
    ChannelChange change;
    ChannelGroup *group;
    Map axes; // by member
} GroupSearch;

static int64_t length_of(const Node *node, int axis) {
    return node->type->dims[axis].value;
}

static bool is_reduction(const Node *node) {
    return node_is_any(node, (const char *[]){"mean", "sum", "max", "min", NULL});
}

static bool is_arithmetic(const Node *node) {
    return node_is_any(node, (const char *[]){"add", "subtract", "multiply", "maximum", "minimum", NULL});
}

static bool is_window(const Node *node) {
    return node_is_any(
        node, (const char *[]){"nn.max_pool2d", "nn.avg_pool2d", "nn.adaptive_avg_pool2d", "image.resize2d", NULL});
}

static int axis_before_reshape(const Node *node, int axis) {
    Shape from = type_to_shape(node_operand(node, 0)->type), to = type_to_shape(node->type);
    for (int own = 0; own < from.rank; own++)
        if (from.dims[own] == to.dims[axis] &&
            shape_product(&from, own, from.rank) == shape_product(&to, axis, to.rank))
            return own;
    return -1;
}

static int axis_before_reduction(const Node *node, int axis) {
    uint32_t reduced = reduced_axes(&node->call);
    for (int own = 0, kept = 0; own < node_operand(node, 0)->type->rank; own++) {
        bool is_reduced = reduced >> own & 1;
        if (kept == axis && !is_reduced) return own;
        if (!is_reduced || arg_int(&node->call, "keepdims")) kept++;
    }
    return -1;
}

static int axis_before_take(const Node *node, int axis) {
    if (!arg_given(&node->call, "axis")) return -1;
    int taken = (int)arg_int(&node->call, "axis"), gained = node->type->rank - node_operand(node, 0)->type->rank;
    if (axis < taken) return axis;
    return axis - gained > taken ? axis - gained : -1;
}

static bool lists_axis(const Node *node, const char *param, int axis) {
    int64_t axes[MAX_RANK];
    for (int i = arg_ints(&node->call, param, axes, MAX_RANK) - 1; i >= 0; i--)
        if (axes[i] == axis) return true;
    return false;
}

// The same as `operand_axis`, but that the lengths may still differ.
static int matching_axis(const Node *node, int operand, int axis) {
    if (node_has_trait(node, OP_RESHAPE)) return axis_before_reshape(node, axis);
    if (is_reduction(node)) return axis_before_reduction(node, axis);
    if (node_is(node, "take")) return axis_before_take(node, axis);
    if (node_is(node, "permute_dims")) {
        int64_t axes[MAX_RANK];
        return arg_ints(&node->call, "axes", axes, MAX_RANK) ? (int)axes[axis] : node->type->rank - 1 - axis;
    }
    if (node_is(node, "strided_slice")) return lists_axis(node, "axes", axis) ? -1 : axis;
    if (node_is(node, "concat")) return lists_axis(node, "axis", axis) ? -1 : axis;
    if (node_is(node, "nn.pad")) return arg_float(&node->call, "pad_value") == 0 ? axis : -1;
    if (is_window(node)) return arg_is(&node->call, "layout", "NHWC") && axis == 3 ? axis : -1;
    if (!is_arithmetic(node) && !is_table(node) && !is_clamp(node)) return -1;
    return axis - (node->type->rank - node_operand(node, operand)->type->rank);
}

int operand_axis(const Node *node, int operand, int axis) {
    if (node->kind != NODE_CALL || !is_float_tensor(node) || !is_float_tensor(node_operand(node, operand))) return -1;
    int own = matching_axis(node, operand, axis);
    return own >= 0 && length_of(node_operand(node, operand), own) == length_of(node, axis) ? own : -1;
}

static bool add_member(GroupSearch *search, Node *node, int axis) {
    const int *known = map_get(&search->axes, node);
    if (known) return *known == axis;
    map_put(search->arena, &search->axes, node, COPY_ARRAY(search->arena, int, &axis, 1));
    vec_push(search->arena, &search->group->members, (NodeAxis){.node = node, .axis = axis});
    return node->type->dtype.storage == SCALAR_FLOAT32;
}

static void add_constant(GroupSearch *search, Node *user, int operand, int axis, bool is_reader) {
    vec_push(search->arena, &search->group->constants,
             (ChannelConstant){.user = user, .operand = operand, .axis = axis, .is_reader = is_reader});
}

// Whether training left at least half of the weights zero. Mixing channels would fill those in, and reordering the
// inputs would break the pattern that lets an NPU skip them.
static bool is_sparse(const WeightedLayer *layer) {
    const float *weights = layer->weights->data;
    int64_t count = tensor_count(layer->weights), zeros = 0;
    for (int64_t i = 0; i < count; i++) zeros += weights[i] == 0;
    return 2 * zeros >= count;
}

static bool can_change(const GroupSearch *search, const WeightedLayer *layer) {
    if (layer->kind == LAYER_OTHER || fact_of(search->quantiser, layer->product)->shares_weights) return false;
    return search->change != CHANGE_BASIS || (layer->kind == LAYER_DENSE && !is_sparse(layer));
}

static bool follow_writer(GroupSearch *search, const WeightedLayer *layer, int axis) {
    if (!can_change(search, layer) || axis != layer->result_axis) return false;
    add_constant(search, layer->product, 1, layer->output_axis, false);
    add_constant(search, layer->sum, 1, 0, false);
    bool passes_through = layer->kind == LAYER_DEPTHWISE && search->change == CHANGE_ORDER;
    return !passes_through || add_member(search, node_operand(layer->product, 0), axis);
}

static bool follow_reader(GroupSearch *search, const WeightedLayer *layer, NodeAxis member) {
    if (!can_change(search, layer) || member.axis != member.node->type->rank - 1) return false;
    if (layer->kind == LAYER_DEPTHWISE && search->change == CHANGE_ORDER)
        return add_member(search, layer->sum, member.axis);
    if (search->change == CHANGE_ORDER && is_sparse(layer)) return false;
    add_constant(search, layer->product, 1, layer->kind == LAYER_DENSE ? layer->input_axis : layer->output_axis, true);
    vec_push(search->arena, &search->group->readers, *layer);
    return true;
}

// Whether the operator gives the changed result when its operands are changed.
static bool commutes(GroupSearch *search, const Node *node) {
    if (search->change == CHANGE_ORDER) return true;
    static const char *const selections[] = {"nn.relu", "nn.leakyrelu", "nn.max_pool2d", "max",
                                             "min",     "maximum",      "minimum",       NULL};
    if (node_is_any(node, selections)) return search->change == CHANGE_SCALE;
    if (!node_is(node, "clip")) return !is_table(node);
    search->group->has_clip = true;
    Value low = arg(&node->call, "min");
    return search->change == CHANGE_SCALE && value_is_number(low) && value_to_double(low) == 0;
}

// Whether an operand of the node changes along with its result. Of two factors that both have the channels, only one
// is scaled: the larger, to which the other is a gate.
static bool carries(const GroupSearch *search, const Node *node, int operand, int axis) {
    if (operand_axis(node, operand, axis) < 0) return false;
    if (!node_is(node, "multiply") || search->change == CHANGE_ORDER || operand_axis(node, 1 - operand, axis) < 0)
        return true;
    const Node *own = node_operand(node, operand), *other = node_operand(node, 1 - operand);
    return search->change == CHANGE_SCALE && !node_constant(own) &&
           (node_constant(other) || element_count(own) > element_count(other));
}

static bool follow_operands(GroupSearch *search, NodeAxis member) {
    Node *node = member.node;
    WeightedLayer layer;
    if (layer_of_sum(node, &layer)) return follow_writer(search, &layer, member.axis);
    if (node->kind != NODE_CALL || !commutes(search, node)) return false;
    bool has_carrier = false;
    for (int i = 0; i < node->operand_count; i++) {
        Node *operand = node_operand(node, i);
        int axis = operand_axis(node, i, member.axis);
        if (carries(search, node, i, member.axis)) {
            has_carrier = true;
            if (node_constant(operand)) add_constant(search, node, i, axis, false);
            else if (!add_member(search, operand, axis)) return false;
        } else if (node_is(node, "multiply")) {
            search->group->has_gate |= axis >= 0;
        } else if (is_float_tensor(operand) && (search->change != CHANGE_ORDER || !is_arithmetic(node))) {
            return false;
        }
    }
    return has_carrier;
}

static bool reduces_only(const Node *node, int axis) {
    return node && (node_is(node, "mean") || node_is(node, "sum")) && reduced_axes(&node->call) == 1U << axis;
}

static bool is_centring(const Node *node, NodeAxis member) {
    if (!node || !node_is(node, "subtract") || node_operand(node, 0) != member.node) return false;
    const Node *mean = node_operand(node, 1);
    return node_is(mean, "mean") && reduces_only(mean, member.axis) && arg_int(&mean->call, "keepdims") &&
           node_operand(mean, 0) == member.node && only_user(mean);
}

// Notes the steps of a norm that read all the channels at once. False for any other user.
static bool follow_norm(GroupSearch *search, NodeAxis member, Node *user) {
    if (is_centring(user, member)) {
        vec_push(search->arena, &search->group->centrings, user);
        return true;
    }
    if (node_is(user, "mean") && is_centring(only_user(user), member)) return true;
    bool is_square = node_is(user, "multiply") && node_operand(user, 0) == node_operand(user, 1);
    if (!is_square || !reduces_only(only_user(user), member.axis)) return false;
    search->group->has_norm = true;
    return true;
}

static bool follow_use(GroupSearch *search, NodeAxis member, const Use *use) {
    Node *user = use->user;
    WeightedLayer layer;
    if (layer_of_product(user, &layer)) return follow_reader(search, &layer, member);
    if (search->change == CHANGE_BASIS && follow_norm(search, member, user)) return true;
    if (user->kind != NODE_CALL || !is_float_tensor(user)) return false;
    int operand = (int)(use - user->operands);
    for (int axis = 0; axis < user->type->rank; axis++)
        if (operand_axis(user, operand, axis) == member.axis)
            return carries(search, user, operand, axis) && add_member(search, user, axis);
    return false;
}

bool find_channel_group(Quantiser *quantiser, Arena *arena, const WeightedLayer *layer, ChannelChange change,
                        ChannelGroup *group) {
    *group = (ChannelGroup){.channels = layer->channels};
    GroupSearch search = {.quantiser = quantiser, .arena = arena, .change = change, .group = group};
    if (layer->channels < 2 || !add_member(&search, layer->sum, layer->result_axis)) return false;
    for (int i = 0; i < group->members.count; i++) {
        NodeAxis member = group->members.items[i];
        if (!follow_operands(&search, member)) return false;
        use_each(use, member.node)
            if (!follow_use(&search, member, use)) return false;
    }
    return true;
}

void each_channel_group(Quantiser *quantiser, ChannelChange change,
                        void (*visit)(Quantiser *quantiser, Arena *scratch, const ChannelGroup *group)) {
    Arena *arena = arena_create(quantiser->ctx), *scratch = arena_create(quantiser->ctx);
    Map seen = {0};
    block_each(node, quantiser->function->body) {
        WeightedLayer layer;
        ChannelGroup group;
        if (map_get(&seen, node) || !layer_of_sum(node, &layer)) continue;
        if (find_channel_group(quantiser, scratch, &layer, change, &group)) visit(quantiser, scratch, &group);
        vec_each(member, &group.members) map_put(arena, &seen, member->node, member->node);
        arena_rewind(scratch, (ArenaMark){0});
    }
    arena_destroy(scratch);
    arena_destroy(arena);
}
