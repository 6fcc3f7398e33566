// Matches a pattern of several outputs with separate bindings, such as three matmuls of one input.
//
// The node at which the pattern is tried, the anchor, is matched with one output. That binds the values which the
// outputs share, and the candidates for the others are found by going up from those values through their users. Two
// bindings can be outputs of one match only if nothing needs the first before the second is computed, since the
// replacement must give them all at one place.
//
// A value may have thousands of users, and searching them from each anchor would be quadratic. So beyond a few, its
// candidates are listed once for each pass down the function, in a pool from which they drop as they become too old to
// be anyone's partner.
#include "sema/rewrite/match/goal.h"

// The node of `block` that is, or holds, `node`.
static Node *within(Node *node, const Block *block) {
    while (node->block != block) node = node->block->owner;
    return node;
}

// Whether the pattern has a place for `node` as the operand of one of its calls, where an output may be used early.
static bool may_be_inner(const Pattern *pattern, const Node *node) {
    vec_each(op, &pattern->inner_ops)
        if (!*op || *op == node->call.op) return true;
    return false;
}

// Whether two bindings could be outputs of one match: nothing outside it may need the first before the second is there.
static bool may_go_together(Matcher *matcher, Node *a, Node *b) {
    Places *places = matcher->places;
    if (a == b || a->block != b->block) return false;
    bool is_first = place_precedes(places, a, b);
    Node *first = is_first ? a : b, *second = is_first ? b : a;
    if (may_be_inner(matcher->pattern, first)) return true;
    use_each(use, first)
        if (!place_precedes(places, second, within(use->user, second->block))) return false;
    return true;
}

// Whether `node` could be output `index`, beside those that have been found.
static bool may_be_output(Matcher *matcher, int index, Node *node) {
    const int *kinds = matcher->pattern->output_kinds;
    if (!matcher->looks_ahead && !place_precedes(matcher->places, node, matcher->anchor)) return false;
    for (int i = 0; i < matcher->roots.count; i++) {
        Node *root = matcher->roots.items[i];
        if (!root) continue;
        if (!may_go_together(matcher, node, root)) return false;
        if (kinds[i] == kinds[index] && place_precedes(matcher->places, node, root) != (index < i)) return false;
    }
    return true;
}

typedef struct Search {
    Matcher *matcher;
    const Term *output; // or NULL: the term for which only what `may_be_output` is wanted
    int index;
    Map seen;              // Node* to the term for which it was last gathered
    bool finds_only_start; // only finds the bound values at which it would start
    uint64_t start;        // their hash
    int most_uses;         // of any of them
} Search;

static void add_users(Search *search, Term *term, const Nodes *operands, Nodes *nodes) {
    Matcher *matcher = search->matcher;
    if (search->finds_only_start) return;
    vec_each(operand, operands) {
        place_of(matcher->places, *operand)->searched_in = matcher->places->sweep;
        use_each(use, *operand) {
            Node *user = use->user;
            if (user->kind != NODE_CALL) continue;
            bool is_passed = node_is_passage(user);
            bool is_wanted = is_passed || (term_accepts_op(term, user->call.op) &&
                                           (term != search->output || may_be_output(matcher, search->index, user)));
            if (!is_wanted || map_get(&search->seen, user) == term) continue;
            map_put(matcher->scratch, &search->seen, user, term);
            if (is_passed) add_users(search, term, &(Nodes){.items = &user, .count = 1}, nodes);
            else vec_push(matcher->scratch, nodes, user);
        }
    }
}

// Adds the nodes that `term` might meet, given what is bound within it. False if nothing is.
static bool gather(Search *search, Term *term, Nodes *nodes) {
    Matcher *matcher = search->matcher;
    Value bound = matcher->bound[term->id];
    if (bound.kind == VALUE_NODE && bound.node->kind != NODE_CONSTANT && bound.node->kind != NODE_LITERAL) {
        vec_push(matcher->scratch, nodes, bound.node);
        search->start = hash_mix(hash_mix(search->start, (uintptr_t)term), (uintptr_t)bound.node);
        search->most_uses = MAX(search->most_uses, node_reader_count(bound.node));
        return true;
    }
    // Either alternative may lack the values that are bound, and a chain's operands may stand at any depth in it.
    if (term->kind == TERM_CHOICE || (term->kind == TERM_EITHER && term->items.items[1]->kind == TERM_CHAIN))
        return false;
    bool is_found = false;
    vec_each(item, &term->items)
        if (!is_found || term->kind == TERM_EITHER) is_found |= gather(search, *item, nodes);
    vec_each(argument, &term->arguments) {
        Nodes operands = {0};
        if (!gather(search, argument->term, &operands)) continue;
        add_users(search, term, &operands, nodes);
        return true;
    }
    return is_found;
}

