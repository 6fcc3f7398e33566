// Resize and Upsample.
//
// ONNX can resize any axis by any factor, where `R.image.resize2d` takes an image from one whole size to another. A
// node that is no more than that becomes one. Any other is taken an axis at a time, since each element of the result is
// a fixed blend of those along the axis: a nearest resize becomes `R.take`, and the others a product with a matrix.
#include <math.h>

#include "formats/onnx/importer.h"

typedef enum ResizeMode { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC } ResizeMode;
static const char *const modes[] = {"nearest", "linear", "cubic", NULL};

typedef enum Coordinates {
    HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    PYTORCH_HALF_PIXEL,
    PIXEL_CENTRE,
    CROP_AND_RESIZE,
    HALF_PIXEL_SYMMETRIC,
} Coordinates;
static const char *const coordinates[] = {
    "half_pixel",           "align_corners",      "asymmetric",           "pytorch_half_pixel",
    "tf_half_pixel_for_nn", "tf_crop_and_resize", "half_pixel_symmetric", NULL};

typedef enum NearestMode { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL } NearestMode;
static const char *const nearest_modes[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};

typedef struct ResizedAxis {
    int64_t from, to;  // the lengths
    double scale;      // as the file gives it; `to` is `from` times this, rounded
    double start, end; // of the region to crop, as shares of the axis
} ResizedAxis;

typedef struct OnnxResize {
    ResizeMode mode;
    Coordinates coordinates;
    NearestMode nearest_mode;
    bool antialiases, excludes_outside;
    double cubic_alpha, outside_value;
    int rank;
    ResizedAxis axes[MAX_RANK];
} OnnxResize;

// ---- Reading the node

static bool read_modes(OnnxStep *step, OnnxResize *resize) {
    // Upsample, and Resize before opset 11, have only `mode`.
    bool is_old = step->opset < 11 || str_equal(step->row->name, "Upsample");
    bool is_bilinear = is_old && str_equal(attribute_text(step, "mode", ""), "bilinear");
    int mode = is_bilinear ? RESIZE_LINEAR : attribute_choice(step, "mode", modes);
    int mapping = is_old ? ASYMMETRIC : attribute_choice(step, "coordinate_transformation_mode", coordinates);
    int nearest_mode = is_old ? FLOOR : attribute_choice(step, "nearest_mode", nearest_modes);
    if (mode < 0 || mapping < 0 || nearest_mode < 0) return false;
    *resize = (OnnxResize){.mode = (ResizeMode)mode,
                           .coordinates = (Coordinates)mapping,
                           .nearest_mode = (NearestMode)nearest_mode,
                           .antialiases = attribute_int(step, "antialias", 0),
                           .excludes_outside = attribute_int(step, "exclude_outside", 0),
                           .cubic_alpha = attribute_float(step, "cubic_coeff_a", -0.75),
                           .outside_value = attribute_float(step, "extrapolation_value", 0),
                           .rank = step_input(step, 0)->type->rank};
    for (int axis = 0; axis < resize->rank; axis++) {
        int64_t length = node_length(step_input(step, 0), axis);
        resize->axes[axis] = (ResizedAxis){.from = length, .to = length, .scale = 1, .end = 1};
    }
    return true;
}

// Opset 11 gives an empty tensor for an input that is not meant.
static bool is_meant(const OnnxStep *step, int index) {
    return step_input(step, index) && type_bytes(step_input(step, index)->type) > 0;
}

static bool read_numbers(OnnxStep *step, int index, const char *name, int count, double *numbers) {
    const OnnxAttribute *listed = is_meant(step, index) ? NULL : find_attribute(step, name, ONNX_REALS);
    if (!listed && !is_meant(step, index)) return import_error(step->builder, "it has no `%s`", name);
    const Tensor *given = listed ? NULL : required_tensor(step, index, name);
    if (!listed && !given) return false;
    if ((listed ? (int64_t)listed->n_reals : tensor_count(given)) != count)
        return import_error(step->builder, "its `%s` needs %d items", name, count);
    for (int i = 0; i < count; i++) numbers[i] = listed ? listed->reals[i] : tensor_get(given, i);
    return true;
}

