// The guesses for `R.rescale` and `R.lookup`, which are mostly found around exact sums or int32 arithmetic.
#include "sema/ops/quantised/bounds.h"
#include "sema/ops/quantised/kernels.h"
#include "sema/rewrite/verify/draw/sketch.h"

enum { MULTIPLIER_BITS = 31, HALF_MULTIPLIER = 1 << (MULTIPLIER_BITS - 1) };

static DType draw_narrow_dtype(Draw *draw) {
    return (DType){.storage = CHOOSE_FROM(draw, Scalar, SCALAR_INT8, SCALAR_INT8, SCALAR_INT16, SCALAR_UINT8),
                   .quant = &OPEN_QUANT};
}

Want draw_rescale_want(Draw *draw, const Sketch *sketch) {
    if (!sketch->has_first) {
        Want want = sketch->want;
        bool takes_words = sketch_is(sketch, "rescale") && draw_chance(draw, 3);
        want.dtype = takes_words ? PLAIN(SCALAR_INT32) : draw_narrow_dtype(draw);
        want.is_declared = false;
        want.is_rescaled = true;
        return want;
    }
    if (sketch->first->dtype.storage == SCALAR_INT16) {
        // Neighbours in an int16 table must be less than 32768 apart.
        Want points = {.dtype = PLAIN(SCALAR_INT16), .is_constant = true, .low = INT16_MIN / 2, .high = INT16_MAX / 2};
        return want_with_shape(points, (Shape){1, {INT16_TABLE_SIZE}});
    }
    DType entries = draw_chance(draw, 4) ? PLAIN(SCALAR_INT32) : draw_narrow_dtype(draw);
    return want_with_shape((Want){.dtype = entries, .is_constant = true}, (Shape){1, {256}});
}

// A factor that brings the operand's largest values to a few hundred, so that most results are not saturated.
static void draw_narrowing(Draw *draw, const Sketch *sketch, int64_t pair[2]) {
    const Node *operand = arg_node(&sketch->call, "data");
    int64_t bounds[2] = {0};
    Scalar storage = sketch->first->dtype.storage;
    if (operand && scalar_is_int(storage) && storage != SCALAR_UINT64) node_bounds(operand, bounds);
    int bits = bit_length((uint64_t)MAX(bounds[1], -(bounds[0] + 1)));
    pair[0] = HALF_MULTIPLIER + choose(draw, HALF_MULTIPLIER);
    pair[1] = clamp(MULTIPLIER_BITS + bits - 7 - choose(draw, 8), 2, 62);
}

static Value draw_scale(Draw *draw, const Sketch *sketch) {
    int64_t pair[2];
    switch (choose(draw, 8)) {
    case 0:
    case 1: return value_ints(draw->arena, (int64_t[]){HALF_MULTIPLIER, MULTIPLIER_BITS - 1}, 2);
    // These are the powers of two by which exporters lift the operands of a sum, and round an interpolated value.
    case 2: return value_ints(draw->arena, (int64_t[]){HALF_MULTIPLIER, CHOOSE_FROM(draw, int, 11, 37, 19)}, 2);
    case 3:
        pair[0] = HALF_MULTIPLIER + choose(draw, HALF_MULTIPLIER);
        pair[1] = 12 + choose(draw, 10);
        return value_ints(draw->arena, pair, 2);
    case 4: break;
    default: draw_narrowing(draw, sketch, pair); return value_ints(draw->arena, pair, 2);
    }
    int64_t channels = sketch_length(sketch, arg_int(&sketch->call, "axis"));
    Tensor *rows = tensor_new(draw->ctx->arena, PLAIN(SCALAR_INT64), &(Shape){2, {channels, 2}});
    draw_narrowing(draw, sketch, pair);
    Random random = {(uint64_t)pair[0]};
    for (int64_t i = 0; i < channels; i++) {
        tensor_set_int(rows, 2 * i, random_int(&random, HALF_MULTIPLIER, INT32_MAX));
        tensor_set_int(rows, 2 * i + 1, pair[1] - random_int(&random, 0, 2));
    }
    return value_node(build_constant(&draw->builder, rows));
}

Value draw_rescale_attribute(Draw *draw, const Sketch *sketch, const OpParam *param) {
    if (str_equal(param->name, "scale")) return draw_scale(draw, sketch);
    if (str_equal(param->name, "rounding")) return draw_one_of(draw, "natural natural natural double");
    if (str_equal(param->name, "axis"))
        return value_int(draw_chance(draw, 4) ? choose(draw, MAX(sketch->shape.rank, 1)) : -1);
    bool gives_words = draw_chance(draw, 4);
    return value_dtype(draw->arena, gives_words ? PLAIN(SCALAR_INT32) : draw_dtype(draw, draw_narrow_dtype(draw), 0));
}
