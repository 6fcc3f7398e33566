// The way from a checked model to a compiled file.
#include "driver/pipeline.h"

#include "codegen/outline.h"
#include "driver/check/check.h"
#include "sema/ir/made_up.h"
#include "sema/ir/transform.h"
#include "sema/rewrite/fixpoint.h"

bool pipeline_start(NpusModel *model, bool needs_hardware, Pipeline *pipeline) {
    return pipeline_start_for(model, model->session->options->target, needs_hardware, pipeline);
}

bool pipeline_start_for(NpusModel *model, const char *target_name, bool needs_hardware, Pipeline *pipeline) {
    Session *session = model->session;
    const Options *options = session->options;
    *pipeline = (Pipeline){.model = model,
                           .ctx = session->ctx,
                           .options = options,
                           .rules = {.loader = &session->loader},
                           .compilation = NEW(session->ctx->arena, Compilation)};
    pipeline->rules.log = &pipeline->compilation->log;
    const Unit *unit = pipeline->target_unit = model_module(model) ? unit_load_target(session, target_name) : NULL;
    Target *target = pipeline->rules.target = unit ? target_of(&session->loader, unit) : NULL;
    if (!target || !gather_rules(model, unit, &pipeline->rules)) return false;

    const Backend *backend = pipeline->backend = backend_of_target(target);
    pipeline->job =
        (CompileJob){.target = target,
                     .options = options_of_backend(options, backend),
                     .goal = {.smallest = option_is(options->optimise, "size"), .sram_limit = options->sram},
                     .source = model->file.tflite};
    if (!options_suit_backend(session->ctx, options, backend)) return false;
    if (!backend->estimate && !needs_hardware) {
        disable_optional_rules(&pipeline->rules, "the target does not say what hardware it is");
        return true;
    }
    pipeline->job.hardware = backend->configure(pipeline->ctx, &pipeline->job);
    pipeline->rules.cost_model = pricing_start(pipeline);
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

static bool find_entry(Pipeline *pipeline) {
    pipeline->entry = model_flat_entry(pipeline->model, pipeline->backend->needs_integers);
    if (pipeline->entry) spare_float_islands(&pipeline->rules, pipeline->entry);
    return pipeline->entry;
}

static bool converts_floats(const Node *node, const Node *floats, const Node *quantised) {
    return node_is(node, "astype") && scalar_is_float(floats->type->dtype.storage) && quantised->type->dtype.quant;
}

static bool is_result(const Node *node) {
    use_each(use, node)
        if (use->user->kind == NODE_RETURN || (node_is(use->user, "tuple") && is_result(use->user))) return true;
    return false;
}

bool converts_float_input(const Node *node) {
    const Node *operand = node->operand_count ? node_operand(node, 0) : NULL;
    return operand && operand->kind == NODE_PARAM && converts_floats(node, operand, node);
}

bool converts_to_float_result(const Node *node) {
    return node->operand_count && converts_floats(node, node, node_operand(node, 0)) && is_result(node);
}

// These are the commonest operators on the CPU, and their cause is in the model's signature, not in any rule's guard.
static void explain_float_edges(Pipeline *pipeline, const Function *function) {
    Map *reasons = &pipeline->lowering.reasons;
    block_each(node, function->body) {
        if (converts_float_input(node))
            map_put(pipeline->ctx->arena, reasons, node, "the model takes floats, and the NPU has none");
        else if (converts_to_float_result(node))
            map_put(pipeline->ctx->arena, reasons, node, "the model gives floats, and the NPU has none");
    }
}

bool select_for_job(const Backend *backend, RuleSet *rules, CompileJob *job) {
    job->selections = (Map){0};
    return !backend->needs_rule ||
           select_calls(rules, job->function, backend->needs_rule, job->refusals, &job->selections);
}

// For a dump, the native operators take the place of the calls in the graph itself.
static bool select_natives(Pipeline *pipeline, Function *function) {
    if (!option_is(pipeline->last_step, "select"))
        return select_for_job(pipeline->backend, &pipeline->rules, &pipeline->job);
    Lowering in_place = {.needs_rule = pipeline->backend->needs_rule, .reasons = pipeline->lowering.reasons};
    return (!in_place.needs_rule || lower_function(&pipeline->rules, function, &in_place)) &&
           finish_step(pipeline, "select", function);
}

// Every step before the back end, from top to bottom.
static bool lower_model(Pipeline *pipeline, bool keeps_source) {
    Context *ctx = pipeline->ctx;
    pipeline->lowering =
        (Lowering){.cpu_absorbs = pipeline->backend->cpu_absorbs, .names_rules = pipeline->options->explain};
    pipeline->job.refusals = &pipeline->lowering.reasons;
    if (keeps_source) pipeline->compilation->source = pipeline->entry;
    Function *function = function_flatten(ctx, pipeline->entry, NULL);
    if (!function) return false;

    if (!run_phase(pipeline, PHASE_MODEL, function) || !finish_step(pipeline, "model", function)) return false;
    function = function_flatten(ctx, function, NULL); // A replacement may have called a subroutine.
    if (!function || !check_static(ctx, function)) return false;
    // The user's rules of the first phase are for the float model, so an estimate is quantised only now.
    if (pipeline->backend->needs_integers && needs_made_up_scales(pipeline->options, pipeline->entry)) {
        if (!(function = quantise_for_estimate(pipeline->model->session, function))) return false;
        pipeline->compilation->written = NULL;
        if (keeps_source && !(pipeline->compilation->source = function_flatten(ctx, function, NULL))) return false;
    }
    if (!run_phase(pipeline, PHASE_QUANTISE, function) || !finish_step(pipeline, "quantise", function)) return false;
    if (!run_phase(pipeline, PHASE_SIMPLIFY, function) || !finish_step(pipeline, "simplify", function)) return false;
    if (!run_phase(pipeline, PHASE_LOWER, function) || !finish_step(pipeline, "lower", function)) return false;
    if (pipeline->backend->needs_integers) explain_float_edges(pipeline, function);
    if (!run_phase(pipeline, PHASE_FUSE, function) || !finish_step(pipeline, "fuse", function)) return false;

    pipeline->job.function = pipeline->compilation->lowered = function;
    pipeline->compilation->refusals = pipeline->lowering.reasons;
    return finish_step(pipeline, "offload", function) && select_natives(pipeline, function);
}

Compilation *pipeline_compile_with(const Pipeline *pipeline, RuleSet rules, bool keeps_source) {
    Context *ctx = pipeline->ctx;
    Pipeline attempt = *pipeline;
    attempt.compilation = NEW(ctx->arena, Compilation);
    attempt.rules = rules;
    attempt.rules.log = &attempt.compilation->log;
    attempt.rules.cost_model = pricing_start(&attempt);
    int mark = diagnostics_mark(ctx);
    bool succeeded = lower_model(&attempt, keeps_source) &&
                     attempt.backend->compile(ctx, &attempt.job, &attempt.compilation->compiled);
    diagnostics_retract(ctx, mark);
    return succeeded ? attempt.compilation : NULL;
}

static void explain(const Pipeline *pipeline) {
    if (pipeline->rules.log->is_explained) log_report(pipeline->ctx, pipeline->rules.log);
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

// Optional rules that were chosen for speed may miss a limit on SRAM which those chosen for size would meet.
static bool generate_for_size(Pipeline *pipeline) {
    if (!pipeline->job.goal.sram_limit || pipeline->job.goal.smallest) return false;
    pipeline->job.goal.smallest = true;
    Compilation *smallest = pipeline_compile_with(pipeline, pipeline->rules, !pipeline->options->no_verify);
    if (!smallest) return false;
    pipeline->compilation = smallest;
    pipeline->job.function = smallest->lowered;
    pipeline->job.refusals = &smallest->refusals;
    return weigh_rules(pipeline, true);
}

// An optional rule may be what keeps the model from fitting, so the back end's errors wait until that has been tried.
static bool generate(Pipeline *pipeline) {
    Context *ctx = pipeline->ctx;
    if (pipeline->backend->needs_integers) warn_if_not_quantised(pipeline);
    int mark = diagnostics_mark(ctx);
    bool is_compiled = pipeline->backend->compile(ctx, &pipeline->job, &pipeline->compilation->compiled);
    if (!weigh_rules(pipeline, is_compiled) && !generate_for_size(pipeline)) return false;
    if (!is_compiled) diagnostics_retract(ctx, mark);
    return true;
}

const Compiled *pipeline_estimate(NpusModel *model, bool weighs_rules) {
    Pipeline pipeline;
    if (!pipeline_start(model, true, &pipeline) || !find_entry(&pipeline)) return NULL;
    pipeline.rules.skips_checks = true;
    pipeline.skips_effects = !weighs_rules;
    if (!lower_model(&pipeline, false) || !generate(&pipeline)) return NULL;
    pipeline.compilation->compiled.statistics.is_made_up = function_is_made_up(pipeline.compilation->lowered);
    return &pipeline.compilation->compiled;
}

NpusModel *model_compile(NpusModel *model) {
    Pipeline pipeline;
    if (!pipeline_start(model, true, &pipeline) || !find_entry(&pipeline)) return NULL;
    if (!lower_model(&pipeline, !pipeline.options->no_verify)) return NULL;
    explain(&pipeline);
    if (!generate(&pipeline)) return NULL;
    find_advice(&pipeline);

    // What is checked is the file, read back as anyone else's would be.
    const Compiled *compiled = &pipeline.compilation->compiled;
    ModelFile file = {.path = model->path, .bytes = compiled->file};
    NpusModel *result = model_of_file(model->session, pipeline.backend, &file, pipeline.job.hardware);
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
    if (!pipeline_start(model, false, &pipeline) || !find_entry(&pipeline)) return NULL;
    pipeline.last_step = pipeline.options->dump_after ? pipeline.options->dump_after : "fuse";
    lower_model(&pipeline, false);
    if (pipeline.dump) explain(&pipeline);
    return pipeline.dump;
}

bool model_cpu_operators(NpusModel *model, CpuOperators *operators) {
    Pipeline pipeline;
    if (!pipeline_start(model, false, &pipeline) || !find_entry(&pipeline)) return false;
    // Fusing moves nothing to or from the CPU, and an editor is waiting.
    vec_each(rule, &pipeline.rules.rules) (*rule)->is_disabled |= (*rule)->is_optional && (*rule)->phase == PHASE_FUSE;
    return lower_model(&pipeline, false) && pipeline.backend->cpu_operators(pipeline.ctx, &pipeline.job, operators);
}

bool model_sweep(NpusModel *model, Sweep *sweep) {
    Pipeline pipeline;
    if (!pipeline_start(model, true, &pipeline)) return false;
    if (!pipeline.backend->sweep) {
        error_in(pipeline.ctx, NULL, "`--sweep` is not for %s", pipeline.backend->hardware);
        return false;
    }
    return find_entry(&pipeline) && lower_model(&pipeline, false) &&
           pipeline.backend->sweep(pipeline.ctx, &pipeline.job, sweep);
}
