// Operators on single elements, and reductions.
#include <math.h>

#include "formats/tflite/builtins.h"
#include "formats/tflite/import/importer.h"

// Passes `out_dtype` only if there is one, as not every operator has the parameter.
static Node *build_rescaled(Importer *importer, const char *op, Node *a, Node *b) {
    Argument arguments[3] = {OPERAND(a)};
    int count = 1;
    if (b) arguments[count++] = (Argument)OPERAND(b);
    Value dtype = declared_dtype(importer);
    if (dtype.kind != VALUE_NONE) arguments[count++] = (Argument)KEYWORD("out_dtype", dtype);
    return build_op(&importer->builder, op, arguments, count);
}

static bool is_power_of_two(DType dtype) {
    double power = log2f(dtype_scale(dtype, 0));
    return dtype.quant && dtype.storage == SCALAR_INT16 && fabs(power - round(power)) < 1e-3;
}

// With `pot_scale_int16`, an operand is rounded to the result's scale before the sum. A multiplication by one does
// just that, where a cast would round twice.
static Node *shifted(Importer *importer, Node *operand) {
    Arena *arena = importer->ctx->arena;
    if (dtype_equal(operand->type->dtype, declared(importer)->dtype)) return operand;
    Tensor *one = tensor_new(arena, dtype_quantised(arena, SCALAR_INT16, 0x1p-14, 0), &(Shape){0});
    tensor_set_int(one, 0, 1 << 14);
    return build_rescaled(importer, "multiply", operand, build_constant(&importer->builder, one));
}

static Node *import_reduction(Importer *importer, const char *op) {
    Node *x = input(importer, 0);
    int64_t given[2 * MAX_RANK], axes[MAX_RANK];
    int count = input_ints(importer, 1, given, COUNT_OF(given)), distinct = 0;
    uint32_t reduced = 0;
    if (count < 0) return NULL;
    for (int i = 0; i < count && x->type->rank > 0; i++) {
        if (!check_axis(importer, &given[i], x->type->rank)) return NULL;
        reduced |= 1u << given[i];
    }
    for (int axis = 0; axis < x->type->rank; axis++)
        if (reduced >> axis & 1) axes[distinct++] = axis;
    bool rescales = (str_equal(op, "mean") || str_equal(op, "sum")) && declared_dtype(importer).kind != VALUE_NONE;
    if (distinct == 0)
        return rescales ? BUILD(&importer->builder, "astype", OPERAND(x), {.value = declared_dtype(importer)}) : x;
    Argument arguments[] = {OPERAND(x), KEYWORD("axis", value_ints(importer->ctx->arena, axes, distinct)),
                            KEYWORD("keepdims", value_bool(option(importer, "keep_dims").integer)),
                            KEYWORD("out_dtype", declared_dtype(importer))};
    return build_op(&importer->builder, op, arguments, rescales ? 4 : 3);
}

Node *import_direct(Importer *importer) {
    const DirectBuiltin *direct = direct_for_builtin(importer->op->name);
    Node *a = input(importer, 0), *b = direct->form == FORM_UNARY ? NULL : input(importer, 1);
    DType result = declared(importer)->dtype;
    if (a->type->dtype.quant && !direct->takes_quantised) return NULL;
    if (direct->form == FORM_REDUCTION) return import_reduction(importer, direct->op);
    // TFLite compares int16 tensors by their stored values.
    if (b && result.storage == SCALAR_BOOL && a->type->dtype.storage == SCALAR_INT16)
        b = with_dtype(importer, b, a->type->dtype);
    if (direct->form == FORM_STORED && a->type->dtype.quant)
        return BUILD(&importer->builder, direct->op, OPERAND(with_dtype(importer, a, result)),
                     OPERAND(with_dtype(importer, b, result)));
    if (b && option(importer, "pot_scale_int16").integer && is_power_of_two(a->type->dtype) &&
        is_power_of_two(b->type->dtype) && is_power_of_two(result)) {
        a = shifted(importer, a), b = shifted(importer, b);
        if (!a || !b) return NULL;
    }
    return activated(importer, build_rescaled(importer, direct->op, a, b));
}

static Node *import_add_n(Importer *importer) {
    Node *sum = input(importer, 0);
    if (sum->type->dtype.quant) return NULL;
    for (int i = 1; i < importer->op->inputs.count; i++)
        sum = BUILD(&importer->builder, "add", OPERAND(sum), OPERAND(input(importer, i)));
    return sum;
}

static Node *import_gelu(Importer *importer) {
    return build_rescaled(importer, option(importer, "approximate").integer ? "nn.gelu_tanh" : "nn.gelu",
                          input(importer, 0), NULL);
}

static Node *import_leaky_relu(Importer *importer) {
    return BUILD(&importer->builder, "nn.leakyrelu", OPERAND(input(importer, 0)),
                 KEYWORD("alpha", value_float(option(importer, "alpha").real)),
                 KEYWORD("out_dtype", declared_dtype(importer)));
}

