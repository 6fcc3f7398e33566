// Chooses the schedule that best meets the goal, and keeps the promise about SRAM.
//
// A schedule is cheap to find, but its cycles and bytes are estimates. A plan is exact, as its weights are encoded and
// its buffers packed, but it is dear. So without a limit, plans are made only for the few schedules that promise most.
// With a limit, one is made for every schedule that might fit, and the limit is checked on the plans.
#include "codegen/ethosu/compile.h"

#include <math.h>
#include <stdlib.h>

#include "codegen/ethosu/schedule/budgets.h"
#include "codegen/ethosu/schedule/plan.h"

// The share of a fast region that its buffers are first cut down to, which leaves room for gaps, and the share of that
// which is tried next if no plan fits. They are empirical: tests/bench/bench_vela.py measures what a change does.
static const double FIRST_FAST_SHARE = 0.95;
static const double FAST_SHARE = 0.8;

// There is a series of budgets for each placement that is worth a search. The first one's prices and limits hold for
// all.
typedef struct Search {
    Arena *arena;
    const EthosuSystem *system;
    SearchCache *cache;
    VEC(BudgetSeries) programs;
} Search;

static Plan *make_plan(const Schedule *schedule, bool shows_progress) {
    Plan *plan = plan_sequence(schedule, shows_progress);
    plan_allocate(plan);
    plan_emit(plan);
    return plan;
}

static ScheduleCost plan_cost(const Plan *plan) {
    ScheduleCost cost = {.sram_bytes = plan_sram_bytes(plan), .cycles = plan->cycles};
    vec_each(payload, &plan->payloads) cost.command_bytes += (int64_t)payload->size;
    return cost;
}

static double price_of(const Search *search, ScheduleCost cost) {
    return budgets_price(search->programs.items, cost);
}

static double size_bound(const Search *search) {
    return search->programs.items->limits.size_cycles;
}

// Programs

// How often its bytes are read or written, on average.
static double passes_over(const Program *program, const Buffer *buffer) {
    double bytes = 0;
    for (int index = buffer->first; index <= buffer->last; index++) {
        step_each_map(map, &program->steps.items[index]) {
            if (map->buffer == buffer)
                bytes += (double)map->size.height * map->size.width * map->size.depth * scalar_bytes(map->type);
        }
    }
    return bytes / (double)buffer->bytes;
}

static bool is_in_the_way(const Buffer *buffer, int step) {
    return buffer->region == ETHOSU_REGION_FAST && buffer->first <= step && buffer->last >= step;
}

// Of the large buffers that are alive at a step, returns the one that costs the least traffic in DRAM for the room that
// it frees. A long life counts for a little, as it may clear other steps too, so that is often a skip connection.
static Buffer *cheapest_to_spill(const Program *program, int step) {
    int64_t largest = 0;
    vec_each(buffer, &program->buffers) {
        if (is_in_the_way(*buffer, step)) largest = MAX(largest, (*buffer)->bytes);
    }
    Buffer *cheapest = NULL;
    double least = INFINITY;
    vec_each(item, &program->buffers) {
        Buffer *buffer = *item;
        if (!is_in_the_way(buffer, step) || 2 * buffer->bytes < largest) continue;
        double price = passes_over(program, buffer) / log(2.0 + buffer->last - buffer->first);
        if (price < least) cheapest = buffer;
        least = MIN(least, price);
    }
    return cheapest;
}

// Moves buffers from the fast region to the arena until some schedule is within `budget`: one at each step that stands
// in the way.
static void spill(BudgetSeries *series, int64_t budget) {
    enum { MAX_SINGLE_SPILLS = 16 }; // after so many, all that are as large go at once
    for (int round = 0; series->untiled_peak_bytes > budget; round++) {
        Bottlenecks bottlenecks = scheduler_bottlenecks(series->scheduler, budget, 1);
        if (!bottlenecks.count) return;
        const Buffer *chosen = cheapest_to_spill(series->program, bottlenecks.items[0]);
        int64_t bytes = chosen ? chosen->bytes : 0;
        vec_each(buffer, &series->program->buffers) {
            if (*buffer == chosen || (round >= MAX_SINGLE_SPILLS && (*buffer)->bytes >= bytes))
                (*buffer)->region = ETHOSU_REGION_ARENA;
        }
        *series = budgets_start(series->arena, series->program);
    }
}

