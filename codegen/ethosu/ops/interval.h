// Finds the one factor that gives many rounded products at once: each product narrows the range that it may lie in.
#pragma once

#include <math.h>

#include "support/base.h"

// The real numbers from `low` up to `high`. It is empty if `high` is not above `low`.
typedef struct RealInterval {
    double low, high;
} RealInterval;

static inline double interval_middle(RealInterval interval) {
    return (interval.low + interval.high) / 2;
}

// Whether a multiplier of 31 bits is sure to fall within a positive interval, with room to spare.
static inline bool interval_holds_multiplier(RealInterval interval) {
    return interval.high >= interval.low * (1 + 0x1p-28);
}

// The numbers that round to `result`, where all below `least` and above `greatest` are clamped.
static inline RealInterval interval_rounding_to(int64_t result, int64_t least, int64_t greatest) {
    return (RealInterval){.low = result <= least ? -INFINITY : (double)result - 0.5,
                          .high = result >= greatest ? INFINITY : (double)result + 0.5};
}

// Keeps those of `factors` that take `value` into `wanted`.
static inline void interval_narrow(RealInterval *factors, double value, RealInterval wanted) {
    if (value == 0) {
        if (wanted.low > 0 || wanted.high <= 0) factors->high = -INFINITY;
        return;
    }
    double inverse = 1 / value;
    double low = (value > 0 ? wanted.low : wanted.high) * inverse;
    double high = (value > 0 ? wanted.high : wanted.low) * inverse;
    factors->low = MAX(factors->low, low);
    factors->high = MIN(factors->high, high);
}
