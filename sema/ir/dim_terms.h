// The normal form of symbolic dimensions, for the files that implement dim.h.
#pragma once

#include "sema/ir/dim.h"

typedef enum AtomKind {
    ATOM_VARIABLE,
    ATOM_FLOORDIV,
    ATOM_MOD,
    ATOM_MIN,
    ATOM_MAX,
    ATOM_LESS,
    ATOM_LESS_EQUAL,
    ATOM_EQUAL,
    ATOM_UNEQUAL,
} AtomKind;

// What is known of a value. An end that is saturated stands for no bound.
typedef struct ValueBounds {
    int64_t low, high;
} ValueBounds;

// A factor that is not itself a sum or a product.
typedef struct Atom {
    AtomKind kind;
    Name name;       // of a variable
    Dim left, right; // of the others
    ValueBounds range;
    uint64_t hash; // of the spelling, so it orders atoms alike in every run
    int size;      // how many atoms it would take to write it out
} Atom;

typedef struct DimTerm {
    int64_t coefficient; // never 0
    int degree;
    const Atom *const *factors; // sorted
} DimTerm;

// Sorted, highest degree first, and no two with the same factors.
typedef struct DimTerms {
    DimTerm *items;
    int count;
    int size;
    uint64_t hash;
} DimTerms;

// The atom if `dim` is one alone, else NULL.
const Atom *dim_as_atom(Dim dim);
// `left` and `right` under one of the operations that make atoms.
Dim dim_apply(Context *ctx, AtomKind kind, Dim left, Dim right);
Dim dim_of_atom(Context *ctx, const Atom *atom);
Dim dim_of_term(Context *ctx, DimTerm term);
// An atom as it stands, with no attempt to simplify it.
Dim dim_opaque(Context *ctx, AtomKind kind, Dim left, Dim right, ValueBounds range);
ValueBounds dim_range(Dim dim);
// Whether `divisor` divides `dim` as a polynomial.
bool dim_divide_exactly(Context *ctx, Dim dim, Dim divisor, Dim *quotient);
