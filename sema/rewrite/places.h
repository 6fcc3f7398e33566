// What the rewriter keeps about each node of a function while it changes that.
#pragma once

#include "sema/ir/graph.h"
#include "sema/ops/op.h"

typedef struct Place {
    Node *node;
    int order;       // rises through the function; a new node shares that of the node it was put before
    int region;      // a dataflow block, or a run of pure bindings. No match spans two
    int generation;  // 0 in the source; otherwise one more than the least generation among the nodes that it replaced
    int made_in;     // the round that made it, in which no pattern looks into it; 0 in the source
    int queued_for;  // the last round for which it was queued
    int searched_in; // the last sweep that listed candidates for an output through its users
    int spent_in;    // the last sweep that gave it up as a candidate, because it had been used
    short reach;     // how many levels of its users were queued with it
    bool is_watched; // a rule has read its uses
    bool is_untidy;  // it waits for the clean-up
} Place;

// The `index` of a node is that of its place.
typedef struct Places {
    Arena *arena;
    VEC(Place) all;
    int round; // from 1
    // A sweep is a pass of one pattern down the function, and this is its number. The lists of candidates for separate
    // outputs hold for one sweep, so the number also rises with any rewrite that could add to one of them. It is 0
    // where nodes are not tried in order.
    int sweep;
    Map pools;        // those lists of candidates
    bool has_watched; // whether any place is watched
} Places;

// Gives a place to every node of the function that is not a leaf, in order.
void places_number(Places *places, Function *function);
// Gives `node`, and the nodes within it, places like `model`.
void places_add(Places *places, Node *node, Place model);
// A leaf gets its place when that is first asked for. The pointer holds until another place is added.
Place *place_of(Places *places, Node *node);
// Whether `a` stands before `b`. A leaf stands before any other node.
bool place_precedes(Places *places, Node *a, Node *b);
void places_sort(Places *places, Nodes *nodes);

// Whether its users may be reading its operands, as far as a pattern is concerned.
static inline bool node_is_passage(const Node *node) {
    return node->kind == NODE_CALL && node->call.op->traits & OP_STRUCTURAL &&
           (node_is(node, "alias") || node_is(node, "tuple"));
}

// Whether a node that is not a leaf has been taken out of its block.
static inline bool node_is_removed(const Node *node) {
    return !node_is_leaf(node) && !node->block;
}
