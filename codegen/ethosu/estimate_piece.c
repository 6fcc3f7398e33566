// Prices a piece of a model with the scheduler's own search, short of encoding any weights or placing any buffer.
#include "codegen/ethosu/estimate_piece.h"

#include <math.h>

#include "codegen/ethosu/place/filter.h"
#include "codegen/ethosu/schedule/budgets.h"

// The pieces of one model have many kernels and weights in common.
static SearchCache *shared_cache(Context *ctx, const EthosuSystem *system) {
    SearchCache *cache = map_get(&ctx->caches, system);
    if (cache) return cache;
    cache = NEW(ctx->arena, SearchCache);
    map_put(ctx->arena, &ctx->caches, system, cache);
    return cache;
}

// A goal weighs flash as a share of the model's, of which a piece knows nothing. So its bytes are charged as the cycles
// that it takes to read them once.
static Cost cost_of_schedule(const BudgetSeries *series, bool smallest, const Schedule *schedule) {
    Cost cost = {.cycles = schedule->cycles,
                 .sram_bytes = (double)schedule->peak,
                 .flash_bytes = (double)(series->constant_bytes + schedule->command_bytes)};
    BudgetSeries without_flash = *series;
    without_flash.constant_bytes = 0;
    without_flash.limits.flash_bytes = INFINITY;
    double reading = cost.flash_bytes * load_rate(series->program->system).byte_cycles;
    ScheduleCost charged = {.cycles = cost.cycles + reading, .sram_bytes = schedule->peak};
    cost.price = smallest ? budgets_size_price(series, charged) : budgets_price(&without_flash, charged);
    return cost;
}

bool ethosu_estimate_piece(Context *ctx, const CompileJob *job, Cost *cost, CpuOperators *on_cpu) {
    const EthosuSystem *system = job->hardware;
    Partition partition = partition_function(ctx, job->function, job->refusals);
    *on_cpu = partition.cpu_operators;
    Program *program =
        ethosu_program_build(ctx, job->function, &partition, system, (PlacementOptions){0}, shared_cache(ctx, system));
    if (!program) return false;
    ethosu_choose_layouts(program);
    ethosu_find_filters(program);
    ethosu_gather_operands(program);

    Arena *scratch = arena_create(ctx);
    BudgetSeries series = budgets_start(scratch, program);
    Schedules schedules = {0};
    const Schedule *thin = job->goal.smallest ? budgets_thin_schedule(&series) : NULL;
    if (thin) budgets_admit_thin_cycles(&series, thin->cycles);
    if (job->goal.smallest) budgets_add_for_size(&series, &schedules);
    else budgets_add_for_speed(&series, &schedules);
    vec_each(schedule, &schedules) {
        Cost own = cost_of_schedule(&series, job->goal.smallest, schedule);
        if (schedule == schedules.items || own.price < cost->price) *cost = own;
    }
    arena_destroy(scratch);
    return schedules.count > 0;
}
