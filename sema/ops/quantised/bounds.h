// The least and the greatest value that an integer tensor can hold, given how the graph computes it.
#pragma once

#include "sema/ir/graph.h"

// Writes the two stored values. They are those of the type if the node's operator could overflow, so any narrower
// answer proves that it cannot. The node's storage must be an integer other than uint64.
void node_bounds(const Node *node, int64_t bounds[2]);
