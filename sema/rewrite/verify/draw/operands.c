// What tends to suit each operand of an operator: its rank, its shape, its element type and the range of its values.
#include "sema/rewrite/verify/draw/sketch.h"

static bool is_native(const Sketch *sketch) {
    return sketch->call.op->guesses != NULL;
}

static bool is_depthwise(const Sketch *sketch) {
    return is_native(sketch) && sketch->call.op->guesses->is_depthwise;
}

// The value of a layout attribute, or what a back end says in its place. NULL if there is neither.
static const char *layout_of(const Sketch *sketch, const char *attribute) {
    const OpGuesses *guesses = sketch->call.op->guesses;
    if (!guesses) return arg_string(&sketch->call, attribute);
    return str_equal(attribute, "kernel_layout") ? guesses->kernel_layout : guesses->data_layout;
}

// The first operand is drawn before the attributes, so it has only the wanted result to go by.
static Want first_want(Draw *draw, const Sketch *sketch) {
    Want want = sketch->want;
    bool keeps_shape =
        sketch->call.op->traits & OP_POINTWISE || sketch_is(sketch, "quantize dequantize astype bitcast");
    want.has_shape &= keeps_shape || draw_chance(draw, 2);
    want.is_declared = false;
    if (sketch_is(sketch, "reshape squeeze expand_dims flatten sum mean broadcast_to") && !want.has_shape)
        want.rank = UNKNOWN_RANK;
    if (sketch_spatial_axes(sketch) && want.rank != sketch_spatial_axes(sketch) + 2) {
        want.rank = sketch_spatial_axes(sketch) + 2;
        want.has_shape = false;
    }
    if (sketch_is(sketch, "astype bitcast") && draw_chance(draw, 2)) want.dtype = PLAIN(SCALAR_UNKNOWN);
    if (sketch_is(sketch, "nn.lstm")) want.rank = 3;
    if (sketch_is(sketch, "where")) want.dtype = PLAIN(SCALAR_BOOL);
    if (sketch_is(sketch, "quantize")) want.dtype = PLAIN(SCALAR_FLOAT32);
    if (sketch_is(sketch, "dequantize"))
        want.dtype =
            PLAIN(CHOOSE_FROM(draw, Scalar, SCALAR_INT8, SCALAR_INT8, SCALAR_UINT8, SCALAR_INT16, SCALAR_INT32));
    if (is_native(sketch)) {
        Scalar storage = CHOOSE_FROM(draw, Scalar, SCALAR_INT8, SCALAR_INT8, SCALAR_UINT8, SCALAR_INT16, SCALAR_INT32);
        want.dtype = (DType){storage, storage == SCALAR_INT32 || draw_chance(draw, 6) ? NULL : &OPEN_QUANT};
    }
    return want;
}

// The longest window that fits along the axis of that letter.
static int64_t most_taps(const Sketch *sketch, char letter) {
    int spatial = sketch_spatial_axes(sketch), place = spatial - (letter == 'W' ? 1 : letter == 'H' ? 2 : 3);
    const char *layout = layout_of(sketch, "data_layout");
    int64_t padding[6] = {0}, dilation[3] = {1, 1, 1};
    if (place < 0 || !strchr(layout, letter)) return 1;
    if (value_is_sequence(arg(&sketch->call, "padding"))) arg_ints(&sketch->call, "padding", padding, 6);
    arg_ints(&sketch->call, "dilation", dilation, 3);
    int64_t length = sketch_length(sketch, strchr(layout, letter) - layout) + padding[place] + padding[spatial + place];
    return (length - 1) / MAX(dilation[place], 1) + 1;
}

static Want weight_want(Draw *draw, const Sketch *sketch) {
    Want want = {.dtype = sketch_dtype(sketch), .is_constant = !draw_chance(draw, 8), .is_weight = true};
    if (scalar_is_int(want.dtype.storage) && scalar_bits(want.dtype.storage) > 8 &&
        (want.dtype.quant || is_native(sketch)))
        want.dtype.storage = SCALAR_INT8;
    if (sketch_is(sketch, "linear"))
        return want_with_shape(want, (Shape){2, {draw_length(draw), sketch_length(sketch, -1)}});
    bool is_transposed = strstr(sketch->call.op->name, "transpose");
    const char *layout = layout_of(sketch, "kernel_layout");
    int64_t channels = sketch_channels(sketch);
    int64_t groups = MAX(is_depthwise(sketch) ? channels : arg_int(&sketch->call, "groups"), 1);
    int64_t outputs_per_group = is_depthwise(sketch) || (groups > 1 && !draw_chance(draw, 3)) ? 1 : draw_length(draw);
    Shape shape = {.rank = (int)MIN(strlen(layout), MAX_RANK)};
    for (int i = 0; i < shape.rank; i++) {
        int64_t taps = draw_int(draw, 1, 3);
        if (!is_transposed && strchr("DHW", layout[i])) taps = MIN(taps, most_taps(sketch, layout[i]));
        if (layout[i] == 'O') want.channel_axis = i;
        if (layout[i] == 'O') shape.dims[i] = outputs_per_group * (is_transposed ? 1 : groups);
        else if (layout[i] == 'I') shape.dims[i] = channels / (is_transposed ? 1 : groups);
        else shape.dims[i] = taps;
    }
    return want_with_shape(want, shape);
}

