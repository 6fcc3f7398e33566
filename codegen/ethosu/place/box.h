// Regular sets of bytes, such as a kernel reads or writes, and whether two of them meet.
#pragma once

#include "codegen/ethosu/place/part.h"

// A run of bytes, repeated along two axes.
typedef struct Box {
    int region; // or ETHOSU_TO_TABLES
    int64_t base, run;
    int64_t counts[2], strides[2]; // no stride is negative
} Box;

// The rows and channels of `part`, and so many columns, of a map whose first such element is at `base`. In NHCWB16
// that must be the first of a brick.
Box map_box(const FeatureMap *map, int64_t base, Part part, int columns);

static inline Box box_of_range(int region, int64_t base, int64_t bytes) {
    return (Box){.region = region, .base = base, .run = bytes, .counts = {1, 1}};
}

static inline int64_t box_end(const Box *box) {
    return box->base + box->run + (box->counts[0] - 1) * box->strides[0] + (box->counts[1] - 1) * box->strides[1];
}

// Returns false only if they share no byte.
bool boxes_may_meet(const Box *a, const Box *b);
