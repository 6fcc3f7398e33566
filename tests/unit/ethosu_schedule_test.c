// The scheduler's algorithms, on programs that are put together by hand.
#include <math.h>

#include "codegen/ethosu/hardware/timeline.h"
#include "codegen/ethosu/schedule/cascade.h"
#include "codegen/ethosu/schedule/footprint.h"
#include "support/random.h"
#include "tests/unit/unit.h"

enum { DEPTH = 16, WIDTH = 32 };

// A pool with a window down the rows. It is padded so that only its stride changes the height.
typedef struct Pool {
    int taps, stride;
} Pool;

static FeatureMap add_map(Program *program, int rows) {
    Buffer *buffer = NEW(program->ctx->arena, Buffer);
    *buffer = (Buffer){.bytes = (int64_t)rows * WIDTH * DEPTH, .index = program->buffers.count};
    vec_push(program->ctx->arena, &program->buffers, buffer);
    return (FeatureMap){.buffer = buffer,
                        .size = {rows, WIDTH, DEPTH},
                        .stride_y = WIDTH * DEPTH,
                        .stride_x = DEPTH,
                        .stride_brick = ETHOSU_BRICK,
                        .type = SCALAR_INT8};
}

static void add_turn_of_cpu(Program *program, Buffer *held) {
    Step turn = {0};
    held->is_exposed = true;
    vec_push(program->ctx->arena, &turn.held, held);
    vec_push(program->ctx->arena, &program->steps, turn);
}

// Steps 1 to `count` are the pools, each of which reads the one before.
static Program *chain_of_pools(Context *ctx, int rows, const Pool *pools, int count) {
    static const NativeCall max_pool = {.kind = NATIVE_MAX_POOL, .aligned = NATIVE_UNALIGNED};
    EthosuSystem *system = NEW(ctx->arena, EthosuSystem);
    *system = ethosu_default_system(ethosu_config_named("ethos-u55-128"));
    Program *program = NEW(ctx->arena, Program);
    *program = (Program){.ctx = ctx, .system = system, .cache = NEW(ctx->arena, SearchCache)};
    FeatureMap map = add_map(program, rows);
    add_turn_of_cpu(program, map.buffer);
    for (const Pool *pool = pools; pool < pools + count; pool++) {
        int outputs = (int)ceil_div(map.size.height, pool->stride);
        int padding = (outputs - 1) * pool->stride + pool->taps - map.size.height;
        Step step = {.call = &max_pool,
                     .y = {.taps = pool->taps,
                           .stride = pool->stride,
                           .dilation = 1,
                           .pad_before = padding / 2,
                           .pad_after = padding - padding / 2},
                     .x = {.taps = 1, .stride = 1, .dilation = 1}};
        step.maps[ETHOSU_IFM] = map;
        step.maps[ETHOSU_OFM] = map = add_map(program, outputs);
        vec_push(ctx->arena, &program->steps, step);
    }
    add_turn_of_cpu(program, map.buffer);
    vec_push(ctx->arena, &program->calls, (NpuCall){.first = 1, .end = 1 + count});
    ethosu_choose_layouts(program);
    return program;
}

// Cascades

static void test_a_step_keeps_ahead_of_its_reader_by_the_window(void **state) {
    const Pool pools[] = {{.taps = 3, .stride = 1}, {.taps = 5, .stride = 1}, {.taps = 2, .stride = 2}};
    Cascade cascade = cascade_ending_at(chain_of_pools(*state, 64, pools, 3), 3, MAX_CASCADE, false);
    assert_int_equal(cascade.count, 3);
    // Paces are listed from the last step backwards. Five taps reach two rows ahead, and keep four between two stripes.
    assert_true(cascade.paces[1].ratio == 2 && cascade.paces[1].lead == 0 && cascade.rings[1].overlap == 0);
    assert_true(cascade.paces[2].ratio == 2 && cascade.paces[2].lead == 2 && cascade.rings[2].overlap == 4);
    assert_int_equal(ring_bytes(&cascade.rings[2], 3), (2 * 3 + 4) * WIDTH * DEPTH);
}

