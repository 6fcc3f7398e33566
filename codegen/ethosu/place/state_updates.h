// Which state a call of the NPU updates in place, and when it may overwrite the old value.
#pragma once

#include "codegen/ethosu/place/program.h"

enum { AT_END_OF_CALL = -1 };

typedef struct StateUpdate {
    Node *param, *next;
    bool is_read; // by the call
    // The next value is copied to the state just after the node at this place in the order, and needs no buffer of its
    // own. With AT_END_OF_CALL it waits in one until all nodes have run.
    int after;
} StateUpdate;

typedef VEC(StateUpdate) StateUpdates;

// Lists the state that starts reset, and that no other segment reads or makes. `order` is that of the segment's nodes.
StateUpdates find_state_updates(Arena *arena, const Program *program, const Segment *segment, const Nodes *order);
// Whether an output of the segment has no use but as the next value of these.
bool serves_only_state(const Program *program, const StateUpdates *updates, const Node *output);
