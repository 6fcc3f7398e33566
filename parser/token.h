// Tokens as they stand in the text, with no regard to layout. grammar/lexer.re finds them.
#pragma once

#include <grammar.h> // lemon numbers the kinds: TOKEN_NAME and so on

#include "parser/ast.h"

typedef struct Token {
    uint16_t kind;
    uint16_t op; // the Operator that it spells, or that it applies if it is TOKEN_AUGMENT
    uint32_t length;
    const char *text;
    Span span; // the scanner leaves this to the lexer
} Token;

typedef struct Scanner {
    const char *cursor;  // into text that ends at its first NUL
    const char *problem; // what is wrong with the newest TOKEN_INVALID
} Scanner;

// Passes over spaces, comments and escaped line ends. Every other line end is a TOKEN_NEWLINE.
Token scan_token(Scanner *scanner);

// Whether all of `text` is one name that is not a keyword.
bool is_identifier(const char *text);

static inline bool token_opens(int kind) {
    return kind == TOKEN_LPAREN || kind == TOKEN_LBRACKET || kind == TOKEN_LBRACE;
}

static inline bool token_closes(int kind) {
    return kind == TOKEN_RPAREN || kind == TOKEN_RBRACKET || kind == TOKEN_RBRACE;
}
