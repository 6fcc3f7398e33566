// TOSA's convolutions, matrix product, pools, reductions and resize.
#include "formats/tosa/importer.h"

// The positions of a convolution's inputs.
enum { CONV_DATA, CONV_WEIGHTS, CONV_BIAS, CONV_DATA_ZERO_POINT, CONV_WEIGHTS_ZERO_POINT, CONV_INPUTS };
// TOSA averages by multiplying with a reciprocal that is up to 2^-30 too large. That is a rounded division as long as
// the largest mean, times that error, stays below half of 1 / taps: up to 2^(29 - bits of the largest mean) taps.
enum { RECIPROCAL_BITS = 29 };
// The largest scale, and the longest side, that TOSA allows a resize.
enum { LARGEST_RESIZE_SCALE = 2048, LONGEST_RESIZED_SIDE = 16384 };

static bool check_count(Builder *builder, const TosaInts *ints, int count, const char *what) {
    return ints->count == count || import_error(builder, "its %s must be %d numbers", what, count);
}

// TOSA gives the two ends of each axis in turn, and npus all the beginnings and then all the ends.
static Value padding_value(Builder *builder, const TosaInts *pad) {
    int64_t padding[TOSA_MAX_RANK];
    for (int i = 0; i < pad->count; i++) padding[i / 2 + i % 2 * (pad->count / 2)] = pad->items[i];
    return ints_value(builder, padding, pad->count);
}

static Value sums_dtype(TosaImporter *importer) {
    return value_dtype(importer->ctx->arena, PLAIN(tosa_result(importer)->dtype.storage));
}

// One bias may stand for all the channels.
static Node *bias_of(TosaImporter *importer) {
    const Shape *result = &tosa_result(importer)->shape;
    Node *bias = tosa_input(importer, CONV_BIAS);
    if (result->rank == 0 || bias->type->rank != 1 || node_length(bias, 0) != 1) return bias;
    return BUILD(importer->builder, "broadcast_to", OPERAND(bias),
                 POSITIONAL(INTS(importer->builder, result->dims[result->rank - 1])));
}

static Node *convolved(TosaImporter *importer, Node *weights, const char *kernel_layout, int64_t groups) {
    Builder *builder = importer->builder;
    const TosaOptions *options = &importer->op->options;
    int spatial = (int)strlen(kernel_layout) - 2;
    if (!weights || !check_count(builder, &options->stride, spatial, "stride") ||
        !check_count(builder, &options->dilation, spatial, "dilation") ||
        !check_count(builder, &options->pad, 2 * spatial, "padding"))
        return NULL;
    return BUILD(builder, importer->function, OPERAND(tosa_centred_input(importer, CONV_DATA, CONV_DATA_ZERO_POINT)),
                 OPERAND(weights), KEYWORD("strides", ints_value(builder, options->stride.items, spatial)),
                 KEYWORD("padding", padding_value(builder, &options->pad)),
                 KEYWORD("dilation", ints_value(builder, options->dilation.items, spatial)),
                 KEYWORD("groups", value_int(groups)),
                 KEYWORD("data_layout", TEXT(builder, spatial == 2 ? "NHWC" : "NDHWC")),
                 KEYWORD("kernel_layout", TEXT(builder, kernel_layout)), KEYWORD("out_dtype", sums_dtype(importer)),
                 KEYWORD("bias", value_node(bias_of(importer))));
}

static Node *import_convolution(TosaImporter *importer) {
    return convolved(importer, tosa_centred_input(importer, CONV_WEIGHTS, CONV_WEIGHTS_ZERO_POINT),
                     str_equal(importer->function, "nn.conv2d") ? "OHWI" : "ODHWI", 1);
}

// The weights are (height, width, channels, multiplier).
static Node *import_depthwise(TosaImporter *importer) {
    Node *weights = tosa_centred_input(importer, CONV_WEIGHTS, CONV_WEIGHTS_ZERO_POINT);
    if (!check_input_rank(importer->builder, weights, 4)) return NULL;
    Shape given = node_shape(weights);
    Shape joined = {4, {1, given.dims[0], given.dims[1], given.dims[2] * given.dims[3]}};
    return convolved(importer, with_shape(importer->builder, weights, &joined), "IHWO", given.dims[2]);
}

