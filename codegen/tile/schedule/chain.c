// Tiles and emits a chain of vector steps.
//
// All the members of a chain broadcast to one iteration space, which is cut into tiles. For each tile, the chain loads
// its inputs, runs every member, and stores the values that something outside it reads. Each value has a buffer in the
// vector memory, and those that are loaded or stored have two if there is room, so that transfers overlap the
// computing. An axis that a member reduces is never cut.
#include "codegen/tile/schedule/chain.h"

#include <math.h>

// Halving the tiles doubles the commands, so it must save at least this many cycles, and this share of them. Both are
// judgements, which keep streams short where the gain is within the error of the timing model.
enum { LEAST_GAIN_CYCLES = 16, LEAST_GAIN_DIVISOR = 100 };

// A value that a tile of the chain holds.
typedef struct TileBuffer {
    const TileStep *step;
    const TileStep *pool; // for the input of a pool, whose tile is the windows' span
    bool is_loaded, is_stored, is_table;
    int last_reader; // the index of the last member that reads it
    int owner;       // the buffer whose bytes it uses

    int64_t address, bytes;          // the place and size of the first copy
    int turn;                        // which copy is the current one
    int64_t origin[MAX_REGION_RANK]; // where the tile that was loaded last starts
    Region tile;
} TileBuffer;

typedef struct Member {
    const TileStep *step;
    int result, operands[2]; // buffers; -1 for a number
} Member;

typedef struct Chain {
    const Machine *machine;
    VEC(Member) members;
    VEC(TileBuffer) buffers;
    Shape space;                // the shape that all the members broadcast to
    uint32_t reduced_axes;      // a bit for each
    int order[MAX_REGION_RANK]; // the axes of a tile on the chip, outermost first
    int copies;                 // 2 if the buffers that are loaded or stored are doubled, else 1
} Chain;

bool chain_stores(const TileSteps *members, const TileStep *member) {
    int inside = 0;
    vec_each(other, members)
        vec_each(operand, &(*other)->operands) inside += *operand == member;
    return member->uses > inside;
}

bool chain_inlines(const TileStep *member, const TileStep *operand) {
    return member->kind == STEP_VECTOR && member->opcode != TILE_COPY && member->opcode != TILE_LOOKUP &&
           operand->kind == STEP_CONSTANT && shape_count(&operand->shape) == 1;
}

static int add_buffer(Arena *arena, Chain *chain, TileBuffer buffer) {
    buffer.owner = chain->buffers.count;
    vec_push(arena, &chain->buffers, buffer);
    return buffer.owner;
}

// Whether two steps read a value in the same tiles. NULL stands for a step that is no pool.
static bool reads_alike(const TileStep *a, const TileStep *b) {
    if (a == b) return true;
    return a && b && step_is_tap(a) && step_is_tap(b) && shape_equal(&a->shape, &b->shape) &&
           memcmp(a->windows, b->windows, sizeof a->windows) == 0;
}

static int operand_buffer(Arena *arena, Chain *chain, const TileStep *step, int index) {
    const TileStep *operand = step->operands.items[index], *pool = step->kind == STEP_POOL && index == 0 ? step : NULL;
    if (chain_inlines(step, operand)) return -1;
    int found = chain->buffers.count - 1;
    while (found >= 0 &&
           (chain->buffers.items[found].step != operand || !reads_alike(chain->buffers.items[found].pool, pool)))
        found--;
    if (found < 0)
        found = add_buffer(
            arena, chain,
            (TileBuffer){
                .step = operand, .pool = pool, .is_loaded = true, .is_table = step->opcode == TILE_LOOKUP && index});
    chain->buffers.items[found].last_reader = chain->members.count;
    return found;
}

static bool covers(const Shape *outer, const Shape *inner) {
    for (int i = 0; i < outer->rank; i++)
        if (inner->dims[i] != 1 && inner->dims[i] != outer->dims[i]) return false;
    return true;
}

