// An operator that the language lacks becomes `R.tflite.operator`, with all that is needed to write it out again.
#include "formats/tflite/builtins.h"
#include "formats/tflite/import/importer.h"

static Value option_value(Context *ctx, const TfliteOption *field) {
    switch (field->kind) {
    case TFLITE_OPTION_INT: return value_int(field->integer);
    case TFLITE_OPTION_BOOL: return value_bool(field->integer);
    case TFLITE_OPTION_FLOAT: return value_float(field->real);
    case TFLITE_OPTION_TEXT: return value_string(ctx, field->text);
    default: {
        Value items = value_tuple(ctx->arena, NULL, field->ints.count);
        for (int i = 0; i < field->ints.count; i++) items.list->items[i] = value_int(field->ints.items[i]);
        return items;
    }
    }
}

static Value options_of(Context *ctx, const TfliteOperator *op) {
    if (op->options.count == 0) return NONE_VALUE;
    Value options = value_new_dict(ctx->arena);
    vec_each(field, &op->options)
        dict_set(ctx->arena, options.dict, value_string(ctx, field->name), option_value(ctx, field));
    return options;
}

static Value custom_options_of(Context *ctx, const TfliteOperator *op) {
    if (!op->custom_name) return NONE_VALUE;
    Text digits = {ctx->arena};
    for (size_t i = 0; i < op->custom_options.size; i++) text_printf(&digits, "%02x", op->custom_options.data[i]);
    return value_string(ctx, text_string(&digits));
}

// For control flow: the bytes of a model that has all of this one's subgraphs, but for an empty first one.
static Value subgraphs_of(TfliteImporter *importer) {
    Arena *arena = importer->ctx->arena;
    bool is_control_flow = false;
    for (const char *const *name = subgraph_options; *name; name++)
        is_control_flow |= !!tflite_option(importer->op, *name);
    if (!is_control_flow) return NONE_VALUE;
    TfliteModel model = {0};
    vec_each(graph, &importer->model->subgraphs) vec_push(arena, &model.subgraphs, *graph);
    model.subgraphs.items[0] = (TfliteSubgraph){0};
    vec_each(op, &importer->subgraph->operators)
        if (is_variable_operator(op))
            return value_node(
                import_error(importer->builder, "control flow cannot be kept in a model that has resource variables"));
    Bytes file;
    if (!tflite_write(importer->ctx, arena, &model, &file)) return ERROR_VALUE;
    Tensor *bytes = tensor_new(arena, PLAIN(SCALAR_UINT8), &(Shape){.rank = 1, .dims = {(int64_t)file.size}});
    memcpy(bytes->data, file.data, file.size);
    return value_node(build_constant(importer->builder, bytes));
}

static Value types_of(const TfliteImporter *importer, const TfliteIndices *tensors) {
    Value types = value_new_list(importer->ctx->arena);
    vec_each(tensor, tensors) {
        const Tensor *value = &importer->subgraph->tensors.items[*tensor].value;
        vec_push(importer->ctx->arena, types.list,
                 value_of_type(type_static(importer->ctx, value->dtype, &value->shape)));
    }
    return types;
}

Node *import_opaque(TfliteImporter *importer) {
    Context *ctx = importer->ctx;
    const TfliteOperator *op = importer->op;
    Value operands = value_new_list(ctx->arena), absent = value_new_list(ctx->arena),
          updated = value_new_list(ctx->arena);
    TfliteIndices results = {0};
    vec_each(tensor, &op->outputs) vec_push(ctx->arena, &results, *tensor);
    for (int i = 0; i < op->inputs.count; i++) {
        int32_t tensor = op->inputs.items[i];
        if (tensor == TFLITE_NO_TENSOR) vec_push(ctx->arena, absent.list, value_int(i));
        else vec_push(ctx->arena, operands.list, value_node(tensor_value(importer, tensor)));
        if (tensor == TFLITE_NO_TENSOR || !importer->subgraph->tensors.items[tensor].is_variable) continue;
        vec_push(ctx->arena, updated.list, value_int(i));
        vec_push(ctx->arena, &results, tensor);
    }
    Value types = types_of(importer, &results);
    Node *call = BUILD(
        importer->builder, "tflite.operator", POSITIONAL(TEXT(importer->builder, tflite_operator_name(op))),
        POSITIONAL(operands), POSITIONAL(results.count == 1 ? types.list->items[0] : types),
        KEYWORD("options", options_of(ctx, op)), KEYWORD("custom", custom_options_of(ctx, op)),
        KEYWORD("version", value_int(MAX(op->version, 1))), KEYWORD("absent", absent), KEYWORD("variables", updated),
        KEYWORD("intermediates", op->intermediates.count ? types_of(importer, &op->intermediates) : NONE_VALUE),
        KEYWORD("subgraphs", subgraphs_of(importer)));
    if (!call || updated.list->count == 0) return call;

    Node **fields = NEW_ARRAY(ctx->arena, Node *, results.count);
    for (int i = 0; i < results.count; i++) {
        fields[i] = build_field(importer->builder, call, i);
        if (i >= op->outputs.count) find_variable(importer, results.items[i], NULL)->value = fields[i];
    }
    return build_tuple(importer->builder, fields, op->outputs.count);
}
