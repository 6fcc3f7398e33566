// Quantises a model on the samples that the options name.
#include "sema/quantise/quantise.h"

#include <math.h>
#include <stdlib.h>

#include "driver/pipeline.h"
#include "driver/report/quantise_report.h"
#include "driver/run/inputs.h"
#include "sema/ir/edges.h"
#include "sema/ir/made_up.h"
#include "sema/ir/transform.h"
#include "sema/rewrite/fixpoint.h"
#include "support/file.h"

enum { INVENTED_SAMPLES = 2 };

// Where the user names no target, int16 is priced on this one. What it can run, the others can too.
static const char USUAL_TARGET[] = "ethos-u55-128";

// Leaves `number` as it is if the option is not given. False unless the whole text is a finite number.
static bool read_number(const char *text, double *number) {
    char *end = NULL;
    if (text) *number = strtod(text, &end);
    return !text || (end != text && !*end && isfinite(*number));
}

static bool read_pins(Context *ctx, const Strings *texts, QuantiseOptions *options) {
    vec_each(text, texts) {
        const char *equals = strchr(*text, '=');
        Scalar storage = equals ? scalar_named(equals + 1) : SCALAR_UNKNOWN;
        if (storage != SCALAR_INT8 && storage != SCALAR_INT16) {
            error_in(ctx, NULL, "`--pin` takes a name and int8 or int16, such as `conv3=int16`, not `%s`", *text);
            return false;
        }
        vec_push(ctx->arena, &options->pins,
                 (WidthPin){.name = intern_range(ctx, *text, (size_t)(equals - *text)), .storage = storage});
    }
    return true;
}

static bool read_quantise_options(const Session *session, QuantiseOptions *result) {
    Context *ctx = session->ctx;
    const Options *options = session->options;
    *result =
        (QuantiseOptions){.activations = options->activations ? scalar_named(options->activations) : SCALAR_UNKNOWN,
                          .quality_db = DEFAULT_QUALITY_DB,
                          .compresses_weights = options->compress,
                          .has_int8_edges = option_is(options->io, "int8"),
                          .accepts_poor_quality = options->no_verify};
    if (!read_number(options->percentile, &result->percentile) ||
        (options->percentile && (result->percentile <= 50 || result->percentile > 100))) {
        error_in(ctx, NULL, "`--percentile` takes a number above 50 and up to 100, not `%s`", options->percentile);
        return false;
    }
    if (!read_number(options->quality, &result->quality_db)) {
        error_in(ctx, NULL, "`--quality` takes a number of decibels, such as 25, not `%s`", options->quality);
        return false;
    }
    return read_pins(ctx, &options->pins, result);
}

// Calibrates on made-up samples if `samples` has none.
static Function *estimate_on(Session *session, Function *function, Samples samples) {
    QuantiseOptions options;
    if (!read_quantise_options(session, &options)) return NULL;
    options.is_estimate = true;
    if (samples.count == 0) samples = samples_at_random(session->ctx, function, INVENTED_SAMPLES);
    function = quantise_function(&session->loader, function, NULL, &samples, &options, NULL);
    if (function && options.has_int8_edges) function_drop_float_edges(session->ctx, function);
    return function;
}

Function *quantise_for_estimate(Session *session, Function *function) {
    return estimate_on(session, function, (Samples){0});
}

// Binds the entry's symbolic dimensions as the samples have them.
static bool read_samples(NpusModel *model, const GivenInputs *files, DimBindings *dims, Samples *samples) {
    Context *ctx = model->session->ctx;
    const Function *entry = model_entry(model);
    int wanted = entry->params.count - function_state_count(entry);
    if (files->count != wanted) {
        error_in(ctx, model->path, "the model has %d input%s, and `-i` is given %d time%s", wanted, plural(wanted),
                 files->count, plural(files->count));
        return false;
    }
    if (!samples_from_rows(ctx, entry, (const RowReader *const *)files->items, dims, samples)) return false;
    const char *path = model->session->options->labels;
    const RowReader *labels = path ? rows_open(ctx, path) : NULL;
    return !path || (labels && samples_add_labels(ctx, samples, labels));
}

static bool can_be_run(Arena *arena, Function *function) {
    Nodes nodes = function_number(arena, function);
    vec_each(item, &nodes) {
        const Node *node = *item;
        bool is_opaque = node->kind == NODE_CALL && !node->call.op->run && !node_has_trait(node, OP_STRUCTURAL) &&
                         !node_is(node, "match_cast");
        if (is_opaque || (node->kind == NODE_CONSTANT && !node_constant(node))) return false;
    }
    return true;
}

static bool has_changed_on_purpose(const RewriteLog *log) {
    vec_each(firing, &log->firings)
        if (firing->rule->changes_model) return true;
    return false;
}

// Applies the user's rules, and gives the flat function that they leave. `reference` gets the one that the result is
// to be measured against. That is the model as it was written, so that what the rules lose counts too, unless a rule
// means to change it or only the rules make it possible to run.
static Function *rewrite_and_flatten(NpusModel *model, const DimBindings *dims, Function **reference) {
    Context *ctx = model->session->ctx;
    RewriteLog log = {0};
    RuleSet rules = {.loader = &model->session->loader, .log = &log};
    *reference = function_flatten(ctx, model_entry(model), dims);
    if (!*reference || !gather_rules(model, NULL, &rules) || !rewrite_module(&rules, PHASE_ANY, model->module))
        return NULL;
    model->runner = NULL;
    Function *function = function_flatten(ctx, model_entry(model), dims);
    if (!function || !check_static(ctx, function)) return NULL;
    if (has_changed_on_purpose(&log) || !can_be_run(ctx->arena, *reference))
        *reference = function_flatten(ctx, function, NULL);
    return *reference && function_fold_constants(ctx, *reference) ? function : NULL;
}

