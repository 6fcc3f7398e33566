// Finds the fastest schedule within a budget of SRAM, by dynamic programming over the steps in their order.
//
// The best schedule up to a step is the best schedule up to some earlier step, followed by one group. So for each step
// the search tries every group that can end there and fits the budget: the step whole, in slices of channels, or as the
// last of a cascade. It keeps the cheapest result, and at the end follows the links back from the last step.
//
// Time alone does not say which partial schedule is the cheapest. On these NPUs the port to the constants is the limit
// as often as the MAC array is, and a group that leaves that port and some SRAM idle lets the weights of later groups
// be prefetched. Each partial schedule therefore also carries the bytes that it has prefetched, which the next group
// with weights spends.
#include "codegen/ethosu/schedule/schedule.h"

#include <math.h>

#include "codegen/ethosu/schedule/cascade.h"

enum {
    MAX_STRIPES = 18,        // heights that are tried for a cascade
    LEAST_SLICE_BYTES = 512, // below this, the commands of a slice's kernel and DMA take a sixth as much as its weights
};

// The three constants below are empirical, and follow from no figure of the hardware. tests/bench/bench_vela.py
// measures what a change to one does.

// Commands take flash, so each of their bytes is charged this many cycles even where its fetch is hidden.
static const double COMMAND_BYTE_CYCLES = 1;
// A large chunk holds its room until all of it is used, and is hard to find a gap for. This is the share of its load
// time that is charged for that.
static const double CHUNK_TIME_SHARE = 0.03;
// What a prefetched byte is worth, as a share of the time that it took to load, depends on steps that are still to
// come. So the best partial schedule is kept for each of these guesses: that it is nearly worthless, is half used, or
// is used.
static const double PREFETCH_VALUES[] = {0.1, 0.5, 0.95};
enum { KEPT_SCHEDULES = COUNT_OF(PREFETCH_VALUES) };

// What a group takes of the NPU.
typedef struct GroupCost {
    double cycles;                    // of its kernels
    double sram_busy, constants_busy; // the cycles for which those use each port
    int64_t command_bytes;
    int64_t staged_bytes; // of weights that are copied to SRAM
    int transfers;        // the DMAs that copy them
} GroupCost;

// A schedule of the steps before some step.
typedef struct PartialSchedule {
    const struct PartialSchedule *from; // the one that it extends
    Group group;                        // by which it extends that
    double cycles;
    double price;            // the cycles, plus charges for commands and large chunks; infinite if there is no schedule
    double prefetched_bytes; // of later weights that can be in SRAM by its end
    double idle_dma_bytes;   // that the DMA engine had time to load during its last group
    int64_t peak;            // the most SRAM that any of its groups uses, in bytes
    int64_t command_bytes;
} PartialSchedule;

// The best partial schedule up to one step, for each of PREFETCH_VALUES. Some may be the same.
typedef struct BestSchedules {
    PartialSchedule best[KEPT_SCHEDULES];
} BestSchedules;

// The cascades that can end at one step.
typedef struct CascadeChoices {
    Cascade cascade;                        // the longest
    int stripes[MAX_STRIPES], stripe_count; // the heights to try, tallest first
    int64_t *memory[MAX_CASCADE];           // bytes by length and stripe, without weights; worked out when first needed
} CascadeChoices;

typedef struct StepFacts {
    int64_t live;           // bytes in the budget that are in use at the step
    int64_t whole, dying;   // likewise, of whole buffers; and of those that are never used after it
    int64_t filters_before; // the weights of all earlier steps
    int same_filter;        // the nearest earlier step that has the same weights, or -1
    // Under the present budget: whether its weights are still there from that step, whether they stay for a later one,
    // and the bytes that others keep.
    bool has_weights_already, keeps_weights;
    int64_t kept;
    CascadeChoices *choices;
} StepFacts;

