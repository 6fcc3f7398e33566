// The grammar of .npus, for lemon: a subset of Python's, LALR(1) and free of conflicts.
//
// It accepts a little more than the language, and the builders in parser/ refuse the excess in plain words: any
// expression may stand left of `=`, and any line may be followed by a block. So a mistake costs its own line only.

%name grammar_
%token_prefix TOKEN_
%token_type {Token}
%default_type {Phrase}
%extra_context {Parser *p}
%stack_size 2000

// No rule takes these, so each is a syntax error wherever it stands.
%token INVALID RESERVED STRAY.

%include {
#include "parser/build.h"
}

%syntax_error {
    bool expected[YYNTOKEN];
    for (int kind = 0; kind < YYNTOKEN; kind++)
        expected[kind] = yy_find_shift_action((YYCODETYPE)kind, yypParser->yytos->stateno) != YY_ERROR_ACTION;
    report_unexpected(p, TOKEN, expected);
}

%code {
void grammar_parse(Parser *p, int goal) {
    yyParser engine;
    grammar_Init(&engine, p);
    for (Token token = {.kind = (uint16_t)goal};; token = parser_next(p, engine.yystackEnd - engine.yytos)) {
        grammar_(&engine, token.kind, token);
        if (token.kind == TOKEN_END || engine.yytos == engine.yystack) break;
    }
    if (engine.yytos != engine.yystack) grammar_(&engine, 0, p->current);
}
}

// From loosest to tightest.
%left OR.
%left AND.
%right NOT.
%left BAR.
%left CARET.
%left AMPERSAND.
%left SHIFT.
%left PLUS MINUS.
%left STAR DIVIDE AT.
%right TILDE.
%right POWER.

// A first token that no text holds says what is to be read. The end is a token too: without it, lemon would reduce
// to `start` on a token that it does not expect, from where it cannot recover.
start ::= GOAL_FILE suite END.
start ::= GOAL_EXPRESSION expressions(E) END.  { p->expression = E.expr; }
start ::= GOAL_PARAMETERS parameters(L) END.   { p->signature = build_parameters(p, L); }

// ---- Lines and blocks ----

%type line {Line}
%type indent {OpenBlock}
%type header {Header}

suite ::= .
suite ::= suite line(L).                          { finish_without_block(p, L); }
suite ::= suite indent(B) suite DEDENT.           { close_block(p, B); }
indent(B) ::= line(L) INDENT(T).                  { B = open_block(p, L, T); }

line(L) ::= simple_statements NEWLINE(T).                  { L = simple_line(p, T); }
line(L) ::= header(H) COLON NEWLINE(T).                    { L = header_line(p, H, T); }
line(L) ::= header(H) COLON simple_statements NEWLINE(T).  { L = header_line(p, H, T); }
line(L) ::= AT expression(E) NEWLINE(T).                   { L = decorator_line(p, E, T); }
// Lemon would keep quiet for three more tokens, but the next line's mistake is a new one.
line(L) ::= error NEWLINE(T).                              { L = broken_line(p, T); yypParser->yyerrcnt = -1; }

header(H) ::= IF expression(E).                    { H = build_header(p, STMT_IF, NULL, E.expr); }
header(H) ::= ELIF expression(E).                  { H = build_branch(p, E.expr); }
header(H) ::= ELSE.                                { H = build_branch(p, NULL); }
header(H) ::= WHILE expression(E).                 { H = build_header(p, STMT_WHILE, NULL, E.expr); }
header(H) ::= FOR targets(T) IN expressions(E).    { H = build_header(p, STMT_FOR, T.expr, E.expr); }
header(H) ::= WITH contexts(C).                    { H = C; }
header(H) ::= DEF NAME(N) type_parameters(T) LPAREN parameters(L) RPAREN returns(R).
                                                   { H = build_def(p, N, T, L, R.expr); }
header(H) ::= CLASS NAME(N) bases(B).              { H = build_class(p, N, B); }

