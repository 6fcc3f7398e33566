// Feature maps taken out of memory into dense arrays, where the arithmetic is done, and put back.
#pragma once

#include "codegen/ethosu/sim/memory.h"

// Some rows of a feature map, from `top` on.
typedef struct Plane {
    int32_t *values;
    EthosuExtent extent;
    int top;
} Plane;

static inline int32_t *plane_pixel(const Plane *plane, int64_t y, int64_t x) {
    return plane->values + ((y - plane->top) * plane->extent.width + x) * plane->extent.depth;
}

// An array that one kernel after another uses, since fresh memory costs more than most kernels do.
typedef struct Workspace {
    Arena *arena;
    void *data;
    int64_t bytes;
} Workspace;

// What the workspace held before is lost, and what it holds now is arbitrary.
void *workspace_take(Workspace *workspace, int64_t bytes);
Plane plane_in(Workspace *workspace, EthosuExtent extent, Range rows);

// Fails unless all that the operation reads as this operand has been written.
bool check_written(const Memory *memory, const Operation *operation, int role);

// What the rows of `ofm` need of the IFM or IFM2, less its zero point. The IFM comes upscaled, and padded with zeros.
Plane plane_load(const Operation *kernel, EthosuMapRole role, const Plane *ofm, Workspace *workspace);
// The lanes of a brick that hold no channel are lost, and count as unwritten from here on.
void plane_store(Memory *memory, const Operand *ofm, const Plane *plane);
