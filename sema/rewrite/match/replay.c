// Runs a pattern's function a second time, on what it has matched. Tracing had to pass over the guards, and over each
// argument that is computed from the match. Now every call of an operator gives the node that it matched, so both are
// ordinary Python. A call is recognised by its place in the source.
#include "sema/rewrite/match/goal.h"

typedef struct Replay {
    Matcher *matcher;
    bool *is_replayed; // by matched call
    bool has_differed; // a computed argument was not the graph's, which has been recorded
} Replay;

static bool spans_equal(Span a, Span b) {
    return a.start == b.start && a.end == b.end;
}

// Whether one of the arguments that `written` was traced with has matched `value`.
static bool is_bound_argument(const Matcher *matcher, const Term *written, Value value) {
    bool is_chain = written->kind == TERM_EITHER && written->items.items[1]->kind == TERM_CHAIN;
    if (is_chain)
        vec_each(operand, &written->items.items[1]->items)
            if (matcher->bound[term_uncast(*operand)->id].node == value.node) return true;
    vec_each(argument, &term_call((Term *)written)->arguments)
        if (matcher->bound[term_uncast(argument->term)->id].node == value.node) return true;
    return false;
}

// Whether every value of the graph in `value` goes into the matched call.
static bool reads_operands(const Matcher *matcher, const MatchedCall *met, Value value) {
    if (value_is_sequence(value))
        vec_each(item, value.list)
            if (!reads_operands(matcher, met, *item)) return false;
    if (value.kind != VALUE_NODE || value.node->kind == NODE_CONSTANT) return true;
    for (int i = 0; i < met->node->operand_count; i++)
        if (node_resolve(node_operand(met->node, i)) == value.node) return true;
    return is_bound_argument(matcher, met->written, value);
}

// The matched call that the pattern's code is making again, or NULL. A helper or a loop makes several in one place:
// they are told apart by their operands, and then by the order in which they were traced. Where the pattern has
// choices, the code also makes calls that matched nothing. The operands must then agree, and as such a call may be just
// like one that did match, a matched call may be given twice.
static const MatchedCall *replayed_call(const Replay *replay, const Argument *arguments, int count, Span span) {
    const Matcher *matcher = replay->matcher;
    bool has_choices = matcher->pattern->has_choices;
    const MatchedCall *best = NULL;
    int best_merit = 0;
    for (int i = 0; i < matcher->calls.count; i++) {
        const MatchedCall *met = &matcher->calls.items[i];
        if (!met->written || !spans_equal(met->written->span, span)) continue;
        bool fits = true;
        for (int j = 0; fits && j < count; j++) fits = reads_operands(matcher, met, arguments[j].value);
        if (has_choices ? !fits : replay->is_replayed[i]) continue;
        int merit = 2 * fits + !replay->is_replayed[i];
        if (merit < best_merit || (best && merit == best_merit && best->written->id <= met->written->id)) continue;
        best = met;
        best_merit = merit;
    }
    return best;
}

static Value give_node(Replay *replay, const MatchedCall *met) {
    replay->is_replayed[met - replay->matcher->calls.items] = true;
    return value_node(met->node);
}

static bool holds_computed(const Term *term) {
    if (term->kind == TERM_LIST)
        vec_each(item, &term->items)
            if (holds_computed(*item)) return true;
    return term->kind == TERM_COMPUTED;
}

static Value without_ellipses(Arena *arena, Value value, Value found) {
    if (value.kind == VALUE_ELLIPSIS) return found;
    if (!value_is_sequence(value)) return value;
    Value list = value_tuple(arena, value.list->items, value.list->count);
    for (int i = 0; i < list.list->count; i++)
        list.list->items[i] = without_ellipses(arena, value.list->items[i], element_or_whole(found, i));
    return list;
}

static bool check_computed(Matcher *matcher, const MatchedCall *met, const Argument *arguments, int count) {
    const Form *form = term_form(matcher->ctx, met->term, met->node->call.op);
    int *places = NEW_ARRAY(matcher->scratch, int, count);
    place_arguments(form->signature, arguments, count, places);
    Value expected[MAX_OP_PARAMS] = {0};
    for (int i = 0; i < form->signature->count; i++) expected[i] = matched_argument(met, i);
    for (int i = 0, position = 0; i < count; i++) {
        int index = places[i];
        if (index < 0) {
            const Value *found = dict_get_string(expected[form->signature->count - 1].dict, arguments[i].keyword);
            if (!found || !values_agree(without_ellipses(matcher->scratch, arguments[i].value, *found), *found))
                return false;
        } else if (form->signature->params[index].is_rest) {
            Value found = element_or_whole(expected[index], position++);
            if (!values_agree(without_ellipses(matcher->scratch, arguments[i].value, found), found)) return false;
        } else if (form->args[index] && holds_computed(form->args[index])) {
            expected[index] = without_ellipses(matcher->scratch, arguments[i].value, expected[index]);
            if (matcher->computed)
                matcher->computed[form->args[index]->id] = value_freeze(matcher->ctx, expected[index], NULL);
        }
    }
    return check_arguments(matcher, met, expected, PROGRESS_COMPUTED);
}

