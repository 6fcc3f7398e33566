// Gives each part of a packed state a tensor, and so a scale and a width, of its own.
//
// Exporters often stack the hidden and cell states of several LSTM layers into one tensor, and slice them out again at
// the next inference. The first stay within 1, and the second reach hundreds. To see which slice is which part, the
// elements of the parts are numbered, and the operators that pack and slice them are run on those numbers.
#include "sema/ir/transform.h"
#include "sema/quantise/measure/playback.h"
#include "sema/quantise/prepare/prepare.h"

// A float32 holds every integer up to this.
enum { MAX_NUMBERED_ELEMENTS = 1 << 24, MAX_PACKING_DEPTH = 32 };

typedef struct StatePart {
    Node *next;           // its value for the next inference
    int64_t first_number; // that of its first element
    Nodes readers;        // the views of the packed state that hold just this part
} StatePart;

typedef struct Unpacking {
    Context *ctx;
    Arena *scratch;
    VEC(StatePart) parts;
    int64_t numbered_count;
} Unpacking;

static const Tensor *add_part(Unpacking *unpacking, Node *node) {
    vec_each(part, &unpacking->parts)
        if (part->next == node) return NULL;
    Shape shape = type_to_shape(node->type);
    Tensor *numbers = tensor_new(unpacking->scratch, PLAIN(SCALAR_FLOAT32), &shape);
    vec_push(unpacking->scratch, &unpacking->parts,
             (StatePart){.next = node, .first_number = unpacking->numbered_count});
    for (int64_t i = 0; i < shape_count(&shape); i++) ((float *)numbers->data)[i] = (float)unpacking->numbered_count++;
    return numbers;
}

// Finds the parts that are packed into `node`, and gives the numbers of its elements. NULL if that cannot be done.
static const Tensor *number_packed(Unpacking *unpacking, Node *node, int depth) {
    if (!is_activation(node) || element_count(node) == 0 || depth > MAX_PACKING_DEPTH) return NULL;
    bool is_view = node->operand_count == 1 && (node_has_trait(node, OP_RESHAPE) || node_is(node, "permute_dims"));
    if (!is_view && !node_is(node, "concat") && !node_is(node, "stack")) return add_part(unpacking, node);
    const Tensor **operands = NEW_ARRAY(unpacking->scratch, const Tensor *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        if (!(operands[i] = number_packed(unpacking, node_operand(node, i), depth + 1))) return NULL;
    return run_on_floats(unpacking->ctx, unpacking->scratch, node, operands, NULL);
}

// The part whose elements these are, all of them and in their order. Else NULL.
static StatePart *part_with(const Unpacking *unpacking, const Tensor *numbers) {
    vec_each(part, &unpacking->parts) {
        int64_t count = element_count(part->next), i = 0;
        if (count != tensor_count(numbers)) continue;
        while (i < count && ((const float *)numbers->data)[i] == (float)(part->first_number + i)) i++;
        if (i == count) return part;
    }
    return NULL;
}

// Follows the views of `node` down to single parts. False if anything else reads it.
static bool find_readers(Unpacking *unpacking, Node *node, const Tensor *numbers, int depth) {
    StatePart *part = part_with(unpacking, numbers);
    if (part) {
        while (only_user(node) && node_has_trait(only_user(node), OP_RESHAPE)) node = only_user(node);
        vec_push(unpacking->scratch, &part->readers, node);
        return true;
    }
    use_each(use, node) {
        Node *user = use->user;
        if (!node_has_trait(user, OP_VIEW) || user->operand_count != 1 || depth > MAX_PACKING_DEPTH) return false;
        const Tensor *viewed = run_on_floats(unpacking->ctx, unpacking->scratch, user, &numbers, NULL);
        if (!viewed || !find_readers(unpacking, user, viewed, depth + 1)) return false;
    }
    return true;
}

// An LSTM's state has types of its own. So even one part gains if it goes from layer to layer with no reshape between.
static bool is_worth_unpacking(const Unpacking *unpacking, const Node *packed) {
    const StatePart *part = unpacking->parts.items;
    if (unpacking->parts.count > 1) return true;
    bool is_from_lstm = node_is(part->next, "tuple_get") && node_is(node_operand(part->next, 0), "nn.lstm");
    return is_from_lstm && part->readers.count > 0 && part->readers.items[0] != packed;
}

static void add_state_for(Context *ctx, Function *function, Name name, Span span, const StatePart *part) {
    Node *param = function_add_param(ctx, function, name, part->next->type, span);
    vec_each(reader, &part->readers) {
        Builder builder = builder_before(ctx, *reader);
        Shape shape = type_to_shape((*reader)->type);
        Value lengths = value_ints(ctx->arena, shape.dims, shape.rank);
        bool fits = type_equal(param->type, (*reader)->type);
        node_replace_uses(*reader, fits ? param : BUILD(&builder, "reshape", OPERAND(param), {.value = lengths}));
    }
}

static void remove_at(Nodes *nodes, int index) {
    nodes->count--;
    for (int i = index; i < nodes->count; i++) nodes->items[i] = nodes->items[i + 1];
}

static void set_state_count(Context *ctx, Function *function, int count) {
    // Copies of a function share the entries of its attributes.
    Dict attrs = {0};
    vec_each(entry, &function->attrs) dict_set(ctx->arena, &attrs, entry->key, entry->value);
    dict_set(ctx->arena, &attrs, value_string(ctx, "state"), value_int(count));
    function->attrs = attrs;
}

// The state is that many places from the end. Its parts come last, so the states before it keep their places.
static void unpack_state(Context *ctx, Arena *scratch, Function *function, int from_end) {
    Nodes results = function_outputs(ctx, function);
    Node *packed = function->params.items[function->params.count - from_end];
    if (!is_float_tensor(packed) || element_count(packed) > MAX_NUMBERED_ELEMENTS) return;
    Unpacking unpacking = {.ctx = ctx, .scratch = scratch};
    const Tensor *numbers = number_packed(&unpacking, results.items[results.count - from_end], 0);
    if (!numbers || !find_readers(&unpacking, packed, numbers, 0) || !is_worth_unpacking(&unpacking, packed)) return;

    int count = function_state_count(function) - 1 + unpacking.parts.count;
    remove_at(&function->params, function->params.count - from_end);
    remove_at(&results, results.count - from_end);
    vec_each(part, &unpacking.parts) vec_push(ctx->arena, &results, part->next);
    // The result is rebuilt first, as a part that is only handed on is itself a reader.
    Builder builder = builder_at_end(ctx, function->body);
    Node *tuple = build_tuple(&builder, results.items, results.count);
    block_set_result(function->body, tuple);
    for (int i = 0; i < unpacking.parts.count; i++) {
        const char *name = unpacking.parts.count > 1 ? format(scratch, "%s_part%d", packed->name, i + 1) : packed->name;
        add_state_for(ctx, function, intern(ctx, name), packed->span, &unpacking.parts.items[i]);
    }
    set_state_count(ctx, function, count);
    function_finish(ctx, function, tuple);
    function_remove_dead_nodes(ctx, function);
}

void unpack_states(Context *ctx, Function *function) {
    if (dict_get_string(&function->attrs, "initial_state")) return;
    Arena *scratch = arena_create(ctx);
    int first = function->params.count - function_state_count(function);
    for (int place = function->params.count - 1; place >= first; place--)
        unpack_state(ctx, scratch, function, function->params.count - place);
    arena_destroy(scratch);
}
