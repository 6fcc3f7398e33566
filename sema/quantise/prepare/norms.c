// Leaves of a layer norm only the division by the root of the mean square, where the layers around it allow.
//
// Its gain and shift go into the layers that read it. If nothing but norms reads a residual stream, every layer that
// writes to the stream is centred, so that no mean need be subtracted. A mean square is the same in any orthonormal
// basis, so the stream is then rotated, which spreads its few outlying channels over all of them (Ashkboos et al.,
// "QuaRot", 2024).
#include <math.h>

#include "sema/ir/transform.h"
#include "sema/quantise/prepare/prepare.h"
#include "support/random.h"

typedef VEC(WeightedLayer) Layers;

static bool is_padded(const WeightedLayer *layer) {
    if (node_is(layer->product, "matmul")) return false;
    Window window = arg_window(&layer->product->call, 2);
    return window.axes[0].before || window.axes[0].after || window.axes[1].before || window.axes[1].after;
}

// Gathers the dense layers that read the value's last axis, through views and means. False if anything else reads it.
static bool find_readers(Quantiser *quantiser, Arena *scratch, const Node *node, Layers *readers) {
    use_each(use, node) {
        const Node *user = use->user;
        WeightedLayer layer;
        if (layer_of_product(user, &layer)) {
            if (layer.kind != LAYER_DENSE || is_padded(&layer) || fact_of(quantiser, user)->shares_weights)
                return false;
            vec_push(scratch, readers, layer);
            continue;
        }
        bool passes = node_has_trait(user, OP_VIEW) || node_is(user, "take") || node_is(user, "mean");
        if (!passes || user->type->rank < 1 || operand_axis(user, 0, user->type->rank - 1) != node->type->rank - 1 ||
            !find_readers(quantiser, scratch, user, readers))
            return false;
    }
    return true;
}

static void shift_inputs(Context *ctx, const WeightedLayer *layer, const double *shifts, int64_t inputs) {
    Tensor *bias = tensor_new(ctx->arena, layer->bias->dtype, &layer->bias->shape);
    const float *weights = layer->weights->data;
    int64_t length = tensor_count(layer->weights) / layer->channels;
    for (int64_t row = 0; row < layer->channels; row++) {
        double sum = tensor_get(layer->bias, row);
        for (int64_t k = 0; k < length; k++)
            sum += weights[layer->output_axis == 0 ? row * length + k : k * layer->channels + row] * shifts[k % inputs];
        tensor_set(bias, row, sum);
    }
    replace_constant(ctx, layer->sum, 1, bias);
}

// Folds a sum or product with a constant for each channel into the layers that read it.
static void fold_into_readers(Quantiser *quantiser, Arena *scratch, Node *node) {
    WeightedLayer own;
    if ((!node_is(node, "add") && !node_is(node, "multiply")) || !is_float_tensor(node) || layer_of_sum(node, &own))
        return;
    int position = node_constant(node_operand(node, 1)) ? 1 : 0;
    Node *x = node_operand(node, 1 - position);
    const Tensor *constant = node_constant(node_operand(node, position));
    if (!constant || tensor_count(constant) < 2 || !type_equal(x->type, node->type)) return;
    const double *values = values_by_channel(scratch, constant, node, node->type->rank - 1);
    Layers readers = {0};
    if (!values || !find_readers(quantiser, scratch, node, &readers)) return;
    vec_each(reader, &readers) {
        if (node_is(node, "add")) shift_inputs(quantiser->ctx, reader, values, last_length(node));
        else
            scale_constant(quantiser->ctx,
                           &(ChannelConstant){.user = reader->product, .operand = 1, .axis = reader->input_axis},
                           values);
    }
    if (!x->name) x->name = node->name;
    node_replace_uses(node, x);
    node_remove(node);
}

// Multiplies each vector along the constant's axis by the square matrix.
static void mix_constant(Context *ctx, Arena *scratch, const ChannelConstant *constant, FloatMatrix matrix) {
    const Tensor *before = channel_constant(constant);
    Tensor *after = tensor_new(ctx->arena, before->dtype, &before->shape);
    int64_t run = shape_product(&before->shape, constant->axis + 1, before->shape.rank), count = tensor_count(before);
    const float *from = before->data;
    if (run == 1)
        matrix_add_product(scratch, matrix_of(from, count / matrix.rows, matrix.rows), matrix_transposed(matrix),
                           after->data);
    for (int64_t first = 0; run > 1 && first < count; first += matrix.rows * run)
        matrix_add_product(scratch, matrix, matrix_of(from + first, matrix.rows, run), (float *)after->data + first);
    replace_constant(ctx, constant->user, constant->operand, after);
}

static void centre_stream(Quantiser *quantiser, Arena *scratch, const ChannelGroup *group) {
    if (group->centrings.count == 0 || group->readers.count > 0 || group->has_norm) return;
    int64_t size = group->channels;
    float *matrix = NEW_ARRAY(scratch, float, size *size);
    for (int64_t i = 0; i < size * size; i++) matrix[i] = (i / size == i % size ? 1.0F : 0.0F) - 1 / (float)size;
    vec_each(constant, &group->constants)
        mix_constant(quantiser->ctx, scratch, constant, matrix_of(matrix, size, size));
    vec_each(centring, &group->centrings) node_replace_uses(*centring, node_operand(*centring, 0));
}

// The matrix is the discrete cosine transform, which is orthonormal at any size and has no large element, with random
// signs for the channels.
static void rotate_stream(Quantiser *quantiser, Arena *scratch, const ChannelGroup *group) {
    if (!group->has_norm || group->centrings.count > 0) return;
    int64_t size = group->channels;
    float *matrix = NEW_ARRAY(scratch, float, size *size);
    Random random = {.state = 1};
    for (int64_t c = 0; c < size; c++) {
        double gain = (random_bits(&random) % 2 ? 1 : -1) / sqrt((double)size);
        for (int64_t k = 0; k < size; k++)
            matrix[k * size + c] =
                (float)(gain * (k == 0 ? 1 : M_SQRT2) * cos(M_PI * ((double)c + 0.5) * (double)k / (double)size));
    }
    vec_each(constant, &group->constants)
        mix_constant(quantiser->ctx, scratch, constant, matrix_of(matrix, size, size));
}

void fold_norms(Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    Arena *scratch = arena_create(ctx);
    // A shift comes after a gain, and has to go first.
    for (Node *node = quantiser->function->body->last->previous, *previous; node; node = previous) {
        previous = node->previous;
        fold_into_readers(quantiser, scratch, node);
        arena_rewind(scratch, (ArenaMark){0});
    }
    arena_destroy(scratch);
    each_channel_group(quantiser, CHANGE_BASIS, centre_stream);
    function_remove_dead_nodes(ctx, quantiser->function);
    each_channel_group(quantiser, CHANGE_BASIS, rotate_stream);
}