// Adds a step to the chain. Returns false if its shape and the chain's space do not nest. A pool reads more than its
// own tile, so it must come first, or be a further tap of the windows that the first member reads.
static bool add_member(Arena *arena, Chain *chain, const TileStep *step, bool is_stored) {
    bool reduces = step->kind == STEP_VECTOR && opcode_is_reduction(step->opcode);
    const Shape *shape = reduces ? &step->operands.items[0]->shape : &step->shape;
    if (chain->members.count > 0) {
        const TileStep *first = chain->members.items[0].step;
        bool is_further_tap = reads_alike(first, step) && first->operands.items[0] == step->operands.items[0];
        if (shape->rank != chain->space.rank || (step->kind == STEP_POOL && !is_further_tap)) return false;
    }
    if (chain->members.count == 0 || covers(shape, &chain->space)) chain->space = *shape;
    if (!covers(&chain->space, shape)) return false;
    for (int i = 0; i < shape->rank; i++) chain->reduced_axes |= (uint32_t)(shape->dims[i] != step->shape.dims[i]) << i;

    Member member = {.step = step, .operands = {-1, -1}};
    for (int i = 0; i < step->operands.count; i++) member.operands[i] = operand_buffer(arena, chain, step, i);
    member.result = add_buffer(arena, chain, (TileBuffer){.step = step, .is_stored = is_stored});
    if (step->opcode == TILE_COPY) chain->buffers.items[member.result].owner = member.operands[0];
    vec_push(arena, &chain->members, member);
    return true;
}

// A value that stays on the chip takes over the bytes of one like it that is no longer needed.
static void share_buffers(Chain *chain) {
    for (int i = 0; i < chain->members.count; i++) {
        TileBuffer *buffer = &chain->buffers.items[chain->members.items[i].result];
        for (TileBuffer *other = chain->buffers.items; other < buffer && !buffer->is_stored; other++) {
            if (other->is_loaded || other->is_stored || other->owner != other - chain->buffers.items ||
                other->last_reader > i || !shape_equal(&other->step->shape, &buffer->step->shape) ||
                scalar_bytes(other->step->scalar) != scalar_bytes(buffer->step->scalar))
                continue;
            buffer->owner = other->owner;
            other->last_reader = buffer->last_reader;
            break;
        }
    }
}

static bool build_chain(Arena *arena, const Machine *machine, const TileSteps *members, Chain *chain) {
    *chain = (Chain){.machine = machine, .copies = 1};
    vec_each(step, members)
        if (!add_member(arena, chain, *step, chain_stores(members, *step))) return false;
    share_buffers(chain);
    return true;
}

// The part of a step that a tile of the chain's space covers.
static Shape part_of(const TileStep *step, const Shape *tile) {
    Shape shape = step->shape;
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = MIN(shape.dims[i], tile->dims[i]);
    return shape;
}

static Shape buffer_shape(const TileBuffer *buffer, const Shape *tile) {
    if (buffer->is_table) return buffer->step->shape;
    Shape shape = part_of(buffer->pool ? buffer->pool : buffer->step, tile);
    for (int i = 0; buffer->pool && i < shape.rank; i++)
        shape.dims[i] = window_span(&buffer->pool->windows[i], shape.dims[i]);
    return shape;
}

// Gives the buffers their addresses. False if they overflow the vector memory.
static bool place_buffers(Chain *chain, const Shape *tile) {
    int64_t end = 0, capacity = machine_memory(chain->machine, ROLE_VECTOR)->bytes;
    for (int i = 0; i < chain->buffers.count; i++) {
        TileBuffer *buffer = &chain->buffers.items[i];
        if (buffer->owner != i) continue;
        Shape shape = buffer_shape(buffer, tile);
        if (!shape_fits(&shape, buffer->step->scalar)) return false;
        buffer->address = end;
        buffer->bytes = round_up(shape_count(&shape) * scalar_bytes(buffer->step->scalar), chain->machine->alignment);
        end += buffer->bytes * ((buffer->is_loaded || buffer->is_stored) && !buffer->is_table ? chain->copies : 1);
    }
    return end <= capacity;
}

static Shape least_tile(const Chain *chain) {
    Shape tile = chain->space;
    for (int i = 0; i < tile.rank; i++)
        if (!(chain->reduced_axes >> i & 1)) tile.dims[i] = 1;
    return tile;
}

bool chain_is_possible(Arena *scratch, const Machine *machine, const TileSteps *members) {
    if (machine->roles[ROLE_VECTOR] == MEMORY_ABSENT) return false;
    ArenaMark mark = arena_mark(scratch);
    Chain chain;
    bool is_possible = build_chain(scratch, machine, members, &chain);
    Shape tile = least_tile(&chain);
    is_possible = is_possible && place_buffers(&chain, &tile);
    arena_rewind(scratch, mark);
    return is_possible;
}

