// The sliding windows of convolutions and pools.
#pragma once

#include "sema/ops/layers/layout.h"

typedef struct WindowAxis {
    int64_t stride, dilation, before, after;
} WindowAxis;

typedef struct Window {
    int spatial;
    WindowAxis axes[MAX_SPATIAL];
} Window;

// Checks `strides`, `dilation` and `padding`, and gives each an entry for every axis: all the paddings before, then
// all those after. "valid" is no padding. "same" is TFLite's, and stays a string while the lengths are not known.
// `lengths` and `taps` are those of the spatial axes, or NULL.
bool infer_window(Infer *in, int spatial, const Dim *lengths, const Dim *taps, bool is_transposed, Window *window);
// Reads the window of a call whose padding is in numbers.
Window arg_window(const Call *call, int spatial);

// The span of `taps` taps.
Dim window_reach(Context *ctx, const WindowAxis *axis, Dim taps);
// How many windows fit along spatial axis `axis`. Reports if provably none does.
bool infer_window_count(Infer *in, const Window *window, int axis, Dim length, Dim taps, bool rounds_up, Dim *count);

// The padding in all that makes `length` give ceil(length / stride) windows. The smaller half goes before.
static inline int64_t same_padding(int64_t length, int64_t reach, int64_t stride) {
    return MAX((ceil_div(length, stride) - 1) * stride + reach - length, 0);
}

// Takes a shape in the working order to three spatial axes, by adding some of length 1 in front. Likewise a window.
Shape shape_in_3d(const Shape *shape);
Window window_in_3d(const Window *window);
