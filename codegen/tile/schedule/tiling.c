// Searches for the fastest tiling of a product.
//
// The search has two stages. First it lists the likely tile shapes, panel depths, loop orders and amounts held in the
// stage, and gives each combination that fits an estimate in closed form. Then it emits the best few, times them on the
// pipe model, and keeps the fastest. The number of finalists is fixed, so the search takes time in proportion to the
// stream.
//
// The limits and weights in this file are judgements that trade compile time against cycles, and none comes from a
// chip. tests/bench/bench_tile.py measures the result against the roofline.
#include "codegen/tile/schedule/tiling.h"

#include <math.h>

#include "codegen/tile/machine/timing.h"
#include "codegen/tile/schedule/pins.h"
#include "codegen/tile/schedule/ranges.h"

enum {
    MAX_CHOICES = 24,  // the values that are tried for one size
    MAX_MULTIPLE = 64, // a tile has at most this many fractals on a side, and a block this many tiles
    MAX_FINALISTS = 8,
};

// A finalist is timed only if its estimate is below this multiple of the best estimate.
static const double finalist_margin = 1.5;
// An estimate counts this share of the work of the pipes other than the busiest.
static const double unhidden_share = 1.0 / 32;

// Of the finalists with more matmul commands than this, only the one with the best estimate is timed.
enum { LONGEST_TRIAL = 50000 };

typedef struct TileSizes {
    int64_t items[MAX_CHOICES];
    int count;
} TileSizes;

typedef struct Candidate {
    GemmPlan plan;
    double estimate;
} Candidate;

typedef struct Search {
    const Gemm *gemm;
    Tiling pinned;
    Candidate finalists[MAX_FINALISTS]; // the best first
    int count, capacity;
} Search;

// The cycles that each pipe is busy for.
typedef struct PipeLoad {
    double busy[MAX_PIPES];
} PipeLoad;

// Charges a path's pipe for moving `bytes` in so many commands, and returns the cycles. Each command rounds up to a
// whole cycle, which is half a cycle on average.
static double transfer(PipeLoad *load, const Path *path, double bytes, double commands) {
    double cycles = bytes / path->bytes_per_cycle + commands * ((double)path->latency + 0.5);
    load->busy[path->pipe] += cycles;
    return cycles;
}

static const Path *store_path(const Gemm *gemm) {
    return &gemm->machine->paths[gemm->machine->roles[ROLE_SUMS]][gemm->out.memory];
}

// The number of matmul commands that sum one tile of the result.
static double steps_per_tile(const Gemm *gemm, const int64_t *sizes) {
    int64_t panel = MIN(sizes[SIZE_KA], sizes[SIZE_KB]), panels = gemm->k / panel;
    int64_t steps = panels * ceil_div(panel, sizes[SIZE_K]) + ceil_div(gemm->k % panel, sizes[SIZE_K]);
    return (double)(gemm->windows[0].taps * steps);
}

static double matmul_count(const Gemm *gemm, const GemmPlan *plan) {
    const int64_t *sizes = plan->tiling.sizes;
    int64_t tiles = shape_count(&gemm->batches) * ceil_div(gemm->m, sizes[SIZE_M]) * ceil_div(gemm->n, sizes[SIZE_N]);
    return (double)tiles * steps_per_tile(gemm, sizes);
}

