// The types of graph values. A type never changes once made, and lives as long as its context.
#pragma once

#include "sema/ir/dim.h"
#include "support/tensor/tensor.h"

typedef enum TypeKind { TYPE_ANY, TYPE_TENSOR, TYPE_TUPLE, TYPE_SHAPE, TYPE_PRIM, TYPE_CALLABLE } TypeKind;

enum { UNKNOWN_RANK = -1 };
// Tuples that hold tuples could double in size with each binding, and walking their types would never end.
enum { MAX_TYPE_PARTS = 1 << 20, MAX_TYPE_DEPTH = 32 };

// What only the type of a pattern's tensor can say. The type's own fields leave the same things unknown, so code that
// ignores this sees a wider type.
typedef struct TypeChoices {
    const DType *dtypes; // any of these, as in `dtype=("float16", "float32")`
    int dtype_count;     // 0 if there is no such set

    // For a shape such as `("n", ..., "c")`: the lengths that are written, and how many stand before the `...`.
    bool has_ellipsis;
    const Dim *dims;
    int dim_count, ellipsis_at;
} TypeChoices;

typedef struct Type {
    TypeKind kind;
    int rank;        // of a tensor or shape, or UNKNOWN_RANK
    const Dim *dims; // NULL if the lengths are unknown; never NULL at rank 0
    DType dtype;     // of a tensor or scalar; its storage may be SCALAR_UNKNOWN
    Name device;     // a tensor's `vdevice`, or NULL

    int count;        // of a tuple's fields or a callable's parameters; -1 if a callable may take anything
    bool is_pure;     // of a callable
    bool is_constant; // R.Constant: in a pattern, matches only values known at compile time
    const struct Type *const *fields;
    const struct Type *result;  // of a callable
    const TypeChoices *choices; // NULL except in a pattern
} Type;

// The constructors copy the arrays that they are given. `dims` may be NULL.
const Type *type_any(void);
const Type *type_tensor(Context *ctx, DType dtype, int rank, const Dim *dims);
const Type *type_static(Context *ctx, DType dtype, const Shape *shape);
const Type *type_shape(Context *ctx, int rank, const Dim *dims);
const Type *type_prim(Context *ctx, Scalar scalar);
// An int64 scalar whose value is a dimension. That is its one length, so it binds and fits as a shape's does.
const Type *type_length(Context *ctx, Dim value);
const Type *type_tuple(Context *ctx, const Type *const *fields, int count);
const Type *type_callable(Context *ctx, const Type *const *params, int count, const Type *result, bool is_pure);
const Type *type_with_dtype(Context *ctx, const Type *type, DType dtype);
const Type *type_with_device(Context *ctx, const Type *type, Name device);
// One of the types that a pattern's type stands for: that with element type `dtype_index` of its set, and with
// `skipped_count` lengths for its `...`. The rank must not come to more than MAX_RANK.
const Type *type_choose(Context *ctx, const Type *type, int dtype_index, const Dim *skipped, int skipped_count);
// The one spelling of a device: "cuda" and "cuda:0:global" are both "cuda:0".
Name device_named(Context *ctx, const char *text);

bool type_is_within_limits(const Type *type);
// Whether every length and element type in it is known.
bool type_is_static(const Type *type);
// The lengths of a tensor or shape type whose lengths are all static.
Shape type_to_shape(const Type *type);
// The size of a static tensor's data.
int64_t type_bytes(const Type *type);

// Whether two types are provably the same.
bool type_equal(const Type *a, const Type *b);

// Whether a value of one type can stand where another is wanted.
typedef enum Fit {
    FIT_NEVER, // provably not
    FIT_MAYBE, // only a check at run time can tell
    FIT_ALWAYS,
} Fit;

Fit type_fit(const Type *found, const Type *wanted);
// Does for element types what `type_fit` does. In `wanted`, an unknown storage and a scale or zero point that is left
// out match any.
Fit dtype_fit(DType found, DType wanted);
// The most specific type that covers both.
const Type *type_join(Context *ctx, const Type *a, const Type *b);

// Binds each variable that stands alone in `declared`, and has no value yet, to the length at that place in
// `found`. To match a signature: bind all its parameters, then fit each to its substituted type.
void type_bind_dims(Context *ctx, const Type *declared, const Type *found, DimBindings *bindings);
const Type *type_substitute(Context *ctx, const Type *type, const DimBindings *bindings);
// Forgets the lengths of each tensor that uses a variable outside `known`.
const Type *type_forget_dims(Context *ctx, const Type *type, const Names *known);
// Adds the variables that `type` uses, or with `defining` only those that stand alone.
void type_collect_vars(Arena *arena, const Type *type, bool defining, Names *names);

typedef enum TypeStyle {
    TYPE_IN_BODY,      // R.Tensor((n, 4), dtype="float32")
    TYPE_IN_SIGNATURE, // symbolic dimensions as strings
    TYPE_IN_MESSAGE,   // as in a body, with lists of scales cut short
} TypeStyle;

void type_print(Text *out, const Type *type, TypeStyle style);
const char *type_text(Context *ctx, const Type *type);
// Gives a shape as text, such as "(n, 4)".
const char *dims_text(Context *ctx, const Dim *dims, int rank);