// TOSA's padding adds to the result, and ours crops it. What cannot be said so becomes zeros around the weights.
static Node *import_transposed_convolution(TosaImporter *importer) {
    Builder *builder = importer->builder;
    const TosaOptions *options = &importer->op->options;
    Node *weights = tosa_centred_input(importer, CONV_WEIGHTS, CONV_WEIGHTS_ZERO_POINT);
    if (!check_input_rank(builder, weights, 4) || !check_count(builder, &options->stride, 2, "stride") ||
        !check_count(builder, &options->pad, 4, "padding"))
        return NULL;
    TosaInts cropped = {.count = 4};
    int64_t extra[2] = {0}, zeros[8] = {0};
    bool has_zeros = false;
    for (int i = 0; i < 4; i++) {
        int64_t added = options->pad.items[i];
        bool is_end = i % 2 == 1;
        if (added <= 0) cropped.items[i] = -added;
        else if (is_end && added < options->stride.items[i / 2]) extra[i / 2] = added;
        else zeros[2 + i] = added;
        has_zeros |= zeros[2 + i] > 0;
    }
    if (has_zeros) weights = padded(builder, weights, zeros, "constant", 0);
    return BUILD(builder, "nn.conv2d_transpose", OPERAND(tosa_centred_input(importer, CONV_DATA, CONV_DATA_ZERO_POINT)),
                 OPERAND(weights), KEYWORD("strides", ints_value(builder, options->stride.items, 2)),
                 KEYWORD("padding", padding_value(builder, &cropped)),
                 KEYWORD("output_padding", ints_value(builder, extra, 2)),
                 KEYWORD("data_layout", TEXT(builder, "NHWC")), KEYWORD("kernel_layout", TEXT(builder, "OHWI")),
                 KEYWORD("out_dtype", sums_dtype(importer)), KEYWORD("bias", value_node(bias_of(importer))));
}

static Node *import_matmul(TosaImporter *importer) {
    Node *left = tosa_centred_input(importer, 0, 2), *right = left ? tosa_centred_input(importer, 1, 3) : NULL;
    return BUILD(importer->builder, "matmul", OPERAND(left), OPERAND(right), POSITIONAL(sums_dtype(importer)));
}

static Node *pooled(TosaImporter *importer, Node *x) {
    Builder *builder = importer->builder;
    const TosaOptions *options = &importer->op->options;
    if (!x || !check_count(builder, &options->kernel, 2, "kernel") ||
        !check_count(builder, &options->stride, 2, "stride") || !check_count(builder, &options->pad, 4, "padding"))
        return NULL;
    for (int i = 0; i < 4; i++)
        if (options->pad.items[i] >= options->kernel.items[i / 2])
            return import_error(builder, "its padding must be smaller than its kernel");
    return BUILD(builder, importer->function, OPERAND(x), POSITIONAL(ints_value(builder, options->kernel.items, 2)),
                 KEYWORD("strides", ints_value(builder, options->stride.items, 2)),
                 KEYWORD("padding", padding_value(builder, &options->pad)), KEYWORD("layout", TEXT(builder, "NHWC")));
}

static Node *import_max_pool(TosaImporter *importer) {
    return pooled(importer, tosa_input(importer, 0));
}

// Our average takes halves away from the stored 0, and TOSA's away from the zero point. So the values are centred.
static Node *import_average_pool(TosaImporter *importer) {
    Builder *builder = importer->builder;
    const TosaInts *kernel = &importer->op->options.kernel;
    Node *x = tosa_centred_input(importer, 0, 1);
    int64_t zero_point;
    if (!x || !tosa_zero_point(importer, 2, &zero_point)) return NULL;
    Scalar storage = x->type->dtype.storage;
    if (!x->type->dtype.quant) return import_error(builder, "it takes int8 or int16, not %s", scalar_name(storage));
    int64_t most_taps = 1 << (RECIPROCAL_BITS - (storage == SCALAR_INT8 ? 8 : 15));
    if (kernel->items[0] * kernel->items[1] >= most_taps)
        return import_error(builder, "npus averages fewer than %lld values of %s", (long long)most_taps,
                            scalar_name(storage));
    if (zero_point == 0 && dtype_zero_point(x->type->dtype, 0) == 0) return pooled(importer, x);
    Node *means = pooled(importer, recentred(builder, x, tosa_dtype(importer, SCALAR_INT16, 0)));
    return recentred(builder, means, tosa_dtype(importer, storage, zero_point));
}

