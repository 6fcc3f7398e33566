// The constants of a convolution as a U85 reads them.
//
// From the outside in, the order of weights goes through the OFM blocks, the slices of the input's channels, the
// sub-kernels, the micro-blocks of a block, and the steps of the array. Each standard decoder has a stream for its own
// share of a micro-block's channels. The fast decoder has one stream, in which those shares take turns at every step.
// Wherever a loop runs past the end of the filter, the stream holds zeros.
#include "codegen/ethosu/u85/u85.h"

typedef struct WeightOrder {
    const EthosuWork *work;
    U85WeightLoops loops;
    int decoders;
    int depth;                                // of the input, padded
    int16_t *block;                           // one OFM block's weights, as (channel, tap, input channel)
    int16_t *next[ETHOSU_MAX_WEIGHT_STREAMS]; // where each decoder's weights go; the fast decoder has only the first
} WeightOrder;

static int64_t channel_weights(const WeightOrder *order) {
    return (int64_t)order->work->y.taps * order->work->x.taps * order->depth;
}

// Loads `count` channels from `first` on, and zeros for the rest of their last micro-block.
static VECTORISED void load_block(const WeightOrder *order, const Tensor *weights, int first, int count) {
    const EthosuWork *work = order->work;
    bool is_depthwise = work->operation == ETHOSU_DEPTHWISE;
    int64_t taps = (int64_t)work->y.taps * work->x.taps, row = channel_weights(order);
    memset(order->block + count * row, 0,
           (size_t)((round_up(count, work->micro_block.depth) - count) * row) * sizeof *order->block);
    for (int64_t channel = first; channel < first + count; channel++)
        for (int64_t tap = 0; tap < taps; tap++)
            weights_load(weights,
                         is_depthwise ? tap * weights->shape.dims[3] + channel
                                      : (channel * taps + tap) * work->ifm_depth,
                         is_depthwise ? 1 : work->ifm_depth, dtype_zero_point(weights->dtype, channel),
                         order->block + (channel - first) * row + tap * order->depth);
}

// Lists the taps of the sub-kernel at (top, left), and returns how many there are. Those that meet the same inputs
// under the kernel's strides go together, back and forth along their rows.
static int list_taps(const WeightOrder *order, int top, int left, int *taps) {
    const EthosuWork *work = order->work;
    int height = MIN(order->loops.sub_height, work->y.taps - top),
        width = MIN(order->loops.sub_width, work->x.taps - left);
    bool has_groups = work->part_kernel_first || work->operation == ETHOSU_DEPTHWISE;
    int down = has_groups ? work->y.stride : 1, across = has_groups ? work->x.stride : 1, count = 0;
    for (int group = 0; group < down * across; group++)
        for (int y = group / across; y < height; y += down)
            for (int i = 0; i < width; i++) {
                int x = y / down % 2 ? width - 1 - i : i;
                if (x % across == group % across) taps[count++] = (top + y) * work->x.taps + left + x;
            }
    return count;
}

// Writes one decoder's share of one tap. `from` is that tap of the micro-block's first channel.
static inline int16_t *put_tap(const WeightOrder *order, int decoder, const int16_t *from, int16_t *out) {
    int run = order->loops.run;
    int64_t row = channel_weights(order);
    for (int input = 0; input < order->loops.part; input += run)
        for (int four = decoder * U85_DECODER_CHANNELS; four < order->work->micro_block.depth;
             four += order->decoders * U85_DECODER_CHANNELS)
            for (int channel = four; channel < four + U85_DECODER_CHANNELS; channel++, out += run) {
                const int16_t *source = from + channel * row + input;
                if (run == 1) *out = *source;
                for (int i = 0; i + ETHOSU_IFM_GROUP <= run; i += ETHOSU_IFM_GROUP)
                    memcpy(out + i, source + i, ETHOSU_IFM_GROUP * sizeof *out);
            }
    return out;
}

