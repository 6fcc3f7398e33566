// Quantises a model on the samples that the options name.
#include <math.h>
#include <stdlib.h>

#include "driver/model.h"
#include "driver/run/inputs.h"
#include "sema/ir/edges.h"
#include "sema/ir/transform.h"
#include "sema/quantise/quantise.h"

enum { LAYERS_SHOWN = 5, INVENTED_SAMPLES = 2 };

static bool read_quantise_options(const Session *session, QuantiseOptions *result) {
    const Options *options = session->options;
    char *end = NULL;
    *result = (QuantiseOptions){options->activations ? scalar_named(options->activations) : SCALAR_INT8,
                                options->percentile ? strtod(options->percentile, &end) : 100};
    if (result->percentile > 50 && result->percentile <= 100 && !(end && *end)) return true;
    error_in(session->ctx, NULL, "`--percentile` takes a number above 50 and up to 100, not `%s`", options->percentile);
    return false;
}

Function *quantise_for_estimate(Session *session, Function *function) {
    QuantiseOptions options;
    bool is_static = true;
    vec_each(param, &function->params)
        is_static &= (*param)->type->kind == TYPE_TENSOR && type_is_static((*param)->type);
    if (!is_static || function_is_quantised(function)) return function;
    if (!read_quantise_options(session, &options)) return NULL;
    options.is_estimate = true;
    Samples samples = samples_at_random(session->ctx, function, INVENTED_SAMPLES);
    return quantise_function(&session->loader, function, &samples, &options, NULL);
}

static const char *ratio_text(Arena *arena, double decibels) {
    return decibels == INFINITY ? "exact" : format(arena, "%.1f dB", decibels);
}

static void describe_losses(Context *ctx, const Losses *losses, Text *out) {
    text_append(out, "signal to noise, against the float model:\n");
    for (int i = 0; i < losses->outputs.count; i++) {
        const OutputLoss *output = &losses->outputs.items[i];
        if (output->is_discrete)
            text_printf(out, "  output %d: equal in %.1f%% of its elements\n", i, 100 * output->agreement);
        else text_printf(out, "  output %d: %s\n", i, ratio_text(ctx->arena, output->ratio));
    }
    if (losses->layers.count) text_append(out, "the layers that add most noise:\n");
    for (int i = 0; i < MIN(losses->layers.count, LAYERS_SHOWN); i++) {
        const LayerLoss *layer = &losses->layers.items[i];
        text_printf(out, "  %8s -> %8s  %s, from %s\n", ratio_text(ctx->arena, layer->before),
                    ratio_text(ctx->arena, layer->after), node_text(ctx, layer->node),
                    span_place(ctx, layer->node->span));
    }
}

static Function *flatten_for_samples(NpusModel *model, Samples *samples) {
    Session *session = model->session;
    Context *ctx = session->ctx;
    Function *entry = model_entry(model);
    Tensors arrays = {0};
    GivenInputs files = {0};
    DimBindings dims = {0};
    if (!entry || !read_dims(model, entry, &dims) || !open_inputs(session, &files)) return NULL;
    vec_each(file, &files) {
        vec_push(ctx->arena, &arrays, rows_read_all(ctx, ctx->arena, *file));
        if (!vec_last(&arrays)) return NULL;
    }
    int wanted = entry->params.count - function_state_count(entry);
    if (arrays.count != wanted) {
        error_in(ctx, model->path, "the model has %d input%s, and `-i` is given %d time%s", wanted, plural(wanted),
                 arrays.count, plural(arrays.count));
        return NULL;
    }
    if (!samples_from_arrays(ctx, entry, arrays.items, session->options->inputs.items, &dims, samples)) return NULL;
    return function_flatten(ctx, entry, &dims);
}

NpusModel *model_quantise(NpusModel *model) {
    Session *session = model->session;
    Context *ctx = session->ctx;
    QuantiseOptions options;
    Samples samples;
    Losses losses = {0};
    if (!read_quantise_options(session, &options) || !model_rewrite(model)) return NULL;
    Function *function = flatten_for_samples(model, &samples);
    if (!function || !check_static(ctx, function)) return NULL;
    if (!(function = quantise_function(&session->loader, function, &samples, &options, &losses))) return NULL;
    if (session->options->io && str_equal(session->options->io, "int8")) function_drop_float_edges(ctx, function);

    const char *what = format(ctx->arena, "%s with %s activations, on %lld sample%s", path_basename(model->path),
                              scalar_name(options.activations), (long long)samples.count, plural(samples.count));
    Text summary = {.arena = ctx->arena};
    text_printf(&summary, "quantised %s\n", what);
    describe_losses(ctx, &losses, &summary);
    NpusModel *quantised = model_of_function(model, function);
    quantised->comment = format(ctx->arena, "Quantised from %s.", what);
    quantised->summary = text_string(&summary);
    return quantised;
}
