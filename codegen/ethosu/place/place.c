// Gives each value a view. Going backwards, whatever needs a value in a certain place (a concat, a tensor of the file)
// asks for it to be made there. Going forwards, a value that could not be gets a copy.
#include "codegen/ethosu/generation.h"
#include "codegen/ethosu/place/state_updates.h"
#include "formats/tflite/fusion.h"

enum { SPLAT_BYTES = 128 }; // a constant that repeats one number is cut down to about this

typedef struct Placer {
    Program *program;
    Arena *arena, *scratch;
    Map homes; // from a node to the view where it must be
    Map views; // from a node to the view where it is
} Placer;

static Buffer *new_buffer(Placer *placer, const Node *node) {
    Buffer *buffer = NEW(placer->arena, Buffer);
    *buffer = (Buffer){.node = node, .bytes = type_bytes(node->type), .index = placer->program->buffers.count};
    vec_push(placer->arena, &placer->program->buffers, buffer);
    return buffer;
}

static View whole(Buffer *buffer, const Node *node) {
    Shape shape = type_to_shape(node->type);
    return view_dense(buffer, node->type->dtype.storage, &shape);
}

static void remember(Placer *placer, Map *map, const Node *node, const View *view) {
    map_put(placer->scratch, map, node, COPY_ARRAY(placer->scratch, View, view, 1));
}

// The buffer of a value that is a tensor of the file.
static Buffer *tensor_buffer(Placer *placer, const Node *node) {
    Buffer *buffer = map_get(&placer->program->tensors, node);
    if (buffer) return buffer;
    buffer = new_buffer(placer, node);
    buffer->is_exposed = true;
    map_put(placer->arena, &placer->program->tensors, node, buffer);
    return buffer;
}

static View constant_view(Placer *placer, const Node *node) {
    const Tensor *tensor = node_constant(node);
    Buffer *buffer = NEW(placer->arena, Buffer);
    *buffer = (Buffer){.node = node, .bytes = type_bytes(node->type), .data = tensor->data};
    View view = whole(buffer, node);
    size_t element = (size_t)scalar_bytes(view.type), bytes = (size_t)buffer->bytes;
    if (bytes <= SPLAT_BYTES || memcmp(tensor->data, (const char *)tensor->data + element, bytes - element) != 0)
        return view;
    for (int axis = 0; axis < view.shape.rank && view.strides[axis] >= SPLAT_BYTES; axis++) {
        buffer->bytes = view.strides[axis];
        view.strides[axis] = 0;
    }
    return view;
}

static View view_of(Placer *placer, const Node *node) {
    const View *known = map_get(&placer->views, node);
    if (known) return *known;
    View view = node->kind == NODE_CONSTANT ? constant_view(placer, node) : whole(tensor_buffer(placer, node), node);
    remember(placer, &placer->views, node, &view);
    return view;
}

// The view operators

static bool is_renaming(const Node *node) {
    return node_is(node, "reshape") || node_is(node, "bitcast");
}

// The same elements in the same order, with the shape and type of `node`.
static View renamed(const View *view, const Node *node) {
    Shape shape = type_to_shape(node->type);
    View result = view_reshape(view, &shape);
    result.type = node->type->dtype.storage;
    return result;
}

static View sliced(View view, const Node *node) {
    int64_t axes[MAX_RANK], begins[MAX_RANK], steps[MAX_RANK];
    int count = arg_ints(&node->call, "axes", axes, MAX_RANK);
    arg_ints(&node->call, "begin", begins, MAX_RANK);
    arg_ints(&node->call, "strides", steps, MAX_RANK);
    for (int i = 0; i < count; i++)
        view = view_slice(&view, (int)axes[i], begins[i], node->type->dims[axes[i]].value, steps[i]);
    return view;
}

// The int64 that pairs of int32 make, if each pair lies together.
static View joined_words(View words) {
    if (!view_has_channels(&words)) return (View){0};
    words.shape.rank--;
    words.type = SCALAR_INT64;
    return words;
}

