// The structure of a match: operators, operands, and what the wildcards stand for.
#include <math.h>

#include "sema/rewrite/goal.h"

// Each commutative operator in a pattern can double the work.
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
                        .limits = matcher->limits.count,
                        .dims = matcher->dims.count,
                        .roots = matcher->roots.count};
}

void go_back(Matcher *matcher, Checkpoint to) {
    while (matcher->trail.count > to.trail) {
        Undo undo = vec_pop(&matcher->trail);
        matcher->bound[undo.id] = undo.value;
    }
    matcher->calls.count = to.calls;
    matcher->limits.count = to.limits;
    matcher->dims.count = to.dims;
    matcher->roots.count = to.roots;
}

void bind_term(Matcher *matcher, int id, Value value) {
    vec_push(matcher->scratch, &matcher->trail, (Undo){.id = id, .value = matcher->bound[id]});
    matcher->bound[id] = value;
}

static const MatchGoal *goal_before(Matcher *matcher, Term *term, Value found, Node *holder, const MatchGoal *next) {
    MatchGoal *goal = NEW(matcher->scratch, MatchGoal);
    *goal = (MatchGoal){.step = match_term, .term = term, .found = found, .holder = holder, .next = next};
    return goal;
}

static Span found_span(const MatchGoal *goal) {
    bool has_place = goal->found.kind == VALUE_NODE && !node_is_leaf(goal->found.node);
    return has_place ? goal->found.node->span : goal->holder->span;
}

static const char *found_text(Context *ctx, Value found) {
    if (found.kind != VALUE_NODE) return value_text(ctx, found);
    const Tensor *tensor = node_constant(found.node);
    if (found.node->kind == NODE_CALL && !found.node->name && !node_has_trait(found.node, OP_STRUCTURAL))
        return format(ctx->arena, "the result of %s", callee_text(ctx, found.node));
    if (!tensor || tensor_count(tensor) != 1) return node_text(ctx, found.node);
    if (tensor->shape.rank)
        return format(ctx->arena, "the %s constant %.8g of shape %s", dtype_text(ctx->arena, tensor->dtype),
                      tensor_get(tensor, 0), shape_text(ctx->arena, &tensor->shape));
    return format(ctx->arena, "the %s constant %.8g", dtype_text(ctx->arena, tensor->dtype), tensor_get(tensor, 0));
}

#define FAIL(matcher, goal, ...)                                                                                       \
    MISS(matcher, structure_progress(matcher), (goal)->term->span, found_span(goal), __VA_ARGS__)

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
        vec_push(matcher->scratch, &matcher->limits, (Limit){.term = term, .found = type, .span = found_span(goal)});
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

bool match_repeated(Matcher *matcher, const MatchGoal *goal, List *items) {
    const Pattern *pattern = matcher->pattern;
    Value known = matcher->bound[pattern->terms.count];
    if (known.kind != VALUE_UNKNOWN && items->count >= known.list->count) return false;
    if (known.kind != VALUE_UNKNOWN) bind_term(matcher, pattern->spread->id, known.list->items[items->count]);
    if (!solve(matcher, goal)) return false;
    vec_push(matcher->scratch, items, matcher->bound[pattern->spread->id]);
    vec_each(term, &pattern->terms)
        if ((*term)->repeat == REPEAT_ITEM && is_bound(matcher, *term)) bind_term(matcher, (*term)->id, UNBOUND);
    return true;
}

// The step that matches a repeated term with each item of a tuple.
static bool match_stretch(Matcher *matcher, const MatchGoal *goal) {
    int whole = matcher->pattern->terms.count;
    Value items = value_tuple(matcher->scratch, NULL, 0);
    vec_each(item, goal->found.list)
        if (!match_repeated(matcher, goal_before(matcher, goal->term, *item, goal->holder, NULL), items.list))
            return false;
    if (matcher->bound[whole].kind != VALUE_UNKNOWN && matcher->bound[whole].list->count != items.list->count)
        return FAIL(matcher, goal, "`%s` meets lists of two lengths", matcher->pattern->spread->name);
    bind_term(matcher, whole, items);
    return solve(matcher, goal->next);
}

static const MatchGoal *stretch_before(Matcher *matcher, Term *term, Value items, Node *holder, const MatchGoal *next) {
    MatchGoal *goal = NEW(matcher->scratch, MatchGoal);
    *goal = (MatchGoal){.step = match_stretch, .term = term, .found = items, .holder = holder, .next = next};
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
        next = goal_before(matcher, terms->items[i], element, goal->holder, next);
    }
    return solve(matcher, next);
}

