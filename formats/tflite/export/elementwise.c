// Operators on single elements, and reductions.
#include <math.h>

#include "formats/tflite/builtins.h"
#include "formats/tflite/export/exporter.h"
#include "formats/tflite/fusion.h"

static int32_t export_reduction(Exporter *exporter, const Call *call, const char *builtin) {
    int64_t axes[MAX_RANK];
    int count = arg_ints(call, "axis", axes, MAX_RANK);
    int32_t x = first_operand(exporter);
    Tensor result = result_like(exporter);
    if (str_starts_with(builtin, "REDUCE")) result.dtype = tensor_at(exporter, x).dtype;
    if (result.dtype.storage != tensor_at(exporter, x).dtype.storage)
        return refuse(exporter, "TFLite's %s keeps the element type", builtin);
    if (result.dtype.storage == SCALAR_BOOL) builtin = node_is(exporter->node, "max") ? "REDUCE_ANY" : "REDUCE_ALL";
    int32_t y = EMIT(exporter, builtin, result, x, add_vector(exporter, axes, count));
    set_bool(exporter, "keep_dims", arg_int(call, "keepdims"));
    return rescaled(exporter, y);
}

static int32_t export_index(Exporter *exporter, const Call *call, const char *builtin) {
    int64_t axis;
    int32_t x = along_one_axis(exporter, call, &axis);
    Tensor result = result_like(exporter), places = {result.dtype, tensor_at(exporter, x).shape};
    for (int64_t i = axis + 1; i < places.shape.rank; i++) places.shape.dims[i - 1] = places.shape.dims[i];
    places.shape.rank--;
    int32_t y = EMIT(exporter, builtin, places, x, add_scalar(exporter, axis));
    set_text(exporter, "output_type", result.dtype.storage == SCALAR_INT32 ? "INT32" : "INT64");
    return reshaped(exporter, y, result.dtype, result.shape);
}

static int32_t export_unary(Exporter *exporter, const Call *call, const DirectBuiltin *direct) {
    int32_t y = EMIT(exporter, direct->builtin, result_like(exporter), first_operand(exporter));
    if (direct->flag) set_bool(exporter, direct->flag, direct->flag_value);
    if (direct->real) set_float(exporter, direct->real, arg_float(call, direct->real));
    return y;
}

int32_t export_direct(Exporter *exporter, const Call *call) {
    const DirectBuiltin *direct = direct_for_op(call->op->name);
    Tensor result = result_like(exporter);
    int32_t a = first_operand(exporter);
    DType from = tensor_at(exporter, a).dtype;
    if (from.quant && !direct->takes_quantised)
        return refuse(exporter, "TFLite's %s takes no quantised tensors", direct->builtin);
    if (direct->form == FORM_REDUCTION) return export_reduction(exporter, call, direct->builtin);
    if (direct->form == FORM_INDEX) return export_index(exporter, call, direct->builtin);
    if (result.dtype.storage != from.storage && result.dtype.storage != SCALAR_BOOL && direct->form != FORM_STORED)
        return refuse(exporter, "TFLite's %s does not turn %s into %s", direct->builtin, scalar_name(from.storage),
                      scalar_name(result.dtype.storage));
    if (direct->form == FORM_UNARY) return export_unary(exporter, call, direct);

    int32_t b = operand(exporter, "x2");
    TfliteOperator *layer = fusing_producer(exporter);
    if (layer) {
        vec_last(&layer->inputs) = b;
        return a;
    }
    if (direct->form == FORM_STORED) a = rescaled(exporter, a), b = rescaled(exporter, b);
    int32_t y = EMIT(exporter, direct->builtin, result, a, b);
    if (direct->form == FORM_ARITHMETIC) set_text(exporter, "fused_activation_function", "NONE");
    if (node_is(exporter->node, "add") || node_is(exporter->node, "subtract"))
        set_bool(exporter, "pot_scale_int16", false);
    return y;
}

static int32_t export_clip(Exporter *exporter, const Call *call) {
    (void)call;
    double low, high;
    if (!clip_limits(exporter->node, &low, &high)) return refuse(exporter, "TFLite needs its limits as numbers");
    const ClipBuiltin *clip = clip_between(low, high);
    Tensor result = result_like(exporter);
    int32_t x = first_operand(exporter);
    TfliteOperator *layer = fusing_producer(exporter);
    if (layer) {
        vec_each(option, &layer->options)
            if (str_equal(option->name, "fused_activation_function")) option->text = clip->name;
        return x;
    }
    bool has_builtin = result.dtype.quant ? result.dtype.storage == tensor_at(exporter, x).dtype.storage
                                          : result.dtype.storage == SCALAR_FLOAT32;
    if (clip && has_builtin) return EMIT(exporter, clip->name, result, x);
    x = rescaled(exporter, x);
    if (!isinf(low)) x = EMIT(exporter, "MAXIMUM", result, x, add_number(exporter, result.dtype, low));
    high = fmax(low, high); // where the limits cross, the lower one wins
    return isinf(high) ? x : EMIT(exporter, "MINIMUM", result, x, add_number(exporter, result.dtype, high));
}

