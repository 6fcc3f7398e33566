// Builds a chain of vector steps, and lays out its buffers.
//
// All the members of a chain broadcast to one iteration space, which is cut into tiles. For each tile, the chain loads
// its inputs, runs every member, and stores the values that something outside it reads. Each value has a buffer in the
// vector memory, and those that are loaded or stored have two if there is room, so that transfers overlap the
// computing. An axis that a member reduces is never cut.
#include "codegen/tile/schedule/chain.h"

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
    buffer.is_resident =
        buffer.step->has_home && buffer.step->home.memory == chain->machine->roles[ROLE_VECTOR] && !buffer.pool;
    vec_push(arena, &chain->buffers, buffer);
    return buffer.owner;
}

// Whether two steps read a value in the same tiles. NULL stands for a step that is no pool.
static bool reads_alike(const TileStep *a, const TileStep *b) {
    if (a == b) return true;
    return a && b && step_is_tap(a) && step_is_tap(b) && shape_equal(&a->shape, &b->shape) &&
           a->pad_value == b->pad_value && memcmp(a->windows, b->windows, sizeof a->windows) == 0;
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

    ChainStep member = {.step = step, .operands = {-1, -1}};
    for (int i = 0; i < step->operands.count; i++) member.operands[i] = operand_buffer(arena, chain, step, i);
    member.result = add_buffer(arena, chain, (TileBuffer){.step = step, .is_stored = is_stored});
    chain->buffers.items[member.result].last_reader = chain->members.count;
    vec_push(arena, &chain->members, member);
    return true;
}

// Whether the result of member `index` can take over the bytes of `other`. Unless the chain works in place, the buffers
// that are loaded or stored keep their own, so that their transfers overlap more.
static bool can_take_over(const Chain *chain, int index, const TileBuffer *result, const TileBuffer *other) {
    bool is_moved = result->is_stored || other->is_loaded || other->is_stored;
    if (other->owner != other - chain->buffers.items || other->busy_until > index ||
        !shape_equal(&other->step->shape, &result->step->shape))
        return false;
    int64_t needed = scalar_bytes(result->step->scalar), held = scalar_bytes(other->step->scalar);
    if (!chain->tiling.is_in_place) return !is_moved && needed == held;
    if (result->is_resident || other->is_resident || other->pool || other->is_table) return false;
    // A command may write over its own operand only element for element.
    return needed == held || (needed < held && other->busy_until < index);
}

void chain_share_buffers(Chain *chain, bool is_in_place) {
    chain->tiling.is_in_place = is_in_place;
    TileBuffer *buffers = chain->buffers.items;
    for (int i = 0; i < chain->buffers.count; i++) {
        buffers[i].owner = i;
        buffers[i].busy_until = buffers[i].last_reader;
        buffers[i].is_overwritten = false;
    }
    for (int i = 0; i < chain->members.count; i++) {
        const ChainStep *member = &chain->members.items[i];
        TileBuffer *result = &buffers[member->result], *other = buffers;
        if (member->step->opcode == TILE_COPY) {
            result->owner = member->operands[0];
            continue;
        }
        while (other < result && !can_take_over(chain, i, result, other)) other++;
        if (other == result) continue;
        result->owner = other->owner;
        other->busy_until = result->last_reader;
        other->is_overwritten = true;
    }
}

static bool build_chain(Arena *arena, const Machine *machine, const TileSteps *members, Chain *chain) {
    *chain = (Chain){.machine = machine, .end = machine_memory(machine, ROLE_VECTOR)->bytes, .tiling = {.copies = 1}};
    vec_each(step, members)
        if (!add_member(arena, chain, *step, chain_stores(members, *step))) return false;
    // Rows to reduce must fit whole, and more of them do in place.
    chain_share_buffers(chain, chain->reduced_axes != 0);
    return true;
}

Chain chain_of(Arena *arena, const Machine *machine, const TileSteps *members) {
    Chain chain;
    bool is_possible = build_chain(arena, machine, members, &chain);
    ASSERT(is_possible);
    return chain;
}

void chain_narrow(Chain *chain, int axis, IndexRange range) {
    ASSERT(range.count > 0 && !(chain->reduced_axes >> axis & 1));
    chain->first[axis] = range.start;
    chain->space.dims[axis] = range.count;
}

// The part of a step that a tile of the chain's space covers.
static Shape part_of(const TileStep *step, const Shape *tile) {
    Shape shape = step->shape;
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = MIN(shape.dims[i], tile->dims[i]);
    return shape;
}

Shape chain_buffer_shape(const TileBuffer *buffer, const Shape *tile) {
    if (buffer->is_table) return buffer->step->shape;
    Shape shape = part_of(buffer->pool ? buffer->pool : buffer->step, tile);
    for (int i = 0; buffer->pool && i < shape.rank; i++)
        shape.dims[i] = window_span(&buffer->pool->windows[i], shape.dims[i]);
    return shape;
}

bool chain_place_buffers(Chain *chain, const Shape *tile) {
    int64_t end = round_up(chain->begin, chain->machine->alignment);
    for (int i = 0; i < chain->buffers.count; i++) {
        TileBuffer *buffer = &chain->buffers.items[i];
        if (buffer->owner != i || buffer->is_resident) continue;
        Shape shape = chain_buffer_shape(buffer, tile);
        if (!shape_fits(&shape, buffer->step->scalar)) return false;
        buffer->address = end;
        buffer->bytes = round_up(shape_count(&shape) * scalar_bytes(buffer->step->scalar), chain->machine->alignment);
        end +=
            buffer->bytes * ((buffer->is_loaded || buffer->is_stored) && !buffer->is_table ? chain->tiling.copies : 1);
    }
    return end <= chain->end;
}

Shape chain_least_tile(const Chain *chain) {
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
    Shape tile = chain_least_tile(&chain);
    is_possible = is_possible && chain_place_buffers(&chain, &tile);
    arena_rewind(scratch, mark);
    return is_possible;
}

void report_chain(const Chain *chain, KernelReport *report) {
    const Machine *machine = chain->machine;
    int vector = machine->roles[ROLE_VECTOR];
    vec_each(member, &chain->members) report->macs += member->step->macs;
    vec_each(buffer, &chain->buffers) {
        Region read = buffer->step->home;
        if ((!buffer->is_loaded && !buffer->is_stored) || read.memory != machine->roles[ROLE_MAIN]) continue;
        for (int i = 0; buffer->pool && i < read.rank; i++)
            read.axes[i].length =
                window_coverage(&buffer->pool->windows[i], buffer->pool->shape.dims[i], read.axes[i].length);
        (buffer->is_loaded ? report->loaded_bytes : report->stored_bytes)[vector] += region_distinct_bytes(&read);
    }
}

const char *chain_text(Arena *arena, const Chain *chain) {
    int count = chain->members.count;
    const char *work = chain->members.items[0].step->opcode == TILE_COPY
                           ? "copy"
                           : format(arena, "%d vector step%s", count, plural(count));
    return format(arena, "%s, tile %s", work, shape_text(arena, &chain->tiling.tile));
}
