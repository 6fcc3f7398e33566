// A tensor's elements as plain numbers, which is how the reference kernels compute: floats in double precision and
// integers exactly, with one rounding or wrap when the result is stored.
#pragma once

#include "sema/ops/op.h"

// Holds any int64 and any uint64.
typedef __int128 Integer;

// The stored values, in row-major order.
double *tensor_reals(Arena *arena, const Tensor *tensor);
Integer *tensor_integers(Arena *arena, const Tensor *tensor);
void tensor_store_reals(Tensor *tensor, const double *reals);
void tensor_store_integers(Tensor *tensor, const Integer *integers);

// A key for each element, ordered as the elements are. NaN comes last, and the two zeros are equal.
uint64_t *tensor_order_keys(Arena *arena, const Tensor *tensor);
#define NAN_KEY UINT64_MAX

// The two tensors have the same storage.
void element_copy(Tensor *to, int64_t to_index, const Tensor *from, int64_t from_index);
void tensor_copy(Tensor *to, const Tensor *from);
// `tensor` with its values converted as a C cast would.
const Tensor *tensor_converted(Arena *arena, const Tensor *tensor, Scalar storage);
// Sets an element, or every element, to an int or a float, which a quantised tensor takes as a real number.
void element_set(Tensor *tensor, int64_t index, Value number);
void tensor_fill(Tensor *tensor, Value number);

static inline Integer wrapping_multiply(Integer a, Integer b) {
    return (uint64_t)a * (uint64_t)b;
}

// Reports at the call, after the operator's name, and returns false.
bool run_error(Run *run, const char *format, ...) PRINTF_LIKE(2, 3);
// Checks an index against an axis of `length` elements. A negative one is counted from the end.
bool run_index(Run *run, int64_t *index, int64_t length);
// The kernel of an operator whose result holds the elements of its first operand, in the same order.
bool run_copy(Run *run);

// The tensor at a position of a kernel's signature, for kernels whose operators name it differently.
static inline const Tensor *run_operand(const Run *run, int position) {
    return run->call->args[position].tensor;
}
