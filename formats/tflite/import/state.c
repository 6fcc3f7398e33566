// Variable tensors and resource variables become state: a parameter and a result of the function.
#include "formats/tflite/import/importer.h"

Name resource_name(Context *ctx, const TfliteSubgraph *graph, int32_t handle) {
    vec_each(op, &graph->operators) {
        if (!str_equal(op->name, "VAR_HANDLE") || op->outputs.count != 1 || op->outputs.items[0] != handle) continue;
        const TfliteOption *container = tflite_option(op, "container"), *name = tflite_option(op, "shared_name");
        return intern(ctx, format(ctx->arena, "%s:%s", container ? container->text : "", name ? name->text : ""));
    }
    return NULL;
}

Variable *find_variable(Importer *importer, int32_t tensor, Name resource) {
    vec_each(variable, &importer->variables)
        if ((*variable)->tensor == tensor && (*variable)->resource == resource) return *variable;
    Variable *variable = NEW(importer->ctx->arena, Variable);
    *variable = (Variable){tensor, resource};
    vec_push(importer->ctx->arena, &importer->variables, variable);
    return variable;
}

Node *variable_read(Importer *importer, Variable *variable, const Tensor *like) {
    Context *ctx = importer->ctx;
    if (variable->value) return variable->value;
    if (!importer->function) return import_error(importer, "it reads a variable that has no value yet");
    // TFLite resets a variable tensor to zero bits unless it is int8.
    if (!variable->resource && like->dtype.storage != SCALAR_INT8 && dtype_zero_point(like->dtype, 0) != 0)
        variable->initial = tensor_new(ctx->arena, like->dtype, &like->shape);
    const Type *type = type_static(ctx, like->dtype, &like->shape);
    variable->param = function_add_param(ctx, importer->function, intern(ctx, "state"), type, NO_SPAN);
    vec_push(ctx->arena, &importer->state, variable);
    return variable->value = variable->param;
}

bool is_variable_operator(const TfliteOperator *op) {
    return str_equal(op->name, "VAR_HANDLE") || str_equal(op->name, "CALL_ONCE") ||
           str_ends_with(op->name, "_VARIABLE");
}

static bool import_set_up(Importer *importer) {
    int64_t index = option(importer, "init_subgraph_index").integer;
    if (!importer->function || index < 1 || index >= importer->model->subgraphs.count)
        return import_error(importer, "it cannot call subgraph %lld", (long long)index);
    Importer set_up = {importer->ctx, importer->path, importer->model};
    if (!import_subgraph(&set_up, &importer->model->subgraphs.items[index])) return false;
    vec_each(variable, &set_up.variables)
        if ((*variable)->value)
            find_variable(importer, TFLITE_NO_TENSOR, (*variable)->resource)->initial =
                node_constant((*variable)->value);
    return true;
}

bool import_variable_operator(Importer *importer) {
    const TfliteOperator *op = importer->op;
    if (str_equal(op->name, "VAR_HANDLE")) return true;
    if (str_equal(op->name, "CALL_ONCE")) return import_set_up(importer);
    bool is_read = str_equal(op->name, "READ_VARIABLE");
    Name name = op->inputs.count ? resource_name(importer->ctx, importer->graph, op->inputs.items[0]) : NULL;
    if (!name) return import_error(importer, "its first input is not the handle of a variable");
    if (is_read ? op->outputs.count != 1 : op->inputs.count != 2 || op->inputs.items[1] == TFLITE_NO_TENSOR)
        return import_error(importer, "it lacks the variable's value");
    Variable *variable = find_variable(importer, TFLITE_NO_TENSOR, name);
    if (!is_read) return (variable->value = tensor_value(importer, op->inputs.items[1])) != NULL;
    Node *value =
        with_shape(importer, variable_read(importer, variable, declared(importer)), &declared(importer)->shape);
    return (importer->values[op->outputs.items[0]] = with_dtype(importer, value, declared(importer)->dtype)) != NULL;
}
