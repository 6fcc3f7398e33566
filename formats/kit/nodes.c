#include "formats/kit/nodes.h"

Node *import_error(Builder *builder, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vreport(builder->ctx, SEVERITY_ERROR, NO_SPAN, format, arguments);
    va_end(arguments);
    return NULL;
}

bool check_axis(Builder *builder, int64_t *axis, int rank) {
    if (*axis < -rank || *axis >= rank)
        return import_error(builder, "it has no axis %lld at rank %d", (long long)*axis, rank);
    if (*axis < 0) *axis += rank;
    return true;
}

bool check_input_rank(Builder *builder, const Node *node, int rank) {
    if (!node) return false;
    if (node->type->rank == rank) return true;
    return import_error(builder, "it has an input of rank %d, not %d", node->type->rank, rank);
}

int constant_ints(const Node *node, int64_t *items, int capacity) {
    const Tensor *tensor = node ? node_constant(node) : NULL;
    if (!tensor || !scalar_is_int(tensor->dtype.storage) || tensor_count(tensor) > capacity) return -1;
    int count = (int)tensor_count(tensor);
    for (int i = 0; i < count; i++) items[i] = clamp(tensor_get_int(tensor, i), INT32_MIN, INT32_MAX);
    return count;
}

Node *build_int_vector(Builder *builder, Scalar storage, const int64_t *items, int count) {
    Tensor *vector = tensor_new(builder->ctx->arena, PLAIN(storage), &(Shape){.rank = 1, .dims = {count}});
    for (int i = 0; i < count; i++) tensor_set_int(vector, i, items[i]);
    return build_constant(builder, vector);
}

Node *with_dtype(Builder *builder, Node *node, DType dtype) {
    if (!node || dtype_equal(node->type->dtype, dtype)) return node;
    // One bitcast is enough.
    if (node_is(node, "bitcast") && node_operand(node, 0)->type->dtype.storage == dtype.storage)
        node = node_operand(node, 0);
    if (dtype_equal(node->type->dtype, dtype)) return node;
    if (node->type->dtype.storage != dtype.storage)
        return import_error(builder, "it has %s where the file says %s", scalar_name(node->type->dtype.storage),
                            scalar_name(dtype.storage));
    return BUILD(builder, "bitcast", OPERAND(node), POSITIONAL(value_dtype(builder->ctx->arena, dtype)));
}

Node *converted(Builder *builder, Node *node, DType dtype) {
    if (!node || dtype_equal(node->type->dtype, dtype)) return node;
    return BUILD(builder, "astype", OPERAND(node), POSITIONAL(value_dtype(builder->ctx->arena, dtype)));
}

Node *with_shape(Builder *builder, Node *node, const Shape *shape) {
    if (!node) return NULL;
    Shape own = node_shape(node);
    if (shape_equal(&own, shape)) return node;
    // `R.reshape` would take a length of 0 for "as it was".
    if (shape_fits(shape, SCALAR_INT8) && shape_count(shape) == 0) {
        Arena *arena = builder->ctx->arena;
        if (shape_count(&own) == 0 && !dtype_per_channel(node->type->dtype))
            return build_constant(builder, tensor_new(arena, node->type->dtype, shape));
        return import_error(builder, "it cannot give the shape %s to a tensor of shape %s", shape_text(arena, shape),
                            shape_text(arena, &own));
    }
    return BUILD(builder, "reshape", OPERAND(node), POSITIONAL(ints_value(builder, shape->dims, shape->rank)));
}

Node *with_new_axis(Builder *builder, Node *node, int64_t axis) {
    if (!node) return NULL;
    Shape shape = node_shape(node);
    if (shape.rank == MAX_RANK) return import_error(builder, "its result would have more than %d axes", MAX_RANK);
    if (!check_axis(builder, &axis, shape.rank + 1)) return NULL;
    for (int i = shape.rank; i > axis; i--) shape.dims[i] = shape.dims[i - 1];
    shape.dims[axis] = 1;
    shape.rank++;
    return with_shape(builder, node, &shape);
}

Node *without_axes(Builder *builder, Node *node, uint32_t axes) {
    if (!node) return NULL;
    Shape shape = {0};
    for (int axis = 0; axis < node->type->rank; axis++)
        if (!(axes >> axis & 1)) shape.dims[shape.rank++] = node_length(node, axis);
    return with_shape(builder, node, &shape);
}

Node *permuted(Builder *builder, Node *node, const int64_t *axes) {
    if (!node) return NULL;
    return BUILD(builder, "permute_dims", OPERAND(node), POSITIONAL(ints_value(builder, axes, node->type->rank)));
}

Node *with_axes_swapped(Builder *builder, Node *node, int first, int second) {
    if (!node || first == second) return node;
    ASSERT(MAX(first, second) < node->type->rank);
    int64_t axes[MAX_RANK];
    for (int axis = 0; axis < node->type->rank; axis++) axes[axis] = axis;
    axes[first] = second;
    axes[second] = first;
    return permuted(builder, node, axes);
}

Node *shuffled(Builder *builder, Node *node, const Shape *split, const int64_t *order, const Shape *merged) {
    if (!shape_fits(split, SCALAR_INT8) || !shape_fits(merged, SCALAR_INT8))
        return import_error(builder, "its blocks are too large");
    return with_shape(builder, permuted(builder, with_shape(builder, node, split), order), merged);
}

void slice_axis(SlicedAxes *slice, const Node *node, int axis, int64_t begin, int64_t end, int64_t stride) {
    if (begin == 0 && end >= node_length(node, axis) && stride == 1) return;
    ASSERT(slice->count < MAX_RANK);
    int i = slice->count++;
    slice->axes[i] = axis;
    slice->begin[i] = begin;
    slice->end[i] = end;
    slice->strides[i] = stride;
}

Node *sliced(Builder *builder, Node *node, const SlicedAxes *slice) {
    int count = slice->count;
    if (count == 0) return node;
    return BUILD(builder, "strided_slice", OPERAND(node), POSITIONAL(ints_value(builder, slice->axes, count)),
                 POSITIONAL(ints_value(builder, slice->begin, count)),
                 POSITIONAL(ints_value(builder, slice->end, count)),
                 POSITIONAL(ints_value(builder, slice->strides, count)));
}

Node *sliced_along(Builder *builder, Node *node, int axis, int64_t begin, int64_t end) {
    if (!node) return NULL;
    SlicedAxes slice = {0};
    slice_axis(&slice, node, axis, begin, end, 1);
    return sliced(builder, node, &slice);
}

Node *padded(Builder *builder, Node *node, const int64_t *widths, const char *mode, double value) {
    if (!node) return NULL;
    return BUILD(builder, "nn.pad", OPERAND(node), POSITIONAL(ints_value(builder, widths, 2 * node->type->rank)),
                 KEYWORD("pad_mode", TEXT(builder, mode)), KEYWORD("pad_value", value_float(value)));
}
