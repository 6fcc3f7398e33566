// Values of any rank as strided views of buffers, and the steps that compute one view from others.
#pragma once

#include "codegen/ethosu/place/program.h"

// The offset and the strides are in bytes. A stride may be zero or negative.
typedef struct View {
    Buffer *buffer; // NULL for no view
    Scalar type;
    Shape shape;
    int64_t offset, strides[MAX_RANK];
} View;

View view_dense(Buffer *buffer, Scalar type, const Shape *shape);
// `count` indices of one axis, from `begin` and `step` apart.
View view_slice(const View *view, int axis, int64_t begin, int64_t count, int64_t step);
// Axis i of the result is axis `axes[i]` of the view.
View view_permute(const View *view, const int64_t *axes);
View view_broadcast(const View *view, const Shape *shape);
// No view, if strides cannot express it.
View view_reshape(const View *view, const Shape *shape);
// Whether both name the same bytes for each element.
bool view_equal(const View *a, const View *b);

// Whether the elements along the last axis follow one another, as the channels of a feature map must.
static inline bool view_has_channels(const View *view) {
    int last = view->shape.rank - 1;
    return last < 0 || view->shape.dims[last] == 1 || view->strides[last] == scalar_bytes(view->type);
}

static inline bool view_runs_backwards(const View *view) {
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.dims[axis] > 1 && view->strides[axis] < 0) return true;
    return false;
}

static inline bool view_repeats_along(const View *view, int axis) {
    return view->shape.dims[axis] > 1 && view->strides[axis] == 0;
}

// Appends the steps of a native call, whose operands are in its own order. The views of a call that has a window
// must have channels, and not repeat. Only those of an identity may run backwards. Of two operands, one must repeat
// only where the other does.
void ethosu_add_steps(Program *program, const Node *node, const NativeCall *call, const View inputs[2],
                      const View *output);
// Appends the steps that copy elements of any type between views of one shape.
void ethosu_add_copy(Program *program, const Node *node, const View *from, const View *to);
