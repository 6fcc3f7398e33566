// Python-like values. They are the arguments of calls in the graph, what compile-time code computes with,
// and what the interpreter passes around.
#pragma once

#include "sema/ir/type.h"

typedef struct Function Function;
typedef struct Node Node;
typedef struct Op Op;

typedef enum ValueKind {
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_TUPLE,
    VALUE_LIST,
    VALUE_DICT,
    VALUE_DTYPE,
    VALUE_DIM, // always symbolic: a static dimension is a VALUE_INT
    VALUE_TYPE,
    VALUE_INDEX_MAP,
    VALUE_FUNCTION, // a function of the graph
    VALUE_NODE,     // a value of the graph

    // Only while a graph runs. There, a shape is a tuple of integers, and a scalar is a number.
    VALUE_TENSOR,
    VALUE_CLOSURE,

    // Only in compile-time code.
    VALUE_OP,
    VALUE_ELLIPSIS,
    VALUE_OBJECT,
    VALUE_UNKNOWN, // while a pattern is traced: what only a match will tell
    VALUE_ERROR,   // stands for something that failed, and has been reported
} ValueKind;

typedef struct Value {
    ValueKind kind;
    union {
        int64_t integer; // a bool too
        double real;
        Name string;
        struct List *list; // a tuple too
        struct Dict *dict;
        const DType *dtype;
        const Dim *dim;
        const Type *type;
        const struct IndexMap *index_map;
        Function *function;
        Node *node;
        const Tensor *tensor;
        const struct RunClosure *closure;
        const Op *op;
        struct Object *object;
        void *wildcard; // of an unknown value that is one of the pattern's parameters, else NULL
    };
} Value;

typedef struct List {
    Value *items;
    int count, capacity;
    Arena *arena; // in which it may grow; NULL for a tuple
} List;

typedef struct DictEntry {
    Value key, value;
} DictEntry;

// A dict keeps its entries in the order in which they were added.
typedef struct Dict {
    DictEntry *items;
    int count, capacity;
    Arena *arena; // of one that `value_new_dict` made
} Dict;

// An index map says where each element goes, as in `lambda i, j: (i, j // 4, j % 4)`.
typedef struct IndexMap {
    Names indices;
    VEC(Dim) results;
} IndexMap;

#define NONE_VALUE ((Value){.kind = VALUE_NONE})
#define ERROR_VALUE ((Value){.kind = VALUE_ERROR})

static inline Value value_bool(bool truth) {
    return (Value){VALUE_BOOL, .integer = truth};
}

static inline Value value_int(int64_t integer) {
    return (Value){VALUE_INT, .integer = integer};
}

static inline Value value_float(double real) {
    return (Value){VALUE_FLOAT, .real = real};
}

static inline Value value_name(Name name) {
    return (Value){VALUE_STRING, .string = name};
}

// These two pass on a failure: NULL becomes ERROR_VALUE.
static inline Value value_node(Node *node) {
    return node ? (Value){VALUE_NODE, .node = node} : ERROR_VALUE;
}

static inline Value value_of_type(const Type *type) {
    return type ? (Value){VALUE_TYPE, .type = type} : ERROR_VALUE;
}

static inline Value value_tensor(const Tensor *tensor) {
    return (Value){VALUE_TENSOR, .tensor = tensor};
}

Value value_string(Context *ctx, const char *text);
Value value_dtype(Arena *arena, DType dtype);
Value value_dim(Arena *arena, Dim dim);
// These copy their items. With NULL for `items`, a tuple is filled with None.
Value value_tuple(Arena *arena, const Value *items, int count);
Value value_ints(Arena *arena, const int64_t *items, int count);
Value value_dims(Arena *arena, const Dim *items, int count);
Value value_new_list(Arena *arena);
Value value_new_dict(Arena *arena);

static inline bool value_is_integer(Value value) {
    return value.kind == VALUE_INT || value.kind == VALUE_BOOL;
}

static inline bool value_is_number(Value value) {
    return value_is_integer(value) || value.kind == VALUE_FLOAT;
}

static inline bool value_is_dim(Value value) {
    return value.kind == VALUE_INT || value.kind == VALUE_DIM;
}

static inline bool value_is_sequence(Value value) {
    return value.kind == VALUE_TUPLE || value.kind == VALUE_LIST;
}

// `value` must be a number.
static inline double value_to_double(Value value) {
    return value.kind == VALUE_FLOAT ? value.real : (double)value.integer;
}

// `value` must be an integer or a symbolic dimension.
static inline Dim value_to_dim(Value value) {
    return value.kind == VALUE_DIM ? *value.dim : dim_const(value.integer);
}

// These two return the key's value, or NULL if the key is absent.
Value *dict_get(const Dict *dict, Value key);
Value *dict_get_string(const Dict *dict, const char *key);
void dict_set(Arena *arena, Dict *dict, Value key, Value value);

// Python's `==`, but that a list equals a tuple, a plain element type equals its name, and NaN equals NaN.
// Nodes are equal only to themselves.
bool value_equal(Value a, Value b);
// Equal values have equal hashes.
uint64_t value_hash(Value value);
// Whether it is of that kind, or holds such a value at any depth.
bool value_holds(Value value, ValueKind kind);
// `value` with each node in it, or in its tuples, replaced by what `map` gives.
Value value_map_nodes(Arena *arena, Value value, Value (*map)(void *data, Node *node), void *data);
// A deep copy, with lists as tuples. `bindings`, if given, replace symbolic dimensions.
Value value_freeze(Context *ctx, Value value, const DimBindings *bindings);
void value_collect_vars(Arena *arena, Value value, Names *names);

// Appends the value as Python source. A node appears as its name, so a printer of graphs handles those itself.
void value_print(Text *out, Value value);
const char *value_text(Context *ctx, Value value);
// Names the kind of a value for a message, as "an integer" or "a tensor".
const char *value_describe(Value value);
