// The operations on dimensions that are not polynomial. Each simplifies what it can, and leaves an atom.
#include "sema/ir/dim_terms.h"

static const ValueBounds ANY = {.low = INT64_MIN, .high = INT64_MAX}, TRUTH = {.low = 0, .high = 1};

static int64_t common_divisor(int64_t a, int64_t b) {
    return b == 0 ? a : common_divisor(b, floor_mod(a, b));
}

// Splits `dim` into `divisor * quotient + rest`, taking into the quotient the terms that `divisor` divides.
static Dim split_off_multiples(Context *ctx, Dim dim, int64_t divisor, Dim *rest) {
    Dim quotient = dim_const(floor_div(dim.value, divisor));
    *rest = dim_const(floor_mod(dim.value, divisor));
    vec_each(item, dim.sum) {
        DimTerm term = *item;
        bool divides = term.coefficient % divisor == 0;
        if (divides) term.coefficient /= divisor;
        Dim *part = divides ? &quotient : rest;
        *part = dim_add(ctx, *part, dim_of_term(ctx, term));
    }
    return quotient;
}

// Divides the remainder that `split_off_multiples` has left, in which `divisor` divides no term.
static Dim divide_rest(Context *ctx, Dim rest, int64_t divisor) {
    ValueBounds range = dim_range(rest);
    if (range.low >= 0 && range.high < divisor) return dim_const(0);

    int64_t common = divisor;
    vec_each(term, rest.sum) common = common_divisor(term->coefficient, common);
    if (common > 1) return dim_floordiv(ctx, dim_floordiv(ctx, rest, dim_const(common)), dim_const(divisor / common));

    // (x // a + k) // b is (x + k * a) // (a * b), so a chain of strided layers stays short.
    const Atom *inner = dim_as_atom((Dim){.sum = rest.sum});
    if (inner && inner->kind == ATOM_FLOORDIV && dim_is_static(inner->right) && inner->right.value > 0 &&
        inner->right.value < INT32_MAX && divisor < INT32_MAX)
        return dim_floordiv(ctx, dim_add(ctx, inner->left, dim_const(rest.value * inner->right.value)),
                            dim_const(inner->right.value * divisor));

    if (range.low != INT64_MIN) range.low = floor_div(range.low, divisor);
    if (range.high != INT64_MAX) range.high = floor_div(range.high, divisor);
    return dim_opaque(ctx, ATOM_FLOORDIV, rest, dim_const(divisor), range);
}

Dim dim_floordiv(Context *ctx, Dim a, Dim b) {
    Dim quotient, rest;
    if (dim_is(b, 0)) return b;
    if (dim_is(b, -1)) return dim_mul(ctx, a, b);
    if (!a.sum && !b.sum) return dim_const(floor_div(a.value, b.value));
    if (!b.sum && b.value > 0) {
        quotient = split_off_multiples(ctx, a, b.value, &rest);
        return dim_add(ctx, quotient, divide_rest(ctx, rest, b.value));
    }
    if (dim_divide_exactly(ctx, a, b, &quotient)) return quotient;
    bool is_natural = dim_range(a).low >= 0 && dim_range(b).low >= 0;
    return dim_opaque(ctx, ATOM_FLOORDIV, a, b, is_natural ? (ValueBounds){.low = 0, .high = INT64_MAX} : ANY);
}

Dim dim_mod(Context *ctx, Dim a, Dim b) {
    Dim quotient, rest;
    if (dim_is(b, 0) || dim_is(b, -1)) return dim_const(0);
    if (!a.sum && !b.sum) return dim_const(floor_mod(a.value, b.value));
    if (!b.sum && b.value > 0) {
        split_off_multiples(ctx, a, b.value, &rest);
        ValueBounds range = dim_range(rest);
        if (range.low >= 0 && range.high < b.value) return rest;
        return dim_opaque(ctx, ATOM_MOD, rest, b, (ValueBounds){.low = 0, .high = b.value - 1});
    }
    if (dim_divide_exactly(ctx, a, b, &quotient)) return dim_const(0);
    return dim_opaque(ctx, ATOM_MOD, a, b, dim_range(b).low >= 0 ? (ValueBounds){.low = 0, .high = INT64_MAX} : ANY);
}

