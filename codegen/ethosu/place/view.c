// The algebra of strided views.
#include "codegen/ethosu/place/view.h"

View view_dense(Buffer *buffer, Scalar type, const Shape *shape) {
    View view = {.buffer = buffer, .type = type, .shape = *shape};
    shape_strides(shape, view.strides);
    for (int axis = 0; axis < shape->rank; axis++) view.strides[axis] *= scalar_bytes(type);
    return view;
}

View view_slice(const View *view, int axis, int64_t begin, int64_t count, int64_t step) {
    View slice = *view;
    slice.shape.dims[axis] = count;
    if (count > 0) slice.offset += begin * view->strides[axis];
    if (count > 1) slice.strides[axis] *= step;
    return slice;
}

View view_permute(const View *view, const int64_t *axes) {
    View permuted = *view;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        permuted.shape.dims[axis] = view->shape.dims[axes[axis]];
        permuted.strides[axis] = view->strides[axes[axis]];
    }
    return permuted;
}

View view_broadcast(const View *view, const Shape *shape) {
    View wide = {.buffer = view->buffer, .type = view->type, .shape = *shape, .offset = view->offset};
    int added = shape->rank - view->shape.rank;
    for (int axis = MAX(added, 0); axis < shape->rank; axis++)
        if (view->shape.dims[axis - added] > 1) wide.strides[axis] = view->strides[axis - added];
    return wide;
}

View view_reshape(const View *view, const Shape *shape) {
    View reshaped = view_dense(view->buffer, view->type, shape);
    reshaped.offset = view->offset;
    if (shape_count(shape) == 0) return reshaped;

    // From the last axis on, each new axis is cut from a run of evenly spaced elements that old axes make up.
    int old = view->shape.rank;
    int64_t run = 1, stride = scalar_bytes(view->type);
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        int64_t length = shape->dims[axis];
        while (run % length != 0) {
            old--;
            if (view->shape.dims[old] == 1) continue;
            if (run == 1) stride = view->strides[old];
            else if (view->strides[old] != run * stride) return (View){0};
            run *= view->shape.dims[old];
        }
        reshaped.strides[axis] = stride;
        stride *= length;
        run /= length;
    }
    return reshaped;
}

bool view_equal(const View *a, const View *b) {
    if (a->buffer != b->buffer || a->offset != b->offset || !shape_equal(&a->shape, &b->shape)) return false;
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (a->shape.dims[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
    return true;
}
