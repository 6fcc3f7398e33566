// The way from a checked model to a compiled file.
#include "codegen/outline.h"
#include "driver/check/check.h"
#include "driver/model.h"
#include "sema/ir/transform.h"
#include "sema/rewrite/fixpoint.h"
#include "sema/rewrite/lower.h"

typedef struct Pipeline {
    NpusModel *model;
    Context *ctx;
    const Options *options;
    RuleSet rules;
    const Backend *backend;
    CompileJob job;
    Lowering lowering;
    Compilation *compilation;
    const char *last_step; // If set, lowering stops after this step and leaves the graph in `dump`.
    NpusModel *dump;
} Pipeline;

static bool start_pipeline(NpusModel *model, Pipeline *pipeline) {
    Session *session = model->session;
    const Options *options = session->options;
    *pipeline = (Pipeline){.model = model,
                           .ctx = session->ctx,
                           .options = options,
                           .rules = {.loader = &session->loader},
                           .compilation = NEW(session->ctx->arena, Compilation)};
    pipeline->rules.log = &pipeline->compilation->log;
    const Unit *unit = model_module(model) ? unit_load_target(session, options->target) : NULL;
    Target *target = pipeline->rules.target = unit ? target_of(&session->loader, unit) : NULL;
    if (!target || !gather_rules(model, unit, &pipeline->rules)) return false;

    const Backend *backend = pipeline->backend = backend_of_target(target);
    pipeline->lowering.cpu_absorbs = backend->cpu_absorbs;
    pipeline->job =
        (CompileJob){.target = target,
                     .options = options_of_backend(options, backend),
                     .goal = {.smallest = option_is(options->optimise, "size"), .sram_limit = options->sram},
                     .refusals = &pipeline->lowering.reasons,
                     .source = model->file.tflite};
    return options_suit_backend(session->ctx, options, backend);
}

static bool configure(Pipeline *pipeline) {
    pipeline->job.hardware = pipeline->backend->configure(pipeline->ctx, &pipeline->job);
    return pipeline->job.hardware;
}

// Our rules of the quantise phase change roundings, so they are only for a model that is written with R.quantize or
// R.dequantize. Floats between casts, as an imported model may have, are computed as TFLite would.
static void spare_float_islands(RuleSet *rules, const Function *function) {
    block_each(node, function->body)
        if (node_is(node, "quantize") || node_is(node, "dequantize")) return;
    rules_disable_standard(rules, PHASE_QUANTISE);
}

static bool computes_floats(const Function *function) {
    block_each(node, function->body)
        if (scalar_is_float(node->type->dtype.storage)) return true;
    return false;
}

// Runs one phase of rules. If they may have moved the results, the compiled model is to be compared with the graph as
// they left it. So it is after the user's exact rules on floats, whose other roundings could tip a later comparison or
// quantisation. Each firing of the user's rules has been checked by itself.
static bool run_phase(Pipeline *pipeline, Phase phase, Function *function) {
    RuleSet *rules = &pipeline->rules;
    Compilation *compilation = pipeline->compilation;
    int64_t moving_firings = rules->moving_firings;
    int firings = rules->log->firings.count;
    bool succeeded = phase == PHASE_LOWER ? lower_function(rules, function, &pipeline->lowering)
                                          : rewrite_function(rules, phase, function);
    if (!succeeded || !compilation->source) return succeeded;
    bool has_moved = rules->moving_firings > moving_firings;
    bool has_rounded = phase == PHASE_MODEL && rules->log->firings.count > firings && computes_floats(function);
    if (has_moved && !compilation->written) compilation->written = compilation->source;
    if (has_moved || has_rounded) compilation->source = function_flatten(pipeline->ctx, function, NULL);
    return compilation->source;
}

// Returns whether the pipeline goes on after this step.
static bool finish_step(Pipeline *pipeline, const char *step, Function *function) {
    if (!option_is(pipeline->last_step, step)) return true;
    if (str_equal(step, "offload")) {
        Module *divided = outline_offload(pipeline->rules.target, function, &pipeline->lowering.reasons);
        if (!divided) return false;
        pipeline->dump = model_of_function(pipeline->model, function);
        pipeline->dump->module = divided;
    } else {
        Function *copy = function_flatten(pipeline->ctx, function, NULL);
        if (copy) pipeline->dump = model_of_function(pipeline->model, copy);
    }
    return false;
}

