// Operators that pick or replace elements by their places.
#include <math.h>

#include "formats/onnx/importer.h"

// ONNX brings both bounds within the axis. A slice that runs backwards to the very start ends at -1 then, which Python
// would count from the end.
static void add_bounds(SlicedAxes *slice, const Node *x, int axis, int64_t begin, int64_t end, int64_t stride) {
    int64_t length = node_length(x, axis);
    if (begin < 0) begin += length;
    if (end < 0) end += length;
    if (stride > 0) slice_axis(slice, x, axis, clamp(begin, 0, length), clamp(end, 0, length), stride);
    else slice_axis(slice, x, axis, clamp(begin, 0, length - 1), end < 0 ? -length - 1 : MIN(end, length - 1), stride);
}

static Node *import_slice(OnnxStep *step) {
    Node *x = step_input(step, 0);
    OnnxInts begin, end, axes, strides;
    uint32_t chosen;
    if (!known_ints(step, 1, "starts", &begin) || !known_ints(step, 2, "ends", &end) ||
        !known_ints(step, 3, "axes", &axes) || !known_ints(step, 4, "steps", &strides) ||
        !check_axes(step, &axes, x->type->rank, &chosen))
        return NULL;
    int count = begin.count;
    if (count > x->type->rank || end.count != count || (axes.is_given && axes.count != count) ||
        (strides.is_given && strides.count != count))
        return import_error(step->builder, "its starts, ends, axes and steps do not agree in number");
    SlicedAxes slice = {0};
    for (int i = 0; i < count; i++) {
        int64_t stride = strides.is_given ? strides.items[i] : 1;
        if (stride == 0) return import_error(step->builder, "it has a step of 0");
        add_bounds(&slice, x, axes.is_given ? (int)axes.items[i] : i, begin.items[i], end.items[i], stride);
    }
    return sliced(step->builder, x, &slice);
}

// Whether constant indices are in range, and rise in equal steps.
static bool is_progression(const Tensor *indices, int64_t length, int64_t *first, int64_t *stride) {
    int64_t count = tensor_count(indices);
    *first = 0;
    *stride = 1;
    for (int64_t i = 0; i < count; i++) {
        int64_t index = tensor_get_int(indices, i);
        if (index < -length || index >= length) return false;
        index = floor_mod(index, length);
        if (i == 0) *first = index;
        if (i == 1) *stride = index - *first;
        if (*stride < 1 || index != *first + i * *stride) return false;
    }
    return count > 0;
}

// PyTorch writes `x[:, 0]` as a Gather. As a slice it is a view, which costs nothing.
static Node *import_gather(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0), *indices = step_input(step, 1);
    int64_t axis, first, stride;
    if (!attribute_axis(step, 0, x->type->rank, &axis)) return NULL;
    const Tensor *known = scalar_is_int(indices->type->dtype.storage) ? node_constant(indices) : NULL;
    if (!known || known->shape.rank > 1 || !is_progression(known, node_length(x, (int)axis), &first, &stride))
        return BUILD(builder, "take", OPERAND(x), OPERAND(indices), KEYWORD("axis", value_int(axis)));
    SlicedAxes slice = {0};
    slice_axis(&slice, x, (int)axis, first, first + (tensor_count(known) - 1) * stride + 1, stride);
    return without_axes(builder, sliced(builder, x, &slice), known->shape.rank == 0 ? 1u << axis : 0);
}

static Node *import_gather_elements(OnnxStep *step) {
    return BUILD(step->builder, "gather_elements", OPERAND(step_input(step, 0)), OPERAND(step_input(step, 1)),
                 KEYWORD("axis", value_int(attribute_int(step, "axis", 0))));
}

static Node *import_gather_nd(OnnxStep *step) {
    return BUILD(step->builder, "gather_nd", OPERAND(step_input(step, 0)), OPERAND(step_input(step, 1)),
                 KEYWORD("batch_dims", value_int(attribute_int(step, "batch_dims", 0))));
}

