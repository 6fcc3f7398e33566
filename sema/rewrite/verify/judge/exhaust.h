// Tries every input of an elementwise rule, where there are few enough.
#pragma once

#include "sema/rewrite/verify/judge/compare.h"

// The inputs of one element may have this many bits together: two of 8 bits, or one of 16.
enum { MOST_EXHAUSTED_BITS = 16 };

// Both sides again, on vectors that hold every combination of the inputs' values.
typedef struct Exhaustion {
    Sides sides;
    int64_t count; // of combinations
    uint64_t hash; // the same for cases that differ only in their shapes
} Exhaustion;

// False unless both sides are elementwise, on few bits and on constants of one element.
bool exhaustion_prepare(Context *ctx, Arena *arena, const Sides *sides, Exhaustion *exhaustion);
// Compares the sides on every combination. `inputs` gets the vectors, which are in `arena`.
Judgement exhaustion_run(Context *ctx, Arena *arena, const Exhaustion *exhaustion, Leniency leniency,
                         const Value **inputs);
// Inputs for the original `sides` that hold one of the combinations everywhere.
Value *exhaustion_spread(Arena *arena, const Sides *sides, const Value *vectors, int64_t element);
