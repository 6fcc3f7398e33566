// Operators whose results follow from shapes and constants.
#include "formats/tflite/import/importer.h"

// The reader has made the constant dense already.
static Node *import_densify(Importer *importer) {
    return input(importer, 0);
}

static Node *import_shape(Importer *importer) {
    Shape own = type_to_shape(input(importer, 0)->type);
    Scalar storage = declared(importer)->dtype.storage;
    if (str_equal(importer->op->name, "RANK")) return build_scalar(&importer->builder, storage, own.rank);
    Tensor *lengths = tensor_new(importer->ctx->arena, PLAIN(storage), &(Shape){1, {own.rank}});
    for (int axis = 0; axis < own.rank; axis++) tensor_set_int(lengths, axis, own.dims[axis]);
    return build_constant(&importer->builder, lengths);
}

static Node *import_fill(Importer *importer) {
    int64_t shape[MAX_RANK];
    int rank = input_ints(importer, 0, shape, MAX_RANK);
    return rank < 0 ? NULL
                    : BUILD(&importer->builder, "broadcast_to", OPERAND(input(importer, 1)),
                            {.value = value_ints(importer->ctx->arena, shape, rank)});
}

static Node *import_zeros_like(Importer *importer) {
    const Type *type = input(importer, 0)->type;
    Shape shape = type_to_shape(type);
    return build_constant(&importer->builder, tensor_new(importer->ctx->arena, PLAIN(type->dtype.storage), &shape));
}

static Node *import_range(Importer *importer) {
    int64_t bounds[3];
    for (int i = 0; i < 3; i++)
        if (input_ints(importer, i, &bounds[i], 1) != 1) return NULL;
    return BUILD(&importer->builder, "arange", {.value = value_int(bounds[0])}, {.value = value_int(bounds[1])},
                 {.value = value_int(bounds[2])},
                 {.value = value_dtype(importer->ctx->arena, PLAIN(declared(importer)->dtype.storage))});
}

const ImportRow constant_imports[] = {
    {"DENSIFY", "dense", 1, import_densify},
    {"FILL", "fill", 2, import_fill},
    {"RANGE", "range", 3, import_range},
    {"RANK", "rank", 1, import_shape},
    {"SHAPE", "shape", 1, import_shape},
    {"ZEROS_LIKE", "zeros", 1, import_zeros_like},
    {0},
};
