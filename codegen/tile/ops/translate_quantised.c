// Quantised operators on the vector engine. Each takes the very steps of its reference kernel.
#include <math.h>

#include "codegen/tile/ops/translate.h"

TileStep *quantised_steps(StepBuilder *builder, TileStep *x, DType dtype) {
    return step_with(builder, TILE_SUBTRACT, step_widened(builder, x), dtype_zero_point(dtype, 0));
}

TileStep *quantised_result(StepBuilder *builder, TileStep *steps, DType dtype) {
    int32_t zero = dtype_zero_point(dtype, 0);
    steps = step_clamp(builder, steps, (double)(scalar_min(dtype.storage) - zero),
                       (double)(scalar_max(dtype.storage) - zero));
    return step_convert(builder, step_with(builder, TILE_ADD, step_convert(builder, steps, SCALAR_INT32), zero),
                        dtype.storage);
}

static TileStep *numbers_along(StepBuilder *builder, const int32_t *numbers, int64_t count, int axis,
                               const TileStep *x) {
    return step_along(builder, step_constant(builder, SCALAR_INT32, &(Shape){1, {count}}, numbers), axis,
                      x->shape.rank);
}

TileStep *quantised_rescale(StepBuilder *builder, TileStep *x, const Multiplier *factors, int64_t count, int axis) {
    const Opcode opcodes[] = {TILE_SHIFT_LEFT, TILE_HIGH_MULTIPLY, TILE_SHIFT_RIGHT};
    for (size_t stage = 0; stage < COUNT_OF(opcodes); stage++) {
        int32_t *numbers = NEW_ARRAY(builder->arena, int32_t, count);
        bool is_needed = stage == 1;
        for (int64_t i = 0; i < count; i++) {
            numbers[i] = stage == 1 ? factors[i].mantissa : MAX(stage ? -factors[i].exponent : factors[i].exponent, 0);
            is_needed |= numbers[i] != 0;
        }
        if (is_needed) x = step_binary(builder, opcodes[stage], x, numbers_along(builder, numbers, count, axis, x));
    }
    return x;
}

// Computes floor(x / 2^16), for x from INT32_MIN + 2^15 up.
static TileStep *upper_half(StepBuilder *builder, TileStep *x) {
    return step_with(builder, TILE_HIGH_MULTIPLY, step_with(builder, TILE_SUBTRACT, x, 1 << 15), 1 << 15);
}

// The product has 47 bits, so it is taken by halves. Its lowest 16 cannot change how it rounds.
TileStep *quantised_rescale_wide(StepBuilder *builder, TileStep *x, const Multiplier *factors, int64_t count,
                                 int axis) {
    int32_t *mantissas = NEW_ARRAY(builder->arena, int32_t, count), *powers = NEW_ARRAY(builder->arena, int32_t, count);
    for (int64_t i = 0; i < count; i++) {
        mantissas[i] = (int32_t)short_mantissa(factors[i]);
        powers[i] = mantissas[i] ? 1 << (32 + factors[i].exponent) : 0;
    }
    TileStep *by = numbers_along(builder, mantissas, count, axis, x), *high = upper_half(builder, x);
    TileStep *low = step_binary(builder, TILE_SUBTRACT, x, step_with(builder, TILE_SHIFT_LEFT, high, 16));
    TileStep *carry = upper_half(builder, step_binary(builder, TILE_MULTIPLY, low, by));
    TileStep *product = step_binary(builder, TILE_ADD, step_binary(builder, TILE_MULTIPLY, high, by), carry);
    return step_binary(builder, TILE_HIGH_MULTIPLY, product, numbers_along(builder, powers, count, axis, x));
}

static TileStep *rescaled_by(StepBuilder *builder, TileStep *x, Multiplier factor) {
    return quantised_rescale(builder, x, &factor, 1, 0);
}

