// Lengths that may be symbolic. A dimension is kept as a polynomial in a normal form, so two that are
// provably equal are written alike. Variables are known by name, and are never negative.
#pragma once

#include "support/context.h"

typedef struct Dim {
    int64_t value;              // the constant term: all there is to a static dimension
    const struct DimTerms *sum; // the other terms; NULL if static
} Dim;

// Values for variables. A zeroed one is empty.
typedef struct DimBinding {
    Name variable;
    Dim value;
} DimBinding;

typedef VEC(DimBinding) DimBindings;
typedef VEC(Name) Names;

static inline Dim dim_const(int64_t value) {
    return (Dim){.value = value};
}

static inline bool dim_is_static(Dim dim) {
    return !dim.sum;
}

static inline bool dim_is(Dim dim, int64_t value) {
    return !dim.sum && dim.value == value;
}

Dim dim_var(Context *ctx, Name name);
// Returns the variable's name if `dim` is one variable alone, and otherwise NULL.
Name dim_as_var(Dim dim);

// Arithmetic saturates at the ends of int64, and dividing by zero gives zero.
Dim dim_add(Context *ctx, Dim a, Dim b);
Dim dim_sub(Context *ctx, Dim a, Dim b);
Dim dim_mul(Context *ctx, Dim a, Dim b);
Dim dim_floordiv(Context *ctx, Dim a, Dim b);
Dim dim_mod(Context *ctx, Dim a, Dim b);
Dim dim_min(Context *ctx, Dim a, Dim b);
Dim dim_max(Context *ctx, Dim a, Dim b);
Dim dim_product(Context *ctx, const Dim *dims, int count);

// These give a comparison as a dimension, which is a static 1 or 0 where the answer is provable.
Dim dim_less(Context *ctx, Dim a, Dim b);
Dim dim_less_equal(Context *ctx, Dim a, Dim b);
Dim dim_compare_equal(Context *ctx, Dim a, Dim b);
Dim dim_compare_unequal(Context *ctx, Dim a, Dim b);
bool dim_is_comparison(Dim dim);

// These two tell whether dimensions are provably equal, and provably unequal. Of `n` and `m`, neither holds.
bool dim_equal(Dim a, Dim b);
bool dim_differs(Dim a, Dim b);
uint64_t dim_hash(Dim dim);

// Returns the variable's value, or NULL if it has none.
const Dim *dim_lookup(const DimBindings *bindings, Name variable);
// Replaces all the bound variables at once.
Dim dim_substitute(Context *ctx, Dim dim, const DimBindings *bindings);
// Adds the variables of `dim` that `names` lacks.
void dim_collect_vars(Arena *arena, Dim dim, Names *names);
bool names_contain(const Names *names, Name name);

// Appends the dimension as Python text, such as `n * 2 + T.min(m, 4)`.
void dim_print(Text *out, Dim dim);
const char *dim_text(Context *ctx, Dim dim);
