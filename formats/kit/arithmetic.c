#include "formats/kit/arithmetic.h"

Value axes_value(const Builder *builder, uint32_t axes) {
    int64_t items[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axes >> axis & 1) items[count++] = axis;
    return ints_value(builder, items, count);
}

Node *reduced(Builder *builder, const char *op, Node *x, uint32_t axes, bool keeps_axes) {
    if (axes == 0) return x;
    return BUILD(builder, op, OPERAND(x), KEYWORD("axis", axes_value(builder, axes)),
                 KEYWORD("keepdims", value_bool(keeps_axes)));
}

Node *concatenated(Builder *builder, Node *const *parts, int count, int64_t axis) {
    if (count == 1) return parts[0];
    Value operands = value_tuple(builder->ctx->arena, NULL, count);
    for (int i = 0; i < count; i++) operands.list->items[i] = value_node(parts[i]);
    return BUILD(builder, "concat", POSITIONAL(operands), KEYWORD("axis", value_int(axis)));
}

Node *flipped(Builder *builder, Node *x, int64_t axis) {
    return BUILD(builder, "flip", OPERAND(x), KEYWORD("axis", value_int(axis)));
}

Node *filled(Builder *builder, const Shape *shape, Scalar storage, double number) {
    return BUILD(builder, "broadcast_to", OPERAND(build_scalar(builder, storage, number)),
                 POSITIONAL(ints_value(builder, shape->dims, shape->rank)));
}

Node *laid_along(Builder *builder, Node *vector, int axis, int rank) {
    if (!vector) return NULL;
    ASSERT(axis >= 0 && axis < rank);
    Shape own = node_shape(vector), shape = {.rank = rank - axis, .dims = {shape_count(&own)}};
    for (int i = 1; i < shape.rank; i++) shape.dims[i] = 1;
    return with_shape(builder, vector, &shape);
}
