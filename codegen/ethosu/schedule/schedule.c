// Dynamic programming over the steps in their order: the best way to reach each step is the best way to reach an
// earlier one, and then a group. Along with its time, a way carries the weights that it had room and leisure to fetch
// ahead, for on these NPUs the port to the constants is as often the limit as the MAC array is.
#include "codegen/ethosu/schedule/schedule.h"

#include <math.h>

#include "codegen/ethosu/schedule/cascade.h"

enum {
    MAX_STRIPES = 18,
    LEAST_SLICE_BYTES = 512,
};

// Commands take flash, so that they cost something even where their fetch is hidden.
static const double COMMAND_BYTE_CYCLES = 1;
// A large chunk holds its room until all of it is used, and is hard to find a gap for. This is the share of its time
// that is charged for that.
static const double CHUNK_PRICE = 0.03;
// What a byte fetched ahead is worth, as a share of the time that it took, depends on steps that are still to come. So
// the best way to each step is kept for each of these guesses.
static const double FORESIGHTS[] = {0.1, 0.5, 0.95};
enum { WAYS = COUNT_OF(FORESIGHTS) };

// What a group demands of the NPU.
typedef struct Demand {
    double cycles, sram_busy, constants_busy; // of its kernels
    int64_t command_bytes;
    int64_t staged_bytes;
    int transfers;
} Demand;

typedef struct Way {
    const struct Way *from;
    Group group; // the last on it
    double cycles;
    double cost;           // the cycles, and a price on what else is unwelcome. Infinite if there is no way
    double ahead, leisure; // bytes of weights: in hand, and that the last group had the time for
    int64_t peak, command_bytes;
} Way;

// The ways to one step. Some may be the same.
typedef struct Ways {
    Way best[WAYS];
} Ways;

// The cascades that end at one step.
typedef struct Ending {
    Cascade cascade;
    int stripes[MAX_STRIPES], stripe_count; // tallest first
    int64_t *memory[MAX_CASCADE];           // by length and stripe, without weights; worked out when first needed
} Ending;

typedef struct StepFacts {
    int64_t live;           // bytes in the budget that are in use at the step
    int64_t whole, dying;   // likewise, of whole buffers; and of those that are never used after it
    int64_t filters_before; // the weights of all earlier steps
    int same_filter;        // the nearest earlier step that has the same weights, or -1
    // Under the present budget: whether its weights are still there from that step, whether they stay for a later one,
    // and the bytes that others keep.
    bool has_weights_already, keeps_weights;
    int64_t kept;
    Ending *ending;
} StepFacts;

struct Scheduler {
    Arena *arena;
    const Program *program;
    Estimator *estimator;
    StepFacts *facts;
    Ways *ways;                 // to each step, and past the last
    int64_t budget, map_budget; // the second for feature maps alone
    bool can_stage;
    LoadRate rate;
};

static int64_t budgeted(const Scheduler *scheduler, const Buffer *buffer, int64_t bytes) {
    return buffer->region == ethosu_sram_region(scheduler->program->system) ? round_up(bytes, ETHOSU_ALIGNMENT) : 0;
}

static int64_t saved(const Scheduler *scheduler, const Buffer *buffer, int64_t bytes) {
    return budgeted(scheduler, buffer, bytes - bytes % ETHOSU_ALIGNMENT);
}

static void find_repeated_filters(Scheduler *scheduler) {
    enum { FARTHEST = 256 };
    const Step *steps = scheduler->program->steps.items;
    Map last_users = {0};
    for (int i = 0; i < scheduler->program->steps.count; i++) {
        StepFacts *facts = &scheduler->facts[i];
        const void *key = steps[i].filter ? (const void *)steps[i].filter : steps[i].operand;
        const Step *user = key ? map_get(&last_users, key) : NULL;
        facts->same_filter = user && &steps[i] - user <= FARTHEST ? (int)(user - steps) : -1;
        if (key) map_put(scheduler->arena, &last_users, key, &steps[i]);
    }
}

