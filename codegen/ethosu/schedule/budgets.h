// Schedules of one program for a series of budgets, and which of them suits a goal.
#pragma once

#include "codegen/ethosu/schedule/schedule.h"

typedef VEC(Schedule) Schedules;

// The budgets depend on the program alone, so a size that is found to fit once always does. All are in bytes.
typedef struct BudgetSeries {
    Arena *arena;
    Program *program;
    Scheduler *scheduler;
    int64_t untiled_peak_bytes; // what the feature maps take if every step runs whole
    int64_t max_useful_budget;  // beyond which nothing is to be gained
    int64_t constant_bytes;     // as estimated
    double max_cycles[2];       // that speed and size accept in order to save SRAM
    Schedules candidates;       // from the largest budget down, as far as has been needed
    int64_t infeasible_budget;  // one for which there is no schedule; -1 while none is known
} BudgetSeries;

// What a schedule is expected to take, or what a plan does take.
typedef struct ScheduleCost {
    int64_t sram_bytes;
    double cycles;
    int64_t command_bytes;
} ScheduleCost;

BudgetSeries budgets_start(Arena *arena, Program *program);
// Returns the logarithm of what a goal minimises.
double budgets_price(const BudgetSeries *series, bool smallest, ScheduleCost cost);
// Adds the candidates that could suit a goal, and some schedules between the best of them. `limit` is 0 for none.
void budgets_add_candidates(BudgetSeries *series, bool smallest, int64_t limit, Schedules *schedules);
// Adds every candidate, and the schedules between the best of them for both goals.
void budgets_add_all(BudgetSeries *series, int64_t limit, Schedules *schedules);

static inline ScheduleCost schedule_cost(const Schedule *schedule) {
    return (ScheduleCost){
        .sram_bytes = schedule->budget, .cycles = schedule->cycles, .command_bytes = schedule->command_bytes};
}

// Returns a share of a budget, in whole units of alignment.
static inline int64_t budget_share(int64_t bytes, double share) {
    return (int64_t)((double)bytes * share) / ETHOSU_ALIGNMENT * ETHOSU_ALIGNMENT;
}
