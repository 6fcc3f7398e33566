// Plans and emits a cascade.
//
// The last kernel is cut into equal stripes. Going backwards, each kernel computes what the next one's stripe reads. A
// link on the chip holds one stripe, so rows that two stripes read are computed twice. A link in the main memory holds
// the whole value, and each row is computed once.
//
// The kernels take turns in rounds. Where a link joins the two engines, its reader runs one stripe behind its writer,
// so that both have work. Such a link on the chip needs two copies: one is written while the other is read.
#include "codegen/tile/schedule/cascade.h"

// These are judgements, and affect only speed.
enum {
    WORKING_SHARE = 8, // beside its weights, a kernel claims this fraction of a memory, and the links leave as much
    FINALISTS = 3,     // the tilings that are timed for each product
};

static bool is_on_chip(const TileCascade *cascade, int link) {
    return link >= 0 && link < cascade->count - 1 && cascade->links[link].memory != cascade->machine->roles[ROLE_MAIN];
}

// Whether a kernel writes to the main memory, and so must compute all of its result, whatever the next kernel reads.
static bool writes_main_memory(const TileCascade *cascade, int index) {
    const TileSteps *steps = cascade->kernels[index].steps;
    if (!is_on_chip(cascade, index)) return true;
    vec_each(step, steps)
        if (*step != cascade->links[index].written && chain_stores(steps, *step)) return true;
    return false;
}

bool cascade_is_closed(const TileCascade *cascade) {
    for (int i = 0; i < cascade->count - 1; i++)
        if (writes_main_memory(cascade, i)) return false;
    return true;
}

bool cascade_follow_axis(TileCascade *cascade, int axis) {
    int last = cascade->count - 1;
    if (axis != NO_AXIS && stripe_axis_length(&cascade->kernels[last], axis) == 0) return false;
    cascade->axes[last] = axis;
    for (int i = last - 1; i >= 0; i--) {
        if (!link_follow_axis(&cascade->links[i], &cascade->kernels[i], &cascade->kernels[i + 1], &axis)) return false;
        cascade->axes[i] = axis;
    }
    return true;
}

// A cascade that is not cut counts as one index long.
static int64_t axis_length(const TileCascade *cascade, int index) {
    return cascade->axes[index] == NO_AXIS ? 1 : stripe_axis_length(&cascade->kernels[index], cascade->axes[index]);
}

static IndexRange range_between(int64_t start, int64_t end) {
    return (IndexRange){.start = start, .count = MAX(end - start, 0)};
}

// Works out the ranges of kernel `index` from those of the next.
static void find_ranges(TileCascade *cascade, int index) {
    const Sweep1d *window = &cascade->links[index].window;
    int64_t length = axis_length(cascade, index), done = 0;
    bool must_cover = writes_main_memory(cascade, index);
    for (int64_t stripe = 0; stripe < cascade->stripes; stripe++) {
        IndexRange next = cascade->ranges[stripe][index + 1];
        int64_t start = done, end = done;
        if (next.count > 0) {
            // A stripe that reads only padding still gets a row, so that its link has a layout.
            int64_t first = window_place(window, next.start, 0);
            start = clamp(first, 0, length - 1);
            end = clamp(first + window_span(window, next.count), start + 1, length);
        }
        if (must_cover) start = is_on_chip(cascade, index) ? MIN(start, done) : done;
        if (must_cover && stripe == cascade->stripes - 1) end = length;
        cascade->ranges[stripe][index] = range_between(start, end);
        done = MAX(done, end);
    }
}

static int64_t longest_stripe(const TileCascade *cascade, int index) {
    int64_t longest = 0;
    for (int64_t stripe = 1; stripe < cascade->stripes; stripe++)
        if (cascade->ranges[stripe][index].count > cascade->ranges[longest][index].count) longest = stripe;
    return longest;
}

// How many stripes the reader of a link runs behind its writer.
static int link_lag(const TileCascade *cascade, int link) {
    return kernel_is_product(cascade->kernels[link].steps) != kernel_is_product(cascade->kernels[link + 1].steps);
}

static int link_copies(const TileCascade *cascade, int link) {
    return cascade->stripes_per_core > 1 ? 1 + link_lag(cascade, link) : 1;
}

// Puts the links on the chip at the start of their memories, and leaves the rest in `room`.
static bool place_links(Arena *arena, TileCascade *cascade, ChipSpace *room) {
    cascade->buffers = NEW_ARRAY(arena, Area, cascade->count);
    for (int i = 0; i < cascade->count; i++) {
        if (!is_on_chip(cascade, i)) continue;
        int memory = cascade->links[i].memory;
        int64_t bytes =
            link_bytes(cascade->machine, &cascade->links[i], cascade->ranges[longest_stripe(cascade, i)][i].count);
        cascade->buffers[i] = (Area){.address = room->begin[memory], .bytes = bytes};
        room->begin[memory] += bytes * link_copies(cascade, i);
        if (room->begin[memory] > room->end[memory] - room->end[memory] / WORKING_SHARE) return false;
    }
    return true;
}

