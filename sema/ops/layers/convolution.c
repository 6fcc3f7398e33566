// Convolutions in one, two and three dimensions, and their transposes.
#include "sema/ops/layers/convolution.h"

#include "sema/ir/builder.h"
#include "sema/ops/infer.h"
#include "sema/ops/layers/product.h"

// The axis of a tensor that holds all of a letter of the working order; PER_TENSOR if that is split into blocks.
static int whole_axis(const Layout *layout, int place) {
    int found = PER_TENSOR;
    for (int axis = 0; axis < layout->rank; axis++) {
        if (layout->logical[axis] != place) continue;
        if (layout->blocks[axis]) return PER_TENSOR;
        found = axis;
    }
    return found;
}

// `x` and `w` are in the working order.
static bool check_channels(Infer *in, const ConvolutionKind *kind, const Dim *x, const Dim *w) {
    Context *ctx = in->ctx;
    int last = kind->spatial + 1;
    Dim groups = dim_const(arg_int(in->call, "groups"));
    Dim wanted = kind->is_transposed ? w[last] : dim_mul(ctx, w[last], groups);
    if (dim_differs(x[last], wanted)) {
        infer_error(in, "weight", "%s has data of %s channels, but weights for %s", infer_name(in),
                    dim_text(ctx, x[last]), dim_text(ctx, wanted));
        infer_label(in, "data");
        infer_label(in, "weight");
        add_note(ctx, "the data is read as %s and the weights as %s, with groups=%s",
                 arg_string(in->call, "data_layout"), arg_string(in->call, "kernel_layout"), dim_text(ctx, groups));
        return false;
    }
    Dim shared = kind->is_transposed ? w[last] : w[0];
    return !dim_is_static(shared) || shared.value % groups.value == 0 ||
           infer_error(in, "groups", "%s cannot share %s channels between %s groups", infer_name(in),
                       dim_text(ctx, shared), dim_text(ctx, groups));
}

static bool infer_output_padding(Infer *in, const Window *window, int64_t *extra) {
    if (!infer_ints(in, "output_padding", window->spatial, 0, extra)) return false;
    for (int i = 0; i < window->spatial; i++)
        if (extra[i] >= window->axes[i].stride)
            return infer_error(in, "output_padding",
                               "%s needs `output_padding` below the stride, but %lld is not below %lld", infer_name(in),
                               (long long)extra[i], (long long)window->axes[i].stride);
    return true;
}

static bool infer_spread(Infer *in, const WindowAxis *axis, int64_t extra, Dim length, Dim taps, Dim *result) {
    Context *ctx = in->ctx;
    *result = dim_mul(ctx, length, dim_const(axis->stride));
    if (arg(in->call, "padding").kind == VALUE_STRING) return true;
    Dim ends = dim_const(extra - axis->stride - axis->before - axis->after);
    *result = dim_add(ctx, dim_add(ctx, *result, window_reach(ctx, axis, taps)), ends);
    return !dim_is_static(*result) || result->value > 0 ||
           infer_error(in, "padding", "%s has a `padding` that crops away the whole result", infer_name(in));
}

static const Type *infer_convolution(Infer *in) {
    const ConvolutionKind *kind = in->call->op->variant;
    int spatial = kind->spatial;
    Layout data, kernel, result;
    if (!infer_layout(in, "data_layout", data_letters(spatial), &data) ||
        !infer_layout(in, "kernel_layout", kernel_letters(spatial), &kernel) ||
        !infer_out_layout(in, "data_layout", data_letters(spatial), &result) || !infer_rank(in, "data", data.rank) ||
        !infer_rank(in, "weight", kernel.rank))
        return NULL;
    int64_t groups = arg_int(in->call, "groups"), extra[MAX_SPATIAL];
    if (groups < 1) return infer_error(in, "groups", "%s needs at least one group", infer_name(in));

    const Type *type = arg_type(in->call, "data");
    Dim x[MAX_LAYOUT_AXES], w[MAX_LAYOUT_AXES], y[MAX_LAYOUT_AXES];
    bool has_x = layout_dims(in->ctx, &data, type, x);
    bool has_w = layout_dims(in->ctx, &kernel, arg_type(in->call, "weight"), w);
    if (has_x && has_w && !check_channels(in, kind, x, w)) return NULL;
    Dim *channels = has_w ? &y[spatial + 1] : NULL;
    if (has_w) *channels = kind->is_transposed ? dim_mul(in->ctx, w[0], dim_const(groups)) : w[0];

    Window window;
    DType dtype;
    int channel_axis = kind->is_transposed && groups > 1 ? PER_TENSOR : whole_axis(&kernel, 0);
    if (!infer_window(in, spatial, has_x ? x + 1 : NULL, has_w ? w + 1 : NULL, kind->is_transposed, &window) ||
        (kind->is_transposed && !infer_output_padding(in, &window, extra)) ||
        !infer_product_dtype(in, "data", "weight", channel_axis, channels, &dtype))
        return NULL;
    if (!has_x || !has_w) return layout_type(in, &result, dtype, NULL, type);

    y[0] = x[0];
    for (int i = 1; i <= spatial; i++) {
        if (dim_is(w[i], 0)) return infer_error(in, "weight", "%s has weights with an empty window", infer_name(in));
        if (kind->is_transposed ? !infer_spread(in, &window.axes[i - 1], extra[i - 1], x[i], w[i], &y[i])
                                : !infer_window_count(in, &window, i - 1, x[i], w[i], false, &y[i]))
            return NULL;
    }
    return layout_type(in, &result, dtype, y, type);
}

