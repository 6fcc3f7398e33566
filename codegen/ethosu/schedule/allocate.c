// Finds which bytes of each buffer are in use when, and packs buffers and chunks into their regions.
#include <math.h>

#include "codegen/ethosu/schedule/footprint.h"
#include "codegen/ethosu/schedule/prefetch_plan.h"

// Returns a block for each buffer, by its index. One that nothing touches has no extents.
static Allocation *find_touches(Plan *plan) {
    Allocation *touched = NEW_ARRAY(plan->arena, Allocation, plan->program->buffers.count);
    for (int now = 0; now < plan->launches.count; now++) {
        const Launch *launch = &plan->launches.items[now];
        vec_each(held, &launch->step->held)
            allocation_touch(plan->arena, &touched[(*held)->index], now, 0, (*held)->bytes);
        step_each_map(map, launch->step) {
            Box boxes[2];
            int count = launch_boxes(plan, launch, (EthosuMapRole)(map - launch->step->maps), boxes);
            for (int i = 0; i < count; i++)
                allocation_touch(plan->arena, &touched[map->buffer->index], now, boxes[i].base, box_end(&boxes[i]));
        }
    }
    return touched;
}

static Allocation buffer_block(Plan *plan, const Buffer *buffer, Allocation block) {
    Storage *storage = &plan->storage[buffer->index];
    storage->first = block.first;
    storage->last = block.last;
    block.size = storage->bytes;
    block.prefers_top = storage->prefers_top;
    if (storage->ring_rows) block.extents.count = 0;
    else allocation_settle(plan->arena, &block);
    return block;
}

// Packs the plan's blocks with its chunks, which it puts after them. Chunks that come early may leave gaps that nothing
// fits, so while the budget is missed they are tried later, for the least of cycles times size. Returns the size of the
// region.
static int64_t pack_with_chunks(Plan *plan) {
    const struct {
        double share; // of the budget
        int horizon;  // the launches that a load may be ahead of its use
    } tries[] = {
        {.share = 1, .horizon = MAX_LOAD_HORIZON},
        {.share = 0.96, .horizon = MAX_LOAD_HORIZON}, // these three leave the packer a little slack
        {.share = 0.9, .horizon = MAX_LOAD_HORIZON},
        {.share = 0.75, .horizon = MAX_LOAD_HORIZON},
        {.share = 1, .horizon = 1},
        {.share = 1, .horizon = 0}, // nothing is prefetched
    };
    const PrefetchPlan *prefetch = prefetch_plan_create(plan);
    int count = plan->block_count;
    vec_each(load, &plan->loads) count += load_is_chunk(load);
    Allocation *trial = COPY_ARRAY(plan->arena, Allocation, plan->blocks, count);
    double budget = (double)plan->schedule.budget, best_price = INFINITY;
    int64_t best_size = 0;
    for (size_t i = 0; i < COUNT_OF(tries); i++) {
        int64_t room = (int64_t)(tries[i].share * budget);
        double cycles = prefetch_plan_blocks(prefetch, room, tries[i].horizon, trial + plan->block_count) + 1;
        if (cycles * budget >= best_price) continue;
        int64_t size = memory_plan(plan->arena, trial, count, ETHOSU_ALIGNMENT);
        double price = cycles * MAX((double)size, budget);
        if (price >= best_price) continue;
        memcpy(plan->blocks, trial, (size_t)count * sizeof *trial);
        best_size = size;
        best_price = price;
        if (size <= plan->schedule.budget) break;
    }
    const Allocation *block = plan->blocks + plan->block_count;
    vec_each(load, &plan->loads) {
        if (!load_is_chunk(load)) continue;
        load->start = block->first;
        load->offset = block++->offset;
    }
    return best_size;
}

static void allocate_region(Plan *plan, const Allocation *touched, int region) {
    const Buffers *buffers = &plan->program->buffers;
    Allocation *blocks = NEW_ARRAY(plan->arena, Allocation, buffers->count + plan->loads.count);
    int count = 0;
    for (int i = 0; i < buffers->count; i++)
        if (touched[i].extents.count && buffers->items[i]->region == region)
            blocks[count++] = buffer_block(plan, buffers->items[i], touched[i]);
    if (region == ethosu_sram_region(plan->program->system)) {
        plan->blocks = blocks;
        plan->block_count = count;
        plan->region_bytes[region] = pack_with_chunks(plan);
    } else {
        plan->region_bytes[region] = memory_plan(plan->arena, blocks, count, ETHOSU_ALIGNMENT);
    }
    for (int i = 0; i < buffers->count; i++)
        if (touched[i].extents.count && buffers->items[i]->region == region) plan->storage[i].offset = blocks++->offset;
}

void plan_allocate(Plan *plan) {
    const Allocation *touched = find_touches(plan);
    allocate_region(plan, touched, ETHOSU_REGION_ARENA);
    if (ethosu_has_fast_region(plan->program->system)) allocate_region(plan, touched, ETHOSU_REGION_FAST);
}
