// The search for a short coding of a weight stream: where to count zeros in runs, which palettes to use, and where
// to change the Golomb-Rice parameters.
#pragma once

#include "support/vec.h"

enum {
    WEIGHT_CODE_COUNT = 512, // a weight's code is twice its magnitude, plus one if it is negative
    MAX_PALETTE_SIZE = 32,
    MAX_SLICE_VALUES = 32767,
    SPARE_VALUES = 12,
};

// Maps codes to the values that are written: its entries first, then every code from `direct_offset` up.
typedef struct Palette {
    int size; // never 1
    int entry_bits, direct_offset;
    uint16_t entries[MAX_PALETTE_SIZE];
} Palette;

typedef enum ValueCoding {
    CODING_RICE,      // a quotient in unary, and a remainder
    CODING_TRUNCATED, // likewise, but the quotient is at most 2, which needs no end
    CODING_RAW,       // a remainder alone
} ValueCoding;

typedef struct WeightSlice {
    int count; // of values
    ValueCoding coding;
    int value_bits, run_bits; // of the remainders
} WeightSlice;

// Slices that share a palette.
typedef struct WeightSection {
    Palette palette;
    int count;
    uint16_t *values;   // and SPARE_VALUES more, to be read and ignored
    uint32_t *runs;     // NULL, or the zeros ahead of the first value and then those after each
    bool has_few_codes; // as clustered weights do, whose cost has little to do with their size
    VEC(WeightSlice) slices;
} WeightSection;

typedef struct WeightPlan {
    VEC(WeightSection) sections;
    int64_t bits; // about what it takes
} WeightPlan;

static inline uint16_t weight_code(int weight) {
    return (uint16_t)(weight < 0 ? 1 - 2 * weight : 2 * weight);
}

// `count` is from 1 to a million.
WeightPlan weight_plan(Arena *arena, const int16_t *weights, int64_t count);
// What values with this histogram of codes take under one palette and one coding, the best of each.
int64_t weight_histogram_bits(const uint32_t histogram[WEIGHT_CODE_COUNT], int64_t total);
// About what the runs take that tell `zeros` zeros from `others` other weights.
int64_t weight_run_bits(int64_t zeros, int64_t others);

typedef struct WeightStream {
    uint8_t *data;
    int64_t bits;
} WeightStream;

// With room for `count` weights, however badly they compress.
WeightStream weight_stream_new(Arena *arena, int64_t count);
void weight_stream_append(WeightStream *stream, Arena *scratch, const WeightPlan *plan);
// Adds the end mark and the padding.
Bytes weight_stream_finish(WeightStream *stream);
