// Calls of anything, and of compile-time functions in particular.
#include "sema/eval/frame.h"

static int find_param(const Closure *closure, ClosureParamKind kind, const char *name) {
    for (int i = 0; i < closure->params.count; i++) {
        const ClosureParam *param = &closure->params.items[i];
        if (name ? param->kind <= kind && str_equal(param->name, name) : param->kind == kind) return i;
    }
    return -1;
}

static bool label_definition(Eval *eval, const Closure *closure) {
    add_label(eval->ctx, closure->span, "defined here");
    return false;
}

static bool bind_keyword(Eval *eval, const Closure *closure, const Argument *argument, Value *values, bool *is_given) {
    int index = find_param(closure, CLOSURE_KEYWORD_ONLY, argument->keyword);
    int others = find_param(closure, CLOSURE_KEYWORDS, NULL);
    Span span = argument->keyword_span.start ? argument->keyword_span : argument->span;
    if (index >= 0 ? is_given[index] : others >= 0 && dict_get_string(values[others].dict, argument->keyword)) {
        eval_error(eval, span, "`%s` of `%s` is given twice", argument->keyword, closure->name);
        return false;
    }
    if (index >= 0) {
        values[index] = argument->value;
        is_given[index] = true;
    } else if (others >= 0) {
        dict_set(eval->arena, values[others].dict, value_string(eval->ctx, argument->keyword), argument->value);
    } else if (!str_starts_with(argument->keyword, "**")) {
        eval_error(eval, span, "`%s` has no parameter `%s`", closure->name, argument->keyword);
        NearName near = {.word = argument->keyword};
        vec_each(param, &closure->params) near_name_consider(&near, param->name);
        if (argument->keyword_span.start) add_suggestion(eval->ctx, span, near.best);
        return label_definition(eval, closure);
    }
    return true;
}

static bool bind_arguments(Eval *eval, const Closure *closure, const Argument *arguments, int count, Span span,
                           Value *values) {
    const ClosureParam *params = closure->params.items;
    bool *is_given = NEW_ARRAY(eval->arena, bool, closure->params.count), has_wildcard_keywords = false;
    int rest = find_param(closure, CLOSURE_REST, NULL), others = find_param(closure, CLOSURE_KEYWORDS, NULL), next = 0;
    if (others >= 0) values[others] = value_new_dict(eval->arena);
    for (; next < count && !arguments[next].keyword && next < closure->params.count && !params[next].kind; next++) {
        values[next] = arguments[next].value;
        is_given[next] = true;
    }
    int named = next;
    while (named < count && !arguments[named].keyword) named++;
    if (rest < 0 && named > next) {
        eval_error(eval, arguments[next].span, "`%s` takes at most %d argument%s by position, not %d", closure->name,
                   next, plural(next), named);
        return label_definition(eval, closure);
    }
    if (rest >= 0) values[rest] = value_tuple(eval->arena, NULL, named - next);
    for (int i = next; i < named; i++) values[rest].list->items[i - next] = arguments[i].value;
    for (int i = named; i < count; i++) {
        has_wildcard_keywords |= str_starts_with(arguments[i].keyword, "**");
        if (!bind_keyword(eval, closure, &arguments[i], values, is_given)) return false;
    }
    for (int i = 0; i < closure->params.count; i++) {
        if (is_given[i] || params[i].kind >= CLOSURE_REST) continue;
        values[i] = params[i].has_default ? params[i].fallback : UNKNOWN_VALUE;
        if (params[i].has_default || has_wildcard_keywords) continue;
        eval_error(eval, span, "`%s` needs its argument `%s`", closure->name, params[i].name);
        return label_definition(eval, closure);
    }
    return true;
}

static Value run_closure(Eval *eval, Closure *closure, const Value *values, const DimBindings *dims, Span span) {
    if (closure->has_failed && closure->decorator.kind == DECORATOR_NONE) return ERROR_VALUE;
    Frame *caller = eval->frame,
          frame = {.kind = FRAME_CALL, .scope = scope_new(eval->arena, closure->scope), .unit = closure->unit};
    if (caller && closure->unit->is_stdlib) frame.user_span = caller->unit->is_stdlib ? caller->user_span : span;
    eval->frame = &frame;
    for (int i = 0; dims && i < dims->count; i++)
        scope_bind(frame.scope, dims->items[i].variable, value_dim(eval->arena, dims->items[i].value), NO_SPAN);
    for (int i = 0; i < closure->params.count; i++)
        bind_name(eval, closure->params.items[i].name, values[i], closure->params.items[i].span);
    if (!closure->definition) frame.result = eval_expr(eval, closure->lambda_body);
    else if (run_suite(eval, definition_body(closure->definition->definition)) == FLOW_FAILED)
        frame.result = ERROR_VALUE;
    eval->frame = caller;
    return frame.result;
}

