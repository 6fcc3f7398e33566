// Builds expressions and parameter lists, and refuses those that the grammar lets through but Python does not.
#include "parser/build.h"

Expr *new_expr(Parser *p, ExprKind kind, Span span) {
    Expr *expr = NEW(p->ctx->arena, Expr);
    *expr = (Expr){.kind = kind, .height = 1, .span = span};
    return expr;
}

static Phrase phrase(Expr *expr) {
    return (Phrase){.expr = expr, .span = expr->span};
}

static void rise_above(Expr *parent, const Expr *child) {
    if (child && child->height >= parent->height) parent->height = child->height + 1;
}

// An expression that is too high gives way to a leaf, so that the limit holds even within a failed line.
static Phrase finish(Parser *p, Expr *expr) {
    if (expr->height <= MAX_EXPR_HEIGHT) return phrase(expr);
    if (syntax_error(p, expr->span, "this expression is nested too deeply: the limit is %d levels", MAX_EXPR_HEIGHT))
        add_help(p->ctx, "give its parts names of their own");
    return phrase(new_expr(p, EXPR_NONE, expr->span));
}

static Expr *wrap(Parser *p, ExprKind kind, Expr *value, Span first, Span last) {
    Expr *expr = new_expr(p, kind, span_join(first, last));
    expr->value = value;
    rise_above(expr, value);
    return expr;
}

Identifier build_identifier(Parser *p, Token name) {
    return (Identifier){.name = intern_range(p->ctx, name.text, name.length), .span = name.span};
}

void check_target(Parser *p, const Expr *target) {
    if (target->kind == EXPR_NAME || target->kind == EXPR_ATTRIBUTE || target->kind == EXPR_SUBSCRIPT) return;
    if (target->kind != EXPR_TUPLE && target->kind != EXPR_LIST) {
        syntax_error(p, target->span, "cannot assign to %s", expr_kind_name(target->kind));
        return;
    }
    int stars = 0;
    vec_each(item, target) {
        bool starred = (*item)->kind == EXPR_STARRED;
        if (starred && stars++) syntax_error(p, (*item)->span, "only one target may be starred");
        check_target(p, starred ? (*item)->value : *item);
    }
}

Sequence start_sequence(Parser *p, Phrase item) {
    vec_push(p->scratch, &p->expressions, item.expr);
    return (Sequence){.first = p->expressions.count - 1, .span = item.span};
}

void extend_sequence(Parser *p, Sequence *sequence, Phrase item) {
    vec_push(p->scratch, &p->expressions, item.expr);
    sequence->span.end = item.span.end;
}

Exprs take_sequence(Parser *p, Sequence sequence) {
    int count = p->expressions.count - sequence.first;
    p->expressions.count = sequence.first;
    return (Exprs){.items =
                       count ? COPY_ARRAY(p->ctx->arena, Expr *, p->expressions.items + sequence.first, count) : NULL,
                   .count = count};
}

Phrase build_name(Parser *p, Token name) {
    Expr *expr = new_expr(p, EXPR_NAME, name.span);
    expr->name = build_identifier(p, name).name;
    return phrase(expr);
}

Phrase build_attribute(Parser *p, Phrase value, Token name) {
    Expr *expr = wrap(p, EXPR_ATTRIBUTE, value.expr, value.span, name.span);
    expr->name = build_identifier(p, name).name;
    return finish(p, expr);
}

Phrase build_keyword(Parser *p, Token name, Phrase value) {
    Expr *expr = wrap(p, EXPR_KEYWORD, value.expr, name.span, value.span);
    expr->name = build_identifier(p, name).name;
    return finish(p, expr);
}

Phrase build_prefixed(Parser *p, ExprKind kind, Token prefix, Phrase value) {
    Expr *expr = wrap(p, kind, value.expr, prefix.span, value.span);
    if (kind == EXPR_UNARY || kind == EXPR_COMPARISON) expr->op = prefix.op;
    return finish(p, expr);
}

