// Finds the outputs of a pattern among separate bindings, by going up from the values that they share.
#include "rewrite/goal.h"

typedef struct Search {
    Matcher *matcher;
    Map seen; // Node* to the term for which it was last gathered
} Search;

static bool gather(Search *search, Term *term, Nodes *nodes);

static void add_users(Search *search, Term *term, const Nodes *operands, Nodes *nodes) {
    Arena *scratch = search->matcher->scratch;
    vec_each(operand, operands)
        use_each(use, *operand) {
            Node *user = use->user;
            if (user->kind != NODE_CALL || map_get(&search->seen, user) == term) continue;
            map_put(scratch, &search->seen, user, term);
            if (node_is(user, "alias") || node_is(user, "tuple")) add_users(search, term, &(Nodes){&user, 1}, nodes);
            else if (term_accepts_op(term, user->call.op)) vec_push(scratch, nodes, user);
        }
}

// Adds the nodes that `term` might meet, given what is bound within it. False if nothing is.
static bool gather(Search *search, Term *term, Nodes *nodes) {
    Matcher *matcher = search->matcher;
    Value bound = matcher->bound[term->id];
    if (bound.kind == VALUE_NODE && bound.node->kind != NODE_CONSTANT && bound.node->kind != NODE_LITERAL) {
        vec_push(matcher->scratch, nodes, bound.node);
        return true;
    }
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

// In the order of the function.
static Nodes candidates(Matcher *matcher, Term *term) {
    Nodes nodes = {0};
    if (gather(&(Search){matcher}, term, &nodes)) {
        places_sort(matcher->places, &nodes);
        return nodes;
    }
    block_each(node, matcher->anchor->block)
        if (node->kind == NODE_CALL && !node_is(node, "alias")) vec_push(matcher->scratch, &nodes, node);
    return nodes;
}

static bool is_covered(const Matcher *matcher, const Node *node) {
    vec_each(met, &matcher->calls)
        if (met->node == node) return true;
    return false;
}

// The node of `block` that is, or holds, `node`.
static Node *within(Node *node, const Block *block) {
    while (node->block != block) node = node->block->owner;
    return node;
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

// Chooses where the replacement goes: after all that it may read, and before all that read the outputs.
static bool choose_position(Matcher *matcher, const Goal *goal) {
    Places *places = matcher->places;
    const Pattern *pattern = matcher->pattern;
    Node *first = matcher->roots.items[0], *last = first;
    vec_each(root, &matcher->roots) {
        if (place_precedes(places, *root, first)) first = *root;
        if (place_precedes(places, last, *root)) last = *root;
    }
    for (int i = 0; i <= pattern->terms.count; i++) {
        bool is_captured = i == pattern->terms.count || term_is_parameter(pattern->terms.items[i]);
        if (is_captured && value_reads_root(matcher, matcher->bound[i]))
            return MISS(matcher, structure_progress(matcher), goal->term->span, last->span,
                        "one output is an input of another");
    }
    bool is_group = goal->term->items.items[0]->repeat == REPEAT_ITEM;
    matcher->position = is_group && has_inputs_before(matcher, first) ? first : last;
    vec_each(root, &matcher->roots)
        use_each(use, *root) {
            Node *user = within(use->user, last->block);
            if (place_precedes(places, user, matcher->position) && !is_covered(matcher, user))
                return MISS(matcher, structure_progress(matcher), goal->term->span, user->span,
                            "%s is used before the last output is computed", node_text(matcher->ctx, *root));
        }
    return solve(matcher, goal->next);
}

// The step that finds output `number`, or the nearest before it that is still missing.
static bool find_output(Matcher *matcher, const Goal *goal) {
    Node **roots = matcher->roots.items;
    int index = goal->number;
    while (index >= 0 && roots[index]) index--;
    if (index < 0) return choose_position(matcher, goal);
    Term *term = goal->term->items.items[index];
    Goal rest = *goal;
    rest.number = index - 1;
    Checkpoint start = checkpoint(matcher);
    Nodes nodes = candidates(matcher, term);
    for (int i = nodes.count - 1; i >= 0; i--) {
        Node *node = nodes.items[i];
        if (value_reads_root(matcher, value_node(node))) continue;
        if (!matcher->looks_ahead && !place_precedes(matcher->places, node, matcher->anchor)) continue;
        roots[index] = node;
        if (match_term(matcher, &(Goal){match_term, term, value_node(node), node, .next = &rest})) return true;
        roots[index] = NULL;
        go_back(matcher, start);
        if (!may_retry(matcher)) return false;
    }
    return MISS(matcher, structure_progress(matcher), term->span, matcher->anchor->span,
                "no other binding is %s of the same values", term_ops_text(matcher->ctx, term_call(term)));
}

static bool check_member(Matcher *matcher, const Goal *goal) {
    return check_deferred(matcher, (Checkpoint){.calls = goal->number, .limits = (int)goal->found.integer});
}

static bool add_member(Matcher *matcher, Term *term, Node *node, List *items) {
    Checkpoint start = checkpoint(matcher);
    Goal check = {check_member, .found = value_int(start.limits), .number = start.calls};
    if (!match_repeated(matcher, &(Goal){match_term, term, value_node(node), node, .next = &check}, items)) {
        go_back(matcher, start);
        return false;
    }
    vec_push(matcher->scratch, &matcher->roots, node);
    return true;
}

// For `[f(x, w) for w in ws]`: the anchor, and every later binding that is like it.
static bool find_group(Matcher *matcher, const Goal *goal) {
    Term *term = goal->term->items.items[0];
    Value items = value_tuple(matcher->scratch, NULL, 0);
    if (!add_member(matcher, term, matcher->anchor, items.list)) return false;
    Nodes nodes = candidates(matcher, term);
    vec_each(node, &nodes)
        if (matcher->looks_ahead ? *node != matcher->anchor : place_precedes(matcher->places, matcher->anchor, *node))
            add_member(matcher, term, *node, items.list);
    if (matcher->roots.count < 2)
        return MISS(matcher, PROGRESS_GUARDS - 1, term->span, matcher->anchor->span, "no other binding is like %s",
                    node_text(matcher->ctx, matcher->anchor));
    bind_term(matcher, matcher->pattern->terms.count, items);
    return choose_position(matcher, goal);
}

bool match_outputs(Matcher *matcher, const Goal *goal) {
    const Terms *outputs = &goal->term->items;
    if (!matcher->places) return false;
    if (outputs->items[0]->repeat == REPEAT_ITEM) return find_group(matcher, goal);
    matcher->roots = (Nodes){NEW_ARRAY(matcher->scratch, Node *, outputs->count), outputs->count, outputs->count};
    Goal others = {find_output, goal->term, .number = outputs->count - 1, .next = goal->next};
    Checkpoint start = checkpoint(matcher);
    for (int i = outputs->count - 1; i >= 0; i--) {
        matcher->roots.items[i] = matcher->anchor;
        if (match_term(matcher, &(Goal){match_term, outputs->items[i], goal->found, goal->holder, .next = &others}))
            return true;
        matcher->roots.items[i] = NULL;
        go_back(matcher, start);
    }
    return false;
}
