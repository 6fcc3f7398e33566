// The budgets that are tried, and the price that each goal puts on memory and on time.
#include "codegen/ethosu/schedule/ladder.h"

#include <math.h>

// Neither goal is pursued at any price.
typedef struct Priorities {
    // It is the least of cycles * SRAM ^ exponent. With 0.32, half the SRAM is worth a quarter more cycles, and with
    // 1.7, a tenth less is worth a fifth more.
    double exponent;
    // However much SRAM it would save, it takes no more cycles than running every step whole does, times a share and
    // plus some slack. There is a share for doing so with weights copied to SRAM, and one with them read in place.
    double staged_share, in_place_share, slack_cycles;
} Priorities;

// By whether the SRAM is the NPU's own, which makes it worth less, and by whether the goal is size.
static const Priorities PRIORITIES[2][2] = {
    {{0.32, 1.015, 0, 10000}, {1.7, 1.05, 0.97, 40000}},
    {{0.06, 1.015, 0, 10000}, {0.7, 1.03, 0, 20000}},
};
static const double FLASH_EXPONENT = 0.15; // for any goal, as the commands of thin stripes can outweigh a small model
static const double RUNG = 0.82;           // each budget over the one before

static const Priorities *priorities_of(const Ladder *ladder, bool smallest) {
    return &PRIORITIES[ethosu_has_fast_region(ladder->program->system)][smallest];
}

Ladder ladder_start(Arena *arena, Program *program) {
    Ladder ladder = {arena, program, scheduler_create(arena, program), .too_little = -1};
    ladder.plain = ethosu_peak_bytes(arena, program);
    ladder.constant_bytes = scheduler_filter_bytes(ladder.scheduler);
    ladder.ample = ladder.plain + (ethosu_can_stage(program->system) ? ladder.constant_bytes : 0);
    double staged = scheduler_plain_cycles(ladder.scheduler, true);
    double in_place = scheduler_plain_cycles(ladder.scheduler, false);
    for (int smallest = 0; smallest < 2; smallest++) {
        const Priorities *goal = priorities_of(&ladder, smallest);
        ladder.most_cycles[smallest] =
            MAX(goal->staged_share * staged, goal->in_place_share * in_place) + goal->slack_cycles;
    }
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
        report_progress(ladder->program->ctx, "scheduling", ladder->ample - budget, ladder->ample);
        Schedule schedule = scheduler_search(ladder->scheduler, budget, 0);
        if (ladder->too_little >= 0) schedule.budget = schedule.peak;
        if (schedule.groups.count) vec_push(ladder->arena, &ladder->rungs, schedule);
        else ladder->too_little = budget;
    }
    return index < ladder->rungs.count;
}

double ladder_price(const Ladder *ladder, bool smallest, Trade trade) {
    return log(trade.cycles + 1) + priorities_of(ladder, smallest)->exponent * log((double)trade.sram_bytes + 1) +
           FLASH_EXPONENT * log((double)(ladder->constant_bytes + trade.command_bytes + 1));
}

static bool is_too_slow(const Ladder *ladder, bool smallest, const Schedule *schedule) {
    return schedule->budget < ladder->plain && schedule->cycles > ladder->most_cycles[smallest];
}

static double expected_price(const Ladder *ladder, bool smallest, const Schedule *schedule) {
    return ladder_price(ladder, smallest, schedule_trade(schedule));
}

// Tries the budgets halfway to each neighbour of the best rung, and again around the best of these.
static void refine(Ladder *ladder, bool smallest, int64_t limit, Schedule best, Schedules *schedules) {
    double share = sqrt(RUNG);
    for (int round = 0; round < 2; round++, share = sqrt(share)) {
        const int64_t budgets[] = {budget_share(best.budget, share), budget_share(best.budget, 1 / share)};
        for (size_t i = 0; i < COUNT_OF(budgets); i++) {
            if (budgets[i] <= ladder->too_little || (limit && budgets[i] > limit)) continue;
            Schedule schedule = scheduler_search(ladder->scheduler, budgets[i], 0);
            if (smallest) schedule.budget = schedule.peak;
            if (!schedule.groups.count || is_too_slow(ladder, smallest, &schedule)) continue;
            vec_push(ladder->arena, schedules, schedule);
            if (expected_price(ladder, smallest, &schedule) < expected_price(ladder, smallest, &best)) best = schedule;
        }
    }
}

// Adds the rungs that could suit a goal, and returns the best of them. It has no groups if there is none.
static Schedule add_rungs(Ladder *ladder, bool smallest, int64_t limit, Schedules *schedules) {
    const double hopeless = 0.15; // a price so far above the best that no smaller schedule will make up for it
    Schedule best = {0};
    double least = INFINITY;
    for (int i = 0; reach(ladder, i); i++) {
        Schedule rung = ladder->rungs.items[i];
        if (limit && rung.budget > limit) continue;
        double price = expected_price(ladder, smallest, &rung);
        if (best.groups.count && (is_too_slow(ladder, smallest, &rung) || (!smallest && price > least + hopeless)))
            break;
        vec_push(ladder->arena, schedules, rung);
        if (price < least) best = rung;
        least = MIN(least, price);
    }
    return best;
}

void ladder_add_candidates(Ladder *ladder, bool smallest, int64_t limit, Schedules *schedules) {
    Schedule best = add_rungs(ladder, smallest, limit, schedules);
    if (best.groups.count) refine(ladder, smallest, limit, best, schedules);
}

void ladder_add_all(Ladder *ladder, int64_t limit, Schedules *schedules) {
    for (int i = 0; reach(ladder, i); i++) vec_push(ladder->arena, schedules, ladder->rungs.items[i]);
    for (int smallest = 0; smallest < 2; smallest++) {
        Schedule best = add_rungs(ladder, smallest, limit, &(Schedules){0});
        if (best.groups.count) refine(ladder, smallest, limit, best, schedules);
    }
}
