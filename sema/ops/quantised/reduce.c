#include "sema/ops/quantised/fixed_point.h"
#include "sema/ops/quantised/kernels.h"

// Takes a row of the operand into `totals`, whose stride is 0 if the row is reduced.
static void gather_row(QuantisedReduction kind, const int32_t *row, int64_t length, int64_t *totals, int64_t stride) {
    for (int64_t i = 0; i < length; i++, totals += stride)
        *totals = kind == QUANTISED_REDUCE_MIN   ? MIN(*totals, row[i])
                  : kind == QUANTISED_REDUCE_MAX ? MAX(*totals, row[i])
                                                 : *totals + row[i];
}

void quantised_reduce(Run *run, QuantisedReduction kind, const Tensor *x, uint32_t axes) {
    int64_t count = tensor_count(run->out), *totals = NEW_ARRAY(run->scratch, int64_t, count);
    int64_t start = kind == QUANTISED_REDUCE_MIN ? UINT16_MAX : kind == QUANTISED_REDUCE_MAX ? -UINT16_MAX : 0;
    for (int64_t i = 0; i < count; i++) totals[i] = start;

    Shape rows = x->shape;
    if (rows.rank == 0) rows = (Shape){1, {1}};
    int64_t strides[MAX_RANK], index[MAX_RANK] = {0}, stride = 1;
    for (int axis = rows.rank - 1; axis >= 0; axis--) {
        strides[axis] = axes >> axis & 1 ? 0 : stride;
        if (strides[axis]) stride *= rows.dims[axis];
    }
    int64_t length = rows.dims[--rows.rank], elements = tensor_count(x);
    int32_t *row = NEW_ARRAY(run->scratch, int32_t, length);
    for (int64_t first = 0; first < elements; first += length, shape_next(&rows, index)) {
        int64_t offset = 0;
        for (int axis = 0; axis < rows.rank; axis++) offset += index[axis] * strides[axis];
        load_steps(x, first, length, row);
        gather_row(kind, row, length, totals + offset, strides[rows.rank]);
    }

    DType dtype = run->out->dtype;
    Multiplier factor = multiplier_of((double)dtype_scale(x->dtype, 0) / dtype_scale(dtype, 0));
    if (kind == QUANTISED_MEAN && elements > 0) factor = multiplier_divided(factor, elements / count);
    for (int64_t i = 0; i < count; i++) {
        int64_t steps = rescale((int32_t)totals[i], factor);
        tensor_set_int(run->out, i, saturate(steps + dtype_zero_point(dtype, 0), dtype.storage));
    }
}
