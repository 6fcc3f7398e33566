// Reductions, scans and searches along axes.
#include <math.h>

#include "formats/onnx/importer.h"

typedef struct OnnxReduction {
    uint32_t axes;
    bool keeps_axes;
} OnnxReduction;

static bool read_reduction(OnnxStep *step, OnnxReduction *reduction) {
    int rank = step_input(step, 0)->type->rank;
    OnnxInts axes;
    if (!known_ints(step, 1, "axes", &axes) || !check_axes(step, &axes, rank, &reduction->axes)) return false;
    bool none_means_none = attribute_int(step, "noop_with_empty_axes", 0);
    if (axes.count == 0 && !none_means_none) reduction->axes = axes_from(0, rank);
    reduction->keeps_axes = attribute_int(step, "keepdims", 1);
    return true;
}

// The greatest of no elements is the least value of the type, and the least is the greatest.
static Node *extreme_of_nothing(Builder *builder, bool is_max, Node *x, const OnnxReduction *reduction) {
    Shape shape = {0};
    for (int axis = 0; axis < x->type->rank; axis++)
        if (!(reduction->axes >> axis & 1)) shape.dims[shape.rank++] = node_length(x, axis);
        else if (reduction->keeps_axes) shape.dims[shape.rank++] = 1;
    Scalar storage = x->type->dtype.storage;
    if (scalar_is_float(storage)) return filled(builder, &shape, storage, is_max ? -INFINITY : INFINITY);
    return filled(builder, &shape, storage, (double)(is_max ? scalar_min(storage) : scalar_max(storage)));
}

static Node *reduce(Builder *builder, const char *op, Node *x, const OnnxReduction *reduction) {
    if (x && type_bytes(x->type) == 0 && (str_equal(op, "max") || str_equal(op, "min")))
        return extreme_of_nothing(builder, str_equal(op, "max"), x, reduction);
    return reduced(builder, op, x, reduction->axes, reduction->keeps_axes);
}

static Node *import_reduce(OnnxStep *step) {
    OnnxReduction reduction;
    return read_reduction(step, &reduction) ? reduce(step->builder, step->row->op, step_input(step, 0), &reduction)
                                            : NULL;
}

// Sums the row's `op` of each element, or the elements themselves.
static Node *import_sum_of(OnnxStep *step) {
    OnnxReduction reduction;
    if (!read_reduction(step, &reduction)) return NULL;
    Node *x = step_input(step, 0);
    return reduce(step->builder, "sum", step->row->op ? unary_call(step->builder, step->row->op, x) : x, &reduction);
}

static Node *import_l2(OnnxStep *step) {
    return unary_call(step->builder, "sqrt", import_sum_of(step));
}

static Node *import_log_sum(OnnxStep *step) {
    return unary_call(step->builder, "log", import_sum_of(step));
}

// The greatest element is taken out before the exponential, so that it cannot overflow, and put back afterwards. A sum
// of very many could still overflow float16.
static Node *import_log_sum_exp(OnnxStep *step) {
    Builder *builder = step->builder;
    OnnxReduction reduction;
    if (!read_reduction(step, &reduction)) return NULL;
    DType dtype = step_input(step, 0)->type->dtype;
    Node *x = converted(builder, step_input(step, 0), dtype.storage == SCALAR_FLOAT64 ? dtype : PLAIN(SCALAR_FLOAT32));
    OnnxReduction keeping = {.axes = reduction.axes, .keeps_axes = true};
    Node *greatest = reduce(builder, "max", x, &keeping);
    Node *offset = BUILD(builder, "where", OPERAND(unary_call(builder, "isfinite", greatest)), OPERAND(greatest),
                         OPERAND(number_like(builder, x, 0)));
    Node *sum =
        reduce(builder, "sum", unary_call(builder, "exp", binary_call(builder, "subtract", x, offset)), &keeping);
    Node *result = converted(builder, binary_call(builder, "add", unary_call(builder, "log", sum), offset), dtype);
    return without_axes(builder, result, reduction.keeps_axes ? 0 : reduction.axes);
}

static Node *import_global_pool(OnnxStep *step) {
    Node *x = step_input(step, 0);
    if (x->type->rank < 3) return import_error(step->builder, "its input has no axis beside batch and channels");
    return reduced(step->builder, step->row->op, x, axes_from(2, x->type->rank), true);
}

static Node *import_arg_extreme(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    int64_t axis;
    if (!attribute_axis(step, 0, x->type->rank, &axis)) return NULL;
    bool wants_last = attribute_int(step, "select_last_index", 0);
    Node *index =
        BUILD(builder, step->row->op, OPERAND(wants_last ? flipped(builder, x, axis) : x),
              KEYWORD("axis", value_int(axis)), KEYWORD("keepdims", value_bool(attribute_int(step, "keepdims", 1))));
    if (!wants_last) return index;
    return binary_call(builder, "subtract", number_like(builder, index, (double)node_length(x, (int)axis) - 1), index);
}

