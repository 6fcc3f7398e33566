// Blocks come from a stack of indentations, as in Python: a line that is deeper than the top opens a block, and one
// that is shallower closes blocks until it meets its own column. Within brackets, line ends mean nothing.
//
// An editor's text is often broken, so two faults are contained. A wrong indentation is refused once and then counts as
// its block's, and a bracket that is never closed ends at the next line that could be a statement.
#include "parser/lexer.h"

enum { NO_COLUMN = -1 };

static Span span_at(const Lexer *lexer, const char *text, size_t length) {
    uint32_t start = lexer->base + (uint32_t)(text - lexer->text);
    return (Span){.start = start, .end = start + (uint32_t)length};
}

// A token that has no text of its own.
static Token marker(const Lexer *lexer, int kind) {
    const char *at = lexer->scanner.cursor;
    return (Token){.kind = (uint16_t)kind, .text = at, .span = span_at(lexer, at, 0)};
}

static Token refuse(Lexer *lexer, Token token, const char *problem) {
    lexer->scanner.problem = problem;
    token.kind = TOKEN_INVALID;
    return token;
}

// Moves from the start of a line to the first token, past blank lines and comments.
static Indentation skip_indentation(Scanner *scanner) {
    Indentation found = {.tolerated = NO_COLUMN};
    for (const char *c = scanner->cursor;; c++) {
        if (*c == '#') c += strcspn(c, "\r\n");
        if (*c == ' ' || *c == '\t') {
            found.column = column_after(found.column, *c);
            found.characters++;
        } else if (*c == '\n' || *c == '\r' || *c == '\f') {
            found.column = found.characters = 0;
        } else {
            scanner->cursor = c;
            return found;
        }
    }
}

void lexer_start(Lexer *lexer, const char *text, uint32_t base, bool is_inline) {
    memset(lexer, 0, offsetof(Lexer, levels));
    lexer->scanner = (Scanner){.cursor = text};
    lexer->text = text;
    lexer->base = base;
    lexer->in_line = lexer->is_inline = is_inline;
    lexer->depth = 0;
    lexer->will_close = false;
    lexer->mismatched = NO_SPAN;
    // The first line sets the margin, so text that is indented as a whole reads as if it were not.
    Scanner ahead = lexer->scanner;
    lexer->levels[0] = skip_indentation(&ahead);
}

void lexer_stop(Lexer *lexer) {
    lexer->scanner.cursor += strlen(lexer->scanner.cursor);
    lexer->depth = 0;
}

// Opens or closes blocks to reach the indentation of a new line. Returns whether it opened one.
static bool indent_to(Lexer *lexer, Indentation found) {
    Indentation *level = &lexer->levels[lexer->level];
    if (found.column > level->column && found.column != level->tolerated) {
        // The parser has refused the nesting by the time that the levels run out.
        if (lexer->level + 1 == COUNT_OF(lexer->levels)) return false;
        lexer->levels[++lexer->level] = found;
        return true;
    }
    for (; lexer->level > 0 && found.column <= level[-1].column; level--) {
        lexer->level--;
        lexer->dedents++;
    }
    if (found.column == level->tolerated) return false;
    if (found.column != level->column) lexer->indentation_problem = "this indentation matches no enclosing block";
    else if (found.characters != level->characters) lexer->indentation_problem = "tabs and spaces are mixed unevenly";
    if (lexer->indentation_problem) level->tolerated = found.column;
    return false;
}

static bool begin_line(Lexer *lexer) {
    Indentation found = skip_indentation(&lexer->scanner);
    if (!*lexer->scanner.cursor) {
        lexer->dedents += lexer->level;
        lexer->level = 0;
        return false;
    }
    lexer->in_line = true;
    lexer->will_close = false;
    lexer->line = span_at(lexer, lexer->scanner.cursor, 0);
    return indent_to(lexer, found);
}

static bool begins_only_statements(int kind) {
    switch (kind) {
    case TOKEN_ASSERT:
    case TOKEN_CLASS:
    case TOKEN_DEF:
    case TOKEN_ELIF:
    case TOKEN_IMPORT:
    case TOKEN_PASS:
    case TOKEN_RETURN:
    case TOKEN_WHILE:
    case TOKEN_WITH: return true;
    default: return false;
    }
}

bool lexer_brackets_close(const Lexer *lexer) {
    Scanner ahead = lexer->scanner;
    for (int depth = lexer->depth; depth > 0;) {
        int kind = scan_token(&ahead).kind;
        if (kind == TOKEN_END || begins_only_statements(kind)) return false;
        depth += token_opens(kind) - token_closes(kind);
    }
    return true;
}

