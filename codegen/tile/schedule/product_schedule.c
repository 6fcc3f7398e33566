// Shares a product out among the cores.
//
// The result is cut into a grid of equal boxes, with one for each core that is used. K is never cut, so no two cores
// write the same element. Every grid gets a lower bound on its cycles from the largest box. The best few then have
// their tiles chosen, and are timed with all the cores running, since those compete for the main memory.
#include "codegen/tile/schedule/product_schedule.h"

#include <math.h>

#include "codegen/tile/machine/timing.h"
#include "codegen/tile/schedule/pins.h"

// These are judgements that trade compile time against cycles.
enum {
    GRIDS = 4,           // the grids that are timed
    FINALISTS = 8,       // the tilings that are timed for the best grid
    FEWER_FINALISTS = 3, // the same for the other grids, and for a tile shape that is pinned or advised
};

// A bound counts this share of the work that the slowest pipe hides, which favours boxes with less traffic.
static const double hidden_share = 1.0 / 8;

typedef struct Grid {
    int64_t shares[MAX_RANK + 2];
    double bound;
} Grid;

typedef struct GridSearch {
    Grid best[GRIDS]; // the best first
    int count;
    Grid current;
} GridSearch;

// The cycles that a core needs for a box if it reads each operand once and overlaps everything.
static double box_bound(const Gemm *box, int cores) {
    const Machine *machine = box->machine;
    double batches = (double)shape_count(&box->batches), size = scalar_bytes(box->scalar);
    double depth = (double)(box->k * box->windows[0].taps);
    double left = batches * (double)box->m * depth, right = batches * (double)box->n * depth;
    if (gemm_is_convolution(box)) {
        left *= (double)(gemm_window_pixels(box, box->m) * box->lanes) / (double)(box->m * box->ka_unit);
        right = (double)(box->batches.dims[BATCH_GROUPS] * box->n) * depth;
    }
    double loaded = (left + right) * size, stored = batches * (double)(box->m * box->n) * scalar_bytes(box->out.scalar);
    double multiplying =
        batches * (double)(box->windows[0].taps * matrix_cycles(machine, box->scalar, box->m, box->k, box->n));
    double loading = loaded / machine_path(machine, ROLE_MAIN, ROLE_STAGE)->bytes_per_cycle;
    double storing = stored / machine_path(machine, ROLE_SUMS, ROLE_MAIN)->bytes_per_cycle;
    double longest = fmax(multiplying, fmax(loading, storing));
    // With no cache, the main memory serves an operand to each core that reads it.
    if (machine->cores.main_bytes_per_cycle > 0 && machine->cores.cache_bytes == 0)
        longest = fmax(longest, cores * (loaded + stored) / machine->cores.main_bytes_per_cycle);
    return longest + (multiplying + loading + storing) * hidden_share;
}

static void enter_grid(GridSearch *search) {
    int at = MIN(search->count, GRIDS - 1);
    if (at < search->count && search->best[at].bound <= search->current.bound) return;
    search->count = at + 1;
    for (; at > 0 && search->best[at - 1].bound > search->current.bound; at--) search->best[at] = search->best[at - 1];
    search->best[at] = search->current;
}

// A share of the rows or the columns is whole fractals, or whole tiles where those are pinned.
static int64_t share_unit(const Gemm *gemm, int axis) {
    if (axis < gemm->batches.rank) return 1;
    bool is_right = axis > gemm->batches.rank;
    int64_t pinned = gemm->options->pinned.sizes[is_right ? SIZE_N : SIZE_M];
    return pinned ? pinned : fractal_rows(gemm->machine, is_right);
}

// Tries every way to cut `axis` and the axes after it. Those before it have made `parts` boxes like `box`.
static void cut_axis(GridSearch *search, const Gemm *box, int axis, int parts) {
    if (axis == gemm_axis_count(box)) {
        search->current.bound = box_bound(box, parts);
        enter_grid(search);
        return;
    }
    int64_t length = gemm_axis_length(box, axis), unit = share_unit(box, axis), previous = 0;
    for (int count = 1; count * parts <= box->machine->cores.count; count++) {
        int64_t share = MIN(round_up(ceil_div(length, count), unit), length);
        if (share == previous) continue;
        previous = search->current.shares[axis] = share;
        Gemm smaller = *box;
        if (share < length) gemm_narrow(&smaller, axis, (IndexRange){.start = 0, .count = share});
        cut_axis(search, &smaller, axis + 1, parts * count);
    }
}

