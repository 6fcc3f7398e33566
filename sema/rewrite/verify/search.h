// The search for cases on which the sides of one pattern differ.
#pragma once

#include "sema/rewrite/verify/coverage.h"

// Tries `wanted` ordinary cases, and a quarter as many under each stress. Adds those that agreed to `coverage`. A
// counterexample is reported. With RULE_NO_CASE, `closest` gets why the best attempt failed, or NULL.
RuleOutcome search_pattern(Tester *tester, int wanted, Coverage *coverage, const char **closest);
