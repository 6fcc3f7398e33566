// Elementwise operators. The vector engine has few functions, so activations are composed of them, in float32.
#include <math.h>

#include "codegen/tile/ops/product.h"
#include "codegen/tile/ops/translate.h"

typedef TileStep *Curve(StepBuilder *builder, TileStep *x);

static TileStep *times(StepBuilder *builder, TileStep *a, TileStep *b) {
    return step_binary(builder, TILE_MULTIPLY, a, b);
}

// Evaluates a polynomial by Horner's rule. The coefficients start with that of the highest power.
static TileStep *polynomial(StepBuilder *builder, TileStep *x, const double *coefficients, int count) {
    TileStep *sum =
        step_with(builder, TILE_ADD, step_with(builder, TILE_MULTIPLY, x, coefficients[0]), coefficients[1]);
    for (int i = 2; i < count; i++) sum = step_with(builder, TILE_ADD, times(builder, sum, x), coefficients[i]);
    return sum;
}

static TileStep *reciprocal(StepBuilder *builder, TileStep *x) {
    return step_binary(builder, TILE_DIVIDE, step_number(builder, x->scalar, 1), x);
}

// Computes 1 + exp(-x).
static TileStep *logistic_divisor(StepBuilder *builder, TileStep *x) {
    return step_with(builder, TILE_ADD, step_unary(builder, TILE_EXP, step_with(builder, TILE_MULTIPLY, x, -1)), 1);
}

static TileStep *sigmoid_of(StepBuilder *builder, TileStep *x) {
    return reciprocal(builder, logistic_divisor(builder, x));
}

static TileStep *silu_of(StepBuilder *builder, TileStep *x) {
    return step_binary(builder, TILE_DIVIDE, x, logistic_divisor(builder, x));
}

// A formula with exp would cancel near 0. This is Lambert's continued fraction at x / 4, with the angle doubled twice.
// Beyond 9, tanh is within a float32's last place of 1.
static TileStep *tanh_of(StepBuilder *builder, TileStep *x) {
    TileStep *quarter = step_with(builder, TILE_MULTIPLY, step_clamp(builder, x, -9, 9), 0.25);
    TileStep *square = times(builder, quarter, quarter);
    TileStep *above = times(builder, quarter, polynomial(builder, square, (double[]){1, 378, 17325, 135135}, 4));
    TileStep *t =
        step_binary(builder, TILE_DIVIDE, above, polynomial(builder, square, (double[]){28, 3150, 62370, 135135}, 4));
    for (int i = 0; i < 2; i++)
        t = step_binary(builder, TILE_DIVIDE, t, polynomial(builder, times(builder, t, t), (double[]){0.5, 0.5}, 2));
    return t;
}

// This is formula 7.1.26 of Abramowitz and Stegun, which for x >= 0 is within 1.5e-7.
static TileStep *erfc_of(StepBuilder *builder, TileStep *x) {
    static const double series[] = {1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0};
    TileStep *t = reciprocal(builder, polynomial(builder, x, (double[]){0.3275911, 1}, 2));
    TileStep *bell = step_unary(builder, TILE_EXP, step_with(builder, TILE_MULTIPLY, times(builder, x, x), -1));
    return times(builder, polynomial(builder, t, series, COUNT_OF(series)), bell);
}

static TileStep *erf_of(StepBuilder *builder, TileStep *x) {
    TileStep *sign = step_clamp(builder, step_with(builder, TILE_MULTIPLY, x, 1e30), -1, 1);
    return times(builder, sign,
                 polynomial(builder, erfc_of(builder, step_unary(builder, TILE_ABS, x)), (double[]){-1, 1}, 2));
}

