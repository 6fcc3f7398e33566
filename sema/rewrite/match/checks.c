// Checks what had to wait until the structure of a match stands. A type such as `("n + 1",)` waits because `n` may get
// its value from a later operand. Attributes wait because they are compared in normal form: where the pattern's differ
// from the graph's, the operator's type rule is run on them with the matched operands, so that `axis=-1` meets
// `axis=3`.
#include "sema/rewrite/match/goal.h"

Value matched_argument(const MatchedCall *met, int index) {
    return met->node->call.args[met->is_swapped && index < 2 ? 1 - index : index];
}

Value element_or_whole(Value value, int index) {
    return value_is_sequence(value) && index < value.list->count ? value.list->items[index] : value;
}

// The argument that a term asks for. Where it asks for nothing, or has been matched already, that is `found`.
static Value expected_argument(Matcher *matcher, const Term *term, Value found) {
    bool is_matched = term->tolerance || (value_is_number(term->value) && found.kind == VALUE_NODE);
    if (term->kind == TERM_LITERAL && !is_matched)
        return term->has_dims ? value_freeze(matcher->ctx, term->value, &matcher->dims) : term->value;
    if (term->kind != TERM_LIST || found.kind == VALUE_NODE) return found;
    vec_each(item, &term->items)
        if ((*item)->repeat == REPEAT_ITEM) return found;
    Value list = value_tuple(matcher->scratch, NULL, term->items.count);
    for (int i = 0; i < term->items.count; i++)
        list.list->items[i] = expected_argument(matcher, term->items.items[i], element_or_whole(found, i));
    return list;
}

static int first_difference(const Call *call, const Value *expected) {
    for (int i = 0; i < call->signature->count; i++)
        if (!values_agree(expected[i], call->args[i])) return i;
    return -1;
}

// Brings `expected` into normal form as arguments of `call`. False if the operator would refuse them.
static bool normalise(Matcher *matcher, const Call *call, const Value *expected, Value *normal) {
    Context *ctx = matcher->ctx;
    Argument arguments[MAX_OP_PARAMS];
    for (int i = 0; i < call->signature->count; i++) {
        const OpParam *param = &call->signature->params[i];
        if (param->is_rest || param->kind == PARAM_KEYWORDS) return false;
        bool agrees = values_agree(expected[i], call->args[i]);
        if (!agrees && value_holds(call->args[i], VALUE_NODE) && expected[i].kind != VALUE_NONE) return false;
        arguments[i] = (Argument){.keyword = param->name, .value = agrees ? call->args[i] : expected[i]};
    }
    int mark = diagnostics_mark(ctx);
    Span spans[MAX_OP_PARAMS];
    Call bound = {.args = normal};
    bool is_valid =
        call_bind_in(ctx, matcher->scratch, call->op, arguments, call->signature->count, NO_SPAN, &bound, spans) &&
        call_infer(ctx, &bound, NO_SPAN, NULL);
    diagnostics_retract(ctx, mark);
    return is_valid;
}

// Where the operator would refuse the pattern's arguments, the one to blame is one that no normal form explains.
static int blamed_difference(Matcher *matcher, const Call *call, const Value *expected, int first) {
    for (int i = first; i < call->signature->count; i++) {
        Value alone[MAX_OP_PARAMS], normal[MAX_OP_PARAMS];
        memcpy(alone, call->args, (size_t)call->signature->count * sizeof *alone);
        alone[i] = expected[i];
        if (first_difference(call, alone) >= 0 &&
            (!normalise(matcher, call, alone, normal) || first_difference(call, normal) >= 0))
            return i;
    }
    return first;
}

bool check_arguments(Matcher *matcher, const MatchedCall *met, Value *expected, int progress) {
    Context *ctx = matcher->ctx;
    const Call *call = &met->node->call;
    if (met->is_swapped) {
        Value first = expected[0];
        expected[0] = expected[1];
        expected[1] = first;
    }
    int index = first_difference(call, expected);
    if (index < 0) return true;
    Value normal[MAX_OP_PARAMS];
    if (normalise(matcher, call, expected, normal) && first_difference(call, normal) < 0) return true;
    if (!matcher->miss) return false;
    index = blamed_difference(matcher, call, expected, index);
    const Term *written = term_form(ctx, met->term, call->op)->args[index];
    return MISS(matcher, progress, (written ? written : met->term)->span, met->node->span,
                "the attribute `%s` of %s is %s, not %s%s", call->signature->params[index].name,
                node_text(ctx, met->node), value_text(ctx, call->args[index]), value_text(ctx, expected[index]),
                written ? "" : ", the default that the pattern asks for by leaving it out");
}

