#include "formats/tflite/fusion.h"

#include <math.h>

#include "formats/tflite/builtins.h"

bool clip_limits(const Node *node, double *low, double *high) {
    *low = 0;
    *high = INFINITY;
    if (node_is(node, "nn.relu")) return true;
    if (!node_is(node, "clip")) return false;
    Value min = arg(&node->call, "min"), max = arg(&node->call, "max");
    if (!value_is_number(min) || !value_is_number(max)) return false;
    *low = value_to_double(min);
    *high = value_to_double(max);
    return true;
}

// A product with one plain constant matrix is a FULLY_CONNECTED. Any other is a BATCH_MATMUL, which fuses nothing.
static bool is_fully_connected(const Node *node) {
    if (!node_is(node, "matmul")) return false;
    const Tensor *matrix = node_constant(node_operand(node, 1));
    return matrix && !matrix->dtype.quant && matrix->shape.rank == 2;
}

// Whether the call is one that TFLite runs as an operator with a bias, and has its channels last.
static bool is_layer_with_bias(const Node *node) {
    if (is_fully_connected(node)) return true;
    bool is_convolution = node_is(node, "nn.conv2d") || node_is(node, "nn.conv2d_transpose");
    return is_convolution && arg_is(&node->call, "out_layout", "NHWC");
}

static bool adds_float_bias(const Node *add) {
    const Node *layer = node_operand(add, 0), *bias = node_operand(add, 1);
    const Type *sums = layer->type;
    return is_layer_with_bias(layer) && sums->dtype.storage == SCALAR_FLOAT32 && node_constant(bias) &&
           bias->type->rank == 1 && sums->rank > 0 && dim_equal(bias->type->dims[0], sums->dims[sums->rank - 1]);
}

bool tflite_fuses_with_producer(const Node *node) {
    // These become the builtins that have the option `fused_activation_function`.
    static const char *const producers[] = {
        "add",           "divide",   "linear", "multiply", "nn.avg_pool2d", "nn.conv2d", "nn.conv2d_transpose",
        "nn.max_pool2d", "subtract", NULL};
    if (node->kind != NODE_CALL || node->operand_count == 0) return false;
    const Node *producer = node_operand(node, 0);
    bool can_fuse = node_is_any(producer, producers) || is_fully_connected(producer);
    if (!can_fuse || node_use_count(producer) != 1 || !type_equal(producer->type, node->type)) return false;
    if (node_is(node, "add")) return adds_float_bias(node);
    double low, high;
    const ClipBuiltin *clip = clip_limits(node, &low, &high) ? clip_between(low, high) : NULL;
    return clip && clip->can_fuse;
}

const Node *tflite_overwritten_value(const Node *node) {
    if (tflite_fuses_with_producer(node)) return node_operand(node, 0);
    if (!node_is(node, "tuple_get") || !node_is(node_operand(node, 0), "nn.lstm")) return NULL;
    int64_t field = arg_int(&node->call, "index");
    const Node *state = arg_node(&node_operand(node, 0)->call, field == 1 ? "hidden" : "cell");
    return field > 0 && state->kind == NODE_PARAM ? state : NULL;
}
