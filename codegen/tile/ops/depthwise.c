// Depthwise convolutions on the vector engine, where that is faster.
//
// On the matrix engine most of a depthwise convolution's multiplications are by zero, and nearly all are if its
// channels cannot share a fractal. Here the result is a sum over the taps of the window, each times its weights. All
// those steps join one chain, which loads a tile of the image once.
#include <math.h>

#include "codegen/tile/ops/groups.h"
#include "codegen/tile/schedule/tiling.h"
#include "sema/ops/op.h"

// A tap costs two or three commands for each tile. This judgement, a window of 11 by 11, keeps streams short.
enum { MOST_TAPS = 121 };
// The span of one window may take this fraction of the vector memory, which leaves room for the weights and the sums.
enum { WINDOW_SHARE = 8 };
// The vector steps that do what a product gets for nothing: a bias and a clamp, and requantising where a store can.
enum { EPILOGUE_STEPS = 3, REQUANTISING_STEPS = 3 };
// A tile's buffers take about this many times the bytes of its sums: two images, two results, the sums and a term.
enum { BUFFERS_PER_TILE = 6 };

// Whether the result goes, through operators that nothing else reads, to an `R.pin_tiles`, which needs a product.
static bool leads_to_pin(const Node *node) {
    while (node_use_count(node) == 1 && node->uses->user->kind == NODE_CALL) {
        node = node->uses->user;
        if (node_is(node, "pin_tiles")) return true;
        if (node_is(node, "matmul") || strstr(node->call.op->name, "conv")) return false;
    }
    return false;
}

// One tap of every window, times its weights, in 32 bits. `pool` has the image, the windows and the tap.
static TileStep *weighted_tap(StepBuilder *builder, const TileStep *pool, TileStep *weights) {
    TileStep *image = pool->operands.items[0];
    bool must_widen = image->scalar != weights->scalar;
    TileStep *step =
        step_new(builder, STEP_POOL, weights->scalar, &pool->shape, (TileStep *[]){image, weights}, must_widen ? 1 : 2);
    step->opcode = must_widen ? TILE_CONVERT : TILE_MULTIPLY;
    step->pad_value = pool->pad_value;
    step->channel_axis = pool->channel_axis;
    step->macs = shape_count(&pool->shape);
    memcpy(step->windows, pool->windows, sizeof step->windows);
    memcpy(step->tap, pool->tap, sizeof step->tap);
    return must_widen ? step_binary(builder, TILE_MULTIPLY, step, weights) : step;
}

// The weights of each tap, in 32 bits along the result's channel axis. They are all made before the first tap, since
// a step between two taps that reads the chain would end it.
static TileStep **weights_by_tap(StepBuilder *builder, TileStep *weights, int channel_axis) {
    int rank = weights->shape.rank;
    Scalar wide = accumulator_of(weights->scalar);
    int64_t channels = weights->shape.dims[0], taps = shape_product(&weights->shape, 1, rank);
    TileStep *matrix = step_reshape(builder, weights, &(Shape){2, {channels, taps}});
    matrix = step_transpose(builder, step_convert(builder, matrix, wide));
    Region dense = region_dense(builder->machine->roles[ROLE_MAIN], wide, &matrix->shape);
    matrix = step_pack(builder, matrix, &dense, &dense, channels * taps);
    TileStep **rows = NEW_ARRAY(builder->arena, TileStep *, taps);
    for (int64_t tap = 0; tap < taps; tap++)
        rows[tap] = step_along(builder, step_slice(builder, matrix, 0, tap, 1, 1), channel_axis, rank);
    return rows;
}

// The window along an axis of the product's image, which is (N, C, spatial...).
static Sweep1d window_along(const TileStep *product, int axis) {
    return axis < 2 ? NO_WINDOW : product->product.windows[axis - 2 + 3 - product->product.spatial];
}

static bool store_requantises(const Machine *machine, const TileStep *weights) {
    return !scalar_is_float(weights->scalar) && machine->matrix.has_fixed_scale;
}

static bool vector_engine_can_run(const StepBuilder *builder, const TileStep *product, const TileStep *weights) {
    const Machine *machine = builder->machine;
    static const Opcode for_sums[] = {TILE_CONVERT, TILE_MULTIPLY, TILE_ADD, TILE_MAXIMUM, TILE_MINIMUM};
    static const Opcode for_scales[] = {TILE_SHIFT_LEFT, TILE_HIGH_MULTIPLY, TILE_SHIFT_RIGHT};
    for (size_t i = 0; i < COUNT_OF(for_sums); i++)
        if (!machine_has_command(machine, for_sums[i])) return false;
    for (size_t i = 0; i < COUNT_OF(for_scales) && store_requantises(machine, weights); i++)
        if (!machine_has_command(machine, for_scales[i])) return false;
    double span_bytes = scalar_bytes(weights->scalar);
    for (int i = 0; i < product->shape.rank; i++) {
        Sweep1d window = window_along(product, i);
        span_bytes *= (double)window_span(&window, 1);
    }
    return shape_product(&weights->shape, 1, weights->shape.rank) <= MOST_TAPS && !leads_to_pin(builder->node) &&
           span_bytes * WINDOW_SHARE <= (double)machine_memory(machine, ROLE_VECTOR)->bytes;
}

