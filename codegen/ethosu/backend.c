// The Ethos-U back end as the driver sees it.
#include "codegen/backend.h"

#include "codegen/c_arrays.h"
#include "codegen/ethosu/compile.h"
#include "codegen/ethosu/estimate_piece.h"
#include "codegen/ethosu/firmware/c_output.h"
#include "codegen/ethosu/firmware/raw.h"
#include "codegen/ethosu/firmware/runtime.h"
#include "codegen/ethosu/ops/vocabulary.h"
#include "codegen/ethosu/sim/simulator.h"
#include "codegen/ethosu/sketch.h"
#include "codegen/ethosu/vela_ini.h"
#include "formats/tflite/fusion.h"
#include "sema/ir/made_up.h"

typedef struct EthosuOptions {
    Strings configs;
    const char *system_config, *memory_mode;
    const char *state, *emit, *output_format;
    bool self_test, forces_regor;
} EthosuOptions;

static const Option OPTIONS[] = {
    {.name = "config",
     .kind = OPTION_STRINGS,
     .offset = offsetof(EthosuOptions, configs),
     .value = "vela.ini",
     .commands = "quantize compile run",
     .help = "a file of boards, as Vela reads them"},
    {.name = "system-config",
     .kind = OPTION_STRING,
     .offset = offsetof(EthosuOptions, system_config),
     .value = "NAME",
     .commands = "quantize compile run",
     .help = "the board's clocks and ports"},
    {.name = "memory-mode",
     .kind = OPTION_STRING,
     .offset = offsetof(EthosuOptions, memory_mode),
     .value = "NAME",
     .commands = "quantize compile run",
     .help = "which memory holds what"},
    {.name = "state",
     .kind = OPTION_STRING,
     .offset = offsetof(EthosuOptions, state),
     .value = "in-place|resource",
     .commands = "compile",
     .help = "where state is kept: in the arena, or in resource variables for an older runtime"},
    {.name = "emit",
     .kind = OPTION_STRING,
     .offset = offsetof(EthosuOptions, emit),
     .value = "driver|tflite-array",
     .commands = "compile",
     .help = "what a .c output is for: Arm's driver or TFLite Micro"},
    {.name = "self-test",
     .kind = OPTION_FLAG,
     .offset = offsetof(EthosuOptions, self_test),
     .commands = "compile",
     .help = "adds to a .c output a test to run on the board"},
    {.name = "output-format",
     .kind = OPTION_STRING,
     .offset = offsetof(EthosuOptions, output_format),
     .value = "tflite|raw",
     .commands = "compile",
     .help = "Vela's spelling: `raw` is an .npz, which ExecuTorch reads"},
    {.name = "debug-force-regor",
     .kind = OPTION_FLAG,
     .offset = offsetof(EthosuOptions, forces_regor),
     .commands = "compile",
     .help = "Vela's, which ExecuTorch may pass; it has no effect"},
    {0},
};

static const FigureLabel FIGURE_LABELS[] = {
    {.name = "arena_bytes", .label = "arena", .unit = "bytes to reserve for tensors"},
    {0},
};

// Compiling

static const EthosuConfig *config_of_target(const Target *target) {
    const Binding *name = target_constant(target, "CONFIG");
    return name && name->value.kind == VALUE_STRING ? ethosu_config_named(name->value.string) : NULL;
}

static bool describes(const Target *target) {
    return config_of_target(target);
}

static bool cpu_absorbs(const Node *producer, const Node *user) {
    (void)producer;
    return tflite_fuses_with_producer(user);
}

static const EthosuSystem *read_system(Context *ctx, const EthosuConfig *config, const EthosuOptions *options,
                                       const Bytes *recorded) {
    EthosuBoard board = {.files = options->configs.items,
                         .file_count = options->configs.count,
                         .system_config = options->system_config,
                         .memory_mode = options->memory_mode,
                         .recorded = recorded ? *recorded : (Bytes){0}};
    EthosuSystem *system = NEW(ctx->arena, EthosuSystem);
    return ethosu_read_system(ctx, config, &board, system) ? system : NULL;
}