// Whether a call that matched nothing is a part of the pattern all the same: it is in an alternative that was not
// taken, or it is a field that unpacking a tuple has named and nothing uses. Otherwise a guard is computing with it.
static bool is_absent(const Matcher *matcher, const Argument *arguments, int count, Span span) {
    bool has_only_constants = true;
    for (int i = 0; i < count; i++) {
        Value value = arguments[i].value;
        if (value_holds(value, VALUE_UNKNOWN)) return true;
        if (value_holds(value, VALUE_NODE)) has_only_constants &= value.kind == VALUE_NODE && node_constant(value.node);
    }
    vec_each(each, &matcher->pattern->terms) {
        const Term *term = *each;
        if ((term->kind != TERM_CALL && term->kind != TERM_EITHER) || !spans_equal(term->span, span)) continue;
        if (term->is_in_choice) return true;
        if (!has_only_constants && term->ops.count == 1 && str_equal(term->ops.items[0]->name, "tuple_get"))
            return true;
    }
    return false;
}

static Value replay_call(Eval *eval, Value callee, const Argument *arguments, int count, Span span) {
    Replay *replay = eval->hook_data;
    Matcher *matcher = replay->matcher;
    if (str_equal(callee.op->name, "match_cast") && count == 2) return arguments[0].value;
    const MatchedCall *met = replayed_call(replay, arguments, count, span);
    if (!met && is_absent(matcher, arguments, count, span)) return (Value){.kind = VALUE_UNKNOWN};
    if (!met) return eval_operator(eval, callee.op, arguments, count, span);
    bool is_computed = false;
    vec_each(argument, &met->term->arguments) is_computed |= holds_computed(argument->term);
    if (!is_computed || check_computed(matcher, met, arguments, count)) return give_node(replay, met);
    // This may be the call of another alternative. If it is not, the matched call is left over at the end.
    if (matcher->pattern->has_choices) return (Value){.kind = VALUE_UNKNOWN};
    replay->has_differed = true;
    return eval_refuse(eval, span, "an argument differs");
}

// The alternative that the choice at `span` has taken. It is unknown if the choice is itself in one that was not.
static Value replay_choice(const Matcher *matcher, const Argument *alternatives, Span span) {
    vec_each(term, &matcher->pattern->terms) {
        if ((*term)->kind != TERM_CHOICE || !spans_equal((*term)->span, span) || !is_bound(matcher, *term)) continue;
        Value taken = matcher->bound[(*term)->id];
        for (int i = 0; i < 2; i++)
            if (alternatives[i].value.kind != VALUE_UNKNOWN && values_agree(alternatives[i].value, taken)) return taken;
    }
    return (Value){.kind = VALUE_UNKNOWN};
}

static Value replay_form(Eval *eval, PatternForm form, const Argument *arguments, int count, Span span) {
    Replay *replay = eval->hook_data;
    if (form == PATTERN_NEAR) return arguments[0].value;
    if (form == PATTERN_CHOICE) return replay_choice(replay->matcher, arguments, span);
    const MatchedCall *met = replayed_call(replay, arguments, count, span);
    if (met) return give_node(replay, met);
    if (is_absent(replay->matcher, arguments, count, span)) return (Value){.kind = VALUE_UNKNOWN};
    return eval_fold(eval, form == PATTERN_SUM ? OPERATOR_ADD : OPERATOR_MULTIPLY, arguments, count, span);
}

// With choices, a matched call that the code did not make again has had neither its guards nor its arguments checked.
static bool has_replayed_all(const Replay *replay) {
    const Matcher *matcher = replay->matcher;
    for (int i = 0; matcher->pattern->has_choices && i < matcher->calls.count; i++)
        if (matcher->calls.items[i].written && !replay->is_replayed[i]) return false;
    return true;
}

bool check_guards(Matcher *matcher) {
    Context *ctx = matcher->ctx;
    Replay replay = {.matcher = matcher, .is_replayed = NEW_ARRAY(matcher->scratch, bool, matcher->calls.count)};
    Eval eval = rule_eval(matcher->loader, matcher->target, matcher->scratch);
    eval.is_terse = !matcher->miss;
    eval.operator_hook = replay_call;
    eval.pattern_hook = replay_form;
    eval.hook_data = &replay;
    int64_t before = matcher->steps;
    int mark = diagnostics_mark(ctx);
    Value result = run_side(matcher, &eval, matcher->pattern->definition, matcher->captures, &matcher->dims);
    if (errors_since(ctx, mark)) {
        add_label(ctx, matcher->anchor->span, "while the pattern was matched with %s", node_text(ctx, matcher->anchor));
        matcher->has_failed = true;
        return false;
    }
    if (result.kind != VALUE_ERROR && !eval.refusal.message) return has_replayed_all(&replay);
    if (replay.has_differed) return false;
    return record_refusal(matcher, PROGRESS_GUARDS + (int)MIN(matcher->steps - before, PROGRESS_GUARDS - 1),
                          &eval.refusal);
}

Value run_side(Matcher *matcher, Eval *eval, Closure *side, const Value *values, const DimBindings *dims) {
    int64_t steps = eval->steps_left;
    Value result = eval_body(eval, side, values, dims);
    matcher->steps += steps - eval->steps_left;
    for (int i = 0; matcher->places && i < eval->counted.count; i++)
        matcher->places->has_watched = place_of(matcher->places, eval->counted.items[i])->is_watched = true;
    return result;
}