// GELU is relu(x) - |x| / 2 * erfc(|x| / sqrt(2)), whose second term has vanished by 15.
static TileStep *gelu_of(StepBuilder *builder, TileStep *x) {
    TileStep *size = step_clamp(builder, step_unary(builder, TILE_ABS, x), -INFINITY, 15);
    TileStep *tail = times(builder, size, erfc_of(builder, step_with(builder, TILE_MULTIPLY, size, M_SQRT1_2)));
    return step_binary(builder, TILE_ADD, step_clamp(builder, x, 0, INFINITY),
                       step_with(builder, TILE_MULTIPLY, tail, -0.5));
}

static TileStep *gelu_tanh_of(StepBuilder *builder, TileStep *x) {
    double gain = 2 * sqrt(2 / M_PI);
    TileStep *inner =
        times(builder, x, polynomial(builder, times(builder, x, x), (double[]){0.044715 * gain, gain}, 2));
    return step_binary(builder, TILE_DIVIDE, x, logistic_divisor(builder, inner));
}

static TileStep *hard_swish_of(StepBuilder *builder, TileStep *x) {
    return times(builder, x,
                 step_with(builder, TILE_DIVIDE, step_clamp(builder, step_with(builder, TILE_ADD, x, 3), 0, 6), 6));
}

static TileStep *rsqrt_of(StepBuilder *builder, TileStep *x) {
    return reciprocal(builder, step_unary(builder, TILE_SQRT, x));
}

static TileStep *square_of(StepBuilder *builder, TileStep *x) {
    return times(builder, x, x);
}

static TileStep *negative_of(StepBuilder *builder, TileStep *x) {
    return step_with(builder, TILE_MULTIPLY, x, -1);
}

typedef enum CurveKind { SIGMOID, SILU, TANH, ERF, GELU, GELU_TANH, HARD_SWISH, RSQRT, SQUARE, NEGATIVE } CurveKind;

static TileStep *translate_curve(Translator *translator, const Call *call, int kind) {
    static Curve *const curves[] = {sigmoid_of,   silu_of,       tanh_of,  erf_of,    gelu_of,
                                    gelu_tanh_of, hard_swish_of, rsqrt_of, square_of, negative_of};
    StepBuilder *builder = &translator->builder;
    TileStep *x = translated_operand(translator, call, 0);
    return step_convert(builder, curves[kind](builder, step_widened(builder, x)), x->scalar);
}

static TileStep *translate_unary(Translator *translator, const Call *call, int opcode) {
    return step_unary(&translator->builder, opcode, translated_operand(translator, call, 0));
}

static TileStep *translate_binary(Translator *translator, const Call *call, int opcode) {
    StepBuilder *builder = &translator->builder;
    TileStep *a = translated_operand(translator, call, 0), *b = translated_operand(translator, call, 1);
    if (opcode == TILE_ADD || opcode == TILE_MULTIPLY) {
        TileStep *(*with)(StepBuilder *, const TileStep *, TileStep *) =
            opcode == TILE_ADD ? product_with_bias : product_with_scale;
        TileStep *fused = with(builder, a, b);
        if (fused || (fused = with(builder, b, a))) return fused;
    }
    return step_binary(builder, opcode, a, b);
}

static TileStep *translate_squared_difference(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    TileStep *a = translated_operand(translator, call, 0), *b = translated_operand(translator, call, 1);
    TileStep *difference = step_binary(builder, TILE_SUBTRACT, step_widened(builder, a), step_widened(builder, b));
    return step_convert(builder, square_of(builder, difference), a->scalar);
}

static TileStep *prelu_slopes(Translator *translator, const Call *call) {
    TileStep *slopes = translated_arg(translator, call, "alpha");
    int rank = translated_type(translator)->rank;
    if (slopes->shape.rank != 1) return step_at_rank(&translator->builder, slopes, rank);
    return step_along(&translator->builder, slopes, (int)arg_int(call, "axis"), rank);
}

