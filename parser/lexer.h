// Lays the scanner's tokens out in logical lines and blocks, as Python does.
//
// Each logical line ends in a TOKEN_NEWLINE, whose span is the whole line. Every TOKEN_INDENT gets its TOKEN_DEDENT,
// whatever the text. The lexer reports nothing: a fault is a TOKEN_INVALID, explained by `scanner.problem`.
#pragma once

#include "parser/token.h"

enum { MAX_BRACKET_DEPTH = 200 };

typedef struct Indentation {
    int column;
    int characters; // tells whether two equal columns are written alike
    int tolerated;  // a wrong column that has been refused once, and now counts as this one
} Indentation;

typedef struct Lexer {
    Scanner scanner;
    const char *text;
    uint32_t base;     // the position of text[0]
    bool is_inline;    // a piece of a line: there is no layout
    bool skips_bodies; // gives no tokens for the block under a `def`
    Span skipped_body; // the newest such block, from the start of its first line

    bool in_line;
    Span line;                       // the logical line so far
    int dedents;                     // still to be given out
    const char *indentation_problem; // likewise
    int level;
    Indentation levels[MAX_BLOCK_DEPTH + 2];

    int depth;
    bool will_close; // whether the open brackets are known to be closed further on
    Span mismatched; // the opening bracket that the newest TOKEN_INVALID failed to close
    const char *brackets[MAX_BRACKET_DEPTH];
} Lexer;

// Steps over one character of indentation. A tab advances to a multiple of eight, and no run of them overflows.
static inline int column_after(int column, char c) {
    return c == '\t' ? MIN((column / 8 + 1) * 8, 1 << 30) : column + 1;
}

void lexer_start(Lexer *lexer, const char *text, uint32_t base, bool is_inline);
Token lexer_next(Lexer *lexer);
// Gives up on the rest of the text: the line and the blocks that are open end here.
void lexer_stop(Lexer *lexer);

// The innermost open bracket, or no place.
Span lexer_open_bracket(const Lexer *lexer);
// Looks ahead for the brackets that close those now open.
bool lexer_brackets_close(const Lexer *lexer);
