// More of what type rules have in common, beyond infer.h. As there, a check fails only if the call is provably wrong.
#pragma once

#include "sema/ops/infer.h"

// Reports "`R.name` MESSAGE" at the argument for `param` (or at the call), with a label where an operand was made.
const Type *infer_fail(Infer *in, const char *param, const char *format, ...) PRINTF_LIKE(3, 4);

// The name of the parameter at a position, for rules whose operators name it differently.
static inline const char *infer_param(const Infer *in, int position) {
    return in->call->signature->params[position].name;
}

bool infer_integer(Infer *in, const char *param);
bool infer_rank_at_least(Infer *in, const char *param, int rank);
// Checks that a result of this rank can exist.
bool infer_result_rank(Infer *in, int rank);
// Checks that an axis of one operand is as long as an axis of another. Negative axes count from the end.
bool infer_same_length(Infer *in, const char *first, int first_axis, const char *second, int second_axis);
bool infer_same_shape(Infer *in, const char *first, const char *second);
// Checks that an operand's shape broadcasts to that of `target`, a tensor or shape type.
bool infer_broadcasts_to(Infer *in, const char *param, const Type *target);
// Checks that a `number` argument is one, or a scalar of the graph.
bool infer_number(Infer *in, const char *param);
// The element type that a `dtype` argument asks for, or `fallback` where it is None.
DType infer_dtype_or(Infer *in, const char *param, DType fallback);
// Checks that an element type which the call states is a plain integer type.
bool infer_index_dtype(Infer *in, const char *param);

typedef struct OperandTypes {
    const Type *const *items;
    int count;
} OperandTypes;

// The types in a `Tensors` argument. There must be at least one.
bool infer_tensors(Infer *in, const char *param, OperandTypes *types);
// The element type that they share: unknown if any is.
bool infer_common_dtype(Infer *in, const char *param, OperandTypes types, DType *dtype);

// The lengths of a result, as a type rule works them out.
typedef struct Lengths {
    int rank; // or UNKNOWN_RANK
    bool are_known;
    Dim dims[MAX_RANK];
} Lengths;

Lengths lengths_of(const Type *type);
// Appends axes `from` up to `to` of a type of known rank. The caller has checked that they fit.
void lengths_append(Lengths *lengths, const Type *type, int from, int to);
void lengths_insert(Lengths *lengths, int axis, Dim length);
// Broadcasts `lengths` with those of a type. False if they provably clash.
bool lengths_broadcast(Lengths *lengths, const Type *type);
const Type *infer_tensor(Infer *in, DType dtype, const Lengths *lengths);
// A tensor type of which at most the rank is known.
const Type *infer_ranked(Infer *in, DType dtype, int rank);

// Bit i is set if a normalised `ints` argument holds axis i.
uint32_t arg_axis_mask(const Call *call, const char *name);

// Whether the operand is a constant that TVM printed without even its rank, which the call must then be trusted for.
bool arg_is_untyped(const Call *call, const char *name);

// The traits of an operator that takes tensors of every element type, quantised ones too.
enum { OP_ANY_DTYPE = OP_QUANTISED | OP_PER_CHANNEL };
#define VARIANT(type, ...) .variant = (&(const type){__VA_ARGS__})