Value eval_body(Eval *eval, Closure *closure, const Value *values, const DimBindings *dims) {
    return run_closure(eval, closure, values, dims, closure->span);
}

// Adds the call to an error that came from within it. One in the standard library is moved to the user's call.
static void trace_error(Eval *eval, const Closure *closure, Span span) {
    enum { MOST_LABELS = 6 };
    Context *ctx = eval->ctx;
    Diagnostic *error = vec_last(&ctx->diagnostics);
    bool is_from_user = eval->frame && !eval->frame->unit->is_stdlib;
    if (error->severity != SEVERITY_ERROR || !span.start) return;
    if (closure->unit->is_stdlib && is_from_user) {
        const Source *source = span_source(ctx, span);
        int kept = 0;
        vec_each(label, &error->labels)
            if (span_source(ctx, label->span) == source) error->labels.items[kept++] = *label;
        error->labels.count = kept;
        if (span_source(ctx, error->span) == source) return;
        add_note(ctx, "in `%s`, at %s", closure->name, span_place(ctx, error->span));
        error->span = span;
    } else if (error->labels.count < MOST_LABELS && closure->definition) {
        add_label(ctx, span, "in this call of `%s`", closure->name);
    }
}

Value call_closure(Eval *eval, Closure *closure, const Argument *arguments, int count, Span span) {
    Value *values = NEW_ARRAY(eval->arena, Value, closure->params.count);
    if (!spend_steps(eval, 4 + closure->params.count, span) ||
        !bind_arguments(eval, closure, arguments, count, span, values))
        return ERROR_VALUE;
    int mark = diagnostics_mark(eval->ctx);
    Value result = run_closure(eval, closure, values, NULL, span);
    if (failed(result) && errors_since(eval->ctx, mark)) trace_error(eval, closure, span);
    return result;
}

// A function of the graph takes its arguments by position, so keywords are sorted out here.
static Value invoke(Eval *eval, Value callee, const Argument *arguments, int count, Span span) {
    Closure *closure = value_as(callee, OBJECT_CLOSURE);
    if (eval->is_tracing && closure)
        return eval_error(eval, span, "a pattern cannot call the function `%s`", closure->name);
    Argument *all = NEW_ARRAY(eval->arena, Argument, 1 + count);
    all[0] = (Argument){.value = callee, .span = span};
    for (int i = 0; i < count; i++) {
        int index = arguments[i].keyword && closure ? find_param(closure, CLOSURE_PLAIN, arguments[i].keyword) : i;
        if (index < 0 || index >= count || all[1 + index].span.start || (arguments[i].keyword && !closure))
            return eval_error(eval, arguments[i].span, "this argument has no place of its own among the parameters");
        all[1 + index] =
            (Argument){.value = arguments[i].value, .span = arguments[i].span.start ? arguments[i].span : span};
    }
    return call_operator(eval, "invoke", all, 1 + count, span);
}

Value eval_call(Eval *eval, Value callee, const Argument *arguments, int count, Span span) {
    Closure *closure = value_as(callee, OBJECT_CLOSURE);
    const BoundBuiltin *bound = value_as(callee, OBJECT_BUILTIN);
    bool is_operator = callee.kind == VALUE_OP || (callee.kind == VALUE_UNKNOWN && callee.wildcard);
    if (is_operator && eval->operator_hook) return eval->operator_hook(eval, callee, arguments, count, span);
    if (is_void(callee)) return passed_on(callee);
    if (callee.kind == VALUE_OP) return eval_operator(eval, callee.op, arguments, count, span);
    if (callee.kind == VALUE_TYPE) return call_type(eval, callee.type, arguments, count, span);
    if (bound) return call_builtin(eval, bound->builtin, bound->self, arguments, count, span);
    if (closure && closure->decorator.kind != DECORATOR_FUNCTION)
        return call_closure(eval, closure, arguments, count, span);
    if (closure || callee.kind == VALUE_NODE || callee.kind == VALUE_FUNCTION)
        return invoke(eval, callee, arguments, count, span);
    eval_error(eval, span, "%s cannot be called", describe(callee));
    if (strstr(span_text(eval->ctx, span), ".size(")) add_help(eval->ctx, "the length of an axis is `.shape[axis]`");
    return ERROR_VALUE;
}

Value call_operator(Eval *eval, const char *op_name, const Argument *arguments, int count, Span span) {
    const Op *op = op_find(eval->ctx, op_name);
    return eval_call(eval, (Value){.kind = VALUE_OP, .op = op}, arguments, count, span);
}
