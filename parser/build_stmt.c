// Builds simple statements, and the headers of compound ones.
#include "parser/build.h"

Stmt *new_stmt(Parser *p, StmtKind kind, Span span) {
    Stmt *stmt = NEW(p->ctx->arena, Stmt);
    stmt->kind = kind;
    stmt->span = span;
    return stmt;
}

Stmt *add_statement(Parser *p, StmtKind kind, Span span, Expr *value) {
    Stmt *stmt = new_stmt(p, kind, span);
    stmt->value = value;
    vec_push(p->scratch, &p->line_statements, stmt);
    return stmt;
}

void add_assignment(Parser *p, Sequence targets, Phrase value) {
    Stmt *stmt = add_statement(p, STMT_ASSIGN, span_join(targets.span, value.span), value.expr);
    stmt->targets = take_sequence(p, targets);
    vec_each(target, &stmt->targets) check_target(p, *target);
}

static Stmt *add_with_one_target(Parser *p, StmtKind kind, Phrase target, Phrase value) {
    if (target.expr->kind == EXPR_TUPLE || target.expr->kind == EXPR_LIST)
        syntax_error(p, target.span, "%s takes a single target",
                     kind == STMT_ANNOTATED ? "an annotation" : "an augmented assignment");
    check_target(p, target.expr);
    Stmt *stmt = add_statement(p, kind, span_join(target.span, value.span), value.expr);
    stmt->target = target.expr;
    return stmt;
}

void add_augmented(Parser *p, Phrase target, Token op, Phrase value) {
    add_with_one_target(p, STMT_AUGMENTED, target, value)->op = op.op;
}

void add_annotated(Parser *p, Phrase target, Phrase annotation, Phrase value) {
    add_with_one_target(p, STMT_ANNOTATED, target, value)->annotation = annotation.expr;
}

void extend_path(Parser *p, Identifier *path, Token name) {
    enum { LONGEST_PATH = 4096 };
    path->span.end = name.span.end;
    if (strlen(path->name) > LONGEST_PATH) syntax_error(p, path->span, "this module name is too long");
    else path->name = intern(p->ctx, format(p->scratch, "%s.%.*s", path->name, (int)name.length, name.text));
}

void add_import_item(Parser *p, Identifier path, Identifier alias) {
    vec_push(p->scratch, &p->import_items, (ImportItem){.path = path, .alias = alias});
    p->import_end = alias.name ? alias.span : path.span;
}

void add_import(Parser *p, StmtKind kind, Token keyword, ImportOrigin origin) {
    Import *import = NEW(p->ctx->arena, Import);
    *import = (Import){.level = origin.level, .module = origin.module, .count = p->import_items.count};
    import->items = COPY_ARRAY(p->ctx->arena, ImportItem, p->import_items.items, import->count);
    p->import_items.count = 0;
    add_statement(p, kind, span_join(keyword.span, p->import_end), NULL)->import = import;
}

Header build_header(Parser *p, StmtKind kind, Expr *target, Expr *value) {
    Stmt *stmt = new_stmt(p, kind, value ? value->span : NO_SPAN);
    if (target) check_target(p, target);
    stmt->target = target;
    stmt->value = value;
    return (Header){.outer = stmt, .inner = stmt, .depth = 1};
}

Header build_branch(Parser *p, Expr *condition) {
    Header header = condition ? build_header(p, STMT_IF, NULL, condition) : (Header){0};
    header.is_branch = true;
    return header;
}

static Header build_definition(Parser *p, StmtKind kind, Token name) {
    Header header = build_header(p, kind, NULL, NULL);
    header.outer->definition = NEW(p->ctx->arena, Definition);
    *header.outer->definition = (Definition){.name = build_identifier(p, name).name, .span = name.span};
    return header;
}

Header build_def(Parser *p, Token name, const Parameters *type_parameters, int first_parameter, Expr *returns) {
    Header header = build_definition(p, STMT_DEF, name);
    Definition *definition = header.outer->definition;
    if (type_parameters) definition->type_parameters = *type_parameters;
    definition->parameters = *build_parameters(p, first_parameter);
    definition->returns = returns;
    return header;
}

Header build_class(Parser *p, Token name, Sequence bases) {
    Header header = build_definition(p, STMT_CLASS, name);
    header.outer->definition->bases = take_sequence(p, bases);
    return header;
}

Header nest_headers(Parser *p, Header outer, Header inner) {
    outer.inner->body = suite_of(p, inner.outer);
    return (Header){.outer = outer.outer, .inner = inner.inner, .depth = outer.depth + inner.depth};
}

Suite suite_of(Parser *p, Stmt *stmt) {
    return (Suite){.items = COPY_ARRAY(p->ctx->arena, Stmt *, &stmt, 1), .count = 1};
}
