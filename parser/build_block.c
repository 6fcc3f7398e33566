// Fits logical lines together: blocks under their headers, branches onto their `if`, and decorators onto definitions.
//
// The grammar knows only lines and indented blocks, and not which line may follow which. That is what makes recovery
// simple. A line with a syntax error becomes one STMT_ERROR, and the block under it is still parsed, so each mistake
// gives one error and the rest of the file keeps its tree.
#include "parser/build.h"

static Stmt *last_statement(const Parser *p) {
    return p->statements.count > p->block.first ? vec_last(&p->statements) : NULL;
}

static bool is_definition(const Stmt *stmt) {
    return stmt && (stmt->kind == STMT_DEF || stmt->kind == STMT_CLASS);
}

static Suite *body_of(Stmt *stmt) {
    return is_definition(stmt) ? &stmt->definition->parsed_body : &stmt->body;
}

static void forget_decorators(Parser *p) {
    memset(&p->block.decorators, 0, sizeof p->block.decorators);
    p->block.lost_decorator = false;
}

static void refuse_decorators(Parser *p) {
    if (p->block.decorators.count)
        layout_error(p, vec_last(&p->block.decorators)->span, "a decorator must be followed by `def` or `class`");
    forget_decorators(p);
}

// Replaces the newest statement by an error that binds the same names.
static void replace_last_by_error(Parser *p) {
    Stmt *replaced = vec_last(&p->statements);
    if (replaced->kind == STMT_ERROR) return;
    vec_last(&p->statements) = new_stmt(p, STMT_ERROR, replaced->span);
    add_bound_names(p, vec_last(&p->statements), (Suite){.items = &replaced, .count = 1});
}

Line broken_line(Parser *p, Token line) {
    p->expressions.count = p->parameters.count = p->import_items.count = p->line_statements.count = 0;
    p->unsigned_literal = NULL;
    p->line_failed = false;

    int keyword;
    Stmt *error = error_statement(p, line, &keyword), *before = last_statement(p);
    if ((keyword == TOKEN_ELIF || keyword == TOKEN_ELSE) && before && before->kind == STMT_IF) replace_last_by_error(p);
    vec_push(p->scratch, &p->statements, error);
    forget_decorators(p);
    p->block.lost_decorator = keyword == TOKEN_AT;
    bool has_own_scope = keyword == TOKEN_DEF || keyword == TOKEN_CLASS;
    return (Line){.body = &error->body, .depth = p->block.depth + 1, .span = line.span, .has_own_scope = has_own_scope};
}

static bool line_has_failed(Parser *p) {
    check_unsigned_literal(p);
    return p->line_failed;
}

Line simple_line(Parser *p, Token line) {
    if (line_has_failed(p)) return broken_line(p, line);
    refuse_decorators(p);
    vec_each(stmt, &p->line_statements) vec_push(p->scratch, &p->statements, *stmt);
    p->line_statements.count = 0;
    return (Line){.depth = p->block.depth + 1, .span = line.span};
}

Line decorator_line(Parser *p, Phrase decorator, Token line) {
    if (line_has_failed(p)) return broken_line(p, line);
    if (p->block.decorators.count == 0) p->block.decorated_from = line.span.start;
    vec_push(p->ctx->arena, &p->block.decorators, decorator.expr);
    return (Line){.depth = p->block.depth + 1, .span = line.span};
}

// The `elif` that continues an `if`, or NULL. An `if` within an `else` looks the same, but starts with its own word.
static Stmt *next_branch(const Parser *p, const Stmt *stmt) {
    if (stmt->kind != STMT_IF || stmt->otherwise.count != 1) return NULL;
    Stmt *next = stmt->otherwise.items[0];
    return next->kind == STMT_IF && p->lexer->text[next->span.start - p->lexer->base] == 'e' ? next : NULL;
}

// Makes the newest statement, and the clauses that are still open within it, reach to `end`.
static void extend_last_statement(Parser *p, uint32_t end) {
    for (Stmt *stmt = last_statement(p); stmt;) {
        stmt->span.end = MAX(stmt->span.end, end);
        bool nests = stmt->kind == STMT_WITH && stmt->body.count && vec_last(&stmt->body)->kind == STMT_WITH;
        stmt = nests ? vec_last(&stmt->body) : next_branch(p, stmt);
    }
}

