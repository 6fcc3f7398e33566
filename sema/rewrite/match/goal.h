// What the files of the matcher share. match.c explains how goals, checkpoints and the trail make up its search.
#pragma once

#include "sema/rewrite/match/match.h"

// One step of a match, and the steps that follow it.
typedef struct MatchGoal {
    bool (*step)(Matcher *matcher, const struct MatchGoal *goal);
    Term *term;
    Value found;   // the value of the graph that `term` must match
    Node *holder;  // the node that has `found` as an argument
    Term *written; // the TERM_EITHER that `term` is a spelling of, or NULL
    int number;    // for the step's own use
    const struct MatchGoal *next;
} MatchGoal;

// A state of the search, as the lengths of the matcher's lists.
typedef struct Checkpoint {
    int trail, calls, deferred_types, dims, roots;
} Checkpoint;

// Returns whether the goal and all those after it can be met.
static inline bool solve(Matcher *matcher, const MatchGoal *goal) {
    return !goal || goal->step(matcher, goal);
}

static inline bool is_bound(const Matcher *matcher, const Term *term) {
    return matcher->bound[term->id].kind != VALUE_UNKNOWN;
}

// While the structure is matched, an attempt has come further the more terms it has bound.
static inline int structure_progress(const Matcher *matcher) {
    return MIN(PROGRESS_STRUCTURE + matcher->trail.count, PROGRESS_ATTRIBUTES - 1);
}

// Records why the goal has failed, if that is the closest miss yet, and gives false.
#define FAIL(matcher, goal, ...)                                                                                       \
    MISS(matcher, structure_progress(matcher), (goal)->term->span, found_span(goal), __VA_ARGS__)

// ---- match.c ----

Checkpoint checkpoint(const Matcher *matcher);
// Undoes all that the search has done since the checkpoint.
void backtrack(Matcher *matcher, Checkpoint to);
void bind_term(Matcher *matcher, int id, Value value);
// Counts one more way to try. Reports, and returns false, once there have been too many.
bool may_retry(Matcher *matcher);
// Makes the goal of matching `term` with `found`, to be followed by `next`.
const MatchGoal *term_goal(Matcher *matcher, Term *term, Value found, Node *holder, const MatchGoal *next);
// The step that matches a term of any kind.
bool match_term(Matcher *matcher, const MatchGoal *goal);
// Returns the call that the goal has found, or NULL if it has found something that a pattern may not look into.
Node *open_call(Matcher *matcher, const MatchGoal *goal);
// Returns the index of the first parameter after those that a form's `*xs` takes.
int spread_end(const Form *form, const Call *call);

// ---- The steps for particular terms: lists.c, literals.c, chain.c and outputs.c ----

bool match_list(Matcher *matcher, const MatchGoal *goal);
bool match_literal(Matcher *matcher, const MatchGoal *goal);
bool match_chain(Matcher *matcher, const MatchGoal *goal);
// The step that finds a separate pattern's outputs, of which the anchor is one.
bool match_outputs(Matcher *matcher, const MatchGoal *goal);

// Makes the goal of matching a repeated term with each of `items`.
const MatchGoal *each_item_goal(Matcher *matcher, Term *term, Value items, Node *holder, const MatchGoal *next);
// Matches one more item of a repeated term, for good, and adds to `items` what `*xs` stood for in it.
bool match_repeated(Matcher *matcher, const MatchGoal *goal, List *items);
// Returns the one value that `term` should meet in place of a list of operands, or else `found` as it is.
Value whole_for_list(Matcher *matcher, const Term *term, Value found);
// Whether a value of the pattern's is the one in the graph. A number is the scalar constant that holds it, and a type,
// such as an opaque call's, is any that fits it.
bool values_agree(Value expected, Value found);

// ---- checks.c and replay.c ----

// Checks the types and attributes that were left for later, since `from`.
bool check_deferred(Matcher *matcher, Checkpoint from);
// Whether the call has the `expected` arguments, once those are in normal form.
bool check_arguments(Matcher *matcher, const MatchedCall *met, Value *expected, int progress);
// Returns item `index` of a tuple. A lone value stands for every item, as `strides=2` does.
Value element_or_whole(Value value, int index);
// Returns a matched call's argument for a parameter, with the operands in the pattern's order.
Value matched_argument(const MatchedCall *met, int index);
// Runs the pattern again on what it matched, for its guards and the arguments that it computes.
bool check_guards(Matcher *matcher);

// ---- misses.c ----

// Where the goal's value stands in the model, and what a message calls it.
Span found_span(const MatchGoal *goal);
const char *found_text(Context *ctx, Value found);