// The nodes that `term` might meet, in the order of the function. False if it shares no value with what has matched.
static bool find_candidates(Search search, Term *term, Nodes *nodes) {
    if (!gather(&search, term, nodes)) return false;
    places_sort(search.matcher->places, nodes);
    return true;
}

// All the candidates for an output that come of the same shared values. As the anchor moves down the function, they
// pass from `ahead` to `behind`, and leave that when they are used, so no anchor looks through all of them.
typedef struct CandidatePool {
    int sweep;
    Nodes ahead; // in order, from `next` on
    int next;
    Nodes behind;
} CandidatePool;

static CandidatePool *pool_of(Matcher *matcher, Term *term, uint64_t start) {
    Places *places = matcher->places;
    const void *key = hash_key(hash_mix(start, (uintptr_t)term));
    CandidatePool *pool = map_get(&places->pools, key);
    if (!pool) map_put(places->arena, &places->pools, key, pool = NEW(places->arena, CandidatePool));
    if (pool->sweep == places->sweep) return pool;
    Nodes nodes = {0};
    find_candidates((Search){.matcher = matcher}, term, &nodes);
    pool->sweep = places->sweep;
    pool->ahead.count = pool->next = pool->behind.count = 0;
    vec_each(node, &nodes) vec_push(places->arena, &pool->ahead, *node);
    return pool;
}

// The order after which no binding can go together with `node`.
static int last_partner(Matcher *matcher, const Node *node) {
    int order = INT32_MAX;
    if (may_be_inner(matcher->pattern, node)) return order;
    use_each(use, node) order = MIN(order, place_of(matcher->places, use->user)->order);
    return order;
}

static void take_from_pool(Matcher *matcher, CandidatePool *pool, int index, Nodes *nodes) {
    Places *places = matcher->places;
    int order = place_of(places, matcher->anchor)->order, kept = 0;
    for (; pool->next < pool->ahead.count && place_of(places, pool->ahead.items[pool->next])->order <= order;
         pool->next++)
        vec_push(places->arena, &pool->behind, pool->ahead.items[pool->next]);
    vec_each(node, &pool->behind) {
        if (node_is_removed(*node)) continue;
        if (last_partner(matcher, *node) < order) {
            place_of(places, *node)->spent_in = places->sweep;
            continue;
        }
        pool->behind.items[kept++] = *node;
        if (may_be_output(matcher, index, *node)) vec_push(matcher->scratch, nodes, *node);
    }
    pool->behind.count = kept;
    int last = matcher->looks_ahead ? last_partner(matcher, matcher->anchor) : order;
    for (int i = pool->next; i < pool->ahead.count && place_of(places, pool->ahead.items[i])->order <= last; i++) {
        Node *node = pool->ahead.items[i];
        if (!node_is_removed(node) && may_be_output(matcher, index, node)) vec_push(matcher->scratch, nodes, node);
    }
}

// Finds the candidates for output `index`, from a pool where there are many. Returns false as `find_candidates` does.
static bool find_partners(Matcher *matcher, Term *term, int index, Nodes *nodes) {
    enum { FEW_USES = 16 };
    Search probe = {.matcher = matcher, .finds_only_start = true};
    if (!gather(&probe, term, &(Nodes){0})) return false;
    if (!matcher->places->sweep || probe.most_uses <= FEW_USES)
        return find_candidates((Search){.matcher = matcher, .output = term_uncast(term), .index = index}, term, nodes);
    take_from_pool(matcher, pool_of(matcher, term, probe.start), index, nodes);
    return true;
}

static bool is_covered(const Matcher *matcher, const Node *node) {
    vec_each(met, &matcher->calls)
        if (met->node == node) return true;
    return false;
}

