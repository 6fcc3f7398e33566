// Operators that make a tensor from a shape and a few numbers.
#include <math.h>

#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/movement/selection.h"

// The result has the shape of `like`, a tensor or shape type, and the type `dtype` if that is given.
static const Type *infer_created(Infer *in, const Type *like, DType fallback) {
    DType dtype = infer_dtype_or(in, "dtype", fallback);
    int axis = dtype_channel_axis(dtype);
    if (axis != PER_TENSOR && (!like->dims || axis >= like->rank || !dim_is(like->dims[axis], dtype.quant->count)))
        return infer_fail(in, "dtype", "has %d scales, so axis %d must have that length", dtype.quant->count, axis);
    return type_tensor(in->ctx, dtype, like->rank, like->dims);
}

static const Type *infer_filled(Infer *in) {
    if (!arg_given(in->call, "dtype")) return infer_fail(in, "dtype", "needs a `dtype`");
    return infer_created(in, infer_shape_arg(in, "shape"), (DType){0});
}

static const Type *infer_filled_like(Infer *in) {
    const Type *x = arg_type(in->call, "x");
    return infer_created(in, x, x->dtype);
}

// Gives the element type of the fill: a tensor's own, or for a number the one that `R.const` would choose.
static bool infer_fill(Infer *in, DType *dtype) {
    const Type *fill = arg_type(in->call, "fill_value");
    *dtype = fill->dtype;
    if (fill->kind == TYPE_TENSOR) return infer_rank(in, "fill_value", 0);
    if (fill->kind != TYPE_PRIM)
        return infer_fail(in, "fill_value", "needs a number or a tensor of rank 0, not %s", type_text(in->ctx, fill));
    if (dtype->storage != SCALAR_BOOL) *dtype = PLAIN(scalar_is_float(dtype->storage) ? SCALAR_FLOAT32 : SCALAR_INT32);
    return true;
}

static const Type *infer_full(Infer *in) {
    DType dtype;
    return infer_fill(in, &dtype) ? infer_created(in, infer_shape_arg(in, "shape"), dtype) : NULL;
}

static const Type *infer_full_like(Infer *in) {
    DType dtype;
    return infer_fill(in, &dtype) ? infer_filled_like(in) : NULL;
}

static bool run_zeros(Run *run) {
    if (run->out->dtype.quant) tensor_fill(run->out, value_int(0));
    return true;
}

static bool run_ones(Run *run) {
    tensor_fill(run->out, value_int(1));
    return true;
}

static bool run_full(Run *run) {
    const Tensor *fill = arg_tensor(run->call, "fill_value");
    Tensor *out = run->out;
    if (!fill || (!dtype_equal(fill->dtype, out->dtype) && (fill->dtype.quant || out->dtype.quant))) {
        tensor_fill(out, fill ? value_float(tensor_real(fill, 0)) : arg(run->call, "fill_value"));
        return true;
    }
    fill = tensor_converted(run->scratch, fill, out->dtype.storage);
    for (int64_t i = tensor_count(out); i-- > 0;) element_copy(out, i, fill, 0);
    return true;
}

// ---- Ranges and windows

static bool has_float_bound(const Call *call) {
    for (int position = 0; position < 3; position++) {
        Value bound = call->args[position];
        if (bound.kind == VALUE_FLOAT) return true;
        if (bound.kind == VALUE_NODE && scalar_is_float(bound.node->type->dtype.storage)) return true;
    }
    return false;
}

