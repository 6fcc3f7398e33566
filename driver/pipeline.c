// The way from a checked model to a compiled file.
#include <inttypes.h>

#include "codegen/ethosu/compile.h"
#include "codegen/outline.h"
#include "codegen/partition.h"
#include "codegen/tile/compile.h"
#include "driver/model.h"
#include "formats/tflite/export/export.h"
#include "sema/ir/transform.h"
#include "sema/rewrite/check.h"
#include "sema/rewrite/fixpoint.h"
#include "sema/rewrite/lower.h"
#include "support/embedded.h"

typedef struct Pipeline {
    NpusModel *model;
    Context *ctx;
    const Options *options;
    RuleSet rules;
    bool is_tile;
    EthosuSystem system; // unless it is for a tile NPU
    Lowering lowering;
    Compilation *compilation;
    Module *dump;
    bool stops_at_dump;
} Pipeline;

// The user's rules come first, so they beat those of the target.
static bool gather_rules(NpusModel *model, const Unit *target_unit, RuleSet *rules) {
    const Options *options = &model->npus->options;
    if (!rules_add(rules, model->unit)) return false;
    vec_each(path, &options->rules) {
        const Unit *unit = unit_load_checked(model->npus, *path);
        if (!unit || !rules_add(rules, unit)) return false;
        if (unit->rewriters.count == 0) warning_at(model->npus->ctx, NO_SPAN, "`%s` has no `@R.rewriter`", *path);
    }
    if (target_unit && !rules_add(rules, target_unit)) return false;
    vec_each(name, &options->disabled_rules)
        if (!rules_disable(rules, *name)) return false;
    return rules_check_before_running(rules);
}

bool model_rewrite(NpusModel *model) {
    Module *module = model_module(model);
    RewriteLog log = {0};
    RuleSet rules = {&model->npus->loader, .log = model->npus->options.explain ? &log : NULL};
    bool succeeded = module && gather_rules(model, NULL, &rules) && rewrite_module(&rules, PHASE_ANY, module);
    if (succeeded && rules.log) log_report(model->npus->ctx, &log);
    model->runner = NULL;
    return succeeded;
}

// The built-in target `a-b` is the file stdlib/targets/a_b.npus.
static const Unit *load_target(Npus *npus, const char *name) {
    Context *ctx = npus->ctx;
    if (name && str_ends_with(name, ".npus")) return unit_load_checked(npus, name);
    Text known = {.arena = ctx->arena};
    for (const EmbeddedFile *file = embedded_files; file->path; file++) {
        const char *stem = path_with_extension(ctx->arena, path_basename(file->path), "");
        if (!str_equal(file->path, format(ctx->arena, "stdlib/targets/%s.npus", stem))) continue;
        char *spelling = (char *)format(ctx->arena, "%s", stem);
        for (char *c; (c = strchr(spelling, '_'));) *c = '-';
        text_printf(&known, "%s, ", spelling);
        if (!name || !str_equal(name, spelling)) continue;
        const Unit *unit = load_stdlib(&npus->loader, format(ctx->arena, "targets.%s", stem));
        return unit && !unit->has_failed ? unit : NULL;
    }
    if (name) error_in(ctx, NULL, "there is no target `%s`", name);
    else error_in(ctx, NULL, "compiling needs a target");
    add_help(ctx, "`--target` takes %sor a .npus file", text_string(&known));
    return NULL;
}

static bool find_system(Pipeline *pipeline) {
    const Target *target = pipeline->rules.target;
    if (pipeline->is_tile) return true;
    const Binding *name = target_constant(target, "CONFIG");
    const EthosuConfig *config =
        name && name->value.kind == VALUE_STRING ? ethosu_config_named(name->value.string) : NULL;
    if (config) return board_from_options(pipeline->model->npus, config, &pipeline->system);
    error_at(pipeline->ctx, target->definition->span, "`%s` does not say what hardware it is",
             target->definition->name);
    add_note(pipeline->ctx, "the target of a file is the last class with `@R.target` that it defines or imports");
    add_help(pipeline->ctx, "a tile NPU has `MEMORIES`, and an Ethos-U extends one of the built-in targets");
    add_note(pipeline->ctx, "a table alone is enough for `--dump-after offload`, which shows what it takes");
    return false;
}

static bool check_target_options(const Pipeline *pipeline) {
    const Options *options = pipeline->options;
    bool has_board = options->configs.count || options->system_config || options->memory_mode;
    const char *stray = !pipeline->is_tile ? (options->power ? "--power" : NULL)
                        : has_board        ? "a board"
                        : options->sweep   ? "--sweep"
                                           : NULL;
    if (stray)
        error_in(pipeline->ctx, NULL, "%s is only for %s", stray, pipeline->is_tile ? "an Ethos-U" : "a tile NPU");
    return !stray;
}

