// The order in which a U85 consumes weights, the format of its fast decoder, and its scale records.
//
// From the outside in, the order goes through the OFM blocks, the slices of the input's channels, the sub-kernels, the
// micro-blocks of a block, and the steps of the array. Within a step each decoder has its own share of the channels.
#include <inttypes.h>
#include <stdlib.h>

#include "codegen/ethosu/sim/u85/u85.h"

typedef struct WeightReader {
    const EthosuWork *work;
    U85WeightLoops loops;
    int decoders, inputs;
    const DecodedFilter *filter;
    int16_t *weights;
    const int16_t *next[ETHOSU_MAX_WEIGHT_STREAMS]; // in each decoder's stream. The fast decoder has only the first
    bool has_stray;                                 // a weight other than zero in the padding
} WeightReader;

// The taps of one sub-kernel, each by its number in the whole window.
typedef struct TapOrder {
    int taps[ETHOSU_SUB_KERNEL * ETHOSU_SUB_KERNEL], count;
} TapOrder;

// Taps that lie a whole number of strides apart go together, back and forth along their rows.
static TapOrder order_taps(const EthosuWork *work, Range rows, Range columns) {
    bool is_depth_first = work->operation == ETHOSU_CONV && !work->part_kernel_first;
    int step_y = is_depth_first ? 1 : work->y.stride, step_x = is_depth_first ? 1 : work->x.stride;
    TapOrder order = {0};
    for (int64_t top = rows.start; top < MIN(rows.start + step_y, rows.end); top++)
        for (int64_t left = columns.start; left < MIN(columns.start + step_x, columns.end); left++) {
            int64_t across = ceil_div(columns.end - left, step_x);
            for (int64_t y = top, turn = 0; y < rows.end; y += step_y, turn++)
                for (int64_t i = 0; i < across; i++)
                    order.taps[order.count++] =
                        (int)(y * work->x.taps + left + (turn % 2 ? across - 1 - i : i) * step_x);
        }
    return order;
}

// Reads one decoder's weights for one tap, which is negative if it is only padding.
static void read_tap(WeightReader *reader, int decoder, Range outputs, int tap, int first_input) {
    const int16_t **cursor = &reader->next[reader->work->fast_decoder ? 0 : decoder], *next = *cursor;
    int run = reader->loops.run, share = reader->work->micro_block.depth / reader->decoders;
    for (int input = first_input; input < first_input + reader->loops.part; input += run) {
        int64_t position = (int64_t)tap * reader->inputs + input,
                real_inputs = tap < 0 ? 0 : clamp(reader->inputs - input, 0, run);
        for (int i = 0; i < share; i++, next += run) {
            int64_t channel = outputs.start +
                              (i / U85_DECODER_CHANNELS * reader->decoders + decoder) * U85_DECODER_CHANNELS +
                              i % U85_DECODER_CHANNELS;
            int64_t real = channel < outputs.end ? real_inputs : 0;
            int16_t *weights = real ? reader->weights + filter_index(reader->filter, channel, 0) : NULL;
            for (int64_t j = 0; j < real; j++) weights[filter_index(reader->filter, 0, position + j)] = next[j];
            for (int64_t j = real; j < run; j++) reader->has_stray |= next[j] != 0;
        }
    }
    *cursor = next;
}

static void read_sub_kernel(WeightReader *reader, Range block, Range slice, const TapOrder *order) {
    const U85WeightLoops *loops = &reader->loops;
    for (int input = (int)slice.start; input < slice.end; input += loops->part)
        for (Range outputs = block; outputs.start < outputs.end; outputs.start += reader->work->micro_block.depth)
            for (int step = 0; step < order->count; step += loops->taps)
                for (int decoder = 0; decoder < reader->decoders; decoder++)
                    for (int i = 0; i < loops->taps + loops->fillers; i++) {
                        bool is_real = i < loops->taps && step + i < order->count;
                        read_tap(reader, decoder, outputs, is_real ? order->taps[step + i] : -1, input);
                    }
}

static void read_streams(WeightReader *reader) {
    const EthosuWork *work = reader->work;
    const U85WeightLoops *loops = &reader->loops;
    int64_t slices = ceil_div(reader->inputs, loops->slice);
    for (Range block = {0}; next_part(&block, work->block.depth, work->ofm.depth);)
        for (int64_t i = 0; i < slices; i++) {
            int64_t start = (block.start / work->block.depth % 2 ? slices - 1 - i : i) * loops->slice;
            Range slice = {start, MIN(start + loops->slice, reader->inputs)};
            for (Range columns = {0}; next_part(&columns, loops->sub_width, work->x.taps);)
                for (Range rows = {0}; next_part(&rows, loops->sub_height, work->y.taps);) {
                    TapOrder order = order_taps(work, rows, columns);
                    read_sub_kernel(reader, block, slice, &order);
                }
        }
}

