// The NPU's scaling and its output stage.
#pragma once

#include "codegen/ethosu/sim/operation.h"

static inline int32_t saturate(int64_t value) {
    return (int32_t)clamp(value, INT32_MIN, INT32_MAX);
}

// Half of the last place that the shift keeps, for a shift below 64.
static inline int64_t rounding_half(Scale scale) {
    return scale.rounding == ETHOSU_ROUND_TRUNCATE ? 0 : (int64_t)(((uint64_t)1 << scale.shift) >> 1);
}

// Double rounding acts as if the product were rounded at bit 31 first. That moves it this far from zero.
static inline int64_t rounding_nudge(Scale scale) {
    return scale.rounding == ETHOSU_ROUND_DOUBLE && scale.shift > 31 ? 1 << 30 : 0;
}

// `apply_scale` in 128 bits. The result saturates at 62.
int64_t apply_wide_scale(int64_t value, Scale scale);

// For what `scale_is_narrow` accepts.
static inline int64_t apply_narrow_scale(int64_t value, Scale scale) {
    int64_t sign = value >> 63, nudge = (rounding_nudge(scale) ^ sign) - sign;
    return (value * scale.multiplier + rounding_half(scale) + nudge) >> scale.shift;
}

static inline bool scale_is_narrow(uint64_t magnitude, Scale scale) {
    return scale.shift <= 62 && bit_length(magnitude) + bit_length(scale.multiplier) <= 62;
}

static inline int64_t apply_scale(int64_t value, Scale scale) {
    return (scale_is_narrow((uint64_t)(value ^ value >> 63), scale) ? apply_narrow_scale : apply_wide_scale)(value,
                                                                                                             scale);
}

// `apply_scale` and `saturate`, for many values.
void scale_all(int64_t *values, int64_t count, Scale scale);
void saturate_all(const int64_t *values, int64_t count, int32_t *results);

// Takes scaled results to the values that are stored: zero point, clamp, and table or built-in function.
void activate(const Operation *kernel, const uint8_t *table, int32_t *values, int64_t count);
