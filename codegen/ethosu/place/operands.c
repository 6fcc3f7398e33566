// A kernel waits for a constant operand as long as the port to the constants takes to answer, at every block. So small
// ones can be copied to SRAM as weights are. Scalars are put together, for one DMA to serve many kernels.
#include "codegen/ethosu/place/program.h"

enum {
    POOL_BYTES = 128,
    LARGEST_BYTES = 4096, // anything larger is read at the port's full rate
};

typedef struct Pooler {
    Arena *arena;
    Buffer *pool;  // that the next scalar goes to
    int64_t used;  // of its bytes, which are rounded up
    Map by_source; // from the data of a larger constant to its buffer here
} Pooler;

static Buffer *blank_constant(Arena *arena, const Node *node, int64_t room) {
    Buffer *buffer = NEW(arena, Buffer);
    *buffer = (Buffer){.node = node, .data = NEW_ARRAY(arena, uint8_t, room)};
    return buffer;
}

static void append(Buffer *to, int64_t at, const Buffer *from) {
    memcpy((uint8_t *)to->data + at, from->data, (size_t)from->bytes);
    to->bytes = round_up(at + from->bytes, ETHOSU_ALIGNMENT);
}

// Returns where the constant lies in the newest pool.
static int64_t add_to_pool(Pooler *pooler, const Buffer *constant, int alignment) {
    for (int64_t at = 0; at + constant->bytes <= pooler->used; at += alignment)
        if (memcmp((const uint8_t *)pooler->pool->data + at, constant->data, (size_t)constant->bytes) == 0) return at;
    int64_t at = round_up(pooler->used, alignment);
    if (!pooler->pool || at + constant->bytes > POOL_BYTES) {
        pooler->pool = blank_constant(pooler->arena, constant->node, POOL_BYTES);
        at = 0;
    }
    append(pooler->pool, at, constant);
    pooler->used = at + constant->bytes;
    return at;
}

// A DMA moves whole units of alignment.
static Buffer *padded(Pooler *pooler, const Buffer *constant) {
    Buffer *buffer = map_get(&pooler->by_source, constant->data);
    if (buffer && buffer->bytes >= constant->bytes) return buffer;
    buffer = blank_constant(pooler->arena, constant->node, round_up(constant->bytes, ETHOSU_ALIGNMENT));
    append(buffer, 0, constant);
    map_put(pooler->arena, &pooler->by_source, constant->data, buffer);
    return buffer;
}

void ethosu_gather_operands(Program *program) {
    if (!ethosu_can_stage(program->system)) return;
    Pooler pooler = {program->ctx->arena};
    vec_each(step, &program->steps) {
        if (!step->call || step->call->weights || step->computed || step->call->kind == NATIVE_GATHER) continue;
        FeatureMap *map = &step->maps[ETHOSU_IFM2];
        if (!map->buffer || !map->buffer->data) map = &step->maps[ETHOSU_IFM];
        if (!map->buffer->data || map->buffer->bytes > LARGEST_BYTES) continue;
        if (map->buffer->bytes <= ETHOSU_ALIGNMENT) {
            map->offset += add_to_pool(&pooler, map->buffer, scalar_bytes(map->type));
            map->buffer = pooler.pool;
        } else {
            map->buffer = padded(&pooler, map->buffer);
        }
        step->operand = map->buffer;
    }
}