// How much of a memory a kernel would like for itself, in proportion to the others.
static int64_t claim_on(const Machine *machine, const TileSteps *steps, int memory) {
    int64_t bytes = machine->memories.items[memory].bytes, working = bytes / WORKING_SHARE + 1;
    if (!kernel_is_product(steps)) return memory == machine->roles[ROLE_VECTOR] ? working : 0;
    if (memory != machine->roles[ROLE_STAGE]) return 0;
    return working + MIN(region_distinct_bytes(&steps->items[0]->operands.items[PRODUCT_B]->home), bytes);
}

// Gives each kernel its own part of the stage or the vector memory, where it keeps its weights from stripe to stripe.
// What is left of the other memories is for the matrix engine's tiles, and all the products use that in turn.
static void share_memory(const TileCascade *cascade, const ChipSpace *room, int memory, ChipSpace *spaces) {
    const Machine *machine = cascade->machine;
    bool holds_tiles = false, has_product = false;
    for (Role role = ROLE_LEFT; role < ROLE_COUNT; role++)
        holds_tiles |= role != ROLE_VECTOR && machine->roles[role] == memory && memory != machine->roles[ROLE_STAGE];
    int64_t claims[LONGEST_CASCADE], total = 0;
    for (int i = 0; i < cascade->count; i++) {
        total += claims[i] = claim_on(machine, cascade->kernels[i].steps, memory);
        has_product |= kernel_is_product(cascade->kernels[i].steps);
    }
    if (holds_tiles && has_product) total += machine->memories.items[memory].bytes / WORKING_SHARE + 1;

    int64_t at = room->begin[memory], end = room->end[memory], bytes = end - at;
    for (int i = 0; i < cascade->count; i++) {
        if (claims[i] == 0) continue;
        spaces[i].begin[memory] = at;
        spaces[i].end[memory] = at += bytes * claims[i] / total;
    }
    for (int i = 0; i < cascade->count; i++) {
        if (claims[i] > 0) continue;
        spaces[i].begin[memory] = at;
        spaces[i].end[memory] = end;
    }
}

// Gives the links on both sides of a kernel their homes for a stripe. `copies` gets the buffers that those lie in.
static bool enter_stripe(const TileCascade *cascade, int index, int64_t stripe, Area copies[2]) {
    for (int side = 0; side < 2; side++) {
        int link = index - 1 + side;
        if (link < 0 || link == cascade->count - 1) continue;
        IndexRange range = cascade->ranges[stripe][link];
        copies[side] = cascade->buffers[link];
        copies[side].address += stripe % link_copies(cascade, link) * copies[side].bytes;
        if (!link_set_homes(cascade->machine, &cascade->links[link], &copies[side], range)) return false;
    }
    return true;
}

static void leave_stripe(const TileCascade *cascade) {
    for (int i = 0; i < cascade->count - 1; i++) link_restore_homes(&cascade->links[i]);
}

// The share of a product for the stripe that has been entered.
static Gemm product_stripe(const TileCascade *cascade, int index, int64_t stripe, const ChipSpace *space) {
    const TileStep *step = cascade->kernels[index].steps->items[0];
    Gemm gemm = gemm_of(cascade->machine, step);
    gemm.space = *space;
    if (is_on_chip(cascade, index - 1))
        gemm.resident_rows = link_resident_rows(&cascade->links[index - 1], cascade->ranges[stripe][index - 1]);
    if (cascade->axes[index] != NO_AXIS)
        gemm_narrow_to_stripe(&gemm, step, cascade->axes[index], cascade->ranges[stripe][index]);
    return gemm;
}

// A product keeps all its weights in the stage if it can, since the next stripe needs them again.
static bool tile_product(Arena *arena, TileCascade *cascade, int index, int64_t stripe, const ChipSpace *space) {
    Gemm gemm = product_stripe(cascade, index, stripe, space);
    ProductSchedule trial = product_on_one_core(&gemm), *best = &cascade->kernels[index].product;
    *best = trial;
    Tiling holding_weights = {.sizes = {[SIZE_N1] = round_up(gemm.n, cascade->machine->matrix.columns)}};
    if (cascade->stripes_per_core > 1) search_tilings(arena, trial, &holding_weights, FINALISTS, best);
    if (best->cycles == INT64_MAX) search_tilings(arena, trial, &(Tiling){0}, FINALISTS, best);
    return best->cycles < INT64_MAX;
}