static Node *reduced_along_axis(TosaImporter *importer, Node *x) {
    return BUILD(importer->builder, importer->function, OPERAND(x), POSITIONAL(value_int(importer->op->options.axis)),
                 KEYWORD("keepdims", value_bool(true)));
}

static Node *import_reduction(TosaImporter *importer) {
    return reduced_along_axis(importer, tosa_input(importer, 0));
}

static Node *import_logical_reduction(TosaImporter *importer) {
    Node *numbers = converted(importer->builder, tosa_input(importer, 0), PLAIN(SCALAR_INT8));
    return converted(importer->builder, reduced_along_axis(importer, numbers), PLAIN(SCALAR_BOOL));
}

static Node *import_argmax(TosaImporter *importer) {
    return BUILD(importer->builder, "argmax", OPERAND(tosa_input(importer, 0)),
                 POSITIONAL(value_int(importer->op->options.axis)), KEYWORD("out_dtype", sums_dtype(importer)));
}

// Where the results along one axis of a resize lie: each between two pixels, at `shares` / `whole` from the first.
typedef struct ResizedAxis {
    int axis, count;
    int64_t whole;
    int64_t *first, *second, *shares;
} ResizedAxis;

// Result i lies at (i * step + offset) / whole.
static ResizedAxis resized_axis(TosaImporter *importer, int axis, int64_t whole, int64_t step, int64_t offset) {
    Arena *arena = importer->ctx->arena;
    int count = (int)tosa_result(importer)->shape.dims[axis];
    int64_t last = node_length(tosa_input(importer, 0), axis) - 1;
    ResizedAxis along = {.axis = axis,
                         .count = count,
                         .whole = whole,
                         .first = NEW_ARRAY(arena, int64_t, count),
                         .second = NEW_ARRAY(arena, int64_t, count),
                         .shares = NEW_ARRAY(arena, int64_t, count)};
    for (int i = 0; i < count; i++) {
        int64_t place = i * step + offset, pixel = floor_div(place, whole);
        along.first[i] = clamp(pixel, 0, last);
        along.second[i] = clamp(pixel + 1, 0, last);
        along.shares[i] = place - pixel * whole;
    }
    return along;
}

static Node *taken(Builder *builder, Node *x, const ResizedAxis *along, const int64_t *pixels) {
    return BUILD(builder, "take", OPERAND(x), OPERAND(build_int_vector(builder, SCALAR_INT32, pixels, along->count)),
                 POSITIONAL(value_int(along->axis)));
}

static Node *nearest_pixels(Builder *builder, Node *x, ResizedAxis axes[2]) {
    bool repeats_evenly = true;
    for (ResizedAxis *along = axes; along < axes + 2; along++) {
        int64_t length = node_length(x, along->axis), factor = along->count / length;
        repeats_evenly &= along->count % length == 0 && (factor & (factor - 1)) == 0;
        for (int i = 0; i < along->count; i++) {
            if (2 * along->shares[i] >= along->whole) along->first[i] = along->second[i];
            repeats_evenly = repeats_evenly && along->first[i] == i / factor;
        }
    }
    if (!repeats_evenly) return taken(builder, taken(builder, x, &axes[1], axes[1].first), &axes[0], axes[0].first);
    return BUILD(builder, "image.resize2d", OPERAND(x), POSITIONAL(INTS(builder, axes[0].count, axes[1].count)),
                 KEYWORD("layout", TEXT(builder, "NHWC")), KEYWORD("method", TEXT(builder, "nearest_neighbor")),
                 KEYWORD("coordinate_transformation_mode", TEXT(builder, "asymmetric")),
                 KEYWORD("rounding_method", TEXT(builder, "floor")));
}

// Weighs the two pixels around each result by their nearness, and does not divide.
static Node *blended(Builder *builder, Node *x, const ResizedAxis *along) {
    if (!x) return NULL;
    Shape column = {.rank = 4 - along->axis, .dims = {along->count, 1, 1}};
    Node *shares =
        with_shape(builder, build_int_vector(builder, x->type->dtype.storage, along->shares, along->count), &column);
    Node *rest = binary_call(builder, "subtract", number_like(builder, x, (double)along->whole), shares);
    Node *first = binary_call(builder, "multiply", taken(builder, x, along, along->first), rest);
    Node *second = binary_call(builder, "multiply", taken(builder, x, along, along->second), shares);
    return binary_call(builder, "add", first, second);
}