// Whether all that the match reads is known before `position`.
static bool has_inputs_before(Matcher *matcher, Node *position) {
    vec_each(met, &matcher->calls)
        for (int i = 0; i < met->node->operand_count; i++) {
            Node *operand = node_resolve(node_operand(met->node, i));
            if (!place_precedes(matcher->places, operand, position) && !is_covered(matcher, operand)) return false;
        }
    return true;
}

static bool value_reads_root(const Matcher *matcher, Value value) {
    if (value_is_sequence(value))
        vec_each(item, value.list)
            if (value_reads_root(matcher, *item)) return true;
    vec_each(root, &matcher->roots)
        if (value.kind == VALUE_NODE && value.node == *root) return true;
    return false;
}

// Chooses where the replacement goes: after all that it may read, and before all that read the outputs. `group` is
// what `*xs` stands for in the members of a group, or NULL.
static bool choose_position(Matcher *matcher, const MatchGoal *goal, List *group) {
    Places *places = matcher->places;
    const Pattern *pattern = matcher->pattern;
    Node *first = matcher->roots.items[0], *last = first;
    vec_each(root, &matcher->roots) {
        if (place_precedes(places, *root, first)) first = *root;
        if (place_precedes(places, last, *root)) last = *root;
    }
    bool reads_root = value_reads_root(matcher, group ? (Value){.kind = VALUE_TUPLE, .list = group}
                                                      : matcher->bound[pattern->terms.count]);
    for (int i = 0; i < pattern->definition->params.count; i++)
        reads_root |= value_reads_root(matcher, matcher->bound[i]);
    if (reads_root)
        return MISS(matcher, structure_progress(matcher), goal->term->span, last->span,
                    "one output is an input of another");
    matcher->position = group && has_inputs_before(matcher, first) ? first : last;
    vec_each(root, &matcher->roots)
        use_each(use, *root) {
            Node *user = within(use->user, last->block);
            if (place_precedes(places, user, matcher->position) && !is_covered(matcher, user))
                return MISS(matcher, structure_progress(matcher), goal->term->span, user->span,
                            "%s is used before the last output is computed", node_text(matcher->ctx, *root));
        }
    return true;
}

static bool find_output(Matcher *matcher, const MatchGoal *goal);

static bool try_output(Matcher *matcher, const MatchGoal *goal, int index, Node *node) {
    if (!may_be_output(matcher, index, node)) return false;
    MatchGoal rest = {.step = find_output, .term = goal->term, .number = index - 1, .next = goal->next};
    Checkpoint start = checkpoint(matcher);
    matcher->roots.items[index] = node;
    if (match_term(matcher, &(MatchGoal){.step = match_term,
                                         .term = goal->term->items.items[index],
                                         .found = value_node(node),
                                         .holder = node,
                                         .next = &rest}))
        return true;
    matcher->roots.items[index] = NULL;
    backtrack(matcher, start);
    may_retry(matcher);
    return false;
}

// Seeks an output that shares no value with the others. It tries the bindings before the anchor, nearest first, and
// then those after it, up to the anchor's first use.
static bool try_neighbours(Matcher *matcher, const MatchGoal *goal, int index) {
    Term *output = goal->term->items.items[index];
    for (Node *node = matcher->anchor->previous; node && !matcher->has_failed; node = node->previous)
        if (node->kind == NODE_CALL && term_has_root(output, node->call.op) && try_output(matcher, goal, index, node))
            return true;
    for (Node *node = matcher->anchor->next; matcher->looks_ahead && node && !matcher->has_failed; node = node->next) {
        if (!may_go_together(matcher, matcher->anchor, node)) break;
        if (node->kind == NODE_CALL && term_has_root(output, node->call.op) && try_output(matcher, goal, index, node))
            return true;
    }
    return false;
}

// The step that finds output `number`, or the nearest before it that is still missing.
static bool find_output(Matcher *matcher, const MatchGoal *goal) {
    Node **roots = matcher->roots.items;
    const int *kinds = matcher->pattern->output_kinds;
    int index = goal->number, alike = 0;
    while (index >= 0 && roots[index]) index--;
    if (index < 0) return choose_position(matcher, goal, NULL) && solve(matcher, goal->next);
    Term *term = goal->term->items.items[index];
    Nodes nodes = {0};
    if (!find_partners(matcher, term, index, &nodes) && try_neighbours(matcher, goal, index)) return true;
    // Enough must be left for the outputs of the same kind that come before this one.
    for (int i = 0; i < index; i++) alike += !roots[i] && kinds[i] == kinds[index];
    for (int i = nodes.count - 1; i >= alike && !matcher->has_failed; i--)
        if (try_output(matcher, goal, index, nodes.items[i])) return true;
    return MISS(matcher, structure_progress(matcher), term->span, matcher->anchor->span,
                "no other binding is %s of the same values, and unused until the last output is computed",
                term_ops_text(matcher->ctx, term_call(term)));
}