Phrase build_unary(Parser *p, Token op, Phrase value) {
    if (op.kind == TOKEN_MINUS && value.expr == p->unsigned_literal) {
        p->unsigned_literal = NULL;
        value.expr->span = span_join(op.span, value.span);
        return phrase(value.expr);
    }
    if (op.kind == TOKEN_MINUS) op.op = OPERATOR_NEGATE;
    if (op.kind == TOKEN_PLUS) op.op = OPERATOR_PLUS;
    return build_prefixed(p, EXPR_UNARY, op, value);
}

Phrase build_binary(Parser *p, ExprKind kind, Operator op, Phrase left, Phrase right) {
    Expr *expr = wrap(p, kind, left.expr, left.span, right.span);
    expr->op = op;
    expr->right = right.expr;
    rise_above(expr, right.expr);
    return finish(p, expr);
}

Phrase build_headed(Parser *p, ExprKind kind, Phrase value, Sequence items, Span first, Span last) {
    Expr *expr = wrap(p, kind, value.expr, first, last);
    Exprs taken = take_sequence(p, items);
    expr->items = taken.items;
    expr->count = taken.count;
    expr->parenthesised = kind == EXPR_GENERATOR;
    vec_each(item, expr) rise_above(expr, *item);
    return finish(p, expr);
}

static Phrase build_triple(Parser *p, ExprKind kind, const Phrase parts[3], Span first, Span last) {
    Sequence items = empty_sequence(p);
    for (int i = 0; i < 3; i++) extend_sequence(p, &items, parts[i]);
    return build_headed(p, kind, (Phrase){0}, items, first, last);
}

Phrase build_conditional(Parser *p, Phrase chosen, Phrase condition, Phrase otherwise) {
    return build_triple(p, EXPR_CONDITIONAL, (Phrase[]){chosen, condition, otherwise}, chosen.span, otherwise.span);
}

Phrase build_slice(Parser *p, Phrase start, Token first_colon, Phrase stop, Token last_colon, Phrase step) {
    Span last = {.end = MAX(last_colon.span.end, MAX(stop.span.end, step.span.end))};
    return build_triple(p, EXPR_SLICE, (Phrase[]){start, stop, step}, start.expr ? start.span : first_colon.span, last);
}

Phrase build_lambda(Parser *p, Token keyword, int first_parameter, Phrase body) {
    Expr *expr = wrap(p, EXPR_LAMBDA, body.expr, keyword.span, body.span);
    expr->parameters = build_parameters(p, first_parameter);
    vec_each(parameter, expr->parameters) rise_above(expr, parameter->default_value);
    return finish(p, expr);
}

Phrase build_display(Parser *p, ExprKind kind, Sequence items, Token open, Token close) {
    Phrase display = build_headed(p, kind, (Phrase){0}, items, open.span, close.span);
    display.expr->parenthesised = kind == EXPR_TUPLE;
    return display;
}

Phrase build_tuple_expr(Parser *p, Sequence items) {
    return build_headed(p, EXPR_TUPLE, (Phrase){0}, items, items.span, items.span);
}

Phrase build_unstarred(Parser *p, Phrase item) {
    if (item.expr->kind == EXPR_STARRED) syntax_error(p, item.span, "a starred value must be part of a tuple or list");
    return item;
}

Phrase build_parenthesised(Phrase inner, Token open, Token close) {
    inner.span = span_join(open.span, close.span);
    if (inner.expr->kind == EXPR_TUPLE && !inner.expr->parenthesised) inner.expr->span = inner.span;
    inner.expr->parenthesised = true;
    return inner;
}

// Finds a name that comes twice in a list: by search while the list is short, and then through a map.
typedef struct SeenNames {
    Name few[16];
    Span spans[16];
    int count;
    Map many;
} SeenNames;

static void check_unique(Parser *p, SeenNames *seen, const char *role, Name name, Span span) {
    const Span *earlier = seen->many.count ? map_get(&seen->many, name) : NULL;
    for (int i = 0; i < seen->count; i++)
        if (seen->few[i] == name) earlier = &seen->spans[i];
    if (earlier) {
        if (syntax_error(p, span, "the %s `%s` is given twice", role, name)) add_label(p->ctx, *earlier, "first here");
    } else if (seen->count < (int)COUNT_OF(seen->few)) {
        seen->few[seen->count] = name;
        seen->spans[seen->count++] = span;
    } else {
        map_put(p->scratch, &seen->many, name, COPY_ARRAY(p->scratch, Span, &span, 1));
    }
}

