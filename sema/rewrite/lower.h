// Lowers, all or nothing, each operator that a target's table refuses.
#pragma once

#include "sema/rewrite/target.h"

// Whether a call is none of a back end's native operators.
typedef bool NeedsRule(const Node *node);

// Start with `{0}`, or with one of the two functions.
typedef struct Lowering {
    // If set: whether `producer`, which stays on the CPU, would take in its one user at no cost, as a TFLite
    // convolution does a clip. Such a user is left as the source has it.
    bool (*cpu_absorbs)(const Node *producer, const Node *user);
    bool names_rules; // A reason then also gives the trail of rules that led to it.
    // If set, it takes the place of the table, and the rules are those of PHASE_SELECT. A call that has a reason
    // already is left alone.
    NeedsRule *needs_rule;
    // Node* to text, for each operator that stays on the CPU: why the attempt that got furthest failed.
    Map reasons;
} Lowering;

// Runs PHASE_LOWER on a flat function, for `set->target`. Returns false only if a rule is wrong.
bool lower_function(RuleSet *set, Function *function, Lowering *lowering);
