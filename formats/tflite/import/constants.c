// Operators whose results follow from shapes and constants.
#include "formats/tflite/import/importer.h"

// The reader has made the constant dense already.
static Node *import_densify(TfliteImporter *importer) {
    return builtin_input(importer, 0);
}

static Node *import_shape(TfliteImporter *importer) {
    Shape own = type_to_shape(builtin_input(importer, 0)->type);
    Scalar storage = declared_result(importer)->dtype.storage;
    if (str_equal(importer->op->name, "RANK")) return build_scalar(importer->builder, storage, own.rank);
    return build_int_vector(importer->builder, storage, own.dims, own.rank);
}

static Node *import_fill(TfliteImporter *importer) {
    int64_t shape[MAX_RANK];
    int rank = builtin_input_ints(importer, 0, shape, MAX_RANK);
    return rank < 0 ? NULL
                    : BUILD(importer->builder, "broadcast_to", OPERAND(builtin_input(importer, 1)),
                            POSITIONAL(ints_value(importer->builder, shape, rank)));
}

static Node *import_zeros_like(TfliteImporter *importer) {
    const Type *type = builtin_input(importer, 0)->type;
    Shape shape = type_to_shape(type);
    return build_constant(importer->builder, tensor_new(importer->ctx->arena, PLAIN(type->dtype.storage), &shape));
}

static Node *import_range(TfliteImporter *importer) {
    int64_t bounds[3];
    for (int i = 0; i < 3; i++)
        if (builtin_input_ints(importer, i, &bounds[i], 1) != 1) return NULL;
    return BUILD(importer->builder, "arange", POSITIONAL(value_int(bounds[0])), POSITIONAL(value_int(bounds[1])),
                 POSITIONAL(value_int(bounds[2])),
                 POSITIONAL(value_dtype(importer->ctx->arena, PLAIN(declared_result(importer)->dtype.storage))));
}

const BuiltinImport constant_imports[] = {
    {.builtin = "DENSIFY", .stem = "dense", .required_inputs = 1, .build = import_densify},
    {.builtin = "FILL", .stem = "fill", .required_inputs = 2, .build = import_fill},
    {.builtin = "RANGE", .stem = "range", .required_inputs = 3, .build = import_range},
    {.builtin = "RANK", .stem = "rank", .required_inputs = 1, .build = import_shape},
    {.builtin = "SHAPE", .stem = "shape", .required_inputs = 1, .build = import_shape},
    {.builtin = "ZEROS_LIKE", .stem = "zeros", .required_inputs = 1, .build = import_zeros_like},
    {0},
};
