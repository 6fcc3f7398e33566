// The rules that pinned tiles must keep.
#pragma once

#include "codegen/tile/schedule/gemm.h"

// Reports the rule that the product's pinned tiles break, and the nearest that break none.
bool check_pins(Context *ctx, const Gemm *gemm);
// Whether each size is a multiple of what it must be.
bool keeps_units(Arena *scratch, const Gemm *gemm, Tiling tiling);
// Spells a tiling as the arguments of `R.pin_tiles`, without those that are 0.
const char *tiling_text(Arena *arena, const Tiling *tiling);
// What a plan that does not fit would need.
const char *overflow_text(Arena *arena, const Machine *machine, const GemmPlan *plan);
