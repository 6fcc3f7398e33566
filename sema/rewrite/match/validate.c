// Finds the mistakes that show in a pattern's terms alone, before any model is at hand.
#include "sema/rewrite/match/validate.h"

// Checks the arguments that are attributes as any call's are checked.
static bool check_literals(Context *ctx, Term *term, const Op *op) {
    const Form *form = term_form(ctx, term, op);
    Argument arguments[MAX_OP_PARAMS];
    int count = 0;
    bool has_literals = false;
    for (int i = 0; i < form->signature->count; i++) {
        const OpParam *param = &form->signature->params[i];
        if (param->is_rest || param->kind == PARAM_KEYWORDS) return true;
        const Term *given = form->args[i];
        bool is_checked = given && given->kind == TERM_LITERAL && !given->has_dims && !param_is_operand(param);
        has_literals |= is_checked;
        arguments[count++] = (Argument){.keyword = param->name,
                                        .value = is_checked ? given->value : (Value){.kind = VALUE_UNKNOWN},
                                        .span = (given ? given : term)->span};
    }
    Value args[MAX_OP_PARAMS];
    Span spans[MAX_OP_PARAMS];
    return !has_literals || call_bind(ctx, op, arguments, count, term->span, &(Call){.args = args}, spans);
}

// A call of a set of operators is sound if any one of them takes its arguments.
static bool check_call(Context *ctx, Term *term) {
    vec_each(op, &term->ops)
        if (!term_form(ctx, term, *op)->misfit) return check_literals(ctx, term, *op);
    if (!term->ops.count) return true;
    const Op *first = term->ops.items[0];
    error_at(ctx, term->span, "`R.%s` %s", first->name, term_form(ctx, term, first)->misfit);
    return false;
}

// Whether the term is a call that no integer can come out of, as `R.sigmoid(x)` is.
static bool is_float_function(Context *ctx, Term *term) {
    term = term_call(term);
    if (term->kind != TERM_CALL || term->ops.count != 1 || !(term->ops.items[0]->traits & OP_POINTWISE)) return false;
    if (term->arguments.count != 1) return false;
    Node integers = {.kind = NODE_PARAM, .type = type_tensor(ctx, PLAIN(SCALAR_INT32), UNKNOWN_RANK, NULL)};
    Builder builder = builder_at_end(ctx, function_new(ctx, NULL, term->span)->body);
    int mark = diagnostics_mark(ctx);
    BUILD(&builder, term->ops.items[0]->name, OPERAND(&integers));
    return diagnostics_retract(ctx, mark);
}

// People write `a | b` for a choice, and it would be a pattern that never matches.
static bool check_bitwise_or(Context *ctx, const Term *call) {
    if (call->ops.count != 1 || !str_equal(call->ops.items[0]->name, "bitwise_or")) return true;
    vec_each(argument, &call->arguments) {
        if (!is_float_function(ctx, argument->term)) continue;
        error_at(ctx, call->span, "`|` is `R.bitwise_or`, which does not take floats");
        add_help(ctx, "for a choice between two patterns, write `a or b`");
        return false;
    }
    return true;
}

bool traced_call_is_valid(Context *ctx, Term *call) {
    return check_call(ctx, call) && check_bitwise_or(ctx, call);
}

// Gives each term within `term` its depth of calls, from 1. The others keep 0.
static int measure(Pattern *pattern, Term *term, int *depths) {
    if (depths[term->id]) return depths[term->id];
    int depth = 1;
    vec_each(item, &term->items) {
        int inner = measure(pattern, *item, depths);
        depth = MAX(depth, inner);
    }
    vec_each(argument, &term->arguments) {
        int inner = measure(pattern, argument->term, depths);
        depth = MAX(depth, inner);
    }
    if (term->callee) measure(pattern, term->callee, depths);
    pattern->must_replay |= term->kind == TERM_COMPUTED;
    if (term->kind == TERM_CHAIN) depth += term->items.count - 1;
    return depths[term->id] = depth + (term->kind == TERM_CALL || term->kind == TERM_LIST);
}

// The calls that stand for a list of operands, as in `R.concat(R.split(x, 2))`. The graph has their fields in between.
static int count_whole_tuples(Context *ctx, const Pattern *pattern) {
    int count = 0;
    vec_each(term, &pattern->terms) {
        if ((*term)->kind != TERM_CALL || !(*term)->ops.count) continue;
        const Form *form = term_form(ctx, *term, (*term)->ops.items[0]);
        for (int i = 0; i < form->signature->count; i++)
            count +=
                param_takes_several(&form->signature->params[i]) && form->args[i] && form->args[i]->kind == TERM_CALL;
    }
    return count;
}

// Whether the term is a call in each of its alternatives.
static bool is_computation(Term *term) {
    term = term_uncast(term);
    if (term->kind != TERM_CHOICE) return term->kind == TERM_CALL || term->kind == TERM_EITHER;
    return is_computation(term->items.items[0]) && is_computation(term->items.items[1]);
}

static bool check_result(Context *ctx, Pattern *pattern) {
    const Closure *definition = pattern->definition;
    const Term *result = term_uncast(pattern->result);
    if (result->kind != TERM_LIST && !is_computation(pattern->result)) {
        error_at(ctx, definition->span, "a pattern must return a call of an operator, or a tuple of those");
        if (result->kind == TERM_COMPUTED)
            add_help(ctx,
                     "it cannot choose its calls by what it matches: write `a or b`, or a `pattern_NAME` for each");
        return false;
    }
    if (result->repeat != REPEAT_NONE) {
        error_at(ctx, result->span, "`%s` can be matched only as a whole", pattern->spread->name);
        add_help(ctx, "pass it as a list or with a star, or loop over it in a list comprehension");
        return false;
    }
    int mark = diagnostics_mark(ctx);
    int *depths = NEW_ARRAY(ctx->arena, int, pattern->terms.count);
    pattern->depth = measure(pattern, pattern->result, depths) - 1 + count_whole_tuples(ctx, pattern);
    for (int i = 0; i < definition->params.count; i++) {
        const Term *param = pattern->terms.items[i];
        if (depths[i]) continue;
        error_at(ctx, param->span, "nothing gives `%s` a value", param->name);
        add_note(ctx, "a parameter must stand on its own as an argument of a call that the pattern's result uses");
        if (pattern->must_replay && param->kind == TERM_VALUE)
            add_help(ctx, "a pattern cannot loop over a value of the graph: unpack it, as in `a, b = R.split(x, 2)`");
    }
    return !errors_since(ctx, mark);
}

// A dimension gets its value where it stands alone.
static bool check_dims(Context *ctx, const Pattern *pattern) {
    vec_each(term, &pattern->terms) {
        Names used = {0};
        if ((*term)->type) type_collect_vars(ctx->arena, (*term)->type, false, &used);
        vec_each(name, &used) {
            if (names_contain(&pattern->dims, *name)) continue;
            error_at(ctx, (*term)->span, "nothing gives the dimension `%s` a value", *name);
            add_help(ctx, "it must stand alone in some shape; a guard can say the rest, as in `assert m %% 2 == 0`");
            return false;
        }
    }
    return true;
}

bool pattern_finish(Context *ctx, Pattern *pattern) {
    return check_result(ctx, pattern) && check_dims(ctx, pattern);
}
