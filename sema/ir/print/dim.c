// Dimensions as Python text.
#include <inttypes.h>

#include "sema/ir/dim_terms.h"

// How tightly a piece of text holds together.
typedef enum Precedence { LOGICAL, COMPARISON, SUM, PRODUCT, PRIMARY } Precedence;

static const struct {
    const char *spelling;
    Precedence precedence;
} ATOMS[] = {
    [ATOM_VARIABLE] = {"", PRIMARY},
    [ATOM_FLOORDIV] = {" // ", PRODUCT},
    [ATOM_MOD] = {" % ", PRODUCT},
    [ATOM_MIN] = {"T.min(", PRIMARY},
    [ATOM_MAX] = {"T.max(", PRIMARY},
    [ATOM_LESS] = {" < ", COMPARISON},
    [ATOM_LESS_EQUAL] = {" <= ", COMPARISON},
    [ATOM_EQUAL] = {" == ", COMPARISON},
    [ATOM_UNEQUAL] = {" != ", COMPARISON},
};

static void print_dim(Text *out, Dim dim, Precedence needed);

// `a and b` is kept as `T.min(a, b) != 0`, and `a or b` likewise. Gives that minimum or maximum, or NULL.
static const Atom *joined_truths(const Atom *atom) {
    const Atom *pair = atom->kind == ATOM_UNEQUAL && dim_is(atom->right, 0) ? dim_as_atom(atom->left) : NULL;
    bool is_extreme = pair && (pair->kind == ATOM_MIN || pair->kind == ATOM_MAX);
    return is_extreme && dim_is_comparison(pair->left) && dim_is_comparison(pair->right) ? pair : NULL;
}

static void print_atom(Text *out, const Atom *atom, Precedence needed) {
    const Atom *truths = joined_truths(atom);
    bool is_negation = atom->kind == ATOM_EQUAL && dim_is(atom->right, 0) && dim_is_comparison(atom->left);
    Precedence own = truths || is_negation ? LOGICAL : ATOMS[atom->kind].precedence;
    if (own < needed) text_append(out, "(");
    if (atom->kind == ATOM_VARIABLE) {
        text_append(out, atom->name);
    } else if (is_negation) {
        text_append(out, "not ");
        print_dim(out, atom->left, COMPARISON);
    } else if (truths) {
        print_dim(out, truths->left, COMPARISON);
        text_append(out, truths->kind == ATOM_MIN ? " and " : " or ");
        print_dim(out, truths->right, COMPARISON);
    } else if (own == PRIMARY) {
        text_append(out, ATOMS[atom->kind].spelling);
        print_dim(out, atom->left, COMPARISON);
        text_append(out, ", ");
        print_dim(out, atom->right, COMPARISON);
        text_append(out, ")");
    } else {
        print_dim(out, atom->left, MAX(own, SUM));
        text_append(out, ATOMS[atom->kind].spelling);
        print_dim(out, atom->right, own + 1);
    }
    if (own < needed) text_append(out, ")");
}

static void print_term(Text *out, DimTerm term, bool is_first) {
    bool subtracts = !is_first && term.coefficient < 0 && term.coefficient != INT64_MIN;
    if (!is_first) text_append(out, subtracts ? " - " : " + ");
    int64_t coefficient = subtracts ? -term.coefficient : term.coefficient;
    for (int f = 0; f < term.degree; f++) {
        if (f > 0) text_append(out, " * ");
        print_atom(out, term.factors[f], f == 0 ? PRODUCT : PRIMARY);
    }
    if (term.degree == 0 || coefficient != 1) text_printf(out, "%s%" PRId64, term.degree ? " * " : "", coefficient);
}

// What is added comes before what is subtracted.
static void print_sum(Text *out, Dim dim) {
    int printed = 0;
    DimTerm constant = {.coefficient = dim.value};
    vec_each(term, dim.sum)
        if (term->coefficient > 0) print_term(out, *term, printed++ == 0);
    if (dim.value > 0) print_term(out, constant, printed++ == 0);
    vec_each(term, dim.sum)
        if (term->coefficient < 0) print_term(out, *term, printed++ == 0);
    if (dim.value < 0) print_term(out, constant, false);
}

static void print_dim(Text *out, Dim dim, Precedence needed) {
    if (!dim.sum) {
        text_printf(out, "%" PRId64, dim.value);
    } else if (dim_as_atom(dim)) {
        print_atom(out, dim_as_atom(dim), needed);
    } else {
        Precedence own = dim.sum->count > 1 || dim.value != 0 ? SUM : PRODUCT;
        if (own < needed) text_append(out, "(");
        print_sum(out, dim);
        if (own < needed) text_append(out, ")");
    }
}

void dim_print(Text *out, Dim dim) {
    print_dim(out, dim, LOGICAL);
}

const char *dim_text(Context *ctx, Dim dim) {
    Text text = {.arena = ctx->arena};
    dim_print(&text, dim);
    return text_string(&text);
}
