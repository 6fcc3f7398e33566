// Matmuls and convolutions: the layout of their weights, their zero points and scales, and their pins.
#include <math.h>

#include "codegen/tile/ops/product.h"
#include "codegen/tile/ops/translate.h"
#include "sema/ops/layers/window.h"

static bool is_constant_view(const TileStep *step) {
    while (step->kind >= STEP_RESHAPE && step->kind <= STEP_SLICE) step = step->operands.items[0];
    return step->kind == STEP_CONSTANT;
}

// A constant (batch..., N, K) is stored in ZN, so that its panels load as they lie.
static TileStep *in_zn(StepBuilder *builder, TileStep *b) {
    if (!is_constant_view(b)) return b;
    int rank = b->shape.rank;
    int64_t lanes = machine_lanes(builder->machine, b->scalar), n = b->shape.dims[rank - 2],
            k = b->shape.dims[rank - 1];
    Region layout = region_nz(builder->machine->roles[ROLE_MAIN], b->scalar, n, k, n, lanes);
    int64_t elements = n * round_up(k, lanes);
    for (int axis = rank - 3; axis >= 0; elements *= b->shape.dims[axis--]) {
        region_insert(&layout, 0, b->shape.dims[axis]);
        layout.axes[0].stride = elements;
    }
    return step_pack(builder, b, &layout, &layout, elements);
}

// `weights` are (O, I, spatial...). Small groups of integers are joined, with their weights on a diagonal, to fill a
// fractal. Floats never are: the zeros off the diagonal would turn one group's infinity or NaN into NaNs in the others.
static TileStep *in_fractal_z(StepBuilder *builder, TileStep *weights, int64_t groups, const Sweep1d *windows) {
    int64_t lanes = machine_lanes(builder->machine, weights->scalar);
    int64_t outputs = weights->shape.dims[0] / groups, inputs = weights->shape.dims[1],
            joined = scalar_is_float(weights->scalar) ? 1 : MAX(lanes / inputs, 1);
    while (groups % joined != 0) joined--;
    int64_t depth = windows[0].taps, height = windows[1].taps, width = windows[2].taps;
    int64_t block = round_up(joined * outputs, builder->machine->matrix.columns) * lanes;
    int64_t blocks = ceil_div(inputs, lanes) * height * width, plane = blocks * block;
    Region scatter = {.memory = builder->machine->roles[ROLE_MAIN],
                      .scalar = weights->scalar,
                      .rank = 7,
                      .axes = {{.length = groups / joined, .stride = depth * plane},
                               {.length = joined, .stride = outputs * lanes + inputs},
                               {.length = outputs, .stride = lanes},
                               {.length = inputs, .stride = 1, .block = lanes, .block_stride = height * width * block},
                               {.length = depth, .stride = plane},
                               {.length = height, .stride = width * block},
                               {.length = width, .stride = block}}};
    Region layout = {.memory = scatter.memory,
                     .scalar = weights->scalar,
                     .rank = 4,
                     .axes = {scatter.axes[0],
                              {.length = depth, .stride = plane},
                              {.length = joined * outputs, .stride = lanes},
                              {.length = blocks * lanes, .stride = 1, .block = lanes, .block_stride = block}}};
    Shape split = region_shape(&scatter);
    return step_pack(builder, step_reshape(builder, weights, &split), &scatter, &layout,
                     groups / joined * depth * plane);
}

// Weights that come at run time are gathered as they are loaded, unless their fractals need zeros.
static TileStep *convolution_weights(StepBuilder *builder, TileStep *weights, int64_t groups, const Sweep1d *windows) {
    const int64_t *dims = weights->shape.dims;
    if (is_constant_view(weights) || dims[1] % machine_lanes(builder->machine, weights->scalar) != 0)
        return in_fractal_z(builder, weights, groups, windows);
    Shape split = {5, {groups, dims[0] / groups, dims[1], windows[0].taps, windows[1].taps * windows[2].taps}};
    return step_permute(builder, step_reshape(builder, weights, &split), (int[]){0, 3, 1, 2, 4});
}

static bool check_operands(Translator *translator, const TileStep *a, const TileStep *b, bool may_differ) {
    const Machine *machine = translator->builder.machine;
    Scalar result = translated_type(translator)->dtype.storage;
    for (int i = 0; i < 2; i++)
        if (!machine->matrix.step_cycles[(i ? b : a)->scalar])
            return translate_refuse(translator, "the matrix engine does not take %s", scalar_name((i ? b : a)->scalar));
    if (a->scalar != b->scalar && !may_differ) return translate_refuse(translator, "its operands differ in type");
    if (!scalar_fits_lanes(result) || scalar_is_float(result) != scalar_is_float(a->scalar))
        return translate_refuse(translator, "the matrix engine cannot make %s of %s", scalar_name(result),
                                scalar_name(a->scalar));
    return true;
}

