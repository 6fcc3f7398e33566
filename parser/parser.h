// From text to syntax trees. Each function may be called while another's result is in use.
#pragma once

#include "parser/ast.h"

// Never NULL: a statement that cannot be read is reported and becomes a STMT_ERROR, and the rest is kept.
SyntaxTree *parse_file(Context *ctx, Source *source);

// Does the same, but leaves the body of each `def` until `definition_body` asks for it. A run uses few of the standard
// library's functions, and parsing them all would take longer than compiling a small model. A body is found by its
// indentation alone, and its syntax errors come late, so this is only for text that is known to be sound.
SyntaxTree *parse_file_lazily(Context *ctx, Source *source);

// Reads the content of a string, such as the dimension "n * 2", as one expression. `blame` is the literal that
// held it: where that spells `text` plainly, spans point into it, and otherwise each is `blame`. NULL on an error.
Expr *parse_expression(Context *ctx, const char *text, Span blame);

// Reads a list such as `x: Tensor, axis: int = -1, *, beta: float = 1.0`. Its spans are no place. NULL on an error.
Parameters *parse_parameters(Context *ctx, const char *text);
