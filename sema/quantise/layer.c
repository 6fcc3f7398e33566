// Layers with weights: what scales and shifts their channels is folded in, and then weights and bias are rounded.
#include <float.h>
#include <math.h>

#include "sema/ops/elements.h"
#include "sema/ops/layers/convolution.h"
#include "sema/ops/movement/selection.h"
#include "sema/ops/quantised/fixed_point.h"
#include "sema/quantise/quantiser.h"

// Each channel of the result is gain * (the sums) + bias.
typedef struct WeightedLayer {
    const Tensor *weights;
    int weight_axis, result_axis; // those that have the channels
    int64_t channels;
    double *gains, *biases;
} WeightedLayer;

static WeightedLayer new_layer(Arena *arena, const Tensor *weights, int weight_axis, int result_axis) {
    int64_t channels = weights->shape.dims[weight_axis];
    WeightedLayer layer = {weights,
                           weight_axis,
                           result_axis,
                           channels,
                           NEW_ARRAY(arena, double, channels),
                           NEW_ARRAY(arena, double, channels)};
    for (int64_t c = 0; c < channels; c++) layer.gains[c] = 1;
    return layer;
}

// The axis that has a letter of the working order; -1 if the layout has blocks.
static int axis_at(const Call *call, const char *param, const char *letters, int place) {
    Layout layout = arg_layout(call, param, letters);
    int axis = 0;
    while (layout.logical[axis] != place) axis++;
    return layout.rank == layout.logical_rank ? axis : -1;
}

static bool find_layer(Arena *arena, const Node *node, WeightedLayer *layer) {
    const Call *call = &node->call;
    bool is_matmul = node_is(node, "matmul");
    if ((!is_matmul && call->op->run != run_convolution) || !is_float_tensor(node) ||
        !is_float_tensor(node_operand(node, 0)))
        return false;
    const Tensor *weights = node_constant(node_operand(node, 1));
    if (!weights || tensor_count(weights) == 0 || (is_matmul && weights->shape.rank != 2)) return false;
    if (is_matmul) {
        Selection rows = select_all(arena, &weights->shape);
        select_permuted(&rows, (int[]){1, 0});
        *layer = new_layer(arena, selected(arena, &rows, weights), 0, node->type->rank - 1);
        return true;
    }
    const ConvolutionKind *kind = call->op->variant;
    int weight_axis = axis_at(call, "kernel_layout", kernel_letters(kind->spatial), 0);
    int result_axis = axis_at(call, "out_layout", data_letters(kind->spatial), kind->spatial + 1);
    if (weight_axis < 0 || result_axis < 0 || (kind->is_transposed && arg_int(call, "groups") > 1)) return false;
    *layer = new_layer(arena, weights, weight_axis, result_axis);
    return true;
}

// Takes in the only user of `last`, if that adds, subtracts or multiplies by a finite constant for each channel.
static bool absorb(WeightedLayer *layer, const Node *last) {
    const Node *user = only_user(last);
    bool multiplies = user && node_is(user, "multiply"), subtracts = user && node_is(user, "subtract");
    if (!user || !(multiplies || subtracts || node_is(user, "add")) || !type_equal(user->type, last->type))
        return false;
    bool is_first = node_operand(user, 0) == last;
    const Tensor *constant = node_constant(node_operand(user, is_first));
    if (!constant) return false;
    int axis = layer->result_axis - (last->type->rank - constant->shape.rank);
    int64_t count = tensor_count(constant);
    if (count != 1 && (axis < 0 || constant->shape.dims[axis] != count)) return false;
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(tensor_get(constant, i))) return false;
    for (int64_t c = 0; c < layer->channels; c++) {
        double value = tensor_get(constant, c % count), gain = multiplies ? value : subtracts && !is_first ? -1 : 1;
        layer->gains[c] *= gain;
        layer->biases[c] = layer->biases[c] * gain + (multiplies ? 0 : subtracts && is_first ? -value : value);
    }
    return true;
}

static Scalar bias_storage(DType x) {
    return x.storage == SCALAR_INT16 ? SCALAR_INT64 : SCALAR_INT32;
}

// Symmetric, from -127 to 127. A scale is kept large enough for the bias to leave room in the accumulator.
static Tensor *quantised_weights(Arena *arena, const WeightedLayer *layer, DType x, bool per_channel) {
    const Shape *shape = &layer->weights->shape;
    int count = per_channel ? (int)layer->channels : 1;
    int64_t stride = shape_product(shape, layer->weight_axis + 1, shape->rank), elements = shape_count(shape);
    double *values = tensor_reals(arena, layer->weights), largest_bias = x.storage == SCALAR_INT16 ? 0x1p37 : 0x1p29;
    float *scales = NEW_ARRAY(arena, float, count), widest = 0;
    for (int64_t i = 0; i < elements; i++) {
        int64_t c = i / stride % layer->channels;
        values[i] *= layer->gains[c];
        double needed = MAX(fabs(values[i]) / INT8_MAX, fabs(layer->biases[c]) / (dtype_scale(x, 0) * largest_bias));
        scales[c % count] = MAX(scales[c % count], (float)needed);
        widest = MAX(widest, scales[c % count]);
    }
    for (int c = 0; c < count; c++)
        if (scales[c] < FLT_MIN) scales[c] = widest < FLT_MIN ? 1 : widest;
    Quant quant = {count, count > 1 ? layer->weight_axis : PER_TENSOR, scales, NEW_ARRAY(arena, int32_t, count)};
    Tensor *weights = tensor_new(arena, (DType){SCALAR_INT8, COPY_ARRAY(arena, Quant, &quant, 1)}, shape);
    for (int64_t i = 0; i < elements; i++)
        tensor_set_int(weights, i,
                       clamp(whole_steps(round(values[i] / scales[i / stride % count])), -INT8_MAX, INT8_MAX));
    return weights;
}

