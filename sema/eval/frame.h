// What the files of the evaluator share.
#pragma once

#include "sema/eval/builtins/builtin.h"

// These limits keep compile-time code from hanging and from overflowing the stack. docs/language.md promises them.
enum { MAX_EVAL_DEPTH = 1500, MAX_VALUE_DEPTH = 32 };
#ifdef NPUS_FUZZ
enum { MAX_STEPS = 10000 }; // A fuzzer writes endless loops all the time, and would do little but wait for them.
#else
enum { MAX_STEPS = 10000000 };
#endif

typedef enum FrameKind {
    FRAME_FILE,
    FRAME_CLASS,
    FRAME_CALL,  // of a function that runs at compile time
    FRAME_GRAPH, // the body of an @R.function whose graph is being built
} FrameKind;

typedef struct Frame {
    FrameKind kind;
    Scope *scope;
    Unit *unit;
    Class *class;   // of FRAME_CLASS
    Span user_span; // in the standard library: the user's call that led here, if there is one
    Value result;
    Span return_span;
    bool has_failed;    // every frame but a call's goes on after an error, to find others
    bool in_signature;  // strings may be dimensions
    bool in_dim_string; // every name is a dimension
    int open_branches;  // of `if`s that run with the model
} Frame;

// The state of an @R.function whose graph is being built.
typedef struct GraphBody {
    Function *function;
    Unit *unit;
    const struct GraphBody *outer; // of a nested function
    Builder builder;
    Names dims;       // those that are defined so far
    Map outputs;      // the nodes that `R.output` has named
    Map hidden;       // for a node of a dataflow block, what its name meant before the block
    Span output_span; // of the open dataflow block's `R.output`
    const Node *first_impure;
    Suite source;
    bool has_lost_dims; // something that may have defined one has failed, so an undefined one is no new error
} GraphBody;

// How a statement ended.
typedef enum Flow { FLOW_NEXT, FLOW_BREAK, FLOW_CONTINUE, FLOW_RETURN, FLOW_FAILED } Flow;
typedef enum Truth { TRUTH_FALSE, TRUTH_TRUE, TRUTH_UNKNOWN, TRUTH_FAILED } Truth;

#define UNKNOWN_VALUE ((Value){.kind = VALUE_UNKNOWN})

static inline bool failed(Value value) {
    return value.kind == VALUE_ERROR;
}

// Whether nothing can be computed from the value, so the result of any operation on it is `passed_on(value)`.
static inline bool is_void(Value value) {
    return value.kind == VALUE_ERROR || value.kind == VALUE_UNKNOWN;
}

static inline Value passed_on(Value value) {
    return (Value){.kind = value.kind};
}

// eval.c
Value eval_error(Eval *eval, Span span, const char *format, ...) PRINTF_LIKE(3, 4);
bool spend_steps(Eval *eval, int64_t steps, Span span);
// Pays for a walk through a list or dict, and refuses one that is too deep or holds itself.
bool spend_on_value(Eval *eval, Value value, Span span);
// Whether this evaluation made the list or dict, and so may change it.
bool may_change(Eval *eval, Value container, Span span);
// Builds with the place that a node made at `span` should have.
Builder eval_builder(const Eval *eval, Span span);
void record_reference(const Eval *eval, Span span, Span definition, Value value);
// Names the kind of a value as `value_describe` does, and knows the objects of compile-time code too.
const char *describe(Value value);
// Appends the value as Python's `str` gives it.
void append_str(Text *out, Value value);

// expr.c
Value eval_expr(Eval *eval, const Expr *expr);
// The items that a `for` would visit, as a tuple or list.
Value eval_items(Eval *eval, Value value, Span span);

// arithmetic.c
// Makes two operands dimensions if both can be, so that arithmetic on int64 scalars gives lengths and not tensors.
bool scalars_as_dims(Eval *eval, Value *a, Value *b, Span span);
Value eval_unary(Eval *eval, Operator op, Value operand, Span span);
Value eval_binary(Eval *eval, Operator op, Argument left, Argument right, Span span);
Value number_binary(Eval *eval, Operator op, Value a, Value b, Span span);

// compare.c
Value eval_compare(Eval *eval, Operator op, Argument left, Argument right, Span span);
Truth eval_truth(Eval *eval, Value value, Span span);
// `a or b` if `decides` is true, else `a and b`: a bool, or a comparison of dimensions if that cannot be proved.
Value join_truths(Eval *eval, bool decides, Value a, Value b, Span span);

