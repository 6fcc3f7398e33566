#include <math.h>

#include "sema/ops/quantised/fixed_point.h"
#include "sema/ops/quantised/kernels.h"

static void requantise(const Tensor *x, Tensor *out) {
    Multiplier factor = multiplier_of((double)dtype_scale(x->dtype, 0) / dtype_scale(out->dtype, 0));
    int32_t from = dtype_zero_point(x->dtype, 0), to = dtype_zero_point(out->dtype, 0);
    int64_t low = scalar_min(out->dtype.storage), high = scalar_max(out->dtype.storage);
    for (int64_t i = 0, count = tensor_count(x); i < count; i++)
        tensor_set_int(out, i, clamp((int64_t)rescale((int32_t)(tensor_get_int(x, i) - from), factor) + to, low, high));
}

void quantised_cast(const Tensor *x, Tensor *out) {
    if (x->dtype.quant && out->dtype.quant && !dtype_per_channel(x->dtype) && !dtype_per_channel(out->dtype)) {
        requantise(x, out);
        return;
    }
    int64_t run_length = 1, channels = 1;
    if (dtype_per_channel(out->dtype)) {
        run_length = shape_product(&out->shape, out->dtype.quant->axis + 1, out->shape.rank);
        channels = out->dtype.quant->count;
    }
    for (int64_t i = 0, count = tensor_count(x); i < count; i++) {
        double real = tensor_real(x, i);
        if (out->dtype.quant) tensor_set_int(out, i, quantise_real(real, out->dtype, i / run_length % channels));
        else tensor_set(out, i, real);
    }
}

const Tensor *requantised(Arena *arena, const Tensor *x, DType dtype) {
    if (dtype_equal(x->dtype, dtype)) return x;
    Tensor *out = tensor_new(arena, dtype, &x->shape);
    if (x->dtype.storage != SCALAR_UINT8 || dtype.storage != SCALAR_UINT8) {
        quantised_cast(x, out);
        return out;
    }
    float gain = dtype_scale(x->dtype, 0) * (1 / dtype_scale(dtype, 0));
    float offset = (float)-dtype_zero_point(x->dtype, 0) * gain;
    for (int64_t i = 0, count = tensor_count(x); i < count; i++) {
        float stored = roundf((float)tensor_get_int(x, i) * gain + offset) + (float)dtype_zero_point(dtype, 0);
        tensor_set(out, i, fminf(fmaxf(stored, 0), UINT8_MAX));
    }
    return out;
}
