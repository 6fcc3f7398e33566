// The step of a matmul or a convolution, and the work that its first command and its store can take on.
#pragma once

#include "codegen/tile/steps.h"

// The bare sums. `channel_axis` is -1 for a matmul.
Step *step_product(StepBuilder *builder, Step *a, Step *b, const Shape *shape, int channel_axis);
// The axis of the result along which a bias and a scale lie.
int product_channel_axis(const Step *product);
// With `row`, in that type, as the operand PRODUCT_BIAS or PRODUCT_SCALE.
Step *product_with_row(StepBuilder *builder, const Step *x, int operand, Step *row, Scalar scalar);

// Each of these gives the product `x` with more work done in its first step or its store. NULL if `x` is anything
// else, or the machine cannot do that there.
Step *product_with_bias(StepBuilder *builder, const Step *x, Step *bias);
Step *product_with_scale(StepBuilder *builder, const Step *x, Step *scale);
Step *product_with_clamp(StepBuilder *builder, const Step *x, double low, double high);
Step *product_with_type(StepBuilder *builder, const Step *x, Scalar scalar);
