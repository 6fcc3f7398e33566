// Starts loads earlier than was planned, where the DMA engine would otherwise be idle.
//
// The plan gave each chunk its room as late as it could. If the emitter has time for a load before then, the chunk
// needs another place. This keeps track of what is in SRAM as the launches go by, lists the ranges that anything else
// uses between now and the chunk's last use, and moves the chunk to the tightest gap between them. The region never
// grows.
#include "codegen/ethosu/emit/prefetcher.h"

#include <stdlib.h>

typedef struct ByteRange {
    int64_t begin, end;
} ByteRange;

struct Prefetcher {
    Plan *plan;
    int next;                // the first load that has not been started
    Allocation *blocks;      // the buffers, by their first launch
    int count, born;         // how many, and how many of them have begun
    VEC(Allocation *) alive; // those that have begun, less some that have ended
    VEC(const Load *) held;  // likewise the chunks that have been started
    VEC(ByteRange) taken;
};

static int compare_blocks(const void *left, const void *right) {
    return ((const Allocation *)left)->first - ((const Allocation *)right)->first;
}

static int compare_ranges(const void *left, const void *right) {
    const ByteRange *a = left, *b = right;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

static void take_block(Prefetcher *prefetcher, const Allocation *block, int first, int last) {
    ByteRange range = {INT64_MAX, INT64_MIN};
    for (int i = 0; i < allocation_extent_count(block); i++) {
        Extent extent = allocation_extent(block, i);
        if (extent.last < first || extent.first > last) continue;
        range = (ByteRange){MIN(range.begin, block->offset + extent.begin), MAX(range.end, block->offset + extent.end)};
    }
    if (range.begin < range.end) vec_push(prefetcher->plan->arena, &prefetcher->taken, range);
}

static void take_chunk(Prefetcher *prefetcher, const Load *load) {
    vec_push(prefetcher->plan->arena, &prefetcher->taken,
             (ByteRange){load->offset, load->offset + (int64_t)load->bytes.size});
}

// Lists what all else uses from launch `now` to the last use of the next load.
static void find_taken(Prefetcher *prefetcher, int now) {
    const Plan *plan = prefetcher->plan;
    int last = plan->loads.items[prefetcher->next].last_use;
    prefetcher->taken.count = 0;
    for (; prefetcher->born < prefetcher->count && prefetcher->blocks[prefetcher->born].first <= now;
         prefetcher->born++)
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
    for (int i = prefetcher->next + 1; i < plan->loads.count; i++) {
        if (!load_is_chunk(&plan->loads.items[i])) continue;
        if (plan->loads.items[i].start > last) break;
        take_chunk(prefetcher, &plan->loads.items[i]);
    }
}

// Moves a chunk to the tightest gap that is free from launch `now` on. Returns false if there is none.
static bool move_to_gap(Prefetcher *prefetcher, Load *load, int now) {
    int64_t size = plan_sram_bytes(prefetcher->plan), free_from = 0, tightest = INT64_MAX;
    find_taken(prefetcher, now);
    vec_push(prefetcher->plan->arena, &prefetcher->taken, (ByteRange){size, size});
    qsort(prefetcher->taken.items, (size_t)prefetcher->taken.count, sizeof(ByteRange), compare_ranges);
    vec_each(range, &prefetcher->taken) {
        int64_t gap = range->begin - free_from;
        if (gap >= (int64_t)load->bytes.size && gap < tightest) {
            tightest = gap;
            load->offset = free_from;
        }
        free_from = MAX(free_from, round_up(range->end, ETHOSU_ALIGNMENT));
    }
    return tightest < INT64_MAX;
}

Load *prefetcher_next(Prefetcher *prefetcher) {
    const Plan *plan = prefetcher->plan;
    while (prefetcher->next < plan->loads.count && !plan->loads.items[prefetcher->next].bytes.size) prefetcher->next++;
    return prefetcher->next < plan->loads.count ? &plan->loads.items[prefetcher->next] : NULL;
}

bool prefetcher_start(Prefetcher *prefetcher, int now) {
    Plan *plan = prefetcher->plan;
    Load *load = prefetcher_next(prefetcher);
    if (load->start > now && !(load_is_chunk(load) && move_to_gap(prefetcher, load, now))) return false;
    ASSERT(now <= load->first_use);
    load->start = now;
    prefetcher->next++;
    if (load_is_chunk(load)) vec_push(plan->arena, &prefetcher->held, load);
    return true;
}

Prefetcher *prefetcher_create(Plan *plan) {
    qsort(plan->blocks, (size_t)plan->block_count, sizeof *plan->blocks, compare_blocks);
    Prefetcher *prefetcher = NEW(plan->arena, Prefetcher);
    *prefetcher = (Prefetcher){.plan = plan, .blocks = plan->blocks, .count = plan->block_count};
    return prefetcher;
}
