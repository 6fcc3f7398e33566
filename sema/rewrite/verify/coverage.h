// What the cases of a rule have covered, so that its verdict can say what was proved and what was never drawn.
#pragma once

#include "sema/rewrite/verify/trial.h"

// Start with `{0}`.
typedef struct Coverage {
    int cases;
    int stressed[STRESS_COUNT]; // how many agreed under each stress
    unsigned offered;           // a bit for each stress that had a place to act
    int64_t longest_axis;
    int highest_rank;
    unsigned storages; // a bit for each Scalar that was drawn

    Map drawn_ops;   // in the cases of the pattern in hand
    Ops undrawn_ops; // that a pattern names and that none of its cases has had

    int exhausted_cases;   // those in which every input was tried
    int64_t proved_inputs; // over the patterns so far
    bool has_unproved_pattern;
    // Of the pattern in hand, for the cases in which each wildcard is an input of its own.
    int64_t plain_inputs;
    uint64_t plain_hash;
    bool plain_cases_vary;
} Coverage;

// For a case that agreed.
void coverage_add(Coverage *coverage, const Tester *tester, const Genome *genome, const CaseTrial *trial);
void coverage_finish_pattern(Coverage *coverage, const Tester *tester);
// Appends "proved for all 256 inputs", or "550 cases".
void coverage_print_cases(const Coverage *coverage, Text *out);
// Appends "; never drawn were ...", unless the rule is proved.
void coverage_print_gaps(const Coverage *coverage, Text *out);
