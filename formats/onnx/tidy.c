// What is done to the graph once every node is in it. Exporters write one layer as many nodes, and the text should
// have a line for the layer.
#include "formats/kit/rules.h"
#include "formats/onnx/importer.h"
#include "sema/ir/transform.h"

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

static bool has_lstm(const Function *function) {
    block_each(node, function->body)
        if (node_is(node, "nn.lstm")) return true;
    return false;
}

static bool has_compound_layer(const Function *function) {
    block_each(node, function->body)
        if (node->kind == NODE_CALL && (str_ends_with(node->call.op->name, "_norm") || node_is(node, "nn.attention")))
            return true;
    return false;
}

static bool holds_quantised_bytes(const Node *node) {
    return node->type->dtype.quant && scalar_bits(node->type->dtype.storage) == 8;
}

// A function straight between two conversions of 8 bits is a table on an NPU, and so needs no kernel.
static bool is_between_bytes(const Node *node) {
    const Node *x = node_operand(node, 0);
    bool is_between = node_is(x, "astype") && holds_quantised_bytes(node_operand(x, 0));
    use_each(use, node) is_between &= node_is(use->user, "astype") && holds_quantised_bytes(use->user);
    return is_between;
}

static bool is_padded_average(const Node *node) {
    if (!node_is(node, "nn.avg_pool1d") && !node_is(node, "nn.avg_pool2d")) return false;
    bool is_padded = arg_int(&node->call, "ceil_mode");
    int64_t widths[4];
    for (int i = 0, count = arg_ints(&node->call, "padding", widths, COUNT_OF(widths)); i < count; i++)
        is_padded |= widths[i] != 0;
    return is_padded;
}

// Whether `rules.onnx.cpu_steps` has a call to write out.
static bool has_floats_without_kernel(const Function *function) {
    block_each(node, function->body) {
        if (node->kind != NODE_CALL || node->type->dtype.storage != SCALAR_FLOAT32) continue;
        if (node_is_any(node, (const char *[]){"erf", "nn.selu", "nn.softplus", NULL}) && !is_between_bytes(node))
            return true;
        if (is_padded_average(node) || (node_is(node, "image.resize2d") && arg_is(&node->call, "method", "cubic")))
            return true;
    }
    return false;
}

bool tidy_onnx_function(Loader *loader, Function *function, bool is_quantised) {
    Context *ctx = loader->ctx;
    if (!run_standard_rules(loader, "rules.onnx.layers", PHASE_ANY, function)) return false;
    if (is_quantised) {
        if (!run_standard_rules(loader, "rules.onnx.quantised", PHASE_QUANTISE, function) ||
            !run_standard_rules(loader, "rules.onnx.float_steps", PHASE_QUANTISE, function))
            return false;
        // The CPU has no kernel for a whole norm, attention or LSTM that the quantiser has left in floats.
        if (has_lstm(function) && !run_standard_rules(loader, "rules.missing_kernels", PHASE_ANY, function))
            return false;
        if (has_compound_layer(function) && !run_standard_rules(loader, "rules.export", PHASE_MODEL, function))
            return false;
        function_remove_dead_nodes(ctx, function);
        if (has_floats_without_kernel(function) &&
            !run_standard_rules(loader, "rules.onnx.cpu_steps", PHASE_ANY, function))
            return false;
        give_inputs_their_scales(function);
        function_remove_dead_nodes(ctx, function);
        function_finish(ctx, function, block_result(function->body));
    }
    join_lines(function);
    return true;
}
