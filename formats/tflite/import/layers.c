// Convolutions, pools, matrix products, softmax, resizing and the LSTM.
#include "formats/tflite/builtins.h"
#include "formats/tflite/import/importer.h"
#include "sema/ops/layers/window.h"
#include "sema/ops/quantised/kernels.h"

static Value pair(Importer *importer, const char *height, const char *width) {
    return INTS(importer, option(importer, height).integer, option(importer, width).integer);
}

static Value padding(Importer *importer) {
    return TEXT(importer, option_is(importer, "padding", "SAME") ? "same" : "valid");
}

// TFLite reads a bias of any shape as a vector.
static Value bias_at(Importer *importer, int index) {
    Node *bias = input(importer, index);
    if (!bias) return NONE_VALUE;
    Shape shape = type_to_shape(bias->type);
    return shape_count(&shape) ? value_node(with_shape(importer, bias, &(Shape){1, {shape_count(&shape)}}))
                               : NONE_VALUE;
}

// TFLite's int8 convolutions take their weights as symmetric, whatever zero points the file gives them.
static Node *symmetric(Importer *importer, Node *weights) {
    DType dtype = weights->type->dtype;
    if (!dtype.quant || dtype.storage != SCALAR_INT8) return weights;
    Quant *quant = COPY_ARRAY(importer->ctx->arena, Quant, dtype.quant, 1);
    quant->zero_points = NEW_ARRAY(importer->ctx->arena, int32_t, quant->count);
    return with_dtype(importer, weights, (DType){SCALAR_INT8, quant});
}

static bool check_rank(Importer *importer, const Node *node, int rank) {
    return node->type->rank == rank ||
           import_error(importer, "it has an input of rank %d, not %d", node->type->rank, rank);
}

static Node *import_conv(Importer *importer) {
    Node *x = input(importer, 0), *weights = symmetric(importer, input(importer, 1));
    if (!check_rank(importer, x, 4) || !check_rank(importer, weights, 4)) return NULL;
    bool is_depthwise = str_equal(importer->op->name, "DEPTHWISE_CONV_2D");
    int64_t groups = MAX(x->type->dims[3].value / (is_depthwise ? 1 : MAX(weights->type->dims[3].value, 1)), 1);
    return activated(importer,
                     BUILD(&importer->builder, "nn.conv2d", OPERAND(x), OPERAND(weights),
                           KEYWORD("strides", pair(importer, "stride_h", "stride_w")),
                           KEYWORD("padding", padding(importer)),
                           KEYWORD("dilation", pair(importer, "dilation_h_factor", "dilation_w_factor")),
                           KEYWORD("groups", value_int(groups)), KEYWORD("data_layout", TEXT(importer, "NHWC")),
                           KEYWORD("kernel_layout", TEXT(importer, is_depthwise ? "IHWO" : "OHWI")),
                           KEYWORD("out_dtype", declared_dtype(importer)), KEYWORD("bias", bias_at(importer, 2))));
}

// TFLite states the result's shape, and crops as the forward convolution of that shape would pad.
static Node *import_transposed_conv(Importer *importer) {
    Node *weights = symmetric(importer, input(importer, 1)), *x = input(importer, 2);
    int64_t shape[4], crop[4], extra[2];
    int64_t strides[] = {option(importer, "stride_h").integer, option(importer, "stride_w").integer};
    if (!check_rank(importer, x, 4) || !check_rank(importer, weights, 4) || input_ints(importer, 0, shape, 4) != 4)
        return NULL;
    for (int i = 0; i < 2; i++) {
        int64_t taps = weights->type->dims[i + 1].value, length = shape[i + 1];
        if (strides[i] < 1 || length < 1) return import_error(importer, "its strides and lengths must be positive");
        crop[i] = option_is(importer, "padding", "SAME") ? same_padding(length, taps, strides[i]) / 2 : 0;
        int64_t spare = (x->type->dims[i + 1].value - 1) * strides[i] + taps - crop[i] - length;
        crop[2 + i] = MAX(spare, 0);
        extra[i] = MAX(-spare, 0);
        if (extra[i] >= strides[i]) return NULL;
    }
    Arena *arena = importer->ctx->arena;
    return activated(
        importer,
        BUILD(&importer->builder, "nn.conv2d_transpose", OPERAND(x), OPERAND(weights),
              KEYWORD("strides", value_ints(arena, strides, 2)), KEYWORD("padding", value_ints(arena, crop, 4)),
              KEYWORD("output_padding", value_ints(arena, extra, 2)), KEYWORD("data_layout", TEXT(importer, "NHWC")),
              KEYWORD("kernel_layout", TEXT(importer, "OHWI")), KEYWORD("out_dtype", declared_dtype(importer)),
              KEYWORD("bias", bias_at(importer, 3))));
}

