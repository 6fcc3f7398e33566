// The steps of quantising, from top to bottom.
#include "sema/ir/transform.h"
#include "sema/ir/verifier.h"
#include "sema/quantise/blame.h"
#include "sema/quantise/build/translate.h"
#include "sema/quantise/prepare/prepare.h"
#include "sema/rewrite/fixpoint.h"

// Plain minimum and maximum are measured in full only if a few samples put them within this of the other result.
#define MIN_MAX_DOUBT_DB 3.0

bool function_is_quantised(const Function *function) {
    vec_each(param, &function->params)
        if ((*param)->type->dtype.quant) return true;
    block_each(node, function->body)
        if (node->type->dtype.quant || node_is(node, "quantize")) return true;
    return false;
}

static bool apply_rules(Loader *loader, const char *module, Function *function) {
    RuleSet rules = {.loader = loader};
    const Unit *unit = load_stdlib(loader, module);
    return unit && !unit->has_failed && rules_add(&rules, unit) && function_fold_constants(loader->ctx, function) &&
           rewrite_function(&rules, PHASE_ANY, function) && function_fold_constants(loader->ctx, function);
}

static bool check_quantisable(Context *ctx, const Function *function) {
    bool computes_floats = false;
    block_each(node, function->body) {
        if (node->kind != NODE_CALL) {
            error_at(ctx, node->span, "a model with a branch that depends on its data cannot be quantised");
            return false;
        }
        if (node_is(node, "tflite.operator")) {
            error_at(ctx, node->span, "%s cannot be run, so the model cannot be calibrated", node_text(ctx, node));
            add_help(
                ctx,
                "`--rules` can replace it; examples/dynamic_range.npus does so for float layers with int8 weights");
            return false;
        }
        if (is_float_tensor(node) && !type_is_static(node->type)) {
            error_at(ctx, node->span, "%s cannot be quantised, as its shape depends on the data", node_text(ctx, node));
            return false;
        }
        computes_floats |= is_float_tensor(node) && !node_is(node, "astype") && !node_is(node, "dequantize");
    }
    if (computes_floats || !function_is_quantised(function)) return true;
    error_at(ctx, function->span, "`%s` is quantised already: it computes nothing in float", function->name);
    add_help(ctx, "`npus compile` takes it as it is");
    return false;
}

// Brings the function into the operators, the layout and the form of layers that the other steps expect.
static bool normalise(Loader *loader, Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    Map names = names_by_place(ctx, quantiser->function);
    // Exporters spell activations and norms out in many ways, and each has one form that quantises well.
    if (!apply_rules(loader, "rules.fusions.activations", quantiser->function) ||
        !apply_rules(loader, "rules.fusions.norms", quantiser->function) ||
        !apply_rules(loader, "rules.before_quantising", quantiser->function) ||
        !check_quantisable(ctx, quantiser->function))
        return false;
    restore_names(quantiser->function, &names);
    unpack_states(ctx, quantiser->function);
    fold_layers(quantiser);
    names = names_by_place(ctx, quantiser->function);
    if (!apply_rules(loader, "rules.channel_gains", quantiser->function)) return false;
    restore_names(quantiser->function, &names);
    mark_shared_weights(quantiser);
    function_assert_valid(ctx, quantiser->function, "folding layers");
    return true;
}

// Rewrites the calibrated float function into one that computes the same and loses less in integers. The tensors of a
// model that is partly quantised have scales to keep, and so their channels stay as they are.
static bool restructure(Loader *loader, Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    if (!function_is_quantised(quantiser->function)) {
        equalise_channels(quantiser);
        cut_channels_at_tables(quantiser);
        fold_norms(quantiser);
        function_assert_valid(ctx, quantiser->function, "balancing channels");
    }
    bool has_wide_forms = quantiser->options.activations != SCALAR_INT8;
    share_observations(ctx, quantiser);
    bool succeeded = apply_rules(loader, "rules.channel_parts", quantiser->function) &&
                     (!has_wide_forms || apply_rules(loader, "rules.integer_forms", quantiser->function)) &&
                     (!has_wide_forms || quantiser->options.has_uniform_operators ||
                      apply_rules(loader, "rules.integer_attention", quantiser->function));
    share_observations(ctx, NULL);
    quantiser_list_nodes(quantiser);
    return succeeded;
}

// Makes every choice that needs no more runs of the model, for a function that is calibrated and has its layers listed.
static bool choose_from_calibration(Quantiser *quantiser) {
    label_values(quantiser);
    choose_ranges(quantiser);
    double percentile = quantiser->options.percentile;
    if (!form_width_classes(quantiser) || (percentile > 0 && percentile < 100 && !take_percentiles(quantiser)))
        return false;
    vec_each(node, &quantiser->nodes)
        if (fact_of(quantiser, *node)->rounded) round_layer(quantiser, fact_of(quantiser, *node)->rounded, 1);
    return true;
}

// Gives a quantiser for a copy of the calibrated function, with the choices that plain extremes and rounding to
// nearest make. The other steps must prove themselves against it.
static Quantiser *quantiser_by_min_max(Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    Quantiser *plain = COPY_ARRAY(ctx->arena, Quantiser, quantiser, 1);
    plain->is_min_max = true;
    plain->facts = (Map){0};
    plain->function = function_new(ctx, quantiser->function->name, quantiser->function->span);
    plain->function->attrs = quantiser->function->attrs;
    plain->function->is_pure = quantiser->function->is_pure;
    Builder builder = builder_at_end(ctx, plain->function->body);
    Map copies = {0};
    vec_each(item, &quantiser->nodes) {
        const Node *node = *item;
        builder.span = node->span;
        Node *copy = node->kind == NODE_PARAM
                         ? function_add_param(ctx, plain->function, node->name, node->type, node->span)
                         : build_copy(&builder, node, &copies, NULL);
        map_put(ctx->arena, &copies, node, copy);
        *fact_of(plain, copy) = *fact_of(quantiser, node);
    }
    Node *result = block_result(quantiser->function->body);
    function_finish(ctx, plain->function,
                    node_is_leaf(result) && result->kind != NODE_PARAM ? result : map_get(&copies, result));
    quantiser_list_nodes(plain);
    list_layers(plain);
    return choose_from_calibration(plain) ? plain : NULL;
}