// Finds the place of an `elif` or `else`, and deepens `line` to match. NULL if there is none.
static Suite *branch_place(Parser *p, Line *line) {
    Stmt *stmt = last_statement(p);
    if (stmt && stmt->kind == STMT_ERROR) return NULL; // it may have been the `if`
    for (; stmt && next_branch(p, stmt); line->depth++) stmt = next_branch(p, stmt);
    line->depth++;
    if (stmt && stmt->kind == STMT_IF && stmt->otherwise.count == 0 && !p->block.decorators.count)
        return &stmt->otherwise;
    syntax_error(p, (Span){.start = line->span.start, .end = line->span.start + 4}, "this branch follows no `if`");
    return NULL;
}

static void refuse_depth(Parser *p, Span span) {
    layout_error(p, span, format(p->scratch, "blocks are nested too deeply: the limit is %d", MAX_BLOCK_DEPTH));
    add_note(p->ctx, "each `elif` counts as a level");
    lexer_stop(p->lexer);
}

static void add_compound(Parser *p, Stmt *stmt) {
    if (is_definition(stmt) && p->block.decorators.count) {
        stmt->definition->decorators = (Exprs){.items = p->block.decorators.items, .count = p->block.decorators.count};
        stmt->span.start = p->block.decorated_from;
        forget_decorators(p);
    }
    refuse_decorators(p);
    vec_push(p->scratch, &p->statements, stmt);
}

// Gives a `def` the text of the block that the lexer has passed over.
static void defer_body(Parser *p, Stmt *def) {
    Span span = p->lexer->skipped_body;
    DeferredBody body = {.ctx = p->ctx, .text = p->lexer->text + (span.start - p->lexer->base), .span = span};
    def->definition->deferred = COPY_ARRAY(p->ctx->arena, DeferredBody, &body, 1);
    extend_last_statement(p, span.end);
}

Line header_line(Parser *p, Header header, Token token) {
    if (line_has_failed(p) || (p->block.lost_decorator && is_definition(header.outer))) return broken_line(p, token);
    Line line = {.depth = p->block.depth + header.depth, .span = token.span};
    Suite *place = header.is_branch ? branch_place(p, &line) : NULL;
    if (header.is_branch && !place) return broken_line(p, token);
    if (line.depth > MAX_BLOCK_DEPTH) {
        refuse_depth(p, token.span);
        return broken_line(p, token);
    }

    if (header.outer) header.outer->span = token.span;
    if (!header.is_branch) add_compound(p, header.outer);
    else if (header.outer) *place = suite_of(p, header.outer);
    line.body = header.inner ? body_of(header.inner) : place;
    if (p->line_statements.count) {
        int count = p->line_statements.count;
        *line.body =
            (Suite){.items = COPY_ARRAY(p->ctx->arena, Stmt *, p->line_statements.items, count), .count = count};
        p->line_statements.count = 0;
        line.body = NULL;
    }
    extend_last_statement(p, token.span.end);
    if (p->defers_bodies && line.body && header.outer && header.outer->kind == STMT_DEF) {
        defer_body(p, header.outer);
        line.body = NULL;
    }
    return line;
}

void finish_without_block(Parser *p, Line line) {
    if (!line.body || vec_last(&p->statements)->kind == STMT_ERROR) return;
    layout_error(p, line.span, "expected an indented block after this line");
    replace_last_by_error(p);
}

OpenBlock open_block(Parser *p, Line line, Token indent) {
    OpenBlock open = {.line = line, .outer = p->block, .errors_before = p->errors};
    if (line.depth > MAX_BLOCK_DEPTH && *p->lexer->scanner.cursor) refuse_depth(p, indent.span);
    else if (!line.body) layout_error(p, indent.span, "this line is indented, but no block begins here");
    // What is indented by mistake stays in the block around it.
    if (line.body) p->block = (SyntaxBlock){.first = p->statements.count};
    p->block.depth = line.depth;
    return open;
}

Suite take_block(Parser *p) {
    refuse_decorators(p);
    int first = p->block.first, count = p->statements.count - first;
    p->statements.count = first;
    return (Suite){.items = count ? COPY_ARRAY(p->ctx->arena, Stmt *, p->statements.items + first, count) : NULL,
                   .count = count};
}

void close_block(Parser *p, OpenBlock open) {
    p->block.depth = open.outer.depth;
    if (!open.line.body) return;
    Suite body = take_block(p);
    *open.line.body = body;
    p->block = open.outer;
    Stmt *owner = vec_last(&p->statements);
    if (body.count) extend_last_statement(p, vec_last(&body)->span.end);
    else replace_last_by_error(p);
    if (is_definition(owner)) owner->definition->has_errors = p->errors > open.errors_before;
    if (owner->kind == STMT_ERROR && !open.line.has_own_scope) add_bound_names(p, owner, body);
}
