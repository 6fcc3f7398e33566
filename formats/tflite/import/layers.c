// Convolutions, pools, matrix products, softmax, resizing and the LSTM.
#include "formats/tflite/builtins.h"
#include "formats/tflite/import/importer.h"
#include "sema/ops/layers/window.h"
#include "sema/ops/quantised/kernels.h"

static Value pair(TfliteImporter *importer, const char *height, const char *width) {
    return INTS(importer->builder, builtin_option(importer, height).integer, builtin_option(importer, width).integer);
}

static Value padding(TfliteImporter *importer) {
    return TEXT(importer->builder, builtin_option_is(importer, "padding", "SAME") ? "same" : "valid");
}

// The type of an int16 layer's bias says how it rounds. Where there is no bias, an option says what the type would be.
static Value absent_bias(TfliteImporter *importer) {
    const Tensor *result = declared_result(importer);
    const Node *weights = builtin_input(importer, 1);
    if (result->dtype.storage != SCALAR_INT16 || weights->type->rank < 2 ||
        !builtin_option_is(importer, "quantized_bias_type", "INT32"))
        return NONE_VALUE;
    Shape matrix = node_shape(weights);
    bool is_linear = str_equal(importer->op->name, "FULLY_CONNECTED");
    Shape channels = {.rank = 1, .dims = {shape_product(&matrix, 0, is_linear ? matrix.rank - 1 : 1)}};
    return value_node(
        build_constant(importer->builder, tensor_new(importer->ctx->arena, PLAIN(SCALAR_INT32), &channels)));
}

// TFLite reads a bias of any shape as a vector.
static Value bias_at(TfliteImporter *importer, int index) {
    Node *bias = builtin_input(importer, index);
    Shape shape = bias ? node_shape(bias) : (Shape){0};
    if (!bias || shape_count(&shape) == 0) return absent_bias(importer);
    return value_node(with_shape(importer->builder, bias, &(Shape){.rank = 1, .dims = {shape_count(&shape)}}));
}

// TFLite's int8 convolutions take their weights as symmetric, whatever zero points the file gives them.
static Node *symmetric(TfliteImporter *importer, Node *weights) {
    DType dtype = weights->type->dtype;
    if (!dtype.quant || dtype.storage != SCALAR_INT8) return weights;
    Quant *quant = COPY_ARRAY(importer->ctx->arena, Quant, dtype.quant, 1);
    quant->zero_points = NEW_ARRAY(importer->ctx->arena, int32_t, quant->count);
    return with_dtype(importer->builder, weights, (DType){SCALAR_INT8, quant});
}

static Node *import_conv(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0), *weights = symmetric(importer, builtin_input(importer, 1));
    if (!check_input_rank(importer->builder, x, 4) || !check_input_rank(importer->builder, weights, 4)) return NULL;
    bool is_depthwise = str_equal(importer->op->name, "DEPTHWISE_CONV_2D");
    int64_t groups = MAX(node_length(x, 3) / (is_depthwise ? 1 : MAX(node_length(weights, 3), 1)), 1);
    return with_fused_activation(
        importer,
        BUILD(importer->builder, "nn.conv2d", OPERAND(x), OPERAND(weights),
              KEYWORD("strides", pair(importer, "stride_h", "stride_w")), KEYWORD("padding", padding(importer)),
              KEYWORD("dilation", pair(importer, "dilation_h_factor", "dilation_w_factor")),
              KEYWORD("groups", value_int(groups)), KEYWORD("data_layout", TEXT(importer->builder, "NHWC")),
              KEYWORD("kernel_layout", TEXT(importer->builder, is_depthwise ? "IHWO" : "OHWI")),
              KEYWORD("out_dtype", declared_dtype(importer)), KEYWORD("bias", bias_at(importer, 2))));
}

static Value triple(TfliteImporter *importer, const char *depth, const char *height, const char *width) {
    return INTS(importer->builder, builtin_option(importer, depth).integer, builtin_option(importer, height).integer,
                builtin_option(importer, width).integer);
}

