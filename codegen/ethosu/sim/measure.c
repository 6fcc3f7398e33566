// Puts the streams of a compiled file through the timing model, and counts its bytes.
#include <math.h>

#include "codegen/ethosu/hardware/timeline.h"
#include "codegen/ethosu/sim/avoided.h"
#include "codegen/ethosu/sim/operation.h"

// A kernel or a DMA, and when it runs.
typedef struct Timed {
    bool is_kernel;
    EthosuInterval time;
    EthosuBound bound;
    int64_t macs;
} Timed;

typedef struct Measurement {
    VEC(Timed) operations;
    double cycles;
    double least_kernel_cycles; // the sum of the kernels' own lower bounds
    EthosuTraffic ports[ETHOSU_PORT_COUNT];
} Measurement;

static void time_operation(EthosuTimeline *timeline, const Operation *operation, KernelChain *chain,
                           Measurement *measurement) {
    const DecodedCommand *command = operation->site.command;
    ethosu_timeline_words(timeline, operation->words);
    if (command->id == ETHOSU_KERNEL_WAIT) {
        ethosu_timeline_wait_kernels(timeline, command->parameter);
    } else if (command->id == ETHOSU_DMA_WAIT) {
        ethosu_timeline_wait_dmas(timeline, command->parameter);
    } else if (command->id == ETHOSU_DMA_START) {
        const Operand *source = &operation->operands[ETHOSU_IFM], *target = &operation->operands[ETHOSU_OFM];
        int target_region = target->region == REGION_SHRAM ? ETHOSU_TO_TABLES : target->region;
        EthosuExtent rows = dma_rows(operation);
        // Each row of a strided copy takes whole beats.
        int64_t count = (int64_t)rows.height * rows.width;
        int64_t bytes = count * (count > 1 ? round_up(rows.depth, timeline->system->config->beat_bytes) : rows.depth);
        EthosuCost cost = ethosu_dma_cost(timeline->system, source->region, target_region, bytes);
        ethosu_timeline_dma(timeline, &cost, &measurement->operations.items[measurement->operations.count++].time);
    } else if (command_is_kernel(command->id) && chain_add(chain, operation)) {
        EthosuWork work = chain_work(chain);
        EthosuCost cost = ethosu_kernel_cost(timeline->system, &work);
        measurement->least_kernel_cycles += MAX(cost.least_cycles, (double)cost.macs / timeline->system->config->macs);
        EthosuInterval time = ethosu_timeline_kernel(timeline, &cost, operation->blockdep);
        measurement->operations.items[measurement->operations.count++] = (Timed){true, time, cost.bound, cost.macs};
    }
}

// Each call starts where the one before has ended: what the CPU does between them is not counted.
static bool time_call(CommandWalk walk, const EthosuSystem *system, Measurement *measurement) {
    EthosuTimeline timeline = ethosu_timeline_start(system);
    int first = measurement->operations.count;
    KernelChain chain = {0};
    for (Operation operation; walk_next(&walk, &operation);) time_operation(&timeline, &operation, &chain, measurement);
    if (walk.failed) return false;

    double cycles = ethosu_timeline_finish(&timeline);
    for (int i = first; i < measurement->operations.count; i++) {
        measurement->operations.items[i].time.start += measurement->cycles;
        measurement->operations.items[i].time.end += measurement->cycles;
    }
    measurement->cycles += cycles;
    for (int port = 0; port < ETHOSU_PORT_COUNT; port++)
        for (int direction = 0; direction < ETHOSU_DIRECTION_COUNT; direction++)
            measurement->ports[port].beats[direction] += timeline.ports[port].beats[direction];
    return true;
}

static bool time_program(Context *ctx, const EthosuProgram *program, const EthosuSystem *system,
                         Measurement *measurement) {
    // The timeline holds on to the record of a DMA, so the records must never move.
    int count = 0;
    for (int i = 0; i < program->graph->operators.count; i++) {
        if (!program->calls[i]) continue;
        vec_each(command, &program->calls[i]->commands) {
            count += command_is_kernel(command->id) || command->id == ETHOSU_DMA_START;
        }
    }
    *measurement = (Measurement){.operations.items = NEW_ARRAY(ctx->arena, Timed, count)};
    for (int i = 0; i < program->graph->operators.count; i++)
        if (program->calls[i] && !time_call(walk_start(ctx, program, program->calls[i]), system, measurement))
            return false;
    return true;
}

