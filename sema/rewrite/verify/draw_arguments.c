// What tends to suit each parameter of an operator, told by its name. These are only guesses: the type rule and the
// matcher judge every case.
#include "sema/rewrite/verify/draw.h"

static const Quant ANY_QUANT = {1, PER_TENSOR};

// Whether `word` is among the words of `list`, which has spaces between them.
static bool is_one_of(const char *word, const char *list) {
    size_t length = strlen(word);
    for (const char *at = strstr(list, word); at; at = strstr(at + 1, word))
        if ((at == list || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
    return false;
}

static bool is_op(const Sketch *sketch, const char *names) {
    return is_one_of(sketch->call.op->name, names);
}

static bool is_native(const Sketch *sketch) {
    return str_starts_with(sketch->call.op->name, "ethosu.");
}

// How many axes the operator slides a window along, or 0.
static int spatial_axes(const Sketch *sketch) {
    const char *name = sketch->call.op->name;
    return strstr(name, "1d")                                     ? 1
           : strstr(name, "2d") || str_equal(name, "ethosu.pool") ? 2
           : strstr(name, "3d")                                   ? 3
                                                                  : 0;
}

static int64_t length_of(const Sketch *sketch, int64_t axis) {
    if (axis < 0) axis += sketch->shape.rank;
    return axis >= 0 && axis < sketch->shape.rank ? sketch->shape.dims[axis] : 1;
}

static int64_t channels_of(const Sketch *sketch) {
    const char *layout = arg_string(&sketch->call, "data_layout"), *letter = layout ? strchr(layout, 'C') : NULL;
    return length_of(sketch, letter ? letter - layout : -1);
}

// The element type of the first operand, with its scale left open.
static DType dtype_like(const Sketch *sketch) {
    return (DType){sketch->first->dtype.storage, sketch->first->dtype.quant ? &ANY_QUANT : NULL};
}

static Want shaped(Want want, Shape shape) {
    want.rank = shape.rank;
    want.has_shape = true;
    want.shape = shape;
    return want;
}

static Want first_want(Draw *draw, const Sketch *sketch) {
    Want want = sketch->want;
    bool keeps_shape = sketch->call.op->traits & OP_POINTWISE || is_op(sketch, "quantize dequantize astype bitcast");
    want.has_shape &= keeps_shape || draw_chance(draw, 2);
    want.is_declared = false;
    if (is_op(sketch, "reshape squeeze expand_dims flatten sum mean broadcast_to") && !want.has_shape)
        want.rank = UNKNOWN_RANK;
    if (spatial_axes(sketch) && want.rank != spatial_axes(sketch) + 2) {
        want.rank = spatial_axes(sketch) + 2;
        want.has_shape = false;
    }
    if (is_op(sketch, "astype bitcast") && draw_chance(draw, 2)) want.dtype = PLAIN(SCALAR_UNKNOWN);
    if (is_op(sketch, "nn.lstm")) want.rank = 3;
    if (is_op(sketch, "where")) want.dtype = PLAIN(SCALAR_BOOL);
    if (is_op(sketch, "quantize")) want.dtype = PLAIN(SCALAR_FLOAT32);
    if (is_op(sketch, "dequantize"))
        want.dtype =
            PLAIN(CHOOSE_FROM(draw, Scalar, SCALAR_INT8, SCALAR_INT8, SCALAR_UINT8, SCALAR_INT16, SCALAR_INT32));
    if (is_native(sketch)) {
        Scalar storage = CHOOSE_FROM(draw, Scalar, SCALAR_INT8, SCALAR_INT8, SCALAR_UINT8, SCALAR_INT16, SCALAR_INT32);
        want.dtype = (DType){storage, storage == SCALAR_INT32 || draw_chance(draw, 6) ? NULL : &ANY_QUANT};
    }
    return want;
}

// The longest window that fits along the axis of that letter.
static int64_t most_taps(const Sketch *sketch, char letter) {
    int spatial = spatial_axes(sketch), place = spatial - (letter == 'W' ? 1 : letter == 'H' ? 2 : 3);
    const char *layout = is_native(sketch) ? "NHWC" : arg_string(&sketch->call, "data_layout");
    int64_t padding[6] = {0}, dilation[3] = {1, 1, 1};
    if (place < 0 || !strchr(layout, letter)) return 1;
    if (value_is_sequence(arg(&sketch->call, "padding"))) arg_ints(&sketch->call, "padding", padding, 6);
    arg_ints(&sketch->call, "dilation", dilation, 3);
    int64_t length = length_of(sketch, strchr(layout, letter) - layout) + padding[place] + padding[spatial + place];
    return (length - 1) / MAX(dilation[place], 1) + 1;
}

static Want weight_want(Draw *draw, const Sketch *sketch) {
    Want want = {.dtype = dtype_like(sketch), .is_constant = !draw_chance(draw, 8), .is_weight = true};
    if (scalar_is_int(want.dtype.storage) && scalar_bits(want.dtype.storage) > 8 &&
        (want.dtype.quant || is_native(sketch)))
        want.dtype.storage = SCALAR_INT8;
    if (is_op(sketch, "linear")) return shaped(want, (Shape){2, {draw_length(draw), length_of(sketch, -1)}});
    bool is_depthwise = is_op(sketch, "ethosu.depthwise_conv2d"),
         is_transposed = strstr(sketch->call.op->name, "transpose");
    const char *layout =
        is_native(sketch) ? (is_depthwise ? "IHWO" : "OHWI") : arg_string(&sketch->call, "kernel_layout");
    int64_t channels = channels_of(sketch), groups = MAX(is_depthwise ? channels : arg_int(&sketch->call, "groups"), 1);
    int64_t each = is_depthwise || (groups > 1 && !draw_chance(draw, 3)) ? 1 : draw_length(draw);
    Shape shape = {(int)MIN(strlen(layout), MAX_RANK)};
    for (int i = 0; i < shape.rank; i++) {
        int64_t taps = draw_int(draw, 1, 3);
        if (!is_transposed && strchr("DHW", layout[i])) taps = MIN(taps, most_taps(sketch, layout[i]));
        if (layout[i] == 'O') want.channel_axis = i;
        shape.dims[i] = layout[i] == 'O'   ? each * (is_transposed ? 1 : groups)
                        : layout[i] == 'I' ? channels / (is_transposed ? 1 : groups)
                                           : taps;
    }
    return shaped(want, shape);
}

static int64_t output_channels(const Sketch *sketch) {
    const Type *weights = arg_type(&sketch->call, is_native(sketch) ? "w" : "weight");
    if (!weights || !type_is_static(weights) || weights->rank < 1) return length_of(sketch, -1);
    const char *layout = arg_string(&sketch->call, "kernel_layout"), *letter = layout ? strchr(layout, 'O') : NULL;
    int axis = letter ? (int)(letter - layout) : is_op(sketch, "ethosu.depthwise_conv2d") ? 3 : 0;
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
    return shaped(want, (Shape){1, {output_channels(sketch)}});
}

// The scale or zero point of R.quantize and R.dequantize. Constant data may have one for each channel.
static Want affine_want(Draw *draw, const Sketch *sketch, bool is_scale) {
    Want want = {.dtype = PLAIN(SCALAR_FLOAT32), .is_constant = true, .low = 1.0 / 64, .high = 0.25};
    const Type *scale = arg_type(&sketch->call, "scale");
    if (is_scale) {
        bool is_split = draw_chance(draw, sketch->want.is_constant ? 2 : 8);
        return shaped(want, (Shape){is_split, {length_of(sketch, arg_int(&sketch->call, "axis"))}});
    }
    Scalar storage = is_op(sketch, "dequantize") ? sketch->first->dtype.storage : SCALAR_INT8;
    want.dtype = PLAIN(draw_chance(draw, 4) ? SCALAR_INT32 : storage);
    want.low = storage == SCALAR_UINT8 ? 0 : -100;
    want.high = 100;
    return shaped(want, scale && type_is_static(scale) ? type_to_shape(scale) : (Shape){0});
}

static Want lstm_want(Draw *draw, const Sketch *sketch, const char *name) {
    Want want = {.dtype = dtype_like(sketch)};
    if (str_equal(name, "hidden")) return shaped(want, (Shape){2, {length_of(sketch, 0), draw_length(draw)}});
    Shape state = type_to_shape(arg_type(&sketch->call, "hidden"));
    int64_t units = state.rank == 2 ? state.dims[1] : 1;
    if (str_equal(name, "biases")) {
        want = bias_want(draw, sketch);
        if (want.dtype.storage == SCALAR_INT32 && sketch->first->dtype.storage == SCALAR_INT16)
            want.dtype.storage = SCALAR_INT64;
        return shaped(want, (Shape){1, {units}});
    }
    bool is_cell = str_equal(name, "cell");
    if (want.dtype.quant)
        want.dtype = is_cell ? dtype_quantised(draw->ctx->arena, SCALAR_INT16, exp2(-9 - choose(draw, 7)), 0)
                             : (DType){SCALAR_INT8, &ANY_QUANT};
    if (is_cell) return shaped(want, state);
    want.is_constant = want.is_weight = true;
    want.channel_axis = PER_TENSOR;
    return shaped(want, (Shape){2, {units, str_equal(name, "weights") ? length_of(sketch, -1) : units}});
}

static Shape draw_broadcast(Draw *draw, Shape shape) {
    int kind = choose(draw, 8);
    if (kind < 3) return shape;
    if (kind == 3) return (Shape){0};
    int dropped = choose(draw, shape.rank + 1), added = kind == 7 && shape.rank < MAX_RANK && !dropped;
    Shape other = {shape.rank - dropped + added, {draw_length(draw)}};
    int kept = choose(draw, shape.rank - dropped);
    for (int i = 0; i < shape.rank - dropped; i++) {
        int64_t length = shape.dims[dropped + i], grown = draw_length(draw);
        bool is_changed = draw_chance(draw, 2);
        other.dims[added + i] = kind == 4 ? (i == kept ? length : 1) : !is_changed ? length : length == 1 ? grown : 1;
    }
    return other;
}

Want draw_want(Draw *draw, const Sketch *sketch, int index) {
    const Call *call = &sketch->call;
    const char *name = call->signature->params[index].name;
    if (!sketch->has_first) return first_want(draw, sketch);
    if (is_op(sketch, "nn.lstm")) return lstm_want(draw, sketch, name);
    if (is_one_of(name, "weight w") && (spatial_axes(sketch) || is_op(sketch, "linear")))
        return weight_want(draw, sketch);
    if (is_one_of(name, "bias") && !is_op(sketch, "nn.attention")) return bias_want(draw, sketch);
    if (is_one_of(name, "scale zero_point")) return affine_want(draw, sketch, str_equal(name, "scale"));

    Want want = {.dtype = draw_chance(draw, 2) ? dtype_like(sketch) : sketch->first->dtype};
    Shape shape = sketch->shape;
    if (is_op(sketch, "where")) want.dtype = index == 2 ? arg_type(call, "x1")->dtype : sketch->want.dtype;
    if (is_one_of(name, "gamma beta moving_mean moving_var weight alpha")) {
        int64_t axes[MAX_RANK] = {-1};
        int count = arg_ints(call,
                             arg_given(call, "axes")           ? "axes"
                             : arg_given(call, "channel_axis") ? "channel_axis"
                                                               : "axis",
                             axes, MAX_RANK);
        shape.rank = MAX(count, 1);
        for (int i = 0; i < shape.rank; i++) shape.dims[i] = length_of(sketch, axes[i]);
        want.is_constant = !draw_chance(draw, 4);
        if (str_equal(name, "moving_var"))
            want = (Want){.dtype = want.dtype, .is_constant = want.is_constant, .low = 0.01, .high = 4};
    } else if (is_op(sketch, "matmul")) {
        int rank = CHOOSE_FROM(draw, int, 2, 2, shape.rank, shape.rank, 1, 3);
        shape = (Shape){MAX(rank, 1)};
        for (int i = 0; i < rank - 2; i++) shape.dims[i] = draw_chance(draw, 4) ? 1 : length_of(sketch, i - rank);
        shape.dims[shape.rank - 1] = draw_length(draw);
        shape.dims[MAX(rank - 2, 0)] = length_of(sketch, -1);
        want.is_weight = draw_chance(draw, 2);
        want.channel_axis = rank - 1;
    } else if (call->signature->params[index].kind == PARAM_TENSORS) {
        int64_t axis = arg_int(call, "axis") + (arg_int(call, "axis") < 0 ? shape.rank : 0);
        if (is_op(sketch, "concat") && axis >= 0 && axis < shape.rank) shape.dims[axis] = draw_length(draw);
    } else if (str_equal(name, "indices")) {
        int64_t length = arg_given(call, "axis") ? length_of(sketch, arg_int(call, "axis")) : shape_count(&shape);
        double low = draw_stress(draw, STRESS_EDGE) ? (double)-length : 0;
        return (Want){.rank = UNKNOWN_RANK, .dtype = PLAIN(SCALAR_INT32), .low = low, .high = (double)length - 0.5};
    } else {
        shape = str_equal(name, "fill_value") ? (Shape){0} : draw_broadcast(draw, shape);
    }
    return shaped(want, shape);
}

static Value draw_ints(Draw *draw, int count, int64_t low, int64_t high) {
    Value tuple = value_tuple(draw->arena, NULL, count);
    int kind = choose(draw, 4);
    for (int i = 0; i < count; i++) {
        Value drawn = value_int(draw_int(draw, low, high));
        // Each is the least, or all are alike, or some are the least, or all are free.
        bool is_least = kind == 0 || (draw_chance(draw, 2) && kind == 2);
        tuple.list->items[i] = is_least ? value_int(low) : kind == 1 && i ? tuple.list->items[0] : drawn;
    }
    return tuple;
}

static Value draw_permutation(Draw *draw, int rank, int count) {
    int64_t axes[MAX_RANK];
    int turn = draw_chance(draw, 3) ? CHOOSE_FROM(draw, int, 1, rank - 2) : 0;
    // Channels first and channels last are turns of all the axes but the batch.
    for (int i = 0; i < rank; i++) axes[i] = turn > 0 && i ? 1 + (i - 1 + turn) % (rank - 1) : i;
    for (int i = 0; turn <= 0 && i < rank - 1; i++) {
        int other = i + choose(draw, rank - i);
        int64_t axis = axes[other];
        axes[other] = axes[i];
        axes[i] = axis;
    }
    return value_ints(draw->arena, axes, count);
}

static Value draw_axes(Draw *draw, const Sketch *sketch) {
    int rank = sketch->shape.rank, count = 0;
    if (is_op(sketch, "permute_dims")) return draw_permutation(draw, rank, rank);
    if (is_op(sketch, "expand_dims")) return value_int(choose(draw, rank + 1));
    if (!is_op(sketch, "squeeze") && draw_chance(draw, 4))
        return draw_permutation(draw, rank, MIN(1 + choose(draw, rank), rank));
    int64_t axes[MAX_RANK];
    for (int i = 0; i < rank; i++)
        if (draw_chance(draw, 2) && (!is_op(sketch, "squeeze") || sketch->shape.dims[i] == 1)) axes[count++] = i;
    return count || !rank ? value_ints(draw->arena, axes, count) : value_ints(draw->arena, (int64_t[]){rank - 1}, 1);
}

// The same number of elements in another shape.
static Value draw_reshaped(Draw *draw, const Sketch *sketch) {
    const Shape *from = &sketch->shape;
    if (sketch->want.has_shape && shape_count(&sketch->want.shape) == shape_count(from))
        return value_ints(draw->arena, sketch->want.shape.dims, sketch->want.shape.rank);
    if (draw_chance(draw, 6)) return value_ints(draw->arena, from->dims, from->rank);
    Shape shape = {sketch->want.rank > 0 ? sketch->want.rank : 1 + choose(draw, 4)};
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = 1;
    bool keeps_order = !draw_chance(draw, 3);
    for (int i = 0, place = 0; i < from->rank; i++) {
        int64_t length = from->dims[i], factor = length % 2 == 0 && draw_chance(draw, 4) ? 2 : 1;
        shape.dims[place] *= factor;
        place = keeps_order ? MIN(place + (int)draw_chance(draw, 2), shape.rank - 1) : choose(draw, shape.rank);
        place = MIN(place, shape.rank - 1);
        shape.dims[place] *= length / factor;
    }
    return value_ints(draw->arena, shape.dims, shape.rank);
}

static Value draw_shape(Draw *draw, const Sketch *sketch) {
    if (is_op(sketch, "reshape")) return draw_reshaped(draw, sketch);
    if (sketch->want.has_shape && !sketch->has_first)
        return value_ints(draw->arena, sketch->want.shape.dims, sketch->want.shape.rank);
    int spatial = spatial_axes(sketch),
        added = sketch->shape.rank < MAX_RANK - 2 ? choose(draw, sketch->has_first ? 2 : 3) : 0;
    Shape shape = {spatial ? spatial : sketch->shape.rank + added};
    const char *layout = arg_string(&sketch->call, "layout");
    int factor = CHOOSE_FROM(draw, int, 1, 2, 0, 2, 4, 0), is_aligned = draw_chance(draw, 3);
    for (int i = 0; i < shape.rank; i++) {
        int64_t drawn = draw_length(draw),
                length = length_of(sketch, spatial ? i + 1 + (layout && layout[1] == 'C') : i - added);
        shape.dims[i] = !spatial ? (i < added || length == 1 ? drawn : length)
                        : factor ? (length - is_aligned) * factor + is_aligned
                                 : drawn;
    }
    return value_ints(draw->arena, shape.dims, shape.rank);
}

// One value for each axis of a slice.
static Value draw_bounds(Draw *draw, const Sketch *sketch, const char *name) {
    int64_t axes[MAX_RANK], begin[MAX_RANK] = {0}, end[MAX_RANK] = {0}, bounds[MAX_RANK];
    int count = arg_ints(&sketch->call, "axes", axes, MAX_RANK);
    arg_ints(&sketch->call, "begin", begin, MAX_RANK);
    arg_ints(&sketch->call, "end", end, MAX_RANK);
    for (int i = 0; i < count; i++) {
        int length = (int)length_of(sketch, axes[i]), inner = draw_chance(draw, 2) ? choose(draw, length) : 0;
        if (str_equal(name, "begin")) bounds[i] = inner;
        if (str_equal(name, "end"))
            bounds[i] = draw_chance(draw, 8) ? -length - 1 : length - inner + (length - inner == begin[i]);
        if (str_equal(name, "strides"))
            bounds[i] = (end[i] < begin[i] ? -1 : 1) * CHOOSE_FROM(draw, int64_t, 1, 1, 1, 2, 3);
    }
    return value_ints(draw->arena, bounds, count);
}

static Value draw_pad_width(Draw *draw, const Sketch *sketch) {
    Value widths = draw_ints(draw, 2 * sketch->shape.rank, 0, 2);
    int spared = sketch->shape.rank > 2 ? CHOOSE_FROM(draw, int, 0, 1, sketch->shape.rank - 1) : 0;
    for (int i = 0; spared && i < widths.list->count; i++)
        if (i / 2 == 0 || i / 2 == spared) widths.list->items[i] = value_int(0);
    return widths;
}

static Value draw_layout(Draw *draw, const Sketch *sketch, const char *name) {
    const char *letters = &"DHW"[3 - spatial_axes(sketch)];
    const char *form = str_equal(name, "kernel_layout")
                           ? CHOOSE_FROM(draw, const char *, "OI_", "O_I", "I_O", "_IO", "IO_")
                           : CHOOSE_FROM(draw, const char *, "NC_", "N_C");
    if (str_equal(name, "out_layout") && !draw_chance(draw, 5)) return NONE_VALUE;
    int before = (int)(strchr(form, '_') - form);
    const char *block = str_equal(name, "out_layout") ? CHOOSE_FROM(draw, const char *, "", "", "1c", "2c") : "";
    return value_string(draw->ctx, format(draw->arena, "%.*s%s%s%s", before, form, letters, form + before + 1, block));
}

static Value draw_word(Draw *draw, const Sketch *sketch, const OpParam *param) {
    static const char *const words[][2] = {
        {"pad_mode", "constant constant constant reflect symmetric replicate circular"},
        {"method", "nearest_neighbor linear nearest_neighbor linear cubic"},
        {"coordinate_transformation_mode",
         "half_pixel align_corners asymmetric tf_half_pixel_for_nn pytorch_half_pixel"},
        {"rounding_method", "round floor round_prefer_ceil round_prefer_floor ceil floor"},
        {"rounding", "double double natural truncate"},
        {"upscale", "- - - - nearest zeros"},
        {"mode", "fast clip wrap"},
        {"subscripts", "i,i-> i,j->ji ij,ij->i ij,jk->ik ij,kj->ki bij,bjk->bik ijk,ijk->j ij->ji ii->i"},
        {"reduction", "update add mul max min"},
        {"ethosu.pool", "max average average sum"},
        {"ethosu.elementwise", "add subtract multiply min max add multiply shr shl abs leaky_relu clz"},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (!str_equal(words[i][0], str_equal(param->name, "kind") ? sketch->call.op->name : param->name)) continue;
        const char *word = words[i][1];
        int count = 1;
        for (const char *c = word; *c; c++) count += *c == ' ';
        for (int skipped = choose(draw, count); skipped > 0; skipped--) word = strchr(word, ' ') + 1;
        return *word == '-' ? NONE_VALUE : value_name(intern_range(draw->ctx, word, strcspn(word, " ")));
    }
    return param->is_required ? value_string(draw->ctx, "") : param->fallback;
}

static Value draw_result_dtype(Draw *draw, const Sketch *sketch, const OpParam *param) {
    DType from = sketch->first->dtype, to = from;
    const Type *other = sketch->call.signature->count > 1 && sketch->call.args[1].kind == VALUE_NODE
                            ? sketch->call.args[1].node->type
                            : NULL;
    double scale = dtype_scale(from, 0);
    bool is_product = is_op(sketch, "multiply matmul linear") || strstr(sketch->call.op->name, "conv");
    if (is_product && other && other->dtype.quant) scale *= dtype_scale(other->dtype, 0) * 128;
    if (is_op(sketch, "quantize"))
        return value_dtype(draw->arena,
                           PLAIN(CHOOSE_FROM(draw, Scalar, SCALAR_INT8, SCALAR_INT8, SCALAR_UINT8, SCALAR_INT16)));
    int kind = choose(draw, 8);
    if (!param->is_required && (kind == 0 || is_op(sketch, "dequantize") || (!from.quant && kind < 7)))
        return param->fallback;
    if (is_product && scalar_is_float(from.storage)) {
        to = PLAIN(CHOOSE_FROM(draw, Scalar, SCALAR_FLOAT32, SCALAR_FLOAT16, SCALAR_FLOAT64));
    } else if (kind > 5 || !from.quant) {
        to = draw_dtype(draw, sketch->has_first || kind > 5 ? PLAIN(SCALAR_UNKNOWN) : sketch->want.dtype, 0);
    } else if (kind == 1) {
        // What TFLite fixes for sigmoid, softmax and tanh.
        bool is_wide = scalar_bits(from.storage) > 8, is_signed = draw_chance(draw, 3);
        int32_t zero_point = is_wide ? 0 : (int32_t)scalar_min(from.storage) + 128 * is_signed;
        to = dtype_quantised(draw->ctx->arena, from.storage,
                             is_wide     ? 0x1p-15
                             : is_signed ? 0x1p-7
                                         : 0x1p-8,
                             zero_point);
    } else if (kind > 2) {
        to = draw_dtype(draw, dtype_like(sketch), scale);
    }
    return value_dtype(draw->arena, to);
}

static Value draw_multiplier(Draw *draw) {
    int64_t pair[] = {(1 << 30) + choose(draw, 1 << 30), 30 + choose(draw, 10)};
    return value_ints(draw->arena,
                      CHOOSE_FROM(draw, int64_t *, (int64_t[]){1, 0}, pair, pair, (int64_t[]){1, choose(draw, 8)}), 2);
}

// The output stage of a native operator.
static Value draw_stage(Draw *draw, const Sketch *sketch, const char *name) {
    Scalar storage =
        (arg_given(&sketch->call, "out_dtype") ? arg_dtype(&sketch->call, "out_dtype") : sketch->first->dtype).storage;
    if (str_equal(name, "scale")) return draw_multiplier(draw);
    if (!draw_chance(draw, str_equal(name, "align") ? 6 : 2) || storage == SCALAR_INT32) return NONE_VALUE;
    if (str_equal(name, "align"))
        return value_tuple(draw->arena, (Value[]){value_int(choose(draw, 2)), draw_multiplier(draw)}, 2);
    if (str_equal(name, "clamp")) {
        int span = (int)MIN(scalar_max(storage) - scalar_min(storage), UINT16_MAX), low = choose(draw, span);
        return value_ints(draw->arena,
                          (int64_t[]){scalar_min(storage) + low, scalar_max(storage) - choose(draw, span - low)}, 2);
    }
    bool is_wide = storage == SCALAR_INT16;
    if (is_wide && draw_chance(draw, 2))
        return value_string(draw->ctx, CHOOSE_FROM(draw, const char *, "tanh", "sigmoid"));
    Want want = {
        .dtype = {is_wide ? storage : CHOOSE_FROM(draw, Scalar, SCALAR_INT8, SCALAR_INT8, SCALAR_UINT8, SCALAR_INT32),
                  &ANY_QUANT}};
    if (want.dtype.storage == SCALAR_INT32) want.dtype.quant = NULL;
    return value_node(build_constant(
        &draw->builder, draw_tensor(draw, shaped(want, is_wide ? (Shape){2, {512, 2}} : (Shape){1, {256}}))));
}

static Value draw_number(Draw *draw, const Sketch *sketch, const OpParam *param) {
    if (is_one_of(param->name, "epsilon")) return value_float(CHOOSE_FROM(draw, double, 1e-5, 0.003, 0.3));
    if (!param->is_required && !draw_chance(draw, 2)) return param->fallback;
    double value = draw_real(draw);
    if (str_equal(param->name, "max") && !draw_chance(draw, 8)) value = arg_float(&sketch->call, "min") + fabs(value);
    bool is_whole =
        param->kind == PARAM_NUMBER && scalar_is_int(sketch->first->dtype.storage) && !sketch->first->dtype.quant;
    return is_whole ? value_int((int64_t)value) : value_float(value);
}

static Value draw_integers(Draw *draw, const Sketch *sketch, const OpParam *param) {
    const char *name = param->name;
    int spatial = spatial_axes(sketch), rank = sketch->shape.rank;
    bool is_one = param->kind == PARAM_INT || param->kind == PARAM_DIM;
    if (strstr(name, "axis") || str_equal(name, "axes")) {
        if (!param->is_required && draw_chance(draw, 6)) return param->fallback;
        return is_one ? value_int(choose(draw, rank + is_op(sketch, "stack"))) : draw_axes(draw, sketch);
    }
    if (is_op(sketch, "strided_slice")) return draw_bounds(draw, sketch, name);
    if (str_equal(name, "groups"))
        return value_int(CHOOSE_FROM(draw, int64_t, 1, channels_of(sketch), 1, channels_of(sketch), 2));
    if (str_equal(name, "pad_width")) return draw_pad_width(draw, sketch);
    if (str_equal(name, "padding"))
        return draw_chance(draw, 6) && !is_native(sketch) ? value_string(draw->ctx, "same")
                                                          : draw_ints(draw, 2 * spatial, 0, 2);
    if (str_equal(name, "output_padding")) return draw_ints(draw, spatial, 0, 1);
    if (str_equal(name, "factors")) return draw_chance(draw, 6) ? draw_ints(draw, 2, 1, 300) : param->fallback;
    if (str_equal(name, "indices_or_sections") && draw_chance(draw, 2)) return value_int(draw_int(draw, 1, 3));
    if (str_equal(name, "indices_or_sections"))
        return value_ints(draw->arena, (int64_t[]){1, 2 + choose(draw, 2)}, 1 + choose(draw, 2));
    if (str_equal(name, "dilation") && !draw_chance(draw, 2)) return param->fallback;
    if (is_one)
        return param->is_required || draw_chance(draw, 2) ? value_int(draw_int(draw, !is_op(sketch, "tuple_get"), 3))
                                                          : param->fallback;
    return draw_ints(draw, spatial ? spatial : rank, 1, 3);
}

int draw_operand_count(Draw *draw, const Sketch *sketch) {
    enum { LSTM_GATES = 4 };
    return is_op(sketch, "nn.lstm") ? LSTM_GATES : 1 + choose(draw, 3);
}

bool is_drawn_late(const OpParam *param) {
    return param->kind == PARAM_DTYPE || is_one_of(param->name, "clamp lut");
}

Value draw_attribute(Draw *draw, const Sketch *sketch, int index) {
    const OpParam *param = &sketch->call.signature->params[index];
    if (is_native(sketch) && is_one_of(param->name, "scale align clamp lut"))
        return draw_stage(draw, sketch, param->name);
    if (strstr(param->name, "layout") && spatial_axes(sketch)) return draw_layout(draw, sketch, param->name);
    switch (param->kind) {
    case PARAM_SHAPE: return draw_shape(draw, sketch);
    case PARAM_STRING: return draw_word(draw, sketch, param);
    case PARAM_DTYPE: return draw_result_dtype(draw, sketch, param);
    case PARAM_BOOL:
        return value_bool(draw_chance(draw, 3) != (param->fallback.kind == VALUE_BOOL && param->fallback.integer));
    case PARAM_NUMBER:
    case PARAM_FLOAT: return draw_number(draw, sketch, param);
    case PARAM_DIM:
    case PARAM_DIMS:
    case PARAM_INT:
    case PARAM_INTS: return draw_integers(draw, sketch, param);
    default: return str_equal(param->name, "padding") ? draw_integers(draw, sketch, param) : param->fallback;
    }
}
