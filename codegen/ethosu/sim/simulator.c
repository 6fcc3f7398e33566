// Runs the operators of a compiled file in order, and the operations of each stream one at a time.
#include "codegen/ethosu/sim/simulator.h"

#include "codegen/ethosu/sim/decoder.h"
#include "codegen/ethosu/sim/hazards.h"
#include "formats/tflite/cpu_runtime.h"

enum { BAND_ELEMENTS = 1 << 16 };

// The most work in one inference, counted in multiplications, and what it costs to scale and store a result.
static const double MAX_WORK = 0x1p37, WORK_PER_RESULT = 64;

struct EthosuSimulator {
    Context *ctx;
    const EthosuProgram *program;
    EthosuSystem system;
    Memory memory;
    CpuRuntime *cpu;
    void **data; // by tensor, for the CPU
    FilterCache filters;
    Datapath datapath;
};

// The NPU

// A chain is run in bands of rows that fit the processor's cache. If it writes over an input, only the order of its
// blocks is known to be safe, so no band may cut one. Accumulators that are kept are those of a single block.
static int band_height(const KernelChain *chain) {
    const EthosuWork *work = &chain->members[0].work;
    if (work->accumulator_start == ETHOSU_START_KEPT || work->maps[ETHOSU_OFM].storage == ETHOSU_NOWHERE)
        return work->ofm.height;
    int64_t row = (int64_t)work->ofm.width * MAX(work->ofm.depth, work->ifm_depth * work->x.stride * work->y.stride);
    int64_t rows = MAX(BAND_ELEMENTS / row, window_reach(&work->y));
    const Operand *ofm = &chain_last(chain)->operands[ETHOSU_OFM];
    bool overwrites = false;
    for (const Operation *member = chain->members; member <= chain_last(chain); member++)
        overwrites |= operands_may_meet(ofm, &member->operands[ETHOSU_IFM]) ||
                      operands_may_meet(ofm, &member->operands[ETHOSU_IFM2]);
    return (int)(overwrites ? round_up(rows, work->block.height) : rows);
}

static bool run_chain(EthosuSimulator *simulator, const KernelChain *chain) {
    Memory *memory = &simulator->memory;
    for (const Operation *member = chain->members; member <= chain_last(chain); member++)
        for (int role = 0; role < OPERAND_COUNT; role++)
            if (role != ETHOSU_OFM && !check_written(memory, member, role)) return false;
    const Operation *first = chain->members;
    const DecodedFilter *filter = work_has_weights(&first->work) ? filter_load(&simulator->filters, first) : NULL;
    if (work_has_weights(&first->work) && !filter) return false;

    Datapath *datapath = &simulator->datapath;
    int height = first->work.ofm.height, band = band_height(chain);
    for (int top = 0; top < height; top += band) {
        ArenaMark mark = arena_mark(datapath->scratch);
        bool ran = site_decoder(&first->site)->run_rows(datapath, chain, filter, (Range){top, MIN(top + band, height)});
        arena_rewind(datapath->scratch, mark);
        if (!ran) return false;
    }
    if (destroys_tables(first)) memory_mark(memory, memory->tables, false);
    return true;
}

// Finds where one row of a DMA's source or target lies.
static bool find_row(const Operation *dma, EthosuMapRole role, int plane, int row, int64_t *place) {
    const Operand *side = &dma->operands[role], *indices = &dma->operands[ETHOSU_IFM2];
    int32_t index = row;
    if (dma->is_indexed[role])
        memcpy(&index, operand_at(indices, operand_address(indices, plane, row, 0)), sizeof index);
    if (index < 0 || index >= side->extent.width)
        return fault(&dma->site, "the index %d is outside 0 to DMA0_IDX_MAX, which is %d", index,
                     side->extent.width - 1);
    *place = operand_address(side, plane, index, 0);
    return true;
}

static bool run_dma(Memory *memory, const Operation *dma) {
    const Operand *source = &dma->operands[ETHOSU_IFM];
    EthosuExtent rows = dma_rows(dma);
    if (!check_written(memory, dma, ETHOSU_IFM2)) return false;
    bool carried_any = false;
    for (int plane = 0; plane < rows.height; plane++)
        for (int row = 0; row < rows.width; row++) {
            int64_t from = 0, to = 0;
            if (!find_row(dma, ETHOSU_IFM, plane, row, &from) || !find_row(dma, ETHOSU_OFM, plane, row, &to))
                return false;
            carried_any |= memory_copy(memory, to, source, from);
        }
    return carried_any || check_written(memory, dma, ETHOSU_IFM);
}

