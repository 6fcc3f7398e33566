// Works in three spatial axes with the channels last. Each result pixel gathers its taps into a row of a product.
#include "sema/ops/layers/convolution.h"
#include "sema/ops/layers/product.h"

enum { NO_PIXEL = -1, MAX_DEPTHWISE_TAPS = 256 };

typedef struct Convolution {
    Shape in, out;
    int64_t taps[MAX_SPATIAL], tap_count, groups;
    int64_t *sources[MAX_SPATIAL]; // along each axis, the input index for each result index and tap, or NO_PIXEL
    Scalar work;
    size_t size;             // of an element of that type
    const char *x, *weights; // the weights are (out channel, tap, in channel of the group)
    Finish finish;
} Convolution;

static int64_t *axis_sources(Arena *arena, const WindowAxis *axis, int64_t in, int64_t out, int64_t taps,
                             bool is_transposed) {
    int64_t *sources = NEW_ARRAY(arena, int64_t, out * taps);
    for (int64_t place = 0; place < out; place++)
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t shift = tap * axis->dilation - axis->before, source = place * axis->stride + shift;
            if (is_transposed) source = (place - shift) % axis->stride ? NO_PIXEL : (place - shift) / axis->stride;
            sources[place * taps + tap] = source >= 0 && source < in ? source : NO_PIXEL;
        }
    return sources;
}

// The input pixel under each tap, for the result pixel at `index`.
static void find_taps(const Convolution *conv, const int64_t *index, int64_t *pixels) {
    const int64_t *along[MAX_SPATIAL], *dims = conv->in.dims;
    for (int i = 0; i < MAX_SPATIAL; i++) along[i] = conv->sources[i] + index[i + 1] * conv->taps[i];
    for (int64_t d = 0; d < conv->taps[0]; d++)
        for (int64_t h = 0; h < conv->taps[1]; h++) {
            int64_t row = ((index[0] * dims[1] + along[0][d]) * dims[2] + along[1][h]) * dims[3];
            bool is_outside = along[0][d] == NO_PIXEL || along[1][h] == NO_PIXEL;
            for (int64_t w = 0; w < conv->taps[2]; w++)
                *pixels++ = is_outside || along[2][w] == NO_PIXEL ? NO_PIXEL : row + along[2][w];
        }
}

static void convolve_groups(Arena *arena, const Convolution *conv, Scalar storage) {
    Shape image = conv->out;
    int64_t inputs = conv->in.dims[4] / conv->groups, outputs = image.dims[--image.rank] / conv->groups;
    int64_t depth = conv->tap_count * inputs, count = shape_count(&image);
    int64_t *pixels = NEW_ARRAY(arena, int64_t, conv->tap_count);
    size_t run = (size_t)inputs * conv->size;
    Product product = product_new(arena, conv->work, storage, depth, outputs);
    for (int64_t group = 0; group < conv->groups; group++) {
        product_set_right(&product, conv->weights + group * outputs * depth * conv->size, 1, depth);
        int64_t index[MAX_RANK] = {0};
        for (int64_t first = 0; first < count; first += PRODUCT_ROWS) {
            int64_t rows = MIN(PRODUCT_ROWS, count - first);
            for (int64_t row = 0; row < rows; row++, shape_next(&image, index)) {
                find_taps(conv, index, pixels);
                char *to = product_row(&product, row);
                for (int64_t tap = 0; tap < conv->tap_count; tap++, to += run)
                    if (pixels[tap] == NO_PIXEL) memset(to, 0, run);
                    else memcpy(to, conv->x + (pixels[tap] * conv->groups + group) * run, run);
            }
            product_multiply(&product, rows);
            for (int64_t row = 0; row < rows; row++)
                finish_row(&conv->finish, product_sums(&product, row), first + row, group * outputs, outputs);
        }
    }
}

// `weights` are (tap, channel). `partial` has room for a pixel's int32 sums.
VECTORISED static void depthwise_sums(const Convolution *conv, const void *weights, const int64_t *pixels,
                                      int32_t *restrict partial, void *restrict sums) {
    int64_t channels = conv->groups;
    memset(conv->work == SCALAR_FLOAT32 ? sums : partial, 0, (size_t)channels * sizeof *partial);
    for (int64_t tap = 0; tap < conv->tap_count; tap++) {
        int64_t x = pixels[tap] * channels, w = tap * channels;
        if (pixels[tap] == NO_PIXEL) continue;
        if (conv->work == SCALAR_FLOAT32)
            for (int64_t c = 0; c < channels; c++)
                ((float *)sums)[c] += ((const float *)conv->x)[x + c] * ((const float *)weights)[w + c];
        else
            for (int64_t c = 0; c < channels; c++)
                partial[c] += ((const int16_t *)conv->x)[x + c] * ((const int16_t *)weights)[w + c];
    }
    if (conv->work == SCALAR_INT16)
        for (int64_t c = 0; c < channels; c++) ((int64_t *)sums)[c] = partial[c];
}

