// Functions of two quantised numbers, with broadcasting.
#include <math.h>
#include <stdlib.h>

#include "sema/ops/quantised/fixed_point.h"
#include "sema/ops/quantised/kernels.h"

QuantisedFactors quantised_factors(QuantisedBinary kind, DType a_type, DType b_type, DType out_type) {
    float a = dtype_scale(a_type, 0), b = dtype_scale(b_type, 0), out = dtype_scale(out_type, 0);
    bool is_wide = a_type.storage == SCALAR_INT16;
    double common = 2.0 * fmaxf(a, b);
    QuantisedFactors factors = {multiplier_of(a / common), multiplier_of(b / common)};
    switch (kind) {
    case QUANTISED_ADD:
    case QUANTISED_SUBTRACT:
        factors.lift = is_wide ? 15 : 20;
        factors.out = multiplier_of(ldexp(common / out, -factors.lift));
        return factors;
    case QUANTISED_SQUARED_DIFFERENCE:
        factors.lift = is_wide ? 0 : 7;
        factors.out = multiplier_of(ldexp(common * common / out, -2 * factors.lift));
        return factors;
    case QUANTISED_DIVIDE: return (QuantisedFactors){.out = multiplier_of(a / (b * out))};
    default: return (QuantisedFactors){multiplier_of(a / out), multiplier_of(b / out), multiplier_of(a * b / out)};
    }
}

static int32_t divided(int32_t a, int32_t b, Multiplier factor) {
    if (a == 0) return 0;
    if (b == 0) return a > 0 ? INT32_MAX : INT32_MIN;
    if (b < 0) a = -a;
    Multiplier inverse = fixed_reciprocal((uint32_t)abs(b));
    int headroom = __builtin_clrsb(a);
    int32_t quotient = rescale(a, (Multiplier){inverse.mantissa, headroom});
    int exponent = factor.exponent + inverse.exponent - headroom;
    if (exponent > 0) return (a > 0 ? 1 : -1) * INT32_MAX;
    return rescale(quotient, (Multiplier){factor.mantissa, exponent});
}

static inline int32_t times(uint32_t value, Multiplier by) {
    return rescale_lane((int32_t)value, by.mantissa, by.exponent);
}

// The results replace `a`.
VECTORISED static void combine(QuantisedBinary kind, QuantisedFactors f, int32_t *restrict a, const int32_t *b,
                               int64_t count) {
    switch (kind) {
    case QUANTISED_ADD:
    case QUANTISED_SUBTRACT: {
        int32_t sign = kind == QUANTISED_ADD ? 1 : -1;
        for (int64_t i = 0; i < count; i++)
            a[i] = times(times((uint32_t)a[i] << f.lift, f.a) + sign * times((uint32_t)b[i] << f.lift, f.b), f.out);
        break;
    }
    case QUANTISED_SQUARED_DIFFERENCE:
        for (int64_t i = 0; i < count; i++) {
            uint32_t difference = times((uint32_t)a[i] << f.lift, f.a) - times((uint32_t)b[i] << f.lift, f.b);
            a[i] = times(difference * difference, f.out);
        }
        break;
    case QUANTISED_MULTIPLY:
        for (int64_t i = 0; i < count; i++) a[i] = times((uint32_t)a[i] * b[i], f.out);
        break;
    case QUANTISED_PRELU:
        for (int64_t i = 0; i < count; i++) a[i] = a[i] >= 0 ? times(a[i], f.a) : times((uint32_t)a[i] * b[i], f.out);
        break;
    case QUANTISED_DIVIDE:
        for (int64_t i = 0; i < count; i++) a[i] = divided(a[i], b[i], f.out);
        break;
    case QUANTISED_MINIMUM:
    case QUANTISED_MAXIMUM:
        for (int64_t i = 0; i < count; i++) {
            int32_t first = times(a[i], f.a), second = times(b[i], f.b);
            a[i] = (first < second) == (kind == QUANTISED_MINIMUM) ? first : second;
        }
        break;
    }
}

// The steps of `x`, broadcast to `shape`.
static int32_t *broadcast_steps(Arena *arena, const Tensor *x, const Shape *shape) {
    int32_t *steps = NEW_ARRAY(arena, int32_t, shape_count(shape));
    int64_t blocks = tensor_count(x), block = 1;
    load_steps(x, 0, blocks, steps);
    // Spreads one axis at a time, in place and from the back.
    for (int axis = shape->rank - 1, own = x->shape.rank - 1; axis >= 0; axis--, own--) {
        int64_t length = shape->dims[axis];
        if (own >= 0 && x->shape.dims[own] == length) blocks /= length;
        else
            for (int64_t copy = blocks * length - 1; copy > 0; copy--)
                memmove(steps + copy * block, steps + copy / length * block, (size_t)block * sizeof *steps);
        block *= length;
    }
    return steps;
}

void quantised_binary(Run *run, QuantisedBinary kind, const Tensor *a, const Tensor *b) {
    int64_t count = tensor_count(run->out);
    if (count == 0) return;
    int32_t *steps = broadcast_steps(run->scratch, a, &run->out->shape);
    combine(kind, quantised_factors(kind, a->dtype, b->dtype, run->out->dtype), steps,
            broadcast_steps(run->scratch, b, &run->out->shape), count);
    store_steps(run->out, 0, count, steps);
}

const Tensor *quantised_keys(Arena *arena, const Tensor *x) {
    // A larger scale would overflow, as it does in TFLite.
    Multiplier scale = multiplier_of(fmin(dtype_scale(x->dtype, 0), 0x1p14));
    Tensor *result = tensor_new(arena, PLAIN(SCALAR_INT32), &x->shape);
    int32_t *keys = result->data;
    load_steps(x, 0, tensor_count(x), keys);
    for (int64_t i = tensor_count(x); i-- > 0;) keys[i] = rescale(keys[i] * 256, scale);
    return result;
}