static int32_t export_silu(Exporter *exporter, const Call *call) {
    Tensor result = result_like(exporter);
    if (result.dtype.quant) return refuse(exporter, "TFLite has no `R.%s` that rounds once", call->op->name);
    int32_t x = first_operand(exporter);
    return EMIT(exporter, "MUL", result, x, EMIT(exporter, "LOGISTIC", result, x));
}

static int32_t export_prelu(Exporter *exporter, const Call *call) {
    Tensor result = result_like(exporter), alpha = tensor_at(exporter, operand(exporter, "alpha"));
    if (alpha.shape.rank == 1)
        for (int64_t axis = arg_int(call, "axis") + 1; axis < result.shape.rank; axis++)
            alpha.shape.dims[alpha.shape.rank++] = 1;
    return EMIT(exporter, "PRELU", result, first_operand(exporter),
                reshaped(exporter, operand(exporter, "alpha"), alpha.dtype, alpha.shape));
}

static int32_t export_astype(Exporter *exporter, const Call *call) {
    Tensor result = result_like(exporter);
    DType from = arg_type(call, "x")->dtype, plain = from.quant ? result.dtype : from;
    if (dtype_equal(from, result.dtype)) return first_operand(exporter);
    if ((from.quant || result.dtype.quant) && !plain.quant && plain.storage != SCALAR_FLOAT32)
        return refuse(exporter, "TFLite converts quantised tensors only to and from float32");
    bool is_half = from.storage == SCALAR_FLOAT16 && result.dtype.storage == SCALAR_FLOAT32;
    return EMIT(exporter,
                result.dtype.quant      ? "QUANTIZE"
                : from.quant || is_half ? "DEQUANTIZE"
                                        : "CAST",
                result, first_operand(exporter));
}

static int32_t export_top_k(Exporter *exporter, const Call *call) {
    const Type *type = exporter->node->type;
    int last = arg_type(call, "data")->rank - 1;
    if (!arg_is(call, "ret_type", "both") || !arg_int(call, "largest") || arg_int(call, "axis") != last ||
        (type->fields[1]->dtype.storage != SCALAR_INT32 && type->fields[1]->dtype.storage != SCALAR_INT16))
        return refuse(exporter, "TFLite's TOPK_V2 gives the greatest along the last axis, with int32 or int16 indices");
    TfliteOperator op = {.name = "TOPK_V2"};
    vec_push(exporter->ctx->arena, &op.inputs, first_operand(exporter));
    vec_push(exporter->ctx->arena, &op.inputs, add_scalar(exporter, type->fields[0]->dims[last].value));
    add_with_all_results(exporter, op);
    return TFLITE_NO_TENSOR;
}

static int32_t export_cumsum(Exporter *exporter, const Call *call) {
    Tensor result = result_like(exporter);
    if (!dtype_equal(result.dtype, arg_type(call, "data")->dtype))
        return refuse(exporter, "TFLite's CUMSUM keeps the element type");
    int64_t axis;
    int32_t x = along_one_axis(exporter, call, &axis),
            y = EMIT(exporter, "CUMSUM", result, x, add_scalar(exporter, axis));
    set_bool(exporter, "exclusive", arg_int(call, "exclusive"));
    return y;
}

static int32_t export_where(Exporter *exporter, const Call *call) {
    (void)call;
    Tensor result = result_like(exporter);
    int32_t operands[] = {first_operand(exporter), operand(exporter, "x1"), operand(exporter, "x2")};
    // With more axes, SELECT_V2 takes only operands of one shape.
    for (size_t i = 0; i < COUNT_OF(operands) && result.shape.rank > KERNEL_MAX_RANK; i++) {
        Tensor own = tensor_at(exporter, operands[i]);
        if (shape_equal(&own.shape, &result.shape)) continue;
        operands[i] = EMIT(exporter, "BROADCAST_TO", ((Tensor){.dtype = own.dtype, .shape = result.shape}), operands[i],
                           add_vector(exporter, result.shape.dims, result.shape.rank));
    }
    return emit(exporter, "SELECT_V2", result, operands, COUNT_OF(operands));
}

const Export elementwise_exports[] = {
    {.op = "astype", .write = export_astype},
    {.op = "clip", .write = export_clip},
    {.op = "cumsum", .write = export_cumsum},
    {.op = "nn.prelu", .write = export_prelu},
    {.op = "nn.relu", .write = export_clip},
    {.op = "nn.silu", .write = export_silu},
    {.op = "topk", .write = export_top_k},
    {.op = "where", .write = export_where},
    {0},
};
