// The option `random-weights`, which sizes a network before it is trained. What it makes must never pass for real.
#include "driver/model.h"
#include "sema/ir/made_up.h"
#include "sema/quantise/quantise.h"

enum { KEYS_SHOWN = 3 };

static bool is_only_declared(const Node *node) {
    return node->kind == NODE_CONSTANT && !node_constant(node);
}

// Maps the key of each weight that the module reads from a file to itself.
static Map keys_in_use(Context *ctx, const Module *module) {
    Map keys = {0};
    vec_each(function, &module->functions) {
        Nodes nodes = (*function)->body ? function_number(ctx->arena, *function) : (Nodes){0};
        vec_each(node, &nodes) {
            const WeightRef *weight = (*node)->kind == NODE_CONSTANT ? (*node)->constant.weight : NULL;
            if (weight && weight->key && !is_only_declared(*node)) map_put(ctx->arena, &keys, weight->key, weight->key);
        }
    }
    return keys;
}

// A weight that its file lacks is most likely there under another key, if one of its shape is left over.
static bool check_key_is_new(Session *session, const Node *node, const Map *used_keys) {
    Context *ctx = session->ctx;
    const WeightRef *weight = node->constant.weight;
    if (!weight || !weight->file || !weight->key || !node->constant.tensor) return true;
    const Weights *stored = map_get(&session->loader.weights, canonical_path(ctx, weight->file));
    if (!stored || weights_find(ctx, stored, weight->key)) return true;
    NearName near = {.word = weight->key};
    Name spare = NULL;
    vec_each(other, &stored->in_order) {
        if (map_get(used_keys, other->key) || !shape_equal(&other->tensor->shape, &node->constant.tensor->shape))
            continue;
        near_name_consider(&near, other->key);
        if (!spare || str_ends_with(other->key, weight->key)) spare = other->key;
    }
    if (!spare) return true;
    error_at(ctx, node->span, "`%s` has no weight `%s`, but its `%s` has that shape and is not used", weight->file,
             weight->key, near.best ? near.best : spare);
    add_note(ctx, "`--random-weights` does not stand in for weights that may be trained already");
    add_help(ctx,
             "correct the key; or if the layer is new, declare it in `R.weights` of a file that does not exist yet");
    return false;
}

bool make_up_weights(NpusModel *model, Function *function) {
    Context *ctx = model->session->ctx;
    Map used_keys = keys_in_use(ctx, model->module), seen = {0};
    Text keys = {.arena = ctx->arena};
    int count = 0;
    Nodes nodes = function_number(ctx->arena, function);
    vec_each(node, &nodes) {
        if (!is_only_declared(*node)) continue;
        if (!check_key_is_new(model->session, *node, &used_keys)) return false;
        Name key = (*node)->constant.weight ? (*node)->constant.weight->key : NULL;
        if (key && map_get(&seen, key)) continue;
        if (key) map_put(ctx->arena, &seen, key, key);
        if (count++ < KEYS_SHOWN && key) text_printf(&keys, "%s`%s`", keys.length ? ", " : ": ", key);
    }
    if (count == 0) return true;
    if (!function_invent_weights(ctx, function)) return false;
    function_mark_made_up(ctx, function);
    warning_at(ctx, NO_SPAN, "the results mean nothing, as %d weight%s made up%s%s", count,
               count == 1 ? " is" : "s are", text_string(&keys), count > KEYS_SHOWN ? " and others" : "");
    return true;
}

bool needs_made_up_scales(const Options *options, const Function *function) {
    vec_each(param, &function->params)
        if ((*param)->type->kind != TYPE_TENSOR || !type_is_static((*param)->type)) return false;
    bool computes_floats = false;
    block_each(node, function->body) computes_floats |= scalar_is_float(node->type->dtype.storage);
    return options->random_weights && computes_floats && !function_is_quantised(function);
}

bool check_made_up_scales(NpusModel *model, Function *function) {
    Context *ctx = model->session->ctx;
    if (function_is_made_up(function)) return true;
    // The model is whole, so a file made from it would look like the real thing, and be far less accurate.
    bool writes_model = model->session->options->outputs.count > 0;
    if (writes_model)
        error_in(ctx, model->path,
                 "`--random-weights` would calibrate this model on noise, though it has all its weights");
    else
        warning_at(ctx, NO_SPAN,
                   "the model has all its weights, but its scales are made up: it is calibrated on noise");
    add_help(ctx, "`npus quantize` calibrates it on real samples%s",
             writes_model ? "; without `-o`, this gives just the estimates" : "");
    function_mark_made_up(ctx, function);
    return !writes_model;
}

bool model_is_made_up(const NpusModel *model) {
    if (model->backend) return model->backend->is_made_up(model->program);
    for (int i = 0; model->module && i < model->module->functions.count; i++)
        if (function_is_made_up(model->module->functions.items[i])) return true;
    return false;
}