static View split_words(View joined) {
    joined.type = SCALAR_INT32;
    joined.strides[joined.shape.rank] = scalar_bytes(joined.type);
    joined.shape.dims[joined.shape.rank++] = 2;
    return joined;
}

// What a view operator makes of its operand's view; no view where strides cannot express it.
static View derived(const Node *node, const View *operand) {
    if (is_renaming(node)) return renamed(operand, node);
    if (node_is(node, "strided_slice")) return sliced(*operand, node);
    if (node_is(node, "ethosu.join_words")) return joined_words(*operand);
    if (node_is(node, "ethosu.split_words")) return split_words(*operand);
    Shape shape = type_to_shape(node->type);
    if (node_is(node, "broadcast_to")) return view_broadcast(operand, &shape);
    int64_t axes[MAX_RANK];
    arg_ints(&node->call, "axes", axes, MAX_RANK);
    return view_permute(operand, axes);
}

// Where the operand of a view operator must be for the result to be at `home`; no view if there is no such place.
static View operand_home(const Node *node, const View *home) {
    if (is_renaming(node)) return renamed(home, node_operand(node, 0));
    if (node_is(node, "ethosu.join_words")) return split_words(*home);
    if (!node_is(node, "permute_dims")) return (View){0};
    int64_t axes[MAX_RANK], inverse[MAX_RANK];
    arg_ints(&node->call, "axes", axes, MAX_RANK);
    for (int i = 0; i < home->shape.rank; i++) inverse[axes[i]] = i;
    return view_permute(home, inverse);
}

static View concat_part(const Node *concat, const View *home, int index, int64_t *position) {
    int axis = (int)floor_mod(arg_int(&concat->call, "axis"), concat->type->rank);
    int64_t length = node_operand(concat, index)->type->dims[axis].value;
    *position += length;
    return view_slice(home, axis, *position - length, length, 1);
}

// Backwards

static bool is_taken(const Placer *placer, const Node *node) {
    return node_is_leaf(node) || map_get(&placer->homes, node) || map_get(&placer->program->tensors, node);
}

// Has `node` made at `home` if that takes no copy, and says whether it did.
static bool claim(Placer *placer, const Node *node, const View *home) {
    if (!home->buffer || is_taken(placer, node)) return false;
    if (op_is_native(node->call.op)) {
        if (!view_has_channels(home) && !node_is(node, "ethosu.identity")) return false;
    } else if (node_is(node, "concat")) {
        if (!view_has_channels(home)) return false;
    } else {
        View source = operand_home(node, home);
        if (!claim(placer, node_operand(node, 0), &source)) return false;
    }
    remember(placer, &placer->homes, node, home);
    return true;
}

// Where among `places` the last part of a concat is made.
static Node *const *last_part(const Map *places, const Node *concat) {
    Node *const *last = NULL;
    for (int i = 0; i < concat->operand_count; i++) {
        Node *const *place = map_get(places, node_operand(concat, i));
        if (place && (!last || place > last)) last = place;
    }
    return last;
}

// A part that lies among the others keeps all the concat's room in use from when it is made.
static void claim_parts(Placer *placer, const Map *places, const Node *concat) {
    enum { LONG_BEFORE = 4 }; // nodes
    Program *program = placer->program;
    Node *const *last = last_part(places, concat);
    int64_t position = 0;
    for (int i = 0; i < concat->operand_count; i++) {
        const Node *node = node_operand(concat, i);
        View part = concat_part(concat, map_get(&placer->homes, concat), i, &position);
        Node *const *place = map_get(places, node);
        bool is_early = place && last - place >= LONG_BEFORE;
        if ((is_early && program->options.copies_early_parts) || !claim(placer, node, &part) || !is_early) continue;
        program->early_bytes = MAX(program->early_bytes, type_bytes(concat->type) - type_bytes(node->type));
    }
}

