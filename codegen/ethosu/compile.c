// Carries out the schedule that best meets the goal, and keeps the promise about SRAM.
#include "codegen/ethosu/compile.h"

#include <math.h>

#include "codegen/ethosu/ladder.h"
#include "codegen/ethosu/plan.h"

// The share of a fast region that its buffers are first cut down to, which leaves room for weights and for gaps.
static const double FAST_SHARE = 0.8;

typedef struct Search {
    Program *program;
    Ladder ladder;
} Search;

typedef VEC(Plan *) Plans;

static Plan *carry_out(const Search *search, const Schedule *schedule) {
    Plan *plan = plan_sequence(search->program, search->ladder.estimator, schedule);
    plan_allocate(plan);
    plan_emit(plan);
    return plan;
}

// Moves buffers from the fast region to the arena until some schedule is within `budget`: the largest at each step
// that stands in the way.
static void spill(Search *search, int64_t budget) {
    enum { PATIENCE = 16 }; // after so many, all that are as large go at once
    for (int round = 0; search->ladder.plain > budget; round++) {
        Obstacles obstacles = scheduler_obstacles(search->ladder.scheduler, budget, 1);
        if (!obstacles.count) return;
        int64_t largest = 0;
        Buffer *chosen = NULL;
        vec_each(item, &search->program->buffers) {
            Buffer *buffer = *item;
            bool is_in_the_way = buffer->first <= obstacles.items[0] && buffer->last >= obstacles.items[0];
            if (buffer->region != ETHOSU_REGION_FAST || !is_in_the_way || buffer->bytes <= largest) continue;
            chosen = buffer;
            largest = buffer->bytes;
        }
        vec_each(buffer, &search->program->buffers) {
            if (*buffer == chosen || (round >= PATIENCE && (*buffer)->bytes >= largest))
                (*buffer)->region = ETHOSU_REGION_ARENA;
        }
        search->ladder = ladder_start(search->ladder.arena, search->program);
    }
}

// In the order of the source if that needs less SRAM than ours does. NULL if it has failed.
static Program *best_program(Context *ctx, Arena *scratch, const EthosuJob *job) {
    Partition partition = partition_function(ctx, job->function, job->refusals);
    Program *ours = ethosu_program_build(ctx, job->function, &partition, job->system, true);
    if (!ours) return NULL;
    ethosu_choose_layouts(ours);
    if (!ours->is_reordered) return ours;
    Program *written = ethosu_program_build(ctx, job->function, &partition, job->system, false);
    if (!written) return NULL;
    ethosu_choose_layouts(written);
    return ethosu_peak_bytes(scratch, written) < ethosu_peak_bytes(scratch, ours) ? written : ours;
}

// Without a program if that has failed.
static Search start_search(Context *ctx, const EthosuJob *job) {
    Arena *arena = arena_create(ctx);
    Search search = {best_program(ctx, arena, job)};
    if (!search.program) return search;
    ethosu_find_filters(search.program);
    search.ladder = ladder_start(arena, search.program);
    if (job->system->sram_bytes && ethosu_has_fast_region(job->system) &&
        job->goal.sram_limit <= job->system->sram_bytes)
        spill(&search, budget_share(job->system->sram_bytes, FAST_SHARE));
    return search;
}

// Carries out the schedule that looks best. If that packs badly, it tries those that still look better than what it
// came to. NULL if none of them is within the system's own limit.
static Plan *plan_for_goal(Search *search, bool smallest) {
    enum { TRIES = 4 };
    const double worthwhile = 0.01; // the gain in price for which another schedule is tried
    const double kinship = 0.3;     // how far apart two budgets may be, as the logarithm of their ratio, and fare alike
    const Ladder *ladder = &search->ladder;
    int64_t limit = search->program->system->sram_bytes;
    Schedules candidates = ladder_candidates(&search->ladder, smallest, limit);
    double *hopes = NEW_ARRAY(ladder->arena, double, candidates.count), best_price = INFINITY;
    for (int i = 0; i < candidates.count; i++)
        hopes[i] = ladder_price(ladder, smallest, candidates.items[i].budget, candidates.items[i].cycles);

    Plan *best = NULL;
    for (int try = 0; try < TRIES && candidates.count; try++) {
        int next = 0;
        for (int i = 1; i < candidates.count; i++) next = hopes[i] < hopes[next] ? i : next;
        if (hopes[next] >= best_price - worthwhile) break;
        const Schedule *schedule = &candidates.items[next];
        Plan *plan = carry_out(search, schedule);
        double price = ladder_price(ladder, smallest, plan_sram_bytes(plan), plan->cycles),
               surprise = price - hopes[next];
        // Schedules for about the same budget tend to disappoint alike.
        for (int i = 0; i < candidates.count; i++) {
            double distance = fabs(log((double)(candidates.items[i].budget + 1) / (double)(schedule->budget + 1)));
            hopes[i] += MAX(surprise, 0) * MAX(1 - distance / kinship, 0);
        }
        hopes[next] = INFINITY;
        if (price >= best_price || (limit && plan_sram_bytes(plan) > limit)) continue;
        best = plan;
        best_price = price;
    }
    return best;
}

