// Tests rules: draws cases that a pattern matches, runs both sides and compares the results.
#pragma once

#include "sema/rewrite/rules.h"

enum { DEFAULT_VERIFY_CASES = 200 };

typedef struct VerifyOptions {
    uint64_t seed;
    int cases; // for each pattern
} VerifyOptions;

// Appends a line for each rule to `summary`. Reports an error, with a small counterexample, for each rule whose sides
// differ, and for each for which no case could be drawn. Returns whether all passed.
bool rules_verify(RuleSet *set, const VerifyOptions *options, Text *summary);
