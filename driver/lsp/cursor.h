// What is being typed at a position. It is read from the tokens before it, since a half-typed line has no tree.
#pragma once

#include "driver/lsp/index.h"
#include "sema/eval/eval.h"

// What a dotted name means: as far as the evaluator knows, and as far as the syntax tells.
typedef struct Meaning {
    Value value;    // VALUE_UNKNOWN if the code has not run
    Symbol *symbol; // or NULL
} Meaning;

typedef struct Cursor {
    bool is_in_text;       // a comment or a string
    uint32_t string_start; // in a string, where its text begins; else 0
    Span word;             // the name that the position touches, or an empty span
    Names path;            // the names before it in `a.b.word`
    bool follows_dot;
    int last_token; // the kind of the one before the word or the string
    Names operand;  // the dotted name before that token, as in `W[` and `x.dtype ==`

    bool is_in_import;
    Names imported_from; // after `from a.b import`

    // The innermost call around the position.
    Names callee;   // empty if there is none
    int argument;   // how many come before this one
    Name keyword;   // of this argument, or NULL
    Names keywords; // of those before it
    bool starts_argument;
} Cursor;

Cursor cursor_at(Request *request, uint32_t position);
Meaning meaning_of(Request *request, Names path, uint32_t position);
// What the evaluator found at the name that starts at a position. VALUE_UNKNOWN if nothing, or if that varies.
Value value_at(Document *document, uint32_t position);

// The method of that name that a tensor or a scope of weights has. VALUE_UNKNOWN if there is none.
Value method_of(Eval *eval, Value owner, Name name);
// Appends the hover of a variable in a rule's pattern or replacement. False if there is none at the position.
bool describe_pattern_variable(Request *request, Text *out, uint32_t position);

// A function as its user sees it.
typedef struct Callable {
    const char *name;             // NULL if the meaning is no function
    VEC(const char *) parameters; // each as it is written
    const char *doc;              // or NULL
} Callable;

Callable callable_of(Request *request, Meaning meaning);
// "R.add(x1: Tensor, x2: Tensor)"
const char *callable_label(Arena *arena, const Callable *callable);
// The name in a parameter's text, with any stars.
Name parameter_name(Context *ctx, const char *parameter);
