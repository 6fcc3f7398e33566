// QuantizeLinear and DequantizeLinear, and the operators that stand for a float one between the two.
//
// ONNX keeps scales beside plain integers, and defines each quantised layer in floats. Here a fixed scale goes into the
// element type, and both conversions become `R.astype`. The rules of stdlib/rules/onnx.npus then make one quantised
// operator of each float one between them.
//
// The NPU and the kernels work on int8, and on int16 without a zero point. So the graph holds a uint8 tensor as the
// int8 one with the same real values, and any other 16-bit tensor as a symmetric one with twice the step. It gets the
// file's own type back only where something reads the stored integers.
#include <math.h>

#include "formats/onnx/importer.h"

// A scale and a zero point, each of one element, one for each index of an axis, or one for each block along it.
typedef struct OnnxScaling {
    Node *scale, *zero_point; // the second may be NULL
    int64_t axis;
    int64_t block; // 0 unless they are for blocks
} OnnxScaling;

static OnnxScaling scaling_at(const OnnxStep *step, int index, int64_t axis) {
    return (OnnxScaling){.scale = step_input(step, index), .zero_point = step_input(step, index + 1), .axis = axis};
}

// The quantised type that fixed scales stand for. It is plain if there is no such type.
static DType quantised_type(OnnxStep *step, const OnnxScaling *scaling, const Node *x, Scalar storage) {
    Arena *arena = step->ctx->arena;
    const Tensor *scales = node_constant(scaling->scale);
    const Tensor *zero_points = scaling->zero_point ? node_constant(scaling->zero_point) : NULL;
    if (!step->import->is_quantised || scaling->block || !scales || scales->dtype.storage != SCALAR_FLOAT32 ||
        (scaling->zero_point && !zero_points) || !scalar_is_int(storage) || scalar_bits(storage) > 32)
        return PLAIN(storage);
    int64_t count = tensor_count(scales), axis = scaling->axis + (scaling->axis < 0 ? x->type->rank : 0);
    bool fits_axis = axis >= 0 && axis < x->type->rank && node_length(x, (int)axis) == count && count > 0;
    int64_t zero_count = zero_points ? tensor_count(zero_points) : 1;
    if ((count != 1 && !fits_axis) || (zero_count != 1 && zero_count != count)) return PLAIN(storage);
    int32_t *zeros = NEW_ARRAY(arena, int32_t, count);
    for (int64_t i = 0; i < count; i++) {
        double scale = tensor_get(scales, i), zero = zero_points ? tensor_get(zero_points, i % zero_count) : 0;
        if (!isnormal((float)scale) || scale < 0 ||
            !(zero >= (double)scalar_min(storage) && zero <= (double)MIN(scalar_max(storage), INT32_MAX)))
            return PLAIN(storage);
        zeros[i] = (int32_t)zero;
    }
    Quant quant = {
        .count = (int)count, .axis = count == 1 ? PER_TENSOR : (int)axis, .scales = scales->data, .zero_points = zeros};
    return (DType){.storage = storage, .quant = COPY_ARRAY(arena, Quant, &quant, 1)};
}

// Whether the graph can hold an activation of that type.
static bool can_be_held(DType dtype) {
    return dtype.quant && !dtype_per_channel(dtype) && scalar_bits(dtype.storage) <= 16;
}

// The type in which the graph holds an activation.
static DType held_type(Arena *arena, DType dtype) {
    double scale = dtype_scale(dtype, 0);
    bool is_unsigned = !scalar_is_signed_int(dtype.storage);
    int32_t zero_point = dtype_zero_point(dtype, 0) - (is_unsigned ? 1 << (scalar_bits(dtype.storage) - 1) : 0);
    if (scalar_bits(dtype.storage) == 8) return dtype_quantised(arena, SCALAR_INT8, scale, zero_point);
    return dtype_quantised(arena, SCALAR_INT16, zero_point ? 2 * scale : scale, 0);
}

Node *real_values(Builder *builder, Node *node) {
    Builder unfolded = *builder;
    unfolded.fold = false;
    return converted(&unfolded, node, PLAIN(SCALAR_FLOAT32));
}