static const void *configure(Context *ctx, const CompileJob *job) {
    const EthosuSystem *system = read_system(ctx, config_of_target(job->target), job->options, NULL);
    if (system) sketch_use_system(ctx, system);
    return system;
}

static EthosuJob ethosu_job(const CompileJob *job) {
    const EthosuOptions *options = job->options;
    return (EthosuJob){.function = job->function,
                       .refusals = job->refusals,
                       .system = job->hardware,
                       .goal = job->goal,
                       .uses_resource_variables = option_is(options->state, "resource"),
                       .source = job->source};
}

static bool compile(Context *ctx, const CompileJob *job, Compiled *compiled) {
    const EthosuOptions *options = job->options;
    if (option_is(options->output_format, "raw") && !raw_copy_idle_results(ctx, job->function)) return false;
    EthosuJob own = ethosu_job(job);
    return ethosu_compile(ctx, &own, compiled) && ethosu_measure_compiled(ctx, own.system, compiled);
}

static bool sweep(Context *ctx, const CompileJob *job, Sweep *points) {
    EthosuJob own = ethosu_job(job);
    return ethosu_sweep(ctx, &own, points);
}

// Compiled files

// A compiled file, and the board that it is run and timed on.
typedef struct LoadedProgram {
    Bytes file;
    const TfliteModel *tflite;
    const EthosuProgram *program;
    const EthosuSystem *system;
} LoadedProgram;

static FileKind recognise(const ModelFile *file) {
    if (!file->tflite) return raw_recognise(file) ? FILE_COMPILED : FILE_FOREIGN;
    return ethosu_is_compiled(file->tflite) ? FILE_COMPILED : FILE_CPU_ONLY;
}

static void *load(Context *ctx, const ModelFile *file, const void *options, const void *hardware) {
    LoadedProgram *loaded = NEW(ctx->arena, LoadedProgram);
    loaded->file = file->bytes;
    bool is_raw = !hardware && !file->tflite && raw_recognise(file);
    if (is_raw && !raw_read(ctx, file, &loaded->file)) return NULL;
    loaded->tflite = file->tflite ? file->tflite : tflite_read(ctx, ctx->arena, file->path, loaded->file);
    loaded->program = loaded->tflite ? ethosu_program_load(ctx, file->path, loaded->tflite) : NULL;
    if (!loaded->program) return NULL;
    const EthosuConfig *config = ethosu_program_config(loaded->program);
    if (hardware) loaded->system = hardware;
    else if (config)
        loaded->system = read_system(ctx, config, options, tflite_metadata(loaded->tflite, ETHOSU_BOARD_METADATA));
    else loaded->system = NEW(ctx->arena, EthosuSystem); // A file that never calls the NPU needs no board.
    return loaded->system ? loaded : NULL;
}

static const char *board(Context *ctx, const void *program) {
    const EthosuSystem *system = ((const LoadedProgram *)program)->system;
    return format(ctx->arena, "%s, %s", system->name, system->memory_mode);
}

static bool is_made_up(const void *program) {
    return tflite_metadata(((const LoadedProgram *)program)->tflite, MADE_UP_MARK) != NULL;
}

static bool measure(Context *ctx, const void *program, Statistics *statistics) {
    const LoadedProgram *loaded = program;
    return ethosu_measure(ctx, loaded->program, loaded->system, statistics);
}

static void list_json(Context *ctx, const void *program, Text *out) {
    ethosu_list_json(ctx, ((const LoadedProgram *)program)->program, out);
}

static void list(Context *ctx, const void *program, Text *out) {
    ethosu_disassemble(ctx, ((const LoadedProgram *)program)->program, out);
}

