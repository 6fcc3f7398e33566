#include "codegen/ethosu/u55/weights.h"

#include "codegen/ethosu/u55/weight_plan.h"

enum {
    IFM_GROUP = 8,         // input channels that meet the MAC array at once
    SUB_KERNEL_SIDE = 8,   // a larger window is computed in parts
    BATCH_WEIGHTS = 16384, // planned together: enough to pay for a palette, and few enough to stay in the cache
    PROFILE_SAMPLES = 1024,
};

// The weights of one core, and the sizes of the loops that order them.
typedef struct Volume {
    int channels, height, width;
    int depth;        // 1 for a depthwise convolution
    int group;        // IFM_GROUP, or likewise 1
    int slice_depth;  // input channels that are read together
    int tap_multiple; // to which the taps of a sub-kernel are padded
    int sub_height, sub_width;
    int block_depth;
} Volume;

static int share_count(ChannelShare share) {
    return (share.count + share.cores - 1 - share.core) / share.cores;
}

static int share_channel(ChannelShare share, int index) {
    return share.first + share.core + index * share.cores;
}

static Volume volume_of(const Shape *shape, const WeightLayout *layout) {
    bool is_depthwise = layout->traversal == TRAVERSAL_DEPTHWISE;
    bool is_depth_first = layout->traversal == TRAVERSAL_DEPTH_FIRST, is_wide = layout->ifm_bits == 16;
    ChannelShare block = layout->channels;
    block.count = layout->block_depth;
    return (Volume){
        .channels = share_count(layout->channels),
        .height = (int)shape->dims[1],
        .width = (int)shape->dims[2],
        .depth = is_depthwise ? 1 : (int)shape->dims[3],
        .group = is_depthwise ? 1 : IFM_GROUP,
        .slice_depth = is_depth_first && !is_wide ? 32 : 16,
        .tap_multiple = is_depth_first ? 1 : (is_wide && !is_depthwise ? 2 : 4),
        .sub_height = SUB_KERNEL_SIDE / layout->dilation_y,
        .sub_width = SUB_KERNEL_SIDE / layout->dilation_x,
        .block_depth = share_count(block),
    };
}

static int padded_depth(const Volume *v, const WeightLayout *layout) {
    return (int)round_up(v->depth, layout->traversal == TRAVERSAL_DEPTH_FIRST ? v->slice_depth : v->group);
}

static int64_t padded_taps(const Volume *v) {
    int64_t taps = 0;
    for (int y = 0; y < v->height; y += v->sub_height)
        for (int x = 0; x < v->width; x += v->sub_width)
            taps += round_up(MIN(v->sub_height, v->height - y) * MIN(v->sub_width, v->width - x), v->tap_multiple);
    return taps;
}

int64_t weights_ordered_count(const Shape *weights, const WeightLayout *layout) {
    Volume v = volume_of(weights, layout);
    int64_t micro = layout->micro_block_depth;
    int64_t channels =
        v.channels / v.block_depth * round_up(v.block_depth, micro) + round_up(v.channels % v.block_depth, micro);
    return channels * padded_taps(&v) * padded_depth(&v, layout);
}

// Reads `count` weights from `start`, less their zero point.
static inline void load_weights(const Tensor *weights, int64_t start, int count, int zero_point, int16_t *out) {
    const int8_t *as_signed = (const int8_t *)weights->data + start;
    const uint8_t *as_unsigned = (const uint8_t *)weights->data + start;
    if (weights->dtype.storage == SCALAR_INT8)
        for (int i = 0; i < count; i++) out[i] = (int16_t)(as_signed[i] - zero_point);
    else if (weights->dtype.storage == SCALAR_UINT8)
        for (int i = 0; i < count; i++) out[i] = (int16_t)(as_unsigned[i] - zero_point);
    else
        for (int i = 0; i < count; i++) out[i] = (int16_t)(tensor_get_int(weights, start + i) - zero_point);
}