static Node *import_scan(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    int64_t axis = 0;
    if (!known_int(step, 1, "axis", &axis) || !check_axis(builder, &axis, x->type->rank)) return NULL;
    bool runs_backwards = attribute_int(step, "reverse", 0);
    Node *scan =
        BUILD(builder, step->row->op, OPERAND(runs_backwards ? flipped(builder, x, axis) : x),
              KEYWORD("axis", value_int(axis)), KEYWORD("exclusive", value_bool(attribute_int(step, "exclusive", 0))));
    return runs_backwards ? flipped(builder, scan, axis) : scan;
}

static Node *import_top_k(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    int64_t axis, count = 0;
    ignore_attribute(step, "sorted"); // any order will do if it is not set
    if (!attribute_axis(step, -1, x->type->rank, &axis) || !known_int(step, 1, "k", &count)) return NULL;
    if (count < 1 || count > node_length(x, (int)axis))
        return import_error(builder, "it cannot take %lld of %lld elements", (long long)count,
                            (long long)node_length(x, (int)axis));
    Node *top = BUILD(builder, "topk", OPERAND(x), KEYWORD("k", value_int(count)), KEYWORD("axis", value_int(axis)),
                      KEYWORD("largest", value_bool(attribute_int(step, "largest", 1))),
                      KEYWORD("dtype", value_dtype(step->ctx->arena, PLAIN(SCALAR_INT64))));
    named(step->ctx, top, step->name);
    return set_output(step, 1, build_field(builder, top, 1)) ? build_field(builder, top, 0) : NULL;
}

// Before opset 13 it works on `axis` and all those after it together.
static Node *import_softmax(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    Shape shape = node_shape(x), merged = shape;
    int64_t axis;
    if (!attribute_axis(step, step->opset < 13 ? 1 : -1, shape.rank, &axis)) return NULL;
    if (step->opset < 13 && shape_product(&shape, (int)axis + 1, shape.rank) > 1) {
        merged.dims[axis] = shape_product(&shape, (int)axis, shape.rank);
        merged.rank = (int)axis + 1;
    }
    Node *shares =
        BUILD(builder, step->row->op, OPERAND(with_shape(builder, x, &merged)), KEYWORD("axis", value_int(axis)));
    return with_shape(builder, shares, &shape);
}

const OnnxOperator onnx_reductions[] = {
    {.name = "ArgMax", .build = import_arg_extreme, .inputs = 1, .op = "argmax", .stem = "argmax"},
    {.name = "ArgMin", .build = import_arg_extreme, .inputs = 1, .op = "argmin", .stem = "argmin"},
    {.name = "CumProd", .build = import_scan, .inputs = 2, .op = "cumprod"},
    {.name = "CumSum", .build = import_scan, .inputs = 2, .op = "cumsum"},
    {.name = "GlobalAveragePool", .build = import_global_pool, .inputs = 1, .op = "mean", .stem = "pool"},
    {.name = "GlobalMaxPool", .build = import_global_pool, .inputs = 1, .op = "max", .stem = "pool"},
    {.name = "LogSoftmax", .build = import_softmax, .inputs = 1, .op = "nn.log_softmax"},
    {.name = "ReduceL1", .build = import_sum_of, .inputs = 1, .op = "abs"},
    {.name = "ReduceL2", .build = import_l2, .inputs = 1, .op = "square"},
    {.name = "ReduceLogSum", .build = import_log_sum, .inputs = 1},
    {.name = "ReduceLogSumExp", .build = import_log_sum_exp, .inputs = 1},
    {.name = "ReduceMax", .build = import_reduce, .inputs = 1, .op = "max", .stem = "max"},
    {.name = "ReduceMean", .build = import_reduce, .inputs = 1, .op = "mean", .stem = "mean"},
    {.name = "ReduceMin", .build = import_reduce, .inputs = 1, .op = "min", .stem = "min"},
    {.name = "ReduceProd", .build = import_reduce, .inputs = 1, .op = "prod"},
    {.name = "ReduceSum", .build = import_reduce, .inputs = 1, .op = "sum", .stem = "sum"},
    {.name = "ReduceSumSquare", .build = import_sum_of, .inputs = 1, .op = "square"},
    {.name = "Softmax", .build = import_softmax, .inputs = 1, .op = "nn.softmax"},
    {.name = "TopK", .build = import_top_k, .inputs = 1},
    {0},
};
