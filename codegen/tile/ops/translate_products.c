// Matmuls and convolutions: the layout of their weights, the scale of their stores, and their pins.
#include <math.h>

#include "codegen/tile/ops/groups.h"
#include "codegen/tile/ops/product.h"
#include "codegen/tile/ops/translate.h"
#include "sema/ops/layers/window.h"

// A constant (batch..., N, K) is stored in ZN, so that its panels load as they lie.
static TileStep *in_zn(StepBuilder *builder, TileStep *b) {
    if (!step_is_constant_view(b)) return b;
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

// `weights` are (O, I, spatial...). Where they may be, small groups are joined to fill a fractal, with their weights on
// a diagonal.
static TileStep *in_fractal_z(StepBuilder *builder, TileStep *weights, int64_t groups, const Sweep1d *windows) {
    int64_t lanes = machine_lanes(builder->machine, weights->scalar);
    int64_t outputs = weights->shape.dims[0] / groups, inputs = weights->shape.dims[1],
            joined = groups_may_share_fractal(builder, weights->scalar) ? MAX(lanes / inputs, 1) : 1;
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
    if (step_is_constant_view(weights) || dims[1] % machine_lanes(builder->machine, weights->scalar) != 0)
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

// Broadcasts `x` to the batch axes of `shape`.
static TileStep *batched(StepBuilder *builder, TileStep *x, const Shape *shape) {
    Shape full = *shape;
    for (int i = 1; i <= 2; i++) full.dims[full.rank - i] = x->shape.dims[x->shape.rank - i];
    return step_broadcast(builder, x, &full);
}

typedef enum MatmulKind { PLAIN_MATMUL, TF32_MATMUL, MX_MATMUL } MatmulKind;

static TileStep *translate_matmul(Translator *translator, const Call *call, int kind) {
    StepBuilder *builder = &translator->builder;
    const MatrixEngine *engine = &builder->machine->matrix;
    if ((kind == TF32_MATMUL && !engine->has_tf32) || (kind == MX_MATMUL && !engine->has_mx))
        return translate_refuse(translator, "the matrix engine has no %s", kind == MX_MATMUL ? "MX" : "TF32");
    TileStep *a = translated_operand(translator, call, 0), *b = translated_arg(translator, call, "x2");
    if (!check_operands(translator, a, b, kind == MX_MATMUL)) return NULL;
    a = step_at_rank(builder, a, MAX(a->shape.rank, 2));
    b = b->shape.rank == 1 ? step_at_rank(builder, b, 2) : step_transpose(builder, b);
    Shape result = type_to_shape(translated_type(translator)), shape = result;
    shape.rank = MAX(a->shape.rank, b->shape.rank);
    shape.dims[shape.rank - 2] = a->shape.dims[a->shape.rank - 2];
    shape.dims[shape.rank - 1] = b->shape.dims[b->shape.rank - 2];

    TileStep *scales[2] = {0};
    if (kind == MX_MATMUL) {
        scales[0] = batched(builder, translated_arg(translator, call, "x1_scales"), &shape);
        scales[1] = batched(builder, step_transpose(builder, translated_arg(translator, call, "x2_scales")), &shape);
    }
    a = batched(builder, step_at_rank(builder, a, shape.rank), &shape);
    b = batched(builder, in_zn(builder, step_at_rank(builder, b, shape.rank)), &shape);
    TileStep *sums = step_product(builder, a, b, &shape, -1);
    memcpy(&sums->operands.items[PRODUCT_A_SCALES], scales, sizeof scales);
    sums->product.macs = shape_count(&shape) * a->shape.dims[shape.rank - 1];
    if (kind == TF32_MATMUL) sums->product.tf32 = arg_is(call, "ties", "even") ? TF32_TIES_EVEN : TF32_TIES_AWAY;
    return step_reshape(builder, product_with_type(builder, sums, translated_type(translator)->dtype.storage), &result);
}

// For each of (N, C, spatial...), or of (O, I, spatial...) for a kernel, its axis in a layout. Refuses one with blocks.
static bool layout_axes(Translator *translator, const char *layout, int *axes) {
    if (strpbrk(layout, "0123456789")) return translate_refuse(translator, "the layout %s has blocks", layout);
    int count = 0;
    for (const char *letter = strchr(layout, 'O') ? "OIDHW" : "NCDHW"; *letter; letter++)
        if (strchr(layout, *letter)) axes[count++] = (int)(strchr(layout, *letter) - layout);
    return true;
}

static TileStep *translate_convolution(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    int data_axes[MAX_REGION_RANK], kernel_axes[MAX_REGION_RANK], out_axes[MAX_REGION_RANK] = {0};
    TileStep *image = translated_arg(translator, call, "data"), *weights = translated_arg(translator, call, "weight");
    if (!layout_axes(translator, arg_string(call, "data_layout"), data_axes) ||
        !layout_axes(translator, arg_string(call, "kernel_layout"), kernel_axes) ||
        !layout_axes(translator, arg_string(call, "out_layout"), out_axes) ||
        !check_operands(translator, image, weights, false))
        return NULL;
    image = step_permute(builder, image, data_axes);
    weights = step_permute(builder, weights, kernel_axes);
    int spatial = image->shape.rank - 2;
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
    int64_t groups = arg_int(call, "groups");
    int steps_before = builder->steps.count;
    TileStep *right = convolution_weights(builder, weights, groups, windows);
    TileStep *sums = step_product(builder, image, right, &shape, out_axes[1]);
    ProductOptions *options = &sums->product;
    options->spatial = spatial;
    options->pad_value = arg_given(call, "pad_value") ? (double)arg_int(call, "pad_value") : 0;
    options->macs = shape_count(&shape) * shape_product(&weights->shape, 1, weights->shape.rank);
    memcpy(options->windows, windows, sizeof windows);
    memcpy(options->out_order, out_axes, sizeof out_axes);
    Scalar result = translated_type(translator)->dtype.storage;
    bool is_depthwise = groups > 1 && groups == weights->shape.dims[0] && weights->shape.dims[1] == 1;
    if (!is_depthwise || !depthwise_prefers_vector(builder, sums, weights))
        return product_with_type(builder, sums, result);
    builder->steps.count = steps_before; // The product and its packed weights are dropped.
    return step_convert(builder, step_depthwise(builder, sums, weights), result);
}

static TileStep *translate_requantise(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    const Tensor *mantissas = arg_tensor(call, "mantissas"), *exponents = arg_tensor(call, "exponents");
    if (!builder->machine->matrix.has_fixed_scale || !mantissas || !exponents)
        return translate_refuse(translator, "a store requantises only with `fixed_scale`, and by constants");
    Shape shape = {1, {MAX(tensor_count(mantissas), tensor_count(exponents))}};
    int64_t *words = NEW_ARRAY(builder->arena, int64_t, shape.dims[0]);
    for (int64_t i = 0; i < shape.dims[0]; i++)
        words[i] = tensor_get_int(exponents, i % tensor_count(exponents)) * ((int64_t)1 << 32) +
                   (uint32_t)tensor_get_int(mantissas, i % tensor_count(mantissas));
    TileStep *sums = translated_operand(translator, call, 0);
    int axis = (int)arg_int(call, "axis");
    DType dtype = translated_type(translator)->dtype;
    // The sums of a depthwise convolution may come from the vector engine.
    if (sums->kind == STEP_VECTOR || sums->kind == STEP_POOL)
        return step_requantised(builder, sums, axis, words, shape.dims[0], dtype);
    TileStep *step =
        product_requantised(builder, sums, axis, step_constant(builder, SCALAR_INT64, &shape, words), dtype);
    return step ? step : translate_refuse(translator, "a store requantises only a product's own sums, by channel");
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
    {"matmul", translate_matmul, PLAIN_MATMUL},
    {"matmul_tf32", translate_matmul, TF32_MATMUL},
    {"matmul_mx", translate_matmul, MX_MATMUL},
    {"nn.conv1d", translate_convolution},
    {"nn.conv2d", translate_convolution},
    {"nn.conv3d", translate_convolution},
    {"matrix.conv", translate_convolution},
    {"matrix.requantise", translate_requantise, .takes_quantised = true},
    {"pin_tiles", translate_pin, .takes_quantised = true},
    {0},
};
