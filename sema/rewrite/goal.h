// What the parts of the matcher share. It works through a list of goals, each of which does its step and then
// solves the rest, so a late failure goes back to the last choice.
#pragma once

#include "sema/rewrite/match/match.h"

typedef struct MatchGoal {
    bool (*step)(Matcher *matcher, const struct MatchGoal *goal);
    Term *term;
    Value found;
    Node *holder;  // the node that has `found` as an argument
    Term *written; // the TERM_EITHER that `term` is a spelling of, or NULL
    int number;    // for the step's own use
    const struct MatchGoal *next;
} MatchGoal;

// A state to go back to.
typedef struct Checkpoint {
    int trail, calls, limits, dims, roots;
} Checkpoint;

static inline bool solve(Matcher *matcher, const MatchGoal *goal) {
    return !goal || goal->step(matcher, goal);
}

static inline bool is_bound(const Matcher *matcher, const Term *term) {
    return matcher->bound[term->id].kind != VALUE_UNKNOWN;
}

static inline int structure_progress(const Matcher *matcher) {
    return MIN(PROGRESS_STRUCTURE + matcher->trail.count, PROGRESS_ATTRIBUTES - 1);
}

Checkpoint checkpoint(const Matcher *matcher);
void go_back(Matcher *matcher, Checkpoint to);
void bind_term(Matcher *matcher, int id, Value value);
// Counts one more way to try. Reports, and returns false, once there have been too many.
bool may_retry(Matcher *matcher);
// The step that matches `term` with `found`.
bool match_term(Matcher *matcher, const MatchGoal *goal);
// Matches one more item of a repeated term, for good, and adds to `items` what `*xs` stood for in it.
bool match_repeated(Matcher *matcher, const MatchGoal *goal, List *items);

// Where the operands that a form's `*xs` takes end, as an index of a parameter.
int spread_end(const Form *form, const Call *call);

// The call that `goal` has found, if a pattern may look into it. Otherwise NULL.
Node *open_call(Matcher *matcher, const MatchGoal *goal);
// The step that matches a sum or a product in any grouping.
bool match_chain(Matcher *matcher, const MatchGoal *goal);
// Whether what the goal has found is the number of its TERM_LITERAL.
bool number_matches(Matcher *matcher, const MatchGoal *goal);
// The step that finds a separate pattern's outputs, of which the anchor is one.
bool match_outputs(Matcher *matcher, const MatchGoal *goal);

// Whether a value of the pattern's is the one in the graph. A number is the scalar constant that holds it, and a type,
// such as an opaque call's, is any that fits it.
bool values_agree(Value expected, Value found);
// Checks the types and attributes that were left for later, since `from`.
bool check_deferred(Matcher *matcher, Checkpoint from);
// Whether the call has the `expected` arguments, once those are in normal form.
bool check_arguments(Matcher *matcher, const Met *met, Value *expected, int progress);
// Item `index` of a tuple. A lone value stands for every item, as `strides=2` does.
Value element_or_whole(Value value, int index);
// The argument of a matched call for a parameter, as the pattern sees it.
Value met_argument(const Met *met, int index);
// Runs the pattern again on what it matched, for its guards and the arguments that it computes.
bool check_guards(Matcher *matcher);