// Leaves in `best`, and in `winner`, whichever did better.
static bool compare_with_min_max(Quantiser *plain, const FloatOutputs *reference, MeasuredModel *best,
                                 Quantiser **winner) {
    MeasuredModel other = {.function = translate(plain, NULL)};
    if (!other.function || !measure_quality(plain, reference, other.function, true, &other.quality)) return false;
    if (other.quality.decibels < best->quality.decibels - MIN_MAX_DOUBT_DB) return true;
    if (other.quality.sample_count < best->quality.sample_count &&
        !measure_quality(plain, reference, other.function, false, &other.quality))
        return false;
    if (other.quality.decibels <= best->quality.decibels || !fits_in_sram(plain, other.function)) return true;
    // It has none of the forms that bring a division or a log-softmax onto the NPU.
    if (best->quality.decibels >= plain->options.quality_db &&
        elements_on_cpu(plain, other.function) > elements_on_cpu(plain, best->function))
        return true;
    *best = other;
    *winner = plain;
    return measure_sensitivities(plain);
}

static Function *translate_with_warnings(Quantiser *quantiser) {
    TranslationLog log = {0};
    Function *function = translate(quantiser, &log);
    vec_each(node, &log.float_operators)
        warning_at(quantiser->ctx, (*node)->span, "%s stays in float, as it has no quantised form here",
                   node_text(quantiser->ctx, *node));
    return function;
}

static bool has_activation_products(const Quantiser *quantiser) {
    vec_each(node, &quantiser->nodes)
        if (multiplies_activations(*node)) return true;
    return false;
}

static bool allow_wide_products(Quantiser *quantiser) {
    quantiser->has_wide_products = true;
    return form_width_classes(quantiser);
}

// On an NPU that has to emulate the product of two int16 matrices, that is so slow that it is the last resort.
static bool choose_widths(Quantiser *quantiser, const FloatOutputs *reference, MeasuredModel *best) {
    bool may_widen_products = quantiser->options.activations == SCALAR_UNKNOWN && has_activation_products(quantiser);
    if (may_widen_products && has_fast_wide_products(quantiser) && !allow_wide_products(quantiser)) return false;
    if (!price_width_classes(quantiser) || !search_widths(quantiser, reference, best)) return false;
    if (best->quality.decibels >= quantiser->options.quality_db || !may_widen_products || quantiser->has_wide_products)
        return true;
    return allow_wide_products(quantiser) && price_width_classes(quantiser) &&
           search_widths(quantiser, reference, best);
}

// Chooses widths, and the coarseness of the weights, by measuring the model that they give.
static Function *choose_by_measuring(Quantiser *quantiser, const FloatOutputs *reference, Quantiser *plain,
                                     QuantiseReport *report) {
    MeasuredModel best;
    if (!measure_sensitivities(quantiser) || !choose_widths(quantiser, reference, &best) ||
        (quantiser->options.compresses_weights && !compress_weights(quantiser, reference, &best)) ||
        !correct_drift(quantiser, reference, &best) ||
        (plain && !compare_with_min_max(plain, reference, &best, &quantiser)))
        return NULL;
    *report = (QuantiseReport){.quality = best.quality, .sample_count = quantiser->samples->count};
    list_noise_sources(quantiser, report);
    if (best.quality.decibels < quantiser->options.quality_db) {
        report_poor_quality(quantiser, report);
        if (!quantiser->options.accepts_poor_quality) return NULL;
    }
    return check_fits_in_sram(quantiser, best.function) ? translate_with_warnings(quantiser) : NULL;
}

Function *quantise_function(Loader *loader, Function *function, Function *reference, const Samples *samples,
                            const QuantiseOptions *options, QuantiseReport *report) {
    Quantiser quantiser = {.ctx = loader->ctx,
                           .function = function,
                           .samples = samples,
                           .options = *options,
                           .has_wide_products = options->activations == SCALAR_INT16};
    quantiser.holds_out_samples =
        options->compresses_weights && samples->count > 1 && function_state_count(function) == 0;
    if (!normalise(loader, &quantiser) || !calibrate(&quantiser, "calibrating", NULL)) return NULL;
    if (!options->is_estimate) warn_of_poor_samples(&quantiser);
    tame_masks(&quantiser);
    if (!check_ranges_are_finite(&quantiser)) return NULL;

    Quantiser *plain = NULL;
    bool is_free_to_choose =
        !options->is_estimate && !options->compresses_weights && options->pins.count == 0 && options->percentile == 0;
    if (is_free_to_choose && !(plain = quantiser_by_min_max(&quantiser))) return NULL;

    if (!restructure(loader, &quantiser)) return NULL;
    list_layers(&quantiser);
    if (!calibrate(&quantiser, "calibrating again", observe_layers) || !check_ranges_are_finite(&quantiser) ||
        !choose_from_calibration(&quantiser))
        return NULL;
    if (options->is_estimate) return translate_with_warnings(&quantiser);
    const FloatOutputs *outputs = record_float_outputs(&quantiser, reference);
    return outputs ? choose_by_measuring(&quantiser, outputs, plain, report) : NULL;
}
