// The order in which the NPU consumes weights.
#include "codegen/ethosu/sim/filter.h"

#include <inttypes.h>
#include <stdlib.h>

#include "codegen/ethosu/sim/weight_stream.h"

enum { MAX_ORDERED_WEIGHTS = 1 << 27, MAX_CHANNEL_SUM = 127 << 16, SMALL_STREAM_BYTES = 16 << 10 };

// All but the streams that a filter depends on. It has no padding, so it can be hashed.
typedef struct Order {
    int is_depthwise, part_kernel_first;
    int outputs, inputs, block_depth; // channels
    int rows, columns, sub_rows, sub_columns;
    int slice, tap_multiple;
} Order;

typedef struct CacheEntry {
    Order order;
    Bytes streams[ETHOSU_MAX_WEIGHT_STREAMS];
    DecodedFilter filter;
    bool is_kept; // if not, the entry only tells that these streams have been seen
} CacheEntry;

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

// Steps `range`, which starts zeroed, through `length` in parts of `step`.
static bool next_part(Range *range, int step, int length) {
    *range = range->end < length ? (Range){range->end, MIN(range->end + step, length)} : (Range){0};
    return range->end != 0;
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

static bool decode_core(FilterCache *cache, const Site *site, Reader reader, Bytes stream) {
    int64_t needed = read_stream(&reader), count;
    if (needed > MAX_ORDERED_WEIGHTS)
        return fault(site, "the simulator takes at most %d weights in a kernel", MAX_ORDERED_WEIGHTS);
    int16_t *ordered = workspace_take(&cache->ordered, needed * (int64_t)sizeof *ordered);
    const char *malformed = weight_stream_decode(stream, ordered, needed, &count);
    if (malformed) return fault(site, "its weight stream is malformed: %s", malformed);
    if (count != needed)
        return fault(site, "needs %" PRId64 " weights, and its weight stream holds %" PRId64, needed, count);
    reader.next = ordered;
    read_stream(&reader);
    return !reader.has_stray ||
           fault(site, "the padding in its weight stream is not zero: was it made for this block?");
}

VECTORISED static int64_t greatest_sum(const DecodedFilter *filter, int outputs) {
    int64_t greatest = 0;
    const int16_t *weights = filter->weights;
    for (int first = 0; first < outputs; first += FILTER_GROUP) {
        uint32_t sums[2 * FILTER_GROUP] = {0};
        for (int64_t pair = 0; pair < filter_pairs(filter); pair++, weights += COUNT_OF(sums))
            for (size_t i = 0; i < COUNT_OF(sums); i++) sums[i] += (uint32_t)abs(weights[i]);
        for (int i = 0; i < FILTER_GROUP; i++) greatest = MAX(greatest, (int64_t)sums[2 * i] + sums[2 * i + 1]);
    }
    return greatest;
}

static bool decode_filter(FilterCache *cache, const Site *site, CacheEntry *entry, bool is_kept) {
    const EthosuConfig *config = site->program->config;
    const Order *order = &entry->order;
    DecodedFilter *filter = &entry->filter;
    filter->length = order->rows * order->columns * order->inputs;
    int64_t count = round_up(order->outputs, FILTER_GROUP) * 2 * filter_pairs(filter);
    if (count > MAX_ORDERED_WEIGHTS)
        return fault(site, "the simulator takes at most %d weights in a kernel", MAX_ORDERED_WEIGHTS);
    size_t bytes = (size_t)count * sizeof(int16_t);
    int16_t *weights = is_kept ? NEW_ARRAY(site->ctx->arena, int16_t, count)
                               : memset(workspace_take(&cache->passing, (int64_t)bytes), 0, bytes);
    filter->weights = weights;
    for (int core = 0; core < MIN(config->cores, order->outputs); core++) {
        Reader reader = {order, filter, weights, core, config->cores, config->micro_block.depth};
        if (!decode_core(cache, site, reader, entry->streams[core])) return false;
    }
    filter->greatest_sum = greatest_sum(filter, order->outputs);
    return filter->greatest_sum <= MAX_CHANNEL_SUM ||
           fault(site, "the magnitudes of one channel's weights add up to %" PRId64 ", and may to at most %d",
                 filter->greatest_sum, MAX_CHANNEL_SUM);
}

static bool same_source(const CacheEntry *a, const CacheEntry *b) {
    for (int core = 0; core < ETHOSU_MAX_WEIGHT_STREAMS; core++) {
        Bytes first = a->streams[core], second = b->streams[core];
        if (first.size != second.size || memcmp(first.data, second.data, first.size) != 0) return false;
    }
    return memcmp(&a->order, &b->order, sizeof a->order) == 0;
}

const DecodedFilter *filter_load(FilterCache *cache, const Operation *kernel) {
    CacheEntry wanted = {describe_order(&kernel->work)};
    uint64_t hash = hash_bytes(0, &wanted.order, sizeof wanted.order);
    for (int core = 0; core < ETHOSU_MAX_WEIGHT_STREAMS; core++) {
        const Operand *stream = &kernel->operands[OPERAND_WEIGHTS + core];
        wanted.streams[core] = (Bytes){(const uint8_t *)"", 0};
        if (stream->name)
            wanted.streams[core] = (Bytes){operand_at(stream, stream->base[0]), (size_t)stream->extent.depth};
        hash = hash_bytes(hash, wanted.streams[core].data, wanted.streams[core].size);
    }
    const void *key = (const void *)(uintptr_t)(hash | 1); // NOLINT(performance-no-int-to-ptr): only compared
    const CacheEntry *known = map_get(&cache->entries, key);
    if (known && known->is_kept && same_source(known, &wanted)) return &known->filter;

    Arena *arena = kernel->site.ctx->arena;
    CacheEntry *entry = COPY_ARRAY(arena, CacheEntry, &wanted, 1);
    bool is_kept = known || wanted.streams[0].size <= SMALL_STREAM_BYTES;
    if (!decode_filter(cache, &kernel->site, entry, is_kept)) return NULL;
    for (Bytes *stream = entry->streams; is_kept && stream < entry->streams + ETHOSU_MAX_WEIGHT_STREAMS; stream++)
        stream->data = COPY_ARRAY(arena, uint8_t, stream->data, stream->size);
    entry->is_kept = is_kept;
    map_put(arena, &cache->entries, key, entry);
    return &entry->filter;
}
