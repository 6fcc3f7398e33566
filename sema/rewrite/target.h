// Offload tables: the @R.offload patterns of an @R.target class say what a device runs.
#pragma once

#include "sema/rewrite/rules.h"

typedef struct Entry {
    Name name;      // of the function
    Name composite; // "class.function"
    int64_t priority;
    Closure *definition;
} Entry;

struct Target {
    Loader *loader;
    Class *definition;
    VEC(Entry *) entries; // in the order in which they are tried: by priority, then the later one first
    struct PatternIndex *index;
    struct Matcher *matcher;
};

// One match of an entry.
typedef struct Composite {
    const Entry *entry;
    Node *root;
    Nodes nodes;   // the calls that it covers, operands first, so the root is last
    Dict captures; // by the names of the entry's parameters
} Composite;

// Which entry takes each node of a function.
typedef struct Offload {
    VEC(Composite *) composites; // in the order of their roots
    Map by_node;                 // Node* to the Composite* that covers it
} Offload;

// The last target that a unit defines or imports. Reports and returns NULL if it has none, or if that is wrong.
Target *target_of(Loader *loader, const Unit *unit);
Target *target_new(Loader *loader, Class *definition);

// A constant of the class. NULL if it has none of that name.
const Binding *target_constant(const Target *target, const char *name);

// The first entry that matches with `node` as its root, or NULL. A guard that is wrong is reported, and refuses.
const Entry *target_accepts(Target *target, Node *node);
// Why no entry does: the message of the closest one's guard with the values that it read, or the like.
const char *target_refusal(Target *target, Node *node);

// Gives out the nodes of a flat function, entry by entry and top to bottom. No two composites share a node. An inner
// node may have uses outside its composite, unless a guard forbids it, but none of them leads back into it.
Offload target_offload(Target *target, Function *function);

// Whether a node only groups values or takes them apart, and so needs no entry: a tuple, a field or an alias.
bool node_is_plumbing(const Node *node);
