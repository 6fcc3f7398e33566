// Matches the structure of a pattern: its operators, its operands, and the values that its parameters stand for.
//
// This is a backtracking search, as in Prolog. A goal says "this term must match this value", and points to the goals
// that come after it. The step that works on a goal does its own part and then solves the rest, so it returns true only
// when the whole match stands, guards included. A step with a choice, such as which way round to take an addition,
// notes a checkpoint, tries one way, and on failure backtracks and tries the next. So a guard that fails at the very
// end makes the search go on with the last choice that is still open.
//
// Bindings are kept in one array, by term. Each change to it is written on a trail, which backtracking unwinds. The
// last goal checks what can be judged only when everything is bound: first the types with dimensions and the attributes
// (checks.c), and then the guards (replay.c).
#include "sema/rewrite/match/goal.h"

// Each commutative operator in a pattern can double the work. This allows for 18 of them that all fail late, and stops
// a search that would otherwise seem to hang.
enum { MAX_RETRIES = 1 << 18 };

static const Value UNBOUND = {.kind = VALUE_UNKNOWN};

Matcher matcher_new(Loader *loader, Class *target) {
    Arena *scratch = arena_create(loader->ctx);
    arena_alloc(scratch, 1, 1); // so that rewinding keeps the first chunk
    return (Matcher){
        .loader = loader, .ctx = loader->ctx, .scratch = scratch, .empty = arena_mark(scratch), .target = target};
}

void matcher_destroy(Matcher *matcher) {
    arena_destroy(matcher->scratch);
}

Checkpoint checkpoint(const Matcher *matcher) {
    return (Checkpoint){.trail = matcher->trail.count,
                        .calls = matcher->calls.count,
                        .deferred_types = matcher->deferred_types.count,
                        .dims = matcher->dims.count,
                        .roots = matcher->roots.count};
}

void backtrack(Matcher *matcher, Checkpoint to) {
    while (matcher->trail.count > to.trail) {
        TrailEntry undo = vec_pop(&matcher->trail);
        matcher->bound[undo.id] = undo.value;
    }
    matcher->calls.count = to.calls;
    matcher->deferred_types.count = to.deferred_types;
    matcher->dims.count = to.dims;
    matcher->roots.count = to.roots;
}

void bind_term(Matcher *matcher, int id, Value value) {
    vec_push(matcher->scratch, &matcher->trail, (TrailEntry){.id = id, .value = matcher->bound[id]});
    matcher->bound[id] = value;
}

const MatchGoal *term_goal(Matcher *matcher, Term *term, Value found, Node *holder, const MatchGoal *next) {
    MatchGoal *goal = NEW(matcher->scratch, MatchGoal);
    *goal = (MatchGoal){.step = match_term, .term = term, .found = found, .holder = holder, .next = next};
    return goal;
}

// The type of an argument. Numbers, shapes and tuples stand in a call without a node of their own.
static const Type *argument_type(Context *ctx, Value found) {
    if (found.kind == VALUE_NODE) return found.node->type;
    if (found.kind == VALUE_FLOAT) return type_prim(ctx, SCALAR_FLOAT64);
    if (value_is_dim(found)) return type_prim(ctx, SCALAR_INT64);
    if (!value_is_sequence(found)) return type_any();
    const List *items = found.list;
    bool is_shape = items->count <= MAX_RANK;
    Dim dims[MAX_RANK];
    for (int i = 0; is_shape && i < items->count; i++)
        if ((is_shape = value_is_dim(items->items[i]))) dims[i] = value_to_dim(items->items[i]);
    if (is_shape) return type_shape(ctx, items->count, dims);
    const Type **fields = NEW_ARRAY(ctx->arena, const Type *, items->count);
    for (int i = 0; i < items->count; i++) fields[i] = argument_type(ctx, items->items[i]);
    return type_tuple(ctx, fields, items->count);
}

