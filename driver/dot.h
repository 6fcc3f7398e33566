// Draws graphs for Graphviz.
#pragma once

#include "sema/ir/graph.h"

// One digraph, with a cluster for each function and for each block within one.
void module_print_dot(Context *ctx, const Module *module, Text *out);

// For pictures: "int8 (1, 25, 5, 64)", without scales.
const char *type_caption(Context *ctx, const Type *type);
// For pictures: the operator of a call, or what else the node is.
const char *node_caption(Context *ctx, const Node *node);
