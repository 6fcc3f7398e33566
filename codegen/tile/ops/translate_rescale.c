// `R.rescale` and `R.lookup` on the vector engine, whose lanes have 32 bits.
#include "codegen/tile/ops/translate.h"
#include "sema/ops/quantised/rescale.h"

// `high_multiply` divides a product by 2 to this power, with halves rounded up.
enum { HIGH_SHIFT = 31 };
// A value is limited to this many bits before it is shifted left. What that cuts off saturates a narrow result anyway.
enum { LIMITED_BITS = 30 };

// A rescale of each channel as the vector engine does it: shift left, multiply, and divide by a power of two.
typedef struct RescalePlan {
    int64_t count;
    int axis;
    int32_t *left_shifts, *multipliers, *right_shifts;
    int longest_left_shift;
} RescalePlan;

static TileStep *along_channels(StepBuilder *builder, const RescalePlan *plan, const int32_t *numbers,
                                const TileStep *x) {
    TileStep *row = step_constant(builder, SCALAR_INT32, &(Shape){1, {plan->count}}, numbers);
    return step_along(builder, row, plan->axis, x->shape.rank);
}

// One rounding needs a right shift of at least one bit after the multiplication, and two roundings need none.
static RescalePlan plan_rescale(Arena *arena, const Call *call, bool rounds_twice) {
    int64_t count = rescale_factor_count(call);
    RescalePlan plan = {.count = count,
                        .axis = (int)arg_int(call, "axis"),
                        .left_shifts = NEW_ARRAY(arena, int32_t, count),
                        .multipliers = NEW_ARRAY(arena, int32_t, count),
                        .right_shifts = NEW_ARRAY(arena, int32_t, count)};
    int least_shift = rounds_twice ? HIGH_SHIFT : HIGH_SHIFT + 1;
    for (int64_t i = 0; i < count; i++) {
        RescaleFactor factor = rescale_factor(call, i);
        if (factor.multiplier == 0) factor.shift = least_shift;
        // Bits that the multiplier has to spare lengthen the shift for nothing.
        int spare = MIN(HIGH_SHIFT - bit_length((uint64_t)factor.multiplier), MAX(least_shift - factor.shift, 0));
        plan.multipliers[i] = factor.multiplier << spare;
        plan.left_shifts[i] = MAX(least_shift - factor.shift - spare, 0);
        plan.right_shifts[i] = MAX(factor.shift, least_shift) - HIGH_SHIFT;
        plan.longest_left_shift = MAX(plan.longest_left_shift, plan.left_shifts[i]);
    }
    return plan;
}

static TileStep *shifted_left(StepBuilder *builder, const RescalePlan *plan, TileStep *x, bool must_limit) {
    if (plan->longest_left_shift == 0) return x;
    if (must_limit) {
        int32_t *lows = NEW_ARRAY(builder->arena, int32_t, plan->count);
        int32_t *highs = NEW_ARRAY(builder->arena, int32_t, plan->count);
        for (int64_t i = 0; i < plan->count; i++) {
            highs[i] = plan->left_shifts[i] > 0 ? 1 << (LIMITED_BITS - plan->left_shifts[i]) : INT32_MAX;
            lows[i] = plan->left_shifts[i] > 0 ? -highs[i] : INT32_MIN;
        }
        x = step_binary(builder, TILE_MAXIMUM, x, along_channels(builder, plan, lows, x));
        x = step_binary(builder, TILE_MINIMUM, x, along_channels(builder, plan, highs, x));
    }
    return step_binary(builder, TILE_SHIFT_LEFT, x, along_channels(builder, plan, plan->left_shifts, x));
}

