// Hands out a plan's loads in order, and finds room for those that are to start earlier than was planned.
#pragma once

#include "codegen/ethosu/schedule/plan.h"

typedef struct Prefetcher Prefetcher;

Prefetcher *prefetcher_create(Plan *plan);
// Returns the first load that has not been started, or NULL if there is none.
Load *prefetcher_next(Prefetcher *prefetcher);
// Starts that load at launch `now`, if need be in another gap than the one that was planned for it. Returns false if it
// has no place yet. Calls come in the order of time.
bool prefetcher_start(Prefetcher *prefetcher, int now);
