// Builds the layers that have weights.
#include <float.h>

#include "sema/ops/elements.h"
#include "sema/ops/quantised/fixed_point.h"
#include "sema/quantise/build/translate.h"

// A bias is in units of the product of the input's scale and the weights'.
static const Tensor *bias_steps(Arena *arena, const double *biases, int64_t channels, DType x, DType weights) {
    Scalar storage = x.storage == SCALAR_INT16 ? SCALAR_INT64 : SCALAR_INT32;
    Tensor *bias = tensor_new(arena, PLAIN(storage), &(Shape){.rank = 1, .dims = {channels}});
    for (int64_t c = 0; c < channels; c++) {
        double unit = (double)dtype_scale(x, 0) * dtype_scale(weights, c);
        tensor_set_int(bias, c, saturate(whole_steps(round(biases[c] / unit)), storage));
    }
    return bias;
}

const Tensor *quantised_biases(Arena *arena, const RoundedLayer *rounded, DType x) {
    return bias_steps(arena, rounded->biases, rounded->layer.channels, x, rounded->weights->dtype);
}

// The largest result that any input could give, in size.
static double largest_result(const RoundedLayer *rounded, DType x) {
    int64_t length = tensor_count(rounded->weights) / rounded->layer.channels;
    double largest = 0;
    for (int64_t c = 0; c < rounded->layer.channels; c++)
        largest =
            fmax(largest, fabs(rounded->biases[c]) + largest_real(x) * largest_real(PLAIN(SCALAR_INT8)) *
                                                         dtype_scale(rounded->weights->dtype, c) * (double)length);
    return largest;
}

Node *translate_layer(ImageBuilder *translator, const Node *sum) {
    const RoundedLayer *rounded =
        node_is(sum, "add") ? fact_of(translator->quantiser, node_operand(sum, 0))->rounded : NULL;
    if (!rounded) return NULL;
    Context *ctx = translator->ctx;
    const Node *product = rounded->layer.product;
    translator->builder.span = product->span;
    Node *x = image_at_width(translator, node_operand(product, 0), operand_storage(translator, product));
    DType x_dtype = x->type->dtype;

    const Op *op = node_is(product, "matmul") ? op_find(ctx, "linear") : product->call.op;
    Value args[MAX_OP_PARAMS];
    memcpy(args, product->call.args, (size_t)product->call.signature->count * sizeof *args);
    Call call = {.op = op, .signature = op_signature(ctx, op), .args = args};
    args[0] = value_node(x);
    args[1] = value_node(build_constant(&translator->builder, rounded->weights));
    args[param_index(call.signature, "bias")] =
        value_node(build_constant(&translator->builder, quantised_biases(ctx->arena, rounded, x_dtype)));
    args[param_index(call.signature, "out_dtype")] =
        value_dtype(ctx->arena, result_dtype(translator, sum, x_dtype.storage, largest_result(rounded, x_dtype)));
    return build_call(&translator->builder, &call, product->span, NULL);
}

// One gate's weights have one scale, which is kept large enough for the bias to leave room in the accumulator.
static const Tensor *gate_weights(Arena *arena, const Tensor *real, const Tensor *bias, DType x) {
    RealRange range = constant_range(real), biases = bias ? constant_range(bias) : (RealRange){0};
    double largest_bias_steps = x.storage == SCALAR_INT16 ? 0x1p37 : 0x1p29;
    double scale = fmax(fmax(-range.low, range.high) / INT8_MAX,
                        fmax(-biases.low, biases.high) / (dtype_scale(x, 0) * largest_bias_steps));
    Tensor *weights =
        tensor_new(arena, dtype_quantised(arena, SCALAR_INT8, scale < FLT_MIN ? 1 : scale, 0), &real->shape);
    for (int64_t i = 0, count = tensor_count(real); i < count; i++)
        tensor_set_int(
            weights, i,
            clamp(whole_steps(round(tensor_get(real, i) / dtype_scale(weights->dtype, 0))), -INT8_MAX, INT8_MAX));
    return weights;
}

// The weights of the four gates. Fills `biases` too, unless that is NULL.
static Value build_gates(ImageBuilder *translator, const Call *call, const char *param, DType x, Value *biases) {
    Arena *arena = translator->ctx->arena;
    Value gates = value_tuple(arena, NULL, 4);
    for (int gate = 0; gate < 4; gate++) {
        const Tensor *bias = biases ? node_constant(arg_list(call, "biases").items[gate].node) : NULL;
        const Tensor *weights = gate_weights(arena, node_constant(arg_list(call, param).items[gate].node), bias, x);
        gates.list->items[gate] = value_node(build_constant(&translator->builder, weights));
        if (!bias) continue;
        const double *reals = tensor_reals(translator->scratch, bias);
        const Tensor *steps = bias_steps(arena, reals, tensor_count(bias), x, weights->dtype);
        biases[gate] = value_node(build_constant(&translator->builder, steps));
    }
    return gates;
}

// The range of one of an LSTM's results; empty if nothing reads it.
static RealRange field_range(Quantiser *quantiser, const Node *lstm, int index) {
    use_each(use, lstm)
        if (node_is(use->user, "tuple_get") && arg_int(&use->user->call, "index") == index)
            return fact_of(quantiser, use->user)->range;
    return (RealRange){0};
}

// Only the last step's cell state can be seen, so its type has room for twice that, or for the clip: a power of two.
// A few units may grow without end, far beyond where their tanh changes. Those saturate, so that the others keep steps
// as fine as an int8 result's.
static DType cell_dtype(Quantiser *quantiser, const Node *lstm) {
    enum { MOST_WHOLE_BITS = 8 };
    RealRange last = field_range(quantiser, lstm, 2);
    double largest = 2 * fmax(4, fmax(-last.low, last.high)), clip = arg_float(&lstm->call, "cell_clip");
    int bits = (int)ceil(log2(clip > 0 ? fmin(clip, largest) : largest));
    return dtype_quantised(quantiser->ctx->arena, SCALAR_INT16, ldexp(1, (int)clamp(bits, 0, MOST_WHOLE_BITS) - 15), 0);
}

Node *translate_lstm(ImageBuilder *translator, const Node *node) {
    if (!node_is(node, "nn.lstm") || !is_float_tensor(node_operand(node, 0))) return NULL;
    for (int i = 3; i < node->operand_count; i++)
        if (!node_constant(node_operand(node, i))) return NULL;
    Arena *arena = translator->ctx->arena;
    const Call *call = &node->call;
    Scalar storage = operand_storage(translator, node);
    RealRange outputs = field_range(translator->quantiser, node, 0);
    DType hidden =
        dtype_spanning(arena, outputs.low < outputs.high ? outputs : (RealRange){.low = -1, .high = 1}, storage);
    Node *x = image_at_width(translator, arg_node(call, "data"), storage);
    Value biases = value_tuple(arena, NULL, 4);
    Value weights = build_gates(translator, call, "weights", x->type->dtype, biases.list->items);
    Node *first_hidden = image_as(translator, arg_node(call, "hidden"), hidden);
    Node *first_cell = image_as(translator, arg_node(call, "cell"), cell_dtype(translator->quantiser, node));
    return BUILD(&translator->builder, "nn.lstm", OPERAND(x), OPERAND(first_hidden), OPERAND(first_cell),
                 {.value = weights}, {.value = build_gates(translator, call, "recurrent", hidden, NULL)},
                 {.value = biases}, KEYWORD("cell_clip", arg(call, "cell_clip")));
}
