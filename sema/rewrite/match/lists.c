// Matches the lists in a pattern: the operands of `R.concat` and its like, the elements of an attribute, and `*xs`.
//
// A term that repeats is matched with one item after another. Each item is settled for good before the next, and the
// term's own bindings are then cleared, so a list of any length needs no more stack and no more backtracking than one
// item.
#include "sema/rewrite/match/goal.h"

bool match_repeated(Matcher *matcher, const MatchGoal *goal, List *items) {
    const Pattern *pattern = matcher->pattern;
    Value known = matcher->bound[pattern->terms.count];
    if (known.kind != VALUE_UNKNOWN && items->count >= known.list->count) return false;
    if (known.kind != VALUE_UNKNOWN) bind_term(matcher, pattern->spread->id, known.list->items[items->count]);
    if (!solve(matcher, goal)) return false;
    vec_push(matcher->scratch, items, matcher->bound[pattern->spread->id]);
    vec_each(term, &pattern->terms)
        if ((*term)->repeat == REPEAT_ITEM && is_bound(matcher, *term))
            bind_term(matcher, (*term)->id, (Value){.kind = VALUE_UNKNOWN});
    return true;
}

// The step that matches a repeated term with each item of a tuple.
static bool match_each_item(Matcher *matcher, const MatchGoal *goal) {
    int whole = matcher->pattern->terms.count;
    Value items = value_tuple(matcher->scratch, NULL, 0);
    vec_each(item, goal->found.list)
        if (!match_repeated(matcher, term_goal(matcher, goal->term, *item, goal->holder, NULL), items.list))
            return false;
    if (matcher->bound[whole].kind != VALUE_UNKNOWN && matcher->bound[whole].list->count != items.list->count)
        return FAIL(matcher, goal, "`%s` meets lists of two lengths", matcher->pattern->spread->name);
    bind_term(matcher, whole, items);
    return solve(matcher, goal->next);
}

const MatchGoal *each_item_goal(Matcher *matcher, Term *term, Value items, Node *holder, const MatchGoal *next) {
    MatchGoal *goal = NEW(matcher->scratch, MatchGoal);
    *goal = (MatchGoal){.step = match_each_item, .term = term, .found = items, .holder = holder, .next = next};
    return goal;
}

// The normal form of an attribute may be longer than what a pattern writes, as that of `padding` is. Each wildcard
// takes the element at its place, and `check_deferred` judges the whole.
static bool match_elements(Matcher *matcher, const MatchGoal *goal) {
    const Terms *terms = &goal->term->items;
    const MatchGoal *next = goal->next;
    for (int i = terms->count - 1; i >= 0; i--) {
        if (value_is_sequence(goal->found) && i >= goal->found.list->count)
            return FAIL(matcher, goal, "%s has fewer than %d elements", value_text(matcher->ctx, goal->found),
                        terms->count);
        Value element = value_is_sequence(goal->found) ? goal->found.list->items[i] : goal->found;
        next = term_goal(matcher, terms->items[i], element, goal->holder, next);
    }
    return solve(matcher, next);
}

bool match_list(Matcher *matcher, const MatchGoal *goal) {
    const Terms *terms = &goal->term->items;
    Value found = goal->found;
    Node *holder = goal->holder, *tuple = open_call(matcher, goal);
    if (tuple && node_is(tuple, "tuple")) {
        vec_push(matcher->scratch, &matcher->calls, (MatchedCall){.term = goal->term, .node = tuple});
        found = tuple->call.args[0];
        holder = tuple;
    }
    int repeated = -1;
    for (int i = 0; i < terms->count; i++)
        if (terms->items[i]->repeat == REPEAT_ITEM && goal->term->repeat == REPEAT_NONE) repeated = i;
    if (repeated < 0 && found.kind != VALUE_NONE && !value_holds(found, VALUE_NODE) && !value_is_sequence(found))
        return match_elements(matcher, goal);
    if (!value_is_sequence(found)) return FAIL(matcher, goal, "%s is not a tuple", found_text(matcher->ctx, found));
    if (repeated < 0 && found.list->count && !value_holds(found, VALUE_NODE)) return match_elements(matcher, goal);

    // A repeated call needs one item, to give its other wildcards a value.
    int spare = found.list->count - terms->count;
    if (repeated < 0 ? spare != 0 : spare < (terms->items[repeated]->kind == TERM_VALUE ? -1 : 0))
        return FAIL(matcher, goal, "the list has %d item%s, not %d", found.list->count, plural(found.list->count),
                    terms->count);
    const MatchGoal *next = goal->next;
    for (int i = terms->count - 1; i >= 0; i--) {
        const Value *item = found.list->items + i + (i > repeated ? spare : 0);
        if (i == repeated)
            next =
                each_item_goal(matcher, terms->items[i], value_tuple(matcher->scratch, item, spare + 1), holder, next);
        else next = term_goal(matcher, terms->items[i], *item, holder, next);
    }
    return solve(matcher, next);
}

// The graph keeps the operands of R.concat and its like as a list, however they were written. This is the one value
// that the pattern may have in place of that: a lone operand, or the tuple whose fields they are.
Value whole_for_list(Matcher *matcher, const Term *term, Value found) {
    bool is_call = term->kind == TERM_CALL, is_tensor = term->type && term->type->kind == TYPE_TENSOR;
    if ((!is_call && !is_tensor) || !value_is_sequence(found) || !value_holds(found, VALUE_NODE)) return found;
    const List *items = found.list;
    Node *whole = NULL;
    for (int i = 0; is_call && i < items->count; i++) {
        const Node *field = node_resolve(items->items[i].node);
        Node *tuple = node_is(field, "tuple_get") ? node_resolve(node_operand(field, 0)) : NULL;
        is_call = tuple && tuple->type->count == items->count && arg_int(&field->call, "index") == i &&
                  (!i || tuple == whole);
        whole = tuple;
    }
    if (!is_call) return items->count == 1 ? items->items[0] : found;
    Term *fields = COPY_ARRAY(matcher->scratch, Term, (&(Term){.kind = TERM_LIST, .id = term->id}), 1);
    vec_each(item, items)
        vec_push(matcher->scratch, &matcher->calls, (MatchedCall){.term = fields, .node = node_resolve(item->node)});
    return value_node(whole);
}
