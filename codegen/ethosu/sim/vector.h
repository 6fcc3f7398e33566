// The two loops that a convolution spends its time in, for AVX2 and for any processor.
#pragma once

#include "codegen/ethosu/sim/filter.h"

enum { TILE_PIXELS = 4, SCALE_LANES = 8 };

// What SCALE_LANES neighbouring channels are scaled by. A result is
// (((sum + bias) * multiplier + rounding[sum + bias < 0]) >> shift) - excess, in unsigned arithmetic.
// The 64-bit terms are in the order of `scale_lane`.
typedef struct ScaleTerms {
    int32_t bias[SCALE_LANES], multiplier[SCALE_LANES];
    uint32_t excess[SCALE_LANES];
    uint64_t rounding[2][SCALE_LANES], shift[SCALE_LANES];
} ScaleTerms;

// The even channels come first, since that is how AVX2 multiplies.
static inline int scale_lane(int channel) {
    return channel % 2 * (SCALE_LANES / 2) + channel / 2;
}

typedef struct VectorLoops {
    // Gives `sums`, which has a `row` for each pixel of a tile, the products of `patches` with one group of a filter.
    void (*multiply_tile)(const int16_t *patches, const int16_t *weights, int64_t pairs, int32_t *sums, int64_t row);
    // Scales `count` times SCALE_LANES sums in place.
    void (*scale)(const ScaleTerms *terms, int32_t *sums, int64_t count);
} VectorLoops;

// The fastest that this processor can run.
VectorLoops vector_loops(void);
