// A streaming model has a window of past values for each layer. If all their next values waited for the end of the
// call, the arena would hold the state twice. So each is stored as soon as the old value has been read for the last
// time.
#include "codegen/ethosu/place/state_updates.h"

#include <limits.h>

#include "sema/ir/state.h"

static int count_of(const Nodes *nodes, const Node *node) {
    int count = 0;
    vec_each(item, nodes) count += *item == node;
    return count;
}

// Counts the segments that have the node as an input.
static int readers_of(const Partition *partition, const Node *node) {
    int count = 0;
    vec_each(segment, &partition->segments) count += count_of(&segment->inputs, node);
    return count;
}

// The places of a segment's nodes in its order.
typedef struct NodePlaces {
    const Segment *segment;
    const Nodes *order;
    Map by_node;
} NodePlaces;

static int place_of(const NodePlaces *places, const Node *node) {
    Node *const *item = map_get(&places->by_node, node);
    return item ? (int)(item - places->order->items) : -1;
}

// Returns the last place at which the bytes of a value are read, itself or through a view. It is INT_MAX if a view of
// it leaves the segment, or lies too deep to follow.
static int last_read(const NodePlaces *places, const Node *value, int depth) {
    enum { MAX_DEPTH = 16 }; // of views of views
    if (depth > MAX_DEPTH || count_of(&places->segment->outputs, value)) return INT_MAX;
    int last = -1;
    use_each(use, value) {
        int place = place_of(places, use->user);
        if (place < 0) continue;
        bool is_view = !op_is_native(use->user->call.op) && !node_is(use->user, "concat");
        int through_view = is_view ? last_read(places, use->user, depth + 1) : place;
        last = MAX(last, MAX(place, through_view));
    }
    return last;
}

StateUpdates find_state_updates(Arena *arena, const Program *program, const Segment *segment, const Nodes *order) {
    const Partition *partition = &program->partition;
    const Nodes *params = &program->function->params, *results = &partition->results;
    int count = program->options.uses_resource_variables ? 0 : function_state_count(program->function);
    NodePlaces places = {.segment = segment, .order = order};
    for (int i = 0; count && i < order->count; i++) map_put(arena, &places.by_node, order->items[i], &order->items[i]);

    StateUpdates updates = {0};
    for (int i = 0; i < count; i++) {
        Node *param = params->items[params->count - count + i], *next = results->items[results->count - count + i];
        int reads = count_of(&segment->inputs, param);
        if (!count_of(&segment->outputs, next) || readers_of(partition, param) != reads || count_of(results, param) ||
            !state_starts_reset(program->ctx, program->function, i))
            continue;
        int last = last_read(&places, param, 0);
        bool can_be_early = last < INT_MAX && count_of(results, next) == 1 && !readers_of(partition, next);
        int after = can_be_early ? MAX(last, place_of(&places, next)) : AT_END_OF_CALL;
        vec_push(arena, &updates, (StateUpdate){.param = param, .next = next, .is_read = reads > 0, .after = after});
    }
    return updates;
}

bool serves_only_state(const Program *program, const StateUpdates *updates, const Node *output) {
    int count = 0;
    vec_each(update, updates) count += update->next == output;
    return count && count == count_of(&program->partition.results, output) && !readers_of(&program->partition, output);
}
