// What tends to suit each attribute of an operator.
#include "sema/rewrite/verify/draw/sketch.h"

Value draw_ints(Draw *draw, int count, int64_t low, int64_t high) {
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
    if (sketch_is(sketch, "permute_dims")) return draw_permutation(draw, rank, rank);
    if (sketch_is(sketch, "expand_dims")) return value_int(choose(draw, rank + 1));
    if (!sketch_is(sketch, "squeeze") && draw_chance(draw, 4))
        return draw_permutation(draw, rank, MIN(1 + choose(draw, rank), rank));
    int64_t axes[MAX_RANK];
    for (int i = 0; i < rank; i++)
        if (draw_chance(draw, 2) && (!sketch_is(sketch, "squeeze") || sketch->shape.dims[i] == 1)) axes[count++] = i;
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
    if (sketch_is(sketch, "reshape")) return draw_reshaped(draw, sketch);
    if (sketch->want.has_shape && !sketch->has_first)
        return value_ints(draw->arena, sketch->want.shape.dims, sketch->want.shape.rank);
    int spatial = sketch_spatial_axes(sketch),
        added = sketch->shape.rank < MAX_RANK - 2 ? choose(draw, sketch->has_first ? 2 : 3) : 0;
    Shape shape = {spatial ? spatial : sketch->shape.rank + added};
    const char *layout = arg_string(&sketch->call, "layout");
    int factor = CHOOSE_FROM(draw, int, 1, 2, 0, 2, 4, 0), is_aligned = draw_chance(draw, 3);
    for (int i = 0; i < shape.rank; i++) {
        int64_t drawn = draw_length(draw),
                length = sketch_length(sketch, spatial ? i + 1 + (layout && layout[1] == 'C') : i - added);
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
        int length = (int)sketch_length(sketch, axes[i]), inner = draw_chance(draw, 2) ? choose(draw, length) : 0;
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
    const char *letters = &"DHW"[3 - sketch_spatial_axes(sketch)];
    const char *form = str_equal(name, "kernel_layout")
                           ? CHOOSE_FROM(draw, const char *, "OI_", "O_I", "I_O", "_IO", "IO_")
                           : CHOOSE_FROM(draw, const char *, "NC_", "N_C");
    if (str_equal(name, "out_layout") && !draw_chance(draw, 5)) return NONE_VALUE;
    int before = (int)(strchr(form, '_') - form);
    const char *block = str_equal(name, "out_layout") ? CHOOSE_FROM(draw, const char *, "", "", "1c", "2c") : "";
    return value_string(draw->ctx, format(draw->arena, "%.*s%s%s%s", before, form, letters, form + before + 1, block));
}

static Value draw_word(Draw *draw, const OpParam *param) {
    static const char *const words[][2] = {
        {"pad_mode", "constant constant constant reflect symmetric replicate circular"},
        {"method", "nearest_neighbor linear nearest_neighbor linear cubic"},
        {"coordinate_transformation_mode",
         "half_pixel align_corners asymmetric tf_half_pixel_for_nn pytorch_half_pixel"},
        {"rounding_method", "round floor round_prefer_ceil round_prefer_floor ceil floor"},
        {"mode", "fast clip wrap"},
        {"subscripts", "i,i-> i,j->ji ij,ij->i ij,jk->ik ij,kj->ki bij,bjk->bik ijk,ijk->j ij->ji ii->i"},
        {"reduction", "update add mul max min"},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (str_equal(words[i][0], param->name)) return draw_one_of(draw, words[i][1]);
    return param->is_required ? value_string(draw->ctx, "") : param->fallback;
}

// Most results of quantised operators get a scale near the one that would hold them.
static Value draw_result_dtype(Draw *draw, const Sketch *sketch, const OpParam *param) {
    DType from = sketch->first->dtype, to = from;
    const Type *other = sketch->call.signature->count > 1 && sketch->call.args[1].kind == VALUE_NODE
                            ? sketch->call.args[1].node->type
                            : NULL;
    double scale = dtype_scale(from, 0);
    bool is_product = sketch_is(sketch, "multiply matmul linear") || strstr(sketch->call.op->name, "conv");
    if (is_product && from.quant && sketch->want.is_rescaled && !sketch_is(sketch, "multiply"))
        return value_dtype(draw->arena, PLAIN(from.storage == SCALAR_INT16 ? SCALAR_INT64 : SCALAR_INT32));
    if (is_product && other && other->dtype.quant) scale *= dtype_scale(other->dtype, 0) * 128;
    if (sketch_is(sketch, "quantize"))
        return value_dtype(draw->arena,
                           PLAIN(CHOOSE_FROM(draw, Scalar, SCALAR_INT8, SCALAR_INT8, SCALAR_UINT8, SCALAR_INT16)));
    int kind = choose(draw, 8);
    if (!param->is_required && (kind == 0 || sketch_is(sketch, "dequantize") || (!from.quant && kind < 7)))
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
        to = draw_dtype(draw, sketch_dtype(sketch), scale);
    }
    return value_dtype(draw->arena, to);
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
    int spatial = sketch_spatial_axes(sketch), rank = sketch->shape.rank;
    bool is_one = param->kind == PARAM_INT || param->kind == PARAM_DIM;
    if (strstr(name, "axis") || str_equal(name, "axes")) {
        if (!param->is_required && draw_chance(draw, 6)) return param->fallback;
        return is_one ? value_int(choose(draw, rank + sketch_is(sketch, "stack"))) : draw_axes(draw, sketch);
    }
    if (sketch_is(sketch, "strided_slice")) return draw_bounds(draw, sketch, name);
    if (str_equal(name, "groups"))
        return value_int(CHOOSE_FROM(draw, int64_t, 1, sketch_channels(sketch), 1, sketch_channels(sketch), 2));
    if (str_equal(name, "pad_width")) return draw_pad_width(draw, sketch);
    if (str_equal(name, "padding"))
        return draw_chance(draw, 6) && !sketch->call.op->guesses ? value_string(draw->ctx, "same")
                                                                 : draw_ints(draw, 2 * spatial, 0, 2);
    if (str_equal(name, "output_padding")) return draw_ints(draw, spatial, 0, 1);
    if (str_equal(name, "indices_or_sections") && draw_chance(draw, 2)) return value_int(draw_int(draw, 1, 3));
    if (str_equal(name, "indices_or_sections"))
        return value_ints(draw->arena, (int64_t[]){1, 2 + choose(draw, 2)}, 1 + choose(draw, 2));
    if (str_equal(name, "dilation") && !draw_chance(draw, 2)) return param->fallback;
    if (is_one)
        return param->is_required || draw_chance(draw, 2)
                   ? value_int(draw_int(draw, !sketch_is(sketch, "tuple_get"), 3))
                   : param->fallback;
    return draw_ints(draw, spatial ? spatial : rank, 1, 3);
}

static Value draw_usual_attribute(Draw *draw, const Sketch *sketch, int index) {
    const OpParam *param = &sketch->call.signature->params[index];
    const OpGuesses *guesses = sketch->call.op->guesses;
    Value value;
    if (guesses && guesses->draw_attribute && guesses->draw_attribute(draw, sketch, param, &value)) return value;
    if (sketch_is(sketch, "rescale")) return draw_rescale_attribute(draw, sketch, param);
    if (strstr(param->name, "layout") && sketch_spatial_axes(sketch)) return draw_layout(draw, sketch, param->name);
    switch (param->kind) {
    case PARAM_SHAPE: return draw_shape(draw, sketch);
    case PARAM_STRING: return draw_word(draw, param);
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

Value draw_attribute(Draw *draw, const Sketch *sketch, int index) {
    return draw_edge_within(draw, draw_usual_attribute(draw, sketch, index));
}
