#include "sema/ops/quantised/fixed_point.h"

#include <math.h>
#include <stdlib.h>

Multiplier multiplier_of(double real) {
    if (isnan(real)) return (Multiplier){0};
    int exponent;
    int64_t mantissa = llround(ldexp(frexp(fmin(fmax(real, -0x1p30), 0x1p30), &exponent), 31));
    if (mantissa > INT32_MAX) mantissa /= 2, exponent++;
    return exponent < -31 ? (Multiplier){0} : (Multiplier){(int32_t)mantissa, exponent};
}

int64_t whole_steps(double steps) {
    return isnan(steps) ? 0 : (int64_t)MIN(MAX(steps, -0x1p62), 0x1p62);
}

Multiplier multiplier_divided(Multiplier factor, int64_t count) {
    int shift = MIN(MIN(bit_length((uint64_t)count) - 1, 32), 31 + factor.exponent);
    return (Multiplier){(int32_t)(((int64_t)factor.mantissa << shift) / count), factor.exponent - shift};
}

int64_t quantise_real(double real, DType dtype, int64_t channel) {
    int64_t steps = whole_steps(roundf((float)real / dtype_scale(dtype, channel)));
    return saturate(steps + dtype_zero_point(dtype, channel), dtype.storage);
}

VECTORISED void load_steps(const Tensor *tensor, int64_t first, int64_t count, int32_t *restrict steps) {
    int32_t zero = dtype_zero_point(tensor->dtype, 0);
    const void *data = tensor->data;
    if (tensor->dtype.storage == SCALAR_INT8)
        for (int64_t i = 0; i < count; i++) steps[i] = ((const int8_t *)data)[first + i] - zero;
    else if (tensor->dtype.storage == SCALAR_UINT8)
        for (int64_t i = 0; i < count; i++) steps[i] = ((const uint8_t *)data)[first + i] - zero;
    else
        for (int64_t i = 0; i < count; i++) steps[i] = ((const int16_t *)data)[first + i] - zero;
}

VECTORISED void store_steps(Tensor *tensor, int64_t first, int64_t count, const int32_t *restrict steps) {
    int32_t zero = dtype_zero_point(tensor->dtype, 0);
    int32_t low = (int32_t)scalar_min(tensor->dtype.storage) - zero;
    int32_t high = (int32_t)scalar_max(tensor->dtype.storage) - zero;
    void *data = tensor->data;
    if (tensor->dtype.storage == SCALAR_INT16)
        for (int64_t i = 0; i < count; i++)
            ((int16_t *)data)[first + i] = (int16_t)(MIN(MAX(steps[i], low), high) + zero);
    else
        for (int64_t i = 0; i < count; i++)
            ((uint8_t *)data)[first + i] = (uint8_t)(MIN(MAX(steps[i], low), high) + zero);
}

// `real` with that many bits after the point.
static int32_t fixed(double real, int fraction_bits) {
    return (int32_t)llround(ldexp(real, fraction_bits));
}

static int32_t saturating_shift_left(int32_t value, int shift) {
    return (int32_t)clamp(value * ((int64_t)1 << shift), INT32_MIN, INT32_MAX);
}

// Four terms of the series around -1/8, for x in Q0.31 from -1/4 up to 0.
static int32_t exp_of_last_quarter(int32_t x) {
    int32_t centre = fixed(exp(-0.125), 31), d = x + fixed(0.125, 31);
    int32_t square = doubling_high_multiply(d, d), cube = doubling_high_multiply(square, d);
    int32_t tail = (int32_t)rounding_shift(doubling_high_multiply(square, square), 2) + cube;
    int32_t curve = (int32_t)rounding_shift(doubling_high_multiply(tail, fixed(1.0 / 3, 31)) + square, 1);
    return centre + doubling_high_multiply(centre, d + curve);
}

