// Checks the tile sizes that a user has pinned, and finds the nearest legal ones for the error message.
#include "codegen/tile/schedule/pins.h"

#include <inttypes.h>
#include <math.h>

#include "codegen/tile/schedule/ranges.h"

const char *tiling_text(Arena *arena, const Tiling *tiling) {
    Text text = {.arena = arena};
    for (TileSize size = 0; size < TILE_SIZE_COUNT; size++)
        if (tiling->sizes[size]) text_printf(&text, ", %s=%" PRId64, tile_size_name(size), tiling->sizes[size]);
    if (tiling->order != ORDER_ANY) text_printf(&text, ", outer=\"%s\"", tiling->order == ORDER_M_OUTER ? "m" : "n");
    if (tiling->splits_k) text_append(&text, ", split_k=True");
    return text.length ? text.data + 2 : "no pins";
}

const char *overflow_text(Arena *arena, const Machine *machine, const GemmPlan *plan) {
    if (plan->beyond_range.field) return range_fault_text(arena, plan->beyond_range);
    const TileMemory *memory = &machine->memories.items[plan->overflowing_memory];
    return format(arena, "need %" PRId64 " bytes of %s, which has %" PRId64, plan->needed_bytes, memory->name,
                  memory->bytes);
}

// What a size must be a multiple of, and why.
static int64_t unit_of(const Gemm *gemm, const Tiling *tiling, TileSize size, const char **reason) {
    TileSize inner = size == SIZE_M1 ? SIZE_M : size == SIZE_N1 ? SIZE_N : SIZE_K;
    if (size == SIZE_KA && gemm_is_convolution(gemm)) {
        *reason = "a block of channels with all its taps";
        return gemm->ka_unit;
    }
    if (size >= SIZE_KA && tiling->sizes[inner]) {
        *reason = inner == SIZE_K ? "which is `k`" : inner == SIZE_M ? "which is `m`" : "which is `n`";
        return tiling->sizes[inner];
    }
    if (size != SIZE_K && size != SIZE_KA && size != SIZE_KB) {
        bool is_right = size == SIZE_N || size == SIZE_N1;
        *reason = is_right ? "the columns of the matrix engine" : "the rows of the matrix engine";
        return fractal_rows(gemm->machine, is_right);
    }
    *reason =
        gemm_has(gemm, PRODUCT_A_SCALES) ? "whole pairs of MX blocks" : "the depth of one step of the matrix engine";
    return gemm->k_unit;
}

// Rounds each size to the nearest multiple of its unit. Returns the first rule that this mends, or NULL.
static const char *round_sizes(Arena *arena, const Gemm *gemm, Tiling *tiling) {
    const char *broken = NULL;
    for (TileSize size = 0; size < TILE_SIZE_COUNT; size++) {
        const char *reason;
        int64_t unit = unit_of(gemm, tiling, size, &reason), given = tiling->sizes[size];
        if (given % unit == 0) continue;
        if (!broken)
            broken = format(arena, "`%s` must be a multiple of %" PRId64 ", %s, but is %" PRId64, tile_size_name(size),
                            unit, reason, given);
        tiling->sizes[size] = MAX((given + unit / 2) / unit, 1) * unit;
    }
    return broken;
}

bool keeps_units(Arena *scratch, const Gemm *gemm, Tiling tiling) {
    return !round_sizes(scratch, gemm, &tiling);
}

static bool fits(const Gemm *gemm, const Tiling *pinned, GemmPlan *plan) {
    Tiling tiling = gemm_least_tiling(gemm, pinned);
    return gemm_plan(gemm, &tiling, plan);
}

// Lowers one size, by bisection, to the largest value with which the tiling fits. The others are rounded to suit.
// Returns false if there is no such value.
static bool shrink_to_fit(Arena *arena, const Gemm *gemm, Tiling *tiling, TileSize size) {
    const char *reason;
    const Tiling given = *tiling;
    int64_t unit = unit_of(gemm, tiling, size, &reason), low = 0, high = given.sizes[size] / unit;
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        Tiling trial = given;
        trial.sizes[size] = middle * unit;
        round_sizes(arena, gemm, &trial);
        if (fits(gemm, &trial, &(GemmPlan){0})) {
            *tiling = trial;
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low > 0;
}

// Changes the one size that has to change least. Where no one is enough, the largest is halved first.
static Tiling nearest_that_fits(Arena *arena, const Gemm *gemm, Tiling tiling) {
    while (!fits(gemm, &tiling, &(GemmPlan){0})) {
        Tiling best = tiling;
        double best_share = 0;
        TileSize largest = 0;
        for (TileSize size = 0; size < TILE_SIZE_COUNT; size++) {
            Tiling trial = tiling;
            if (tiling.sizes[size] > tiling.sizes[largest]) largest = size;
            if (!shrink_to_fit(arena, gemm, &trial, size)) continue;
            double share = (double)trial.sizes[size] / (double)tiling.sizes[size];
            if (share > best_share) {
                best = trial;
                best_share = share;
            }
        }
        if (best_share > 0 || tiling.sizes[largest] == 0) return best;
        const char *reason;
        int64_t unit = unit_of(gemm, &tiling, largest, &reason);
        tiling.sizes[largest] = tiling.sizes[largest] / 2 / unit * unit;
        round_sizes(arena, gemm, &tiling);
    }
    return tiling;
}

// Why this product cannot split K, or NULL.
static const char *split_fault(const Gemm *gemm) {
    const ProductOptions *options = gemm->options;
    if (gemm_is_convolution(gemm)) return "only a matmul can split K";
    if (gemm_has(gemm, PRODUCT_BIAS) || gemm_has(gemm, PRODUCT_SCALE) || isfinite(options->low) ||
        isfinite(options->high))
        return "a split K adds up in the main memory, so it cannot have a bias, a scale or a clamp inside the pin";
    if (gemm->out.scalar != accumulator_of(gemm->scalar))
        return "a split K adds up in the main memory, so `out_dtype` must be that of the sums: int32 or float32";
    return NULL;
}

bool check_pins(Context *ctx, const Gemm *gemm) {
    Arena *arena = ctx->arena;
    Tiling nearest = gemm->options->pinned;
    const char *split = nearest.splits_k ? split_fault(gemm) : NULL, *broken = round_sizes(arena, gemm, &nearest);
    if (split) {
        nearest.splits_k = false;
        broken = split;
    }
    GemmPlan plan;
    if (!broken && fits(gemm, &nearest, &plan)) return true;
    if (!broken) broken = format(arena, "they %s", overflow_text(arena, gemm->machine, &plan));
    nearest = nearest_that_fits(arena, gemm, nearest);
    error_at(ctx, gemm->options->pin_span, "these tiles are illegal on `%s`: %s", gemm->machine->name, broken);
    add_help(ctx, "the nearest legal choice is %s", tiling_text(arena, &nearest));
    return false;
}
