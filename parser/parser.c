#include "parser/parser.h"

#include "parser/build.h"

// An expression is refused while lemon's stack still has this much room, which is more than one token can take.
enum { STACK_RESERVE = 8 };

Token parser_next(Parser *p, ptrdiff_t room) {
    Token token = lexer_next(p->lexer);
    if (p->has_fixed_span) token.span = p->fixed_span;
    if (room < STACK_RESERVE && token.kind != TOKEN_NEWLINE) {
        token.kind = TOKEN_INVALID;
        p->lexer->scanner.problem = "this expression is nested too deeply";
    }
    p->previous = p->current;
    p->current = token;
    return token;
}

// `p` holds the context and any fixed span, and gets the results.
static void parse(Parser *p, int goal, const char *text, uint32_t base) {
    Lexer lexer;
    lexer_start(&lexer, text, base, goal != TOKEN_GOAL_FILE);
    lexer.skips_bodies = p->defers_bodies;
    p->lexer = &lexer;
    p->buffer.arena = p->scratch = arena_create(p->ctx);
    grammar_parse(p, goal);
    check_unsigned_literal(p);
    if (goal == TOKEN_GOAL_FILE) p->file = take_block(p);
    arena_destroy(p->scratch);
    p->lexer = NULL;
}

static SyntaxTree *parse_source(Context *ctx, Source *source, bool defers_bodies) {
    SyntaxTree *tree = NEW(ctx->arena, SyntaxTree);
    *tree = (SyntaxTree){.source = source, .has_errors = true};
    if (memchr(source->text, 0, source->size)) {
        error_in(ctx, source->path, "this is not UTF-8 text: it holds NUL bytes");
        if (str_starts_with(source->text, "\xFF\xFE") || str_starts_with(source->text, "\xFE\xFF"))
            add_help(ctx, "it seems to be UTF-16: save it as UTF-8");
        return tree;
    }
    Parser parser = {.ctx = ctx, .defers_bodies = defers_bodies};
    parse(&parser, TOKEN_GOAL_FILE, source->text, source->base);
    tree->body = parser.file;
    tree->has_errors = parser.errors > 0;
    return tree;
}

SyntaxTree *parse_file(Context *ctx, Source *source) {
    return parse_source(ctx, source, false);
}

SyntaxTree *parse_file_lazily(Context *ctx, Source *source) {
    return parse_source(ctx, source, true);
}

// A body reads as a file does, since the first line of a file sets its margin.
static void parse_deferred_body(Definition *definition) {
    const DeferredBody *body = definition->deferred;
    size_t size = body->span.end - body->span.start;
    char *text = memcpy(NEW_ARRAY(body->ctx->arena, char, size + 1), body->text, size);
    Parser parser = {.ctx = body->ctx};
    parse(&parser, TOKEN_GOAL_FILE, text, body->span.start);
    ASSERT(parser.errors == 0);
    definition->parsed_body = parser.file;
    definition->deferred = NULL;
}

Suite definition_body(const Definition *definition) {
    if (definition->deferred) parse_deferred_body((Definition *)definition);
    return definition->parsed_body;
}

// `start` is the position of the text, or 0 to give every span as `blame`.
static Expr *parse_piece(Context *ctx, const char *text, uint32_t start, Span blame) {
    Parser parser = {.ctx = ctx, .has_fixed_span = start == 0, .fixed_span = blame};
    parse(&parser, TOKEN_GOAL_EXPRESSION, text, start);
    return parser.errors ? NULL : parser.expression;
}

Expr *parse_expression(Context *ctx, const char *text, Span blame) {
    const Source *source = span_source(ctx, blame);
    size_t length = strlen(text);
    const char *literal =
        source && blame.end - blame.start == length + 2 ? source->text + (blame.start - source->base) : NULL;
    bool is_plain = literal && memcmp(literal + 1, text, length) == 0;
    return parse_piece(ctx, text, is_plain ? blame.start + 1 : 0, blame);
}

Expr *parse_field(Parser *p, Token literal, const char *text, size_t length) {
    if (p->line_failed) return NULL;
    uint32_t start = p->has_fixed_span ? 0 : literal.span.start + (uint32_t)(text - literal.text);
    Expr *field = parse_piece(p->ctx, intern_range(p->ctx, text, length), start, literal.span);
    p->line_failed = !field;
    p->errors += !field;
    return field;
}

Parameters *parse_parameters(Context *ctx, const char *text) {
    Parser parser = {.ctx = ctx, .has_fixed_span = true};
    parse(&parser, TOKEN_GOAL_PARAMETERS, text, 0);
    return parser.errors ? NULL : parser.signature;
}
