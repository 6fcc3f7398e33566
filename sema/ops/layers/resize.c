// Resizing of images and volumes. Places in the input are worked out in float32, as TVM and TFLite both do.
#include <math.h>

#include "sema/ops/infer.h"
#include "sema/ops/layers/window.h"

typedef enum Method { NEAREST, LINEAR, CUBIC } Method;
typedef enum Mapping { HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, PYTORCH_HALF_PIXEL, PIXEL_CENTRE, CROP } Mapping;
typedef enum Rounding { TO_EVEN, HALF_DOWN, HALF_UP, FLOOR, CEILING, USUAL } Rounding;

static const char *const methods[] = {"nearest_neighbor", "linear", "cubic", NULL};
static const char *const mappings[] = {"half_pixel",           "align_corners",      "asymmetric", "pytorch_half_pixel",
                                       "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
static const char *const roundings[] = {"round", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "", NULL};

static int spatial_axes(const Call *call) {
    return *(const int *)call->op->variant;
}

static bool infer_region(Infer *in, int spatial) {
    Value given = arg(in->call, "roi"), corners[2 * MAX_SPATIAL];
    if (given.kind == VALUE_NONE) given = value_float(0);
    List items = value_is_sequence(given) ? *given.list : (List){.items = &given, .count = 1};
    for (int i = 0; i < 2 * spatial; i++) {
        if ((items.count != 1 && items.count != 2 * spatial) || !value_is_number(items.items[i % items.count]))
            return infer_error(in, "roi", "%s needs %d numbers in `roi`: the starts, then the ends", infer_name(in),
                               2 * spatial);
        corners[i] = value_float(value_to_double(items.items[i % items.count]));
    }
    infer_set(in, "roi", value_tuple(in->ctx->arena, corners, 2 * spatial));
    return true;
}

static bool infer_resized_dtype(Infer *in, Method method, Mapping mapping, DType *dtype) {
    DType from = arg_type(in->call, "data")->dtype;
    *dtype = arg_given(in->call, "out_dtype") ? arg_dtype(in->call, "out_dtype") : from;
    if (!from.quant && !dtype->quant) return true;
    if (dtype_fit(from, *dtype) == FIT_NEVER)
        return infer_error(in, "out_dtype", "%s keeps the type of a quantised tensor", infer_name(in));
    infer_set(in, "out_dtype", NONE_VALUE);
    bool can_blend = spatial_axes(in->call) == 2 && (method == LINEAR || !arg_int(in->call, "cubic_exclude"));
    bool has_kernel = mapping != CROP && (method == NEAREST || can_blend);
    return has_kernel || infer_error(in, "method", "%s has no kernel for \"%s\" with \"%s\" on quantised tensors",
                                     infer_name(in), methods[method], mappings[mapping]);
}

static const Type *infer_resize(Infer *in) {
    int spatial = spatial_axes(in->call), method, mapping;
    const Type *type = arg_type(in->call, "data"), *size;
    Layout layout;
    DType dtype;
    List lengths = value_is_sequence(arg(in->call, "size")) ? arg_list(in->call, "size") : (List){0};
    if (lengths.count == 1) {
        Value repeated[] = {lengths.items[0], lengths.items[0], lengths.items[0]};
        infer_set(in, "size", value_tuple(in->ctx->arena, repeated, spatial));
    }
    if (!infer_layout(in, "layout", data_letters(spatial), &layout) || !infer_rank(in, "data", layout.rank) ||
        (method = infer_choice(in, "method", methods)) < 0 ||
        (mapping = infer_choice(in, "coordinate_transformation_mode", mappings)) < 0 ||
        infer_choice(in, "rounding_method", roundings) < 0 || !infer_region(in, spatial) ||
        !infer_resized_dtype(in, method, mapping, &dtype) || !(size = infer_shape_arg(in, "size")))
        return NULL;
    if (size->rank != UNKNOWN_RANK && size->rank != spatial)
        return infer_error(in, "size", "%s needs %d lengths in `size`, not %d", infer_name(in), spatial, size->rank);
    Dim dims[MAX_LAYOUT_AXES];
    bool has_dims = size->dims && layout_dims(in->ctx, &layout, type, dims);
    for (int i = 0; has_dims && i < spatial; i++) {
        if (dim_is(dims[i + 1], 0) || (dim_is_static(size->dims[i]) && size->dims[i].value < 1))
            return infer_error(in, "size", "%s needs lengths of at least 1, before and after", infer_name(in));
        dims[i + 1] = size->dims[i];
    }
    return layout_type(in, &layout, dtype, has_dims ? dims : NULL, type);
}

static int arg_choice(const Call *call, const char *param, const char *const *choices) {
    int index = 0;
    while (!arg_is(call, param, choices[index])) index++;
    return index;
}

// One axis of a resize.
typedef struct Scaling {
    Method method;
    Mapping mapping;
    Rounding rounding;
    int64_t in, out;
    float start, end; // of the region
    DType dtype;
} Scaling;

// The input indices that one index of the result is made from. None, outside the region.
typedef struct Taps {
    int count;
    int64_t places[4];
    float weights[4];
} Taps;

static float source_place(const Scaling *axis, int64_t index) {
    float place = (float)index, in = (float)axis->in, out = (float)axis->out;
    switch (axis->mapping) {
    case ALIGN_CORNERS: return axis->out > 1 ? (in - 1) / (out - 1) * place : 0;
    case ASYMMETRIC: return in / out * place;
    case PIXEL_CENTRE: return (place + 0.5f) * (in / out);
    case CROP:
        if (axis->out == 1) return 0.5f * (axis->start + axis->end) * (in - 1);
        return axis->start * (in - 1) + place * (axis->end - axis->start) * (in - 1) / (out - 1);
    default: return axis->mapping == HALF_PIXEL || axis->out > 1 ? (place + 0.5f) * (in / out) - 0.5f : 0;
    }
}

static float nearest_place(const Scaling *axis, float place) {
    // TVM allows for the error in a place that should be whole. TFLite does not.
    float slack = axis->dtype.quant ? 0 : 1e-5f;
    switch (axis->rounding != USUAL ? axis->rounding : axis->mapping == ALIGN_CORNERS ? TO_EVEN : FLOOR) {
    case HALF_DOWN: return ceilf(place - 0.5f);
    case HALF_UP: return roundf(place);
    case FLOOR: return floorf(place + slack);
    case CEILING: return ceilf(place - slack);
    default: return nearbyintf(place);
    }
}

static Taps cubic_taps(const Call *call, const Scaling *axis, float place) {
    Taps taps = {.count = 4};
    float alpha = (float)arg_float(call, "cubic_alpha"), total = 0;
    for (int i = 0; i < 4; i++) {
        int64_t source = (int64_t)floorf(place) - 1 + i;
        float d = fabsf(place - (float)source);
        taps.places[i] = clamp(source, 0, axis->in - 1);
        taps.weights[i] = d <= 1 ? ((alpha + 2) * d - (alpha + 3)) * d * d + 1 : alpha * (((d - 5) * d + 8) * d - 4);
        if (source != taps.places[i] && arg_int(call, "cubic_exclude")) taps.weights[i] = 0;
        total += taps.weights[i];
    }
    for (int i = 0; i < 4; i++) taps.weights[i] /= total;
    return taps;
}

// On quantised tensors, places and shares are counted in this many steps to a pixel.
enum { PLACE_STEPS = 1024 };

// For a linear resize of int8 or int16, TFLite rounds the distance between results, and so drifts along the axis.
static float stepped_place(const Scaling *axis, int64_t index) {
    int64_t ends = axis->mapping == ALIGN_CORNERS && axis->out > 1, first = 0;
    int64_t step = (PLACE_STEPS * (axis->in - ends) + (axis->out - ends) / 2) / (axis->out - ends);
    if (axis->mapping == HALF_PIXEL || (axis->mapping == PYTORCH_HALF_PIXEL && axis->out > 1))
        first = step / 2 - PLACE_STEPS / 2;
    if (axis->mapping == PIXEL_CENTRE) first = step / 2;
    return (float)(first + index * step) / PLACE_STEPS;
}

// Returns the nearest step to the exact place.
static int64_t nearest_step(const Scaling *axis, int64_t index) {
    if (axis->out == 1 && (axis->mapping == ALIGN_CORNERS || axis->mapping == PYTORCH_HALF_PIXEL)) return 0;
    int64_t numerator = (2 * index + 1) * axis->in - axis->out, denominator = 2 * axis->out;
    if (axis->mapping == PIXEL_CENTRE) numerator += axis->out;
    if (axis->mapping == ASYMMETRIC) numerator = 2 * index * axis->in;
    if (axis->mapping == ALIGN_CORNERS) {
        numerator = index * (axis->in - 1);
        denominator = axis->out - 1;
    }
    int64_t pixel = floor_div(numerator, denominator), rest = numerator - pixel * denominator;
    return pixel * PLACE_STEPS + (2 * PLACE_STEPS * rest + denominator) / (2 * denominator);
}

// TFLite has no cubic resize. Ours rounds each share to a step, but for the second, which makes them add up to 1.
static Taps stepped_cubic_taps(const Call *call, const Scaling *axis, int64_t index) {
    int64_t place = nearest_step(axis, index);
    double alpha = arg_float(call, "cubic_alpha");
    Taps taps = {.count = 4, .weights = {[1] = 1}};
    for (int i = 0; i < 4; i++) {
        int64_t source = floor_div(place, PLACE_STEPS) - 1 + i;
        taps.places[i] = clamp(source, 0, axis->in - 1);
        if (i == 1) continue;
        double d = fabs((double)(place - source * PLACE_STEPS)) / PLACE_STEPS;
        double weight = d <= 1 ? ((alpha + 2) * d - (alpha + 3)) * d * d + 1 : alpha * (((d - 5) * d + 8) * d - 4);
        taps.weights[i] = (float)(floor(weight * PLACE_STEPS + 0.5) / PLACE_STEPS);
        taps.weights[1] -= taps.weights[i];
    }
    return taps;
}

static Taps taps_at(const Call *call, const Scaling *axis, int64_t index) {
    if (axis->method == CUBIC && axis->dtype.quant) return stepped_cubic_taps(call, axis, index);
    bool is_stepped = axis->method == LINEAR && axis->dtype.quant && axis->dtype.storage != SCALAR_UINT8;
    float place = is_stepped ? stepped_place(axis, index) : source_place(axis, index);
    if (axis->mapping == CROP && !(place >= 0 && place <= (float)(axis->in - 1))) return (Taps){0};
    if (axis->method == NEAREST)
        return (Taps){
            .count = 1, .places = {clamp((int64_t)nearest_place(axis, place), 0, axis->in - 1)}, .weights = {1}};
    if (axis->method == CUBIC) return cubic_taps(call, axis, place);
    int64_t low = clamp((int64_t)floorf(place), 0, axis->in - 1), high = clamp((int64_t)ceilf(place), 0, axis->in - 1);
    return (Taps){.count = 2, .places = {low, high}, .weights = {1 - (place - (float)low), place - (float)low}};
}

// TFLite blends uint8 in float32, one corner after another.
static double blend_uint8(const Tensor *x, const Shape *in, const Taps *const *taps, int64_t first) {
    float sum = 0;
    for (int w = 0; w < 2; w++)
        for (int h = 0; h < 2; h++) {
            int64_t pixel = taps[1]->places[h] * in->dims[3] + taps[2]->places[w];
            sum += (float)tensor_get(x, first + pixel * in->dims[4]) * taps[1]->weights[h] * taps[2]->weights[w];
        }
    return floorf(sum + 0.5f);
}

static double blend(const Tensor *x, const Shape *in, const Taps *const *taps, int64_t first) {
    if (x->dtype.quant && x->dtype.storage == SCALAR_UINT8 && taps[2]->count == 2)
        return blend_uint8(x, in, taps, first);
    double sum = 0;
    for (int d = 0; d < taps[0]->count; d++)
        for (int h = 0; h < taps[1]->count; h++)
            for (int w = 0; w < taps[2]->count; w++) {
                int64_t pixel =
                    (taps[0]->places[d] * in->dims[2] + taps[1]->places[h]) * in->dims[3] + taps[2]->places[w];
                double weight = (double)taps[0]->weights[d] * taps[1]->weights[h] * taps[2]->weights[w];
                if (weight != 0) sum += weight * tensor_get(x, first + pixel * in->dims[4]);
            }
    if (!x->dtype.quant) return sum;
    return fmin(fmax(round(sum), (double)scalar_min(x->dtype.storage)), (double)scalar_max(x->dtype.storage));
}

static const Taps *axis_taps(Run *run, int axis, int64_t in, int64_t out) {
    const Call *call = run->call;
    int spatial = spatial_axes(call), own = axis + spatial - MAX_SPATIAL;
    if (own < 0) return COPY_ARRAY(run->scratch, Taps, &((Taps){.count = 1, .places = {0}, .weights = {1}}), 1);
    const Value *region = arg_list(call, "roi").items;
    Scaling scaling = {.method = arg_choice(call, "method", methods),
                       .mapping = arg_choice(call, "coordinate_transformation_mode", mappings),
                       .rounding = arg_choice(call, "rounding_method", roundings),
                       .in = in,
                       .out = out,
                       .start = (float)region[own].real,
                       .end = (float)region[spatial + own].real,
                       .dtype = run->out->dtype};
    Taps *taps = NEW_ARRAY(run->scratch, Taps, out);
    for (int64_t index = 0; index < out; index++) taps[index] = taps_at(call, &scaling, index);
    return taps;
}

static bool run_resize(Run *run) {
    Layout layout = arg_layout(run->call, "layout", data_letters(spatial_axes(run->call)));
    const Tensor *x = layout_gather(run->scratch, &layout, arg_tensor(run->call, "data"));
    Tensor *out = layout_stage(run->scratch, &layout, run->out);
    Shape in = shape_in_3d(&x->shape), pixels = shape_in_3d(&out->shape);
    int64_t channels = pixels.dims[--pixels.rank], index[MAX_RANK] = {0}, image = shape_product(&in, 1, in.rank);
    double outside = arg_float(run->call, "extrapolation_value");
    const Taps *along[MAX_SPATIAL];
    for (int i = 0; i < MAX_SPATIAL; i++) along[i] = axis_taps(run, i, in.dims[i + 1], pixels.dims[i + 1]);
    for (int64_t first = 0, count = tensor_count(out); first < count; first += channels, shape_next(&pixels, index)) {
        const Taps *taps[] = {&along[0][index[1]], &along[1][index[2]], &along[2][index[3]]};
        bool is_inside = taps[0]->count && taps[1]->count && taps[2]->count;
        // One tap is a copy, which a double would round for int64.
        bool is_copy = taps[0]->count * taps[1]->count * taps[2]->count == 1 && scalar_is_int(out->dtype.storage) &&
                       x->dtype.storage == out->dtype.storage;
        int64_t pixel =
            is_copy ? (taps[0]->places[0] * in.dims[2] + taps[1]->places[0]) * in.dims[3] + taps[2]->places[0] : 0;
        for (int64_t c = 0; c < channels; c++)
            if (is_copy) tensor_set_int(out, first + c, tensor_get_int(x, index[0] * image + pixel * channels + c));
            else tensor_set(out, first + c, is_inside ? blend(x, &in, taps, index[0] * image + c) : outside);
    }
    layout_scatter(run->scratch, &layout, out, run->out);
    return true;
}

#define RESIZE(name, spatial, layout, rounding, doc)                                                                   \
    {                                                                                                                  \
        name,                                                                                                          \
            "data: Tensor, size: shape, roi: value = None, layout: str = \"" layout                                    \
            "\", method: str = \"linear\", coordinate_transformation_mode: str = \"half_pixel\", rounding_method: "    \
            "str = \"" rounding "\", cubic_alpha: float = -0.75, cubic_exclude: int = 0, extrapolation_value: float "  \
            "= 0.0, out_dtype: dtype = None",                                                                          \
            doc, OP_QUANTISED, infer_resize, run_resize, .variant = &(const int) {                                     \
            spatial                                                                                                    \
        }                                                                                                              \
    }

const Op resize_ops[] = {
    RESIZE("image.resize2d", 2, "NCHW", "round", "Resizes images: \"nearest_neighbor\", \"linear\" or \"cubic\"."),
    RESIZE("image.resize3d", 3, "NCDHW", "", "Resizes volumes."),
    {0},
};