static bool run_call(EthosuSimulator *simulator, const DecodedCall *call) {
    Memory *memory = &simulator->memory;
    // The driver may reset the NPU between two calls.
    memory_mark(memory, memory->tables, false);
    CommandWalk walk = walk_start(simulator->ctx, simulator->program, call);
    KernelChain chain = {0};
    for (Operation operation; walk_next(&walk, &operation);) {
        EthosuCommand id = operation.site.command->id;
        if (!memory_bind(memory, &operation)) return false;
        if (command_is_kernel(id) && chain_add(&chain, &operation) && !run_chain(simulator, &chain)) return false;
        if (id == ETHOSU_DMA_START && !run_dma(memory, &operation)) return false;
    }
    vec_each(output, &call->op->outputs) {
        if (memory_unwritten(memory, memory_tensor(memory, *output)) >= 0)
            return fault(&walk.site, "the stream leaves some of its output `%s` unwritten",
                         simulator->program->graph->tensors.items[*output].name);
    }
    return true;
}

// The CPU

static bool is_in_memory(const EthosuSimulator *simulator, int32_t index) {
    if (index == TFLITE_NO_TENSOR) return false;
    const TfliteTensor *tensor = &simulator->program->graph->tensors.items[index];
    return !tensor->value.data && !tensor->is_resource;
}

static bool is_unwritten(const EthosuSimulator *simulator, int32_t index) {
    const Memory *memory = &simulator->memory;
    return is_in_memory(simulator, index) && memory_unwritten(memory, memory_tensor(memory, index)) >= 0;
}

static bool run_on_cpu(EthosuSimulator *simulator, int index) {
    const EthosuProgram *program = simulator->program;
    const TfliteOperator *op = &program->graph->operators.items[index];
    vec_each(input, &op->inputs) {
        if (!is_unwritten(simulator, *input)) continue;
        error_in(simulator->ctx, program->path, "operator %d, %s: its input `%s` is unwritten memory", index,
                 tflite_operator_name(op), program->graph->tensors.items[*input].name);
        return false;
    }
    if (!cpu_runtime_run(simulator->cpu, op, simulator->data)) return false;
    vec_each(output, &op->outputs) {
        if (is_in_memory(simulator, *output))
            memory_mark(&simulator->memory, memory_tensor(&simulator->memory, *output), true);
    }
    return true;
}

// TFLite Micro's kernels read and write as they go. Only a reshape may stay where it is.
static bool check_cpu_plan(const EthosuSimulator *simulator, int index) {
    const EthosuProgram *program = simulator->program;
    const TfliteOperator *op = &program->graph->operators.items[index];
    vec_each(output, &op->outputs) {
        vec_each(input, &op->inputs) {
            if (!is_in_memory(simulator, *input) || !is_in_memory(simulator, *output)) continue;
            Range read = memory_tensor(&simulator->memory, *input),
                  written = memory_tensor(&simulator->memory, *output);
            if (!ranges_overlap(read, written) || (read.start == written.start && str_equal(op->name, "RESHAPE")))
                continue;
            error_in(simulator->ctx, program->path, "operator %d, %s: its output `%s` overwrites its input `%s`", index,
                     tflite_operator_name(op), program->graph->tensors.items[*output].name,
                     program->graph->tensors.items[*input].name);
            return false;
        }
    }
    return true;
}

// The whole

static bool check_work(Context *ctx, const EthosuProgram *program, const DecodedCall *call, double *total) {
    CommandWalk walk = walk_start(ctx, program, call);
    for (Operation operation; walk_next(&walk, &operation);) {
        const EthosuWork *work = &operation.work;
        double inputs = work_sums_depth(work) ? work->ifm_depth : 1;
        EthosuExtent results = command_is_kernel(walk.site.command->id) ? work->ofm : dma_rows(&operation);
        *total += (double)results.height * results.width * results.depth *
                  (inputs * work->y.taps * work->x.taps + WORK_PER_RESULT);
        if (*total > MAX_WORK)
            return fault(&walk.site, "the simulator takes at most %.0f multiplications in an inference", MAX_WORK);
    }
    return !walk.failed;
}

