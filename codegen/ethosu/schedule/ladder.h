// Schedules of one program for a series of budgets, and which of them suits a goal.
#pragma once

#include "codegen/ethosu/schedule/schedule.h"

typedef VEC(Schedule) Schedules;

// The budgets depend on the program alone, so a size that is found to fit once always does.
typedef struct Ladder {
    Arena *arena;
    Program *program;
    Scheduler *scheduler;
    int64_t plain;          // what the feature maps take if every step runs whole
    int64_t ample;          // a budget beyond which nothing is to be gained
    int64_t constant_bytes; // about
    double most_cycles[2];  // that speed and size accept in order to save SRAM
    Schedules rungs;        // from the largest budget down, as far as has been needed
    int64_t too_little;     // a budget for which there is no schedule; -1 while none is known
} Ladder;

// What a schedule or a plan comes to.
typedef struct Trade {
    int64_t sram_bytes;
    double cycles;
    int64_t command_bytes;
} Trade;

Ladder ladder_start(Arena *arena, Program *program);
// What a goal makes of a trade: the less the better.
double ladder_price(const Ladder *ladder, bool smallest, Trade trade);
// Adds the rungs that could suit a goal, and some schedules between the best of them. `limit` is 0 for none.
void ladder_add_candidates(Ladder *ladder, bool smallest, int64_t limit, Schedules *schedules);
// Adds every rung, and the candidates of both goals.
void ladder_add_all(Ladder *ladder, int64_t limit, Schedules *schedules);

static inline Trade schedule_trade(const Schedule *schedule) {
    return (Trade){schedule->budget, schedule->cycles, schedule->command_bytes};
}

// A share of a budget, in whole units of alignment.
static inline int64_t budget_share(int64_t bytes, double share) {
    return (int64_t)((double)bytes * share) / ETHOSU_ALIGNMENT * ETHOSU_ALIGNMENT;
}