static Node *import_resize(TosaImporter *importer) {
    Builder *builder = importer->builder;
    const Tensor *result = tosa_result(importer);
    Node *x = tosa_input(importer, 0);
    int64_t scale[4], offset[2], border[2];
    if (!check_input_rank(builder, x, 4) || !tosa_ints(importer, 1, "scale", scale, 4) ||
        !tosa_ints(importer, 2, "offset", offset, 2) || !tosa_ints(importer, 3, "border", border, 2))
        return NULL;
    ResizedAxis axes[2];
    for (int i = 0; i < 2; i++) {
        int64_t whole = scale[2 * i], step = scale[2 * i + 1];
        if (whole < 1 || whole > LARGEST_RESIZE_SCALE || step < 1)
            return import_error(builder, "its scales must be from 1 to %d", LARGEST_RESIZE_SCALE);
        int64_t count = floor_div((node_length(x, 1 + i) - 1) * whole - offset[i] + border[i], step) + 1;
        if (result->shape.rank != 4 || count != result->shape.dims[1 + i] || count > LONGEST_RESIZED_SIDE)
            return import_error(builder, "its scale, offset and border do not give its result's size, up to %d",
                                LONGEST_RESIZED_SIDE);
        axes[i] = resized_axis(importer, 1 + i, whole, step, offset[i]);
    }
    if (importer->op->options.mode == TOSA_NEAREST) return nearest_pixels(builder, x, axes);
    if (importer->op->options.mode != TOSA_BILINEAR || scalar_bits(result->dtype.storage) < 32)
        return import_error(builder, "it must be nearest, or bilinear into 32 or 48 bits");
    Node *wide = recentred(builder, with_zero_point(importer, x, 0), result->dtype);
    return blended(builder, blended(builder, wide, &axes[0]), &axes[1]);
}

#define CONVOLUTION .inputs = CONV_INPUTS, .zero_point_of = {CONV_DATA_ZERO_POINT, CONV_WEIGHTS_ZERO_POINT}

const TosaImport tosa_layer_imports[] = {
    {.name = "ARGMAX", .code = 1, .inputs = 1, .build = import_argmax},
    {.name = "AVG_POOL2D",
     .code = 2,
     .inputs = 3,
     .build = import_average_pool,
     .function = "nn.avg_pool2d",
     .zero_point_of = {1}},
    {.name = "CONV2D", .code = 3, .build = import_convolution, .function = "nn.conv2d", CONVOLUTION},
    {.name = "CONV3D", .code = 4, .build = import_convolution, .function = "nn.conv3d", CONVOLUTION},
    {.name = "DEPTHWISE_CONV2D", .code = 5, .build = import_depthwise, .function = "nn.conv2d", CONVOLUTION},
    {.name = "MATMUL", .code = 7, .inputs = 4, .build = import_matmul, .zero_point_of = {2, 3}},
    {.name = "MAX_POOL2D",
     .code = 8,
     .inputs = 1,
     .build = import_max_pool,
     .function = "nn.max_pool2d",
     .keeps_zero_point = true},
    {.name = "TRANSPOSE_CONV2D", .code = 10, .build = import_transposed_convolution, CONVOLUTION},
    {.name = "REDUCE_ALL", .code = 49, .inputs = 1, .build = import_logical_reduction, .function = "min"},
    {.name = "REDUCE_ANY", .code = 50, .inputs = 1, .build = import_logical_reduction, .function = "max"},
    {.name = "REDUCE_MAX",
     .code = 51,
     .inputs = 1,
     .build = import_reduction,
     .function = "max",
     .keeps_zero_point = true},
    {.name = "REDUCE_MIN",
     .code = 52,
     .inputs = 1,
     .build = import_reduction,
     .function = "min",
     .keeps_zero_point = true},
    {.name = "REDUCE_SUM", .code = 54, .inputs = 1, .build = import_reduction, .function = "sum"},
    {.name = "RESIZE", .code = 64, .inputs = 4, .build = import_resize, .keeps_zero_point = true},
    {0},
};