// A quantised operand as int16 less its zero point, which may differ along the first axis of weights.
static TileStep *centred(StepBuilder *builder, TileStep *x, const Node *node) {
    DType dtype = node->type->dtype;
    const Tensor *constant = node_constant(node);
    if (!constant)
        return step_with(builder, TILE_SUBTRACT, step_convert(builder, x, SCALAR_INT16), dtype_zero_point(dtype, 0));
    Tensor *wide = tensor_new(builder->arena, PLAIN(SCALAR_INT16), &constant->shape);
    int axis = dtype_per_channel(dtype) ? dtype.quant->axis : 0;
    int64_t inner = shape_product(&wide->shape, axis + 1, wide->shape.rank);
    for (int64_t i = 0, count = tensor_count(wide); i < count; i++)
        tensor_set_int(wide, i,
                       tensor_get_int(constant, i) - dtype_zero_point(dtype, i / inner % wide->shape.dims[axis]));
    return step_constant(builder, SCALAR_INT16, &wide->shape, wide->data);
}

typedef struct Factors {
    TileStep *a, *b;
    TileStep *bias;         // of a quantised product, or NULL
    double pad_value;       // what stands for zero in `a`
    int32_t zero_points[2]; // that are still to be taken off, in a matmul
} Factors;

// The left operand's zero point times a channel's weights is a constant, and joins the bias.
static TileStep *folded_bias(StepBuilder *builder, const Tensor *weights, int axis, const Tensor *bias,
                             int32_t zero_point) {
    int64_t channels = weights->shape.dims[axis], inner = shape_product(&weights->shape, axis + 1, weights->shape.rank);
    uint32_t *sums = COPY_ARRAY(builder->arena, uint32_t, bias->data, channels);
    const int8_t *data = weights->data;
    for (int64_t run = 0, runs = tensor_count(weights) / inner; run < runs; run++)
        for (int64_t i = 0; i < inner; i++) sums[run % channels] -= (uint32_t)(*data++ * zero_point);
    return step_constant(builder, SCALAR_INT32, &bias->shape, sums);
}

// TFLite adds the products of int16 activations in 64 bits, unless their bias has 32.
static bool has_wide_sums(const Call *call) {
    return operand_dtype(call, 0).storage == SCALAR_INT16 &&
           (!arg_given(call, "bias") || arg_type(call, "bias")->dtype.storage == SCALAR_INT64);
}

// Whether no int16 input can take a sum near the ends of int32.
static bool wide_sums_fit(Arena *arena, const Tensor *weights, int axis, const Tensor *bias) {
    if (!weights || !bias) return false;
    int64_t channels = weights->shape.dims[axis], inner = shape_product(&weights->shape, axis + 1, weights->shape.rank);
    double *reach = NEW_ARRAY(arena, double, channels);
    for (int64_t i = 0, count = tensor_count(weights); i < count; i++)
        reach[i / inner % channels] +=
            fabs(tensor_get(weights, i) - dtype_zero_point(weights->dtype, i / inner % channels));
    for (int64_t i = 0; i < channels; i++)
        if ((reach[i] + 1) * 0x1p15 + fabs(tensor_get(bias, i)) > INT32_MAX) return false;
    return true;
}

// An 8-bit operand as int8. `zero_point` gets what then stands for zero.
static TileStep *signed_bytes(StepBuilder *builder, TileStep *x, DType dtype, int32_t *zero_point) {
    int32_t shift = dtype.storage == SCALAR_UINT8 ? 128 : 0;
    *zero_point = dtype_zero_point(dtype, 0) - shift;
    return shift
               ? step_convert(builder, step_with(builder, TILE_SUBTRACT, step_widened(builder, x), shift), SCALAR_INT8)
               : x;
}