static Program *build_program(Context *ctx, const Search *search, const EthosuJob *job, const Partition *partition,
                              PlacementOptions options) {
    options.uses_resource_variables = job->uses_resource_variables;
    Program *program = ethosu_program_build(ctx, job->function, partition, job->system, options, search->cache);
    if (program) ethosu_choose_layouts(program);
    return program;
}

// Places the nodes in the order of the source if that needs less SRAM than ours does.
static Program *better_ordered(Context *ctx, const Search *search, const EthosuJob *job, const Partition *partition) {
    Program *ours = build_program(ctx, search, job, partition, (PlacementOptions){.reorders = true});
    if (!ours || !ours->is_reordered) return ours;
    Program *written = build_program(ctx, search, job, partition, (PlacementOptions){0});
    return !written || ethosu_peak_bytes(search->arena, written) < ethosu_peak_bytes(search->arena, ours) ? written
                                                                                                          : ours;
}

static bool add_program(Search *search, Program *program, Goal goal) {
    if (!program) return false;
    const EthosuSystem *system = search->system;
    ethosu_find_filters(program);
    ethosu_gather_operands(program);
    vec_push(search->arena, &search->programs, budgets_start(search->arena, program));
    if (system->sram_bytes && ethosu_has_fast_region(system) && goal.sram_limit <= system->sram_bytes)
        spill(&vec_last(&search->programs), budget_share(system->sram_bytes, FIRST_FAST_SHARE));
    return true;
}

static bool start_search(Context *ctx, const EthosuJob *job, Search *search) {
    const double min_share = 0.02; // of the SRAM, that a second placement must be able to save
    *search = (Search){.arena = arena_create(ctx), .system = job->system, .cache = NEW(ctx->arena, SearchCache)};
    Partition partition = partition_function(ctx, job->function, job->refusals);
    Program *program = better_ordered(ctx, search, job, &partition);
    if (!add_program(search, program, job->goal)) return false;
    if (program->early_bytes <= budget_share(search->programs.items->untiled_peak_bytes, min_share)) return true;
    PlacementOptions copying = {.reorders = program->options.reorders, .copies_early_parts = true};
    if (!add_program(search, build_program(ctx, search, job, &partition, copying), job->goal)) return false;
    BudgetSeries *programs = search->programs.items;
    programs[1].limits = programs[0].limits;
    return true;
}

// Speed

// A schedule counts bytes, but the gaps that its feature maps leave may be too scattered to hold the rest. Where a plan
// misses its budget by much, this returns a schedule whose maps leave that much more of it. Otherwise it has no groups.
static Schedule with_more_room(const Schedule *schedule, int64_t sram_bytes) {
    const double max_excess_share = 0.02;
    int64_t excess = sram_bytes - schedule->budget;
    if (excess <= budget_share(schedule->budget, max_excess_share)) return (Schedule){0};
    return scheduler_search(schedule->scheduler, schedule->budget, schedule->reserved + excess);
}

typedef struct Candidate {
    Schedule schedule;
    double predicted_price; // infinite once it has been tried
} Candidate;

typedef VEC(Candidate) Candidates;

static void add_candidate(Search *search, Candidates *candidates, const Schedule *schedule) {
    if (!schedule->groups.count) return;
    double price = price_of(search, schedule_cost(schedule));
    vec_push(search->arena, candidates, (Candidate){.schedule = *schedule, .predicted_price = price});
}

// Schedules for about the same budget tend to miss their prediction too, if not by as much.
static void correct_predictions(Candidates *candidates, const Schedule *tried, double error) {
    const double budget_log_ratio = 0.3; // within which two budgets tend to pack alike
    vec_each(candidate, candidates) {
        double distance = fabs(log((double)(candidate->schedule.budget + 1) / (double)(tried->budget + 1)));
        if (candidate->schedule.program == tried->program)
            candidate->predicted_price += MAX(error, 0) / 2 * MAX(1 - distance / budget_log_ratio, 0);
    }
}