static Node *import_pool(Importer *importer) {
    const char *name = str_equal(importer->op->name, "MAX_POOL_2D") ? "nn.max_pool2d" : "nn.avg_pool2d";
    return activated(importer, BUILD(&importer->builder, name, OPERAND(input(importer, 0)),
                                     KEYWORD("pool_size", pair(importer, "filter_height", "filter_width")),
                                     KEYWORD("strides", pair(importer, "stride_h", "stride_w")),
                                     KEYWORD("padding", padding(importer)), KEYWORD("layout", TEXT(importer, "NHWC"))));
}

static Node *import_fully_connected(Importer *importer) {
    Node *x = input(importer, 0), *weights = input(importer, 1);
    Shape rows = type_to_shape(x->type), matrix = type_to_shape(weights->type);
    if (option(importer, "weights_format").integer != 0 || matrix.rank < 2 ||
        !x->type->dtype.quant != !weights->type->dtype.quant)
        return NULL;
    int64_t depth = matrix.dims[matrix.rank - 1];
    if (dtype_per_channel(weights->type->dtype)) weights = symmetric(importer, weights);
    weights = with_shape(importer, weights, &(Shape){2, {shape_product(&matrix, 0, matrix.rank - 1), depth}});
    if (!option(importer, "keep_num_dims").integer && depth > 0 && shape_count(&rows) % depth == 0)
        x = with_shape(importer, x, &(Shape){2, {shape_count(&rows) / depth, depth}});
    return activated(importer, BUILD(&importer->builder, "linear", OPERAND(x), OPERAND(weights),
                                     {.value = bias_at(importer, 2)}, KEYWORD("out_dtype", declared_dtype(importer))));
}

