// Comparisons, logic and `where`. A bool is only converted: the engine computes with 0 and 1 of another type.
#include "codegen/tile/ops/translate.h"

typedef enum Test { EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL } Test;

static TileStep *numeric_operand(Translator *translator, const Call *call, int position) {
    TileStep *x = translated_operand(translator, call, position);
    return x->scalar == SCALAR_BOOL ? step_convert(&translator->builder, x, SCALAR_INT8) : x;
}

static TileStep *as_result(Translator *translator, TileStep *x) {
    return step_convert(&translator->builder, x, translated_type(translator)->dtype.storage);
}

static TileStep *negated(StepBuilder *builder, TileStep *x) {
    return step_with(builder, TILE_EQUAL, x, 0);
}

static TileStep *translate_comparison(Translator *translator, const Call *call, int test) {
    StepBuilder *builder = &translator->builder;
    bool swaps = test >= GREATER;
    TileStep *a = numeric_operand(translator, call, swaps), *b = numeric_operand(translator, call, !swaps);
    if (a->scalar != b->scalar) return translate_refuse(translator, "its operands differ in type");
    TileStep *holds = step_binary(builder, test <= NOT_EQUAL ? TILE_EQUAL : TILE_LESS, a, b);
    if (test == NOT_EQUAL) holds = negated(builder, holds);
    // Negating the opposite test would be wrong for NaN.
    if (test == LESS_EQUAL || test == GREATER_EQUAL)
        holds = step_binary(builder, TILE_ADD, holds, step_binary(builder, TILE_EQUAL, a, b));
    return as_result(translator, holds);
}

static TileStep *translate_not(Translator *translator, const Call *call, int variant) {
    (void)variant;
    return as_result(translator, negated(&translator->builder, numeric_operand(translator, call, 0)));
}

// `opcode` gives the negated result of the negated operands.
static TileStep *translate_logic(Translator *translator, const Call *call, int opcode) {
    StepBuilder *builder = &translator->builder;
    TileStep *a = negated(builder, numeric_operand(translator, call, 0));
    TileStep *b = negated(builder, numeric_operand(translator, call, 1));
    return as_result(translator, negated(builder, step_binary(builder, opcode, a, b)));
}

static TileStep *translate_where(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    TileStep *a = numeric_operand(translator, call, 1), *b = numeric_operand(translator, call, 2);
    TileStep *mask = step_at_rank(builder, translated_operand(translator, call, 0), translated_type(translator)->rank);
    mask = step_convert(builder, mask, a->scalar);
    a = step_binary(builder, TILE_MASK, a, mask);
    b = step_binary(builder, TILE_MASK, b, negated(builder, mask));
    return as_result(translator, step_binary(builder, TILE_ADD, a, b));
}

const Translatable translatable_masks[] = {
    {"equal", translate_comparison, translate_comparison, EQUAL},
    {"not_equal", translate_comparison, translate_comparison, NOT_EQUAL},
    {"less", translate_comparison, translate_comparison, LESS},
    {"less_equal", translate_comparison, translate_comparison, LESS_EQUAL},
    {"greater", translate_comparison, translate_comparison, GREATER},
    {"greater_equal", translate_comparison, translate_comparison, GREATER_EQUAL},
    {"logical_not", translate_not},
    {"logical_and", translate_logic, NULL, TILE_MAXIMUM},
    {"logical_or", translate_logic, NULL, TILE_MINIMUM},
    {"logical_xor", translate_logic, NULL, TILE_EQUAL},
    {"where", translate_where, translate_where},
    {0},
};