// Lengthens one axis by multiples of its present length, up to `most`, while the tile fits and has at most `limit`
// elements. The tiles along that axis are then evened out.
static void grow_axis(Chain *chain, Shape *tile, int axis, int64_t most, int64_t limit) {
    int64_t unit = tile->dims[axis], length = chain->space.dims[axis], low = 1, high = ceil_div(most, unit);
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        tile->dims[axis] = MIN(middle * unit, length);
        if (shape_count(tile) <= limit && place_buffers(chain, tile)) low = middle;
        else high = middle - 1;
    }
    int64_t longest = MIN(low * unit, length);
    tile->dims[axis] =
        most < length ? longest : MIN(round_up(ceil_div(length, ceil_div(length, longest)), unit), length);
}

// First each transfer gets whole bursts. Then the axes grow from the innermost out.
static Shape choose_tile(Chain *chain, int64_t limit) {
    Shape tile = least_tile(chain);
    vec_each(buffer, &chain->buffers) {
        if ((!buffer->is_loaded && !buffer->is_stored) || buffer->is_table || tile.rank == 0) continue;
        int order[MAX_REGION_RANK];
        region_order(&buffer->step->home, order);
        int axis = order[tile.rank - 1];
        int64_t burst = ceil_div(chain->machine->burst_bytes, scalar_bytes(buffer->step->scalar));
        grow_axis(chain, &tile, axis, MIN(burst, chain->space.dims[axis]), INT64_MAX);
    }
    for (int i = tile.rank - 1; i >= 0; i--)
        grow_axis(chain, &tile, chain->order[i], chain->space.dims[chain->order[i]], limit);
    return tile;
}

static void fill_region(Emitter *emitter, const Region *region, double value) {
    Shape shape = region_shape(region);
    emit_walks(emitter, (Command){.opcode = TILE_CONVERT},
               (Region[]){*region, region_immediate(region->scalar, value, &shape)});
}

// The value that changes nothing in a reduction. For a tap, it is the zero that a convolution pads with.
static double neutral_value(Opcode opcode, Scalar scalar) {
    if (opcode == TILE_REDUCE_SUM || !opcode_is_reduction(opcode)) return 0;
    if (scalar_is_float(scalar)) return opcode == TILE_REDUCE_MAX ? -INFINITY : INFINITY;
    return (double)(opcode == TILE_REDUCE_MAX ? scalar_min(scalar) : scalar_max(scalar));
}