Node *in_file_type(Builder *builder, const OnnxValue *value, bool keeps_scale) {
    Node *node = value->node;
    DType dtype = value->file_dtype;
    if (!node->type->dtype.quant) return node;
    if (!dtype.quant) return real_values(builder, node);
    if (dtype.storage == SCALAR_UINT16)
        return BUILD(builder, "quantize", OPERAND(real_values(builder, node)),
                     OPERAND(build_scalar(builder, SCALAR_FLOAT32, dtype_scale(dtype, 0))),
                     OPERAND(build_scalar(builder, SCALAR_UINT16, dtype_zero_point(dtype, 0))),
                     KEYWORD("out_dtype", value_dtype(builder->ctx->arena, PLAIN(SCALAR_UINT16))));
    node = converted(builder, node, dtype);
    return keeps_scale ? node : with_dtype(builder, node, PLAIN(dtype.storage));
}

// ---- Scales that no type can have: computed ones, and those for blocks

// Gives each element its block's number.
static Node *spread_over_blocks(Builder *builder, Node *numbers, const Node *x, const OnnxScaling *scaling) {
    int64_t axis = scaling->axis;
    if (!check_axis(builder, &axis, x->type->rank) || !check_input_rank(builder, numbers, x->type->rank)) return NULL;
    Node *repeated = BUILD(builder, "repeat", OPERAND(numbers), POSITIONAL(value_int(scaling->block)),
                           KEYWORD("axis", value_int(axis)));
    return sliced_along(builder, repeated, (int)axis, 0, node_length(x, (int)axis));
}

static Node *plain_conversion(Builder *builder, const char *op, Node *x, const OnnxScaling *scaling, Scalar result) {
    bool goes_down = str_equal(op, "quantize");
    Node *scale = scaling->scale;
    Node *zero_point = scaling->zero_point ? scaling->zero_point
                                           : build_scalar(builder, goes_down ? result : x->type->dtype.storage, 0);
    Value dtype = value_dtype(builder->ctx->arena, PLAIN(result));
    if (!scaling->block) {
        bool has_axis = type_bytes(scale->type) > scalar_bytes(scale->type->dtype.storage);
        return BUILD(builder, op, OPERAND(x), OPERAND(scale), OPERAND(zero_point),
                     KEYWORD("axis", value_int(has_axis ? scaling->axis : -1)), KEYWORD("out_dtype", dtype));
    }
    DType real = PLAIN(goes_down ? x->type->dtype.storage : result);
    scale = spread_over_blocks(builder, converted(builder, scale, real), x, scaling);
    zero_point = converted(
        builder, scaling->zero_point ? spread_over_blocks(builder, zero_point, x, scaling) : zero_point, real);
    if (!goes_down)
        return binary_call(builder, "multiply",
                           binary_call(builder, "subtract", converted(builder, x, real), zero_point), scale);
    Node *steps =
        binary_call(builder, "add", unary_call(builder, "round", binary_call(builder, "divide", x, scale)), zero_point);
    return BUILD(builder, op, OPERAND(steps), OPERAND(number_like(builder, steps, 1)),
                 OPERAND(build_scalar(builder, result, 0)), KEYWORD("out_dtype", dtype));
}

// ---- The two conversions

// Weights of uint8 as those of int8 with the same real values.
static Node *as_signed(Builder *builder, Node *weights) {
    if (!weights || weights->type->dtype.storage != SCALAR_UINT8) return weights;
    Arena *arena = builder->ctx->arena;
    const Tensor *from = node_constant(weights);
    Quant *quant = COPY_ARRAY(arena, Quant, from->dtype.quant, 1);
    int32_t *zero_points = NEW_ARRAY(arena, int32_t, quant->count);
    for (int i = 0; i < quant->count; i++) zero_points[i] = quant->zero_points[i] + INT8_MIN;
    quant->zero_points = zero_points;
    Tensor *to = tensor_new(arena, (DType){.storage = SCALAR_INT8, .quant = quant}, &from->shape);
    for (int64_t i = 0, count = tensor_count(to); i < count; i++)
        tensor_set_int(to, i, tensor_get_int(from, i) + INT8_MIN);
    return build_constant(builder, to);
}

