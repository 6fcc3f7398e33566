// Searches for the fastest tile of a chain.
//
// A tile grows along one axis after another until it fills the vector memory, or has a given number of elements.
// Smaller tiles overlap better and give more cores work, but pay more fixed cycles. So the search times the largest
// tile, and halves it for as long as that helps.
#include "codegen/tile/schedule/chain.h"

// Halving the tiles doubles the commands, so it must save at least this many cycles, and this share of them. Both are
// judgements, which keep streams short where the gain is within the error of the timing model.
enum { LEAST_GAIN_CYCLES = 16, LEAST_GAIN_DIVISOR = 100 };

// Lengthens one axis by multiples of its present length, up to `most`, while the tile fits and has at most `limit`
// elements. The tiles along that axis are then evened out.
static void grow_axis(Chain *chain, Shape *tile, int axis, int64_t most, int64_t limit) {
    int64_t unit = tile->dims[axis], length = chain->space.dims[axis], low = 1, high = ceil_div(most, unit);
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        tile->dims[axis] = MIN(middle * unit, length);
        if (shape_count(tile) <= limit && chain_place_buffers(chain, tile)) low = middle;
        else high = middle - 1;
    }
    int64_t longest = MIN(low * unit, length);
    tile->dims[axis] =
        most < length ? longest : MIN(round_up(ceil_div(length, ceil_div(length, longest)), unit), length);
}

// First each transfer gets whole bursts. Then the axes grow from the innermost loop out.
static Shape choose_tile(Chain *chain, int64_t limit) {
    Shape tile = chain_least_tile(chain);
    vec_each(buffer, &chain->buffers) {
        if ((!buffer->is_loaded && !buffer->is_stored) || buffer->is_table || tile.rank == 0) continue;
        int order[MAX_REGION_RANK];
        region_order(&buffer->step->home, order);
        int axis = order[tile.rank - 1];
        int64_t burst = ceil_div(chain->machine->burst_bytes, scalar_bytes(buffer->step->scalar));
        grow_axis(chain, &tile, axis, MIN(burst, chain->space.dims[axis]), INT64_MAX);
    }
    for (int i = tile.rank - 1; i >= 0; i--)
        grow_axis(chain, &tile, chain->tiling.loops[i], chain->space.dims[chain->tiling.loops[i]], limit);
    return tile;
}

// Tiles lie on the chip as the largest value that is loaded or stored does in its home.
static void choose_layout(Chain *chain) {
    const TileStep *largest = NULL;
    vec_each(buffer, &chain->buffers) {
        bool is_moved = (buffer->is_loaded || buffer->is_stored) && !buffer->is_table;
        if (is_moved && (!largest || shape_count(&buffer->step->shape) >= shape_count(&largest->shape)))
            largest = buffer->step;
    }
    if (largest) region_order(&largest->home, chain->tiling.layout);
}

// Moves the axes along which a pool's windows overlap to the inside of the loops. A tile then grows along those first,
// so that less of what it loads is halo. Returns whether that changed anything.
static bool put_windows_innermost(Chain *chain) {
    const TileStep *pool = chain->members.items[0].step;
    if (pool->kind != STEP_POOL) return false;
    ChainTiling *tiling = &chain->tiling;
    int count = 0;
    for (int overlaps = 0; overlaps < 2; overlaps++) {
        for (int i = 0; i < chain->space.rank; i++) {
            const Sweep1d *window = &pool->windows[tiling->layout[i]];
            if ((window_span(window, 1) > window->stride) == overlaps) tiling->loops[count++] = tiling->layout[i];
        }
    }
    return memcmp(tiling->loops, tiling->layout, sizeof tiling->loops) != 0;
}

// Whether the chain starts with a pool that reads outside its input.
static bool is_padded(const Chain *chain) {
    const TileStep *pool = chain->members.items[0].step;
    for (int i = 0; pool->kind == STEP_POOL && i < pool->shape.rank; i++)
        if (pool->windows[i].before > 0 ||
            window_span(&pool->windows[i], pool->shape.dims[i]) > pool->operands.items[0]->shape.dims[i])
            return true;
    return false;
}

typedef struct TimedTiling {
    ChainTiling tiling;
    int64_t cycles;
} TimedTiling;

// Times the tile of at most `limit` elements, and then ever smaller ones.
static void search_downwards(Arena *scratch, Chain *chain, int64_t limit, TimedTiling *best) {
    for (int64_t to_beat = INT64_MAX;; limit = (shape_count(&chain->tiling.tile) + 1) / 2) {
        chain->tiling.tile = choose_tile(chain, limit);
        ArenaMark mark = arena_mark(scratch);
        Emitter trial = {.arena = scratch, .machine = chain->machine};
        emit_chain(&trial, chain);
        int64_t cycles = emitter_cycles(&trial);
        arena_rewind(scratch, mark);
        if (cycles >= to_beat) return;
        to_beat = cycles - MAX(cycles / LEAST_GAIN_DIVISOR, LEAST_GAIN_CYCLES);
        if (cycles < best->cycles) *best = (TimedTiling){.tiling = chain->tiling, .cycles = cycles};
    }
}

// Searches with the buffers shared in one of the two ways.
static void search_tiles(Arena *scratch, Chain *chain, int cores, bool is_in_place, TimedTiling *best) {
    ChainTiling *tiling = &chain->tiling;
    *tiling = (ChainTiling){.tile = chain_least_tile(chain), .copies = 2, .cores = cores};
    chain_share_buffers(chain, is_in_place);
    if (!chain_place_buffers(chain, &tiling->tile)) tiling->copies = 1;
    if (!chain_place_buffers(chain, &tiling->tile)) return;
    choose_layout(chain);
    memcpy(tiling->loops, tiling->layout, sizeof tiling->loops);

    int64_t share = ceil_div(shape_count(&chain->space), cores);
    search_downwards(scratch, chain, share, best);
    if (is_padded(chain)) {
        // One fill takes fewer commands than one for each border, but the load then waits for the tile before.
        tiling->fills_first = true;
        search_downwards(scratch, chain, share, best);
        tiling->fills_first = best->tiling.fills_first;
    }
    if (put_windows_innermost(chain)) search_downwards(scratch, chain, share, best);
}

int64_t choose_chain_tiling(Arena *scratch, Chain *chain, int cores) {
    TimedTiling best = {.cycles = INT64_MAX};
    search_tiles(scratch, chain, cores, false, &best);
    if (chain->reduced_axes) search_tiles(scratch, chain, cores, true, &best);
    chain->tiling = best.tiling;
    chain_share_buffers(chain, best.tiling.is_in_place);
    return best.cycles;
}
