// Schedules a program for a ladder of budgets, and carries out the schedule that best meets the goal.
#include "codegen/ethosu/compile.h"

#include <math.h>

#include "codegen/ethosu/plan.h"

// Neither goal is pursued at any price. Each is the least of cycles * SRAM ^ exponent: for speed, half the SRAM is
// worth a tenth more cycles, and for size, a tenth less SRAM is worth a third more.
static const double SPEED_EXPONENT = 0.14, SIZE_EXPONENT = 2.7;
static const double RUNG = 0.82; // each budget of the ladder over the one before

typedef struct Search {
    Context *ctx;
    Program *program;
    Arena *arena;
    Estimator *estimator;
    Scheduler *scheduler;
    VEC(Schedule) ladder; // from the largest budget down
    int64_t too_little;   // a budget for which there is no schedule; -1 while none is known
    int64_t plain;        // what the feature maps take if every step runs whole
} Search;

typedef VEC(Plan *) Plans;

static void restart(Search *search) {
    search->estimator = estimator_create(search->arena, search->program);
    search->scheduler = scheduler_create(search->arena, search->program, search->estimator);
    search->plain = scheduler_plain_budget(search->scheduler);
    search->ladder.count = 0;
    search->too_little = -1;
}

static Search start_search(Context *ctx, const EthosuJob *job) {
    Search search = {ctx, ethosu_program_build(ctx, job->function, job->refusals, job->system), arena_create(ctx)};
    ethosu_choose_layouts(search.program);
    ethosu_find_filters(search.program);
    restart(&search);
    return search;
}

static Plan *carry_out(const Search *search, const Schedule *schedule) {
    Plan *plan = plan_sequence(search->program, search->estimator, schedule);
    Occupancy occupancy = plan_allocate(plan);
    plan_prefetch(plan, occupancy, MAX(schedule->budget, plan_sram_bytes(plan)));
    plan_emit(plan);
    return plan;
}

// The ladder

static int64_t scaled(int64_t bytes, double factor) {
    return (int64_t)((double)bytes * factor) / ETHOSU_ALIGNMENT * ETHOSU_ALIGNMENT;
}

// Goes down in even steps, but for a stop at what the last schedule needs, and closes in on the least that works.
static int64_t next_budget(const Search *search) {
    if (!search->ladder.count) return scheduler_ample_budget(search->scheduler);
    const Schedule *last = &vec_last(&search->ladder);
    if (search->too_little >= 0) return scaled(search->too_little + last->peak, 0.5);
    if (last->budget > 3 * search->plain) return scaled(last->budget, RUNG * RUNG);
    int64_t lower = scaled(last->budget, RUNG);
    bool was_a_stop = search->ladder.count > 1 && last[-1].peak == last->budget;
    return last->peak > lower && last->peak < last->budget && !was_a_stop ? last->peak : lower;
}

// Adds the next schedule to the ladder. False if it is complete.
static bool descend(Search *search) {
    while (true) {
        int64_t budget = next_budget(search);
        if (search->ladder.count) {
            int64_t peak = vec_last(&search->ladder).peak;
            bool is_closed =
                search->too_little >= 0 && (budget <= search->too_little || scaled(peak, 0.98) <= search->too_little);
            if (is_closed || vec_last(&search->ladder).budget == 0) return false;
        }
        Schedule schedule = scheduler_search(search->scheduler, budget);
        if (!schedule.groups.count) {
            search->too_little = budget;
            continue;
        }
        if (search->too_little >= 0) schedule.budget = schedule.peak;
        vec_push(search->arena, &search->ladder, schedule);
        return true;
    }
}

static double price(int64_t sram_bytes, double cycles, bool smallest) {
    return log(cycles + 1) + (smallest ? SIZE_EXPONENT : SPEED_EXPONENT) * log((double)sram_bytes + 1);
}

static double expected_price(const Schedule *schedule, bool smallest) {
    return price(schedule->budget, schedule->cycles, smallest);
}

