// Runs both sides of a match on the same inputs, and judges the results element by element.
#pragma once

#include "sema/rewrite/verify/judge/rounding.h"
#include "sema/rewrite/verify/judge/sides.h"

// What a comparison lets pass, beyond rounding.
typedef struct Leniency {
    double inexact;      // the rule's bound, or 0
    Doubt pattern_doubt; // the pattern's infinities and NaNs on which nothing rests
    bool replacement_may_overflow;
    // The inputs are independent, and near 1 in size. Rounding then cannot explain a large change of most elements.
    bool is_typical;
} Leniency;

typedef enum Verdict {
    VERDICT_NO_CASE, // the pattern cannot be run on these inputs
    VERDICT_AGREES,
    VERDICT_DIFFERS,
} Verdict;

typedef struct Judgement {
    Verdict verdict;
    const char *reason; // why it is no case, or how the sides differ
    int64_t element;    // the flat index at which they differ, or -1
    bool has_failed;    // they differ in that the replacement cannot be run
    double excess;      // if a bound that large would let the difference pass: that bound. Otherwise 0
} Judgement;

// `inputs` has a value for each parameter of the sides. It reports nothing.
Judgement compare_sides(Context *ctx, const Sides *sides, const Value *inputs, Leniency leniency);

// Adds to the newest diagnostic the value of each input. Of a large input of an elementwise pattern, that is the one
// element at which the sides differ.
void note_inputs(Context *ctx, const RuleSide *pattern, const Value *inputs, const Judgement *judgement);
// Adds to the newest diagnostic the text of a function.
void note_function(Context *ctx, Function *function);