ProductSchedule product_on_one_core(const Gemm *gemm) {
    ProductSchedule schedule = {.gemm = *gemm, .cycles = INT64_MAX};
    for (int axis = 0; axis < gemm_axis_count(gemm); axis++) schedule.shares[axis] = gemm_axis_length(gemm, axis);
    return schedule;
}

// Searches once with the user's pins, and once more from each tile shape that the target advises.
static void tile_best_grid(Arena *scratch, const ProductSchedule *trial, ProductSchedule *best) {
    const Gemm *gemm = &trial->gemm;
    const Tiling *pinned = &gemm->options->pinned;
    search_tilings(scratch, *trial, pinned,
                   pinned->sizes[SIZE_M] && pinned->sizes[SIZE_N] ? FEWER_FINALISTS : FINALISTS, best);
    vec_each(advice, &gemm->machine->advised) {
        int64_t ka = round_up(advice->panel_k, gemm->ka_unit);
        Tiling advised = {.sizes = {[SIZE_M] = advice->m,
                                    [SIZE_K] = advice->k,
                                    [SIZE_N] = advice->n,
                                    [SIZE_KA] = ka,
                                    [SIZE_KB] = advice->panel_k}};
        if (!gemm->options->is_pinned && keeps_units(scratch, gemm, advised))
            search_tilings(scratch, *trial, &advised, FEWER_FINALISTS, best);
    }
}

bool schedule_product(Context *ctx, const Machine *machine, const TileStep *step, ProductSchedule *schedule) {
    Gemm gemm = gemm_of(machine, step);
    const char *refusal = product_refusal(ctx->arena, machine, step);
    if (refusal) error_at(ctx, step->node->span, "%s cannot run on the NPU: %s", node_text(ctx, step->node), refusal);
    if (refusal || !check_pins(ctx, &gemm)) return false;

    GridSearch grids = {0};
    cut_axis(&grids, &gemm, 0, 1);
    Arena *scratch = arena_create(ctx);
    ProductSchedule alone = *schedule = product_on_one_core(&gemm), trial = alone;
    for (int i = 0; i < grids.count; i++) {
        memcpy(trial.shares, grids.best[i].shares, sizeof trial.shares);
        if (i == 0) tile_best_grid(scratch, &trial, schedule);
        else search_tilings(scratch, trial, &step->product.pinned, FEWER_FINALISTS, schedule);
    }
    // A share that starts within a row of an image needs larger panels, which may not fit.
    if (schedule->cycles >= UNENCODABLE_CYCLES && machine->cores.count > 1) tile_best_grid(scratch, &alone, schedule);
    arena_destroy(scratch);
    if (schedule->cycles < INT64_MAX) return true;
    error_at(ctx, step->node->span, "%s needs more than %d matmul commands on `%s`", node_text(ctx, step->node),
             LONGEST_STREAM, machine->name);
    add_note(ctx, "a stream has no loops, so it grows with the number of tiles");
    return false;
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

void report_product(const Machine *machine, const TileStep *step, KernelReport *report) {
    Gemm gemm = gemm_of(machine, step);
    int64_t planes = gemm_is_convolution(&gemm) ? gemm.batches.dims[BATCH_PLANES] : 1, taps = 0;
    for (int64_t plane = 0; plane < planes; plane++) taps += gemm_depth_taps(&gemm, plane).count;
    report->macs += step->product.macs;
    report->matrix_cycles +=
        shape_count(&gemm.batches) / planes * taps * matrix_cycles(machine, gemm.scalar, gemm.m, gemm.k, gemm.n);
    for (int i = 0; i < PRODUCT_OPERANDS; i++)
        if (gemm.operands[i].memory == machine->roles[ROLE_MAIN])
            report->loaded_bytes[machine->roles[ROLE_STAGE]] += needed_bytes(step, i);
    if (step->home.memory == machine->roles[ROLE_MAIN])
        report->stored_bytes[machine->roles[ROLE_SUMS]] += region_distinct_bytes(&step->home);
}