// Tensors that share a buffer count once.
static void count_constants(Arena *arena, const EthosuProgram *program, Statistics *statistics) {
    Map counted = {0};
    statistics->command_bytes = statistics->flash_bytes = 0;
    for (int i = 0; i < program->graph->operators.count; i++) {
        const TfliteIndices *inputs = &program->graph->operators.items[i].inputs;
        for (int position = 0; position < inputs->count; position++) {
            if (inputs->items[position] == TFLITE_NO_TENSOR) continue;
            const Tensor *tensor = program_tensor(program, inputs->items[position]);
            if (!tensor->data || !tensor_bytes(tensor) || map_get(&counted, tensor->data)) continue;
            map_put(arena, &counted, tensor->data, tensor);
            bool is_payload = program->calls[i] && position == CALL_PAYLOAD;
            *(is_payload ? &statistics->command_bytes : &statistics->flash_bytes) += (int64_t)tensor_bytes(tensor);
        }
    }
}

// No schedule of these kernels can beat this. They run one after another, and every constant passes through its port
// at least once, though that may be while they run.
static double cycles_lower_bound(Arena *arena, const EthosuProgram *program, const EthosuSystem *system,
                                 const Measurement *measurement) {
    Map counted = {0};
    double constant_bytes = 0;
    for (int i = 0; i < program->graph->operators.count; i++) {
        if (!program->calls[i]) continue;
        const Tensor *constants = program_tensor(program, program->calls[i]->op->inputs.items[CALL_CONSTANTS]);
        if (!constants->data || map_get(&counted, constants->data)) continue;
        map_put(arena, &counted, constants->data, constants);
        constant_bytes += (double)tensor_bytes(constants);
    }
    return MAX(measurement->least_kernel_cycles,
               constant_bytes / system->ports[system->constants_port].bytes_per_cycle);
}

static int64_t whole(double cycles) {
    return llround(MIN(cycles, 0x1p62));
}

static void fill_figures(Arena *arena, const EthosuProgram *program, const EthosuSystem *system,
                         const Measurement *measurement, Statistics *statistics) {
    int64_t arena_bytes = program_arena_bytes(program, true), fast_bytes = program_fast_bytes(program), calls = 0,
            kernels = 0;
    for (int i = 0; i < program->graph->operators.count; i++) calls += program->calls[i] != NULL;
    double macs = 0;
    vec_each(timed, &measurement->operations) {
        macs += (double)timed->macs;
        kernels += timed->is_kernel;
    }
    statistics->target = system->config->name;
    statistics->cycles = whole(measurement->cycles);
    statistics->macs = whole(macs);
    statistics->sram_bytes = ethosu_has_fast_region(system) ? fast_bytes : arena_bytes;
    statistics->peak_macs_per_cycle = system->config->macs;
    statistics->clock_hz = system->clock_hz;
    count_constants(arena, program, statistics);

    const EthosuTraffic *ports = measurement->ports;
    Figure figures[] = {
        {"cycles_lower_bound", floor(cycles_lower_bound(arena, program, system, measurement))},
        {"arena_bytes", (double)arena_bytes},
        {"npu_calls", (double)calls},
        {"kernels", (double)kernels},
        {"dmas", (double)(measurement->operations.count - kernels)},
        {"axi0_read_beats", round(ports[ETHOSU_AXI0].beats[ETHOSU_READ])},
        {"axi0_write_beats", round(ports[ETHOSU_AXI0].beats[ETHOSU_WRITE])},
        {"axi1_read_beats", round(ports[ETHOSU_AXI1].beats[ETHOSU_READ])},
        {"axi1_write_beats", round(ports[ETHOSU_AXI1].beats[ETHOSU_WRITE])},
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++) vec_push(arena, &statistics->figures, figures[i]);
}

static Activity activity_of(const Timed *timed, int layer) {
    return (Activity){timed->is_kernel ? "kernels" : "DMA", layer, whole(timed->time.start), whole(timed->time.end)};
}

