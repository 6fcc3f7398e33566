#include "sema/ops/infer.h"

#include "sema/ops/quantised/kernels.h"

static bool infer_plain(Infer *in, const char *const *operands, DType *result) {
    *result = arg_type(in->call, operands[0])->dtype;
    for (int i = 1; operands[i]; i++)
        if (!infer_same_dtype(in, operands[0], operands[i], result)) return false;
    // An operand of unknown type may yet turn out to be quantised.
    if (!arg_given(in->call, "out_dtype")) return true;
    if (result->storage == SCALAR_UNKNOWN) {
        *result = arg_dtype(in->call, "out_dtype");
        return true;
    }
    infer_error(in, "out_dtype", "%s takes `out_dtype` only for quantised tensors, and `%s` is %s", infer_name(in),
                operands[0], dtype_text(in->ctx->arena, *result));
    add_help(in->ctx, "convert the result with `R.astype`");
    return false;
}

bool infer_rescaled(Infer *in, const char *const *operands, DType *result) {
    Arena *arena = in->ctx->arena;
    const char *first = NULL;
    for (int i = 0; operands[i] && !first; i++)
        if (arg_type(in->call, operands[i])->dtype.quant) first = operands[i];
    if (!first) return infer_plain(in, operands, result);

    DType dtype = arg_type(in->call, first)->dtype;
    if (!storage_has_kernels(dtype.storage) && dtype.storage != SCALAR_UNKNOWN)
        return infer_error(in, first, "%s computes on quantised int8, uint8 and int16, not on %s", infer_name(in),
                           scalar_name(dtype.storage));
    for (int i = 0; operands[i]; i++) {
        DType other = arg_type(in->call, operands[i])->dtype;
        if (other.storage == SCALAR_UNKNOWN || (other.quant && other.storage == dtype.storage)) continue;
        infer_error(in, operands[i], "%s needs both operands quantised in one storage, but they are %s and %s",
                    infer_name(in), dtype_text(arena, dtype), dtype_text(arena, other));
        add_help(in->ctx, "convert one with `R.astype`");
        return false;
    }

    *result = arg_given(in->call, "out_dtype") ? arg_dtype(in->call, "out_dtype") : dtype;
    if (!result->quant || dtype_per_channel(*result) || !storage_has_kernels(result->storage))
        return infer_error(in, "out_dtype",
                           "%s on quantised tensors gives int8, uint8 or int16 quantised per tensor, not %s",
                           infer_name(in), dtype_text(arena, *result));
    infer_set(in, "out_dtype", value_dtype(arena, *result));
    return true;
}

static bool has_scale(DType dtype) {
    return dtype.quant && dtype.quant->scales;
}

bool infer_sum_scales(Infer *in, const char *first, const char *second, DType result) {
    DType a = arg_type(in->call, first)->dtype, b = arg_type(in->call, second)->dtype;
    if (!has_scale(a) || !has_scale(b) || !has_scale(result)) return true;
    QuantisedFactors factors = quantised_factors(QUANTISED_ADD, a, b, result);
    if (factors.out.exponent <= 0) return true;
    bool is_first = dtype_scale(a, 0) >= dtype_scale(b, 0);
    infer_error(in, is_first ? first : second, "%s cannot bring an operand of scale %g to a result of scale %g",
                infer_name(in), dtype_scale(is_first ? a : b, 0), dtype_scale(result, 0));
    add_note(in->ctx, "TFLite's integer arithmetic overflows unless an operand's scale is below %d times the result's",
             1 << (factors.lift - 1));
    add_help(in->ctx, "if the operand is a mask, give it a smaller fill value, or use `R.where`");
    return false;
}
