#include "codegen/ethosu/sim/arithmetic.h"

#include <math.h>

enum { CURVE_POINTS = 256 };

int64_t apply_wide_scale(int64_t value, Scale scale) {
    const int64_t limit = (int64_t)1 << 61;
    __int128 half = scale.rounding == ETHOSU_ROUND_TRUNCATE ? 0 : ((__int128)1 << scale.shift) >> 1;
    int64_t nudge = value < 0 ? -rounding_nudge(scale) : rounding_nudge(scale);
    __int128 scaled = ((__int128)value * scale.multiplier + half + nudge) >> scale.shift;
    return (int64_t)(scaled < -limit ? -limit : MIN(scaled, limit));
}

VECTORISED static void scale_values(int64_t *values, int64_t count, Scale scale) {
    uint64_t magnitudes = 0;
    for (int64_t i = 0; i < count; i++) magnitudes |= (uint64_t)(values[i] ^ values[i] >> 63);
    if (scale_is_narrow(magnitudes, scale))
        for (int64_t i = 0; i < count; i++) values[i] = apply_narrow_scale(values[i], scale);
    else
        for (int64_t i = 0; i < count; i++) values[i] = apply_wide_scale(values[i], scale);
}

void scale_all(int64_t *values, int64_t count, Scale scale) {
    if (scale.multiplier != 1 || scale.shift != 0) scale_values(values, count, scale);
}

VECTORISED static void saturate_values(const int64_t *values, int64_t count, int32_t *results) {
    for (int64_t i = 0; i < count; i++) results[i] = saturate(values[i]);
}

void saturate_all(const int64_t *values, int64_t count, int32_t *results) {
    saturate_values(values, count, results);
}

static double logistic(double step) {
    return 65536 / (1 + exp(-step / 24));
}

// The points between which tanh and sigmoid interpolate. Each is moved by half the error at the middle of its segment.
static void trace_curve(int32_t curve[CURVE_POINTS]) {
    for (int i = 0; i < CURVE_POINTS - 1; i++) {
        double error = logistic(i + 0.5) - (logistic(i) + logistic(i + 1)) / 2;
        curve[i] = (int32_t)lround(logistic(i) + error / 2);
    }
    curve[CURVE_POINTS - 1] = UINT16_MAX;
}

// `x` is in units of 1/0x3000.
static int32_t built_in(const int32_t *curve, bool is_tanh, int64_t x) {
    int bits = is_tanh ? 8 : 9;
    int64_t magnitude = x < 0 ? -x : x, i = magnitude >> bits;
    int32_t y = is_tanh ? 0xFFFF00 : 0x1FFFC00;
    if (i < CURVE_POINTS - 1) y = (curve[i] << bits) + (int32_t)(magnitude % (1 << bits)) * (curve[i + 1] - curve[i]);
    if (is_tanh) return x >= 0 ? (y - (1 << 23) + 128) >> 8 : ((1 << 23) - y + 127) >> 8;
    return x >= 0 ? (y + 512) >> 10 : ((1 << 25) - y + 511) >> 10;
}

VECTORISED static void offset_and_clamp(int32_t *values, int64_t count, int zero_point, int low, int high) {
    int32_t least = low - zero_point, most = high - zero_point;
    for (int64_t i = 0; i < count; i++) {
        int32_t value = MAX(values[i], least);
        values[i] = MIN(value, most) + zero_point;
    }
}

// `lowest` is the value that the first entry stands for.
static void look_up(const Operation *kernel, const uint8_t *table, int lowest, int32_t *values, int64_t count) {
    if (kernel->activation.bytes == 2) {
        for (int64_t i = 0; i < count; i++) {
            int16_t base_and_slope[2];
            memcpy(base_and_slope, table + ((values[i] - lowest) >> 7) * sizeof base_and_slope, sizeof base_and_slope);
            values[i] = base_and_slope[0] + ((base_and_slope[1] * (values[i] & 127) + 64) >> 7);
        }
    } else if (kernel->operands[ETHOSU_OFM].element_bytes == 4) {
        for (int64_t i = 0; i < count; i++) memcpy(&values[i], table + (values[i] - lowest) * 4, 4);
    } else {
        for (int64_t i = 0; i < count; i++) values[i] = table[values[i] - lowest];
    }
}

void activate(const Operation *kernel, const uint8_t *table, int32_t *values, int64_t count) {
    const Activation *activation = &kernel->activation;
    const Operand *ofm = &kernel->operands[ETHOSU_OFM];
    if (ofm->element_bytes == 4 && !table) return;
    if (kernel->work.function == ETHOSU_TANH || kernel->work.function == ETHOSU_SIGMOID) {
        int32_t curve[CURVE_POINTS];
        trace_curve(curve);
        for (int64_t i = 0; i < count; i++)
            values[i] = built_in(curve, kernel->work.function == ETHOSU_TANH, values[i]);
    }
    int choices = 1 << 8 * activation->bytes, lowest = activation->is_signed ? -choices / 2 : 0;
    int highest = lowest + choices - 1;
    offset_and_clamp(values, count, ofm->zero_point, (int)clamp(activation->low, lowest, highest),
                     (int)clamp(activation->high, lowest, highest));
    if (table) look_up(kernel, table, lowest, values, count);
}
