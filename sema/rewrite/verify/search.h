// The search for cases on which the sides of one pattern differ.
#pragma once

#include "sema/rewrite/verify/coverage.h"

typedef enum SearchOutcome {
    SEARCH_PASSED,
    SEARCH_REFUTED, // the counterexample has been reported
    SEARCH_NO_CASE,
} SearchOutcome;

// Tries `wanted` ordinary cases, and a quarter as many under each stress. Adds those that agreed to `coverage`. With
// SEARCH_NO_CASE, `closest` gets why the best attempt failed, or NULL.
SearchOutcome search_pattern(Tester *tester, int wanted, Coverage *coverage, const char **closest);
