// The tile back end as the driver sees it.
#include "codegen/backend.h"

#include "codegen/tile/compile.h"
#include "codegen/tile/emit/firmware.h"
#include "codegen/tile/machine/builtins.h"
#include "codegen/tile/ops/translate.h"
#include "codegen/tile/sim/program.h"
#include "codegen/tile/sim/simulator.h"

extern const Op tile_ops[]; // See ops/ops.c.

typedef struct TileOptions {
    const char *power;
} TileOptions;

static const Option OPTIONS[] = {
    {.name = "power",
     .kind = OPTION_STRING,
     .offset = offsetof(TileOptions, power),
     .value = "MODE",
     .commands = "compile run",
     .help = "a tile target's power mode"},
    {0},
};

static const FigureLabel FIGURE_LABELS[] = {
    {.name = "dram_bytes", .label = "DRAM", .unit = "bytes moved"},
    {0},
};

// Compiling

// The target's own file describes the whole chip.
static const void *configure(Context *ctx, const CompileJob *job) {
    (void)ctx;
    return job->target;
}

static TileJob tile_job(const CompileJob *job) {
    const TileOptions *options = job->options;
    return (TileJob){.function = job->function,
                     .refusals = job->refusals,
                     .selections = &job->selections,
                     .target = job->target,
                     .power = options->power,
                     .goal = job->goal};
}

static bool cpu_operators(Context *ctx, const CompileJob *job, CpuOperators *operators) {
    TileJob own = tile_job(job);
    return tile_cpu_operators(ctx, &own, operators);
}

static bool compile(Context *ctx, const CompileJob *job, Compiled *compiled) {
    TileJob own = tile_job(job);
    return tile_compile(ctx, &own, compiled) && tile_measure_compiled(ctx, compiled);
}

// Choosing tiles is most of compiling, and no cheaper figure would know what they come to. The goal is always speed.
static bool estimate(Context *ctx, const CompileJob *job, Cost *cost, CpuOperators *on_cpu) {
    Compiled compiled = {0};
    TileJob own = tile_job(job);
    own.is_estimate = true;
    if (!tile_compile(ctx, &own, &compiled) || !tile_measure_compiled(ctx, &compiled)) return false;
    const Statistics *statistics = &compiled.statistics;
    *on_cpu = statistics->cpu_operators;
    *cost = (Cost){.cycles = (double)statistics->cycles,
                   .sram_bytes = (double)statistics->sram_bytes,
                   .flash_bytes = (double)(statistics->flash_bytes + statistics->command_bytes),
                   .price = (double)statistics->cycles};
    return true;
}

// Compiled files

typedef struct LoadedNpub {
    Bytes file;
    TileProgram *program;
} LoadedNpub;

static FileKind recognise(const ModelFile *file) {
    return tile_is_compiled(file->bytes) || path_has_extension(file->path, ".npub") ? FILE_COMPILED : FILE_FOREIGN;
}

static void *load(Context *ctx, const ModelFile *file, const void *options, const void *hardware) {
    (void)hardware;
    if (!tile_is_compiled(file->bytes)) {
        error_in(ctx, file->path, "this is not a .npub file");
        return NULL;
    }
    const char *power = ((const TileOptions *)options)->power;
    LoadedNpub *loaded = NEW(ctx->arena, LoadedNpub);
    *loaded = (LoadedNpub){.file = file->bytes, .program = tile_program_load(ctx, file->path, file->bytes)};
    if (!loaded->program || (power && !tile_program_set_power(ctx, loaded->program, power))) return NULL;
    return loaded;
}

static const TileProgram *program_of(const void *loaded) {
    return ((const LoadedNpub *)loaded)->program;
}

static bool is_made_up(const void *program) {
    return program_of(program)->npub.is_made_up;
}

static bool measure(Context *ctx, const void *program, Statistics *statistics) {
    return tile_measure(ctx, program_of(program), statistics);
}

static void list_json(Context *ctx, const void *program, Text *out) {
    tile_list_json(ctx, program_of(program), out);
}

static void list(Context *ctx, const void *program, Text *out) {
    tile_disassemble(ctx, program_of(program), out);
}

static bool save(Context *ctx, const void *program, const SaveJob *job, OutputFiles *files) {
    const Npub *npub = &program_of(program)->npub;
    if (path_has_extension(job->path, ".bin .c")) return save_for_firmware(ctx, npub, job->path, files);
    if (path_misleads(job->path, ".npub")) {
        error_in(ctx, job->path, "a model for a tile NPU is written as .npub, .bin or .c");
        return false;
    }
    Bytes file = ((const LoadedNpub *)program)->file;
    OutputFile output = {.path = job->path, .content = npub_has_magic(file) ? file : npub_write(ctx, npub)};
    vec_push(ctx->arena, files, output);
    return true;
}

// Simulating

static Tensors inputs(Context *ctx, const void *program) {
    return tile_program_inputs(ctx, program_of(program));
}

static void *start(Context *ctx, const void *program) {
    return tile_simulator_create(ctx, program_of(program));
}

static bool simulate(void *simulator, Arena *arena, const Tensor *const *given, Tensors *outputs) {
    return tile_simulate(simulator, arena, given, outputs);
}

const Backend tile_backend = {
    .hardware = "a tile NPU",
    .operators = {.title = "Tile NPUs", .ops = tile_ops},
    .builtins = tile_builtins,
    .options = OPTIONS,
    .options_bytes = sizeof(TileOptions),

    .describes = tile_is_target,
    .check_target = tile_check_target,
    .needs_rule = translate_needs_rule,
    .select_module = "targets.tile.select",

    .configure = configure,
    .cpu_operators = cpu_operators,
    .estimate = estimate,
    .compile = compile,

    .recognise = recognise,
    .load = load,
    .is_made_up = is_made_up,
    .measure = measure,
    .figure_labels = FIGURE_LABELS,
    .list = list,
    .list_json = list_json,
    .save = save,

    .inputs = inputs,
    .start = start,
    .simulate = simulate,
};