static const Type *infer_arange(Infer *in) {
    Context *ctx = in->ctx;
    if (!arg_given(in->call, "end")) {
        infer_set(in, "end", arg(in->call, "start"));
        infer_set(in, "start", value_int(0));
    }
    if (!infer_number(in, "start") || !infer_number(in, "end") || !infer_number(in, "step")) return NULL;
    Value start = arg(in->call, "start"), end = arg(in->call, "end"), step = arg(in->call, "step");
    bool is_real = has_float_bound(in->call);
    DType dtype = infer_dtype_or(in, "dtype", PLAIN(is_real ? SCALAR_FLOAT32 : SCALAR_INT64));
    if (dtype.quant) return infer_fail(in, "dtype", "cannot give a quantised result");
    infer_set(in, "dtype", value_dtype(ctx->arena, dtype));
    if (value_is_number(step) && value_to_double(step) == 0) return infer_fail(in, "step", "cannot take a step of 0");
    Dim count;
    if (is_real && value_is_number(start) && value_is_number(end) && value_is_number(step)) {
        double steps = ceil((value_to_double(end) - value_to_double(start)) / value_to_double(step));
        if (!(steps < 0x1p62)) return infer_fail(in, NULL, "would never reach its end");
        count = dim_const((int64_t)fmax(steps, 0));
    } else if (is_real || start.kind == VALUE_NODE || end.kind == VALUE_NODE || step.kind == VALUE_NODE) {
        return infer_ranked(in, dtype, 1);
    } else {
        Dim stride = value_to_dim(step), distance = dim_sub(ctx, value_to_dim(end), value_to_dim(start));
        Dim last = dim_const(dim_is_static(stride) && stride.value < 0 ? 1 : -1);
        count = dim_add(ctx, dim_floordiv(ctx, dim_add(ctx, distance, last), stride), dim_const(1));
        if (dim_is_static(count)) count.value = MAX(count.value, 0);
    }
    return type_tensor(ctx, dtype, 1, &count);
}

static bool run_arange(Run *run) {
    Value start = arg(run->call, "start"), step = arg(run->call, "step");
    bool is_real = has_float_bound(run->call);
    for (int64_t i = tensor_count(run->out); i-- > 0;) {
        if (is_real) tensor_set(run->out, i, value_to_double(start) + (double)i * value_to_double(step));
        else tensor_set_int(run->out, i, (int64_t)(start.integer + (Integer)i * step.integer));
    }
    return true;
}

static bool infer_length(Infer *in, const char *param, int64_t least, Dim *length) {
    *length = value_to_dim(arg(in->call, param));
    if (!dim_is_static(*length) || length->value >= least) return true;
    return infer_fail(in, param, "needs `%s` to be at least %d, not %s", param, (int)least, dim_text(in->ctx, *length));
}

static const Type *infer_hamming_window(Infer *in) {
    DType dtype = arg_dtype(in->call, "dtype");
    Dim length;
    if (!scalar_is_float(dtype.storage)) return infer_fail(in, "dtype", "needs a float type");
    return infer_length(in, "window_size", 1, &length) ? type_tensor(in->ctx, dtype, 1, &length) : NULL;
}

static bool run_hamming_window(Run *run) {
    int64_t length = tensor_count(run->out), period = length - !arg_int(run->call, "periodic");
    double alpha = arg_float(run->call, "alpha"), beta = arg_float(run->call, "beta");
    for (int64_t i = 0; i < length; i++)
        tensor_set(run->out, i, length == 1 ? 1 : alpha - beta * cos(2 * M_PI * (double)i / (double)period));
    return true;
}

// ---- Diagonals and triangles

static const Type *infer_eye(Infer *in) {
    Dim dims[2];
    if (!arg_given(in->call, "m")) infer_set(in, "m", arg(in->call, "n"));
    if (!infer_length(in, "n", 0, &dims[0]) || !infer_length(in, "m", 0, &dims[1])) return NULL;
    return infer_created(in, type_shape(in->ctx, 2, dims), PLAIN(SCALAR_FLOAT32));
}

static const Type *infer_eye_like(Infer *in) {
    return infer_rank(in, "x", 2) ? infer_filled_like(in) : NULL;
}

// How far above the main diagonal of its matrix an element lies.
static int64_t diagonal_of(const Shape *shape, int64_t index) {
    int64_t columns = shape->dims[shape->rank - 1];
    return index % columns - index / columns % shape->dims[shape->rank - 2];
}

static bool run_eye(Run *run) {
    int64_t k = arg_int(run->call, "k");
    for (int64_t i = tensor_count(run->out); i-- > 0;)
        element_set(run->out, i, value_int(diagonal_of(&run->out->shape, i) == k));
    return true;
}

static const Type *infer_triangle(Infer *in) {
    return infer_rank_at_least(in, "x", 2) ? arg_type(in->call, "x") : NULL;
}

static bool run_triangle(Run *run) {
    const Tensor *x = run_operand(run, 0);
    bool is_upper = *(const bool *)run->call->op->variant;
    int64_t k = arg_int(run->call, "k");
    for (int64_t i = tensor_count(x); i-- > 0;) {
        int64_t diagonal = diagonal_of(&x->shape, i);
        if (is_upper ? diagonal >= k : diagonal <= k) element_copy(run->out, i, x, i);
    }
    return true;
}