// Finds the operands that the engine multiplies. It knows no zero points, so a quantised product gets rid of them in
// the cheapest way that applies: by folding the left one into the bias, by centring both operands in int16, or by
// subtracting row and column sums afterwards. `second` is the position of the right operand, and `channel_axis` is that
// of the weights, for an operator that has a bias.
static bool find_factors(Translator *translator, const Call *call, int second, int channel_axis, Factors *factors) {
    StepBuilder *builder = &translator->builder;
    *factors =
        (Factors){.a = translated_operand(translator, call, 0), .b = translated_operand(translator, call, second)};
    DType a = operand_dtype(call, 0), b = operand_dtype(call, second);
    if (!a.quant) return check_operands(translator, factors->a, factors->b, second > 1);
    const Tensor *weights = node_constant(call->args[second].node), *bias = arg_tensor(LENIENT(call), "bias");
    if (scalar_bytes(b.storage) != 1 || (a.storage == SCALAR_INT16 && dtype_zero_point(a, 0) != 0) ||
        (has_wide_sums(call) && !wide_sums_fit(builder->arena, weights, channel_axis, bias)))
        return translate_refuse(translator, "the sums of its 16-bit values may need more than 32 bits");
    if (dtype_per_channel(b) && !weights)
        return translate_refuse(translator, "weights with a scale per channel must be constant");
    bool is_symmetric = a.storage == SCALAR_INT8 && b.storage == SCALAR_INT8;
    for (int i = 0; i < b.quant->count; i++) is_symmetric &= b.quant->zero_points[i] == 0;
    if (arg_given(call, "bias")) factors->bias = translated_arg(translator, call, "bias");
    if (is_symmetric && weights && bias) {
        factors->pad_value = dtype_zero_point(a, 0);
        factors->bias = folded_bias(builder, weights, channel_axis, bias, dtype_zero_point(a, 0));
    } else if (!is_symmetric || dtype_zero_point(a, 0) != 0) {
        if (builder->machine->matrix.step_cycles[SCALAR_INT16]) {
            factors->a = centred(builder, factors->a, call->args[0].node);
            factors->b = centred(builder, factors->b, call->args[second].node);
        } else if (!arg_given(call, "groups") && scalar_bytes(a.storage) == 1 && !dtype_per_channel(b)) {
            factors->a = signed_bytes(builder, factors->a, a, &factors->zero_points[0]);
            factors->b = signed_bytes(builder, factors->b, b, &factors->zero_points[1]);
        } else {
            return translate_refuse(translator,
                                    "its zero points need int16 operands, which the matrix engine does not take");
        }
    }
    return check_operands(translator, factors->a, factors->b, false);
}

// Turns the sums of a * b into those of (a - za) * (b - zb), for operands (..., M, K) and (..., N, K).
static TileStep *without_zero_points(StepBuilder *builder, TileStep *sums, const Factors *factors) {
    int last = sums->shape.rank - 1;
    double za = factors->zero_points[0], zb = factors->zero_points[1], depth = (double)factors->a->shape.dims[last];
    TileStep *terms[2] = {0};
    if (za != 0) {
        TileStep *columns = step_reduce(builder, TILE_REDUCE_SUM, factors->b, 1u << last);
        columns = step_with(builder, TILE_MULTIPLY, step_with(builder, TILE_SUBTRACT, columns, depth * zb), za);
        terms[0] = step_transpose(builder, columns);
    }
    if (zb != 0)
        terms[1] = step_with(builder, TILE_MULTIPLY, step_reduce(builder, TILE_REDUCE_SUM, factors->a, 1u << last), zb);
    for (int i = 0; i < 2; i++)
        if (terms[i]) sums = step_binary(builder, TILE_SUBTRACT, sums, terms[i]);
    return sums;
}

// Gives the sums the call's type. TFLite multiplies the operands' scales in float32 for some layers.
static TileStep *finish_product(Translator *translator, const Call *call, TileStep *sums, const Factors *factors,
                                bool scales_in_float32) {
    StepBuilder *builder = &translator->builder;
    DType out = translated_type(translator)->dtype, weights = operand_dtype(call, 1);
    if (!weights.quant) return product_with_type(builder, sums, out.storage);
    int count = weights.quant->count, axis = product_channel_axis(sums);
    if (factors->bias) sums = product_with_row(builder, sums, PRODUCT_BIAS, factors->bias, SCALAR_INT32);
    sums = without_zero_points(builder, sums, factors);
    if (!out.quant) return sums;
    bool is_wide = has_wide_sums(call);
    Multiplier *multipliers = NEW_ARRAY(builder->arena, Multiplier, count);
    int64_t *words = NEW_ARRAY(builder->arena, int64_t, count);
    for (int i = 0; i < count; i++) {
        double scale = (double)dtype_scale(operand_dtype(call, 0), 0) * dtype_scale(weights, i);
        multipliers[i] = multiplier_of((scales_in_float32 ? (float)scale : scale) / dtype_scale(out, 0));
        words[i] = multipliers[i].exponent * ((int64_t)1 << 32) + multipliers[i].mantissa;
        if (is_wide && multipliers[i].mantissa && multipliers[i].exponent > -2)
            return translate_refuse(translator, "it scales 16-bit sums by a quarter or more");
    }
    if (is_wide || sums->kind != STEP_PRODUCT || !builder->machine->matrix.has_fixed_scale) {
        sums = (is_wide ? quantised_rescale_wide : quantised_rescale)(builder, sums, multipliers, count, axis);
        return quantised_result(builder, sums, out);
    }
    TileStep *step = product_with_row(builder, sums, PRODUCT_SCALE,
                                      step_constant(builder, SCALAR_INT64, &(Shape){1, {count}}, words), SCALAR_INT64);
    step->scalar = out.storage;
    step->product.zero_point = dtype_zero_point(out, 0);
    step->product.low = (double)scalar_min(out.storage);
    step->product.high = (double)scalar_max(out.storage);
    return step;
}

