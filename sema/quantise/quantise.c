#include "sema/ir/transform.h"
#include "sema/quantise/quantiser.h"
#include "sema/rewrite/fixpoint.h"

bool function_is_quantised(const Function *function) {
    vec_each(param, &function->params)
        if ((*param)->type->dtype.quant) return true;
    block_each(node, function->body)
        if (node->type->dtype.quant || node_is(node, "quantize")) return true;
    return false;
}

// Rewrites the operators that have no quantised form into those that have.
static bool prepare(Loader *loader, Function *function) {
    RuleSet rules = {loader};
    const Unit *unit = load_stdlib(loader, "rules.before_quantising");
    return unit && !unit->has_failed && rules_add(&rules, unit) && function_fold_constants(loader->ctx, function) &&
           rewrite_function(&rules, PHASE_ANY, function) && function_fold_constants(loader->ctx, function);
}

static bool check_runnable(Context *ctx, Nodes nodes) {
    vec_each(node, &nodes) {
        if (node_is(*node, "tflite.operator")) {
            error_at(ctx, (*node)->span, "%s cannot be run, so the model cannot be calibrated", node_text(ctx, *node));
            add_help(
                ctx,
                "`--rules` can replace it; examples/dynamic_range.npus does so for float layers with int8 weights");
            return false;
        }
        if (is_float_tensor(*node) && !type_is_static((*node)->type))
            return !error_at(ctx, (*node)->span, "%s cannot be quantised, as its shape depends on the data",
                             node_text(ctx, *node));
    }
    return true;
}

Function *quantise_function(Loader *loader, Function *function, const Samples *samples, const QuantiseOptions *options,
                            Losses *losses) {
    Context *ctx = loader->ctx;
    int mark = diagnostics_mark(ctx);
    if (!prepare(loader, function)) return NULL;
    if (function_is_quantised(function)) {
        error_at(ctx, function->span, "`%s` is quantised already", function->name);
        return NULL;
    }
    Quantiser quantiser = {ctx, function, samples, *options, function_number(ctx->arena, function)};
    quantiser.facts = NEW_ARRAY(ctx->arena, Fact, quantiser.nodes.count);
    if (!check_runnable(ctx, quantiser.nodes) || !calibrate(&quantiser)) return NULL;
    Function *quantised = translate(&quantiser);
    if (!quantised || errors_since(ctx, mark) || (losses && !measure_losses(&quantiser, quantised, losses)))
        return NULL;
    return quantised;
}