// The real values of input `index`.
static Node *dequantised(OnnxStep *step, int index, const OnnxScaling *scaling, Scalar result) {
    Builder *builder = step->builder;
    if (!step_input(step, index) || !scaling->scale)
        return import_error(builder, "it lacks input %d or its scale", index);
    const OnnxValue *value = find_value(step->ctx, step->scope, step->node->inputs[index]);
    Node *x = value->node;
    Scalar storage = x->type->dtype.quant ? value->file_dtype.storage : x->type->dtype.storage;
    DType dtype = result == SCALAR_FLOAT32 ? quantised_type(step, scaling, x, storage) : PLAIN(storage);
    if (x->type->dtype.quant && dtype_equal(dtype, value->file_dtype)) return real_values(builder, x);
    x = in_file_type(builder, value, false);
    if (!x) return NULL;
    bool is_weight = node_constant(x) && dtype.quant && storage != SCALAR_UINT16 && storage != SCALAR_UINT32;
    if (is_weight) return real_values(builder, as_signed(builder, with_dtype(builder, x, dtype)));
    if (!can_be_held(dtype)) return plain_conversion(builder, "dequantize", x, scaling, result);
    x = storage == SCALAR_UINT16 ? plain_conversion(builder, "dequantize", x, scaling, result)
                                 : with_dtype(builder, x, dtype);
    return real_values(builder, converted(builder, x, held_type(step->ctx->arena, dtype)));
}

// Makes the node's result of real values.
static Node *quantised(OnnxStep *step, Node *x, const OnnxScaling *scaling, Scalar storage) {
    Builder *builder = step->builder;
    if (!x) return NULL;
    if (!scaling->scale) return import_error(builder, "it lacks the scale of its result");
    // A model that was trained for quantising may quantise one weight twice.
    x = folded(step, x);
    if (!scalar_is_float(x->type->dtype.storage)) x = converted(builder, x, PLAIN(SCALAR_FLOAT32));
    DType dtype = quantised_type(step, scaling, x, storage);
    // Weights that are quantised in the graph, as training leaves them, are folded with ONNX's own rounding.
    if (!can_be_held(dtype) || node_constant(x) || x->type->dtype.storage != SCALAR_FLOAT32)
        return plain_conversion(builder, "quantize", x, scaling, storage);
    DType held = held_type(step->ctx->arena, dtype);
    step->outputs[0].file_dtype = dtype;
    if (node_is(x, "astype") && dtype_equal(node_operand(x, 0)->type->dtype, held) && scalar_bits(storage) == 8)
        return node_operand(x, 0);
    if (dtype_scale(held, 0) != dtype_scale(dtype, 0)) {
        // The symmetric type reaches further, and a quantiser leaves it to the end of the range to be the ReLU.
        double scale = dtype_scale(dtype, 0), zero_point = dtype_zero_point(dtype, 0);
        x = BUILD(builder, "clip", OPERAND(x),
                  POSITIONAL(value_float(((double)scalar_min(storage) - zero_point) * scale)),
                  POSITIONAL(value_float(((double)scalar_max(storage) - zero_point) * scale)));
    }
    return converted(builder, x, held);
}

static OnnxScaling own_scaling(OnnxStep *step) {
    OnnxScaling scaling = scaling_at(step, 1, attribute_int(step, "axis", 1));
    scaling.block = MAX(attribute_int(step, "block_size", 0), 0);
    return scaling;
}

static Scalar stated_storage(OnnxStep *step, Scalar fallback) {
    int64_t element_type = attribute_int(step, "output_dtype", 0);
    return element_type ? onnx_scalar(step->ctx, element_type) : fallback;
}

static Scalar storage_of_zero_point(const OnnxScaling *scaling, Scalar fallback) {
    return scaling->zero_point ? scaling->zero_point->type->dtype.storage : fallback;
}

// ONNX Runtime's quantiser stretches a scale over an attention's mask of minus infinity or the least float.
static void warn_of_lost_values(OnnxStep *step, const Node *scale) {
    const Tensor *scales = node_constant(scale);
    if (step->import->has_lost_values || !scales || tensor_count(scales) != 1 || !(tensor_get(scales, 0) > 1e30))
        return;
    step->import->has_lost_values = true;
    warning_at(step->ctx, NO_SPAN, "`%s` is quantised in steps of %g, so every ordinary value there becomes 0",
               onnx_shown(step->ctx, step->node->inputs[0]), tensor_get(scales, 0))
        ->path = step->import->file->path;
    add_help(step->ctx, "a mask does this; give the float model to `npus quantize`, for which masks cost no precision");
}