Tensor *every_code(Arena *arena, DType dtype) {
    Tensor *codes = tensor_new(arena, dtype, &(Shape){1, {LOOKUP_ENTRIES}});
    for (int i = 0; i < LOOKUP_ENTRIES; i++) ((uint8_t *)codes->data)[i] = (uint8_t)i;
    return codes;
}

TileStep *quantised_by_table(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    DType from = operand_dtype(call, 0), to = translated_type(translator)->dtype;
    if (scalar_bytes(from.storage) != 1 || dtype_per_channel(from) || dtype_per_channel(to) ||
        builder->node->operand_count > 1)
        return translate_refuse(translator, "a table covers only 8-bit values with one scale");
    Tensor *codes = every_code(builder->arena, from);
    const Tensor *table = translate_by_kernel(translator, call, codes, to, &codes->shape);
    return table ? step_lookup(builder, translated_operand(translator, call, 0), to.storage, table->data) : NULL;
}

TileStep *quantised_conversion(Translator *translator, const Call *call, int variant) {
    StepBuilder *builder = &translator->builder;
    DType from = operand_dtype(call, 0), to = translated_type(translator)->dtype;
    if (from.quant && scalar_bytes(from.storage) == 1) return quantised_by_table(translator, call, variant);
    if (dtype_per_channel(from) || dtype_per_channel(to) || (to.quant && scalar_bits(to.storage) > 16) ||
        (from.quant && scalar_bits(from.storage) > 16))
        return translate_refuse(translator, "the NPU converts only quantised types of up to 16 bits with one scale");
    TileStep *x = translated_operand(translator, call, 0);
    if (!from.quant) {
        TileStep *steps = step_with(builder, TILE_DIVIDE, step_widened(builder, x), dtype_scale(to, 0));
        return quantised_result(builder, step_unary(builder, TILE_ROUND_AWAY, steps), to);
    }
    x = quantised_steps(builder, x, from);
    if (to.quant)
        return quantised_result(
            builder, rescaled_by(builder, x, multiplier_of((double)dtype_scale(from, 0) / dtype_scale(to, 0))), to);
    x = step_with(builder, TILE_MULTIPLY, step_convert(builder, x, SCALAR_FLOAT32), dtype_scale(from, 0));
    return step_convert(builder, x, to.storage);
}

TileStep *quantised_arithmetic(Translator *translator, const Call *call, int opcode) {
    StepBuilder *builder = &translator->builder;
    DType out = translated_type(translator)->dtype;
    bool is_sum = opcode == TILE_ADD || opcode == TILE_SUBTRACT;
    QuantisedFactors factors = quantised_factors(is_sum ? QUANTISED_ADD : QUANTISED_MULTIPLY, operand_dtype(call, 0),
                                                 operand_dtype(call, 1), out);
    TileStep *sides[2];
    for (int i = 0; i < 2; i++) {
        TileStep *x = step_at_rank(builder, translated_operand(translator, call, i), translated_type(translator)->rank);
        sides[i] =
            step_with(builder, TILE_SHIFT_LEFT, quantised_steps(builder, x, operand_dtype(call, i)), factors.lift);
        if (opcode != TILE_MULTIPLY) sides[i] = rescaled_by(builder, sides[i], i ? factors.b : factors.a);
    }
    TileStep *result = step_binary(builder, opcode, sides[0], sides[1]);
    if (is_sum || opcode == TILE_MULTIPLY) result = rescaled_by(builder, result, factors.out);
    return quantised_result(builder, result, out);
}

TileStep *quantised_reduction(Translator *translator, const Call *call, int opcode) {
    StepBuilder *builder = &translator->builder;
    DType from = operand_dtype(call, 0), to = translated_type(translator)->dtype;
    TileStep *x = quantised_steps(builder, translated_operand(translator, call, 0), from);
    Shape shape = type_to_shape(translated_type(translator));
    Multiplier factor = multiplier_of((double)dtype_scale(from, 0) / dtype_scale(to, 0));
    if (str_equal(call->op->name, "mean"))
        factor = multiplier_divided(factor, shape_count(&x->shape) / shape_count(&shape));
    TileStep *total = step_reduce(builder, opcode, x, axes_argument(call, "axis"));
    return step_reshape(builder, quantised_result(builder, rescaled_by(builder, total, factor), to), &shape);
}

