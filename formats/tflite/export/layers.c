// Convolutions, pools, matrix products, softmax, resizing and the LSTM. Other layouts than NHWC get transposes.
#include <math.h>

#include "formats/tflite/builtins.h"
#include "formats/tflite/export/exporter.h"
#include "sema/ops/layers/window.h"

// An operand with its axes in the order of `letters`.
static int32_t in_order(Exporter *exporter, const char *param, const char *layout_param, const char *letters) {
    Layout layout = arg_layout(&exporter->node->call, layout_param, letters);
    int32_t tensor = operand(exporter, param);
    if (layout.rank != layout.logical_rank) refuse(exporter, "TFLite has no layouts with blocks");
    int axes[MAX_RANK];
    for (int axis = 0; axis < layout.rank; axis++) axes[layout.logical[axis]] = axis;
    return exporter->refusal ? tensor : transposed(exporter, tensor, axes);
}

// The call's result as NHWC.
static Tensor image_result(Exporter *exporter, const char *layout_param) {
    Layout layout = arg_layout(&exporter->node->call, layout_param, "NHWC");
    Tensor own = result_like(exporter), image = own;
    if (layout.rank != layout.logical_rank) refuse(exporter, "TFLite has no layouts with blocks");
    for (int axis = 0; axis < layout.rank; axis++) image.shape.dims[layout.logical[axis]] = own.shape.dims[axis];
    if (!own.dtype.quant && own.dtype.storage != SCALAR_FLOAT32)
        refuse(exporter, "TFLite has it only for float32 and quantised tensors");
    return image;
}

static int32_t in_own_layout(Exporter *exporter, int32_t image, const char *layout_param) {
    return exporter->refusal
               ? image
               : transposed(exporter, image, arg_layout(&exporter->node->call, layout_param, "NHWC").logical);
}

static bool check_factors(Exporter *exporter, DType a, DType b) {
    Scalar wanted = !a.quant ? SCALAR_FLOAT32 : a.storage == SCALAR_UINT8 ? SCALAR_UINT8 : SCALAR_INT8;
    bool fits = a.storage == exporter->node->type->dtype.storage && (a.quant || a.storage == wanted) &&
                (b.storage == wanted || (node_is(exporter->node, "matmul") && b.storage == a.storage));
    if (!fits)
        refuse(exporter, "TFLite cannot multiply %s by %s to give %s", scalar_name(a.storage), scalar_name(b.storage),
               scalar_name(exporter->node->type->dtype.storage));
    bool takes_offset = b.storage == SCALAR_UINT8 || node_is(exporter->node, "matmul") ||
                        (node_is(exporter->node, "linear") && !dtype_per_channel(b));
    for (int i = 0; b.quant && !takes_offset && i < b.quant->count; i++)
        if (dtype_zero_point(b, i)) refuse(exporter, "TFLite needs int8 weights with zero point 0");
    if (b.storage == SCALAR_UINT8 && dtype_per_channel(b))
        refuse(exporter, "TFLite needs uint8 weights with one scale");
    return !exporter->refusal;
}

// A bias with the scales that TFLite expects of it. A float layer gets zeros, until an addition is fused into it.
static int32_t bias_for(Exporter *exporter, const Node *bias, DType x, DType weights, int64_t channels) {
    Arena *arena = exporter->ctx->arena;
    Shape shape = {.rank = 1, .dims = {channels}};
    if (!bias) return add_value(exporter, *tensor_new(arena, x, &shape));
    if (!x.quant) return export_tensor(exporter, bias);
    int count = weights.quant->count;
    float *scales = NEW_ARRAY(arena, float, count);
    for (int i = 0; i < count; i++) scales[i] = dtype_scale(x, 0) * dtype_scale(weights, i);
    Quant quant = {count, dtype_per_channel(weights) ? 0 : PER_TENSOR, scales, NEW_ARRAY(arena, int32_t, count)};
    return reshaped(exporter, export_tensor(exporter, bias),
                    (DType){bias->type->dtype.storage, COPY_ARRAY(arena, Quant, &quant, 1)}, shape);
}

static void set_sum_options(Exporter *exporter, const Call *call) {
    set_text(exporter, "fused_activation_function", "NONE");
    bool is_narrow = arg_given(call, "bias") && arg_type(call, "bias")->dtype.storage == SCALAR_INT32;
    if (is_narrow && exporter->node->type->dtype.storage == SCALAR_INT16 &&
        !str_starts_with(vec_last(&exporter->graph.operators).name, "DEPTHWISE"))
        set_text(exporter, "quantized_bias_type", "INT32");
}

