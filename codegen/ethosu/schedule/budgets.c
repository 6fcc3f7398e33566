// Searches for schedules at a falling series of budgets, and prices them by the user's goal.
//
// The scheduler answers one question: what is fastest within so many bytes? The trade between memory and time comes
// from asking it again and again. The first budget holds every feature map and all weights. Each next one is a fixed
// ratio smaller, until one has no schedule, and bisection then closes in on the least that has. Budgets are searched
// only as far down as a goal needs, and a few more are tried on either side of the best.
#include "codegen/ethosu/schedule/budgets.h"

#include <math.h>

// How a goal trades cycles for SRAM.
typedef struct GoalWeights {
    double sram_exponent; // the goal minimises cycles * SRAM ^ sram_exponent
    // However much SRAM it would save, it takes no more cycles than running every step whole does, times a share and
    // plus some slack. There is a share for doing so with weights copied to SRAM, and one with them read in place.
    double staged_share, in_place_share, slack_cycles;
} GoalWeights;

// These are policy, and docs/ethos-u.md states them to users. The first index says whether the SRAM is the NPU's own,
// which makes it worth less, and the second whether the goal is size.
static const GoalWeights GOAL_WEIGHTS[2][2] = {
    // Half the SRAM is worth a quarter more cycles: log(1.25) / log(2) = 0.32.
    [false][false] = {.sram_exponent = 0.32, .staged_share = 1.015, .slack_cycles = 10000},
    // A tenth less SRAM is worth a fifth more cycles: log(1.2) / log(1 / 0.9) = 1.7.
    [false][true] = {.sram_exponent = 1.7, .staged_share = 1.05, .in_place_share = 0.97, .slack_cycles = 40000},
    // Half the SRAM is worth 4% more cycles.
    [true][false] = {.sram_exponent = 0.06, .staged_share = 1.015, .slack_cycles = 10000},
    // A tenth less SRAM is worth 8% more cycles.
    [true][true] = {.sram_exponent = 0.7, .staged_share = 1.03, .slack_cycles = 20000},
};
// For any goal, a tenth less flash is worth 1.6% more cycles, as the commands of thin stripes can outweigh a small
// model.
static const double FLASH_EXPONENT = 0.15;
// Each budget is this share of the one before. Twelve searches then span a factor of ten.
static const double BUDGET_RATIO = 0.82;

static const GoalWeights *weights_of(const BudgetSeries *series, bool smallest) {
    return &GOAL_WEIGHTS[ethosu_has_fast_region(series->program->system)][smallest];
}

BudgetSeries budgets_start(Arena *arena, Program *program) {
    BudgetSeries series = {
        .arena = arena, .program = program, .scheduler = scheduler_create(arena, program), .infeasible_budget = -1};
    series.untiled_peak_bytes = ethosu_peak_bytes(arena, program);
    series.constant_bytes = scheduler_filter_bytes(series.scheduler);
    series.max_useful_budget =
        series.untiled_peak_bytes + (ethosu_can_stage(program->system) ? series.constant_bytes : 0);
    double staged = scheduler_untiled_cycles(series.scheduler, true);
    double in_place = scheduler_untiled_cycles(series.scheduler, false);
    for (int smallest = 0; smallest < 2; smallest++) {
        const GoalWeights *goal = weights_of(&series, smallest);
        series.max_cycles[smallest] =
            MAX(goal->staged_share * staged, goal->in_place_share * in_place) + goal->slack_cycles;
    }
    return series;
}

// Goes down by a fixed ratio, but also stops at what the last schedule needs, and closes in on the least that works, to
// within 2%. Returns a negative number if there is no other budget to try.
static int64_t next_budget(const BudgetSeries *series) {
    if (!series->candidates.count) return series->max_useful_budget;
    const Schedule *last = &vec_last(&series->candidates);
    if (series->infeasible_budget >= 0) {
        int64_t middle = budget_share(series->infeasible_budget + last->peak, 0.5);
        return middle > series->infeasible_budget && budget_share(last->peak, 0.98) > series->infeasible_budget ? middle
                                                                                                                : -1;
    }
    if (last->budget == 0) return -1;
    if (last->budget > 3 * series->untiled_peak_bytes) return budget_share(last->budget, BUDGET_RATIO * BUDGET_RATIO);
    int64_t lower = budget_share(last->budget, BUDGET_RATIO);
    if (last->budget > series->untiled_peak_bytes && lower < series->untiled_peak_bytes)
        return series->untiled_peak_bytes;
    bool was_at_peak = series->candidates.count > 1 && last[-1].peak == last->budget;
    return last->peak > lower && last->peak < budget_share(last->budget, 0.96) && !was_at_peak ? last->peak : lower;
}

