#include <math.h>

#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/quantised/fixed_point.h"
#include "sema/ops/quantised/kernels.h"

static bool is_logarithmic(const Call *call) {
    return param_index(call->signature, "beta") < 0;
}

// TFLite's kernels fix the result's scale and zero point.
static bool infer_fixed_dtype(Infer *in, DType from, DType *dtype) {
    Arena *arena = in->ctx->arena;
    bool is_given = arg_given(in->call, "out_dtype");
    if (!infer_rescaled(in, (const char *[]){"data", NULL}, dtype)) return false;
    if (!from.quant || from.storage == SCALAR_UNKNOWN) return true;
    if (is_logarithmic(in->call) && from.storage == SCALAR_INT16)
        return infer_error(in, "data", "%s has no kernel for quantised int16", infer_name(in));
    if (!is_logarithmic(in->call) && !(arg_float(in->call, "beta") > 0))
        return infer_error(in, "beta", "%s on quantised tensors needs a positive `beta`", infer_name(in));
    DType fixed = is_logarithmic(in->call) ? log_softmax_dtype(arena, from.storage)
                                           : softmax_dtype(arena, from.storage, dtype->storage);
    if (is_given && dtype_fit(fixed, *dtype) == FIT_NEVER) {
        infer_error(in, "out_dtype", "%s gives %s, not %s", infer_name(in), dtype_text(arena, fixed),
                    dtype_text(arena, *dtype));
        add_help(in->ctx, "leave `out_dtype` out, and convert the result with `R.astype`");
        return false;
    }
    infer_set(in, "out_dtype", value_dtype(arena, *dtype = fixed));
    return true;
}

static const Type *infer_softmax(Infer *in) {
    const Type *type = arg_type(in->call, "data");
    int axis;
    DType dtype;
    if (!infer_axis(in, "axis", type->rank, &axis) || (!type->dtype.quant && !infer_float(in, "data")) ||
        !infer_fixed_dtype(in, type->dtype, &dtype))
        return NULL;
    return type_with_dtype(in->ctx, type, dtype);
}

static void float_softmax(Run *run, const Tensor *x, int axis, double beta) {
    int64_t length = x->shape.dims[axis], stride = shape_product(&x->shape, axis + 1, x->shape.rank);
    double *row = NEW_ARRAY(run->scratch, double, length);
    bool is_log = is_logarithmic(run->call);
    for (int64_t block = 0, count = tensor_count(x); block < count; block += length * stride)
        for (int64_t first = block; first < block + stride; first++) {
            double largest = -INFINITY, sum = 0;
            for (int64_t i = 0; i < length; i++)
                largest = fmax(largest, row[i] = beta * tensor_get(x, first + i * stride));
            // The largest element adds just 1. It is kept out of `rest`, so that tiny terms count in the logarithm.
            double rest = 0;
            bool has_met_largest = false;
            for (int64_t i = 0; i < length; i++) {
                double power = exp(row[i] -= largest);
                sum += power;
                if (row[i] == 0 && !has_met_largest) has_met_largest = true;
                else rest += power;
                if (!is_log) row[i] = power;
            }
            double log_sum = log1p(rest);
            for (int64_t i = 0; i < length; i++)
                tensor_set(run->out, first + i * stride, is_log ? row[i] - log_sum : row[i] / sum);
        }
}

static bool run_softmax(Run *run) {
    const Tensor *x = arg_tensor(run->call, "data");
    int axis = (int)arg_int(run->call, "axis");
    double beta = is_logarithmic(run->call) ? 1 : arg_float(run->call, "beta");
    if (!x->dtype.quant) float_softmax(run, x, axis, beta);
    else if (is_logarithmic(run->call)) quantised_log_softmax(run, x, axis);
    else quantised_softmax(run, x, axis, beta);
    return true;
}

static const Type *infer_l2_normalize(Infer *in) {
    const Type *type = arg_type(in->call, "data");
    Scalar storage = type->dtype.storage;
    if (!infer_rank_at_least(in, "data", 1)) return NULL;
    if (!type->dtype.quant) return infer_float(in, "data") ? type : NULL;
    if (storage != SCALAR_INT8 && storage != SCALAR_UINT8)
        return infer_fail(in, "data", "has a kernel only for quantised int8 and uint8");
    return type_with_dtype(in->ctx, type,
                           dtype_quantised(in->ctx->arena, storage, 0x1p-7, (int32_t)scalar_min(storage) + 128));
}

static bool run_l2_normalize(Run *run) {
    const Tensor *x = arg_tensor(run->call, "data");
    int64_t length = x->shape.dims[x->shape.rank - 1];
    double *values = tensor_reals(run->scratch, x), zero = dtype_zero_point(x->dtype, 0);
    for (double *row = values; row < values + tensor_count(x); row += length) {
        double squares = 0;
        for (int64_t i = 0; i < length; i++) squares += (row[i] - zero) * (row[i] - zero);
        if (!x->dtype.quant) {
            for (int64_t i = 0; i < length; i++) row[i] /= fmax(sqrt(squares), 1e-6);
            continue;
        }
        Multiplier factor = fixed_inverse_sqrt((int32_t)fmin(squares, INT32_MAX));
        for (int64_t i = 0; i < length; i++) {
            int64_t steps = x->dtype.storage == SCALAR_UINT8
                                ? rescale(128 * (int32_t)(row[i] - zero), factor)
                                : rescale((int32_t)(row[i] - zero),
                                          (Multiplier){.mantissa = factor.mantissa, .exponent = factor.exponent + 7});
            row[i] = (double)saturate(steps + dtype_zero_point(run->out->dtype, 0), x->dtype.storage);
        }
    }
    tensor_store_reals(run->out, values);
    return true;
}

const Op softmax_ops[] = {
    {"nn.softmax", "data: Tensor, axis: int = -1, *, beta: float = 1.0, out_dtype: dtype = None",
     "exp(beta * x), divided by its sum along `axis`.", OP_QUANTISED, infer_softmax, run_softmax},
    {"nn.log_softmax", "data: Tensor, axis: int = -1, *, out_dtype: dtype = None",
     "The logarithm of the softmax along `axis`.", OP_QUANTISED, infer_softmax, run_softmax},
    {"nn.l2_normalize", "data: Tensor",
     "Divides each row along the last axis by its length. A quantised result has scale 1/128.",
     OP_QUANTISED | OP_EXTENSION, infer_l2_normalize, run_l2_normalize},
    {0},
};
