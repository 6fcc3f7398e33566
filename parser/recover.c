// Works out which names a statement with a syntax error meant to bind, so that their uses raise no further errors.
#include "parser/build.h"

typedef struct BoundNames {
    Parser *parser;
    VEC(Identifier) names;
} BoundNames;

static void bind(BoundNames *bound, Identifier name) {
    vec_push(bound->parser->ctx->arena, &bound->names, name);
}

// Whether a name outside brackets is bound, in a line that begins with `keyword`.
static bool is_bound(int keyword, int before, bool after_separator) {
    switch (keyword) {
    case TOKEN_DEF:
    case TOKEN_CLASS: return before == keyword;
    case TOKEN_WITH: return before == TOKEN_AS;
    case TOKEN_IMPORT: return before != TOKEN_DOT;
    case TOKEN_FROM: return after_separator;
    case TOKEN_FOR:
    case TOKEN_NAME:
    case TOKEN_STAR:
    case TOKEN_LPAREN:
    case TOKEN_LBRACKET: return !after_separator;
    default: return false;
    }
}

// Whether a token ends the part of a line where targets stand. A call or an attribute is no target.
static bool is_separator(int keyword, int before, int kind) {
    if (keyword == TOKEN_FROM) return kind == TOKEN_IMPORT;
    return kind != TOKEN_NAME && kind != TOKEN_COMMA && kind != TOKEN_STAR && kind != TOKEN_FOR &&
           !token_closes(kind) && (!token_opens(kind) || before == TOKEN_NAME);
}

Stmt *error_statement(Parser *p, Token line, int *keyword) {
    BoundNames bound = {.parser = p};
    Scanner scanner = {.cursor = line.text};
    Token token = scan_token(&scanner);
    *keyword = token.kind;
    bool after_separator = false;
    for (int before = TOKEN_END; token.text < line.text + line.length;) {
        Token next = scan_token(&scanner);
        bool is_used = *keyword != TOKEN_DEF && *keyword != TOKEN_CLASS && *keyword != TOKEN_IMPORT &&
                       (next.kind == TOKEN_DOT || next.kind == TOKEN_LPAREN || next.kind == TOKEN_LBRACKET);
        if (token.kind == TOKEN_NAME && !is_used && is_bound(*keyword, before, after_separator)) {
            token.span.start = line.span.start + (uint32_t)(token.text - line.text);
            token.span.end = token.span.start + token.length;
            bind(&bound, build_identifier(p, token));
        }
        after_separator |= is_separator(*keyword, before, token.kind);
        before = token.kind;
        token = next;
    }
    Stmt *error = new_stmt(p, STMT_ERROR, line.span);
    error->bound = (Identifiers){.items = bound.names.items, .count = bound.names.count};
    return error;
}

static void bind_visited(Identifier name, void *bound) {
    bind(bound, name);
}

static void bind_suite(BoundNames *bound, Suite suite) {
    vec_each(item, &suite) {
        stmt_each_bound_name(bound->parser->ctx, *item, bind_visited, bound);
        if ((*item)->kind == STMT_ERROR) continue;
        bind_suite(bound, (*item)->body);
        bind_suite(bound, (*item)->otherwise);
    }
}

void add_bound_names(Parser *p, Stmt *error, Suite suite) {
    BoundNames bound = {.parser = p};
    vec_each(name, &error->bound) bind(&bound, *name);
    bind_suite(&bound, suite);
    error->bound = (Identifiers){.items = bound.names.items, .count = bound.names.count};
}