static void choose_homes(Placer *placer, const Nodes *order, const Nodes *outputs) {
    Map places = {0};
    vec_each(node, order) map_put(placer->scratch, &places, *node, node);
    vec_each(output, outputs) {
        View home = whole(new_buffer(placer, *output), *output);
        home.buffer->is_exposed = true;
        if (!map_get(&placer->homes, *output)) claim(placer, *output, &home);
        map_put(placer->arena, &placer->program->tensors, *output, home.buffer);
    }
    for (int i = order->count - 1; i >= 0; i--) {
        const Node *node = order->items[i];
        bool is_concat = node_is(node, "concat");
        // A reshape can seldom follow a permutation, unless the producer has written its result permuted.
        bool wants_dense = node_is(node, "reshape") && node_is(node_operand(node, 0), "permute_dims");
        if (!map_get(&placer->homes, node) && (is_concat || wants_dense)) {
            View home = whole(new_buffer(placer, node), node);
            if (is_concat) remember(placer, &placer->homes, node, &home);
            else claim(placer, node, &home);
        }
        if (is_concat) claim_parts(placer, &places, node);
    }
}

// Forwards

static void move(Placer *placer, const Node *node, const View *from, const View *to) {
    if (!view_equal(from, to)) ethosu_add_copy(placer->program, node, from, to);
}

// Copies a value to a dense buffer, where its later readers find it too.
static View make_dense(Placer *placer, const Node *node) {
    const Buffer *tensor = map_get(&placer->program->tensors, node);
    View from = view_of(placer, node), to = whole(tensor ? (Buffer *)tensor : new_buffer(placer, node), node);
    move(placer, node, &from, &to);
    remember(placer, &placer->views, node, &to);
    return to;
}

// A bit for each axis of `shape` along which a view repeats, once it is broadcast to that.
static unsigned repeats_within(const View *view, const Shape *shape) {
    View wide = view_broadcast(view, shape);
    unsigned axes = 0;
    for (int axis = 0; axis < shape->rank; axis++) axes |= (unsigned)view_repeats_along(&wide, axis) << axis;
    return axes;
}

// The hardware broadcasts only one operand. If each needs it along an axis of its own, the first is written out.
static void spread_operand(Placer *placer, const Node *node, View inputs[2]) {
    Shape shape = type_to_shape(node->type);
    unsigned first = repeats_within(&inputs[0], &shape), second = repeats_within(&inputs[1], &shape);
    if (!(first & ~second) || !(second & ~first)) return;
    Buffer *buffer = new_buffer(placer, node);
    buffer->bytes = shape_count(&shape) * scalar_bytes(inputs[0].type);
    View from = view_broadcast(&inputs[0], &shape);
    inputs[0] = view_dense(buffer, from.type, &shape);
    move(placer, node, &from, &inputs[0]);
}

static bool can_read(const NativeCall *call, const View *view) {
    if (call->kind == NATIVE_IDENTITY) return true;
    if (view_runs_backwards(view)) return false; // only a copy can be turned round to read forwards
    if (!native_is_elementwise(call->kind)) return view_has_channels(view) && !repeats_within(view, &view->shape);
    return view_has_channels(view) || view_repeats_along(view, view->shape.rank - 1);
}

static View add_call(Placer *placer, const Node *node, const View *home) {
    NativeCall *call = NEW(placer->arena, NativeCall);
    *call = native_call(&node->call);
    const EthosuGeneration *generation = ethosu_generation(placer->program->system->config);
    if (generation->adapt_call) generation->adapt_call(placer->program, call);
    View inputs[2] = {0};
    for (int i = 0; i < 2 && call->inputs[i].kind == VALUE_NODE; i++) {
        inputs[i] = view_of(placer, call->inputs[i].node);
        if (!can_read(call, &inputs[i])) inputs[i] = make_dense(placer, call->inputs[i].node);
    }
    if (native_is_elementwise(call->kind) && inputs[1].buffer) spread_operand(placer, node, inputs);
    View output = home ? *home : whole(new_buffer(placer, node), node);
    if (native_has_codes(call))
        ethosu_generation(placer->program->system->config)
            ->add_coded_steps(placer->program, node, call, inputs, &output, new_buffer(placer, node));
    else ethosu_add_steps(placer->program, node, call, inputs, &output);
    return output;
}