static int64_t output_channels(const Sketch *sketch) {
    const Type *weights = arg_type(&sketch->call, is_native(sketch) ? "w" : "weight");
    if (!weights || !type_is_static(weights) || weights->rank < 1) return sketch_length(sketch, -1);
    const char *layout = layout_of(sketch, "kernel_layout"), *letter = layout ? strchr(layout, 'O') : NULL;
    int axis = letter ? (int)(letter - layout) : 0;
    int64_t groups = strstr(sketch->call.op->name, "transpose") ? arg_int(&sketch->call, "groups") : 1;
    return weights->dims[MIN(axis, weights->rank - 1)].value * groups;
}

static Want bias_want(Draw *draw, const Sketch *sketch) {
    Want want = {.dtype = sketch->first->dtype, .is_constant = !draw_chance(draw, 8)};
    if (want.dtype.quant || is_native(sketch)) {
        bool is_wide = want.dtype.storage == SCALAR_INT16 && !draw_chance(draw, 3);
        want.dtype = PLAIN(is_wide ? SCALAR_INT64 : SCALAR_INT32);
        want.high = CHOOSE_FROM(draw, double, 100, 5000, 1 << 20);
        want.low = -want.high;
    }
    return want_with_shape(want, (Shape){1, {output_channels(sketch)}});
}

// The scale or zero point of R.quantize and R.dequantize. Constant data may have one for each channel.
static Want affine_want(Draw *draw, const Sketch *sketch, bool is_scale) {
    Want want = {.dtype = PLAIN(SCALAR_FLOAT32), .is_constant = true, .low = 1.0 / 64, .high = 0.25};
    const Type *scale = arg_type(&sketch->call, "scale");
    if (is_scale) {
        bool is_split = draw_chance(draw, sketch->want.is_constant ? 2 : 8);
        return want_with_shape(want, (Shape){is_split, {sketch_length(sketch, arg_int(&sketch->call, "axis"))}});
    }
    Scalar storage = sketch_is(sketch, "dequantize") ? sketch->first->dtype.storage : SCALAR_INT8;
    want.dtype = PLAIN(draw_chance(draw, 4) ? SCALAR_INT32 : storage);
    want.low = storage == SCALAR_UINT8 ? 0 : -100;
    want.high = 100;
    return want_with_shape(want, scale && type_is_static(scale) ? type_to_shape(scale) : (Shape){0});
}

static Want lstm_want(Draw *draw, const Sketch *sketch, const char *name) {
    Want want = {.dtype = sketch_dtype(sketch)};
    if (str_equal(name, "hidden"))
        return want_with_shape(want, (Shape){2, {sketch_length(sketch, 0), draw_length(draw)}});
    Shape state = type_to_shape(arg_type(&sketch->call, "hidden"));
    int64_t units = state.rank == 2 ? state.dims[1] : 1;
    if (str_equal(name, "biases")) {
        want = bias_want(draw, sketch);
        if (want.dtype.storage == SCALAR_INT32 && sketch->first->dtype.storage == SCALAR_INT16)
            want.dtype.storage = SCALAR_INT64;
        return want_with_shape(want, (Shape){1, {units}});
    }
    bool is_cell = str_equal(name, "cell");
    if (want.dtype.quant)
        want.dtype = is_cell ? dtype_quantised(draw->ctx->arena, SCALAR_INT16, exp2(-9 - choose(draw, 7)), 0)
                             : (DType){SCALAR_INT8, &OPEN_QUANT};
    if (is_cell) return want_with_shape(want, state);
    want.is_constant = want.is_weight = true;
    want.channel_axis = PER_TENSOR;
    return want_with_shape(want, (Shape){2, {units, str_equal(name, "weights") ? sketch_length(sketch, -1) : units}});
}

