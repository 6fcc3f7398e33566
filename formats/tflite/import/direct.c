// The builtins that are one operator of the language, by the table in formats/tflite/builtins.c.
#include <math.h>

#include "formats/tflite/builtins.h"
#include "formats/tflite/import/importer.h"

// Builds a call of up to three arguments, and adds `out_dtype` if the result is quantised. Only then is that passed,
// as not every operator has the parameter.
static Node *build_rescaled(TfliteImporter *importer, const char *op, const Argument *given, int count) {
    Argument arguments[4];
    ASSERT(count < (int)COUNT_OF(arguments));
    memcpy(arguments, given, (size_t)count * sizeof *given);
    Value dtype = declared_dtype(importer);
    if (dtype.kind != VALUE_NONE) arguments[count++] = (Argument)KEYWORD("out_dtype", dtype);
    return build_op(importer->builder, op, arguments, count);
}

static Node *import_unary(TfliteImporter *importer, const DirectBuiltin *direct) {
    Argument arguments[2] = {OPERAND(builtin_input(importer, 0))};
    if (direct->real)
        arguments[1] = (Argument)KEYWORD(direct->real, value_float(builtin_option(importer, direct->real).real));
    return with_fused_activation(importer, build_rescaled(importer, direct->op, arguments, direct->real ? 2 : 1));
}

// The tolerance is that of TFLite's own test.
static bool is_int16_with_power_of_two_scale(DType dtype) {
    double power = log2f(dtype_scale(dtype, 0));
    return dtype.quant && dtype.storage == SCALAR_INT16 && fabs(power - round(power)) < 1e-3;
}

// With `pot_scale_int16`, an operand is rounded to the result's scale before the sum. A multiplication by one does
// just that, where a cast would round twice.
static Node *shifted_to_result_scale(TfliteImporter *importer, Node *operand) {
    Arena *arena = importer->ctx->arena;
    if (dtype_equal(operand->type->dtype, declared_result(importer)->dtype)) return operand;
    Tensor *one = tensor_new(arena, dtype_quantised(arena, SCALAR_INT16, 0x1p-14, 0), &(Shape){0});
    tensor_set_int(one, 0, 1 << 14);
    Argument factors[] = {OPERAND(operand), OPERAND(build_constant(importer->builder, one))};
    return build_rescaled(importer, "multiply", factors, 2);
}

static Node *import_binary(TfliteImporter *importer, const DirectBuiltin *direct) {
    Builder *builder = importer->builder;
    Node *a = builtin_input(importer, 0), *b = builtin_input(importer, 1);
    DType result = declared_result(importer)->dtype;
    // TFLite compares int16 tensors by their stored values.
    if (result.storage == SCALAR_BOOL && a->type->dtype.storage == SCALAR_INT16)
        b = with_dtype(builder, b, a->type->dtype);
    if (!b) return NULL;
    if (direct->form == FORM_STORED && a->type->dtype.quant)
        return BUILD(builder, direct->op, OPERAND(with_dtype(builder, a, result)),
                     OPERAND(with_dtype(builder, b, result)));
    if (builtin_option(importer, "pot_scale_int16").integer && is_int16_with_power_of_two_scale(a->type->dtype) &&
        is_int16_with_power_of_two_scale(b->type->dtype) && is_int16_with_power_of_two_scale(result)) {
        a = shifted_to_result_scale(importer, a);
        b = shifted_to_result_scale(importer, b);
    }
    Argument operands[] = {OPERAND(a), OPERAND(b)};
    return with_fused_activation(importer, build_rescaled(importer, direct->op, operands, 2));
}

// TFLite lets an axis be given twice, and ignores the axes of a scalar.
static Node *import_reduction(TfliteImporter *importer, const char *op) {
    Builder *builder = importer->builder;
    Node *x = builtin_input(importer, 0);
    int64_t given[2 * MAX_RANK], axes[MAX_RANK];
    int count = builtin_input_ints(importer, 1, given, COUNT_OF(given)), distinct = 0;
    uint32_t reduced = 0;
    if (count < 0) return NULL;
    for (int i = 0; i < count && x->type->rank > 0; i++) {
        if (!check_axis(builder, &given[i], x->type->rank)) return NULL;
        reduced |= 1u << given[i];
    }
    for (int axis = 0; axis < x->type->rank; axis++)
        if (reduced >> axis & 1) axes[distinct++] = axis;
    bool rescales = (str_equal(op, "mean") || str_equal(op, "sum")) && declared_dtype(importer).kind != VALUE_NONE;
    if (distinct == 0) return rescales ? BUILD(builder, "astype", OPERAND(x), POSITIONAL(declared_dtype(importer))) : x;
    Argument arguments[] = {OPERAND(x), KEYWORD("axis", ints_value(builder, axes, distinct)),
                            KEYWORD("keepdims", value_bool(builtin_option(importer, "keep_dims").integer))};
    return rescales ? build_rescaled(importer, op, arguments, 3) : build_op(builder, op, arguments, 3);
}

static Node *import_index(TfliteImporter *importer, const char *op) {
    int64_t axis;
    if (builtin_input_ints(importer, 1, &axis, 1) != 1) return NULL;
    Scalar storage = declared_result(importer)->dtype.storage;
    Value dtype = storage == SCALAR_INT64 ? NONE_VALUE : value_dtype(importer->ctx->arena, PLAIN(storage));
    return BUILD(importer->builder, op, OPERAND(builtin_input(importer, 0)), KEYWORD("axis", value_int(axis)),
                 KEYWORD("out_dtype", dtype));
}

Node *import_direct(TfliteImporter *importer) {
    const DirectBuiltin *direct = direct_for_operator(importer->op);
    if (builtin_input(importer, 0)->type->dtype.quant && !direct->takes_quantised) return NULL;
    switch (direct->form) {
    case FORM_UNARY: return import_unary(importer, direct);
    case FORM_REDUCTION: return import_reduction(importer, direct->op);
    case FORM_INDEX: return import_index(importer, direct->op);
    default: return import_binary(importer, direct);
    }
}