// Estimates the cycles for `tiles` tiles of the result, for which `strips` strips of each operand are loaded. A strip
// is one tile's rows with all of K. The pipes run side by side, so the busiest one sets the time.
static double phase_cycles(const Gemm *gemm, const GemmPlan *plan, double tiles, const double strips[2]) {
    const Machine *machine = gemm->machine;
    const int64_t *sizes = plan->tiling.sizes, lengths[2] = {gemm->m, gemm->n};
    double rows[2], fractals[2], taps = (double)gemm->windows[0].taps, feeding = 0, loading = 0;
    double steps = steps_per_tile(gemm, sizes);
    PipeLoad load = {0};
    for (int side = 0; side < 2; side++) {
        int64_t tile = sizes[side ? SIZE_N : SIZE_M], length = lengths[side],
                depth = MIN(sizes[SIZE_KA + side], gemm->k);
        double count = (double)ceil_div(length, tile);
        rows[side] = (double)length / count;
        fractals[side] = (double)ceil_div(length, fractal_rows(machine, side)) / count;
        double bytes = fractals[side] * taps * (double)fractal_bytes(machine, side, gemm->scalar, 1, gemm->k);
        feeding += transfer(&load, machine_path(machine, ROLE_STAGE, ROLE_LEFT + side), tiles * bytes, tiles * steps);
        if (side == PRODUCT_A && gemm_is_resident(gemm)) continue;
        double panels = strips[side] * taps * (double)gemm->k / (double)depth;
        bytes = (double)gemm_panel_bytes(gemm, &plan->tiling, side) * rows[side] / (double)MIN(tile, length);
        double cycles = transfer(&load, machine_path(machine, ROLE_MAIN, ROLE_STAGE), panels * bytes, panels);
        if (plan->rings[RING_PANELS + side].slots == 1) loading += cycles;
    }
    double per_tile = fractals[0] * fractals[1] * (double)matrix_cycles(machine, gemm->scalar, 1, gemm->k, 1);
    double multiplying = tiles * (taps * per_tile + steps * (double)machine->matrix.fixed_cycles);
    double stores =
        tiles * (plan->tiling.splits_k ? 2 * (double)ceil_div(gemm->k, MIN(sizes[SIZE_KA], sizes[SIZE_KB])) : 1);
    double storing =
        transfer(&load, store_path(gemm), stores * rows[0] * rows[1] * scalar_bytes(gemm->out.scalar), stores);

    // Behind a single buffer, a pipe and the engine take turns.
    if (plan->rings[RING_TILES].slots == 1 || plan->rings[RING_TILES + 1].slots == 1) multiplying += feeding;
    if (plan->rings[RING_SUMS].slots == 1) multiplying = fmax(multiplying, feeding) + storing;
    load.busy[machine->matrix.pipe] += multiplying + loading;
    double longest = 0, total = 0;
    for (int pipe = 0; pipe < machine->pipes.count; pipe++) {
        longest = fmax(longest, load.busy[pipe]);
        total += load.busy[pipe];
    }
    // Pipes never overlap perfectly, and this also breaks ties towards less traffic.
    return longest + (total - longest) * unhidden_share;
}

// Estimates the cycles of a whole product. The first block loads all that the stage goes on to hold, so it is timed
// apart from the rest. To both are added the ramps: the first load and the last store, which nothing overlaps.
static double estimate_cycles(const Gemm *gemm, const GemmPlan *plan) {
    const Machine *machine = gemm->machine;
    const int64_t *sizes = plan->tiling.sizes, steps[2] = {sizes[SIZE_M], sizes[SIZE_N]}, *held = &sizes[SIZE_M1];
    const int64_t lengths[2] = {gemm->m, gemm->n};
    int outer = plan->tiling.order == ORDER_N_OUTER, inner = 1 - outer;
    int64_t sharing = gemm_batches_per_block(gemm, &plan->tiling);
    double counts[2] = {(double)(sharing * ceil_div(gemm->m, steps[0])), (double)ceil_div(gemm->n, steps[1])};
    double block = fmin((double)ceil_div(MAX(held[outer], 1), steps[outer]), counts[outer]), first[2], rest[2];
    double others = counts[outer] - block, batches = (double)shape_count(&gemm->batches) / (double)sharing;
    first[outer] = block * (held[outer] ? 1 : counts[inner]);
    rest[outer] = first[outer] / block * others;
    first[inner] = counts[inner] * (held[inner] ? 1 : block);
    rest[inner] = held[inner] >= lengths[inner] && sharing == 1
                      ? 0
                      : counts[inner] * (held[inner] ? ceil(others / block) : others);
    for (int side = 0; side < 2; side++) {
        bool stays = side == PRODUCT_B && gemm_is_convolution(gemm) && held[side] >= lengths[side];
        rest[side] += (first[side] + rest[side]) * (stays ? (double)gemm->batches.dims[0] - 1 : batches - 1);
    }
    double first_tiles = block * counts[inner];
    int64_t panels = gemm_panel_bytes(gemm, &plan->tiling, 0) + gemm_panel_bytes(gemm, &plan->tiling, 1);
    int64_t m = MIN(steps[0], gemm->m), n = MIN(steps[1], gemm->n);
    int64_t ramps = path_cycles(machine_path(machine, ROLE_MAIN, ROLE_STAGE), panels) +
                    2 * matrix_cycles(machine, gemm->scalar, m, MIN(sizes[SIZE_K], gemm->k), n) +
                    path_cycles(store_path(gemm), m * n * scalar_bytes(gemm->out.scalar));
    return (double)ramps + phase_cycles(gemm, plan, first_tiles, first) +
           phase_cycles(gemm, plan, batches * counts[0] * counts[1] - first_tiles, rest);
}

