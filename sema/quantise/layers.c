#include "sema/quantise/layers.h"

#include <math.h>

#include "sema/ir/provenance.h"
#include "sema/ir/transform.h"
#include "sema/ops/elements.h"
#include "sema/ops/layers/convolution.h"
#include "sema/ops/layers/product.h"

// The axis that has a letter of the working order; -1 if the layout has blocks.
static int axis_at(const Call *call, const char *param, const char *letters, int place) {
    Layout layout = arg_layout(call, param, letters);
    int axis = 0;
    while (layout.logical[axis] != place) axis++;
    return layout.rank == layout.logical_rank ? axis : -1;
}

static bool describe_convolution(const Node *node, WeightedLayer *layer) {
    const Call *call = &node->call;
    const ConvolutionKind *kind = call->op->variant;
    int64_t groups = arg_int(call, "groups");
    layer->output_axis = axis_at(call, "kernel_layout", kernel_letters(kind->spatial), 0);
    layer->result_axis = axis_at(call, "out_layout", data_letters(kind->spatial), kind->spatial + 1);
    layer->input_axis = 3;
    layer->kind = LAYER_OTHER;
    if (node_is(node, "nn.conv2d") && arg_is(call, "data_layout", "NHWC") && arg_is(call, "out_layout", "NHWC")) {
        bool is_depthwise = groups == last_length(node) && groups == last_length(node_operand(node, 0));
        if (groups == 1 && arg_is(call, "kernel_layout", "OHWI")) layer->kind = LAYER_DENSE;
        if (is_depthwise && arg_is(call, "kernel_layout", "IHWO")) layer->kind = LAYER_DEPTHWISE;
    }
    return layer->output_axis >= 0 && layer->result_axis >= 0 && !(kind->is_transposed && groups > 1);
}

// Fills in all but the sum and the bias.
static bool describe_product(const Node *node, WeightedLayer *layer) {
    bool is_matmul = node_is(node, "matmul");
    if (node->kind != NODE_CALL || (!is_matmul && node->call.op->run != run_convolution)) return false;
    const Tensor *weights = node_constant(node_operand(node, 1));
    if (!weights || tensor_count(weights) == 0 || !is_float_tensor(node) || !is_activation(node_operand(node, 0)))
        return false;
    *layer = (WeightedLayer){.kind = LAYER_DENSE,
                             .product = (Node *)node,
                             .weights = weights,
                             .output_axis = 1,
                             .input_axis = 0,
                             .result_axis = node->type->rank - 1};
    if (is_matmul ? weights->shape.rank != 2 : !describe_convolution(node, layer)) return false;
    if (weights->dtype.storage != SCALAR_FLOAT32 || node->type->dtype.storage != SCALAR_FLOAT32)
        layer->kind = LAYER_OTHER;
    layer->channels = weights->shape.dims[layer->output_axis];
    return true;
}

bool layer_of_product(const Node *node, WeightedLayer *layer) {
    Node *sum = only_user(node);
    if (!sum || !node_is(sum, "add") || node_operand(sum, 0) != node || !describe_product(node, layer)) return false;
    layer->sum = sum;
    layer->bias = node_constant(node_operand(sum, 1));
    return layer->bias && tensor_count(layer->bias) == layer->channels &&
           layer->bias->shape.rank == node->type->rank - layer->result_axis;
}

bool layer_of_sum(const Node *node, WeightedLayer *layer) {
    return node_is(node, "add") && layer_of_product(node_operand(node, 0), layer);
}

void replace_constant(Context *ctx, Node *user, int operand, const Tensor *tensor) {
    Builder builder = builder_before(ctx, user);
    node_set_operand(user, operand, build_constant(&builder, tensor));
}

const double *values_by_channel(Arena *arena, const Tensor *constant, const Node *node, int axis) {
    int own_axis = axis - (node->type->rank - constant->shape.rank);
    int64_t count = tensor_count(constant), channels = node->type->dims[axis].value;
    if (count != 1 && (own_axis < 0 || constant->shape.dims[own_axis] != count || count != channels)) return NULL;
    double *values = NEW_ARRAY(arena, double, channels);
    for (int64_t c = 0; c < channels; c++) {
        values[c] = tensor_get(constant, c % count);
        if (!isfinite(values[c])) return NULL;
    }
    return values;
}

// Each channel of a layer's result is gain * (the product) + bias.
typedef struct ChannelAffine {
    double *gains, *biases;
} ChannelAffine;

// Takes in the only user of `last`, if that adds, subtracts or multiplies by a finite constant for each channel.
static bool absorb_user(Arena *scratch, const WeightedLayer *layer, const Node *last, ChannelAffine *affine) {
    const Node *user = only_user(last);
    if (!user || !node_is_any(user, (const char *[]){"add", "subtract", "multiply", NULL})) return false;
    bool is_first = node_operand(user, 0) == last;
    const Tensor *constant = node_constant(node_operand(user, is_first ? 1 : 0));
    if (!constant || !type_equal(user->type, last->type)) return false;
    const double *values = values_by_channel(scratch, constant, last, layer->result_axis);
    for (int64_t c = 0; values && c < layer->channels; c++) {
        double gain = 1, shift = values[c];
        if (node_is(user, "multiply")) {
            gain = values[c];
            shift = 0;
        } else if (node_is(user, "subtract")) {
            gain = is_first ? 1 : -1;
            shift = -gain * values[c];
        }
        affine->gains[c] *= gain;
        affine->biases[c] = affine->biases[c] * gain + shift;
    }
    return values != NULL;
}

