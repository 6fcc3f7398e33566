// The fixed-point arithmetic that TFLite's integer kernels are specified in.
#pragma once

#include "support/tensor/tensor.h"

// The real factor `mantissa * 2^(exponent - 31)`. The mantissa is 0, or from 2^30 up to 2^31 in magnitude.
typedef struct Multiplier {
    int32_t mantissa;
    int exponent;
} Multiplier;

// The nearest one to `real`. A factor below 2^-32 becomes zero.
Multiplier multiplier_of(double real);
// Folds the division by `count` into the factor, keeping as many bits as fit.
Multiplier multiplier_divided(Multiplier factor, int64_t count);

// a * b / 2^31, with halves rounded up. Only the square of INT32_MIN saturates.
static inline int32_t doubling_high_multiply(int32_t a, int32_t b) {
    int64_t high = ((int64_t)a * b + (1 << 30)) >> 31;
    return (int32_t)MIN(high, INT32_MAX);
}

// value / 2^shift, with halves rounded away from zero. `shift` is from 0 to 62.
static inline int64_t rounding_shift(int64_t value, int shift) {
    int64_t half = ((int64_t)1 << shift) >> 1;
    return (value + half - (value < 0 && shift > 0)) >> shift;
}

// Rounds twice: in the multiplication, then in the shift.
static inline int32_t rescale(int32_t value, Multiplier by) {
    int32_t raised = (int32_t)((uint64_t)value << clamp(by.exponent, 0, 32));
    return (int32_t)rounding_shift(doubling_high_multiply(raised, by.mantissa), (int)clamp(-by.exponent, 0, 62));
}

// The mantissa in Q0.15.
static inline int64_t short_mantissa(Multiplier multiplier) {
    return MIN(((int64_t)multiplier.mantissa + (1 << 15)) >> 16, INT16_MAX);
}

// For the 64-bit sums of int16 layers: the mantissa is cut to 16 bits, and the result rounds once, halves up.
static inline int64_t rescale_wide(int64_t value, Multiplier by) {
    int64_t mantissa = short_mantissa(by);
    int shift = MAX(15 - by.exponent, 1);
    return (int64_t)((uint64_t)value * (uint64_t)mantissa + ((uint64_t)1 << (shift - 1))) >> shift;
}

// `rescale` for a positive factor whose exponent is from -31 to 31, in a form that compilers vectorise.
static inline int32_t rescale_lane(int32_t value, int32_t mantissa, int32_t exponent) {
    int32_t left = MAX(exponent, 0), right = left - exponent, raised = (int32_t)((uint32_t)value << left);
    int32_t high = (int32_t)((uint64_t)((int64_t)raised * mantissa + (1 << 30)) >> 31);
    int32_t mask = (int32_t)((1u << right) - 1);
    return (high >> right) + ((high & mask) > (mask >> 1) + (high < 0));
}

static inline int64_t saturate(int64_t value, Scalar storage) {
    return clamp(value, scalar_min(storage), scalar_max(storage));
}

// Elements of an int8, uint8 or int16 tensor from `first` on, less the zero point.
void load_steps(const Tensor *tensor, int64_t first, int64_t count, int32_t *steps);
// The reverse: adds the zero point and saturates.
void store_steps(Tensor *tensor, int64_t first, int64_t count, const int32_t *steps);

// A whole number as an integer: NaN is 0, and an infinity is past every limit.
int64_t whole_steps(double steps);
// The stored value nearest to `real`, halves away from zero, as TFLite works it out in float32. NaN gives the zero
// point.
int64_t quantise_real(double real, DType dtype, int64_t channel);

// e^x in Q0.31, for x <= 0 in Q5.26.
int32_t fixed_exp(int32_t x);
// 1 / x, for x > 0.
Multiplier fixed_reciprocal(uint32_t x);
// 1 / sqrt(x), for x >= 0.
Multiplier fixed_inverse_sqrt(int32_t x);

// The int16 curves, in Q0.15, of x in units of 1 / CURVE_UNIT. Both are read off one table of the sigmoid.
enum { CURVE_UNIT = 3 << 12, CURVE_POINTS = 256 };
void curve_table(uint16_t table[CURVE_POINTS]);
int32_t curve_sigmoid(const uint16_t table[CURVE_POINTS], int64_t x);
int32_t curve_tanh(const uint16_t table[CURVE_POINTS], int64_t x);
