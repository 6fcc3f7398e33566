// Patterns. The function that states one is run once on placeholders, which leaves a graph of terms.
#pragma once

#include "sema/rewrite/rules.h"

typedef struct Term Term;
typedef VEC(Term *) Terms;

typedef enum TermKind {
    // The pattern's parameters.
    TERM_VALUE, // a value of the graph, of `type` if that is set
    TERM_ATTR,  // R.Attr
    TERM_ATTRS, // R.Attrs, or `**rest`
    TERM_OP,    // R.Op

    TERM_CALL,
    TERM_LIST,     // `items`, against a tuple of attributes or of operands
    TERM_CAST,     // items[0], limited to `type`
    TERM_EITHER,   // one computation in two spellings: items[0] as it is written, or items[1] as it expands or regroups
    TERM_CHOICE,   // `a or b`: the first of `items` that matches. They may compute different things
    TERM_CHAIN,    // `items` combined by ops[0] in any order and grouping. It stands only as items[1] of TERM_EITHER
    TERM_LITERAL,  // `value`, or any number within `tolerance` of it
    TERM_ANY,      // `...`
    TERM_COMPUTED, // depends on the match, so it is compared when the pattern is run again for its guards
} TermKind;

// `*xs` is traced as two placeholders. Wherever a term made of the first is followed by one made of the second, the
// pair came of a loop or a star over `xs`. The first alone is then kept, and stands for any number of items.
typedef enum Repeat { REPEAT_NONE, REPEAT_ITEM, REPEAT_SECOND } Repeat;

typedef struct TermArgument {
    Name keyword; // NULL if positional
    Term *term;
    bool is_spread; // has a star
} TermArgument;

typedef VEC(TermArgument) TermArguments;

// A call's arguments, paired with the parameters of one operator.
typedef struct Form {
    const Op *op;
    const Signature *signature;
    Term **args;          // by parameter; NULL where the call names nothing
    TermArguments extras; // keywords for the operator's own `**attrs`
    Term *spread;         // `*xs` among the positional arguments, or NULL
    int spread_start;     // the first parameter that it takes
    Term *rest;           // takes what is left, or NULL: that must then have its default
    const char *misfit;   // why the arguments do not suit this operator, or NULL
} Form;

struct Term {
    TermKind kind;
    int id; // its place among the pattern's terms
    Span span;
    Repeat repeat;
    bool is_inner;     // of a call that only a shorthand or a sum has made, and the pattern's code never saw
    bool is_in_choice; // it is within an alternative, so a match may do without it
    bool has_dims;     // its type or value uses the pattern's dimensions
    Name name;         // of a parameter
    const Type *type;
    Value value;
    double tolerance; // relative; 0 for an exact match
    Terms items;

    Ops ops;      // of a call or R.Op; empty for any operator
    Term *callee; // the R.Op that a call is of, or NULL
    TermArguments arguments;
    Form *first_form; // most calls are of one operator, and need no map
    Map other_forms;  // by operator, as they are asked for
};

struct Pattern {
    Closure *definition;
    void *owner; // the Rule or Entry
    Terms terms; // the parameters come first, and each term comes after those within it
    Term *result;
    Term *spread;     // the parameter `*xs`, or NULL
    Names dims;       // that its types define
    int depth;        // of calls within calls
    bool must_replay; // whether it may have guards, or computed arguments
    bool has_choices; // whether it has a TERM_CHOICE
    bool is_separate; // the items of `result` match separate bindings, and not a tuple
    // For a separate pattern.
    int *output_kinds; // by output. Those of one kind are taken in the order of the graph
    Ops inner_ops;     // of the calls within its outputs; NULL stands for any
};

// Reports and returns NULL if the function is not a pattern. `target` may be NULL.
Pattern *pattern_trace(Loader *loader, Class *target, Closure *definition, void *owner);
// Returns the variant of a pattern of several calls that finds them as separate bindings, or NULL for any other
// pattern.
Pattern *pattern_separate(Context *ctx, const Pattern *pattern);
// Whether a call of `op` can be what the pattern computes, or one of its separate outputs.
bool pattern_has_root(const Pattern *pattern, const Op *op);
// An evaluator for a pattern or a replacement.
Eval rule_eval(Loader *loader, Class *target, Arena *arena);

const Form *term_form(Context *ctx, Term *call, const Op *op);
// Pairs written arguments with the parameters of `op`. Returns where each went, or -1, in `places`.
void place_arguments(const Signature *signature, const Argument *arguments, int count, int *places);
bool term_accepts_op(const Term *call, const Op *op);
// Whether a call of `op` can be what the term computes.
bool term_has_root(Term *term, const Op *op);
// How many of the calls among a call's arguments have their operator among the operands of `node`.
int count_alike_operands(const Term *call, const Node *node);
// The term within any casts.
Term *term_uncast(Term *term);
// The call that a cast or a shorthand is written as. Of a choice, that of its first alternative.
Term *term_call(Term *term);
// "R.add", or "R.add or R.subtract".
const char *term_ops_text(Context *ctx, const Term *call);

static inline bool term_is_parameter(const Term *term) {
    return term->kind <= TERM_OP;
}

static inline bool param_takes_several(const OpParam *param) {
    return param->kind == PARAM_TENSORS || param->kind == PARAM_OPERANDS;
}

static inline bool param_is_operand(const OpParam *param) {
    return param->kind <= PARAM_OPERANDS;
}