static void set_window_options(Exporter *exporter, const Window *window, const char *padding) {
    set_text(exporter, "padding", padding);
    set_int(exporter, "stride_h", window->axes[0].stride);
    set_int(exporter, "stride_w", window->axes[1].stride);
}

// TFLite's name for the window's padding; NULL if it has none.
static const char *padding_name(const Window *window, const int64_t *lengths, const int64_t *taps,
                                const int64_t *counts) {
    bool is_valid = true, is_same = true;
    for (int i = 0; i < 2; i++) {
        const WindowAxis *axis = &window->axes[i];
        int64_t reach = (taps[i] - 1) * axis->dilation + 1;
        is_valid &= axis->before == 0 && lengths[i] >= reach && counts[i] == (lengths[i] - reach) / axis->stride + 1;
        is_same &= axis->before == same_padding(lengths[i], reach, axis->stride) / 2 &&
                   counts[i] == ceil_div(lengths[i], axis->stride);
    }
    return is_valid ? "VALID" : is_same ? "SAME" : NULL;
}

// Pads the image so that the windows need no padding of their own.
static int32_t padded_image(Exporter *exporter, int32_t x, const Window *window, const int64_t *taps,
                            const int64_t *counts, double filler) {
    int64_t widths[8] = {0};
    for (int i = 0; i < 2; i++) {
        const WindowAxis *axis = &window->axes[i];
        int64_t needed = (counts[i] - 1) * axis->stride + (taps[i] - 1) * axis->dilation + 1;
        widths[2 + 2 * i] = axis->before;
        widths[3 + 2 * i] = MAX(needed - axis->before - tensor_at(exporter, x).shape.dims[i + 1], 0);
    }
    return padded_with(exporter, x, widths, filler);
}

static int32_t export_conv(Exporter *exporter, const Call *call) {
    Layout kernel = arg_layout(call, "kernel_layout", "IHWO");
    int64_t groups = arg_int(call, "groups"), inputs = 1;
    for (int axis = 0; axis < kernel.rank; axis++)
        if (kernel.logical[axis] == 0) inputs *= arg_type(call, "weight")->dims[axis].value;
    bool is_depthwise = inputs == 1 && (groups > 1 || arg_is(call, "kernel_layout", "IHWO"));
    int32_t x = in_order(exporter, "data", "data_layout", "NHWC");
    int32_t w = in_order(exporter, "weight", "kernel_layout", is_depthwise ? "IHWO" : "OHWI");
    Tensor image = tensor_at(exporter, x), weights = tensor_at(exporter, w),
           result = image_result(exporter, "out_layout");
    if (exporter->refusal || !check_factors(exporter, image.dtype, weights.dtype)) return TFLITE_NO_TENSOR;

    Window window = arg_window(call, 2);
    const char *padding = padding_name(&window, image.shape.dims + 1, weights.shape.dims + 1, result.shape.dims + 1);
    if (!padding) x = padded_image(exporter, x, &window, weights.shape.dims + 1, result.shape.dims + 1, 0);
    int32_t bias = bias_for(exporter, arg_node(call, "bias"), image.dtype, weights.dtype, result.shape.dims[3]);
    int32_t y = EMIT(exporter, is_depthwise ? "DEPTHWISE_CONV_2D" : "CONV_2D", result, x, w, bias);
    set_window_options(exporter, &window, padding ? padding : "VALID");
    set_int(exporter, "dilation_h_factor", window.axes[0].dilation);
    set_int(exporter, "dilation_w_factor", window.axes[1].dilation);
    if (is_depthwise) set_int(exporter, "depth_multiplier", result.shape.dims[3] / groups);
    set_sum_options(exporter, call);
    return in_own_layout(exporter, y, "out_layout");
}

