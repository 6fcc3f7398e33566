// Finds the names that nothing binds, in code that has not run.
#include "sema/eval/frame.h"

typedef struct NameChecker {
    Eval *eval;
    Scope *scope;
    bool has_failed;
} NameChecker;

static void declare(Identifier name, void *data) {
    const NameChecker *checker = data;
    if (scope_find_own(checker->scope, name.name)) return;
    scope_bind(checker->scope, name.name, UNKNOWN_VALUE, name.span);
    record_reference(checker->eval, name.span, name.span, UNKNOWN_VALUE);
}

static void declare_all(NameChecker *checker, Suite suite) {
    vec_each(stmt, &suite) {
        stmt_each_bound_name(checker->eval->ctx, *stmt, declare, checker);
        declare_all(checker, (*stmt)->body);
        declare_all(checker, (*stmt)->otherwise);
    }
}

static void check_expr(const Expr *expr, void *data);

// Follows a chain such as `R.nn.relu` for as long as what it names is known.
static Value check_path(NameChecker *checker, const Expr *expr) {
    Eval *eval = checker->eval;
    if (expr->kind != EXPR_NAME && expr->kind != EXPR_ATTRIBUTE) {
        check_expr(expr, checker);
        return UNKNOWN_VALUE;
    }
    int mark = diagnostics_mark(eval->ctx);
    Value value = UNKNOWN_VALUE;
    if (expr->kind == EXPR_NAME) {
        eval->frame->scope = checker->scope;
        value = eval_expr(eval, expr);
    } else {
        Value owner = check_path(checker, expr->value);
        if (owner.kind == VALUE_OBJECT)
            value = eval_attribute(eval, owner, expr->name, expr_name_span(expr), expr->span);
    }
    checker->has_failed |= errors_since(eval->ctx, mark);
    return value;
}

static void check_expr(const Expr *expr, void *data) {
    NameChecker *checker = data;
    if (!expr) return;
    if (expr->kind == EXPR_NAME || expr->kind == EXPR_ATTRIBUTE) {
        check_path(checker, expr);
        return;
    }
    Scope *outer = checker->scope;
    bool is_comprehension = expr->kind >= EXPR_LIST_COMP && expr->kind <= EXPR_DICT_COMP;
    if (is_comprehension || expr->kind == EXPR_LAMBDA) checker->scope = scope_new(outer->arena, outer);
    if (expr->kind == EXPR_LAMBDA)
        vec_each(parameter, expr->parameters)
            declare((Identifier){.name = parameter->name, .span = parameter->span}, checker);
    for (int i = 0; is_comprehension && i < expr->count; i++)
        if (expr->items[i]->kind == EXPR_FOR) target_each_name(expr->items[i]->left, declare, checker);
    expr_each_child(expr, check_expr, checker);
    checker->scope = outer;
}

static void check_function(NameChecker *checker, const Definition *definition);

static void check_suite(NameChecker *checker, Suite suite) {
    vec_each(item, &suite) {
        const Stmt *stmt = *item;
        check_expr(stmt->value, checker);
        if (stmt->kind == STMT_ASSERT) check_expr(stmt->message, checker);
        if (stmt->kind == STMT_AUGMENTED) check_expr(stmt->target, checker);
        if (stmt->kind == STMT_ASSIGN)
            vec_each(target, &stmt->targets) check_expr(*target, checker);
        if (stmt->kind == STMT_DEF) check_function(checker, stmt->definition);
        check_suite(checker, stmt->body);
        check_suite(checker, stmt->otherwise);
    }
}

static void check_function(NameChecker *checker, const Definition *definition) {
    Scope *outer = checker->scope;
    checker->scope = scope_new(outer->arena, outer);
    vec_each(parameter, &definition->parameters)
        declare((Identifier){.name = parameter->name, .span = parameter->span}, checker);
    declare_all(checker, definition_body(definition));
    check_suite(checker, definition_body(definition));
    checker->scope = outer;
}

bool closure_check_names(Loader *loader, const Closure *closure, const Names *extra) {
    Eval eval = eval_new(loader);
    eval.frame = &(Frame){.kind = FRAME_CALL, .scope = closure->scope, .unit = closure->unit};
    eval.steps_left = INT64_MAX;
    Arena *scratch = arena_create(eval.ctx);
    NameChecker checker = {.eval = &eval, .scope = scope_new(scratch, closure->scope)};
    for (int i = 0; extra && i < extra->count; i++) scope_bind(checker.scope, extra->items[i], UNKNOWN_VALUE, NO_SPAN);
    if (closure->definition) check_function(&checker, closure->definition->definition);
    arena_destroy(scratch);
    return !checker.has_failed;
}