static const char *why_not_constant(Value found) {
    const Node *node = found.kind == VALUE_NODE ? found.node : NULL;
    if (node && node->kind == NODE_CONSTANT) return "has no data, as its file is missing";
    bool is_foldable = node && node->kind == NODE_CALL && node->call.op->run;
    for (int i = 0; is_foldable && i < node->operand_count; i++) is_foldable = node_constant(node_operand(node, i));
    return is_foldable ? "is not a constant, until the rules of `rules.constants` compute it" : "is not a constant";
}

static bool match_type(Matcher *matcher, const MatchGoal *goal) {
    Context *ctx = matcher->ctx;
    const Term *term = goal->term;
    if (!term->type) return true;
    if (term->type->is_constant && (goal->found.kind != VALUE_NODE || !node_constant(goal->found.node)))
        return FAIL(matcher, goal, "%s %s", found_text(ctx, goal->found), why_not_constant(goal->found));
    const Type *type = argument_type(ctx, goal->found);
    if (term->has_dims && type->kind == term->type->kind)
        vec_push(matcher->scratch, &matcher->deferred_types,
                 (DeferredType){.term = term, .found = type, .span = found_span(goal)});
    else if (type_fit(type, term->type) != FIT_ALWAYS)
        return FAIL(matcher, goal, "%s has type %s, not %s", found_text(ctx, goal->found), type_text(ctx, type),
                    type_text(ctx, term->type));
    return true;
}

Node *open_call(Matcher *matcher, const MatchGoal *goal) {
    if (goal->found.kind != VALUE_NODE || goal->found.node->kind != NODE_CALL) return NULL;
    Node *node = goal->found.node;
    if (!matcher->places) return node;
    const Place *place = place_of(matcher->places, node);
    if (place->made_in == matcher->places->round) return NULL;
    if (place->region == place_of(matcher->places, matcher->anchor)->region) return node;
    MISS(matcher, structure_progress(matcher) + 1, goal->term->span, node->span,
         "%s is in another region: a match cannot cross a dataflow block, a branch or an impure call",
         node_text(matcher->ctx, node));
    return NULL;
}

int spread_end(const Form *form, const Call *call) {
    int end = form->spread_start;
    for (int i = end; form->spread && i < form->signature->count; i++) {
        const OpParam *param = &form->signature->params[i];
        if (form->args[i] || !param_is_operand(param) || param->is_extension) break;
        if (call->args[i].kind != VALUE_NONE) end = i + 1;
    }
    return end;
}

static bool names_extra(const Form *form, Value key) {
    vec_each(extra, &form->extras)
        if (extra->keyword == key.string) return true;
    return false;
}

// The arguments that the pattern's call does not name.
static Value remaining_arguments(Matcher *matcher, const Form *form, const MatchedCall *met) {
    Value rest = value_new_dict(matcher->scratch);
    int end = spread_end(form, &met->node->call);
    for (int i = 0; i < form->signature->count; i++) {
        const OpParam *param = &form->signature->params[i];
        if (form->args[i] || (i >= form->spread_start && i < end)) continue;
        if (param->kind != PARAM_KEYWORDS) {
            vec_push(matcher->scratch, rest.dict,
                     (DictEntry){.key = value_name(param->name), .value = matched_argument(met, i)});
            continue;
        }
        vec_each(entry, met->node->call.args[i].dict)
            if (!names_extra(form, entry->key)) vec_push(matcher->scratch, rest.dict, *entry);
    }
    return rest;
}

// Makes a goal of each argument that the pattern's call names, and solves them from the first to the last.
static bool match_arguments(Matcher *matcher, const Form *form, MatchedCall met, const MatchGoal *next) {
    Node *node = met.node;
    vec_push(matcher->scratch, &matcher->calls, met);
    if (form->rest) next = term_goal(matcher, form->rest, remaining_arguments(matcher, form, &met), node, next);
    vec_each(extra, &form->extras) {
        const Value *value = dict_get(node->call.args[form->signature->count - 1].dict, value_name(extra->keyword));
        next = term_goal(matcher, extra->term, value ? *value : NONE_VALUE, node, next);
    }
    if (form->spread) {
        Value operands = value_tuple(matcher->scratch, NULL, spread_end(form, &node->call) - form->spread_start);
        for (int i = 0; i < operands.list->count; i++)
            operands.list->items[i] = matched_argument(&met, form->spread_start + i);
        next = each_item_goal(matcher, form->spread, operands, node, next);
    }
    for (int i = form->signature->count - 1; i >= 0; i--)
        if (form->args[i]) next = term_goal(matcher, form->args[i], matched_argument(&met, i), node, next);
    return solve(matcher, next);
}

