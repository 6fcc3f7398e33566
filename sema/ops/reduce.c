// Reductions over axes, and running sums and products along one.
#include <math.h>

#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/movement/selection.h"
#include "sema/ops/quantised/kernels.h"
#include "sema/ops/reduce.h"

typedef enum Reduction { SUM, PRODUCT, MEAN, VARIANCE, DEVIATION, LEAST, GREATEST } Reduction;

static Reduction reduction_of(const Call *call) {
    return *(const Reduction *)call->op->variant;
}

uint32_t reduced_axes(const Call *call) {
    return arg_given(call, "axis") ? arg_axis_mask(call, "axis") : UINT32_MAX;
}

const Type *infer_reduced(Infer *in, DType dtype) {
    const Type *x = arg_type(in->call, "x");
    bool keeps = arg_int(in->call, "keepdims"), is_total = !arg_given(in->call, "axis");
    if (x->rank == UNKNOWN_RANK) return infer_ranked(in, dtype, is_total && !keeps ? 0 : UNKNOWN_RANK);
    uint32_t axes = reduced_axes(in->call);
    Lengths lengths = {.are_known = true};
    for (int axis = 0; axis < x->rank; axis++) {
        if (!(axes >> axis & 1)) lengths_append(&lengths, x, axis, axis + 1);
        else if (keeps) lengths_insert(&lengths, lengths.rank, dim_const(1));
    }
    return infer_tensor(in, dtype, &lengths);
}

Rows reduced_rows(Run *run) {
    return rows_along(run->scratch, &run_operand(run, 0)->shape, reduced_axes(run->call));
}

// In normal form `axis` lists every reduced axis, in order.
static const Type *infer_reduction(Infer *in) {
    const Type *x = arg_type(in->call, "x");
    DType dtype = x->dtype;
    int axes[MAX_RANK], count;
    if (!infer_axes(in, "axis", x->rank, axes, &count)) return NULL;
    if (in->call->op->traits & OP_QUANTISED && !infer_rescaled(in, (const char *[]){"x", NULL}, &dtype)) return NULL;
    if (x->rank != UNKNOWN_RANK) {
        uint32_t mask = reduced_axes(in->call);
        int64_t ordered[MAX_RANK];
        count = 0;
        for (int axis = 0; axis < x->rank; axis++)
            if (mask >> axis & 1) ordered[count++] = axis;
        infer_set(in, "axis", value_ints(in->ctx->arena, ordered, count));
    }
    return infer_reduced(in, dtype);
}

Moments moments_of(const double *values, int64_t count) {
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) sum += values[i];
    double mean = sum / (double)count;
    for (int64_t i = 0; i < count; i++) squares += (values[i] - mean) * (values[i] - mean);
    return (Moments){.mean = mean, .variance = squares / (double)count};
}

static double reduce_reals(Reduction kind, const double *row, int64_t length) {
    if (kind == VARIANCE) return moments_of(row, length).variance;
    if (kind == DEVIATION) return sqrt(moments_of(row, length).variance);
    double total = kind == PRODUCT;
    for (int64_t i = 0; i < length; i++) total = kind == PRODUCT ? total * row[i] : total + row[i];
    return kind == MEAN ? total / (double)length : total;
}

static Integer reduce_integers(Reduction kind, const Integer *row, int64_t length) {
    Integer total = kind == PRODUCT;
    for (int64_t i = 0; i < length; i++) total = kind == PRODUCT ? wrapping_multiply(total, row[i]) : total + row[i];
    return kind == MEAN ? total / MAX(length, 1) : total;
}

static bool run_quantised(Run *run, QuantisedReduction kind) {
    quantised_reduce(run, kind, run_operand(run, 0), arg_axis_mask(run->call, "axis"));
    return true;
}

static bool reduce(Run *run, Reduction kind, const Rows *rows) {
    const Tensor *x = selected(run->scratch, &rows->order, run_operand(run, 0));
    if (scalar_is_float(x->dtype.storage) || kind == VARIANCE || kind == DEVIATION) {
        const double *values = tensor_reals(run->scratch, x);
        for (int64_t i = 0; i < rows->count; i++)
            tensor_set(run->out, i, reduce_reals(kind, values + i * rows->length, rows->length));
    } else {
        const Integer *values = tensor_integers(run->scratch, x);
        for (int64_t i = 0; i < rows->count; i++)
            tensor_set_int(run->out, i, (int64_t)reduce_integers(kind, values + i * rows->length, rows->length));
    }
    return true;
}

