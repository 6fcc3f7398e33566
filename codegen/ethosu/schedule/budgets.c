// Searches for schedules at a series of budgets, and says which of them could suit a goal.
//
// The scheduler answers one question: what is fastest within so many bytes? The trade between memory and time comes
// from asking it again and again. The first budget is that of the plain schedule, which runs every step whole. Each
// next one is a fixed ratio smaller, until one has no schedule, and bisection then closes in on the least that has.
// Budgets are searched only as far down as a goal needs, and a few more are tried around the one that suits it best.
// Budgets above the first are for a sweep, or for a user who gives a limit.
#include "codegen/ethosu/schedule/budgets.h"

#include <math.h>

// The most cycles that a goal accepts in order to save SRAM: those of the plain schedule, times a share and plus some
// slack.
typedef struct CycleBound {
    double share, slack_cycles;
} CycleBound;

typedef struct GoalPolicy {
    double sram_exponent; // speed minimises cycles * SRAM ^ sram_exponent
    double size_exponent; // likewise for size, where it compares two forms of a piece of the model
    CycleBound speed, size;
    double thin_share; // size also accepts this share of the fewest cycles within the thin schedule's SRAM
} GoalPolicy;

// These are policy, and docs/ethos-u.md states them to users. Arm's compiler makes about the plain schedule for speed
// and about the thin one for size, so someone who comes from it finds neither more cycles nor more SRAM.
static const GoalPolicy SHARED_SRAM_POLICY = {
    .sram_exponent = 0.25, // Half the SRAM is worth a fifth more cycles.
    .size_exponent = 1.7,  // A tenth less SRAM is worth a fifth more cycles.
    .speed = {.share = 1.03, .slack_cycles = 10000},
    .size = {.share = 1.05, .slack_cycles = 20000},
    .thin_share = 1.05,
};
// SRAM that is the NPU's own has no other use, and so is worth less.
static const GoalPolicy DEDICATED_SRAM_POLICY = {
    .sram_exponent = 0.06, // All of the SRAM is worth 4% more cycles than none of it.
    .size_exponent = 0.7,  // A tenth less SRAM is worth 8% more cycles.
    .speed = {.share = 1.015, .slack_cycles = 10000},
    .size = {.share = 1.03, .slack_cycles = 20000},
};
// The slack is for small models, but must not swamp the smallest.
static const double MAX_SLACK_SHARE = 0.15;
// A tenth less flash is worth 1.6% more cycles, as the commands of thin stripes can outweigh a small model.
static const double FLASH_EXPONENT = 0.15;
// Both goals take at most this share of the plain schedule's flash, which is about what our weights save on Arm's.
static const double MAX_FLASH_SHARE = 1.055;
// Budgets keep within the plain schedule's SRAM, but packing can miss one. Each 1% over the limit on SRAM or on flash
// weighs as 5% of cycles.
static const double EXCESS_EXPONENT = 5;
// Each budget is this share of the one before. Twelve searches then span a factor of ten.
static const double BUDGET_RATIO = 0.82;

static const GoalPolicy *policy_of(const Program *program) {
    return ethosu_has_fast_region(program->system) ? &DEDICATED_SRAM_POLICY : &SHARED_SRAM_POLICY;
}

static double bound_cycles(const CycleBound *bound, double plain_cycles) {
    double cycles = bound->share * plain_cycles;
    return round(cycles + MIN(bound->slack_cycles, MAX_SLACK_SHARE * cycles));
}

BudgetSeries budgets_start(Arena *arena, Program *program) {
    BudgetSeries series = {
        .arena = arena, .program = program, .scheduler = scheduler_create(arena, program), .infeasible_budget = -1};
    series.untiled_peak_bytes = ethosu_peak_bytes(arena, program);
    series.constant_bytes = scheduler_filter_bytes(series.scheduler);
    series.max_useful_budget =
        series.untiled_peak_bytes + (ethosu_can_stage(program->system) ? series.constant_bytes : 0);
    series.first_budget =
        ethosu_has_fast_region(program->system) ? series.max_useful_budget : scheduler_plain_bytes(series.scheduler);

    double plain_cycles = scheduler_plain_cycles(series.scheduler);
    series.limits = (GoalLimits){
        .speed_sram_bytes = series.first_budget,
        .flash_bytes =
            MAX_FLASH_SHARE * (double)(series.constant_bytes + (int64_t)program->steps.count * KERNEL_COMMAND_BYTES),
        .speed_cycles = bound_cycles(&policy_of(program)->speed, plain_cycles),
        .size_cycles = bound_cycles(&policy_of(program)->size, plain_cycles),
    };
    return series;
}

