#include "codegen/ethosu/sim/arithmetic.h"

int64_t apply_wide_scale(int64_t value, Scale scale) {
    const int64_t limit = (int64_t)1 << 61;
    __int128 scaled = ((__int128)value * scale.multiplier + rounding_term(scale, value < 0)) >> scale.shift;
    return (int64_t)(scaled < -limit ? -limit : MIN(scaled, limit));
}

VECTORISED static void scale_values(int64_t *values, int64_t count, Scale scale) {
    uint64_t magnitudes = 0;
    for (int64_t i = 0; i < count; i++) magnitudes |= (uint64_t)(values[i] ^ values[i] >> 63);
    if (!scale_is_narrow(magnitudes, scale)) {
        for (int64_t i = 0; i < count; i++) values[i] = apply_wide_scale(values[i], scale);
        return;
    }
    int64_t term = (int64_t)rounding_term(scale, false), if_negative = (int64_t)rounding_term(scale, true) - term;
    for (int64_t i = 0; i < count; i++)
        values[i] = (values[i] * scale.multiplier + term + (values[i] >> 63 & if_negative)) >> scale.shift;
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
