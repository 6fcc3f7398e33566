// Operators that move data. Most become reshapes, slices, transposes and concats, which are views.
#include "formats/tflite/import/importer.h"

// The declared shape serves unless it is a placeholder. Then the second input has the shape, or else an option.
static Node *import_reshape(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0);
    Shape own = node_shape(x), shape = declared_result(importer)->shape;
    if (shape_count(&shape) == shape_count(&own)) return with_shape(importer->builder, x, &shape);
    TfliteIndices lengths = builtin_option(importer, "new_shape").ints;
    if (builtin_input(importer, 1)) shape.rank = builtin_input_ints(importer, 1, shape.dims, MAX_RANK);
    else if (lengths.count > 0 && lengths.count <= MAX_RANK)
        for (shape.rank = 0; shape.rank < lengths.count; shape.rank++)
            shape.dims[shape.rank] = lengths.items[shape.rank];
    return shape.rank < 0 ? NULL : with_shape(importer->builder, x, &shape);
}

static Node *import_squeeze(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0);
    TfliteIndices given = builtin_option(importer, "squeeze_dims").ints;
    uint32_t axes = 0;
    for (int axis = 0; given.count == 0 && axis < x->type->rank; axis++)
        axes |= (uint32_t)dim_is(x->type->dims[axis], 1) << axis;
    vec_each(item, &given) {
        int64_t axis = *item;
        if (!check_axis(importer->builder, &axis, x->type->rank)) return NULL;
        axes |= 1u << axis;
    }
    return without_axes(importer->builder, x, axes);
}

static Node *import_expand_dims(TfliteImporter *importer) {
    int64_t axis;
    return builtin_input_ints(importer, 1, &axis, 1) == 1
               ? with_new_axis(importer->builder, builtin_input(importer, 0), axis)
               : NULL;
}

static Node *import_transpose(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0);
    int64_t axes[MAX_RANK];
    int count = builtin_input_ints(importer, 1, axes, MAX_RANK);
    if (count < 0) return NULL;
    return count == x->type->rank ? permuted(importer->builder, x, axes)
                                  : import_error(importer->builder, "it has %d axes for rank %d", count, x->type->rank);
}

// A size of -1 takes all the rest of an axis. With a computed start, only the file's shape says how much that is.
static Node *computed_slice(TfliteImporter *importer, int64_t *size) {
    Node *x = builtin_input(importer, 0);
    const TfliteTensor *result = &importer->subgraph->tensors.items[importer->op->outputs.items[0]];
    if (x->type->rank == 0 || result->value.shape.rank != x->type->rank) return NULL;
    for (int axis = 0; axis < x->type->rank; axis++) {
        if (size[axis] != -1) continue;
        bool is_free = result->free_axes >> axis & 1;
        if (is_free && axis > 0) return NULL;
        size[axis] = is_free ? node_length(x, 0) : result->value.shape.dims[axis];
    }
    return BUILD(importer->builder, "dynamic_slice", OPERAND(x), OPERAND(builtin_input(importer, 1)),
                 POSITIONAL(ints_value(importer->builder, size, x->type->rank)));
}

static Node *import_slice(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0);
    int64_t begin[MAX_RANK], size[MAX_RANK];
    int rank = x->type->rank;
    if (builtin_input_ints(importer, 2, size, MAX_RANK) != rank) return NULL;
    if (!node_constant(builtin_input(importer, 1))) return computed_slice(importer, size);
    if (builtin_input_ints(importer, 1, begin, MAX_RANK) != rank) return NULL;
    SlicedAxes slice = {0};
    for (int axis = 0; axis < rank; axis++) {
        int64_t length = node_length(x, axis), end = size[axis] == -1 ? length : begin[axis] + size[axis];
        if (begin[axis] < 0 || end < begin[axis] || end > length)
            return import_error(importer->builder, "it reaches outside axis %d", axis);
        slice_axis(&slice, x, axis, begin[axis], end, 1);
    }
    return sliced(importer->builder, x, &slice);
}

