// The NPU's scaling.
#pragma once

#include "codegen/ethosu/sim/operation.h"

static inline int32_t saturate(int64_t value) {
    return (int32_t)clamp(value, INT32_MIN, INT32_MAX);
}

// What is added to a product before it is shifted. Double rounding acts as if the product were first rounded at a
// higher bit, which moves it by `nudge`.
static inline __int128 rounding_term(Scale scale, bool is_negative) {
    __int128 unit = (__int128)1 << scale.shift, half = unit >> 1;
    int64_t nudge = scale.shift > 31 - scale.double_shift ? (1 << 30) >> scale.double_shift : 0;
    switch (scale.rounding) {
    case ETHOSU_ROUND_DOUBLE: return is_negative ? half - nudge : half + nudge;
    case ETHOSU_ROUND_DOUBLE_UP: return half + nudge;
    case ETHOSU_ROUND_NATURAL: return half;
    case ETHOSU_ROUND_AWAY: return half - (is_negative && half);
    case ETHOSU_ROUND_TO_ZERO: return is_negative ? unit - 1 : 0;
    default: return 0;
    }
}

// `apply_scale` in 128 bits. The result saturates at 62.
int64_t apply_wide_scale(int64_t value, Scale scale);

// For what `scale_is_narrow` accepts.
static inline int64_t apply_narrow_scale(int64_t value, Scale scale) {
    return (value * scale.multiplier + (int64_t)rounding_term(scale, value < 0)) >> scale.shift;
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
