// The record of what fired where, and of how close each other rule came.
#pragma once

#include "sema/rewrite/rules.h"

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

struct Matcher;
struct PatternIndex;

void log_firing(Context *ctx, RewriteLog *log, const Rule *rule, const Node *replaced);
// Forgets all but the first `count` firings.
void log_retract(RewriteLog *log, int count);
// Gives each of the index's rules a record, and tries those of the user's that have not fired at every call of
// the function, to find their closest matches.
void log_survey(RewriteLog *log, struct PatternIndex *index, struct Matcher *matcher, Function *function);
// Where the closest match of a rule is kept, or NULL if none is wanted.
Miss *log_miss(RewriteLog *log, const Rule *rule);

// Reports the log as notes: each firing, then the closest match of each of the user's rules that never fired.
void log_report(Context *ctx, const RewriteLog *log);
