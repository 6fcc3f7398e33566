// The memory planner: plans are sound, and as small as they can be where that is known.
#include "codegen/memory.h"
#include "support/random.h"
#include "tests/unit/unit.h"

enum { ALIGNMENT = 16 };

static bool share_a_byte(const Allocation *a, const Allocation *b) {
    for (int i = 0; i < allocation_extent_count(a); i++)
        for (int j = 0; j < allocation_extent_count(b); j++) {
            Extent x = allocation_extent(a, i), y = allocation_extent(b, j);
            if (x.first <= y.last && y.first <= x.last && a->offset + x.begin < b->offset + y.end &&
                b->offset + y.begin < a->offset + x.end)
                return true;
        }
    return false;
}

static int64_t checked_plan(Arena *arena, Allocation *blocks, int count) {
    int64_t size = memory_plan(arena, blocks, count, ALIGNMENT);
    for (int i = 0; i < count; i++) {
        assert_true(blocks[i].offset >= 0 && blocks[i].offset + blocks[i].size <= size);
        assert_int_equal(blocks[i].offset % ALIGNMENT, 0);
        for (int j = 0; j < i; j++) assert_false(share_a_byte(&blocks[i], &blocks[j]));
    }
    return size;
}

static void a_chain_needs_its_two_largest_neighbours(void **state) {
    Context *ctx = *state;
    const int64_t sizes[] = {640, 320, 480, 800, 160, 960};
    Allocation blocks[COUNT_OF(sizes)];
    for (int i = 0; i < (int)COUNT_OF(sizes); i++)
        blocks[i] = (Allocation){.size = sizes[i], .first = i, .last = i + 1};
    assert_int_equal(checked_plan(ctx->arena, blocks, COUNT_OF(sizes)), 480 + 800);
}

static void an_output_takes_the_place_of_consumed_input(void **state) {
    Context *ctx = *state;
    const int64_t stripe = 256, stripes = 4;
    Allocation blocks[] = {{.size = stripes * stripe, .last = 3}, {.size = stripes * stripe, .last = 3}};
    for (int step = 0; step < stripes; step++) {
        vec_push(ctx->arena, &blocks[0].extents, (Extent){step, step, step * stripe, stripes * stripe});
        vec_push(ctx->arena, &blocks[1].extents, (Extent){step, step, 0, (step + 1) * stripe});
    }
    assert_int_equal(checked_plan(ctx->arena, blocks, 2), (stripes + 1) * stripe);
}

// The region is cut into lanes. At each step two neighbours end and their room is cut anew.
static void room_that_is_always_full_is_packed_without_a_gap(void **state) {
    enum { UNITS = 200, LANES = 3, STEPS = 12 };
    Context *ctx = *state;
    Random random = {2};
    for (int round = 0; round < 50; round++) {
        Allocation blocks[LANES + 2 * STEPS], *lanes[LANES], *next = blocks;
        for (int lane = 0; lane < LANES; lane++) *(lanes[lane] = next++) = (Allocation){UNITS * ALIGNMENT, 0, STEPS};
        for (int step = 1; step <= STEPS; step++) {
            Allocation **pair = &lanes[random_int(&random, 0, LANES - 2)];
            int64_t room = pair[0]->size + pair[1]->size;
            int64_t cut = random_int(&random, 1, room / ALIGNMENT - 1) * ALIGNMENT;
            pair[0]->last = pair[1]->last = step - 1;
            *(pair[0] = next++) = (Allocation){cut, step, STEPS};
            *(pair[1] = next++) = (Allocation){room - cut, step, STEPS};
        }
        assert_int_equal(checked_plan(ctx->arena, blocks, COUNT_OF(blocks)), LANES * UNITS * ALIGNMENT);
    }
}

static void random_plans_are_sound(void **state) {
    Context *ctx = *state;
    Random random = {1};
    for (int round = 0; round < 200; round++) {
        int count = (int)random_int(&random, 0, 40);
        Allocation *blocks = NEW_ARRAY(ctx->arena, Allocation, count);
        for (Allocation *block = blocks; block < blocks + count; block++) {
            block->size = random_int(&random, 1, 3000);
            block->first = (int)random_int(&random, 0, 30);
            block->last = block->first + (int)random_int(&random, 0, 8);
            block->prefers_top = random_int(&random, 0, 1);
            if (random_int(&random, 0, 1)) continue;
            for (int step = block->first; step <= block->last; step++) {
                int64_t begin = random_int(&random, 0, block->size - 1);
                vec_push(ctx->arena, &block->extents,
                         (Extent){step, step, begin, random_int(&random, begin + 1, block->size)});
            }
        }
        checked_plan(ctx->arena, blocks, count);
    }
}

static void many_long_lives_are_packed_soundly(void **state) {
    enum { COUNT = 2500, STEPS = 3000 };
    Context *ctx = *state;
    Random random = {3};
    Allocation *blocks = NEW_ARRAY(ctx->arena, Allocation, COUNT);
    for (Allocation *block = blocks; block < blocks + COUNT; block++) {
        block->size = random_int(&random, 1, 3000);
        block->first = (int)random_int(&random, 0, STEPS);
        block->last = block->first + (int)random_int(&random, 0, random_int(&random, 0, 1) ? STEPS : 3);
    }
    const int64_t *use = memory_use(ctx->arena, blocks, COUNT, 2 * STEPS + 1, ALIGNMENT);
    int64_t peak = 0;
    for (int step = 0; step <= 2 * STEPS; step++) peak = MAX(peak, use[step]);
    assert_in_range(checked_plan(ctx->arena, blocks, COUNT), peak, peak + peak / 8);
}

// Each block is kept for the way back, as in a U-Net, or for a fixed delay, as in a queue.
static void a_stack_or_queue_of_many_blocks_wastes_nothing(void **state) {
    enum { COUNT = 1500, DELAY = 500, BYTES = 48 };
    Context *ctx = *state;
    Allocation *blocks = NEW_ARRAY(ctx->arena, Allocation, COUNT);
    for (int i = 0; i < COUNT; i++) blocks[i] = (Allocation){.size = BYTES, .first = i, .last = 2 * COUNT - i};
    assert_int_equal(checked_plan(ctx->arena, blocks, COUNT), COUNT * BYTES);
    for (int i = 0; i < COUNT; i++) blocks[i].last = i + DELAY - 1;
    assert_int_equal(checked_plan(ctx->arena, blocks, COUNT), DELAY * BYTES);
}

int main(void) {
    const struct CMUnitTest tests[] = {UNIT_TEST(a_chain_needs_its_two_largest_neighbours),
                                       UNIT_TEST(an_output_takes_the_place_of_consumed_input),
                                       UNIT_TEST(room_that_is_always_full_is_packed_without_a_gap),
                                       UNIT_TEST(random_plans_are_sound),
                                       UNIT_TEST(many_long_lives_are_packed_soundly),
                                       UNIT_TEST(a_stack_or_queue_of_many_blocks_wastes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
