// Chains: vector steps that run tile by tile, and keep the values between them on the chip.
#pragma once

#include "codegen/tile/emit/emitter.h"
#include "codegen/tile/ops/steps.h"

// Whether the steps can run as one chain: their shapes nest, and a tile with whole rows to reduce fits.
bool chain_is_possible(Arena *scratch, const Machine *machine, const TileSteps *members);
// Whether a step outside the chain reads `member`.
bool chain_stores(const TileSteps *members, const TileStep *member);
// Whether a chain takes that operand as a number in its commands, and so never loads it.
bool chain_inlines(const TileStep *member, const TileStep *operand);

// Chooses a tile on the timing model. All that the chain loads and stores has its home.
KernelReport emit_chain(Context *ctx, Emitter *emitter, const TileSteps *members);
