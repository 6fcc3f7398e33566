// Packs blocks into a region, so that no two that are in use at one step share a byte.
//
// The smallest such plan is NP-hard to find. But no plan can be smaller than the most bytes that are in use at one
// step, and most can be made just that small. So the packer tries ever more costly methods, and stops as soon as one
// reaches that bound:
//
// 1. Greedy: it places each block in turn in the lowest gap that holds it, or in the highest below the bound.
// 2. Backtracking: it places the blocks in order of time under a fixed ceiling, and where one finds no room, goes back
//    to try other offsets for those before it. The ceiling is found by bisection.
// 3. Repair: it takes out a block that reaches the top, with some of its neighbours, and puts them back in a random
//    order. The generator is seeded, so the same blocks always get the same plan.
//
// All three work on conflicts. For each pair of blocks whose lives overlap, a conflict holds the distances between
// their offsets at which they would collide. That is how an output can lie partly over an input that is being used up.
// Where very many blocks are in use at once the pairs would be too many, so the long-lived blocks are first made into
// one, by long_lived.c.
#include "codegen/memory.h"

#include <stdlib.h>

#include "codegen/long_lived.h"
#include "support/map.h"
#include "support/random.h"

enum { UNPLACED = -1 };

// These bound the search, which keeps its time in proportion to the number of blocks. They trade the compiler's time
// for bytes: a larger value can only find a smaller plan.
enum {
    CEILINGS = 4,          // Backtracking is tried under this many ceilings,
    MAX_CHOICES = 6,       // with this many offsets for each block.
    DEAD_END_STEPS = 2000, // One try ends after this many steps in a row that get no further,
    STEPS_PER_BLOCK = 20,  // or after that many in all and this many more for each block.
    MAX_REPAIRED = 24,     // One repair moves at most this many blocks.
    PATIENCE = 150,        // The repairs end after this many in a row that gain nothing,
    REPAIRS_PER_BLOCK = 8, // or after that many in all and this many more for each block.
};

// Conflicts are affordable up to this many, at about 100 bytes each, and LONG_LIFE more for each block. Past that, the
// blocks that are long-lived are made into one: those during whose life that many others start or end.
enum { AFFORDABLE_CONFLICTS = 1 << 18, LONG_LIFE = 64 };

// Offsets strictly between `low` and `high` are taken.
typedef struct Gap {
    int64_t low, high;
} Gap;

// What another block denies to this one.
typedef struct Conflict {
    int other;
    Gap taken; // relative to the other's offset
} Conflict;

// A block while it is being packed. Its size is rounded up to the alignment.
typedef struct Item {
    int64_t size, offset;
    VEC(Conflict) conflicts;
} Item;

// The index of a block, and a key to sort it by.
typedef struct Ranked {
    int64_t key;
    int index;
} Ranked;

typedef struct Packer {
    Arena *arena;
    const Allocation *blocks;
    Item *items;
    int count;
    int64_t alignment;
    int64_t bound; // the most bytes in use at one step, which no plan can beat
    int peak_step;
    Gap *taken;    // room for one item's conflicts
    int64_t *ends; // and for the ends of the gaps between them
    Random random;
} Packer;

static int compare_ranked(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->index - b->index;
}

static Extent aligned_extent(const Packer *packer, int block, int index) {
    Extent extent = allocation_extent(&packer->blocks[block], index);
    extent.begin -= extent.begin % packer->alignment;
    extent.end = round_up(extent.end, packer->alignment);
    return extent;
}

