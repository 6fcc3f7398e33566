// Finds the few patterns that may match at a node, at a cost that does not grow with the number of those that cannot.
#pragma once

#include "sema/rewrite/match/pattern.h"

// Places in `patterns`.
typedef VEC(int) Ranks;

// Start with `{0}`.
typedef struct PatternIndex {
    Patterns patterns; // in the order in which they are tried
    int depth;         // of the deepest
    VEC(struct Root *) roots;
    Map by_root; // by operator, as they turn up
} PatternIndex;

void index_add(Context *ctx, PatternIndex *index, Pattern *pattern);
// The patterns that have `op` at a root, in order.
const Ranks *index_by_root(Context *ctx, PatternIndex *index, const Op *op);
// Sets `ranks` to those of them that the node's operands do not rule out either. It grows in the context's arena.
void index_lookup(Context *ctx, PatternIndex *index, Node *node, Ranks *ranks);
// Puts them in order, each once.
void ranks_sort(Ranks *ranks);
// Likewise for the patterns that demand nothing of a call that `pattern` does not demand too. These grow in `arena`.
void index_generalisations(Context *ctx, PatternIndex *index, const Pattern *pattern, Arena *arena, Ranks *ranks);