// Any padding becomes an operator of its own.
static int32_t export_conv3d(Exporter *exporter, const Call *call) {
    static const char *const strides[] = {"stride_d", "stride_h", "stride_w"};
    static const char *const dilations[] = {"dilation_d_factor", "dilation_h_factor", "dilation_w_factor"};
    int32_t x = in_order(exporter, "data", "data_layout", "NDHWC"),
            w = in_order(exporter, "weight", "kernel_layout", "DHWIO");
    Layout layout = arg_layout(call, "out_layout", "NDHWC");
    Tensor own = result_like(exporter), result = own;
    bool is_float = own.dtype.storage == SCALAR_FLOAT32 && tensor_at(exporter, x).dtype.storage == SCALAR_FLOAT32;
    if (!is_float || arg_int(call, "groups") > 1 || layout.rank != layout.logical_rank)
        refuse(exporter, "TFLite's CONV_3D takes only float32, in one group");
    if (exporter->refusal) return TFLITE_NO_TENSOR;

    Window window = arg_window(call, 3);
    int64_t widths[2 * 5] = {0};
    bool is_padded = false;
    for (int i = 0; i < 3; i++) {
        widths[2 + 2 * i] = window.axes[i].before;
        widths[3 + 2 * i] = window.axes[i].after;
        is_padded |= window.axes[i].before || window.axes[i].after;
    }
    for (int axis = 0; axis < layout.rank; axis++) result.shape.dims[layout.logical[axis]] = own.shape.dims[axis];
    if (is_padded) x = padded_with(exporter, x, widths, 0);
    int32_t y = arg_given(call, "bias") ? EMIT(exporter, "CONV_3D", result, x, w, operand(exporter, "bias"))
                                        : EMIT(exporter, "CONV_3D", result, x, w);
    set_text(exporter, "padding", "VALID");
    for (int i = 0; i < 3; i++) {
        set_int(exporter, strides[i], window.axes[i].stride);
        set_int(exporter, dilations[i], window.axes[i].dilation);
    }
    return transposed(exporter, y, layout.logical);
}

// Where TFLite's cropping is not the call's, it computes the whole and slices that.
static int32_t export_transposed_conv(Exporter *exporter, const Call *call) {
    int32_t x = in_order(exporter, "data", "data_layout", "NHWC"),
            w = in_order(exporter, "weight", "kernel_layout", "OHWI");
    Tensor image = tensor_at(exporter, x), weights = tensor_at(exporter, w),
           result = image_result(exporter, "out_layout");
    Window window = arg_window(call, 2);
    if (arg_int(call, "groups") > 1 || window.axes[0].dilation > 1 || window.axes[1].dilation > 1)
        return refuse(exporter, "TFLite's transposed convolution has no groups and no dilation");
    if (exporter->refusal || !check_factors(exporter, image.dtype, weights.dtype)) return TFLITE_NO_TENSOR;

    const char *padding = padding_name(&window, result.shape.dims + 1, weights.shape.dims + 1, image.shape.dims + 1);
    Tensor whole = result;
    int64_t begin[4] = {0};
    for (int i = 0; i < 2 && !padding; i++) {
        int64_t spread = (image.shape.dims[i + 1] - 1) * window.axes[i].stride + weights.shape.dims[i + 1];
        begin[i + 1] = window.axes[i].before;
        whole.shape.dims[i + 1] = MAX(spread, begin[i + 1] + result.shape.dims[i + 1]);
    }
    int32_t bias = bias_for(exporter, arg_node(call, "bias"), image.dtype, weights.dtype, result.shape.dims[3]);
    Shape four = {.rank = 1, .dims = {4}};
    int32_t y = EMIT(exporter, "TRANSPOSE_CONV", whole, add_ints(exporter, whole.shape.dims, four), w, x, bias);
    set_window_options(exporter, &window, padding ? padding : "VALID");
    set_sum_options(exporter, call);
    if (!padding)
        y = EMIT(exporter, "SLICE", result, y, add_ints(exporter, begin, four),
                 add_ints(exporter, result.shape.dims, four));
    return in_own_layout(exporter, y, "out_layout");
}

static int32_t pooled(Exporter *exporter, int32_t x, Tensor result, const Window *window, const int64_t *taps,
                      const char *padding) {
    int32_t y = EMIT(exporter, node_is(exporter->node, "nn.max_pool2d") ? "MAX_POOL_2D" : "AVERAGE_POOL_2D", result, x);
    set_window_options(exporter, window, padding);
    set_int(exporter, "filter_height", taps[0]);
    set_int(exporter, "filter_width", taps[1]);
    set_text(exporter, "fused_activation_function", "NONE");
    return in_own_layout(exporter, y, "out_layout");
}