static Node *import_strided_slice(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0);
    int64_t begin[MAX_RANK], end[MAX_RANK], strides[MAX_RANK];
    int count = builtin_input_ints(importer, 1, begin, MAX_RANK), axis = 0;
    if (count < 0 || builtin_input_ints(importer, 2, end, MAX_RANK) != count ||
        builtin_input_ints(importer, 3, strides, MAX_RANK) != count)
        return NULL;
    int64_t ellipsis = builtin_option(importer, "ellipsis_mask").integer,
            added = builtin_option(importer, "new_axis_mask").integer & ~ellipsis;
    SlicedAxes slice = {0};
    int sources[2 * MAX_RANK], rank = 0; // for each axis of the result, that of `x` or -1
    for (int i = 0; i < count; i++) {
        if (added >> i & 1) {
            sources[rank++] = -1;
            continue;
        }
        if (ellipsis >> i & 1) {
            int later = count - 1 - i - __builtin_popcountll((uint64_t)(added & ((1 << count) - 1)) >> i);
            while (axis < x->type->rank - later) sources[rank++] = axis++;
            continue;
        }
        if (axis >= x->type->rank)
            return import_error(importer->builder, "it slices more than the %d axes that there are", axis);
        int64_t length = node_length(x, axis), stride = strides[i];
        int64_t first =
            builtin_option(importer, "begin_mask").integer >> i & 1 ? (stride > 0 ? 0 : length - 1) : begin[i];
        int64_t last = end[i] + (builtin_option(importer, "offset").integer ? first + (first < 0 ? length : 0) : 0);
        if (builtin_option(importer, "end_mask").integer >> i & 1) last = stride > 0 ? length : -length - 1;
        if (builtin_option(importer, "shrink_axis_mask").integer >> i & 1)
            first += first < 0 ? length : 0, last = first + 1, stride = 1;
        else sources[rank++] = axis;
        slice_axis(&slice, x, axis++, first, last, stride);
    }
    while (axis < x->type->rank) sources[rank++] = axis++;
    if (rank > MAX_RANK || !(x = sliced(importer->builder, x, &slice))) return NULL;
    Shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++) shape.dims[i] = sources[i] < 0 ? 1 : x->type->dims[sources[i]].value;
    return with_shape(importer->builder, x, &shape);
}

// One slice for each result. A size of -1 takes what the others leave. Without `sizes` all are equal.
static Node *pieces(TfliteImporter *importer, Node *x, int64_t axis, const int64_t *sizes) {
    int count = importer->op->outputs.count;
    if (!check_axis(importer->builder, &axis, x->type->rank)) return NULL;
    int64_t length = node_length(x, axis), rest = length, start = 0;
    for (int i = 0; sizes && i < count; i++) rest -= MAX(sizes[i], 0);
    Node **fields = NEW_ARRAY(importer->ctx->arena, Node *, count);
    for (int i = 0; i < count; i++) {
        int64_t size = !sizes ? length / count : sizes[i] < 0 ? MAX(rest, 0) : sizes[i];
        SlicedAxes slice = {0};
        slice_axis(&slice, x, (int)axis, start, start + size, 1);
        fields[i] = without_axes(importer->builder, sliced(importer->builder, x, &slice),
                                 (uint32_t)str_equal(importer->op->name, "UNPACK") << axis);
        start += size;
    }
    if (start != length)
        return import_error(importer->builder, "its parts do not add up to the length %lld", (long long)length);
    return build_tuple(importer->builder, fields, count);
}

static Node *import_split(TfliteImporter *importer) {
    int64_t axis;
    return builtin_input_ints(importer, 0, &axis, 1) == 1 ? pieces(importer, builtin_input(importer, 1), axis, NULL)
                                                          : NULL;
}

static Node *import_split_v(TfliteImporter *importer) {
    int count = importer->op->outputs.count;
    int64_t axis, *sizes = NEW_ARRAY(importer->ctx->arena, int64_t, count);
    if (builtin_input_ints(importer, 1, sizes, count) != count || builtin_input_ints(importer, 2, &axis, 1) != 1)
        return NULL;
    return pieces(importer, builtin_input(importer, 0), axis, sizes);
}

