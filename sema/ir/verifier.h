// Checks the invariants of a graph, which every pass may assume and must keep. A graph that breaks one shows a fault
// in the compiler, never in the user's model.
#pragma once

#include "sema/ir/graph.h"

// Reports the first broken invariant, and returns false if there is one. It changes nothing, not even a node's `index`.
bool function_verify(Context *ctx, const Function *function);

// In a checked build, stops the program if `function_verify` fails, and blames `step`. Other builds do nothing.
void function_assert_valid(Context *ctx, const Function *function, const char *step);