// Broadcasts `x` to the batch axes of `shape`.
static TileStep *batched(StepBuilder *builder, TileStep *x, const Shape *shape) {
    Shape full = *shape;
    for (int i = 1; i <= 2; i++) full.dims[full.rank - i] = x->shape.dims[x->shape.rank - i];
    return step_broadcast(builder, x, &full);
}

typedef enum MatmulKind { PLAIN_MATMUL, LINEAR, TF32_MATMUL, MX_MATMUL } MatmulKind;

static TileStep *translate_matmul(Translator *translator, const Call *call, int kind) {
    StepBuilder *builder = &translator->builder;
    const MatrixEngine *engine = &builder->machine->matrix;
    if ((kind == TF32_MATMUL && !engine->has_tf32) || (kind == MX_MATMUL && !engine->has_mx))
        return translate_refuse(translator, "the matrix engine has no %s", kind == MX_MATMUL ? "MX" : "TF32");
    Factors factors;
    if (!find_factors(translator, call, kind == MX_MATMUL ? 2 : 1, 0, &factors)) return NULL;
    TileStep *a = step_at_rank(builder, factors.a, MAX(factors.a->shape.rank, 2)), *b = factors.b;
    if (kind != LINEAR) b = b->shape.rank == 1 ? step_at_rank(builder, b, 2) : step_transpose(builder, b);
    Shape result = type_to_shape(translated_type(translator)), shape = result;
    shape.rank = MAX(a->shape.rank, b->shape.rank);
    shape.dims[shape.rank - 2] = a->shape.dims[a->shape.rank - 2];
    shape.dims[shape.rank - 1] = b->shape.dims[b->shape.rank - 2];

    TileStep *scales[2] = {0};
    if (kind == MX_MATMUL) {
        scales[0] = batched(builder, translated_arg(translator, call, "x1_scales"), &shape);
        scales[1] = batched(builder, step_transpose(builder, translated_arg(translator, call, "x2_scales")), &shape);
    }
    factors.a = step_at_rank(builder, a, shape.rank);
    factors.b = step_at_rank(builder, b, shape.rank);
    a = batched(builder, factors.a, &shape);
    b = batched(builder, in_zn(builder, factors.b), &shape);
    TileStep *sums = step_product(builder, a, b, &shape, -1);
    memcpy(&sums->operands.items[PRODUCT_A_SCALES], scales, sizeof scales);
    sums->product.macs = shape_count(&shape) * a->shape.dims[shape.rank - 1];
    if (kind == TF32_MATMUL) sums->product.tf32 = arg_is(call, "ties", "even") ? TF32_TIES_EVEN : TF32_TIES_AWAY;
    bool scales_in_float32 = !dtype_per_channel(operand_dtype(call, 1));
    TileStep *finished = finish_product(translator, call, sums, &factors, scales_in_float32);
    return finished ? step_reshape(builder, finished, &result) : NULL;
}