static bool check_member(Matcher *matcher, const MatchGoal *goal) {
    return check_deferred(matcher, (Checkpoint){.calls = goal->number, .deferred_types = (int)goal->found.integer});
}

static bool add_member(Matcher *matcher, Term *term, Node *node, List *items) {
    Checkpoint start = checkpoint(matcher);
    MatchGoal check = {.step = check_member, .found = value_int(start.deferred_types), .number = start.calls};
    if (!match_repeated(
            matcher,
            &(MatchGoal){.step = match_term, .term = term, .found = value_node(node), .holder = node, .next = &check},
            items)) {
        backtrack(matcher, start);
        return false;
    }
    vec_push(matcher->scratch, &matcher->roots, node);
    return true;
}

// Adds the nodes that are like the anchor. With `needs_position`, only those that leave the replacement a place to go.
static bool add_members(Matcher *matcher, const MatchGoal *goal, const Nodes *nodes, List *items, bool needs_position) {
    vec_each(node, nodes) {
        if (matcher->looks_ahead ? *node == matcher->anchor : !place_precedes(matcher->places, matcher->anchor, *node))
            continue;
        Checkpoint start = checkpoint(matcher);
        if (!add_member(matcher, goal->term->items.items[0], *node, items) || !needs_position ||
            choose_position(matcher, goal, items))
            continue;
        backtrack(matcher, start);
        items->count--;
    }
    return matcher->roots.count > 1 && choose_position(matcher, goal, items);
}

// Matches `[f(x, w) for w in ws]` with the anchor and every later binding that is like it. If that group leaves the
// replacement no place to go, it is gathered again, less the members that are in the way.
static bool find_group(Matcher *matcher, const MatchGoal *goal) {
    Term *term = goal->term->items.items[0];
    Value items = value_tuple(matcher->scratch, NULL, 0);
    if (!add_member(matcher, term, matcher->anchor, items.list)) return false;
    Nodes nodes = {0};
    if (!find_candidates((Search){.matcher = matcher}, term, &nodes))
        block_each(node, matcher->anchor->block)
            if (node->kind == NODE_CALL && term_has_root(term, node->call.op)) vec_push(matcher->scratch, &nodes, node);
    Checkpoint alone = checkpoint(matcher);
    for (int attempt = 0; attempt < 2; attempt++) {
        if (add_members(matcher, goal, &nodes, items.list, attempt > 0)) {
            bind_term(matcher, matcher->pattern->terms.count, items);
            return solve(matcher, goal->next);
        }
        backtrack(matcher, alone);
        items.list->count = 1;
    }
    return MISS(matcher, PROGRESS_GUARDS - 1, term->span, matcher->anchor->span,
                "no other binding is like %s, and can be computed together with it",
                node_text(matcher->ctx, matcher->anchor));
}

bool match_outputs(Matcher *matcher, const MatchGoal *goal) {
    const Terms *outputs = &goal->term->items;
    if (!matcher->places) return false;
    if (outputs->items[0]->repeat == REPEAT_ITEM) return find_group(matcher, goal);
    matcher->roots = (Nodes){.items = NEW_ARRAY(matcher->scratch, Node *, outputs->count),
                             .count = outputs->count,
                             .capacity = outputs->count};
    MatchGoal others = {.step = find_output, .term = goal->term, .number = outputs->count - 1, .next = goal->next};
    Checkpoint start = checkpoint(matcher);
    for (int i = outputs->count - 1; i >= 0; i--) {
        matcher->roots.items[i] = matcher->anchor;
        if (match_term(matcher, &(MatchGoal){.step = match_term,
                                             .term = outputs->items[i],
                                             .found = goal->found,
                                             .holder = goal->holder,
                                             .next = &others}))
            return true;
        matcher->roots.items[i] = NULL;
        backtrack(matcher, start);
    }
    return false;
}
