// Finds the convolutions that share their constants, and keeps what has been encoded of them.
#include "codegen/ethosu/place/filter.h"

#include "codegen/ethosu/generation.h"
#include "sema/ops/movement/selection.h"

enum { HASHED_BYTES = 256 };

typedef struct Encoding {
    EthosuWork work; // the first kernel that needed it
    int first_channel;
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
    Map *by_hash = &program->cache->filters;
    Arena *arena = program->ctx->arena;
    Filter filter = {.program = program,
                     .scratch = scratch,
                     .weights = call->weights,
                     .is_depthwise = call->kind == NATIVE_DEPTHWISE};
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

const WeightProfile *filter_profile(const Filter *filter) {
    return &filter->profile;
}

void filter_estimate(const Filter *filter, EthosuWork *work) {
    const EthosuConfig *config = filter->program->system->config;
    ethosu_generation(config)->estimate_weights(config, filter->profile, work);
}

static void *turned_weights(Filter *filter) {
    if (filter->turned) return filter->turned;
    Arena *arena = filter->program->ctx->arena;
    Selection selection = select_all(arena, &filter->weights->shape);
    select_permuted(&selection, (const int[]){0, 2, 1, 3});
    return filter->turned = selected(arena, &selection, filter->weights)->data;
}

// Adds a stream to the end of a chunk, whose bytes have room for it.
static ChunkPart append_stream(Chunk *chunk, Bytes stream) {
    ChunkPart part = {.offset = (int64_t)chunk->bytes.size, .bytes = (int64_t)stream.size};
    if (stream.size) memcpy((uint8_t *)chunk->bytes.data + part.offset, stream.data, stream.size);
    chunk->bytes.size += stream.size;
    return part;
}

static Chunk encode_chunk(const Filter *filter, const EthosuWork *work, const FilterSlice *slice) {
    const EthosuConfig *config = filter->program->system->config;
    Arena *streams = arena_create(filter->program->ctx);
    EncodedFilter encoded = ethosu_generation(config)->encode_weights(config, work, slice, streams, filter->scratch);
    size_t size = 0;
    for (int i = 0; i < ETHOSU_MAX_WEIGHT_STREAMS; i++) size += encoded.scales[i].size + encoded.weights[i].size;
    Chunk chunk = {.bytes.data = NEW_ARRAY(filter->program->ctx->arena, uint8_t, size)};
    for (int i = 0; i < ETHOSU_MAX_WEIGHT_STREAMS; i++) {
        chunk.scales[i] = append_stream(&chunk, encoded.scales[i]);
        chunk.weights[i] = append_stream(&chunk, encoded.weights[i]);
    }
    arena_destroy(streams);
    return chunk;
}

const Chunk *filter_encode(Filter *filter, const EthosuWork *work, int first_channel, bool is_sideways) {
    const EthosuGeneration *generation = ethosu_generation(filter->program->system->config);
    bool is_turned = is_sideways && work->y.taps > 1 && work->x.taps > 1;
    vec_each(item, &filter->encodings) {
        const Encoding *known = *item;
        if (known->first_channel == first_channel && known->work.ofm.depth == work->ofm.depth &&
            known->is_turned == is_turned && generation->same_weight_order(&known->work, work))
            return &known->chunk;
    }
    Arena *arena = filter->program->ctx->arena;
    Tensor weights = {.dtype = filter->weights->dtype,
                      .shape = filter_shape(work, filter->channels),
                      .data = is_turned ? turned_weights(filter) : filter->weights->data};
    FilterSlice slice = {.weights = &weights, .records = filter->records, .first_channel = first_channel};
    Encoding *encoding = NEW(arena, Encoding);
    *encoding = (Encoding){.work = *work,
                           .first_channel = first_channel,
                           .is_turned = is_turned,
                           .chunk = encode_chunk(filter, work, &slice)};
    vec_push(arena, &filter->encodings, encoding);
    return &encoding->chunk;
}
