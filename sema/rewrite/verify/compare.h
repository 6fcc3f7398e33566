// Runs a drawn case before and after a rewrite, and judges the results.
#pragma once

#include "sema/rewrite/verify/draw.h"

// A function's result, and how large its values became on the way.
typedef struct Outcome {
    Value result; // ERROR_VALUE if the run failed
    const char *failure;
    double magnitude;    // of the largest finite float
    bool has_left_range; // an exponential overflowed or underflowed, so a rule may do better than this result
} Outcome;

Outcome run_case(Context *ctx, Arena *arena, const Case *drawn);
// Where the two differ by more than the rule may, in words; NULL if nowhere. `drawn` must compute `before`.
const char *find_difference(Context *ctx, Arena *arena, const Case *drawn, double inexact, Outcome before,
                            Outcome after);
// As nested lists, cut short if it is long.
const char *tensor_text(Arena *arena, const Tensor *tensor);
