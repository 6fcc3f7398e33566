// A dimension is a polynomial with integer coefficients over atoms. An atom is a variable, or an operation that is no
// sum or product, such as `n // 2`. Terms and the atoms within them are kept in one fixed order, and like terms are
// merged, so two dimensions that are equal as polynomials have one form and are compared field by field.
//
// To prove that two differ, or that one is the smaller, interval arithmetic bounds each of them, from the fact that no
// variable is negative. That is sound but not complete: what it cannot show counts as unknown.
#include <inttypes.h>
#include <stdlib.h>

#include "sema/ir/dim_terms.h"

// A larger expression becomes a variable of its own, which keeps every operation on dimensions quick.
enum { MAX_DIM_SIZE = 256 };

static int64_t saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    if (!__builtin_add_overflow(a, b, &sum)) return sum;
    return a < 0 ? INT64_MIN : INT64_MAX;
}

static int64_t saturating_mul(int64_t a, int64_t b) {
    int64_t product;
    if (!__builtin_mul_overflow(a, b, &product)) return product;
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

static int compare_atoms(const Atom *a, const Atom *b) {
    if (a->kind != b->kind) return a->kind < b->kind ? -1 : 1;
    if (a->kind == ATOM_VARIABLE) return strcmp(a->name, b->name);
    return (a->hash > b->hash) - (a->hash < b->hash);
}

static int compare_terms(const void *first, const void *second) {
    const DimTerm *a = first, *b = second;
    int order = b->degree - a->degree;
    for (int i = 0; order == 0 && i < a->degree; i++) order = compare_atoms(a->factors[i], b->factors[i]);
    return order;
}

static bool terms_equal(const DimTerms *a, const DimTerms *b) {
    if (a == b) return true;
    if (!a || !b || a->hash != b->hash || a->count != b->count) return false;
    for (int i = 0; i < a->count; i++)
        if (a->items[i].coefficient != b->items[i].coefficient || compare_terms(&a->items[i], &b->items[i]) != 0)
            return false;
    return true;
}

// Sorts and merges `terms` in place. Those of degree 0 make the constant.
static Dim normalise(Context *ctx, DimTerm *terms, int count) {
    qsort(terms, (size_t)count, sizeof *terms, compare_terms);
    Dim dim = {0};
    DimTerms sum = {.items = terms};
    for (int i = 0; i < count;) {
        DimTerm term = terms[i++];
        while (i < count && compare_terms(&term, &terms[i]) == 0)
            term.coefficient = saturating_add(term.coefficient, terms[i++].coefficient);
        if (term.degree == 0) dim.value = term.coefficient;
        if (term.degree == 0 || term.coefficient == 0) continue;
        terms[sum.count++] = term;
        sum.hash = hash_mix(sum.hash, (uint64_t)term.coefficient);
        for (int f = 0; f < term.degree; f++) {
            sum.hash = hash_mix(sum.hash, term.factors[f]->hash);
            sum.size += term.factors[f]->size;
        }
    }
    if (sum.count) dim.sum = COPY_ARRAY(ctx->arena, DimTerms, &sum, 1);
    if (sum.size <= MAX_DIM_SIZE) return dim;
    return dim_var(ctx, intern(ctx, format(ctx->arena, "too_complex_%" PRIx64, dim_hash(dim))));
}

// The constant counts as the last term.
static int term_count(Dim dim) {
    return (dim.sum ? dim.sum->count : 0) + 1;
}

static DimTerm term_at(Dim dim, int index) {
    return dim.sum && index < dim.sum->count ? dim.sum->items[index] : (DimTerm){.coefficient = dim.value};
}

Dim dim_of_term(Context *ctx, DimTerm term) {
    return normalise(ctx, COPY_ARRAY(ctx->arena, DimTerm, &term, 1), 1);
}

Dim dim_of_atom(Context *ctx, const Atom *atom) {
    return dim_of_term(
        ctx, (DimTerm){.coefficient = 1, .degree = 1, .factors = COPY_ARRAY(ctx->arena, const Atom *, &atom, 1)});
}

Dim dim_var(Context *ctx, Name name) {
    Atom atom = {.kind = ATOM_VARIABLE,
                 .name = name,
                 .range = {.low = 0, .high = INT64_MAX},
                 .hash = hash_bytes(1, name, strlen(name)),
                 .size = 1};
    return dim_of_atom(ctx, COPY_ARRAY(ctx->arena, Atom, &atom, 1));
}

Dim dim_opaque(Context *ctx, AtomKind kind, Dim left, Dim right, ValueBounds range) {
    Atom atom = {.kind = kind, .left = left, .right = right, .range = range};
    atom.hash = hash_mix(hash_mix(hash_mix(2, kind), dim_hash(left)), dim_hash(right));
    atom.size = 1 + (left.sum ? left.sum->size : 0) + (right.sum ? right.sum->size : 0);
    return dim_of_atom(ctx, COPY_ARRAY(ctx->arena, Atom, &atom, 1));
}

const Atom *dim_as_atom(Dim dim) {
    if (!dim.sum || dim.value != 0 || dim.sum->count != 1) return NULL;
    const DimTerm *term = &dim.sum->items[0];
    return term->coefficient == 1 && term->degree == 1 ? term->factors[0] : NULL;
}

Name dim_as_var(Dim dim) {
    const Atom *atom = dim_as_atom(dim);
    return atom ? atom->name : NULL;
}

Dim dim_add(Context *ctx, Dim a, Dim b) {
    if (!a.sum || !b.sum) return (Dim){.value = saturating_add(a.value, b.value), .sum = a.sum ? a.sum : b.sum};
    int left = term_count(a), count = left + term_count(b);
    DimTerm *terms = NEW_ARRAY(ctx->arena, DimTerm, count);
    for (int i = 0; i < count; i++) terms[i] = i < left ? term_at(a, i) : term_at(b, i - left);
    return normalise(ctx, terms, count);
}

Dim dim_sub(Context *ctx, Dim a, Dim b) {
    return dim_add(ctx, a, dim_mul(ctx, b, dim_const(-1)));
}

static DimTerm multiply_terms(Context *ctx, DimTerm a, DimTerm b) {
    int64_t coefficient = saturating_mul(a.coefficient, b.coefficient);
    if (a.degree == 0 || b.degree == 0)
        return (DimTerm){
            .coefficient = coefficient, .degree = a.degree + b.degree, .factors = a.degree ? a.factors : b.factors};
    const Atom **factors = NEW_ARRAY(ctx->arena, const Atom *, a.degree + b.degree);
    for (int i = 0, j = 0; i < a.degree || j < b.degree;) {
        bool from_a = j == b.degree || (i < a.degree && compare_atoms(a.factors[i], b.factors[j]) <= 0);
        factors[i + j] = from_a ? a.factors[i] : b.factors[j];
        i += from_a;
        j += !from_a;
    }
    return (DimTerm){.coefficient = coefficient, .degree = a.degree + b.degree, .factors = factors};
}

Dim dim_mul(Context *ctx, Dim a, Dim b) {
    if (!a.sum && !b.sum) return dim_const(saturating_mul(a.value, b.value));
    if (dim_is(a, 1) || dim_is(b, 1)) return a.sum ? a : b;
    int rows = term_count(a), columns = term_count(b);
    DimTerm *terms = NEW_ARRAY(ctx->arena, DimTerm, rows * columns);
    for (int i = 0; i < rows * columns; i++)
        terms[i] = multiply_terms(ctx, term_at(a, i / columns), term_at(b, i % columns));
    return normalise(ctx, terms, rows * columns);
}

Dim dim_product(Context *ctx, const Dim *dims, int count) {
    Dim product = dim_const(1);
    for (int i = 0; i < count; i++) product = dim_mul(ctx, product, dims[i]);
    return product;
}

static bool divide_terms(Context *ctx, DimTerm a, DimTerm b, DimTerm *quotient) {
    if (a.coefficient == INT64_MIN || a.coefficient % b.coefficient != 0) return false;
    const Atom **factors = NEW_ARRAY(ctx->arena, const Atom *, a.degree);
    int kept = 0, cancelled = 0;
    for (int i = 0; i < a.degree; i++) {
        if (cancelled < b.degree && compare_atoms(a.factors[i], b.factors[cancelled]) == 0) cancelled++;
        else factors[kept++] = a.factors[i];
    }
    *quotient = (DimTerm){.coefficient = a.coefficient / b.coefficient, .degree = kept, .factors = factors};
    return cancelled == b.degree;
}

// Long division: each round cancels the leading term of what is left with that of the divisor.
bool dim_divide_exactly(Context *ctx, Dim dim, Dim divisor, Dim *quotient) {
    *quotient = dim_const(0);
    for (int round = 0; round < MAX_DIM_SIZE && !dim_is(dim, 0); round++) {
        DimTerm leading;
        if (!divide_terms(ctx, term_at(dim, 0), term_at(divisor, 0), &leading)) return false;
        Dim part = dim_of_term(ctx, leading);
        *quotient = dim_add(ctx, *quotient, part);
        dim = dim_sub(ctx, dim, dim_mul(ctx, part, divisor));
    }
    return dim_is(dim, 0);
}

static bool is_unbounded(int64_t end) {
    return end == INT64_MIN || end == INT64_MAX;
}

static ValueBounds multiply_ranges(ValueBounds a, ValueBounds b) {
    int64_t corners[] = {a.low, b.low, a.low, b.high, a.high, b.low, a.high, b.high};
    ValueBounds range = {.low = INT64_MAX, .high = INT64_MIN};
    for (size_t i = 0; i < COUNT_OF(corners); i += 2) {
        int64_t x = corners[i], y = corners[i + 1], product = saturating_mul(x, y);
        if (product < 0 && (is_unbounded(x) || is_unbounded(y))) product = INT64_MIN;
        range = (ValueBounds){.low = MIN(range.low, product), .high = MAX(range.high, product)};
    }
    return range;
}

ValueBounds dim_range(Dim dim) {
    ValueBounds total = {.low = dim.value, .high = dim.value};
    for (int i = 0; i + 1 < term_count(dim); i++) {
        DimTerm term = term_at(dim, i);
        ValueBounds part = {.low = term.coefficient, .high = term.coefficient};
        for (int f = 0; f < term.degree; f++) part = multiply_ranges(part, term.factors[f]->range);
        total.low = MIN(total.low, part.low) == INT64_MIN ? INT64_MIN : saturating_add(total.low, part.low);
        total.high = MAX(total.high, part.high) == INT64_MAX ? INT64_MAX : saturating_add(total.high, part.high);
    }
    return total;
}

bool dim_equal(Dim a, Dim b) {
    return a.value == b.value && terms_equal(a.sum, b.sum);
}

bool dim_differs(Dim a, Dim b) {
    if (terms_equal(a.sum, b.sum)) return a.value != b.value;
    ValueBounds x = dim_range(a), y = dim_range(b);
    return x.high < y.low || y.high < x.low;
}

uint64_t dim_hash(Dim dim) {
    return hash_mix(dim.sum ? dim.sum->hash : 0, (uint64_t)dim.value);
}

const Dim *dim_lookup(const DimBindings *bindings, Name variable) {
    if (!bindings) return NULL;
    vec_each(binding, bindings)
        if (binding->variable == variable) return &binding->value;
    return NULL;
}

static Dim substitute_atom(Context *ctx, const Atom *atom, const DimBindings *bindings) {
    if (atom->kind != ATOM_VARIABLE)
        return dim_apply(ctx, atom->kind, dim_substitute(ctx, atom->left, bindings),
                         dim_substitute(ctx, atom->right, bindings));
    const Dim *value = dim_lookup(bindings, atom->name);
    return value ? *value : dim_of_atom(ctx, atom);
}

Dim dim_substitute(Context *ctx, Dim dim, const DimBindings *bindings) {
    if (!dim.sum || !bindings || bindings->count == 0) return dim;
    Dim total = dim_const(dim.value);
    vec_each(term, dim.sum) {
        Dim product = dim_const(term->coefficient);
        for (int f = 0; f < term->degree; f++)
            product = dim_mul(ctx, product, substitute_atom(ctx, term->factors[f], bindings));
        total = dim_add(ctx, total, product);
    }
    return total;
}

bool names_contain(const Names *names, Name name) {
    vec_each(item, names)
        if (*item == name) return true;
    return false;
}

void dim_collect_vars(Arena *arena, Dim dim, Names *names) {
    if (!dim.sum) return;
    vec_each(term, dim.sum)
        for (int f = 0; f < term->degree; f++) {
            const Atom *atom = term->factors[f];
            if (atom->name && !names_contain(names, atom->name)) vec_push(arena, names, atom->name);
            dim_collect_vars(arena, atom->left, names);
            dim_collect_vars(arena, atom->right, names);
        }
}
