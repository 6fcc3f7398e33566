// Memory planning: from the times at which blocks are in use to their offsets in one region.
#pragma once

#include "support/vec.h"

// The bytes of a block from `begin` up to `end` are in use from step `first` to step `last`, both included.
typedef struct Extent {
    int first, last;
    int64_t begin, end;
} Extent;

typedef struct Allocation {
    int64_t size;
    int first, last; // the steps at which it is in use, both included
    // For a block that fills or empties bit by bit, so that another can share its bytes: what is in use when, in
    // order of time. If there are none, all of it is in use throughout.
    VEC(Extent) extents;
    bool prefers_top; // a hint: which end of the region to try first
    int64_t offset;   // the result
} Allocation;

// Notes that a block's bytes from `begin` up to `end` are read or written at a step. Steps come in order.
void allocation_touch(Arena *arena, Allocation *block, int step, int64_t begin, int64_t end);
// Makes the touches of a block its life: a byte is in use from when any near it is touched until none will be again.
void allocation_settle(Arena *arena, Allocation *block);
// The bytes that are in use at each of `steps` steps, with each extent rounded up to `alignment`.
int64_t *memory_use(Arena *arena, const Allocation *blocks, int count, int steps, int64_t alignment);

// Gives each block an offset that is a multiple of `alignment`, such that no byte is used by two at one step.
// Returns the size of the region. The same blocks always get the same offsets, in about linear time.
int64_t memory_plan(Arena *scratch, Allocation *blocks, int count, int64_t alignment);

static inline int allocation_extent_count(const Allocation *block) {
    return MAX(block->extents.count, 1);
}

static inline Extent allocation_extent(const Allocation *block, int index) {
    return block->extents.count ? block->extents.items[index] : (Extent){block->first, block->last, 0, block->size};
}