static bool set_length(OnnxStep *step, ResizedAxis *axis, double scale, double length) {
    if (axis->from < 1 || !(length >= 1 && length < INT32_MAX))
        return import_error(step->builder, "it cannot resize a length of %lld to %g", (long long)axis->from, length);
    axis->scale = scale;
    axis->to = (int64_t)length;
    return true;
}

static bool read_sizes(OnnxStep *step, ResizedAxis *const *axes, int count) {
    enum { STRETCH, NOT_LARGER };
    int policy = attribute_choice(step, "keep_aspect_ratio_policy",
                                  (const char *[]){"stretch", "not_larger", "not_smaller", NULL});
    double sizes[MAX_RANK], shared = policy == NOT_LARGER ? INFINITY : 0;
    if (policy < 0 || !read_numbers(step, 3, "sizes", count, sizes)) return false;
    for (int i = 0; i < count; i++)
        shared = (policy == NOT_LARGER ? fmin : fmax)(shared, sizes[i] / (double)axes[i]->from);
    for (int i = 0; i < count; i++) {
        double from = (double)axes[i]->from, scale = policy == STRETCH ? sizes[i] / from : shared;
        if (!set_length(step, axes[i], scale, floor(scale * from + 0.5))) return false;
    }
    return true;
}

static bool read_scales(OnnxStep *step, ResizedAxis *const *axes, int count) {
    double scales[MAX_RANK];
    ignore_attribute(step, "keep_aspect_ratio_policy");
    if (!read_numbers(step, step->inputs.count > 2 ? 2 : 1, "scales", count, scales)) return false;
    // The product is rounded to float32 first, so that a scale such as 0.7f takes 10 to 7.
    for (int i = 0; i < count; i++)
        if (!set_length(step, axes[i], scales[i], floorf((float)scales[i] * (float)axes[i]->from))) return false;
    return true;
}

static bool read_axes(OnnxStep *step, OnnxResize *resize) {
    OnnxInts given = attribute_ints(step, "axes");
    uint32_t chosen;
    if (!check_axes(step, &given, resize->rank, &chosen)) return false;
    ResizedAxis *axes[MAX_RANK];
    int count = given.count ? given.count : resize->rank;
    for (int i = 0; i < count; i++) axes[i] = &resize->axes[given.count ? given.items[i] : i];
    if (!(is_meant(step, 3) ? read_sizes(step, axes, count) : read_scales(step, axes, count))) return false;
    if (resize->coordinates != CROP_AND_RESIZE) return true;
    double region[2 * MAX_RANK];
    if (!is_meant(step, 3)) return import_error(step->builder, "it crops, and has scales in place of sizes");
    if (!read_numbers(step, 1, "roi", 2 * count, region)) return false;
    for (int i = 0; i < count; i++) {
        axes[i]->start = region[i];
        axes[i]->end = region[count + i];
        if (!(fabs(axes[i]->start) + fabs(axes[i]->end) < INT16_MAX))
            return import_error(step->builder, "its `roi` is far outside the image");
    }
    return true;
}

// ---- Where each element of the result comes from

static bool is_resized(const ResizedAxis *axis) {
    return axis->to != axis->from || axis->scale != 1 || axis->start != 0 || axis->end != 1;
}

static bool has_whole_scale(const ResizedAxis *axis) {
    return (float)axis->scale == (float)((double)axis->to / (double)axis->from);
}

