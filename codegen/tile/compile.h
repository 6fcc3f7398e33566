// The tile back end: from a lowered graph to a .npub, for any NPU that a target file describes.
#pragma once

#include "codegen/compiled.h"
#include "sema/rewrite/target.h"

typedef struct TileJob {
    Function *function;    // flattened, static and lowered
    const Map *refusals;   // from each call that the offload table refused to the reason (a string)
    const Map *selections; // from each other call that is not native to its NativeSelection
    Target *target;
    const char *power; // one of the target's power modes, or NULL for its default
    Goal goal;
    bool is_estimate; // only the figures are wanted, so the graph's nodes must not learn which share a layer
} TileJob;

// Whether the target describes a tile NPU, which it does by having the constant MEMORIES or MATRIX.
bool tile_is_target(const Target *target);
// Reports what is wrong with such a target's description.
bool tile_check_target(const Target *target);

// Fills in `file`, `layers` and `buffers`, and of the statistics `cpu_operators`: the rest is read from the file.
bool tile_compile(Context *ctx, const TileJob *job, Compiled *compiled);
// What compiling would leave to the CPU.
bool tile_cpu_operators(Context *ctx, const TileJob *job, CpuOperators *operators);