// Makes a plan of the schedule that looks best. If that packs badly, it tries those that still look better than what it
// came to. Returns NULL if none of them is within the system's own limit.
static Plan *plan_for_speed(Search *search) {
    // These trade compile time for the last percent of the price.
    enum { TRIES = 4, SMALL_TRIES = 12, SMALL_STEPS = 100, SMALL_CONSTANT_BYTES = 1 << 18 };
    const double min_gain = 0.005;   // the gain in price for which another schedule is tried
    const double small_error = 0.15; // by which the estimate of a small model can be too high
    // The plans of a small model are cheap, and its estimates poor, as they miss how its short kernels overlap.
    const BudgetSeries *first = search->programs.items;
    bool is_small = first->program->steps.count <= SMALL_STEPS && first->constant_bytes <= SMALL_CONSTANT_BYTES;
    int64_t limit = search->system->sram_bytes;
    Schedules schedules = {0};
    Candidates candidates = {0};
    vec_each(series, &search->programs) budgets_add_for_speed(series, &schedules);
    vec_each(schedule, &schedules) add_candidate(search, &candidates, schedule);

    Plan *best = NULL;
    double best_price = INFINITY;
    for (int try = 0; try < (is_small ? SMALL_TRIES : TRIES) && candidates.count; try++) {
        Candidate *next = candidates.items;
        vec_each(other, &candidates) next = other->predicted_price < next->predicted_price ? other : next;
        if (next->predicted_price >= best_price + (is_small ? small_error : -min_gain)) break;
        Plan *plan = make_plan(&next->schedule, true);
        double price = price_of(search, plan_cost(plan));
        correct_predictions(&candidates, &plan->schedule, price - next->predicted_price);
        next->predicted_price = INFINITY;
        Schedule roomier = with_more_room(&plan->schedule, plan_sram_bytes(plan));
        add_candidate(search, &candidates, &roomier);

        bool is_better = price < best_price && (!limit || plan_sram_bytes(plan) <= limit);
        const Plan *loser = is_better ? best : plan;
        if (loser) arena_destroy(loser->arena);
        if (!is_better) continue;
        best = plan;
        best_price = price;
    }
    return best;
}

// Size, and limits

// What a schedule came to. Its plan is not kept, as a plan can be large, and comes out the same each time.
typedef struct Trial {
    Schedule schedule;
    ScheduleCost cost;
} Trial;

typedef VEC(Trial) Trials;

static bool is_same_schedule(const Schedule *a, const Schedule *b) {
    if (a->program != b->program || a->budget != b->budget || a->groups.count != b->groups.count) return false;
    for (int i = 0; i < a->groups.count; i++) {
        const Group *x = &a->groups.items[i], *y = &b->groups.items[i];
        if (x->last != y->last || x->stripe != y->stripe || x->slice != y->slice || x->is_staged != y->is_staged)
            return false;
    }
    return true;
}

// Returns the SRAM that it takes.
static int64_t add_trial(Search *search, const Schedule *schedule, Trials *trials) {
    vec_each(trial, trials) {
        if (is_same_schedule(&trial->schedule, schedule)) return trial->cost.sram_bytes;
    }
    Plan *plan = make_plan(schedule, false);
    vec_push(search->arena, trials, (Trial){.schedule = *schedule, .cost = plan_cost(plan)});
    arena_destroy(plan->arena);
    return vec_last(trials).cost.sram_bytes;
}

static void try_candidate(Search *search, const Schedule *candidate, Trials *trials) {
    Schedule second = with_more_room(candidate, add_trial(search, candidate, trials));
    if (second.groups.count) add_trial(search, &second, trials);
}

// Leaves out the candidates that are expected to need more than `most`.
static Trials try_candidates(Search *search, int64_t most) {
    Schedules candidates = {0};
    Trials trials = {0};
    vec_each(series, &search->programs) budgets_add_all(series, &candidates);
    vec_each(candidate, &candidates) {
        report_progress(candidate->program->ctx, "trying schedules", candidate - candidates.items, candidates.count);
        if (candidate->peak <= most) try_candidate(search, candidate, &trials);
    }
    return trials;
}

