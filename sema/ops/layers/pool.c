// Max and average pools, with a fixed window or one that adapts to the size of the result.
#include <math.h>

#include "sema/ops/infer.h"
#include "sema/ops/layers/window.h"

typedef struct PoolKind {
    int spatial;
    bool is_max, is_adaptive;
} PoolKind;

static bool infer_adaptive(Infer *in, int spatial, Dim *dims) {
    Value size = arg(in->call, "output_size");
    if (size.kind == VALUE_NONE) return true;
    List items = value_is_sequence(size) ? *size.list : (List){.items = &size, .count = 1};
    if (items.count != 1 && items.count != spatial)
        return infer_error(in, "output_size", "%s needs 1 or %d lengths in `output_size`, not %d", infer_name(in),
                           spatial, items.count);
    for (int i = 0; i < spatial; i++) {
        dims[i] = value_to_dim(items.items[i % items.count]);
        if (dim_is_static(dims[i]) && dims[i].value < 1)
            return infer_error(in, "output_size", "%s needs an `output_size` of at least 1", infer_name(in));
    }
    infer_set(in, "output_size", value_dims(in->ctx->arena, dims, spatial));
    return true;
}

// Turns the input's spatial lengths, if known, into the result's.
static bool infer_sliding(Infer *in, int spatial, Dim *dims) {
    int64_t size[MAX_SPATIAL];
    Dim taps[MAX_SPATIAL];
    Window window;
    if (!infer_ints(in, "pool_size", spatial, 1, size)) return false;
    for (int i = 0; i < spatial; i++) {
        if (size[i] > INT32_MAX)
            return infer_error(in, "pool_size", "%s takes a `pool_size` up to %d", infer_name(in), INT32_MAX);
        taps[i] = dim_const(size[i]);
    }
    if (!infer_window(in, spatial, dims, taps, false, &window)) return false;
    for (int i = 0; dims && i < spatial; i++)
        if (!infer_window_count(in, &window, i, dims[i], taps[i], arg_int(in->call, "ceil_mode"), &dims[i]))
            return false;
    return true;
}

static const Type *infer_pool(Infer *in) {
    const PoolKind *kind = in->call->op->variant;
    const char *letters = data_letters(kind->spatial);
    const Type *type = arg_type(in->call, "data");
    Layout data, result;
    if (!infer_layout(in, "layout", letters, &data) || !infer_out_layout(in, "layout", letters, &result) ||
        !infer_rank(in, "data", data.rank))
        return NULL;
    Dim dims[MAX_LAYOUT_AXES];
    bool has_dims = layout_dims(in->ctx, &data, type, dims);
    if (kind->is_adaptive ? !infer_adaptive(in, kind->spatial, dims + 1)
                          : !infer_sliding(in, kind->spatial, has_dims ? dims + 1 : NULL))
        return NULL;
    return layout_type(in, &result, type->dtype, has_dims ? dims : NULL, type);
}

// The input indices that one window covers along an axis, and the number that an average divides by.
typedef struct Stretch {
    int64_t first, step, count, divisor;
} Stretch;

static Stretch sliding_stretch(const WindowAxis *axis, int64_t taps, int64_t length, int64_t place, bool counts_pad) {
    int64_t start = place * axis->stride - axis->before, step = axis->dilation;
    int64_t skipped = start < 0 ? ceil_div(-start, step) : 0;
    int64_t count = MAX(MIN(taps, ceil_div(MAX(length - start, 0), step)) - skipped, 0);
    int64_t with_padding = MIN(taps, ceil_div(MAX(length + axis->after - start, 0), step));
    return (Stretch){
        .first = start + skipped * step, .step = step, .count = count, .divisor = counts_pad ? with_padding : count};
}

