#include "sema/rewrite/worklist.h"

#include "sema/ir/provenance.h"
#include "sema/ir/transform.h"
#include "sema/rewrite/match/twins.h"

Worklist worklist_new(Context *ctx, Function *function, int reach) {
    Arena *arena = arena_create(ctx);
    Worklist work = {.ctx = ctx, .arena = arena, .function = function, .places = {.arena = arena}, .reach = reach};
    places_number(&work.places, function);
    return work;
}

void worklist_destroy(Worklist *work) {
    arena_destroy(work->arena);
}

static Nodes all_nodes(Worklist *work) {
    Nodes nodes = {.items = NEW_ARRAY(work->arena, Node *, work->places.all.count), .capacity = work->places.all.count};
    vec_each(place, &work->places.all) nodes.items[nodes.count++] = place->node;
    return nodes;
}

Nodes worklist_next_round(Worklist *work) {
    if (work->places.round++ == 0) return all_nodes(work);
    Nodes nodes = work->queued;
    work->queued = work->spare;
    work->queued.count = 0;
    work->spare = nodes;
    places_sort(&work->places, &nodes);
    return nodes;
}

// Queues `node` and `reach` levels of its users.
static void queue(Worklist *work, Node *node, int reach) {
    Place *place = place_of(&work->places, node);
    bool is_queued = place->queued_for == work->places.round + 1;
    if (is_queued && place->reach >= reach) return;
    place->queued_for = work->places.round + 1;
    place->reach = (short)reach;
    if (!is_queued && node->kind == NODE_CALL) vec_push(work->arena, &work->queued, node);
    if (reach > 0)
        use_each(use, node) queue(work, use->user, reach - 1);
}

// A node's uses matter twice: a guard may have counted them, and the search for separate outputs may have passed the
// node over because it was in use.
static void uses_changed(Worklist *work, Node *node) {
    Places *places = &work->places;
    if (places->pools.count && place_of(places, node)->spent_in == places->sweep) places->sweep++;
    if (places->has_watched && place_of(places, node)->is_watched) queue(work, node, work->reach);
}

static void mark_untidy(Worklist *work, Node *node) {
    Place *place = place_of(&work->places, node);
    if (!work->is_cleaned || place->is_untidy) return;
    place->is_untidy = true;
    vec_push(work->arena, &work->untidy, node);
}

// Notes that an operand of `node` has changed.
static void touch(Worklist *work, Node *node) {
    queue(work, node, work->reach - 1);
    mark_untidy(work, node);
}

void worklist_add(Worklist *work, Node *node, Place place) {
    int first = work->places.all.count;
    places_add(&work->places, node, place);
    for (int i = first, end = work->places.all.count; i < end; i++) {
        Node *added = work->places.all.items[i].node;
        // Its users are new too, or are about to be touched.
        queue(work, added, 0);
        mark_untidy(work, added);
        for (int j = 0; j < added->operand_count; j++) uses_changed(work, node_operand(added, j));
    }
}

static bool is_unused(const Node *node) {
    return node->block && node->kind != NODE_RETURN && node_is_dead(node);
}

static void gather_operands(Worklist *work, const Node *node) {
    for (int i = 0; i < node->operand_count; i++) vec_push(work->arena, &work->dying, node_operand(node, i));
    Block *blocks[2];
    for (int i = 0, count = node_blocks(node, blocks); i < count; i++)
        for (const Node *inner = blocks[i]->first; inner; inner = inner->next) gather_operands(work, inner);
}

int worklist_remove_unused(Worklist *work, Node *start) {
    int least = INT32_MAX;
    vec_push(work->arena, &work->dying, start);
    while (work->dying.count) {
        Node *node = vec_pop(&work->dying);
        if (!is_unused(node)) {
            uses_changed(work, node);
            continue;
        }
        int generation = place_of(&work->places, node)->generation;
        least = MIN(least, generation);
        gather_operands(work, node);
        node_remove(node);
    }
    return least;
}

void worklist_redirect(Worklist *work, Node *node, Node *replacement) {
    use_each(use, node) touch(work, use->user);
    node_replace_uses(node, replacement);
    // The replacement's new users may be candidates for a separate output, so the lists of those are out of date.
    Places *places = &work->places;
    if (places->pools.count &&
        (place_of(places, replacement)->searched_in == places->sweep || node_is_passage(replacement)))
        places->sweep++;
    uses_changed(work, replacement);
}

// Whether `node` can be used wherever `other` can.
static bool dominates(Worklist *work, Node *node, Node *other) {
    while (other && other->block != node->block) {
        other = other->block->owner;
        if (other && other->kind == NODE_FUNCTION) return false;
    }
    return other && place_precedes(&work->places, node, other);
}

// Puts `kept` in place of `node`, which computes the same.
static void merge(Worklist *work, Node *node, Node *kept) {
    int generation = place_of(&work->places, node)->generation;
    Place *place = place_of(&work->places, kept);
    place->generation = MAX(place->generation, generation);
    node_take_on(work->ctx, kept, node_provenance(work->ctx, node));
    worklist_redirect(work, node, kept);
    worklist_remove_unused(work, node);
}

// Removes a node that is unused, that only names another, or that repeats a call which the clean-up has seen.
static void clean_node(Worklist *work, Node *node) {
    if (node_is_removed(node)) return;
    if (is_unused(node)) {
        worklist_remove_unused(work, node);
        return;
    }
    if (node->kind != NODE_CALL || !node_is_pure(node)) return;
    Node *shortcut = node_shortcut(node);
    if (shortcut != node) {
        if (!shortcut->name && !node_is_leaf(shortcut)) shortcut->name = node->name;
        merge(work, node, shortcut);
        return;
    }
    const void *key = hash_key(call_hash(node));
    Node *twin = map_get(&work->by_hash, key);
    bool is_twin = twin && twin != node && !node_is_removed(twin) && calls_are_twins(twin, node);
    if (is_twin && dominates(work, twin, node)) {
        merge(work, node, twin);
        return;
    }
    map_put(work->arena, &work->by_hash, key, node);
    if (is_twin && dominates(work, node, twin)) merge(work, twin, node);
}

static void clean_block(Worklist *work, Block *block) {
    // Whatever cleaning a node removes stands before it.
    block_each(node, block) {
        Block *blocks[2];
        for (int i = 0, count = node_blocks(node, blocks); i < count; i++) clean_block(work, blocks[i]);
        clean_node(work, node);
    }
}

void worklist_clean(Worklist *work) {
    if (!work->is_cleaned) clean_block(work, work->function->body);
    work->is_cleaned = true;
    for (int i = 0; i < work->untidy.count; i++) {
        place_of(&work->places, work->untidy.items[i])->is_untidy = false;
        clean_node(work, work->untidy.items[i]);
    }
    work->untidy.count = 0;
}