// It is rounded to float32, as runtimes compute it, which brings a place that should be whole back to that.
static double source_place(Coordinates mapping, const ResizedAxis *axis, int64_t index) {
    double from = (double)axis->from, to = (double)axis->to, i = (double)index;
    double scale = has_whole_scale(axis) ? to / from : axis->scale, centred = (i + 0.5) / scale - 0.5;
    switch (mapping) {
    case ALIGN_CORNERS: return to > 1 ? (float)(i * (from - 1) / (to - 1)) : 0;
    case ASYMMETRIC: return (float)(i / scale);
    case PYTORCH_HALF_PIXEL: return to > 1 ? (float)centred : 0;
    case PIXEL_CENTRE: return (float)(centred + 0.5);
    case CROP_AND_RESIZE:
        return (float)((axis->start + (axis->end - axis->start) * (to > 1 ? i / (to - 1) : 0.5)) * (from - 1));
    case HALF_PIXEL_SYMMETRIC: return (float)(centred + from / 2 * (1 - to / (scale * from)));
    default: return (float)centred;
    }
}

static int64_t nearest_index(Coordinates mapping, NearestMode rounding, const ResizedAxis *axis, int64_t index) {
    double place = source_place(mapping, axis, index);
    switch (rounding) {
    case PREFER_FLOOR: place = ceil(place - 0.5); break;
    case PREFER_CEIL: place = floor(place + 0.5); break;
    case FLOOR: place = floor(place); break;
    case CEIL: place = ceil(place); break;
    }
    return clamp((int64_t)place, 0, axis->from - 1);
}

// The weight of an element at that distance: a triangle, or Keys's cubic.
static double filter_weight(const OnnxResize *resize, double distance) {
    double d = fabs(distance), alpha = resize->cubic_alpha;
    if (resize->mode == RESIZE_LINEAR) return fmax(1 - d, 0);
    if (d >= 2) return 0;
    return d <= 1 ? ((alpha + 2) * d - (alpha + 3)) * d * d + 1 : alpha * (((d - 5) * d + 8) * d - 4);
}

// Fills a column of the matrix. Antialiasing widens the filter as much as the axis shrinks. A tap beyond an end reads
// the element at that end, unless such taps are excluded.
static void set_blend(const OnnxResize *resize, const ResizedAxis *axis, int64_t index, Tensor *matrix) {
    double place = source_place(resize->coordinates, axis, index), total = 0;
    double narrowing = resize->antialiases ? fmin(axis->scale, 1) : 1;
    double radius = (resize->mode == RESIZE_CUBIC ? 2 : 1) / narrowing;
    int64_t first = (int64_t)ceil(place - radius), last = (int64_t)floor(place + radius);
    if (resize->excludes_outside) {
        first = MAX(first, 0);
        last = MIN(last, axis->from - 1);
    }
    for (int64_t tap = first; tap <= last; tap++) total += filter_weight(resize, ((double)tap - place) * narrowing);
    for (int64_t tap = first; tap <= last && total != 0; tap++) {
        int64_t entry = clamp(tap, 0, axis->from - 1) * axis->to + index;
        tensor_set(matrix, entry,
                   tensor_get(matrix, entry) + filter_weight(resize, ((double)tap - place) * narrowing) / total);
    }
}

// ---- An axis at a time

static Node *blended_along(Builder *builder, Node *x, const OnnxResize *resize, int along) {
    enum { MAX_MATRIX_ELEMENTS = 1 << 24 };
    const ResizedAxis *axis = &resize->axes[along];
    if (!scalar_is_float(x->type->dtype.storage)) return import_error(builder, "it blends integers");
    if (axis->from * axis->to > MAX_MATRIX_ELEMENTS)
        return import_error(builder, "axis %d is too long for this kind of resize", along);
    Tensor *matrix =
        tensor_new(builder->ctx->arena, x->type->dtype, &(Shape){.rank = 2, .dims = {axis->from, axis->to}});
    for (int64_t index = 0; index < axis->to; index++) set_blend(resize, axis, index, matrix);
    Node *rows = with_axes_swapped(builder, x, along, resize->rank - 1);
    return with_axes_swapped(builder, binary_call(builder, "matmul", rows, build_constant(builder, matrix)), along,
                             resize->rank - 1);
}