struct Scheduler {
    Arena *arena;
    const Program *program;
    Estimator *estimator;
    StepFacts *facts;
    BestSchedules *best_to;     // to each step, and past the last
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
    enum { FARTHEST = 256 }; // steps, which keeps the time of `keep_repeated_filters` linear
    const Step *steps = scheduler->program->steps.items;
    Map last_users = {0};
    for (int i = 0; i < scheduler->program->steps.count; i++) {
        StepFacts *facts = &scheduler->facts[i];
        const void *key = step_constants(&steps[i]);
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
        .arena = arena,
        .program = program,
        .estimator = estimator,
        .facts = NEW_ARRAY(arena, StepFacts, count + 1),
        .best_to = NEW_ARRAY(arena, BestSchedules, count + 1),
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
    return estimate_constant_bytes(scheduler->estimator);
}

double scheduler_plain_cycles(Scheduler *scheduler) {
    double cycles = 0;
    for (int i = 0; i < scheduler->program->steps.count; i++) {
        const Step *step = &scheduler->program->steps.items[i];
        if (!step->call) continue;
        Part whole = step_whole(step);
        Estimate kernel = estimate_kernel(scheduler->estimator, i, whole.rows, whole.channels, scheduler->can_stage);
        int64_t loaded = step_constants(step) == step_constants(step - 1) ? 0 : kernel.chunk_bytes;
        cycles += MAX(kernel.cycles, kernel.constants_busy * step_has_own_scales(step) +
                                         (double)(loaded + KERNEL_COMMAND_BYTES) * scheduler->rate.byte_cycles);
    }
    return cycles;
}

// Returns the bytes of a step's weights that the plain schedule has in SRAM.
static int64_t plain_weight_bytes(Scheduler *scheduler, int index) {
    enum { BUFFERED_CHANNELS = 2 * 32 };
    const Step *step = &scheduler->program->steps.items[index];
    if (!step->filter || !scheduler->can_stage) return 0;
    Part whole = step_whole(step);
    Estimate kernel = estimate_kernel(scheduler->estimator, index, whole.rows, whole.channels, true);
    if (step_constants(step) == step_constants(step - 1) || step_constants(step) == step_constants(step + 1))
        return filter_bytes(scheduler, index, index);
    EthosuExtent ofm = step_work(scheduler->program->system, step, whole).ofm, block = kernel.blocking.block;
    if (block.height >= ofm.height && block.width >= ofm.width) return 0;
    return kernel.chunk_bytes * (step->shared ? whole.channels : MIN(whole.channels, BUFFERED_CHANNELS)) /
           whole.channels;
}

int64_t scheduler_plain_bytes(Scheduler *scheduler) {
    int64_t peak = 0;
    for (int i = 0; i < scheduler->program->steps.count; i++)
        peak = MAX(peak, scheduler->facts[i].live + round_up(plain_weight_bytes(scheduler, i), ETHOSU_ALIGNMENT));
    return peak;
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

// Extending a partial schedule

// Adds to a group's cost the kernels that compute a step `rows` rows and `channels` channels at a time.
static void add_kernels(Scheduler *scheduler, const Group *group, int step, int64_t rows, GroupCost *cost) {
    Part whole = step_whole(&scheduler->program->steps.items[step]);
    rows = MIN(rows, whole.rows);
    int channels = group->slice ? group->slice : whole.channels;
    Estimate one = estimate_kernel(scheduler->estimator, step, (int)rows, channels, group->is_staged);
    int64_t count = ceil_div(whole.rows, rows) * ceil_div(whole.channels, channels);
    cost->cycles += (double)(count - 1) * one.cycles + one.last.cycles;
    cost->sram_busy += (double)(count - 1) * one.sram_busy + one.last.sram_busy;
    cost->constants_busy += (double)(count - 1) * one.constants_busy + one.last.constants_busy;
    cost->command_bytes +=
        KERNEL_COMMAND_BYTES + (count - 1) * (group->first < group->last ? KERNEL_COMMAND_BYTES : REPEAT_COMMAND_BYTES);
    if (!one.is_staged) return;
    int64_t transfers = ceil_div(whole.channels, channels);
    cost->staged_bytes += one.chunk_bytes * whole.channels / channels;
    cost->transfers += (int)transfers;
    cost->command_bytes += transfers * DMA_COMMAND_BYTES;
}

// Returns the bytes that a partial schedule can have prefetched, if they come in chunks of some size. A chunk cannot be
// begun before there is room for all of it.
static double usable_prefetch(const Scheduler *scheduler, const PartialSchedule *partial, int64_t chunk_bytes) {
    enum { LOOK_BACK = 6 }; // groups, which bounds the time that this takes
    double fetched = 0, most = partial->prefetched_bytes;
    for (int i = 0; i < LOOK_BACK && fetched < most && partial->prefetched_bytes > 0; i++, partial = partial->from) {
        int64_t room = scheduler->budget - partial->group.memory;
        if (i == 0) most = MIN(most, (double)(room - room % MAX(chunk_bytes, 1)));
        if (room < chunk_bytes) return fetched;
        fetched += partial->idle_dma_bytes;
    }
    return most;
}

// Appends a group. Its time is that of its kernels or of the port to the constants, whichever is longer, plus the wait
// for any weights that were neither prefetched nor can be loaded while it runs.
static PartialSchedule extend(const Scheduler *scheduler, const PartialSchedule *from, const Group *group,
                              const GroupCost *cost) {
    double staged = (double)cost->staged_bytes;
    double taken = staged > 0 ? MIN(usable_prefetch(scheduler, from, cost->staged_bytes / cost->transfers), staged) : 0;
    double byte_cycles = scheduler->rate.byte_cycles, loading = 0;
    double port_share = scheduler->rate.port_byte_cycles / byte_cycles;
    double port_busy = cost->constants_busy + (double)cost->command_bytes * scheduler->rate.port_byte_cycles;
    double cycles =
        MAX(MAX(cost->cycles, port_busy), (double)cost->command_bytes * scheduler->rate.command_byte_cycles);
    if (staged > taken) {
        loading = (staged - taken) * (byte_cycles + cost->transfers * scheduler->rate.transfer_cycles / staged);
        // Slices come in while earlier ones are used. Anything else must be waited for.
        double first = group->slice ? MAX(1.0 / cost->transfers - taken / staged, 0) / (1 - taken / staged) : 1;
        double last = group->slice ? cost->cycles / cost->transfers : 0;
        cycles = MAX(cycles + first * loading, MAX(port_busy + loading * port_share, loading) + last);
    }

    double idle_dma_bytes = bytes_loadable(&scheduler->rate, cycles, port_busy + loading * port_share, cost->sram_busy);
    idle_dma_bytes = MIN(idle_dma_bytes, (cycles - loading) / byte_cycles);
    int64_t room = MIN(scheduler->budget - group->memory,
                       filter_bytes(scheduler, group->last + 1, scheduler->program->steps.count - 1));
    PartialSchedule partial = {.from = from,
                               .group = *group,
                               .cycles = from->cycles + cycles,
                               .idle_dma_bytes = idle_dma_bytes,
                               .peak = MAX(from->peak, group->memory)};
    partial.command_bytes = from->command_bytes + cost->command_bytes;
    partial.prefetched_bytes = MIN(from->prefetched_bytes - taken + idle_dma_bytes, (double)room);
    partial.price = from->price + cycles + COMMAND_BYTE_CYCLES * (double)cost->command_bytes;
    // A step runs whole in the room that is reserved only where cutting it up would take twice as long.
    if (!group->stripe && scheduler->facts[group->first].live > scheduler->map_budget) partial.price += cycles;
    if (staged > 0 && group->first == group->last)
        partial.price += CHUNK_TIME_SHARE * byte_cycles * staged / cost->transfers;
    return partial;
}

static bool is_reached(const Scheduler *scheduler, int step) {
    return scheduler->best_to[step].best[0].price < INFINITY;
}

static void set_best(Scheduler *scheduler, int step, PartialSchedule partial) {
    for (int i = 0; i < KEPT_SCHEDULES; i++) scheduler->best_to[step].best[i] = partial;
}

// Appends a group to each schedule that is kept for its first step, and keeps the results that are the best so far.
static void offer_group(Scheduler *scheduler, const Group *group, const GroupCost *cost) {
    ASSERT(group->first <= group->last && group->memory <= scheduler->budget);
    const PartialSchedule *starts = scheduler->best_to[group->first].best;
    PartialSchedule *best = scheduler->best_to[group->last + 1].best;
    for (const PartialSchedule *from = starts; from < starts + KEPT_SCHEDULES; from++) {
        if (from > starts && from->price == from[-1].price && from->prefetched_bytes == from[-1].prefetched_bytes)
            continue;
        PartialSchedule partial = extend(scheduler, from, group, cost);
        for (int i = 0; i < KEPT_SCHEDULES; i++) {
            double worth = PREFETCH_VALUES[i] * scheduler->rate.byte_cycles;
            if (partial.price - worth * partial.prefetched_bytes < best[i].price - worth * best[i].prefetched_bytes)
                best[i] = partial;
        }
    }
}

// One step, with all its rows at once

static void try_whole(Scheduler *scheduler, Group group) {
    group.memory += scheduler->facts[group.first].kept;
    if (group.memory > scheduler->budget) return;
    GroupCost cost = {0};
    add_kernels(scheduler, &group, group.first, ETHOSU_MAX_LENGTH, &cost);
    if (scheduler->facts[group.first].has_weights_already) cost.staged_bytes = cost.transfers = 0;
    offer_group(scheduler, &group, &cost);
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
        try_whole(scheduler, (Group){.first = step, .last = step, .slice = slice, .is_staged = true, .memory = memory});
    }
}

static void try_step(Scheduler *scheduler, int step) {
    const PartialSchedule *from = scheduler->best_to[step].best;
    int64_t live = scheduler->facts[step].live, weights = filter_bytes(scheduler, step, step);
    if (!is_reached(scheduler, step) || live > scheduler->budget) return;
    if (!scheduler->program->steps.items[step].call) {
        PartialSchedule turn = {.from = from,
                                .group = {.first = step, .last = step, .memory = live},
                                .cycles = from->cycles,
                                .price = from->price,
                                .peak = MAX(from->peak, live),
                                .command_bytes = from->command_bytes};
        set_best(scheduler, step + 1, turn);
        return;
    }
    bool is_settled = scheduler->facts[step].has_weights_already || scheduler->facts[step].keeps_weights;
    if (!is_settled) try_whole(scheduler, (Group){.first = step, .last = step, .memory = live});
    if (!weights || !scheduler->can_stage) return;
    try_whole(scheduler, (Group){.first = step, .last = step, .is_staged = true, .memory = live + weights});
    const Step *subject = &scheduler->program->steps.items[step];
    if (!is_settled && subject->filter && !subject->shared) try_slices(scheduler, step);
}

// Stripes

static CascadeChoices *choices_ending_at(Scheduler *scheduler, int last) {
    // A result is cut into so many stripes. Each count is about 1.3 times the last, which bounds the SRAM left unused.
    static const int counts[MAX_STRIPES - 1] = {2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 28, 40, 56, 80, 128, 192, 256};
    StepFacts *facts = &scheduler->facts[last];
    if (facts->choices) return facts->choices;
    CascadeChoices *choices = facts->choices = NEW(scheduler->arena, CascadeChoices);
    choices->cascade = cascade_ending_at(scheduler->program, last, MAX_CASCADE, false);

    const Step *step = &scheduler->program->steps.items[last];
    const EthosuExtent *micro = &scheduler->program->system->config->micro_block;
    int height = step_whole(step).rows, unit = micro->height * (step->is_sideways ? micro->width : 1);
    if (choices->cascade.first_even >= 0) unit = MAX(unit, 2);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int rows = (int)ceil_div(height, counts[i]), stripe = rows == 1 ? 1 : (int)round_up(rows, unit);
        if (stripe < (choices->stripe_count ? choices->stripes[choices->stripe_count - 1] : height))
            choices->stripes[choices->stripe_count++] = stripe;
    }
    return choices;
}