// Each group has one channel here, so the inner loop runs over the channels, and vectorises.
static void convolve_depthwise(Arena *arena, const Convolution *conv) {
    int64_t channels = conv->groups, taps = conv->tap_count, index[MAX_RANK] = {0};
    char *weights = arena_alloc(arena, (size_t)(channels * taps), conv->size);
    for (int64_t i = 0; i < channels * taps; i++)
        memcpy(weights + (i % taps * channels + i / taps) * conv->size, conv->weights + i * conv->size, conv->size);
    int64_t *pixels = NEW_ARRAY(arena, int64_t, taps), *sums = NEW_ARRAY(arena, int64_t, channels);
    int32_t *partial = NEW_ARRAY(arena, int32_t, channels);
    Shape image = conv->out;
    image.rank--;
    for (int64_t pixel = 0, count = shape_count(&image); pixel < count; pixel++, shape_next(&image, index)) {
        find_taps(conv, index, pixels);
        depthwise_sums(conv, weights, pixels, partial, sums);
        finish_row(&conv->finish, sums, pixel, 0, channels);
    }
}

// A transposed convolution's weights are (out channel of a group, tap, in channel).
static const char *weights_by_group(Arena *arena, const Convolution *conv) {
    int64_t runs = conv->out.dims[4] / conv->groups * conv->tap_count;
    size_t run = (size_t)(conv->in.dims[4] / conv->groups) * conv->size;
    char *grouped = arena_alloc(arena, (size_t)(runs * conv->groups), run);
    for (int64_t i = 0; i < runs * conv->groups; i++)
        memcpy(grouped + (i % conv->groups * runs + i / conv->groups) * run, conv->weights + i * run, run);
    return grouped;
}

bool run_convolution(Run *run) {
    const Call *call = run->call;
    const ConvolutionKind *kind = call->op->variant;
    if (tensor_count(run->out) == 0) return true;
    Arena *arena = run->scratch;
    Layout data = arg_layout(call, "data_layout", data_letters(kind->spatial));
    Layout kernel = arg_layout(call, "kernel_layout", kernel_letters(kind->spatial));
    Layout result = arg_layout(call, "out_layout", data_letters(kind->spatial));
    const Tensor *x = layout_gather(arena, &data, arg_tensor(call, "data"));
    const Tensor *weights = layout_gather(arena, &kernel, arg_tensor(call, "weight"));
    Tensor *out = layout_stage(arena, &result, run->out);

    Convolution conv = {.in = shape_in_3d(&x->shape),
                        .out = shape_in_3d(&out->shape),
                        .tap_count = 1,
                        .groups = arg_int(call, "groups"),
                        .work = product_scalar(x->dtype, weights->dtype, out->dtype)};
    Window given = arg_window(call, kind->spatial), window = window_in_3d(&given);
    for (int i = 0; i < MAX_SPATIAL; i++) {
        conv.tap_count *= conv.taps[i] = shape_in_3d(&weights->shape).dims[i + 1];
        conv.sources[i] = axis_sources(arena, &window.axes[i], conv.in.dims[i + 1], conv.out.dims[i + 1], conv.taps[i],
                                       kind->is_transposed);
    }
    conv.size = (size_t)scalar_bytes(conv.work);
    conv.x = product_operand(arena, x, conv.work);
    conv.weights = product_operand(arena, weights, conv.work);
    if (kind->is_transposed) conv.weights = weights_by_group(arena, &conv);
    conv.finish =
        finish_new(arena, out, x->dtype, weights->dtype, arg_tensor(call, "bias"), x->dtype.storage == SCALAR_UINT8);

    bool has_lanes = conv.work == SCALAR_FLOAT32 || (conv.work == SCALAR_INT16 && conv.tap_count <= MAX_DEPTHWISE_TAPS);
    if (has_lanes && conv.groups == conv.in.dims[4] && conv.groups == conv.out.dims[4])
        convolve_depthwise(arena, &conv);
    else convolve_groups(arena, &conv, x->dtype.storage);
    layout_scatter(run->scratch, &result, out, run->out);
    return true;
}
