// Schedules of one program for a series of budgets, and which of them suits a goal.
#pragma once

#include "codegen/ethosu/schedule.h"

typedef VEC(Schedule) Schedules;

// The budgets depend on the program alone, so a size that is found to fit once always does.
typedef struct Ladder {
    Arena *arena;
    Estimator *estimator;
    Scheduler *scheduler;
    int64_t plain;      // what the feature maps take if every step runs whole
    int64_t ample;      // a budget beyond which nothing is to be gained
    double most_cycles; // that speed accepts in order to save SRAM
    bool has_fast_region;
    Schedules rungs;    // from the largest budget down, as far as has been needed
    int64_t too_little; // a budget for which there is no schedule; -1 while none is known
} Ladder;

Ladder ladder_start(Arena *arena, const Program *program);
// What a goal makes of a trade between memory and time: the less the better.
double ladder_price(const Ladder *ladder, bool smallest, int64_t sram_bytes, double cycles);
// The rungs that could suit a goal, and some schedules between the best of them. `limit` is 0 for none.
Schedules ladder_candidates(Ladder *ladder, bool smallest, int64_t limit);
// Every rung, and the candidates of both goals.
Schedules ladder_all(Ladder *ladder, int64_t limit);

// A share of a budget, in whole units of alignment.
static inline int64_t budget_share(int64_t bytes, double share) {
    return (int64_t)((double)bytes * share) / ETHOSU_ALIGNMENT * ETHOSU_ALIGNMENT;
}