%type contexts {Header}
%type context {Header}
contexts(H) ::= context(H).
contexts(H) ::= contexts(A) COMMA context(B).      { H = nest_headers(p, A, B); }
context(H) ::= expression(E).                      { H = build_header(p, STMT_WITH, NULL, E.expr); }
context(H) ::= expression(E) AS primary(T).        { H = build_header(p, STMT_WITH, T.expr, E.expr); }

returns(R) ::= .                                   { R = (Phrase){0}; }
returns(R) ::= ARROW expression(E).                { R = E; }

%type bases {Sequence}
bases(S) ::= .                                     { S = empty_sequence(p); }
bases(S) ::= LPAREN arguments(A) RPAREN.           { S = A; }

// ---- Simple statements ----

simple_statements ::= statement_list.
simple_statements ::= statement_list SEMICOLON.
statement_list ::= statement.
statement_list ::= statement_list SEMICOLON statement.

statement ::= expressions(E).                                 { add_statement(p, STMT_EXPR, E.span, E.expr); }
statement ::= assigned(S) expressions(E).                     { add_assignment(p, S, E); }
statement ::= expressions(T) AUGMENT(O) expressions(E).       { add_augmented(p, T, O, E); }
statement ::= expressions(T) COLON expression(A).             { add_annotated(p, T, A, (Phrase){.span = A.span}); }
statement ::= expressions(T) COLON expression(A) ASSIGN expressions(E).  { add_annotated(p, T, A, E); }
statement ::= RETURN(K).                    { add_statement(p, STMT_RETURN, K.span, NULL); }
statement ::= RETURN(K) expressions(E).     { add_statement(p, STMT_RETURN, span_join(K.span, E.span), E.expr); }
statement ::= ASSERT(K) expression(E).      { add_statement(p, STMT_ASSERT, span_join(K.span, E.span), E.expr); }
statement ::= ASSERT(K) expression(E) COMMA expression(M).
                              { add_statement(p, STMT_ASSERT, span_join(K.span, M.span), E.expr)->message = M.expr; }
statement ::= PASS(K).                      { add_statement(p, STMT_PASS, K.span, NULL); }
statement ::= BREAK(K).                     { add_statement(p, STMT_BREAK, K.span, NULL); }
statement ::= CONTINUE(K).                  { add_statement(p, STMT_CONTINUE, K.span, NULL); }
statement ::= IMPORT(K) modules.            { add_import(p, STMT_IMPORT, K, (ImportOrigin){0}); }
statement ::= FROM(K) origin(O) IMPORT imported.  { add_import(p, STMT_FROM_IMPORT, K, O); }

%type assigned {Sequence}
assigned(S) ::= expressions(T) ASSIGN.             { S = start_sequence(p, T); }
assigned(S) ::= assigned(S) expressions(T) ASSIGN. { extend_sequence(p, &S, T); }

%type origin {ImportOrigin}
%type dots {int}
%type path {Identifier}
%type alias {Identifier}
origin(O) ::= path(M).                      { O = (ImportOrigin){0, M}; }
origin(O) ::= dots(D) path(M).              { O = (ImportOrigin){D, M}; }
origin(O) ::= dots(D).                      { O = (ImportOrigin){D}; }
dots(N) ::= DOT|ELLIPSIS(T).                { N = (int)T.length; }
dots(N) ::= dots(N) DOT|ELLIPSIS(T).        { N += (int)T.length; }
path(I) ::= NAME(N).                        { I = build_identifier(p, N); }
path(I) ::= path(I) DOT NAME(N).            { extend_path(p, &I, N); }
alias(I) ::= .                              { I = (Identifier){0}; }
alias(I) ::= AS NAME(N).                    { I = build_identifier(p, N); }

modules ::= path(M) alias(A).               { add_import_item(p, M, A); }
modules ::= modules COMMA path(M) alias(A). { add_import_item(p, M, A); }
imported ::= STAR(T).                       { p->import_end = T.span; }
imported ::= members.
imported ::= LPAREN members optional_comma RPAREN(T).  { p->import_end = T.span; }
members ::= NAME(N) alias(A).               { add_import_item(p, build_identifier(p, N), A); }
members ::= members COMMA NAME(N) alias(A). { add_import_item(p, build_identifier(p, N), A); }

