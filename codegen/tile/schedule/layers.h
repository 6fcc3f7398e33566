// From kernels to layers: which run alone, which run as a cascade, and the tiles of each.
#pragma once

#include "codegen/tile/schedule/cascade.h"
#include "codegen/tile/schedule/plan.h"

// A function on the host, a kernel that runs alone, or a cascade.
typedef struct TileLayer {
    int first, count;      // its kernels in the plan
    KernelSchedule *alone; // or NULL
    TileCascade *cascade;  // or NULL
} TileLayer;

typedef VEC(TileLayer) TileLayers;

// Groups and tiles all the kernels. The plan's areas then get new addresses, and their `first` and `last` count layers.
// Reports and returns false if a kernel cannot run.
bool schedule_layers(Context *ctx, Arena *arena, const Machine *machine, TilePlan *plan, TileLayers *layers);

// These are for a layer on the NPU.
void emit_layer(Emitter *emitter, const TileLayer *layer);
KernelReport report_layer(const Machine *machine, const TileLayer *layer);
// What was chosen, in words.
const char *layer_text(Arena *arena, const Machine *machine, const TileLayer *layer);
