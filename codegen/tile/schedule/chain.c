#include "codegen/tile/schedule/chain.h"

#include <math.h>

enum { LEAST_GAIN = 16 }; // in cycles, for which twice the commands are worth it

// A value that a tile of the chain holds.
typedef struct Lane {
    const TileStep *step;
    const TileStep *pool; // for the input of a pool, whose tile is the windows' span
    bool is_loaded, is_stored, is_table;
    int last_reader; // an index of a member
    int owner;       // the lane whose bytes it uses

    int64_t address, bytes;          // of the first copy
    int turn;                        // which copy is the current one
    int64_t origin[MAX_REGION_RANK]; // of the tile that a loaded lane holds
    Region tile;
} Lane;

typedef struct Member {
    const TileStep *step;
    int result, operands[2]; // lanes; -1 for a number
} Member;

typedef struct Chain {
    const Machine *machine;
    VEC(Member) members;
    VEC(Lane) lanes;
    Shape space;    // that all the members broadcast to
    uint32_t whole; // the axes that are reduced
    int order[MAX_REGION_RANK];
    int copies; // of each lane that is loaded or stored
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

static int add_lane(Arena *arena, Chain *chain, Lane lane) {
    lane.owner = chain->lanes.count;
    vec_push(arena, &chain->lanes, lane);
    return lane.owner;
}

static int operand_lane(Arena *arena, Chain *chain, const TileStep *step, int index) {
    const TileStep *operand = step->operands.items[index], *pool = step->kind == STEP_POOL ? step : NULL;
    if (chain_inlines(step, operand)) return -1;
    int found = chain->lanes.count - 1;
    while (found >= 0 && (chain->lanes.items[found].step != operand || chain->lanes.items[found].pool != pool)) found--;
    if (found < 0)
        found = add_lane(arena, chain, (Lane){operand, pool, true, .is_table = step->opcode == TILE_LOOKUP && index});
    chain->lanes.items[found].last_reader = chain->members.count;
    return found;
}

static bool covers(const Shape *outer, const Shape *inner) {
    for (int i = 0; i < outer->rank; i++)
        if (inner->dims[i] != 1 && inner->dims[i] != outer->dims[i]) return false;
    return true;
}

static bool add_member(Arena *arena, Chain *chain, const TileStep *step, bool is_stored) {
    bool reduces = step->kind == STEP_VECTOR && opcode_is_reduction(step->opcode);
    const Shape *shape = reduces ? &step->operands.items[0]->shape : &step->shape;
    if (chain->members.count > 0 && (shape->rank != chain->space.rank || step->kind == STEP_POOL)) return false;
    if (chain->members.count == 0 || covers(shape, &chain->space)) chain->space = *shape;
    if (!covers(&chain->space, shape)) return false;
    for (int i = 0; i < shape->rank; i++) chain->whole |= (uint32_t)(shape->dims[i] != step->shape.dims[i]) << i;

    Member member = {step, .operands = {-1, -1}};
    for (int i = 0; i < step->operands.count; i++) member.operands[i] = operand_lane(arena, chain, step, i);
    member.result = add_lane(arena, chain, (Lane){step, .is_stored = is_stored});
    if (step->opcode == TILE_COPY) chain->lanes.items[member.result].owner = member.operands[0];
    vec_push(arena, &chain->members, member);
    return true;
}

// A value that stays on the chip takes over the bytes of one like it that is no longer needed.
static void share_lanes(Chain *chain) {
    for (int i = 0; i < chain->members.count; i++) {
        Lane *lane = &chain->lanes.items[chain->members.items[i].result];
        for (Lane *other = chain->lanes.items; other < lane && !lane->is_stored; other++) {
            if (other->is_loaded || other->is_stored || other->owner != other - chain->lanes.items ||
                other->last_reader > i || !shape_equal(&other->step->shape, &lane->step->shape) ||
                scalar_bytes(other->step->scalar) != scalar_bytes(lane->step->scalar))
                continue;
            lane->owner = other->owner;
            other->last_reader = lane->last_reader;
            break;
        }
    }
}

static bool build_chain(Arena *arena, const Machine *machine, const TileSteps *members, Chain *chain) {
    *chain = (Chain){machine, .copies = 1};
    vec_each(step, members)
        if (!add_member(arena, chain, *step, chain_stores(members, *step))) return false;
    share_lanes(chain);
    return true;
}

// The part of a step that a tile of the chain's space covers.
static Shape part_of(const TileStep *step, const Shape *tile) {
    Shape shape = step->shape;
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = MIN(shape.dims[i], tile->dims[i]);
    return shape;
}

static Shape lane_shape(const Lane *lane, const Shape *tile) {
    if (lane->is_table) return lane->step->shape;
    Shape shape = part_of(lane->pool ? lane->pool : lane->step, tile);
    for (int i = 0; lane->pool && i < shape.rank; i++)
        shape.dims[i] = window_span(&lane->pool->windows[i], shape.dims[i]);
    return shape;
}

// Gives the lanes their addresses. False if they overflow the vector memory.
static bool place_lanes(Chain *chain, const Shape *tile) {
    int64_t end = 0, capacity = machine_memory(chain->machine, ROLE_VECTOR)->bytes;
    for (int i = 0; i < chain->lanes.count; i++) {
        Lane *lane = &chain->lanes.items[i];
        if (lane->owner != i) continue;
        Shape shape = lane_shape(lane, tile);
        if (!shape_fits(&shape, lane->step->scalar)) return false;
        lane->address = end;
        lane->bytes = round_up(shape_count(&shape) * scalar_bytes(lane->step->scalar), chain->machine->alignment);
        end += lane->bytes * ((lane->is_loaded || lane->is_stored) && !lane->is_table ? chain->copies : 1);
    }
    return end <= capacity;
}

static Shape least_tile(const Chain *chain) {
    Shape tile = chain->space;
    for (int i = 0; i < tile.rank; i++)
        if (!(chain->whole >> i & 1)) tile.dims[i] = 1;
    return tile;
}

bool chain_is_possible(Arena *scratch, const Machine *machine, const TileSteps *members) {
    ArenaMark mark = arena_mark(scratch);
    Chain chain;
    bool is_possible = build_chain(scratch, machine, members, &chain);
    Shape tile = least_tile(&chain);
    is_possible = is_possible && place_lanes(&chain, &tile);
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
        if (shape_count(tile) <= limit && place_lanes(chain, tile)) low = middle;
        else high = middle - 1;
    }
    int64_t longest = MIN(low * unit, length);
    tile->dims[axis] =
        most < length ? longest : MIN(round_up(ceil_div(length, ceil_div(length, longest)), unit), length);
}

