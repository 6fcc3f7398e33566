// The order in which a U55 or U65 consumes weights, and its scale records.
#include "codegen/ethosu/sim/u55/u55.h"

// The sizes of the loops that order the weights.
typedef struct Order {
    int is_depthwise, part_kernel_first;
    int outputs, inputs, block_depth; // channels
    int rows, columns, sub_rows, sub_columns;
    int slice, tap_multiple;
} Order;

// One core's pass over its stream.
typedef struct Reader {
    const Order *order;
    const DecodedFilter *filter;
    int16_t *weights;
    int core, cores, micro_depth;
    const int16_t *next;
    bool has_stray; // a weight other than zero in the padding
} Reader;

// One block of a core's channels, one slice of the input's, and one sub-kernel.
typedef struct Piece {
    Range outputs, inputs, rows, columns;
} Piece;

static Order describe_order(const EthosuWork *work) {
    bool is_depthwise = work->operation == ETHOSU_DEPTHWISE, is_wide = work->maps[ETHOSU_IFM].element_bytes == 2;
    int tap_multiple = work->part_kernel_first ? (is_wide ? 2 : 4) : 1;
    return (Order){
        .is_depthwise = is_depthwise,
        .part_kernel_first = work->part_kernel_first,
        .outputs = work->ofm.depth,
        .inputs = is_depthwise ? 1 : work->ifm_depth,
        .block_depth = work->block.depth,
        .rows = work->y.taps,
        .columns = work->x.taps,
        .sub_rows = ETHOSU_SUB_KERNEL / work->y.dilation,
        .sub_columns = ETHOSU_SUB_KERNEL / work->x.dilation,
        .slice = work->part_kernel_first || is_wide ? 16 : 32,
        .tap_multiple = is_depthwise ? 4 : tap_multiple,
    };
}

// Reads one tap of a micro-block of outputs and a group of inputs. `tap` is negative for one that is only padding.
static void read_micro_block(Reader *reader, const Piece *piece, int64_t first_output, int64_t tap, int64_t input) {
    const Order *order = reader->order;
    int group = order->is_depthwise ? 1 : ETHOSU_IFM_GROUP;
    int64_t position = tap * order->inputs + input, real_inputs = tap < 0 ? 0 : clamp(order->inputs - input, 0, group);
    for (int64_t output = first_output; output < first_output + reader->micro_depth; output++) {
        int64_t real = output < piece->outputs.end ? real_inputs : 0;
        int64_t channel = filter_index(reader->filter, output * reader->cores + reader->core, 0);
        int16_t *weights = reader->weights + channel;
        if (real == ETHOSU_IFM_GROUP && position % 2 == 0) {
            for (int i = 0; i < ETHOSU_IFM_GROUP; i += 2)
                memcpy(weights + (position + i) * FILTER_GROUP, reader->next + i, 2 * sizeof *weights);
        } else {
            for (int64_t i = 0; i < real; i++) weights[filter_index(reader->filter, 0, position + i)] = reader->next[i];
            for (int64_t i = real; i < group; i++) reader->has_stray |= reader->next[i] != 0;
        }
        reader->next += group;
    }
}

// Returns the piece's length in the stream. Without `reader->next` that is all it does.
static int64_t read_piece(Reader *reader, const Piece *piece) {
    const Order *order = reader->order;
    int64_t width = piece->columns.end - piece->columns.start, taps = width * (piece->rows.end - piece->rows.start);
    int64_t padded_taps = round_up(taps, order->tap_multiple);
    // The groups of inputs go outside the taps or inside them, where they fill the slice.
    int64_t outer = order->part_kernel_first ? ceil_div(piece->inputs.end - piece->inputs.start, ETHOSU_IFM_GROUP) : 1;
    int64_t inner = order->part_kernel_first || order->is_depthwise ? 1 : order->slice / ETHOSU_IFM_GROUP;

    for (int64_t i = 0; reader->next && i < outer; i++) {
        for (int64_t output = piece->outputs.start; output < piece->outputs.end; output += reader->micro_depth) {
            for (int64_t t = 0; t < padded_taps; t++) {
                int64_t tap = (piece->rows.start + t / width) * order->columns + piece->columns.start + t % width;
                for (int64_t j = 0; j < inner; j++)
                    read_micro_block(reader, piece, output, t < taps ? tap : -1,
                                     piece->inputs.start + (i + j) * ETHOSU_IFM_GROUP);
            }
        }
    }
    return outer * round_up(piece->outputs.end - piece->outputs.start, reader->micro_depth) * padded_taps * inner *
           (order->is_depthwise ? 1 : ETHOSU_IFM_GROUP);
}

static int64_t read_stream(Reader *reader) {
    const Order *order = reader->order;
    int others = reader->cores - 1 - reader->core;
    int outputs = (order->outputs + others) / reader->cores, block = (order->block_depth + others) / reader->cores;
    int64_t count = 0;
    for (Piece piece = {0}; next_part(&piece.outputs, block, outputs);)
        while (next_part(&piece.inputs, order->slice, order->inputs))
            while (next_part(&piece.rows, order->sub_rows, order->rows))
                while (next_part(&piece.columns, order->sub_columns, order->columns))
                    count += read_piece(reader, &piece);
    return count;
}

bool u55_read_weights(const Operation *kernel, Workspace *ordered, const DecodedFilter *filter, int16_t *weights) {
    const EthosuConfig *config = kernel->site.program->config;
    Order order = describe_order(&kernel->work);
    for (int core = 0; core < MIN(config->cores, order.outputs); core++) {
        Reader reader = {.order = &order,
                         .filter = filter,
                         .core = core,
                         .cores = config->cores,
                         .micro_depth = config->micro_block.depth};
        reader.weights = weights;
        int64_t needed = read_stream(&reader);
        if (!filter_check_count(&kernel->site, needed)) return false;
        int16_t *stream = workspace_take(ordered, needed * (int64_t)sizeof *stream);
        if (!filter_decode_stream(kernel, core, stream, needed)) return false;
        reader.next = stream;
        read_stream(&reader);
        if (reader.has_stray) return filter_report_stray(&kernel->site);
    }
    return true;
}

// A record has 40 bits of bias, a multiplier of 32 and a shift. The cores take the channels in turn.
bool u55_read_record(const Operation *kernel, int channel, ChannelRecord *record) {
    int cores = kernel->site.program->config->cores;
    const uint8_t *bytes = record_bytes(kernel, channel % cores, channel / cores, channel);
    if (!bytes) return false;
    uint32_t low_bias, multiplier;
    memcpy(&low_bias, bytes, sizeof low_bias);
    memcpy(&multiplier, bytes + 5, sizeof multiplier);
    if (bytes[9] > 63) return fault(&kernel->site, "the shift of channel %d is %d, past 63", channel, bytes[9]);
    *record =
        (ChannelRecord){.bias = (int8_t)bytes[4] * ((int64_t)1 << 32) + low_bias,
                        .scale = {.multiplier = multiplier, .shift = bytes[9], .rounding = kernel->scale.rounding}};
    return true;
}
