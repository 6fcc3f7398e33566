// The arithmetic of `R.rescale`, which scales integers by a given multiplier and shift.
#pragma once

#include "sema/ops/op.h"

enum { LARGEST_RESCALE_SHIFT = 62 };
// An int16 table has a point at every 2^7 inputs, and interpolates with that many bits of fraction.
enum { LOOKUP_FRACTION_BITS = 7 };

// The factor multiplier / 2^shift. The multiplier is not negative.
typedef struct RescaleFactor {
    int32_t multiplier;
    int shift;
} RescaleFactor;

// How many factors a call of `R.rescale` has: one, or one for each index of its axis. It is 0 if their data is not at
// hand.
int64_t rescale_factor_count(const Call *call);
RescaleFactor rescale_factor(const Call *call, int64_t index);

// Scales `value`, and limits the result to the range of int64. One rounding takes halves up. Two roundings, as TFLite
// has them, also round the product at its 31st bit, which makes a difference only for a longer shift.
static inline int64_t rescaled_integer(int64_t value, RescaleFactor factor, bool rounds_twice) {
    __extension__ typedef __int128 Wide;
    Wide product = (Wide)value * factor.multiplier + (((Wide)1 << factor.shift) >> 1);
    if (rounds_twice && factor.shift > 31) product += value < 0 ? -(1 << 30) : 1 << 30;
    product >>= factor.shift;
    return (int64_t)MAX(MIN(product, INT64_MAX), INT64_MIN);
}
