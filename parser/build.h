// What the actions of grammar/grammar.y call. Private to the parser.
#pragma once

#include "parser/lexer.h"
#include "support/context.h"

// An expression, and its place with any parentheses around it.
typedef struct Phrase {
    Expr *expr;
    Span span;
} Phrase;

// The expressions from `first` to the top of the parser's stack of them.
typedef struct Sequence {
    int first;
    Span span;
} Sequence;

typedef struct ImportOrigin {
    int level;
    Identifier module;
} ImportOrigin;

// What stands before the colon of a compound statement.
typedef struct Header {
    Stmt *outer, *inner; // they differ in `with a, b`; both are NULL for `else`
    int depth;           // from one to the other, counting both
    bool is_branch;      // `elif` or `else`
} Header;

// A logical line that has been added to its block.
typedef struct Line {
    Suite *body; // where a block that follows it goes; NULL if none may
    int depth;   // of that block
    Span span;
    bool has_own_scope; // of a broken line: whether the names that its block binds stay within
} Line;

// The block that is being read.
typedef struct SyntaxBlock {
    int first; // on the parser's stack of statements
    int depth;
    VEC(Expr *) decorators;  // that wait for their definition
    uint32_t decorated_from; // the position of the first one's `@`
    bool lost_decorator;     // whether one of them had a syntax error
} SyntaxBlock;

typedef struct OpenBlock {
    Line line;
    SyntaxBlock outer;
    int errors_before;
} OpenBlock;

// The text of a function's body, whose parsing has been put off.
typedef struct DeferredBody {
    Context *ctx;
    const char *text;
    Span span;
} DeferredBody;

typedef struct Parser {
    Context *ctx;
    Arena *scratch; // for the stacks
    Lexer *lexer;
    Token previous, current;
    bool has_fixed_span; // for text that is in no source: every span is then `fixed_span`
    Span fixed_span;
    bool defers_bodies;

    // Lists grow on these stacks, and move to the tree at their final size.
    VEC(Expr *) expressions;
    VEC(Parameter) parameters;
    VEC(ImportItem) import_items;
    VEC(Stmt *) line_statements;
    VEC(Stmt *) statements;
    Text buffer;
    Span import_end;

    SyntaxBlock block;
    Expr *unsigned_literal; // 9223372036854775808, while it waits for its minus sign
    bool line_failed;
    int errors;

    Suite file;            // the result for TOKEN_GOAL_FILE
    Expr *expression;      // the result for TOKEN_GOAL_EXPRESSION
    Parameters *signature; // the result for TOKEN_GOAL_PARAMETERS
} Parser;

// ---- grammar.y and parser.c ----

void grammar_parse(Parser *p, int goal);
// `room` is what is left of lemon's stack.
Token parser_next(Parser *p, ptrdiff_t room);
// Reads a field of an f-string, which lies in `literal`. NULL on an error.
Expr *parse_field(Parser *p, Token literal, const char *text, size_t length);

// ---- syntax_error.c ----

// Fails the line. Only its first error is reported: the result tells whether this was the one.
bool syntax_error(Parser *p, Span span, const char *format, ...) PRINTF_LIKE(3, 4);
// Reports a fault in how lines fit together, which leaves each of those lines as it is.
void layout_error(Parser *p, Span span, const char *message);
// `expected` tells for each kind of token whether it could have stood here.
void report_unexpected(Parser *p, Token token, const bool *expected);

// ---- build_expr.c ----

Expr *new_expr(Parser *p, ExprKind kind, Span span);
Identifier build_identifier(Parser *p, Token name);
// Refuses what cannot be assigned to.
void check_target(Parser *p, const Expr *target);

static inline Sequence empty_sequence(const Parser *p) {
    return (Sequence){.first = p->expressions.count};
}
Sequence start_sequence(Parser *p, Phrase item);
void extend_sequence(Parser *p, Sequence *sequence, Phrase item);
Exprs take_sequence(Parser *p, Sequence sequence);

