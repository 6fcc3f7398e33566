// How two patterns relate: whether one takes every match of another, or whether they may share one.
#pragma once

#include "sema/rewrite/match/pattern.h"

// Whether `general` provably matches wherever `specific` does, guards included.
bool pattern_covers(Context *ctx, Arena *scratch, const Pattern *general, const Pattern *specific);
// Whether one call may match both, guards aside.
bool patterns_overlap(Context *ctx, const Pattern *a, const Pattern *b);
// Whether running the function may end in a failed assert, its own or that of a function that it calls.
bool closure_may_decline(const Closure *closure);
