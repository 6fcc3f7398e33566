// The values that only compile-time code has: functions, classes, files and the like.
#pragma once

#include "parser/ast.h"
#include "sema/ir/builder.h"
#include "sema/ir/weights.h"

typedef struct Eval Eval;
typedef struct Scope Scope;
typedef struct Unit Unit;

typedef enum ObjectKind {
    OBJECT_CLOSURE,
    OBJECT_BUILTIN,
    OBJECT_CLASS,
    OBJECT_UNIT,
    OBJECT_NAMESPACE,
    OBJECT_DECORATOR,
    OBJECT_WILDCARD,
    OBJECT_WEIGHTS,
    OBJECT_SLICE,
    OBJECT_DECLARATION, // what `T.int64()` gives: the name that it is bound to becomes a dimension
} ObjectKind;

// The first member of each struct below.
typedef struct Object {
    ObjectKind kind;
} Object;

typedef enum DecoratorKind {
    DECORATOR_NONE,
    DECORATOR_MODULE,   // @I.ir_module
    DECORATOR_FUNCTION, // @R.function
    DECORATOR_REWRITER, // @R.rewriter
    DECORATOR_TARGET,   // @R.target
    DECORATOR_OFFLOAD,  // @R.offload
} DecoratorKind;

typedef struct Decorator {
    Object object;
    DecoratorKind kind;
    Dict options; // each of its parameters, by name
    Span span;
} Decorator;

typedef enum ClosureParamKind { CLOSURE_PLAIN, CLOSURE_KEYWORD_ONLY, CLOSURE_REST, CLOSURE_KEYWORDS } ClosureParamKind;

typedef struct ClosureParam {
    Name name;
    Span span;
    ClosureParamKind kind;
    const Expr *annotation; // or NULL; see `eval_annotation`
    bool has_default;
    Value fallback;
} ClosureParam;

// A `def` or a lambda, with the names that it can see.
typedef struct Closure {
    Object object;
    Name name;
    Span span; // of its name
    VEC(ClosureParam) params;
    const Expr *result_annotation; // or NULL
    const Stmt *definition;        // NULL for a lambda
    const Expr *lambda_body;
    Scope *scope;
    Decorator decorator;
    struct Class *owner; // or NULL
    Unit *unit;

    Function *function; // of an @R.function, once its graph has been started
    bool is_building, has_failed;
} Closure;

typedef struct Class {
    Object object;
    Name name;
    Span span;
    const char *doc; // or NULL
    Decorator decorator;
    Scope *members;         // its constants and functions, which its functions see by their bare names
    VEC(Closure *) methods; // in order
    Module *module;         // of an @I.ir_module
    Unit *unit;
} Class;

typedef VEC(Class *) Classes;

// A file that has been loaded.
struct Unit {
    Object object;
    Source *source;
    Scope *globals;
    Module *module;           // its @I.ir_module or its bare functions; NULL if it has neither
    Classes rewriters;        // those that it defines or imports, in the order in which they appear
    Classes targets;          // likewise
    Map listed;               // the classes in those two lists
    VEC(Closure *) unbuilt;   // functions whose graphs, if they have any, are still to be built
    VEC(Closure *) unchecked; // plain functions whose names are checked once the whole file has run
    bool has_calls;           // whether any of its graphs calls a function
    bool is_stdlib;
    bool is_loading, has_failed;
};

// The annotations that only a pattern's parameters have.
typedef enum WildcardKind {
    WILDCARD_ATTR,  // R.Attr
    WILDCARD_ATTRS, // R.Attrs
    WILDCARD_OP,    // R.Op(...)
} WildcardKind;

typedef struct Wildcard {
    Object object;
    WildcardKind kind;
    Ops ops;
} Wildcard;

// `start:stop:step` in a subscript. Each may be None.
typedef struct Slice {
    Object object;
    Value start, stop, step;
} Slice;

// What `R.weights` gives, and `metadata`.
typedef struct WeightFile {
    Object object;
    Name path;              // NULL for `metadata`
    const Weights *weights; // NULL if there is no such file
    const char *prefix;     // of every key
    Span span;              // where it was named
} WeightFile;

static inline Value value_object(void *object) {
    return object ? (Value){VALUE_OBJECT, .object = object} : ERROR_VALUE;
}

// The object if `value` is one of that kind, else NULL.
static inline void *value_as(Value value, ObjectKind kind) {
    return value.kind == VALUE_OBJECT && value.object->kind == kind ? value.object : NULL;
}
