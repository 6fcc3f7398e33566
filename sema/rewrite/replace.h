// Builds a rule's replacement beside what its pattern has matched.
#pragma once

#include "sema/rewrite/match/match.h"

// Both lists last until the matcher's next attempt.
typedef struct Replacement {
    Nodes results; // one for each root of the match
    Nodes made;    // the new nodes, in order. Nothing else uses them yet
    // The work of matched operators that no new node does. Whoever keeps the replacement gives it to the result.
    const Provenance *eliminated;
} Replacement;

// False if the rule declines, if it would change nothing, or if it is wrong, which is reported and sets
// `matcher->has_failed`. The graph is then as it was.
bool replacement_build(Matcher *matcher, Replacement *replacement);
// Takes the new nodes out again.
void replacement_discard(const Replacement *replacement);
