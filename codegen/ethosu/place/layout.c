// What is settled about buffers before any schedule: which share their bytes, how long they live, and their layout.
#include "codegen/ethosu/place/box.h"
#include "codegen/memory.h"

// The shape that every step must see in a buffer for it to be NHCWB16.
typedef struct Geometry {
    int64_t row_bytes, pixel_bytes; // 0 until a step says
    int element_bytes;
    bool is_refused;
} Geometry;

static void use_buffer(Buffer *buffer, int step) {
    if (buffer->first < 0) buffer->first = step;
    buffer->last = step;
}

static void find_lives(Program *program) {
    vec_each(buffer, &program->buffers) (*buffer)->first = (*buffer)->last = -1;
    for (int i = 0; i < program->steps.count; i++) {
        Step *step = &program->steps.items[i];
        step_each_map(map, step) {
            map->buffer = buffer_storage(map->buffer);
            use_buffer(map->buffer, i);
        }
        vec_each(held, &step->held) {
            *held = buffer_storage(*held);
            use_buffer(*held, i);
        }
    }
}

// In place

static bool can_overwrite(const Program *program, int index, EthosuMapRole role) {
    const Step *step = &program->steps.items[index];
    const FeatureMap *input = &step->maps[role], *other = &step->maps[role == ETHOSU_IFM ? ETHOSU_IFM2 : ETHOSU_IFM];
    const FeatureMap *output = &step->maps[ETHOSU_OFM];
    // Only an elementwise kernel can, and the IFM2 of a chain is always read by one.
    bool is_elementwise = native_is_elementwise(step->call->kind) || (role == ETHOSU_IFM2 && step->link_count);
    if (!is_elementwise || !input->buffer || input->buffer->data) return false;
    if (!native_is_elementwise(step->call->kind) && buffer_storage(other->buffer) == buffer_storage(input->buffer))
        return false;
    const Buffer *old = buffer_storage(input->buffer);
    if (old->last != index || old->bytes != output->buffer->bytes || !maps_coincide(input, output)) return false;
    if (ethosu_has_fast_region(program->system) && old->is_exposed != output->buffer->is_exposed) return false;
    return !other->buffer || buffer_storage(other->buffer) != old || maps_coincide(other, output);
}

// Whether something as large is still read after a buffer has been begun, and is dead before step `index`. Unless the
// result is tied to that buffer, a cascade can put it exactly where the dead one was.
static bool frees_better_place(const Program *program, const Buffer *buffer, int index) {
    enum { NEAR = 8 };
    for (int i = MAX(buffer->first + 1, index - NEAR); i < index; i++) {
        step_each_map(map, &program->steps.items[i]) {
            const Buffer *other = buffer_storage(map->buffer);
            if (!other->data && other->first < buffer->first && other->last == i && other->bytes >= buffer->bytes)
                return true;
        }
    }
    return false;
}

// Of two inputs the older is overwritten, so that a chain of residual blocks stays in one buffer.
static void work_in_place(Program *program) {
    enum { SMALL_BYTES = 1024 }; // not worth a cascade
    for (int i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        Buffer *output = step->maps[ETHOSU_OFM].buffer, *chosen = NULL;
        if (!step->call || output->first != i) continue;
        for (int role = ETHOSU_IFM; role <= ETHOSU_IFM2; role++) {
            Buffer *old = can_overwrite(program, i, role) ? buffer_storage(step->maps[role].buffer) : NULL;
            if (old && (!chosen || old->first < chosen->first)) chosen = old;
        }
        if (!chosen || (output->bytes > SMALL_BYTES && frees_better_place(program, chosen, i))) continue;
        output->reuses = chosen;
        chosen->last = output->last;
        chosen->is_exposed |= output->is_exposed;
    }
}

// Bricks

static void agree(int64_t *known, int64_t value, bool *is_refused) {
    *is_refused |= *known && *known != value;
    *known = value;
}

static void learn_geometry(Geometry *geometry, const Step *step, const FeatureMap *map) {
    int element_bytes = scalar_bytes(map->type);
    if (map->size.height > 1) agree(&geometry->row_bytes, map->stride_y, &geometry->is_refused);
    if (map->size.width > 1) agree(&geometry->pixel_bytes, map->stride_x, &geometry->is_refused);
    geometry->is_refused |= step->is_sideways || (geometry->element_bytes && geometry->element_bytes != element_bytes);
    geometry->is_refused |= (map->size.height > 1 && map->stride_y <= 0) || (map->size.width > 1 && map->stride_x <= 0);
    geometry->is_refused |= step->call->kind == NATIVE_SUM_POOL && map == &step->maps[ETHOSU_IFM];
    geometry->is_refused |=
        (step->stores_transposed && map == &step->maps[ETHOSU_OFM]) || step->call->kind == NATIVE_GATHER;
    geometry->is_refused |= step->computed && map == &step->maps[ETHOSU_IFM2];
    geometry->element_bytes = element_bytes;
}

