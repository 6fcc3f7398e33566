#include "formats/tflite/import/importer.h"

#include "formats/tflite/builtins.h"

Node *tensor_value(TfliteImporter *importer, int32_t tensor) {
    const TfliteTensor *entry = &importer->subgraph->tensors.items[tensor];
    if (importer->values[tensor]) return importer->values[tensor];
    if (entry->is_resource)
        return import_error(importer->builder, "tensor %d is a resource, which holds no numbers", tensor);
    if (entry->is_variable) return variable_read(importer, find_variable(importer, tensor, NULL), &entry->value);
    const Tensor *data = &entry->value;
    if (tensor_count(data) == 0) data = tensor_new(importer->ctx->arena, data->dtype, &data->shape);
    if (!data->data)
        return import_error(importer->builder, "tensor %d (\"%s\") is read before anything writes it", tensor,
                            entry->name);
    return importer->values[tensor] = build_constant(importer->builder, data);
}

Node *builtin_input(TfliteImporter *importer, int index) {
    const TfliteIndices *inputs = &importer->op->inputs;
    if (index >= inputs->count || inputs->items[index] == TFLITE_NO_TENSOR) return NULL;
    Node *node = tensor_value(importer, inputs->items[index]);
    if (!node || scalar_bits(node->type->dtype.storage) < 32) return node;
    return with_dtype(importer->builder, node, PLAIN(node->type->dtype.storage));
}

int builtin_input_ints(TfliteImporter *importer, int index, int64_t *items, int capacity) {
    return constant_ints(builtin_input(importer, index), items, capacity);
}

const Tensor *declared_result(const TfliteImporter *importer) {
    return &importer->subgraph->tensors.items[importer->op->outputs.items[0]].value;
}

Value declared_dtype(const TfliteImporter *importer) {
    DType dtype = declared_result(importer)->dtype;
    return dtype.quant && scalar_bits(dtype.storage) < 32 ? value_dtype(importer->ctx->arena, dtype) : NONE_VALUE;
}

TfliteOption builtin_option(const TfliteImporter *importer, const char *name) {
    const TfliteOption *found = tflite_option(importer->op, name);
    return found ? *found : (TfliteOption){.name = name, .text = ""};
}

bool builtin_option_is(const TfliteImporter *importer, const char *name, const char *text) {
    return str_equal(builtin_option(importer, name).text, text);
}

static Node *clipped(TfliteImporter *importer, Node *node, const ClipBuiltin *clip, Value dtype) {
    if (str_equal(clip->name, "RELU"))
        return BUILD(importer->builder, "nn.relu", OPERAND(node), KEYWORD("out_dtype", dtype));
    return BUILD(importer->builder, "clip", OPERAND(node), POSITIONAL(value_int((int64_t)clip->low)),
                 POSITIONAL(value_int((int64_t)clip->high)), KEYWORD("out_dtype", dtype));
}

Node *import_clip(TfliteImporter *importer) {
    return clipped(importer, builtin_input(importer, 0), clip_named(importer->op->name), declared_dtype(importer));
}

Node *with_fused_activation(TfliteImporter *importer, Node *node) {
    const char *name = builtin_option(importer, "fused_activation_function").text;
    if (!*name || str_equal(name, "NONE")) return node;
    if (!clip_named(name)) return NULL;
    if (declared_dtype(importer).kind != VALUE_NONE)
        node = with_dtype(importer->builder, node, declared_result(importer)->dtype);
    return clipped(importer, node, clip_named(name), NONE_VALUE);
}
