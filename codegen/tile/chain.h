// Chains: vector steps that run tile by tile, and keep the values between them on the chip.
#pragma once

#include "codegen/tile/emitter.h"
#include "codegen/tile/steps.h"

// Whether the steps can run as one chain: their shapes nest, and a tile with whole rows to reduce fits.
bool chain_is_possible(Arena *scratch, const Machine *machine, const Steps *members);
// Whether a step outside the chain reads `member`.
bool chain_stores(const Steps *members, const Step *member);
// Whether a chain takes that operand as a number in its commands, and so never loads it.
bool chain_inlines(const Step *member, const Step *operand);

// Chooses a tile on the timing model. All that the chain loads and stores has its home.
KernelReport emit_chain(Context *ctx, Emitter *emitter, const Steps *members);
