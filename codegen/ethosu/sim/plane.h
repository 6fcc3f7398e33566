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

static inline Range plane_rows(const Plane *plane) {
    return (Range){plane->top, plane->top + plane->extent.height};
}

// Loads what the rows of `ofm` need of the IFM, less its zero point. It comes upscaled, and padded with zeros.
Plane plane_load_window(const Operation *kernel, const Plane *ofm, Workspace *workspace);
// Loads some rows of an operand, less its zero point. Of an operand that has one row, it loads that.
Plane plane_load_rows(const Operand *operand, Range rows, Workspace *workspace);
// Returns an operand's values for row `y` of `ofm`. If it is broadcast, they are written out in `spare`, which keeps
// them for the next row.
const int32_t *plane_broadcast_row(const Plane *operand, const Plane *ofm, int y, int32_t *spare);
// The lanes of a brick that hold no channel are lost, and count as unwritten from here on.
void plane_store(Memory *memory, const Operand *ofm, const Plane *plane);