// Returns the inputs that each result covers along `axis`. A pool is computed as if it had three spatial axes.
static Stretch *axis_stretches(Run *run, int axis, int64_t length, int64_t count) {
    const PoolKind *kind = run->call->op->variant;
    int own = axis + kind->spatial - MAX_SPATIAL;
    Stretch *stretches = NEW_ARRAY(run->scratch, Stretch, count);
    if (kind->is_adaptive || own < 0) {
        for (int64_t place = 0; place < count; place++) {
            int64_t first = place * length / count, taps = ceil_div((place + 1) * length, count) - first;
            stretches[place] = (Stretch){.first = first, .step = 1, .count = taps, .divisor = taps};
        }
        return stretches;
    }
    int64_t taps[MAX_SPATIAL];
    arg_ints(run->call, "pool_size", taps, kind->spatial);
    Window window = arg_window(run->call, kind->spatial);
    bool counts_pad = arg_int(run->call, "count_include_pad");
    for (int64_t place = 0; place < count; place++)
        stretches[place] = sliding_stretch(&window.axes[own], taps[own], length, place, counts_pad);
    return stretches;
}

// Floats are pooled as doubles, and integers as int64.
typedef union Pooled {
    double real;
    int64_t integer;
} Pooled;

VECTORISED static void take_pixel(Pooled *restrict totals, const Pooled *pixel, int64_t channels, bool is_float,
                                  bool is_max) {
    if (is_float && is_max)
        for (int64_t c = 0; c < channels; c++)
            totals[c].real = pixel[c].real > totals[c].real || isnan(pixel[c].real) ? pixel[c].real : totals[c].real;
    else if (is_float)
        for (int64_t c = 0; c < channels; c++) totals[c].real += pixel[c].real;
    else if (is_max)
        for (int64_t c = 0; c < channels; c++) totals[c].integer = MAX(totals[c].integer, pixel[c].integer);
    else
        for (int64_t c = 0; c < channels; c++)
            totals[c].integer = (int64_t)((uint64_t)totals[c].integer + (uint64_t)pixel[c].integer);
}

// Plain integers divide as C does. Quantised ones round halves away from zero, and their padding is real zero.
static int64_t integer_average(int64_t total, int64_t count, int64_t divisor, DType dtype) {
    if (!dtype.quant) return total / divisor;
    total += (divisor - count) * dtype_zero_point(dtype, 0);
    return (total + (total > 0 ? divisor / 2 : -(divisor / 2))) / divisor;
}

static void pool_window(const Pooled *image, const Shape *in, const Stretch *along, bool is_max, Pooled *totals,
                        Tensor *out, int64_t first) {
    bool is_float = scalar_is_float(out->dtype.storage);
    int64_t channels = in->dims[4];
    for (int64_t c = 0; c < channels; c++)
        totals[c] = !is_max    ? (Pooled){0}
                    : is_float ? (Pooled){.real = -INFINITY}
                               : (Pooled){.integer = scalar_min(out->dtype.storage)};
    for (int64_t d = 0; d < along[0].count; d++)
        for (int64_t h = 0; h < along[1].count; h++) {
            int64_t row = (along[0].first + d * along[0].step) * in->dims[2] + along[1].first + h * along[1].step;
            for (int64_t w = 0; w < along[2].count; w++)
                take_pixel(totals, image + (row * in->dims[3] + along[2].first + w * along[2].step) * channels,
                           channels, is_float, is_max);
        }
    int64_t count = along[0].count * along[1].count * along[2].count;
    double divisor =
        is_max ? 1 : fmax((double)along[0].divisor * (double)along[1].divisor * (double)along[2].divisor, 1);
    for (int64_t c = 0; c < channels; c++)
        if (is_float) tensor_set(out, first + c, totals[c].real / divisor);
        else if (is_max) tensor_set_int(out, first + c, totals[c].integer);
        else
            tensor_set_int(out, first + c,
                           integer_average(totals[c].integer, count, (int64_t)fmin(divisor, 0x1p31), out->dtype));
}