Scheduler *scheduler_create(Arena *arena, const Program *program) {
    Estimator *estimator = estimator_create(arena, program);
    const EthosuSystem *system = program->system;
    int count = program->steps.count;
    Scheduler *scheduler = NEW(arena, Scheduler);
    *scheduler = (Scheduler){
        arena,
        program,
        estimator,
        .facts = NEW_ARRAY(arena, StepFacts, count + 1),
        .ways = NEW_ARRAY(arena, Ways, count + 1),
        .can_stage = ethosu_can_stage(system),
        .rate = load_rate(system),
    };
    StepFacts *facts = scheduler->facts;
    vec_each(buffer, &program->buffers) {
        if ((*buffer)->first < 0) continue;
        facts[(*buffer)->first].whole += budgeted(scheduler, *buffer, (*buffer)->bytes);
        facts[(*buffer)->last].dying += budgeted(scheduler, *buffer, (*buffer)->bytes);
    }
    const int64_t *live = ethosu_live_bytes(arena, program);
    for (int i = 0; i < count; i++) {
        facts[i].live = live[i];
        facts[i + 1].whole += facts[i].whole - facts[i].dying;
        facts[i + 1].filters_before = facts[i].filters_before + estimate_filter_bytes(estimator, i);
    }
    find_repeated_filters(scheduler);
    return scheduler;
}

static int64_t filter_bytes(const Scheduler *scheduler, int first, int last) {
    return scheduler->facts[last + 1].filters_before - scheduler->facts[first].filters_before;
}

int64_t scheduler_filter_bytes(const Scheduler *scheduler) {
    return filter_bytes(scheduler, 0, scheduler->program->steps.count - 1);
}

double scheduler_plain_cycles(Scheduler *scheduler, bool is_staged) {
    double cycles = 0;
    for (int i = 0; i < scheduler->program->steps.count; i++) {
        const Step *step = &scheduler->program->steps.items[i];
        if (!step->call) continue;
        Part whole = step_whole(step);
        Estimate kernel =
            estimate_kernel(scheduler->estimator, i, whole.rows, whole.channels, is_staged && scheduler->can_stage);
        cycles += MAX(kernel.cycles, (double)(kernel.chunk_bytes + KERNEL_COMMAND_BYTES) * scheduler->rate.byte_cycles);
    }
    return cycles;
}

// Weights that are used again, as in each turn of a recurrent layer, stay in SRAM wherever the budget allows.
static void keep_repeated_filters(Scheduler *scheduler) {
    StepFacts *facts = scheduler->facts;
    for (int i = 0; i < scheduler->program->steps.count; i++) {
        int64_t bytes = filter_bytes(scheduler, i, i);
        bool fits = scheduler->can_stage && facts[i].same_filter >= 0;
        facts[i].kept = 0;
        facts[i].has_weights_already = facts[i].keeps_weights = false;
        for (int j = facts[i].same_filter; fits && j <= i; j++) {
            bool holds_its_own = (facts[j].has_weights_already || facts[j].keeps_weights) && j > facts[i].same_filter;
            int64_t others = facts[j].kept + (holds_its_own ? filter_bytes(scheduler, j, j) : 0);
            fits = facts[j].live + others + bytes <= scheduler->budget;
        }
        for (int j = facts[i].same_filter + 1; fits && j < i; j++) facts[j].kept += bytes;
        if (fits) facts[i].has_weights_already = facts[facts[i].same_filter].keeps_weights = true;
    }
}

// Ways

// Adds to a demand the kernels that compute a step `rows` rows and `channels` channels at a time.
static void add_kernels(Scheduler *scheduler, const Group *group, int step, int64_t rows, Demand *demand) {
    Part whole = step_whole(&scheduler->program->steps.items[step]);
    rows = MIN(rows, whole.rows);
    int channels = group->slice ? group->slice : whole.channels;
    Estimate one = estimate_kernel(scheduler->estimator, step, (int)rows, channels, group->is_staged);
    int64_t count = ceil_div(whole.rows, rows) * ceil_div(whole.channels, channels);
    // The last kernel may be smaller, though not by as much in time as in size.
    double share = (double)whole.rows / (double)rows * whole.channels / channels;
    share += ((double)count - share) / 4;
    demand->cycles += share * one.cycles;
    demand->sram_busy += share * one.sram_busy;
    demand->constants_busy += share * one.constants_busy;
    demand->command_bytes +=
        KERNEL_COMMAND_BYTES + (count - 1) * (group->first < group->last ? KERNEL_COMMAND_BYTES : REPEAT_COMMAND_BYTES);
    if (!one.is_staged) return;
    int64_t transfers = ceil_div(whole.channels, channels);
    demand->staged_bytes += one.chunk_bytes * whole.channels / channels;
    demand->transfers += (int)transfers;
    demand->command_bytes += transfers * DMA_COMMAND_BYTES;
}

