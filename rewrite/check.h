// Finds what is wrong with rules and offload tables before they run.
#pragma once

#include "rewrite/rules.h"

// Checks the rewriters and targets that a unit itself defines: names, types on both sides, and rules or entries that
// another wholly hides. Returns false if it has reported an error.
bool rules_check(Loader *loader, const Unit *unit);
