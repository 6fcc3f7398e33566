// Applies rules until none matches. Each function here reports and returns false if a rule is wrong or if the rules
// would never stop. The graph is well typed even then.
#pragma once

#include "sema/rewrite/rules.h"

// In PHASE_FUSE a rewrite is kept only if the table of `set->target` accepts all that it made.
bool rewrite_function(RuleSet *set, Phase phase, Function *function);
// Rewrites every function, and adopts the subroutines that replacements call.
bool rewrite_module(RuleSet *set, Phase phase, Module *module);
