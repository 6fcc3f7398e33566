// What is done to the graph once every node is in it. Exporters write one layer as many nodes, and the text should
// have a line for the layer.
#include "formats/onnx/importer.h"
#include "sema/ir/transform.h"
#include "sema/rewrite/fixpoint.h"

static bool run_rules(Loader *loader, const char *module, Phase phase, Function *function) {
    const Unit *unit = load_stdlib(loader, module);
    ASSERT(unit);
    RuleSet rules = {.loader = loader};
    return !unit->has_failed && rules_add(&rules, unit) && rewrite_function(&rules, phase, function);
}

// An input of plain integers that is only ever read with one scale gets that scale in its type.
static void give_inputs_their_scales(Function *function) {
    vec_each(item, &function->params) {
        Node *param = *item;
        const Type *wanted = param->uses ? param->uses->user->type : NULL;
        bool is_agreed = wanted != NULL;
        use_each(use, param)
            is_agreed &= node_is(use->user, "bitcast") && type_equal(use->user->type, wanted) && wanted->dtype.quant;
        if (!is_agreed) continue;
        param->type = wanted;
        for (Node *node = function->body->first; node; node = node->next)
            if (node_is(node, "bitcast") && node_operand(node, 0) == param) node_replace_uses(node, param);
    }
}

static bool is_layer(const Node *node) {
    return node->kind == NODE_CALL && (str_starts_with(node->call.op->name, "nn.conv") || node_is(node, "matmul") ||
                                       node_is(node, "linear") || node_is(node, "rescale"));
}

static bool adds_bias(const Node *node) {
    return node_is(node, "add") && is_layer(node_operand(node, 0)) && node_constant(node_operand(node, 1));
}

static bool is_activation(const Node *node) {
    return node_is_any(node, (const char *[]){"nn.relu", "clip", "nn.leakyrelu", "nn.hard_swish", "nn.silu", NULL});
}

// A layer, its bias and its activation share one line, as they do in an imported .tflite. That has the layer's name,
// unless it is an output, or only the bias has told what the layer is called.
static void join_lines(Function *function) {
    block_each(node, function->body) {
        if (node->kind != NODE_CALL || node->operand_count == 0 || !node->name) continue;
        Node *before = node_operand(node, 0);
        if (before->kind != NODE_CALL || !before->name || node_use_count(before) != 1) continue;
        bool ends_layer =
            is_layer(before) || adds_bias(before) || node_is(before, "add") || node_is(before, "tuple_get");
        if (!adds_bias(node) && !(is_activation(node) && ends_layer)) continue;
        bool is_output = false;
        use_each(use, node) is_output |= use->user->kind == NODE_RETURN || node_is(use->user, "tuple");
        if (!is_output && !node_is(before, "matmul")) node->name = before->name;
        before->name = NULL;
    }
}

bool tidy_onnx_function(Loader *loader, Function *function, bool is_quantised) {
    Context *ctx = loader->ctx;
    if (is_quantised) {
        if (!run_rules(loader, "rules.onnx.quantised", PHASE_QUANTISE, function)) return false;
        give_inputs_their_scales(function);
        function_remove_dead_nodes(ctx, function);
        function_finish(ctx, function, block_result(function->body));
    }
    if (!run_rules(loader, "rules.onnx.layers", PHASE_ANY, function)) return false;
    join_lines(function);
    return true;
}
