// The words of the language that are written in C: operators, and the functions that run at compile time.
//
// A context starts with the portable ones. A back end adds its own before any source is evaluated, which is how
// nothing in sema/ needs to know a target. `op_find` and `builtin_find` look in here.
#pragma once

#include "sema/eval/builtins/builtin.h"

// Operators that stand under one heading in the reference.
typedef struct OpFamily {
    const char *title;
    const Op *ops; // The table ends with a zeroed entry.
} OpFamily;

typedef VEC(OpFamily) OpFamilies;

void vocabulary_add_ops(Context *ctx, OpFamily family);
// The table ends with a zeroed entry.
void vocabulary_add_builtins(Context *ctx, const Builtin *builtins);

// The families in the order in which they were added.
const OpFamilies *vocabulary_families(Context *ctx);
