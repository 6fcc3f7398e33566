// Builds a rule's replacement beside what its pattern has matched.
#pragma once

#include "sema/rewrite/match/match.h"

// Both lists last until the matcher's next attempt.
typedef struct Replacement {
    Nodes results; // one for each root of the match
    Nodes made;    // the new nodes, in order. Nothing else uses them yet
    // The work of matched operators that no new node does. Whoever keeps the replacement gives it to the result.
    const Provenance *eliminated;
    // Each constant that the rule computed, to the call that would have computed it. They are traced for a user's rule.
    // Those calls stand in no graph, and are listed in `folded_calls`.
    Map folds;
    Nodes folded_calls;
} Replacement;

// False if the rule declines, if it would change nothing, or if it is wrong, which is reported and sets
// `matcher->has_failed`. The graph is then as it was.
bool replacement_build(Matcher *matcher, Replacement *replacement);
// The same, with the folds traced for a standard rule too.
bool replacement_build_traced(Matcher *matcher, Replacement *replacement);
// Takes the new nodes out again.
void replacement_discard(const Replacement *replacement);
