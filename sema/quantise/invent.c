// Stands in for weights that do not exist yet, with values that keep a network's activations near 1.
#include "sema/ops/layers/convolution.h"
#include "sema/ops/quantised/fixed_point.h"
#include "sema/quantise/quantise.h"
#include "support/random.h"

typedef struct Spread {
    double mean, deviation;
} Spread;

// How many elements of `weights` meet in one sum of `user`; 0 if it is no such layer.
static int64_t fan_in(Context *ctx, const Node *user, const Node *weights) {
    bool is_convolution = user->call.op->run == run_convolution;
    if (!(is_convolution || node_is(user, "matmul") || node_is(user, "linear")) || node_operand(user, 1) != weights ||
        !type_is_static(weights->type))
        return 0;
    Shape shape = type_to_shape(weights->type);
    if (!is_convolution) return shape.dims[node_is(user, "linear") ? shape.rank - 1 : MAX(shape.rank - 2, 0)];
    Layout layout = arg_layout(&user->call, "kernel_layout",
                               kernel_letters(((const ConvolutionKind *)user->call.op->variant)->spatial));
    Dim dims[MAX_LAYOUT_AXES];
    layout_dims(ctx, &layout, weights->type, dims);
    return shape_count(&shape) / MAX(dims[0].value, 1);
}

// By what the weight is used for, seen through the operators that only rearrange it.
static Spread spread_for(Context *ctx, const Node *node) {
    while (node->uses && (node_is(node->uses->user, "permute_dims") || node_is(node->uses->user, "reshape")))
        node = node->uses->user;
    const Node *user = node->uses ? node->uses->user : NULL;
    if (!user || user->kind != NODE_CALL) return (Spread){0, 1};
    int64_t terms = fan_in(ctx, user, node);
    if (terms > 0) return (Spread){0, sqrt(2.0 / (double)terms)};
    bool is_gain = node_is(user, "multiply") || node_is(user, "divide") || node_is(user, "sqrt") ||
                   node_is(user, "rsqrt") || arg_node(LENIENT(&user->call), "gamma") == node ||
                   arg_node(LENIENT(&user->call), "moving_var") == node || node_is(user, "nn.rms_norm");
    // A small positive mean suits a bias, and keeps the variance in a batch norm that is written out from going
    // negative.
    return is_gain ? (Spread){1, 0.1} : (Spread){0.1, 0.02};
}

static const Tensor *invented(Context *ctx, const Node *node, Random *random) {
    const Tensor *declared = node->constant.tensor;
    Tensor *tensor = tensor_new(ctx->arena, declared->dtype, &declared->shape);
    Scalar storage = tensor->dtype.storage;
    Spread spread = spread_for(ctx, node);
    bool is_bias =
        node->uses && node->uses->user->kind == NODE_CALL && arg_node(LENIENT(&node->uses->user->call), "bias") == node;
    // Trained weights that fill their type reach about 3.3 deviations. Other integers may be indices, and stay zero.
    if (tensor->dtype.quant)
        spread = (Spread){dtype_zero_point(tensor->dtype, 0), ldexp(1, scalar_bits(storage) - 1) / 3.3};
    else if (!scalar_is_float(storage)) spread = (Spread){0, is_bias ? 1000 : 0};
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        double value = spread.mean + spread.deviation * random_normal(random);
        if (scalar_is_float(storage)) tensor_set(tensor, i, value);
        else tensor_set_int(tensor, i, saturate(llround(value), storage));
    }
    return tensor;
}

bool function_invent_weights(Context *ctx, Function *function) {
    Nodes nodes = function_number(ctx->arena, function);
    vec_each(item, &nodes) {
        Node *node = *item;
        if (node->kind != NODE_CONSTANT || node_constant(node)) continue;
        const Tensor *declared = node->constant.tensor;
        if (!declared || !shape_fits(&declared->shape, declared->dtype.storage)) {
            error_at(ctx, node->span, "no values can be made up for this weight, as its shape is %s",
                     declared ? "too large" : "unknown");
            if (!declared) add_help(ctx, "declare it with `W.tensor(key, shape, dtype)`");
            return false;
        }
        // Seeded by its key, so that a weight is the same wherever it is used, and whatever changes around it.
        const char *key = node->constant.weight && node->constant.weight->key ? node->constant.weight->key : "";
        node->constant.tensor = invented(ctx, node, &(Random){hash_bytes(0, key, strlen(key))});
    }
    return true;
}