// Plays a cascade through, and checks that each row is made once, and is read only while its ring still holds it.
static void play(const Program *program, const Cascade *cascade, int stripe) {
    int made[MAX_CASCADE] = {0}, round, end;
    for (cascade_rounds(cascade, 1, stripe, &round, &end); round < end; round++)
        for (int index = 1; index <= cascade->last; index++) {
            const Step *step = &program->steps.items[index];
            Part part = cascade_part(cascade, index, stripe, round);
            if (!part.rows) continue;
            int rows = step_whole(step).rows, inputs = step->maps[ETHOSU_IFM].size.height;
            assert_int_equal(cascade->is_upward ? rows - part.row - part.rows : part.row, made[index]);
            made[index] += part.rows;
            if (index == 1) continue;
            Part used = step_part_used(step, ETHOSU_IFM, part);
            int oldest = cascade->is_upward ? inputs - used.row - used.rows : used.row;
            const Ring *ring = &cascade->rings[cascade->last - index + 1];
            assert_true(oldest + used.rows <= made[index - 1]);
            assert_true(made[index - 1] - oldest <= ring_bytes(ring, stripe) / ring->row_bytes);
        }
    for (int index = 1; index <= cascade->last; index++)
        assert_int_equal(made[index], step_whole(&program->steps.items[index]).rows);
}

static void test_any_cascade_reads_only_rows_that_its_rings_hold(void **state) {
    Random random = {1};
    for (int trial = 0; trial < 300; trial++) {
        Pool pools[4];
        int count = (int)random_int(&random, 2, 4);
        for (int i = 0; i < count; i++) {
            pools[i].stride = (int)random_int(&random, 1, 2);
            pools[i].taps = (int)random_int(&random, pools[i].stride, 7);
        }
        Program *program = chain_of_pools(*state, (int)random_int(&random, 33, 90), pools, count);
        Cascade cascade = cascade_ending_at(program, count, MAX_CASCADE, trial % 2);
        assert_int_equal(cascade.count, count);
        play(program, &cascade, (int)random_int(&random, 1, 5));
    }
}

// The search

static const Pool THREE_POOLS[] = {{.taps = 3, .stride = 1}, {.taps = 3, .stride = 1}, {.taps = 3, .stride = 2}};
enum { ROWS = 64, MAP_BYTES = ROWS * WIDTH * DEPTH };

static void test_a_smaller_budget_gives_a_schedule_that_fits_and_is_no_faster(void **state) {
    Context *ctx = *state;
    Program *program = chain_of_pools(ctx, ROWS, THREE_POOLS, 3);
    assert_int_equal(ethosu_peak_bytes(ctx->arena, program), 2 * MAP_BYTES);
    Scheduler *scheduler = scheduler_create(ctx->arena, program);
    Schedule whole = scheduler_search(scheduler, 2 * MAP_BYTES, 0);
    assert_int_equal(whole.groups.count, program->steps.count);
    vec_each(group, &whole.groups) assert_int_equal(group->stripe, 0);

    for (int64_t budget = 2 * MAP_BYTES - 1024; budget > MAP_BYTES + 4096; budget -= 4096) {
        Schedule schedule = scheduler_search(scheduler, budget, 0);
        assert_true(schedule.groups.count > 0 && schedule.peak <= budget && schedule.cycles >= whole.cycles);
        int next = 0;
        vec_each(group, &schedule.groups) {
            assert_int_equal(group->first, next);
            next = group->last + 1;
        }
        assert_int_equal(next, program->steps.count);
    }
}

static void test_a_budget_below_the_input_names_the_step_that_holds_it(void **state) {
    Context *ctx = *state;
    Scheduler *scheduler = scheduler_create(ctx->arena, chain_of_pools(ctx, ROWS, THREE_POOLS, 3));
    assert_int_equal(scheduler_search(scheduler, MAP_BYTES - 16, 0).groups.count, 0);
    Bottlenecks bottlenecks = scheduler_bottlenecks(scheduler, MAP_BYTES - 16, 1);
    assert_true(bottlenecks.count == 1 && bottlenecks.items[0] == 0);
}