// What a way can have fetched of chunks of some size. One cannot be begun before there is room for all of it.
static double fetched_ahead(const Scheduler *scheduler, const Way *way, int64_t chunk_bytes) {
    enum { LOOK_BACK = 6 };
    double fetched = 0, most = way->ahead;
    for (int i = 0; i < LOOK_BACK && fetched < most && way->ahead > 0; i++, way = way->from) {
        int64_t room = scheduler->budget - way->group.memory;
        if (i == 0) most = MIN(most, (double)(room - room % MAX(chunk_bytes, 1)));
        if (room < chunk_bytes) return fetched;
        fetched += way->leisure;
    }
    return most;
}

// A way, and then a group.
static Way follow(const Scheduler *scheduler, const Way *from, const Group *group, const Demand *demand) {
    double staged = (double)demand->staged_bytes;
    double taken =
        staged > 0 ? MIN(fetched_ahead(scheduler, from, demand->staged_bytes / demand->transfers), staged) : 0;
    double byte_cycles = scheduler->rate.byte_cycles, loading = 0;
    double port_busy = demand->constants_busy + (double)demand->command_bytes * byte_cycles;
    double cycles = MAX(demand->cycles, port_busy);
    if (staged > taken) {
        loading = (staged - taken) * (byte_cycles + demand->transfers * scheduler->rate.transfer_cycles / staged);
        // Slices come in while earlier ones are used. Anything else must be waited for.
        double first = group->slice ? MAX(1.0 / demand->transfers - taken / staged, 0) / (1 - taken / staged) : 1;
        double last = group->slice ? demand->cycles / demand->transfers : 0;
        cycles = MAX(cycles + first * loading, port_busy + loading + last);
    }

    double leisure = load_leisure(&scheduler->rate, cycles, port_busy + loading, demand->sram_busy);
    int64_t room = MIN(scheduler->budget - group->memory,
                       filter_bytes(scheduler, group->last + 1, scheduler->program->steps.count - 1));
    Way way = {from, *group, from->cycles + cycles, .leisure = leisure, .peak = MAX(from->peak, group->memory)};
    way.command_bytes = from->command_bytes + demand->command_bytes;
    way.ahead = MIN(from->ahead - taken + leisure, (double)room);
    way.cost = from->cost + cycles + COMMAND_BYTE_CYCLES * (double)demand->command_bytes;
    if (staged > 0 && group->first == group->last) way.cost += CHUNK_PRICE * byte_cycles * staged / demand->transfers;
    return way;
}

static bool is_reached(const Scheduler *scheduler, int step) {
    return scheduler->ways[step].best[0].cost < INFINITY;
}

static void set_ways(Scheduler *scheduler, int step, Way way) {
    for (int i = 0; i < WAYS; i++) scheduler->ways[step].best[i] = way;
}

// Follows each way to a group's first step by that group, and keeps the results that are the best to its end.
static void consider(Scheduler *scheduler, const Group *group, const Demand *demand) {
    const Way *froms = scheduler->ways[group->first].best;
    Way *best = scheduler->ways[group->last + 1].best;
    for (const Way *from = froms; from < froms + WAYS; from++) {
        if (from > froms && from->cost == from[-1].cost && from->ahead == from[-1].ahead) continue;
        Way way = follow(scheduler, from, group, demand);
        for (int i = 0; i < WAYS; i++) {
            double worth = FORESIGHTS[i] * scheduler->rate.byte_cycles;
            if (way.cost - worth * way.ahead < best[i].cost - worth * best[i].ahead) best[i] = way;
        }
    }
}

// One step, with all its rows at once

static void try_whole(Scheduler *scheduler, Group group) {
    group.memory += scheduler->facts[group.first].kept;
    if (group.memory > scheduler->budget) return;
    Demand demand = {0};
    add_kernels(scheduler, &group, group.first, ETHOSU_MAX_LENGTH, &demand);
    if (scheduler->facts[group.first].has_weights_already) demand.staged_bytes = demand.transfers = 0;
    consider(scheduler, &group, &demand);
}

// Tries the deepest slices of which two fit, and some that are shallower and so can start sooner.
static void try_slices(Scheduler *scheduler, int step) {
    enum { TRIES = 3 };
    int depth = step_whole(&scheduler->program->steps.items[step]).channels;
    int64_t bytes = filter_bytes(scheduler, step, step), live = scheduler->facts[step].live;
    int slice = 1 << bit_length((uint64_t)depth - 1) >> 1;
    for (int tries = 0; slice >= ETHOSU_BRICK && tries < TRIES; slice /= 2) {
        int64_t slice_bytes = round_up(bytes * slice / depth, ETHOSU_ALIGNMENT) + ETHOSU_ALIGNMENT;
        int64_t memory = live + MIN(2 * slice_bytes, bytes);
        if (slice_bytes < LEAST_SLICE_BYTES) return;
        tries += memory <= scheduler->budget;
        try_whole(scheduler, (Group){step, step, .slice = slice, .is_staged = true, memory});
    }
}