optional_comma ::= .
optional_comma ::= COMMA.

// ---- Parameters: a list is the index of its first on the parser's stack of them ----

%type type_parameters {Parameters *}
%type parameters {int}
%type parameter_list {int}
%type lambda_parameters {int}
%type lambda_list {int}
%type parameter {int}
%type bare_parameter {int}

type_parameters(T) ::= .                                                { T = NULL; }
type_parameters(T) ::= LBRACKET parameter_list(L) optional_comma RBRACKET.  { T = build_parameters(p, L); }

parameters(L) ::= .                                        { L = p->parameters.count; }
parameters(L) ::= parameter_list(L) optional_comma.
parameter_list(L) ::= parameter(L) default_value.
parameter_list(L) ::= parameter_list(L) COMMA parameter default_value.
parameter(I) ::= bare_parameter(I).
parameter(I) ::= bare_parameter(I) COLON expression(A).    { p->parameters.items[I].annotation = A.expr; }

lambda_parameters(L) ::= .                                 { L = p->parameters.count; }
lambda_parameters(L) ::= lambda_list(L) optional_comma.
lambda_list(L) ::= bare_parameter(L) default_value.
lambda_list(L) ::= lambda_list(L) COMMA bare_parameter default_value.

bare_parameter(I) ::= NAME(N).              { I = push_parameter(p, PARAMETER_PLAIN, build_identifier(p, N)); }
bare_parameter(I) ::= STAR(T).              { I = push_parameter(p, PARAMETER_REST, (Identifier){NULL, T.span}); }
bare_parameter(I) ::= STAR NAME(N).         { I = push_parameter(p, PARAMETER_REST, build_identifier(p, N)); }
bare_parameter(I) ::= POWER NAME(N).        { I = push_parameter(p, PARAMETER_REST_KEYWORDS, build_identifier(p, N)); }
default_value ::= .
default_value ::= ASSIGN expression(E).     { vec_last(&p->parameters).default_value = E.expr; }

// ---- Expressions ----

// One expression, or a tuple without parentheses.
expressions(E) ::= item(A).                         { E = build_unstarred(p, A); }
expressions(E) ::= item_commas(S).                  { E = build_tuple_expr(p, S); }
expressions(E) ::= item_commas(S) item(A).          { extend_sequence(p, &S, A); E = build_tuple_expr(p, S); }

%type item_commas {Sequence}
item_commas(S) ::= item(A) COMMA(T).                { S = start_sequence(p, A); S.span.end = T.span.end; }
item_commas(S) ::= item_commas(S) item(A) COMMA(T). { extend_sequence(p, &S, A); S.span.end = T.span.end; }
item(E) ::= expression(E).
item(E) ::= STAR(T) arithmetic(A).                  { E = build_prefixed(p, EXPR_STARRED, T, A); }

// What `for` binds stops short of comparisons, or it would take the `in`.
%type target_commas {Sequence}
targets(E) ::= target(A).                           { E = build_unstarred(p, A); }
targets(E) ::= target_commas(S).                    { E = build_tuple_expr(p, S); }
targets(E) ::= target_commas(S) target(A).          { extend_sequence(p, &S, A); E = build_tuple_expr(p, S); }
target_commas(S) ::= target(A) COMMA.               { S = start_sequence(p, A); }
target_commas(S) ::= target_commas(S) target(A) COMMA.  { extend_sequence(p, &S, A); }
target(E) ::= primary(E).
target(E) ::= STAR(T) primary(A).                   { E = build_prefixed(p, EXPR_STARRED, T, A); }

expression(E) ::= logic(E).
expression(E) ::= logic(A) IF logic(C) ELSE expression(B).         { E = build_conditional(p, A, C, B); }
expression(E) ::= LAMBDA(K) lambda_parameters(L) COLON expression(A).  { E = build_lambda(p, K, L, A); }

