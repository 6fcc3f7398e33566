#include "sema/rewrite/places.h"

#include <stdlib.h>

static void add_place(Places *places, Node *node, Place place) {
    place.node = node;
    node->index = places->all.count;
    vec_push(places->arena, &places->all, place);
}

// The new nodes of a replacement all share one order.
static void number_block(Places *places, Block *block, Place model, bool is_new) {
    const Node *previous = NULL;
    for (Node *node = block->first; node; previous = node, node = node->next) {
        if (!is_new) model.order = places->all.count + 1;
        bool is_barrier = node->kind == NODE_IF || !node_is_pure(node);
        if (!previous || is_barrier || previous->kind == NODE_IF || !node_is_pure(previous) ||
            previous->dataflow != node->dataflow)
            model.region = places->all.count + 1;
        add_place(places, node, model);
        Block *blocks[2];
        for (int i = 0, count = node_blocks(node, blocks); i < count; i++)
            number_block(places, blocks[i], model, is_new);
    }
}

void places_number(Places *places, Function *function) {
    int count = 0;
    for (const Node *node = function->body->first; node; node = node->next) count++;
    places->all.capacity = count + count / 2;
    places->all.items = NEW_ARRAY(places->arena, Place, places->all.capacity);
    number_block(places, function->body, (Place){0}, false);
}

void places_add(Places *places, Node *node, Place model) {
    add_place(places, node, model);
    Block *blocks[2];
    for (int i = 0, count = node_blocks(node, blocks); i < count; i++) number_block(places, blocks[i], model, true);
}

Place *place_of(Places *places, Node *node) {
    if (node->index < 0 || node->index >= places->all.count || places->all.items[node->index].node != node)
        add_place(places, node, (Place){0});
    return &places->all.items[node->index];
}

bool place_precedes(Places *places, Node *a, Node *b) {
    int order = place_of(places, a)->order, other = place_of(places, b)->order;
    if (order != other || node_is_leaf(a)) return order < other;
    for (Node *node = a->next; node && place_of(places, node)->order == order; node = node->next)
        if (node == b) return true;
    return false;
}

typedef struct SortKey {
    int order, index;
} SortKey;

static int compare_keys(const void *left, const void *right) {
    const SortKey *a = left, *b = right;
    return a->order != b->order ? a->order - b->order : a->index - b->index;
}

// Nodes that share an order are taken as they were made.
void places_sort(Places *places, Nodes *nodes) {
    if (nodes->count < 2) return;
    ArenaMark mark = arena_mark(places->arena);
    SortKey *keys = NEW_ARRAY(places->arena, SortKey, nodes->count);
    for (int i = 0; i < nodes->count; i++) {
        int index = nodes->items[i]->index;
        keys[i] = (SortKey){.order = places->all.items[index].order, .index = index};
    }
    qsort(keys, (size_t)nodes->count, sizeof *keys, compare_keys);
    for (int i = 0; i < nodes->count; i++) nodes->items[i] = places->all.items[keys[i].index].node;
    arena_rewind(places->arena, mark);
}