// A stream for the fast decoder has a header, and then a byte for each weight or a short index into a palette.
static bool decode_fast(const Operation *kernel, int16_t *ordered, int64_t count) {
    Bytes stream = filter_stream(kernel, 0);
    bool is_raw = stream.data[0] & 1;
    int bits = is_raw ? 8 : stream.data[0] & 2 ? 2 : 4;
    int64_t needed = U85_FAST_HEADER_BYTES + round_up(ceil_div(count * bits, 8), U85_FAST_HEADER_BYTES);
    if ((int64_t)stream.size != needed)
        return fault(&kernel->site, "needs %" PRId64 " bytes of weights for the fast decoder, and its stream has %zu",
                     needed, stream.size);
    if (kernel->work.is_sparse && !is_raw)
        return fault(&kernel->site, "sparse weights for the fast decoder must be raw");
    const uint8_t *body = stream.data + U85_FAST_HEADER_BYTES;
    if (is_raw) {
        for (int64_t i = 0; i < count; i++)
            ordered[i] = (int16_t)((int8_t)body[i] - (int8_t)stream.data[U85_FAST_OFFSET_BYTE]);
        return true;
    }
    int16_t palette[U85_FAST_PALETTE_SIZE];
    for (int i = 0; i < U85_FAST_PALETTE_SIZE; i++) {
        const uint8_t *pair = stream.data + U85_FAST_OFFSET_BYTE + 1 + 9 * i / 8;
        int code = (pair[0] | pair[1] << 8) >> 9 * i % 8 & 0x1FF;
        palette[i] = (int16_t)(code & 1 ? -(code >> 1) : code >> 1);
    }
    for (int64_t i = 0; i < count; i++) ordered[i] = palette[body[i * bits / 8] >> i * bits % 8 & ((1 << bits) - 1)];
    return true;
}

// In a sparse stream, every aligned four weights are four neighbouring input channels.
static bool check_sparse(const Site *site, const int16_t *ordered, int64_t count) {
    for (const int16_t *four = ordered; four < ordered + count; four += 4) {
        int zeros = 0, greatest = 0;
        for (int i = 0; i < 4; i++) {
            zeros += !four[i];
            greatest = MAX(greatest, abs(four[i]));
        }
        if (zeros < 2 || greatest > U85_MAX_SPARSE_WEIGHT)
            return fault(site, "sparse weights must have two zeros in every four, and lie within -127 to 127");
    }
    return true;
}

bool u85_read_weights(const Operation *kernel, Workspace *ordered, const DecodedFilter *filter, int16_t *weights) {
    const EthosuConfig *config = kernel->site.program->config;
    const EthosuWork *work = &kernel->work;
    WeightReader reader = {
        .work = work,
        .loops = u85_weight_loops(config, work),
        .decoders = u85_size(config)->decoders,
        .inputs = work->operation == ETHOSU_DEPTHWISE ? 1 : work->ifm_depth,
        .filter = filter,
    };
    reader.weights = weights;
    int64_t count = round_up(work->ofm.depth, work->micro_block.depth) * u85_weights_per_channel(config, work);
    if (!filter_check_count(&kernel->site, count)) return false;
    int16_t *all = workspace_take(ordered, count * (int64_t)sizeof *all);
    int64_t share = count / reader.decoders;
    for (int i = 0; i < reader.decoders; i++) {
        reader.next[i] = all + i * share;
        if (!work->fast_decoder && !filter_decode_stream(kernel, i, all + i * share, share)) return false;
    }
    if (work->fast_decoder && !decode_fast(kernel, all, count)) return false;
    if (work->is_sparse && !check_sparse(&kernel->site, all, count)) return false;
    read_streams(&reader);
    return !reader.has_stray || filter_report_stray(&kernel->site);
}

// A record has a bias as wide as the accumulators, a multiplier in the rest of its first eight bytes, and a shift.
bool u85_read_record(const Operation *kernel, int channel, ChannelRecord *record) {
    *record = (ChannelRecord){.scale = kernel->scale};
    if (kernel->is_scale_global) return true;
    const uint8_t *bytes = record_bytes(kernel, 0, channel, channel);
    if (!bytes) return false;
    int bias_bits = kernel->work.accumulator == ETHOSU_ACC_INT48 ? 48 : 32;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    if (word >> 63 || bytes[8] > 63 || bytes[9])
        return fault(&kernel->site, "the scale record of channel %d sets reserved bits", channel);
    record->bias = (int64_t)(word << (64 - bias_bits)) >> (64 - bias_bits);
    record->scale.multiplier = (uint32_t)(word >> bias_bits);
    record->scale.shift = bytes[8];
    return true;
}
