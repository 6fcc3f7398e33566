// Where a node came from: the operators of the model whose work it does, and the rules that made it.
#pragma once

#include "sema/ir/graph.h"

// An operator of the model, as it stood before any rule touched it.
typedef struct SourceOperator {
    Name name;        // of its value, or else of the value that its statement binds; NULL if neither has one
    Name weights;     // the key of its first weight in their file, which tells the layers of a helper apart; or NULL
    const Node *node; // has its operator, type and place. It may have left the graph, so its operands mean nothing
} SourceOperator;

typedef VEC(const SourceOperator *) SourceOperators;
typedef VEC(const Origin *) Origins;

// The operators whose work the node does, or for which a rule added it, in the order of the source. A call that no
// rule has touched is its own source. Equal operators are the same pointer.
SourceOperators node_sources(Context *ctx, const Node *node);
// The one of those that does the most work, such as the convolution before an activation. NULL if there are none.
const SourceOperator *principal_source(const SourceOperators *sources);
// Their names for a table or a message, as "conv1 + relu1". NULL if none has a name.
const char *sources_name(Context *ctx, const SourceOperators *sources);
// The rules that made the node or any node that went into it, each once, the earlier ones first.
Origins node_rules(Context *ctx, const Node *node);
// Adds to the newest diagnostic which operators of the model are behind the node, and which rules made it.
void note_provenance(Context *ctx, const Node *node);

// The rest is for code that changes a graph.

// Returns the node's provenance, or NULL if it does no work, as a parameter or a tuple does none.
const Provenance *node_provenance(Context *ctx, const Node *node);
// Records that `node` now also stands for `work`, whose own node is going. `work` may be NULL.
void node_take_on(Context *ctx, Node *node, const Provenance *work);
// Shares the work of the nodes that a rule has matched among those that it has made. If it made none, that work is
// returned, for the value that takes their place; otherwise the result is NULL.
const Provenance *provenance_hand_over(Context *ctx, Arena *scratch, const Nodes *matched, const Nodes *made,
                                       const Origin *firing);