// Returns the fastest trial within `limit` bytes, or NULL if there is none.
static const Trial *fastest_within(const Trials *trials, int64_t limit) {
    const Trial *best = NULL;
    vec_each(trial, trials) {
        if (trial->cost.sram_bytes > limit) continue;
        double gain = best ? round(best->cost.cycles) - round(trial->cost.cycles) : 1;
        if (gain > 0 || (gain == 0 && trial->cost.sram_bytes < best->cost.sram_bytes)) best = trial;
    }
    return best;
}

// Returns the smallest trial within `limit` bytes that meets size's bound on cycles, or NULL if there is none.
static const Trial *smallest_within(const Search *search, const Trials *trials, int64_t limit) {
    int64_t least = INT64_MAX;
    vec_each(trial, trials) {
        if (round(trial->cost.cycles) <= size_bound(search)) least = MIN(least, trial->cost.sram_bytes);
    }
    return least < INT64_MAX && least <= limit ? fastest_within(trials, least) : NULL;
}

static double planned_cycles(const Schedule *schedule) {
    Plan *plan = make_plan(schedule, false);
    double cycles = plan->cycles;
    arena_destroy(plan->arena);
    return cycles;
}

// The bound depends on the cycles of two schedules, and takes them from their plans, so that those are sure to meet it.
static void settle_size_bound(Search *search) {
    BudgetSeries *first = search->programs.items;
    const Schedule *thin = budgets_thin_schedule(first);
    if (!thin) return;
    double thin_cycles = planned_cycles(thin), *bound = &first->limits.size_cycles;
    budgets_admit_thin_cycles(first, thin_cycles);
    const Schedule *last = budgets_last_within_flash(first);
    if (last) *bound = round(MAX(MIN(*bound, planned_cycles(last)), thin_cycles));
    vec_each(series, &search->programs) series->limits.size_cycles = *bound;
}

static int compare_peaks(const void *left, const void *right) {
    const Schedule *a = left, *b = right;
    if (a->peak != b->peak) return a->peak < b->peak ? -1 : 1;
    return (a->budget > b->budget) - (a->budget < b->budget);
}

// Makes plans from the smallest candidate up, until none that is left can be smaller than one that meets the bound.
// Returns NULL if none meets both that and the system's own limit.
static Plan *plan_for_size(Search *search) {
    const double margin = 0.98; // A plan can be this much smaller than its schedule's estimate.
    int64_t limit = search->system->sram_bytes ? search->system->sram_bytes : INT64_MAX;
    Schedules candidates = {0};
    vec_each(series, &search->programs) budgets_add_for_size(series, &candidates);
    qsort(candidates.items, (size_t)candidates.count, sizeof(Schedule), compare_peaks);
    Trials trials = {0};
    const Trial *best = NULL;
    vec_each(candidate, &candidates) {
        if (budget_share(candidate->peak, margin) >= (best ? best->cost.sram_bytes : limit)) break;
        try_candidate(search, candidate, &trials);
        best = smallest_within(search, &trials, limit);
    }
    return best ? make_plan(&best->schedule, true) : NULL;
}

// If none fits, all candidates have been tried. With a fast region, enough is left out of that for one to fit.
static Trials try_candidates_within(Search *search, int64_t limit) {
    const double cutoff = 1.5; // times the limit: an estimate that is higher is not worth a plan
    for (int64_t budget = limit;;) {
        Trials trials = try_candidates(search, budget_share(MIN(limit, INT64_MAX / 2), cutoff));
        if (fastest_within(&trials, limit)) return trials;
        if (!ethosu_has_fast_region(search->system)) return try_candidates(search, INT64_MAX);
        budget = budget_share(budget, FAST_SHARE);
        vec_each(series, &search->programs) spill(series, budget);
    }
}

