// The two sides of one match, copied out of their graph as functions of the same inputs, so that both can be run.
#pragma once

#include "sema/rewrite/replace.h"

// A piece of a graph: the nodes that compute `results` from `inputs` and from constants.
typedef struct Excerpt {
    Nodes inputs;
    Nodes nodes; // its calls and its leaves other than the inputs, each after its operands
    Nodes results;
    const Map *folds;               // or NULL. A constant that has a call here stands for that call
    const Replacement *replacement; // of a match
    bool is_whole;                  // no input is computed: each is a parameter, or something that cannot be run
} Excerpt;

// The matched calls and the replacement's. Its results are the match's roots, then what replaces each.
Excerpt excerpt_of_match(Arena *arena, const Matcher *matcher, const Replacement *replacement);
// What computes `values`, as far back as the nearest `most_calls` calls go.
Excerpt excerpt_behind(Arena *arena, const Nodes *values, int most_calls);
// Two excerpts have the same hash if their operators, attributes, types and constants are the same.
uint64_t excerpt_hash(Context *ctx, Arena *arena, const Excerpt *excerpt);
// Adds the symbolic dimensions that it uses.
void excerpt_collect_vars(Arena *arena, const Excerpt *excerpt, Names *names);
// A flat function from all the inputs to `count` of the results, with `dims` (which may be NULL) substituted.
// Reports and returns NULL if those lengths make it ill typed.
Function *excerpt_function(Context *ctx, const Excerpt *excerpt, int first, int count, const DimBindings *dims);

// What is known of a side without running it.
typedef struct RuleSide {
    Function *function;
    const Node *opaque_call; // one that cannot be run, or NULL
    Scalar coarsest_float;   // among its values; SCALAR_UNKNOWN if it has none
    double work;             // roughly how many multiplications a run takes
    bool is_elementwise;     // each element of a result depends only on its counterparts in the inputs
    bool has_composite;      // an operator such as a layer norm, whose kernel keeps its inner values in doubles
    bool tests_finiteness;   // it calls R.isnan, R.isinf or R.isfinite
} RuleSide;

typedef struct Sides {
    RuleSide pattern, replacement;
    RuleSide unfolded; // the replacement, with the calls that computed its constants
} Sides;

// `match` is what `excerpt_of_match` gave. Reports and returns false as `excerpt_function` does.
bool sides_of_match(Context *ctx, Arena *arena, const Excerpt *match, const DimBindings *dims, Sides *sides);
RuleSide side_of_function(Function *function);
