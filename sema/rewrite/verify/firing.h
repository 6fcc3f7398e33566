// Checks one firing of a user's rule, on the shapes, types and constants of its match.
#pragma once

#include "sema/rewrite/replace.h"

// Call it before the replacement takes the place of the match. Returns NULL if the firing may go ahead, and otherwise
// an error that has not been reported: the caller does that with `firing_report`, if it would have kept the firing.
Diagnostic *firing_check(RuleSet *set, const Matcher *matcher, const Replacement *replacement);
void firing_report(Context *ctx, Diagnostic *fault);
