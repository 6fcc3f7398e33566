// Convolutions with groups: which may share a fractal, and which engine runs those of one channel each.
#pragma once

#include "codegen/tile/ops/steps.h"

// Whether the small groups of the convolution that is being translated may share a fractal, with zeros between their
// weights. `scalar` is its operands' type.
bool groups_may_share_fractal(const StepBuilder *builder, Scalar scalar);

// Whether `product`, a convolution with one channel to a group, is estimated to be faster on the vector engine.
bool depthwise_prefers_vector(const StepBuilder *builder, const TileStep *product, const TileStep *weights);
// Computes the same sums there. `weights` are (C, 1, spatial...).
TileStep *step_depthwise(StepBuilder *builder, const TileStep *product, TileStep *weights);
// Requantises such sums as a product's store would, by `count` of its int64 scales along `axis`.
TileStep *step_requantised(StepBuilder *builder, TileStep *sums, int axis, const int64_t *words, int64_t count,
                           DType dtype);