logic(E) ::= logic(A) OR(O) logic(B).               { E = build_binary(p, EXPR_LOGICAL, O.op, A, B); }
logic(E) ::= logic(A) AND(O) logic(B).              { E = build_binary(p, EXPR_LOGICAL, O.op, A, B); }
logic(E) ::= NOT(O) logic(A).                       { E = build_unary(p, O, A); }
logic(E) ::= arithmetic(A) comparisons(S).          { E = build_headed(p, EXPR_COMPARE, A, S, A.span, S.span); }
logic(E) ::= arithmetic(E).

%type comparisons {Sequence}
%type comparator {Token}
comparisons(S) ::= comparison(C).                   { S = start_sequence(p, C); }
comparisons(S) ::= comparisons(S) comparison(C).    { extend_sequence(p, &S, C); }
comparison(E) ::= comparator(O) arithmetic(A).      { E = build_prefixed(p, EXPR_COMPARISON, O, A); }
comparator(O) ::= COMPARE|IN(O).
comparator(O) ::= IS(O).
comparator(O) ::= NOT(O) IN.                        { O.op = OPERATOR_NOT_IN; }
comparator(O) ::= IS(O) NOT.                        { O.op = OPERATOR_IS_NOT; }

arithmetic(E) ::= arithmetic(A) BAR(O) arithmetic(B).             { E = build_binary(p, EXPR_BINARY, O.op, A, B); }
arithmetic(E) ::= arithmetic(A) CARET(O) arithmetic(B).           { E = build_binary(p, EXPR_BINARY, O.op, A, B); }
arithmetic(E) ::= arithmetic(A) AMPERSAND(O) arithmetic(B).       { E = build_binary(p, EXPR_BINARY, O.op, A, B); }
arithmetic(E) ::= arithmetic(A) SHIFT(O) arithmetic(B).           { E = build_binary(p, EXPR_BINARY, O.op, A, B); }
arithmetic(E) ::= arithmetic(A) PLUS|MINUS(O) arithmetic(B).      { E = build_binary(p, EXPR_BINARY, O.op, A, B); }
arithmetic(E) ::= arithmetic(A) STAR|DIVIDE|AT(O) arithmetic(B).  { E = build_binary(p, EXPR_BINARY, O.op, A, B); }
arithmetic(E) ::= arithmetic(A) POWER(O) arithmetic(B).           { E = build_binary(p, EXPR_BINARY, O.op, A, B); }
arithmetic(E) ::= PLUS|MINUS|TILDE(O) arithmetic(A). [TILDE]      { E = build_unary(p, O, A); }
arithmetic(E) ::= primary(E).

primary(E) ::= NAME(N).                             { E = build_name(p, N); }
primary(E) ::= INTEGER|FLOAT(T).                    { E = build_number(p, T); }
primary(E) ::= NONE|TRUE|FALSE|ELLIPSIS(T).         { E = build_constant_expr(p, T); }
primary(E) ::= strings(S).                          { E = build_string(p, S); }
primary(E) ::= primary(A) DOT NAME(N).              { E = build_attribute(p, A, N); }
primary(E) ::= primary(A) LPAREN arguments(S) RPAREN(Z).   { E = build_call_expr(p, A, S, Z); }
primary(E) ::= primary(A) LPAREN(T) expression(V) clauses(S) RPAREN(Z).
    { E = build_call_expr(p, A, start_sequence(p, build_headed(p, EXPR_GENERATOR, V, S, T.span, Z.span)), Z); }
primary(E) ::= primary(A) LBRACKET index(I) RBRACKET(Z).   { E = build_subscript(p, A, I, Z); }

primary(E) ::= LPAREN(T) RPAREN(Z).                 { E = build_display(p, EXPR_TUPLE, empty_sequence(p), T, Z); }
primary(E) ::= LPAREN(T) expressions(A) RPAREN(Z).  { E = build_parenthesised(A, T, Z); }
primary(E) ::= LBRACKET(T) RBRACKET(Z).             { E = build_display(p, EXPR_LIST, empty_sequence(p), T, Z); }
primary(E) ::= LBRACKET(T) items(S) optional_comma RBRACKET(Z).  { E = build_display(p, EXPR_LIST, S, T, Z); }
primary(E) ::= LBRACE(T) RBRACE(Z).                 { E = build_display(p, EXPR_DICT, empty_sequence(p), T, Z); }
primary(E) ::= LBRACE(T) entries(S) optional_comma RBRACE(Z).    { E = build_display(p, EXPR_DICT, S, T, Z); }
primary(E) ::= LBRACE(T) items(S) optional_comma RBRACE(Z).      { E = build_display(p, EXPR_SET, S, T, Z); }
primary(E) ::= LPAREN(T) expression(V) clauses(S) RPAREN(Z).
                                                    { E = build_headed(p, EXPR_GENERATOR, V, S, T.span, Z.span); }
