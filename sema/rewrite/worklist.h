// Keeps a function tidy while rules change it, and remembers where they need to look again.
//
// A match is at most as deep as the deepest pattern. So a change can create one only at the changed node, or at its
// users up to that many levels, and only those are queued for the next round. The clean-up likewise goes over the whole
// function once, and after that only over the nodes whose operands have changed. Rewriting therefore takes time in
// proportion to the function and the rewrites, however many rounds there are.
#pragma once

#include "sema/rewrite/places.h"

typedef struct Worklist {
    Context *ctx;
    Arena *arena;
    Function *function;
    Places places;
    int reach;       // how many levels of a changed node's users may match anew
    Nodes queued;    // for the next round
    Nodes spare;     // the nodes of this round, whose room the next one reuses
    Nodes untidy;    // those whose operands have changed since the last clean-up
    Nodes dying;     // the stack of `worklist_remove_unused`
    Map by_hash;     // the calls that the clean-up has seen
    bool is_cleaned; // whether the first clean-up, of the whole function, has run
} Worklist;

// Starts with every call queued.
Worklist worklist_new(Context *ctx, Function *function, int reach);
void worklist_destroy(Worklist *work);

// Starts a round, and returns the calls to look at in it, in order. They last until the next.
Nodes worklist_next_round(Worklist *work);
// Gives a place to a node that has been put in the function, and queues it.
void worklist_add(Worklist *work, Node *node, Place place);
// Points the uses of `node` at `replacement`.
void worklist_redirect(Worklist *work, Node *node, Node *replacement);
// Removes `start` if nothing uses it, and so on through its operands. Returns the least generation of those that went.
int worklist_remove_unused(Worklist *work, Node *start);
// Removes aliases, repeated calls and unused nodes: everywhere the first time, and then around the changes.
void worklist_clean(Worklist *work);
