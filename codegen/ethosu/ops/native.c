#include "codegen/ethosu/ops/definitions.h"

const char *const native_pool_kinds[] = {"max", "average", "sum", "min", "argmax", NULL};
const char *const native_elementwise_kinds[] = {
    "multiply", "add",   "subtract",  "min",           "max",     "leaky_relu", "abs", "clz",     "shr", "shl",
    "divide",   "equal", "not_equal", "greater_equal", "greater", "and",        "or",  "and_not", NULL,
};
const char *const native_roundings[] = {"double", "truncate", "natural", NULL};
const char *const native_upscales[] = {"nearest", "zeros", NULL};
const char *const native_resize_kinds[] = {"nearest", "bilinear", NULL};
const char *const native_curves[] = {"tanh", "sigmoid", NULL};

bool op_is_native(const Op *op) {
    return op->run == native_run;
}

// -1 unless the argument is one of the strings.
static int choice(const Call *call, const char *param, const char *const *choices) {
    Value value = arg(call, param);
    for (int i = 0; value.kind == VALUE_STRING && choices[i]; i++)
        if (str_equal(value.string, choices[i])) return i;
    return -1;
}

static NativeScale scale_of(Value pair) {
    return (NativeScale){(uint32_t)pair.list->items[0].integer, (int)pair.list->items[1].integer};
}

static int32_t zero_point_of(Value input) {
    if (input.kind == VALUE_NONE) return 0;
    return dtype_zero_point(input.kind == VALUE_NODE ? input.node->type->dtype : input.tensor->dtype, 0);
}

static NativeStage stage_of(const Call *call) {
    NativeStage stage = {.rounding = choice(call, "rounding", native_roundings), .dtype = arg_dtype(call, "out_dtype")};
    if (value_is_sequence(arg(call, "scale"))) stage.scale = scale_of(arg(call, "scale"));
    else stage.channel_scales = arg_tensor(call, "scale");
    stage.zero_point = dtype_zero_point(stage.dtype, 0);

    int64_t limits[2] = {scalar_min(stage.dtype.storage), scalar_max(stage.dtype.storage)};
    if (arg(call, "clamp").kind != VALUE_NONE) arg_ints(call, "clamp", limits, 2);
    stage.low = (int32_t)limits[0];
    stage.high = (int32_t)limits[1];

    Value lut = arg(call, "lut");
    if (lut.kind == VALUE_STRING) stage.function = NATIVE_TANH + choice(call, "lut", native_curves);
    else if (lut.kind != VALUE_NONE) stage.function = NATIVE_TABLE, stage.table = arg_tensor(call, "lut");
    return stage;
}

static void read_window(const Call *call, NativeCall *native) {
    int64_t taps[2] = {1, 1}, strides[2], dilation[2] = {1, 1}, padding[4];
    if (native->kind == NATIVE_CONV || native->kind == NATIVE_DEPTHWISE) {
        native->weights = arg_tensor(call, "w");
        native->bias = arg_tensor(call, "bias");
        const Type *type = arg_type(call, "w");
        for (int i = 0; i < 2; i++) taps[i] = type ? type->dims[1 + i].value : native->weights->shape.dims[1 + i];
        arg_ints(call, "dilation", dilation, 2);
    } else {
        arg_ints(call, "size", taps, 2);
    }
    arg_ints(call, "strides", strides, 2);
    arg_ints(call, "padding", padding, 4);
    native->y = (NativeAxis){taps[0], strides[0], dilation[0], padding[0], padding[2]};
    native->x = (NativeAxis){taps[1], strides[1], dilation[1], padding[1], padding[3]};
    native->upscale = NATIVE_UPSCALE_NEAREST + choice(call, "upscale", native_upscales);
}

static NativeSampling sampling_of(const Call *call, const char *param) {
    int64_t numbers[3];
    arg_ints(call, param, numbers, 3);
    return (NativeSampling){.unit = numbers[0], .step = numbers[1], .offset = numbers[2]};
}

NativeCall native_call(const Call *call) {
    if (*(const NativeKind *)call->op->variant == NATIVE_GATHER)
        return (NativeCall){
            .kind = NATIVE_GATHER, .inputs = {arg(call, "x"), arg(call, "indices")}, .aligned = NATIVE_UNALIGNED};
    NativeCall native = {
        .kind = *(const NativeKind *)call->op->variant,
        .inputs = {call->args[0]},
        .y = {1, 1, 1},
        .x = {1, 1, 1},
        .factors = {1, 1},
        .aligned = NATIVE_UNALIGNED,
        .stage = stage_of(call),
    };
    if (native_is_elementwise(native.kind)) {
        native.kind += choice(call, "kind", native_elementwise_kinds);
        native.inputs[1] = arg(call, "b");
        arg_ints(call, "factors", native.factors, 2);
        List align = arg_list(call, "align");
        if (align.count) native.aligned = (int)align.items[0].integer, native.alignment = scale_of(align.items[1]);
    } else if (native.kind == NATIVE_MATMUL) {
        native.inputs[1] = arg(call, "b");
    } else if (native.kind == NATIVE_RESIZE) {
        native.sampling_y = sampling_of(call, "rows");
        native.sampling_x = sampling_of(call, "columns");
        native.blends = choice(call, "kind", native_resize_kinds);
        native.stage.zero_point = 0;
        return native;
    } else if (param_index(call->signature, "codes") >= 0) {
        native.inputs[1] = arg(call, "codes");
        native.bias = arg_tensor(call, "bias");
    } else if (native.kind != NATIVE_IDENTITY) {
        read_window(call, &native);
        if (native.kind == NATIVE_MAX_POOL) native.kind += choice(call, "kind", native_pool_kinds);
    }

    if (arg_given(call, "raw") && arg_int(call, "raw")) native.stage.zero_point = 0;
    else
        for (int i = 0; i < 2; i++) native.zero_points[i] = zero_point_of(native.inputs[i]);
    return native;
}
