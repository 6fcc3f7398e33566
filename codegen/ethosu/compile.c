// Carries out the schedule that best meets the goal, and keeps the promise about SRAM.
#include "codegen/ethosu/compile.h"

#include <math.h>

#include "codegen/ethosu/schedule/ladder.h"
#include "codegen/ethosu/schedule/plan.h"

// The share of a fast region that its buffers are first cut down to, which leaves room for weights and for gaps.
static const double FAST_SHARE = 0.8;

// A ladder for each style of program that is worth a search. The first one's prices and limits hold for all.
typedef struct Search {
    Arena *arena;
    const EthosuSystem *system;
    Memo *memo;
    VEC(Ladder) ladders;
} Search;

static Plan *carry_out(const Schedule *schedule, bool shows_progress) {
    Plan *plan = plan_sequence(schedule, shows_progress);
    plan_allocate(plan);
    plan_emit(plan);
    return plan;
}

static Trade plan_trade(const Plan *plan) {
    Trade trade = {plan_sram_bytes(plan), plan->cycles};
    vec_each(payload, &plan->payloads) trade.command_bytes += (int64_t)payload->size;
    return trade;
}

static double price_of(const Search *search, bool smallest, Trade trade) {
    return ladder_price(search->ladders.items, smallest, trade);
}

// Programs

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
    if (!add_ladder(search, build_program(ctx, job, &partition, copying), job->goal)) return false;
    Ladder *ladders = search->ladders.items;
    memcpy(ladders[1].most_cycles, ladders[0].most_cycles, sizeof ladders->most_cycles);
    return true;
}