static bool save(Context *ctx, const void *program, const SaveJob *job, OutputFiles *files) {
    const LoadedProgram *loaded = program;
    const EthosuOptions *options = job->options;
    bool is_raw =
        options->output_format ? option_is(options->output_format, "raw") : path_has_extension(job->path, ".npz");
    if (options->output_format && path_misleads(job->path, is_raw ? ".npz" : ".tflite")) {
        error_in(ctx, job->path, "`--output-format %s` does not suit this name", options->output_format);
        return false;
    }
    if (path_has_extension(job->path, ".c .cc .cpp .cxx")) {
        COutput output = {.path = job->path,
                          .tflite_array = option_is(options->emit, "tflite-array"),
                          .self_test = options->self_test,
                          .test_inputs = job->test_inputs};
        if (!c_output(ctx, loaded->system, loaded->file, &output, files)) return false;
        vec_last(files).may_replace = c_is_generated_header;
        return true;
    }
    if (path_misleads(job->path, ".tflite .npz")) {
        error_in(ctx, job->path, "a model for an Ethos-U is written as .tflite, .c or .npz");
        if (path_has_extension(job->path, ".h .hpp"))
            add_help(ctx, "name the .c file, and its header is written beside it");
        return false;
    }
    if (options->emit || options->self_test) {
        error_in(ctx, job->path, "`--%s` needs an output that ends in .c", options->emit ? "emit" : "self-test");
        return false;
    }
    if (is_raw) {
        vec_push(ctx->arena, files, (OutputFile){.path = job->path});
        return raw_write(ctx, job->path, loaded->program, job->cpu_operators, &vec_last(files).content);
    }
    RuntimeNeeds needs = runtime_needs(ctx, loaded->tflite);
    runtime_report_needs(ctx, job->path, &needs);
    vec_push(ctx->arena, files, (OutputFile){.path = job->path, .content = loaded->file});
    return true;
}

// Simulating

static Tensors inputs(Context *ctx, const void *program) {
    const TfliteSubgraph *graph = ((const LoadedProgram *)program)->tflite->subgraphs.items;
    Tensors tensors = {0};
    vec_each(index, &graph->inputs) vec_push(ctx->arena, &tensors, &graph->tensors.items[*index].value);
    return tensors;
}

static DType input_conversion(const void *program, int index) {
    const TfliteSubgraph *graph = ((const LoadedProgram *)program)->tflite->subgraphs.items;
    vec_each(op, &graph->operators)
        if (str_equal(op->name, "QUANTIZE") && op->inputs.count && op->outputs.count &&
            op->inputs.items[0] == graph->inputs.items[index])
            return graph->tensors.items[op->outputs.items[0]].value.dtype;
    return (DType){0};
}

static void *start(Context *ctx, const void *program) {
    const LoadedProgram *loaded = program;
    return ethosu_simulator_create(ctx, loaded->program, loaded->system);
}

static bool simulate(void *simulator, Arena *arena, const Tensor *const *given, Tensors *outputs) {
    return ethosu_simulate(simulator, arena, given, outputs);
}

static void use_stand_ins(void *simulator, Nodes calls) {
    ethosu_simulator_use_stand_ins(simulator, calls);
}

const Backend ethosu_backend = {
    .hardware = "an Ethos-U",
    .operators = {.title = "Native operators of Ethos-U", .ops = ethosu_ops},
    .builtins = ethosu_builtins,
    .options = OPTIONS,
    .options_bytes = sizeof(EthosuOptions),

    .describes = describes,
    .needs_integers = true,
    .cpu_absorbs = cpu_absorbs,

    .configure = configure,
    .cpu_operators = refused_operators,
    .estimate = ethosu_estimate_piece,
    .compile = compile,
    .sweep = sweep,

    .recognise = recognise,
    .load = load,
    .board = board,
    .is_made_up = is_made_up,
    .measure = measure,
    .figure_labels = FIGURE_LABELS,
    .list = list,
    .list_json = list_json,
    .save = save,

    .inputs = inputs,
    .input_conversion = input_conversion,
    .start = start,
    .simulate = simulate,
    .use_stand_ins = use_stand_ins,
};