// One OFM block's weights, as (channel, tap, input channel), padded with zeros in the first and the last.
typedef struct WeightBlock {
    int16_t *weights;
    int channels, depth;
} WeightBlock;

static VECTORISED void load_block(const Tensor *weights, const WeightLayout *layout, const Volume *v, int first,
                                  WeightBlock *block) {
    int taps = v->height * v->width, real = MIN(v->block_depth, v->channels - first);
    int64_t row = (int64_t)taps * block->depth;
    block->channels = (int)round_up(real, layout->micro_block_depth);
    memset(block->weights + real * row, 0, (size_t)((block->channels - real) * row) * sizeof *block->weights);
    for (int i = 0; i < real; i++) {
        int64_t channel = share_channel(layout->channels, first + i);
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t start = layout->traversal == TRAVERSAL_DEPTHWISE ? tap * weights->shape.dims[3] + channel
                                                                     : (channel * taps + tap) * v->depth;
            load_weights(weights, start, v->depth, dtype_zero_point(weights->dtype, channel),
                         block->weights + i * row + tap * block->depth);
        }
    }
}

// Orders the sub-kernel at (top, left), for `depth` input channels from `source`.
static int16_t *order_sub_kernel(const Volume *v, const WeightBlock *block, int micro, const int16_t *source, int depth,
                                 int top, int left, int16_t *out) {
    int width = MIN(v->sub_width, v->width - left), taps = MIN(v->sub_height, v->height - top) * width;
    int64_t row = (int64_t)v->height * v->width * block->depth;
    for (int channel = 0; channel < block->channels; channel += micro) {
        for (int tap = 0; tap < taps; tap++) {
            int64_t place = (int64_t)(top + tap / width) * v->width + left + tap % width;
            const int16_t *from = source + channel * row + place * block->depth;
            if (v->group == 1)
                for (int i = 0; i < micro; i++) *out++ = from[i * row];
            else
                for (int group = 0; group < depth; group += IFM_GROUP)
                    for (int i = 0; i < micro; i++, out += IFM_GROUP)
                        memcpy(out, from + i * row + group, IFM_GROUP * sizeof *out);
        }
        for (int64_t i = (round_up(taps, v->tap_multiple) - taps) * micro * depth; i > 0; i--) *out++ = 0;
    }
    return out;
}

static int16_t *order_block(const Volume *v, const WeightLayout *layout, const WeightBlock *block, int16_t *out) {
    // Depth-first takes a whole slice at each tap. The other orders finish a sub-kernel group by group.
    int at_once = layout->traversal == TRAVERSAL_DEPTH_FIRST ? v->slice_depth : v->group;
    for (int slice = 0; slice < block->depth; slice += v->slice_depth)
        for (int top = 0; top < v->height; top += v->sub_height)
            for (int left = 0; left < v->width; left += v->sub_width)
                for (int input = slice; input < MIN(slice + v->slice_depth, block->depth); input += at_once)
                    out = order_sub_kernel(v, block, layout->micro_block_depth, block->weights + input, at_once, top,
                                           left, out);
    return out;
}

