// Chooses the tile sizes and loop order of a product on the timing model.
#pragma once

#include "codegen/tile/schedule/gemm.h"

// A stream has no loops, so one product may take no more matmul commands than this.
enum { LONGEST_STREAM = 2000000 };

typedef struct ProductSchedule {
    Gemm gemm;
    // The length of one core's share along each axis of `gemm_axis_length`. Those at the far edges are shorter.
    int64_t shares[MAX_RANK + 2];
    GemmPlan plan;
    int64_t cycles; // INT64_MAX while no tiling has been found
} ProductSchedule;

// Why not even the smallest tiles of a product fit the machine, or NULL.
const char *product_refusal(Arena *arena, const Machine *machine, const TileStep *step);

// Times the `finalists` likeliest tilings that keep `pinned`, for the product and the shares of `trial`. One that is
// faster than `best` takes its place.
void search_tilings(Arena *scratch, ProductSchedule trial, const Tiling *pinned, int finalists, ProductSchedule *best);
// The closed-form estimate of the cycles of the best tiling. Infinite if none fits.
double estimate_product(const Gemm *gemm);

// How many cores have a share.
int product_core_count(const ProductSchedule *schedule);
// Gives each share to a core.
void emit_product_shares(Emitter *emitter, const ProductSchedule *schedule);