// Bricks are never slower where they are full. They are taken where they are nearly so.
static bool suits_bricks(const Geometry *geometry, const Buffer *buffer) {
    if (buffer->is_exposed || !geometry->row_bytes || !geometry->pixel_bytes) return false;
    int64_t depth = geometry->pixel_bytes / geometry->element_bytes;
    return geometry->row_bytes % geometry->pixel_bytes == 0 && buffer->bytes % geometry->row_bytes == 0 &&
           8 * round_up(depth, ETHOSU_BRICK) <= 9 * depth;
}

// Whether the map is a box of the buffer that starts at a brick, and that if written leaves no other's lanes spoilt.
static bool fits_bricks(const Geometry *geometry, const FeatureMap *map, bool is_written) {
    int64_t brick_bytes = ETHOSU_BRICK * geometry->element_bytes, in_pixel = map->offset % geometry->pixel_bytes;
    int64_t end = in_pixel + map->size.depth * geometry->element_bytes;
    return in_pixel % brick_bytes == 0 && end <= geometry->pixel_bytes &&
           (!is_written || end % brick_bytes == 0 || end == geometry->pixel_bytes) &&
           map->offset % geometry->row_bytes - in_pixel + map->size.width * geometry->pixel_bytes <=
               geometry->row_bytes;
}

static int64_t bricked_row_bytes(const Geometry *geometry) {
    return geometry->row_bytes / geometry->pixel_bytes *
           round_up(geometry->pixel_bytes, ETHOSU_BRICK * geometry->element_bytes);
}

static void lay_in_bricks(const Geometry *geometry, FeatureMap *map) {
    int64_t row = map->offset / geometry->row_bytes, column = map->offset % geometry->row_bytes / geometry->pixel_bytes;
    map->bricks = true;
    map->stride_x = ETHOSU_BRICK * geometry->element_bytes;
    map->stride_brick = geometry->row_bytes / geometry->pixel_bytes * map->stride_x;
    map->stride_y = bricked_row_bytes(geometry);
    int64_t brick = map->offset % geometry->pixel_bytes / map->stride_x;
    map->offset = row * map->stride_y + brick * map->stride_brick + column * map->stride_x;
}

static void choose_bricks(Program *program) {
    Geometry *geometries = NEW_ARRAY(program->ctx->arena, Geometry, program->buffers.count);
    vec_each(step, &program->steps) step_each_map(map, step) {
            if (!map->buffer->data) learn_geometry(&geometries[map->buffer->index], step, map);
        }
    vec_each(buffer, &program->buffers) {
        geometries[(*buffer)->index].is_refused |= !suits_bricks(&geometries[(*buffer)->index], *buffer);
    }
    vec_each(step, &program->steps) step_each_map(map, step) {
            Geometry *geometry = &geometries[map->buffer->index];
            if (!map->buffer->data && !geometry->is_refused)
                geometry->is_refused = !fits_bricks(geometry, map, map == &step->maps[ETHOSU_OFM]);
        }
    vec_each(step, &program->steps) step_each_map(map, step) {
            const Geometry *geometry = &geometries[map->buffer->index];
            if (!map->buffer->data && !geometry->is_refused) lay_in_bricks(geometry, map);
        }
    vec_each(buffer, &program->buffers) {
        const Geometry *geometry = &geometries[(*buffer)->index];
        if (!geometry->is_refused)
            (*buffer)->bytes = (*buffer)->bytes / geometry->row_bytes * bricked_row_bytes(geometry);
    }
}

void ethosu_choose_layouts(Program *program) {
    find_lives(program);
    work_in_place(program);
    find_lives(program);
    choose_bricks(program);
    vec_each(buffer, &program->buffers) {
        (*buffer)->region = (*buffer)->is_exposed ? ETHOSU_REGION_ARENA : ethosu_sram_region(program->system);
    }
}

// SRAM

const int64_t *ethosu_live_bytes(Arena *arena, const Program *program) {
    Allocation *blocks = NEW_ARRAY(arena, Allocation, program->buffers.count);
    for (int i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        vec_each(held, &step->held) allocation_touch(arena, &blocks[(*held)->index], i, 0, (*held)->bytes);
        step_each_map(map, step) {
            if (map->buffer->data) continue;
            Box box = map_box(map, map->offset, (Part){0, map->size.height, 0, map->size.depth}, map->size.width);
            allocation_touch(arena, &blocks[map->buffer->index], i, box.base, box_end(&box));
        }
    }
    int count = 0;
    for (int i = 0; i < program->buffers.count; i++) {
        if (!blocks[i].extents.count || program->buffers.items[i]->region != ethosu_sram_region(program->system))
            continue;
        allocation_settle(arena, &blocks[i]);
        blocks[count++] = blocks[i];
    }
    return memory_use(arena, blocks, count, program->steps.count, ETHOSU_ALIGNMENT);
}

int64_t ethosu_peak_bytes(Arena *arena, const Program *program) {
    const int64_t *live = ethosu_live_bytes(arena, program);
    int64_t peak = 0;
    for (int i = 0; i < program->steps.count; i++) peak = MAX(peak, live[i]);
    return peak;
}
