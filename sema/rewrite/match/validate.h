// Checks a pattern as it is traced. Both functions report what is wrong, and then return false.
#pragma once

#include "sema/rewrite/match/pattern.h"

// Checks that the call's arguments suit its operator.
bool traced_call_is_valid(Context *ctx, Term *call);
// Works out the pattern's depth, and checks that it computes something and gives each parameter and dimension a value.
bool pattern_finish(Context *ctx, Pattern *pattern);
