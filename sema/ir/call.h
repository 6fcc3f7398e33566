// An operator with its arguments, and the means to read them by name.
#pragma once

#include "sema/ir/value.h"

// What a parameter takes. The names after each are the annotations that a signature writes.
typedef enum ParamKind {
    PARAM_TENSOR,    // Tensor
    PARAM_TENSORS,   // Tensors: a tuple of tensors
    PARAM_OPERAND,   // Operand: any value of the graph; numbers, strings and tuples are made into nodes
    PARAM_OPERANDS,  // Operands, or `*args`: a tuple of those; one alone is put in a tuple
    PARAM_SHAPE,     // shape: a tuple of dimensions, or a node of a shape type. One integer is put in a tuple
    PARAM_NUMBER,    // number: an int, a float, a symbolic dimension, or a node that the type rule must check
    PARAM_DIM,       // dim: an int or a symbolic dimension
    PARAM_DIMS,      // dims: one of those, or a tuple of them
    PARAM_INT,       // int
    PARAM_INTS,      // ints: one int, or a tuple of them
    PARAM_FLOAT,     // float
    PARAM_BOOL,      // bool
    PARAM_STRING,    // str
    PARAM_DTYPE,     // dtype: "void" and "" become None
    PARAM_TYPE,      // type: a list of types becomes a tuple type
    PARAM_INDEX_MAP, // index_map
    PARAM_VALUE,     // value: any data, which the type rule must check
    PARAM_KEYWORDS,  // `**attrs`: a dict
    PARAM_ANY,       // no annotation: only builtins have these
} ParamKind;

typedef struct OpParam {
    Name name;
    ParamKind kind;
    bool is_required;
    bool is_rest;      // `*args`
    bool is_extension; // stands after a bare `*`: npus has it and TVM does not, so it is printed only when set
    Value fallback;    // the default. Where that is None, so may the argument be
} OpParam;

enum { MAX_OP_PARAMS = 32 };

typedef struct Signature {
    OpParam *params;
    int count;
} Signature;

typedef struct Call {
    const Op *op;
    const Signature *signature;
    // One for each parameter. In the graph they are in normal form, and those that are nodes, or tuples of
    // nodes, are the operands. In a kernel's call, data stands in place of each node.
    Value *args;
    bool is_lenient; // a parameter that the operator lacks reads as None. No call in a graph is lenient
} Call;

// Returns the place of a parameter, or -1 if the operator has none of that name.
int param_index(const Signature *signature, const char *name);

// Lets code that serves several operators read a parameter that some of them lack: `arg_node(LENIENT(call), "bias")`.
#define LENIENT(call)                                                                                                  \
    (&(Call){.op = (call)->op, .signature = (call)->signature, .args = (call)->args, .is_lenient = true})

// Whether the operator has the parameter, and its argument is not None.
bool arg_given(const Call *call, const char *name);

// The other readers need the operator to have the parameter, and a checked build stops at any other name.
Value arg(const Call *call, const char *name);
int64_t arg_int(const Call *call, const char *name); // a bool too
double arg_float(const Call *call, const char *name);
const char *arg_string(const Call *call, const char *name); // NULL for None
bool arg_is(const Call *call, const char *name, const char *string);
DType arg_dtype(const Call *call, const char *name); // of unknown storage for None
// One int or a tuple of at most `capacity`. Returns how many there are: 0 for None.
int arg_ints(const Call *call, const char *name, int64_t *items, int capacity);
// Returns the items of a tuple, and no items for None.
List arg_list(const Call *call, const char *name);

// These two return NULL where the argument is not a node.
Node *arg_node(const Call *call, const char *name);
const Type *arg_type(const Call *call, const char *name);
// Returns the argument's data in a kernel. In the graph it returns the data of a constant, and otherwise NULL.
const Tensor *arg_tensor(const Call *call, const char *name);
