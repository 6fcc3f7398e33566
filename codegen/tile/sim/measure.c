// A program's modelled time and energy, and what else the statistics hold.
#include "codegen/tile/machine/timing.h"
#include "codegen/tile/sim/program.h"

typedef struct LayerTotals {
    int64_t busy[MAX_PIPES];
    int64_t end; // when its last command ends
    int commands;
} LayerTotals;

typedef struct Totals {
    LayerTotals *layers;
    int64_t (*highest)[MAX_MEMORIES]; // by core: the end of the highest bytes that are written in each memory
    const char **engines;             // by `engine_index`: the name of each pipe of each core
    int64_t main_bytes, cached_bytes, fastest_step;
    double picojoules;
} Totals;

static int engine_index(const Machine *machine, int core, int pipe) {
    return core * machine->pipes.count + pipe;
}

static const char **engine_names(Arena *arena, const Machine *machine) {
    const char **names = NEW_ARRAY(arena, const char *, machine->cores.count * machine->pipes.count);
    for (int core = 0; core < machine->cores.count; core++) {
        for (int pipe = 0; pipe < machine->pipes.count; pipe++) {
            const char *name = machine->pipes.items[pipe];
            names[engine_index(machine, core, pipe)] =
                machine->cores.count > 1 ? format(arena, "core %d %s", core, name) : name;
        }
    }
    return names;
}

static void count_command(const Machine *machine, const Command *command, Totals *totals) {
    totals->main_bytes += command_main_bytes(machine, command);
    totals->picojoules += command_picojoules(machine, command);
    int64_t *highest = &totals->highest[command->core][command->operands[0].memory];
    *highest = MAX(*highest, command->operands[0].address + operand_span(machine, command, 0));
    if (command->opcode != TILE_MATMUL) return;
    Scalar scalar = command->operands[MATMUL_LEFT].scalar;
    int64_t macs =
        machine->cores.count * machine->matrix.rows * machine->matrix.columns * machine_lanes(machine, scalar);
    totals->fastest_step = MAX(totals->fastest_step, macs / machine->matrix.step_cycles[scalar]);
}

// The timeline gets the cores one by one, so that the pipes of each are shown together.
static void measure_core(Context *ctx, const Machine *machine, const Commands *commands, const PipeTimes *times,
                         int core, Totals *totals, Statistics *statistics) {
    // Commands of one layer that follow one another without a gap are one activity.
    int newest[MAX_PIPES];
    for (int pipe = 0; pipe < MAX_PIPES; pipe++) newest[pipe] = -1;
    for (int i = 0; i < commands->count; i++) {
        const Command *command = commands->items[i];
        if (command->core != core || opcode_is_sync(command->opcode)) continue;
        count_command(machine, command, totals);
        int pipe = command_pipe(machine, command);
        Activity now = {.engine = totals->engines[engine_index(machine, core, pipe)],
                        .layer = command->layer,
                        .start = statistics->cycles + times->starts[i],
                        .end = statistics->cycles + times->ends[i]};
        LayerTotals *layer = &totals->layers[command->layer];
        layer->busy[pipe] += now.end - now.start;
        layer->end = MAX(layer->end, now.end);
        layer->commands++;
        Activity *last = newest[pipe] < 0 ? NULL : &statistics->timeline.items[newest[pipe]];
        if (last && last->layer == now.layer && last->end == now.start) {
            last->end = now.end;
        } else {
            newest[pipe] = statistics->timeline.count;
            vec_push(ctx->arena, &statistics->timeline, now);
        }
    }
}

static bool measure_segment(Context *ctx, const TileProgram *program, const Commands *commands, Totals *totals,
                            Statistics *statistics) {
    const Machine *machine = program->npub.machine;
    Arena *scratch = arena_create(ctx);
    PipeTimes times = run_pipes(scratch, machine, commands);
    if (times.finished < commands->count) return deadlock_error(ctx, program, commands, times.stuck);

    for (int core = 0; core < machine->cores.count; core++)
        measure_core(ctx, machine, commands, &times, core, totals, statistics);
    statistics->cycles += times.cycles;
    totals->cached_bytes += times.cached_bytes;
    arena_destroy(scratch);
    return true;
}

static void add_figures(Context *ctx, const Npub *npub, const Totals *totals, Statistics *statistics) {
    double roofline = 0, compulsory = 0, macs = 0, microseconds = (double)statistics->cycles / npub->power->megahertz;
    vec_each(layer, &npub->layers) {
        roofline += (double)layer->roofline_cycles;
        compulsory += (double)layer->compulsory_bytes;
        macs += (double)layer->macs;
    }
    statistics->macs = (int64_t)MIN(macs, 0x1p62);
    double microjoules =
        totals->picojoules * npub->power->energy_factor * 1e-6 + npub->power->idle_milliwatts * microseconds * 1e-3;
    const Figure figures[] = {{"dram_bytes", (double)(totals->main_bytes - totals->cached_bytes)},
                              {"compulsory_dram_bytes", compulsory},
                              {"work_area_bytes", (double)npub->work_bytes},
                              {"roofline_cycles", roofline},
                              {"time_us", microseconds},
                              {"energy_uj", microjoules}};
    for (size_t i = 0; i < COUNT_OF(figures); i++) vec_push(ctx->arena, &statistics->figures, figures[i]);
    if (npub->machine->cores.cache_bytes > 0)
        vec_push(ctx->arena, &statistics->figures,
                 (Figure){.name = "cached_bytes", .value = (double)totals->cached_bytes});
}