// The reduction "mean" is refused: that of the language takes the updates one at a time.
static Node *import_scatter(OnnxStep *step) {
    static const char *const reductions[] = {"none", "add", "mul", "min", "max", NULL};
    int reduction = attribute_choice(step, "reduction", reductions);
    if (reduction < 0) return NULL;
    bool has_axis = str_equal(step->row->op, "scatter_elements");
    Argument arguments[] = {OPERAND(step_input(step, 0)), OPERAND(step_input(step, 1)), OPERAND(step_input(step, 2)),
                            KEYWORD("reduction", TEXT(step->builder, reduction ? reductions[reduction] : "update")),
                            KEYWORD("axis", value_int(has_axis ? attribute_int(step, "axis", 0) : 0))};
    return build_op(step->builder, step->row->op, arguments, has_axis ? 5 : 4);
}

static Node *import_trilu(OnnxStep *step) {
    int64_t diagonal = 0;
    if (!known_int(step, 1, "k", &diagonal)) return NULL;
    return BUILD(step->builder, attribute_int(step, "upper", 1) ? "triu" : "tril", OPERAND(step_input(step, 0)),
                 KEYWORD("k", value_int(diagonal)));
}

// A negative index counts from the end, so each class answers to two numbers. Comparisons are used, and not
// `R.one_hot`, since both an NPU and TFLite have them.
static Node *import_one_hot(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *indices = step_input(step, 0), *values = step_input(step, 2);
    const Tensor *given = required_tensor(step, 1, "depth");
    int64_t axis;
    if (!given || !attribute_axis(step, -1, indices->type->rank + 1, &axis)) return NULL;
    double depth = tensor_count(given) == 1 ? trunc(tensor_get(given, 0)) : 0;
    if (!(depth >= 1 && depth <= INT32_MAX)) return import_error(builder, "its `depth` is not one positive number");
    if (values->type->rank != 1 || node_length(values, 0) != 2)
        return import_error(builder, "its `values` are not two numbers");
    if (indices->type->dtype.storage != SCALAR_INT32) indices = converted(builder, indices, PLAIN(SCALAR_INT64));
    if (!(indices = with_new_axis(builder, indices, axis))) return NULL;
    Node *classes = BUILD(builder, "arange", POSITIONAL(value_int((int64_t)depth)),
                          KEYWORD("dtype", value_dtype(step->ctx->arena, indices->type->dtype)));
    classes = laid_along(builder, classes, (int)axis, indices->type->rank);
    Node *is_hot = binary_call(builder, "logical_or", binary_call(builder, "equal", indices, classes),
                               binary_call(builder, "equal", indices, plus_number(builder, classes, -depth)));
    return BUILD(builder, "where", OPERAND(is_hot), OPERAND(sliced_along(builder, values, 0, 1, 2)),
                 OPERAND(sliced_along(builder, values, 0, 0, 1)));
}

const OnnxOperator onnx_indexing[] = {
    {.name = "Gather", .build = import_gather, .inputs = 2, .operands = TAKES_STORED},
    {.name = "GatherElements", .build = import_gather_elements, .inputs = 2, .operands = TAKES_STORED},
    {.name = "GatherND", .build = import_gather_nd, .inputs = 2, .operands = TAKES_STORED},
    {.name = "OneHot", .build = import_one_hot, .inputs = 3},
    {.name = "Scatter", .build = import_scatter, .inputs = 3, .op = "scatter_elements"},
    {.name = "ScatterElements", .build = import_scatter, .inputs = 3, .op = "scatter_elements"},
    {.name = "ScatterND", .build = import_scatter, .inputs = 3, .op = "scatter_nd"},
    {.name = "Slice", .build = import_slice, .inputs = 1, .operands = TAKES_STORED},
    {.name = "Trilu", .build = import_trilu, .inputs = 1},
    {0},
};