static Plans plan_whole_ladder(Search *search) {
    Context *ctx = search->program->ctx;
    Schedules schedules = ladder_all(&search->ladder, search->program->system->sram_bytes);
    Plans plans = {0};
    vec_each(schedule, &schedules) {
        vec_push(search->ladder.arena, &plans, carry_out(search, schedule));
        report_progress(ctx, "scheduling", plans.count, schedules.count);
    }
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

// With a fast region, enough is left out of that for the smallest plan to be within `limit`.
static Plans plan_ladder_within(Search *search, int64_t limit) {
    Plans plans = plan_whole_ladder(search);
    if (!ethosu_has_fast_region(search->program->system)) return plans;
    for (int64_t budget = limit; plan_sram_bytes(smallest_plan(&plans)) > limit; plans = plan_whole_ladder(search)) {
        budget = budget_share(budget, FAST_SHARE);
        spill(search, budget);
    }
    return plans;
}

// The ladder's rungs may leave some of a limit unused, which a few more schedules try to put to use.
static void add_plans_near(Search *search, int64_t limit, Plans *plans) {
    enum { TRIES = 4 };
    int64_t budget = budget_share(MIN(limit, search->ladder.ample), 1);
    for (int try = 0; try < TRIES && budget >= 0; try++) {
        Schedule schedule = scheduler_search(search->ladder.scheduler, budget);
        if (!schedule.groups.count) return;
        vec_push(search->ladder.arena, plans, carry_out(search, &schedule));
        int64_t excess = plan_sram_bytes(vec_last(plans)) - limit;
        if (excess <= 0) return;
        budget -= round_up(excess << try, ETHOSU_ALIGNMENT);
    }
}

// The fastest plan that fits, or with `smallest` the best for that goal. NULL if none fits.
static Plan *best_within(const Search *search, const Plans *plans, int64_t limit, bool smallest) {
    Plan *best = NULL;
    double best_price = INFINITY;
    vec_each(item, plans) {
        Plan *plan = *item;
        int64_t bytes = plan_sram_bytes(plan);
        double price = smallest ? ladder_price(&search->ladder, true, bytes, plan->cycles) : round(plan->cycles);
        if (bytes > limit || price > best_price || (best && price == best_price && bytes >= plan_sram_bytes(best)))
            continue;
        best = plan;
        best_price = price;
    }
    return best;
}

static void report_too_small(const Ladder *ladder, const Plan *smallest, int64_t limit, bool is_the_systems) {
    enum { MOST_OBSTACLES = 16 };
    const Program *program = smallest->program;
    long long needed = plan_sram_bytes(smallest);
    error_at(program->ctx, program->function->span, "the model does not fit in %lld byte%s of SRAM: the least is %lld",
             (long long)limit, plural(limit), needed);
    plan_note_obstacles(smallest, scheduler_obstacles(ladder->scheduler, ladder->too_little, MOST_OBSTACLES));
    if (is_the_systems) add_note(program->ctx, "the limit is that of memory mode %s", program->system->memory_mode);
    add_help(program->ctx, "`--sram %lld` fits, and `--sweep` shows what more would gain", needed);
}

static Plan *choose_plan(Search *search, Goal goal) {
    Plan *plan = goal.sram_limit ? NULL : plan_for_goal(search, goal.smallest);
    if (plan) return plan;
    int64_t limit = goal.sram_limit ? goal.sram_limit : search->program->system->sram_bytes;
    Plans plans = plan_ladder_within(search, limit);
    if (plan_sram_bytes(smallest_plan(&plans)) > limit) {
        report_too_small(&search->ladder, smallest_plan(&plans), limit, !goal.sram_limit);
        return NULL;
    }
    add_plans_near(search, limit, &plans);
    return best_within(search, &plans, limit, goal.smallest);
}

bool ethosu_compile(Context *ctx, const EthosuJob *job, Compiled *compiled) {
    Search search = start_search(ctx, job);
    Plan *plan = search.program ? choose_plan(&search, job->goal) : NULL;
    if (!plan || !plan_package(plan, job->source, &compiled->file)) return false;
    plan_describe(plan, compiled);
    return true;
}

bool ethosu_sweep(Context *ctx, const EthosuJob *job, Sweep *sweep) {
    const double noticeable = 0.995; // of the cycles of the point before
    Search search = start_search(ctx, job);
    if (!search.program) return false;
    Plans plans = plan_whole_ladder(&search), front = {0};
    for (Plan *plan = best_within(&search, &plans, INT64_MAX, false); plan;
         plan = best_within(&search, &plans, plan_sram_bytes(plan) - 1, false))
        vec_push(search.ladder.arena, &front, plan);
    while (front.count) {
        const Plan *plan = vec_pop(&front);
        if (!sweep->count || plan->cycles < noticeable * (double)vec_last(sweep).cycles)
            vec_push(ctx->arena, sweep, (SweepPoint){plan_sram_bytes(plan), llround(plan->cycles)});
    }
    return true;
}
