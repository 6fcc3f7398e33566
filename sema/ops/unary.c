// Functions of each element of one tensor, activations among them.
#include <math.h>

#include "sema/ir/builder.h"
#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/movement/selection.h"
#include "sema/ops/quantised/kernels.h"

typedef struct Unary {
    double (*real)(double x);      // NULL if it has no meaning for floats
    Integer (*integer)(Integer x); // NULL if it is refused for integers
    bool is_test;                  // gives bool
    bool has_own_kernel;           // on quantised tensors; the others are tabulated from `real`
    QuantisedUnary kernel;
} Unary;

static double real_negative(double x) {
    return -x;
}

static double real_square(double x) {
    return x * x;
}

static double real_sign(double x) {
    return isnan(x) ? x : (x > 0) - (x < 0);
}

static double real_rsqrt(double x) {
    return 1 / sqrt(x);
}

static double real_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double real_silu(double x) {
    return x * real_sigmoid(x);
}

static double real_gelu(double x) {
    return x * erfc(-x * M_SQRT1_2) / 2;
}

static double real_gelu_tanh(double x) {
    return x * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x))) / 2;
}

static double real_elu(double x) {
    return x > 0 ? x : expm1(x);
}

static double real_selu(double x) {
    return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * expm1(x));
}

static double real_hard_swish(double x) {
    double gate = MAX(x + 3, 0); // fmin and fmax would be calls, which take most of the time
    return x * MIN(gate, 6) / 6;
}

static double real_not(double x) {
    return x == 0;
}

static double real_is_finite(double x) {
    return isfinite(x) != 0;
}

static double real_is_infinite(double x) {
    return isinf(x) != 0;
}

static double real_is_nan(double x) {
    return isnan(x) != 0;
}

static Integer integer_same(Integer x) {
    return x;
}

static Integer integer_abs(Integer x) {
    return x < 0 ? -x : x;
}

static Integer integer_negative(Integer x) {
    return -x;
}

static Integer integer_square(Integer x) {
    return wrapping_multiply(x, x);
}

static Integer integer_sign(Integer x) {
    return (x > 0) - (x < 0);
}

static Integer integer_not(Integer x) {
    return !x;
}

static Integer integer_complement(Integer x) {
    return ~x;
}

// The type rule of a function that keeps its operand's shape, and rescales a quantised one to `out_dtype`.
static const Type *infer_pointwise(Infer *in, bool needs_float) {
    const char *operand = infer_param(in, 0);
    const Type *x = arg_type(in->call, operand);
    DType dtype = x->dtype;
    if (needs_float && !infer_float(in, operand)) return NULL;
    if (in->call->op->traits & OP_QUANTISED && !infer_rescaled(in, (const char *[]){operand, NULL}, &dtype))
        return NULL;
    return type_with_dtype(in->ctx, x, dtype);
}

static const Type *infer_unary(Infer *in) {
    const Unary *unary = in->call->op->variant;
    if (unary->is_test) return type_with_dtype(in->ctx, arg_type(in->call, "x"), PLAIN(SCALAR_BOOL));
    return infer_pointwise(in, !unary->integer);
}

static bool run_unary(Run *run) {
    const Unary *unary = run->call->op->variant;
    const Tensor *x = run_operand(run, 0);
    int64_t count = tensor_count(x);
    if (x->dtype.quant && unary->has_own_kernel) {
        quantised_unary(run, unary->kernel, x);
    } else if (x->dtype.quant) {
        quantised_function(run, unary->real, x);
    } else if (unary->is_test || scalar_is_float(x->dtype.storage)) {
        if (!unary->real) return run_error(run, "has no meaning for %s", scalar_name(x->dtype.storage));
        double *values = tensor_reals(run->scratch, x);
        for (int64_t i = 0; i < count; i++) values[i] = unary->real(values[i]);
        tensor_store_reals(run->out, values);
    } else {
        // A bool is one bit, so its complement is its negation.
        bool flips_bit = x->dtype.storage == SCALAR_BOOL && unary->integer == integer_complement;
        Integer *values = tensor_integers(run->scratch, x);
        for (int64_t i = 0; i < count; i++) values[i] = flips_bit ? !values[i] : unary->integer(values[i]);
        tensor_store_integers(run->out, values);
    }
    return true;
}

// ---- Clips

static const Type *infer_relu(Infer *in) {
    return infer_pointwise(in, false);
}

static const Type *infer_clip(Infer *in) {
    return infer_number(in, "min") && infer_number(in, "max") ? infer_pointwise(in, false) : NULL;
}

static Integer integer_limit(Value limit) {
    return limit.kind == VALUE_FLOAT ? (Integer)fmin(fmax(limit.real, -0x1p64), 0x1p64) : limit.integer;
}

VECTORISED static void clip_singles(const float *x, float *out, int64_t count, float low, float high) {
    for (int64_t i = 0; i < count; i++) {
        float capped = x[i] > high ? high : x[i];
        out[i] = capped < low ? low : capped;
    }
}