// Returns the index of a block's first extent that lasts until `step` or longer.
static int first_extent_from(const Allocation *block, int step) {
    int low = 0, high = allocation_extent_count(block);
    while (low < high) {
        int middle = (low + high) / 2;
        if (allocation_extent(block, middle).last < step) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Notes the distances between two blocks at which they would share a byte at some step. `b` starts no earlier.
static void relate(Packer *packer, int a, int b) {
    Gap taken = {.low = INT64_MAX, .high = INT64_MIN};
    int a_count = allocation_extent_count(&packer->blocks[a]), b_count = allocation_extent_count(&packer->blocks[b]);
    for (int i = first_extent_from(&packer->blocks[a], packer->blocks[b].first), j = 0; i < a_count && j < b_count;) {
        Extent x = aligned_extent(packer, a, i), y = aligned_extent(packer, b, j);
        if (x.first <= y.last && y.first <= x.last && x.begin < x.end && y.begin < y.end) {
            taken.low = MIN(taken.low, y.begin - x.end);
            taken.high = MAX(taken.high, y.end - x.begin);
        }
        i += x.last <= y.last;
        j += y.last <= x.last;
    }
    if (taken.low > taken.high) return;
    vec_push(packer->arena, &packer->items[a].conflicts, (Conflict){.other = b, .taken = taken});
    vec_push(packer->arena, &packer->items[b].conflicts,
             (Conflict){.other = a, .taken = {.low = -taken.high, .high = -taken.low}});
}

static void find_conflicts(Packer *packer, const Ranked *by_time) {
    for (int i = 0; i < packer->count; i++) {
        int last = packer->blocks[by_time[i].index].last;
        for (int j = i + 1; j < packer->count && packer->blocks[by_time[j].index].first <= last; j++)
            relate(packer, by_time[i].index, by_time[j].index);
    }
}

// Sets the bound, and the step at which the most bytes are in use.
static void find_peak(Packer *packer) {
    int steps = 0;
    int64_t peak = 0;
    for (int i = 0; i < packer->count; i++) {
        steps = MAX(steps, packer->blocks[i].last + 1);
        peak = MAX(peak, packer->items[i].size);
    }
    const int64_t *use = memory_use(packer->arena, packer->blocks, packer->count, steps, packer->alignment);
    for (int step = 0; step < steps; step++)
        if (use[step] > use[packer->peak_step]) packer->peak_step = step;
    packer->bound = MAX(peak, use[packer->peak_step]);
}

// Adds a gap to `count` that are apart and in order, and returns how many there are then.
static int join_gap(Gap *gaps, int count, Gap gap) {
    int first = 0;
    while (first < count && gaps[first].high <= gap.low) first++;
    int end = first;
    for (; end < count && gaps[end].low < gap.high; end++)
        gap = (Gap){.low = MIN(gap.low, gaps[end].low), .high = MAX(gap.high, gaps[end].high)};
    if (end != first + 1) memmove(&gaps[first + 1], &gaps[end], (size_t)(count - end) * sizeof *gaps);
    gaps[first] = gap;
    return count + 1 - (end - first);
}

// Lists in `packer->taken` what the placed items deny to another. Returns how many gaps that makes.
static int find_taken(Packer *packer, const Item *item) {
    int count = 0;
    vec_each(conflict, &item->conflicts) {
        int64_t other = packer->items[conflict->other].offset;
        if (other != UNPLACED)
            count = join_gap(packer->taken, count,
                             (Gap){.low = other + conflict->taken.low, .high = other + conflict->taken.high});
    }
    return count;
}

// Puts an item as high as it can go without passing `ceiling`, or failing that as low as it can go.
static void place(Packer *packer, int index, int64_t ceiling) {
    Item *item = &packer->items[index];
    int count = find_taken(packer, item);
    int64_t highest = ceiling - item->size, free_from = 0;
    item->offset = UNPLACED;
    for (int i = 0; i <= count; i++) {
        int64_t free_to = i < count ? packer->taken[i].low : INT64_MAX;
        if (free_from <= free_to) {
            if (free_from <= highest) item->offset = MIN(free_to, highest);
            else if (item->offset == UNPLACED) item->offset = free_from;
            if (free_to >= highest) return;
        }
        free_from = MAX(free_from, packer->taken[i].high);
    }
}

static int64_t item_end(const Item *item) {
    return item->offset + item->size;
}

static int64_t region_size(const Packer *packer) {
    int64_t size = 0;
    for (int i = 0; i < packer->count; i++) size = MAX(size, item_end(&packer->items[i]));
    return size;
}

// With a ceiling, blocks that prefer the top hang from it.
static void place_all(Packer *packer, const Ranked *order, int64_t ceiling) {
    for (int i = 0; i < packer->count; i++) packer->items[i].offset = UNPLACED;
    for (int i = 0; i < packer->count; i++)
        place(packer, order[i].index, packer->blocks[order[i].index].prefers_top ? ceiling : 0);
}

// Lets every item sink as far as it can, lowest first.
static void settle(Packer *packer, Ranked *order) {
    for (int i = 0; i < packer->count; i++)
        order[i] = (Ranked){.key = packer->items[i].offset + item_end(&packer->items[i]), .index = i};
    qsort(order, (size_t)packer->count, sizeof *order, compare_ranked);
    for (int i = 0; i < packer->count; i++) place(packer, order[i].index, 0);
}

// Repairs

// Takes out an item and a random part of its surroundings, and returns them in a random order.
static int lift_surroundings(Packer *packer, int centre, Ranked lifted[MAX_REPAIRED]) {
    int wanted = (int)random_int(&packer->random, 2, MAX_REPAIRED), count = 1;
    lifted[0] = (Ranked){.key = packer->items[centre].offset, .index = centre};
    packer->items[centre].offset = UNPLACED;
    for (int attempt = 0; attempt < 2 * wanted && count < wanted; attempt++) {
        const Item *from = &packer->items[lifted[random_int(&packer->random, 0, count - 1)].index];
        if (!from->conflicts.count) break;
        int other = from->conflicts.items[random_int(&packer->random, 0, from->conflicts.count - 1)].other;
        if (packer->items[other].offset == UNPLACED) continue;
        lifted[count++] = (Ranked){.key = packer->items[other].offset, .index = other};
        packer->items[other].offset = UNPLACED;
    }
    // Large blocks tend to come first, as they are the hardest to fit.
    Ranked order[MAX_REPAIRED], shuffled[MAX_REPAIRED];
    for (int i = 0; i < count; i++)
        order[i] = (Ranked){.key = -random_int(&packer->random, 0, packer->items[lifted[i].index].size), .index = i};
    qsort(order, (size_t)count, sizeof *order, compare_ranked);
    for (int i = 0; i < count; i++) shuffled[i] = lifted[order[i].index];
    memcpy(lifted, shuffled, (size_t)count * sizeof *lifted);
    return count;
}

// Places the surroundings of an item that reaches `size` anew. True if all of them now stay below it.
static bool repair(Packer *packer, int centre, int64_t size) {
    Ranked lifted[MAX_REPAIRED]; // each with its old offset
    int count = lift_surroundings(packer, centre, lifted);
    int64_t ceiling = round_up(random_int(&packer->random, packer->bound, size - packer->alignment), packer->alignment);
    int64_t reached = 0;
    for (int i = 0; i < count && reached <= size; i++) {
        place(packer, lifted[i].index, random_bits(&packer->random) & 1 ? ceiling : 0);
        reached = MAX(reached, item_end(&packer->items[lifted[i].index]));
    }
    // A plan that is as good as the old one is kept, which lets the search wander.
    if (reached > size)
        for (int i = 0; i < count; i++) packer->items[lifted[i].index].offset = lifted[i].key;
    return reached < size;
}

static void repair_peaks(Packer *packer) {
    int64_t size = region_size(packer);
    int failures = 0, repairs_left = PATIENCE + REPAIRS_PER_BLOCK * packer->count;
    while (size > packer->bound && failures < PATIENCE && repairs_left > 0) {
        for (int i = 0; i < packer->count; i++)
            for (; item_end(&packer->items[i]) == size && failures < PATIENCE && repairs_left > 0; repairs_left--)
                failures = repair(packer, i, size) ? 0 : failures + 1;
        size = region_size(packer);
    }
}

// Backtracking

// The offsets that are still to be tried for an item.
typedef struct OffsetChoices {
    const void *situation; // a hash of the item and of what is in its way
    int count;
    int64_t offsets[MAX_CHOICES];
} OffsetChoices;

// Returns both ends of each gap below `ceiling`. They are tried from the last, which is nearest to an end of the
// region.
static OffsetChoices find_choices(Packer *packer, int index, int64_t ceiling) {
    const Item *item = &packer->items[index];
    int count = find_taken(packer, item), end_count = 0;
    uint64_t hash = hash_mix(0, (uint64_t)index);
    vec_each(conflict, &item->conflicts) hash = hash_mix(hash, (uint64_t)packer->items[conflict->other].offset);
    OffsetChoices choices = {.situation = hash_key(hash)};
    int64_t highest = ceiling - item->size, free_from = 0, *ends = packer->ends;
    for (int i = 0; i <= count && free_from <= highest; i++) {
        int64_t free_to = i < count ? MIN(packer->taken[i].low, highest) : highest;
        if (free_from <= free_to) ends[end_count++] = free_from;
        if (free_from < free_to) ends[end_count++] = free_to;
        if (i < count) free_from = MAX(free_from, packer->taken[i].high);
    }
    choices.count = MIN(end_count, MAX_CHOICES);
    for (int i = choices.count - 1, low = 0, high = end_count - 1; i >= 0; i--) {
        int64_t above = highest - ends[high];
        bool takes_top = above == ends[low] ? packer->blocks[index].prefers_top : above < ends[low];
        choices.offsets[i] = takes_top ? ends[high--] : ends[low++];
    }
    return choices;
}

// Places the items in order of time below `ceiling`, and goes back on its choices where one finds no room. False if
// that has not worked within a bounded number of steps.
static bool backtrack(Packer *packer, const Ranked *by_time, int64_t ceiling) {
    OffsetChoices *stack = NEW_ARRAY(packer->arena, OffsetChoices, packer->count);
    Map met = {0}; // the situations that have been tried: one that comes again would fail again
    for (int i = 0; i < packer->count; i++) packer->items[i].offset = UNPLACED;
    stack[0] = find_choices(packer, by_time[0].index, ceiling);
    int steps_left = DEAD_END_STEPS + STEPS_PER_BLOCK * packer->count;
    for (int depth = 0, deepest = 0, stuck = 0; depth >= 0 && stuck < DEAD_END_STEPS && steps_left-- > 0; stuck++) {
        OffsetChoices *choices = &stack[depth];
        packer->items[by_time[depth].index].offset = choices->count ? choices->offsets[choices->count - 1] : UNPLACED;
        if (!choices->count--) {
            depth--;
            continue;
        }
        if (++depth == packer->count) return true;
        if (depth > deepest) stuck = 0;
        deepest = MAX(deepest, depth);
        stack[depth] = find_choices(packer, by_time[depth].index, ceiling);
        if (map_get(&met, stack[depth].situation)) depth--;
        else map_put(packer->arena, &met, stack[depth].situation, packer);
    }
    return false;
}

// The blocks that are in use at the peak must lie side by side, so they come first, the oldest lowest. The rest follow
// by size.
static const Ranked *order_peak_first(const Packer *packer) {
    Ranked *order = NEW_ARRAY(packer->arena, Ranked, packer->count);
    for (int i = 0; i < packer->count; i++) {
        const Allocation *block = &packer->blocks[i];
        bool is_at_peak = block->first <= packer->peak_step && block->last >= packer->peak_step;
        order[i] = (Ranked){.key = is_at_peak ? INT64_MIN + block->first : -block->size, .index = i};
    }
    qsort(order, (size_t)packer->count, sizeof *order, compare_ranked);
    return order;
}

// Copies the packer's plan to `blocks` if it is smaller than `*best`.
static void keep_if_smaller(const Packer *packer, Allocation *blocks, int64_t *best) {
    int64_t size = region_size(packer);
    if (size >= *best) return;
    *best = size;
    for (int i = 0; i < packer->count; i++) blocks[i].offset = packer->items[i].offset;
}

static int64_t pack(Arena *scratch, Allocation *blocks, int count, int64_t alignment) {
    Packer packer = {.arena = scratch, .blocks = blocks, .count = count, .alignment = alignment};
    packer.items = NEW_ARRAY(scratch, Item, count);
    packer.taken = NEW_ARRAY(scratch, Gap, count + 1);
    packer.ends = NEW_ARRAY(scratch, int64_t, 2 * count + 2);
    Ranked *by_time = NEW_ARRAY(scratch, Ranked, count), *by_size = NEW_ARRAY(scratch, Ranked, count);
    Ranked *by_offset = NEW_ARRAY(scratch, Ranked, count);
    for (int i = 0; i < count; i++) {
        packer.items[i].size = round_up(blocks[i].size, alignment);
        by_time[i] = (Ranked){.key = blocks[i].first, .index = i};
        by_size[i] = (Ranked){.key = -blocks[i].size, .index = i};
    }
    qsort(by_time, (size_t)count, sizeof *by_time, compare_ranked);
    qsort(by_size, (size_t)count, sizeof *by_size, compare_ranked);
    find_conflicts(&packer, by_time);
    find_peak(&packer);
    const Ranked *peak_first = order_peak_first(&packer);

    const struct {
        const Ranked *order;
        int64_t ceiling;
    } starts[] = {{.order = by_size},
                  {.order = by_size, .ceiling = packer.bound},
                  {.order = by_time, .ceiling = packer.bound},
                  {.order = peak_first},
                  {.order = peak_first, .ceiling = packer.bound}};
    int64_t best = INT64_MAX;
    for (size_t i = 0; i < COUNT_OF(starts) && best > packer.bound; i++) {
        place_all(&packer, starts[i].order, starts[i].ceiling);
        settle(&packer, by_offset);
        keep_if_smaller(&packer, blocks, &best);
    }
    for (int64_t too_low = packer.bound - alignment, try = 0; try < CEILINGS && too_low + alignment < best; try++) {
        int64_t ceiling = try ? (too_low + best) / 2 / alignment * alignment : packer.bound;
        if (!backtrack(&packer, by_time, ceiling)) {
            too_low = ceiling;
            continue;
        }
        settle(&packer, by_offset);
        keep_if_smaller(&packer, blocks, &best);
    }
    if (best > packer.bound) {
        for (int i = 0; i < count; i++) packer.items[i].offset = blocks[i].offset;
        repair_peaks(&packer);
        settle(&packer, by_offset);
        keep_if_smaller(&packer, blocks, &best);
    }
    return best;
}

// Marks the long-lived blocks, and returns about how many pairs of blocks have lives that overlap.
static int64_t survey_lives(Arena *scratch, const Allocation *blocks, int count, bool *is_long_lived) {
    int steps = 0;
    for (int i = 0; i < count; i++) steps = MAX(steps, blocks[i].last + 1);
    int *started_before = NEW_ARRAY(scratch, int, steps + 1), *ended_before = NEW_ARRAY(scratch, int, steps + 1);
    for (int i = 0; i < count; i++) {
        started_before[blocks[i].first + 1]++;
        ended_before[blocks[i].last + 1]++;
    }
    for (int step = 1; step <= steps; step++) {
        started_before[step] += started_before[step - 1];
        ended_before[step] += ended_before[step - 1];
    }
    int64_t pairs = 0;
    for (int i = 0; i < count; i++) {
        int starts = started_before[blocks[i].last + 1] - started_before[blocks[i].first];
        int ends = ended_before[blocks[i].last + 1] - ended_before[blocks[i].first];
        is_long_lived[i] = MAX(starts, ends) > LONG_LIFE;
        pairs += starts;
    }
    return pairs;
}

// Packs the short-lived blocks together with one that holds all the others.
static int64_t pack_crowded(Arena *scratch, Allocation *blocks, int count, const bool *is_long_lived,
                            int64_t alignment) {
    VEC(Allocation *) long_lived = {0};
    VEC(Allocation) rest = {0};
    for (int i = 0; i < count; i++) {
        if (is_long_lived[i]) vec_push(scratch, &long_lived, &blocks[i]);
        else vec_push(scratch, &rest, blocks[i]);
    }
    Allocation whole = allocation_of_many(scratch, long_lived.items, long_lived.count, alignment);
    vec_push(scratch, &rest, whole);
    int64_t size = pack(scratch, rest.items, rest.count, alignment);
    for (int i = 0, next = 0; i < count; i++) {
        if (is_long_lived[i]) blocks[i].offset += vec_last(&rest).offset;
        else blocks[i].offset = rest.items[next++].offset;
    }
    return size;
}

int64_t memory_plan(Arena *scratch, Allocation *blocks, int count, int64_t alignment) {
    if (!count) return 0;
    ArenaMark mark = arena_mark(scratch);
    bool *is_long_lived = NEW_ARRAY(scratch, bool, count);
    bool is_crowded =
        survey_lives(scratch, blocks, count, is_long_lived) > AFFORDABLE_CONFLICTS + (int64_t)LONG_LIFE * count;
    int64_t size = is_crowded ? pack_crowded(scratch, blocks, count, is_long_lived, alignment)
                              : pack(scratch, blocks, count, alignment);
    arena_rewind(scratch, mark);
    return size;
}