static TileStep *translate_convolution(Translator *translator, const Call *call, int spatial) {
    StepBuilder *builder = &translator->builder;
    int data_axes[MAX_REGION_RANK], kernel_axes[MAX_REGION_RANK], out_axes[MAX_REGION_RANK] = {0};
    Factors factors;
    if (!layout_axes(translator, arg_string(call, "data_layout"), data_axes) ||
        !layout_axes(translator, arg_string(call, "kernel_layout"), kernel_axes) ||
        !layout_axes(translator, arg_string(call, "out_layout"), out_axes) ||
        !find_factors(translator, call, 1, kernel_axes[0], &factors))
        return NULL;
    TileStep *image = step_permute(builder, factors.a, data_axes),
             *weights = step_permute(builder, factors.b, kernel_axes);
    Window given = arg_window(call, spatial);
    Sweep1d windows[3] = {NO_WINDOW, NO_WINDOW, NO_WINDOW};
    for (int i = 0; i < spatial; i++) {
        WindowAxis axis = given.axes[i];
        Sweep1d *window = &windows[3 - spatial + i];
        *window = (Sweep1d){.taps = weights->shape.dims[2 + i],
                            .stride = axis.stride,
                            .dilation = axis.dilation,
                            .before = axis.before};
        if (MAX(MAX(window_span(window, 1), MAX(axis.stride, axis.dilation)), MAX(axis.before, axis.after)) >
            LARGEST_WINDOW)
            return translate_refuse(translator, "img2col takes windows, strides and padding of up to %d",
                                    LARGEST_WINDOW);
    }
    Shape shape = type_to_shape(translated_type(translator));
    if (scalar_is_float(image->scalar) && arg_int(call, "groups") == weights->shape.dims[0] &&
        weights->shape.dims[1] == 1) {
        TileStep *sums = step_depthwise(builder, image, weights, &windows[3 - spatial], out_axes, &shape);
        if (sums) return step_convert(builder, sums, translated_type(translator)->dtype.storage);
    }
    TileStep *right = convolution_weights(builder, weights, arg_int(call, "groups"), windows);
    TileStep *sums = step_product(builder, image, right, &shape, out_axes[1]);
    ProductOptions *options = &sums->product;
    options->spatial = spatial;
    options->pad_value = factors.pad_value;
    options->macs = shape_count(&shape) * shape_product(&weights->shape, 1, weights->shape.rank);
    memcpy(options->windows, windows, sizeof windows);
    memcpy(options->out_order, out_axes, sizeof out_axes);
    return finish_product(translator, call, sums, &factors, operand_dtype(call, 0).storage == SCALAR_UINT8);
}

// Between a product and its pin may stand steps that the store could not take on.
static TileStep *find_product(TileStep *step, int reach) {
    if (step->kind == STEP_PRODUCT) return step;
    if (reach == 0 || (step->kind != STEP_VECTOR && step->kind != STEP_RESHAPE && step->kind != STEP_PERMUTE))
        return NULL;
    TileStep *last = vec_last(&step->operands);
    return find_product(last->kind == STEP_PRODUCT ? last : step->operands.items[0], reach - 1);
}

static TileStep *translate_pin(Translator *translator, const Call *call, int variant) {
    (void)variant;
    enum { FURTHEST = 24 }; // steps; the longest rescale, with its clamp and conversion, takes fewer
    Context *ctx = translator->builder.ctx;
    Span span = translator->builder.node->span;
    TileStep *x = translated_operand(translator, call, 0), *product = find_product(x, FURTHEST);
    if (!product) {
        warning_at(ctx, span, "`R.pin_tiles` has no effect: its operand is no matmul or convolution on the NPU");
        return x;
    }
    ProductOptions *options = &product->product;
    if (options->is_pinned) {
        translator->has_failed = true;
        error_at(ctx, span, "the tiles of this product are pinned twice");
        add_label(ctx, options->pin_span, "here too");
        return NULL;
    }
    options->is_pinned = true;
    options->pin_span = span;
    options->pinned.splits_k = arg_int(call, "split_k");
    if (arg_given(call, "outer")) options->pinned.order = arg_is(call, "outer", "m") ? ORDER_M_OUTER : ORDER_N_OUTER;
    for (TileSize size = 0; size < TILE_SIZE_COUNT; size++)
        if (arg_given(call, tile_size_name(size))) options->pinned.sizes[size] = arg_int(call, tile_size_name(size));
    return x;
}

const Translatable translatable_products[] = {
    {"matmul", translate_matmul, translate_matmul, PLAIN_MATMUL},
    {"linear", NULL, translate_matmul, LINEAR},
    {"matmul_tf32", translate_matmul, NULL, TF32_MATMUL},
    {"matmul_mx", translate_matmul, NULL, MX_MATMUL},
    {"nn.conv1d", translate_convolution, translate_convolution, 1},
    {"nn.conv2d", translate_convolution, translate_convolution, 2},
    {"nn.conv3d", translate_convolution, translate_convolution, 3},
    {"pin_tiles", translate_pin, translate_pin},
    {0},
};
