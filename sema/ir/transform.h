// Changes to whole functions that are not rules.
#pragma once

#include "sema/ir/builder.h"

// The value that an alias, or a field of a tuple that is written out, merely names. Otherwise the node itself.
Node *node_shortcut(Node *node);
// Whether a node can go: nothing uses it, and it has no effect.
bool node_is_dead(const Node *node);

// Points the uses of each alias, and of each field taken from a tuple that is written out, at the value itself.
void function_remove_aliases(Function *function);
// Removes the pure nodes that nothing uses.
void function_remove_dead_nodes(Context *ctx, Function *function);

// Computes the calls on constants alone, then does both of the above. Reports if a kernel fails.
bool function_fold_constants(Context *ctx, Function *function);

// Builds a copy of `node` whose operands are their images in `images` (Node* to Node*), or themselves where
// they have none. The copy's type is inferred anew, with `dims` (which may be NULL) substituted.
Node *build_copy(Builder *builder, const Node *node, Map *images, DimBindings *dims);

// A copy of `function` as the back ends want it: `dims` substituted, calls inlined, no aliases, no dataflow blocks,
// and no casts or branches whose outcome is known. Reports and returns NULL if that makes a node ill-typed.
Function *function_flatten(Context *ctx, const Function *function, const DimBindings *dims);

// The tensors of the result, with nested tuples flattened. Fields are taken where a tuple is not written out.
Nodes function_outputs(Context *ctx, Function *function);