// Carries out the schedule that looks best. If that packs badly, it tries those that still look better than what it
// came to. `limit` is 0 for none; NULL if no schedule is within it.
static Plan *plan_for_goal(Search *search, bool smallest, int64_t limit) {
    enum { TRIES = 4 };
    const double hopeless = 0.15;    // a price so far above the best that no smaller schedule will make up for it
    const double worthwhile = 0.005; // the gain for which another schedule is tried
    double least = INFINITY;
    while (descend(search)) {
        const Schedule *schedule = &vec_last(&search->ladder);
        if (limit && schedule->budget > limit) continue;
        least = MIN(least, expected_price(schedule, smallest));
        if (!smallest && expected_price(schedule, smallest) > least + hopeless) break;
    }

    Plan *best = NULL;
    double best_price = INFINITY, to_beat = INFINITY, tried = -INFINITY;
    for (int try = 0; try < TRIES; try++) {
        const Schedule *next = NULL;
        vec_each(schedule, &search->ladder) {
            double own = expected_price(schedule, smallest);
            if (own > tried && own < (next ? expected_price(next, smallest) : to_beat) &&
                (!limit || schedule->budget <= limit))
                next = schedule;
        }
        if (!next) break;
        tried = expected_price(next, smallest);
        Plan *plan = carry_out(search, next);
        double own = price(plan_sram_bytes(plan), plan->cycles, smallest);
        if (own >= best_price || (limit && plan_sram_bytes(plan) > limit)) continue;
        best = plan;
        best_price = own;
        to_beat = price(plan_sram_bytes(plan), next->cycles, smallest) - worthwhile;
    }
    return best;
}

static Plans plan_whole_ladder(Search *search) {
    Plans plans = {0};
    while (descend(search)) {
    }
    for (int i = 0; i < search->ladder.count; i++) {
        report_progress(search->ctx, "scheduling", i, search->ladder.count);
        vec_push(search->arena, &plans, carry_out(search, &search->ladder.items[i]));
    }
    report_progress(search->ctx, "scheduling", search->ladder.count, search->ladder.count);
    return plans;
}

// Limits

static Plan *smallest_plan(const Plans *plans) {
    Plan *smallest = plans->items[0];
    vec_each(plan, plans) {
        if (plan_sram_bytes(*plan) < plan_sram_bytes(smallest)) smallest = *plan;
    }
    return smallest;
}

// The ladder is the same whatever the limit, so what is said to fit once always does. The rungs may leave some of the
// limit unused, which a few more schedules try to put to use.
static void add_plans_near(Search *search, int64_t limit, Plans *plans) {
    enum { TRIES = 4 };
    int64_t budget = scaled(MIN(limit, scheduler_ample_budget(search->scheduler)), 1);
    for (int try = 0; try < TRIES && budget >= 0; try++) {
        Schedule schedule = scheduler_search(search->scheduler, budget);
        if (!schedule.groups.count) return;
        vec_push(search->arena, plans, carry_out(search, &schedule));
        int64_t excess = plan_sram_bytes(vec_last(plans)) - limit;
        if (excess <= 0) return;
        budget -= round_up(excess << try, ETHOSU_ALIGNMENT);
    }
}

static Plan *best_within(const Plans *plans, int64_t limit, bool smallest) {
    Plan *best = NULL;
    double best_price = INFINITY;
    vec_each(plan, plans) {
        double own = smallest ? price(plan_sram_bytes(*plan), (*plan)->cycles, true) : (*plan)->cycles;
        if (plan_sram_bytes(*plan) > limit || own >= best_price) continue;
        best = *plan;
        best_price = own;
    }
    return best;
}