bool ethosu_measure(Context *ctx, const EthosuProgram *program, const EthosuSystem *system, Statistics *statistics) {
    Measurement measurement;
    if (!time_program(ctx, program, system, &measurement)) return false;
    *statistics = (Statistics){0};
    fill_figures(ctx->arena, program, system, &measurement, statistics);
    vec_each(timed, &measurement.operations) vec_push(ctx->arena, &statistics->timeline, activity_of(timed, -1));
    for (int i = 0; i < program->graph->operators.count; i++)
        if (!program->calls[i])
            vec_push(ctx->arena, &statistics->cpu_operators,
                     (CpuOperator){.name = tflite_operator_name(&program->graph->operators.items[i]),
                                   .reason = "the compiled file has it there"});
    return true;
}

// Layers

// A layer's cycles, by what they went on. The last is the wait for its weights or commands.
typedef int64_t Spent[ETHOSU_BOUND_COUNT + 1];

static const char *bound_name(const EthosuSystem *system, const Spent spent) {
    int bound = 0;
    for (int i = 1; i <= ETHOSU_BOUND_COUNT; i++)
        if (spent[i] > spent[bound]) bound = i;
    switch (bound) {
    case ETHOSU_BOUND_MACS: return "MAC array";
    case ETHOSU_BOUND_WEIGHT_DECODER: return "weight decoder";
    case ETHOSU_BOUND_OUTPUT_STAGE: return "output stage";
    case ETHOSU_BOUND_AXI0: return system->ports[ETHOSU_AXI0].memory;
    case ETHOSU_BOUND_AXI1: return system->ports[ETHOSU_AXI1].memory;
    case ETHOSU_BOUND_LATENCY: return "latency";
    default: return "DMA or commands";
    }
}

// A kernel is charged with all the time since the one before it ended, so the layers' cycles add up to the whole.
static void charge_layers(Arena *arena, const EthosuSystem *system, const Measurement *measurement,
                          Compiled *compiled) {
    Spent *spent = NEW_ARRAY(arena, Spent, compiled->layers.count);
    vec_each(layer, &compiled->layers) layer->cycles = layer->macs = layer->kernels = 0;
    int64_t charged = 0;
    int last_layer = -1;
    for (int i = 0; i < measurement->operations.count; i++) {
        const Timed *timed = &measurement->operations.items[i];
        Activity *activity = &compiled->statistics.timeline.items[i];
        *activity = activity_of(timed, activity->layer);
        if (activity->layer < 0) continue;
        last_layer = activity->layer;
        if (!timed->is_kernel) continue;
        Layer *layer = &compiled->layers.items[activity->layer];
        layer->kernels++;
        layer->macs += timed->macs;
        layer->cycles += activity->end - charged;
        spent[activity->layer][timed->bound] += activity->end - activity->start;
        spent[activity->layer][ETHOSU_BOUND_COUNT] += activity->start - charged;
        charged = activity->end;
    }
    if (last_layer >= 0) compiled->layers.items[last_layer].cycles += compiled->statistics.cycles - charged;
    for (int i = 0; i < compiled->layers.count; i++)
        if (compiled->layers.items[i].kernels) compiled->layers.items[i].bound = bound_name(system, spent[i]);
}

bool ethosu_measure_compiled(Context *ctx, const EthosuSystem *system, Compiled *compiled) {
    const char *path = "the compiled model";
    const TfliteModel *model = tflite_read(ctx, ctx->arena, path, compiled->file);
    const EthosuProgram *program = model ? ethosu_program_load(ctx, path, model) : NULL;
    Measurement measurement;
    if (!program || !ethosu_check_avoided_settings(ctx, program) || !time_program(ctx, program, system, &measurement))
        return false;
    if (measurement.operations.count != compiled->statistics.timeline.count) {
        error_in(ctx, path, "internal error: the streams hold %d kernels and DMAs, and the back end listed %d",
                 measurement.operations.count, compiled->statistics.timeline.count);
        return false;
    }
    fill_figures(ctx->arena, program, system, &measurement, &compiled->statistics);
    charge_layers(ctx->arena, system, &measurement, compiled);
    return true;
}
