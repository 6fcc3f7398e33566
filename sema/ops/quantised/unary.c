// Functions of one quantised number. Where a factor is worked out in float32 and not in double, so it is in TFLite.
#include <math.h>
#include <stdlib.h>

#include "sema/ops/quantised/fixed_point.h"
#include "sema/ops/quantised/kernels.h"

typedef struct Mapping Mapping;

// `steps` is the stored value less its zero point, and so is the result.
typedef int64_t StepFunction(const Mapping *mapping, int32_t steps);

struct Mapping {
    DType from, to;
    Multiplier factor, second_factor;
    int64_t low, high;
    double (*function)(double);
    int16_t table[INT16_TABLE_SIZE];
    uint16_t curve[CURVE_POINTS];
};

static Mapping mapping_of(const Run *run, const Tensor *x) {
    DType to = run->out->dtype;
    return (Mapping){x->dtype, to, multiplier_of(dtype_scale(x->dtype, 0) / dtype_scale(to, 0)),
                     .low = scalar_min(to.storage), .high = scalar_max(to.storage)};
}

static inline int64_t map_stored(const Mapping *mapping, StepFunction *function, int64_t stored) {
    int64_t steps = function(mapping, (int32_t)(stored - dtype_zero_point(mapping->from, 0)));
    return clamp(steps + dtype_zero_point(mapping->to, 0), mapping->low, mapping->high);
}

static void apply(Run *run, const Tensor *x, const Mapping *mapping, StepFunction *function) {
    int64_t count = tensor_count(x);
    if (x->dtype.storage == SCALAR_INT16 && mapping->to.storage == SCALAR_INT16) {
        for (int64_t i = 0; i < count; i++)
            ((int16_t *)run->out->data)[i] = (int16_t)map_stored(mapping, function, ((const int16_t *)x->data)[i]);
        return;
    }
    if (scalar_bytes(x->dtype.storage) > 1 || scalar_bytes(mapping->to.storage) > 1 || count < 256) {
        for (int64_t i = 0; i < count; i++)
            tensor_set_int(run->out, i, map_stored(mapping, function, tensor_get_int(x, i)));
        return;
    }
    uint8_t table[256], *out = run->out->data;
    for (int64_t stored = scalar_min(x->dtype.storage); stored <= scalar_max(x->dtype.storage); stored++)
        table[(uint8_t)stored] = (uint8_t)map_stored(mapping, function, stored);
    const uint8_t *in = x->data;
    for (int64_t i = 0; i < count; i++) out[i] = table[in[i]];
}

static int64_t through_float(const Mapping *mapping, int32_t steps) {
    float result = (float)mapping->function(dtype_scale(mapping->from, 0) * (float)steps);
    return whole_steps(roundf(result * (1 / dtype_scale(mapping->to, 0))));
}

static int64_t through_table(const Mapping *mapping, int32_t steps) {
    int32_t stored = int16_table_at(mapping->table, steps + dtype_zero_point(mapping->from, 0));
    return stored - dtype_zero_point(mapping->to, 0);
}

static bool both_are(const Mapping *mapping, Scalar storage) {
    return mapping->from.storage == storage && mapping->to.storage == storage;
}

void quantised_function(Run *run, double (*function)(double), const Tensor *x) {
    Mapping mapping = mapping_of(run, x);
    mapping.function = function;
    if (both_are(&mapping, SCALAR_INT16)) int16_table(function, mapping.from, mapping.to, mapping.table);
    apply(run, x, &mapping, both_are(&mapping, SCALAR_INT16) ? through_table : through_float);
}

static int64_t rescaled(const Mapping *mapping, int32_t steps) {
    return rescale(steps, mapping->factor);
}

static int64_t absolute(const Mapping *mapping, int32_t steps) {
    return rescale(abs(steps), mapping->factor);
}

static int64_t negated(const Mapping *mapping, int32_t steps) {
    return rescale(-steps, mapping->factor);
}

static int64_t leaky(const Mapping *mapping, int32_t steps) {
    return rescale(steps, steps >= 0 ? mapping->factor : mapping->second_factor);
}

void quantised_leaky_relu(Run *run, const Tensor *x, double alpha) {
    Mapping mapping = mapping_of(run, x);
    mapping.second_factor = multiplier_of(dtype_scale(mapping.from, 0) * (float)alpha / dtype_scale(mapping.to, 0));
    apply(run, x, &mapping, leaky);
}

void quantised_clip(Run *run, const Tensor *x, double low, double high) {
    Mapping mapping = mapping_of(run, x);
    mapping.low = quantise_real(low, mapping.to, 0);
    mapping.high = quantise_real(fmax(low, high), mapping.to, 0); // where the limits cross, `low` wins, as on floats
    apply(run, x, &mapping, rescaled);
}

enum { RSQRT_BITS = 20 }; // after the point, between its two multiplications

static int64_t inverse_root(const Mapping *mapping, int32_t steps) {
    if (steps <= 0) return INT32_MAX;
    Multiplier root = fixed_inverse_sqrt(steps);
    root.exponent += RSQRT_BITS;
    return rescale(rescale(1, root), (Multiplier){mapping->factor.mantissa, mapping->factor.exponent - RSQRT_BITS});
}

// value * mantissa in 16-bit fixed point.
static int64_t short_multiply(int64_t value, Multiplier by) {
    return (value * short_mantissa(by) + (1 << 14)) >> 15;
}

