// Sums of products: the inner loops of convolutions and matrix products, for every element type.
#pragma once

#include "sema/ops/op.h"

// The type that the operands are multiplied in: int16 for quantised ones, less their zero points; else int64, float32
// or float64. Sums of integers are int64, and those of floats keep their type.
Scalar product_scalar(DType a, DType b, DType result);
static inline Scalar sum_scalar(Scalar work) {
    return work == SCALAR_INT16 ? SCALAR_INT64 : work;
}
// The elements of `x` in that type. Scales per channel, which `R.Quant` allows weights, run along the first axis.
const void *product_operand(Arena *arena, const Tensor *x, Scalar work);

// Rows of the left operand are taken this many at a time.
enum { PRODUCT_ROWS = 32 };

// A right operand, laid out for the inner loop, with room for a block of left rows and their sums.
typedef struct Product {
    Scalar work;
    int64_t depth, columns;
    int64_t row_length, sum_length; // `depth` and `columns`, padded
    int64_t safe_depth;             // how many products an int32 can add up
    void *right, *rows, *sums;
} Product;

Product product_new(Arena *arena, Scalar work, Scalar left_storage, int64_t depth, int64_t columns);
// Element k of column j is `right[k * depth_stride + j * column_stride]`.
void product_set_right(Product *product, const void *right, int64_t depth_stride, int64_t column_stride);
// Turns the first `count` rows into their sums.
void product_multiply(Product *product, int64_t count);

static inline char *product_row(const Product *product, int64_t row) {
    return (char *)product->rows + row * product->row_length * scalar_bytes(product->work);
}

static inline const void *product_sums(const Product *product, int64_t row) {
    return (char *)product->sums + row * product->sum_length * scalar_bytes(sum_scalar(product->work));
}

// What turns sums into a result whose last axis is the channels. On quantised tensors it adds the bias, and then
// rescales unless the result is plain.
typedef struct Finish {
    Tensor *out;
    Scalar sums;
    bool is_wide; // the sums of int16 activations, rescaled in 64 bits
    int64_t *bias;
    int32_t *mantissas, *exponents, *steps;
} Finish;

// `bias` may be NULL. TFLite multiplies the operands' scales in float32 for some layers, and in double for others.
Finish finish_new(Arena *arena, Tensor *out, DType a, DType b, const Tensor *bias, bool scales_in_float32);
// Stores the sums of `count` channels from `channel` on, in row `row` of the result.
void finish_row(const Finish *finish, const void *sums, int64_t row, int64_t channel, int64_t count);

// The result's element type, for operands named `a` and `b` and the parameters `out_dtype` and, if there is one,
// `bias`. `channel_axis` is the axis of `b` that may have a scale for each index, or PER_TENSOR. `channels` may be
// NULL; if it is static, a quantised call without a bias gets one of zeros. Quantised operands give their exact sums
// for an `out_dtype` of plain int32 or int64.
bool infer_product_dtype(Infer *in, const char *a, const char *b, int channel_axis, const Dim *channels, DType *dtype);

// Rows of `x` times the rows of `weights`, as `R.linear` has it.
void linear_kernel(Arena *scratch, const Tensor *x, const Tensor *weights, const Tensor *bias, Tensor *out);