static bool provably_at_most(Context *ctx, Dim a, Dim b) {
    if (!a.sum && !b.sum) return a.value <= b.value;
    if (dim_is(b, INT64_MAX) || dim_is(a, INT64_MIN) || dim_range(dim_sub(ctx, b, a)).low >= 0) return true;
    const Atom *least = dim_as_atom(a), *most = dim_as_atom(b);
    if (least && least->kind == ATOM_MIN && (dim_equal(least->left, b) || dim_equal(least->right, b))) return true;
    return most && most->kind == ATOM_MAX && (dim_equal(most->left, a) || dim_equal(most->right, a));
}

// Makes the atom of an operation whose operands may be swapped, with them in a fixed order. A static one goes last.
static Dim symmetric(Context *ctx, AtomKind kind, Dim a, Dim b, ValueBounds range) {
    bool swap = !a.sum || (b.sum && dim_hash(b) < dim_hash(a));
    return dim_opaque(ctx, kind, swap ? b : a, swap ? a : b, range);
}

Dim dim_min(Context *ctx, Dim a, Dim b) {
    if (provably_at_most(ctx, a, b)) return a;
    if (provably_at_most(ctx, b, a)) return b;
    ValueBounds x = dim_range(a), y = dim_range(b);
    return symmetric(ctx, ATOM_MIN, a, b, (ValueBounds){.low = MIN(x.low, y.low), .high = MIN(x.high, y.high)});
}

Dim dim_max(Context *ctx, Dim a, Dim b) {
    if (provably_at_most(ctx, a, b)) return b;
    if (provably_at_most(ctx, b, a)) return a;
    ValueBounds x = dim_range(a), y = dim_range(b);
    return symmetric(ctx, ATOM_MAX, a, b, (ValueBounds){.low = MAX(x.low, y.low), .high = MAX(x.high, y.high)});
}

Dim dim_less(Context *ctx, Dim a, Dim b) {
    if (provably_at_most(ctx, b, a)) return dim_const(0);
    if (provably_at_most(ctx, dim_add(ctx, a, dim_const(1)), b) && !dim_is(b, INT64_MAX)) return dim_const(1);
    return a.sum || b.sum ? dim_opaque(ctx, ATOM_LESS, a, b, TRUTH) : dim_const(1);
}

Dim dim_less_equal(Context *ctx, Dim a, Dim b) {
    Dim greater = dim_less(ctx, b, a);
    return greater.sum ? dim_opaque(ctx, ATOM_LESS_EQUAL, a, b, TRUTH) : dim_const(!greater.value);
}

Dim dim_compare_equal(Context *ctx, Dim a, Dim b) {
    if (dim_equal(a, b)) return dim_const(1);
    if (dim_differs(a, b) || dim_differs(dim_sub(ctx, a, b), dim_const(0))) return dim_const(0);
    return symmetric(ctx, ATOM_EQUAL, a, b, TRUTH);
}

Dim dim_compare_unequal(Context *ctx, Dim a, Dim b) {
    Dim equal = dim_compare_equal(ctx, a, b);
    return equal.sum ? symmetric(ctx, ATOM_UNEQUAL, a, b, TRUTH) : dim_const(!equal.value);
}

bool dim_is_comparison(Dim dim) {
    const Atom *atom = dim_as_atom(dim);
    return atom && atom->kind >= ATOM_LESS;
}

Dim dim_apply(Context *ctx, AtomKind kind, Dim left, Dim right) {
    static Dim (*const operations[])(Context *, Dim, Dim) = {
        [ATOM_FLOORDIV] = dim_floordiv,
        [ATOM_MOD] = dim_mod,
        [ATOM_MIN] = dim_min,
        [ATOM_MAX] = dim_max,
        [ATOM_LESS] = dim_less,
        [ATOM_LESS_EQUAL] = dim_less_equal,
        [ATOM_EQUAL] = dim_compare_equal,
        [ATOM_UNEQUAL] = dim_compare_unequal,
    };
    return operations[kind](ctx, left, right);
}
