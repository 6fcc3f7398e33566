// Keeps a function tidy while rules change it, and remembers where they need to look again.
#pragma once

#include "sema/rewrite/places.h"

typedef struct Worklist {
    Context *ctx;
    Arena *arena;
    Function *function;
    Places places;
    int reach;       // how far above a change a match can be affected
    Nodes queued;    // for the next round
    Nodes spare;     // this round's, whose room the next one reuses
    Nodes untidy;    // those whose operands have changed since the last clean-up
    Nodes dying;     // scratch
    Map by_hash;     // the calls that the clean-up has seen
    bool is_cleaned; // whether the whole function has been, once
} Worklist;

// Starts with every call queued.
Worklist worklist_new(Context *ctx, Function *function, int reach);
void worklist_destroy(Worklist *work);

// Starts a round, and returns the calls to look at in it, in order. They last until the next.
Nodes worklist_next_round(Worklist *work);
// Tells of a node that has been put in the function.
void worklist_add(Worklist *work, Node *node, Place place);
// Points the uses of `node` at `replacement`.
void worklist_redirect(Worklist *work, Node *node, Node *replacement);
// Removes `start` if nothing uses it, and so on through its operands. Returns the least generation of those that went.
int worklist_remove_unused(Worklist *work, Node *start);
// Removes aliases, repeated calls and unused nodes: everywhere the first time, and then around the changes.
void worklist_clean(Worklist *work);
