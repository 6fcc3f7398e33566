// What a kernel asks of the U85's MAC array and internal buffers. The hardware lays those out by itself.
#pragma once

#include "codegen/ethosu/u85/isa.h"

// Whether the kernel passes through the input buffer and the accumulators.
static inline bool u85_uses_array(const EthosuWork *work) {
    return work->operation == ETHOSU_CONV || work->operation == ETHOSU_DEPTHWISE || work->operation == ETHOSU_POOL;
}

// Whether the array can run this kind of kernel with the kernel's micro-block.
bool u85_micro_block_serves(const EthosuConfig *config, const EthosuWork *work);
// The input channels that a kernel which sums over them reads at once.
int u85_slice_depth(const EthosuConfig *config, const EthosuWork *work);
// The bytes that one job's input takes in the input buffer.
int64_t u85_block_input_bytes(const EthosuConfig *config, const EthosuWork *work);
// Likewise, but a depthwise kernel or a pool of one block needs no more room than its whole input takes.
int64_t u85_input_bytes(const EthosuConfig *config, const EthosuWork *work);
int64_t u85_accumulator_bytes(const EthosuWork *work);
// The widest block that a resize can have.
int u85_widest_resize_block(const EthosuConfig *config, const EthosuWork *work);

// The sizes of the loops that order a kernel's weights.
typedef struct U85WeightLoops {
    int slice;   // input channels that are read together; 1 for a depthwise convolution
    int part;    // of those, the channels that go through all taps before the next do
    int run;     // input channels that follow one another in the stream
    int taps;    // in one step of the array. A sub-kernel is padded to a multiple of this
    int fillers; // taps of zeros after each step
    int sub_height, sub_width;
} U85WeightLoops;

U85WeightLoops u85_weight_loops(const EthosuConfig *config, const EthosuWork *work);
// The weights that the streams hold for each output channel, padding included.
int64_t u85_weights_per_channel(const EthosuConfig *config, const EthosuWork *work);

// The sub-kernels of a window have at most four sizes.
typedef struct U85SubKernels {
    int taps[4], counts[4];
} U85SubKernels;

U85SubKernels u85_sub_kernels(const EthosuWork *work);