static Node *matrices(Importer *importer, int index, const char *adjoint) {
    Node *node = input(importer, index);
    int64_t rank = node->type->rank, axes[MAX_RANK];
    if (!option(importer, adjoint).integer || rank < 2) return node;
    for (int axis = 0; axis < rank; axis++) axes[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return permuted(importer, node, axes);
}

static Node *import_batch_matmul(Importer *importer) {
    Node *a = matrices(importer, 0, "adj_x"), *b = matrices(importer, 1, "adj_y");
    if (!b || dtype_per_channel(b->type->dtype)) return NULL;
    return BUILD(&importer->builder, "matmul", OPERAND(a), OPERAND(b), KEYWORD("out_dtype", declared_dtype(importer)));
}

static Node *import_softmax(Importer *importer) {
    Node *x = input(importer, 0);
    DType from = x->type->dtype;
    Value dtype = NONE_VALUE;
    if (from.quant && storage_has_kernels(declared(importer)->dtype.storage))
        dtype = value_dtype(importer->ctx->arena,
                            softmax_dtype(importer->ctx->arena, from.storage, declared(importer)->dtype.storage));
    return BUILD(&importer->builder, "nn.softmax", OPERAND(x),
                 KEYWORD("beta", value_float(option(importer, "beta").real)), KEYWORD("out_dtype", dtype));
}

static Node *import_log_softmax(Importer *importer) {
    Node *x = input(importer, 0);
    bool has_kernel = !x->type->dtype.quant || x->type->dtype.storage == SCALAR_INT8;
    return has_kernel ? BUILD(&importer->builder, "nn.log_softmax", OPERAND(x)) : NULL;
}

static Node *import_l2_normalization(Importer *importer) {
    Node *x = input(importer, 0);
    return x->type->dtype.storage == SCALAR_INT16
               ? NULL
               : activated(importer, BUILD(&importer->builder, "nn.l2_normalize", OPERAND(x)));
}

static Node *import_resize(Importer *importer) {
    bool is_nearest = str_equal(importer->op->name, "RESIZE_NEAREST_NEIGHBOR");
    bool corners = option(importer, "align_corners").integer, centres = option(importer, "half_pixel_centers").integer;
    int64_t size[2];
    if (input_ints(importer, 1, size, 2) != 2 || (corners && centres)) return NULL;
    const char *mapping = corners      ? "align_corners"
                          : !centres   ? "asymmetric"
                          : is_nearest ? "tf_half_pixel_for_nn"
                                       : "half_pixel";
    const char *rounding = !is_nearest ? "round" : corners ? "round_prefer_ceil" : "floor";
    return BUILD(&importer->builder, "image.resize2d", OPERAND(input(importer, 0)),
                 {.value = INTS(importer, size[0], size[1])}, KEYWORD("layout", TEXT(importer, "NHWC")),
                 KEYWORD("method", TEXT(importer, is_nearest ? "nearest_neighbor" : "linear")),
                 KEYWORD("coordinate_transformation_mode", TEXT(importer, mapping)),
                 KEYWORD("rounding_method", TEXT(importer, rounding)));
}

static Value gates_from(Importer *importer, int first) {
    Value gates = value_tuple(importer->ctx->arena, NULL, 4);
    for (int gate = 0; gate < 4; gate++) gates.list->items[gate] = value_node(input(importer, first + gate));
    return gates;
}

// The plain LSTM alone: with all four gates, and no peepholes, projection or normalisation.
static Node *import_lstm(Importer *importer) {
    for (int i = 0; i < LSTM_INPUTS; i++)
        if (!input(importer, i) == lstm_uses_input(i)) return NULL;
    const int32_t *inputs = importer->op->inputs.items;
    const TfliteTensor *tensors = importer->graph->tensors.items;
    if (!option_is(importer, "fused_activation_function", "TANH") ||
        option(importer, "diagonal_recurrent_tensors").integer || !tensors[inputs[LSTM_HIDDEN]].is_variable ||
        !tensors[inputs[LSTM_CELL]].is_variable)
        return NULL;
    Node *x = input(importer, 0);
    if (!check_rank(importer, x, 3)) return NULL;
    bool is_time_major = option(importer, "time_major").integer;
    const int64_t swap[] = {1, 0, 2};
    if (is_time_major) x = permuted(importer, x, swap);
    Node *lstm = BUILD(&importer->builder, "nn.lstm", OPERAND(x), OPERAND(input(importer, LSTM_HIDDEN)),
                       OPERAND(input(importer, LSTM_CELL)), {.value = gates_from(importer, LSTM_WEIGHTS)},
                       {.value = gates_from(importer, LSTM_RECURRENT)}, {.value = gates_from(importer, LSTM_BIASES)},
                       KEYWORD("cell_clip", value_float(option(importer, "cell_clip").real)));
    if (!lstm) return NULL;
    lstm->name = intern(importer->ctx, "lstm");
    Node *y = build_field(&importer->builder, lstm, 0);
    find_variable(importer, inputs[LSTM_HIDDEN], NULL)->value = build_field(&importer->builder, lstm, 1);
    find_variable(importer, inputs[LSTM_CELL], NULL)->value = build_field(&importer->builder, lstm, 2);
    return is_time_major ? permuted(importer, y, swap) : y;
}

const ImportRow layer_imports[] = {
    {"AVERAGE_POOL_2D", "pool", 1, import_pool},
    {"BATCH_MATMUL", "matmul", 2, import_batch_matmul},
    {"CONV_2D", "conv", 2, import_conv},
    {"DEPTHWISE_CONV_2D", "dw", 2, import_conv},
    {"FULLY_CONNECTED", "fc", 2, import_fully_connected},
    {"L2_NORMALIZATION", "unit", 1, import_l2_normalization},
    {"LOG_SOFTMAX", "log_softmax", 1, import_log_softmax},
    {"MAX_POOL_2D", "pool", 1, import_pool},
    {"RESIZE_BILINEAR", "resize", 2, import_resize},
    {"RESIZE_NEAREST_NEIGHBOR", "resize", 2, import_resize},
    {"SOFTMAX", "softmax", 1, import_softmax},
    {"TRANSPOSE_CONV", "up", 3, import_transposed_conv},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", "sequence", 1, import_lstm},
    {0},
};