static Node *import_quantize(OnnxStep *step) {
    OnnxScaling scaling = own_scaling(step);
    Node *x = step_input(step, 0);
    ignore_attribute(step, "saturate"); // it is for the floats of 8 bits
    Scalar storage = stated_storage(step, storage_of_zero_point(&scaling, SCALAR_UINT8));
    if (storage == SCALAR_UNKNOWN) return NULL;
    warn_of_lost_values(step, scaling.scale);
    // The rules give this node's name to the layer that they make, so it takes that of the layer before it.
    if (x->name) step->name = x->kind == NODE_PARAM ? format(step->ctx->arena, "%s_q", x->name) : x->name;
    return quantised(step, x, &scaling, storage);
}

static Node *import_dequantize(OnnxStep *step) {
    OnnxScaling scaling = own_scaling(step);
    Scalar result = stated_storage(step, scaling.scale->type->dtype.storage);
    step->name = NULL;
    Node *real = result == SCALAR_UNKNOWN ? NULL : dequantised(step, 0, &scaling, result);
    Node *stored = real && node_is(real, "astype") ? node_operand(real, 0) : NULL;
    if (!stored || !can_be_held(stored->type->dtype)) return real;
    // The conversion is put off until something computes, so that what only moves elements moves the integers.
    step->outputs[0].file_dtype = PLAIN(SCALAR_FLOAT32);
    return stored;
}

// ---- Operators that carry their scales

// An operand that is followed by its scale and zero point. `axis` is where those may vary.
static Node *operand_at(OnnxStep *step, int index, int64_t axis) {
    OnnxScaling scaling = scaling_at(step, index + 1, axis);
    return dequantised(step, index, &scaling, SCALAR_FLOAT32);
}

// Builds the row's float operator on other inputs, with this node's attributes.
static Node *as_float_operator(OnnxStep *step, Node **inputs, int count, int required) {
    for (int i = 0; i < required; i++)
        if (!inputs[i]) return NULL;
    OnnxStep inner = *step;
    inner.row = standard_operator(step->import, step->row->op);
    inner.inputs = (Nodes){.items = inputs, .count = count};
    return inner.row->build(&inner);
}

// `index` is the input that has the result's scale.
static Node *as_result(OnnxStep *step, Node *real, int index, int first_operand) {
    OnnxScaling scaling = scaling_at(step, index, 0);
    OnnxScaling first = scaling_at(step, first_operand + 1, 0);
    const OnnxValue *value = find_value(step->ctx, step->scope, step->node->inputs[first_operand]);
    Scalar own = value->node->type->dtype.quant ? value->file_dtype.storage : value->node->type->dtype.storage;
    return quantised(step, real, &scaling, storage_of_zero_point(&scaling, storage_of_zero_point(&first, own)));
}

// A bias is in the units of the sums: the product of the scales of the two factors, which are inputs 1 and 4.
static Node *real_bias(OnnxStep *step, int index, double factor) {
    Builder *builder = step->builder;
    DType wide = PLAIN(SCALAR_FLOAT64);
    Node *unit = binary_call(builder, "multiply", converted(builder, step_input(step, 1), wide),
                             converted(builder, step_input(step, 4), wide));
    Node *bias = binary_call(builder, "multiply", converted(builder, step_input(step, index), wide),
                             times_number(builder, unit, factor));
    return converted(builder, bias, PLAIN(SCALAR_FLOAT32));
}

static Node *import_qlinear_conv(OnnxStep *step) {
    bool has_bias = step_input(step, 8);
    Node *inputs[] = {operand_at(step, 0, 1), operand_at(step, 3, 0), has_bias ? real_bias(step, 8, 1) : NULL};
    return as_result(step, as_float_operator(step, inputs, 3, 2 + has_bias), 6, 0);
}

static Node *import_qgemm(OnnxStep *step) {
    bool has_bias = step_input(step, 6);
    Node *inputs[] = {operand_at(step, 0, 0), operand_at(step, 3, attribute_int(step, "transB", 0) ? 0 : 1), NULL};
    if (has_bias && inputs[0] && inputs[1]) inputs[2] = real_bias(step, 6, attribute_float(step, "alpha", 1));
    Node *real = as_float_operator(step, inputs, 3, 2 + has_bias);
    return step_input(step, 7) ? as_result(step, real, 7, 0) : real;
}

// The scales of a matrix product's first operand may be by row, and those of its second by column.
static Node *import_qlinear_binary(OnnxStep *step) {
    Node *inputs[] = {operand_at(step, 0, -2), operand_at(step, 3, -1)};
    return as_result(step, as_float_operator(step, inputs, 2, 2), 6, 0);
}

