// The numbers that a rule's code mentions. Its guards, and its mistakes, are likely to turn on them.
#pragma once

#include "sema/rewrite/rules.h"

typedef VEC(Value) Literals;

// Gathers those of a rule's functions, of the constants that they name, and of the functions that they call.
// `target` may be NULL.
Literals literals_of_rule(Context *ctx, const Class *target, const Closure *pattern, const Closure *replacement);
// Whether a function, or one that it calls, reads a tensor's shape or one of the dimensions `dims`.
bool closure_reads_shapes(Context *ctx, const Closure *closure, const Names *dims);
// Adds a number, or each of a sequence, unless it is there already.
void literals_add(Arena *arena, Literals *literals, Value value);
// Adds the attributes and the one-element constants of a flat function.
void literals_add_of_function(Arena *arena, Literals *literals, const Function *function);