static Node *picked_along(Builder *builder, Node *x, const OnnxResize *resize, int along) {
    const ResizedAxis *axis = &resize->axes[along];
    Tensor *indices = tensor_new(builder->ctx->arena, PLAIN(SCALAR_INT32), &(Shape){.rank = 1, .dims = {axis->to}});
    for (int64_t index = 0; index < axis->to; index++)
        tensor_set_int(indices, index, nearest_index(resize->coordinates, resize->nearest_mode, axis, index));
    return BUILD(builder, "take", OPERAND(x), OPERAND(build_constant(builder, indices)),
                 KEYWORD("axis", value_int(along)));
}

static Node *with_outside_value(Builder *builder, Node *x, const OnnxResize *resize, int along) {
    const ResizedAxis *axis = &resize->axes[along];
    if (!x || (fmin(axis->start, axis->end) >= 0 && fmax(axis->start, axis->end) <= 1)) return x;
    Tensor *is_inside = tensor_new(builder->ctx->arena, PLAIN(SCALAR_BOOL), &(Shape){.rank = 1, .dims = {axis->to}});
    for (int64_t index = 0; index < axis->to; index++) {
        double place = source_place(CROP_AND_RESIZE, axis, index);
        tensor_set_int(is_inside, index, place >= 0 && place <= (double)(axis->from - 1));
    }
    return BUILD(builder, "where",
                 OPERAND(laid_along(builder, build_constant(builder, is_inside), along, resize->rank)), OPERAND(x),
                 OPERAND(number_like(builder, x, resize->outside_value)));
}

static Node *resized_by_axis(Builder *builder, Node *x, const OnnxResize *resize) {
    for (int axis = 0; x && axis < resize->rank; axis++)
        if (is_resized(&resize->axes[axis]))
            x = (resize->mode == RESIZE_NEAREST ? picked_along : blended_along)(builder, x, resize, axis);
    for (int axis = 0; axis < resize->rank; axis++) x = with_outside_value(builder, x, resize, axis);
    return x;
}

// ---- As an image

static bool picks_alike(const OnnxResize *resize, const ResizedAxis *axis, Coordinates mapping, NearestMode rounding) {
    ResizedAxis whole = {.from = axis->from, .to = axis->to, .scale = (double)axis->to / (double)axis->from};
    for (int64_t index = 0; index < axis->to; index++)
        if (nearest_index(mapping, rounding, &whole, index) !=
            nearest_index(resize->coordinates, resize->nearest_mode, axis, index))
            return false;
    return true;
}

// Many settings of a nearest resize pick the same pixels. This changes them to the first of TFLite's three that does,
// which are the ones that back ends know.
static bool choose_nearest_settings(OnnxResize *resize, const ResizedAxis *height, const ResizedAxis *width) {
    static const struct {
        Coordinates mapping;
        NearestMode rounding;
    } settings[] = {{.mapping = ASYMMETRIC, .rounding = FLOOR},
                    {.mapping = PIXEL_CENTRE, .rounding = FLOOR},
                    {.mapping = ALIGN_CORNERS, .rounding = PREFER_CEIL}};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (!picks_alike(resize, height, settings[i].mapping, settings[i].rounding) ||
            !picks_alike(resize, width, settings[i].mapping, settings[i].rounding))
            continue;
        resize->coordinates = settings[i].mapping;
        resize->nearest_mode = settings[i].rounding;
        return true;
    }
    return false;
}

// Whether the two axes from `first` on can be those of `R.image.resize2d`. If so, it leaves the settings as that takes
// them.
static bool fits_image(OnnxResize *resize, int first) {
    const ResizedAxis *height = &resize->axes[first], *width = height + 1;
    if (resize->coordinates == CROP_AND_RESIZE) return false;
    for (int axis = 0; axis < resize->rank; axis++)
        if (axis != first && axis != first + 1 && is_resized(&resize->axes[axis])) return false;
    if (resize->mode == RESIZE_NEAREST) return choose_nearest_settings(resize, height, width);
    bool shrinks = height->scale < 1 || width->scale < 1;
    if (!has_whole_scale(height) || !has_whole_scale(width) || (resize->antialiases && shrinks)) return false;
    bool has_one_pixel = (height->to == 1 && height->from > 1) || (width->to == 1 && width->from > 1);
    if (resize->coordinates == HALF_PIXEL_SYMMETRIC || (resize->coordinates == PYTORCH_HALF_PIXEL && !has_one_pixel))
        resize->coordinates = HALF_PIXEL;
    return true;
}