// The engine's product is rounded already, and rounding it again would round twice. So that rounding is undone: the
// product's low bits, which the wrapping multiplication gives, are negative exactly if it went up. The floor is then
// divided, with halves up, by a second `high_multiply`.
static TileStep *scaled_once(StepBuilder *builder, const RescalePlan *plan, TileStep *x) {
    TileStep *multipliers = along_channels(builder, plan, plan->multipliers, x);
    TileStep *rounded = step_binary(builder, TILE_HIGH_MULTIPLY, x, multipliers);
    TileStep *low_bits = step_with(builder, TILE_SHIFT_LEFT, step_binary(builder, TILE_MULTIPLY, x, multipliers), 1);
    TileStep *floored = step_binary(builder, TILE_SUBTRACT, rounded, step_with(builder, TILE_LESS, low_bits, 0));
    int32_t *reciprocals = NEW_ARRAY(builder->arena, int32_t, plan->count);
    for (int64_t i = 0; i < plan->count; i++) reciprocals[i] = 1 << (HIGH_SHIFT - plan->right_shifts[i]);
    return step_binary(builder, TILE_HIGH_MULTIPLY, floored, along_channels(builder, plan, reciprocals, x));
}

static TileStep *scaled_twice(StepBuilder *builder, const RescalePlan *plan, TileStep *x) {
    x = step_binary(builder, TILE_HIGH_MULTIPLY, x, along_channels(builder, plan, plan->multipliers, x));
    return step_binary(builder, TILE_SHIFT_RIGHT, x, along_channels(builder, plan, plan->right_shifts, x));
}

static bool scales_by_one(const Call *call) {
    if (rescale_factor_count(call) != 1) return false;
    RescaleFactor factor = rescale_factor(call, 0);
    return factor.multiplier == (int64_t)1 << factor.shift;
}

static TileStep *translate_rescale(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    DType from = operand_dtype(call, 0), to = translated_type(translator)->dtype;
    bool is_narrow = scalar_bits(from.storage) < 32, gives_narrow = scalar_bits(to.storage) < 32;
    if (!scalar_fits_lanes(from.storage) || !scalar_fits_lanes(to.storage) ||
        (!is_narrow && dtype_zero_point(from, 0) != 0) || (!gives_narrow && dtype_zero_point(to, 0) != 0))
        return translate_refuse(translator, "the vector engine rescales up to 32 bits, and those with no zero point");
    if (rescale_factor_count(call) == 0) return translate_refuse(translator, "its scales have no data");

    TileStep *x = quantised_steps(builder, translated_operand(translator, call, 0), from);
    if (!scales_by_one(call)) {
        bool rounds_twice = arg_is(call, "rounding", "double");
        RescalePlan plan = plan_rescale(builder->arena, call, rounds_twice);
        bool may_overflow = plan.longest_left_shift > 0 && scalar_bits(from.storage) + plan.longest_left_shift > 31;
        if (may_overflow && (!gives_narrow || plan.longest_left_shift > LIMITED_BITS))
            return translate_refuse(translator, "its factor is too large for the vector engine's 32 bits");
        x = shifted_left(builder, &plan, x, may_overflow);
        x = rounds_twice ? scaled_twice(builder, &plan, x) : scaled_once(builder, &plan, x);
    }
    return gives_narrow ? quantised_result(builder, x, to) : x;
}

static TileStep *translate_lookup(Translator *translator, const Call *call, int variant) {
    (void)variant;
    DType from = operand_dtype(call, 0), to = translated_type(translator)->dtype;
    const Tensor *table = arg_tensor(call, "table");
    if (scalar_bytes(from.storage) != 1 || !table)
        return translate_refuse(translator, "the vector engine looks up only 8-bit values, in a constant table");
    // The engine indexes by a value's bits, and the operator from the least value up.
    const Tensor *codes = every_code(translator->builder.arena, from);
    Tensor *by_bits = tensor_new(translator->builder.arena, to, &codes->shape);
    for (int i = 0; i < LOOKUP_ENTRIES; i++)
        tensor_set_int(by_bits, i, tensor_get_int(table, tensor_get_int(codes, i) - scalar_min(from.storage)));
    return step_lookup(&translator->builder, translated_operand(translator, call, 0), to.storage, by_bits->data);
}

const Translatable translatable_rescales[] = {
    {"rescale", translate_rescale, translate_rescale},
    {"lookup", translate_lookup, translate_lookup},
    {0},
};
