// Runs a .npub segment by segment: the host's in the interpreter, and the NPU's command by command, after its flags
// and barriers have been checked for races and deadlocks.
#include "codegen/tile/sim/simulator.h"

#include <inttypes.h>

#include "codegen/tile/machine/timing.h"
#include "codegen/tile/sim/chip.h"
#include "codegen/tile/sim/program.h"
#include "codegen/tile/sim/races.h"
#include "sema/eval/loader.h"

struct TileSimulator {
    Context *ctx;
    const TileProgram *program;
    const Npub *npub;
    Chip chip;
    const Function **host_functions; // by segment
    Tensor **state;
};

static bool signature_matches(const Function *function, const NpubSegment *segment) {
    const Type *result = function->type->result;
    return function->params.count == segment->inputs.count &&
           (result->kind == TYPE_TUPLE ? result->count : 1) == segment->outputs.count;
}

static const Function *load_host_function(Context *ctx, const char *path, const NpubSegment *segment) {
    Loader *loader = NEW(ctx->arena, Loader);
    loader->ctx = ctx;
    Weights *weights = NEW(ctx->arena, Weights);
    if (!weights_from_file(ctx, path, segment->weights, weights)) return NULL;
    loader_provide_weights(loader, HOST_WEIGHTS, weights);
    Source *source = source_add(ctx, "host.npus", segment->source);
    const Unit *unit = source ? load_source(loader, source) : NULL;
    const Function *function = unit && !unit->has_failed && unit->module ? module_find(unit->module, "main") : NULL;
    if (function && function->body && signature_matches(function, segment)) return function;
    error_in(ctx, path, "the .npub is damaged: its operators for the host cannot be loaded");
    return NULL;
}

static ChipMemory new_memory(Arena *arena, int64_t size) {
    return (ChipMemory){
        .bytes = arena_alloc(arena, ceil_div(size, 8), 8), .written = NEW_ARRAY(arena, uint8_t, size), .size = size};
}

static void build_chip(Context *ctx, const Npub *npub, Chip *chip) {
    const Machine *machine = npub->machine;
    float *halves = NEW_ARRAY(ctx->arena, float, UINT16_MAX + 1);
    for (int code = 0; code <= UINT16_MAX; code++)
        halves[code] = (float)scalar_load(SCALAR_FLOAT16, &(uint16_t){code}, 0);
    *chip = (Chip){.machine = machine, .scratch = arena_create(ctx), .halves = halves};
    chip->cores = arena_alloc(ctx->arena, (size_t)machine->cores.count, sizeof *chip->cores);
    chip->memories = chip->cores[0];
    int main = machine->roles[ROLE_MAIN];
    ChipMemory shared = new_memory(ctx->arena, npub->work_bytes + (int64_t)npub->constants.size);
    for (int core = 0; core < machine->cores.count; core++)
        for (int i = 0; i < machine->memories.count; i++)
            chip->cores[core][i] = i == main ? shared : new_memory(ctx->arena, machine->memories.items[i].bytes);
    ElementRun constants = {.memory = machine->roles[ROLE_MAIN],
                            .scalar = SCALAR_UINT8,
                            .address = npub->work_bytes,
                            .stride = 1,
                            .count = (int64_t)npub->constants.size};
    memcpy(strip_write(chip, constants), npub->constants.data, npub->constants.size);
}

TileSimulator *tile_simulator_create(Context *ctx, const TileProgram *program) {
    const Npub *npub = &program->npub;
    TileSimulator *simulator = NEW(ctx->arena, TileSimulator);
    *simulator = (TileSimulator){.ctx = ctx,
                                 .program = program,
                                 .npub = npub,
                                 .host_functions = NEW_ARRAY(ctx->arena, const Function *, npub->segments.count),
                                 .state = NEW_ARRAY(ctx->arena, Tensor *, npub->state_count)};
    for (int i = 0; i < npub->segments.count; i++) {
        if (!npub->segments.items[i].on_host) continue;
        simulator->host_functions[i] = load_host_function(ctx, program->path, &npub->segments.items[i]);
        if (!simulator->host_functions[i]) return NULL;
    }
    for (int i = 0; i < npub->state_count; i++) {
        const Tensor *type = &npub->inputs.items[npub->inputs.count - npub->state_count + i].type;
        Tensor *state = simulator->state[i] = tensor_new(ctx->arena, type->dtype, &type->shape);
        for (int64_t j = 0; type->dtype.quant && j < tensor_count(state); j++)
            tensor_set_int(state, j, dtype_zero_point(type->dtype, 0));
    }
    build_chip(ctx, npub, &simulator->chip);
    return simulator;
}

static ElementRun strip_of(const TileSimulator *simulator, const NpubTensor *tensor) {
    return (ElementRun){.memory = simulator->npub->machine->roles[ROLE_MAIN],
                        .scalar = SCALAR_UINT8,
                        .address = tensor->address,
                        .stride = 1,
                        .count = (int64_t)tensor_bytes(&tensor->type)};
}

static bool put_tensor(TileSimulator *simulator, const NpubTensor *place, const Tensor *tensor) {
    Context *ctx = simulator->ctx;
    const Tensor *type = &place->type;
    if (tensor->dtype.storage != type->dtype.storage || !shape_equal(&tensor->shape, &type->shape)) {
        error_in(ctx, simulator->program->path, "`%s` must be %s %s, but is %s %s", place->name,
                 shape_text(ctx->arena, &type->shape), scalar_name(type->dtype.storage),
                 shape_text(ctx->arena, &tensor->shape), scalar_name(tensor->dtype.storage));
        return false;
    }
    memcpy(strip_write(&simulator->chip, strip_of(simulator, place)), tensor->data, tensor_bytes(tensor));
    return true;
}

