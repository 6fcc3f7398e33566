// `R.vector`: the commands of the vector engine that no portable operator says as they are. docs/npub.md defines them.
#include <math.h>

#include "codegen/tile/ops/native.h"
#include "sema/ops/elements.h"
#include "sema/ops/infer.h"
#include "sema/ops/quantised/fixed_point.h"

static bool check_lanes(Infer *in, const char *param, Opcode opcode) {
    Scalar scalar = arg_type(in->call, param)->dtype.storage;
    bool needs_words = opcode_info(opcode)->domain == ON_INTEGERS;
    if (scalar == SCALAR_UNKNOWN || (needs_words ? scalar == SCALAR_INT32 : opcode_takes(opcode, scalar))) return true;
    return infer_error(in, param, "%s does not take %s", infer_name(in), scalar_name(scalar));
}

// Elementwise

const Type *infer_vector_lanes(Infer *in) {
    if (!check_lanes(in, "x1", *(const Opcode *)in->call->op->variant)) return NULL;
    if (in->call->signature->count == 1) return arg_type(in->call, "x1");
    DType dtype;
    return infer_same_dtype(in, "x1", "x2", &dtype) ? infer_broadcast(in, "x1", "x2", dtype) : NULL;
}

static double lane_result(Opcode opcode, double a, double b) {
    switch (opcode) {
    case TILE_ROUND_AWAY: return round(a);
    case TILE_HIGH_MULTIPLY: return doubling_high_multiply((int32_t)a, (int32_t)b);
    case TILE_SHIFT_LEFT: return (int32_t)(uint32_t)((uint64_t)(int64_t)a << clamp((int64_t)b, 0, 32));
    case TILE_SHIFT_RIGHT: return (double)rounding_shift((int64_t)a, (int)clamp((int64_t)b, 0, 62));
    case TILE_LEADING_ZEROS: return 32 - bit_length((uint32_t)(int32_t)a);
    case TILE_LESS: return a < b;
    case TILE_EQUAL: return a == b;
    default: ASSERT(opcode == TILE_MASK); return b != 0 ? a : -0.0;
    }
}

// Where an index of `rank` axes falls in a shape that broadcasts to those.
static int64_t broadcast_place(const Shape *shape, const int64_t *index, int rank) {
    int64_t place = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1) place = place * shape->dims[axis] + index[rank - shape->rank + axis];
    return place;
}

bool run_vector_lanes(Run *run) {
    const Tensor *a = run_operand(run, 0), *b = run_operand(run, run->call->signature->count - 1);
    const Shape *shape = &run->out->shape;
    int64_t index[MAX_RANK] = {0};
    for (int64_t i = 0, count = shape_count(shape); i < count; i++, shape_next(shape, index))
        tensor_set(run->out, i,
                   lane_result(*(const Opcode *)run->call->op->variant,
                               tensor_get(a, broadcast_place(&a->shape, index, shape->rank)),
                               tensor_get(b, broadcast_place(&b->shape, index, shape->rank))));
    return true;
}

const Type *infer_vector_lookup(Infer *in) {
    const Type *x = arg_type(in->call, "x"), *table = arg_type(in->call, "table");
    if (x->dtype.storage != SCALAR_UNKNOWN && x->dtype.storage != SCALAR_INT8 && x->dtype.storage != SCALAR_UINT8)
        return infer_error(in, "x", "%s takes int8 or uint8, not %s", infer_name(in), scalar_name(x->dtype.storage));
    if (!infer_rank(in, "table", 1)) return NULL;
    if (table->dims && dim_differs(table->dims[0], dim_const(LOOKUP_ENTRIES)))
        return infer_error(in, "table", "%s needs a table of %d entries", infer_name(in), LOOKUP_ENTRIES);
    return type_tensor(in->ctx, table->dtype, x->rank, x->dims);
}

bool run_vector_lookup(Run *run) {
    const Tensor *x = arg_tensor(run->call, "x"), *table = arg_tensor(run->call, "table");
    for (int64_t i = 0, count = tensor_count(x); i < count; i++)
        element_copy(run->out, i, table, ((const uint8_t *)x->data)[i]);
    return true;
}

// Reductions

Opcode reduction_opcode(const Call *call) {
    return arg_is(call, "kind", "sum")   ? TILE_REDUCE_SUM
           : arg_is(call, "kind", "max") ? TILE_REDUCE_MAX
                                         : TILE_REDUCE_MIN;
}

static bool infer_reduced_dtype(Infer *in, DType *dtype) {
    if (infer_choice(in, "kind", (const char *[]){"sum", "max", "min", NULL}) < 0 ||
        !check_lanes(in, "x", reduction_opcode(in->call)))
        return false;
    *dtype = arg_type(in->call, "x")->dtype;
    if (dtype->storage != SCALAR_UNKNOWN && reduction_opcode(in->call) == TILE_REDUCE_SUM)
        *dtype = PLAIN(accumulator_of(dtype->storage));
    return true;
}

