#include "formats/tflite/import/importer.h"

#include "formats/tflite/builtins.h"

Node *import_error(Importer *importer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vreport(importer->ctx, SEVERITY_ERROR, NO_SPAN, format, arguments);
    va_end(arguments);
    return NULL;
}

Node *tensor_value(Importer *importer, int32_t tensor) {
    const TfliteTensor *entry = &importer->graph->tensors.items[tensor];
    if (importer->values[tensor]) return importer->values[tensor];
    if (entry->is_resource) return import_error(importer, "tensor %d is a resource, which holds no numbers", tensor);
    if (entry->is_variable) return variable_read(importer, find_variable(importer, tensor, NULL), &entry->value);
    const Tensor *data = &entry->value;
    if (tensor_count(data) == 0) data = tensor_new(importer->ctx->arena, data->dtype, &data->shape);
    if (!data->data)
        return import_error(importer, "tensor %d (\"%s\") is read before anything writes it", tensor, entry->name);
    return importer->values[tensor] = build_constant(&importer->builder, data);
}

Node *input(Importer *importer, int index) {
    const TfliteIndices *inputs = &importer->op->inputs;
    if (index >= inputs->count || inputs->items[index] == TFLITE_NO_TENSOR) return NULL;
    Node *node = tensor_value(importer, inputs->items[index]);
    if (!node || scalar_bits(node->type->dtype.storage) < 32) return node;
    return with_dtype(importer, node, PLAIN(node->type->dtype.storage));
}

int input_ints(Importer *importer, int index, int64_t *items, int capacity) {
    const Node *node = input(importer, index);
    const Tensor *tensor = node ? node_constant(node) : NULL;
    if (!tensor || !scalar_is_int(tensor->dtype.storage) || tensor_count(tensor) > capacity) return -1;
    for (int i = 0; i < tensor_count(tensor); i++) items[i] = clamp(tensor_get_int(tensor, i), INT32_MIN, INT32_MAX);
    return (int)tensor_count(tensor);
}

const Tensor *declared(const Importer *importer) {
    return &importer->graph->tensors.items[importer->op->outputs.items[0]].value;
}

Value declared_dtype(const Importer *importer) {
    DType dtype = declared(importer)->dtype;
    return dtype.quant && scalar_bits(dtype.storage) < 32 ? value_dtype(importer->ctx->arena, dtype) : NONE_VALUE;
}

TfliteOption option(const Importer *importer, const char *name) {
    const TfliteOption *found = tflite_option(importer->op, name);
    return found ? *found : (TfliteOption){name, .text = ""};
}

bool option_is(const Importer *importer, const char *name, const char *text) {
    return str_equal(option(importer, name).text, text);
}

Node *with_dtype(Importer *importer, Node *node, DType dtype) {
    if (node && node_is(node, "bitcast") && !dtype_equal(node->type->dtype, dtype)) node = node_operand(node, 0);
    if (!node || dtype_equal(node->type->dtype, dtype)) return node;
    if (node->type->dtype.storage != dtype.storage)
        return import_error(importer, "it has %s where the file says %s", scalar_name(node->type->dtype.storage),
                            scalar_name(dtype.storage));
    return BUILD(&importer->builder, "bitcast", OPERAND(node), {.value = value_dtype(importer->ctx->arena, dtype)});
}

Node *with_shape(Importer *importer, Node *node, const Shape *shape) {
    if (!node) return NULL;
    Shape own = type_to_shape(node->type);
    if (shape_equal(&own, shape)) return node;
    return BUILD(&importer->builder, "reshape", OPERAND(node),
                 {.value = value_ints(importer->ctx->arena, shape->dims, shape->rank)});
}

Node *permuted(Importer *importer, Node *node, const int64_t *axes) {
    if (!node) return NULL;
    return BUILD(&importer->builder, "permute_dims", OPERAND(node),
                 {.value = value_ints(importer->ctx->arena, axes, node->type->rank)});
}

static Node *clipped(Importer *importer, Node *node, const ClipBuiltin *clip, Value dtype) {
    if (str_equal(clip->name, "RELU"))
        return BUILD(&importer->builder, "nn.relu", OPERAND(node), KEYWORD("out_dtype", dtype));
    return BUILD(&importer->builder, "clip", OPERAND(node), {.value = value_int((int64_t)clip->low)},
                 {.value = value_int((int64_t)clip->high)}, KEYWORD("out_dtype", dtype));
}

Node *import_clip(Importer *importer) {
    return clipped(importer, input(importer, 0), clip_named(importer->op->name), declared_dtype(importer));
}

Node *activated(Importer *importer, Node *node) {
    const char *name = option(importer, "fused_activation_function").text;
    if (!*name || str_equal(name, "NONE")) return node;
    if (!clip_named(name)) return NULL;
    if (declared_dtype(importer).kind != VALUE_NONE) node = with_dtype(importer, node, declared(importer)->dtype);
    return clipped(importer, node, clip_named(name), NONE_VALUE);
}

bool check_axis(Importer *importer, int64_t *axis, int rank) {
    if (*axis < -rank || *axis >= rank)
        return import_error(importer, "it has no axis %lld at rank %d", (long long)*axis, rank);
    if (*axis < 0) *axis += rank;
    return true;
}