// The series' budgets may leave some of a limit unused, which a few more schedules try to put to use.
static void try_near(Search *search, const BudgetSeries *series, int64_t limit, Trials *trials) {
    enum { TRIES = 4 };
    int64_t budget = budget_share(MIN(limit, series->max_useful_budget), 1);
    for (int try = 0; try < TRIES && budget >= 0; try++) {
        Schedule schedule = scheduler_search(series->scheduler, budget, 0);
        if (!schedule.groups.count) return;
        int64_t excess = add_trial(search, &schedule, trials) - limit;
        if (excess <= 0) return;
        budget -= round_up(excess << try, ETHOSU_ALIGNMENT);
    }
}

static void report_too_small(const Search *search, const Trials *trials, int64_t limit, bool is_the_systems) {
    enum { MOST_BOTTLENECKS = 16 };
    const Trial *smallest = trials->items;
    vec_each(trial, trials) smallest = trial->cost.sram_bytes < smallest->cost.sram_bytes ? trial : smallest;
    const Program *program = smallest->schedule.program;
    const BudgetSeries *series = search->programs.items;
    while (series->program != program) series++;
    long long needed = smallest->cost.sram_bytes;
    error_at(program->ctx, program->function->span, "the model does not fit in %lld byte%s of SRAM: the least is %lld",
             (long long)limit, plural(limit), needed);
    schedule_note_bottlenecks(&smallest->schedule,
                              scheduler_bottlenecks(series->scheduler, series->infeasible_budget, MOST_BOTTLENECKS));
    if (is_the_systems) add_note(program->ctx, "the limit is that of memory mode %s", program->system->memory_mode);
    add_help(program->ctx, "`--sram %lld` fits, and `--sweep` shows what more would gain", needed);
}

static Plan *choose_plan(Search *search, Goal goal) {
    if (goal.smallest || goal.sram_limit) settle_size_bound(search);
    Plan *plan = goal.smallest && !goal.sram_limit ? plan_for_size(search) : NULL;
    if (!plan && !goal.sram_limit) plan = plan_for_speed(search);
    if (plan) return plan;
    int64_t limit = goal.sram_limit ? goal.sram_limit : search->system->sram_bytes;
    Trials trials = try_candidates_within(search, limit);
    if (!fastest_within(&trials, limit)) {
        report_too_small(search, &trials, limit, !goal.sram_limit);
        return NULL;
    }
    vec_each(series, &search->programs) try_near(search, series, limit, &trials);
    const Trial *smallest = goal.smallest ? smallest_within(search, &trials, limit) : NULL;
    return make_plan(&(smallest ? smallest : fastest_within(&trials, limit))->schedule, true);
}

bool ethosu_compile(Context *ctx, const EthosuJob *job, Compiled *compiled) {
    Search search;
    Plan *plan = start_search(ctx, job, &search) ? choose_plan(&search, job->goal) : NULL;
    if (!plan || !plan_package(plan, job->source, &compiled->file)) return false;
    ASSERT(!job->goal.sram_limit || plan_sram_bytes(plan) <= job->goal.sram_limit);
    plan_describe(plan, compiled);
    return true;
}

bool ethosu_sweep(Context *ctx, const EthosuJob *job, Sweep *sweep) {
    const double min_share = 0.995; // of the cycles of the point before: a point that gains less is not listed
    Search search;
    if (!start_search(ctx, job, &search)) return false;
    settle_size_bound(&search);
    Trials trials = try_candidates(&search, INT64_MAX);
    VEC(ScheduleCost) front = {0};
    for (const Trial *trial = fastest_within(&trials, INT64_MAX); trial;
         trial = fastest_within(&trials, trial->cost.sram_bytes - 1))
        vec_push(search.arena, &front, trial->cost);
    while (front.count) {
        ScheduleCost cost = vec_pop(&front);
        bool meets_bound_first = sweep->count && (double)vec_last(sweep).cycles > size_bound(&search) &&
                                 round(cost.cycles) <= size_bound(&search);
        if (!sweep->count || meets_bound_first || cost.cycles < min_share * (double)vec_last(sweep).cycles)
            vec_push(ctx->arena, sweep, (SweepPoint){.sram_bytes = cost.sram_bytes, .cycles = llround(cost.cycles)});
    }
    note_at(ctx, NO_SPAN, "`--optimise size` takes the smallest schedule within %.0f cycles", size_bound(&search));
    return true;
}
