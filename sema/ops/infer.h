// What type rules have in common. Each check reports, and returns false, only when the call is provably wrong.
#pragma once

#include "sema/ops/op.h"

// Reports at the argument for `param`, or at the whole call if that is NULL. Returns NULL, for a type rule to
// return. The message should start with the operator: see `infer_name`.
const Type *infer_error(Infer *in, const char *param, const char *format, ...) PRINTF_LIKE(3, 4);
// Adds to that error a label at the place where the operand was made: "`x` has shape (1, 64)".
void infer_label(Infer *in, const char *param);
// Gives the operator's name for a message, as "`R.nn.conv2d`".
const char *infer_name(const Infer *in);

// Puts an argument into normal form.
void infer_set(Infer *in, const char *param, Value value);

bool infer_rank(Infer *in, const char *param, int rank);
bool infer_float(Infer *in, const char *param);
// The element type that two operands share: unknown if either is.
bool infer_same_dtype(Infer *in, const char *first, const char *second, DType *dtype);
// The two operands' shapes broadcast as NumPy's are, with `dtype`. NULL if they cannot be.
const Type *infer_broadcast(Infer *in, const char *first, const char *second, DType dtype);
// Broadcasts two lengths. FIT_MAYBE where the result is not known until the graph runs.
Fit dim_broadcast(Dim a, Dim b, Dim *result);

// Checks an axis against `rank` and makes it non-negative. With an unknown rank it is left as it is.
bool infer_axis(Infer *in, const char *param, int rank, int *axis);
// Checks and normalises one axis or several, which become a tuple and must differ. None gives a count of 0.
bool infer_axes(Infer *in, const char *param, int rank, int axes[MAX_RANK], int *count);
// Makes one integer, or a tuple of one, into a tuple of `count`, and checks that none is below `least`.
bool infer_ints(Infer *in, const char *param, int count, int64_t least, int64_t *items);
// Checks a string against a list that ends with NULL. Returns its index, or -1.
int infer_choice(Infer *in, const char *param, const char *const *choices);
// A `shape` argument as a shape type, whose lengths, or even rank, may be unknown.
const Type *infer_shape_arg(Infer *in, const char *param);
