#include "formats/kit/edges.h"

#include <stdlib.h>

#include "formats/kit/graph.h"
#include "sema/ir/edges.h"
#include "sema/ir/transform.h"

// The parameters or the results, less those that are state.
static Nodes without_state(const Function *function, Nodes all) {
    all.count -= function_state_count(function);
    return all;
}

// -1 if there is none of that name.
static int place_of_name(Context *ctx, const Nodes *edges, const char *name) {
    Name in_text = identifier_from(ctx, name);
    for (int i = 0; i < edges->count; i++) {
        Name own = edges->items[i]->name;
        if (own && (str_equal(own, name) || own == in_text)) return i;
    }
    return -1;
}

static const char *names_of(Context *ctx, const Nodes *edges) {
    Text names = {.arena = ctx->arena};
    for (int i = 0; i < edges->count; i++) {
        text_append(&names, i ? ", " : "");
        if (edges->items[i]->name) text_printf(&names, "`%s`", edges->items[i]->name);
        else text_printf(&names, "%d", i);
    }
    return text_string(&names);
}

// `kind` is "input" or "output". Reports and gives -1 if there is no such one.
static int find_edge(Context *ctx, const Nodes *edges, const char *kind, const char *name) {
    char *end;
    long number = strtol(name, &end, 10);
    int place = *name && !*end && number >= 0 && number < edges->count ? (int)number : place_of_name(ctx, edges, name);
    if (place >= 0) return place;
    error_in(ctx, NULL, "the model has no %s `%s`", kind, name);
    add_help(ctx, "its %ss are %s; a place, counted from 0, will do too", kind, names_of(ctx, edges));
    return -1;
}

static void set_results(Context *ctx, Function *function, const Nodes *results) {
    Builder builder = builder_at_end(ctx, function->body);
    function_finish(ctx, function,
                    results->count == 1 ? results->items[0] : build_tuple(&builder, results->items, results->count));
    function_remove_dead_nodes(ctx, function);
}

static bool is_dequantised(const Node *node) {
    return node_is(node, "astype") && node_operand(node, 0)->type->dtype.quant && !node->type->dtype.quant;
}

// The next value of a state, in the type of its parameter. Nobody sees the state, so if the model only converts it
// from and to floats, it stays quantised, and never leaves the NPU.
static Node *next_value(Builder *builder, Node *param, Node *output) {
    Context *ctx = builder->ctx;
    if (is_dequantised(output) && param_drop_quantisation(ctx, param)) output = node_operand(output, 0);
    Shape shape = node_shape(param), own = node_shape(output);
    DType from = output->type->dtype, to = param->type->dtype;
    if (shape_count(&shape) == shape_count(&own) && (dtype_equal(from, to) || (from.quant && to.quant)))
        return converted(builder, with_shape(builder, output, &shape), to);
    error_in(ctx, NULL, "the input `%s` is %s, and cannot be given an output that is %s", param->name,
             type_text(ctx, param->type), type_text(ctx, output->type));
    return NULL;
}

// Gives the items that are not NULL, and then `last`.
static Nodes with_at_end(Arena *arena, const Nodes *items, const Nodes *last) {
    Nodes all = {0};
    vec_each(item, items)
        if (*item) vec_push(arena, &all, *item);
    vec_each(item, last) vec_push(arena, &all, *item);
    return all;
}

// Adds to the attributes that mark state. The new state starts at zero.
static void add_state_marks(Context *ctx, Function *function, int count) {
    int total = function_state_count(function) + count;
    dict_set(ctx->arena, &function->attrs, value_string(ctx, "state"), value_int(total));
    Value *initial = dict_get_string(&function->attrs, "initial_state");
    if (!initial) return;
    Value longer = value_tuple(ctx->arena, NULL, total);
    for (int i = 0; i < initial->list->count; i++) longer.list->items[i] = initial->list->items[i];
    *initial = longer;
}

bool carry_as_state(Context *ctx, Function *function, const char *const *pairs, int count) {
    Builder builder = builder_at_end(ctx, function->body);
    Nodes results = function_outputs(ctx, function), params = function->params, carried = {0}, next = {0};
    Nodes inputs = without_state(function, params), outputs = without_state(function, results);
    // A place in these copies is emptied when its value has become state.
    params.items = COPY_ARRAY(ctx->arena, Node *, params.items, params.count);
    results.items = COPY_ARRAY(ctx->arena, Node *, results.items, results.count);
    for (int i = 0; i < count; i++) {
        const char *equals = strchr(pairs[i], '=');
        if (!equals)
            return !error_in(ctx, NULL, "`--carry` takes an input and an output, such as `h=h_next`, not `%s`",
                             pairs[i]);
        int input = find_edge(ctx, &inputs, "input", intern_range(ctx, pairs[i], (size_t)(equals - pairs[i])));
        int output = input < 0 ? -1 : find_edge(ctx, &outputs, "output", equals + 1);
        if (output < 0) return false;
        if (!params.items[input])
            return !error_in(ctx, NULL, "`--carry` gives the input `%s` twice", inputs.items[input]->name);
        vec_push(ctx->arena, &carried, inputs.items[input]);
        vec_push(ctx->arena, &next, next_value(&builder, inputs.items[input], outputs.items[output]));
        if (!vec_last(&next)) return false;
        params.items[input] = results.items[output] = NULL;
    }
    results = with_at_end(ctx->arena, &results, &next);
    function->params = with_at_end(ctx->arena, &params, &carried);
    add_state_marks(ctx, function, count);
    // A model whose one output is carried, such as a bare recurrent cell, still gives that output.
    if (results.count == function_state_count(function)) results = with_at_end(ctx->arena, &outputs, &results);
    set_results(ctx, function, &results);
    return true;
}

