// Changes of element type.
#include <math.h>

#include "sema/ops/infer.h"
#include "sema/ops/quantised/kernels.h"

// Checks that scales per channel fit the tensor.
static const Type *infer_retyped(Infer *in, const Type *type, DType dtype) {
    if (dtype_per_channel(dtype) && type->rank != UNKNOWN_RANK) {
        int axis = dtype.quant->axis;
        if (axis >= type->rank || (type->dims && dim_differs(type->dims[axis], dim_const(dtype.quant->count)))) {
            infer_error(in, "dtype", "%s has %d scales for axis %d, which do not fit %s", infer_name(in),
                        dtype.quant->count, axis, type_text(in->ctx, type));
            return NULL;
        }
    }
    return type_with_dtype(in->ctx, type, dtype);
}

static const Type *infer_astype(Infer *in) {
    const Type *type = arg_type(in->call, "x");
    DType from = type->dtype, to = arg_dtype(in->call, "dtype"), plain = from.quant ? to : from;
    if ((from.quant || to.quant) && !plain.quant && plain.storage != SCALAR_UNKNOWN &&
        !scalar_is_float(plain.storage)) {
        infer_error(in, "dtype", "%s converts quantised tensors to and from floats, not %s", infer_name(in),
                    scalar_name(plain.storage));
        add_help(in->ctx, "`R.bitcast` keeps the stored integers and changes their type");
        return NULL;
    }
    return infer_retyped(in, type, to);
}

static bool run_astype(Run *run) {
    const Tensor *x = arg_tensor(run->call, "x");
    Tensor *out = run->out;
    if (x->dtype.quant || out->dtype.quant) {
        quantised_cast(x, out);
        return true;
    }
    bool is_integral = !scalar_is_float(x->dtype.storage) && !scalar_is_float(out->dtype.storage);
    for (int64_t i = 0, count = tensor_count(x); i < count; i++)
        if (out->dtype.storage == SCALAR_BOOL) tensor_set_int(out, i, tensor_get(x, i) != 0);
        else if (is_integral) tensor_set_int(out, i, tensor_get_int(x, i));
        else tensor_set(out, i, tensor_get(x, i));
    return true;
}

static const Type *infer_bitcast(Infer *in) {
    const Type *type = arg_type(in->call, "x");
    DType to = arg_dtype(in->call, "dtype");
    Scalar from = type->dtype.storage;
    if (from != SCALAR_UNKNOWN && to.storage != SCALAR_UNKNOWN && scalar_bits(from) != scalar_bits(to.storage))
        return infer_error(in, "dtype", "%s keeps the bits, but %s has %d and %s has %d", infer_name(in),
                           scalar_name(from), scalar_bits(from), scalar_name(to.storage), scalar_bits(to.storage));
    if (to.storage == SCALAR_BOOL && from != SCALAR_BOOL && from != SCALAR_UNKNOWN)
        return infer_error(in, "dtype", "%s cannot make bools, which have only two values", infer_name(in));
    return infer_retyped(in, type, to);
}

static bool run_bitcast(Run *run) {
    memcpy(run->out->data, arg_tensor(run->call, "x")->data, tensor_bytes(run->out));
    return true;
}

// A scale or zero point is one number, or one for each index of the axis.
static bool check_parameter(Infer *in, const char *param, const Type *data, int axis) {
    const Type *type = arg_type(in->call, param);
    if (type->rank > 1) return infer_error(in, param, "%s needs a `%s` of at most one axis", infer_name(in), param);
    if (type->rank < 1 || !type->dims || !data->dims || dim_is(type->dims[0], 1)) return true;
    Dim length = data->rank ? data->dims[axis] : dim_const(1);
    return !dim_differs(type->dims[0], length) ||
           infer_error(in, param, "%s has %s values of `%s` for an axis of length %s", infer_name(in),
                       dim_text(in->ctx, type->dims[0]), param, dim_text(in->ctx, length));
}

static bool is_quantise(const Call *call) {
    return str_equal(call->op->name, "quantize");
}

static bool is_wide_float(Scalar scalar) {
    return scalar_is_float(scalar) && scalar_bits(scalar) >= 16;
}

static const Type *infer_affine(Infer *in) {
    const Type *data = arg_type(in->call, "data");
    DType result = arg_dtype(in->call, "out_dtype");
    int axis = 0;
    if ((data->rank != 0 && !infer_axis(in, "axis", data->rank, &axis)) || !infer_float(in, "scale") ||
        !check_parameter(in, "scale", data, axis) || !check_parameter(in, "zero_point", data, axis))
        return NULL;
    if (result.quant) {
        infer_error(in, "out_dtype", "%s gives a plain type", infer_name(in));
        add_help(in->ctx, "`R.astype` converts to and from quantised types");
        return NULL;
    }
    bool goes_down = is_quantise(in->call);
    Scalar real = goes_down ? data->dtype.storage : result.storage,
           coded = goes_down ? result.storage : data->dtype.storage;
    if (real != SCALAR_UNKNOWN && !is_wide_float(real))
        return infer_error(in, goes_down ? "data" : "out_dtype", "%s needs floats for its real values, not %s",
                           infer_name(in), scalar_name(real));
    if (coded == SCALAR_BOOL || is_wide_float(coded))
        return infer_error(in, goes_down ? "out_dtype" : "data",
                           "%s needs integers or narrow floats for its codes, not %s", infer_name(in),
                           scalar_name(coded));
    return type_with_dtype(in->ctx, data, result);
}

static bool run_affine(Run *run) {
    const Tensor *x = arg_tensor(run->call, "data"), *scales = arg_tensor(run->call, "scale");
    const Tensor *zeros = arg_tensor(run->call, "zero_point");
    int64_t stride = x->shape.rank ? shape_product(&x->shape, (int)arg_int(run->call, "axis") + 1, x->shape.rank) : 1;
    int64_t scale_count = tensor_count(scales), zero_count = tensor_count(zeros);
    Scalar to = run->out->dtype.storage;
    bool goes_down = is_quantise(run->call);
    for (int64_t i = 0, count = tensor_count(x); i < count; i++) {
        double scale = tensor_get(scales, i / stride % scale_count), zero = tensor_get(zeros, i / stride % zero_count);
        double value = tensor_get(x, i);
        if (!goes_down) value = (value - zero) * scale;
        else value = scalar_round(x->dtype.storage, value / scale);
        if (goes_down && scalar_is_int(to))
            value = fmin(fmax(nearbyint(value) + zero, (double)scalar_min(to)), (double)scalar_max(to));
        else if (goes_down) value += zero;
        tensor_set(run->out, i, value);
    }
    return true;
}

const Op cast_ops[] = {
    {"astype", "x: Tensor, dtype: dtype",
     "Converts to another element type. With quantised types it quantises, requantises or dequantises as TFLite does.",
     OP_POINTWISE | OP_QUANTISED | OP_PER_CHANNEL, infer_astype, run_astype},
    {"bitcast", "x: Tensor, dtype: dtype", "The same bits, as another element type of that size.",
     OP_QUANTISED | OP_PER_CHANNEL | OP_EXTENSION, infer_bitcast, run_bitcast},
    {"quantize", "data: Tensor, scale: Tensor, zero_point: Tensor, axis: int = -1, out_dtype: dtype = \"int8\"",
     "round(data / scale) + zero_point, saturated, as plain integers.", 0, infer_affine, run_affine},
    {"dequantize", "data: Tensor, scale: Tensor, zero_point: Tensor, axis: int = -1, out_dtype: dtype = \"float32\"",
     "(data - zero_point) * scale, of plain integers.", 0, infer_affine, run_affine},
    {0},
};
