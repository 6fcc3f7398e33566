// A convolution whose weights the model computes. Copies put its codes between the head and the tail of a raw weight
// stream, behind its scales, in the first half of a buffer. A DMA takes that to the second half, where the kernel reads
// it: nothing shows that the hardware can read weights straight from a kernel, and Vela's always come by DMA.
#include "codegen/ethosu/place/filter.h"
#include "codegen/ethosu/u55/u55.h"
#include "codegen/ethosu/u55/weights.h"

// Copies constant bytes to `offset` of a buffer.
static void add_bytes(Program *program, const Node *node, Bytes bytes, Buffer *target, int64_t offset) {
    Buffer *source = NEW(program->ctx->arena, Buffer);
    *source = (Buffer){.node = node, .bytes = (int64_t)bytes.size, .data = bytes.data};
    Shape shape = {1, {source->bytes}};
    View from = view_dense(source, SCALAR_UINT8, &shape), to = view_dense(target, SCALAR_UINT8, &shape);
    to.offset = offset;
    ethosu_add_copy(program, node, &from, &to);
}

static const Chunk *add_chunk(Program *program, const Node *node, const NativeCall *call, const View *codes,
                              Buffer *buffer) {
    Arena *arena = program->ctx->arena;
    int channels = (int)node->type->dims[3].value, cores = program->system->config->cores;
    int64_t count = shape_count(&codes->shape) / cores;
    int64_t scale_room = scales_bytes((ChannelShare){0, channels, 0, cores});
    RawFrame frame = weights_raw_frame(arena, count);
    int64_t stream_bytes = (int64_t)(frame.head.size + frame.tail.size) + count - 1;
    int64_t half = cores * (scale_room + stream_bytes);
    buffer->bytes = 2 * half;

    View place = view_dense(buffer, codes->type, &codes->shape);
    place.strides[CODES_CORE] = scale_room + stream_bytes;
    place.offset = scale_room + (int64_t)frame.head.size - 1;
    ethosu_add_copy(program, node, codes, &place);

    const ScaleRecord *records = ethosu_scale_records(arena, call, channels);
    Chunk *chunk = NEW(arena, Chunk);
    for (int core = 0; core < cores; core++) {
        Bytes scales = scales_encode(arena, records, (ChannelShare){0, channels, core, cores});
        int64_t start = core * place.strides[CODES_CORE], stream = start + scale_room;
        chunk->scales[core] = (ChunkPart){half + start, (int64_t)scales.size};
        chunk->weights[core] = (ChunkPart){half + stream, stream_bytes};
        uint8_t *front = NEW_ARRAY(arena, uint8_t, (size_t)scale_room + frame.head.size);
        memcpy(front, scales.data, scales.size);
        memcpy(front + scale_room, frame.head.data, frame.head.size);
        add_bytes(program, node, (Bytes){front, (size_t)scale_room + frame.head.size}, buffer, start);
        add_bytes(program, node, frame.tail, buffer, stream + stream_bytes - (int64_t)frame.tail.size);
    }
    return chunk;
}

void u55_add_coded_steps(Program *program, const Node *node, const NativeCall *call, const View inputs[2],
                         const View *output, Buffer *buffer) {
    const Chunk *chunk = add_chunk(program, node, call, &inputs[1], buffer);
    int first = program->steps.count;
    ethosu_add_steps(program, node, call, (View[2]){inputs[0]}, output);
    for (Step *step = &program->steps.items[first]; step < program->steps.items + program->steps.count; step++) {
        step->computed = chunk;
        step->maps[ETHOSU_IFM2] = (FeatureMap){
            .buffer = buffer, .size = {1, 1, (int)buffer->bytes}, .stride_brick = ETHOSU_BRICK, .type = SCALAR_UINT8};
    }
}
