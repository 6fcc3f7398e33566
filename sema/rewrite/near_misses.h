// Finds each place where a pattern nearly matches, for `--explain`.
#pragma once

#include "sema/rewrite/match/match.h"

// Tries the pattern at every call of the function, and adds the places where it comes near to the rule's record.
void find_near_misses(Matcher *matcher, const Pattern *pattern, Function *function, RuleRecord *record);
// Adds one place, or keeps the closer miss if the record has that place already.
void near_miss_add(Context *ctx, RuleRecord *record, Span place, Miss miss);
