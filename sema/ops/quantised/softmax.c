#include <math.h>

#include "sema/ops/quantised/fixed_point.h"
#include "sema/ops/quantised/kernels.h"

// The 8-bit kernels take exponentials of Q5.26, and add them up in Q12.19.
enum { INPUT_BITS = 26, SUM_BITS = 19 };

typedef struct Softmax {
    Multiplier factor; // from a difference of stored values to the input of the exponential
    int out_bits;
    int32_t exp[256];
    int16_t wide_exp[INT16_TABLE_SIZE], wide_reciprocal[INT16_TABLE_SIZE];
} Softmax;

// Turns a row of differences from the row's largest value into the result's steps.
typedef void RowKernel(const Softmax *softmax, int32_t *row, int64_t length);

DType softmax_dtype(Arena *arena, Scalar from, Scalar to) {
    if (from == SCALAR_INT16) return dtype_quantised(arena, SCALAR_INT16, 0x1p-15, 0);
    return dtype_quantised(arena, to, ldexp(1, -scalar_bits(to)), (int32_t)scalar_min(to));
}

DType log_softmax_dtype(Arena *arena, Scalar storage) {
    return dtype_quantised(arena, storage, ldexp(16, -scalar_bits(storage)), (int32_t)scalar_max(storage));
}

static Multiplier input_factor(double scale) {
    return multiplier_of(ldexp(scale, INPUT_BITS));
}

// Whether the difference still fits in Q5.26. Beyond that its exponential counts as zero.
static bool is_in_range(int32_t difference, Multiplier factor) {
    return -difference <= floor(ldexp(31, INPUT_BITS - factor.exponent));
}

void softmax_exp_table(double scale, int32_t table[256]) {
    Multiplier factor = input_factor(scale);
    for (int i = 0; i < 256; i++) table[i] = is_in_range(i - 255, factor) ? fixed_exp(rescale(i - 255, factor)) : 0;
}

static uint32_t sum_of_exps(const Softmax *softmax, const int32_t *row, int64_t length) {
    int64_t sum = 0;
    for (int64_t i = 0; i < length; i++) sum += rounding_shift(softmax->exp[255 + row[i]], 31 - SUM_BITS);
    return (uint32_t)MIN(sum, UINT32_MAX);
}

static void narrow_row(const Softmax *softmax, int32_t *row, int64_t length) {
    Multiplier share = fixed_reciprocal(sum_of_exps(softmax, row, length));
    share.exponent += SUM_BITS + softmax->out_bits - 31;
    for (int64_t i = 0; i < length; i++) row[i] = rescale(softmax->exp[255 + row[i]], share);
}

static void wide_row(const Softmax *softmax, int32_t *row, int64_t length) {
    int64_t sum = 0;
    for (int64_t i = 0; i < length; i++) {
        int64_t input = saturate((int64_t)rescale(row[i], softmax->factor) + INT16_MAX, SCALAR_INT16);
        sum += row[i] = int16_table_at(softmax->wide_exp, input);
    }
    // The sum is 2^shift * (1 + fraction), and the table takes the fraction spread over all of int16.
    int shift = bit_length((uint64_t)sum) - 1;
    int64_t fraction = rounding_shift(sum << 16, shift) - (1 << 16) + INT16_MIN;
    int64_t share = int16_table_at(softmax->wide_reciprocal, saturate(fraction, SCALAR_INT16));
    for (int64_t i = 0; i < length; i++) row[i] = (int32_t)rounding_shift(row[i] * share, shift);
}

static void log_row(const Softmax *softmax, int32_t *row, int64_t length) {
    int64_t log_sum = llround(ldexp(log(ldexp(sum_of_exps(softmax, row, length), -SUM_BITS)), INPUT_BITS));
    for (int64_t i = 0; i < length; i++)
        row[i] = is_in_range(row[i], softmax->factor)
                     ? (int32_t)rounding_shift(rescale(row[i], softmax->factor) - log_sum, INPUT_BITS - 4)
                     : INT32_MIN;
}

static void each_row(Run *run, const Tensor *x, int axis, const Softmax *softmax, RowKernel *kernel) {
    int64_t length = x->shape.dims[axis], stride = shape_product(&x->shape, axis + 1, x->shape.rank);
    int64_t count = tensor_count(x);
    int32_t *steps = NEW_ARRAY(run->scratch, int32_t, count), *row = NEW_ARRAY(run->scratch, int32_t, length);
    load_steps(x, 0, count, steps);
    for (int64_t block = 0; block < count; block += length * stride)
        for (int32_t *first = steps + block; first < steps + block + stride; first++) {
            int32_t largest = INT32_MIN;
            for (int64_t i = 0; i < length; i++) largest = MAX(largest, first[i * stride]);
            for (int64_t i = 0; i < length; i++) row[i] = first[i * stride] - largest;
            kernel(softmax, row, length);
            for (int64_t i = 0; i < length; i++) first[i * stride] = row[i];
        }
    store_steps(run->out, 0, count, steps);
}

void quantised_softmax(Run *run, const Tensor *x, int axis, double beta) {
    Softmax softmax = {.out_bits = scalar_bits(run->out->dtype.storage)};
    if (x->dtype.storage == SCALAR_INT16) {
        softmax.factor = multiplier_of(dtype_scale(x->dtype, 0) * (float)beta / (10.0 / UINT16_MAX));
        int16_softmax_tables(softmax.wide_exp, softmax.wide_reciprocal);
    } else {
        softmax_exp_table((double)(float)beta * dtype_scale(x->dtype, 0), softmax.exp);
    }
    each_row(run, x, axis, &softmax, x->dtype.storage == SCALAR_INT16 ? wide_row : narrow_row);
}

void quantised_log_softmax(Run *run, const Tensor *x, int axis) {
    Softmax softmax = {.factor = input_factor(dtype_scale(x->dtype, 0))};
    softmax_exp_table(dtype_scale(x->dtype, 0), softmax.exp);
    each_row(run, x, axis, &softmax, log_row);
}