static int32_t export_pool(Exporter *exporter, const Call *call) {
    int32_t x = in_order(exporter, "data", "layout", "NHWC");
    Tensor image = tensor_at(exporter, x), result = image_result(exporter, "out_layout");
    Window window = arg_window(call, 2);
    int64_t taps[2];
    arg_ints(call, "pool_size", taps, 2);
    if (window.axes[0].dilation > 1 || window.axes[1].dilation > 1)
        return refuse(exporter, "TFLite's pools have no dilation");
    bool is_max = node_is(exporter->node, "nn.max_pool2d"), counts_pad = !is_max && arg_int(call, "count_include_pad");
    const char *padding = padding_name(&window, image.shape.dims + 1, taps, result.shape.dims + 1);
    if (padding && (!counts_pad || str_equal(padding, "VALID")))
        return pooled(exporter, x, result, &window, taps, padding);
    if (!is_max && (!counts_pad || arg_int(call, "ceil_mode")))
        return refuse(exporter, "TFLite's average pool pads only as \"same\" does");
    x = padded_image(exporter, x, &window, taps, result.shape.dims + 1, is_max ? -INFINITY : 0);
    return pooled(exporter, x, result, &window, taps, "VALID");
}

static int32_t export_adaptive_pool(Exporter *exporter, const Call *call) {
    (void)call;
    int32_t x = in_order(exporter, "data", "layout", "NHWC");
    Tensor image = tensor_at(exporter, x), result = image_result(exporter, "out_layout");
    Window window = {2};
    int64_t taps[2];
    for (int i = 0; i < 2; i++) {
        window.axes[i].stride = taps[i] = image.shape.dims[i + 1] / MAX(result.shape.dims[i + 1], 1);
        if (taps[i] * result.shape.dims[i + 1] != image.shape.dims[i + 1])
            return refuse(exporter, "TFLite's pools have windows of one size");
    }
    return pooled(exporter, x, result, &window, taps, "VALID");
}

static int32_t fully_connected(Exporter *exporter, const Call *call, int32_t x, int32_t w) {
    Tensor rows = tensor_at(exporter, x), weights = tensor_at(exporter, w);
    if (!check_factors(exporter, rows.dtype, weights.dtype)) return TFLITE_NO_TENSOR;
    int32_t bias =
        bias_for(exporter, arg_node(LENIENT(call), "bias"), rows.dtype, weights.dtype, weights.shape.dims[0]);
    int32_t y = EMIT(exporter, "FULLY_CONNECTED", result_like(exporter), x, w, bias);
    set_bool(exporter, "keep_num_dims", rows.shape.rank != 2);
    set_sum_options(exporter, call);
    return y;
}

static int32_t export_linear(Exporter *exporter, const Call *call) {
    return fully_connected(exporter, call, operand(exporter, "data"), operand(exporter, "weight"));
}

static int32_t export_matmul(Exporter *exporter, const Call *call) {
    int32_t a = operand(exporter, "x1"), b = operand(exporter, "x2");
    Tensor left = tensor_at(exporter, a), right = tensor_at(exporter, b), result = result_like(exporter);
    if (!right.dtype.quant && right.data && right.shape.rank == 2)
        return fully_connected(exporter, call, a, transposed(exporter, b, (int[]){1, 0}));
    if (MIN(left.shape.rank, right.shape.rank) < 2 || result.shape.rank > 5 || left.dtype.storage == SCALAR_UINT8)
        return refuse(exporter, "TFLite's BATCH_MATMUL takes ranks from 2 to 5, and no uint8");
    if (!check_factors(exporter, left.dtype, right.dtype)) return TFLITE_NO_TENSOR;
    int32_t y = EMIT(exporter, "BATCH_MATMUL", result, a, b);
    set_bool(exporter, "adj_x", false);
    return y;
}

static int32_t export_softmax(Exporter *exporter, const Call *call) {
    Tensor result = result_like(exporter);
    int axes[MAX_RANK], last = result.shape.rank - 1, axis = (int)arg_int(call, "axis");
    for (int i = 0; i <= last; i++) axes[i] = i == axis ? last : i == last ? axis : i;
    int32_t x = transposed(exporter, operand(exporter, "data"), axes);
    result.shape = tensor_at(exporter, x).shape;
    int32_t y = EMIT(exporter, arg_given(call, "beta") ? "SOFTMAX" : "LOG_SOFTMAX", result, x);
    if (arg_given(call, "beta")) set_float(exporter, "beta", arg_float(call, "beta"));
    return transposed(exporter, y, axes);
}