static bool run_reduction(Run *run) {
    Reduction kind = reduction_of(run->call);
    if (run->out->dtype.quant) return run_quantised(run, kind == MEAN ? QUANTISED_MEAN : QUANTISED_SUM);
    Rows rows = reduced_rows(run);
    return reduce(run, kind, &rows);
}

// ---- Extremes

// The place of the first least or greatest element. A NaN beats both.
static int64_t find_extreme(Reduction kind, const uint64_t *keys, int64_t length, bool is_float) {
    int64_t best = 0;
    for (int64_t i = 0; i < length; i++) {
        if (is_float && keys[i] == NAN_KEY) return i;
        if (kind == LEAST ? keys[i] < keys[best] : keys[i] > keys[best]) best = i;
    }
    return best;
}

static bool extremes(Run *run, bool gives_places) {
    Reduction kind = reduction_of(run->call);
    Rows rows = reduced_rows(run);
    if (rows.count > 0 && rows.length == 0) return run_error(run, "has no elements to choose from");
    if (run->out->dtype.quant) return run_quantised(run, kind == LEAST ? QUANTISED_REDUCE_MIN : QUANTISED_REDUCE_MAX);
    const Tensor *x = selected(run->scratch, &rows.order, run_operand(run, 0));
    const uint64_t *keys = tensor_order_keys(run->scratch, x);
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t best = find_extreme(kind, keys + i * rows.length, rows.length, scalar_is_float(x->dtype.storage));
        if (gives_places) tensor_set_int(run->out, i, best);
        else element_copy(run->out, i, x, i * rows.length + best);
    }
    return true;
}

static bool run_extreme(Run *run) {
    return extremes(run, false);
}

static bool run_arg_extreme(Run *run) {
    return extremes(run, true);
}

static const Type *infer_arg_extreme(Infer *in) {
    int axis;
    if (arg_given(in->call, "axis") && !infer_axis(in, "axis", arg_type(in->call, "x")->rank, &axis)) return NULL;
    DType dtype = infer_dtype_or(in, "out_dtype", PLAIN(SCALAR_INT64));
    if (dtype.quant || (dtype.storage != SCALAR_INT32 && dtype.storage != SCALAR_INT64))
        return infer_fail(in, "out_dtype", "gives int32 or int64");
    return infer_reduced(in, dtype);
}

// ---- Scans

static const Type *infer_scan(Infer *in) {
    const Type *x = arg_type(in->call, "data");
    DType dtype = infer_dtype_or(in, "dtype", x->dtype);
    int axis;
    if (dtype.quant) return infer_fail(in, "dtype", "cannot give a quantised result");
    if (arg_given(in->call, "axis"))
        return infer_axis(in, "axis", x->rank, &axis) ? type_with_dtype(in->ctx, x, dtype) : NULL;
    if (!x->dims) return infer_ranked(in, dtype, 1);
    return type_tensor(in->ctx, dtype, 1, (Dim[]){dim_product(in->ctx, x->dims, x->rank)});
}

static bool run_scan(Run *run) {
    bool multiplies = reduction_of(run->call) == PRODUCT, is_exclusive = arg_int(run->call, "exclusive");
    Rows rows = reduced_rows(run);
    Scalar storage = run->out->dtype.storage;
    Tensor *x = selected(run->scratch, &rows.order, tensor_converted(run->scratch, run_operand(run, 0), storage));
    for (int64_t row = 0, i = 0; row < rows.count; row++) {
        double real = multiplies;
        uint64_t integer = multiplies;
        for (; i < (row + 1) * rows.length; i++) {
            if (scalar_is_float(storage)) {
                double before = real;
                real = multiplies ? real * tensor_get(x, i) : real + tensor_get(x, i);
                tensor_set(x, i, is_exclusive ? before : real);
            } else {
                uint64_t before = integer, element = (uint64_t)tensor_get_int(x, i);
                integer = multiplies ? integer * element : integer + element;
                tensor_set_int(x, i, (int64_t)(is_exclusive ? before : integer));
            }
        }
    }
    selection_write(&rows.order, run->out, x);
    return true;
}

