#include "sema/quantise/blame.h"

#include <stdlib.h>

#include "sema/quantise/build/translate.h"

enum { SOURCES_IN_AN_ERROR = 3 };

static int noisiest_first(const void *a, const void *b) {
    const NoiseSource *first = a, *second = b;
    if (first->noise != second->noise) return first->noise < second->noise ? 1 : -1;
    int order = strcmp(first->name, second->name);
    return order ? order : first->is_weights - second->is_weights;
}

static NoiseSource source_at(Quantiser *quantiser, const Node *node) {
    WeightedLayer layer;
    const Node *named = layer_of_sum(node, &layer) ? layer.product : node;
    if (node_is(named, "tuple_get")) named = node_operand(named, 0);
    return (NoiseSource){.name = label_of(quantiser, node),
                         .span = named->span,
                         .storage = SCALAR_INT8,
                         .operator_text = named->kind == NODE_PARAM ? "an input" : callee_text(quantiser->ctx, named)};
}

void list_noise_sources(Quantiser *quantiser, QuantiseReport *report) {
    Arena *arena = quantiser->ctx->arena;
    double weight_count = 0;
    vec_each(node, &quantiser->nodes) {
        const Fact *fact = fact_of(quantiser, *node);
        if (fact->rounder) {
            NoiseSource source = source_at(quantiser, fact->rounder);
            if (!is_always_narrow(quantiser, *node)) source.storage = width_class_of(quantiser, *node)->storage;
            source.noise = fact->noise * pow(dtype_scale(dtype_at_width(quantiser, fact->rounder, source.storage), 0) /
                                                 dtype_scale(dtype_at_width(quantiser, fact->rounder, SCALAR_INT8), 0),
                                             2);
            report->wide_count += source.storage == SCALAR_INT16;
            report->result_count++;
            if (source.noise > 0) vec_push(arena, &report->sources, source);
        }
        if (fact->rounded) {
            NoiseSource source = source_at(quantiser, *node);
            source.is_weights = true;
            source.noise = weight_noise(fact->rounded);
            report->pruned_count += fact->rounded->is_pruned;
            weight_count += (double)tensor_count(fact->rounded->weights);
            report->weight_bits_saved += (double)tensor_count(fact->rounded->weights) * log2(fact->rounded->coarseness);
            if (source.noise > 0) vec_push(arena, &report->sources, source);
        }
    }
    for (int i = 0; i < report->sources.count; i++) report->sources.items[i].position = i;
    // Noise was predicted against what varies in the outputs, and is shown against their whole signal, as theirs is.
    double offset_db = report->quality.decibels - report->quality.centred_db;
    vec_each(source, &report->sources) source->noise *= isfinite(offset_db) ? noise_share_of(offset_db) : 1;
    report->weight_bits_saved /= fmax(weight_count, 1);
    if (report->sources.count)
        qsort(report->sources.items, (size_t)report->sources.count, sizeof(NoiseSource), noisiest_first);
}

const char *noise_source_text(Context *ctx, const NoiseSource *source) {
    const char *place = span_place(ctx, source->span);
    return format(ctx->arena, "%s`%s` (%s) in %s%s%s", source->is_weights ? "the weights of " : "", source->name,
                  source->operator_text, scalar_name(source->storage), *place ? ", from " : "", place);
}

static const char *advice_for(const QuantiseOptions *options, const NoiseSource *worst) {
    if (options->activations == SCALAR_INT8)
        return "leave out `--activations int8`, so that int16 is used where it is needed";
    if (options->percentile > 0 && options->percentile < 100)
        return "leave out `--percentile`, which may clip values that matter";
    if (worst && worst->is_weights)
        return "those weights have outliers within a channel: retrain with weight decay or clipping";
    if (options->pins.count) return "leave out any `--pin` to int8";
    if (options->pricing.fits) return "allow more with `--sram`";
    if (options->has_int8_edges && options->activations != SCALAR_INT16)
        return "leave out `--io int8`, so that inputs and outputs may be int16";
    if (worst && worst->storage == SCALAR_INT8)
        return "try `--activations int16`, which may leave some operators to the CPU";
    return "look there for values of very different sizes in one tensor, which `--rules` can keep apart";
}

void report_poor_quality(Quantiser *quantiser, const QuantiseReport *report) {
    Context *ctx = quantiser->ctx;
    int index = 0;
    while (report->quality.outputs.items[index].decibels > report->quality.decibels) index++;
    const OutputQuality *output = &report->quality.outputs.items[index];
    const char *equal = output->is_discrete
                            ? format(ctx->arena, " (it is equal in %.1f%% of its elements)", 100 * output->agreement)
                            : "";
    Diagnostic *diagnostic =
        error_in(ctx, NULL,
                 "the quantised model is too far from the float one: output %d reaches %.1f dB%s, and %g dB are needed",
                 index, output->decibels, equal, quantiser->options.quality_db);
    if (quantiser->options.accepts_poor_quality) diagnostic->severity = SEVERITY_WARNING;
    for (int i = 0; i < MIN(report->sources.count, SOURCES_IN_AN_ERROR); i++)
        add_note(ctx, "%s, would alone leave %.1f dB", noise_source_text(ctx, &report->sources.items[i]),
                 decibels_of(report->sources.items[i].noise));
    add_help(ctx, "%s; or accept less with `--quality`",
             advice_for(&quantiser->options, report->sources.count ? report->sources.items : NULL));
}
