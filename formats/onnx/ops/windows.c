// Convolutions and pools. ONNX has channels first and the order of pads that the language has, so they map directly.
#include "formats/onnx/importer.h"
#include "sema/ops/layers/window.h"

typedef enum AutoPad { PAD_AS_GIVEN, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID } AutoPad;

typedef struct OnnxWindow {
    int spatial;
    int64_t taps[MAX_SPATIAL], strides[MAX_SPATIAL], dilation[MAX_SPATIAL];
    int64_t pads[2 * MAX_SPATIAL]; // those before each axis, then those after
    AutoPad auto_pad;
} OnnxWindow;

// Reads a list that has `count` items of at least `least`. They are all `least` if it is left out.
static bool read_per_axis(OnnxStep *step, const char *name, int count, int64_t least, int64_t *items) {
    // This keeps every product of a stride or dilation with a length within 64 bits.
    enum { MOST = 1 << 24 };
    OnnxInts given = attribute_ints(step, name);
    if (given.count != 0 && given.count != count)
        return import_error(step->builder, "its `%s` has %d items, not %d", name, given.count, count);
    for (int i = 0; i < count; i++) {
        items[i] = given.count ? given.items[i] : least;
        if (items[i] < least || items[i] > MOST)
            return import_error(step->builder, "its `%s` cannot have %lld", name, (long long)items[i]);
    }
    return true;
}

// `weights` is NULL for a pool.
static bool read_window(OnnxStep *step, const Node *x, const Node *weights, OnnxWindow *window) {
    static const char *const auto_pads[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};
    int spatial = x->type->rank - 2, auto_pad = attribute_choice(step, "auto_pad", auto_pads);
    if (spatial < 1 || spatial > MAX_SPATIAL)
        return import_error(step->builder, "its input has rank %d, and npus takes 3 to 5", x->type->rank);
    *window = (OnnxWindow){.spatial = spatial, .auto_pad = (AutoPad)MAX(auto_pad, 0)};
    if (auto_pad < 0 || (weights && !check_input_rank(step->builder, weights, x->type->rank)) ||
        !read_per_axis(step, "kernel_shape", spatial, 1, window->taps) ||
        !read_per_axis(step, "strides", spatial, 1, window->strides) ||
        !read_per_axis(step, "dilations", spatial, 1, window->dilation) ||
        !read_per_axis(step, "pads", 2 * spatial, 0, window->pads))
        return false;
    for (int i = 0; weights && i < spatial; i++) window->taps[i] = node_length(weights, 2 + i);
    if (auto_pad == PAD_VALID) memset(window->pads, 0, sizeof window->pads);
    return true;
}

static int64_t reach_of(const OnnxWindow *window, int i) {
    return (window->taps[i] - 1) * window->dilation[i] + 1;
}

static bool pads_as_same(const OnnxWindow *window) {
    return window->auto_pad == PAD_SAME_UPPER || window->auto_pad == PAD_SAME_LOWER;
}

// The odd one goes after the axis only for SAME_UPPER.
static void share_padding(OnnxWindow *window, int i, int64_t total) {
    int64_t half = floor_div(total, 2);
    window->pads[i] = window->auto_pad == PAD_SAME_UPPER || total < 0 ? MAX(half, 0) : total - half;
    window->pads[window->spatial + i] = total - window->pads[i];
}

static bool read_forward_window(OnnxStep *step, const Node *x, const Node *weights, OnnxWindow *window) {
    if (!read_window(step, x, weights, window)) return false;
    for (int i = 0; pads_as_same(window) && i < window->spatial; i++)
        share_padding(window, i, same_padding(node_length(x, 2 + i), reach_of(window, i), window->strides[i]));
    return true;
}

static const char *sized_op(const OnnxStep *step, const char *family, const OnnxWindow *window, const char *suffix) {
    return format(step->ctx->arena, "nn.%s%dd%s", family, window->spatial, suffix);
}

#define WINDOW_ARGUMENTS(builder, window)                                                                              \
    KEYWORD("strides", ints_value((builder), (window).strides, (window).spatial)),                                     \
        KEYWORD("padding", ints_value((builder), (window).pads, 2 * (window).spatial)),                                \
        KEYWORD("dilation", ints_value((builder), (window).dilation, (window).spatial))

static Node *with_bias(OnnxStep *step, Node *sums) {
    Node *bias = step_input(step, 2);
    if (!sums || !bias) return sums;
    bias = folded(step, bias);
    return binary_call(step->builder, "add", sums, laid_along(step->builder, bias, 1, sums->type->rank));
}

