// What holds other nodes, and is written out in their place: a branch whose condition is a constant, and a call of a
// function that the model defines.
#include "formats/onnx/importer.h"

// Each level takes some of the C stack.
enum { MAX_DEPTH = 32 };

static bool open_scope(OnnxStep *step, OnnxScope *inner) {
    *inner = (OnnxScope){.opset = step->scope->opset, .depth = step->scope->depth + 1};
    return inner->depth <= MAX_DEPTH ||
           import_error(step->builder, "subgraphs and functions are nested more than %d deep", MAX_DEPTH);
}

static bool pass_output(OnnxStep *step, size_t index, const OnnxScope *inner, const char *name) {
    const OnnxValue *value = read_value(step->import, inner, name);
    if (value) step->outputs[index] = *value;
    return value;
}

static Node *import_if(OnnxStep *step) {
    const Tensor *condition = required_tensor(step, 0, "cond");
    const OnnxAttribute *if_true = find_attribute(step, "then_branch", ONNX_GRAPH);
    const OnnxAttribute *if_false = find_attribute(step, "else_branch", ONNX_GRAPH);
    OnnxScope inner;
    if (!condition || !open_scope(step, &inner)) return NULL;
    if (tensor_count(condition) != 1 || !if_true || !if_false)
        return import_error(step->builder, "it needs one condition and two branches");
    const OnnxGraph *branch =
        onnx_read_subgraph(step->import->file, tensor_get(condition, 0) != 0 ? if_true : if_false);
    inner.around = step->scope;
    inner.attributes = step->scope->attributes;
    if (!branch || !import_onnx_graph(step->import, &inner, branch)) return NULL;
    if (branch->n_outputs != step->node->n_outputs || branch->n_outputs == 0)
        return import_error(step->builder, "its branch has %zu outputs", branch->n_outputs);
    for (size_t i = 0; i < branch->n_outputs; i++)
        if (!pass_output(step, i, &inner, branch->outputs[i]->name)) return NULL;
    return step->outputs[0].node;
}

static void pass_attributes(const OnnxStep *step, const OnnxFunction *function, OnnxScope *inner) {
    Context *ctx = step->ctx;
    for (size_t i = 0; i < function->n_defaults; i++)
        map_put(ctx->arena, &inner->attributes, intern(ctx, function->defaults[i]->name), function->defaults[i]);
    for (size_t i = 0; i < step->node->n_attributes; i++) {
        const OnnxAttribute *given = step->node->attributes[i], *value = resolve_attribute(ctx, step->scope, given);
        if (value) map_put(ctx->arena, &inner->attributes, intern(ctx, given->name), value);
    }
}

bool import_function_call(OnnxStep *step, const OnnxFunction *function) {
    const OnnxNode *call = step->node;
    OnnxScope inner;
    if (!open_scope(step, &inner)) return false;
    if (call->n_inputs > function->n_inputs || call->n_outputs > function->n_outputs)
        return import_error(step->builder, "it has more inputs or outputs than its function");
    inner.opset = standard_opset(function->opsets, function->n_opsets, inner.opset);
    pass_attributes(step, function, &inner);
    for (size_t i = 0; i < function->n_inputs; i++) {
        OnnxValue argument = {.is_left_out = i >= call->n_inputs || !*call->inputs[i]};
        const OnnxValue *given =
            argument.is_left_out ? &argument : read_value(step->import, step->scope, call->inputs[i]);
        if (!given) return false;
        *define_value(step->ctx, &inner, function->inputs[i]) = *given;
    }
    if (!import_onnx_nodes(step->import, &inner, function->nodes, function->n_nodes)) return false;
    for (size_t i = 0; i < call->n_outputs; i++)
        if (has_output(step, (int)i) && !pass_output(step, i, &inner, function->outputs[i])) return false;
    return true;
}

const OnnxOperator onnx_control[] = {
    {.name = "If", .build = import_if, .inputs = 1, .stem = "branch"},
    {0},
};