static Node *import_unpack(TfliteImporter *importer) {
    return pieces(importer, builtin_input(importer, 0), builtin_option(importer, "axis").integer, NULL);
}

// PACK copies stored values, and gives each operand the new axis.
static Node *packed_operand(TfliteImporter *importer, Node *node, int64_t axis) {
    if (node->type->dtype.quant) node = with_dtype(importer->builder, node, declared_result(importer)->dtype);
    return with_new_axis(importer->builder, node, axis);
}

static Node *import_join(TfliteImporter *importer) {
    int64_t axis = builtin_option(importer, "axis").integer;
    bool is_pack = str_equal(importer->op->name, "PACK");
    Value operands = value_new_list(importer->ctx->arena);
    for (int i = 0; i < importer->op->inputs.count; i++) {
        Node *node = builtin_input(importer, i);
        if (!node) return import_error(importer->builder, "it lacks input %d", i);
        if (type_bytes(node->type) == 0 && tensor_count(declared_result(importer)) > 0) continue;
        vec_push(importer->ctx->arena, operands.list,
                 value_node(is_pack ? packed_operand(importer, node, axis) : node));
    }
    if (is_pack && operands.list->count == 1) return operands.list->items[0].node;
    return with_fused_activation(importer, BUILD(importer->builder, "concat", POSITIONAL(operands),
                                                 KEYWORD("axis", value_int(axis)),
                                                 KEYWORD("out_dtype", declared_dtype(importer))));
}

Node *padded_as_declared(TfliteImporter *importer, Node *x, const int64_t *widths, const char *mode, double value) {
    if (x && x->type->dtype.quant) x = with_dtype(importer->builder, x, declared_result(importer)->dtype);
    return padded(importer->builder, x, widths, mode, value);
}

static Node *import_pad(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0), *filler = builtin_input(importer, 2);
    int64_t widths[2 * MAX_RANK];
    if (builtin_input_ints(importer, 1, widths, 2 * MAX_RANK) != 2 * x->type->rank) return NULL;
    if (str_equal(importer->op->name, "MIRROR_PAD"))
        return padded_as_declared(importer, x, widths,
                                  builtin_option_is(importer, "mode", "REFLECT") ? "reflect" : "symmetric", 0);
    if (!filler) return padded_as_declared(importer, x, widths, "constant", 0);
    if (x->type->dtype.quant) filler = with_dtype(importer->builder, filler, declared_result(importer)->dtype);
    const Tensor *value = filler ? node_constant(filler) : NULL;
    return value && tensor_count(value) == 1
               ? padded_as_declared(importer, x, widths, "constant", tensor_real(value, 0))
               : NULL;
}

static Node *import_reverse(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0);
    int64_t axes[MAX_RANK];
    int count = builtin_input_ints(importer, 1, axes, MAX_RANK);
    for (int i = 0; i < count; i++)
        x = BUILD(importer->builder, "flip", OPERAND(x), KEYWORD("axis", value_int(axes[i])));
    return count < 0 ? NULL : x;
}

static Node *import_spread(TfliteImporter *importer) {
    int64_t items[MAX_RANK];
    int count = builtin_input_ints(importer, 1, items, MAX_RANK);
    const char *op = str_equal(importer->op->name, "TILE") ? "tile" : "broadcast_to";
    return count < 0 ? NULL
                     : BUILD(importer->builder, op, OPERAND(builtin_input(importer, 0)),
                             POSITIONAL(ints_value(importer->builder, items, count)));
}

// Moves `count` axes, from `from` on, so that they start at `to`.
static Node *with_axes_moved(Builder *builder, Node *node, int from, int count, int to) {
    if (!node || from == to || count == 0) return node;
    int64_t axes[MAX_RANK];
    for (int place = 0, other = 0; place < node->type->rank; place++) {
        if (other == from) other += count;
        axes[place] = place >= to && place < to + count ? from + place - to : other++;
    }
    return permuted(builder, node, axes);
}