int32_t fixed_exp(int32_t x) {
    enum { QUARTER_BIT = 24 };
    if (x == 0) return INT32_MAX;
    int32_t last = (x & ((1 << QUARTER_BIT) - 1)) - (1 << QUARTER_BIT), quarters = last - x;
    int32_t result = exp_of_last_quarter(last * 32);
    for (int bit = QUARTER_BIT; bit < 31; bit++)
        if (quarters >> bit & 1) result = doubling_high_multiply(result, fixed(exp(-ldexp(1, bit - 26)), 31));
    return result;
}

// Three steps of Newton's method in Q2.29, on x scaled to lie from 1/2 up to 1.
Multiplier fixed_reciprocal(uint32_t x) {
    int zeros = __builtin_clz(x);
    int32_t scaled = (int32_t)((x << zeros) >> 1);
    int32_t guess = fixed(48.0 / 17, 29) + doubling_high_multiply(scaled, fixed(-32.0 / 17, 29));
    for (int step = 0; step < 3; step++) {
        int32_t error = (1 << 29) - doubling_high_multiply(scaled, guess);
        guess += saturating_shift_left(doubling_high_multiply(guess, error), 2);
    }
    return (Multiplier){saturating_shift_left(guess, 1), zeros - 31};
}

// Five steps of Newton's method in Q3.28, on x scaled by a power of four to lie from 2^27 up to 2^29.
Multiplier fixed_inverse_sqrt(int32_t x) {
    if (x <= 1) return (Multiplier){INT32_MAX, 0};
    int fours = (int)floor_div(29 - bit_length((uint64_t)x), 2);
    int32_t scaled = fours < 0 ? x >> -2 * fours : x << 2 * fours;
    int32_t half = (int32_t)rounding_shift(scaled >> 1, 1), guess = 1 << 28;
    for (int step = 0; step < 5; step++) {
        int32_t cube = saturating_shift_left(doubling_high_multiply(doubling_high_multiply(guess, guess), guess), 6);
        int32_t next = doubling_high_multiply(fixed(1.5, 28), guess) - doubling_high_multiply(half, cube);
        guess = saturating_shift_left(next, 3);
    }
    int exponent = fours - 11;
    return (Multiplier){doubling_high_multiply(guess, fixed(M_SQRT1_2, 31)) << MAX(exponent, 0), MIN(exponent, 0)};
}

static double sigmoid_at_point(double point) {
    return 65536 / (1 + exp(-point / 24));
}

// Each point is raised by half the sag of the segment that follows it.
void curve_table(uint16_t table[CURVE_POINTS]) {
    for (int i = 0; i < CURVE_POINTS - 1; i++) {
        double sag = sigmoid_at_point(i + 0.5) - (sigmoid_at_point(i) + sigmoid_at_point(i + 1)) / 2;
        table[i] = (uint16_t)lround(sigmoid_at_point(i) + sag / 2);
    }
    table[CURVE_POINTS - 1] = UINT16_MAX;
}

// The table at |x| / 2^bits, with that many more bits of precision; `limit` past its end.
static int64_t interpolate(const uint16_t *table, int64_t x, int bits, int64_t limit) {
    int64_t point = llabs(x) >> bits, offset = llabs(x) & ((1 << bits) - 1);
    if (point >= CURVE_POINTS - 1) return limit;
    return ((int64_t)table[point] << bits) + offset * (table[point + 1] - table[point]);
}

int32_t curve_sigmoid(const uint16_t table[CURVE_POINTS], int64_t x) {
    int64_t y = interpolate(table, x, 9, INT16_MAX << 10);
    return (int32_t)((x >= 0 ? y + 512 : (1 << 25) - y + 511) >> 10);
}

int32_t curve_tanh(const uint16_t table[CURVE_POINTS], int64_t x) {
    int64_t y = interpolate(table, x, 8, UINT16_MAX << 8) - (1 << 23);
    return (int32_t)((x >= 0 ? y + 128 : 127 - y) >> 8);
}
