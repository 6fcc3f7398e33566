// Orders a segment depth first from its outputs. Of a node's operands, the one that needs most room to be computed,
// beyond what it then keeps, goes first. Ties keep the order of the source. A node that frees more than it makes does
// not wait for its turn.
#include "codegen/ethosu/place/program.h"

typedef struct Visit {
    Node *node;
    int64_t kept, peak; // bytes, were the graph a tree
    bool is_entered, is_listed;
    int next;                // among `operands`
    struct Visit **operands; // those within the segment, in the order in which they are visited
    int count;
} Visit;

static bool goes_before(const Visit *a, const Visit *b) {
    int64_t a_room = a->peak - a->kept, b_room = b->peak - b->kept;
    return a_room != b_room ? a_room > b_room : a < b;
}

static void add_operand(Visit *visit, Visit *operand) {
    int at = visit->count++;
    for (; at > 0 && goes_before(operand, visit->operands[at - 1]); at--) visit->operands[at] = visit->operands[at - 1];
    visit->operands[at] = operand;
}

static void measure(Visit *visit) {
    int64_t held = 0;
    for (int i = 0; i < visit->count; i++) {
        visit->peak = MAX(visit->peak, held + visit->operands[i]->peak);
        held += visit->operands[i]->kept;
    }
    visit->kept = type_bytes(visit->node->type);
    visit->peak = MAX(visit->peak, op_is_native(visit->node->call.op) ? held + visit->kept : visit->kept);
}

// Without recursion, as a chain may be as long as the model.
static void walk(Visit *root, Visit **stack, Arena *arena, Nodes *order) {
    int depth = 0;
    stack[depth++] = root;
    root->is_entered = true;
    while (depth) {
        Visit *top = stack[depth - 1];
        if (top->next == top->count) {
            vec_push(arena, order, top->node);
            depth--;
            continue;
        }
        Visit *operand = top->operands[top->next++];
        if (!operand->is_entered) stack[depth++] = operand;
        operand->is_entered = true;
    }
}

// Freeing early

typedef struct Listing {
    Arena *arena;
    const Map *visits; // of the segment's nodes
    Nodes order;
} Listing;

static bool is_made(const Listing *listing, const Node *node) {
    const Visit *visit = map_get(listing->visits, node);
    return !visit || visit->is_listed;
}

// The one node of the segment that has yet to read a value; NULL if there are more, or a view of it may be read later.
static Visit *last_reader(const Listing *listing, const Node *node) {
    enum { MOST_READERS = 8 }; // as each of them leads to a look at all
    Visit *last = NULL;
    int readers = 0;
    use_each(use, node) {
        if (++readers > MOST_READERS) return NULL;
        Visit *user = map_get(listing->visits, use->user);
        if (!user || !op_is_native(user->node->call.op) || (last && !user->is_listed)) return NULL;
        if (!user->is_listed) last = user;
    }
    return last;
}

// The room that a node's result takes, which is that of a concat if it is made there.
static int64_t room_taken(const Node *node) {
    int64_t bytes = type_bytes(node->type);
    use_each(use, node) {
        if (node_is(use->user, "concat")) bytes = MAX(bytes, type_bytes(use->user->type));
    }
    return bytes;
}

static bool frees_room(const Listing *listing, const Node *reader, const Node *read) {
    for (int i = 0; i < reader->operand_count; i++) {
        const Node *operand = node_operand(reader, i);
        if (!is_made(listing, operand)) return false;
    }
    return room_taken(reader) < type_bytes(read->type);
}

static void list(Listing *listing, Visit *visit) {
    visit->is_listed = true;
    vec_push(listing->arena, &listing->order, visit->node);
}

static Nodes free_early(Arena *arena, const Map *visits, const Nodes *order) {
    Listing listing = {arena, visits};
    vec_each(node, order) {
        if (is_made(&listing, *node)) continue;
        list(&listing, map_get(visits, *node));
        for (int i = 0; i < (*node)->operand_count; i++) {
            const Node *read = node_operand(*node, i);
            bool is_own = read->kind == NODE_PARAM || (read->kind == NODE_CALL && op_is_native(read->call.op));
            Visit *reader = is_own ? last_reader(&listing, read) : NULL;
            if (reader && frees_room(&listing, reader->node, read)) list(&listing, reader);
        }
    }
    return listing.order;
}

Nodes ethosu_order_nodes(Arena *arena, const Segment *segment) {
    Visit *visits = NEW_ARRAY(arena, Visit, segment->nodes.count);
    Map by_node = {0};
    for (int i = 0; i < segment->nodes.count; i++) {
        Node *node = segment->nodes.items[i];
        visits[i] = (Visit){.node = node, .operands = NEW_ARRAY(arena, Visit *, node->operand_count)};
        for (int j = 0; j < node->operand_count; j++) {
            Visit *operand = map_get(&by_node, node_operand(node, j));
            if (operand) add_operand(&visits[i], operand);
        }
        measure(&visits[i]);
        map_put(arena, &by_node, node, &visits[i]);
    }

    Nodes order = {0};
    Visit **stack = NEW_ARRAY(arena, Visit *, segment->nodes.count);
    vec_each(output, &segment->outputs) {
        Visit *root = map_get(&by_node, *output);
        if (!root->is_entered) walk(root, stack, arena, &order);
    }
    return free_early(arena, &by_node, &order);
}
