// Walks the launches on the timing model. Whenever the DMA engine will be free before a kernel ends, the next load is
// started behind that kernel, if need be into another gap than the one that was booked for it.
#include <stdlib.h>

#include "codegen/ethosu/plan.h"
#include "codegen/ethosu/timeline.h"

enum {
    KERNEL_WORDS = 20, // about what goes before each
    LOAD_WORDS = 8,
    HORIZON = 256, // launches that a load may be ahead of its use
};

typedef struct Range {
    int64_t begin, end;
} Range;

typedef struct Prefetcher {
    Plan *plan;
    int64_t ceiling;
    EthosuTimeline timeline;
    int next;                // the first load that has not been started
    Allocation *blocks;      // the buffers, by their first launch
    int count, born;         // how many, and how many of them have begun
    VEC(Allocation *) alive; // those that have begun, less some that have ended
    VEC(const Load *) held;  // likewise the chunks that have been started
    VEC(Range) taken;
} Prefetcher;

static int compare_blocks(const void *left, const void *right) {
    return ((const Allocation *)left)->first - ((const Allocation *)right)->first;
}

static int compare_ranges(const void *left, const void *right) {
    const Range *a = left, *b = right;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

static void take_block(Prefetcher *prefetcher, const Allocation *block, int first, int last) {
    Range range = {INT64_MAX, INT64_MIN};
    for (int i = 0; i < allocation_extent_count(block); i++) {
        Extent extent = allocation_extent(block, i);
        if (extent.last < first || extent.first > last) continue;
        range = (Range){MIN(range.begin, block->offset + extent.begin), MAX(range.end, block->offset + extent.end)};
    }
    if (range.begin < range.end) vec_push(prefetcher->plan->arena, &prefetcher->taken, range);
}

static void take_chunk(Prefetcher *prefetcher, const Load *load) {
    vec_push(prefetcher->plan->arena, &prefetcher->taken, (Range){load->offset, load->offset + (int64_t)load->bytes.size});
}

// Lists what all else uses from launch `now` to the last use of the next load.
static void find_taken(Prefetcher *prefetcher, int now) {
    const Plan *plan = prefetcher->plan;
    int last = plan->loads.items[prefetcher->next].last_use;
    prefetcher->taken.count = 0;
    for (; prefetcher->born < prefetcher->count && prefetcher->blocks[prefetcher->born].first <= now; prefetcher->born++)
        vec_push(plan->arena, &prefetcher->alive, &prefetcher->blocks[prefetcher->born]);
    for (int i = prefetcher->alive.count - 1; i >= 0; i--) {
        if (prefetcher->alive.items[i]->last >= now) take_block(prefetcher, prefetcher->alive.items[i], now, last);
        else prefetcher->alive.items[i] = prefetcher->alive.items[--prefetcher->alive.count];
    }
    for (int i = prefetcher->born; i < prefetcher->count && prefetcher->blocks[i].first <= last; i++)
        take_block(prefetcher, &prefetcher->blocks[i], now, last);
    for (int i = prefetcher->held.count - 1; i >= 0; i--) {
        if (prefetcher->held.items[i]->last_use >= now) take_chunk(prefetcher, prefetcher->held.items[i]);
        else prefetcher->held.items[i] = prefetcher->held.items[--prefetcher->held.count];
    }
    for (int i = prefetcher->next + 1; i < plan->loads.count && plan->loads.items[i].first_use <= last + 1; i++)
        if (load_is_chunk(&plan->loads.items[i]) && plan->loads.items[i].start <= last)
            take_chunk(prefetcher, &plan->loads.items[i]);
}

// Moves a chunk to the tightest gap that is free from launch `now` on. False if there is none.
static bool find_room(Prefetcher *prefetcher, Load *load, int now) {
    find_taken(prefetcher, now);
    vec_push(prefetcher->plan->arena, &prefetcher->taken, (Range){prefetcher->ceiling, prefetcher->ceiling});
    qsort(prefetcher->taken.items, (size_t)prefetcher->taken.count, sizeof(Range), compare_ranges);
    int64_t size = (int64_t)load->bytes.size, free_from = 0, tightest = INT64_MAX;
    vec_each(range, &prefetcher->taken) {
        int64_t gap = range->begin - free_from;
        if (gap >= size && gap < tightest) {
            tightest = gap;
            load->offset = free_from;
        }
        free_from = MAX(free_from, round_up(range->end, ETHOSU_ALIGNMENT));
    }
    return tightest < INT64_MAX;
}

static Load *next_load(Prefetcher *prefetcher) {
    const Plan *plan = prefetcher->plan;
    while (prefetcher->next < plan->loads.count && !plan->loads.items[prefetcher->next].bytes.size) prefetcher->next++;
    return prefetcher->next < plan->loads.count ? &plan->loads.items[prefetcher->next] : NULL;
}

static void start_load(Prefetcher *prefetcher, Load *load, int now) {
    Plan *plan = prefetcher->plan;
    EthosuCost cost = load_cost(plan->program->system, load);
    ethosu_timeline_words(&prefetcher->timeline, LOAD_WORDS);
    ethosu_timeline_dma(&prefetcher->timeline, &cost, NULL);
    load->start = now;
    prefetcher->next++;
    if (!load_is_chunk(load)) return;
    vec_push(plan->arena, &prefetcher->held, load);
    int64_t *size = &plan->region_bytes[ethosu_sram_region(plan->program->system)];
    *size = MAX(*size, load->offset + (int64_t)load->bytes.size);
}

// Starting a DMA holds up the commands until the engine is free, and the next kernel with them.
static bool would_hold_up(const Prefetcher *prefetcher, double kernel_end) {
    EthosuTimeline trial = prefetcher->timeline;
    ethosu_timeline_words(&trial, LOAD_WORDS);
    ethosu_timeline_wait_dmas(&trial, trial.system->config->dmas_in_flight - 1);
    return trial.now + KERNEL_WORDS > kernel_end;
}

static void start_early_loads(Prefetcher *prefetcher, int now, int call_end, double kernel_end) {
    for (Load *load; (load = next_load(prefetcher)) && load->first_use < MIN(call_end, now + HORIZON);) {
        if (load->first_use > now + 1 && would_hold_up(prefetcher, kernel_end)) return;
        if (load->start > now && !(load_is_chunk(load) && find_room(prefetcher, load, now))) return;
        start_load(prefetcher, load, now);
    }
}

// Returns the launch after the call.
static int walk_call(Prefetcher *prefetcher, int first) {
    const Plan *plan = prefetcher->plan;
    int end = first, needed = prefetcher->next;
    while (plan->launches.items[end].step->call) end++;
    prefetcher->timeline = ethosu_timeline_start(plan->program->system);
    for (int now = first; now < end; now++) {
        for (Load *load; (load = next_load(prefetcher)) && load->first_use == now;) start_load(prefetcher, load, now);
        ethosu_timeline_words(&prefetcher->timeline, KERNEL_WORDS);
        for (; needed < prefetcher->next && plan->loads.items[needed].first_use <= now; needed++)
            ethosu_timeline_wait_dmas(&prefetcher->timeline, prefetcher->next - needed - 1);
        EthosuInterval time = ethosu_timeline_kernel(&prefetcher->timeline, &plan->launches.items[now].cost, 0);
        start_early_loads(prefetcher, now, end, time.end);
    }
    return end;
}

void plan_prefetch(Plan *plan, Occupancy occupancy, int64_t ceiling) {
    qsort(occupancy.blocks, (size_t)occupancy.count, sizeof *occupancy.blocks, compare_blocks);
    Prefetcher prefetcher = {plan, ceiling, .blocks = occupancy.blocks, .count = occupancy.count};
    for (int now = 0; now < plan->launches.count; now++)
        if (plan->launches.items[now].step->call) now = walk_call(&prefetcher, now);
}
