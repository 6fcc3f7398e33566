// The weights of a convolution, decoded from memory and taken out of the order of their streams.
#pragma once

#include "codegen/ethosu/sim/plane.h"

// Output channels lie side by side in groups of this many, so that a vector holds one weight of each.
enum { FILTER_GROUP = 16 };

typedef struct DecodedFilter {
    const int16_t *weights;
    int length;           // the weights of one output channel, in the order of rows, columns and input channels
    int64_t greatest_sum; // of the magnitudes of one channel's weights
} DecodedFilter;

// Within a group, weights come in pairs: that is how AVX2 multiplies and adds.
static inline int64_t filter_pairs(const DecodedFilter *filter) {
    return ceil_div(filter->length, 2);
}

static inline size_t filter_index(const DecodedFilter *filter, size_t channel, size_t position) {
    size_t pair = channel / FILTER_GROUP * (size_t)filter_pairs(filter) + position / 2;
    return (pair * FILTER_GROUP + channel % FILTER_GROUP) * 2 + position % 2;
}

// Filters that have been decoded, for the stripes of a layer and for later inferences. A large one is kept only once it
// is asked for again, since fresh memory costs about as much as decoding.
typedef struct FilterCache {
    Map entries;
    Workspace ordered, passing; // for the weights as the stream has them, and for a filter that is not kept
} FilterCache;

// The filter lasts until the next is loaded. Fails for a stream that is malformed, or does not hold what the kernel
// needs.
const DecodedFilter *filter_load(FilterCache *cache, const Operation *kernel);

// The rest is for each generation's `read_weights`.

// The bytes of one of a kernel's weight streams; none if it has no such stream.
static inline Bytes filter_stream(const Operation *kernel, int index) {
    const Operand *stream = &kernel->operands[OPERAND_WEIGHTS + index];
    if (!stream->name) return (Bytes){.data = (const uint8_t *)""};
    return (Bytes){.data = operand_at(stream, stream->base[0]), .size = (size_t)stream->extent.depth};
}

// Steps `range`, which starts zeroed, through `length` in parts of `step`.
static inline bool next_part(Range *range, int step, int length) {
    *range = range->end < length ? (Range){range->end, MIN(range->end + step, length)} : (Range){0};
    return range->end != 0;
}

// Fails if that is more weights than the simulator takes.
bool filter_check_count(const Site *site, int64_t weights);
// Fails unless the compressed stream holds exactly `needed` weights.
bool filter_decode_stream(const Operation *kernel, int stream, int16_t *ordered, int64_t needed);
// Reports a weight other than zero in the padding, and returns false.
bool filter_report_stray(const Site *site);
