// Layers with weights. In the float function a layer is two nodes: a convolution or matrix product by a constant, and
// the sum of that and a constant bias.
#pragma once

#include "sema/ops/layers/window.h"
#include "sema/quantise/quantiser.h"

typedef enum WeightedLayerKind {
    LAYER_DENSE,     // each output channel reads every input channel, and the channels come last
    LAYER_DEPTHWISE, // each channel reads only itself, and the channels come last
    LAYER_OTHER,     // groups, transposed convolutions, other layouts, and floats other than float32
} WeightedLayerKind;

typedef struct WeightedLayer {
    WeightedLayerKind kind;
    Node *product, *sum;
    const Tensor *weights, *bias;
    int64_t channels; // of the result
    int output_axis;  // of the weights
    int input_axis;   // of the weights, unless the kind is LAYER_OTHER
    int result_axis;
} WeightedLayer;

// These say whether the node is that part of a layer, and if so describe the layer.
bool layer_of_product(const Node *node, WeightedLayer *layer);
bool layer_of_sum(const Node *node, WeightedLayer *layer);

// Gives every product by constant weights the form above. Whatever scales or shifts its channels is folded in.
void fold_layers(Quantiser *quantiser);
// Notes which layers have equal weights. A compiled model stores those once, which an unrolled network relies on.
void mark_shared_weights(Quantiser *quantiser);
// Gives one operand of a node a constant of its own.
void replace_constant(Context *ctx, Node *user, int operand, const Tensor *tensor);
// The constant's value for each channel, if broadcasting it against `node` varies only along `axis` and it is finite.
const double *values_by_channel(Arena *arena, const Tensor *constant, const Node *node, int axis);

// A float32 matrix within a larger array. The strides are in elements.
typedef struct FloatMatrix {
    const float *data;
    int64_t rows, columns, row_stride, column_stride;
} FloatMatrix;

static inline FloatMatrix matrix_of(const float *data, int64_t rows, int64_t columns) {
    return (FloatMatrix){.data = data, .rows = rows, .columns = columns, .row_stride = columns, .column_stride = 1};
}

static inline FloatMatrix matrix_transposed(FloatMatrix m) {
    return (FloatMatrix){.data = m.data,
                         .rows = m.columns,
                         .columns = m.rows,
                         .row_stride = m.column_stride,
                         .column_stride = m.row_stride};
}

void add_floats(float *restrict to, const float *from, int64_t count);
// Adds the product of `a` and `b` to the dense matrix `sums`.
void matrix_add_product(Arena *scratch, FloatMatrix a, FloatMatrix b, float *sums);

// Which input pixels each result pixel of an NHWC convolution or pool reads.
typedef struct Patches {
    Shape in, out;
    Window window;
    int64_t height, width; // of the window
} Patches;

enum { OUTSIDE_IMAGE = -1 };

Patches patches_of(const Node *node, int64_t height, int64_t width);
// Writes, for each tap of the window at result pixel `position`, the input pixel under it or OUTSIDE_IMAGE.
void patch_pixels(const Patches *patches, int64_t position, int64_t *pixels);