// First each transfer gets whole bursts. Then the axes grow from the innermost out.
static Shape choose_tile(Chain *chain, int64_t limit) {
    Shape tile = least_tile(chain);
    vec_each(lane, &chain->lanes) {
        if ((!lane->is_loaded && !lane->is_stored) || lane->is_table || tile.rank == 0) continue;
        int order[MAX_REGION_RANK];
        region_order(&lane->step->home, order);
        int axis = order[tile.rank - 1];
        int64_t burst = ceil_div(chain->machine->burst_bytes, scalar_bytes(lane->step->scalar));
        grow_axis(chain, &tile, axis, MIN(burst, chain->space.dims[axis]), INT64_MAX);
    }
    for (int i = tile.rank - 1; i >= 0; i--)
        grow_axis(chain, &tile, chain->order[i], chain->space.dims[chain->order[i]], limit);
    return tile;
}

static void fill_region(Emitter *emitter, const Region *region, double value) {
    Shape shape = region_shape(region);
    emit_walks(emitter, (Command){TILE_CONVERT}, (Region[]){*region, region_immediate(region->scalar, value, &shape)});
}

// The value that changes nothing in a reduction.
static double neutral_value(Opcode opcode, Scalar scalar) {
    if (opcode == TILE_REDUCE_SUM) return 0;
    if (scalar_is_float(scalar)) return opcode == TILE_REDUCE_MAX ? -INFINITY : INFINITY;
    return (double)(opcode == TILE_REDUCE_MAX ? scalar_min(scalar) : scalar_max(scalar));
}