// Where the limits cross, the lower one wins.
static bool clip(Run *run, Value low, Value high) {
    const Tensor *x = run_operand(run, 0);
    int64_t count = tensor_count(x);
    double real_low = value_to_double(low), real_high = value_to_double(high);
    if (x->dtype.quant) {
        quantised_clip(run, x, real_low, real_high);
    } else if (x->dtype.storage == SCALAR_FLOAT32) {
        clip_singles(x->data, run->out->data, count, (float)real_low, (float)real_high);
    } else if (scalar_is_float(x->dtype.storage)) {
        double *values = tensor_reals(run->scratch, x);
        for (int64_t i = 0; i < count; i++) {
            if (values[i] > real_high) values[i] = real_high;
            if (values[i] < real_low) values[i] = real_low;
        }
        tensor_store_reals(run->out, values);
    } else {
        Integer *values = tensor_integers(run->scratch, x), least = integer_limit(low);
        Integer most = isnan(real_high) ? UINT64_MAX : integer_limit(high);
        for (int64_t i = 0; i < count; i++) values[i] = MAX(MIN(values[i], most), least);
        tensor_store_integers(run->out, values);
    }
    return true;
}

static bool run_clip(Run *run) {
    return clip(run, arg(run->call, "min"), arg(run->call, "max"));
}

static bool run_relu(Run *run) {
    return clip(run, value_int(0), value_float(INFINITY));
}

static Node *expand_relu6(Builder *builder, const Call *call) {
    return BUILD(builder, "clip", {.value = arg(call, "data")}, {.value = value_int(0)}, {.value = value_int(6)},
                 KEYWORD("out_dtype", arg(call, "out_dtype")));
}

// ---- Activations with parameters

static const Type *infer_activation(Infer *in) {
    return infer_pointwise(in, true);
}

static bool run_leaky_relu(Run *run) {
    const Tensor *x = run_operand(run, 0);
    double alpha = arg_float(run->call, "alpha");
    if (x->dtype.quant) {
        quantised_leaky_relu(run, x, alpha);
        return true;
    }
    double *values = tensor_reals(run->scratch, x), slope = scalar_round(x->dtype.storage, alpha);
    for (int64_t i = tensor_count(x); i-- > 0;)
        if (values[i] < 0) values[i] *= slope;
    tensor_store_reals(run->out, values);
    return true;
}

static bool run_softplus(Run *run) {
    const Tensor *x = run_operand(run, 0);
    double beta = arg_float(run->call, "beta"), threshold = arg_float(run->call, "threshold");
    double *values = tensor_reals(run->scratch, x);
    for (int64_t i = tensor_count(x); i-- > 0;)
        if (beta * values[i] <= threshold) values[i] = log1p(exp(beta * values[i])) / beta;
    tensor_store_reals(run->out, values);
    return true;
}

static const Type *infer_prelu(Infer *in) {
    const Type *x = arg_type(in->call, "data"), *alpha = arg_type(in->call, "alpha");
    DType dtype;
    int axis;
    if (!infer_float(in, "data")) return NULL;
    if (!infer_rescaled(in, (const char *[]){"data", "alpha", NULL}, &dtype)) return NULL;
    if (alpha->rank == 1) {
        if (!infer_axis(in, "axis", x->rank, &axis)) return NULL;
        bool may_be_shared = !alpha->dims || !dim_differs(alpha->dims[0], dim_const(1));
        if (!may_be_shared && !infer_same_length(in, "data", axis, "alpha", 0)) return NULL;
    } else if (!infer_broadcasts_to(in, "alpha", x)) {
        return NULL;
    }
    return type_with_dtype(in->ctx, x, x->dtype.quant ? dtype : x->dtype);
}

static bool run_prelu(Run *run) {
    const Tensor *x = arg_tensor(run->call, "data");
    Tensor alpha = *arg_tensor(run->call, "alpha");
    if (alpha.shape.rank == 1) alpha = along_axis(&alpha, (int)arg_int(run->call, "axis"), x->shape.rank);
    if (x->dtype.quant) {
        quantised_binary(run, QUANTISED_PRELU, x, &alpha);
        return true;
    }
    double *values = tensor_reals(run->scratch, x);
    const double *slopes = tensor_reals(run->scratch, broadcast(run->scratch, &alpha, &x->shape));
    for (int64_t i = tensor_count(x); i-- > 0;)
        if (values[i] < 0) values[i] *= slopes[i];
    tensor_store_reals(run->out, values);
    return true;
}

enum { RESCALES = OP_POINTWISE | OP_QUANTISED };

#define OUT_DTYPE ", *, out_dtype: dtype = None"
#define OWN(kind) .has_own_kernel = true, .kernel = (kind)
#define UNARY(op_name, operand, line, op_traits, ...)                                                                  \
    { op_name, operand, line, op_traits, infer_unary, run_unary, VARIANT(Unary, __VA_ARGS__) }
#define MATH(name, doc, ...) UNARY(name, "x: Tensor" OUT_DTYPE, doc, RESCALES, __VA_ARGS__)
#define BITS(name, doc, ...) UNARY(name, "x: Tensor", doc, OP_POINTWISE, __VA_ARGS__)
#define ACTIVATION(name, doc, traits, ...) UNARY(name, "data: Tensor" OUT_DTYPE, doc, RESCALES | (traits), __VA_ARGS__)

