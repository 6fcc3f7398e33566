// Data movement. Slicing, padding, transposing, tiling and broadcasting all choose elements axis by axis, so they
// share one description of the choice, one copy loop, and one way to carry per-channel scales along.
#pragma once

#include "support/context.h"

#include "support/tensor/tensor.h"

// What lies beyond the ends of an axis.
typedef enum Border { BORDER_NOTHING, BORDER_REFLECT, BORDER_SYMMETRIC, BORDER_REPLICATE, BORDER_CIRCULAR } Border;

// `count` indices along an axis: from `start` in steps of `step`, each taken `1 + again` times.
typedef struct Walk {
    int64_t start, step, count, again;
    Border border;
} Walk;

// The index that stands at `position` of an axis of `length` that goes on past its ends, or -1 if none does.
int64_t border_index(Border border, int64_t position, int64_t length);

// A tensor of `shape` whose element (i, j, ...) is element offsets[0][i] + offsets[1][j] + ... of another.
// A negative offset selects nothing.
typedef struct Selection {
    Shape shape;
    const int64_t *offsets[MAX_RANK];
} Selection;

// Every element of a tensor of that shape, in place.
Selection select_all(Arena *arena, const Shape *shape);
// Every element, broadcast as NumPy does.
Selection select_broadcast(Arena *arena, const Shape *from, const Shape *to);
// These change a selection.
void select_walk(Arena *arena, Selection *selection, int axis, Walk walk);
void select_indices(Arena *arena, Selection *selection, int axis, const int64_t *indices, int64_t count);
// Axis i becomes what axis `axes[i]` was.
void select_permuted(Selection *selection, const int *axes);

// Copies the selected elements of `whole` to `part`, or back. Only the element count of `part` has to match.
void selection_read(const Selection *selection, const Tensor *whole, Tensor *part);
void selection_write(const Selection *selection, Tensor *whole, const Tensor *part);
Tensor *selected(Arena *arena, const Selection *selection, const Tensor *whole);

// `tensor` itself if it has that shape.
const Tensor *broadcast(Arena *arena, const Tensor *tensor, const Shape *shape);
// A vector seen as lying along one axis of a tensor of `rank`, so that it broadcasts against it.
Tensor along_axis(const Tensor *vector, int axis, int rank);

// A tensor as `count` rows, each of which runs over some of its axes.
typedef struct Rows {
    Selection order; // those axes moved last
    int64_t count, length;
} Rows;

// Bit i of `axes` stands for axis i.
Rows rows_along(Arena *arena, const Shape *shape, uint32_t axes);

// The element type of a result that walks `axis` so. Only scales that lie along that axis change.
DType dtype_walked(Arena *arena, DType dtype, int axis, Walk walk);
// A per-channel type with its channels on another axis. Any other type is left as it is.
DType dtype_on_axis(Arena *arena, DType dtype, int axis);

// The axis that has the channels, or PER_TENSOR.
static inline int dtype_channel_axis(DType dtype) {
    return dtype.quant ? dtype.quant->axis : PER_TENSOR;
}
