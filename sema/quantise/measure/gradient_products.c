// The gradients of matrix products, and of convolutions and pools whose channels come last.
#include "sema/quantise/layers.h"
#include "sema/quantise/measure/playback.h"

// The gradient of a convolution's patches is computed for this many result pixels at a time.
enum { PIXELS_AT_ONCE = 1024 };

// Which of an operand's matrices stands at `index` of the broadcast batch.
static int64_t matrix_at(const Shape *operand, const Shape *batch, const int64_t *index) {
    int64_t matrix = 0;
    for (int axis = 0; axis < operand->rank - 2; axis++)
        matrix = matrix * operand->dims[axis] + index[axis + batch->rank + 2 - operand->rank] % operand->dims[axis];
    return matrix;
}

static bool through_matmul(Arena *scratch, const RunTrace *trace, const Node *node) {
    const Node *left = node_operand(node, 0), *right = node_operand(node, 1);
    Shape a = type_to_shape(left->type), b = type_to_shape(right->type), batch = type_to_shape(node->type);
    if (b.rank < 2 || (a.rank < 2 && b.rank > 2) || shape_count(&a) == 0) return false;
    int64_t depth = b.dims[b.rank - 2], columns = b.dims[b.rank - 1];
    int64_t rows = b.rank == 2 ? shape_count(&a) / depth : a.dims[a.rank - 2];
    batch.rank = b.rank == 2 ? 0 : batch.rank - 2;
    if (b.rank == 2) a.rank = 0;
    float *left_gradient = trace->gradients[left->index], *right_gradient = trace->gradients[right->index];
    FloatMatrix g = matrix_of(trace->gradients[node->index], rows, columns);
    int64_t index[MAX_RANK] = {0};
    do {
        int64_t at_left = matrix_at(&a, &batch, index) * rows * depth,
                at_right = matrix_at(&b, &batch, index) * depth * columns;
        FloatMatrix x = matrix_of(trace_floats(trace, left) + at_left, rows, depth);
        FloatMatrix w = matrix_of(trace_floats(trace, right) + at_right, depth, columns);
        if (left_gradient) matrix_add_product(scratch, g, matrix_transposed(w), left_gradient + at_left);
        if (right_gradient) matrix_add_product(scratch, matrix_transposed(x), g, right_gradient + at_right);
        g.data += rows * columns;
    } while (shape_next(&batch, index));
    return true;
}

static bool through_linear(Arena *scratch, const RunTrace *trace, const Node *node) {
    const Tensor *weights = trace->values[node_operand(node, 1)->index];
    int64_t outputs = weights->shape.dims[0];
    matrix_add_product(scratch, matrix_of(trace->gradients[node->index], element_count(node) / outputs, outputs),
                       matrix_of(weights->data, outputs, weights->shape.dims[1]),
                       trace->gradients[node_operand(node, 0)->index]);
    return true;
}

VECTORISED static void add_products(float *restrict to, const float *a, const float *b, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] += a[i] * b[i];
}

// `weights` are (tap, channel).
static void spread_by_channel(Arena *scratch, const Patches *patches, const float *g, const float *weights, float *to) {
    int64_t taps = patches->height * patches->width, channels = patches->out.dims[3];
    int64_t *pixels = NEW_ARRAY(scratch, int64_t, taps);
    for (int64_t position = 0, count = shape_product(&patches->out, 0, 3); position < count; position++) {
        patch_pixels(patches, position, pixels);
        for (int64_t tap = 0; tap < taps; tap++)
            if (pixels[tap] != OUTSIDE_IMAGE)
                add_products(to + pixels[tap] * channels, g + position * channels, weights + tap * channels, channels);
    }
}