// ---- Grids

static const char *const indexings[] = {"ij", "xy", NULL};

// The axis along which vector `index` lies. Cartesian indexing swaps the first two.
static int grid_axis(const Call *call, int index, int count) {
    return index < 2 && count > 1 && arg_is(call, "indexing", "xy") ? 1 - index : index;
}

static const Type *infer_meshgrid(Infer *in) {
    OperandTypes vectors;
    DType dtype;
    if (!infer_tensors(in, "tensors", &vectors) || !infer_result_rank(in, vectors.count) ||
        !infer_common_dtype(in, "tensors", vectors, &dtype) || infer_choice(in, "indexing", indexings) < 0)
        return NULL;
    Lengths lengths = {.rank = vectors.count, .are_known = true};
    for (int i = 0; i < vectors.count; i++) {
        const Type *vector = vectors.items[i];
        if (vector->rank != 1 && vector->rank != UNKNOWN_RANK)
            return infer_fail(in, "tensors", "needs vectors, but item %d has rank %d", i, vector->rank);
        if (vector->dims) lengths.dims[grid_axis(in->call, i, vectors.count)] = vector->dims[0];
        else lengths.are_known = false;
    }
    const Type *fields[MAX_RANK];
    for (int i = 0; i < vectors.count; i++) fields[i] = infer_tensor(in, dtype, &lengths);
    return type_tuple(in->ctx, fields, vectors.count);
}

static bool run_meshgrid(Run *run) {
    List vectors = arg_list(run->call, "tensors");
    for (int i = 0; i < vectors.count; i++) {
        Tensor vector = along_axis(vectors.items[i].tensor, grid_axis(run->call, i, vectors.count), vectors.count);
        tensor_copy(&run->out[i], broadcast(run->scratch, &vector, &run->out[i].shape));
    }
    return true;
}

const Op create_ops[] = {
    {"zeros", "shape: shape, dtype: dtype", "A tensor of zeros.", OP_ANY_DTYPE, infer_filled, run_zeros},
    {"ones", "shape: shape, dtype: dtype", "A tensor of ones.", OP_ANY_DTYPE, infer_filled, run_ones},
    {"full", "shape: shape, fill_value: Operand, dtype: dtype = None", "A tensor that holds one value throughout.",
     OP_QUANTISED, infer_full, run_full},
    {"zeros_like", "x: Tensor, dtype: dtype = None", "Zeros in the shape of `x`.", OP_ANY_DTYPE, infer_filled_like,
     run_zeros},
    {"ones_like", "x: Tensor, dtype: dtype = None", "Ones in the shape of `x`.", OP_ANY_DTYPE, infer_filled_like,
     run_ones},
    {"full_like", "x: Tensor, fill_value: Operand, dtype: dtype = None", "One value throughout the shape of `x`.",
     OP_QUANTISED, infer_full_like, run_full},
    {"arange", "start: number, end: number = None, step: number = 1, dtype: dtype = None",
     "The numbers from `start` up to `end`, or from 0 up to a lone argument.", 0, infer_arange, run_arange},
    {"hamming_window", "window_size: dim, periodic: bool, alpha: float, beta: float, dtype: dtype",
     "`alpha - beta * cos(angle)`, over one turn.", 0, infer_hamming_window, run_hamming_window},
    {"eye", "n: dim, m: dim = None, k: dim = 0, dtype: dtype = \"float32\"",
     "An `n` by `m` matrix with ones on diagonal `k` and zeros elsewhere.", 0, infer_eye, run_eye},
    {"eye_like", "x: Tensor, k: dim = 0, dtype: dtype = None", "`R.eye` in the shape of a matrix.", 0, infer_eye_like,
     run_eye},
    {"tril", "x: Tensor, k: dim = 0", "Zeroes what lies above diagonal `k` of each matrix.", 0, infer_triangle,
     run_triangle, VARIANT(bool, false)},
    {"triu", "x: Tensor, k: dim = 0", "Zeroes what lies below diagonal `k` of each matrix.", 0, infer_triangle,
     run_triangle, VARIANT(bool, true)},
    {"meshgrid", "tensors: Tensors, indexing: str = \"ij\"",
     "Broadcasts each vector along an axis of its own. `\"xy\"` swaps the first two axes.", 0, infer_meshgrid,
     run_meshgrid},
    {0},
};
