// The compile-time evaluator. It walks the syntax tree of .npus source and runs it as Python, and a call of an operator
// adds a checked node to a graph. So checking a model, tracing a pattern and firing a rule are all this one thing.
//
// Two kinds of value stand for no result, and whatever is computed from one is of that kind again. An error value is
// left by something that has been reported, which lets a function go on to its other errors without any that only
// follow from the first. An unknown value is what a pattern's code computes with before there is a match.
#pragma once

#include "sema/eval/loader.h"

// A name and what it stands for.
typedef struct Binding {
    Name name;
    Value value;
    Span span; // where it was bound
} Binding;

struct Scope {
    Scope *parent;
    Arena *arena;
    VEC(Binding) bindings; // in the order in which they were first bound
    Map index;             // once there are many
};

Scope *scope_new(Arena *arena, Scope *parent);
// These return NULL if there is no such name. The binding moves when the scope gets another.
Binding *scope_find_own(const Scope *scope, Name name);
Binding *scope_find(const Scope *scope, Name name);
void scope_bind(Scope *scope, Name name, Value value, Span span);

// Why compile-time code gave up on a rule.
typedef struct Refusal {
    const char *message; // NULL while nothing has refused
    Span span;           // of the guard
    const char *values;  // what it read: "c = 70000", or ""
} Refusal;

// Takes over the calls of operators, with infix operators, slices and `t[0]` (as "tuple_get") among them.
// `callee` is a VALUE_OP, or the unknown value that stands for an `R.Op` parameter.
typedef Value OperatorHook(Eval *eval, Value callee, const Argument *arguments, int count, Span span);

// What a pattern can say beyond calls of operators.
typedef enum PatternForm {
    PATTERN_CHOICE,  // `a or b`
    PATTERN_SUM,     // `sum(terms)`, in any order and grouping
    PATTERN_PRODUCT, // `math.prod(factors)`, likewise
    PATTERN_NEAR,    // `R.near(number, tolerance)`
} PatternForm;

// Operands are tried in every order, and this many have 40,320. A longer sum is matched only as it is written.
enum { MAX_REGROUPED_OPERANDS = 8 };

// Takes over those forms. It gets the alternatives, the terms, the factors, or the number and its tolerance.
typedef Value PatternHook(Eval *eval, PatternForm form, const Argument *arguments, int count, Span span);

struct Eval {
    Context *ctx;
    Loader *loader;
    Arena *arena;     // for scopes and values. Nodes and types never point into it, so it may be scratch
    Builder *builder; // NULL where there is no graph: operators then work on constants alone

    // For rules. With `in_rule`, a failed assert fills `refusal` and reports nothing, and nodes take their span
    // from the builder and not from the code that makes them.
    bool in_rule;
    bool is_terse; // no one will read why a rule was refused
    Refusal refusal;
    Nodes counted; // those that `R.uses` has been asked about
    Class *target; // what `R.this_target()` gives, or NULL
    // While a pattern is traced, asserts are skipped, all that is asked of a node (`.shape`, `R.uses`) is unknown,
    // so is all that is computed from an unknown value, and all that a branch on one would bind.
    bool is_tracing;
    bool has_skipped_guards; // whether tracing has passed an assert
    OperatorHook *operator_hook;
    // Set while a pattern is traced, and while it runs again for its guards. In that second run, whatever belongs to
    // an alternative that did not match is unknown.
    PatternHook *pattern_hook;
    void *hook_data; // for both hooks

    int64_t steps_left;
    int depth;
    int changes; // counts the changes to lists and dicts
    struct Frame *frame;
    struct GraphBody *graph; // of the `@R.function` that is being built, or NULL
};

// An evaluator with no graph, which uses the context's arena.
Eval eval_new(Loader *loader);

// Each of these returns ERROR_VALUE after it has reported an error or filled `refusal`.

// Runs a closure's body in place, whatever its decorator, with one value for each parameter: a tuple for `*xs` and
// a dict for `**rest`. `dims` (which may be NULL) become names too. Its annotations are not checked.
Value eval_body(Eval *eval, Closure *closure, const Value *values, const DimBindings *dims);
// Calls anything that can be called.
Value eval_call(Eval *eval, Value callee, const Argument *arguments, int count, Span span);
// What a call of an operator does when there is no hook. A number beside a tensor takes its element type, or
// refuses if that cannot hold it.
Value eval_operator(Eval *eval, const Op *op, const Argument *arguments, int count, Span span);
// Combines one or more operands from left to right by a binary operator, as `a + b + c` does.
Value eval_fold(Eval *eval, Operator op, const Argument *operands, int count, Span span);
// An @R.function as a value of the graph, and a lambda as an index map. Anything else stays as it is.
Value lower_closure(Eval *eval, Value value, Span span);
// Evaluates an annotation of one of the closure's parameters, or of its result: a VALUE_TYPE or a `Wildcard`.
// A string dimension is the variable of that name.
Value eval_annotation(Eval *eval, const Closure *closure, const Expr *annotation);
// Refuses in a rule, and reports an error anywhere else.
Value eval_refuse(Eval *eval, Span span, const char *format, ...) PRINTF_LIKE(3, 4);

// The graph of an @R.function, which is built when it is first asked for. NULL if it has errors.
Function *closure_function(Loader *loader, Closure *closure);
// Reports each name in a closure's body that nothing binds, without running it. `extra` (which may be NULL) are
// bound too. Loading does this for plain functions, but not for the functions of rules and targets.
bool closure_check_names(Loader *loader, const Closure *closure, const Names *extra);
