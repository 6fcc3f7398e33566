// Layouts such as "NHWC" or "OIHW16i": a capital names an axis, and a number with that letter in lower case is a block
// split off it. Type rules and kernels work in one order of the capitals, and convert at their edges.
#pragma once

#include "sema/ops/op.h"

enum { MAX_SPATIAL = 3, MAX_LAYOUT_AXES = MAX_SPATIAL + 2 };

typedef struct Layout {
    int rank;                 // of the tensor
    int logical_rank;         // the number of capitals
    int logical[MAX_RANK];    // for each axis of the tensor, the place of its letter in the working order
    int64_t blocks[MAX_RANK]; // its length if it is a block; 0 for a capital
} Layout;

// The working orders for that many spatial axes: "NHWC" and "OHWI" for two.
const char *data_letters(int spatial);
const char *kernel_letters(int spatial);

// Reads the layout in the argument `param`, which must have exactly the capitals of `letters`.
bool infer_layout(Infer *in, const char *param, const char *letters, Layout *layout);
// Reads and checks `out_layout`, which by default is the layout in `data_param`.
bool infer_out_layout(Infer *in, const char *data_param, const char *letters, Layout *layout);
// Reads a layout from an argument that the type rule has accepted.
Layout arg_layout(const Call *call, const char *param, const char *letters);

// The lengths of a tensor type in the working order. False if they are unknown.
bool layout_dims(Context *ctx, const Layout *layout, const Type *type, Dim dims[MAX_LAYOUT_AXES]);
// The reverse, on the device of `like`. `dims` may be NULL.
const Type *layout_type(Infer *in, const Layout *layout, DType dtype, const Dim *dims, const Type *like);

// `x` in the working order: itself, or a copy. Scales per channel keep their old axis.
const Tensor *layout_gather(Arena *arena, const Layout *layout, const Tensor *x);
// Where a kernel writes its result in the working order, and the step that then puts it in `out`.
Tensor *layout_stage(Arena *arena, const Layout *layout, const Tensor *out);
void layout_scatter(Arena *arena, const Layout *layout, const Tensor *staged, Tensor *out);
