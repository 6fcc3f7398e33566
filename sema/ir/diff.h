// Compares graphs.
#pragma once

#include "sema/ir/graph.h"

// Whether the graphs and their types are equal up to the names of variables, of dimensions, of the class and of a
// lone function. Aliases, dataflow blocks and the order of independent pure bindings make no difference either.
// If they differ, reports the first difference as an error with both places.
bool modules_equal(Context *ctx, const Module *a, const Module *b);
