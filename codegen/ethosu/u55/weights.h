// The constants of a convolution as a U55 or U65 reads them: weights, ordered and compressed, and scale records.
#pragma once

#include "codegen/ethosu/weights/encoder.h"

typedef enum Traversal { TRAVERSAL_DEPTH_FIRST, TRAVERSAL_PART_KERNEL_FIRST, TRAVERSAL_DEPTHWISE } Traversal;

// The output channels that one core computes in one operation: of the `count` channels from `first`, every
// `cores`-th, starting at the `core`-th.
typedef struct ChannelShare {
    int first, count;
    int core, cores;
} ChannelShare;

// All that the order of a weight stream depends on.
typedef struct WeightLayout {
    Traversal traversal;
    int block_depth;       // of the OFM block, as in its register: not divided among the cores
    int micro_block_depth; // of the configuration's OFM micro-block
    int ifm_bits;          // 8 or 16
    int dilation_y, dilation_x;
    ChannelShare channels;
} WeightLayout;

// In all of these, `weights` is OHWI, or 1HWC for a depthwise convolution, of any integer type. Less its zero points,
// each weight lies in -255..255.

// The stream's length in weights, padding included.
int64_t weights_ordered_count(const Shape *weights, const WeightLayout *layout);

// One core's compressed stream; empty if it has no channel. Working memory comes from `scratch`, which must be
// another arena than `arena`, and is given back.
Bytes weights_encode(Arena *arena, Arena *scratch, const Tensor *weights, const WeightLayout *layout);

// About the size that `weights_encode` would give, in constant time.
int64_t weights_estimate_bytes(WeightProfile profile, const Shape *weights, const WeightLayout *layout);

// One core's scale stream, padded. `records` has an entry for each output channel of the whole convolution.
Bytes scales_encode(Arena *arena, const ScaleRecord *records, ChannelShare channels);
int64_t scales_bytes(ChannelShare channels);