static View add_concat(Placer *placer, const Node *node, const View *home) {
    int64_t position = 0;
    for (int i = 0; i < node->operand_count; i++) {
        const View *claimed = map_get(&placer->homes, node_operand(node, i));
        View from = view_of(placer, node_operand(node, i)), part = concat_part(node, home, i, &position);
        if (!claimed || !view_equal(claimed, &part)) move(placer, node, &from, &part);
    }
    return *home;
}

static bool is_only_sliced(const Node *node) {
    use_each(use, node) {
        if (!node_is(use->user, "strided_slice")) return false;
    }
    return node_use_count(node) > 1;
}

static View add_view(Placer *placer, const Node *node) {
    View operand = view_of(placer, node_operand(node, 0)), view = derived(node, &operand);
    if (view.buffer) return view;
    const Buffer *tensor = map_get(&placer->program->tensors, node);
    if (!tensor) {
        operand = make_dense(placer, node_operand(node, 0));
        return derived(node, &operand);
    }
    view = whole((Buffer *)tensor, node);
    View target = operand_home(node, &view);
    move(placer, node, &operand, &target);
    return view;
}

static void add_node(Placer *placer, const Node *node) {
    const View *home = map_get(&placer->homes, node);
    View view;
    if (op_is_native(node->call.op)) view = add_call(placer, node, home);
    else if (node_is(node, "concat")) view = add_concat(placer, node, home);
    else view = home ? *home : add_view(placer, node);
    remember(placer, &placer->views, node, &view);
    // One copy of the whole is cheaper than one for each slice.
    bool is_scattered = !view_has_channels(&view) && node_is(node, "permute_dims") && is_only_sliced(node);
    if (is_scattered || map_get(&placer->program->tensors, node)) make_dense(placer, node);
}

// The CPU's turns

static void hold(Placer *placer, Step *step, const Node *node) {
    if (node->type->kind == TYPE_TENSOR) {
        if (!node_is_leaf(node) || node->kind == NODE_PARAM)
            vec_push(placer->arena, &step->held, tensor_buffer(placer, node));
        return;
    }
    use_each(use, node) {
        if (node_is(use->user, "tuple_get")) hold(placer, step, use->user);
    }
    for (int i = 0; node_is(node, "tuple") && i < node->operand_count; i++) hold(placer, step, node_operand(node, i));
}

static void add_handover(Placer *placer, const Nodes *nodes) {
    Step step = {0};
    vec_each(node, nodes) hold(placer, &step, *node);
    vec_push(placer->arena, &placer->program->steps, step);
}

static void add_cpu_segment(Placer *placer, const Segment *segment) {
    vec_each(item, &segment->nodes) {
        const Node *node = *item, *old = tflite_overwritten_value(node);
        if (old) tensor_buffer(placer, node)->reuses = buffer_storage(tensor_buffer(placer, old));
        if (old && old->kind == NODE_PARAM) vec_push(placer->arena, &placer->program->variables, (Node *)old);
        if (node_is(node, "tuple") || node_is(node, "tuple_get")) continue;
        Step step = {.node = node};
        for (int i = 0; i < node->operand_count; i++) hold(placer, &step, node_operand(node, i));
        hold(placer, &step, node);
        vec_push(placer->arena, &placer->program->steps, step);
    }
}

// Calls of the NPU

// Copies to the state the next values that are due after the node at this place in the order.
static void store_state(Placer *placer, const StateUpdates *updates, int place) {
    vec_each(update, updates) {
        if (update->after != place) continue;
        View from = view_of(placer, update->next), to = view_of(placer, update->param);
        move(placer, update->next, &from, &to);
    }
}

// Returns the outputs of a segment that need a buffer of their own.
static Nodes buffered_outputs(Placer *placer, const Segment *segment, const StateUpdates *updates) {
    Nodes outputs = {0};
    vec_each(output, &segment->outputs) {
        bool is_stored_early = false;
        vec_each(update, updates) is_stored_early |= update->next == *output && update->after != AT_END_OF_CALL;
        if (!is_stored_early) vec_push(placer->scratch, &outputs, *output);
    }
    return outputs;
}

