// Operator definitions. Each stands in the file of its family, with its type rule and reference kernel.
#pragma once

#include "sema/ir/graph.h"

typedef struct Builder Builder;
typedef struct OpGuesses OpGuesses;

// What a type rule works on. It may bring `call->args` into normal form, and must leave a normal form as it is.
typedef struct Infer {
    Context *ctx;
    Call *call;
    Span span;
    const Span *arg_spans; // by parameter; NULL where the call has no source
} Infer;

// What a kernel works on. The type rule has accepted these very shapes, and every dimension is an integer.
typedef struct Run {
    Context *ctx;
    const Call *call;
    Span span;
    Arena *arena;   // for the result
    Arena *scratch; // goes when the kernel returns
    // The result's tensors, zeroed: one, or one for each field of a tuple. NULL if the result is anything else,
    // or if its shape depends on the data. The kernel then sets `result`.
    Tensor *out;
    Value result;
} Run;

typedef enum OpTrait {
    OP_POINTWISE = 1 << 0,   // one tensor in, and each element of the result depends only on its counterpart
    OP_COMMUTATIVE = 1 << 1, // a pattern may meet its first two operands swapped
    OP_IMPURE = 1 << 2,
    OP_QUANTISED = 1 << 3,   // takes quantised tensors; without this they are refused before the type rule
    OP_PER_CHANNEL = 1 << 4, // takes them per channel too
    OP_EXTENSION = 1 << 5,   // TVM does not have it
    OP_STRUCTURAL = 1 << 6,  // has syntax of its own and no name under `R.`; the interpreter runs it itself
    OP_VIEW = 1 << 7,        // the result is one tensor's own elements, read with other strides: nothing is computed
    OP_RESHAPE = 1 << 8,     // a view of all the elements in their order, so that only the shape changes
} OpTrait;

struct Op {
    const char *name; // after `R.`
    // As in Python, with the annotations of `ParamKind`: "x: Tensor, axis: int = -1, *, beta: float = 1.0".
    const char *signature;
    const char *doc; // one line
    unsigned traits;
    // Returns the result's type, or reports and returns NULL.
    const Type *(*infer)(Infer *in);
    // Returns false if it has reported a failure. NULL for an opaque call, which cannot run.
    bool (*run)(Run *run);
    // For a shorthand: if `expands` is NULL or agrees, this builds what the call stands for, in its place.
    Node *(*expand)(Builder *builder, const Call *call);
    bool (*expands)(const Call *call);
    const void *variant; // tells apart operators that share a type rule or kernel
    // For a back end's own operator: how `npus verify` finds arguments that suit it. It may be NULL.
    const OpGuesses *guesses;
};

// Whether the node is a call of an operator that has any of `traits`.
static inline bool node_has_trait(const Node *node, unsigned traits) {
    return node->kind == NODE_CALL && node->call.op->traits & traits;
}

// A family is an array that ends with a zeroed entry.
#define OP_FAMILY(family, title) extern const Op family[];
#include "sema/ops/families.h"
#undef OP_FAMILY

typedef VEC(const Op *) Ops;

// Returns the operator of that name, such as "nn.relu", or NULL.
const Op *op_find(Context *ctx, const char *name);
// Every operator, family by family.
const Ops *op_all(Context *ctx);
const Signature *op_signature(Context *ctx, const Op *op);