// The engine's time, or that of loading the image if that is longer.
static double vector_estimate(const Machine *machine, const TileStep *product, const TileStep *weights) {
    const TileStep *image = product->operands.items[PRODUCT_A];
    double bytes = (double)shape_count(&product->shape) * scalar_bytes(product->scalar);
    double repeats = bytes / (double)machine->vector.repeat_bytes;
    double tiles = ceil(bytes * BUFFERS_PER_TILE / (double)machine_memory(machine, ROLE_VECTOR)->bytes);
    int64_t taps = shape_product(&weights->shape, 1, weights->shape.rank), counts[TILE_OPCODE_COUNT] = {0};
    counts[TILE_CONVERT] = image->scalar == product->scalar ? 0 : taps + 1;
    counts[TILE_MULTIPLY] = taps;
    counts[TILE_ADD] = taps - 1 + EPILOGUE_STEPS + (store_requantises(machine, weights) ? REQUANTISING_STEPS : 0);
    double computing = 0;
    for (Opcode opcode = TILE_CONVERT; opcode_is_vector(opcode); opcode++) {
        VectorCost cost = machine->vector.costs[opcode];
        computing += (double)counts[opcode] * (repeats * (double)cost.per_repeat + tiles * (double)cost.fixed);
    }
    int64_t image_bytes = shape_count(&image->shape) * scalar_bytes(image->scalar);
    return fmax(computing, (double)path_cycles(machine_path(machine, ROLE_MAIN, ROLE_VECTOR), image_bytes));
}

bool depthwise_prefers_vector(const StepBuilder *builder, const TileStep *product, const TileStep *weights) {
    if (!vector_engine_can_run(builder, product, weights)) return false;
    // The sums are mostly narrowed to the operands' type before they are stored.
    TileStep narrowed = *product;
    if (scalar_is_float(weights->scalar) || builder->machine->matrix.has_fixed_scale) narrowed.scalar = weights->scalar;
    Gemm gemm = gemm_of(builder->machine, &narrowed);
    return vector_estimate(builder->machine, product, weights) < estimate_product(&gemm);
}

TileStep *step_depthwise(StepBuilder *builder, const TileStep *product, TileStep *weights) {
    const int *out_axes = product->product.out_order;
    int rank = product->shape.rank, to_result[MAX_REGION_RANK];
    Shape taps = {.rank = rank - 2};
    TileStep pool = {.shape = product->shape, .channel_axis = out_axes[1], .pad_value = product->product.pad_value};
    for (int i = 0; i < rank; i++) {
        to_result[out_axes[i]] = i;
        pool.windows[out_axes[i]] = window_along(product, i);
        if (i >= 2) taps.dims[i - 2] = window_along(product, i).taps;
    }
    TileStep *image = step_permute(builder, product->operands.items[PRODUCT_A], to_result);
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

// One number for each channel, or for all of them, that broadcasts against `sums`.
static TileStep *along_channels(StepBuilder *builder, const TileStep *sums, int axis, const int32_t *numbers,
                                int64_t count) {
    return step_along(builder, step_constant(builder, SCALAR_INT32, &(Shape){1, {count}}, numbers), axis,
                      sums->shape.rank);
}

TileStep *step_requantised(StepBuilder *builder, TileStep *sums, int axis, const int64_t *words, int64_t count,
                           DType dtype) {
    int32_t *mantissas = NEW_ARRAY(builder->arena, int32_t, count);
    int32_t *lefts = NEW_ARRAY(builder->arena, int32_t, count), *rights = NEW_ARRAY(builder->arena, int32_t, count);
    bool shifts_left = false;
    for (int64_t i = 0; i < count; i++) {
        int32_t exponent = (int32_t)(words[i] >> 32);
        mantissas[i] = (int32_t)(uint32_t)words[i];
        lefts[i] = MAX(exponent, 0);
        rights[i] = (int32_t)clamp(-(int64_t)exponent, 0, INT32_MAX);
        shifts_left |= exponent > 0;
    }
    TileStep *multipliers = along_channels(builder, sums, axis, mantissas, count);
    TileStep *right = along_channels(builder, sums, axis, rights, count);
    if (shifts_left)
        sums = step_binary(builder, TILE_SHIFT_LEFT, sums, along_channels(builder, sums, axis, lefts, count));
    sums = step_binary(builder, TILE_SHIFT_RIGHT, step_binary(builder, TILE_HIGH_MULTIPLY, sums, multipliers), right);
    // The clamp comes first, so that adding the zero point cannot wrap.
    int64_t zero = dtype_zero_point(dtype, 0);
    sums = step_clamp(builder, sums, (double)(scalar_min(dtype.storage) - zero),
                      (double)(scalar_max(dtype.storage) - zero));
    return step_convert(builder, step_with(builder, TILE_ADD, sums, (double)zero), dtype.storage);
}