// Finalists differ in the shape of their tiles, unless that is pinned, since an estimate errs alike for one shape.
static bool compete_for_place(const Search *search, const Tiling *a, const Tiling *b) {
    bool has_shape = search->pinned.sizes[SIZE_M] && search->pinned.sizes[SIZE_N];
    return a->sizes[SIZE_M] == b->sizes[SIZE_M] && a->sizes[SIZE_N] == b->sizes[SIZE_N] && a->order == b->order &&
           (!has_shape || memcmp(a->sizes, b->sizes, sizeof a->sizes) == 0);
}

// Enters a tiling among the finalists if its estimate earns it a place. Returns false if the tiling does not fit.
static bool consider(Search *search, const Tiling *tiling) {
    Candidate candidate;
    if (!gemm_plan(search->gemm, tiling, &candidate.plan)) return false;
    candidate.estimate = estimate_cycles(search->gemm, &candidate.plan);
    int at = 0;
    while (at < search->count && !compete_for_place(search, &search->finalists[at].plan.tiling, tiling)) at++;
    if (at == search->capacity) at--;
    if (at < search->count && search->finalists[at].estimate <= candidate.estimate) return true;
    search->count = MAX(search->count, at + 1);
    for (; at > 0 && search->finalists[at - 1].estimate > candidate.estimate; at--)
        search->finalists[at] = search->finalists[at - 1];
    search->finalists[at] = candidate;
    return true;
}

static void add_choice(TileSizes *choices, int64_t pinned, int64_t value) {
    if (pinned) value = pinned;
    for (int i = 0; i < choices->count; i++)
        if (choices->items[i] == value) return;
    if (choices->count < MAX_CHOICES) choices->items[choices->count++] = value;
}

// The size, of at most `most`, that cuts `length` into the fewest and most equal parts.
static int64_t evened(int64_t length, int64_t most, int64_t unit) {
    return round_up(ceil_div(length, ceil_div(length, MAX(most / unit, 1) * unit)), unit);
}