// TFLite has this only in floats.
static Node *import_conv3d(TfliteImporter *importer) {
    Builder *builder = importer->builder;
    Node *x = builtin_input(importer, 0), *weights = builtin_input(importer, 1);
    if (x->type->dtype.storage != SCALAR_FLOAT32) return NULL;
    return with_fused_activation(
        importer,
        BUILD(builder, "nn.conv3d", OPERAND(x), OPERAND(weights),
              KEYWORD("strides", triple(importer, "stride_d", "stride_h", "stride_w")),
              KEYWORD("padding", padding(importer)),
              KEYWORD("dilation", triple(importer, "dilation_d_factor", "dilation_h_factor", "dilation_w_factor")),
              KEYWORD("data_layout", TEXT(builder, "NDHWC")), KEYWORD("kernel_layout", TEXT(builder, "DHWIO")),
              KEYWORD("bias", bias_at(importer, 2))));
}

// TFLite states the result's shape, and crops as the forward convolution of that shape would pad.
static Node *import_transposed_conv(TfliteImporter *importer) {
    Node *weights = symmetric(importer, builtin_input(importer, 1)), *x = builtin_input(importer, 2);
    int64_t shape[4], crop[4], extra[2];
    int64_t strides[] = {builtin_option(importer, "stride_h").integer, builtin_option(importer, "stride_w").integer};
    if (!check_input_rank(importer->builder, x, 4) || !check_input_rank(importer->builder, weights, 4) ||
        builtin_input_ints(importer, 0, shape, 4) != 4)
        return NULL;
    for (int i = 0; i < 2; i++) {
        int64_t taps = node_length(weights, i + 1), length = shape[i + 1];
        if (strides[i] < 1 || length < 1)
            return import_error(importer->builder, "its strides and lengths must be positive");
        crop[i] = builtin_option_is(importer, "padding", "SAME") ? same_padding(length, taps, strides[i]) / 2 : 0;
        int64_t spare = (node_length(x, i + 1) - 1) * strides[i] + taps - crop[i] - length;
        crop[2 + i] = MAX(spare, 0);
        extra[i] = MAX(-spare, 0);
        if (extra[i] >= strides[i]) return NULL;
    }
    Arena *arena = importer->ctx->arena;
    return with_fused_activation(importer, BUILD(importer->builder, "nn.conv2d_transpose", OPERAND(x), OPERAND(weights),
                                                 KEYWORD("strides", value_ints(arena, strides, 2)),
                                                 KEYWORD("padding", value_ints(arena, crop, 4)),
                                                 KEYWORD("output_padding", value_ints(arena, extra, 2)),
                                                 KEYWORD("data_layout", TEXT(importer->builder, "NHWC")),
                                                 KEYWORD("kernel_layout", TEXT(importer->builder, "OHWI")),
                                                 KEYWORD("out_dtype", declared_dtype(importer)),
                                                 KEYWORD("bias", bias_at(importer, 3))));
}

static Node *import_pool(TfliteImporter *importer) {
    const char *name = str_equal(importer->op->name, "MAX_POOL_2D") ? "nn.max_pool2d" : "nn.avg_pool2d";
    return with_fused_activation(importer, BUILD(importer->builder, name, OPERAND(builtin_input(importer, 0)),
                                                 KEYWORD("pool_size", pair(importer, "filter_height", "filter_width")),
                                                 KEYWORD("strides", pair(importer, "stride_h", "stride_w")),
                                                 KEYWORD("padding", padding(importer)),
                                                 KEYWORD("layout", TEXT(importer->builder, "NHWC"))));
}

