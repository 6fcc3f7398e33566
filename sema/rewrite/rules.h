// Sets of rewrite rules: the @R.rewriter classes of some files, in the order in which they are tried.
#pragma once

#include "sema/eval/eval.h"

typedef struct CostModel CostModel;
typedef struct Pattern Pattern;
typedef struct RewriteLog RewriteLog;
typedef struct Target Target;

// When a rule runs in a compilation.
typedef enum Phase {
    PHASE_MODEL,    // no phase given: on the model as written
    PHASE_QUANTISE, // dequantize, operator, quantize into quantised operators
    PHASE_SIMPLIFY,
    PHASE_LOWER,
    PHASE_FUSE,
    PHASE_SELECT, // what the target takes, into its back end's native operators
    PHASE_ANY,    // no rule has it: it selects them all, as `npus rewrite` does
} Phase;

typedef VEC(Pattern *) Patterns;

typedef struct Rule {
    Class *definition;
    Phase phase;
    double inexact;     // how far it may move a result, in steps of an integer type or relative to a float; else 0
    bool changes_model; // it means to change results, so they are not compared
    bool is_optional;   // it fires only where it makes the compiled model better
    bool is_disabled;

    // Filled by `rule_build`.
    Closure *replacement;
    Patterns patterns;     // the alternatives, in order
    bool has_alternatives; // its parameters then pair up by name, and not by position
    bool is_built, has_failed;
} Rule;

// Start with `{.loader = loader}`.
typedef struct RuleSet {
    Loader *loader;
    VEC(Rule *) rules;
    Target *target;  // or NULL: what `R.this_target()` gives, and whose table `lower` and `fuse` obey
    RewriteLog *log; // or NULL: gathers what fired where
    // This decides where optional rules fire. Without it they fire wherever they match, which suits testing them.
    CostModel *cost_model;
    // Unless this is set, each firing of a rule from outside the standard library is run and compared first.
    bool skips_checks;
    // How many firings so far may have moved a result by more than rounding: see `rule_may_move_results`.
    int64_t moving_firings;

    Map by_definition;
    Map checked_firings; // by the hash of what was compared
    struct PatternIndex *indexes[PHASE_ANY + 1];
} RuleSet;

// As `phase=` and `--dump-after` spell it.
const char *phase_name(Phase phase);

// Appends the rules that a unit defines or imports, less those that the set has already. Only their decorators are
// read: a pattern is traced when its phase first runs.
bool rules_add(RuleSet *set, const Unit *unit);
// Turns off every rule of that name. Reports if there is none.
bool rules_disable(RuleSet *set, const char *name);
// Gives a new set, with no log, that has the same rules but for one. NULL leaves out all the user's optional rules.
RuleSet rules_without(const RuleSet *set, const Rule *left_out);
// Turns off the standard library's rules of a phase.
void rules_disable_standard(RuleSet *set, Phase phase);

// The patterns of the rules that run in a phase. NULL if one of those is wrong, which is reported.
struct PatternIndex *rules_index(RuleSet *set, Phase phase);
// The class of `set->target`, or NULL.
Class *rules_target(const RuleSet *set);

// Reads a class's decorator. Reports and returns NULL if that is wrong.
Rule *rule_new(Context *ctx, Class *definition);
// Traces the rule's patterns and pairs them with its replacement, once. Reports what is wrong with them.
bool rule_build(Loader *loader, Class *target, Rule *rule);
// Whether it is inexact or changes the model, or is one of ours that turn float operators into quantised ones.
bool rule_may_move_results(const Rule *rule);
bool rule_runs_in(const Rule *rule, Phase phase);
// Which parameter of the pattern gives the replacement's parameter `param` its value; -1 if none does.
int rule_capture_index(const Rule *rule, const Pattern *pattern, int param);
// -1 if the function has no parameter of that name.
int closure_param_index(const Closure *closure, Name name);