EthosuSimulator *ethosu_simulator_create(Context *ctx, const EthosuProgram *program, const EthosuSystem *system) {
    const TfliteSubgraph *graph = program->graph;
    EthosuSimulator *simulator = NEW(ctx->arena, EthosuSimulator);
    *simulator = (EthosuSimulator){
        .ctx = ctx,
        .program = program,
        .system = *system,
        .data = NEW_ARRAY(ctx->arena, void *, graph->tensors.count),
        .filters = {.ordered.arena = arena_create(ctx), .passing.arena = arena_create(ctx)},
        .datapath = {.memory = &simulator->memory,
                     .results.arena = arena_create(ctx),
                     .accumulators.arena = arena_create(ctx),
                     .scratch = arena_create(ctx)},
    };
    for (int role = 0; role < ETHOSU_MAP_COUNT; role++) simulator->datapath.planes[role].arena = arena_create(ctx);
    for (int link = 0; link < ETHOSU_MAX_LINKS; link++) simulator->datapath.links[link].arena = arena_create(ctx);
    Memory *memory = &simulator->memory;
    if (!memory_create(ctx, program, &simulator->system, memory)) return NULL;
    for (int i = 0; i < graph->tensors.count; i++)
        if (!program_tensor(program, i)->data) simulator->data[i] = memory->bytes + memory->addresses[i];

    double work = 0;
    for (int i = 0; i < graph->operators.count; i++) {
        const DecodedCall *call = program->calls[i];
        if (call ? !check_work(ctx, program, call, &work) || !check_hazards(ctx, memory, call)
                 : !check_cpu_plan(simulator, i))
            return NULL;
    }
    ethosu_simulator_reset(simulator);
    return simulator;
}

void ethosu_simulator_reset(EthosuSimulator *simulator) {
    memory_reset_state(&simulator->memory);
    simulator->cpu = cpu_runtime_create(simulator->ctx, simulator->program->model, simulator->program->path);
}

void ethosu_simulator_use_stand_ins(EthosuSimulator *simulator, Nodes calls) {
    cpu_runtime_use_stand_ins(simulator->cpu, calls);
}

const void *ethosu_simulator_peek(const EthosuSimulator *simulator, int32_t tensor) {
    return simulator->data[tensor];
}

static bool set_input(EthosuSimulator *simulator, int position, const Tensor *given) {
    const EthosuProgram *program = simulator->program;
    int32_t index = program->graph->inputs.items[position];
    const Tensor *wanted = program_tensor(program, index);
    if (given->dtype.storage != wanted->dtype.storage || !shape_equal(&given->shape, &wanted->shape)) {
        Arena *arena = simulator->ctx->arena;
        error_in(simulator->ctx, program->path, "input %d is %s of shape %s, but %s of shape %s was given", position,
                 scalar_name(wanted->dtype.storage), shape_text(arena, &wanted->shape),
                 scalar_name(given->dtype.storage), shape_text(arena, &given->shape));
        return false;
    }
    if (!is_in_memory(simulator, index)) return true;
    memcpy(simulator->data[index], given->data, tensor_bytes(given));
    memory_mark(&simulator->memory, memory_tensor(&simulator->memory, index), true);
    return true;
}

bool ethosu_simulate(EthosuSimulator *simulator, Arena *arena, const Tensor *const *inputs, Tensors *outputs) {
    const EthosuProgram *program = simulator->program;
    const TfliteSubgraph *graph = program->graph;
    memory_forget(&simulator->memory);
    for (int i = 0; i < graph->inputs.count; i++)
        if (!set_input(simulator, i, inputs[i])) return false;
    for (int i = 0; i < graph->operators.count; i++)
        if (!(program->calls[i] ? run_call(simulator, program->calls[i]) : run_on_cpu(simulator, i))) return false;

    *outputs = (Tensors){0};
    vec_each(index, &graph->outputs) {
        if (is_unwritten(simulator, *index)) {
            error_in(simulator->ctx, program->path, "no operator writes the output `%s`",
                     graph->tensors.items[*index].name);
            return false;
        }
        const Tensor *declared = program_tensor(program, *index);
        Tensor *output = tensor_new(arena, declared->dtype, &declared->shape);
        memcpy(output->data, declared->data ? declared->data : simulator->data[*index], tensor_bytes(output));
        vec_push(arena, outputs, output);
    }
    return true;
}
