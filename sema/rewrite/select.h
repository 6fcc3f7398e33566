// Says each call that a target takes in the native operators of its back end, with the rules of PHASE_SELECT.
//
// The graph itself stays as it is, so the table's entries, the CPU's operators and all messages keep to the model's own
// operators. Each call gets a small function beside it instead.
#pragma once

#include "sema/rewrite/lower.h"

typedef struct NativeSelection {
    const Function *function; // computes the call's result with native operators
    Nodes operands;           // the call's operand for each of that function's parameters
    const char *refusal;      // NULL, or why the rules could not make such a function
} NativeSelection;

// Maps each call of a flat function that needs a rule, and has no reason to stay on the CPU, to its NativeSelection.
// Returns false only if a rule is wrong.
bool select_calls(RuleSet *set, const Function *function, NeedsRule *needs_rule, const Map *reasons, Map *selections);