// The series

// Goes down by a fixed ratio, but also stops at what the last schedule needs, and closes in on the least that works, to
// within 2%. Returns a negative number if there is no other budget to try.
static int64_t next_budget(const BudgetSeries *series) {
    if (!series->candidates.count) return series->first_budget;
    const Schedule *last = &vec_last(&series->candidates);
    if (series->infeasible_budget >= 0) {
        int64_t middle = budget_share(series->infeasible_budget + last->peak, 0.5);
        bool is_close = budget_share(last->peak, 0.98) <= series->infeasible_budget;
        if (middle > series->infeasible_budget && !is_close) return middle;
        return last->budget > last->peak && last->peak > series->infeasible_budget ? last->peak : -1;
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
        report_progress(series->program->ctx, "scheduling", series->first_budget - budget, series->first_budget);
        Schedule schedule = scheduler_search(series->scheduler, budget, 0);
        ASSERT(schedule.groups.count || index > 0);
        if (series->infeasible_budget >= 0) schedule.budget = schedule.peak;
        if (schedule.groups.count) vec_push(series->arena, &series->candidates, schedule);
        else series->infeasible_budget = budget;
    }
    return index < series->candidates.count;
}

// Speed

double budgets_price(const BudgetSeries *series, ScheduleCost cost) {
    // A dedicated SRAM is there in any case, so a model that uses a small part of it gains little by using less.
    const EthosuSystem *system = series->program->system;
    double spare = 1 + (ethosu_has_fast_region(system) ? (double)system->sram_bytes : 0);
    double sram = log((double)cost.sram_bytes + spare),
           excess = sram - log((double)series->limits.speed_sram_bytes + spare);
    double flash = log((double)(series->constant_bytes + cost.command_bytes + 1));
    excess = MAX(excess, 0) + MAX(flash - log(series->limits.flash_bytes), 0);
    return log(cost.cycles + 1) + policy_of(series->program)->sram_exponent * sram + FLASH_EXPONENT * flash +
           EXCESS_EXPONENT * excess;
}

static bool is_too_slow_for_speed(const BudgetSeries *series, const Schedule *schedule) {
    return schedule->budget < series->untiled_peak_bytes && schedule->cycles > series->limits.speed_cycles;
}

static double expected_price(const BudgetSeries *series, const Schedule *schedule) {
    return budgets_price(series, schedule_cost(schedule));
}

// Tries the budgets halfway to each neighbour of the best candidate, and again around the best of these.
static void refine_speed(BudgetSeries *series, int64_t limit, Schedule best, Schedules *schedules) {
    double share = sqrt(BUDGET_RATIO);
    for (int round = 0; round < 2; round++, share = sqrt(share)) {
        const int64_t budgets[] = {budget_share(best.budget, share), budget_share(best.budget, 1 / share)};
        for (size_t i = 0; i < COUNT_OF(budgets); i++) {
            if (budgets[i] <= series->infeasible_budget || budgets[i] > limit) continue;
            Schedule schedule = scheduler_search(series->scheduler, budgets[i], 0);
            if (!schedule.groups.count || is_too_slow_for_speed(series, &schedule)) continue;
            vec_push(series->arena, schedules, schedule);
            if (expected_price(series, &schedule) < expected_price(series, &best)) best = schedule;
        }
    }
}

// Adds the candidates that could suit speed to `suitable`, and some schedules around the best of them to `between`.
static void search_for_speed(BudgetSeries *series, Schedules *suitable, Schedules *between) {
    const double cutoff = 0.15; // a price so far above the best that no smaller schedule will make up for it
    int64_t limit = series->limits.speed_sram_bytes, system_limit = series->program->system->sram_bytes;
    if (system_limit) limit = MIN(limit, system_limit);
    Schedule best = {0};
    double least = INFINITY;
    for (int i = 0; has_candidate(series, i); i++) {
        Schedule candidate = series->candidates.items[i];
        if (candidate.budget > limit) continue;
        double price = expected_price(series, &candidate);
        if (best.groups.count && (is_too_slow_for_speed(series, &candidate) || price > least + cutoff)) break;
        vec_push(series->arena, suitable, candidate);
        if (price < least) best = candidate;
        least = MIN(least, price);
    }
    if (best.groups.count) refine_speed(series, limit, best, between);
}

void budgets_add_for_speed(BudgetSeries *series, Schedules *schedules) {
    search_for_speed(series, schedules, schedules);
}

// Size

