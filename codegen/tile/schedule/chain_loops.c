// Emits the loops of a tiled chain: for each tile its loads, its vector commands and its stores.
#include <math.h>

#include "codegen/tile/schedule/chain.h"

static void fill_region(Emitter *emitter, const Region *region, double value) {
    Shape shape = region_shape(region);
    emit_walks(emitter, (Command){.opcode = TILE_CONVERT},
               (Region[]){*region, region_immediate(region->scalar, value, &shape)});
}

// The value that changes nothing in a reduction.
static double neutral_value(Opcode opcode, Scalar scalar) {
    if (opcode == TILE_REDUCE_SUM) return 0;
    if (scalar_is_float(scalar)) return opcode == TILE_REDUCE_MAX ? -INFINITY : INFINITY;
    return (double)(opcode == TILE_REDUCE_MAX ? scalar_min(scalar) : scalar_max(scalar));
}

// Moves a buffer on to its next copy, for a tile of that shape.
static void advance_buffer(const Chain *chain, TileBuffer *buffer, const Shape *tile) {
    const TileBuffer *owner = &chain->buffers.items[buffer->owner];
    Shape shape = chain_buffer_shape(buffer, tile);
    int memory = chain->machine->roles[ROLE_VECTOR];
    buffer->tile = buffer->is_table ? region_dense(memory, buffer->step->scalar, &shape)
                                    : region_ordered(memory, buffer->step->scalar, &shape, chain->tiling.layout);
    if ((buffer->is_loaded || buffer->is_stored) && !buffer->is_table)
        buffer->turn = (buffer->turn + 1) % chain->tiling.copies;
    buffer->tile.offset = owner->address + owner->turn * owner->bytes;
}

// Where a buffer's tile starts in its step.
static void find_origin(const TileBuffer *buffer, const int64_t *at, int64_t *origin) {
    const TileStep *shaped = buffer->pool ? buffer->pool : buffer->step;
    for (int i = 0; i < shaped->shape.rank; i++) {
        origin[i] = buffer->is_table || shaped->shape.dims[i] == 1 ? 0 : at[i];
        if (buffer->pool) origin[i] = origin[i] * buffer->pool->windows[i].stride - buffer->pool->windows[i].before;
    }
}

static void find_resident_tile(TileBuffer *buffer, const int64_t *at, const Shape *tile) {
    Shape shape = chain_buffer_shape(buffer, tile);
    find_origin(buffer, at, buffer->origin);
    buffer->tile = buffer->step->home;
    for (int i = 0; i < shape.rank; i++) region_slice(&buffer->tile, i, buffer->origin[i], shape.dims[i]);
}

static double padding_of(const TileBuffer *buffer) {
    const TileStep *pool = buffer->pool;
    return step_is_tap(pool) ? pool->pad_value : neutral_value(pool->opcode, buffer->step->scalar);
}

// Fills the part of a pool's tile that lies outside its input: the slabs before and after `inside` along each axis.
static void fill_borders(Emitter *emitter, const TileBuffer *buffer, const IndexRange *inside) {
    Region rest = buffer->tile;
    for (int axis = 0; axis < rest.rank; axis++) {
        int64_t end = inside[axis].start + inside[axis].count;
        const IndexRange slabs[2] = {{.start = 0, .count = inside[axis].start},
                                     {.start = end, .count = rest.axes[axis].length - end}};
        for (int side = 0; side < 2; side++) {
            if (slabs[side].count == 0) continue;
            Region slab = rest;
            region_slice(&slab, axis, slabs[side].start, slabs[side].count);
            fill_region(emitter, &slab, padding_of(buffer));
        }
        if (inside[axis].count == 0) return;
        region_slice(&rest, axis, inside[axis].start, inside[axis].count);
    }
}

static void load_buffer(Emitter *emitter, const Chain *chain, TileBuffer *buffer, const int64_t *at,
                        const Shape *tile) {
    int64_t origin[MAX_REGION_RANK] = {0};
    find_origin(buffer, at, origin);
    Shape shape = chain_buffer_shape(buffer, tile), held = region_shape(&buffer->tile);
    if (buffer->tile.scalar != SCALAR_UNKNOWN && !buffer->is_overwritten &&
        memcmp(origin, buffer->origin, sizeof origin) == 0 && shape_equal(&shape, &held))
        return;
    memcpy(buffer->origin, origin, sizeof origin);
    advance_buffer(chain, buffer, tile);

    Region from = buffer->step->home, to = buffer->tile;
    IndexRange inside[MAX_REGION_RANK];
    bool is_padded = false;
    for (int i = 0; i < to.rank; i++) {
        int64_t start = clamp(-origin[i], 0, shape.dims[i]),
                end = clamp(from.axes[i].length - origin[i], start, shape.dims[i]);
        inside[i] = (IndexRange){.start = start, .count = end - start};
        is_padded |= inside[i].count < shape.dims[i];
        region_slice(&from, i, MAX(origin[i], 0), inside[i].count);
        region_slice(&to, i, start, inside[i].count);
    }
    ASSERT(!is_padded || buffer->pool);
    if (is_padded && chain->tiling.fills_first) fill_region(emitter, &buffer->tile, padding_of(buffer));
    if (from.memory == to.memory) emit_walks(emitter, (Command){.opcode = TILE_CONVERT}, (Region[]){to, from});
    else emit_transfer(emitter, &to, &from);
    if (is_padded && !chain->tiling.fills_first) fill_borders(emitter, buffer, inside);
}

