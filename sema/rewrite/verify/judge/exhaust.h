// Tries every input of an elementwise rule where there are few enough, and otherwise a great many at once.
#pragma once

#include "sema/rewrite/verify/draw/literals.h"
#include "sema/rewrite/verify/judge/compare.h"

// The inputs of one element may have this many bits together: two of 8 bits, or one of 16.
enum { MOST_EXHAUSTED_BITS = 16 };

// Both sides again, on vectors that hold combinations of the inputs' values.
typedef struct Exhaustion {
    Sides sides;
    int64_t count;    // of combinations
    bool is_complete; // they are all that there are, and not a sample
    uint64_t seed;    // of a sample. It is 0 unless the caller sets it
    uint64_t hash;    // the same for cases that differ only in their shapes
} Exhaustion;

// False unless both sides are elementwise, with constants of one element.
bool exhaustion_prepare(Context *ctx, Arena *arena, const Sides *sides, Exhaustion *exhaustion);
// Compares the sides on the combinations. `inputs` gets the vectors, which are in `arena`.
Judgement exhaustion_run(Context *ctx, Arena *arena, const Exhaustion *exhaustion, const Literals *literals,
                         Leniency leniency, const Value **inputs);
// Inputs for the original `sides` that hold one of the combinations everywhere.
Value *exhaustion_spread(Arena *arena, const Sides *sides, const Value *vectors, int64_t element);
