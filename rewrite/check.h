// Finds what is wrong with rules and offload tables before they run.
#pragma once

#include "rewrite/rules.h"

// Checks the rewriters and targets that a unit itself defines: names, types on both sides, and rules or entries that
// another wholly hides. Returns false if it has reported an error.
bool rules_check(Loader *loader, const Unit *unit);

// Its parts, for rules that are about to run. These check the rules of `unit`, or with NULL all but the standard
// library's. A hidden rule leaves the result well defined, so it need only be a warning there.
bool rules_check_types(RuleSet *set, const Unit *unit);
void rules_find_hidden(RuleSet *set, Severity severity);
bool target_check(Target *target);