static const Tensor *scaled_weights(Context *ctx, Arena *scratch, const WeightedLayer *layer, const double *gains) {
    bool is_changed = false;
    for (int64_t c = 0; c < layer->channels; c++) is_changed |= gains[c] != 1;
    if (!is_changed) return layer->weights;
    const Shape *shape = &layer->weights->shape;
    int64_t run = shape_product(shape, layer->output_axis + 1, shape->rank), runs = shape_count(shape) / run;
    double *values = tensor_reals(scratch, layer->weights);
    for (int64_t i = 0; i < runs; i++)
        for (int64_t k = 0; k < run; k++) values[i * run + k] *= gains[i % layer->channels];
    Tensor *scaled = tensor_new(ctx->arena, layer->weights->dtype, shape);
    tensor_store_reals(scaled, values);
    return scaled;
}

static void fold_layer(Context *ctx, Arena *scratch, const WeightedLayer *layer) {
    ChannelAffine affine = {.gains = NEW_ARRAY(scratch, double, layer->channels),
                            .biases = NEW_ARRAY(scratch, double, layer->channels)};
    for (int64_t c = 0; c < layer->channels; c++) affine.gains[c] = 1;
    Node *last = layer->product;
    while (absorb_user(scratch, layer, last, &affine)) last = only_user(last);

    Shape shape = {.rank = last->type->rank - layer->result_axis, .dims = {layer->channels}};
    for (int axis = 1; axis < shape.rank; axis++) shape.dims[axis] = 1;
    Tensor *bias = tensor_new(ctx->arena, last->type->dtype, &shape);
    tensor_store_reals(bias, affine.biases);
    Builder builder = builder_before(ctx, layer->product);
    Node *product = build_call(&builder, &layer->product->call, layer->product->span, NULL);
    product->provenance = node_provenance(ctx, layer->product);
    replace_constant(ctx, product, 1, scaled_weights(ctx, scratch, layer, affine.gains));
    builder.span = last->span;
    Node *sum = BUILD(&builder, "add", OPERAND(product), OPERAND(build_constant(&builder, bias)));
    sum->name = last->name;
    node_replace_uses(last, sum);
}

void mark_shared_weights(Quantiser *quantiser) {
    Arena *scratch = arena_create(quantiser->ctx);
    Map first_users = {0};
    block_each(node, quantiser->function->body) {
        WeightedLayer layer;
        if (!layer_of_product(node, &layer)) continue;
        const void *key = hash_key(hash_bytes(0, layer.weights->data, tensor_bytes(layer.weights)));
        const Node *first = map_get(&first_users, key);
        if (first) fact_of(quantiser, first)->shares_weights = fact_of(quantiser, node)->shares_weights = true;
        else map_put(scratch, &first_users, key, node);
    }
    arena_destroy(scratch);
}

void fold_layers(Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    Arena *scratch = arena_create(ctx);
    block_each(node, quantiser->function->body) {
        WeightedLayer layer;
        if (describe_product(node, &layer)) fold_layer(ctx, scratch, &layer);
        arena_rewind(scratch, (ArenaMark){0});
    }
    function_remove_dead_nodes(ctx, quantiser->function);
    arena_destroy(scratch);
}

VECTORISED void add_floats(float *restrict to, const float *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] += from[i];
}

void matrix_add_product(Arena *scratch, FloatMatrix a, FloatMatrix b, float *sums) {
    ASSERT(a.columns == b.rows);
    ArenaMark mark = arena_mark(scratch);
    Product product = product_new(scratch, SCALAR_FLOAT32, SCALAR_FLOAT32, a.columns, b.columns);
    product_set_right(&product, b.data, b.row_stride, b.column_stride);
    for (int64_t first = 0; first < a.rows; first += PRODUCT_ROWS) {
        int64_t count = MIN(PRODUCT_ROWS, a.rows - first);
        for (int64_t i = 0; i < count; i++) {
            const float *from = a.data + (first + i) * a.row_stride;
            float *row = (float *)product_row(&product, i);
            if (a.column_stride == 1) memcpy(row, from, (size_t)a.columns * sizeof *row);
            else
                for (int64_t k = 0; k < a.columns; k++) row[k] = from[k * a.column_stride];
        }
        product_multiply(&product, count);
        for (int64_t i = 0; i < count; i++)
            add_floats(sums + (first + i) * b.columns, product_sums(&product, i), b.columns);
    }
    arena_rewind(scratch, mark);
}

Patches patches_of(const Node *node, int64_t height, int64_t width) {
    return (Patches){.in = type_to_shape(node_operand(node, 0)->type),
                     .out = type_to_shape(node->type),
                     .window = arg_window(&node->call, 2),
                     .height = height,
                     .width = width};
}

void patch_pixels(const Patches *patches, int64_t position, int64_t *pixels) {
    const WindowAxis *down = &patches->window.axes[0], *across = &patches->window.axes[1];
    int64_t in_height = patches->in.dims[1], in_width = patches->in.dims[2];
    int64_t out_height = patches->out.dims[1], out_width = patches->out.dims[2];
    int64_t image = position / (out_height * out_width);
    int64_t top = position / out_width % out_height * down->stride - down->before;
    int64_t left = position % out_width * across->stride - across->before;
    for (int64_t i = 0; i < patches->height; i++)
        for (int64_t j = 0; j < patches->width; j++) {
            int64_t y = top + i * down->dilation, x = left + j * across->dilation;
            bool is_inside = y >= 0 && y < in_height && x >= 0 && x < in_width;
            *pixels++ = is_inside ? (image * in_height + y) * in_width + x : OUTSIDE_IMAGE;
        }
}