static bool cpu_absorbs(const Node *producer, const Node *user) {
    (void)producer;
    return export_is_fused(user);
}

static bool start_pipeline(NpusModel *model, Pipeline *pipeline) {
    Npus *npus = model->npus;
    *pipeline = (Pipeline){
        model, npus->ctx, &npus->options, {&npus->loader}, .compilation = NEW(npus->ctx->arena, Compilation)};
    if (npus->options.explain || npus->options.report) pipeline->rules.log = &pipeline->compilation->log;
    const Unit *unit = model_module(model) ? load_target(npus, npus->options.target) : NULL;
    pipeline->rules.target = unit ? target_of(&npus->loader, unit) : NULL;
    if (!pipeline->rules.target || !gather_rules(model, unit, &pipeline->rules)) return false;
    pipeline->is_tile = tile_is_target(pipeline->rules.target);
    if (!pipeline->is_tile) pipeline->lowering.cpu_absorbs = cpu_absorbs;
    return check_target_options(pipeline);
}

static bool check_compilable(Context *ctx, const Node *node) {
    if (node->kind == NODE_IF || node->kind == NODE_FUNCTION) {
        error_at(ctx, node->span, "%s cannot be compiled: a command stream has no control flow", node_text(ctx, node));
        return false;
    }
    if (node->kind == NODE_CONSTANT && !node_constant(node)) {
        error_at(ctx, node->span, "this constant has no data");
        if (node->constant.weight && node->constant.weight->file)
            add_help(ctx, "there is no file `%s`; `--random-weights` stands in for it", node->constant.weight->file);
        return false;
    }
    bool is_tensor = node->type->kind == TYPE_TENSOR;
    Shape shape = type_to_shape(node->type);
    if (node->kind == NODE_LITERAL ||
        (type_is_static(node->type) &&
         (is_tensor ? shape_fits(&shape, node->type->dtype.storage) : node->kind != NODE_PARAM)))
        return true;
    Names dims = {0};
    type_collect_vars(ctx->arena, node->type, true, &dims);
    error_at(ctx, node->span,
             "%s is %s, and only tensors of a fixed shape and type, up to %" PRId64 " GiB, can be compiled",
             node_text(ctx, node), type_text(ctx, node->type), MAX_TENSOR_BYTES >> 30);
    if (dims.count && node->kind == NODE_PARAM) add_help(ctx, "fix the length with `--dim %s=...`", dims.items[0]);
    note_origin(ctx, node->origin);
    return false;
}

bool check_static(Context *ctx, Function *function) {
    Nodes nodes = function_number(ctx->arena, function);
    vec_each(node, &nodes)
        if (!check_compilable(ctx, *node)) return false;
    return true;
}

// Our rules of the quantise phase change roundings, so they are only for a model that is written with R.quantize or
// R.dequantize. Floats between casts, as an imported model may have, are computed as TFLite would.
static void spare_float_islands(RuleSet *rules, const Function *function) {
    block_each(node, function->body)
        if (node_is(node, "quantize") || node_is(node, "dequantize")) return;
    rules_disable_standard(rules, PHASE_QUANTISE);
}

// Keeps the source as `--verify` will compare with it.
static bool keep_source(Pipeline *pipeline, const Function *function) {
    Compilation *compilation = pipeline->compilation;
    bool has_changed = false;
    compilation->source = function_flatten(pipeline->ctx, function, NULL);
    if (!compilation->source || !rewrite_inexact(&pipeline->rules, compilation->source, &has_changed)) return false;
    if (has_changed) compilation->written = function_flatten(pipeline->ctx, function, NULL);
    return true;
}

// Returns whether the pipeline goes on.
static bool dump_after(Pipeline *pipeline, const char *step, Function *function) {
    if (!pipeline->options->dump_after || !str_equal(pipeline->options->dump_after, step)) return true;
    if (str_equal(step, "offload")) {
        pipeline->dump = outline_offload(pipeline->rules.target, function, &pipeline->lowering.reasons);
        return pipeline->dump && !pipeline->stops_at_dump;
    }
    Function *copy = function_flatten(pipeline->ctx, function, NULL);
    if (!copy) return false;
    pipeline->dump = copy->module = NEW(pipeline->ctx->arena, Module);
    copy->is_private = false;
    vec_push(pipeline->ctx->arena, &pipeline->dump->functions, copy);
    return !pipeline->stops_at_dump;
}