static bool run_pool(Run *run) {
    const PoolKind *kind = run->call->op->variant;
    Layout data = arg_layout(run->call, "layout", data_letters(kind->spatial));
    Layout result = arg_layout(run->call, "out_layout", data_letters(kind->spatial));
    if (tensor_count(run->out) == 0) return true;
    const Tensor *x = layout_gather(run->scratch, &data, arg_tensor(run->call, "data"));
    Tensor *out = layout_stage(run->scratch, &result, run->out);
    Shape in = shape_in_3d(&x->shape), pixels = shape_in_3d(&out->shape);
    int64_t channels = pixels.dims[--pixels.rank], index[MAX_RANK] = {0};

    Pooled *values = NEW_ARRAY(run->scratch, Pooled, tensor_count(x)),
           *totals = NEW_ARRAY(run->scratch, Pooled, channels);
    for (int64_t i = 0, count = tensor_count(x); i < count; i++)
        if (scalar_is_float(x->dtype.storage)) values[i].real = tensor_get(x, i);
        else values[i].integer = tensor_get_int(x, i);
    const Stretch *stretches[MAX_SPATIAL];
    for (int i = 0; i < MAX_SPATIAL; i++) stretches[i] = axis_stretches(run, i, in.dims[i + 1], pixels.dims[i + 1]);
    for (int64_t first = 0, count = tensor_count(out); first < count; first += channels, shape_next(&pixels, index)) {
        Stretch along[] = {stretches[0][index[1]], stretches[1][index[2]], stretches[2][index[3]]};
        pool_window(values + index[0] * shape_product(&in, 1, in.rank), &in, along, kind->is_max, totals, out, first);
    }
    layout_scatter(run->scratch, &result, out, run->out);
    return true;
}

#define LAYOUTS(layout) "layout: str = \"" layout "\", out_layout: str = None"
#define POOL(name, spatial, is_max, ones, zeros, counts_pad, layout, doc)                                              \
    {                                                                                                                  \
        name,                                                                                                          \
            "data: Tensor, pool_size: ints = " ones ", strides: ints = " ones ", padding: value = " zeros              \
            ", dilation: ints = " ones ", ceil_mode: bool = False, count_include_pad: bool = " counts_pad              \
            ", " LAYOUTS(layout),                                                                                      \
            doc, OP_QUANTISED, infer_pool, run_pool, .variant = &(const PoolKind) {                                    \
            spatial, is_max                                                                                            \
        }                                                                                                              \
    }
#define ADAPTIVE(name, spatial, layout, doc)                                                                           \
    {                                                                                                                  \
        name, "data: Tensor, output_size: dims = None, " LAYOUTS(layout), doc, OP_QUANTISED, infer_pool, run_pool,     \
            .variant = &(const PoolKind) {                                                                             \
            spatial, .is_adaptive = true                                                                               \
        }                                                                                                              \
    }

const Op pool_ops[] = {
    POOL("nn.max_pool1d", 1, true, "1", "0", "False", "NCW", "The largest value in each window along one axis."),
    POOL("nn.max_pool2d", 2, true, "(1, 1)", "(0, 0)", "False", "NCHW",
         "The largest value in each window of an image."),
    POOL("nn.max_pool3d", 3, true, "(1, 1, 1)", "(0, 0, 0)", "False", "NCDHW",
         "The largest value in each window of a volume."),
    POOL("nn.avg_pool1d", 1, false, "1", "0", "True", "NCW", "The average of each window along one axis."),
    POOL("nn.avg_pool2d", 2, false, "(1, 1)", "(0, 0)", "False", "NCHW", "The average of each window of an image."),
    POOL("nn.avg_pool3d", 3, false, "(1, 1, 1)", "(0, 0, 0)", "True", "NCDHW",
         "The average of each window of a volume."),
    ADAPTIVE("nn.adaptive_avg_pool1d", 1, "NCW", "Averages one axis down to `output_size`."),
    ADAPTIVE("nn.adaptive_avg_pool2d", 2, "NCHW", "Averages an image down to `output_size`."),
    ADAPTIVE("nn.adaptive_avg_pool3d", 3, "NCDHW", "Averages a volume down to `output_size`."),
    {0},
};