// Each side of zero is rescaled on its own, and gives 0 where the other applies.
static TileStep *translate_quantised_prelu(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    DType from = operand_dtype(call, 0), slope_type = operand_dtype(call, 1), to = translated_type(translator)->dtype;
    QuantisedFactors factors = quantised_factors(QUANTISED_PRELU, from, slope_type, to);
    TileStep *slopes = quantised_steps(builder, prelu_slopes(translator, call), slope_type);
    TileStep *x = quantised_steps(builder, translated_operand(translator, call, 0), from);
    TileStep *above = quantised_rescale(builder, step_clamp(builder, x, 0, INFINITY), &factors.a, 1, 0);
    TileStep *below =
        quantised_rescale(builder, times(builder, step_clamp(builder, x, -INFINITY, 0), slopes), &factors.out, 1, 0);
    return quantised_result(builder, step_binary(builder, TILE_ADD, above, below), to);
}

// Translates a leaky relu, or with `has_slopes` a prelu.
static TileStep *translate_leaky(Translator *translator, const Call *call, int has_slopes) {
    StepBuilder *builder = &translator->builder;
    TileStep *slopes =
        has_slopes ? prelu_slopes(translator, call) : step_number(builder, SCALAR_FLOAT32, arg_float(call, "alpha"));
    TileStep *given = translated_operand(translator, call, 0), *x = step_convert(builder, given, SCALAR_FLOAT32);
    TileStep *below = times(builder, step_clamp(builder, x, -INFINITY, 0), step_widened(builder, slopes));
    return step_convert(builder, step_binary(builder, TILE_ADD, step_clamp(builder, x, 0, INFINITY), below),
                        given->scalar);
}

// A limit in stored units. One that no value passes is infinite.
static double stored_limit(double limit, DType dtype) {
    if (scalar_is_float(dtype.storage)) return limit;
    if (dtype.quant) return (double)quantise_real(limit, dtype, 0);
    return fmin(fmax(trunc(limit), (double)scalar_min(dtype.storage)), (double)scalar_max(dtype.storage));
}

static TileStep *translate_clip(Translator *translator, const Call *call, int is_relu) {
    StepBuilder *builder = &translator->builder;
    DType dtype = operand_dtype(call, 0);
    if (!dtype_equal(dtype, translated_type(translator)->dtype)) return quantised_by_table(translator, call, 0);
    Value low = is_relu ? value_int(0) : arg(call, "min"), high = is_relu ? value_float(INFINITY) : arg(call, "max");
    if (!value_is_number(low) || !value_is_number(high) || !(value_to_double(low) <= value_to_double(high)))
        return translate_refuse(translator, "its limits are not two numbers in order");
    double least = stored_limit(value_to_double(low), dtype), most = stored_limit(value_to_double(high), dtype);
    TileStep *x = translated_operand(translator, call, 0), *fused = product_with_clamp(builder, x, least, most);
    if (fused) return fused;
    bool is_open = !scalar_is_float(x->scalar) && most == (double)scalar_max(x->scalar);
    return step_clamp(builder, x, least, is_open ? INFINITY : most);
}

static TileStep *converted(StepBuilder *builder, TileStep *x, Scalar scalar) {
    TileStep *fused = x->scalar == scalar ? x : product_with_type(builder, x, scalar);
    return fused ? fused : step_convert(builder, x, scalar);
}

static TileStep *translate_astype(Translator *translator, const Call *call, int variant) {
    (void)variant;
    return converted(&translator->builder, translated_operand(translator, call, 0),
                     translated_type(translator)->dtype.storage);
}

// The scale or the zero point of `R.quantize` or `R.dequantize`, in float32 and along its axis.
static TileStep *affine_parameter(Translator *translator, const Call *call, const char *name, int rank) {
    TileStep *along =
        step_along(&translator->builder, translated_arg(translator, call, name), (int)arg_int(call, "axis"), rank);
    return step_convert(&translator->builder, along, SCALAR_FLOAT32);
}