static Tensor *quantised_bias(Arena *arena, const WeightedLayer *layer, DType x, DType weights) {
    Tensor *bias = tensor_new(arena, PLAIN(bias_storage(x)), &(Shape){1, {layer->channels}});
    for (int64_t c = 0; c < layer->channels; c++)
        tensor_set_int(bias, c,
                       whole_steps(round(layer->biases[c] / ((double)dtype_scale(x, 0) * dtype_scale(weights, c)))));
    return bias;
}

bool translate_layer(Quantiser *quantiser, const Node *node) {
    Arena *arena = quantiser->ctx->arena;
    Builder *builder = &quantiser->builder;
    WeightedLayer layer;
    if (!find_layer(arena, node, &layer)) return false;
    const Node *last = node;
    for (; absorb(&layer, last); last = only_user(last)) fact_of(quantiser, last)->is_absorbed = true;

    Node *x = quantised_image(quantiser, node_operand(node, 0));
    Node *weights = build_constant(builder, quantised_weights(arena, &layer, x->type->dtype, true));
    Node *bias = build_constant(builder, quantised_bias(arena, &layer, x->type->dtype, weights->type->dtype));
    const Op *op = node_is(node, "matmul") ? op_find(quantiser->ctx, "linear") : node->call.op;
    Value args[MAX_OP_PARAMS];
    memcpy(args, node->call.args, (size_t)node->call.signature->count * sizeof *args);
    Call call = {op, op_signature(quantiser->ctx, op), args};
    args[0] = value_node(x), args[1] = value_node(weights);
    args[param_index(call.signature, "bias")] = value_node(bias);
    args[param_index(call.signature, "out_dtype")] = value_dtype(arena, dtype_for(quantiser, last));
    return (fact_of(quantiser, last)->image = build_call(builder, &call, node->span, NULL)) != NULL;
}

// The weights of the four gates, with one scale each. Fills `biases` too, unless that is NULL.
static Value gate_weights(Quantiser *quantiser, const Call *call, const char *param, DType x, Value *biases) {
    Arena *arena = quantiser->ctx->arena;
    Value gates = value_tuple(arena, NULL, 4);
    for (int gate = 0; gate < 4; gate++) {
        WeightedLayer layer = new_layer(arena, node_constant(arg_list(call, param).items[gate].node), 0, 0);
        if (biases) layer.biases = tensor_reals(arena, node_constant(arg_list(call, "biases").items[gate].node));
        const Tensor *weights = quantised_weights(arena, &layer, x, false);
        gates.list->items[gate] = value_node(build_constant(&quantiser->builder, weights));
        if (biases)
            biases[gate] =
                value_node(build_constant(&quantiser->builder, quantised_bias(arena, &layer, x, weights->dtype)));
    }
    return gates;
}

// Only the last step's cell state can be seen, so its type has room for twice that, or for the clip: a power of two.
static DType cell_dtype(const Quantiser *quantiser, const Node *lstm) {
    double largest = 4, clip = arg_float(&lstm->call, "cell_clip");
    use_each(use, lstm)
        if (node_is(use->user, "tuple_get") && arg_int(&use->user->call, "index") == 2) {
            RealRange range = fact_of(quantiser, use->user)->range;
            largest = fmax(largest, fmax(-range.low, range.high));
        }
    int bits = (int)ceil(log2(clip > 0 ? fmin(clip, 2 * largest) : 2 * largest));
    return dtype_quantised(quantiser->ctx->arena, SCALAR_INT16, ldexp(1, (int)clamp(bits, 0, 15) - 15), 0);
}

bool translate_lstm(Quantiser *quantiser, const Node *node) {
    if (!node_is(node, "nn.lstm")) return false;
    for (int i = 3; i < node->operand_count; i++)
        if (!node_constant(node_operand(node, i))) return false;
    const Call *call = &node->call;
    RealRange outputs = {0, 0};
    use_each(use, node)
        if (node_is(use->user, "tuple_get") && arg_int(&use->user->call, "index") == 0)
            outputs = fact_of(quantiser, use->user)->range;
    DType hidden = dtype_spanning(quantiser, outputs.low < outputs.high ? outputs : (RealRange){-1, 1});
    Node *x = quantised_image(quantiser, arg_node(call, "data"));
    Value biases = value_tuple(quantiser->ctx->arena, NULL, 4);
    Value weights = gate_weights(quantiser, call, "weights", x->type->dtype, biases.list->items);
    Node *lstm = BUILD(&quantiser->builder, "nn.lstm", OPERAND(x),
                       OPERAND(image_as(quantiser, arg_node(call, "hidden"), hidden)),
                       OPERAND(image_as(quantiser, arg_node(call, "cell"), cell_dtype(quantiser, node))),
                       {.value = weights}, {.value = gate_weights(quantiser, call, "recurrent", hidden, NULL)},
                       {.value = biases}, KEYWORD("cell_clip", arg(call, "cell_clip")));
    return (fact_of(quantiser, node)->image = lstm) != NULL;
}