static TileStep *high_product(StepBuilder *builder, TileStep *a, TileStep *b) {
    return step_binary(builder, TILE_HIGH_MULTIPLY, a, b);
}

// Computes half of 1 / x in Q0.31, for x in Q0.31 from 1/2 up to 1, by three steps of Newton's method in Q2.29. The
// first guess, 48/17 - 32/17 x, is the reference kernel's.
static TileStep *half_reciprocal(StepBuilder *builder, TileStep *x) {
    TileStep *guess = step_with(builder, TILE_HIGH_MULTIPLY, x, round(ldexp(-32.0 / 17, 29)));
    guess = step_with(builder, TILE_ADD, guess, round(ldexp(48.0 / 17, 29)));
    for (int i = 0; i < 3; i++) {
        TileStep *error = step_binary(builder, TILE_SUBTRACT, step_number(builder, SCALAR_INT32, 1 << 29),
                                      high_product(builder, x, guess));
        guess = step_binary(builder, TILE_ADD, guess,
                            step_with(builder, TILE_SHIFT_LEFT, high_product(builder, guess, error), 2));
    }
    // The guess is doubled with saturation.
    return step_binary(builder, TILE_ADD, step_clamp(builder, guess, -INFINITY, (1 << 30) - 1),
                       step_clamp(builder, guess, -INFINITY, 1 << 30));
}

// Looks up the exponential of each value's distance from its row's maximum, sums those with SUM_BITS bits of fraction,
// and multiplies by the reciprocal of the sum, which is normalised by its leading zeros.
TileStep *quantised_softmax_steps(Translator *translator, const Call *call, int variant) {
    (void)variant;
    enum { SUM_BITS = 19, LONGEST_ROW = (1 << (31 - SUM_BITS)) - 1 };
    StepBuilder *builder = &translator->builder;
    DType from = operand_dtype(call, 0), to = translated_type(translator)->dtype;
    TileStep *x = step_widened(builder, translated_operand(translator, call, 0));
    int axis = (int)arg_int(call, "axis");
    if (scalar_bytes(from.storage) != 1 || x->shape.dims[axis] > LONGEST_ROW)
        return translate_refuse(translator, "a quantised softmax takes at most %d values of 8 bits", LONGEST_ROW);
    int32_t *table = NEW_ARRAY(builder->arena, int32_t, LOOKUP_ENTRIES);
    softmax_exp_table((double)(float)arg_float(call, "beta") * dtype_scale(from, 0), table);
    TileStep *lowest =
        step_with(builder, TILE_SUBTRACT, step_reduce(builder, TILE_REDUCE_MAX, x, 1u << axis), LOOKUP_ENTRIES - 1);
    TileStep *indices = step_convert(builder, step_binary(builder, TILE_SUBTRACT, x, lowest), SCALAR_UINT8);
    TileStep *powers = step_lookup(builder, indices, SCALAR_INT32, table);

    TileStep *sum =
        step_reduce(builder, TILE_REDUCE_SUM, step_with(builder, TILE_SHIFT_RIGHT, powers, 31 - SUM_BITS), 1u << axis);
    TileStep *zeros = step_unary(builder, TILE_LEADING_ZEROS, sum);
    TileStep *share = half_reciprocal(
        builder, step_binary(builder, TILE_SHIFT_LEFT, sum, step_with(builder, TILE_SUBTRACT, zeros, 1)));
    TileStep *shift = step_binary(builder, TILE_SUBTRACT,
                                  step_number(builder, SCALAR_INT32, 62 - SUM_BITS - scalar_bits(to.storage)), zeros);
    return quantised_result(builder,
                            step_binary(builder, TILE_SHIFT_RIGHT, high_product(builder, powers, share), shift), to);
}