static TileStep *translate_quantize(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    Scalar to = translated_type(translator)->dtype.storage;
    if (!scalar_is_int(to) || scalar_bits(to) > 16)
        return translate_refuse(translator, "the NPU quantises only to integers of up to 16 bits");
    TileStep *x = translated_operand(translator, call, 0),
             *scale = affine_parameter(translator, call, "scale", x->shape.rank);
    TileStep *zero = affine_parameter(translator, call, "zero_point", x->shape.rank);
    TileStep *quotient =
        step_convert(builder, step_binary(builder, TILE_DIVIDE, step_widened(builder, x), scale), x->scalar);
    TileStep *code =
        step_binary(builder, TILE_ADD, step_unary(builder, TILE_ROUND, step_widened(builder, quotient)), zero);
    // As in the reference kernel, NaN gives the least code.
    TileStep *limited = step_clamp(builder, code, (double)scalar_min(to), (double)scalar_max(to));
    TileStep *above =
        step_convert(builder, step_with(builder, TILE_SUBTRACT, limited, (double)scalar_min(to)), SCALAR_INT32);
    return step_convert(builder, step_with(builder, TILE_ADD, above, (double)scalar_min(to)), to);
}

static bool is_all_zeros(const TileStep *step) {
    for (int64_t i = 0; step->kind == STEP_CONSTANT && i < shape_count(&step->shape); i++)
        if (scalar_load(step->scalar, step->data, i) != 0) return false;
    return step->kind == STEP_CONSTANT;
}

static TileStep *translate_dequantize(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    TileStep *x = translated_operand(translator, call, 0),
             *scale = affine_parameter(translator, call, "scale", x->shape.rank);
    TileStep *zero = affine_parameter(translator, call, "zero_point", x->shape.rank);
    x = converted(builder, x, SCALAR_FLOAT32);
    if (!is_all_zeros(zero)) x = step_binary(builder, TILE_SUBTRACT, x, zero);
    TileStep *fused = product_with_scale(builder, x, scale);
    return converted(builder, fused ? fused : times(builder, x, scale), translated_type(translator)->dtype.storage);
}

const Translatable translatable_arithmetic[] = {
    {"add", translate_binary, quantised_arithmetic, TILE_ADD},
    {"subtract", translate_binary, quantised_arithmetic, TILE_SUBTRACT},
    {"multiply", translate_binary, quantised_arithmetic, TILE_MULTIPLY},
    {"maximum", translate_binary, quantised_arithmetic, TILE_MAXIMUM},
    {"minimum", translate_binary, quantised_arithmetic, TILE_MINIMUM},
    {"divide", translate_binary, NULL, TILE_DIVIDE},
    {"squared_difference", translate_squared_difference},
    {"abs", translate_unary, NULL, TILE_ABS},
    {"exp", translate_unary, NULL, TILE_EXP},
    {"log", translate_unary, NULL, TILE_LOG},
    {"sqrt", translate_unary, NULL, TILE_SQRT},
    {"round", translate_unary, NULL, TILE_ROUND},
    {"sigmoid", translate_curve, NULL, SIGMOID},
    {"nn.silu", translate_curve, NULL, SILU},
    {"tanh", translate_curve, NULL, TANH},
    {"erf", translate_curve, NULL, ERF},
    {"nn.gelu", translate_curve, NULL, GELU},
    {"nn.gelu_tanh", translate_curve, NULL, GELU_TANH},
    {"nn.hard_swish", translate_curve, NULL, HARD_SWISH},
    {"rsqrt", translate_curve, NULL, RSQRT},
    {"square", translate_curve, NULL, SQUARE},
    {"negative", translate_curve, NULL, NEGATIVE},
    {"nn.leakyrelu", translate_leaky, NULL, false},
    {"nn.prelu", translate_leaky, translate_quantised_prelu, true},
    {"nn.relu", translate_clip, translate_clip, true},
    {"clip", translate_clip, translate_clip, false},
    {"astype", translate_astype, quantised_conversion},
    {"quantize", translate_quantize},
    {"dequantize", translate_dequantize},
    {0},
};
