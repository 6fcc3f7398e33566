// The language has every operator for every quantised type, with any scales. TFLite has kernels for only some, and a
// file that asks for another is refused when it is loaded, or even computed wrongly. Such a call is written in an equal
// form where there is one, and otherwise in floats between two conversions.
#include "formats/tflite/export/legalise.h"

#include "formats/kit/arithmetic.h"
#include "formats/kit/rules.h"
#include "formats/tflite/export/exporter.h"
#include "sema/ir/transform.h"
#include "sema/ops/quantised/kernels.h"

enum { INT8 = 1 << SCALAR_INT8, UINT8 = 1 << SCALAR_UINT8, INT16 = 1 << SCALAR_INT16 };

// The storages for which the exporter can write an operator, but TensorFlow 2.19 has no kernel. The tests of the
// export run each operator with each storage there.
static const struct {
    const char *op;
    unsigned storages;
} missing_kernels[] = {
    {.op = "abs", .storages = UINT8},
    {.op = "argmax", .storages = INT16},
    {.op = "argmin", .storages = INT16},
    {.op = "divide", .storages = INT8 | INT16},
    {.op = "exp", .storages = UINT8},
    {.op = "log", .storages = UINT8},
    {.op = "negative", .storages = INT8 | UINT8 | INT16},
    {.op = "nn.elu", .storages = UINT8 | INT16},
    {.op = "nn.gelu", .storages = INT16},
    {.op = "nn.gelu_tanh", .storages = INT16},
    {.op = "nn.hard_swish", .storages = INT16},
    {.op = "nn.prelu", .storages = INT16},
    {.op = "rsqrt", .storages = UINT8},
    {.op = "sqrt", .storages = INT8 | UINT8 | INT16},
    {.op = "squared_difference", .storages = UINT8 | INT16},
    {.op = "sum", .storages = INT16},
    {.op = "tile", .storages = INT16},
};

static DType operand_dtype(const Node *node) {
    return node_operand(node, 0)->type->dtype;
}

static bool is_refused(Context *ctx, const Node *node) {
    return export_refusal(ctx, node) != NULL;
}

// Beside the weights and bias of a layer, and a softmax from int8 to int16, all the quantised tensors of one kernel
// have one storage. Several kernels do not check that, and write one width into a tensor of another.
static bool mixes_storages(const Node *node) {
    if (param_index(node->call.signature, "bias") >= 0 || node_is(node, "matmul")) return false;
    Scalar storage = operand_dtype(node).storage;
    if (node_is(node, "nn.softmax") && storage == SCALAR_INT8 && node->type->dtype.storage == SCALAR_INT16)
        return false;
    bool mixes = node->type->dtype.quant && node->type->dtype.storage != storage;
    for (int i = 1; i < node->operand_count; i++) {
        const Type *type = node_operand(node, i)->type;
        mixes |= type->kind == TYPE_TENSOR && type->dtype.quant && type->dtype.storage != storage;
    }
    return mixes;
}

// TFLite's ADD and SUB multiply the result's scale by 2^20 in float32, and end the process if that overflows. Another
// tool's quantiser gives such a scale to a sum with a mask of the least float.
static bool overflows_scale(const Node *node) {
    return (node_is(node, "add") || node_is(node, "subtract")) && node->type->dtype.quant &&
           dtype_scale(node->type->dtype, 0) > 0x1p100;
}

static bool lacks_kernel(Context *ctx, const Node *node) {
    if (mixes_storages(node) || overflows_scale(node)) return true;
    for (size_t i = 0; i < COUNT_OF(missing_kernels); i++)
        if (node_is(node, missing_kernels[i].op) && missing_kernels[i].storages >> operand_dtype(node).storage & 1)
            return true;
    return is_refused(ctx, node);
}

// Builds the call again, with another first operand and result type.
static Node *rebuilt(Builder *builder, const Node *node, Node *operand, DType result) {
    Arena *arena = builder->ctx->arena;
    Call call = node->call;
    call.args = COPY_ARRAY(arena, Value, call.args, call.signature->count);
    call.args[0] = value_node(operand);
    call.args[param_index(call.signature, "out_dtype")] = value_dtype(arena, result);
    return operand ? build_call(builder, &call, builder->span, NULL) : NULL;
}

