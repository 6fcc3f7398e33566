#include "parser/ast.h"

const char *operator_spelling(Operator op) {
    static const char *const spellings[] = {
        [OPERATOR_NONE] = "",          [OPERATOR_ADD] = "+",
        [OPERATOR_SUBTRACT] = "-",     [OPERATOR_MULTIPLY] = "*",
        [OPERATOR_DIVIDE] = "/",       [OPERATOR_FLOOR_DIVIDE] = "//",
        [OPERATOR_MODULO] = "%",       [OPERATOR_POWER] = "**",
        [OPERATOR_MATMUL] = "@",       [OPERATOR_SHIFT_LEFT] = "<<",
        [OPERATOR_SHIFT_RIGHT] = ">>", [OPERATOR_BIT_AND] = "&",
        [OPERATOR_BIT_OR] = "|",       [OPERATOR_BIT_XOR] = "^",
        [OPERATOR_AND] = "and",        [OPERATOR_OR] = "or",
        [OPERATOR_NEGATE] = "-",       [OPERATOR_PLUS] = "+",
        [OPERATOR_INVERT] = "~",       [OPERATOR_NOT] = "not",
        [OPERATOR_EQUAL] = "==",       [OPERATOR_NOT_EQUAL] = "!=",
        [OPERATOR_LESS] = "<",         [OPERATOR_LESS_EQUAL] = "<=",
        [OPERATOR_GREATER] = ">",      [OPERATOR_GREATER_EQUAL] = ">=",
        [OPERATOR_IN] = "in",          [OPERATOR_NOT_IN] = "not in",
        [OPERATOR_IS] = "is",          [OPERATOR_IS_NOT] = "is not",
    };
    return spellings[op];
}

const char *expr_kind_name(ExprKind kind) {
    static const char *const names[] = {
        [EXPR_NONE] = "`None`",
        [EXPR_ELLIPSIS] = "`...`",
        [EXPR_BOOL] = "a bool",
        [EXPR_INT] = "an integer",
        [EXPR_FLOAT] = "a float",
        [EXPR_STRING] = "a string",
        [EXPR_FSTRING] = "an f-string",
        [EXPR_NAME] = "a name",
        [EXPR_ATTRIBUTE] = "an attribute",
        [EXPR_CALL] = "a call",
        [EXPR_SUBSCRIPT] = "a subscript",
        [EXPR_UNARY] = "an operation",
        [EXPR_BINARY] = "an operation",
        [EXPR_LOGICAL] = "an operation",
        [EXPR_COMPARE] = "a comparison",
        [EXPR_CONDITIONAL] = "a conditional expression",
        [EXPR_LAMBDA] = "a lambda",
        [EXPR_TUPLE] = "a tuple",
        [EXPR_LIST] = "a list",
        [EXPR_SET] = "a set",
        [EXPR_DICT] = "a dict",
        [EXPR_LIST_COMP] = "a list comprehension",
        [EXPR_GENERATOR] = "a generator",
        [EXPR_DICT_COMP] = "a dict comprehension",
        [EXPR_STARRED] = "a starred value",
        [EXPR_DOUBLE_STARRED] = "a `**` value",
        [EXPR_KEYWORD] = "a named argument",
        [EXPR_SLICE] = "a slice",
        [EXPR_COMPARISON] = "a comparison",
        [EXPR_PAIR] = "a dict entry",
        [EXPR_FOR] = "a `for` clause",
        [EXPR_IF] = "an `if` clause",
    };
    return names[kind];
}

Span expr_name_span(const Expr *expr) {
    Span span = expr->span;
    uint32_t length = (uint32_t)strlen(expr->name);
    if (expr->kind == EXPR_NAME || length > span.end - span.start) return span;
    return expr->kind == EXPR_KEYWORD ? (Span){.start = span.start, .end = span.start + length}
                                      : (Span){.start = span.end - length, .end = span.end};
}

void expr_each_child(const Expr *expr, void (*visit)(const Expr *child, void *data), void *data) {
    if (expr->height == 1) return;
    if (expr->kind == EXPR_LAMBDA)
        vec_each(parameter, expr->parameters)
            if (parameter->default_value) visit(parameter->default_value, data);
    if (expr->value) visit(expr->value, data);
    if (expr->kind == EXPR_BINARY || expr->kind == EXPR_LOGICAL || expr->kind == EXPR_SUBSCRIPT ||
        expr->kind == EXPR_PAIR || expr->kind == EXPR_FOR)
        visit(expr->right, data);
    for (int i = 0; i < expr->count; i++)
        if (expr->items[i]) visit(expr->items[i], data);
}

void target_each_name(const Expr *target, void (*visit)(Identifier name, void *data), void *data) {
    if (target->kind == EXPR_NAME) visit((Identifier){.name = target->name, .span = target->span}, data);
    else if (target->kind == EXPR_STARRED) target_each_name(target->value, visit, data);
    else if (target->kind == EXPR_TUPLE || target->kind == EXPR_LIST)
        vec_each(item, target) target_each_name(*item, visit, data);
}

// `import a.b` binds `a`.
static Identifier imported_name(Context *ctx, const ImportItem *item) {
    if (item->alias.name) return item->alias;
    uint32_t length = (uint32_t)strcspn(item->path.name, "."), start = item->path.span.start;
    return (Identifier){.name = intern_range(ctx, item->path.name, length),
                        .span = {.start = start, .end = start + length}};
}

void stmt_each_bound_name(Context *ctx, const Stmt *stmt, void (*visit)(Identifier name, void *data), void *data) {
    switch (stmt->kind) {
    case STMT_ASSIGN:
        vec_each(target, &stmt->targets) target_each_name(*target, visit, data);
        break;
    case STMT_ANNOTATED:
    case STMT_AUGMENTED:
    case STMT_FOR:
    case STMT_WITH:
        if (stmt->target) target_each_name(stmt->target, visit, data);
        break;
    case STMT_DEF:
    case STMT_CLASS: visit((Identifier){.name = stmt->definition->name, .span = stmt->definition->span}, data); break;
    case STMT_IMPORT:
    case STMT_FROM_IMPORT:
        vec_each(item, stmt->import) visit(imported_name(ctx, item), data);
        break;
    case STMT_ERROR:
        vec_each(name, &stmt->bound) visit(*name, data);
        break;
    default: break;
    }
}

const char *suite_docstring(Suite suite) {
    const Stmt *first = suite.count ? suite.items[0] : NULL;
    return first && first->kind == STMT_EXPR && first->value->kind == EXPR_STRING ? first->value->string : NULL;
}
