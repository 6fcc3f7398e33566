// Matches a pattern at a node: its structure first, with backtracking, then dimensions, attributes and guards.
#pragma once

#include "sema/rewrite/explain.h"
#include "sema/rewrite/match/pattern.h"
#include "sema/rewrite/places.h"

// A node that a part of the pattern has matched: a call, or the tuple behind a list.
typedef struct MatchedCall {
    Term *term;
    Node *node;
    // What the pattern's code made, where that is this node. NULL for a node within a shorthand or a regrouped sum.
    const Term *written;
    bool is_swapped; // its first two operands
} MatchedCall;

// A type that uses the pattern's dimensions, and so can be judged only when all are known.
typedef struct DeferredType {
    const Term *term;
    const Type *found;
    Span span;
} DeferredType;

// What a term was bound to before a change, for backtracking.
typedef struct TrailEntry {
    int id;
    Value value;
} TrailEntry;

typedef struct Matcher {
    Loader *loader;
    Context *ctx;
    Arena *scratch; // each attempt starts it afresh
    ArenaMark empty;
    Class *target;    // or NULL
    Places *places;   // if NULL, there are no regions, and a tuple is found only where it is written out
    bool looks_ahead; // whether separate outputs are sought after the node too
    Miss *miss;       // if set, keeps the closest failure
    Value *computed;  // if set, gets by term each argument that the pattern computes
    bool has_failed;  // a guard was wrong, which has been reported

    // The attempt. After a success, these hold until the next.
    const Pattern *pattern;
    Node *anchor;
    Nodes roots;            // what the match computes: one node, unless the pattern is separate
    Node *position;         // where a replacement goes
    VEC(MatchedCall) calls; // outer ones first
    Value *captures;        // one for each of the pattern's parameters
    DimBindings dims;
    int64_t steps; // that the evaluator has taken for guards and the replacement

    Value *bound; // by term, and last the whole of `*xs`; unknown until met
    VEC(TrailEntry) trail;
    VEC(DeferredType) deferred_types;
    int retries;
} Matcher;

// How far an attempt came. Within a stage, more has matched the higher it is.
enum {
    PROGRESS_STRUCTURE = 3,
    PROGRESS_ATTRIBUTES = 1 << 20,
    PROGRESS_COMPUTED = (2 << 20) - 1,
    PROGRESS_GUARDS = 2 << 20,
    PROGRESS_REPLACEMENT = 4 << 20
};

Matcher matcher_new(Loader *loader, Class *target);
void matcher_destroy(Matcher *matcher);
// Returns whether the pattern matches with its root, or one of its outputs, at `node`. The matcher then holds the
// match.
bool match_pattern(Matcher *matcher, const Pattern *pattern, Node *node);

// Runs a pattern or a replacement for this attempt. If that reads the uses of a node, the match is tried again when
// they change.
Value run_side(Matcher *matcher, Eval *eval, Closure *side, const Value *values, const DimBindings *dims);

// Records a failure in `matcher->miss` if it is the closest yet. The message is not worked out otherwise.
#define MISS(matcher, how_far, pattern_span, span, ...)                                                                \
    ((matcher)->miss && (how_far) > (matcher)->miss->progress                                                          \
         ? record_miss((matcher), (how_far), (pattern_span), (span), __VA_ARGS__)                                      \
         : false)
// Returns false.
bool record_miss(Matcher *matcher, int progress, Span pattern_span, Span span, const char *format, ...)
    PRINTF_LIKE(5, 6);
// Records why a guard or a replacement declined. Returns false.
bool record_refusal(Matcher *matcher, int progress, const Refusal *refusal);