Phrase build_name(Parser *p, Token name);
Phrase build_attribute(Parser *p, Phrase value, Token name);
Phrase build_keyword(Parser *p, Token name, Phrase value);
Phrase build_prefixed(Parser *p, ExprKind kind, Token prefix, Phrase value);
Phrase build_unary(Parser *p, Token op, Phrase value);
Phrase build_binary(Parser *p, ExprKind kind, Operator op, Phrase left, Phrase right);
Phrase build_conditional(Parser *p, Phrase chosen, Phrase condition, Phrase otherwise);
Phrase build_lambda(Parser *p, Token keyword, int first_parameter, Phrase body);
// An expression that has a value, which may be none, and items.
Phrase build_headed(Parser *p, ExprKind kind, Phrase value, Sequence items, Span first, Span last);
Phrase build_display(Parser *p, ExprKind kind, Sequence items, Token open, Token close);
Phrase build_tuple_expr(Parser *p, Sequence items);
Phrase build_unstarred(Parser *p, Phrase item);
Phrase build_parenthesised(Phrase inner, Token open, Token close);
Phrase build_call_expr(Parser *p, Phrase callee, Sequence arguments, Token close);
Phrase build_subscript(Parser *p, Phrase value, Phrase index, Token close);
Phrase build_slice(Parser *p, Phrase start, Token first_colon, Phrase stop, Token last_colon, Phrase step);
Phrase build_for_clause(Parser *p, Token keyword, Phrase target, Phrase iterable);

// Returns the parameter's index on the stack. A bare `*` has no name.
int push_parameter(Parser *p, ParameterKind kind, Identifier name);
Parameters *build_parameters(Parser *p, int first);

// ---- build_literal.c ----

Phrase build_constant_expr(Parser *p, Token token);
Phrase build_number(Parser *p, Token token);
// Refuses 9223372036854775808 if no minus sign has claimed it.
void check_unsigned_literal(Parser *p);
void extend_string(Parser *p, Sequence *pieces, Token literal);
Phrase build_string(Parser *p, Sequence pieces);

// ---- build_stmt.c ----

Stmt *new_stmt(Parser *p, StmtKind kind, Span span);
Stmt *add_statement(Parser *p, StmtKind kind, Span span, Expr *value);
void add_assignment(Parser *p, Sequence targets, Phrase value);
void add_augmented(Parser *p, Phrase target, Token op, Phrase value);
void add_annotated(Parser *p, Phrase target, Phrase annotation, Phrase value);
void extend_path(Parser *p, Identifier *path, Token name);
void add_import_item(Parser *p, Identifier path, Identifier alias);
void add_import(Parser *p, StmtKind kind, Token keyword, ImportOrigin origin);

Header build_header(Parser *p, StmtKind kind, Expr *target, Expr *value);
// `condition` is NULL for `else`.
Header build_branch(Parser *p, Expr *condition);
Header build_def(Parser *p, Token name, const Parameters *type_parameters, int first_parameter, Expr *returns);
Header build_class(Parser *p, Token name, Sequence bases);
Header nest_headers(Parser *p, Header outer, Header inner);
Suite suite_of(Parser *p, Stmt *stmt);

// ---- build_block.c: a line comes as the TOKEN_NEWLINE that covers it ----

Line simple_line(Parser *p, Token line);
Line header_line(Parser *p, Header header, Token token);
Line decorator_line(Parser *p, Phrase decorator, Token line);
Line broken_line(Parser *p, Token line);
void finish_without_block(Parser *p, Line line);
OpenBlock open_block(Parser *p, Line line, Token indent);
void close_block(Parser *p, OpenBlock open);
// Takes the statements of the current block.
Suite take_block(Parser *p);

// ---- recover.c ----

// A STMT_ERROR for a line that could not be read. `keyword` gets the kind of its first token.
Stmt *error_statement(Parser *p, Token line, int *keyword);
// Adds the names that `suite` binds to those of a STMT_ERROR.
void add_bound_names(Parser *p, Stmt *error, Suite suite);