// Returns the SRAM that the steps from `first` on take, without weights, if their result lies apart from their input.
static int64_t cascade_bytes_apart(const Scheduler *scheduler, const Cascade *cascade, int first, int stripe) {
    int64_t bytes = scheduler->facts[cascade->last].whole;
    for (int step = first; step < cascade->last; step++) bytes += scheduler->facts[step].dying;
    for (const Ring *ring = cascade->rings; ring <= &cascade->rings[cascade->last - first]; ring++)
        if (ring->buffer) bytes -= saved(scheduler, ring->buffer, ring->buffer->bytes - ring_bytes(ring, stripe));
    return bytes;
}

static const int64_t *cascade_memory(Scheduler *scheduler, CascadeChoices *choices, int first) {
    const Cascade *cascade = &choices->cascade;
    int64_t **memory = &choices->memory[cascade->last - first];
    if (*memory) return *memory;
    *memory = NEW_ARRAY(scheduler->arena, int64_t, choices->stripe_count);
    Consumed input = cascade_consumed_input(cascade, first);
    const Buffer *result = scheduler->program->steps.items[cascade->last].maps[ETHOSU_OFM].buffer;
    for (int i = 0; i < choices->stripe_count; i++) {
        int stripe = choices->stripes[i];
        int64_t bytes = cascade_bytes_apart(scheduler, cascade, first, stripe) -
                        saved(scheduler, result, cascade_shared_bytes(cascade, input, stripe));
        (*memory)[i] = stripe % 2 && first <= cascade->first_even ? INT64_MAX : bytes;
    }
    return *memory;
}