static int32_t export_l2_normalize(Exporter *exporter, const Call *call) {
    (void)call;
    int32_t y = EMIT(exporter, "L2_NORMALIZATION", result_like(exporter), operand(exporter, "data"));
    set_text(exporter, "fused_activation_function", "NONE");
    return y;
}

static int32_t export_resize(Exporter *exporter, const Call *call) {
    const char *mode = "coordinate_transformation_mode";
    bool is_nearest = arg_is(call, "method", "nearest_neighbor"), corners = arg_is(call, mode, "align_corners");
    bool centres = arg_is(call, mode, is_nearest ? "tf_half_pixel_for_nn" : "half_pixel");
    bool rounds_alike = arg_is(call, "rounding_method", corners ? "round_prefer_ceil" : "floor");
    if (!(is_nearest ? rounds_alike : arg_is(call, "method", "linear")) || arg_given(call, "out_dtype") ||
        !(corners || centres || arg_is(call, mode, "asymmetric")))
        return refuse(exporter, "TFLite has no resize with this method, coordinates and rounding");
    int32_t x = in_order(exporter, "data", "layout", "NHWC");
    Tensor result = image_result(exporter, "layout");
    int32_t y = EMIT(exporter, is_nearest ? "RESIZE_NEAREST_NEIGHBOR" : "RESIZE_BILINEAR", result, x,
                     add_ints(exporter, result.shape.dims + 1, (Shape){.rank = 1, .dims = {2}}));
    set_bool(exporter, "align_corners", corners);
    set_bool(exporter, "half_pixel_centers", centres);
    return in_own_layout(exporter, y, "layout");
}

static int32_t export_lstm(Exporter *exporter, const Call *call) {
    Arena *arena = exporter->ctx->arena;
    if (!update_in_place(exporter, arg_node(call, "hidden"), 1) ||
        !update_in_place(exporter, arg_node(call, "cell"), 2))
        return TFLITE_NO_TENSOR;
    TfliteOperator op = {.name = "UNIDIRECTIONAL_SEQUENCE_LSTM"};
    for (int i = 0; i < LSTM_INPUTS; i++) vec_push(arena, &op.inputs, TFLITE_NO_TENSOR);
    int32_t *inputs = op.inputs.items;
    inputs[0] = operand(exporter, "data");
    inputs[LSTM_HIDDEN] = operand(exporter, "hidden");
    inputs[LSTM_CELL] = operand(exporter, "cell");
    DType data = arg_type(call, "data")->dtype;
    for (int gate = 0; gate < 4; gate++) {
        const Node *weights = arg_list(call, "weights").items[gate].node;
        inputs[LSTM_WEIGHTS + gate] = export_tensor(exporter, weights);
        inputs[LSTM_RECURRENT + gate] = export_tensor(exporter, arg_list(call, "recurrent").items[gate].node);
        inputs[LSTM_BIASES + gate] = bias_for(exporter, arg_list(call, "biases").items[gate].node, data,
                                              weights->type->dtype, weights->type->dims[0].value);
    }
    // The desktop kernel reads the hidden state's type from the last of five intermediates.
    for (int i = 0; data.quant && i < 5; i++)
        vec_push(arena, &op.intermediates,
                 add_value(exporter, (Tensor){i < 4 ? PLAIN(SCALAR_FLOAT32) : arg_type(call, "hidden")->dtype, {1}}));
    vec_push(arena, &op.outputs, node_tensors(exporter, exporter->node)[0]);
    export_add_operator(exporter, op);
    set_text(exporter, "fused_activation_function", "TANH");
    set_float(exporter, "cell_clip", arg_float(call, "cell_clip"));
    return TFLITE_NO_TENSOR;
}

const Export layer_exports[] = {
    {.op = "image.resize2d", .write = export_resize},
    {.op = "linear", .write = export_linear},
    {.op = "matmul", .write = export_matmul},
    {.op = "nn.adaptive_avg_pool2d", .write = export_adaptive_pool},
    {.op = "nn.avg_pool2d", .write = export_pool},
    {.op = "nn.conv2d", .write = export_conv},
    {.op = "nn.conv3d", .write = export_conv3d},
    {.op = "nn.conv2d_transpose", .write = export_transposed_conv},
    {.op = "nn.l2_normalize", .write = export_l2_normalize},
    {.op = "nn.log_softmax", .write = export_softmax},
    {.op = "nn.lstm", .write = export_lstm},
    {.op = "nn.max_pool2d", .write = export_pool},
    {.op = "nn.softmax", .write = export_softmax},
    {0},
};
