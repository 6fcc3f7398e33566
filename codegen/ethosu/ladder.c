// The budgets that are tried, and the price that each goal puts on memory and on time.
#include "codegen/ethosu/ladder.h"

#include <math.h>

// Neither goal is pursued at any price. Each is the least of cycles * SRAM ^ exponent: for speed, half the SRAM is
// worth a quarter more cycles, and for size, a tenth less SRAM is worth a fifth more. SRAM that is the NPU's own is
// worth less.
static const double EXPONENTS[2][2] = {{0.32, 1.7}, {0.02, 0.7}}; // by whether it is, and whether the goal is size
// However much SRAM it would save, speed gives up no more than this factor, and so many cycles, against running every
// step whole.
static const double MOST_SLOWDOWN = 1.07, SLACK_CYCLES = 10000;
static const double RUNG = 0.82; // each budget over the one before

Ladder ladder_start(Arena *arena, const Program *program) {
    Ladder ladder = {arena, estimator_create(arena, program), .too_little = -1};
    ladder.scheduler = scheduler_create(arena, program, ladder.estimator);
    ladder.plain = ethosu_peak_bytes(arena, program);
    ladder.ample = ladder.plain + scheduler_stageable_bytes(ladder.scheduler);
    ladder.most_cycles = MOST_SLOWDOWN * scheduler_plain_cycles(ladder.scheduler) + SLACK_CYCLES;
    ladder.has_fast_region = ethosu_has_fast_region(program->system);
    return ladder;
}

// Goes down in even steps, but for a stop at what the last schedule needs, and closes in on the least that works.
// Negative if there is no other budget to try.
static int64_t next_budget(const Ladder *ladder) {
    if (!ladder->rungs.count) return ladder->ample;
    const Schedule *last = &vec_last(&ladder->rungs);
    if (ladder->too_little >= 0) {
        int64_t middle = budget_share(ladder->too_little + last->peak, 0.5);
        return middle > ladder->too_little && budget_share(last->peak, 0.98) > ladder->too_little ? middle : -1;
    }
    if (last->budget == 0) return -1;
    if (last->budget > 3 * ladder->plain) return budget_share(last->budget, RUNG * RUNG);
    int64_t lower = budget_share(last->budget, RUNG);
    if (last->budget > ladder->plain && lower < ladder->plain) return ladder->plain;
    bool was_a_stop = ladder->rungs.count > 1 && last[-1].peak == last->budget;
    return last->peak > lower && last->peak < budget_share(last->budget, 0.96) && !was_a_stop ? last->peak : lower;
}

// Whether there is a rung of that index. It is added if it is the next.
static bool reach(Ladder *ladder, int index) {
    for (int64_t budget; index == ladder->rungs.count && (budget = next_budget(ladder)) >= 0;) {
        Schedule schedule = scheduler_search(ladder->scheduler, budget);
        if (ladder->too_little >= 0) schedule.budget = schedule.peak;
        if (schedule.groups.count) vec_push(ladder->arena, &ladder->rungs, schedule);
        else ladder->too_little = budget;
    }
    return index < ladder->rungs.count;
}

double ladder_price(const Ladder *ladder, bool smallest, int64_t sram_bytes, double cycles) {
    return log(cycles + 1) + EXPONENTS[ladder->has_fast_region][smallest] * log((double)sram_bytes + 1);
}

static bool is_too_slow(const Ladder *ladder, bool smallest, const Schedule *schedule) {
    return !smallest && schedule->budget < ladder->plain && schedule->cycles > ladder->most_cycles;
}

static double expected_price(const Ladder *ladder, bool smallest, const Schedule *schedule) {
    return ladder_price(ladder, smallest, schedule->budget, schedule->cycles);
}

// Tries the budgets halfway to each neighbour of the best rung, and again around the best of these.
static void refine(Ladder *ladder, bool smallest, int64_t limit, Schedule best, Schedules *schedules) {
    double share = sqrt(RUNG);
    for (int round = 0; round < 2; round++, share = sqrt(share)) {
        const int64_t budgets[] = {budget_share(best.budget, share), budget_share(best.budget, 1 / share)};
        for (size_t i = 0; i < COUNT_OF(budgets); i++) {
            if (budgets[i] <= ladder->too_little || (limit && budgets[i] > limit)) continue;
            Schedule schedule = scheduler_search(ladder->scheduler, budgets[i]);
            if (smallest) schedule.budget = schedule.peak;
            if (!schedule.groups.count || is_too_slow(ladder, smallest, &schedule)) continue;
            vec_push(ladder->arena, schedules, schedule);
            if (expected_price(ladder, smallest, &schedule) < expected_price(ladder, smallest, &best)) best = schedule;
        }
    }
}

// Returns how many of the schedules are rungs.
static int add_candidates(Ladder *ladder, bool smallest, int64_t limit, Schedules *schedules) {
    const double hopeless = 0.15; // a price so far above the best that no smaller schedule will make up for it
    Schedule best = {0};
    double least = INFINITY;
    for (int i = 0; reach(ladder, i); i++) {
        Schedule rung = ladder->rungs.items[i];
        if (limit && rung.budget > limit) continue;
        double price = expected_price(ladder, smallest, &rung);
        if (schedules->count && (is_too_slow(ladder, smallest, &rung) || (!smallest && price > least + hopeless)))
            break;
        vec_push(ladder->arena, schedules, rung);
        if (price < least) best = rung;
        least = MIN(least, price);
    }
    int rungs = schedules->count;
    if (rungs) refine(ladder, smallest, limit, best, schedules);
    return rungs;
}

Schedules ladder_candidates(Ladder *ladder, bool smallest, int64_t limit) {
    Schedules schedules = {0};
    add_candidates(ladder, smallest, limit, &schedules);
    return schedules;
}

Schedules ladder_all(Ladder *ladder, int64_t limit) {
    Schedules all = {0};
    for (int i = 0; reach(ladder, i); i++) vec_push(ladder->arena, &all, ladder->rungs.items[i]);
    for (int smallest = 0; smallest < 2; smallest++) {
        Schedules own = {0};
        for (int i = add_candidates(ladder, smallest, limit, &own); i < own.count; i++)
            vec_push(ladder->arena, &all, own.items[i]);
    }
    return all;
}