static void put_micro_block(WeightOrder *order, const int16_t *from, const int *taps, int count) {
    const U85WeightLoops *loops = &order->loops;
    int tap_weights = loops->part * order->work->micro_block.depth / order->decoders;
    for (int step = 0; step < count; step += loops->taps)
        for (int decoder = 0; decoder < order->decoders; decoder++) {
            int16_t **out = &order->next[order->work->fast_decoder ? 0 : decoder];
            int real = MIN(loops->taps, count - step), zeros = (loops->taps + loops->fillers - real) * tap_weights;
            for (int i = 0; i < real; i++)
                *out = put_tap(order, decoder, from + (int64_t)taps[step + i] * order->depth, *out);
            memset(*out, 0, (size_t)zeros * sizeof **out);
            *out += zeros;
        }
}

// Every second block takes the slices from the last to the first, so that it starts on those in the input buffer.
static void put_block(WeightOrder *order, int channels, bool is_downward) {
    const EthosuWork *work = order->work;
    const U85WeightLoops *loops = &order->loops;
    int slices = (int)ceil_div(order->depth, loops->slice), taps[ETHOSU_SUB_KERNEL * ETHOSU_SUB_KERNEL];
    for (int i = 0; i < slices; i++) {
        int slice = (is_downward ? slices - 1 - i : i) * loops->slice;
        for (int left = 0; left < work->x.taps; left += loops->sub_width)
            for (int top = 0; top < work->y.taps; top += loops->sub_height) {
                int count = list_taps(order, top, left, taps);
                for (int input = slice; input < MIN(slice + loops->slice, order->depth); input += loops->part)
                    for (int channel = 0; channel < channels; channel += work->micro_block.depth)
                        put_micro_block(order, order->block + channel * channel_weights(order) + input, taps, count);
            }
    }
}

// The fast decoder

static int64_t fast_stream_bytes(int64_t count, int bits) {
    return U85_FAST_HEADER_BYTES + round_up(ceil_div(count * bits, 8), U85_FAST_HEADER_BYTES);
}

// Each weight is an index into a palette if they have few values, and otherwise a byte.
static Bytes encode_fast(Arena *arena, const int16_t *weights, int64_t count) {
    int8_t indices[WEIGHT_CODE_COUNT];
    memset(indices, -1, sizeof indices);
    uint16_t palette[U85_FAST_PALETTE_SIZE];
    int values = 0, least = 0, greatest = 0;
    for (int64_t i = 0; i < count; i++) {
        least = MIN(least, weights[i]);
        greatest = MAX(greatest, weights[i]);
        uint16_t code = weight_code(weights[i]);
        if (values > U85_FAST_PALETTE_SIZE || indices[code] >= 0) continue;
        if (values < U85_FAST_PALETTE_SIZE) palette[values] = code;
        indices[code] = (int8_t)values++;
    }
    int bits = values <= 4 ? 2 : values <= U85_FAST_PALETTE_SIZE ? 4 : 8;
    size_t size = (size_t)fast_stream_bytes(count, bits);
    uint8_t *header = NEW_ARRAY(arena, uint8_t, size), *body = header + U85_FAST_HEADER_BYTES;
    if (bits == 8) {
        ASSERT(greatest - least <= UINT8_MAX);
        int offset = (int)clamp(0, INT8_MIN - least, INT8_MAX - greatest);
        header[0] = 1;
        header[U85_FAST_OFFSET_BYTE] = (uint8_t)offset;
        for (int64_t i = 0; i < count; i++) body[i] = (uint8_t)(weights[i] + offset);
    } else {
        header[0] = bits == 2 ? 2 : 0;
        for (int bit = 0; bit < 9 * values; bit++)
            header[U85_FAST_OFFSET_BYTE + 1 + bit / 8] |= (palette[bit / 9] >> bit % 9 & 1) << bit % 8;
        for (int64_t i = 0; i < count; i++) body[i * bits / 8] |= indices[weight_code(weights[i])] << i * bits % 8;
    }
    return (Bytes){header, size};
}

// Scales

static int64_t scale_stream_bytes(const EthosuWork *work) {
    return round_up(work->ofm.depth, MAX(work->micro_block.depth, ETHOSU_BRICK)) * ETHOSU_SCALE_RECORD_BYTES;
}