// What a reduction of no elements gives.
static double identity_of(Opcode opcode, Scalar scalar) {
    if (opcode == TILE_REDUCE_SUM) return 0;
    if (scalar_is_float(scalar)) return opcode == TILE_REDUCE_MAX ? -INFINITY : INFINITY;
    return (double)(opcode == TILE_REDUCE_MAX ? scalar_min(scalar) : scalar_max(scalar));
}

static double combined(Opcode opcode, double total, double value) {
    if (opcode == TILE_REDUCE_SUM) return total + value;
    return isnan(value) || (opcode == TILE_REDUCE_MAX ? value > total : value < total) ? value : total;
}

// An integer sum wraps.
static void set_total(Tensor *out, int64_t index, double total) {
    if (scalar_is_float(out->dtype.storage)) tensor_set(out, index, total);
    else tensor_set_int(out, index, (int64_t)total);
}

const Type *infer_vector_reduce(Infer *in) {
    const Type *x = arg_type(in->call, "x");
    DType dtype;
    int axes[MAX_RANK], count;
    if (!infer_reduced_dtype(in, &dtype) || !infer_axes(in, "axes", x->rank, axes, &count)) return NULL;
    if (!x->dims) return type_tensor(in->ctx, dtype, x->rank, NULL);
    Dim dims[MAX_RANK];
    memcpy(dims, x->dims, (size_t)x->rank * sizeof *dims);
    for (int i = 0; i < count; i++) dims[axes[i]] = dim_const(1);
    return type_tensor(in->ctx, dtype, x->rank, dims);
}

bool run_vector_reduce(Run *run) {
    const Tensor *x = arg_tensor(run->call, "x");
    Opcode opcode = reduction_opcode(run->call);
    int64_t count = tensor_count(run->out), index[MAX_RANK] = {0};
    double *totals = NEW_ARRAY(run->scratch, double, count);
    for (int64_t i = 0; i < count; i++) totals[i] = identity_of(opcode, x->dtype.storage);
    // The last axis is taken in one go, since the rules sum all of a model's weights with this.
    Shape rows = x->shape;
    int64_t length = rows.rank > 0 ? rows.dims[--rows.rank] : 1;
    int64_t step = x->shape.rank > 0 && run->out->shape.dims[rows.rank] > 1;
    for (int64_t first = 0, end = tensor_count(x); first < end; first += length, shape_next(&rows, index)) {
        double *total = totals + broadcast_place(&run->out->shape, index, x->shape.rank);
        for (int64_t i = 0; i < length; i++, total += step) *total = combined(opcode, *total, tensor_get(x, first + i));
    }
    for (int64_t i = 0; i < count; i++) set_total(run->out, i, totals[i]);
    return true;
}

const Type *infer_vector_pool(Infer *in) {
    const Type *x = arg_type(in->call, "x");
    DType dtype;
    if (!infer_reduced_dtype(in, &dtype)) return NULL;
    if (x->rank == UNKNOWN_RANK) return type_tensor(in->ctx, dtype, UNKNOWN_RANK, NULL);
    Shape shape = {.rank = x->rank};
    int64_t others[MAX_RANK];
    if (!infer_ints(in, "counts", x->rank, 0, shape.dims) || !infer_ints(in, "taps", x->rank, 1, others) ||
        !infer_ints(in, "strides", x->rank, 1, others) || !infer_ints(in, "dilation", x->rank, 1, others) ||
        !infer_ints(in, "before", x->rank, 0, others))
        return NULL;
    return type_static(in->ctx, dtype, &shape);
}

bool run_vector_pool(Run *run) {
    const Tensor *x = arg_tensor(run->call, "x");
    Opcode opcode = reduction_opcode(run->call);
    Shape taps = {.rank = x->shape.rank};
    int64_t strides[MAX_RANK], dilation[MAX_RANK], before[MAX_RANK], index[MAX_RANK] = {0};
    arg_ints(run->call, "taps", taps.dims, MAX_RANK);
    arg_ints(run->call, "strides", strides, MAX_RANK);
    arg_ints(run->call, "dilation", dilation, MAX_RANK);
    arg_ints(run->call, "before", before, MAX_RANK);
    for (int64_t i = 0, count = tensor_count(run->out); i < count; i++, shape_next(&run->out->shape, index)) {
        double total = identity_of(opcode, x->dtype.storage);
        int64_t tap[MAX_RANK] = {0};
        do {
            int64_t place = 0;
            for (int axis = 0; axis < taps.rank && place >= 0; axis++) {
                int64_t at = index[axis] * strides[axis] + tap[axis] * dilation[axis] - before[axis];
                place = at >= 0 && at < x->shape.dims[axis] ? place * x->shape.dims[axis] + at : -1;
            }
            if (place >= 0) total = combined(opcode, total, tensor_get(x, place));
        } while (shape_next(&taps, tap));
        set_total(run->out, i, total);
    }
    return true;
}