static bool take_tensors(TileSimulator *simulator, Arena *arena, const NpubTensors *places, Tensors *tensors) {
    vec_each(place, places) {
        Tensor *tensor = tensor_new(arena, place->type.dtype, &place->type.shape);
        memcpy(tensor->data, strip_read(&simulator->chip, strip_of(simulator, place)), tensor_bytes(tensor));
        vec_push(arena, tensors, tensor);
        if (simulator->chip.unwritten_memory == MEMORY_ABSENT) continue;
        error_in(simulator->ctx, simulator->program->path, "unwritten read: nothing wrote byte %" PRId64 " of `%s`",
                 simulator->chip.unwritten_address - place->address, place->name);
        return false;
    }
    return true;
}

static bool run_on_host(TileSimulator *simulator, Arena *arena, const NpubSegment *segment, const Function *function) {
    Tensors inputs = {0}, outputs = {0};
    bool ok = take_tensors(simulator, arena, &segment->inputs, &inputs) &&
              interpret_tensors(simulator->ctx, arena, function, inputs.items, NULL, &outputs);
    for (int i = 0; ok && i < MIN(outputs.count, segment->outputs.count); i++)
        ok = put_tensor(simulator, &segment->outputs.items[i], outputs.items[i]);
    return ok;
}

static void execute_command(Chip *chip, const Command *command) {
    ArenaMark mark = arena_mark(chip->scratch);
    chip->memories = chip->cores[command->core];
    switch (command->opcode) {
    case TILE_BARRIER:
    case TILE_SET:
    case TILE_WAIT: break;
    case TILE_COPY: execute_copy(chip, command); break;
    case TILE_STORE: execute_store(chip, command); break;
    case TILE_EXTRACT: execute_extract(chip, command); break;
    case TILE_IMG2COL: execute_img2col(chip, command); break;
    case TILE_MATMUL: execute_matmul(chip, command); break;
    default: execute_vector(chip, command); break;
    }
    arena_rewind(chip->scratch, mark);
}

// Whatever order the pipes take, the same pairs of commands are unordered. So one order finds every race.
static bool check_order(const TileSimulator *simulator, Arena *arena, const Commands *commands,
                        const PipeTimes *times) {
    Context *ctx = simulator->ctx;
    const TileProgram *program = simulator->program;
    const Machine *machine = simulator->npub->machine;
    RaceFinder *finder = race_finder_new(arena, machine, commands, simulator->npub->work_bytes);
    for (int i = 0; i < times->finished; i++) {
        Race race = race_finder_see(finder, times->order[i]);
        if (race.other < 0) continue;
        bool is_one_core = commands->items[race.other]->core == commands->items[times->order[i]]->core;
        command_error(ctx, program, commands, times->order[i],
                      format(arena, "race: two %s use byte %" PRId64 " of %s, and no %s orders them",
                             is_one_core ? "pipes" : "cores", race.address, machine->memories.items[race.memory].name,
                             is_one_core ? "flag" : "barrier"));
        command_note(ctx, program, commands, race.other);
        return false;
    }
    if (times->finished < commands->count) return deadlock_error(ctx, program, commands, times->stuck);
    int raised = race_finder_raised_flag(finder);
    return raised < 0 || command_error(ctx, program, commands, raised, "a flag is left raised: no wait lowers it");
}

static bool run_on_npu(TileSimulator *simulator, Arena *arena, const Commands *commands) {
    Chip *chip = &simulator->chip;
    PipeTimes times = run_pipes(arena, chip->machine, commands);
    if (!check_order(simulator, arena, commands, &times)) return false;
    for (int i = 0; i < times.finished; i++) {
        execute_command(chip, commands->items[times.order[i]]);
        if (chip->unwritten_memory != MEMORY_ABSENT)
            return command_error(simulator->ctx, simulator->program, commands, times.order[i],
                                 format(arena, "unwritten read: nothing has written byte %" PRId64 " of %s",
                                        chip->unwritten_address,
                                        chip->machine->memories.items[chip->unwritten_memory].name));
    }
    return true;
}

// Only the constants outlast an inference.
static void forget_values(const Npub *npub, Chip *chip) {
    chip->unwritten_memory = MEMORY_ABSENT;
    int main = npub->machine->roles[ROLE_MAIN];
    memset(chip->memories[main].written, 0, (size_t)npub->work_bytes);
    for (int core = 0; core < npub->machine->cores.count; core++)
        for (int i = 0; i < npub->machine->memories.count; i++)
            if (i != main) memset(chip->cores[core][i].written, 0, (size_t)chip->cores[core][i].size);
}

bool tile_simulate(TileSimulator *simulator, Arena *arena, const Tensor *const *inputs, Tensors *outputs) {
    const Npub *npub = simulator->npub;
    forget_values(npub, &simulator->chip);
    bool ok = true;
    for (int i = 0, given = npub->inputs.count - npub->state_count; ok && i < npub->inputs.count; i++)
        ok = put_tensor(simulator, &npub->inputs.items[i], i < given ? inputs[i] : simulator->state[i - given]);

    for (int i = 0; ok && i < npub->segments.count; i++) {
        const NpubSegment *segment = &npub->segments.items[i];
        Arena *scratch = arena_create(simulator->ctx);
        ok = segment->on_host ? run_on_host(simulator, scratch, segment, simulator->host_functions[i])
                              : run_on_npu(simulator, scratch, &segment->commands);
        arena_destroy(scratch);
    }

    if (!ok || !take_tensors(simulator, arena, &npub->outputs, outputs)) return false;
    for (int i = npub->state_count - 1; i >= 0; i--)
        memcpy(simulator->state[i]->data, vec_pop(outputs)->data, tensor_bytes(simulator->state[i]));
    return true;
}
