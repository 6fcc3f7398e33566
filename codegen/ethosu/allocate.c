// Finds which bytes of each buffer are in use when, and packs buffers and chunks into their regions.
#include "codegen/ethosu/footprint.h"

// A block for each buffer, by its index. One that nothing touches has no extents.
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

// Books room for a chunk over some launches, if the budget has it and the NPU runs throughout.
static bool reserve(const Plan *plan, int64_t *use, const Load *load, int first, int last) {
    for (int now = first; now <= last; now++)
        if (!plan->launches.items[now].step->call || use[now] + (int64_t)load->bytes.size > plan->schedule.budget)
            return false;
    for (int now = first; now <= last; now++) use[now] += (int64_t)load->bytes.size;
    return true;
}

// A chunk that is wanted again stays where it is, if there is room.
static void keep_chunks(Plan *plan, int64_t *use) {
    Map newest = {0};
    vec_each(load, &plan->loads) {
        if (!load_is_chunk(load)) continue;
        Load *earlier = map_get(&newest, load->bytes.data);
        if (!earlier || !reserve(plan, use, load, earlier->last_use + 1, load->first_use - 1)) {
            map_put(plan->arena, &newest, load->bytes.data, load);
            continue;
        }
        for (Launch *launch = &plan->launches.items[load->first_use]; launch <= &plan->launches.items[load->last_use];
             launch++)
            if (launch->load == load - plan->loads.items) launch->load = (int)(earlier - plan->loads.items);
        earlier->last_use = MAX(earlier->last_use, load->last_use);
        load->bytes.size = 0;
    }
}

// Appends a block for each chunk. Where there is room, it is there in time to be filled during the kernel before.
static int add_chunk_blocks(Plan *plan, Allocation *blocks, int count) {
    int64_t *use = memory_use(plan->arena, blocks, count, plan->launches.count, ETHOSU_ALIGNMENT);
    vec_each(load, &plan->loads) {
        for (int now = load->first_use; load_is_chunk(load) && now <= load->last_use; now++)
            use[now] += (int64_t)load->bytes.size;
    }
    keep_chunks(plan, use);
    vec_each(load, &plan->loads) {
        if (!load_is_chunk(load)) continue;
        load->start -= reserve(plan, use, load, load->start - 1, load->start - 1);
        blocks[count++] = (Allocation){(int64_t)load->bytes.size, load->start, load->last_use};
    }
    return count;
}

// Chunks that come early may leave gaps that nothing fits. If the budget is missed, they are tried at the last moment.
static void pack_chunks_late(Plan *plan, Allocation *blocks, int count, int64_t *size) {
    Allocation *late = COPY_ARRAY(plan->arena, Allocation, blocks, count), *chunk = late + plan->block_count;
    vec_each(load, &plan->loads) {
        if (load_is_chunk(load)) chunk++->first = load->first_use;
    }
    int64_t late_size = memory_plan(plan->arena, late, count, ETHOSU_ALIGNMENT);
    if (late_size >= *size) return;
    *size = late_size;
    memcpy(blocks, late, (size_t)count * sizeof *blocks);
}

static void allocate_region(Plan *plan, const Allocation *touched, int region) {
    const Buffers *buffers = &plan->program->buffers;
    Allocation *blocks = NEW_ARRAY(plan->arena, Allocation, buffers->count + plan->loads.count);
    int count = 0;
    for (int i = 0; i < buffers->count; i++)
        if (touched[i].extents.count && buffers->items[i]->region == region)
            blocks[count++] = buffer_block(plan, buffers->items[i], touched[i]);
    bool has_chunks = region == ethosu_sram_region(plan->program->system);
    if (has_chunks) {
        plan->blocks = blocks;
        plan->block_count = count;
        count = add_chunk_blocks(plan, blocks, count);
    }

    int64_t *size = &plan->region_bytes[region];
    *size = count ? memory_plan(plan->arena, blocks, count, ETHOSU_ALIGNMENT) : 0;
    if (has_chunks && count > plan->block_count && *size > plan->schedule.budget)
        pack_chunks_late(plan, blocks, count, size);
    for (int i = 0; i < buffers->count; i++)
        if (touched[i].extents.count && buffers->items[i]->region == region) plan->storage[i].offset = blocks++->offset;
    vec_each(load, &plan->loads) {
        if (!has_chunks || !load_is_chunk(load)) continue;
        load->start = blocks->first;
        load->offset = blocks++->offset;
    }
}

void plan_allocate(Plan *plan) {
    const Allocation *touched = find_touches(plan);
    allocate_region(plan, touched, ETHOSU_REGION_ARENA);
    if (ethosu_has_fast_region(plan->program->system)) allocate_region(plan, touched, ETHOSU_REGION_FAST);
}