// Moves a buffer on to its next copy, for a tile of that shape.
static void advance_buffer(const Chain *chain, TileBuffer *buffer, const Shape *tile) {
    const TileBuffer *owner = &chain->buffers.items[buffer->owner];
    Shape shape = buffer_shape(buffer, tile);
    int memory = chain->machine->roles[ROLE_VECTOR];
    buffer->tile = buffer->is_table ? region_dense(memory, buffer->step->scalar, &shape)
                                    : region_ordered(memory, buffer->step->scalar, &shape, chain->order);
    if ((buffer->is_loaded || buffer->is_stored) && !buffer->is_table)
        buffer->turn = (buffer->turn + 1) % chain->copies;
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

static void load_buffer(Emitter *emitter, const Chain *chain, TileBuffer *buffer, const int64_t *at,
                        const Shape *tile) {
    int64_t origin[MAX_REGION_RANK] = {0};
    find_origin(buffer, at, origin);
    if (buffer->tile.scalar != SCALAR_UNKNOWN && memcmp(origin, buffer->origin, sizeof origin) == 0) return;
    memcpy(buffer->origin, origin, sizeof origin);
    advance_buffer(chain, buffer, tile);

    Region from = buffer->step->home, to = buffer->tile;
    bool is_padded = false;
    for (int i = 0; i < to.rank; i++) {
        int64_t start = MAX(origin[i], 0),
                count = MAX(MIN(origin[i] + to.axes[i].length, from.axes[i].length) - start, 0);
        is_padded |= count < to.axes[i].length;
        region_slice(&from, i, start, count);
        region_slice(&to, i, start - origin[i], count);
    }
    ASSERT(!is_padded || buffer->pool);
    if (is_padded) fill_region(emitter, &buffer->tile, neutral_value(buffer->pool->opcode, to.scalar));
    emit_transfer(emitter, &to, &from);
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

static void compute_member(Emitter *emitter, const Chain *chain, const Member *member) {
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

// Emits the whole chain, with tiles of the shape `full`. Those at the far edges are smaller.
static void emit_tiles(Emitter *emitter, Chain *chain, const Shape *full) {
    place_buffers(chain, full);
    vec_each(buffer, &chain->buffers) buffer->tile = (Region){0};
    Shape grid = {full->rank};
    for (int i = 0; i < grid.rank; i++)
        grid.dims[i] = ceil_div(chain->space.dims[chain->order[i]], full->dims[chain->order[i]]);
    int64_t index[MAX_RANK] = {0}, at[MAX_REGION_RANK];
    do {
        Shape tile = *full;
        for (int i = 0; i < grid.rank; i++) {
            int axis = chain->order[i];
            at[axis] = index[i] * full->dims[axis];
            tile.dims[axis] = MIN(full->dims[axis], chain->space.dims[axis] - at[axis]);
        }
        vec_each(buffer, &chain->buffers)
            if (buffer->is_loaded) load_buffer(emitter, chain, buffer, at, &tile);
        vec_each(member, &chain->members) {
            TileBuffer *buffer = &chain->buffers.items[member->result];
            advance_buffer(chain, buffer, &tile);
            if (member->step->opcode != TILE_COPY) compute_member(emitter, chain, member);
            if (buffer->is_stored) store_buffer(emitter, buffer, at);
        }
    } while (shape_next(&grid, index));
}

// Tiles lie on the chip as the largest result does in the main memory.
static void choose_order(Chain *chain) {
    const TileStep *largest = NULL;
    vec_each(buffer, &chain->buffers) {
        bool is_moved = (buffer->is_loaded || buffer->is_stored) && !buffer->is_table;
        if (is_moved && (!largest || shape_count(&buffer->step->shape) >= shape_count(&largest->shape)))
            largest = buffer->step;
    }
    if (largest) region_order(&largest->home, chain->order);
}

static KernelReport report_chain(Arena *arena, const Chain *chain, const Shape *tile) {
    int64_t loaded = 0, stored = 0, macs = 0;
    vec_each(member, &chain->members) macs += member->step->macs;
    vec_each(buffer, &chain->buffers) {
        Region read = buffer->step->home;
        for (int i = 0; buffer->pool && i < read.rank; i++)
            read.axes[i].length =
                window_coverage(&buffer->pool->windows[i], buffer->pool->shape.dims[i], read.axes[i].length);
        if (buffer->is_loaded) loaded += region_distinct_bytes(&read);
        if (buffer->is_stored) stored += region_distinct_bytes(&buffer->step->home);
    }
    int count = chain->members.count;
    const char *work = chain->members.items[0].step->opcode == TILE_COPY
                           ? "copy"
                           : format(arena, "%d vector step%s", count, plural(count));
    return (KernelReport){.schedule = format(arena, "%s, tile %s", work, shape_text(arena, tile)),
                          .macs = macs,
                          .roofline_cycles =
                              MAX(path_cycles(machine_path(chain->machine, ROLE_MAIN, ROLE_VECTOR), loaded),
                                  path_cycles(machine_path(chain->machine, ROLE_VECTOR, ROLE_MAIN), stored)),
                          .compulsory_bytes = loaded + stored};
}

KernelReport emit_chain(Context *ctx, Emitter *emitter, const TileSteps *members) {
    Arena *scratch = arena_create(ctx);
    Chain chain;
    bool is_possible = build_chain(scratch, emitter->machine, members, &chain);
    ASSERT(is_possible);
    choose_order(&chain);
    Shape tile = least_tile(&chain);
    chain.copies = 2;
    if (!place_buffers(&chain, &tile)) chain.copies = 1;

    // Smaller tiles overlap better and pay more fixed cycles, so halve them for as long as that helps.
    Shape best = tile = choose_tile(&chain, INT64_MAX);
    for (int64_t fastest = INT64_MAX;; tile = choose_tile(&chain, (shape_count(&tile) + 1) / 2)) {
        ArenaMark mark = arena_mark(scratch);
        Emitter trial = {.arena = scratch, .machine = emitter->machine};
        emit_tiles(&trial, &chain, &tile);
        int64_t cycles = emitter_cycles(&trial);
        arena_rewind(scratch, mark);
        if (cycles >= fastest) break;
        fastest = cycles - MAX(cycles / LEAST_GAIN_DIVISOR, LEAST_GAIN_CYCLES);
        best = tile;
    }
    emit_tiles(emitter, &chain, &best);
    KernelReport report = report_chain(ctx->arena, &chain, &best);
    arena_destroy(scratch);
    return report;
}
