// The record of what fired where, and of how close each other rule came.
#pragma once

#include "rewrite/rules.h"

typedef struct Firing {
    const Rule *rule;
    Span span;            // of the replaced node, in the model
    const char *replaced; // "`y` (R.add)"
} Firing;

// The closest match of a pattern, and the one thing that failed.
typedef struct Miss {
    int progress;       // how much had matched by then; 0 while there has been no attempt
    const char *reason; // stands alone: "`axes` is (0, 1), not (1, 0)", or a guard's message
    Span pattern_span;  // the part of the pattern that failed
    Span span;          // what that part met, in the model; no place if nothing there resembles the pattern
    bool is_guard;
} Miss;

// A rule of which a phase has run.
typedef struct RuleRecord {
    const Rule *rule;
    int firings;
    Miss closest; // only for a rule from outside the standard library, and meaningful only if it never fired
} RuleRecord;

// Start with `{0}`.
struct RewriteLog {
    VEC(Firing) firings;       // in order
    VEC(RuleRecord *) records; // in the order of the rules, phase by phase
    Map by_rule;
};

// Reports the log as notes: each firing, then the closest match of each of the user's rules that never fired.
void log_report(Context *ctx, const RewriteLog *log);
