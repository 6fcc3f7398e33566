// Adds checked nodes to a graph. Every function here reports and returns NULL if the node would be ill-typed.
#pragma once

#include "sema/ops/op.h"

struct Builder {
    Context *ctx;
    Node *position; // new nodes go before it. If it is NULL, only what can be folded is built
    Span span;      // what they get, as they do these two
    const Origin *origin;
    int dataflow;
    bool fold; // calls on constants alone are computed, and give a constant
};

// An argument as it was written.
typedef struct Argument {
    const char *keyword; // NULL if positional
    Value value;
    Span span, keyword_span;
} Argument;

// Builds at the end of a block.
Builder builder_at_end(Context *ctx, Block *block);
// Builds in front of a node, with its place in the source, origin and dataflow block.
Builder builder_before(Context *ctx, Node *node);

// Makes a constant. `tensor` must live as long as the context.
Node *build_constant(Builder *builder, const Tensor *tensor);
Node *build_scalar(Builder *builder, Scalar scalar, double value);
// The type tells what the literal is. A shape type: a tuple of dimensions. A scalar type: a number or a symbolic
// dimension. Any: a string or an element type. A callable: a module's function, or the name of an external one.
Node *build_literal(Builder *builder, Value value, const Type *type);
// A node for any value that can be an operand: a number as a scalar, a sequence as a tuple, and so on.
Node *build_operand(Builder *builder, Value value);

// Pairs arguments with parameters, fills in defaults and checks each against its parameter's kind. A value that
// is unknown or `...` passes as it is. `call->args` and `arg_spans` need room for MAX_OP_PARAMS.
bool call_bind(Context *ctx, const Op *op, const Argument *arguments, int count, Span span, Call *call,
               Span *arg_spans);
// Does what `call_bind` does, and makes any tuples in `arena`.
bool call_bind_in(Context *ctx, Arena *arena, const Op *op, const Argument *arguments, int count, Span span, Call *call,
                  Span *arg_spans);
// Runs the type rule on a bound call whose operands are all nodes, which leaves it in normal form.
const Type *call_infer(Context *ctx, Call *call, Span span, const Span *arg_spans);

// `call` is bound, and is copied. Errors point at `span`, and at `arg_spans` if given.
Node *build_call(Builder *builder, const Call *call, Span span, const Span *arg_spans);
// Binds and builds. An argument that is ERROR_VALUE makes it fail in silence, so calls can nest.
Node *build_op(Builder *builder, const char *op_name, const Argument *arguments, int count);

// BUILD(builder, "nn.softmax", OPERAND(x), KEYWORD("axis", value_int(1)))
#define BUILD(builder, op_name, ...)                                                                                   \
    build_op((builder), (op_name), (Argument[]){__VA_ARGS__}, (int)COUNT_OF(((Argument[]){__VA_ARGS__})))
#define OPERAND(operand)                                                                                               \
    { .value = value_node(operand) }
#define KEYWORD(name, argument)                                                                                        \
    { .keyword = (name), .value = (argument) }

// The structural operators: "tuple" (*fields), "tuple_get" (tuple, index), "alias" (value, type), which is a
// binding such as `y = x`, and "invoke" (callee, *args). `R.match_cast` (value, ty) has an ordinary name.
Node *build_tuple(Builder *builder, Node *const *fields, int count);
Node *build_field(Builder *builder, Node *tuple, int index);
// Builds an `if` with empty branches. The caller fills them, sets their results, and then calls `finish_if`.
Node *build_if(Builder *builder, Node *condition);
void finish_if(Context *ctx, Node *node);
Node *build_nested_function(Builder *builder, Function *function);