static void try_step(Scheduler *scheduler, int step) {
    const Way *from = scheduler->ways[step].best;
    int64_t live = scheduler->facts[step].live, weights = filter_bytes(scheduler, step, step);
    if (!is_reached(scheduler, step) || live > scheduler->map_budget) return;
    if (!scheduler->program->steps.items[step].call) {
        Way turn = {from,       {step, step, .memory = live},  from->cycles,
                    from->cost, .peak = MAX(from->peak, live), from->command_bytes};
        set_ways(scheduler, step + 1, turn);
        return;
    }
    bool is_settled = scheduler->facts[step].has_weights_already || scheduler->facts[step].keeps_weights;
    if (!is_settled) try_whole(scheduler, (Group){step, step, .memory = live});
    if (!weights || !scheduler->can_stage) return;
    try_whole(scheduler, (Group){step, step, .is_staged = true, live + weights});
    if (!is_settled && scheduler->program->steps.items[step].filter) try_slices(scheduler, step);
}

// Stripes

static Ending *ending_at(Scheduler *scheduler, int last) {
    static const int counts[MAX_STRIPES - 1] = {2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 28, 40, 56, 80, 128, 192, 256};
    StepFacts *facts = &scheduler->facts[last];
    if (facts->ending) return facts->ending;
    Ending *ending = facts->ending = NEW(scheduler->arena, Ending);
    ending->cascade = cascade_ending_at(scheduler->program, last, MAX_CASCADE, false);

    const Step *step = &scheduler->program->steps.items[last];
    const EthosuExtent *micro = &scheduler->program->system->config->micro_block;
    int height = step_whole(step).rows, unit = micro->height * (step->is_sideways ? micro->width : 1);
    if (ending->cascade.first_even >= 0) unit = MAX(unit, 2);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int rows = (int)ceil_div(height, counts[i]), stripe = rows == 1 ? 1 : (int)round_up(rows, unit);
        if (stripe < (ending->stripe_count ? ending->stripes[ending->stripe_count - 1] : height))
            ending->stripes[ending->stripe_count++] = stripe;
    }
    return ending;
}

static const int64_t *cascade_memory(Scheduler *scheduler, Ending *ending, int first) {
    const Cascade *cascade = &ending->cascade;
    int64_t **memory = &ending->memory[cascade->last - first];
    if (*memory) return *memory;
    *memory = NEW_ARRAY(scheduler->arena, int64_t, ending->stripe_count);
    int64_t whole = scheduler->facts[cascade->last].whole;
    for (int step = first; step < cascade->last; step++) whole += scheduler->facts[step].dying;
    Consumed input = cascade_consumed_input(cascade, first);
    const Buffer *result = scheduler->program->steps.items[cascade->last].maps[ETHOSU_OFM].buffer;

    for (int i = 0; i < ending->stripe_count; i++) {
        int stripe = ending->stripes[i];
        int64_t bytes = whole - saved(scheduler, result, cascade_shared_bytes(cascade, input, stripe));
        for (const Ring *ring = cascade->rings; ring <= &cascade->rings[cascade->last - first]; ring++)
            if (ring->buffer) bytes -= saved(scheduler, ring->buffer, ring->buffer->bytes - ring_bytes(ring, stripe));
        (*memory)[i] = stripe % 2 && first <= cascade->first_even ? INT64_MAX : bytes;
    }
    return *memory;
}

// Tries the tallest stripes that fit and the next, and then the tallest that leave room for the weights that follow.
static void try_stripes(Scheduler *scheduler, Ending *ending, int first, bool is_staged) {
    enum { TRIES = 2 };
    const Cascade *cascade = &ending->cascade;
    const int64_t *memory = cascade_memory(scheduler, ending, first);
    int64_t weights = is_staged ? filter_bytes(scheduler, first, cascade->last) : 0;
    int64_t wanted = filter_bytes(scheduler, cascade->last + 1, cascade->last + 1);
    for (int i = 0, tries = 0; i < ending->stripe_count; i++) {
        int64_t room = scheduler->budget - weights - (tries < TRIES ? 0 : wanted);
        if (memory[i] > MIN(room, scheduler->map_budget)) continue;
        Group group = {first, cascade->last, .stripe = ending->stripes[i], .is_staged = is_staged, memory[i] + weights};
        Demand demand = {0};
        for (int step = first; step <= group.last; step++)
            add_kernels(scheduler, &group, step, (int64_t)cascade->paces[group.last - step].ratio * group.stripe,
                        &demand);
        consider(scheduler, &group, &demand);
        if (!scheduler->can_stage || group.memory + wanted <= scheduler->budget) return;
        tries++;
    }
}