static Node *resized_image(Builder *builder, Node *x, const OnnxResize *resize, int first) {
    bool is_nearest = resize->mode == RESIZE_NEAREST, is_cubic = resize->mode == RESIZE_CUBIC;
    return BUILD(builder, "image.resize2d", OPERAND(x),
                 POSITIONAL(INTS(builder, resize->axes[first].to, resize->axes[first + 1].to)),
                 KEYWORD("layout", TEXT(builder, first == 1 ? "NHWC" : "NCHW")),
                 KEYWORD("method", TEXT(builder, is_nearest ? "nearest_neighbor" : modes[resize->mode])),
                 KEYWORD("coordinate_transformation_mode", TEXT(builder, coordinates[resize->coordinates])),
                 KEYWORD("rounding_method", TEXT(builder, is_nearest ? nearest_modes[resize->nearest_mode] : "round")),
                 KEYWORD("cubic_alpha", value_float(is_cubic ? resize->cubic_alpha : -0.75)),
                 KEYWORD("cubic_exclude", value_int(is_cubic && resize->excludes_outside)));
}

static bool check_lengths(OnnxStep *step, const OnnxResize *resize) {
    // An axis is gone through once for each setting that is tried.
    enum { MAX_LENGTH = 1 << 24 };
    for (const ResizedAxis *axis = resize->axes; axis < resize->axes + resize->rank; axis++) {
        if (axis->to > MAX_LENGTH) return import_error(step->builder, "it resizes an axis to more than %d", MAX_LENGTH);
        if (resize->coordinates != ALIGN_CORNERS || has_whole_scale(axis)) continue;
        import_error(step->builder,
                     "it aligns the corners with a scale that gives no whole length, on which runtimes disagree");
        add_help(step->ctx, "give the size of the result in place of the scale");
        return false;
    }
    return true;
}

static Node *import_resize(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    OnnxResize resize;
    if (!read_modes(step, &resize) || !read_axes(step, &resize) || !check_lengths(step, &resize)) return NULL;
    // A blend of dequantised values is not rounded until the next QuantizeLinear.
    bool only_picks = resize.mode == RESIZE_NEAREST && resize.coordinates != CROP_AND_RESIZE;
    if (x->type->dtype.quant && !step->outputs[0].file_dtype.quant && !only_picks) x = real_values(builder, x);
    // Each kernel rounds a blend of plain integers in its own way, so they are refused.
    if (resize.mode != RESIZE_NEAREST && !scalar_is_float(x->type->dtype.storage) && !x->type->dtype.quant)
        return import_error(builder, "it blends integers");
    if (resize.rank == 4 && fits_image(&resize, 2)) return resized_image(builder, x, &resize, 2);
    if (resize.rank == 4 && fits_image(&resize, 1)) return resized_image(builder, x, &resize, 1);
    if (resize.rank == 3) {
        // A signal is an image of one row.
        OnnxResize row = resize;
        row.rank = 4;
        row.axes[3] = resize.axes[2];
        row.axes[2] = (ResizedAxis){.from = 1, .to = 1, .scale = 1, .end = 1};
        if (fits_image(&row, 2))
            return without_axes(builder, resized_image(builder, with_new_axis(builder, x, 2), &row, 2), 1u << 2);
    }
    if (x->type->dtype.quant && resize.coordinates == CROP_AND_RESIZE)
        return import_error(builder, "it crops a quantised tensor");
    return resized_by_axis(builder, x, &resize);
}

const OnnxOperator onnx_resizing[] = {
    {.name = "Resize", .build = import_resize, .inputs = 1, .operands = TAKES_STORED},
    {.name = "Upsample", .build = import_resize, .inputs = 1, .operands = TAKES_STORED},
    {0},
};
