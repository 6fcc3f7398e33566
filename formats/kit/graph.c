#include "formats/kit/graph.h"

#include <ctype.h>

#include "sema/ir/transform.h"

// An error names this many places, and counts the rest.
enum { MAX_LISTED_PLACES = 8 };
// A longer name would leave no room on its line for the call.
enum { MAX_IDENTIFIER_LENGTH = 40 };

ImportGraph *import_begin_constants(Context *ctx, const char *path) {
    ImportGraph *graph = NEW(ctx->arena, ImportGraph);
    *graph = (ImportGraph){.ctx = ctx, .path = path, .builder = {.ctx = ctx, .fold = true}};
    return graph;
}

ImportGraph *import_begin(Context *ctx, const char *path) {
    ImportGraph *graph = import_begin_constants(ctx, path);
    graph->function = function_new(ctx, intern(ctx, "main"), NO_SPAN);
    graph->builder = builder_at_end(ctx, graph->function->body);
    graph->builder.fold = true;
    return graph;
}

Node *import_add_input(ImportGraph *graph, const char *name, DType dtype, const Shape *shape) {
    Context *ctx = graph->ctx;
    ASSERT(graph->function);
    return function_add_param(ctx, graph->function, intern(ctx, name), type_static(ctx, dtype, shape), NO_SPAN);
}

static bool is_all_zero(const Tensor *stored, DType dtype) {
    for (int64_t i = 0, count = tensor_count(stored); i < count; i++)
        if (tensor_get(stored, i) != dtype_zero_point(dtype, 0)) return false;
    return !dtype_per_channel(dtype);
}

static Node *with_type_of(Builder *builder, Node *node, const Node *like) {
    Shape shape = node_shape(like);
    return with_dtype(builder, with_shape(builder, node, &shape), like->type->dtype);
}

// Appends the next values to `results`, and sets the attributes that mark them as state.
static bool add_state(ImportGraph *graph, const ImportedStates *state, Nodes *results) {
    Context *ctx = graph->ctx;
    Builder *builder = &graph->builder;
    Value initial = value_tuple(ctx->arena, NULL, state->count);
    for (int i = 0; i < state->count; i++) {
        const ImportedState *item = &state->items[i];
        vec_push(ctx->arena, results, with_type_of(builder, item->next, item->param));
        if (item->initial && !is_all_zero(item->initial, item->param->type->dtype))
            initial.list->items[i] =
                value_node(with_type_of(builder, build_constant(builder, item->initial), item->param));
    }
    Dict *attrs = &graph->function->attrs;
    dict_set(ctx->arena, attrs, value_string(ctx, "state"), value_int(state->count));
    if (value_holds(initial, VALUE_NODE)) dict_set(ctx->arena, attrs, value_string(ctx, "initial_state"), initial);
    return !value_holds(initial, VALUE_ERROR);
}

Module *import_finish(ImportGraph *graph, const Nodes *outputs, const ImportedStates *state) {
    Context *ctx = graph->ctx;
    if (outputs->count == 0) {
        import_error(&graph->builder, "there are none");
        return NULL;
    }
    Nodes results = {0};
    vec_each(output, outputs) vec_push(ctx->arena, &results, *output);
    if (state && state->count > 0 && !add_state(graph, state, &results)) return NULL;
    vec_each(result, &results)
        if (!*result) return NULL;

    Node *result = results.count == 1 ? results.items[0] : build_tuple(&graph->builder, results.items, results.count);
    if (!result) return NULL;
    function_finish(ctx, graph->function, result);
    function_remove_dead_nodes(ctx, graph->function);
    Module *module = NEW(ctx->arena, Module);
    graph->function->module = module;
    vec_push(ctx->arena, &module->functions, graph->function);
    return module;
}

// One error, and how many places have had its cause.
typedef struct ImportFailure {
    Diagnostic *error;
    int places;
} ImportFailure;

static void add_place(Context *ctx, ImportFailure *failure, const char *place) {
    Diagnostic *error = failure->error;
    int unlisted = ++failure->places - MAX_LISTED_PLACES;
    const char *note = unlisted <= 0 ? format(ctx->arena, "the same holds for %s", place)
                                     : format(ctx->arena, "and for %d more", unlisted);
    if (unlisted > 1) vec_last(&error->notes) = note;
    else vec_push(ctx->arena, &error->notes, note);
}

bool import_blame(ImportGraph *graph, int mark, const char *place) {
    Context *ctx = graph->ctx;
    const Diagnostic *cause = diagnostics_retract(ctx, mark);
    ASSERT(cause);
    Name key = intern(ctx, cause->message);
    ImportFailure *failure = map_get(&graph->failures, key);
    if (failure) {
        add_place(ctx, failure, place);
        return false;
    }
    failure = NEW(ctx->arena, ImportFailure);
    *failure = (ImportFailure){.error = error_in(ctx, graph->path, "cannot import %s: %s", place, key), .places = 1};
    failure->error->help = cause->help;
    map_put(ctx->arena, &graph->failures, key, failure);
    return false;
}

static bool is_ascii_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

Name identifier_from(Context *ctx, const char *source_name) {
    // Each run of other characters than letters and digits becomes one underscore.
    Text words = {.arena = ctx->arena};
    bool follows_gap = false;
    for (const char *c = source_name; *c; c++) {
        bool is_kept = is_ascii_letter(*c) || isdigit((unsigned char)*c);
        if (is_kept && follows_gap && words.length > 0) text_append(&words, "_");
        if (is_kept) text_repeat(&words, *c, 1);
        follows_gap = !is_kept;
    }
    // Whole words go from the front, until the rest is short enough and begins with a letter.
    const char *start = text_string(&words), *end = start + words.length;
    while (end - start > MAX_IDENTIFIER_LENGTH || !is_ascii_letter(*start)) {
        const char *gap = strchr(start, '_');
        if (!gap) break;
        start = gap + 1;
    }
    if (!is_ascii_letter(*start)) return NULL;
    return intern_range(ctx, start, (size_t)MIN(end - start, MAX_IDENTIFIER_LENGTH));
}

Node *named(Context *ctx, Node *node, const char *name) {
    if (node && name && !node->name && node->kind == NODE_CALL) node->name = intern(ctx, name);
    return node;
}