static Node *import_prelu(Importer *importer) {
    Node *x = input(importer, 0), *alpha = input(importer, 1);
    Shape slopes = type_to_shape(alpha->type);
    int last = x->type->rank - 1;
    if (last < 0 || dtype_per_channel(alpha->type->dtype)) return NULL;
    int64_t channels = x->type->dims[last].value;
    if (slopes.rank > 0 && slopes.dims[slopes.rank - 1] == channels && shape_count(&slopes) == channels)
        slopes = (Shape){1, {channels}};
    else if (slopes.rank == 1) slopes = (Shape){last > 0 ? 2 : 0, {1, slopes.dims[0]}};
    return BUILD(&importer->builder, "nn.prelu", OPERAND(x), OPERAND(with_shape(importer, alpha, &slopes)),
                 KEYWORD("axis", value_int(last)), KEYWORD("out_dtype", declared_dtype(importer)));
}

static Node *converted(Importer *importer, Node *node, DType dtype) {
    if (!node || dtype_equal(node->type->dtype, dtype)) return node;
    return BUILD(&importer->builder, "astype", OPERAND(node), {.value = value_dtype(importer->ctx->arena, dtype)});
}

static Node *import_quantize(Importer *importer) {
    return converted(importer, tensor_value(importer, importer->op->inputs.items[0]), declared(importer)->dtype);
}

// A CAST converts stored values.
static Node *import_cast(Importer *importer) {
    Node *x = input(importer, 0);
    return converted(importer, with_dtype(importer, x, PLAIN(x->type->dtype.storage)),
                     PLAIN(declared(importer)->dtype.storage));
}

static Node *import_arg_extreme(Importer *importer) {
    int64_t axis;
    if (input_ints(importer, 1, &axis, 1) != 1) return NULL;
    Scalar storage = declared(importer)->dtype.storage;
    return BUILD(
        &importer->builder, str_equal(importer->op->name, "ARG_MAX") ? "argmax" : "argmin", OPERAND(input(importer, 0)),
        KEYWORD("axis", value_int(axis)),
        KEYWORD("out_dtype", storage == SCALAR_INT64 ? NONE_VALUE : value_dtype(importer->ctx->arena, PLAIN(storage))));
}

static Node *import_select(Importer *importer) {
    Node *condition = input(importer, 0), *a = input(importer, 1), *b = input(importer, 2);
    Shape rows = type_to_shape(condition->type);
    // The older SELECT takes a vector of conditions for the first axis.
    while (str_equal(importer->op->name, "SELECT") && rows.rank > 0 && rows.rank < a->type->rank)
        rows.dims[rows.rank++] = 1;
    return BUILD(&importer->builder, "where", OPERAND(with_shape(importer, condition, &rows)), OPERAND(a),
                 OPERAND(with_dtype(importer, b, a->type->dtype)));
}

static Node *import_cumsum(Importer *importer) {
    Node *x = input(importer, 0);
    int64_t axis;
    if (x->type->dtype.quant || option(importer, "reverse").integer || input_ints(importer, 1, &axis, 1) != 1)
        return NULL;
    return BUILD(&importer->builder, "cumsum", OPERAND(x), KEYWORD("axis", value_int(axis)),
                 KEYWORD("exclusive", value_bool(option(importer, "exclusive").integer)));
}

static Node *import_top_k(Importer *importer) {
    int64_t k;
    if (input_ints(importer, 1, &k, 1) != 1 || k < 1 || importer->op->outputs.count != 2) return NULL;
    DType places = importer->graph->tensors.items[importer->op->outputs.items[1]].value.dtype;
    Node *top = BUILD(&importer->builder, "topk", OPERAND(input(importer, 0)), KEYWORD("k", value_int(k)),
                      KEYWORD("dtype", value_dtype(importer->ctx->arena, PLAIN(places.storage))));
    if (top) top->name = intern(importer->ctx, "top");
    return top;
}

const ImportRow elementwise_imports[] = {
    {"ADD_N", "add", 1, import_add_n},
    {"ARG_MAX", "argmax", 2, import_arg_extreme},
    {"ARG_MIN", "argmin", 2, import_arg_extreme},
    {"CAST", "cast", 1, import_cast},
    {"CUMSUM", "cumsum", 2, import_cumsum},
    {"DEQUANTIZE", "real", 1, import_quantize},
    {"GELU", "gelu", 1, import_gelu},
    {"LEAKY_RELU", "leaky", 1, import_leaky_relu},
    {"PRELU", "prelu", 2, import_prelu},
    {"QUANTIZE", "q", 1, import_quantize},
    {"SELECT", "select", 3, import_select},
    {"SELECT_V2", "select", 3, import_select},
    {"TOPK_V2", "best", 2, import_top_k},
    {0},
};
