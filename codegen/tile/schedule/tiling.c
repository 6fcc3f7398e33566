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
    FINALISTS = 8,
    PINNED_FINALISTS = 3, // for a product whose tile shape is pinned
};

// A finalist is timed only if its estimate is below this multiple of the best estimate.
static const double finalist_margin = 1.5;
// An estimate counts this share of the work of the pipes other than the busiest.
static const double unhidden_share = 1.0 / 32;

// These count matmul commands. Of the finalists that pass LONGEST_TRIAL, only the one with the best estimate is timed.
enum { LONGEST_TRIAL = 50000, LONGEST_STREAM = 2000000 };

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
    Candidate finalists[FINALISTS]; // the best first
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
        double panels = strips[side] * taps * (double)gemm->k / (double)depth;
        bytes = (double)gemm_panel_bytes(gemm, &plan->tiling, side) * rows[side] / (double)MIN(tile, length);
        double cycles = transfer(&load, machine_path(machine, ROLE_MAIN, ROLE_STAGE), panels * bytes, panels);
        if (plan->rings[RING_PANELS + side].slots == 1) loading += cycles;
    }
    double per_tile = fractals[0] * fractals[1] * (double)matrix_cycles(machine, gemm->scalar, 1, gemm->k, 1);
    double multiplying = tiles * (taps * per_tile + steps * (double)machine->matrix.fixed_cycles);
    double stores =
        tiles * (plan->tiling.splits_k ? 2 * (double)ceil_div(gemm->k, MIN(sizes[SIZE_KA], sizes[SIZE_KB])) : 1);
    double storing = transfer(&load, machine_path(machine, ROLE_SUMS, ROLE_MAIN),
                              stores * rows[0] * rows[1] * scalar_bytes(gemm->out.scalar), stores);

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
                    path_cycles(machine_path(machine, ROLE_SUMS, ROLE_MAIN), m * n * scalar_bytes(gemm->out.scalar));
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
    for (int i = 0; i < machine->memories.count; i++) room[i] = machine->memories.items[i].bytes;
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

typedef struct TimedPlan {
    GemmPlan plan;
    int64_t cycles;
} TimedPlan;

static void search_tilings(Arena *scratch, const Gemm *gemm, const Tiling *pinned, TimedPlan *best) {
    const int64_t *sizes = pinned->sizes;
    Search search = {
        .gemm = gemm, .pinned = *pinned, .capacity = sizes[SIZE_M] && sizes[SIZE_N] ? PINNED_FINALISTS : FINALISTS};
    Tiling least = gemm_least_tiling(gemm, pinned);
    if (!consider(&search, &least)) return;
    TileSizes rows = tile_choices(gemm->m, gemm->machine->matrix.rows, sizes[SIZE_M], sizes[SIZE_M1]);
    TileSizes columns = tile_choices(gemm->n, gemm->machine->matrix.columns, sizes[SIZE_N], sizes[SIZE_N1]);
    vec_each(m, &rows)
        vec_each(n, &columns) choose_depths(&search, *m, *n);

    for (int i = 0; i < search.count && search.finalists[i].estimate < finalist_margin * search.finalists[0].estimate;
         i++) {
        double count = matmul_count(gemm, &search.finalists[i].plan);
        if (count > (best->cycles == INT64_MAX || i == 0 ? LONGEST_STREAM : LONGEST_TRIAL)) continue;
        ArenaMark mark = arena_mark(scratch);
        Emitter trial = {.arena = scratch, .machine = gemm->machine};
        emit_gemm(&trial, gemm, &search.finalists[i].plan);
        int64_t cycles = emitter_cycles(&trial);
        if (cycles < best->cycles) *best = (TimedPlan){.plan = search.finalists[i].plan, .cycles = cycles};
        arena_rewind(scratch, mark);
    }
}