static Node *import_fully_connected(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0), *weights = builtin_input(importer, 1);
    Shape rows = node_shape(x), matrix = node_shape(weights);
    if (builtin_option(importer, "weights_format").integer != 0 || matrix.rank < 2 ||
        !x->type->dtype.quant != !weights->type->dtype.quant)
        return NULL;
    int64_t depth = matrix.dims[matrix.rank - 1];
    if (dtype_per_channel(weights->type->dtype)) weights = symmetric(importer, weights);
    weights = with_shape(importer->builder, weights,
                         &(Shape){.rank = 2, .dims = {shape_product(&matrix, 0, matrix.rank - 1), depth}});
    if (!builtin_option(importer, "keep_num_dims").integer && depth > 0 && shape_count(&rows) % depth == 0)
        x = with_shape(importer->builder, x, &(Shape){.rank = 2, .dims = {shape_count(&rows) / depth, depth}});
    return with_fused_activation(importer, BUILD(importer->builder, "linear", OPERAND(x), OPERAND(weights),
                                                 POSITIONAL(bias_at(importer, 2)),
                                                 KEYWORD("out_dtype", declared_dtype(importer))));
}

// An operand of BATCH_MATMUL, with its matrices transposed if the option `adjoint` says so.
static Node *matrices(TfliteImporter *importer, int index, const char *adjoint) {
    Node *node = builtin_input(importer, index);
    int rank = node->type->rank;
    if (!builtin_option(importer, adjoint).integer || rank < 2) return node;
    return with_axes_swapped(importer->builder, node, rank - 2, rank - 1);
}

static Node *import_batch_matmul(TfliteImporter *importer) {
    Node *a = matrices(importer, 0, "adj_x"), *b = matrices(importer, 1, "adj_y");
    if (!b || dtype_per_channel(b->type->dtype)) return NULL;
    return BUILD(importer->builder, "matmul", OPERAND(a), OPERAND(b), KEYWORD("out_dtype", declared_dtype(importer)));
}

static Node *import_softmax(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0);
    DType from = x->type->dtype;
    Value dtype = NONE_VALUE;
    if (from.quant && storage_has_kernels(declared_result(importer)->dtype.storage))
        dtype = value_dtype(importer->ctx->arena, softmax_dtype(importer->ctx->arena, from.storage,
                                                                declared_result(importer)->dtype.storage));
    return BUILD(importer->builder, "nn.softmax", OPERAND(x),
                 KEYWORD("beta", value_float(builtin_option(importer, "beta").real)), KEYWORD("out_dtype", dtype));
}

static Node *import_log_softmax(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0);
    bool has_kernel = !x->type->dtype.quant || x->type->dtype.storage == SCALAR_INT8;
    return has_kernel ? BUILD(importer->builder, "nn.log_softmax", OPERAND(x)) : NULL;
}

static Node *import_l2_normalization(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0);
    return x->type->dtype.storage == SCALAR_INT16
               ? NULL
               : with_fused_activation(importer, BUILD(importer->builder, "nn.l2_normalize", OPERAND(x)));
}

static Node *import_resize(TfliteImporter *importer) {
    bool is_nearest = str_equal(importer->op->name, "RESIZE_NEAREST_NEIGHBOR");
    bool corners = builtin_option(importer, "align_corners").integer,
         centres = builtin_option(importer, "half_pixel_centers").integer;
    int64_t size[2];
    if (builtin_input_ints(importer, 1, size, 2) != 2 || (corners && centres)) return NULL;
    const char *mapping = corners      ? "align_corners"
                          : !centres   ? "asymmetric"
                          : is_nearest ? "tf_half_pixel_for_nn"
                                       : "half_pixel";
    const char *rounding = !is_nearest ? "round" : corners ? "round_prefer_ceil" : "floor";
    return BUILD(importer->builder, "image.resize2d", OPERAND(builtin_input(importer, 0)),
                 POSITIONAL(INTS(importer->builder, size[0], size[1])),
                 KEYWORD("layout", TEXT(importer->builder, "NHWC")),
                 KEYWORD("method", TEXT(importer->builder, is_nearest ? "nearest_neighbor" : "linear")),
                 KEYWORD("coordinate_transformation_mode", TEXT(importer->builder, mapping)),
                 KEYWORD("rounding_method", TEXT(importer->builder, rounding)));
}

static Value gates_from(TfliteImporter *importer, int first) {
    Value gates = value_tuple(importer->ctx->arena, NULL, 4);
    for (int gate = 0; gate < 4; gate++) gates.list->items[gate] = value_node(builtin_input(importer, first + gate));
    return gates;
}

