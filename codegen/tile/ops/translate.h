// Turns the operators of a graph into steps.
#pragma once

#include "codegen/tile/ops/steps.h"
#include "sema/ops/quantised/fixed_point.h"
#include "sema/ops/quantised/kernels.h"

// Start with `{.builder = ...}`.
typedef struct Translator {
    StepBuilder builder;
    Map steps;           // Node* to its Step*, or for a tuple to an array of them
    const char *refusal; // why the newest node could not be translated
    bool has_failed;     // an error has been reported
} Translator;

// Why the machine cannot run a call whatever its operands come from, or NULL.
const char *translate_refusal(Context *ctx, const Machine *machine, Node *node);
// `node` is a field of a tuple, or a call that is not refused. False after an error.
bool translate_node(Translator *translator, Node *node);
// The step of a tensor. One that has not been translated is a constant, or is taken to come from the host.
TileStep *translated(Translator *translator, Node *node);

// ---- For the files that translate a family of operators.

// Returns the step of the call's result, or refuses.
typedef TileStep *Translation(Translator *translator, const Call *call, int variant);

typedef struct Translatable {
    const char *op_name;
    Translation *plain;
    Translation *quantised; // NULL if there is none; pointwise operators on 8 bits need none
    int variant;
} Translatable;

// Each ends with a zeroed entry.
extern const Translatable translatable_movement[], translatable_arithmetic[], translatable_products[],
    translatable_reductions[], translatable_masks[], translatable_rescales[];

// Returns NULL.
TileStep *translate_refuse(Translator *translator, const char *message, ...) PRINTF_LIKE(2, 3);
// The step of the argument at that position, or of that name.
TileStep *translated_operand(Translator *translator, const Call *call, int position);
TileStep *translated_arg(Translator *translator, const Call *call, const char *name);
// Says that the call's result is a tuple of these. Returns the first.
TileStep *translate_fields(Translator *translator, TileStep **fields);

// What the call's own kernel makes of another operand, as a tensor of that type. Refuses if the kernel fails.
const Tensor *translate_by_kernel(Translator *translator, const Call *call, Tensor *operand, DType dtype,
                                  const Shape *shape);

static inline const Type *translated_type(const Translator *translator) {
    return translator->builder.node->type;
}

static inline DType operand_dtype(const Call *call, int position) {
    return call->args[position].node->type->dtype;
}

// Converts `x` to the widest type of its kind, which every vector step can compute in.
static inline TileStep *step_widened(StepBuilder *builder, TileStep *x) {
    return step_convert(builder, x, accumulator_of(x->scalar));
}

// The axes of an `ints` argument, as bits.
uint32_t axes_argument(const Call *call, const char *name);
// For each of (N, C, spatial...), or of (O, I, spatial...) for a kernel, its axis in a layout. Refuses one with blocks.
bool layout_axes(Translator *translator, const char *layout, int *axes);

// Quantised arithmetic, in int32 and exactly as TFLite's.

// The stored values less the zero point.
TileStep *quantised_steps(StepBuilder *builder, TileStep *x, DType dtype);
// The reverse: adds the zero point and saturates.
TileStep *quantised_result(StepBuilder *builder, TileStep *steps, DType dtype);
// Multiplies by one factor, or by `count` of them along `axis`, rounding twice.
TileStep *quantised_rescale(StepBuilder *builder, TileStep *x, const Multiplier *factors, int64_t count, int axis);
// Does the same for the sums of an int16 layer, which round once. The exponents must be from -31 to -2.
TileStep *quantised_rescale_wide(StepBuilder *builder, TileStep *x, const Multiplier *factors, int64_t count, int axis);
// The values of an 8-bit type, in the order of a table.
Tensor *every_code(Arena *arena, DType dtype);
// Translates a pointwise operator on 8 bits as a table, which the operator's own kernel fills.
Translation quantised_by_table;
Translation quantised_arithmetic, quantised_reduction, quantised_softmax_steps, quantised_conversion;
