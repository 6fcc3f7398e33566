// Signatures of operators and builtins: reading them, and binding a call's arguments to them.
#pragma once

#include "sema/ir/builder.h"

Signature *signature_parse(Context *ctx, const char *text);

// Finds a parameter as `param_index` does, and also by the keywords that older versions of TVM have for it.
int keyword_index(const Signature *signature, const char *keyword);

// What is being called, for messages: `prefix` and `name` are joined.
typedef struct Callee {
    const Signature *signature;
    const char *prefix, *name;
    Span span; // of the call
} Callee;

// Fills `values` and `spans` with one for each parameter. Tuples that it makes go in `arena`.
bool signature_bind(Context *ctx, Arena *arena, const Callee *callee, const Argument *arguments, int count,
                    Value *values, Span *spans);

// Brings `value` to the form that a parameter of that kind holds. False if it is of another kind.
bool param_coerce(Context *ctx, Arena *arena, ParamKind kind, Value *value);
// Says for a message what a kind of parameter takes, as "an integer or a tuple of integers".
const char *param_kind_text(ParamKind kind);
