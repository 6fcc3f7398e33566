// Decides where a rule with `optional=True` fires.
#pragma once

#include "sema/rewrite/cost.h"
#include "sema/rewrite/match/index.h"
#include "sema/rewrite/match/match.h"

// The decision at one node.
typedef struct OptionalChoice {
    const Pattern *winner; // This is NULL if the node is best left as it is.
    Cost before, after;    // These are of the match with its neighbours.
} OptionalChoice;

// Prices what each optional rule of `index` would make of `node`, and chooses the cheapest. The graph is left as it
// was, and the matcher's last attempt is lost. A rule that is wrong sets `matcher->has_failed`.
OptionalChoice optional_choose(RuleSet *set, Phase phase, PatternIndex *index, Matcher *matcher, Node *node);
// Adds what the winner has changed to the cost model's `changes`, once it has fired.
void optional_record(const RuleSet *set, const OptionalChoice *choice);

static inline bool rule_is_priced(const RuleSet *set, const Rule *rule) {
    return rule->is_optional && set->cost_model;
}