// A shape that broadcasts with `shape`. Most are the same; the rest lack leading axes, or have ones here and there.
static Shape draw_broadcast(Draw *draw, Shape shape) {
    enum { SCALAR = 3, ONE_LONG_AXIS = 4, WITH_NEW_AXIS = 7, KINDS };
    int kind = choose(draw, KINDS);
    if (kind < SCALAR) return shape;
    if (kind == SCALAR) return (Shape){0};
    int dropped = choose(draw, shape.rank + 1), added = kind == WITH_NEW_AXIS && shape.rank < MAX_RANK && !dropped;
    Shape other = {shape.rank - dropped + added, {draw_length(draw)}};
    int kept = choose(draw, shape.rank - dropped);
    for (int i = 0; i < shape.rank - dropped; i++) {
        int64_t length = shape.dims[dropped + i], grown = draw_length(draw);
        bool is_changed = draw_chance(draw, 2);
        if (kind == ONE_LONG_AXIS) other.dims[added + i] = i == kept ? length : 1;
        else if (is_changed) other.dims[added + i] = length == 1 ? grown : 1;
        else other.dims[added + i] = length;
    }
    return other;
}

Want draw_want(Draw *draw, const Sketch *sketch, int index) {
    const Call *call = &sketch->call;
    const char *name = call->signature->params[index].name;
    if (sketch_is(sketch, "rescale lookup")) return draw_rescale_want(draw, sketch);
    if (!sketch->has_first) return first_want(draw, sketch);
    if (sketch_is(sketch, "nn.lstm")) return lstm_want(draw, sketch, name);
    if (is_one_of(name, "weight w") && (sketch_spatial_axes(sketch) || sketch_is(sketch, "linear")))
        return weight_want(draw, sketch);
    if (is_one_of(name, "bias") && !sketch_is(sketch, "nn.attention")) return bias_want(draw, sketch);
    if (is_one_of(name, "scale zero_point")) return affine_want(draw, sketch, str_equal(name, "scale"));

    Want want = {.dtype = draw_chance(draw, 2) ? sketch_dtype(sketch) : sketch->first->dtype};
    Shape shape = sketch->shape;
    if (sketch_is(sketch, "where")) want.dtype = index == 2 ? arg_type(call, "x1")->dtype : sketch->want.dtype;
    if (is_one_of(name, "gamma beta moving_mean moving_var weight alpha")) {
        int64_t axes[MAX_RANK] = {-1};
        int count = arg_ints(call,
                             arg_given(call, "axes")           ? "axes"
                             : arg_given(call, "channel_axis") ? "channel_axis"
                                                               : "axis",
                             axes, MAX_RANK);
        shape.rank = MAX(count, 1);
        for (int i = 0; i < shape.rank; i++) shape.dims[i] = sketch_length(sketch, axes[i]);
        want.is_constant = !draw_chance(draw, 4);
        if (str_equal(name, "moving_var"))
            want = (Want){.dtype = want.dtype, .is_constant = want.is_constant, .low = 0.01, .high = 4};
    } else if (sketch_is(sketch, "matmul")) {
        int rank = CHOOSE_FROM(draw, int, 2, 2, shape.rank, shape.rank, 1, 3);
        shape = (Shape){MAX(rank, 1)};
        for (int i = 0; i < rank - 2; i++) shape.dims[i] = draw_chance(draw, 4) ? 1 : sketch_length(sketch, i - rank);
        shape.dims[shape.rank - 1] = draw_length(draw);
        shape.dims[MAX(rank - 2, 0)] = sketch_length(sketch, -1);
        want.is_weight = draw_chance(draw, 2);
        want.channel_axis = rank - 1;
    } else if (call->signature->params[index].kind == PARAM_TENSORS) {
        int64_t axis = arg_int(call, "axis") + (arg_int(call, "axis") < 0 ? shape.rank : 0);
        if (sketch_is(sketch, "concat") && axis >= 0 && axis < shape.rank) shape.dims[axis] = draw_length(draw);
    } else if (str_equal(name, "indices")) {
        int64_t length = arg_given(call, "axis") ? sketch_length(sketch, arg_int(call, "axis")) : shape_count(&shape);
        double low = draw_stress(draw, STRESS_EDGE) ? (double)-length : 0;
        return (Want){.rank = UNKNOWN_RANK, .dtype = PLAIN(SCALAR_INT32), .low = low, .high = (double)length - 0.5};
    } else {
        shape = str_equal(name, "fill_value") ? (Shape){0} : draw_broadcast(draw, shape);
    }
    return want_with_shape(want, shape);
}