bool may_retry(Matcher *matcher) {
    if (++matcher->retries > MAX_RETRIES && !matcher->has_failed) {
        error_at(matcher->ctx, matcher->pattern->definition->span, "this pattern can be matched in too many ways");
        add_label(matcher->ctx, matcher->anchor->span, "%d were tried here", MAX_RETRIES);
        matcher->has_failed = true;
    }
    return !matcher->has_failed;
}

static bool match_call(Matcher *matcher, const MatchGoal *goal) {
    Context *ctx = matcher->ctx;
    Term *term = goal->term;
    Node *node = open_call(matcher, goal);
    if (!node || !term_accepts_op(term, node->call.op))
        return MISS(matcher, structure_progress(matcher) + (node ? count_alike_operands(term, node) : 0), term->span,
                    found_span(goal), "the pattern has %s where the model has %s", term_ops_text(ctx, term),
                    found_text(ctx, goal->found));
    const Op *op = node->call.op;
    const Form *form = term_form(ctx, term, op);
    if (form->misfit) return FAIL(matcher, goal, "R.%s %s", op->name, form->misfit);
    bind_term(matcher, term->id, goal->found);
    const MatchGoal *next = goal->next;
    if (term->callee) next = term_goal(matcher, term->callee, (Value){.kind = VALUE_OP, .op = op}, node, next);

    MatchedCall met = {.term = term,
                       .node = node,
                       .written = goal->written    ? goal->written
                                  : term->is_inner ? NULL
                                                   : term};
    Checkpoint start = checkpoint(matcher);
    if (match_arguments(matcher, form, met, next)) return true;
    bool can_swap = op->traits & OP_COMMUTATIVE && !values_agree(node->call.args[0], node->call.args[1]);
    if (!can_swap || !may_retry(matcher)) return false;
    backtrack(matcher, start);
    met.is_swapped = true;
    return match_arguments(matcher, form, met, next);
}

// Tries the spellings of TERM_EITHER, or the alternatives of TERM_CHOICE, in order.
static bool match_any_item(Matcher *matcher, const MatchGoal *goal) {
    bind_term(matcher, goal->term->id, goal->found);
    Checkpoint start = checkpoint(matcher);
    vec_each(option, &goal->term->items) {
        MatchGoal inner = *goal;
        inner.term = *option;
        inner.written = goal->term->kind == TERM_EITHER ? goal->term : NULL;
        if (match_term(matcher, &inner)) return true;
        if (!may_retry(matcher)) break;
        backtrack(matcher, start);
    }
    return false;
}

// Whether a tuple only repeats a number, which one operator's normal form may do where another's does not.
static bool repeats_number(Value tuple, Value number) {
    if (!value_is_sequence(tuple) || !tuple.list->count || number.kind != VALUE_INT) return false;
    vec_each(item, tuple.list)
        if (!value_equal(*item, number)) return false;
    return true;
}

// Matches a term that is bound already, which must meet the same value again.
static bool match_again(Matcher *matcher, const MatchGoal *goal) {
    Context *ctx = matcher->ctx;
    const Term *term = goal->term;
    Value known = matcher->bound[term->id], found = goal->found;
    if (term->kind == TERM_ATTR && repeats_number(known, found)) bind_term(matcher, term->id, known = found);
    if (values_agree(known, found) || (term->kind == TERM_ATTR && repeats_number(found, known)))
        return solve(matcher, goal->next);
    for (int i = 0; term->kind == TERM_ATTRS && i < known.dict->count; i++) {
        const DictEntry *entry = &known.dict->items[i];
        const Value *other = dict_get(found.dict, entry->key);
        if (other && !values_agree(entry->value, *other))
            return FAIL(matcher, goal, "the attribute `%s` in `**%s` is both %s and %s", entry->key.string, term->name,
                        found_text(ctx, entry->value), found_text(ctx, *other));
    }
    return FAIL(matcher, goal, "%s is both %s and %s",
                term->name ? format(ctx->arena, "`%s`", term->name) : "one value", found_text(ctx, known),
                found_text(ctx, found));
}

