// The order in which a U55 or U65 reads weights. From the outside in, it goes through the OFM blocks, the slices of the
// input's channels, the sub-kernels and the micro-blocks of a block. Wherever a loop runs past the end of the filter,
// the stream holds zeros.
#include "codegen/ethosu/u55/weights.h"

#include "codegen/ethosu/hardware/kernel.h"

// The weights of one core, and the sizes of the loops that order them.
typedef struct Volume {
    int channels, height, width;
    int depth;        // 1 for a depthwise convolution
    int group;        // ETHOSU_IFM_GROUP, or likewise 1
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
        .group = is_depthwise ? 1 : ETHOSU_IFM_GROUP,
        .slice_depth = is_depth_first && !is_wide ? 32 : 16,
        .tap_multiple = is_depth_first ? 1 : (is_wide && !is_depthwise ? 2 : 4),
        .sub_height = ETHOSU_SUB_KERNEL / layout->dilation_y,
        .sub_width = ETHOSU_SUB_KERNEL / layout->dilation_x,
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
            weights_load(weights, start, v->depth, dtype_zero_point(weights->dtype, channel),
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
                for (int group = 0; group < depth; group += ETHOSU_IFM_GROUP)
                    for (int i = 0; i < micro; i++, out += ETHOSU_IFM_GROUP)
                        memcpy(out, from + i * row + group, ETHOSU_IFM_GROUP * sizeof *out);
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
    WeightEncoder encoder = weight_encoder_start(arena, scratch, count, block_channels * padded_taps(&v) * block.depth);
    for (int first = 0; first < v.channels; first += v.block_depth) {
        load_block(weights, layout, &v, first, &block);
        weight_encoder_advance(&encoder, order_block(&v, layout, &block, encoder.next));
    }
    Bytes stream = weight_encoder_finish(&encoder);
    arena_rewind(scratch, start);
    return stream;
}

int64_t weights_estimate_bytes(WeightProfile profile, const Shape *weights, const WeightLayout *layout) {
    Volume v = volume_of(weights, layout);
    if (v.channels == 0) return 0;
    int64_t real = (int64_t)v.channels * v.height * v.width * v.depth;
    return weights_estimate_stream(profile, real, weights_ordered_count(weights, layout));
}

int64_t scales_bytes(ChannelShare channels) {
    return round_up((int64_t)share_count(channels) * ETHOSU_SCALE_RECORD_BYTES, WEIGHT_STREAM_ALIGNMENT);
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