// Returns whether there is a candidate of that index, and searches for it if it is the next.
static bool has_candidate(BudgetSeries *series, int index) {
    for (int64_t budget; index == series->candidates.count && (budget = next_budget(series)) >= 0;) {
        report_progress(series->program->ctx, "scheduling", series->max_useful_budget - budget,
                        series->max_useful_budget);
        Schedule schedule = scheduler_search(series->scheduler, budget, 0);
        if (series->infeasible_budget >= 0) schedule.budget = schedule.peak;
        if (schedule.groups.count) vec_push(series->arena, &series->candidates, schedule);
        else series->infeasible_budget = budget;
    }
    return index < series->candidates.count;
}

double budgets_price(const BudgetSeries *series, bool smallest, ScheduleCost cost) {
    return log(cost.cycles + 1) + weights_of(series, smallest)->sram_exponent * log((double)cost.sram_bytes + 1) +
           FLASH_EXPONENT * log((double)(series->constant_bytes + cost.command_bytes + 1));
}

static bool is_too_slow(const BudgetSeries *series, bool smallest, const Schedule *schedule) {
    return schedule->budget < series->untiled_peak_bytes && schedule->cycles > series->max_cycles[smallest];
}

static double expected_price(const BudgetSeries *series, bool smallest, const Schedule *schedule) {
    return budgets_price(series, smallest, schedule_cost(schedule));
}

// Tries the budgets halfway to each neighbour of the best candidate, and again around the best of these.
static void refine(BudgetSeries *series, bool smallest, int64_t limit, Schedule best, Schedules *schedules) {
    double share = sqrt(BUDGET_RATIO);
    for (int round = 0; round < 2; round++, share = sqrt(share)) {
        const int64_t budgets[] = {budget_share(best.budget, share), budget_share(best.budget, 1 / share)};
        for (size_t i = 0; i < COUNT_OF(budgets); i++) {
            if (budgets[i] <= series->infeasible_budget || (limit && budgets[i] > limit)) continue;
            Schedule schedule = scheduler_search(series->scheduler, budgets[i], 0);
            if (smallest) schedule.budget = schedule.peak;
            if (!schedule.groups.count || is_too_slow(series, smallest, &schedule)) continue;
            vec_push(series->arena, schedules, schedule);
            if (expected_price(series, smallest, &schedule) < expected_price(series, smallest, &best)) best = schedule;
        }
    }
}

// Adds the candidates that could suit a goal, and returns the best of them. It has no groups if there is none.
static Schedule add_suitable(BudgetSeries *series, bool smallest, int64_t limit, Schedules *schedules) {
    const double cutoff = 0.15; // a price so far above the best that no smaller schedule will make up for it
    Schedule best = {0};
    double least = INFINITY;
    for (int i = 0; has_candidate(series, i); i++) {
        Schedule candidate = series->candidates.items[i];
        if (limit && candidate.budget > limit) continue;
        double price = expected_price(series, smallest, &candidate);
        if (best.groups.count && (is_too_slow(series, smallest, &candidate) || (!smallest && price > least + cutoff)))
            break;
        vec_push(series->arena, schedules, candidate);
        if (price < least) best = candidate;
        least = MIN(least, price);
    }
    return best;
}

void budgets_add_candidates(BudgetSeries *series, bool smallest, int64_t limit, Schedules *schedules) {
    Schedule best = add_suitable(series, smallest, limit, schedules);
    if (best.groups.count) refine(series, smallest, limit, best, schedules);
}

void budgets_add_all(BudgetSeries *series, int64_t limit, Schedules *schedules) {
    for (int i = 0; has_candidate(series, i); i++) vec_push(series->arena, schedules, series->candidates.items[i]);
    for (int smallest = 0; smallest < 2; smallest++) {
        Schedule best = add_suitable(series, smallest, limit, &(Schedules){0});
        if (best.groups.count) refine(series, smallest, limit, best, schedules);
    }
}