static void check_keywords(Parser *p, Expr *const *arguments, int count) {
    SeenNames seen = {0};
    bool after_mapping = false;
    for (int i = 0; i < count; i++) {
        const Expr *argument = arguments[i];
        if (argument->kind == EXPR_KEYWORD) {
            check_unique(p, &seen, "argument", argument->name, expr_name_span(argument));
        } else if (argument->kind == EXPR_DOUBLE_STARRED) {
            after_mapping = true;
        } else if (argument->kind != EXPR_STARRED || after_mapping) {
            if (syntax_error(p, argument->span, "a positional argument cannot follow a named one"))
                add_label(p->ctx, arguments[0]->span, "the named arguments begin here");
        }
    }
}

Phrase build_call_expr(Parser *p, Phrase callee, Sequence arguments, Token close) {
    for (int i = arguments.first; i < p->expressions.count; i++) {
        ExprKind kind = p->expressions.items[i]->kind;
        if (kind != EXPR_KEYWORD && kind != EXPR_DOUBLE_STARRED) continue;
        check_keywords(p, p->expressions.items + i, p->expressions.count - i);
        break;
    }
    return build_headed(p, EXPR_CALL, callee, arguments, callee.span, close.span);
}

Phrase build_subscript(Parser *p, Phrase value, Phrase index, Token close) {
    index.span = close.span;
    return build_binary(p, EXPR_SUBSCRIPT, OPERATOR_NONE, value, index);
}

Phrase build_for_clause(Parser *p, Token keyword, Phrase target, Phrase iterable) {
    check_target(p, target.expr);
    target.span = keyword.span;
    return build_binary(p, EXPR_FOR, OPERATOR_NONE, target, iterable);
}

int push_parameter(Parser *p, ParameterKind kind, Identifier name) {
    vec_push(p->scratch, &p->parameters, (Parameter){.kind = kind, .name = name.name, .span = name.span});
    return p->parameters.count - 1;
}

// `before` and `after` are its neighbours, or NULL.
static const char *parameter_problem(const Parameter *before, const Parameter *parameter, const Parameter *after) {
    bool follows_star = before && before->kind != PARAMETER_PLAIN;
    if (before && before->kind == PARAMETER_REST_KEYWORDS) return "no parameter can follow one with `**`";
    if (parameter->kind != PARAMETER_PLAIN && parameter->default_value) return "a starred parameter takes no default";
    if (parameter->kind == PARAMETER_REST && follows_star) return "only one parameter may have `*`";
    if (!parameter->name && (parameter->annotation || !after || after->kind != PARAMETER_PLAIN))
        return "a named parameter must follow a bare `*`";
    if (parameter->kind == PARAMETER_PLAIN && !parameter->default_value && !follows_star && before &&
        before->default_value)
        return "a parameter without a default cannot follow one that has a default";
    return NULL;
}

Parameters *build_parameters(Parser *p, int first) {
    Parameters *list = NEW(p->ctx->arena, Parameters);
    list->items = NEW_ARRAY(p->ctx->arena, Parameter, p->parameters.count - first);
    SeenNames seen = {0};
    for (int i = first; i < p->parameters.count; i++) {
        Parameter *parameter = &p->parameters.items[i], *before = i > first ? parameter - 1 : NULL;
        const char *problem = parameter_problem(before, parameter, i + 1 < p->parameters.count ? parameter + 1 : NULL);
        if (problem) syntax_error(p, parameter->span, "%s", problem);
        if (parameter->kind == PARAMETER_PLAIN && before && before->kind != PARAMETER_PLAIN)
            parameter->kind = PARAMETER_KEYWORD_ONLY;
        if (!parameter->name) continue;
        check_unique(p, &seen, "parameter", parameter->name, parameter->span);
        list->items[list->count++] = *parameter;
    }
    p->parameters.count = first;
    return list;
}
