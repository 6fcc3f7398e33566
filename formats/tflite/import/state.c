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

TfliteVariable *find_variable(TfliteImporter *importer, int32_t tensor, Name resource) {
    vec_each(variable, &importer->variables)
        if ((*variable)->tensor == tensor && (*variable)->resource == resource) return *variable;
    TfliteVariable *variable = NEW(importer->ctx->arena, TfliteVariable);
    *variable = (TfliteVariable){.tensor = tensor, .resource = resource};
    vec_push(importer->ctx->arena, &importer->variables, variable);
    return variable;
}

Node *variable_read(TfliteImporter *importer, TfliteVariable *variable, const Tensor *like) {
    Context *ctx = importer->ctx;
    if (variable->value) return variable->value;
    if (!importer->graph->function) return import_error(importer->builder, "it reads a variable that has no value yet");
    // TFLite resets a variable tensor to zero bits unless it is int8.
    if (!variable->resource && like->dtype.storage != SCALAR_INT8 && dtype_zero_point(like->dtype, 0) != 0)
        variable->initial = tensor_new(ctx->arena, like->dtype, &like->shape);
    variable->param = import_add_input(importer->graph, "state", like->dtype, &like->shape);
    vec_push(ctx->arena, &importer->state, variable);
    return variable->value = variable->param;
}

bool is_variable_operator(const TfliteOperator *op) {
    return str_equal(op->name, "VAR_HANDLE") || str_equal(op->name, "CALL_ONCE") ||
           str_ends_with(op->name, "_VARIABLE");
}

// Runs the subgraph of a CALL_ONCE, and keeps what it assigns as the first values of the variables.
static bool import_set_up(TfliteImporter *importer) {
    int64_t index = builtin_option(importer, "init_subgraph_index").integer;
    if (!importer->graph->function || index < 1 || index >= importer->model->subgraphs.count)
        return import_error(importer->builder, "it cannot call subgraph %lld", (long long)index);
    TfliteImporter set_up =
        tflite_importer(import_begin_constants(importer->ctx, importer->graph->path), importer->model);
    enter_subgraph(&set_up, &importer->model->subgraphs.items[index]);
    if (!import_operators(&set_up)) return false;
    vec_each(variable, &set_up.variables)
        if ((*variable)->value)
            find_variable(importer, TFLITE_NO_TENSOR, (*variable)->resource)->initial =
                node_constant((*variable)->value);
    return true;
}

bool import_variable_operator(TfliteImporter *importer) {
    const TfliteOperator *op = importer->op;
    if (str_equal(op->name, "VAR_HANDLE")) return true;
    if (str_equal(op->name, "CALL_ONCE")) return import_set_up(importer);
    bool is_read = str_equal(op->name, "READ_VARIABLE");
    Name name = op->inputs.count ? resource_name(importer->ctx, importer->subgraph, op->inputs.items[0]) : NULL;
    if (!name) return import_error(importer->builder, "its first input is not the handle of a variable");
    if (is_read ? op->outputs.count != 1 : op->inputs.count != 2 || op->inputs.items[1] == TFLITE_NO_TENSOR)
        return import_error(importer->builder, "it lacks the variable's value");
    TfliteVariable *variable = find_variable(importer, TFLITE_NO_TENSOR, name);
    if (!is_read) return (variable->value = tensor_value(importer, op->inputs.items[1])) != NULL;
    Node *value = with_shape(importer->builder, variable_read(importer, variable, declared_result(importer)),
                             &declared_result(importer)->shape);
    return (importer->values[op->outputs.items[0]] =
                with_dtype(importer->builder, value, declared_result(importer)->dtype)) != NULL;
}