// An array of two rows can be used as one row only on an even number of pixels, so the odd one may go by itself.
static void try_even_part(Scheduler *scheduler, int step) {
    const Step *subject = &scheduler->program->steps.items[step];
    if (!subject->filter || !subject->is_sideways || scheduler->program->system->config->micro_block.height == 1)
        return;
    int rows = step_whole(subject).rows;
    if (rows % 2 == 0 || !is_reached(scheduler, step) || !ending_at(scheduler, step)->cascade.count) return;
    int64_t weights = scheduler->can_stage ? filter_bytes(scheduler, step, step) : 0;
    Group group = {step, step, .stripe = rows - 1, .is_staged = weights > 0, scheduler->facts[step].live + weights};
    if (group.memory > scheduler->budget) return;
    Demand demand = {0};
    add_kernels(scheduler, &group, step, group.stripe, &demand);
    demand.cycles +=
        estimate_kernel(scheduler->estimator, step, 1, step_whole(subject).channels, group.is_staged).cycles;
    consider(scheduler, &group, &demand);
}

// Other stripes only ever save memory, so they are tried where a step is short of it.
static void try_cascades(Scheduler *scheduler, int last) {
    const Step *steps = scheduler->program->steps.items;
    bool is_short = false;
    for (int first = last; first > last - MAX_CASCADE && steps[first].call && step_whole(&steps[first]).rows > 1;
         first--) {
        int64_t weights = scheduler->can_stage ? filter_bytes(scheduler, first, first + 1) : 0;
        is_short |= scheduler->facts[first].live > MIN(scheduler->budget - weights, scheduler->map_budget);
        if (!is_short) continue;
        Ending *ending = ending_at(scheduler, last);
        if (last - first >= ending->cascade.count) return;
        if (!is_reached(scheduler, first)) continue;
        try_stripes(scheduler, ending, first, false);
        if (scheduler->can_stage && filter_bytes(scheduler, first, last)) try_stripes(scheduler, ending, first, true);
    }
}

// Finds the ways on from step `first`. Returns the farthest step that one reaches: past the last, if all is well.
static int search_from(Scheduler *scheduler, int first) {
    int count = scheduler->program->steps.count, reached = first;
    for (int step = first; step < count && step - reached <= MAX_CASCADE; step++) {
        set_ways(scheduler, step + 1, (Way){.cost = INFINITY});
        try_step(scheduler, step);
        try_even_part(scheduler, step);
        try_cascades(scheduler, step);
        if (is_reached(scheduler, step + 1)) reached = step + 1;
    }
    return reached;
}

static void set_budget(Scheduler *scheduler, int64_t budget, int64_t reserved) {
    scheduler->map_budget = budget - reserved;
    scheduler->budget = budget;
    keep_repeated_filters(scheduler);
}

Obstacles scheduler_obstacles(Scheduler *scheduler, int64_t budget, int most) {
    Obstacles obstacles = {0};
    set_budget(scheduler, budget, 0);
    for (int step = 0;
         obstacles.count < most && (step = search_from(scheduler, step)) < scheduler->program->steps.count; step++) {
        vec_push(scheduler->arena, &obstacles, step);
        set_ways(scheduler, step + 1, (Way){0});
    }
    return obstacles;
}

Schedule scheduler_search(Scheduler *scheduler, int64_t budget, int64_t reserved) {
    int count = scheduler->program->steps.count;
    Schedule schedule = {scheduler, scheduler->program, scheduler->estimator, .budget = budget};
    set_budget(scheduler, budget, reserved);
    if (search_from(scheduler, 0) < count) return schedule;

    const Way *last = scheduler->ways[count].best;
    schedule.peak = last->peak;
    schedule.cycles = last->cycles;
    schedule.command_bytes = last->command_bytes;
    for (const Way *way = last; way->from; way = way->from) schedule.groups.count++;
    Group *end = NEW_ARRAY(scheduler->arena, Group, schedule.groups.count) + schedule.groups.count;
    for (const Way *way = last; way->from; way = way->from) *--end = way->group;
    schedule.groups.items = end;
    return schedule;
}