static Value dequantised(void *builder, Node *node) {
    return value_node(node->type->dtype.quant ? converted(builder, node, PLAIN(SCALAR_FLOAT32)) : node);
}

// A bias counts in the product of the scales of the data and of the weights.
static Node *real_bias(Builder *builder, const Node *layer) {
    Node *bias = arg_node(&layer->call, "bias");
    DType data = operand_dtype(layer), weights = node_operand(layer, 1)->type->dtype;
    Shape shape = node_shape(bias);
    Tensor *units = tensor_new(builder->ctx->arena, PLAIN(SCALAR_FLOAT32), &shape);
    for (int64_t i = 0; i < tensor_count(units); i++)
        tensor_set(units, i, (double)dtype_scale(data, 0) * dtype_scale(weights, i % weights.quant->count));
    return binary_call(builder, "multiply", converted(builder, bias, units->dtype), build_constant(builder, units));
}

static Node *in_floats(Builder *builder, const Node *node) {
    Arena *arena = builder->ctx->arena;
    Call call = node->call;
    call.args = NEW_ARRAY(arena, Value, call.signature->count);
    for (int i = 0; i < call.signature->count; i++) {
        const char *param = call.signature->params[i].name;
        Value given = node->call.args[i];
        if (str_equal(param, "bias") && given.kind == VALUE_NODE) call.args[i] = value_node(real_bias(builder, node));
        else if (str_equal(param, "out_dtype") && node->type->dtype.quant) call.args[i] = NONE_VALUE;
        else call.args[i] = value_map_nodes(arena, given, dequantised, builder);
        if (value_holds(call.args[i], VALUE_ERROR)) return NULL;
    }
    return converted(builder, build_call(builder, &call, builder->span, NULL), node->type->dtype);
}

// The one type in which TFLite gives a sigmoid, which lies from 0 to 1, or a tanh, which lies from -1 to 1.
static DType fixed_result_type(Arena *arena, const Node *node) {
    Scalar storage = operand_dtype(node).storage;
    if (storage == SCALAR_INT16) return dtype_quantised(arena, storage, 0x1p-15, 0);
    int32_t least = (int32_t)scalar_min(storage);
    return node_is(node, "sigmoid") ? dtype_quantised(arena, storage, 0x1p-8, least)
                                    : dtype_quantised(arena, storage, 0x1p-7, least + 128);
}

static Node *with_fixed_result(Builder *builder, Node *node) {
    DType fixed = fixed_result_type(builder->ctx->arena, node), wanted = node->type->dtype;
    if (dtype_equal(fixed, wanted)) return node;
    if (dtype_scale(wanted, 0) < dtype_scale(fixed, 0)) return in_floats(builder, node);
    return converted(builder, rebuilt(builder, node, node_operand(node, 0), fixed), wanted);
}

// A constant that is `steps` from its zero point. That lies at one end of an 8-bit type, so any difference of two
// zero points fits.
static Node *quantised_number(Builder *builder, Scalar storage, double scale, int64_t steps) {
    Arena *arena = builder->ctx->arena;
    int64_t zero_point = storage == SCALAR_INT16 ? 0 : steps < 0 ? scalar_max(storage) : scalar_min(storage);
    Tensor *number = tensor_new(arena, dtype_quantised(arena, storage, scale, (int32_t)zero_point), &(Shape){0});
    tensor_set_int(number, 0, zero_point + steps);
    return build_constant(builder, number);
}

static bool changes_scale(const Node *bitcast) {
    DType from = operand_dtype(bitcast), to = bitcast->type->dtype;
    return to.quant && from.storage == to.storage && storage_has_kernels(to.storage) && !dtype_per_channel(from) &&
           !dtype_per_channel(to) && !dtype_equal(from, to);
}

