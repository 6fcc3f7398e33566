// Tells when two nodes compute the same.
#pragma once

#include "sema/ir/graph.h"

// Whether two calls have the same operator, arguments and type. Operands are the same if they are equal constants.
bool calls_are_twins(const Node *a, const Node *b);
// Twins have equal hashes.
uint64_t call_hash(const Node *node);
// Whether `made`, with the nodes of origin `fresh` below it, only says again what `old` does.
bool node_restates(Node *made, Node *old, const Origin *fresh);
