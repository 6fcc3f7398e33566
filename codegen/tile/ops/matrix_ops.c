// `R.matrix`: what the matrix engine does for quantised layers, beyond a plain product.
#include "codegen/tile/ops/native.h"
#include "sema/ops/elements.h"
#include "sema/ops/infer.h"
#include "sema/ops/quantised/kernels.h"

// The portable convolution reads only the parameters that it shares with this one.
static const Op *portable_convolution(Context *ctx, const Call *call) {
    return op_find(ctx, format(ctx->arena, "nn.conv%dd", (int)strlen(arg_string(call, "data_layout")) - 2));
}

const Type *infer_matrix_conv(Infer *in) {
    const char *const layouts[] = {"data_layout", "kernel_layout", "out_layout"};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (arg_given(in->call, layouts[i]) && strpbrk(arg_string(in->call, layouts[i]), "0123456789"))
            return infer_error(in, layouts[i], "%s takes no layout with blocks", infer_name(in));
    for (int i = 0; i < 2; i++) {
        const char *param = i ? "weight" : "data";
        Scalar scalar = arg_type(in->call, param)->dtype.storage;
        if (scalar != SCALAR_INT8 && scalar != SCALAR_UNKNOWN)
            return infer_error(in, param, "%s takes int8, not %s", infer_name(in), scalar_name(scalar));
    }
    int64_t pad_value = arg_int(in->call, "pad_value");
    if (pad_value < INT8_MIN || pad_value > INT8_MAX)
        return infer_error(in, "pad_value", "%s needs a `pad_value` that an int8 holds", infer_name(in));
    if (arg_dtype(in->call, "out_dtype").storage != SCALAR_INT32)
        return infer_error(in, "out_dtype", "%s gives int32", infer_name(in));
    const Op *own = in->call->op, *portable = portable_convolution(in->ctx, in->call);
    if (!portable) return infer_error(in, "data_layout", "%s takes one to three spatial axes", infer_name(in));
    Op named = *portable;
    named.name = own->name;
    in->call->op = &named;
    const Type *type = portable->infer(in);
    in->call->op = own;
    return type;
}

// The index along the axis that a layout gives that letter, of element `place`.
static int64_t index_along(const Tensor *tensor, const char *layout, char letter, int64_t place) {
    int axis = (int)(strchr(layout, letter) - layout);
    return place / shape_product(&tensor->shape, axis + 1, tensor->shape.rank) % tensor->shape.dims[axis];
}

// Padding with p is the same as padding x - p with zeros, and adding p times each channel's weights.
bool run_matrix_conv(Run *run) {
    const Tensor *x = arg_tensor(run->call, "data"), *weights = arg_tensor(run->call, "weight");
    int64_t pad_value = arg_int(run->call, "pad_value");
    Tensor *centred = tensor_new(run->scratch, PLAIN(SCALAR_INT16), &x->shape);
    for (int64_t i = 0; i < tensor_count(x); i++) tensor_set_int(centred, i, tensor_get_int(x, i) - pad_value);
    Call call = {.op = portable_convolution(run->ctx, run->call),
                 .signature = run->call->signature,
                 .args = COPY_ARRAY(run->scratch, Value, run->call->args, run->call->signature->count),
                 .is_lenient = true};
    call.args[0] = value_tensor(centred);
    Run plain = *run;
    plain.call = &call;
    if (!call.op->run(&plain)) return false;

    const char *kernel_layout = arg_string(&call, "kernel_layout"), *out_layout = arg_string(&call, "out_layout");
    int64_t *sums = NEW_ARRAY(run->scratch, int64_t, weights->shape.dims[strchr(kernel_layout, 'O') - kernel_layout]);
    for (int64_t i = 0; i < tensor_count(weights); i++)
        sums[index_along(weights, kernel_layout, 'O', i)] += tensor_get_int(weights, i);
    for (int64_t i = 0; i < tensor_count(run->out); i++)
        tensor_set_int(run->out, i,
                       tensor_get_int(run->out, i) + pad_value * sums[index_along(run->out, out_layout, 'C', i)]);
    return true;
}

const Type *infer_matrix_requantise(Infer *in) {
    const Type *sums = arg_type(in->call, "sums");
    DType result = arg_dtype(in->call, "out_dtype");
    int axis;
    if (!result.quant || dtype_per_channel(result) || !storage_has_kernels(result.storage))
        return infer_error(in, "out_dtype", "%s gives quantised int8, uint8 or int16, with one scale", infer_name(in));
    if (!infer_axis(in, "axis", sums->rank, &axis)) return NULL;
    for (int i = 0; i < 3; i++) {
        const char *param = in->call->signature->params[i].name;
        const Type *type = arg_type(in->call, param);
        if (type->dtype.storage != SCALAR_INT32 && type->dtype.storage != SCALAR_UNKNOWN)
            return infer_error(in, param, "%s needs `%s` in int32", infer_name(in), param);
        if (i > 0 && !infer_rank(in, param, 1)) return NULL;
        if (i > 0 && type->dims && sums->dims && !dim_is(type->dims[0], 1) &&
            dim_differs(type->dims[0], sums->dims[axis]))
            return infer_error(in, param, "%s needs one of `%s`, or one for each index of `axis`", infer_name(in),
                               param);
    }
    return type_tensor(in->ctx, result, sums->rank, sums->dims);
}

bool run_matrix_requantise(Run *run) {
    const Tensor *sums = run_operand(run, 0), *mantissas = run_operand(run, 1), *exponents = run_operand(run, 2);
    int axis = (int)arg_int(run->call, "axis");
    int64_t inner = shape_product(&sums->shape, axis + 1, sums->shape.rank);
    DType dtype = run->out->dtype;
    for (int64_t i = 0, count = tensor_count(sums); i < count; i++) {
        int64_t channel = i / inner % sums->shape.dims[axis];
        Multiplier factor = {.mantissa = (int32_t)tensor_get_int(mantissas, channel % tensor_count(mantissas)),
                             .exponent =
                                 (int)clamp(tensor_get_int(exponents, channel % tensor_count(exponents)), -62, 32)};
        int64_t steps = rescale((int32_t)tensor_get_int(sums, i), factor);
        tensor_set_int(run->out, i, saturate(steps + dtype_zero_point(dtype, 0), dtype.storage));
    }
    return true;
}
