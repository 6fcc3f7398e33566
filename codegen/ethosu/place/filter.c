// Finds the convolutions that share their constants, and keeps what has been encoded of them.
//
// Two convolutions may have the same weights and yet other scales or biases, as the steps of an unrolled recurrent
// layer do. So the weights are kept apart from the filters that use them, and each order of them is encoded once.
#include "codegen/ethosu/place/filter.h"

#include "codegen/ethosu/generation.h"
#include "codegen/ethosu/place/part.h"
#include "sema/ops/movement/selection.h"

enum { HASHED_BYTES = 256 };

// Some channels of a filter, in the order that one form of kernel reads them.
typedef struct Encoding {
    const Filter *filter;
    EthosuWork work; // the first kernel that needed it
    int first_channel;
    bool is_turned; // its rows are the columns of the filter's
    Chunk chunk;
} Encoding;

typedef struct WeightTensor {
    const Tensor *tensor;
    bool is_depthwise;
    int channels;
    WeightProfile profile;
    void *turned; // the weights with their rows as columns, once a step has needed them
    VEC(Filter *) filters;
    VEC(Encoding *) encodings;
    struct WeightTensor *next; // with the same hash
} WeightTensor;

struct Filter {
    const Program *program;
    Arena *scratch;
    WeightTensor *weights;
    ScaleRecord *records;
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

static WeightTensor *find_weights(Program *program, const NativeCall *call) {
    Map *by_hash = &program->cache->weights;
    const Tensor *tensor = call->weights;
    bool is_depthwise = call->kind == NATIVE_DEPTHWISE;
    const void *key = hash_key(hash_bytes(0, tensor->data, MIN(tensor_bytes(tensor), HASHED_BYTES)));
    for (WeightTensor *known = map_get(by_hash, key); known; known = known->next)
        if (known->is_depthwise == is_depthwise && (known->tensor == tensor || tensor_equal(known->tensor, tensor)))
            return known;

    WeightTensor *weights = NEW(program->ctx->arena, WeightTensor);
    *weights = (WeightTensor){.tensor = tensor,
                              .is_depthwise = is_depthwise,
                              .channels = (int)tensor->shape.dims[is_depthwise ? 3 : 0],
                              .profile = weights_profile(tensor, is_depthwise),
                              .next = map_get(by_hash, key)};
    map_put(program->ctx->arena, by_hash, key, weights);
    return weights;
}

static Filter *find_filter(Program *program, Arena *scratch, const NativeCall *call) {
    Arena *arena = program->ctx->arena;
    WeightTensor *weights = find_weights(program, call);
    ScaleRecord *records = ethosu_scale_records(arena, call, weights->channels);
    vec_each(known, &weights->filters) {
        if (memcmp((*known)->records, records, (size_t)weights->channels * sizeof *records) == 0) return *known;
    }
    Filter *filter = NEW(arena, Filter);
    *filter = (Filter){.program = program, .scratch = scratch, .weights = weights, .records = records};
    vec_push(arena, &weights->filters, filter);
    return filter;
}

// Weights that take less than their scales, as those of a small depthwise window do, are not worth sharing.
static bool outweighs_scales(const Program *program, const Step *step) {
    EthosuWork work = step_work(program->system, step, step_whole(step));
    work.block.depth = ETHOSU_BRICK;
    filter_estimate(step->filter, &work);
    return work.weight_bytes > work.scale_bytes;
}

static int64_t pixel_count(const Step *step) {
    return (int64_t)step->maps[ETHOSU_OFM].size.height * step->maps[ETHOSU_OFM].size.width;
}

static void find_shared_weights(Program *program) {
    Arena *arena = program->ctx->arena;
    Map first_users = {0}, sharings = {0};
    vec_each(step, &program->steps) {
        if (!step->filter) continue;
        const Step *first = map_get(&first_users, step->filter->weights);
        if (!first) map_put(arena, &first_users, step->filter->weights, step);
        if (!first || first->call == step->call) continue;
        SharedWeights *shared = map_get(&sharings, step->filter->weights);
        if (!shared && !outweighs_scales(program, step)) continue;
        if (!shared) {
            shared = NEW(arena, SharedWeights);
            shared->largest_user = first;
            map_put(arena, &sharings, step->filter->weights, shared);
        }
        if (pixel_count(step) > pixel_count(shared->largest_user)) shared->largest_user = step;
        shared->scales_lie_apart |= step->filter != first->filter;
    }
    vec_each(step, &program->steps) {
        SharedWeights *shared = step->filter ? map_get(&sharings, step->filter->weights) : NULL;
        if (shared) shared->user_count++;
        step->shared = shared;
    }
}

void ethosu_find_filters(Program *program) {
    Arena *scratch = arena_create(program->ctx);
    vec_each(step, &program->steps) {
        if (!step->call || !step->call->weights) continue;
        bool is_repeat = step[-1].call == step->call;
        step->filter = is_repeat ? step[-1].filter : find_filter(program, scratch, step->call);
    }
    find_shared_weights(program);
}

const WeightProfile *filter_profile(const Filter *filter) {
    return &filter->weights->profile;
}

void filter_estimate(const Filter *filter, EthosuWork *work) {
    const EthosuConfig *config = filter->program->system->config;
    ethosu_generation(config)->estimate_weights(config, filter->weights->profile, work);
}

// Encoding

static void *turned_weights(Arena *arena, WeightTensor *weights) {
    if (weights->turned) return weights->turned;
    Selection selection = select_all(arena, &weights->tensor->shape);
    select_permuted(&selection, (const int[]){0, 2, 1, 3});
    return weights->turned = selected(arena, &selection, weights->tensor)->data;
}

// Adds a stream to the end of some bytes, which have room for it.
static ChunkPart append_stream(Bytes *bytes, Bytes stream) {
    ChunkPart part = {.offset = (int64_t)bytes->size, .bytes = (int64_t)stream.size};
    if (stream.size) memcpy((uint8_t *)bytes->data + part.offset, stream.data, stream.size);
    bytes->size += stream.size;
    return part;
}

// `twin` is NULL, or a chunk of the same weights whose scales lie apart too. Its weights are then not encoded again.
static Chunk encode_chunk(const Encoding *encoding, bool scales_lie_apart, const Chunk *twin) {
    const Filter *filter = encoding->filter;
    Context *ctx = filter->program->ctx;
    const EthosuConfig *config = filter->program->system->config;
    WeightTensor *weights = filter->weights;
    Tensor tensor = {.dtype = weights->tensor->dtype,
                     .shape = filter_shape(&encoding->work, weights->channels),
                     .data = encoding->is_turned ? turned_weights(ctx->arena, weights) : weights->tensor->data};
    FilterSlice slice = {
        .weights = twin ? NULL : &tensor, .records = filter->records, .first_channel = encoding->first_channel};
    Arena *streams = arena_create(ctx);
    EncodedFilter encoded =
        ethosu_generation(config)->encode_weights(config, &encoding->work, &slice, streams, filter->scratch);
    size_t scale_bytes = 0, weight_bytes = 0;
    for (int i = 0; i < ETHOSU_MAX_WEIGHT_STREAMS; i++) {
        scale_bytes += encoded.scales[i].size;
        weight_bytes += encoded.weights[i].size;
    }
    Chunk chunk = twin ? *twin : (Chunk){0};
    if (!twin) chunk.bytes.data = NEW_ARRAY(ctx->arena, uint8_t, weight_bytes + (scales_lie_apart ? 0 : scale_bytes));
    if (scales_lie_apart) chunk.own_scales = (Bytes){.data = NEW_ARRAY(ctx->arena, uint8_t, scale_bytes)};
    for (int i = 0; i < ETHOSU_MAX_WEIGHT_STREAMS; i++) {
        chunk.scales[i] = append_stream(scales_lie_apart ? &chunk.own_scales : &chunk.bytes, encoded.scales[i]);
        if (!twin) chunk.weights[i] = append_stream(&chunk.bytes, encoded.weights[i]);
    }
    arena_destroy(streams);
    return chunk;
}

const Chunk *filter_encode(const Step *step, const EthosuWork *work, int first_channel) {
    const Filter *filter = step->filter;
    const EthosuGeneration *generation = ethosu_generation(filter->program->system->config);
    bool is_turned = step->is_sideways && work->y.taps > 1 && work->x.taps > 1, is_apart = step_has_own_scales(step);
    const Chunk *twin = NULL;
    vec_each(item, &filter->weights->encodings) {
        const Encoding *known = *item;
        if (known->first_channel != first_channel || known->work.ofm.depth != work->ofm.depth ||
            known->is_turned != is_turned || (known->chunk.own_scales.size > 0) != is_apart ||
            !generation->same_weight_order(&known->work, work))
            continue;
        if (known->filter == filter) return &known->chunk;
        if (is_apart) twin = &known->chunk;
    }
    Arena *arena = filter->program->ctx->arena;
    Encoding *encoding = NEW(arena, Encoding);
    *encoding = (Encoding){.filter = filter, .work = *work, .first_channel = first_channel, .is_turned = is_turned};
    encoding->chunk = encode_chunk(encoding, is_apart, twin);
    vec_push(arena, &filter->weights->encodings, encoding);
    return &encoding->chunk;
}
