// Reads the inputs of the operator in hand, in the types that it needs.
#include "formats/tosa/importer.h"

#include "sema/ops/quantised/kernels.h"

DType tosa_dtype(TosaImporter *importer, Scalar storage, int64_t zero_point) {
    if (!storage_has_kernels(storage) && zero_point == 0) return PLAIN(storage);
    return dtype_quantised(importer->ctx->arena, storage, 1, (int32_t)zero_point);
}

DType tosa_wanted_dtype(TosaImporter *importer, const TosaTensor *tensor) {
    const Tensor *zero_point = map_get(&importer->zero_points, tensor);
    return tosa_dtype(importer, tensor->value.dtype.storage, zero_point ? tensor_get_int(zero_point, 0) : 0);
}

Node *with_zero_point(TosaImporter *importer, Node *node, int64_t zero_point) {
    if (!node) return NULL;
    return with_dtype(importer->builder, node, tosa_dtype(importer, node->type->dtype.storage, zero_point));
}

Node *recentred(Builder *builder, Node *node, DType dtype) {
    return BUILD(builder, "rescale", OPERAND(node), POSITIONAL(INTS(builder, 1, 0)),
                 POSITIONAL(value_dtype(builder->ctx->arena, dtype)));
}

Node *tosa_input(TosaImporter *importer, int index) {
    ASSERT(index < importer->op->inputs.count);
    return map_get(&importer->nodes, importer->op->inputs.items[index]);
}

Node *tosa_plain_input(TosaImporter *importer, int index) {
    Node *node = tosa_input(importer, index);
    return with_dtype(importer->builder, node, PLAIN(node->type->dtype.storage));
}

Node *tosa_centred_input(TosaImporter *importer, int index, int zero_point_index) {
    int64_t zero_point;
    if (!tosa_zero_point(importer, zero_point_index, &zero_point)) return NULL;
    Node *node = tosa_input(importer, index);
    Scalar storage = node->type->dtype.storage;
    if (!scalar_is_int(storage) || (zero_point != 0 && storage != SCALAR_INT8) || zero_point != (int8_t)zero_point)
        return import_error(importer->builder, "%s cannot have the zero point %lld", scalar_name(storage),
                            (long long)zero_point);
    return with_zero_point(importer, node, zero_point);
}

const Tensor *tosa_constant(TosaImporter *importer, int index, const char *what) {
    const Tensor *constant = node_constant(tosa_input(importer, index));
    if (!constant) import_error(importer->builder, "its %s must be constant", what);
    return constant;
}

bool tosa_ints(TosaImporter *importer, int index, const char *what, int64_t *items, int count) {
    if (!tosa_constant(importer, index, what)) return false;
    return constant_ints(tosa_input(importer, index), items, count) == count ||
           import_error(importer->builder, "its %s must be %d integer%s", what, count, plural(count));
}

bool tosa_zero_point(TosaImporter *importer, int index, int64_t *zero_point) {
    const Tensor *constant = tosa_constant(importer, index, "zero point");
    if (!constant) return false;
    if (tensor_count(constant) == 0) return import_error(importer->builder, "its zero point is empty");
    // ExecuTorch repeats the zero point of weights for each channel.
    *zero_point = tensor_get_int(constant, 0);
    for (int64_t i = 1; i < tensor_count(constant); i++)
        if (tensor_get_int(constant, i) != *zero_point)
            return import_error(importer->builder, "its channels differ in their zero points");
    return true;
}
