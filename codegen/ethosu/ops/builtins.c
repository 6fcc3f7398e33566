// The compile-time functions that only the Ethos-U's rules call.
#include "sema/eval/builtins/builtin.h"

#include "codegen/ethosu/ops/definitions.h"
#include "codegen/ethosu/ops/vocabulary.h"

static Value sum_factors(BuiltinCall *call) {
    const Node *sum = call->args[0].kind == VALUE_NODE ? call->args[0].node : NULL;
    if (!sum) return builtin_expected(call, 0, "a tensor");
    if (!node_is(sum, "ethosu.elementwise")) return NONE_VALUE;
    NativeCall aligned = native_call(&sum->call), factored;
    if (!native_factor_sum(&aligned, node_operand(sum, 0)->type->dtype.storage, &factored)) return NONE_VALUE;

    Arena *arena = call->eval->arena;
    int64_t scale[] = {factored.stage.scale.multiplier, factored.stage.scale.shift};
    Value keywords = value_new_dict(arena);
    dict_set(arena, keywords.dict, value_string(call->ctx, "factors"), value_ints(arena, factored.factors, 2));
    dict_set(arena, keywords.dict, value_string(call->ctx, "scale"), value_ints(arena, scale, 2));
    dict_set(arena, keywords.dict, value_string(call->ctx, "rounding"),
             value_string(call->ctx, native_roundings[factored.stage.rounding]));
    return keywords;
}

static Value bent_lines(BuiltinCall *call) {
    const Tensor *results = call->args[0].kind == VALUE_NODE ? node_constant(call->args[0].node) : NULL;
    DType input = *call->args[1].dtype;
    if (!results || scalar_bits(results->dtype.storage) != 8 || !scalar_is_int(results->dtype.storage) ||
        dtype_per_channel(results->dtype) || results->shape.rank != 2 || results->shape.dims[1] != BYTE_TABLE_ENTRIES)
        return builtin_expected(call, 0, "an 8-bit constant with a row of 256 for each channel");
    if (scalar_bits(input.storage) != 8 || !scalar_is_int(input.storage) || dtype_per_channel(input))
        return builtin_expected(call, 1, "an 8-bit type");

    Arena *arena = call->ctx->arena;
    int64_t channels = results->shape.dims[0];
    Tensor *weights = tensor_new(arena, PLAIN(SCALAR_INT16), &(Shape){4, {1, 1, 2, channels}});
    Tensor *bias = tensor_new(arena, PLAIN(SCALAR_INT32), &(Shape){1, {channels}});
    Tensor *scales = tensor_new(arena, PLAIN(SCALAR_INT64), &(Shape){2, {channels, 2}});
    for (int64_t channel = 0; channel < channels; channel++) {
        int32_t row[BYTE_TABLE_ENTRIES];
        for (int i = 0; i < BYTE_TABLE_ENTRIES; i++)
            row[i] = (int32_t)tensor_get_int(results, channel * BYTE_TABLE_ENTRIES + i);
        BentLine line;
        if (!native_fit_bent_line(row, input, results->dtype, &line)) return NONE_VALUE;
        for (int tap = 0; tap < 2; tap++) tensor_set_int(weights, tap * channels + channel, line.weights[tap]);
        tensor_set_int(bias, channel, line.bias);
        tensor_set_int(scales, 2 * channel, line.scale.multiplier);
        tensor_set_int(scales, 2 * channel + 1, line.scale.shift);
    }
    Value parts[] = {eval_constant(call->eval, weights, call->span), eval_constant(call->eval, bias, call->span),
                     eval_constant(call->eval, scales, call->span)};
    return value_tuple(call->eval->arena, parts, COUNT_OF(parts));
}

const Builtin ethosu_builtins[] = {
    {"R.sum_factors", "sum",
     "For an aligned 8-bit `R.ethosu.elementwise` sum: `factors`, `scale` and `rounding` that always give the same, or "
     "None.",
     sum_factors},
    {"R.bent_lines", "results, input: dtype",
     "The weights, bias and scale with which two taps, a value's negative part and the result for its positive part, "
     "give each channel's row of 256 results, or None.",
     bent_lines},
    {0},
};