// The product of the result's gradient and the weights is the gradient of each patch, which goes back to its pixels.
static void spread_group(Arena *scratch, const Patches *patches, FloatMatrix g, FloatMatrix weights, float *to) {
    int64_t taps = patches->height * patches->width, inputs = weights.columns / taps, count = g.rows;
    int64_t *pixels = NEW_ARRAY(scratch, int64_t, taps);
    for (int64_t first = 0; first < count; first += PIXELS_AT_ONCE) {
        ArenaMark mark = arena_mark(scratch);
        g.rows = MIN(PIXELS_AT_ONCE, count - first);
        float *from = NEW_ARRAY(scratch, float, g.rows *weights.columns);
        matrix_add_product(scratch, g, weights, from);
        for (int64_t position = first; position < first + g.rows; position++) {
            patch_pixels(patches, position, pixels);
            for (int64_t tap = 0; tap < taps; tap++, from += inputs) {
                if (pixels[tap] == OUTSIDE_IMAGE) continue;
                float *restrict pixel = to + pixels[tap] * patches->in.dims[3];
                for (int64_t c = 0; c < inputs; c++) pixel[c] += from[c];
            }
        }
        g.data += g.rows * g.row_stride;
        arena_rewind(scratch, mark);
    }
}

static bool through_convolution(Arena *scratch, const RunTrace *trace, const Node *node) {
    const Call *call = &node->call;
    if (!arg_is(call, "data_layout", "NHWC") || !arg_is(call, "out_layout", "NHWC")) return false;
    const Tensor *weights = trace->values[node_operand(node, 1)->index];
    Patches patches = patches_of(node, weights->shape.dims[1], weights->shape.dims[2]);
    const float *g = trace->gradients[node->index];
    float *to = trace->gradients[node_operand(node, 0)->index];
    int64_t groups = arg_int(call, "groups"), channels = last_length(node);
    if (arg_is(call, "kernel_layout", "IHWO") && groups == channels && groups == patches.in.dims[3]) {
        spread_by_channel(scratch, &patches, g, weights->data, to);
        return true;
    }
    if (!arg_is(call, "kernel_layout", "OHWI")) return false;
    int64_t outputs = channels / groups, depth = shape_product(&weights->shape, 1, 4);
    for (int64_t group = 0; group < groups; group++) {
        FloatMatrix part = matrix_of(g + group * outputs, element_count(node) / channels, outputs);
        part.row_stride = channels;
        spread_group(scratch, &patches, part,
                     matrix_of((const float *)weights->data + group * outputs * depth, outputs, depth),
                     to + group * weights->shape.dims[3]);
    }
    return true;
}

static bool through_pool(Arena *scratch, const RunTrace *trace, const Node *node) {
    if (!arg_is(&node->call, "layout", "NHWC") || !arg_is(&node->call, "out_layout", "NHWC")) return false;
    int64_t size[2];
    arg_ints(&node->call, "pool_size", size, 2);
    Patches patches = patches_of(node, size[0], size[1]);
    const float *g = trace->gradients[node->index], *y = trace_floats(trace, node),
                *x = trace_floats(trace, node_operand(node, 0));
    float *to = trace->gradients[node_operand(node, 0)->index];
    int64_t taps = size[0] * size[1], channels = last_length(node), *pixels = NEW_ARRAY(scratch, int64_t, taps);
    bool is_maximum = node_is(node, "nn.max_pool2d");
    for (int64_t position = 0; position < element_count(node) / channels; position++, g += channels, y += channels) {
        patch_pixels(&patches, position, pixels);
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t first = pixels[tap] * channels;
            for (int64_t c = 0; pixels[tap] != OUTSIDE_IMAGE && c < channels; c++)
                to[first + c] += !is_maximum ? g[c] / (float)taps : x[first + c] == y[c] ? g[c] : 0;
        }
    }
    return true;
}

bool backpropagate_product(Arena *scratch, const RunTrace *trace, const Node *node) {
    if (node_is(node, "matmul")) return through_matmul(scratch, trace, node);
    if (node->operand_count == 0 || !trace->gradients[node_operand(node, 0)->index]) return false;
    if (node_is(node, "nn.max_pool2d") || node_is(node, "nn.avg_pool2d")) return through_pool(scratch, trace, node);
    if (node->operand_count < 2 || !node_constant(node_operand(node, 1))) return false;
    if (node_is(node, "linear")) return through_linear(scratch, trace, node);
    return node_is(node, "nn.conv2d") && through_convolution(scratch, trace, node);
}
