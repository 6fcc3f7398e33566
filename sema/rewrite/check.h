// Finds what is wrong with rules and offload tables before they run. Each function returns false if it has reported
// an error.
#pragma once

#include "sema/rewrite/rules.h"

// Checks the offload tables that a unit itself defines: their patterns, and entries that shadow or overlap others.
bool targets_check(Loader *loader, const Unit *unit);
// Checks the rules that a unit itself defines: names, types on both sides, and rules that an earlier one wholly hides.
bool rules_check(Loader *loader, const Unit *unit);
// Likewise for all the rules of a set but the standard library's. A hidden rule leaves the result well defined, so
// here it is only a warning.
bool rules_check_before_running(RuleSet *set);