static void store_buffer(Emitter *emitter, const TileBuffer *buffer, const int64_t *at) {
    int64_t origin[MAX_REGION_RANK];
    find_origin(buffer, at, origin);
    Region to = buffer->step->home;
    for (int i = 0; i < to.rank; i++) {
        // A value that the chain broadcasts is the same for every tile along that axis.
        if (origin[i] != at[i]) return;
        region_slice(&to, i, origin[i], buffer->tile.axes[i].length);
    }
    emit_transfer(emitter, &to, &buffer->tile);
}

// Gives both regions an axis for the taps of each window.
static void add_tap_axes(const TileStep *pool, Region *result, Region *source) {
    for (int i = 0; i < pool->shape.rank; i++) {
        const Sweep1d *window = &pool->windows[i];
        int64_t stride = source->axes[i].stride;
        source->axes[i] = (RegionAxis){.length = result->axes[i].length, .stride = stride * window->stride};
        if (window->taps == 1) continue;
        source->axes[source->rank++] = (RegionAxis){.length = window->taps, .stride = stride * window->dilation};
        region_insert(result, result->rank, window->taps);
    }
}

// Narrows the span of a tile's windows to one tap of each.
static void select_tap(const TileStep *pool, const Shape *tile, Region *source) {
    for (int i = 0; i < tile->rank; i++) {
        const Sweep1d *window = &pool->windows[i];
        region_slice(source, i, pool->tap[i] * window->dilation, (tile->dims[i] - 1) * window->stride + 1);
        region_subsample(source, i, window->stride);
    }
}

static void compute_member(Emitter *emitter, const Chain *chain, const ChainStep *member) {
    const TileStep *step = member->step;
    Region regions[3] = {chain->buffers.items[member->result].tile};
    Shape shape = region_shape(&regions[0]);
    for (int i = 0; i < step->operands.count; i++) {
        const TileStep *operand = step->operands.items[i];
        const TileBuffer *buffer = member->operands[i] < 0 ? NULL : &chain->buffers.items[member->operands[i]];
        Region *region = &regions[i + 1];
        *region = buffer ? buffer->tile
                         : region_immediate(operand->scalar, scalar_load(operand->scalar, operand->data, 0), &shape);
        if (buffer && buffer->is_table) {
            region->rank = 0;
            while (region->rank < shape.rank) region_insert(region, 0, 1);
        }
        if (i == 0 && step_is_tap(step)) select_tap(step, &shape, region);
        if (!opcode_is_reduction(step->opcode)) region_broadcast(region, &shape);
    }
    if (opcode_is_reduction(step->opcode)) {
        fill_region(emitter, &regions[0], neutral_value(step->opcode, step->scalar));
        shape = region_shape(&regions[1]);
        if (step->kind == STEP_POOL) add_tap_axes(step, &regions[0], &regions[1]);
        else region_broadcast(&regions[0], &shape);
    }
    emit_walks(emitter, (Command){.opcode = step->opcode}, regions);
}

// How many tiles lie along each of the loops.
static Shape tile_grid(const Chain *chain) {
    const ChainTiling *tiling = &chain->tiling;
    Shape grid = {.rank = chain->space.rank};
    for (int i = 0; i < grid.rank; i++)
        grid.dims[i] = ceil_div(chain->space.dims[tiling->loops[i]], tiling->tile.dims[tiling->loops[i]]);
    return grid;
}

// Emits the tile at `index` of the grid. Those at the far edges are smaller.
static void emit_tile(Emitter *emitter, Chain *chain, const int64_t *index) {
    Shape tile = chain->tiling.tile;
    int64_t at[MAX_REGION_RANK] = {0};
    for (int i = 0; i < tile.rank; i++) {
        int axis = chain->tiling.loops[i];
        int64_t skipped = index[i] * tile.dims[axis];
        at[axis] = chain->first[axis] + skipped;
        tile.dims[axis] = MIN(tile.dims[axis], chain->space.dims[axis] - skipped);
    }
    vec_each(buffer, &chain->buffers) {
        if (buffer->is_resident) find_resident_tile(buffer, at, &tile);
        else if (buffer->is_loaded) load_buffer(emitter, chain, buffer, at, &tile);
    }
    vec_each(member, &chain->members) {
        TileBuffer *buffer = &chain->buffers.items[member->result];
        if (!buffer->is_resident) advance_buffer(chain, buffer, &tile);
        if (member->step->opcode != TILE_COPY) compute_member(emitter, chain, member);
        if (buffer->is_stored && !buffer->is_resident) store_buffer(emitter, buffer, at);
    }
}

void chain_start_core(Chain *chain) {
    bool fits = chain_place_buffers(chain, &chain->tiling.tile);
    ASSERT(fits);
    vec_each(buffer, &chain->buffers) buffer->tile = (Region){0};
}

void emit_chain_stripe(Emitter *emitter, Chain *chain) {
    Shape grid = tile_grid(chain);
    int64_t index[MAX_RANK] = {0};
    do emit_tile(emitter, chain, index);
    while (shape_next(&grid, index));
}

int chain_core_count(const Chain *chain) {
    Shape grid = tile_grid(chain);
    return (int)ceil_div(shape_count(&grid), ceil_div(shape_count(&grid), chain->tiling.cores));
}

// Each core takes tiles that follow one another, since those share most of what is broadcast.
void emit_chain(Emitter *emitter, Chain *chain) {
    Shape grid = tile_grid(chain);
    int64_t index[MAX_RANK] = {0}, number = 0, per_core = ceil_div(shape_count(&grid), chain->tiling.cores);
    do {
        emitter->core = (int)(number / per_core);
        if (number++ % per_core == 0) chain_start_core(chain);
        emit_tile(emitter, chain, index);
    } while (shape_next(&grid, index));
}