Bytes weights_encode(Arena *arena, Arena *scratch, const Tensor *weights, const WeightLayout *layout) {
    Volume v = volume_of(&weights->shape, layout);
    if (v.channels == 0) return (Bytes){0};
    ArenaMark start = arena_mark(scratch);
    int64_t count = weights_ordered_count(&weights->shape, layout);
    int64_t block_channels = round_up(MIN(v.block_depth, v.channels), layout->micro_block_depth);
    WeightBlock block = {.depth = padded_depth(&v, layout)};
    block.weights = NEW_ARRAY(scratch, int16_t, block_channels * v.height * v.width * block.depth);
    int64_t room = MIN(count, BATCH_WEIGHTS + block_channels * padded_taps(&v) * block.depth);
    int16_t *ordered = NEW_ARRAY(scratch, int16_t, room), *end = ordered;

    WeightStream stream = weight_stream_new(arena, count);
    for (int first = 0; first < v.channels; first += v.block_depth) {
        load_block(weights, layout, &v, first, &block);
        end = order_block(&v, layout, &block, end);
        if (end - ordered < BATCH_WEIGHTS && first + v.block_depth < v.channels) continue;
        for (int64_t done = 0, total = end - ordered, length; done < total; done += length) {
            length = total - done < 2 * BATCH_WEIGHTS ? total - done : BATCH_WEIGHTS;
            ArenaMark mark = arena_mark(scratch);
            WeightPlan plan = weight_plan(scratch, ordered + done, length);
            weight_stream_append(&stream, scratch, &plan);
            arena_rewind(scratch, mark);
        }
        end = ordered;
    }
    arena_rewind(scratch, start);
    return weight_stream_finish(&stream);
}

WeightProfile weights_profile(const Tensor *weights, bool depthwise) {
    int64_t count = tensor_count(weights), samples = MIN(count, PROFILE_SAMPLES);
    int64_t channels = weights->shape.dims[depthwise ? 3 : 0];
    uint32_t histogram[WEIGHT_CODE_COUNT] = {0};
    // Steps of a large prime scatter over every axis, and meet each weight once if all are taken.
    uint32_t step = INT32_MAX % (uint32_t)count, row = (uint32_t)(count / channels), index = 0;
    for (int64_t i = 0; i < samples; i++) {
        int16_t weight;
        int64_t channel = depthwise ? index % (uint32_t)channels : index / row;
        load_weights(weights, index, 1, dtype_zero_point(weights->dtype, channel), &weight);
        histogram[weight_code((int)clamp(weight, -255, 255))]++;
        index += step - (index + step >= count ? (uint32_t)count : 0);
    }
    int64_t others = samples - histogram[0];
    if (others == 0) return (WeightProfile){.zero_share = 1};
    histogram[0] = 0;
    return (WeightProfile){1 - (double)others / (double)samples,
                           (double)weight_histogram_bits(histogram, others) / (double)others};
}

int64_t weights_estimate_bytes(WeightProfile profile, const Shape *weights, const WeightLayout *layout) {
    Volume v = volume_of(weights, layout);
    if (v.channels == 0) return 0;
    int64_t others = (int64_t)((1 - profile.zero_share) * v.channels * v.height * v.width * v.depth);
    int64_t zeros = weights_ordered_count(weights, layout) - others;
    // Without runs, a zero is the cheapest of values, and makes the others a little dearer.
    double zero_bits = (double)zeros * MAX(profile.bits_per_nonzero, 2);
    double bits = (double)others * profile.bits_per_nonzero + MIN(zero_bits, (double)weight_run_bits(zeros, others));
    return round_up((int64_t)(bits / 8) + 5, WEIGHT_STREAM_ALIGNMENT);
}

int64_t scales_bytes(ChannelShare channels) {
    return round_up((int64_t)share_count(channels) * SCALE_RECORD_BYTES, WEIGHT_STREAM_ALIGNMENT);
}

Bytes scales_encode(Arena *arena, const ScaleRecord *records, ChannelShare channels) {
    size_t size = (size_t)scales_bytes(channels);
    uint8_t *data = NEW_ARRAY(arena, uint8_t, size), *next = data;
    for (int i = 0; i < share_count(channels); i++) {
        ScaleRecord record = records[share_channel(channels, i)];
        for (int byte = 0; byte < 5; byte++) *next++ = (uint8_t)((uint64_t)record.bias >> 8 * byte);
        for (int byte = 0; byte < 4; byte++) *next++ = (uint8_t)(record.multiplier >> 8 * byte);
        *next++ = (uint8_t)record.shift;
    }
    return (Bytes){data, size};
}