// Whether a step is a layer of an image whose result only the next step reads.
static bool is_link_of_chain(const Program *program, int index) {
    const Step *step = &program->steps.items[index];
    const Buffer *result = step->maps[ETHOSU_OFM].buffer;
    if (!step->call || step->node->type->rank != 4 || step->node->type->dims[1].value == 1) return false;
    return result->first == index && result->last == index + 1 && step[1].call;
}

int64_t scheduler_thin_bytes(Scheduler *scheduler) {
    int count = scheduler->program->steps.count;
    int64_t *least_to = NEW_ARRAY(scheduler->arena, int64_t, count + 1);
    for (int last = 0; last < count; last++) {
        least_to[last + 1] = MAX(least_to[last], scheduler->facts[last].live);
        for (int first = last - 1; first >= 0 && is_link_of_chain(scheduler->program, first); first--) {
            const Cascade *cascade = &choices_ending_at(scheduler, last)->cascade;
            if (last - first >= cascade->count) break;
            int64_t bytes = cascade_bytes_apart(scheduler, cascade, first, first <= cascade->first_even ? 2 : 1);
            least_to[last + 1] = MIN(least_to[last + 1], MAX(least_to[first], bytes));
        }
    }
    return least_to[count];
}

// Tries the tallest stripes that fit and the next, and then the tallest that leave room for the weights that follow.
static void try_stripes(Scheduler *scheduler, CascadeChoices *choices, int first, bool is_staged) {
    enum { TRIES = 2 };
    const Cascade *cascade = &choices->cascade;
    const int64_t *memory = cascade_memory(scheduler, choices, first);
    int64_t weights = is_staged ? filter_bytes(scheduler, first, cascade->last) : 0;
    int64_t wanted = filter_bytes(scheduler, cascade->last + 1, cascade->last + 1);
    for (int i = 0, tries = 0; i < choices->stripe_count; i++) {
        int64_t room = scheduler->budget - weights - (tries < TRIES ? 0 : wanted);
        if (memory[i] > MIN(room, scheduler->map_budget)) continue;
        Group group = {.first = first,
                       .last = cascade->last,
                       .stripe = choices->stripes[i],
                       .is_staged = is_staged,
                       .memory = memory[i] + weights};
        GroupCost cost = {0};
        for (int step = first; step <= group.last; step++)
            add_kernels(scheduler, &group, step, (int64_t)cascade->paces[group.last - step].ratio * group.stripe,
                        &cost);
        offer_group(scheduler, &group, &cost);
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
    if (rows % 2 == 0 || !is_reached(scheduler, step) || !choices_ending_at(scheduler, step)->cascade.count) return;
    int64_t weights = scheduler->can_stage ? filter_bytes(scheduler, step, step) : 0;
    Group group = {.first = step,
                   .last = step,
                   .stripe = rows - 1,
                   .is_staged = weights > 0,
                   .memory = scheduler->facts[step].live + weights};
    if (group.memory > scheduler->budget) return;
    GroupCost cost = {0};
    add_kernels(scheduler, &group, step, group.stripe, &cost);
    offer_group(scheduler, &group, &cost);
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
        CascadeChoices *choices = choices_ending_at(scheduler, last);
        if (last - first >= choices->cascade.count) return;
        if (!is_reached(scheduler, first)) continue;
        try_stripes(scheduler, choices, first, false);
        if (scheduler->can_stage && filter_bytes(scheduler, first, last)) try_stripes(scheduler, choices, first, true);
    }
}