static bool match_list(Matcher *matcher, const MatchGoal *goal) {
    const Terms *terms = &goal->term->items;
    Value found = goal->found;
    Node *holder = goal->holder, *tuple = open_call(matcher, goal);
    if (tuple && node_is(tuple, "tuple")) {
        vec_push(matcher->scratch, &matcher->calls, (Met){.term = goal->term, .node = tuple});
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
                stretch_before(matcher, terms->items[i], value_tuple(matcher->scratch, item, spare + 1), holder, next);
        else next = goal_before(matcher, terms->items[i], *item, holder, next);
    }
    return solve(matcher, next);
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
static Value remaining_arguments(Matcher *matcher, const Form *form, const Met *met) {
    Value rest = value_new_dict(matcher->scratch);
    int end = spread_end(form, &met->node->call);
    for (int i = 0; i < form->signature->count; i++) {
        const OpParam *param = &form->signature->params[i];
        if (form->args[i] || (i >= form->spread_start && i < end)) continue;
        if (param->kind != PARAM_KEYWORDS) {
            vec_push(matcher->scratch, rest.dict,
                     (DictEntry){.key = value_name(param->name), .value = met_argument(met, i)});
            continue;
        }
        vec_each(entry, met->node->call.args[i].dict)
            if (!names_extra(form, entry->key)) vec_push(matcher->scratch, rest.dict, *entry);
    }
    return rest;
}

static bool match_arguments(Matcher *matcher, const Form *form, Met met, const MatchGoal *next) {
    Node *node = met.node;
    vec_push(matcher->scratch, &matcher->calls, met);
    if (form->rest) next = goal_before(matcher, form->rest, remaining_arguments(matcher, form, &met), node, next);
    vec_each(extra, &form->extras) {
        const Value *value = dict_get(node->call.args[form->signature->count - 1].dict, value_name(extra->keyword));
        next = goal_before(matcher, extra->term, value ? *value : NONE_VALUE, node, next);
    }
    if (form->spread) {
        Value operands = value_tuple(matcher->scratch, NULL, spread_end(form, &node->call) - form->spread_start);
        for (int i = 0; i < operands.list->count; i++)
            operands.list->items[i] = met_argument(&met, form->spread_start + i);
        next = stretch_before(matcher, form->spread, operands, node, next);
    }
    for (int i = form->signature->count - 1; i >= 0; i--)
        if (form->args[i]) next = goal_before(matcher, form->args[i], met_argument(&met, i), node, next);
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
    if (term->callee) next = goal_before(matcher, term->callee, (Value){.kind = VALUE_OP, .op = op}, node, next);

    Met met = {.term = term, .node = node, .written = goal->written ? goal->written : term->is_inner ? NULL : term};
    Checkpoint start = checkpoint(matcher);
    if (match_arguments(matcher, form, met, next)) return true;
    bool can_swap = op->traits & OP_COMMUTATIVE && !values_agree(node->call.args[0], node->call.args[1]);
    if (!can_swap || !may_retry(matcher)) return false;
    go_back(matcher, start);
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
        go_back(matcher, start);
    }
    return false;
}

// Whether a float constant is so near the pattern's number that the model probably only prints it with fewer digits.
static bool is_rounding_of(const Term *term, Value found) {
    const Tensor *tensor = found.kind == VALUE_NODE ? node_constant(found.node) : NULL;
    if (!tensor || tensor_count(tensor) != 1 || !scalar_is_float(tensor->dtype.storage) ||
        !value_is_number(term->value))
        return false;
    double wanted = value_to_double(term->value), gap = fabs(tensor_get(tensor, 0) - wanted);
    return gap < 0.01 * fabs(wanted) && scalar_round(tensor->dtype.storage, wanted) != tensor_get(tensor, 0);
}

static bool match_literal(Matcher *matcher, const MatchGoal *goal) {
    Context *ctx = matcher->ctx;
    const Term *term = goal->term;
    // An exact attribute waits for its normal form.
    bool is_judged = term->tolerance || (goal->found.kind == VALUE_NODE && !term->has_dims);
    if (!is_judged ||
        (value_is_number(term->value) ? number_matches(matcher, goal) : values_agree(term->value, goal->found)))
        return solve(matcher, goal->next);
    // Meeting a constant comes closer than meeting anything else.
    bool is_constant = goal->found.kind == VALUE_NODE && node_constant(goal->found.node);
    int progress = structure_progress(matcher) + is_constant;
    if (!matcher->miss || progress <= matcher->miss->progress) return false;
    const char *kind = term->tolerance ? "a number near " : value_is_number(term->value) ? "the number " : "";
    record_miss(matcher, progress, term->span, found_span(goal), "the pattern has %s%s where the model has %s", kind,
                found_text(ctx, term->value), found_text(ctx, goal->found));
    if (is_rounding_of(term, goal->found))
        matcher->miss->help = term->tolerance ? "give `R.near` a wider `tolerance`"
                                              : "`R.near(number)` matches a constant that has fewer digits";
    return false;
}

// The graph keeps the operands of R.concat and its like as a list, however they were written. This is the one value
// that the pattern may have in place of that: a lone operand, or the tuple whose fields they are.
static Value ungrouped(Matcher *matcher, const Term *term, Value found) {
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
        vec_push(matcher->scratch, &matcher->calls, (Met){.term = fields, .node = node_resolve(item->node)});
    return value_node(whole);
}

// Whether a tuple only repeats a number, which one operator's normal form may do where another's does not.
static bool repeats_number(Value tuple, Value number) {
    if (!value_is_sequence(tuple) || !tuple.list->count || number.kind != VALUE_INT) return false;
    vec_each(item, tuple.list)
        if (!value_equal(*item, number)) return false;
    return true;
}

// For a term that has met a value before.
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
    goal.found = ungrouped(matcher, term, goal.found);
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
