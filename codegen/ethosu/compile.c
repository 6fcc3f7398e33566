// Carries out the schedule that best meets the goal, and keeps the promise about SRAM.
#include "codegen/ethosu/compile.h"

#include <math.h>

#include "codegen/ethosu/ladder.h"
#include "codegen/ethosu/plan.h"

// The share of a fast region that its buffers are first cut down to, which leaves room for weights and for gaps.
static const double FAST_SHARE = 0.8;

// A ladder for each style of program that is worth a search. The first one's prices hold for all.
typedef struct Search {
    Arena *arena;
    const EthosuSystem *system;
    Memo *memo;
    VEC(Ladder) ladders;
} Search;

typedef VEC(Plan *) Plans;

static Plan *carry_out(const Schedule *schedule) {
    Plan *plan = plan_sequence(schedule);
    plan_allocate(plan);
    plan_emit(plan);
    return plan;
}

// A schedule counts bytes, but the gaps that its feature maps leave may be too scattered to hold the rest. If a plan
// has missed its budget by much, this adds a schedule whose maps leave that much more of it.
static void add_second_try(Search *search, const Plan *plan, Schedules *schedules) {
    const double much = 0.02;
    const Schedule *missed = &plan->schedule;
    int64_t excess = plan_sram_bytes(plan) - missed->budget;
    if (missed->reserved || excess <= budget_share(missed->budget, much)) return;
    Schedule schedule = scheduler_search(missed->scheduler, missed->budget, excess);
    if (schedule.groups.count) vec_push(search->arena, schedules, schedule);
}

static double plan_price(const Search *search, const Plan *plan, bool smallest) {
    Trade trade = {plan_sram_bytes(plan), plan->cycles};
    vec_each(payload, &plan->payloads) trade.command_bytes += (int64_t)payload->size;
    return ladder_price(search->ladders.items, smallest, trade);
}

// Moves buffers from the fast region to the arena until some schedule is within `budget`: the largest at each step
// that stands in the way.
static void spill(Ladder *ladder, int64_t budget) {
    enum { PATIENCE = 16 }; // after so many, all that are as large go at once
    for (int round = 0; ladder->plain > budget; round++) {
        Obstacles obstacles = scheduler_obstacles(ladder->scheduler, budget, 1);
        if (!obstacles.count) return;
        int64_t largest = 0;
        Buffer *chosen = NULL;
        vec_each(item, &ladder->program->buffers) {
            Buffer *buffer = *item;
            bool is_in_the_way = buffer->first <= obstacles.items[0] && buffer->last >= obstacles.items[0];
            if (buffer->region != ETHOSU_REGION_FAST || !is_in_the_way || buffer->bytes <= largest) continue;
            chosen = buffer;
            largest = buffer->bytes;
        }
        vec_each(buffer, &ladder->program->buffers) {
            if (*buffer == chosen || (round >= PATIENCE && (*buffer)->bytes >= largest))
                (*buffer)->region = ETHOSU_REGION_ARENA;
        }
        *ladder = ladder_start(ladder->arena, ladder->program);
    }
}

// NULL if it has failed.
static Program *build_program(Context *ctx, const EthosuJob *job, const Partition *partition, Style style) {
    Program *program = ethosu_program_build(ctx, job->function, partition, job->system, style);
    if (program) ethosu_choose_layouts(program);
    return program;
}

// In the order of the source if that needs less SRAM than ours does.
static Program *better_ordered(Context *ctx, Arena *scratch, const EthosuJob *job, const Partition *partition) {
    Program *ours = build_program(ctx, job, partition, (Style){.reorders = true});
    if (!ours || !ours->is_reordered) return ours;
    Program *written = build_program(ctx, job, partition, (Style){0});
    return !written || ethosu_peak_bytes(scratch, written) < ethosu_peak_bytes(scratch, ours) ? written : ours;
}

static bool add_ladder(Search *search, Program *program, Goal goal) {
    if (!program) return false;
    const EthosuSystem *system = search->system;
    program->memo = search->memo;
    ethosu_find_filters(program);
    ethosu_gather_operands(program);
    vec_push(search->arena, &search->ladders, ladder_start(search->arena, program));
    if (system->sram_bytes && ethosu_has_fast_region(system) && goal.sram_limit <= system->sram_bytes)
        spill(&vec_last(&search->ladders), budget_share(system->sram_bytes, FAST_SHARE));
    return true;
}

static bool start_search(Context *ctx, const EthosuJob *job, Search *search) {
    const double noticeable = 0.02; // of the SRAM
    *search = (Search){arena_create(ctx), job->system, NEW(ctx->arena, Memo)};
    Partition partition = partition_function(ctx, job->function, job->refusals);
    Program *program = better_ordered(ctx, search->arena, job, &partition);
    if (!add_ladder(search, program, job->goal)) return false;
    if (program->early_bytes <= budget_share(search->ladders.items->plain, noticeable)) return true;
    Style copying = {program->style.reorders, .copies_early_parts = true};
    return add_ladder(search, build_program(ctx, job, &partition, copying), job->goal);
}