// x * relu6(x + 3) / 6 in 16 bits. `factor` leads to the result's scale, and `second_factor` to x / 3 in Q0.15.
static int64_t hard_swish(const Mapping *mapping, int32_t steps) {
    int64_t fine = steps * 128, third = fine;
    int exponent = MIN(mapping->second_factor.exponent, 32);
    if (exponent > 0) third = saturate(third * ((int64_t)1 << (exponent - 1)), SCALAR_INT16);
    third = short_multiply(third, mapping->second_factor);
    third = exponent > 0 ? saturate(third * 2, SCALAR_INT16) : rounding_shift(third, -exponent);
    int64_t gate = (third + (1 << 15)) >> 1;
    return rounding_shift(gate * short_multiply(fine, mapping->factor) / (1 << 15), -mapping->factor.exponent);
}

// The factor that leads to units of 1 / CURVE_UNIT: a 15-bit mantissa, and a right shift as a negative exponent.
static Multiplier curve_factor(double scale, int most_exact_shift) {
    double power = log2(scale) + 12;
    int shift = (int)lround(power);
    if (fabs(power - shift) < 1e-3 && shift >= 0 && shift <= most_exact_shift) return (Multiplier){3 << shift, 0};
    double factor = fmin(scale * CURVE_UNIT, INT32_MAX);
    for (shift = 0; factor <= INT16_MAX / 2.0 && shift <= 30; shift++) factor *= 2;
    return (Multiplier){(int32_t)factor, -shift};
}

static int64_t curve_input(const Mapping *mapping, int32_t steps) {
    int shift = -mapping->factor.exponent;
    return ((int64_t)steps * mapping->factor.mantissa + ((int64_t)1 << shift >> 1)) >> shift;
}

static int64_t sigmoid_curve(const Mapping *mapping, int32_t steps) {
    return curve_sigmoid(mapping->curve, curve_input(mapping, steps));
}

static int64_t tanh_curve(const Mapping *mapping, int32_t steps) {
    return curve_tanh(mapping->curve, curve_input(mapping, steps));
}

// The integer kernel for these types, with `mapping` made ready for it. NULL where TFLite goes through floats.
static StepFunction *integer_kernel(QuantisedUnary kind, Mapping *mapping) {
    float from = dtype_scale(mapping->from, 0), to = dtype_scale(mapping->to, 0);
    bool is_narrow = scalar_bytes(mapping->from.storage) == 1;
    switch (kind) {
    case QUANTISED_ABS: return absolute;
    case QUANTISED_NEGATIVE: return negated;
    case QUANTISED_RSQRT:
        mapping->factor = multiplier_of(1.0 / (sqrtf(from) * to));
        return is_narrow ? inverse_root : NULL;
    case QUANTISED_HARD_SWISH:
        mapping->factor = multiplier_of(from / 128 / to);
        mapping->second_factor = multiplier_of(from / 128 / (3.0f / 32768));
        return is_narrow && mapping->factor.exponent <= 0 ? hard_swish : NULL;
    case QUANTISED_SIGMOID:
    case QUANTISED_TANH:
        if (!both_are(mapping, SCALAR_INT16) || fabsf(log2f(to) + 15) >= 1e-3f) return NULL;
        mapping->factor = curve_factor(from, kind == QUANTISED_TANH);
        curve_table(mapping->curve);
        return kind == QUANTISED_TANH ? tanh_curve : sigmoid_curve;
    default: return NULL;
    }
}

static double float_sigmoid(double x) {
    return 1 / (1 + expf(-(float)x));
}

static double float_tanh(double x) {
    return tanhf((float)x);
}

static double float_rsqrt(double x) {
    return x > 0 ? 1 / sqrtf((float)x) : INFINITY;
}

static double float_hard_swish(double x) {
    return x * fmin(fmax(x + 3, 0), 6) / 6;
}

static double float_exp(double x) {
    return expf((float)x);
}

static double float_log(double x) {
    return x > 0 ? logf((float)x) : -INFINITY;
}

static double float_sqrt(double x) {
    return sqrtf((float)x);
}

static double float_gelu(double x) {
    return 0.5f * (float)x * erfcf((float)x * (float)-M_SQRT1_2);
}

static double float_gelu_tanh(double x) {
    float inner = (float)(M_2_SQRTPI * M_SQRT1_2) * ((float)x + 0.044715f * powf((float)x, 3));
    return 0.5f * (float)x * (1 + tanhf(inner));
}

void quantised_unary(Run *run, QuantisedUnary kind, const Tensor *x) {
    static double (*const functions[])(double) = {
        [QUANTISED_SIGMOID] = float_sigmoid,
        [QUANTISED_TANH] = float_tanh,
        [QUANTISED_RSQRT] = float_rsqrt,
        [QUANTISED_HARD_SWISH] = float_hard_swish,
        [QUANTISED_EXP] = float_exp,
        [QUANTISED_LOG] = float_log,
        [QUANTISED_SQRT] = float_sqrt,
        [QUANTISED_GELU] = float_gelu,
        [QUANTISED_GELU_TANH] = float_gelu_tanh,
    };
    Mapping mapping = mapping_of(run, x);
    StepFunction *kernel = integer_kernel(kind, &mapping);
    if (kernel) apply(run, x, &mapping, kernel);
    else quantised_function(run, functions[kind], x);
}
