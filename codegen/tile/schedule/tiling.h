// Chooses the tile sizes and loop order of a product on the timing model.
#pragma once

#include "codegen/tile/emit/emitter.h"
#include "codegen/tile/ops/steps.h"

// Why not even the smallest tiles of a product fit the machine, or NULL.
const char *product_refusal(Arena *arena, const Machine *machine, const TileStep *step);

// All that the product reads and writes has its home. Reports and returns false if its pinned tiles are illegal.
bool emit_tiled_product(Context *ctx, Emitter *emitter, const TileStep *step, KernelReport *report);
