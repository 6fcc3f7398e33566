// What the files of this family share.
#pragma once

#include "codegen/ethosu/ops/native.h"
#include "sema/ops/quantised/table_sizes.h"

// The values of `kind=`, from NATIVE_MAX_POOL and from NATIVE_MULTIPLY, and those of `rounding=`, `upscale=` and
// `lut=`, each from the first member of its enumeration that has a name. All end with NULL.
extern const char *const native_pool_kinds[], *const native_elementwise_kinds[];
extern const char *const native_roundings[], *const native_upscales[], *const native_curves[],
                                                                           *const native_resize_kinds[];

enum {
    NATIVE_MAX_WEIGHT = 255, // in magnitude, without its zero point
};

static inline bool native_is_binary(NativeKind kind) {
    return native_is_elementwise(kind) && (kind < NATIVE_LEAKY_RELU || kind > NATIVE_CLZ);
}

// What a segment of an int16 table gives at `offset` from its start.
static inline int32_t segment_value(int32_t base, int32_t slope, int32_t offset) {
    return base + ((slope * offset + (1 << (INT16_SEGMENT_BITS - 1))) >> INT16_SEGMENT_BITS);
}

// The bits by which an aligned sum shifts its operands left.
static inline int sum_headroom(Scalar storage) {
    return scalar_bits(storage) == 8 ? 20 : 15;
}

// An add or subtract of operands less their zero points, up to the scaling of its result.
int64_t native_sum(const NativeCall *call, Scalar storage, int64_t a, int64_t b);
// Looks for `factors` and a scale with which an aligned 8-bit sum gives the same for every pair of operands.
bool native_factor_sum(const NativeCall *aligned, Scalar storage, NativeCall *factored);

// A channel of a depthwise convolution that rounds naturally. Its first tap is a value, or only the negative part of
// that. Its second is the stored result for the positive part. Both are read as the input's type.
typedef struct BentLine {
    int weights[2], bias;
    NativeScale scale;
} BentLine;

// Looks for the one that gives these stored `results` for the 256 values of `input`.
bool native_fit_bent_line(const int32_t *results, DType input, DType output, bool reads_value, BentLine *line);

// The reference kernel of them all.
bool native_run(Run *run);

// guesses.c
extern const OpGuesses window_guesses, depthwise_guesses, elementwise_guesses;
