// Finds which bytes of each buffer are in use when, and packs buffers and chunks into their regions.
#include "codegen/ethosu/footprint.h"

typedef VEC(Extent) Touches; // each at one launch

static void touch(Plan *plan, Touches *touches, const Buffer *buffer, Extent extent) {
    Touches *own = &touches[buffer->index];
    if (own->count && vec_last(own).first == extent.first) {
        vec_last(own).begin = MIN(vec_last(own).begin, extent.begin);
        vec_last(own).end = MAX(vec_last(own).end, extent.end);
    } else {
        vec_push(plan->arena, own, extent);
    }
}

static Touches *find_touches(Plan *plan) {
    Touches *touches = NEW_ARRAY(plan->arena, Touches, plan->program->buffers.count);
    for (int now = 0; now < plan->launches.count; now++) {
        const Launch *launch = &plan->launches.items[now];
        vec_each(held, &launch->step->held) touch(plan, touches, *held, (Extent){now, now, 0, (*held)->bytes});
        step_each_map(map, launch->step) {
            Box boxes[2];
            int count = launch_boxes(plan, launch, (EthosuMapRole)(map - launch->step->maps), boxes);
            for (int i = 0; i < count; i++)
                touch(plan, touches, map->buffer, (Extent){now, now, boxes[i].base, box_end(&boxes[i])});
        }
    }
    return touches;
}

// The bytes that matter from launch `first` to `last` are those that have been touched and will be again.
static void add_extent(Plan *plan, Allocation *block, int first, int last, Extent past, Extent future) {
    Extent extent = {first, last, MAX(past.begin, future.begin), MIN(past.end, future.end)};
    if (first > last || extent.begin >= extent.end) return;
    Extent *newest = block->extents.count ? &vec_last(&block->extents) : NULL;
    if (newest && newest->begin == extent.begin && newest->end == extent.end) newest->last = last;
    else vec_push(plan->arena, &block->extents, extent);
}

static Extent hull(Extent a, Extent b) {
    return (Extent){a.first, a.last, MIN(a.begin, b.begin), MAX(a.end, b.end)};
}

static Allocation buffer_block(Plan *plan, const Buffer *buffer, const Touches *touches) {
    Storage *storage = &plan->storage[buffer->index];
    storage->first = touches->items[0].first;
    storage->last = buffer->is_state ? plan->launches.count - 1 : vec_last(touches).last;
    Allocation block = {storage->bytes, storage->first, storage->last, .prefers_top = storage->prefers_top};
    if (buffer->is_state || storage->ring_rows) return block;

    Extent *futures = COPY_ARRAY(plan->arena, Extent, touches->items, touches->count), past = touches->items[0];
    for (int i = touches->count - 2; i >= 0; i--) futures[i] = hull(futures[i], futures[i + 1]);
    for (int i = 0; i < touches->count; i++) {
        int now = futures[i].first;
        past = hull(past, touches->items[i]);
        add_extent(plan, &block, now, now, past, futures[i]);
        if (i + 1 < touches->count) add_extent(plan, &block, now + 1, futures[i + 1].first - 1, past, futures[i + 1]);
    }
    return block;
}

// The bytes in use at each launch.
static int64_t *find_use(const Plan *plan, const Allocation *blocks, int count) {
    int64_t *use = NEW_ARRAY(plan->arena, int64_t, plan->launches.count + 1);
    for (const Allocation *block = blocks; block < blocks + count; block++)
        for (int i = 0; i < allocation_extent_count(block); i++) {
            Extent extent = allocation_extent(block, i);
            use[extent.first] += round_up(extent.end - extent.begin, ETHOSU_ALIGNMENT);
            use[extent.last + 1] -= round_up(extent.end - extent.begin, ETHOSU_ALIGNMENT);
        }
    vec_each(load, &plan->loads) {
        if (!load_is_chunk(load)) continue;
        use[load->first_use] += (int64_t)load->bytes.size;
        use[load->last_use + 1] -= (int64_t)load->bytes.size;
    }
    for (int now = 1; now < plan->launches.count; now++) use[now] += use[now - 1];
    return use;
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
    int64_t *use = find_use(plan, blocks, count);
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

static void allocate_region(Plan *plan, const Touches *touches, int region) {
    const Buffers *buffers = &plan->program->buffers;
    Allocation *blocks = NEW_ARRAY(plan->arena, Allocation, buffers->count + plan->loads.count);
    int count = 0;
    for (int i = 0; i < buffers->count; i++)
        if (touches[i].count && buffers->items[i]->region == region)
            blocks[count++] = buffer_block(plan, buffers->items[i], &touches[i]);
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
        if (touches[i].count && buffers->items[i]->region == region) plan->storage[i].offset = blocks++->offset;
    vec_each(load, &plan->loads) {
        if (!has_chunks || !load_is_chunk(load)) continue;
        load->start = blocks->first;
        load->offset = blocks++->offset;
    }
}

void plan_allocate(Plan *plan) {
    const Touches *touches = find_touches(plan);
    allocate_region(plan, touches, ETHOSU_REGION_ARENA);
    if (ethosu_has_fast_region(plan->program->system)) allocate_region(plan, touches, ETHOSU_REGION_FAST);
}