// ---- Sums that undo a broadcast

static const Type *infer_collapse(Infer *in) {
    const Type *x = arg_type(in->call, "data"), *target = arg_type(LENIENT(in->call), "collapse_target");
    const char *param = infer_param(in, 1);
    if (!target) target = infer_shape_arg(in, "shape");
    if (x->rank != UNKNOWN_RANK && target->rank > x->rank)
        return infer_fail(in, param, "cannot raise rank %d to rank %d", x->rank, target->rank);
    for (int i = 1; x->dims && target->dims && i <= target->rank; i++) {
        Dim length = target->dims[target->rank - i];
        if (dim_differs(length, dim_const(1)) && dim_differs(length, x->dims[x->rank - i]))
            return infer_fail(in, param, "cannot collapse shape %s to %s", dims_text(in->ctx, x->dims, x->rank),
                              dims_text(in->ctx, target->dims, target->rank));
    }
    return type_tensor(in->ctx, x->dtype, target->rank, target->dims);
}

static bool run_collapse(Run *run) {
    const Shape *from = &run_operand(run, 0)->shape, *to = &run->out->shape;
    uint32_t axes = 0;
    for (int axis = 0, kept = to->rank - from->rank; axis < from->rank; axis++, kept++)
        if (kept < 0 || to->dims[kept] != from->dims[axis]) axes |= 1u << axis;
    Rows rows = rows_along(run->scratch, from, axes);
    return reduce(run, SUM, &rows);
}

#define OF(kind) VARIANT(Reduction, kind)
#define REDUCED "x: Tensor, axis: ints = None, keepdims: bool = False"
#define RESCALED REDUCED ", *, out_dtype: dtype = None"
#define ARG_REDUCED "x: Tensor, axis: int = None, keepdims: bool = False, *, out_dtype: dtype = None"
#define SCANNED "data: Tensor, axis: int = None, dtype: dtype = None, exclusive: bool = False"

const Op reduce_ops[] = {
    {"sum", RESCALED, "The sum over some axes, or over all.", OP_QUANTISED, infer_reduction, run_reduction, OF(SUM)},
    {"mean", RESCALED, "The mean over some axes, or over all. Integers round towards zero.", OP_QUANTISED,
     infer_reduction, run_reduction, OF(MEAN)},
    {"prod", REDUCED, "The product over some axes, or over all.", 0, infer_reduction, run_reduction, OF(PRODUCT)},
    {"variance", REDUCED, "The mean squared distance from the mean.", 0, infer_reduction, run_reduction, OF(VARIANCE)},
    {"std", REDUCED, "The square root of the variance.", 0, infer_reduction, run_reduction, OF(DEVIATION)},
    {"min", RESCALED, "The least element over some axes, or over all.", OP_QUANTISED, infer_reduction, run_extreme,
     OF(LEAST)},
    {"max", RESCALED, "The greatest element over some axes, or over all.", OP_QUANTISED, infer_reduction, run_extreme,
     OF(GREATEST)},
    {"argmin", ARG_REDUCED, "The index of the first least element, along an axis or in the flattened tensor.",
     OP_QUANTISED, infer_arg_extreme, run_arg_extreme, OF(LEAST)},
    {"argmax", ARG_REDUCED, "The index of the first greatest element, along an axis or in the flattened tensor.",
     OP_QUANTISED, infer_arg_extreme, run_arg_extreme, OF(GREATEST)},
    {"cumsum", SCANNED, "Running sums along an axis, or over the flattened tensor.", 0, infer_scan, run_scan, OF(SUM)},
    {"cumprod", SCANNED, "Running products along an axis, or over the flattened tensor.", 0, infer_scan, run_scan,
     OF(PRODUCT)},
    {"collapse_sum_to", "data: Tensor, shape: shape", "Sums over the axes along which `shape` would be broadcast.", 0,
     infer_collapse, run_collapse},
    {"collapse_sum_like", "data: Tensor, collapse_target: Tensor", "`R.collapse_sum_to` the shape of another tensor.",
     0, infer_collapse, run_collapse},
    {0},
};
