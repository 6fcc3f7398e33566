// The compile-time functions that only the Ethos-U's rules call.
#include "sema/eval/builtins/builtin.h"

#include "codegen/ethosu/ops/definitions.h"
#include "codegen/ethosu/ops/vocabulary.h"
#include "codegen/ethosu/place/program.h"
#include "codegen/ethosu/sketch.h"
#include "sema/eval/frame.h"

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
        if (!native_fit_bent_line(row, input, results->dtype, call->args[2].integer, &line)) return NONE_VALUE;
        for (int tap = 0; tap < 2; tap++) tensor_set_int(weights, tap * channels + channel, line.weights[tap]);
        tensor_set_int(bias, channel, line.bias);
        tensor_set_int(scales, 2 * channel, line.scale.multiplier);
        tensor_set_int(scales, 2 * channel + 1, line.scale.shift);
    }
    Value parts[] = {eval_constant(call->eval, weights, call->span), eval_constant(call->eval, bias, call->span),
                     eval_constant(call->eval, scales, call->span)};
    return value_tuple(call->eval->arena, parts, COUNT_OF(parts));
}

// Reads `count` lengths from an argument. Whatever is longer than the hardware takes counts as the longest that it
// does.
static bool read_lengths(const BuiltinCall *call, int index, int count, int longest, int *lengths) {
    Value given = call->args[index];
    if (!value_is_sequence(given) || given.list->count != count) return false;
    for (int i = 0; i < count; i++) lengths[i] = (int)clamp(given.list->items[i].integer, 1, longest);
    return true;
}

static Value kernel_cycles(BuiltinCall *call) {
    enum { KIND, RESULT, BITS, WINDOW, INPUTS, STRIDES, DILATION, HAS_TABLE };
    enum { LONGEST_WINDOW = 256, LONGEST_STRIDE = 3, LONGEST_DILATION = 2 };
    static const struct {
        const char *name;
        NativeKind kind;
    } KINDS[] = {{.name = "conv2d", .kind = NATIVE_CONV},
                 {.name = "depthwise_conv2d", .kind = NATIVE_DEPTHWISE},
                 {.name = "pool", .kind = NATIVE_MAX_POOL},
                 {.name = "elementwise", .kind = NATIVE_MULTIPLY}};
    if (call->eval->is_tracing) return UNKNOWN_VALUE;
    const Class *target = call->eval->target;
    const Binding *name = target ? scope_find_own(target->members, intern(call->ctx, "CONFIG")) : NULL;
    const EthosuConfig *config =
        name && name->value.kind == VALUE_STRING ? ethosu_config_named(name->value.string) : NULL;
    if (!config) return eval_refuse(call->eval, call->span, "the target is not an Ethos-U");

    size_t kind = 0;
    while (kind < COUNT_OF(KINDS) && !str_equal(KINDS[kind].name, call->args[KIND].string)) kind++;
    if (kind == COUNT_OF(KINDS)) return builtin_expected(call, KIND, "conv2d, depthwise_conv2d, pool or elementwise");
    int result[3];
    if (!read_lengths(call, RESULT, 3, ETHOSU_MAX_LENGTH, result))
        return builtin_expected(call, RESULT, "a height, a width and a depth");
    EthosuExtent extent = {.height = result[0], .width = result[1], .depth = result[2]};
    KernelSketch sketch =
        sketch_pointwise(KINDS[kind].kind, extent, call->args[BITS].integer > 8 ? SCALAR_INT16 : SCALAR_INT8);
    if (sketch.kind == NATIVE_CONV) sketch.input_depth = (int)clamp(call->args[INPUTS].integer, 1, ETHOSU_MAX_LENGTH);
    sketch.has_table = call->args[HAS_TABLE].integer;
    if (!native_is_elementwise(sketch.kind)) {
        if (!read_lengths(call, WINDOW, 2, LONGEST_WINDOW, sketch.taps))
            return builtin_expected(call, WINDOW, "a pair");
        if (!read_lengths(call, STRIDES, 2, LONGEST_STRIDE, sketch.strides))
            return builtin_expected(call, STRIDES, "a pair");
        if (!read_lengths(call, DILATION, 2, LONGEST_DILATION, sketch.dilation))
            return builtin_expected(call, DILATION, "a pair");
    }
    return value_float(sketch_cycles(call->ctx, sketch_system(call->ctx, config), &sketch));
}

const Builtin ethosu_builtins[] = {
    {.name = "R.kernel_cycles",
     .signature =
         "kind: str, result: ints, bits: int = 8, window: ints = (1, 1), inputs: int = 1, strides: ints = (1, 1), "
         "dilation: ints = (1, 1), has_table: bool = False",
     .doc =
         "The modelled cycles of one Ethos-U kernel with a result of (height, width, depth), for choosing among forms.",
     .call = kernel_cycles},
    {"R.sum_factors", "sum",
     "For an aligned 8-bit `R.ethosu.elementwise` sum: `factors`, `scale` and `rounding` that always give the same, or "
     "None.",
     sum_factors},
    {"R.bent_lines", "results, input: dtype, reads_value: bool = False",
     "The weights, bias and scale with which two taps, a value's negative part and the result for its positive part, "
     "give each channel's row of 256 results, or None. With `reads_value`, the first tap is the whole value.",
     bent_lines},
    {0},
};
