// Finds the convolutions that share their constants, and keeps what has been encoded of them.
#include "codegen/ethosu/place/filter.h"

#include "sema/ops/movement/selection.h"

enum { HASHED_BYTES = 256 };

typedef struct Encoding {
    WeightLayout layout;
    int64_t rows;   // of the window
    bool is_turned; // its rows are the columns of the filter's
    Chunk chunk;
} Encoding;

struct Filter {
    const Program *program;
    Arena *scratch;
    const Tensor *weights;
    bool is_depthwise;
    int channels;
    ScaleRecord *records;
    WeightProfile profile;
    void *turned; // the weights with their rows as columns, once a step has needed them
    VEC(Encoding *) encodings;
    Filter *next; // with the same hash
};

ScaleRecord *ethosu_scale_records(Arena *arena, const NativeCall *call, int channels) {
    ScaleRecord *records = NEW_ARRAY(arena, ScaleRecord, channels);
    for (int channel = 0; channel < channels; channel++) {
        NativeScale scale = native_channel_scale(&call->stage, channel);
        records[channel].bias = call->bias ? tensor_get_int(call->bias, channel) : 0;
        records[channel].multiplier = scale.multiplier;
        records[channel].shift = scale.shift;
    }
    return records;
}

static bool same_filter(const Filter *a, const Filter *b) {
    return a->is_depthwise == b->is_depthwise && a->channels == b->channels &&
           memcmp(a->records, b->records, (size_t)a->channels * sizeof *a->records) == 0 &&
           (a->weights == b->weights || tensor_equal(a->weights, b->weights));
}

static Filter *find_filter(Program *program, Arena *scratch, const NativeCall *call) {
    Map *by_hash = &program->memo->filters;
    Arena *arena = program->ctx->arena;
    Filter filter = {program, scratch, call->weights, call->kind == NATIVE_DEPTHWISE};
    filter.channels = (int)call->weights->shape.dims[filter.is_depthwise ? 3 : 0];
    filter.records = ethosu_scale_records(arena, call, filter.channels);

    uint64_t hash = hash_bytes(0, call->weights->data, MIN(tensor_bytes(call->weights), HASHED_BYTES));
    hash = hash_bytes(hash, filter.records, MIN((size_t)filter.channels * sizeof *filter.records, HASHED_BYTES));
    filter.next = map_get(by_hash, hash_key(hash));
    for (Filter *known = filter.next; known; known = known->next)
        if (same_filter(known, &filter)) return known;

    filter.profile = weights_profile(filter.weights, filter.is_depthwise);
    Filter *added = COPY_ARRAY(arena, Filter, &filter, 1);
    map_put(arena, by_hash, hash_key(hash), added);
    return added;
}

void ethosu_find_filters(Program *program) {
    Arena *scratch = arena_create(program->ctx);
    vec_each(step, &program->steps) {
        if (!step->call || !step->call->weights) continue;
        bool is_repeat = step[-1].call == step->call;
        step->filter = is_repeat ? step[-1].filter : find_filter(program, scratch, step->call);
    }
}

// A window of one row and one of one column hold the same bytes, so the kernel says which it is.
static Shape weight_shape(const EthosuWork *work, int channels) {
    if (work->operation == ETHOSU_DEPTHWISE) return (Shape){4, {1, work->y.taps, work->x.taps, channels}};
    return (Shape){4, {channels, work->y.taps, work->x.taps, work->ifm_depth}};
}

static WeightLayout weight_layout(const EthosuConfig *config, const EthosuWork *work, int first_channel) {
    Traversal traversal = work->part_kernel_first ? TRAVERSAL_PART_KERNEL_FIRST : TRAVERSAL_DEPTH_FIRST;
    return (WeightLayout){
        .traversal = work->operation == ETHOSU_DEPTHWISE ? TRAVERSAL_DEPTHWISE : traversal,
        .block_depth = work->block.depth,
        .micro_block_depth = config->micro_block.depth,
        .ifm_bits = 8 * work->maps[ETHOSU_IFM].element_bytes,
        .dilation_y = work->y.dilation,
        .dilation_x = work->x.dilation,
        .channels = {.first = first_channel, .count = work->ofm.depth, .cores = config->cores},
    };
}