static bool has_plain_bias(const Call *call) {
    DType data = arg_type(call, "data")->dtype, weight = arg_type(call, "weight")->dtype;
    return arg_given(call, "bias") && data.storage != SCALAR_UNKNOWN && !data.quant && !weight.quant;
}

// On plain tensors the bias is an addition of its own.
static Node *expand_bias(Builder *builder, const Call *call) {
    Value args[MAX_OP_PARAMS];
    memcpy(args, call->args, (size_t)call->signature->count * sizeof *args);
    args[param_index(call->signature, "bias")] = NONE_VALUE;
    Node *sums =
        build_call(builder, &(Call){.op = call->op, .signature = call->signature, .args = args}, builder->span, NULL);
    if (!sums) return NULL;

    int spatial = ((const ConvolutionKind *)call->op->variant)->spatial, rank = 0;
    Layout layout = arg_layout(call, "out_layout", data_letters(spatial)); // `sums` may have become a constant
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < layout.rank; axis++)
        if (layout.logical[axis] == spatial + 1) shape[rank++] = layout.blocks[axis] ? layout.blocks[axis] : -1;
        else if (rank > 0) shape[rank++] = 1;
    Node *bias = arg_node(call, "bias");
    if (rank > 1)
        bias = BUILD(builder, "reshape", OPERAND(bias), {.value = value_ints(builder->ctx->arena, shape, rank)});
    return BUILD(builder, "add", OPERAND(sums), OPERAND(bias));
}

#define CONVOLUTION(name, spatial, is_transposed, window, data_layout, kernel_layout, doc)                             \
    {                                                                                                                  \
        name,                                                                                                          \
            "data: Tensor, weight: Tensor, " window ", groups: int = 1, data_layout: str = \"" data_layout             \
            "\", kernel_layout: str = \"" kernel_layout                                                                \
            "\", out_layout: str = None, out_dtype: dtype = None, *, bias: Tensor = None",                             \
            doc, OP_QUANTISED | OP_PER_CHANNEL, infer_convolution, run_convolution, expand_bias, has_plain_bias,       \
            &(const ConvolutionKind) {                                                                                 \
            spatial, is_transposed                                                                                     \
        }                                                                                                              \
    }
#define FORWARD(ones, zeros) "strides: ints = " ones ", padding: value = " zeros ", dilation: ints = " ones
#define TRANSPOSED(ones, zeros)                                                                                        \
    "strides: ints = " ones ", padding: value = " zeros ", output_padding: ints = " zeros ", dilation: ints = " ones

const Op convolution_ops[] = {
    CONVOLUTION("nn.conv1d", 1, false, FORWARD("1", "0"), "NCW", "OIW", "Convolution along one axis."),
    CONVOLUTION("nn.conv2d", 2, false, FORWARD("(1, 1)", "(0, 0)"), "NCHW", "OIHW",
                "Convolution of images. `padding` is \"same\", \"valid\", or up to (top, left, bottom, right)."),
    CONVOLUTION("nn.conv3d", 3, false, FORWARD("(1, 1, 1)", "(0, 0, 0)"), "NCDHW", "OIDHW", "Convolution of volumes."),
    CONVOLUTION("nn.conv1d_transpose", 1, true, TRANSPOSED("1", "0"), "NCW", "IOW",
                "Transposed convolution along one axis."),
    CONVOLUTION("nn.conv2d_transpose", 2, true, TRANSPOSED("(1, 1)", "(0, 0)"), "NCHW", "IOHW",
                "Transposed convolution of images: each pixel spreads over a window, and `padding` crops the result."),
    CONVOLUTION("nn.conv3d_transpose", 3, true, TRANSPOSED("(1, 1, 1)", "(0, 0, 0)"), "NCDHW", "IODHW",
                "Transposed convolution of volumes."),
    {0},
};