Span lexer_open_bracket(const Lexer *lexer) {
    return lexer->depth ? span_at(lexer, lexer->brackets[lexer->depth - 1], 1) : NO_SPAN;
}

// A line end within brackets means nothing, but a bracket that was left open must not swallow the file. So where
// the next line could be a new statement, it is one unless the brackets close.
static bool continues_on_next_line(Lexer *lexer) {
    if (lexer->will_close || lexer->is_inline) return true;
    int column = skip_indentation(&lexer->scanner).column;
    if (!*lexer->scanner.cursor) return false;
    if (column > lexer->levels[lexer->level].column || strchr(")]}", *lexer->scanner.cursor)) return true;
    lexer->will_close = lexer_brackets_close(lexer);
    return lexer->will_close;
}

static Token abandon_brackets(Lexer *lexer, Token line_end) {
    line_end.span = lexer_open_bracket(lexer);
    lexer->scanner.cursor = line_end.text;
    lexer->depth = 0;
    return refuse(lexer, line_end, "this bracket is never closed");
}

static Token open_bracket(Lexer *lexer, Token token) {
    if (lexer->depth == MAX_BRACKET_DEPTH) {
        lexer_stop(lexer);
        return refuse(lexer, token, "brackets are nested too deeply: the limit is 200");
    }
    lexer->brackets[lexer->depth++] = token.text;
    return token;
}

static Token close_bracket(Lexer *lexer, Token token) {
    if (lexer->depth == 0) return refuse(lexer, token, "this bracket closes nothing");
    char opener = token.kind == TOKEN_RPAREN ? '(' : token.kind == TOKEN_RBRACKET ? '[' : '{';
    const char *open = lexer->brackets[--lexer->depth];
    if (*open == opener) return token;
    lexer->mismatched = span_at(lexer, open, 1);
    return refuse(lexer, token, "this bracket does not match the one that is open");
}

// Moves past the lines that are indented deeper than the current block, with the blank lines and comments among them.
static void skip_body(Lexer *lexer) {
    const char *start = lexer->scanner.cursor, *end = start;
    for (;;) {
        Scanner ahead = {.cursor = end};
        if (skip_indentation(&ahead).column <= lexer->levels[lexer->level].column || !*ahead.cursor) break;
        end = strchrnul(ahead.cursor, '\n');
    }
    lexer->skipped_body = span_at(lexer, start, (size_t)(end - start));
    lexer->scanner.cursor = end;
}

static Token end_line(Lexer *lexer) {
    if (lexer->is_inline) return marker(lexer, TOKEN_END);
    lexer->in_line = false;
    Token line = {.kind = TOKEN_NEWLINE,
                  .text = lexer->text + (lexer->line.start - lexer->base),
                  .length = lexer->line.end - lexer->line.start,
                  .span = lexer->line};
    if (lexer->skips_bodies && str_starts_with(line.text, "def ") && line.text[line.length - 1] == ':')
        skip_body(lexer);
    return line;
}

static Token next_in_line(Lexer *lexer) {
    Token token = scan_token(&lexer->scanner);
    while (token.kind == TOKEN_NEWLINE && (lexer->depth || lexer->is_inline) && continues_on_next_line(lexer))
        token = scan_token(&lexer->scanner);
    if (token.kind == TOKEN_NEWLINE || token.kind == TOKEN_END)
        return lexer->depth ? abandon_brackets(lexer, token) : end_line(lexer);
    token.span = span_at(lexer, token.text, token.length);
    lexer->line.end = token.span.end;
    if (token_opens(token.kind)) return open_bracket(lexer, token);
    return token_closes(token.kind) ? close_bracket(lexer, token) : token;
}

Token lexer_next(Lexer *lexer) {
    lexer->mismatched = NO_SPAN;
    if (!lexer->in_line && begin_line(lexer)) return marker(lexer, TOKEN_INDENT);
    if (lexer->dedents) {
        lexer->dedents--;
        return marker(lexer, TOKEN_DEDENT);
    }
    if (lexer->indentation_problem) {
        Token token = refuse(lexer, marker(lexer, TOKEN_INVALID), lexer->indentation_problem);
        lexer->indentation_problem = NULL;
        return token;
    }
    return lexer->in_line ? next_in_line(lexer) : marker(lexer, TOKEN_END);
}