// The bytes of an operand that must be read, without the padding of its layout and the pixels that no window reads.
static int64_t needed_bytes(const TileStep *product, int index) {
    const ProductOptions *options = &product->product;
    const TileStep *operand = product->operands.items[index];
    if (!operand) return 0;
    Region read = (index == PRODUCT_B && operand->kind == STEP_PACK ? operand->operands.items[0] : operand)->home;
    for (int i = 0; index == PRODUCT_A && i < options->spatial; i++) {
        int64_t outputs = product->shape.dims[options->out_order[2 + i]], *length = &read.axes[2 + i].length;
        *length = window_coverage(&options->windows[3 - options->spatial + i], outputs, *length);
    }
    return region_distinct_bytes(&read);
}

// The roofline is the longest of three times: the engine's on whole fractals, that of reading each operand once, and
// that of writing the result once.
static void add_roofline(const Gemm *gemm, const TileStep *step, KernelReport *report) {
    const Machine *machine = gemm->machine;
    int64_t loaded = 0, stored = region_distinct_bytes(&step->home), taps = 0;
    int64_t planes = gemm_is_convolution(gemm) ? gemm->batches.dims[2] : 1;
    for (int i = 0; i < PRODUCT_OPERANDS; i++) loaded += needed_bytes(step, i);
    for (int64_t plane = 0; plane < planes; plane++) taps += gemm_depth_taps(gemm, plane).count;
    int64_t multiplying =
        shape_count(&gemm->batches) / planes * taps * matrix_cycles(machine, gemm->scalar, gemm->m, gemm->k, gemm->n);
    report->macs = step->product.macs;
    report->compulsory_bytes = loaded + stored;
    report->roofline_cycles = MAX(multiplying, MAX(path_cycles(machine_path(machine, ROLE_MAIN, ROLE_STAGE), loaded),
                                                   path_cycles(machine_path(machine, ROLE_SUMS, ROLE_MAIN), stored)));
}

const char *product_refusal(Arena *arena, const Machine *machine, const TileStep *step) {
    Gemm gemm = gemm_of(machine, step);
    Tiling least = gemm_least_tiling(&gemm, &(Tiling){0});
    GemmPlan plan;
    if (gemm_plan(&gemm, &least, &plan)) return NULL;
    return format(arena, "its smallest tiles %s", overflow_text(arena, machine, &plan));
}

// Searches once with the user's pins, and once more from each tile shape that the target advises.
bool emit_tiled_product(Context *ctx, Emitter *emitter, const TileStep *step, KernelReport *report) {
    Gemm gemm = gemm_of(emitter->machine, step);
    const char *refusal = product_refusal(ctx->arena, emitter->machine, step);
    if (refusal) error_at(ctx, step->node->span, "%s cannot run on the NPU: %s", node_text(ctx, step->node), refusal);
    if (refusal || !check_pins(ctx, &gemm)) return false;
    Arena *scratch = arena_create(ctx);
    TimedPlan best = {.cycles = INT64_MAX};
    search_tilings(scratch, &gemm, &step->product.pinned, &best);
    vec_each(advice, &emitter->machine->advised) {
        int64_t ka = round_up(advice->panel_k, gemm.ka_unit);
        Tiling advised = {.sizes = {advice->m, advice->k, advice->n, ka, advice->panel_k}};
        if (!step->product.is_pinned && keeps_units(scratch, &gemm, advised))
            search_tilings(scratch, &gemm, &advised, &best);
    }
    arena_destroy(scratch);
    if (best.cycles == INT64_MAX) {
        error_at(ctx, step->node->span, "%s needs more than %d matmul commands on `%s`", node_text(ctx, step->node),
                 LONGEST_STREAM, emitter->machine->name);
        add_note(ctx, "a stream has no loops, so it grows with the number of tiles");
        return false;
    }
    emit_gemm(emitter, &gemm, &best.plan);
    *report = (KernelReport){.schedule = tiling_text(ctx->arena, &best.plan.tiling)};
    add_roofline(&gemm, step, report);
    return true;
}