static Node *with_axis_moved(Builder *builder, Node *node, int from, int to) {
    int64_t axes[MAX_RANK];
    for (int axis = 0, next = 0; axis < node->type->rank; axis++) {
        if (next == from) next++;
        axes[axis] = axis == to ? from : next++;
    }
    return permuted(builder, node, axes);
}

// In both of these the transpose goes on the integer side of a conversion, so that `--io int8` still finds that at the
// edge.

static bool take_channels_last(Context *ctx, Function *function, int place) {
    Node *old = function->params.items[place];
    DType given = old->type->dtype;
    param_drop_quantisation(ctx, old);
    Shape shape = node_shape(old), moved = shape;
    for (int axis = 1; axis < shape.rank; axis++) moved.dims[axis] = shape.dims[axis + 1 < shape.rank ? axis + 1 : 1];
    Node *param = function_add_param(ctx, function, old->name, type_static(ctx, given, &moved), NO_SPAN);
    function->params.items[place] = vec_pop(&function->params);
    Builder builder = builder_before(ctx, function->body->first);
    Node *as_before = with_axis_moved(&builder, converted(&builder, param, old->type->dtype), shape.rank - 1, 1);
    if (as_before) node_replace_uses(old, named(ctx, as_before, format(ctx->arena, "%s_nchw", old->name)));
    return as_before;
}

static Node *give_channels_last(Builder *builder, Node *output) {
    Node *inner = is_dequantised(output) ? node_operand(output, 0) : output;
    Node *moved = converted(builder, with_axis_moved(builder, inner, 1, inner->type->rank - 1), output->type->dtype);
    Name name = output->name;
    if (name && output->kind == NODE_CALL)
        output->name = intern(builder->ctx, format(builder->ctx->arena, "%s_nchw", name));
    return named(builder->ctx, moved, name);
}

// Sets `is_chosen` for the inputs and then the outputs that `names` stands for.
static bool choose_edges(Context *ctx, const Nodes *edges, const char *names, bool *is_chosen) {
    if (str_equal(names, "all")) {
        bool has_image = false;
        for (int i = 0; i < edges->count; i++) has_image |= is_chosen[i] = edges->items[i]->type->rank == 4;
        return has_image || !error_in(ctx, NULL, "`--nhwc all` finds no input or output of four axes");
    }
    for (const char *end;; names = end + 1) {
        end = strchrnul(names, ',');
        Name name = intern_range(ctx, names, (size_t)(end - names));
        int place = place_of_name(ctx, edges, name);
        if (place < 0) {
            error_in(ctx, NULL, "the model has no input or output `%s`", name);
            add_help(ctx, "`--nhwc` takes `all`, or some of %s", names_of(ctx, edges));
            return false;
        }
        if (edges->items[place]->type->rank < 3)
            return !error_in(ctx, NULL, "`%s` has no axis beside its batch and its channels", name);
        is_chosen[place] = true;
        if (!*end) return true;
    }
}

bool put_channels_last(Context *ctx, Function *function, const char *names) {
    Nodes inputs = without_state(function, function->params);
    Nodes outputs = without_state(function, function_outputs(ctx, function));
    Nodes edges = with_at_end(ctx->arena, &inputs, &outputs);
    bool *is_chosen = NEW_ARRAY(ctx->arena, bool, edges.count);
    if (!choose_edges(ctx, &edges, names, is_chosen)) return false;
    for (int i = 0; i < inputs.count; i++)
        if (is_chosen[i] && !take_channels_last(ctx, function, i)) return false;
    Builder builder = builder_at_end(ctx, function->body);
    Nodes results = function_outputs(ctx, function);
    for (int i = 0; i < outputs.count; i++) {
        if (is_chosen[inputs.count + i]) results.items[i] = give_channels_last(&builder, results.items[i]);
        if (!results.items[i]) return false;
    }
    set_results(ctx, function, &results);
    return true;
}