// Tries ever larger blocks of the outer operand, against the ways to hold the inner one.
static void choose_held_blocks(Search *search, Tiling tiling, int outer) {
    const int64_t lengths[2] = {search->gemm->m, search->gemm->n},
                  steps[2] = {tiling.sizes[SIZE_M], tiling.sizes[SIZE_N]};
    const int64_t *pinned = &search->pinned.sizes[SIZE_M1];
    int inner = 1 - outer;
    TileSizes blocks = {0}, others = {0};
    add_choice(&blocks, pinned[outer], 0);
    for (int64_t strips = 1; strips <= MAX_MULTIPLE; strips += (strips + 1) / 2)
        add_choice(&blocks, pinned[outer], evened(lengths[outer], strips * steps[outer], steps[outer]));
    add_choice(&others, pinned[inner], 0);
    add_choice(&others, pinned[inner], steps[inner]);
    add_choice(&others, pinned[inner], round_up(lengths[inner], steps[inner]));
    tiling.order = outer ? ORDER_N_OUTER : ORDER_M_OUTER;
    vec_each(other, &others) {
        tiling.sizes[SIZE_M1 + inner] = *other;
        vec_each(block, &blocks) {
            tiling.sizes[SIZE_M1 + outer] = *block;
            if (!consider(search, &tiling)) break;
        }
    }
}

// The deepest step that leaves room for two tiles of each operand.
static int64_t deepest_step(const Gemm *gemm, int64_t m, int64_t n) {
    const Machine *machine = gemm->machine;
    int64_t room[MAX_MEMORIES], per_unit[MAX_MEMORIES] = {0}, units = INT32_MAX;
    for (int i = 0; i < machine->memories.count; i++) room[i] = gemm->space.end[i] - gemm->space.begin[i];
    room[machine->roles[ROLE_SUMS]] -= 2 * sums_bytes(machine, m, n);
    per_unit[machine->roles[ROLE_LEFT]] += 2 * fractal_bytes(machine, false, gemm->scalar, m, gemm->k_unit);
    per_unit[machine->roles[ROLE_RIGHT]] += 2 * fractal_bytes(machine, true, gemm->scalar, n, gemm->k_unit);
    for (int i = 0; i < machine->memories.count; i++)
        if (per_unit[i]) units = MIN(units, room[i] / per_unit[i]);
    return MAX(MIN(units, gemm_deepest_encodable(gemm) / gemm->k_unit), 1) * gemm->k_unit;
}

static void choose_depths(Search *search, int64_t m, int64_t n) {
    const Gemm *gemm = search->gemm;
    const int64_t *pinned = search->pinned.sizes;
    int64_t deepest = MIN(deepest_step(gemm, MIN(m, gemm->m), MIN(n, gemm->n)), round_up(gemm->k, gemm->k_unit));
    if (pinned[SIZE_K]) deepest = pinned[SIZE_K];
    TileSizes panels = {0};
    for (int64_t depth = 2 * deepest; depth >= deepest / 4 && depth > 0; depth /= 2)
        add_choice(&panels, pinned[SIZE_KA],
                   pinned[SIZE_K] ? round_up(round_up(depth, deepest), gemm->ka_unit)
                                  : evened(gemm->k, depth, gemm->ka_unit));
    vec_each(ka, &panels) {
        int64_t k = pinned[SIZE_K] ? deepest : evened(*ka, deepest, gemm->k_unit);
        // Weights that are gathered come in whole bursts only with all their taps.
        bool is_shallow = *ka % k == 0 && *ka > 2 * k && !gemm->gathers_weights;
        int64_t kb = pinned[SIZE_KB] ? pinned[SIZE_KB] : is_shallow ? k : *ka;
        Tiling tiling = {.sizes = {m, k, n, *ka, kb}, .splits_k = search->pinned.splits_k};
        for (int outer = 0; outer < 2; outer++)
            if (search->pinned.order != (outer ? ORDER_M_OUTER : ORDER_N_OUTER))
                choose_held_blocks(search, tiling, outer);
    }
}

// The tile lengths to try along one axis: 1 to 4 units, and then two lengths in each doubling. A pinned block must be
// whole tiles.
static TileSizes tile_choices(int64_t length, int64_t unit, int64_t pinned, int64_t block) {
    TileSizes choices = {0};
    for (int64_t units = 1; units <= MAX_MULTIPLE;
         units += units < 4 ? 1 : (int64_t)1 << (bit_length((uint64_t)units) - 2)) {
        int64_t size = block ? units * unit : evened(length, units * unit, unit);
        if (block % size == 0) add_choice(&choices, pinned, size);
    }
    return choices;
}

