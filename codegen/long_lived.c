// Goes through time once, as a heap allocator would: a block takes free room when its life starts, and gives it back
// when its life ends. The room is a list of segments in order of address, in which free neighbours are joined. Free
// segments are also kept in bins by their size, so one that is just large enough is found at once.
//
// A block is taken to be in use whole for all its life. That is a little wasteful, but only of blocks that are each a
// small part of what is in use.
#include "codegen/long_lived.h"

#include <stdlib.h>

// Each doubling of the size has 2^FINE_BITS bins, so a block wastes little of the first segment that is found.
enum { FINE_BITS = 4, BIN_COUNT = 64 << FINE_BITS };

typedef struct HeapSegment {
    int64_t begin, end;
    bool is_free;
    struct HeapSegment *below, *above;          // its neighbours in memory
    struct HeapSegment *next_free, **free_link; // in its bin: the one after it, and the pointer that leads to it
} HeapSegment;

typedef struct Heap {
    Arena *arena;
    HeapSegment *lowest, *highest; // the highest is never free
    HeapSegment *bins[BIN_COUNT];
} Heap;

// The start or the end of a block's life.
typedef struct HeapEvent {
    int step; // for an end, the first step at which the block is no longer in use
    bool is_start;
    int last; // of the block's steps
    int block;
} HeapEvent;

// At one step, room is given back before it is taken, and the block that will stay longest takes it first.
static int compare_events(const void *left, const void *right) {
    const HeapEvent *a = left, *b = right;
    if (a->step != b->step) return a->step - b->step;
    if (a->is_start != b->is_start) return a->is_start - b->is_start;
    return a->last != b->last ? b->last - a->last : a->block - b->block;
}

// A size's bin comes from the place of its top bit, and the bits after that.
static int bin_of(int64_t size) {
    int dropped_bits = MAX(bit_length((uint64_t)size) - 1 - FINE_BITS, 0);
    return (dropped_bits << FINE_BITS) + (int)(size >> dropped_bits);
}

static void add_to_bin(Heap *heap, HeapSegment *segment) {
    HeapSegment **bin = &heap->bins[bin_of(segment->end - segment->begin)];
    segment->is_free = true;
    segment->next_free = *bin;
    segment->free_link = bin;
    if (*bin) (*bin)->free_link = &segment->next_free;
    *bin = segment;
}

static void take_from_bin(HeapSegment *segment) {
    segment->is_free = false;
    *segment->free_link = segment->next_free;
    if (segment->next_free) segment->next_free->free_link = segment->free_link;
}

// Links a new segment in above `below`, which is NULL only if the heap is empty.
static HeapSegment *add_segment(Heap *heap, HeapSegment *below, int64_t begin, int64_t end) {
    HeapSegment *segment = NEW(heap->arena, HeapSegment);
    *segment = (HeapSegment){.begin = begin, .end = end, .below = below, .above = below ? below->above : NULL};
    if (below) below->above = segment;
    else heap->lowest = segment;
    if (segment->above) segment->above->below = segment;
    else heap->highest = segment;
    return segment;
}

static void remove_segment(Heap *heap, const HeapSegment *segment) {
    if (segment->below) segment->below->above = segment->above;
    else heap->lowest = segment->above;
    if (segment->above) segment->above->below = segment->below;
    else heap->highest = segment->below;
}

// In the size's own bin only the first segment is looked at, as it may be too small. Those of later bins never are.
static HeapSegment *take_room(Heap *heap, int64_t size) {
    int64_t top = heap->highest ? heap->highest->end : 0;
    for (int bin = bin_of(size); bin <= bin_of(top); bin++) {
        HeapSegment *segment = heap->bins[bin];
        if (!segment || segment->end - segment->begin < size) continue;
        take_from_bin(segment);
        if (segment->begin + size < segment->end)
            add_to_bin(heap, add_segment(heap, segment, segment->begin + size, segment->end));
        segment->end = segment->begin + size;
        return segment;
    }
    return add_segment(heap, heap->highest, top, top + size);
}

static void give_back(Heap *heap, HeapSegment *segment) {
    HeapSegment *neighbours[] = {segment->below, segment->above};
    for (size_t i = 0; i < COUNT_OF(neighbours); i++) {
        if (!neighbours[i] || !neighbours[i]->is_free) continue;
        segment->begin = MIN(segment->begin, neighbours[i]->begin);
        segment->end = MAX(segment->end, neighbours[i]->end);
        take_from_bin(neighbours[i]);
        remove_segment(heap, neighbours[i]);
    }
    if (segment == heap->highest) remove_segment(heap, segment);
    else add_to_bin(heap, segment);
}

Allocation allocation_of_many(Arena *arena, Allocation *const *blocks, int count, int64_t alignment) {
    HeapEvent *events = NEW_ARRAY(arena, HeapEvent, 2 * count);
    for (int i = 0; i < count; i++) {
        events[2 * i] = (HeapEvent){.step = blocks[i]->first, .is_start = true, .last = blocks[i]->last, .block = i};
        events[2 * i + 1] = (HeapEvent){.step = blocks[i]->last + 1, .last = blocks[i]->last, .block = i};
    }
    qsort(events, 2 * (size_t)count, sizeof *events, compare_events);

    Heap heap = {.arena = arena};
    HeapSegment **rooms = NEW_ARRAY(arena, HeapSegment *, count);
    Allocation whole = {.first = events[0].step, .last = events[2 * count - 1].step - 1};
    for (const HeapEvent *event = events; event < events + 2 * count; event++) {
        if (event->is_start) {
            rooms[event->block] = take_room(&heap, round_up(blocks[event->block]->size, alignment));
            blocks[event->block]->offset = rooms[event->block]->begin;
        } else {
            give_back(&heap, rooms[event->block]);
        }
        // While a block is in use its end is still to come, so there is a next event.
        if (!heap.highest || event[1].step == event->step) continue;
        int64_t begin = heap.lowest->is_free ? heap.lowest->end : 0, end = heap.highest->end;
        vec_push(arena, &whole.extents,
                 (Extent){.first = event->step, .last = event[1].step - 1, .begin = begin, .end = end});
        whole.size = MAX(whole.size, end);
    }
    return whole;
}