// Searches on from step `first`. Returns the farthest step that a schedule reaches: past the last, if all is well.
static int search_from(Scheduler *scheduler, int first) {
    int count = scheduler->program->steps.count, reached = first;
    for (int step = first; step < count && step - reached <= MAX_CASCADE; step++) {
        set_best(scheduler, step + 1, (PartialSchedule){.price = INFINITY});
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

Bottlenecks scheduler_bottlenecks(Scheduler *scheduler, int64_t budget, int most) {
    Bottlenecks bottlenecks = {0};
    set_budget(scheduler, budget, 0);
    for (int step = 0;
         bottlenecks.count < most && (step = search_from(scheduler, step)) < scheduler->program->steps.count; step++) {
        vec_push(scheduler->arena, &bottlenecks, step);
        set_best(scheduler, step + 1, (PartialSchedule){0});
    }
    return bottlenecks;
}

Schedule scheduler_search(Scheduler *scheduler, int64_t budget, int64_t reserved) {
    int count = scheduler->program->steps.count;
    Schedule schedule = {.scheduler = scheduler,
                         .program = scheduler->program,
                         .estimator = scheduler->estimator,
                         .budget = budget,
                         .reserved = reserved};
    set_budget(scheduler, budget, reserved);
    if (search_from(scheduler, 0) < count) return schedule;

    const PartialSchedule *last = scheduler->best_to[count].best;
    schedule.peak = last->peak;
    schedule.cycles = last->cycles;
    schedule.command_bytes = last->command_bytes;
    for (const PartialSchedule *partial = last; partial->from; partial = partial->from) schedule.groups.count++;
    Group *end = NEW_ARRAY(scheduler->arena, Group, schedule.groups.count) + schedule.groups.count;
    for (const PartialSchedule *partial = last; partial->from; partial = partial->from) *--end = partial->group;
    schedule.groups.items = end;
    ASSERT(end->first == 0 && vec_last(&schedule.groups).last == count - 1 && schedule.peak <= budget);
    return schedule;
}