static const char *describe_pipe(Arena *arena, const Machine *machine, int pipe) {
    Text text = {.arena = arena};
    if (pipe == machine->matrix.pipe) text_append(&text, "multiplies matrices");
    if (pipe == machine->vector.pipe) text_printf(&text, "%scomputes on vectors", text.length ? "; " : "");
    for (int from = 0; from < machine->memories.count; from++) {
        for (int to = 0; to < machine->memories.count; to++) {
            const Path *path = &machine->paths[from][to];
            if (path->bytes_per_cycle > 0 && path->pipe == pipe)
                text_printf(&text, "%smoves %s to %s", text.length ? "; " : "", machine->memories.items[from].name,
                            machine->memories.items[to].name);
        }
    }
    return text_string(&text);
}

static const char *describe_memory(Arena *arena, const Machine *machine, int memory) {
    static const char *const CONTENTS[ROLE_COUNT] = {
        [ROLE_MAIN] = "tensors and constants",
        [ROLE_STAGE] = "panels of a product's operands",
        [ROLE_LEFT] = "the left tile",
        [ROLE_RIGHT] = "the right tile",
        [ROLE_SUMS] = "sums",
        [ROLE_BIAS] = "a bias",
        [ROLE_SCALE] = "scales",
        [ROLE_VECTOR] = "the vector engine's operands",
        [ROLE_LEFT_SCALES] = "the left tile's MX scales",
        [ROLE_RIGHT_SCALES] = "the right tile's MX scales",
    };
    Text text = {.arena = arena};
    for (int role = 0; role < ROLE_COUNT; role++)
        if (machine->roles[role] == memory) text_printf(&text, "%s%s", text.length ? ", " : "holds ", CONTENTS[role]);
    return text_string(&text);
}

// A memory is listed once, with the copies of all the cores added up.
static void add_parts(Context *ctx, const Machine *machine, const Totals *totals, Statistics *statistics) {
    int cores = machine->cores.count;
    for (int core = 0; core < cores; core++)
        for (int pipe = 0; pipe < machine->pipes.count; pipe++)
            vec_push(ctx->arena, &statistics->parts,
                     (HardwarePart){.name = totals->engines[engine_index(machine, core, pipe)],
                                    .description = describe_pipe(ctx->arena, machine, pipe)});
    for (int memory = 0; memory < machine->memories.count; memory++) {
        if (memory == machine->roles[ROLE_MAIN]) continue;
        HardwarePart part = {.name = machine->memories.items[memory].name,
                             .description = describe_memory(ctx->arena, machine, memory),
                             .bytes = cores * machine->memories.items[memory].bytes};
        if (cores > 1) part.description = format(ctx->arena, "%s; the total of %d cores", part.description, cores);
        for (int core = 0; core < cores; core++) part.used_bytes += totals->highest[core][memory];
        statistics->sram_bytes += part.used_bytes;
        vec_push(ctx->arena, &statistics->parts, part);
    }
}

// Returns the totals of each layer, or NULL.
static LayerTotals *measure(Context *ctx, const TileProgram *program, Statistics *statistics) {
    const Npub *npub = &program->npub;
    const Machine *machine = npub->machine;
    *statistics = (Statistics){.target = machine->name,
                               .flash_bytes = (int64_t)npub->constants.size,
                               .command_bytes = npub->command_bytes,
                               .clock_hz = npub->power->megahertz * 1e6};
    Totals totals = {.layers = NEW_ARRAY(ctx->arena, LayerTotals, npub->layers.count),
                     .highest = arena_alloc(ctx->arena, (size_t)machine->cores.count, sizeof *totals.highest),
                     .engines = engine_names(ctx->arena, machine)};
    vec_each(segment, &npub->segments) {
        if (!measure_segment(ctx, program, &segment->commands, &totals, statistics)) return NULL;
        statistics->flash_bytes += (int64_t)segment->weights.size;
        vec_each(entry, &segment->operators)
            vec_push(ctx->arena, &statistics->cpu_operators, (CpuOperator){NULL, entry->name, entry->reason});
    }
    statistics->peak_macs_per_cycle = totals.fastest_step;
    add_figures(ctx, npub, &totals, statistics);
    add_parts(ctx, machine, &totals, statistics);
    return totals.layers;
}

bool tile_measure(Context *ctx, const TileProgram *program, Statistics *statistics) {
    return measure(ctx, program, statistics) != NULL;
}

bool tile_measure_compiled(Context *ctx, Compiled *compiled) {
    TileProgram *program = tile_program_load(ctx, "the compiled model", compiled->file);
    CpuOperators cpu_operators = compiled->statistics.cpu_operators;
    const LayerTotals *totals = program ? measure(ctx, program, &compiled->statistics) : NULL;
    if (!totals) return false;
    compiled->statistics.cpu_operators = cpu_operators;

    // Layers overlap, so each is given the time by which it moves the end.
    const Machine *machine = program->npub.machine;
    int64_t end = 0;
    for (int i = 0; i < compiled->layers.count; i++) {
        Layer *layer = &compiled->layers.items[i];
        int busiest = 0;
        for (int pipe = 0; pipe < machine->pipes.count; pipe++)
            if (totals[i].busy[pipe] > totals[i].busy[busiest]) busiest = pipe;
        layer->kernels = totals[i].commands;
        layer->macs = program->npub.layers.items[i].macs;
        layer->bound = machine->pipes.items[busiest];
        layer->cycles = MAX(totals[i].end - end, 0);
        end += layer->cycles;
    }
    return true;
}
