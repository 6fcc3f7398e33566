// The step of a matmul or a convolution, and the work that its first command and its store can take on.
#pragma once

#include "codegen/tile/ops/steps.h"

// A product that gives its bare sums. `channel_axis` is -1 for a matmul.
TileStep *step_product(StepBuilder *builder, TileStep *a, TileStep *b, const Shape *shape, int channel_axis);

// Each of these gives the product `x` with more work done in its first step or its store. NULL if `x` is anything
// else, or the machine cannot do that there.
TileStep *product_with_bias(StepBuilder *builder, const TileStep *x, TileStep *bias);
TileStep *product_with_scale(StepBuilder *builder, const TileStep *x, TileStep *scale);
TileStep *product_with_clamp(StepBuilder *builder, const TileStep *x, double low, double high);
TileStep *product_with_type(StepBuilder *builder, const TileStep *x, Scalar scalar);
// `words` are a store's int64 scales, along `axis`.
TileStep *product_requantised(StepBuilder *builder, const TileStep *x, int axis, TileStep *words, DType dtype);