// Carries out the schedule that looks best. If that packs badly, it tries those that still look better than what it
// came to. NULL if none of them is within the system's own limit.
static Plan *plan_for_goal(Search *search, bool smallest) {
    enum { TRIES = 4 };
    const double worthwhile = 0.01; // the gain in price for which another schedule is tried
    const double kinship = 0.3;     // how far apart two budgets may be, as the logarithm of their ratio, and fare alike
    int64_t limit = search->system->sram_bytes;
    Schedules candidates = {0};
    vec_each(ladder, &search->ladders) ladder_add_candidates(ladder, smallest, limit, &candidates);
    double *hopes = NEW_ARRAY(search->arena, double, candidates.count), best_price = INFINITY;
    for (int i = 0; i < candidates.count; i++)
        hopes[i] = ladder_price(search->ladders.items, smallest, schedule_trade(&candidates.items[i]));

    Plan *best = NULL;
    for (int try = 0; try < TRIES && candidates.count; try++) {
        int next = 0;
        for (int i = 1; i < candidates.count; i++) next = hopes[i] < hopes[next] ? i : next;
        if (hopes[next] >= best_price - worthwhile) break;
        const Schedule *schedule = &candidates.items[next];
        Plan *plan = carry_out(schedule);
        double price = plan_price(search, plan, smallest), surprise = price - hopes[next];
        // Schedules for about the same budget tend to disappoint alike, if not as much.
        for (int i = 0; i < candidates.count; i++) {
            double distance = fabs(log((double)(candidates.items[i].budget + 1) / (double)(schedule->budget + 1)));
            if (candidates.items[i].program == schedule->program)
                hopes[i] += MAX(surprise, 0) / 2 * MAX(1 - distance / kinship, 0);
        }
        hopes[next] = INFINITY;
        bool is_better = price < best_price && (!limit || plan_sram_bytes(plan) <= limit);
        const Plan *loser = is_better ? best : plan;
        if (loser) arena_destroy(loser->arena);
        if (!is_better) continue;
        best = plan;
        best_price = price;
    }
    return best;
}

static Plans plan_all_rungs(Search *search) {
    Schedules schedules = {0};
    vec_each(ladder, &search->ladders) ladder_add_all(ladder, search->system->sram_bytes, &schedules);
    Plans plans = {0};
    while (plans.count < schedules.count) {
        Plan *plan = carry_out(&schedules.items[plans.count]);
        vec_push(search->arena, &plans, plan);
        add_second_try(search, plan, &schedules);
        report_progress(plan->program->ctx, "scheduling", plans.count, schedules.count);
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
static Plans plan_rungs_within(Search *search, int64_t limit) {
    Plans plans = plan_all_rungs(search);
    if (!ethosu_has_fast_region(search->system)) return plans;
    for (int64_t budget = limit; plan_sram_bytes(smallest_plan(&plans)) > limit; plans = plan_all_rungs(search)) {
        budget = budget_share(budget, FAST_SHARE);
        vec_each(ladder, &search->ladders) spill(ladder, budget);
    }
    return plans;
}

// The ladder's rungs may leave some of a limit unused, which a few more schedules try to put to use.
static void add_plans_near(Ladder *ladder, int64_t limit, Plans *plans) {
    enum { TRIES = 4 };
    int64_t budget = budget_share(MIN(limit, ladder->ample), 1);
    for (int try = 0; try < TRIES && budget >= 0; try++) {
        Schedule schedule = scheduler_search(ladder->scheduler, budget, 0);
        if (!schedule.groups.count) return;
        vec_push(ladder->arena, plans, carry_out(&schedule));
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
        double price = smallest ? plan_price(search, plan, true) : round(plan->cycles);
        if (bytes > limit || price > best_price || (best && price == best_price && bytes >= plan_sram_bytes(best)))
            continue;
        best = plan;
        best_price = price;
    }
    return best;
}

static void report_too_small(const Search *search, const Plan *smallest, int64_t limit, bool is_the_systems) {
    enum { MOST_OBSTACLES = 16 };
    const Program *program = smallest->program;
    const Ladder *ladder = search->ladders.items;
    while (ladder->program != program) ladder++;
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
    int64_t limit = goal.sram_limit ? goal.sram_limit : search->system->sram_bytes;
    Plans plans = plan_rungs_within(search, limit);
    if (plan_sram_bytes(smallest_plan(&plans)) > limit) {
        report_too_small(search, smallest_plan(&plans), limit, !goal.sram_limit);
        return NULL;
    }
    vec_each(ladder, &search->ladders) add_plans_near(ladder, limit, &plans);
    return best_within(search, &plans, limit, goal.smallest);
}

bool ethosu_compile(Context *ctx, const EthosuJob *job, Compiled *compiled) {
    Search search;
    Plan *plan = start_search(ctx, job, &search) ? choose_plan(&search, job->goal) : NULL;
    if (!plan || !plan_package(plan, job->source, &compiled->file)) return false;
    plan_describe(plan, compiled);
    return true;
}

bool ethosu_sweep(Context *ctx, const EthosuJob *job, Sweep *sweep) {
    const double noticeable = 0.995; // of the cycles of the point before
    Search search;
    if (!start_search(ctx, job, &search)) return false;
    Plans plans = plan_all_rungs(&search), front = {0};
    for (Plan *plan = best_within(&search, &plans, INT64_MAX, false); plan;
         plan = best_within(&search, &plans, plan_sram_bytes(plan) - 1, false))
        vec_push(search.arena, &front, plan);
    while (front.count) {
        const Plan *plan = vec_pop(&front);
        if (!sweep->count || plan->cycles < noticeable * (double)vec_last(sweep).cycles)
            vec_push(ctx->arena, sweep, (SweepPoint){plan_sram_bytes(plan), llround(plan->cycles)});
    }
    return true;
}
