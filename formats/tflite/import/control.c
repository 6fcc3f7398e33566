// A WHILE or an IF whose conditions are constants is written out, so that the NPU can take what is in it. Converters
// make such a loop of a recurrent layer. Any other stays opaque.
#include "formats/tflite/import/importer.h"

// Past these limits the operator stays opaque, so a loop that never ends cannot hang the import.
enum { MAX_DEPTH = 4, MAX_INLINED_OPERATORS = 10000 };

static bool has_state(const TfliteSubgraph *graph) {
    vec_each(tensor, &graph->tensors)
        if (tensor->is_variable || tensor->is_resource) return true;
    return false;
}

// Builds what the subgraph that an option names makes of `values`, and puts its results in their place.
static bool inline_subgraph(TfliteImporter *outer, const char *option_name, Nodes *values) {
    Arena *arena = outer->ctx->arena;
    int64_t index = builtin_option(outer, option_name).integer;
    if (index < 1 || index >= outer->model->subgraphs.count || outer->depth == MAX_DEPTH) return false;
    const TfliteSubgraph *graph = &outer->model->subgraphs.items[index];
    // The calls go into the outer function, but the subgraph can add no state to it, and its errors are its own.
    ImportGraph inner_graph = {.ctx = outer->ctx, .path = outer->graph->path, .builder = *outer->builder};
    TfliteImporter inner = tflite_importer(&inner_graph, outer->model);
    inner.depth = outer->depth + 1;
    inner.inlined_operators = outer->inlined_operators + graph->operators.count + 1;
    if (inner.inlined_operators > MAX_INLINED_OPERATORS || graph->inputs.count != values->count || has_state(graph))
        return false;
    int mark = diagnostics_mark(outer->ctx);
    enter_subgraph(&inner, graph);
    for (int i = 0; i < values->count; i++) {
        int32_t tensor = graph->inputs.items[i];
        inner.values[tensor] = with_dtype(inner.builder, values->items[i], graph->tensors.items[tensor].value.dtype);
    }
    bool succeeded = !errors_since(outer->ctx, mark) && import_operators(&inner) && !inner.has_varying;
    outer->inlined_operators = inner.inlined_operators;
    *values = (Nodes){0};
    vec_each(tensor, &graph->outputs) {
        vec_push(arena, values, succeeded ? tensor_value(&inner, *tensor) : NULL);
        succeeded = vec_last(values) != NULL;
    }
    diagnostics_retract(outer->ctx, mark);
    return succeeded;
}

// False unless the node is one constant bool.
static bool read_condition(const Node *node, bool *truth) {
    const Tensor *constant = node_constant(node);
    if (!constant || constant->dtype.storage != SCALAR_BOOL || tensor_count(constant) != 1) return false;
    *truth = tensor_get_int(constant, 0);
    return true;
}

static bool inputs_from(TfliteImporter *importer, int first, Nodes *values) {
    for (int i = first; i < importer->op->inputs.count; i++) {
        vec_push(importer->ctx->arena, values, builtin_input(importer, i));
        if (!vec_last(values)) return false;
    }
    return true;
}

static Node *import_while(TfliteImporter *importer) {
    Nodes values = {0};
    if (!inputs_from(importer, 0, &values)) return NULL;
    for (;;) {
        Nodes verdict = values;
        bool goes_on;
        if (!inline_subgraph(importer, "cond_subgraph_index", &verdict) || verdict.count != 1 ||
            !read_condition(verdict.items[0], &goes_on))
            return NULL;
        if (!goes_on) return build_tuple(importer->builder, values.items, values.count);
        if (!inline_subgraph(importer, "body_subgraph_index", &values)) return NULL;
    }
}

static Node *import_if(TfliteImporter *importer) {
    Nodes values = {0};
    bool truth;
    if (!inputs_from(importer, 1, &values) || !read_condition(builtin_input(importer, 0), &truth) ||
        !inline_subgraph(importer, truth ? "then_subgraph_index" : "else_subgraph_index", &values))
        return NULL;
    return build_tuple(importer->builder, values.items, values.count);
}

const BuiltinImport control_imports[] = {
    {.builtin = "IF", .stem = "branch", .required_inputs = 1, .build = import_if},
    {.builtin = "WHILE", .stem = "loop", .required_inputs = 1, .build = import_while},
    {0},
};
