// Folds the operators that follow a product into it. The engine adds a bias in its first command, and its store scales,
// clamps and converts, in that order. So each can be taken on only while the later ones are unused.
#include "codegen/tile/ops/product.h"

#include <math.h>

#include "codegen/tile/schedule/tiling.h"

TileStep *step_product(StepBuilder *builder, TileStep *a, TileStep *b, const Shape *shape, int channel_axis) {
    TileStep *operands[PRODUCT_OPERANDS] = {a, b};
    TileStep *step = step_new(builder, STEP_PRODUCT, accumulator_of(a->scalar), shape, operands, PRODUCT_OPERANDS);
    step->product = (ProductOptions){.low = -INFINITY, .high = INFINITY};
    step->channel_axis = channel_axis;
    return step;
}

// The axis of the result along which a bias and a scale lie.
static int product_channel_axis(const TileStep *product) {
    return product->product.spatial ? product->channel_axis : product->shape.rank - 1;
}

// A copy of a product, which comes after all steps so far. The old one is left without a reader.
static TileStep *extended(StepBuilder *builder, const TileStep *x) {
    TileStep *step = step_new(builder, STEP_PRODUCT, x->scalar, &x->shape, x->operands.items, PRODUCT_OPERANDS);
    step->product = x->product;
    step->channel_axis = x->channel_axis;
    if (x->node != builder->node) vec_push(builder->arena, &step->product.absorbed, x->node);
    return step;
}

// Whether `x` is a product that can take on more work: nothing else reads it, and its store sees finished sums.
static bool is_open(const TileStep *x) {
    return x->kind == STEP_PRODUCT && !x->is_shared && !x->product.pinned.splits_k;
}

static Scalar sums_of(const TileStep *product) {
    return accumulator_of(product->operands.items[PRODUCT_A]->scalar);
}

static bool has_clamp(const TileStep *product) {
    return isfinite(product->product.low) || isfinite(product->product.high);
}

// Whether `row` broadcasts against the product with one element, or one for each output channel.
static bool lies_along_channels(const TileStep *product, const TileStep *row) {
    int axis = product_channel_axis(product) + row->shape.rank - product->shape.rank;
    int64_t count = shape_count(&row->shape);
    return row->shape.rank <= product->shape.rank &&
           (count == 1 || (axis >= 0 && row->shape.dims[axis] == count &&
                           product->shape.dims[product_channel_axis(product)] == count));
}

static TileStep *as_row(StepBuilder *builder, const TileStep *product, TileStep *row, Scalar scalar) {
    row = step_convert(builder, step_along(builder, row, 0, 1), scalar);
    return step_broadcast(builder, row, &(Shape){1, {product->shape.dims[product_channel_axis(product)]}});
}

// A copy of the product `x` that has `row`, in that type, as its operand PRODUCT_BIAS or PRODUCT_SCALE.
static TileStep *product_with_row(StepBuilder *builder, const TileStep *x, int operand, TileStep *row, Scalar scalar) {
    row = as_row(builder, x, row, scalar);
    TileStep *step = extended(builder, x);
    step->operands.items[operand] = row;
    return step;
}

// A row takes room on the chip, which a small one may not have.
static TileStep *if_it_fits(StepBuilder *builder, TileStep *product) {
    return product_refusal(builder->arena, builder->machine, product) ? NULL : product;
}

TileStep *product_with_bias(StepBuilder *builder, const TileStep *x, TileStep *bias) {
    if (!is_open(x) || x->operands.items[PRODUCT_BIAS] || x->operands.items[PRODUCT_SCALE] || has_clamp(x) ||
        accumulator_of(x->scalar) != sums_of(x) || !lies_along_channels(x, bias))
        return NULL;
    return if_it_fits(builder, product_with_row(builder, x, PRODUCT_BIAS, bias, sums_of(x)));
}

TileStep *product_with_scale(StepBuilder *builder, const TileStep *x, TileStep *scale) {
    if (!is_open(x) || x->operands.items[PRODUCT_SCALE] || has_clamp(x) || !scalar_is_float(x->scalar) ||
        !lies_along_channels(x, scale))
        return NULL;
    // A scale word may keep fewer bits than a float32 has, and a scale must not lose any.
    if (scale->kind != STEP_CONSTANT && !machine_keeps_scale(builder->machine, 1 + 0x1p-23f)) return NULL;
    for (int64_t i = 0; scale->kind == STEP_CONSTANT && i < shape_count(&scale->shape); i++)
        if (!machine_keeps_scale(builder->machine, (float)scalar_load(scale->scalar, scale->data, i))) return NULL;
    return if_it_fits(builder, product_with_row(builder, x, PRODUCT_SCALE, scale, SCALAR_FLOAT32));
}

// The type of a store's value between its scale and its conversion.
static Scalar scaled_scalar(const TileStep *product) {
    const TileStep *scale = product->operands.items[PRODUCT_SCALE];
    return scale && scale->scalar == SCALAR_FLOAT32 ? SCALAR_FLOAT32 : sums_of(product);
}

// A store clamps before it converts, so the conversion must keep the order of values.
TileStep *product_with_clamp(StepBuilder *builder, const TileStep *x, double low, double high) {
    if (!is_open(x)) return NULL;
    const ProductOptions *before = &x->product;
    bool cannot_wrap = x->scalar == SCALAR_INT32 ||
                       (before->low >= (double)scalar_min(x->scalar) && before->high <= (double)scalar_max(x->scalar));
    if (accumulator_of(x->scalar) != scaled_scalar(x) || (!scalar_is_float(x->scalar) && !cannot_wrap)) return NULL;
    TileStep *step = extended(builder, x);
    step->product.low = fmin(fmax(before->low, low), high);
    step->product.high = fmin(fmax(before->high, low), high);
    return step;
}

TileStep *product_with_type(StepBuilder *builder, const TileStep *x, Scalar scalar) {
    if (!is_open(x) || x->scalar != scaled_scalar(x) || !scalar_fits_lanes(scalar)) return NULL;
    TileStep *step = extended(builder, x);
    step->scalar = scalar;
    return step;
}

TileStep *product_requantised(StepBuilder *builder, const TileStep *x, int axis, TileStep *words, DType dtype) {
    if (!is_open(x) || x->operands.items[PRODUCT_SCALE] || has_clamp(x) || sums_of(x) != SCALAR_INT32 ||
        axis != product_channel_axis(x))
        return NULL;
    TileStep *step = product_with_row(builder, x, PRODUCT_SCALE, words, SCALAR_INT64);
    step->scalar = dtype.storage;
    step->product.zero_point = dtype_zero_point(dtype, 0);
    step->product.low = (double)scalar_min(dtype.storage);
    step->product.high = (double)scalar_max(dtype.storage);
    return step;
}