static Bytes encode_scales(Arena *arena, const EthosuWork *work, const ScaleRecord *records) {
    int bias_bits = work->accumulator == ETHOSU_ACC_INT48 ? 48 : 32;
    size_t size = (size_t)scale_stream_bytes(work);
    uint8_t *data = NEW_ARRAY(arena, uint8_t, size), *next = data;
    for (const ScaleRecord *record = records; record < records + work->ofm.depth;
         record++, next += ETHOSU_SCALE_RECORD_BYTES) {
        ASSERT(record->bias >> (bias_bits - 1) == record->bias >> 63 &&
               bit_length(record->multiplier) < 64 - bias_bits);
        uint64_t word = ((uint64_t)record->bias & (((uint64_t)1 << bias_bits) - 1)) | (uint64_t)record->multiplier
                                                                                          << bias_bits;
        memcpy(next, &word, sizeof word);
        next[sizeof word] = (uint8_t)record->shift;
    }
    return (Bytes){data, size};
}

// The generation's entries

static int64_t ordered_count(const EthosuConfig *config, const EthosuWork *work, int channels) {
    return round_up(channels, work->micro_block.depth) * u85_weights_per_channel(config, work);
}

void u85_estimate_weights(const EthosuConfig *config, WeightProfile profile, EthosuWork *work) {
    int decoders = u85_size(config)->decoders;
    int64_t ordered = ordered_count(config, work, work->ofm.depth);
    int64_t real =
        (int64_t)work->ofm.depth * work->y.taps * work->x.taps * (work->operation == ETHOSU_CONV ? work->ifm_depth : 1);
    work->weight_bytes = work->fast_decoder
                             ? fast_stream_bytes(ordered, profile.fixed_width_bits)
                             : decoders * weights_estimate_stream(profile, real / decoders, ordered / decoders);
    work->scale_bytes = scale_stream_bytes(work);
}

EncodedFilter u85_encode_weights(const EthosuConfig *config, const EthosuWork *work, const FilterSlice *filter,
                                 Arena *arena, Arena *scratch) {
    EncodedFilter encoded = {.scales = {encode_scales(arena, work, filter->records + filter->first_channel)}};
    if (!filter->weights) return encoded;
    ArenaMark start = arena_mark(scratch);
    WeightOrder order = {.work = work, .loops = u85_weight_loops(config, work), .decoders = u85_size(config)->decoders};
    order.depth = work->operation == ETHOSU_DEPTHWISE ? 1 : (int)round_up(work->ifm_depth, order.loops.part);
    int block_depth = MIN(work->block.depth, work->ofm.depth), encoders = work->fast_decoder ? 0 : order.decoders;
    order.block = NEW_ARRAY(scratch, int16_t, round_up(block_depth, work->micro_block.depth) * channel_weights(&order));
    int64_t count = ordered_count(config, work, work->ofm.depth);
    WeightEncoder streams[ETHOSU_MAX_WEIGHT_STREAMS];
    for (int i = 0; i < encoders; i++)
        streams[i] =
            weight_encoder_start(arena, scratch, count / encoders, ordered_count(config, work, block_depth) / encoders);
    int16_t *fast = order.next[0] = work->fast_decoder ? NEW_ARRAY(scratch, int16_t, count) : NULL;

    for (int first = 0; first < work->ofm.depth; first += block_depth) {
        int channels = MIN(block_depth, work->ofm.depth - first);
        load_block(&order, filter->weights, filter->first_channel + first, channels);
        for (int i = 0; i < encoders; i++) order.next[i] = streams[i].next;
        put_block(&order, channels, first / block_depth % 2);
        for (int i = 0; i < encoders; i++) weight_encoder_advance(&streams[i], order.next[i]);
    }
    for (int i = 0; i < encoders; i++) encoded.weights[i] = weight_encoder_finish(&streams[i]);
    if (fast) encoded.weights[0] = encode_fast(arena, fast, count);
    arena_rewind(scratch, start);
    return encoded;
}

static bool same_axis(const EthosuWindow *a, const EthosuWindow *b) {
    return a->taps == b->taps && a->stride == b->stride && a->dilation == b->dilation;
}

bool u85_same_weight_order(const EthosuWork *a, const EthosuWork *b) {
    return a->block.depth == b->block.depth && a->micro_block.depth == b->micro_block.depth &&
           a->part_kernel_first == b->part_kernel_first && a->is_sparse == b->is_sparse &&
           a->fast_decoder == b->fast_decoder &&
           a->maps[ETHOSU_IFM].element_bytes == b->maps[ETHOSU_IFM].element_bytes && same_axis(&a->y, &b->y) &&
           same_axis(&a->x, &b->x);
}
