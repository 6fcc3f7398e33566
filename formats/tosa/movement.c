// TOSA's operators that only move elements.
#include "formats/tosa/importer.h"

static Node *import_identity(TosaImporter *importer) {
    return tosa_input(importer, 0);
}

static Node *import_concat(TosaImporter *importer) {
    int count = importer->op->inputs.count;
    Value parts = value_tuple(importer->ctx->arena, NULL, count);
    // A constant costs nothing to retype, so the first part that is computed decides the zero point.
    int first = 0;
    while (first < count - 1 && node_constant(tosa_input(importer, first))) first++;
    DType dtype = tosa_input(importer, first)->type->dtype;
    for (int i = 0; i < count; i++) {
        parts.list->items[i] = value_node(with_dtype(importer->builder, tosa_input(importer, i), dtype));
        if (parts.list->items[i].kind == VALUE_ERROR) return NULL;
    }
    return BUILD(importer->builder, "concat", POSITIONAL(parts), POSITIONAL(value_int(importer->op->options.axis)));
}

static Node *import_pad(TosaImporter *importer) {
    Node *x = tosa_input(importer, 0);
    int64_t widths[2 * TOSA_MAX_RANK];
    const Tensor *value = tosa_constant(importer, 2, "value");
    if (!value || !tosa_ints(importer, 1, "padding", widths, 2 * x->type->rank)) return NULL;
    if (tensor_count(value) != 1 || value->dtype.storage != x->type->dtype.storage)
        return import_error(importer->builder, "its value must be one element of its input's type");
    return padded(importer->builder, x, widths, "constant", tensor_get(value, 0) - dtype_zero_point(x->type->dtype, 0));
}

static Node *import_reshape(TosaImporter *importer) {
    const Shape *declared = &tosa_result(importer)->shape;
    int64_t lengths[TOSA_MAX_RANK];
    if (declared->rank > 0 && !tosa_ints(importer, 1, "shape", lengths, declared->rank)) return NULL;
    for (int i = 0; i < declared->rank; i++)
        if (lengths[i] != declared->dims[i] && lengths[i] != -1)
            return import_error(importer->builder, "its shape is not that of its result");
    return with_shape(importer->builder, tosa_input(importer, 0), declared);
}

static Node *import_reverse(TosaImporter *importer) {
    return BUILD(importer->builder, "flip", OPERAND(tosa_input(importer, 0)),
                 POSITIONAL(value_int(importer->op->options.axis)));
}

static Node *import_slice(TosaImporter *importer) {
    Node *x = tosa_input(importer, 0);
    int64_t starts[TOSA_MAX_RANK], lengths[TOSA_MAX_RANK];
    int rank = x->type->rank;
    if (!tosa_ints(importer, 1, "start", starts, rank) || !tosa_ints(importer, 2, "size", lengths, rank)) return NULL;
    SlicedAxes slice = {0};
    for (int axis = 0; axis < rank; axis++) {
        if (starts[axis] < 0 || lengths[axis] < 1 || starts[axis] + lengths[axis] > node_length(x, axis))
            return import_error(importer->builder, "it passes the end of axis %d", axis);
        slice_axis(&slice, x, axis, starts[axis], starts[axis] + lengths[axis], 1);
    }
    return sliced(importer->builder, x, &slice);
}

static Node *import_tile(TosaImporter *importer) {
    Node *x = tosa_input(importer, 0);
    int64_t repeats[TOSA_MAX_RANK];
    if (!tosa_ints(importer, 1, "multiples", repeats, x->type->rank)) return NULL;
    return BUILD(importer->builder, "tile", OPERAND(x),
                 POSITIONAL(ints_value(importer->builder, repeats, x->type->rank)));
}

static Node *import_transpose(TosaImporter *importer) {
    const TosaInts *axes = &importer->op->options.axes;
    Node *x = tosa_input(importer, 0);
    return check_input_rank(importer->builder, x, axes->count) ? permuted(importer->builder, x, axes->items) : NULL;
}

// Indices of shape (batch, count) pick whole rows, so they are repeated for each channel.
static Node *row_indices(TosaImporter *importer, const Node *values) {
    Builder *builder = importer->builder;
    Node *indices = tosa_plain_input(importer, 1);
    if (!check_input_rank(builder, values, 3) || !check_input_rank(builder, indices, 2)) return NULL;
    return BUILD(builder, "broadcast_to", OPERAND(with_new_axis(builder, indices, -1)),
                 POSITIONAL(INTS(builder, node_length(values, 0), node_length(indices, 1), node_length(values, 2))));
}

static Node *import_gather(TosaImporter *importer) {
    Builder *builder = importer->builder;
    Node *values = tosa_input(importer, 0);
    if (values->type->rank == 3 && node_length(values, 0) == 1)
        return BUILD(builder, "take", OPERAND(without_axes(builder, values, 1)), OPERAND(tosa_plain_input(importer, 1)),
                     POSITIONAL(value_int(0)));
    values = tosa_plain_input(importer, 0);
    return BUILD(builder, "gather_elements", OPERAND(values), OPERAND(row_indices(importer, values)),
                 POSITIONAL(value_int(1)));
}

static Node *import_scatter(TosaImporter *importer) {
    Node *values = tosa_plain_input(importer, 0), *indices = row_indices(importer, values);
    return BUILD(importer->builder, "scatter_elements", OPERAND(values), OPERAND(indices),
                 OPERAND(tosa_plain_input(importer, 2)), POSITIONAL(value_int(1)));
}

const TosaImport tosa_movement_imports[] = {
    {.name = "CONCAT", .code = 55, .build = import_concat, .keeps_zero_point = true},
    {.name = "PAD", .code = 56, .inputs = 3, .build = import_pad, .keeps_zero_point = true},
    {.name = "RESHAPE", .code = 57, .inputs = 2, .build = import_reshape, .keeps_zero_point = true},
    {.name = "REVERSE", .code = 58, .inputs = 1, .build = import_reverse, .keeps_zero_point = true},
    {.name = "SLICE", .code = 59, .inputs = 3, .build = import_slice, .keeps_zero_point = true},
    {.name = "TILE", .code = 60, .inputs = 2, .build = import_tile, .keeps_zero_point = true},
    {.name = "TRANSPOSE", .code = 61, .inputs = 1, .build = import_transpose, .keeps_zero_point = true},
    {.name = "GATHER", .code = 62, .inputs = 2, .build = import_gather, .keeps_zero_point = true},
    {.name = "SCATTER", .code = 63, .inputs = 3, .build = import_scatter},
    {.name = "IDENTITY", .code = 68, .inputs = 1, .build = import_identity, .keeps_zero_point = true},
    {0},
};