bool filter_suits_part_kernel(const EthosuConfig *config, const EthosuWork *work) {
    if (work->operation != ETHOSU_CONV) return false;
    if (work->ifm_depth <= ETHOSU_IFM_GROUP) return true;
    Shape shape = weight_shape(work, work->ofm.depth);
    WeightLayout by_depth = weight_layout(config, work, 0);
    by_depth.traversal = TRAVERSAL_DEPTH_FIRST;
    by_depth.block_depth = ETHOSU_BRICK;
    WeightLayout by_taps = by_depth;
    by_taps.traversal = TRAVERSAL_PART_KERNEL_FIRST;
    return weights_ordered_count(&shape, &by_taps) <= weights_ordered_count(&shape, &by_depth);
}

void filter_estimate(const Filter *filter, EthosuWork *work) {
    Shape shape = weight_shape(work, filter->channels);
    WeightLayout layout = weight_layout(filter->program->system->config, work, 0);
    work->weight_bytes = work->scale_bytes = 0;
    for (; layout.channels.core < layout.channels.cores; layout.channels.core++) {
        work->weight_bytes += weights_estimate_bytes(filter->profile, &shape, &layout);
        work->scale_bytes += scales_bytes(layout.channels);
    }
}

static void *turned_weights(Filter *filter) {
    if (filter->turned) return filter->turned;
    Arena *arena = filter->program->ctx->arena;
    Selection selection = select_all(arena, &filter->weights->shape);
    select_permuted(&selection, (const int[]){0, 2, 1, 3});
    return filter->turned = selected(arena, &selection, filter->weights)->data;
}

static Chunk encode_chunk(const Filter *filter, const Tensor *weights, WeightLayout layout) {
    Arena *arena = filter->program->ctx->arena, *streams = arena_create(filter->program->ctx);
    Chunk chunk = {0};
    Bytes scales[ETHOSU_MAX_CORES], encoded[ETHOSU_MAX_CORES];
    int64_t size = 0;
    for (int core = 0; core < layout.channels.cores; core++) {
        layout.channels.core = core;
        scales[core] = scales_encode(streams, filter->records, layout.channels);
        encoded[core] = weights_encode(streams, filter->scratch, weights, &layout);
        chunk.scales[core] = (ChunkPart){size, (int64_t)scales[core].size};
        chunk.weights[core] = (ChunkPart){size + (int64_t)scales[core].size, (int64_t)encoded[core].size};
        size += (int64_t)(scales[core].size + encoded[core].size);
    }
    uint8_t *bytes = NEW_ARRAY(arena, uint8_t, size);
    for (int core = 0; core < layout.channels.cores && scales[core].size; core++) {
        memcpy(bytes + chunk.scales[core].offset, scales[core].data, scales[core].size);
        memcpy(bytes + chunk.weights[core].offset, encoded[core].data, encoded[core].size);
    }
    chunk.bytes = (Bytes){bytes, (size_t)size};
    arena_destroy(streams);
    return chunk;
}

const Chunk *filter_encode(Filter *filter, const EthosuWork *work, int first_channel, bool is_sideways) {
    WeightLayout layout = weight_layout(filter->program->system->config, work, first_channel);
    bool is_turned = is_sideways && work->y.taps > 1 && work->x.taps > 1;
    vec_each(known, &filter->encodings) {
        if ((*known)->rows == work->y.taps && (*known)->is_turned == is_turned &&
            memcmp(&(*known)->layout, &layout, sizeof layout) == 0)
            return &(*known)->chunk;
    }
    Arena *arena = filter->program->ctx->arena;
    Tensor weights = {filter->weights->dtype, weight_shape(work, filter->channels), filter->weights->data};
    if (is_turned) weights.data = turned_weights(filter);
    Encoding *encoding = NEW(arena, Encoding);
    *encoding = (Encoding){layout, work->y.taps, is_turned, encode_chunk(filter, &weights, layout)};
    vec_push(arena, &filter->encodings, encoding);
    return &encoding->chunk;
}