// The keywords that a pattern gives to an operator's own `**attrs`.
static Value expected_extras(Matcher *matcher, const Form *form, Value found) {
    Value dict = value_new_dict(matcher->scratch);
    if (form->rest)
        vec_each(entry, found.dict) vec_push(matcher->scratch, dict.dict, *entry);
    vec_each(extra, &form->extras) {
        const Value *value = dict_get(found.dict, value_name(extra->keyword));
        dict_set(matcher->scratch, dict.dict, value_name(extra->keyword),
                 expected_argument(matcher, extra->term, value ? *value : NONE_VALUE));
    }
    return dict;
}

static bool check_attributes(Matcher *matcher, const MatchedCall *met, int progress) {
    const Call *call = &met->node->call;
    const Form *form = term_form(matcher->ctx, met->term, call->op);
    int end = spread_end(form, call);
    Value expected[MAX_OP_PARAMS] = {0};
    for (int i = 0; i < form->signature->count; i++) {
        const OpParam *param = &form->signature->params[i];
        Value found = matched_argument(met, i);
        if (param->kind == PARAM_KEYWORDS) expected[i] = expected_extras(matcher, form, found);
        else if (form->args[i]) expected[i] = expected_argument(matcher, form->args[i], found);
        else expected[i] = form->rest || (i >= form->spread_start && i < end) ? found : param->fallback;
    }
    return check_arguments(matcher, met, expected, progress);
}

static const char *dims_note(Matcher *matcher, const Type *type) {
    Names used = {0};
    type_collect_vars(matcher->scratch, type, false, &used);
    Text text = {.arena = matcher->scratch};
    vec_each(name, &used) {
        const Dim *value = dim_lookup(&matcher->dims, *name);
        if (value)
            text_printf(&text, "%s%s = %s", text.length ? ", " : " with ", *name, dim_text(matcher->ctx, *value));
    }
    return text_string(&text);
}

static bool check_deferred_type(Matcher *matcher, const DeferredType *deferred, int progress) {
    Context *ctx = matcher->ctx;
    const Term *term = deferred->term;
    // A dimension that has no value must not pass for one of the graph's that has its name.
    Names used = {0};
    type_collect_vars(matcher->scratch, term->type, false, &used);
    bool is_known = true;
    vec_each(name, &used) is_known &= dim_lookup(&matcher->dims, *name) != NULL;
    Fit fit = is_known ? type_fit(deferred->found, type_substitute(ctx, term->type, &matcher->dims)) : FIT_MAYBE;
    return fit == FIT_ALWAYS ||
           MISS(matcher, progress, term->span, deferred->span, "the model gives `%s` the type %s, which is not %s%s%s",
                term->name ? term->name : "R.match_cast", type_text(ctx, deferred->found),
                fit == FIT_MAYBE ? "provably " : "", type_text(ctx, term->type), dims_note(matcher, term->type));
}

bool check_deferred(Matcher *matcher, Checkpoint from) {
    int progress = PROGRESS_ATTRIBUTES;
    for (int i = from.deferred_types; i < matcher->deferred_types.count; i++)
        type_bind_dims(matcher->ctx, matcher->deferred_types.items[i].term->type,
                       matcher->deferred_types.items[i].found, &matcher->dims);
    for (int i = from.deferred_types; i < matcher->deferred_types.count; i++)
        if (!check_deferred_type(matcher, &matcher->deferred_types.items[i], progress++)) return false;
    for (int i = from.calls; i < matcher->calls.count; i++) {
        const MatchedCall *met = &matcher->calls.items[i];
        if (met->term->kind == TERM_CALL && !check_attributes(matcher, met, progress++)) return false;
    }
    return true;
}
