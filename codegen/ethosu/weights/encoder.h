// Compresses weights, once a generation has put them in its order. All generations have the same decoder.
#pragma once

#include "codegen/ethosu/hardware/kernel.h"
#include "codegen/ethosu/weights/plan.h"
#include "support/tensor/tensor.h"

enum { WEIGHT_STREAM_ALIGNMENT = 16 }; // of the address and length of each stream, in bytes

// What the NPU needs to finish one output channel.
typedef struct ScaleRecord {
    int64_t bias;
    uint32_t multiplier;
    int shift;
} ScaleRecord;

// The constants of one kernel: the channels of a convolution from `first_channel` on.
typedef struct FilterSlice {
    const Tensor *weights;      // of all channels: OHWI, or 1HWC if depthwise. NULL to encode only the scales
    const ScaleRecord *records; // likewise of all channels
    int first_channel;
} FilterSlice;

// The streams that one kernel reads. Those that it does not have are empty.
typedef struct EncodedFilter {
    Bytes scales[ETHOSU_MAX_WEIGHT_STREAMS], weights[ETHOSU_MAX_WEIGHT_STREAMS];
} EncodedFilter;

// Reads `count` weights from `start`, less their zero point.
static inline void weights_load(const Tensor *weights, int64_t start, int count, int zero_point, int16_t *out) {
    const int8_t *as_signed = (const int8_t *)weights->data + start;
    const uint8_t *as_unsigned = (const uint8_t *)weights->data + start;
    if (weights->dtype.storage == SCALAR_INT8)
        for (int i = 0; i < count; i++) out[i] = (int16_t)(as_signed[i] - zero_point);
    else if (weights->dtype.storage == SCALAR_UINT8)
        for (int i = 0; i < count; i++) out[i] = (int16_t)(as_unsigned[i] - zero_point);
    else
        for (int i = 0; i < count; i++) out[i] = (int16_t)(tensor_get_int(weights, start + i) - zero_point);
}

// Takes the weights of one stream a piece at a time, so that they need never all be in memory.
typedef struct WeightEncoder {
    Arena *scratch;
    WeightStream stream;
    int16_t *batch; // the weights that have not been compressed yet
    int16_t *next;  // where the caller writes its next piece
} WeightEncoder;

// Starts a stream of `count` weights in `arena`. They will come in pieces of at most `piece` weights.
WeightEncoder weight_encoder_start(Arena *arena, Arena *scratch, int64_t count, int64_t piece);
// Takes the piece that the caller has written from `encoder->next` up to `end`.
void weight_encoder_advance(WeightEncoder *encoder, int16_t *end);
Bytes weight_encoder_finish(WeightEncoder *encoder);

// How well a tensor's weights compress, from a sample of them. Take it once, and estimate for any number of layouts.
typedef struct WeightProfile {
    double zero_share;       // of the weights that equal their zero point
    double bits_per_nonzero; // to tell the others apart
    // These two are exact, and false or 0 for a depthwise convolution.
    bool is_two_of_four;  // every aligned four input channels hold two zeros, and no weight is past 127 in magnitude
    int fixed_width_bits; // that each weight takes as an index into a palette (2 or 4) or as a byte (8); 0 if neither
                          // serves
    int further_uses;     // how many more kernels like the one in question read the same weights
} WeightProfile;

WeightProfile weights_profile(const Tensor *weights, bool depthwise);
// Estimates the bytes of a stream of `ordered` weights, of which `real` are the tensor's and the rest are padding.
int64_t weights_estimate_stream(WeightProfile profile, int64_t real, int64_t ordered);

// What makes a stream of `count` weights out of a byte for each: twice its magnitude, plus its sign. The head's last
// byte takes the place of the first weight, which is zero. There are at most 32768.
typedef struct RawFrame {
    Bytes head, tail;
} RawFrame;

RawFrame weights_raw_frame(Arena *arena, int64_t count);
