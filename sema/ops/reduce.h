// What the reductions share with medians and normalisations.
#pragma once

#include "sema/ops/movement/selection.h"
#include "sema/ops/op.h"

// For an operator (x, axis, keepdims) whose `axis` has been checked: a bit for each axis that it reduces, the
// result's type, and the rows that it reduces.
uint32_t reduced_axes(const Call *call);
const Type *infer_reduced(Infer *in, DType dtype);
Rows reduced_rows(Run *run);

typedef struct Moments {
    double mean, variance;
} Moments;

Moments moments_of(const double *values, int64_t count);
