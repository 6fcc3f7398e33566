// From steps to kernels: which vector steps run as one chain, and where in the main memory each value lives.
#pragma once

#include "codegen/tile/ops/steps.h"

// A product, a chain, or a function on the host.
typedef struct TileKernel {
    TileSteps steps;
} TileKernel;

typedef struct TilePlan {
    VEC(TileKernel) kernels; // in the order in which they run
    VEC(Area *) areas;       // the tensors in the work area
    VEC(Area *) constant_areas;
    int64_t work_bytes;
    Bytes constants; // these follow the work area
} TilePlan;

// Gives a home, with its address, to every step that a kernel or the host reads or writes. The areas of `kept`, the
// model's inputs and outputs, last from the start or to the end.
TilePlan plan_steps(StepBuilder *builder, const TileSteps *kept);
// Packs the areas again, after their lifetimes have changed or some have been taken out.
void plan_addresses(Arena *arena, const Machine *machine, TilePlan *plan);

// Turns the home of a reshape or a permutation into its operand's. False if strides cannot express that.
bool region_before_view(const TileStep *view, Region *home);