bool match_term(Matcher *matcher, const MatchGoal *given) {
    MatchGoal goal = *given;
    Term *term = goal.term;
    goal.found = whole_for_list(matcher, term, goal.found);
    if (goal.found.kind == VALUE_NODE) goal.found.node = node_resolve(goal.found.node);
    bool is_one_value =
        term_is_parameter(term) || term->kind == TERM_CALL || term->kind == TERM_EITHER || term->kind == TERM_CHOICE;
    if (is_one_value && is_bound(matcher, term)) return match_again(matcher, &goal);
    switch (term->kind) {
    case TERM_CALL: return match_call(matcher, &goal);
    case TERM_LIST: return match_list(matcher, &goal);
    case TERM_EITHER:
    case TERM_CHOICE: return match_any_item(matcher, &goal);
    case TERM_CHAIN: return match_chain(matcher, &goal);
    case TERM_CAST:
        if (!match_type(matcher, &goal)) return false;
        goal.term = term->items.items[0];
        return match_term(matcher, &goal);
    case TERM_LITERAL: return match_literal(matcher, &goal);
    case TERM_ANY:
    case TERM_COMPUTED: break;
    default:
        if (!match_type(matcher, &goal)) return false;
        bind_term(matcher, term->id, goal.found);
    }
    return solve(matcher, goal.next);
}

// Gives a value to the parameters of one kind that stand only in alternatives which did not match.
static void fill_absent(Matcher *matcher, TermKind kind, Value value) {
    for (int i = 0; i < matcher->pattern->definition->params.count; i++) {
        const Term *param = matcher->pattern->terms.items[i];
        if (param->kind != kind || matcher->captures[i].kind != VALUE_UNKNOWN) continue;
        matcher->captures[i] = param == matcher->pattern->spread ? value_tuple(matcher->scratch, NULL, 0) : value;
    }
}

// The last step of every match.
static bool finish(Matcher *matcher, const MatchGoal *goal) {
    (void)goal;
    const Pattern *pattern = matcher->pattern;
    if (!check_deferred(matcher, (Checkpoint){0})) return false;
    matcher->captures = COPY_ARRAY(matcher->scratch, Value, matcher->bound, pattern->definition->params.count);
    if (pattern->spread) matcher->captures[pattern->spread->id] = matcher->bound[pattern->terms.count];
    if (pattern->has_choices) fill_absent(matcher, TERM_ATTRS, value_new_dict(matcher->scratch));
    if (pattern->must_replay && !check_guards(matcher)) return false;
    for (TermKind kind = TERM_VALUE; pattern->has_choices && kind <= TERM_OP; kind++)
        fill_absent(matcher, kind, NONE_VALUE);
    return true;
}

bool match_pattern(Matcher *matcher, const Pattern *pattern, Node *node) {
    arena_rewind(matcher->scratch, matcher->empty);
    size_t attempt = offsetof(Matcher, pattern);
    memset((char *)matcher + attempt, 0, sizeof *matcher - attempt);
    matcher->pattern = pattern;
    matcher->anchor = matcher->position = node;
    matcher->bound = NEW_ARRAY(matcher->scratch, Value, pattern->terms.count + 1);
    for (int i = 0; i <= pattern->terms.count; i++) matcher->bound[i] = UNBOUND;

    MatchGoal last = {.step = finish};
    MatchGoal first = {.step = pattern->is_separate ? match_outputs : match_term,
                       .term = pattern->result,
                       .found = value_node(node),
                       .holder = node,
                       .next = &last};
    if (!pattern->is_separate) vec_push(matcher->scratch, &matcher->roots, node);
    return solve(matcher, &first) && !matcher->has_failed;
}
