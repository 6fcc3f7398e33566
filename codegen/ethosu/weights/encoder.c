// Cuts a stream of weights into batches for the planner and the writer, and estimates its size without either.
#include "codegen/ethosu/weights/encoder.h"

enum {
    BATCH_WEIGHTS = 16384,  // are planned together: enough to pay for a palette, and few enough to stay in the L1 cache
    PROFILE_SAMPLES = 1024, // give the share of zeros to within about 3%
    FRAME_BYTES = 5,        // a stream's first header and its end mark
};

WeightEncoder weight_encoder_start(Arena *arena, Arena *scratch, int64_t count, int64_t piece) {
    int16_t *batch = NEW_ARRAY(scratch, int16_t, MIN(count, BATCH_WEIGHTS + piece));
    return (WeightEncoder){
        .scratch = scratch, .stream = weight_stream_new(arena, count), .batch = batch, .next = batch};
}

static void compress_batch(WeightEncoder *encoder) {
    for (int64_t done = 0, total = encoder->next - encoder->batch, length; done < total; done += length) {
        length = total - done < 2 * BATCH_WEIGHTS ? total - done : BATCH_WEIGHTS;
        ArenaMark mark = arena_mark(encoder->scratch);
        WeightPlan plan = weight_plan(encoder->scratch, encoder->batch + done, length);
        weight_stream_append(&encoder->stream, encoder->scratch, &plan);
        arena_rewind(encoder->scratch, mark);
    }
    encoder->next = encoder->batch;
}

void weight_encoder_advance(WeightEncoder *encoder, int16_t *end) {
    ASSERT(end >= encoder->next);
    encoder->next = end;
    if (end - encoder->batch >= BATCH_WEIGHTS) compress_batch(encoder);
}

Bytes weight_encoder_finish(WeightEncoder *encoder) {
    compress_batch(encoder);
    return weight_stream_finish(&encoder->stream);
}

static int weight_at(const Tensor *weights, int64_t index) {
    int16_t weight;
    weights_load(weights, index, 1,
                 dtype_zero_point(weights->dtype, index / (tensor_count(weights) / weights->shape.dims[0])), &weight);
    return weight;
}

// These two stop at the first weights that say no, which for most tensors are among the first hundred.

static bool is_two_of_four(const Tensor *weights) {
    int64_t count = tensor_count(weights), depth = weights->shape.dims[3];
    for (int64_t i = 0, others = 0; i < count; i++) {
        int weight = weight_at(weights, i);
        others = (i % depth % 4 ? others : 0) + (weight != 0);
        if (others > 2 || weight < -INT8_MAX || weight > INT8_MAX) return false;
    }
    return true;
}

static int fixed_width_bits(const Tensor *weights) {
    enum { MOST_IN_PALETTE = 16 };
    bool is_seen[WEIGHT_CODE_COUNT] = {true}; // Padding is zero.
    int values = 1;
    for (int64_t i = 0, count = tensor_count(weights); i < count && values <= MOST_IN_PALETTE; i++) {
        uint16_t code = weight_code((int)clamp(weight_at(weights, i), -255, 255));
        values += !is_seen[code];
        is_seen[code] = true;
    }
    if (values <= MOST_IN_PALETTE) return values <= 4 ? 2 : 4;
    for (int64_t channel = 1; channel < weights->shape.dims[0]; channel++)
        if (dtype_zero_point(weights->dtype, channel) != dtype_zero_point(weights->dtype, 0)) return 0;
    return scalar_bytes(weights->dtype.storage) == 1 ? 8 : 0;
}

static WeightProfile sample_profile(const Tensor *weights, bool depthwise) {
    int64_t count = tensor_count(weights), samples = MIN(count, PROFILE_SAMPLES);
    int64_t channels = weights->shape.dims[depthwise ? 3 : 0];
    uint32_t histogram[WEIGHT_CODE_COUNT] = {0};
    // Steps of a large prime scatter over every axis, and meet each weight once if all are taken.
    uint32_t step = INT32_MAX % (uint32_t)count, row = (uint32_t)(count / channels), index = 0;
    for (int64_t i = 0; i < samples; i++) {
        int16_t weight;
        int64_t channel = depthwise ? index % (uint32_t)channels : index / row;
        weights_load(weights, index, 1, dtype_zero_point(weights->dtype, channel), &weight);
        histogram[weight_code((int)clamp(weight, -255, 255))]++;
        index += step - (index + step >= count ? (uint32_t)count : 0);
    }
    int64_t others = samples - histogram[0];
    if (others == 0) return (WeightProfile){.zero_share = 1};
    histogram[0] = 0;
    return (WeightProfile){.zero_share = 1 - (double)others / (double)samples,
                           .bits_per_nonzero = (double)weight_histogram_bits(histogram, others) / (double)others};
}

WeightProfile weights_profile(const Tensor *weights, bool depthwise) {
    WeightProfile profile = sample_profile(weights, depthwise);
    profile.is_two_of_four = !depthwise && is_two_of_four(weights);
    profile.fixed_width_bits = depthwise ? 0 : fixed_width_bits(weights);
    return profile;
}

int64_t weights_estimate_stream(WeightProfile profile, int64_t real, int64_t ordered) {
    int64_t others = (int64_t)((1 - profile.zero_share) * (double)real), zeros = ordered - others;
    // Without runs, a zero is the cheapest of values, and makes the others a little dearer.
    double zero_bits = (double)zeros * MAX(profile.bits_per_nonzero, 2);
    double bits = (double)others * profile.bits_per_nonzero + MIN(zero_bits, (double)weight_run_bits(zeros, others));
    return round_up((int64_t)(bits / 8) + FRAME_BYTES, WEIGHT_STREAM_ALIGNMENT);
}
