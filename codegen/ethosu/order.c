// Orders a segment depth first from its outputs. Of a node's operands, the one that needs most room to be computed,
// beyond what it then keeps, goes first. Ties keep the order of the source.
#include "codegen/ethosu/program.h"

typedef struct Visit {
    Node *node;
    int64_t kept, peak; // bytes, were the graph a tree
    bool is_entered;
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
    return order;
}