// Goals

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
        hopes[i] = price_of(search, smallest, schedule_trade(&candidates.items[i]));

    Plan *best = NULL;
    for (int try = 0; try < TRIES && candidates.count; try++) {
        int next = 0;
        for (int i = 1; i < candidates.count; i++) next = hopes[i] < hopes[next] ? i : next;
        if (hopes[next] >= best_price - worthwhile) break;
        const Schedule *schedule = &candidates.items[next];
        Plan *plan = carry_out(schedule, true);
        double price = price_of(search, smallest, plan_trade(plan)), surprise = price - hopes[next];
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

// Limits

// What a schedule came to. Its plan is not kept, as a plan can be large, and comes out the same each time.
typedef struct Trial {
    Schedule schedule;
    Trade trade;
} Trial;

typedef VEC(Trial) Trials;

// Returns the SRAM that it takes.
static int64_t add_trial(Search *search, const Schedule *schedule, Trials *trials) {
    Plan *plan = carry_out(schedule, false);
    vec_push(search->arena, trials, (Trial){*schedule, plan_trade(plan)});
    arena_destroy(plan->arena);
    return vec_last(trials).trade.sram_bytes;
}

// A schedule counts bytes, but the gaps that its feature maps leave may be too scattered to hold the rest. Where one
// misses its budget by much, another is tried whose maps leave that much more of it.
static void try_rung(Search *search, const Schedule *rung, Trials *trials) {
    const double much = 0.02;
    int64_t excess = add_trial(search, rung, trials) - rung->budget;
    if (excess <= budget_share(rung->budget, much)) return;
    Schedule second = scheduler_search(rung->scheduler, rung->budget, excess);
    if (second.groups.count) add_trial(search, &second, trials);
}

// Leaves out the rungs that are expected to need more than `most`.
static Trials try_rungs(Search *search, int64_t most) {
    Schedules rungs = {0};
    Trials trials = {0};
    vec_each(ladder, &search->ladders) ladder_add_all(ladder, search->system->sram_bytes, &rungs);
    vec_each(rung, &rungs) {
        report_progress(rung->program->ctx, "trying schedules", rung - rungs.items, rungs.count);
        if (rung->peak <= most) try_rung(search, rung, &trials);
    }
    return trials;
}

// The fastest that fits, or with `smallest` the best for that goal. NULL if none fits.
static const Trial *best_within(const Search *search, const Trials *trials, int64_t limit, bool smallest) {
    const Trial *best = NULL;
    double best_price = INFINITY;
    vec_each(trial, trials) {
        int64_t bytes = trial->trade.sram_bytes;
        double price = smallest ? price_of(search, true, trial->trade) : round(trial->trade.cycles);
        if (bytes > limit || price > best_price || (best && price == best_price && bytes >= best->trade.sram_bytes))
            continue;
        best = trial;
        best_price = price;
    }
    return best;
}

// If none fits, all rungs have been tried. With a fast region, enough is left out of that for one to fit.
static Trials try_rungs_within(Search *search, int64_t limit) {
    const double hopeless = 1.5; // times the limit
    for (int64_t budget = limit;;) {
        Trials trials = try_rungs(search, budget_share(MIN(limit, INT64_MAX / 2), hopeless));
        if (best_within(search, &trials, limit, false)) return trials;
        if (!ethosu_has_fast_region(search->system)) return try_rungs(search, INT64_MAX);
        budget = budget_share(budget, FAST_SHARE);
        vec_each(ladder, &search->ladders) spill(ladder, budget);
    }
}

// The ladder's rungs may leave some of a limit unused, which a few more schedules try to put to use.
static void try_near(Search *search, const Ladder *ladder, int64_t limit, Trials *trials) {
    enum { TRIES = 4 };
    int64_t budget = budget_share(MIN(limit, ladder->ample), 1);
    for (int try = 0; try < TRIES && budget >= 0; try++) {
        Schedule schedule = scheduler_search(ladder->scheduler, budget, 0);
        if (!schedule.groups.count) return;
        int64_t excess = add_trial(search, &schedule, trials) - limit;
        if (excess <= 0) return;
        budget -= round_up(excess << try, ETHOSU_ALIGNMENT);
    }
}

static void report_too_small(const Search *search, const Trials *trials, int64_t limit, bool is_the_systems) {
    enum { MOST_OBSTACLES = 16 };
    const Trial *smallest = trials->items;
    vec_each(trial, trials) smallest = trial->trade.sram_bytes < smallest->trade.sram_bytes ? trial : smallest;
    const Program *program = smallest->schedule.program;
    const Ladder *ladder = search->ladders.items;
    while (ladder->program != program) ladder++;
    long long needed = smallest->trade.sram_bytes;
    error_at(program->ctx, program->function->span, "the model does not fit in %lld byte%s of SRAM: the least is %lld",
             (long long)limit, plural(limit), needed);
    schedule_note_obstacles(&smallest->schedule,
                            scheduler_obstacles(ladder->scheduler, ladder->too_little, MOST_OBSTACLES));
    if (is_the_systems) add_note(program->ctx, "the limit is that of memory mode %s", program->system->memory_mode);
    add_help(program->ctx, "`--sram %lld` fits, and `--sweep` shows what more would gain", needed);
}

static Plan *choose_plan(Search *search, Goal goal) {
    Plan *plan = goal.sram_limit ? NULL : plan_for_goal(search, goal.smallest);
    if (plan) return plan;
    int64_t limit = goal.sram_limit ? goal.sram_limit : search->system->sram_bytes;
    Trials trials = try_rungs_within(search, limit);
    if (!best_within(search, &trials, limit, false)) {
        report_too_small(search, &trials, limit, !goal.sram_limit);
        return NULL;
    }
    vec_each(ladder, &search->ladders) try_near(search, ladder, limit, &trials);
    return carry_out(&best_within(search, &trials, limit, goal.smallest)->schedule, true);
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
    Trials trials = try_rungs(&search, INT64_MAX);
    VEC(Trade) front = {0};
    for (const Trial *trial = best_within(&search, &trials, INT64_MAX, false); trial;
         trial = best_within(&search, &trials, trial->trade.sram_bytes - 1, false))
        vec_push(search.arena, &front, trial->trade);
    while (front.count) {
        Trade trade = vec_pop(&front);
        if (!sweep->count || trade.cycles < noticeable * (double)vec_last(sweep).cycles)
            vec_push(ctx->arena, sweep, (SweepPoint){trade.sram_bytes, llround(trade.cycles)});
    }
    return true;
}
