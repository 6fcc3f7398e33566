// Sampling images at the points of a grid. A grid is (batch, coordinate, spatial axes...), its coordinates run from
// -1 to 1 across the image, and the first of them is for the last axis.
#include <math.h>

#include "sema/ops/checks.h"
#include "sema/ops/elements.h"

enum { MAX_SPATIAL = 3, MAX_TAPS = 4 };

static const Type *infer_affine_grid(Infer *in) {
    const Type *theta = arg_type(in->call, "data");
    List given = arg_list(in->call, "size");
    if (given.count == 1) infer_set(in, "size", value_tuple(in->ctx->arena, (Value[]){*given.items, *given.items}, 2));
    const Type *size = infer_shape_arg(in, "size");
    if (size->rank != 2 && size->rank != 3) return infer_fail(in, "size", "needs a `size` of two or three lengths");
    if (!infer_rank(in, "data", 3) || !infer_float(in, "data")) return NULL;
    if (!theta->dims) return infer_ranked(in, theta->dtype, size->rank + 2);
    if (dim_differs(theta->dims[1], dim_const(size->rank)) || dim_differs(theta->dims[2], dim_const(size->rank + 1)))
        return infer_fail(in, "data", "needs matrices of %d by %d for a grid of %d axes", size->rank, size->rank + 1,
                          size->rank);
    Lengths lengths = {.rank = 2, .are_known = true, .dims = {theta->dims[0], dim_const(size->rank)}};
    lengths_append(&lengths, size, 0, size->rank);
    return infer_tensor(in, theta->dtype, &lengths);
}

static bool run_affine_grid(Run *run) {
    const Tensor *theta = run_operand(run, 0);
    const Shape *shape = &run->out->shape;
    int spatial = shape->rank - 2;
    bool aligns = arg_int(run->call, "align_corners");
    int64_t index[MAX_RANK] = {0};
    for (int64_t i = 0, count = tensor_count(run->out); i < count; i++, shape_next(shape, index)) {
        int64_t row = (index[0] * spatial + index[1]) * (spatial + 1);
        double sum = tensor_get(theta, row + spatial);
        for (int column = 0, axis = shape->rank - 1; column < spatial; column++, axis--) {
            int64_t length = shape->dims[axis], from_centre = 2 * index[axis] + 1 - length;
            sum += tensor_get(theta, row + column) * (double)from_centre / (double)MAX(length - aligns, 1);
        }
        tensor_set(run->out, i, sum);
    }
    return true;
}

static const char *const methods[] = {"nearest", "bilinear", "bicubic", NULL};
static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
static const char *const layouts[] = {"NCHW", "NHWC", "NCDHW", "NDHWC", NULL};

static bool has_channels_last(const Call *call) {
    return str_ends_with(arg_string(call, "layout"), "C");
}

static const Type *infer_grid_sample(Infer *in) {
    const Type *data = arg_type(in->call, "data"), *grid = arg_type(in->call, "grid");
    if (infer_choice(in, "method", methods) < 0 || infer_choice(in, "padding_mode", paddings) < 0 ||
        infer_choice(in, "layout", layouts) < 0)
        return NULL;
    int rank = (int)strlen(arg_string(in->call, "layout")), channel_axis = has_channels_last(in->call) ? rank - 1 : 1;
    if (!infer_rank(in, "data", rank) || !infer_rank(in, "grid", rank) || !infer_float(in, "grid") ||
        !infer_same_length(in, "data", 0, "grid", 0))
        return NULL;
    if (grid->dims && dim_differs(grid->dims[1], dim_const(rank - 2)))
        return infer_fail(in, "grid", "needs the %d coordinates of each point on axis 1 of `grid`", rank - 2);
    if (!data->dims || !grid->dims) return infer_ranked(in, data->dtype, rank);
    Lengths lengths = {.rank = 1, .are_known = true, .dims = {data->dims[0]}};
    lengths_append(&lengths, grid, 2, rank);
    lengths_insert(&lengths, channel_axis, data->dims[channel_axis]);
    return infer_tensor(in, data->dtype, &lengths);
}

