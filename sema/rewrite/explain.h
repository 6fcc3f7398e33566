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
    const char *help; // how the pattern could take this too, or NULL
} Miss;

// A place in the model where a rule came near to firing.
typedef struct NearMiss {
    Span place; // of the node at which the pattern was tried
    Miss miss;
} NearMiss;

// A rule of which a phase has run.
typedef struct RuleRecord {
    const Rule *rule;
    int firings;
    Miss closest; // only for a rule from outside the standard library, and meaningful only if it never fired
    // Only if the log `is_explained`, and likewise only for the user's rules.
    VEC(NearMiss *) near_misses;
    Map by_place; // the same, by `span_key`
} RuleRecord;

// Start with `{0}`, or with the first two fields set.
struct RewriteLog {
    bool is_explained;         // `log_report` will be called, so near misses are gathered too
    bool shows_standard;       // the report lists what the standard library's rules did, and not only the user's
    VEC(Firing) firings;       // in order
    VEC(RuleRecord *) records; // in the order of the rules, phase by phase
    Map by_rule;

    // What `log_miss` last handed out in an explained log. The next call files it with its rule.
    Miss pending;
    RuleRecord *pending_record;
    Context *ctx;
};

// A place as the key of a map.
static inline const void *span_key(Span span) {
    return hash_key(hash_mix(hash_mix(0, span.start), span.end));
}

struct Matcher;
struct PatternIndex;

void log_firing(Context *ctx, RewriteLog *log, const Rule *rule, const Node *replaced);
// Forgets all but the first `count` firings.
void log_retract(RewriteLog *log, int count);
// Gives each of the index's rules a record, and tries those of the user's that have not fired at every call of
// the function, to find their closest matches.
void log_survey(RewriteLog *log, struct PatternIndex *index, struct Matcher *matcher, Function *function);
// Where to record why the next attempt of a rule fails, or NULL if no one wants to know. It holds until the next call.
Miss *log_miss(RewriteLog *log, const Rule *rule);

// Records as a miss that the matcher's pattern has matched at `node`, for the case that the rule never fires there.
void record_unused_match(struct Matcher *matcher, const Node *node);

// Reports the log as notes. First come the user's rules: each firing, then where they did not fire and why.
void log_report(Context *ctx, RewriteLog *log);