static void add_npu_segment(Placer *placer, const Segment *segment) {
    Program *program = placer->program;
    ArenaMark mark = arena_mark(placer->scratch);
    placer->homes = placer->views = (Map){0};
    NpuCall call = {.segment = segment};
    vec_each(input, &segment->inputs) vec_push(placer->arena, &call.inputs, *input);
    add_handover(placer, &segment->inputs);

    call.first = program->steps.count;
    Nodes order = program->options.reorders ? ethosu_order_nodes(placer->scratch, segment) : segment->nodes;
    for (int i = 0; i < order.count; i++) program->is_reordered |= order.items[i] != segment->nodes.items[i];
    StateUpdates updates = find_state_updates(placer->scratch, program, segment, &order);
    Nodes outputs = buffered_outputs(placer, segment, &updates);
    choose_homes(placer, &order, &outputs);
    for (int place = 0; place < order.count; place++) {
        add_node(placer, order.items[place]);
        store_state(placer, &updates, place);
    }
    store_state(placer, &updates, AT_END_OF_CALL);
    call.end = program->steps.count;

    // State that the call updates leaves the CPU nothing to do, and its next value is no tensor of the file.
    vec_each(update, &updates) {
        vec_push(placer->arena, &program->variables, update->param);
        if (!update->is_read) vec_push(placer->arena, &call.inputs, update->param);
    }
    vec_each(output, &outputs) {
        if (serves_only_state(program, &updates, *output)) tensor_buffer(placer, *output)->is_exposed = false;
        else vec_push(placer->arena, &call.outputs, *output);
    }
    add_handover(placer, &call.outputs);
    vec_push(placer->arena, &program->calls, call);
    arena_rewind(placer->scratch, mark);
}

// TFLite Micro lends a variable's bytes to the kernels that run after the last operator that lists it. A last call of
// the NPU, with nothing to do, keeps them from any that might ask: all but conversions and reshapes.
static void guard_variables(Program *program) {
    if (!program->variables.count || !program->calls.count) return;
    const Segment *last = &vec_last(&program->partition.segments);
    bool is_at_risk = false;
    vec_each(node, &last->nodes) is_at_risk |= !last->on_npu && !node_is(*node, "astype") && !node_is(*node, "reshape");
    NpuCall call = {.inputs = program->variables, .first = program->steps.count, .end = program->steps.count};
    if (is_at_risk) vec_push(program->ctx->arena, &program->calls, call);
}

Program *ethosu_program_build(Context *ctx, Function *function, const Partition *partition, const EthosuSystem *system,
                              PlacementOptions options, SearchCache *cache) {
    Program *program = NEW(ctx->arena, Program);
    *program = (Program){.ctx = ctx,
                         .system = system,
                         .function = function,
                         .partition = *partition,
                         .options = options,
                         .cache = cache};
    Placer placer = {.program = program, .arena = ctx->arena, .scratch = arena_create(ctx)};
    const Nodes *params = &function->params;
    add_handover(&placer, params);
    vec_each(segment, &program->partition.segments) {
        if (segment->on_npu) add_npu_segment(&placer, segment);
        else add_cpu_segment(&placer, segment);
    }
    guard_variables(program);
    Nodes results = {0};
    vec_each(result, &program->partition.results) {
        const Buffer *buffer = map_get(&program->tensors, *result);
        if (buffer && buffer->is_exposed) vec_push(placer.scratch, &results, *result);
    }
    for (int i = params->count - function_state_count(function); i < params->count; i++)
        vec_push(placer.scratch, &results, params->items[i]);
    add_handover(&placer, &results);
    arena_destroy(placer.scratch);
    const EthosuGeneration *generation = ethosu_generation(system->config);
    if (generation->form_chains && !program->too_long_at) generation->form_chains(program);
    if (!program->too_long_at) return program;
    error_at(ctx, program->too_long_at->span,
             "%s takes the model past %d kernels, which is more than a command stream holds",
             node_text(ctx, program->too_long_at), ETHOSU_MAX_STEPS);
    add_note(ctx, "a kernel has three axes, and is repeated for each index of the others and of a convolution's batch");
    return NULL;
}