static Node *import_conv(OnnxStep *step) {
    Node *x = step_input(step, 0), *weights = step_input(step, 1);
    OnnxWindow window;
    if (!read_forward_window(step, x, weights, &window)) return NULL;
    return with_bias(step, BUILD(step->builder, sized_op(step, "conv", &window, ""), OPERAND(x), OPERAND(weights),
                                 WINDOW_ARGUMENTS(step->builder, window),
                                 KEYWORD("groups", value_int(attribute_int(step, "group", 1)))));
}

// `pads` crops the result. A stated `output_shape` decides them instead, and may ask for more than the windows reach.
static Node *import_conv_transpose(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0), *weights = step_input(step, 1);
    OnnxWindow window;
    int64_t extra[MAX_SPATIAL], zeros[2 * MAX_RANK] = {0};
    if (!read_window(step, x, weights, &window) || !read_per_axis(step, "output_padding", window.spatial, 0, extra))
        return NULL;
    OnnxInts shape = attribute_ints(step, "output_shape");
    if (shape.count != 0 && shape.count < window.spatial)
        return import_error(builder, "its `output_shape` is too short");
    bool needs_zeros = false;
    for (int i = 0; i < window.spatial; i++) {
        int64_t length = node_length(x, 2 + i), *after = &window.pads[window.spatial + i];
        int64_t whole = (length - 1) * window.strides[i] + reach_of(&window, i) + extra[i];
        if (shape.count) share_padding(&window, i, whole - shape.items[shape.count - window.spatial + i]);
        else if (pads_as_same(&window)) share_padding(&window, i, MAX(whole - length * window.strides[i], 0));
        extra[i] += MAX(-*after, 0);
        *after = MAX(*after, 0);
        if (extra[i] < window.strides[i]) continue;
        // The language adds less than a stride. More is taken from the crop first, and then padded on.
        int64_t uncropped = MIN(extra[i], *after);
        *after -= uncropped;
        zeros[2 * (2 + i) + 1] = extra[i] - uncropped;
        needs_zeros |= extra[i] > uncropped;
        extra[i] = 0;
    }
    Node *sums =
        BUILD(builder, sized_op(step, "conv", &window, "_transpose"), OPERAND(x), OPERAND(weights),
              WINDOW_ARGUMENTS(builder, window), KEYWORD("output_padding", ints_value(builder, extra, window.spatial)),
              KEYWORD("groups", value_int(attribute_int(step, "group", 1))));
    return with_bias(step, needs_zeros ? padded(builder, sums, zeros, "constant", 0) : sums);
}

static Node *import_pool(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    OnnxWindow window;
    if (!read_forward_window(step, x, NULL, &window)) return NULL;
    ignore_attribute(step, "storage_order"); // of the indices, which are not computed
    bool is_padded = false, is_dilated = false, has_remainder = false;
    for (int i = 0; i < window.spatial; i++) {
        int64_t padding = window.pads[i] + window.pads[window.spatial + i];
        is_padded |= padding > 0;
        is_dilated |= window.dilation[i] > 1;
        has_remainder |= (node_length(x, 2 + i) + padding - reach_of(&window, i)) % window.strides[i] != 0;
    }
    // The two flags are set only where they change the result, since fewer rules and targets take a pool with them.
    bool rounds_up = attribute_int(step, "ceil_mode", 0) && has_remainder && !pads_as_same(&window);
    bool counts_padding = attribute_int(step, "count_include_pad", 0);
    if (counts_padding && rounds_up && is_dilated)
        return import_error(builder,
                            "it counts its padding in dilated windows that overhang, on which runtimes disagree");
    return BUILD(builder, sized_op(step, step->row->op, &window, ""), OPERAND(x),
                 KEYWORD("pool_size", ints_value(builder, window.taps, window.spatial)),
                 WINDOW_ARGUMENTS(builder, window), KEYWORD("ceil_mode", value_bool(rounds_up)),
                 KEYWORD("count_include_pad", value_bool(counts_padding && is_padded)));
}

const OnnxOperator onnx_windows[] = {
    {.name = "AveragePool", .build = import_pool, .inputs = 1, .op = "avg_pool", .stem = "pool"},
    {.name = "Conv", .build = import_conv, .inputs = 2},
    {.name = "ConvTranspose", .build = import_conv_transpose, .inputs = 2, .stem = "up"},
    {.name = "MaxPool", .build = import_pool, .inputs = 1, .op = "max_pool", .stem = "pool", .operands = TAKES_STORED},
    {0},
};