primary(E) ::= LBRACKET(T) expression(V) clauses(S) RBRACKET(Z).
                                                    { E = build_headed(p, EXPR_LIST_COMP, V, S, T.span, Z.span); }
primary(E) ::= LBRACE(T) pair(V) clauses(S) RBRACE(Z).
                                                    { E = build_headed(p, EXPR_DICT_COMP, V, S, T.span, Z.span); }

%type strings {Sequence}
strings(S) ::= STRING(T).                           { S = empty_sequence(p); extend_string(p, &S, T); }
strings(S) ::= strings(S) STRING(T).                { extend_string(p, &S, T); }

%type items {Sequence}
items(S) ::= item(A).                               { S = start_sequence(p, A); }
items(S) ::= items(S) COMMA item(A).                { extend_sequence(p, &S, A); }

%type entries {Sequence}
entries(S) ::= entry(A).                            { S = start_sequence(p, A); }
entries(S) ::= entries(S) COMMA entry(A).           { extend_sequence(p, &S, A); }
entry(E) ::= pair(E).
entry(E) ::= POWER(T) arithmetic(A).                { E = build_prefixed(p, EXPR_DOUBLE_STARRED, T, A); }
pair(E) ::= expression(A) COLON expression(B).      { E = build_binary(p, EXPR_PAIR, OPERATOR_NONE, A, B); }

%type clauses {Sequence}
clauses(S) ::= for_clause(C).                       { S = start_sequence(p, C); }
clauses(S) ::= clauses(S) for_clause(C).            { extend_sequence(p, &S, C); }
clauses(S) ::= clauses(S) IF(K) logic(A).           { extend_sequence(p, &S, build_prefixed(p, EXPR_IF, K, A)); }
for_clause(E) ::= FOR(K) targets(T) IN logic(A).    { E = build_for_clause(p, K, T, A); }

%type arguments {Sequence}
%type argument_list {Sequence}
arguments(S) ::= .                                  { S = empty_sequence(p); }
arguments(S) ::= argument_list(S).
arguments(S) ::= argument_list(S) COMMA.
argument_list(S) ::= argument(A).                   { S = start_sequence(p, A); }
argument_list(S) ::= argument_list(S) COMMA argument(A).  { extend_sequence(p, &S, A); }
argument(E) ::= expression(E).
argument(E) ::= NAME(N) ASSIGN expression(A).       { E = build_keyword(p, N, A); }
argument(E) ::= STAR(T) expression(A).              { E = build_prefixed(p, EXPR_STARRED, T, A); }
argument(E) ::= POWER(T) expression(A).             { E = build_prefixed(p, EXPR_DOUBLE_STARRED, T, A); }

%type slice_commas {Sequence}
index(E) ::= slice(E).
index(E) ::= slice_commas(S).                       { E = build_tuple_expr(p, S); }
index(E) ::= slice_commas(S) slice(A).              { extend_sequence(p, &S, A); E = build_tuple_expr(p, S); }
slice_commas(S) ::= slice(A) COMMA.                 { S = start_sequence(p, A); }
slice_commas(S) ::= slice_commas(S) slice(A) COMMA. { extend_sequence(p, &S, A); }
slice(E) ::= expression(E).
slice(E) ::= bound(A) COLON(T) bound(B).                    { E = build_slice(p, A, T, B, T, (Phrase){0}); }
slice(E) ::= bound(A) COLON(T) bound(B) COLON(U) bound(C).  { E = build_slice(p, A, T, B, U, C); }
bound(E) ::= .                                      { E = (Phrase){0}; }
bound(E) ::= expression(E).