// Moves a lane on to its next copy, for a tile of that shape.
static void renew_lane(const Chain *chain, Lane *lane, const Shape *tile) {
    const Lane *owner = &chain->lanes.items[lane->owner];
    Shape shape = lane_shape(lane, tile);
    int memory = chain->machine->roles[ROLE_VECTOR];
    lane->tile = lane->is_table ? region_dense(memory, lane->step->scalar, &shape)
                                : region_ordered(memory, lane->step->scalar, &shape, chain->order);
    if ((lane->is_loaded || lane->is_stored) && !lane->is_table) lane->turn = (lane->turn + 1) % chain->copies;
    lane->tile.offset = owner->address + owner->turn * owner->bytes;
}

// Where a lane's tile starts in its step.
static void find_origin(const Lane *lane, const int64_t *at, int64_t *origin) {
    const TileStep *shaped = lane->pool ? lane->pool : lane->step;
    for (int i = 0; i < shaped->shape.rank; i++) {
        origin[i] = lane->is_table || shaped->shape.dims[i] == 1 ? 0 : at[i];
        if (lane->pool) origin[i] = origin[i] * lane->pool->windows[i].stride - lane->pool->windows[i].before;
    }
}

static void load_lane(Emitter *emitter, const Chain *chain, Lane *lane, const int64_t *at, const Shape *tile) {
    int64_t origin[MAX_REGION_RANK] = {0};
    find_origin(lane, at, origin);
    if (lane->tile.scalar != SCALAR_UNKNOWN && memcmp(origin, lane->origin, sizeof origin) == 0) return;
    memcpy(lane->origin, origin, sizeof origin);
    renew_lane(chain, lane, tile);

    Region from = lane->step->home, to = lane->tile;
    bool is_padded = false;
    for (int i = 0; i < to.rank; i++) {
        int64_t start = MAX(origin[i], 0),
                count = MAX(MIN(origin[i] + to.axes[i].length, from.axes[i].length) - start, 0);
        is_padded |= count < to.axes[i].length;
        region_slice(&from, i, start, count);
        region_slice(&to, i, start - origin[i], count);
    }
    if (is_padded) fill_region(emitter, &lane->tile, neutral_value(lane->pool->opcode, to.scalar));
    emit_transfer(emitter, &to, &from);
}

static void store_lane(Emitter *emitter, const Lane *lane, const int64_t *at) {
    int64_t origin[MAX_REGION_RANK];
    find_origin(lane, at, origin);
    Region to = lane->step->home;
    for (int i = 0; i < to.rank; i++) {
        // A value that the chain broadcasts is the same for every tile along that axis.
        if (origin[i] != at[i]) return;
        region_slice(&to, i, origin[i], lane->tile.axes[i].length);
    }
    emit_transfer(emitter, &to, &lane->tile);
}

// Gives both regions an axis for the taps of each window.
static void add_tap_axes(const TileStep *pool, Region *result, Region *source) {
    for (int i = 0; i < pool->shape.rank; i++) {
        const Sweep1d *window = &pool->windows[i];
        int64_t stride = source->axes[i].stride;
        source->axes[i] = (RegionAxis){result->axes[i].length, stride * window->stride};
        if (window->taps == 1) continue;
        source->axes[source->rank++] = (RegionAxis){window->taps, stride * window->dilation};
        region_insert(result, result->rank, window->taps);
    }
}

static void compute_member(Emitter *emitter, const Chain *chain, const Member *member) {
    const TileStep *step = member->step;
    Region regions[3] = {chain->lanes.items[member->result].tile};
    Shape shape = region_shape(&regions[0]);
    for (int i = 0; i < step->operands.count; i++) {
        const TileStep *operand = step->operands.items[i];
        const Lane *lane = member->operands[i] < 0 ? NULL : &chain->lanes.items[member->operands[i]];
        Region *region = &regions[i + 1];
        *region = lane ? lane->tile
                       : region_immediate(operand->scalar, scalar_load(operand->scalar, operand->data, 0), &shape);
        if (lane && lane->is_table) {
            region->rank = 0;
            while (region->rank < shape.rank) region_insert(region, 0, 1);
        }
        if (!opcode_is_reduction(step->opcode)) region_broadcast(region, &shape);
    }
    if (opcode_is_reduction(step->opcode)) {
        fill_region(emitter, &regions[0], neutral_value(step->opcode, step->scalar));
        shape = region_shape(&regions[1]);
        if (step->kind == STEP_POOL) add_tap_axes(step, &regions[0], &regions[1]);
        else region_broadcast(&regions[0], &shape);
    }
    emit_walks(emitter, (Command){step->opcode}, regions);
}

