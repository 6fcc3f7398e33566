// Pieces of a graph, which can be told apart by a hash and copied out as functions of their own.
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

// Whether the interpreter can run a node that stands in a flat function.
bool node_is_runnable(const Node *node);

// What computes `results` by the calls in `inside`, which has them as its keys.
Excerpt excerpt_of_nodes(Arena *arena, const Map *inside, const Nodes *results);
// The matched calls and the replacement's. Its results are the match's roots, then what replaces each.
Excerpt excerpt_of_match(Arena *arena, const Matcher *matcher, const Replacement *replacement);
// Such a match again, with the calls that the replacement folded into constants.
Excerpt excerpt_unfold(Arena *arena, const Excerpt *match);
// What computes `values`, as far back as the nearest `most_calls` calls go.
Excerpt excerpt_behind(Arena *arena, const Nodes *values, int most_calls);
// Two excerpts have the same hash if their operators, attributes, types and constants are the same.
uint64_t excerpt_hash(Context *ctx, Arena *arena, const Excerpt *excerpt);
// The same, but blind to the elements of constants and to the values of scales and zero points.
uint64_t excerpt_shape_hash(Context *ctx, Arena *arena, const Excerpt *excerpt);
// Adds the symbolic dimensions that it uses.
void excerpt_collect_vars(Arena *arena, const Excerpt *excerpt, Names *names);
// A flat function from all the inputs to `count` of the results, with `dims` (which may be NULL) substituted.
// Reports and returns NULL if those lengths make it ill typed.
Function *excerpt_function(Context *ctx, const Excerpt *excerpt, int first, int count, const DimBindings *dims);