// BLOCKDEP

static void test_blockdep_is_the_distance_from_the_first_block_read_to_the_end(void **state) {
    Context *ctx = *state;
    const Pool copies[] = {{.taps = 1, .stride = 1}, {.taps = 1, .stride = 1}};
    Program *program = chain_of_pools(ctx, 8, copies, 2);
    Schedule schedule = scheduler_search(scheduler_create(ctx->arena, program), MAP_BYTES, 0);
    Plan *plan = plan_sequence(&schedule, false);
    plan_allocate(plan);
    Launch *first = &plan->launches.items[1], *second = first + 1;
    static const struct {
        int first_rows, second_rows, blockdep;
    } cases[] = {{8, 8, 0}, {4, 4, 1}, {2, 2, 3}, {2, 4, 1}, {2, 8, 0}, {1, 1, 3}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        first->work.block = (EthosuExtent){cases[i].first_rows, WIDTH, DEPTH};
        second->work.block = (EthosuExtent){cases[i].second_rows, WIDTH, DEPTH};
        assert_int_equal(launch_blockdep(plan, first, second), cases[i].blockdep);
    }
}

// The timeline

// The cycles of a kernel of 10,000 that uses the port to the constants for `busy` of them, and of a DMA beside it.
static double cycles_with_dma(const EthosuSystem *system, double busy, int64_t bytes) {
    EthosuCost kernel = {.cycles = 10000};
    kernel.ports[system->constants_port].busy = busy;
    EthosuCost dma = ethosu_dma_cost(system, ETHOSU_REGION_CONSTANTS, ethosu_sram_region(system), bytes);
    EthosuTimeline timeline = ethosu_timeline_start(system);
    ethosu_timeline_kernel(&timeline, &kernel, 0);
    ethosu_timeline_dma(&timeline, &dma, NULL);
    return ethosu_timeline_finish(&timeline);
}

static void test_a_load_hides_behind_a_kernel_only_while_its_port_is_idle(void **state) {
    (void)state;
    EthosuSystem system = ethosu_default_system(ethosu_config_named("ethos-u55-128"));
    double load = ethosu_dma_cost(&system, ETHOSU_REGION_CONSTANTS, ETHOSU_REGION_ARENA, 8000).cycles;
    assert_true(load > 5000 && load < 9000);
    assert_true(fabs(cycles_with_dma(&system, 0, 8000) - 10000) < 300);
    assert_true(fabs(cycles_with_dma(&system, 10000, 8000) - (10000 + load)) < 600);
}

static void test_a_u85_loads_while_a_kernel_reads_its_weights_in_place(void **state) {
    (void)state;
    EthosuSystem system = ethosu_default_system(ethosu_config_named("ethos-u85-256"));
    LoadRate rate = load_rate(&system);
    assert_true(rate.byte_cycles > 3 * rate.port_byte_cycles);
    assert_true(bytes_loadable(&rate, 10000, 3000, 0) == bytes_loadable(&rate, 10000, 0, 0));
    assert_true(cycles_with_dma(&system, 3000, 25000) < 11000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        UNIT_TEST(test_a_step_keeps_ahead_of_its_reader_by_the_window),
        UNIT_TEST(test_any_cascade_reads_only_rows_that_its_rings_hold),
        UNIT_TEST(test_a_smaller_budget_gives_a_schedule_that_fits_and_is_no_faster),
        UNIT_TEST(test_a_budget_below_the_input_names_the_step_that_holds_it),
        UNIT_TEST(test_blockdep_is_the_distance_from_the_first_block_read_to_the_end),
        UNIT_TEST(test_a_load_hides_behind_a_kernel_only_while_its_port_is_idle),
        UNIT_TEST(test_a_u85_loads_while_a_kernel_reads_its_weights_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