// Vela stops at a RESHAPE whose scale changes. So the same integers are had by multiplying by the ratio of the scales,
// and adding the difference of the zero points.
static Node *bitcast_by_arithmetic(Builder *builder, const Node *bitcast) {
    // With this many steps in the constant, the product's multiplier is a power of two below 1.
    enum { STEPS = 64 };
    Arena *arena = builder->ctx->arena;
    Node *x = node_operand(bitcast, 0);
    DType from = x->type->dtype, to = bitcast->type->dtype;
    double scale = dtype_scale(to, 0), ratio = scale / dtype_scale(from, 0);
    int64_t offset = dtype_zero_point(from, 0) - dtype_zero_point(to, 0);
    if (ratio != 1)
        x = BUILD(builder, "multiply", OPERAND(x), OPERAND(quantised_number(builder, to.storage, ratio / STEPS, STEPS)),
                  KEYWORD("out_dtype",
                          value_dtype(arena, dtype_quantised(arena, to.storage, scale, dtype_zero_point(from, 0)))));
    if (offset == 0) return x;
    return BUILD(builder, "add", OPERAND(x), OPERAND(quantised_number(builder, to.storage, scale, offset)),
                 KEYWORD("out_dtype", value_dtype(arena, to)));
}

// Gives the node itself if it can stay.
static Node *legal_form(Builder *builder, Node *node) {
    Node *x = node_operand(node, 0);
    DType result = node->type->dtype;
    if (node_is(node, "bitcast")) return changes_scale(node) ? bitcast_by_arithmetic(builder, node) : node;
    // TensorFlow's QUANTIZE does not widen.
    if (node_is(node, "astype") && result.quant && scalar_bits(result.storage) > scalar_bits(x->type->dtype.storage))
        return converted(builder, converted(builder, x, PLAIN(SCALAR_FLOAT32)), result);
    if (node_is(node, "sigmoid") || node_is(node, "tanh")) return with_fixed_result(builder, node);
    if (node_is(node, "square") && result.storage == x->type->dtype.storage)
        return BUILD(builder, "multiply", OPERAND(x), OPERAND(x), KEYWORD("out_dtype", arg(&node->call, "out_dtype")));
    // TFLite Micro's RELU6 ignores the scale of its result.
    if (node_is(node, "clip") && !dtype_equal(x->type->dtype, result) && !mixes_storages(node))
        return rebuilt(builder, node, converted(builder, x, result), result);
    // These work on the stored integers, which floats would not have.
    bool is_literal = node_is_any(node, (const char *[]){"astype", "lookup", "rescale", "tflite.operator", NULL}) ||
                      (!result.quant && param_index(node->call.signature, "out_dtype") >= 0 &&
                       !node_is(node, "argmax") && !node_is(node, "argmin"));
    return !is_literal && lacks_kernel(builder->ctx, node) ? in_floats(builder, node) : node;
}

// Whether rules have anything to gain. A graph that came from TFLite goes back as it came.
static bool needs_rules(Context *ctx, const Function *function) {
    block_each(node, function->body) {
        if (node->kind != NODE_CALL || node_is(node, "tflite.operator") || node_is(node, "nn.lstm")) continue;
        const char *layout = arg_given(&node->call, "layout") ? "layout" : "data_layout";
        if ((arg_given(&node->call, layout) && !arg_is(&node->call, layout, "NHWC")) || is_refused(ctx, node))
            return true;
    }
    return false;
}

static bool has_refused_call(Context *ctx, const Function *function) {
    block_each(node, function->body)
        if (node->kind == NODE_CALL && !node_is(node, "tflite.operator") && is_refused(ctx, node)) return true;
    return false;
}

bool legalise_for_tflite(Loader *loader, Function *function) {
    Context *ctx = loader->ctx;
    if (needs_rules(ctx, function) && (!run_standard_rules(loader, "rules.export", PHASE_QUANTISE, function) ||
                                       !run_standard_rules(loader, "rules.export", PHASE_ANY, function)))
        return false;
    block_each(node, function->body) {
        if (node->kind != NODE_CALL || node->operand_count == 0 || node->type->kind != TYPE_TENSOR ||
            node_operand(node, 0)->type->kind != TYPE_TENSOR || !operand_dtype(node).quant)
            continue;
        Builder builder = builder_before(ctx, node);
        builder.fold = true;
        Node *legal = legal_form(&builder, node);
        if (!legal) return false;
        if (legal == node) continue;
        if (legal->kind == NODE_CALL) legal->name = node->name;
        node_replace_uses(node, legal);
    }
    function_remove_dead_nodes(ctx, function);
    return !has_refused_call(ctx, function) || run_standard_rules(loader, "rules.missing_kernels", PHASE_ANY, function);
}
