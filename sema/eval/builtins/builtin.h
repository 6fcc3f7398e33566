// Compile-time functions that are written in C.
#pragma once

#include "sema/eval/eval.h"

typedef struct BuiltinCall {
    Eval *eval;
    Context *ctx;
    const struct Builtin *builtin;
    Value self;        // of a method
    Value *args;       // one for each parameter, checked against its kind
    const Span *spans; // likewise
    Span span;
} BuiltinCall;

typedef struct Builtin {
    const char *name; // in full: "len", "R.const", or "list.append" for a method
    // As an operator's. A parameter with no annotation takes anything. NULL for a constant, such as `math.pi`.
    const char *signature;
    const char *doc;
    // Returns ERROR_VALUE after reporting or refusing. It is not called if an argument is unknown.
    Value (*call)(BuiltinCall *call);
    int variant;     // tells apart builtins that share a function
    bool only_holds; // it does not look into the items of its arguments, so those may be unknown or large
} Builtin;

// A family is an array that ends with a zeroed entry.
#define BUILTIN_FAMILY(family) extern const Builtin family[];
#include "sema/eval/builtins/families.h"
#undef BUILTIN_FAMILY

typedef VEC(const Builtin *) Builtins;

// Returns the builtin of that full name, or NULL.
const Builtin *builtin_find(Context *ctx, const char *name);
const Builtins *builtin_all(Context *ctx);
const Signature *builtin_signature(Context *ctx, const Builtin *builtin);

// A builtin as a value.
typedef struct BoundBuiltin {
    Object object;
    const Builtin *builtin;
    Value self;
} BoundBuiltin;

// `R`, `R.nn`, `T` and the like. Its members are the operators and builtins whose names start with "PATH.".
typedef struct Namespace {
    Object object;
    Name path;
    Map members; // those looked up so far
} Namespace;

// A constant of the graph. `tensor` must live as long as the context.
Value eval_constant(Eval *eval, const Tensor *tensor, Span span);
// Reports that argument `index` is not `wanted`, as in "a tensor".
Value builtin_expected(BuiltinCall *call, int index, const char *wanted);
// Reports at the call, after the builtin's name.
Value builtin_error(BuiltinCall *call, const char *format, ...) PRINTF_LIKE(2, 3);