// Every step before the back end, from top to bottom.
static bool lower_model(Pipeline *pipeline, bool keeps_source) {
    Context *ctx = pipeline->ctx;
    RuleSet *rules = &pipeline->rules;
    Function *function = model_flat_entry(pipeline->model, pipeline->backend->needs_integers);
    if (!function) return false;
    spare_float_islands(rules, function);
    if (keeps_source && !(pipeline->compilation->source = function_flatten(ctx, function, NULL))) return false;

    if (!run_phase(pipeline, PHASE_MODEL, function) || !finish_step(pipeline, "model", function)) return false;
    function = function_flatten(ctx, function, NULL); // A replacement may have called a subroutine.
    if (!function || !check_static(ctx, function)) return false;
    if (!run_phase(pipeline, PHASE_QUANTISE, function) || !finish_step(pipeline, "quantise", function)) return false;
    if (!run_phase(pipeline, PHASE_SIMPLIFY, function) || !finish_step(pipeline, "simplify", function)) return false;
    if (!run_phase(pipeline, PHASE_LOWER, function) || !finish_step(pipeline, "lower", function)) return false;
    if (!run_phase(pipeline, PHASE_FUSE, function) || !finish_step(pipeline, "fuse", function)) return false;

    if (rules->log->is_explained) log_report(ctx, rules->log);
    pipeline->job.function = pipeline->compilation->lowered = function;
    return finish_step(pipeline, "offload", function);
}

static void warn_if_not_quantised(const Pipeline *pipeline) {
    const Function *function = pipeline->compilation->lowered;
    bool has_floats = false;
    block_each(node, function->body) {
        if (node->type->dtype.quant) return;
        has_floats |= scalar_is_float(node->type->dtype.storage);
    }
    if (!has_floats) return;
    warning_at(pipeline->ctx, function->span, "the model is not quantised, and %s computes only in integers",
               pipeline->backend->hardware);
    add_help(pipeline->ctx, "`npus quantize` makes a quantised model from this one and some samples");
}

NpusModel *model_compile(NpusModel *model) {
    Pipeline pipeline;
    if (!start_pipeline(model, &pipeline) || !configure(&pipeline)) return NULL;
    if (!lower_model(&pipeline, !pipeline.options->no_verify)) return NULL;
    const Backend *backend = pipeline.backend;
    Compiled *compiled = &pipeline.compilation->compiled;
    if (backend->needs_integers) warn_if_not_quantised(&pipeline);
    if (!backend->compile(pipeline.ctx, &pipeline.job, compiled)) return NULL;

    // What is checked is the file, read back as anyone else's would be.
    ModelFile file = {.path = model->path, .bytes = compiled->file};
    NpusModel *result = model_of_file(model->session, backend, &file, pipeline.job.hardware);
    if (!result) return NULL;
    result->compilation = pipeline.compilation;
    Text summary = {.arena = pipeline.ctx->arena};
    statistics_summary(result, &compiled->statistics, &summary);
    if (!check_compiled_model(result, &summary)) return NULL;
    result->summary = text_string(&summary);
    return result;
}

NpusModel *model_lower(NpusModel *model) {
    Pipeline pipeline;
    if (!start_pipeline(model, &pipeline)) return NULL;
    pipeline.last_step = pipeline.options->dump_after ? pipeline.options->dump_after : "fuse";
    lower_model(&pipeline, false);
    return pipeline.dump;
}

bool model_cpu_operators(NpusModel *model, CpuOperators *operators) {
    Pipeline pipeline;
    return start_pipeline(model, &pipeline) && lower_model(&pipeline, false) &&
           pipeline.backend->cpu_operators(pipeline.ctx, &pipeline.job, operators);
}

bool model_sweep(NpusModel *model, Sweep *sweep) {
    Pipeline pipeline;
    if (!start_pipeline(model, &pipeline) || !configure(&pipeline)) return false;
    if (!pipeline.backend->sweep) {
        error_in(pipeline.ctx, NULL, "`--sweep` is not for %s", pipeline.backend->hardware);
        return false;
    }
    return lower_model(&pipeline, false) && pipeline.backend->sweep(pipeline.ctx, &pipeline.job, sweep);
}
