// Depthwise convolutions of floats, on the vector engine.
//
// The matrix engine would have to give each channel a fractal of its own, since floats cannot share one (see
// `in_fractal_z`). Here the result is a sum over the taps of the window, each times its weights. All those steps join
// one chain, which loads a tile of the image once.
#include "codegen/tile/machine/encoding.h"
#include "codegen/tile/ops/product.h"
#include "sema/ops/op.h"

// A tap costs two or three commands for each tile. This judgement, a window of 11 by 11, keeps streams short.
enum { MOST_TAPS = 121 };
// The span of one window may take this fraction of the vector memory, which leaves room for the weights and the sums.
enum { WINDOW_SHARE = 8 };

// Whether the result goes, through operators that nothing else reads, to an `R.pin_tiles`, which needs a product.
static bool leads_to_pin(const Node *node) {
    while (node_use_count(node) == 1 && node->uses->user->kind == NODE_CALL) {
        node = node->uses->user;
        if (node_is(node, "pin_tiles")) return true;
        if (node_is(node, "matmul") || strstr(node->call.op->name, "conv")) return false;
    }
    return false;
}

// One tap of every window, times its weights, in float32. `pool` has the image, the windows and the tap.
static TileStep *weighted_tap(StepBuilder *builder, const TileStep *pool, TileStep *weights) {
    TileStep *image = pool->operands.items[0];
    bool must_widen = image->scalar != SCALAR_FLOAT32;
    TileStep *step =
        step_new(builder, STEP_POOL, SCALAR_FLOAT32, &pool->shape, (TileStep *[]){image, weights}, must_widen ? 1 : 2);
    step->opcode = must_widen ? TILE_CONVERT : TILE_MULTIPLY;
    step->channel_axis = pool->channel_axis;
    step->macs = shape_count(&pool->shape);
    memcpy(step->windows, pool->windows, sizeof step->windows);
    memcpy(step->tap, pool->tap, sizeof step->tap);
    return must_widen ? step_binary(builder, TILE_MULTIPLY, step, weights) : step;
}

// The weights of each tap, as float32 along the result's channel axis. They are all made before the first tap, since
// a step between two taps that reads the chain would end it.
static TileStep **weights_by_tap(StepBuilder *builder, TileStep *weights, int channel_axis) {
    int rank = weights->shape.rank;
    int64_t channels = weights->shape.dims[0], taps = shape_product(&weights->shape, 1, rank);
    TileStep *matrix = step_reshape(builder, weights, &(Shape){2, {channels, taps}});
    matrix = step_transpose(builder, step_convert(builder, matrix, SCALAR_FLOAT32));
    Region dense = region_dense(builder->machine->roles[ROLE_MAIN], SCALAR_FLOAT32, &matrix->shape);
    matrix = step_pack(builder, matrix, &dense, &dense, channels * taps);
    TileStep **rows = NEW_ARRAY(builder->arena, TileStep *, taps);
    for (int64_t tap = 0; tap < taps; tap++)
        rows[tap] = step_along(builder, step_slice(builder, matrix, 0, tap, 1, 1), channel_axis, rank);
    return rows;
}

TileStep *step_depthwise(StepBuilder *builder, TileStep *image, TileStep *weights, const Sweep1d *windows,
                         const int *out_axes, const Shape *shape) {
    int rank = shape->rank, to_result[MAX_REGION_RANK];
    Shape taps = {.rank = rank - 2};
    TileStep pool = {.shape = *shape, .channel_axis = out_axes[1]};
    double span_bytes = scalar_bytes(image->scalar);
    for (int i = 0; i < rank; i++) {
        to_result[out_axes[i]] = i;
        pool.windows[out_axes[i]] = i < 2 ? NO_WINDOW : windows[i - 2];
        span_bytes *= (double)window_span(&pool.windows[out_axes[i]], 1);
        if (i >= 2) taps.dims[i - 2] = windows[i - 2].taps;
    }
    if (!machine_has_command(builder->machine, TILE_MULTIPLY) || !machine_has_command(builder->machine, TILE_ADD))
        return NULL;
    if (weights->shape.dims[0] == 1 || shape_count(&taps) > MOST_TAPS || leads_to_pin(builder->node) ||
        span_bytes * WINDOW_SHARE > (double)machine_memory(builder->machine, ROLE_VECTOR)->bytes)
        return NULL;

    image = step_permute(builder, image, to_result);
    pool.operands = (TileSteps){.items = &image, .count = 1};
    TileStep **rows = weights_by_tap(builder, weights, pool.channel_axis), *sums = NULL;
    int64_t index[MAX_RANK] = {0};
    do {
        for (int i = 2; i < rank; i++) pool.tap[out_axes[i]] = index[i - 2];
        TileStep *term = weighted_tap(builder, &pool, *rows++);
        sums = sums ? step_binary(builder, TILE_ADD, sums, term) : term;
    } while (shape_next(&taps, index));
    return sums;
}