const Op unary_ops[] = {
    MATH("abs", "The magnitude of each element.", fabs, integer_abs, OWN(QUANTISED_ABS)),
    MATH("negative", "Each element with its sign changed: `-x`.", real_negative, integer_negative,
         OWN(QUANTISED_NEGATIVE)),
    MATH("sign", "-1, 0 or 1, by the sign of each element.", real_sign, integer_sign),
    MATH("square", "Each element times itself.", real_square, integer_square),
    MATH("floor", "Rounds down to a whole number.", floor, integer_same),
    MATH("ceil", "Rounds up to a whole number.", ceil, integer_same),
    MATH("round", "Rounds to the nearest whole number, halves to even.", rint, integer_same),
    MATH("trunc", "Rounds towards zero to a whole number.", trunc, integer_same),
    MATH("sqrt", "The square root.", sqrt, OWN(QUANTISED_SQRT)),
    MATH("rsqrt", "One over the square root.", real_rsqrt, OWN(QUANTISED_RSQRT)),
    MATH("exp", "e to the power of each element.", exp, OWN(QUANTISED_EXP)),
    MATH("log", "The natural logarithm.", log, OWN(QUANTISED_LOG)),
    MATH("erf", "The Gauss error function.", erf),
    MATH("sigmoid", "The logistic function, `1 / (1 + exp(-x))`.", real_sigmoid, OWN(QUANTISED_SIGMOID)),
    MATH("sin", "The sine of an angle in radians.", sin),
    MATH("cos", "The cosine of an angle in radians.", cos),
    MATH("tan", "The tangent of an angle in radians.", tan),
    MATH("asin", "The inverse sine.", asin),
    MATH("acos", "The inverse cosine.", acos),
    MATH("atan", "The inverse tangent.", atan),
    MATH("sinh", "The hyperbolic sine.", sinh),
    MATH("cosh", "The hyperbolic cosine.", cosh),
    MATH("tanh", "The hyperbolic tangent.", tanh, OWN(QUANTISED_TANH)),
    MATH("asinh", "The inverse hyperbolic sine.", asinh),
    MATH("acosh", "The inverse hyperbolic cosine.", acosh),
    MATH("atanh", "The inverse hyperbolic tangent.", atanh),
    BITS("logical_not", "1 where an element is zero, else 0.", real_not, integer_not),
    BITS("bitwise_not", "Flips every bit.", NULL, integer_complement),
    BITS("isfinite", "Whether each element is neither infinite nor NaN.", real_is_finite, .is_test = true),
    BITS("isinf", "Whether each element is infinite.", real_is_infinite, .is_test = true),
    BITS("isnan", "Whether each element is NaN.", real_is_nan, .is_test = true),
    {"clip", "x: Tensor, min: number, max: number" OUT_DTYPE,
     "Limits each element to a range, which is in real numbers for a quantised tensor. If they cross, `min` wins.",
     RESCALES, infer_clip, run_clip},
    {0},
};

const Op activation_ops[] = {
    {"nn.relu", "data: Tensor" OUT_DTYPE, "`max(x, 0)`.", RESCALES, infer_relu, run_relu},
    {"nn.relu6", "data: Tensor" OUT_DTYPE, "Short for `R.clip(data, 0, 6)`.", OP_QUANTISED, infer_relu,
     .expand = expand_relu6},
    {"nn.leakyrelu", "data: Tensor, alpha: float = 0.01" OUT_DTYPE, "Multiplies negative elements by `alpha`.",
     RESCALES, infer_activation, run_leaky_relu},
    {"nn.prelu", "data: Tensor, alpha: Tensor, axis: int = 1" OUT_DTYPE,
     "Multiplies negative elements by `alpha`, which lies along `axis` if it is a vector and else broadcasts.",
     OP_QUANTISED, infer_prelu, run_prelu},
    {"nn.softplus", "data: Tensor, beta: float = 1.0, threshold: float = 20.0",
     "`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`.", OP_POINTWISE, infer_activation,
     run_softplus},
    ACTIVATION("nn.gelu", "`x` times the normal distribution function of `x`.", 0, real_gelu, OWN(QUANTISED_GELU)),
    ACTIVATION("nn.gelu_tanh", "GELU by its approximation with `tanh`.", 0, real_gelu_tanh, OWN(QUANTISED_GELU_TANH)),
    ACTIVATION("nn.silu", "`x * sigmoid(x)`.", 0, real_silu),
    ACTIVATION("nn.selu", "The scaled exponential linear unit.", 0, real_selu),
    ACTIVATION("nn.elu", "`x` where that is positive, else `exp(x) - 1`.", OP_EXTENSION, real_elu),
    ACTIVATION("nn.hard_swish", "`x * relu6(x + 3) / 6`.", OP_EXTENSION, real_hard_swish, OWN(QUANTISED_HARD_SWISH)),
    {0},
};