// attribute.c
Value eval_attribute(Eval *eval, Value owner, Name name, Span name_span, Span span);
// The names of the attributes and methods of a value that is no class, file or namespace.
Names attribute_names(Eval *eval, Value owner);
// The elements of a constant as nested lists, or as a number at rank 0.
Value constant_items(Eval *eval, const Tensor *tensor, Span span);

// subscript.c
Value eval_subscript(Eval *eval, Argument owner, Argument index, Span span);

// call.c
Value call_operator(Eval *eval, const char *op_name, const Argument *arguments, int count, Span span);
Value call_closure(Eval *eval, Closure *closure, const Argument *arguments, int count, Span span);
// Returns the value as a node of the graph, or NULL after an error.
Node *to_operand(Eval *eval, Value value, Span span);

// builtin.c and namespace.c
Value call_builtin(Eval *eval, const Builtin *builtin, Value self, const Argument *arguments, int count, Span span);
Value call_named(Eval *eval, const char *builtin, Value argument, Span span);
Value bind_builtin(Arena *arena, const Builtin *builtin, Value self);
Value namespace_named(Context *ctx, const char *path);
// Returns the member of that name, or None.
Value namespace_find(Eval *eval, Namespace *space, Name name, Span span);
Value report_missing_member(Eval *eval, const Namespace *space, Name name, Span name_span, Span span);
// The operator that has this name in some namespace, or in NumPy or PyTorch. NULL if there is none.
const Op *operator_known_as(Context *ctx, Name name);
// What a name means when nothing binds it. None if it means nothing.
Value predefined(Eval *eval, Name name);
Value report_undefined(Eval *eval, const Scope *scope, Name name, Span span);

// The families of builtins
bool builtin_is_decorator(const Builtin *builtin);
// A type from an annotation's value. NULL, with an error, if it is none.
const Type *to_type(Eval *eval, Value value, Span span);
// Whether a type that is quantised per channel has a scale for each.
bool check_channels(Eval *eval, const Type *type, Span span);
// Adds the entries of argument 0, for `function` or, if that is NULL, for a module.
bool add_attributes(BuiltinCall *call, Dict *attributes, const Function *function);
// A device by its kind and its place among those of that kind. NULL, with an error, if the module lists no such one.
Name module_device(Eval *eval, const char *text, Span span);
Value call_type(Eval *eval, const Type *type, const Argument *arguments, int count, Span span);
Value tensor_swap_axes(Eval *eval, Value tensor, Value first, Value second, Span span);
Value weight_lookup(Eval *eval, const WeightFile *file, Value key, Span span);

// statement.c, assign.c and guard.c
Flow run_suite(Eval *eval, Suite suite);
Flow run_assignment(Eval *eval, const Stmt *stmt);
Flow run_assert(Eval *eval, const Stmt *stmt);
bool assign(Eval *eval, const Expr *target, Value value);
void bind_name(Eval *eval, Name name, Value value, Span span);

// definition.c, import.c and loader.c
Closure *closure_new(Eval *eval, Name name, Span span, const Parameters *parameters);
Flow run_def(Eval *eval, const Stmt *stmt);
Flow run_class(Eval *eval, const Stmt *stmt);
Flow run_import(Eval *eval, const Stmt *stmt);
// Records a class with the rewriters or targets of the unit that defines or imports it.
void unit_add_class(Context *ctx, Unit *unit, Class *class);
void build_unbuilt_functions(Loader *loader, Unit *unit);
// The file that an import names, as seen from `importer`. NULL, without an error, if there is none.
Unit *load_import(Loader *loader, const Unit *importer, const char *name, int level);

// graph_function.c and graph_statement.c
Node *build_nested_closure(Eval *eval, Closure *closure);
// Checks a node that has just been built against the rules of the function that holds it.
bool check_placement(Eval *eval, const Node *node, Span span);
bool check_dims_defined(Eval *eval, Value value, Span span);
// Remembers what `name` meant before a dataflow block. It must be called before `name` is bound to `node`.
void note_hidden(Eval *eval, Name name, const Node *node);
// What a name means at `span`, given that the names of a dataflow block end with it.
Value visible_value(Eval *eval, const Binding *binding, Span span);
Flow run_dataflow(Eval *eval, const Stmt *stmt);
Flow run_branches(Eval *eval, const Stmt *stmt, Value condition);