// Finds the finalists. False if not even the smallest tiles fit.
static bool estimate_tilings(Search *search) {
    const Gemm *gemm = search->gemm;
    const int64_t *sizes = search->pinned.sizes;
    Tiling least = gemm_least_tiling(gemm, &search->pinned);
    if (!consider(search, &least)) return false;
    TileSizes rows = tile_choices(gemm->m, gemm->machine->matrix.rows, sizes[SIZE_M], sizes[SIZE_M1]);
    TileSizes columns = tile_choices(gemm->n, gemm->machine->matrix.columns, sizes[SIZE_N], sizes[SIZE_N1]);
    vec_each(m, &rows)
        vec_each(n, &columns) choose_depths(search, *m, *n);
    return true;
}

double estimate_product(const Gemm *gemm) {
    Search search = {.gemm = gemm, .capacity = 1};
    return estimate_tilings(&search) ? search.finalists[0].estimate : INFINITY;
}

int product_core_count(const ProductSchedule *schedule) {
    int64_t count = 1;
    for (int axis = 0; axis < gemm_axis_count(&schedule->gemm); axis++)
        count *= ceil_div(gemm_axis_length(&schedule->gemm, axis), schedule->shares[axis]);
    return (int)count;
}

// The share of a core. That of core 0 is the largest.
static Gemm share_of(const ProductSchedule *schedule, int core) {
    Gemm share = schedule->gemm;
    int64_t rest = core;
    for (int axis = gemm_axis_count(&share) - 1; axis >= 0; axis--) {
        int64_t length = gemm_axis_length(&share, axis), each = schedule->shares[axis], parts = ceil_div(length, each);
        int64_t start = rest % parts * each;
        if (parts > 1) gemm_narrow(&share, axis, (IndexRange){.start = start, .count = MIN(each, length - start)});
        rest /= parts;
    }
    return share;
}

void emit_product_shares(Emitter *emitter, const ProductSchedule *schedule) {
    for (int core = 0, count = product_core_count(schedule); core < count; core++) {
        Gemm share = share_of(schedule, core);
        emitter->core = core;
        emit_gemm(emitter, &share, &schedule->plan, ring_caches_new(emitter->arena, &schedule->plan));
    }
}

void search_tilings(Arena *scratch, ProductSchedule trial, const Tiling *pinned, int finalists, ProductSchedule *best) {
    ASSERT(finalists <= MAX_FINALISTS);
    Gemm share = share_of(&trial, 0);
    Search search = {.gemm = &share, .pinned = *pinned, .capacity = finalists};
    if (!estimate_tilings(&search)) return;
    for (int i = 0; i < search.count && search.finalists[i].estimate < finalist_margin * search.finalists[0].estimate;
         i++) {
        trial.plan = search.finalists[i].plan;
        double count = matmul_count(&share, &trial.plan) * product_core_count(&trial);
        if (count > (best->cycles == INT64_MAX || i == 0 ? LONGEST_STREAM : LONGEST_TRIAL)) continue;
        ArenaMark mark = arena_mark(scratch);
        Emitter emitter = {.arena = scratch, .machine = share.machine};
        emit_product_shares(&emitter, &trial);
        trial.cycles = emitter_cycles(&emitter);
        if (trial.cycles < best->cycles) *best = trial;
        arena_rewind(scratch, mark);
    }
}

const char *product_refusal(Arena *arena, const Machine *machine, const TileStep *step) {
    Gemm gemm = gemm_of(machine, step);
    Tiling least = gemm_least_tiling(&gemm, &(Tiling){0});
    GemmPlan plan;
    if (gemm_plan(&gemm, &least, &plan)) return NULL;
    return format(arena, "its smallest tiles %s", overflow_text(arena, machine, &plan));
}