static Node *import_qlinear_unary(OnnxStep *step) {
    if (attribute_int(step, "channels_last", 0)) return import_error(step->builder, "it has its channels last");
    step->opset = attribute_int(step, "opset", step->opset);
    Node *x = operand_at(step, 0, 0);
    return as_result(step, as_float_operator(step, &x, 1, 1), 3, 0);
}

static Node *import_qlinear_concat(OnnxStep *step) {
    int count = step->inputs.count / 3;
    Node **parts = NEW_ARRAY(step->ctx->arena, Node *, count);
    for (int i = 0; i < count; i++) parts[i] = operand_at(step, 2 + 3 * i, 0);
    return as_result(step, as_float_operator(step, parts, count, count), 0, 2);
}

// An operand of ConvInteger or MatMulInteger less its zero point, in int32.
static Node *centred(OnnxStep *step, int index, int axis) {
    Builder *builder = step->builder;
    Node *x = converted(builder, step_input(step, index), PLAIN(SCALAR_INT32)),
         *zero_point = step_input(step, index + 2);
    if (!x || !zero_point) return x;
    zero_point = converted(builder, zero_point, PLAIN(SCALAR_INT32));
    if (zero_point && zero_point->type->rank == 1 && axis >= 0 && axis < x->type->rank)
        zero_point = laid_along(builder, zero_point, axis, x->type->rank);
    return binary_call(builder, "subtract", x, zero_point);
}

static Node *import_integer_product(OnnxStep *step) {
    bool is_convolution = str_equal(step->row->op, "Conv");
    Node *inputs[] = {centred(step, 0, is_convolution ? 1 : step_input(step, 0)->type->rank - 2),
                      centred(step, 1, is_convolution ? 0 : -1)};
    return as_float_operator(step, inputs, 2, 2);
}

#define SCALED(onnx_name, function, count, float_name, line_stem)                                                      \
    {                                                                                                                  \
        .name = (onnx_name), .build = (function), .inputs = (count), .op = (float_name), .stem = (line_stem),          \
        .operands = TAKES_QUANTISED                                                                                    \
    }

const OnnxOperator onnx_quantised[] = {
    {.name = "ConvInteger", .build = import_integer_product, .inputs = 2, .op = "Conv"},
    {.name = "MatMulInteger", .build = import_integer_product, .inputs = 2, .op = "MatMul"},
    {.name = "QuantizeLinear", .build = import_quantize, .inputs = 2, .stem = "q"},
    {.name = "com.microsoft.QuantizeLinear", .build = import_quantize, .inputs = 2, .stem = "q"},
    SCALED("DequantizeLinear", import_dequantize, 2, NULL, "real"),
    SCALED("com.microsoft.DequantizeLinear", import_dequantize, 2, NULL, "real"),
    SCALED("QLinearConv", import_qlinear_conv, 8, "Conv", "conv"),
    SCALED("QLinearMatMul", import_qlinear_binary, 8, "MatMul", "matmul"),
    SCALED("com.microsoft.QGemm", import_qgemm, 5, "Gemm", "fc"),
    SCALED("com.microsoft.QLinearAdd", import_qlinear_binary, 2, "Add", "add"),
    SCALED("com.microsoft.QLinearAveragePool", import_qlinear_unary, 2, "AveragePool", "pool"),
    SCALED("com.microsoft.QLinearConcat", import_qlinear_concat, 4, "Concat", "concat"),
    SCALED("com.microsoft.QLinearGlobalAveragePool", import_qlinear_unary, 2, "GlobalAveragePool", "pool"),
    SCALED("com.microsoft.QLinearLeakyRelu", import_qlinear_unary, 2, "LeakyRelu", "leaky_relu"),
    SCALED("com.microsoft.QLinearMul", import_qlinear_binary, 2, "Mul", "mul"),
    SCALED("com.microsoft.QLinearReduceMean", import_qlinear_unary, 2, "ReduceMean", "mean"),
    SCALED("com.microsoft.QLinearSigmoid", import_qlinear_unary, 2, "Sigmoid", "sigmoid"),
    SCALED("com.microsoft.QLinearSoftmax", import_qlinear_unary, 2, "Softmax", "softmax"),
    {0},
};