// `R.gather_nd` picks along the axis that follows the batch, so any axes between the two step aside meanwhile.
static Node *gathered_in_batches(TfliteImporter *importer, Node *x, Node *indices) {
    Builder *builder = importer->builder;
    int64_t axis = builtin_option(importer, "axis").integer, batch = builtin_option(importer, "batch_dims").integer;
    int index_rank = indices->type->rank;
    if (batch < 0) batch += index_rank;
    if (!check_axis(builder, &axis, x->type->rank)) return NULL;
    if (batch < 0 || batch > MIN(axis, index_rank)) return import_error(builder, "its `batch_dims` is out of range");
    Node *picked = BUILD(builder, "gather_nd", OPERAND(with_axes_moved(builder, x, (int)axis, 1, (int)batch)),
                         OPERAND(with_new_axis(builder, converted(builder, indices, PLAIN(SCALAR_INT32)), -1)),
                         KEYWORD("batch_dims", value_int(batch)));
    return with_axes_moved(builder, picked, (int)batch, index_rank - (int)batch, (int)axis);
}

static Node *import_gather(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0), *indices = builtin_input(importer, 1);
    if (indices->type->dtype.quant) return NULL;
    if (builtin_option(importer, "batch_dims").integer != 0) return gathered_in_batches(importer, x, indices);
    if (str_equal(importer->op->name, "GATHER_ND"))
        return BUILD(importer->builder, "gather_nd", OPERAND(x), OPERAND(indices));
    return BUILD(importer->builder, "take", OPERAND(x), OPERAND(indices),
                 KEYWORD("axis", value_int(builtin_option(importer, "axis").integer)));
}

static Node *import_embedding(TfliteImporter *importer) {
    Node *table = builtin_input(importer, 1);
    if (table->type->dtype.storage != declared_result(importer)->dtype.storage) return NULL;
    return BUILD(importer->builder, "take", OPERAND(table), OPERAND(builtin_input(importer, 0)),
                 KEYWORD("axis", value_int(0)));
}

const BuiltinImport movement_imports[] = {
    {.builtin = "BROADCAST_TO", .stem = "spread", .required_inputs = 2, .build = import_spread},
    {.builtin = "CONCATENATION", .stem = "concat", .required_inputs = 1, .build = import_join},
    {.builtin = "EMBEDDING_LOOKUP", .stem = "embedding", .required_inputs = 2, .build = import_embedding},
    {.builtin = "EXPAND_DIMS", .stem = "reshape", .required_inputs = 2, .build = import_expand_dims},
    {.builtin = "GATHER", .stem = "gather", .required_inputs = 2, .build = import_gather},
    {.builtin = "GATHER_ND", .stem = "gather", .required_inputs = 2, .build = import_gather},
    {.builtin = "MIRROR_PAD", .stem = "pad", .required_inputs = 2, .build = import_pad},
    {.builtin = "PACK", .stem = "pack", .required_inputs = 1, .build = import_join},
    {.builtin = "PAD", .stem = "pad", .required_inputs = 2, .build = import_pad},
    {.builtin = "PADV2", .stem = "pad", .required_inputs = 2, .build = import_pad},
    {.builtin = "RESHAPE", .stem = "reshape", .required_inputs = 1, .build = import_reshape},
    {.builtin = "REVERSE_V2", .stem = "flip", .required_inputs = 2, .build = import_reverse},
    {.builtin = "SLICE", .stem = "slice", .required_inputs = 3, .build = import_slice},
    {.builtin = "SPLIT", .stem = "part", .required_inputs = 2, .build = import_split},
    {.builtin = "SPLIT_V", .stem = "part", .required_inputs = 3, .build = import_split_v},
    {.builtin = "SQUEEZE", .stem = "reshape", .required_inputs = 1, .build = import_squeeze},
    {.builtin = "STRIDED_SLICE", .stem = "slice", .required_inputs = 4, .build = import_strided_slice},
    {.builtin = "TILE", .stem = "tile", .required_inputs = 2, .build = import_spread},
    {.builtin = "TRANSPOSE", .stem = "transpose", .required_inputs = 2, .build = import_transpose},
    {.builtin = "UNPACK", .stem = "part", .required_inputs = 1, .build = import_unpack},
    {0},
};