static bool estimate_on_target(void *data, Function *piece, Cost *cost) {
    Pipeline *pipeline = data;
    // A limit is for the whole model, and says nothing of one operator's speed.
    pipeline->job.goal.sram_limit = 0;
    CostModel *costs = pipeline->rules.cost_model;
    *cost = (Cost){0};
    return costs->estimate(costs, piece, PHASE_SIMPLIFY, cost);
}

static bool fits_on_target(void *data, const Function *function) {
    Pipeline *pipeline = data;
    Context *ctx = pipeline->ctx;
    int mark = diagnostics_mark(ctx);
    pipeline->job.goal.sram_limit = pipeline->options->sram;
    pipeline->entry = function_flatten(ctx, function, NULL);
    if (pipeline->entry && option_is(pipeline->options->io, "int8")) function_drop_float_edges(ctx, pipeline->entry);
    diagnostics_retract(ctx, mark);
    return pipeline->entry && pipeline_compile_with(pipeline, pipeline->rules, false);
}

static bool ask_target(NpusModel *model, TargetPrices *prices) {
    Context *ctx = model->session->ctx;
    const Options *options = model->session->options;
    Pipeline *pipeline = NEW(ctx->arena, Pipeline);
    int mark = diagnostics_mark(ctx);
    if (!pipeline_start_for(model, options->target ? options->target : USUAL_TARGET, true, pipeline)) return false;
    diagnostics_retract(ctx, mark); // Any warning about the user's rules comes again when those are applied.
    *prices =
        (TargetPrices){.estimate = estimate_on_target, .fits = options->sram ? fits_on_target : NULL, .data = pipeline};
    return true;
}

static NpusModel *quantise_trained(NpusModel *model, const DimBindings *dims, const Samples *samples) {
    Session *session = model->session;
    Context *ctx = session->ctx;
    QuantiseOptions options;
    if (!read_quantise_options(session, &options) || !ask_target(model, &options.pricing)) return NULL;
    vec_each(path, &session->options->outputs) options.has_uniform_operators |= path_has_extension(*path, ".tflite");

    Function *reference, *function = rewrite_and_flatten(model, dims, &reference);
    QuantiseReport *report = NEW(ctx->arena, QuantiseReport);
    if (function) function = quantise_function(&session->loader, function, reference, samples, &options, report);
    if (!function) return NULL;
    if (options.has_int8_edges) function_drop_float_edges(ctx, function);

    NpusModel *quantised = model_of_function(model, function);
    const char *what = quantise_subject(ctx, model->path, report);
    quantised->comment = format(ctx->arena, "Quantised from %s.", what);
    quantised->summary = quantise_summary(ctx, model->path, report);
    quantised->quantisation = report;
    return quantised;
}

// Gives the model that `compile` would estimate. `function` is flat, and has made-up weights.
static NpusModel *quantise_untrained(NpusModel *model, Function *function, const Samples *samples) {
    Context *ctx = model->session->ctx;
    RuleSet rules = {.loader = &model->session->loader};
    if (!gather_rules(model, NULL, &rules) || !rewrite_function(&rules, PHASE_MODEL, function)) return NULL;
    function = function_flatten(ctx, function, NULL); // A replacement may have called a subroutine.
    if (!function || !check_static(ctx, function)) return NULL;
    if (!(function = estimate_on(model->session, function, *samples))) return NULL;

    NpusModel *quantised = model_of_function(model, function);
    const char *what = format(ctx->arena, "%s with random weights", path_basename(model->path));
    quantised->comment = format(ctx->arena, "Quantised from %s.", what);
    quantised->summary = format(ctx->arena, "quantised %s: it is good only for estimates of size and speed\n", what);
    return quantised;
}

static NpusModel *quantise_on(NpusModel *model, const GivenInputs *files, Samples *samples) {
    Context *ctx = model->session->ctx;
    const Function *entry = model_entry(model);
    DimBindings dims = {0};
    if (!entry || !read_dims(model, entry, &dims)) return NULL;
    if (files->count > 0 && !read_samples(model, files, &dims, samples)) return NULL;
    if (model->session->options->random_weights) {
        Function *flat = function_flatten(ctx, entry, &dims);
        if (!flat || !make_up_weights(model, flat)) return NULL;
        if (function_is_made_up(flat)) return quantise_untrained(model, flat, samples);
    }
    if (files->count > 0) return quantise_trained(model, &dims, samples);
    error_in(ctx, model->path, "a trained model is calibrated on real samples: `-i` must give some for each input");
    return NULL;
}

NpusModel *model_quantise(NpusModel *model) {
    GivenInputs files = {0};
    Samples samples = {0};
    NpusModel *quantised = open_inputs(model->session, &files) ? quantise_on(model, &files, &samples) : NULL;
    if (samples.labels) rows_close(samples.labels);
    close_inputs(model->session, &files);
    return quantised;
}