static bool tile_chain(Arena *arena, TileCascade *cascade, int index, int64_t stripe, const ChipSpace *space) {
    KernelSchedule *kernel = &cascade->kernels[index];
    int vector = cascade->machine->roles[ROLE_VECTOR];
    kernel->chain = chain_of(arena, cascade->machine, kernel->steps);
    kernel->chain.begin = space->begin[vector];
    kernel->chain.end = space->end[vector];
    if (cascade->axes[index] != NO_AXIS)
        chain_narrow(&kernel->chain, cascade->axes[index], cascade->ranges[stripe][index]);
    return choose_chain_tiling(arena, &kernel->chain, 1) < INT64_MAX;
}

bool cascade_plan(Arena *arena, TileCascade *cascade, int64_t length) {
    const Machine *machine = cascade->machine;
    int last = cascade->count - 1;
    int64_t whole = axis_length(cascade, last);
    cascade->stripes = ceil_div(whole, length);
    cascade->stripes_per_core = ceil_div(cascade->stripes, machine->cores.count);
    cascade->ranges = arena_alloc(arena, (size_t)cascade->stripes, sizeof *cascade->ranges);
    for (int64_t stripe = 0; stripe < cascade->stripes; stripe++)
        cascade->ranges[stripe][last] = range_between(stripe * length, MIN((stripe + 1) * length, whole));
    for (int i = last - 1; i >= 0; i--) find_ranges(cascade, i);

    ChipSpace room = whole_chip(machine), spaces[LONGEST_CASCADE] = {0};
    bool fits = place_links(arena, cascade, &room);
    for (int memory = 0; fits && memory < machine->memories.count; memory++)
        share_memory(cascade, &room, memory, spaces);
    for (int i = 0; fits && i < cascade->count; i++) {
        Area copies[2];
        int64_t stripe = longest_stripe(cascade, i);
        fits = enter_stripe(cascade, i, stripe, copies) &&
               (kernel_is_product(cascade->kernels[i].steps) ? tile_product : tile_chain)(arena, cascade, i, stripe,
                                                                                          &spaces[i]);
        leave_stripe(cascade);
    }
    return fits;
}

static bool emit_stripe(Emitter *emitter, TileCascade *cascade, int index, int64_t stripe, RingCaches *caches) {
    KernelSchedule *kernel = &cascade->kernels[index];
    IndexRange range = cascade->ranges[stripe][index];
    if (range.count == 0) return true;
    Area copies[2];
    bool has_homes = enter_stripe(cascade, index, stripe, copies);
    if (has_homes && kernel_is_product(kernel->steps)) {
        Gemm gemm = product_stripe(cascade, index, stripe, &kernel->product.gemm.space);
        emit_gemm(emitter, &gemm, &kernel->product.plan, caches);
    } else if (has_homes) {
        if (cascade->axes[index] != NO_AXIS) chain_narrow(&kernel->chain, cascade->axes[index], range);
        emit_chain_stripe(emitter, &kernel->chain);
    }
    leave_stripe(cascade);
    return has_homes;
}

// Emits the stripes from `first` up to `end` on the emitter's core.
static bool emit_rounds(Emitter *emitter, TileCascade *cascade, int64_t first, int64_t end) {
    RingCaches *caches[LONGEST_CASCADE] = {0};
    for (int i = 0; i < cascade->count; i++) {
        KernelSchedule *kernel = &cascade->kernels[i];
        if (kernel_is_product(kernel->steps)) caches[i] = ring_caches_new(emitter->arena, &kernel->product.plan);
        else chain_start_core(&kernel->chain);
    }
    for (int64_t round = first; round < end + cascade->count - 1; round++) {
        int64_t stripe = round;
        for (int i = 0; i < cascade->count; i++) {
            if (i > 0) stripe -= link_lag(cascade, i - 1);
            if (stripe >= first && stripe < end && !emit_stripe(emitter, cascade, i, stripe, caches[i])) return false;
        }
    }
    return true;
}

bool emit_cascade(Emitter *emitter, TileCascade *cascade) {
    ASSERT(cascade->machine->cores.count == 1 || cascade_is_closed(cascade));
    for (int64_t first = 0; first < cascade->stripes; first += cascade->stripes_per_core) {
        emitter->core = (int)(first / cascade->stripes_per_core);
        if (!emit_rounds(emitter, cascade, first, MIN(first + cascade->stripes_per_core, cascade->stripes)))
            return false;
    }
    return true;
}

void report_cascade(const TileCascade *cascade, KernelReport *report) {
    for (int i = 0; i < cascade->count; i++) {
        Area copies[2];
        enter_stripe(cascade, i, longest_stripe(cascade, i), copies);
        report_kernel(cascade->machine, &cascade->kernels[i], report);
        leave_stripe(cascade);
    }
}
