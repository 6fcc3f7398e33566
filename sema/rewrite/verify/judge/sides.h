// The two sides of one match, copied out of their graph as functions of the same inputs, so that both can be run.
#pragma once

#include "sema/rewrite/excerpt.h"

// What is known of a side without running it.
typedef struct RuleSide {
    Function *function;
    const Node *opaque_call; // one that cannot be run, or NULL
    Scalar coarsest_float;   // among its values; SCALAR_UNKNOWN if it has none
    double work;             // roughly how many multiplications a run takes
    bool is_elementwise;     // each element of a result depends only on its counterparts in the inputs
    bool has_composite;      // an operator such as a layer norm, whose kernel keeps its inner values in doubles
    bool sums_products;      // it has a matrix product or a convolution
    bool quantises;          // it turns floats into quantised values, of which none stands for a NaN
    bool selects;            // it calls R.where
    bool tests_finiteness;   // it calls R.isnan, R.isinf or R.isfinite
} RuleSide;

typedef struct Sides {
    RuleSide pattern, replacement;
    RuleSide unfolded; // the replacement, with the calls that computed its constants
} Sides;

// `match` is what `excerpt_of_match` gave. Reports and returns false as `excerpt_function` does.
bool sides_of_match(Context *ctx, Arena *arena, const Excerpt *match, const DimBindings *dims, Sides *sides);
RuleSide side_of_function(Function *function);
