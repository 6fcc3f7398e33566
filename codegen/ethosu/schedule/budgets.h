// Schedules of one program for a series of budgets, and which of them suits a goal.
#pragma once

#include "codegen/ethosu/schedule/schedule.h"

typedef VEC(Schedule) Schedules;

// What each goal keeps within. They follow from the plain schedule, which runs every step whole.
typedef struct GoalLimits {
    int64_t speed_sram_bytes; // speed buys no cycles with more SRAM than this
    double speed_cycles;      // nor saves SRAM with a schedule that is expected to take more cycles than this
    double size_cycles;       // size takes the smallest plan that is within this
    double flash_bytes;       // neither saves SRAM with more constants and commands than this
} GoalLimits;

// The budgets depend on the program alone, so a size that is found to fit once always does. All are in bytes.
typedef struct BudgetSeries {
    Arena *arena;
    Program *program;
    Scheduler *scheduler;
    int64_t untiled_peak_bytes; // what the feature maps take if every step runs whole
    int64_t first_budget;       // that of the plain schedule; with dedicated SRAM, the most that is useful
    int64_t max_useful_budget;  // beyond which nothing is to be gained
    int64_t constant_bytes;     // as estimated
    GoalLimits limits;
    Schedules candidates;             // from the first budget down, as far as has been needed
    Schedule thin, last_within_flash; // these settle size's bound, and have no groups until they are asked for
    int64_t infeasible_budget;        // one for which there is no schedule; -1 while none is known
} BudgetSeries;

// What a schedule is expected to take, or what a plan does take.
typedef struct ScheduleCost {
    int64_t sram_bytes;
    double cycles;
    int64_t command_bytes;
} ScheduleCost;

BudgetSeries budgets_start(Arena *arena, Program *program);
// Returns the logarithm of what speed minimises.
double budgets_price(const BudgetSeries *series, ScheduleCost cost);
// A whole model is not priced for size, but a rule's two forms of a piece must be put in order.
double budgets_size_price(const BudgetSeries *series, ScheduleCost cost);
// Returns the fastest schedule within the SRAM of the thin one, or NULL if size's bound does not depend on that.
const Schedule *budgets_thin_schedule(BudgetSeries *series);
// Raises size's bound so that it admits that schedule, which takes `cycles`, and a little more.
void budgets_admit_thin_cycles(BudgetSeries *series, double cycles);
// Returns the schedule after which smaller ones would take too many commands, or NULL if they take too many cycles
// first. It is asked for once the thin schedule has been admitted.
const Schedule *budgets_last_within_flash(BudgetSeries *series);
// These add the schedules that could suit a goal.
void budgets_add_for_speed(BudgetSeries *series, Schedules *schedules);
void budgets_add_for_size(BudgetSeries *series, Schedules *schedules);
// Adds a schedule for every budget from the least to the most that is useful. Those of both goals are among them.
void budgets_add_all(BudgetSeries *series, Schedules *schedules);

static inline ScheduleCost schedule_cost(const Schedule *schedule) {
    return (ScheduleCost){
        .sram_bytes = schedule->budget, .cycles = schedule->cycles, .command_bytes = schedule->command_bytes};
}

// Returns a share of a budget, in whole units of alignment.
static inline int64_t budget_share(int64_t bytes, double share) {
    return (int64_t)((double)bytes * share) / ETHOSU_ALIGNMENT * ETHOSU_ALIGNMENT;
}