// Moves buffers from the fast region to the arena until some schedule is within `budget`: the largest at each step
// that stands in the way.
static void spill(Search *search, int64_t budget) {
    enum { PATIENCE = 16 }; // after so many, all that are as large go at once
    for (int round = 0; search->plain > budget; round++) {
        Schedule schedule = scheduler_search(search->scheduler, budget);
        if (schedule.groups.count) return;
        Buffer *largest = NULL;
        vec_each(item, &search->program->buffers) {
            Buffer *buffer = *item;
            bool is_in_the_way = buffer->first <= schedule.obstacle && buffer->last >= schedule.obstacle;
            if (buffer->region == ETHOSU_REGION_FAST && is_in_the_way && (!largest || buffer->bytes > largest->bytes))
                largest = buffer;
        }
        vec_each(buffer, &search->program->buffers) {
            if (*buffer == largest || (round >= PATIENCE && (*buffer)->bytes >= largest->bytes))
                (*buffer)->region = ETHOSU_REGION_ARENA;
        }
        restart(search);
    }
}

// The whole ladder. With a fast region, enough is left out of that for the smallest plan to be within `limit`.
static Plans plan_ladder_within(Search *search, int64_t limit) {
    Plans plans = plan_whole_ladder(search);
    if (!limit || !ethosu_has_fast_region(search->program->system)) return plans;
    for (int64_t budget = scaled(limit, RUNG); plan_sram_bytes(smallest_plan(&plans)) > limit;
         budget = scaled(budget, RUNG)) {
        spill(search, budget);
        plans = plan_whole_ladder(search);
    }
    return plans;
}

static void report_too_small(const Plan *smallest, int64_t limit, bool is_the_systems) {
    const Program *program = smallest->program;
    long long needed = plan_sram_bytes(smallest);
    error_at(program->ctx, program->function->span, "the model does not fit in %lld bytes of SRAM: the least is %lld",
             (long long)limit, needed);
    plan_note_peaks(smallest);
    if (is_the_systems) add_note(program->ctx, "the limit is that of memory mode %s", program->system->memory_mode);
    add_help(program->ctx, "`--sram %lld` fits, and `--sweep` shows what more would gain", needed);
}

static Plan *choose_plan(Search *search, Goal goal) {
    const EthosuSystem *system = search->program->system;
    int64_t limit = goal.sram_limit ? goal.sram_limit : system->sram_bytes;
    if (!goal.sram_limit) {
        if (limit && ethosu_has_fast_region(system)) spill(search, scaled(limit, RUNG));
        Plan *plan = plan_for_goal(search, goal.smallest, limit);
        if (plan) return plan;
    }
    Plans plans = plan_ladder_within(search, limit);
    if (plan_sram_bytes(smallest_plan(&plans)) > limit) {
        report_too_small(smallest_plan(&plans), limit, !goal.sram_limit);
        return NULL;
    }
    add_plans_near(search, limit, &plans);
    return best_within(&plans, limit, goal.smallest);
}

bool ethosu_compile(Context *ctx, const EthosuJob *job, Compiled *compiled) {
    Search search = start_search(ctx, job);
    Plan *plan = choose_plan(&search, job->goal);
    if (!plan || !plan_package(plan, job->source, &compiled->file)) return false;
    plan_describe(plan, compiled);
    return true;
}

bool ethosu_sweep(Context *ctx, const EthosuJob *job, Sweep *sweep) {
    Search search = start_search(ctx, job);
    Plans plans = plan_whole_ladder(&search);
    // From the fastest down, each point is the best of those that are smaller than the last.
    for (const Plan *plan = best_within(&plans, INT64_MAX, false); plan;
         plan = best_within(&plans, plan_sram_bytes(plan) - 1, false))
        vec_push(ctx->arena, sweep, (SweepPoint){plan_sram_bytes(plan), llround(plan->cycles)});
    for (int low = 0, high = sweep->count - 1; low < high; low++, high--) {
        SweepPoint point = sweep->items[low];
        sweep->items[low] = sweep->items[high];
        sweep->items[high] = point;
    }
    return true;
}
