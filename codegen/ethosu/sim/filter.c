// Keeps the filters that have been decoded.
#include "codegen/ethosu/sim/filter.h"

#include <inttypes.h>
#include <stdlib.h>

#include "codegen/ethosu/sim/decoder.h"
#include "codegen/ethosu/sim/weight_stream.h"

enum { MAX_ORDERED_WEIGHTS = 1 << 27, SMALL_STREAM_BYTES = 16 << 10 };

// All but the streams that a filter depends on. It has no padding, so it can be hashed.
typedef struct FilterForm {
    int operation, part_kernel_first, fast_decoder, is_sparse, element_bytes;
    int outputs, inputs, block_depth, micro_depth; // channels
    int taps[2], strides[2], dilations[2];
} FilterForm;

typedef struct CacheEntry {
    FilterForm form;
    Bytes streams[ETHOSU_MAX_WEIGHT_STREAMS];
    DecodedFilter filter;
    bool is_kept; // if not, the entry only tells that these streams have been seen
} CacheEntry;

static FilterForm form_of(const EthosuWork *work) {
    return (FilterForm){
        .operation = work->operation,
        .part_kernel_first = work->part_kernel_first,
        .fast_decoder = work->fast_decoder,
        .is_sparse = work->is_sparse,
        .element_bytes = work->maps[ETHOSU_IFM].element_bytes,
        .outputs = work->ofm.depth,
        .inputs = work->operation == ETHOSU_DEPTHWISE ? 1 : work->ifm_depth,
        .block_depth = work->block.depth,
        .micro_depth = work->micro_block.depth,
        .taps = {work->y.taps, work->x.taps},
        .strides = {work->y.stride, work->x.stride},
        .dilations = {work->y.dilation, work->x.dilation},
    };
}

bool filter_check_count(const Site *site, int64_t weights) {
    return weights <= MAX_ORDERED_WEIGHTS ||
           fault(site, "the simulator takes at most %d weights in a kernel", MAX_ORDERED_WEIGHTS);
}

bool filter_decode_stream(const Operation *kernel, int stream, int16_t *ordered, int64_t needed) {
    int64_t count;
    const char *malformed = weight_stream_decode(filter_stream(kernel, stream), ordered, needed, &count);
    if (malformed) return fault(&kernel->site, "its weight stream is malformed: %s", malformed);
    return count == needed ||
           fault(&kernel->site, "needs %" PRId64 " weights, and its weight stream holds %" PRId64, needed, count);
}

bool filter_report_stray(const Site *site) {
    return fault(site, "the padding in its weight stream is not zero: was it made for this block?");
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

static bool decode_filter(FilterCache *cache, const Operation *kernel, CacheEntry *entry, bool is_kept) {
    const Site *site = &kernel->site;
    const FilterForm *form = &entry->form;
    DecodedFilter *filter = &entry->filter;
    int64_t length = (int64_t)form->taps[0] * form->taps[1] * form->inputs;
    if (!filter_check_count(site, length)) return false;
    filter->length = (int)length;
    int64_t count = round_up(form->outputs, FILTER_GROUP) * 2 * filter_pairs(filter);
    if (!filter_check_count(site, count)) return false;
    size_t bytes = (size_t)count * sizeof(int16_t);
    int16_t *weights = is_kept ? NEW_ARRAY(site->ctx->arena, int16_t, count)
                               : memset(workspace_take(&cache->passing, (int64_t)bytes), 0, bytes);
    filter->weights = weights;
    if (!site_decoder(site)->read_weights(kernel, &cache->ordered, filter, weights)) return false;
    filter->greatest_sum = greatest_sum(filter, form->outputs);
    int64_t most = (int64_t)127 << (kernel->work.accumulator == ETHOSU_ACC_INT48 ? 24 : 16);
    return filter->greatest_sum <= most ||
           fault(site, "the magnitudes of one channel's weights add up to %" PRId64 ", and may to at most %" PRId64,
                 filter->greatest_sum, most);
}

static bool same_source(const CacheEntry *a, const CacheEntry *b) {
    for (int index = 0; index < ETHOSU_MAX_WEIGHT_STREAMS; index++) {
        Bytes first = a->streams[index], second = b->streams[index];
        if (first.size != second.size || memcmp(first.data, second.data, first.size) != 0) return false;
    }
    return memcmp(&a->form, &b->form, sizeof a->form) == 0;
}

const DecodedFilter *filter_load(FilterCache *cache, const Operation *kernel) {
    CacheEntry wanted = {.form = form_of(&kernel->work)};
    uint64_t hash = hash_bytes(0, &wanted.form, sizeof wanted.form);
    for (int index = 0; index < ETHOSU_MAX_WEIGHT_STREAMS; index++) {
        wanted.streams[index] = filter_stream(kernel, index);
        hash = hash_bytes(hash, wanted.streams[index].data, wanted.streams[index].size);
    }
    const void *key = (const void *)(uintptr_t)(hash | 1); // NOLINT(performance-no-int-to-ptr): only compared
    const CacheEntry *known = map_get(&cache->entries, key);
    if (known && known->is_kept && same_source(known, &wanted)) return &known->filter;

    Arena *arena = kernel->site.ctx->arena;
    CacheEntry *entry = COPY_ARRAY(arena, CacheEntry, &wanted, 1);
    bool is_kept = known || wanted.streams[0].size <= SMALL_STREAM_BYTES;
    if (!decode_filter(cache, kernel, entry, is_kept)) return NULL;
    for (Bytes *stream = entry->streams; is_kept && stream < entry->streams + ETHOSU_MAX_WEIGHT_STREAMS; stream++)
        stream->data = COPY_ARRAY(arena, uint8_t, stream->data, stream->size);
    entry->is_kept = is_kept;
    map_put(arena, &cache->entries, key, entry);
    return &entry->filter;
}
