// Turns one genome into a verdict: draws its case, matches the pattern, builds the replacement and compares the two.
#pragma once

#include "sema/rewrite/verify/draw/draw.h"
#include "sema/rewrite/verify/judge/compare.h"
#include "sema/rewrite/verify/verify.h"

// A trial whose case was well typed has come at least this far.
enum { PROGRESS_DRAWN = 1 << 12 };

// What is needed to try one pattern of a rule.
typedef struct Tester {
    Context *ctx;
    const VerifyOptions *options;
    const Rule *rule;
    const Pattern *pattern;
    Arena *arena; // of the trial in hand
    ArenaMark empty;
    Matcher matcher;
    Literals literals;
    Random random;
    int64_t most_elements, largest_attribute; // of what is drawn
    double most_work;                         // a case whose sides would take more is not run

    Map exhausted;              // the hashes of the exhaustions that have agreed
    int64_t exhausted_elements; // how many combinations those had in all, weighted by their cost

    // The first error that the rule's code has run into on a rare type, or NULL.
    const Diagnostic *rare_error;
    const char *rare_error_types; // of that case's tensors
} Tester;

// What came of one genome.
typedef struct CaseTrial {
    Judgement judgement;
    int progress;      // towards a case
    Diagnostic *error; // that the rule's own code ran into
    Case drawn;
    Choices choices;
    StressSites sites;
    UnfilledInputs unfilled;

    // Once the replacement has been built.
    Sides sides;
    const Value *inputs;      // of the sides
    int64_t exhausted_inputs; // how many there were, if every input was tried; otherwise 0
    uint64_t exhaustion_hash;
} CaseTrial;

// The result lasts until the next trial.
CaseTrial try_genome(Tester *tester, const Genome *genome);
// Roughly how many elements the trial has read.
int64_t trial_work(const CaseTrial *trial);
// Makes a genome whose sides differ as simple as it can be, and reports its case as an error.
void report_counterexample(Tester *tester, Genome *genome);
