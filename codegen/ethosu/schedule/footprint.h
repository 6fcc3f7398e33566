// The bytes that kernels touch. The hardware tracks no addresses, so every wait and BLOCKDEP is worked out from these.
#pragma once

#include "codegen/ethosu/place/box.h"
#include "codegen/ethosu/schedule/plan.h"

// The part of a feature map that a kernel uses. In a ring it may wrap around, and so lie in two pieces.
typedef struct Pieces {
    Part part;
    int count;
    int first_rows;   // of the first piece
    int64_t bases[2]; // as if the buffer were at offset 0
} Pieces;

Pieces launch_pieces(const Plan *plan, const Launch *launch, EthosuMapRole role);
// Writes the boxes of one of a launch's maps, and returns how many: at most two, and none for a constant.
int launch_boxes(const Plan *plan, const Launch *launch, EthosuMapRole role, Box boxes[2]);
// The largest BLOCKDEP that is safe for a kernel that follows `previous`.
int launch_blockdep(const Plan *plan, const Launch *previous, const Launch *launch);