// The plain LSTM alone: with all four gates, and no peepholes, projection or normalisation.
static Node *import_lstm(TfliteImporter *importer) {
    for (int i = 0; i < LSTM_INPUTS; i++)
        if (!builtin_input(importer, i) == lstm_uses_input(i)) return NULL;
    const int32_t *inputs = importer->op->inputs.items;
    const TfliteTensor *tensors = importer->subgraph->tensors.items;
    if (!builtin_option_is(importer, "fused_activation_function", "TANH") ||
        builtin_option(importer, "diagonal_recurrent_tensors").integer || !tensors[inputs[LSTM_HIDDEN]].is_variable ||
        !tensors[inputs[LSTM_CELL]].is_variable)
        return NULL;
    Node *x = builtin_input(importer, 0);
    if (!check_input_rank(importer->builder, x, 3)) return NULL;
    bool is_time_major = builtin_option(importer, "time_major").integer;
    const int64_t swap[] = {1, 0, 2};
    if (is_time_major) x = permuted(importer->builder, x, swap);
    Node *lstm = BUILD(importer->builder, "nn.lstm", OPERAND(x), OPERAND(builtin_input(importer, LSTM_HIDDEN)),
                       OPERAND(builtin_input(importer, LSTM_CELL)), POSITIONAL(gates_from(importer, LSTM_WEIGHTS)),
                       POSITIONAL(gates_from(importer, LSTM_RECURRENT)), POSITIONAL(gates_from(importer, LSTM_BIASES)),
                       KEYWORD("cell_clip", value_float(builtin_option(importer, "cell_clip").real)));
    if (!lstm) return NULL;
    lstm->name = intern(importer->ctx, "lstm");
    Node *y = build_field(importer->builder, lstm, 0);
    find_variable(importer, inputs[LSTM_HIDDEN], NULL)->value = build_field(importer->builder, lstm, 1);
    find_variable(importer, inputs[LSTM_CELL], NULL)->value = build_field(importer->builder, lstm, 2);
    return is_time_major ? permuted(importer->builder, y, swap) : y;
}

const BuiltinImport layer_imports[] = {
    {.builtin = "AVERAGE_POOL_2D", .stem = "pool", .required_inputs = 1, .build = import_pool},
    {.builtin = "BATCH_MATMUL", .stem = "matmul", .required_inputs = 2, .build = import_batch_matmul},
    {.builtin = "CONV_2D", .stem = "conv", .required_inputs = 2, .build = import_conv},
    {.builtin = "CONV_3D", .stem = "conv", .required_inputs = 2, .build = import_conv3d},
    {.builtin = "DEPTHWISE_CONV_2D", .stem = "dw", .required_inputs = 2, .build = import_conv},
    {.builtin = "FULLY_CONNECTED", .stem = "fc", .required_inputs = 2, .build = import_fully_connected},
    {.builtin = "L2_NORMALIZATION", .stem = "unit", .required_inputs = 1, .build = import_l2_normalization},
    {.builtin = "LOG_SOFTMAX", .stem = "log_softmax", .required_inputs = 1, .build = import_log_softmax},
    {.builtin = "MAX_POOL_2D", .stem = "pool", .required_inputs = 1, .build = import_pool},
    {.builtin = "RESIZE_BILINEAR", .stem = "resize", .required_inputs = 2, .build = import_resize},
    {.builtin = "RESIZE_NEAREST_NEIGHBOR", .stem = "resize", .required_inputs = 2, .build = import_resize},
    {.builtin = "SOFTMAX", .stem = "softmax", .required_inputs = 1, .build = import_softmax},
    {.builtin = "TRANSPOSE_CONV", .stem = "up", .required_inputs = 3, .build = import_transposed_conv},
    {.builtin = "UNIDIRECTIONAL_SEQUENCE_LSTM", .stem = "sequence", .required_inputs = 1, .build = import_lstm},
    {0},
};