// The pixels along one axis that a point mixes. One outside the image has the index -1.
typedef struct Taps {
    int64_t count, index[MAX_TAPS];
    double weight[MAX_TAPS];
} Taps;

static double brought_inside(const Call *call, double at, int64_t length) {
    if (arg_is(call, "padding_mode", "zeros")) return at;
    if (arg_is(call, "padding_mode", "reflection")) {
        bool aligns = arg_int(call, "align_corners");
        double edge = aligns ? 0 : -0.5, span = (double)(length - aligns);
        at = span > 0 ? edge + fabs(remainder(at - edge, 2 * span)) : 0;
    }
    return fmin(fmax(at, 0), (double)(length - 1));
}

// Keys's cubic, with a = -0.75.
static double cubic_weight(double distance) {
    const double a = -0.75, d = fabs(distance);
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

static Taps taps_at(const Call *call, double coordinate, int64_t length) {
    double at = (coordinate * (double)(length - arg_int(call, "align_corners")) + (double)(length - 1)) / 2;
    Taps taps = {.count = arg_is(call, "method", "nearest") ? 1 : arg_is(call, "method", "bilinear") ? 2 : MAX_TAPS};
    // The cubic brings each of its taps inside, and the others the point itself.
    bool is_cubic = taps.count == MAX_TAPS;
    if (!is_cubic) at = brought_inside(call, at, length);
    double first = taps.count == 1 ? rint(at) : floor(at) - is_cubic;
    for (int i = 0; i < taps.count; i++) {
        double pixel = is_cubic ? brought_inside(call, first + i, length) : first + i, distance = at - (first + i);
        taps.index[i] = pixel >= 0 && pixel < (double)length ? (int64_t)pixel : -1;
        taps.weight[i] = is_cubic ? cubic_weight(distance) : taps.count == 2 ? 1 - fabs(distance) : 1;
    }
    return taps;
}

static double mix(const double *image, const Taps *taps, const int64_t *strides, int axes) {
    if (axes == 0) return *image;
    double sum = 0;
    for (int i = 0; i < taps->count; i++)
        if (taps->index[i] >= 0)
            sum += taps->weight[i] * mix(image + taps->index[i] * *strides, taps + 1, strides + 1, axes - 1);
    return sum;
}

static bool run_grid_sample(Run *run) {
    const Tensor *data = run_operand(run, 0), *grid = run_operand(run, 1);
    int rank = data->shape.rank, spatial = rank - 2;
    bool is_last = has_channels_last(run->call);
    int channel_axis = is_last ? rank - 1 : 1, first_axis = is_last ? 1 : 2;
    int64_t strides[MAX_RANK], points = shape_product(&grid->shape, 2, rank), channels = data->shape.dims[channel_axis];
    shape_strides(&data->shape, strides);
    const double *images = tensor_reals(run->scratch, data);
    for (int64_t image = 0; image < data->shape.dims[0]; image++) {
        for (int64_t point = 0; point < points; point++) {
            Taps taps[MAX_SPATIAL];
            for (int i = 0; i < spatial; i++)
                taps[i] = taps_at(run->call, tensor_get(grid, (image * spatial + spatial - 1 - i) * points + point),
                                  data->shape.dims[first_axis + i]);
            for (int64_t channel = 0; channel < channels; channel++) {
                const double *plane = images + image * strides[0] + channel * strides[channel_axis];
                int64_t place = is_last ? point * channels + channel : channel * points + point;
                tensor_set(run->out, image * points * channels + place,
                           mix(plane, taps, strides + first_axis, spatial));
            }
        }
    }
    return true;
}

const Op sample_ops[] = {
    {"image.affine_grid", "data: Tensor, size: shape, align_corners: bool = True",
     "The grid, as (batch, coordinate, size...), of the points that a batch of affine matrices map pixels to.", 0,
     infer_affine_grid, run_affine_grid},
    {"image.grid_sample",
     "data: Tensor, grid: Tensor, method: str = \"bilinear\", layout: str = \"NCHW\", padding_mode: str = \"zeros\", "
     "align_corners: bool = False",
     "Interpolates images at the points of a grid, whose coordinates run from -1 to 1.", 0, infer_grid_sample,
     run_grid_sample},
    {0},
};
