// The bytes that kernels touch. The hardware tracks no addresses, so every wait and BLOCKDEP is worked out from these.
#pragma once

#include "codegen/ethosu/plan.h"

// A run of bytes, repeated along two axes.
typedef struct Box {
    int region; // or ETHOSU_TO_SHRAM
    int64_t base, run;
    int64_t counts[2], strides[2]; // no stride is negative
} Box;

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

static inline Box box_of_range(int region, int64_t base, int64_t bytes) {
    return (Box){region, base, bytes, {1, 1}};
}

static inline int64_t box_end(const Box *box) {
    return box->base + box->run + (box->counts[0] - 1) * box->strides[0] + (box->counts[1] - 1) * box->strides[1];
}

// False only if they share no byte.
bool boxes_may_meet(const Box *a, const Box *b);
// The largest BLOCKDEP that is safe for a kernel that follows `previous`.
int launch_blockdep(const Plan *plan, const Launch *previous, const Launch *launch);
