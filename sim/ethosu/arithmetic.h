// The NPU's scaling and its output stage.
#pragma once

#include "sim/ethosu/operation.h"

static inline int32_t saturate(__int128 value) {
    return value > INT32_MAX ? INT32_MAX : value < INT32_MIN ? INT32_MIN : (int32_t)value;
}

// Half of the last place that the shift keeps.
static inline __int128 rounding_half(Scale scale) {
    return scale.rounding == ETHOSU_ROUND_TRUNCATE ? 0 : ((__int128)1 << scale.shift) >> 1;
}

// Double rounding acts as if the product were rounded at bit 31 first. That moves it this far from zero.
static inline int64_t rounding_nudge(Scale scale) {
    return scale.rounding == ETHOSU_ROUND_DOUBLE && scale.shift > 31 ? 1 << 30 : 0;
}

static inline __int128 apply_scale(int64_t value, Scale scale) {
    int64_t nudge = value < 0 ? -rounding_nudge(scale) : rounding_nudge(scale);
    return ((__int128)value * scale.multiplier + rounding_half(scale) + nudge) >> scale.shift;
}

// Takes scaled results to the values that are stored: zero point, clamp, and table or built-in function.
void activate(const Operation *kernel, const uint8_t *table, int32_t *values, int64_t count);
