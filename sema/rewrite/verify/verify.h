// Tests rules: draws cases that a pattern matches, runs both sides and compares the results.
#pragma once

#include "sema/rewrite/rules.h"

enum { DEFAULT_VERIFY_CASES = 200 };

typedef struct VerifyOptions {
    uint64_t seed;
    int cases; // for each pattern
} VerifyOptions;

typedef enum RuleOutcome {
    RULE_PASSED,
    RULE_REFUTED, // by a counterexample or by one of its own examples
    RULE_NO_CASE, // none could be drawn and run
} RuleOutcome;

// Appends the rule's verdict, such as "ok, 750 cases", to `verdict`. Reports an error unless it passed.
// `set` gives the loader and the target, and need not hold the rule.
RuleOutcome rule_verify(const RuleSet *set, Rule *rule, const VerifyOptions *options, Text *verdict);

// Does so for each rule of the set, with a line for each in `summary`. Returns whether all passed.
bool rules_verify(RuleSet *set, const VerifyOptions *options, Text *summary);
