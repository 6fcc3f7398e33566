// The element types that convolutions and matrix products take and give.
#include "sema/ir/builder.h"
#include "sema/ops/infer.h"
#include "sema/ops/layers/product.h"
#include "sema/ops/quantised/kernels.h"

static bool infer_plain(Infer *in, const char *a, const char *b, DType *dtype) {
    if (!arg_given(in->call, "out_dtype")) return infer_same_dtype(in, a, b, dtype);
    *dtype = arg_dtype(in->call, "out_dtype");
    if (!dtype->quant || arg_type(in->call, a)->dtype.storage == SCALAR_UNKNOWN) return true;
    infer_error(in, "out_dtype", "%s gives a quantised result only from quantised operands", infer_name(in));
    add_help(in->ctx, "quantise the result with `R.astype`, or the whole model with `npus quantize`");
    return false;
}

static bool check_operand(Infer *in, const char *param, int channel_axis) {
    DType dtype = arg_type(in->call, param)->dtype;
    if (dtype.storage == SCALAR_UNKNOWN) return true;
    if (!dtype.quant || !storage_has_kernels(dtype.storage)) {
        infer_error(in, param, "%s needs both operands quantised as int8, uint8 or int16, or neither, but `%s` is %s",
                    infer_name(in), param, dtype_text(in->ctx->arena, dtype));
        add_help(in->ctx, "convert it with `R.astype`");
        return false;
    }
    return !dtype_per_channel(dtype) || dtype.quant->axis == channel_axis ||
           infer_error(in, param,
                       "%s takes scales per channel only along the output channels of weights, not axis %d of `%s`",
                       infer_name(in), dtype.quant->axis, param);
}

static bool infer_bias(Infer *in, Scalar activations, const Dim *channels) {
    if (param_index(in->call->signature, "bias") < 0) return true;
    bool is_static = channels && dim_is_static(*channels);
    Scalar usual = activations == SCALAR_INT16 ? SCALAR_INT64 : SCALAR_INT32;
    if (!arg_given(in->call, "bias")) {
        Shape shape = {1, {is_static ? channels->value : -1}};
        if (activations == SCALAR_UNKNOWN || !shape_fits(&shape, usual)) return true;
        Builder leaves = {in->ctx, .span = in->span};
        infer_set(in, "bias", value_node(build_constant(&leaves, tensor_new(in->ctx->arena, PLAIN(usual), &shape))));
        return true;
    }
    const Type *bias = arg_type(in->call, "bias");
    Scalar storage = bias->dtype.storage;
    bool is_integer = storage == SCALAR_INT32 || storage == usual || activations == SCALAR_UNKNOWN;
    if (storage != SCALAR_UNKNOWN && (!is_integer || bias->dtype.quant)) {
        infer_error(in, "bias", "%s on quantised %s needs a `bias` of plain %s, not %s", infer_name(in),
                    scalar_name(activations), scalar_name(usual), dtype_text(in->ctx->arena, bias->dtype));
        add_note(in->ctx, "the bias is added to the sums, so its unit is the product of the operands' scales");
        return false;
    }
    if (!infer_rank(in, "bias", 1)) return false;
    return !bias->dims || !channels || !dim_differs(bias->dims[0], *channels) ||
           infer_error(in, "bias", "%s has %s output channels, but a `bias` for %s", infer_name(in),
                       dim_text(in->ctx, *channels), dim_text(in->ctx, bias->dims[0]));
}

bool infer_product_dtype(Infer *in, const char *a, const char *b, int channel_axis, const Dim *channels, DType *dtype) {
    DType left = arg_type(in->call, a)->dtype;
    if (!left.quant && !arg_type(in->call, b)->dtype.quant) return infer_plain(in, a, b, dtype);
    if (!check_operand(in, a, PER_TENSOR) || !check_operand(in, b, channel_axis)) return false;
    *dtype = arg_dtype(in->call, "out_dtype");
    bool gives_sums = !dtype->quant && (dtype->storage == SCALAR_INT32 || dtype->storage == SCALAR_INT64);
    return (gives_sums || infer_rescaled(in, (const char *[]){a, NULL}, dtype)) &&
           infer_bias(in, left.storage, channels);
}