static void emit_tiles(Emitter *emitter, Chain *chain, const Shape *full) {
    place_lanes(chain, full);
    vec_each(lane, &chain->lanes) lane->tile = (Region){0};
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
        vec_each(lane, &chain->lanes)
            if (lane->is_loaded) load_lane(emitter, chain, lane, at, &tile);
        vec_each(member, &chain->members) {
            Lane *lane = &chain->lanes.items[member->result];
            renew_lane(chain, lane, &tile);
            if (member->step->opcode != TILE_COPY) compute_member(emitter, chain, member);
            if (lane->is_stored) store_lane(emitter, lane, at);
        }
    } while (shape_next(&grid, index));
}

// Tiles lie on the chip as the largest result does in the main memory.
static void choose_order(Chain *chain) {
    const TileStep *largest = NULL;
    vec_each(lane, &chain->lanes) {
        bool is_moved = (lane->is_loaded || lane->is_stored) && !lane->is_table;
        if (is_moved && (!largest || shape_count(&lane->step->shape) >= shape_count(&largest->shape)))
            largest = lane->step;
    }
    if (largest) region_order(&largest->home, chain->order);
}

static KernelReport report_chain(Arena *arena, const Chain *chain, const Shape *tile) {
    int64_t loaded = 0, stored = 0;
    vec_each(lane, &chain->lanes) {
        Region read = lane->step->home;
        for (int i = 0; lane->pool && i < read.rank; i++)
            read.axes[i].length =
                window_coverage(&lane->pool->windows[i], lane->pool->shape.dims[i], read.axes[i].length);
        if (lane->is_loaded) loaded += region_distinct_bytes(&read);
        if (lane->is_stored) stored += region_distinct_bytes(&lane->step->home);
    }
    int count = chain->members.count;
    const char *work = chain->members.items[0].step->opcode == TILE_COPY
                           ? "copy"
                           : format(arena, "%d vector step%s", count, plural(count));
    return (KernelReport){format(arena, "%s, tile %s", work, shape_text(arena, tile)),
                          .roofline_cycles =
                              MAX(path_cycles(machine_path(chain->machine, ROLE_MAIN, ROLE_VECTOR), loaded),
                                  path_cycles(machine_path(chain->machine, ROLE_VECTOR, ROLE_MAIN), stored)),
                          .compulsory_bytes = loaded + stored};
}

KernelReport emit_chain(Context *ctx, Emitter *emitter, const TileSteps *members) {
    Arena *scratch = arena_create(ctx);
    Chain chain;
    build_chain(scratch, emitter->machine, members, &chain);
    choose_order(&chain);
    Shape tile = least_tile(&chain);
    chain.copies = 2;
    if (!place_lanes(&chain, &tile)) chain.copies = 1;

    // Smaller tiles overlap better and pay more fixed cycles, so halve them for as long as that helps.
    Shape best = tile = choose_tile(&chain, INT64_MAX);
    for (int64_t fastest = INT64_MAX;; tile = choose_tile(&chain, (shape_count(&tile) + 1) / 2)) {
        ArenaMark mark = arena_mark(scratch);
        Emitter trial = {scratch, emitter->machine};
        emit_tiles(&trial, &chain, &tile);
        int64_t cycles = emitter_cycles(&trial);
        arena_rewind(scratch, mark);
        if (cycles >= fastest) break;
        fastest = cycles - MAX(cycles / 100, LEAST_GAIN);
        best = tile;
    }
    emit_tiles(emitter, &chain, &best);
    KernelReport report = report_chain(ctx->arena, &chain, &best);
    arena_destroy(scratch);
    return report;
}