double budgets_size_price(const BudgetSeries *series, ScheduleCost cost) {
    return log(cost.cycles + 1) + policy_of(series->program)->size_exponent * log((double)cost.sram_bytes + 1);
}

const Schedule *budgets_thin_schedule(BudgetSeries *series) {
    if (!policy_of(series->program)->thin_share) return NULL;
    // The search does not try every height of stripe, so it may need a little more.
    for (int64_t budget = scheduler_thin_bytes(series->scheduler); !series->thin.groups.count;
         budget += budget / 32 + ETHOSU_ALIGNMENT)
        series->thin = scheduler_search(series->scheduler, budget, 0);
    return &series->thin;
}

const Schedule *budgets_last_within_flash(BudgetSeries *series) {
    enum { BISECTIONS = 2 };
    double most = MAX(series->limits.flash_bytes - (double)series->constant_bytes, (double)series->thin.command_bytes);
    for (int i = 0; has_candidate(series, i); i++) {
        if (i == 0) continue;
        if (series->candidates.items[i - 1].cycles > series->limits.size_cycles) break;
        if ((double)series->candidates.items[i].command_bytes <= most) continue;
        series->last_within_flash = series->candidates.items[i - 1];
        int64_t too_small = series->candidates.items[i].budget;
        for (int round = 0; round < BISECTIONS; round++) {
            int64_t budget = budget_share(too_small + series->last_within_flash.budget, 0.5);
            Schedule schedule = scheduler_search(series->scheduler, budget, 0);
            if (schedule.groups.count && (double)schedule.command_bytes <= most) series->last_within_flash = schedule;
            else too_small = budget;
        }
        return &series->last_within_flash;
    }
    return NULL;
}

void budgets_admit_thin_cycles(BudgetSeries *series, double cycles) {
    double *bound = &series->limits.size_cycles;
    *bound = round(MAX(*bound, policy_of(series->program)->thin_share * cycles));
}

// An estimate can be above its plan's cycles: by a few percent for a large model, and by more for a small one, where
// the overlap of short kernels counts.
static bool may_be_within(const Schedule *schedule, double bound) {
    return schedule->groups.count && schedule->cycles <= 1.04 * bound + 20000;
}

// Adds the candidates that may be within the bound on cycles to `suitable`. It then bisects between the last of them
// and the first that is not, and adds what it finds to `between`.
static void search_for_size(BudgetSeries *series, Schedules *suitable, Schedules *between) {
    enum { BISECTIONS = 3 }; // which come within 2.5% of the budget at which the bound is met
    double bound = series->limits.size_cycles;
    if (series->thin.groups.count) vec_push(series->arena, between, series->thin);
    if (series->last_within_flash.groups.count) vec_push(series->arena, between, series->last_within_flash);
    int64_t fast_enough = series->first_budget, too_slow = -1;
    for (int i = 0; has_candidate(series, i); i++) {
        const Schedule *candidate = &series->candidates.items[i];
        if (candidate->cycles <= bound) fast_enough = candidate->budget;
        else if (too_slow < 0 || too_slow > fast_enough) too_slow = candidate->budget;
        if (i > 0 && !may_be_within(candidate, bound)) break;
        vec_push(series->arena, suitable, *candidate);
    }
    for (int round = 0; round < BISECTIONS && too_slow >= 0 && too_slow < fast_enough; round++) {
        int64_t budget = budget_share(too_slow + fast_enough, 0.5);
        Schedule schedule = scheduler_search(series->scheduler, budget, 0);
        if (may_be_within(&schedule, bound)) vec_push(series->arena, between, schedule);
        if (schedule.groups.count && schedule.cycles <= bound) fast_enough = budget;
        else too_slow = budget;
    }
}

void budgets_add_for_size(BudgetSeries *series, Schedules *schedules) {
    search_for_size(series, schedules, schedules);
}

// Every trade

void budgets_add_all(BudgetSeries *series, Schedules *schedules) {
    for (int64_t budget = series->first_budget; budget < series->max_useful_budget;) {
        double ratio = budget > 3 * series->untiled_peak_bytes ? BUDGET_RATIO * BUDGET_RATIO : BUDGET_RATIO;
        budget = MIN(budget_share(budget, 1 / ratio) + ETHOSU_ALIGNMENT, series->max_useful_budget);
        vec_push(series->arena, schedules, scheduler_search(series->scheduler, budget, 0));
    }
    for (int i = 0; has_candidate(series, i); i++) vec_push(series->arena, schedules, series->candidates.items[i]);
    Schedules listed_already = {0};
    search_for_speed(series, &listed_already, schedules);
    search_for_size(series, &listed_already, schedules);
}
