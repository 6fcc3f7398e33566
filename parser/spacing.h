// Decides which tokens of a logical line have a space between them. Private to the formatter.
#pragma once

#include "parser/token.h"

enum { NO_BRACKET = -1 };

typedef struct Word {
    Token token;
    int bracket;     // the index of the opening bracket around it; for a closing one, of its partner
    int closer;      // of an opening bracket: the index of its partner
    bool is_spaced;  // whether a space comes before it
    bool is_binary;  // of an operator
    bool is_tight;   // whether no space comes after it
    bool starts_row; // whether a line break comes before it
    int column;      // where it was put
    int row_indent;  // of the row where it was put
    size_t offset;   // the length of the output before it and its space
} Word;

typedef VEC(Word) Words;

// Fills all but `starts_row` and the places. The line has no syntax error.
void space_words(Words *words);