// Every step before the back end, from top to bottom.
static bool lower_model(Pipeline *pipeline) {
    Context *ctx = pipeline->ctx;
    RuleSet *rules = &pipeline->rules;
    Function *function = model_flat_entry(pipeline->model, !pipeline->is_tile);
    if (function) spare_float_islands(rules, function);
    if (!function || (pipeline->options->verify && !keep_source(pipeline, function))) return false;

    if (!rewrite_function(rules, PHASE_MODEL, function) || !dump_after(pipeline, "model", function)) return false;
    function = function_flatten(ctx, function, NULL); // a replacement may have called a subroutine
    if (!function || !check_static(ctx, function)) return false;
    if (!rewrite_function(rules, PHASE_QUANTISE, function) || !dump_after(pipeline, "quantise", function)) return false;
    if (!rewrite_function(rules, PHASE_SIMPLIFY, function) || !dump_after(pipeline, "simplify", function)) return false;
    if (!lower_function(rules, function, &pipeline->lowering) || !dump_after(pipeline, "lower", function)) return false;
    if (!rewrite_function(rules, PHASE_FUSE, function) || !dump_after(pipeline, "fuse", function)) return false;

    if (pipeline->options->explain) log_report(ctx, rules->log);
    pipeline->compilation->lowered = function;
    return dump_after(pipeline, "offload", function);
}

static Goal goal_of(const Options *options) {
    return (Goal){options->optimise && str_equal(options->optimise, "size"), options->sram};
}

static EthosuJob ethosu_job(const Pipeline *pipeline) {
    return (EthosuJob){pipeline->compilation->lowered, &pipeline->lowering.reasons, &pipeline->system,
                       goal_of(pipeline->options), pipeline->model->tflite};
}

static void warn_if_not_quantised(const Pipeline *pipeline) {
    const Function *function = pipeline->compilation->lowered;
    bool has_floats = false;
    block_each(node, function->body) {
        if (node->type->dtype.quant) return;
        has_floats |= scalar_is_float(node->type->dtype.storage);
    }
    if (!has_floats) return;
    warning_at(pipeline->ctx, function->span, "the model is not quantised, and an Ethos-U computes only in integers");
    add_help(pipeline->ctx, "`npus quantize` makes a quantised model from this one and some samples");
}

static bool generate(Pipeline *pipeline, Compiled *compiled) {
    Context *ctx = pipeline->ctx;
    if (pipeline->is_tile) {
        TileJob job = {pipeline->compilation->lowered, &pipeline->lowering.reasons, pipeline->rules.target,
                       pipeline->options->power, goal_of(pipeline->options)};
        return tile_compile(ctx, &job, compiled) && tile_measure_compiled(ctx, compiled);
    }
    warn_if_not_quantised(pipeline);
    EthosuJob job = ethosu_job(pipeline);
    return ethosu_compile(ctx, &job, compiled) && ethosu_measure_compiled(ctx, &pipeline->system, compiled);
}

NpusModel *model_compile(NpusModel *model, Module **dump) {
    Pipeline pipeline;
    bool succeeded = start_pipeline(model, &pipeline) && find_system(&pipeline) && lower_model(&pipeline) &&
                     generate(&pipeline, &pipeline.compilation->compiled);
    *dump = pipeline.dump;
    if (!succeeded) return NULL;
    NpusModel *compiled = model_from_compiled(model->npus, model->path, pipeline.compilation->compiled.file,
                                              pipeline.is_tile ? NULL : &pipeline.system);
    if (compiled) compiled->compilation = pipeline.compilation;
    return compiled;
}

Module *model_lower(NpusModel *model) {
    Pipeline pipeline;
    if (!start_pipeline(model, &pipeline)) return NULL;
    pipeline.stops_at_dump = true;
    lower_model(&pipeline);
    return pipeline.dump;
}

bool model_cpu_operators(NpusModel *model, CpuOperators *operators) {
    Pipeline pipeline;
    if (!start_pipeline(model, &pipeline) || !lower_model(&pipeline)) return false;
    TileJob job = {pipeline.compilation->lowered, &pipeline.lowering.reasons, pipeline.rules.target};
    if (pipeline.is_tile) return tile_cpu_operators(pipeline.ctx, &job, operators);
    *operators = partition_function(pipeline.ctx, job.function, job.refusals).cpu_operators;
    return true;
}

bool model_sweep(NpusModel *model, Text *out) {
    Pipeline pipeline;
    Sweep sweep = {0};
    if (!start_pipeline(model, &pipeline) || !find_system(&pipeline) || !lower_model(&pipeline)) return false;
    EthosuJob job = ethosu_job(&pipeline);
    if (!ethosu_sweep(pipeline.ctx, &job, &sweep)) return false;
    text_printf(out, "%12s %16s\n", "SRAM bytes", "modelled cycles");
    vec_each(point, &sweep) text_printf(out, "%12" PRId64 " %16" PRId64 "\n", point->sram_bytes, point->cycles);
    return true;
}
