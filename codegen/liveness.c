// Works out which bytes of a block are in use when, from those that each step touches.
//
// A byte matters from when it is first written until it is last read. Stripes go through a block in order, so that is
// well described by two ranges at each step: one round all that has been touched so far, and one round all that will
// be. What lies in both is in use.
#include "codegen/memory.h"

static Extent hull(Extent a, Extent b) {
    return (Extent){a.first, a.last, MIN(a.begin, b.begin), MAX(a.end, b.end)};
}

void allocation_touch(Arena *arena, Allocation *block, int step, int64_t begin, int64_t end) {
    Extent touch = {step, step, begin, end};
    if (!block->extents.count) block->first = step;
    if (block->extents.count && block->last == step) vec_last(&block->extents) = hull(vec_last(&block->extents), touch);
    else vec_push(arena, &block->extents, touch);
    block->last = step;
}

// The bytes that matter from step `first` to `last` are those within both what has been touched and what will be.
static void add_extent(Arena *arena, Allocation *block, int first, int last, Extent past, Extent future) {
    Extent extent = {first, last, MAX(past.begin, future.begin), MIN(past.end, future.end)};
    if (first > last || extent.begin >= extent.end) return;
    Extent *newest = block->extents.count ? &vec_last(&block->extents) : NULL;
    if (newest && newest->begin == extent.begin && newest->end == extent.end) newest->last = last;
    else vec_push(arena, &block->extents, extent);
}

void allocation_settle(Arena *arena, Allocation *block) {
    const Extent *touches = block->extents.items;
    int count = block->extents.count;
    Extent *futures = COPY_ARRAY(arena, Extent, touches, count), past = touches[0];
    for (int i = count - 2; i >= 0; i--) futures[i] = hull(futures[i], futures[i + 1]);
    memset(&block->extents, 0, sizeof block->extents);
    for (int i = 0; i < count; i++) {
        int step = touches[i].first;
        past = hull(past, touches[i]);
        add_extent(arena, block, step, step, past, futures[i]);
        if (i + 1 < count) add_extent(arena, block, step + 1, touches[i + 1].first - 1, past, futures[i + 1]);
    }
}

int64_t *memory_use(Arena *arena, const Allocation *blocks, int count, int steps, int64_t alignment) {
    int64_t *use = NEW_ARRAY(arena, int64_t, steps + 1);
    for (const Allocation *block = blocks; block < blocks + count; block++)
        for (int i = 0; i < allocation_extent_count(block); i++) {
            Extent extent = allocation_extent(block, i);
            int64_t bytes = round_up(extent.end, alignment) - extent.begin / alignment * alignment;
            use[extent.first] += bytes;
            use[extent.last + 1] -= bytes;
        }
    for (int step = 1; step < steps; step++) use[step] += use[step - 1];
    return use;
}
