// What every importer needs to turn another tool's operator into calls. All shapes are fixed.
//
// A function here that takes a node gives NULL for NULL, in silence, so calls can nest and be checked once at the end.
// It builds nothing if the node is already as wanted.
#pragma once

#include "sema/ir/builder.h"

// Says why the operator in hand cannot be imported, as a clause: "it has no axis 4". Returns NULL.
Node *import_error(Builder *builder, const char *format, ...) PRINTF_LIKE(2, 3);

// Arguments for BUILD.
#define INTS(builder, ...)                                                                                             \
    value_ints((builder)->ctx->arena, (int64_t[]){__VA_ARGS__}, (int)COUNT_OF(((int64_t[]){__VA_ARGS__})))
#define TEXT(builder, text) value_string((builder)->ctx, (text))
#define POSITIONAL(argument)                                                                                           \
    { .value = (argument) }

static inline Value ints_value(const Builder *builder, const int64_t *items, int count) {
    return value_ints(builder->ctx->arena, items, count);
}

static inline Shape node_shape(const Node *node) {
    return type_to_shape(node->type);
}

static inline int64_t node_length(const Node *node, int axis) {
    ASSERT(axis >= 0 && axis < node->type->rank);
    return node->type->dims[axis].value;
}

// Makes a negative axis count from the end. Reports if the axis is out of range.
bool check_axis(Builder *builder, int64_t *axis, int rank);
// Reports unless the node has that rank.
bool check_input_rank(Builder *builder, const Node *node, int rank);

// Reads the integers of a constant, limited to the range of int32 so that arithmetic on them cannot overflow. Returns
// how many there are, or -1 if the node is NULL, is no constant of integers, or has more than `capacity`.
int constant_ints(const Node *node, int64_t *items, int capacity);
// A constant vector.
Node *build_int_vector(Builder *builder, Scalar storage, const int64_t *items, int count);

// The same stored values, read with other scales and zero points. Reports if the storage differs.
Node *with_dtype(Builder *builder, Node *node, DType dtype);
// The same numbers in another element type, rounded as `R.astype` does.
Node *converted(Builder *builder, Node *node, DType dtype);

Node *with_shape(Builder *builder, Node *node, const Shape *shape);
// Adds an axis of length 1. `axis` is its place in the result, and may be negative.
Node *with_new_axis(Builder *builder, Node *node, int64_t axis);
// Drops axes of length 1. `axes` has a bit for each.
Node *without_axes(Builder *builder, Node *node, uint32_t axes);

// Axis i of the result is axis `axes[i]` of the node. This builds a call even if no axis moves.
Node *permuted(Builder *builder, Node *node, const int64_t *axes);
Node *with_axes_swapped(Builder *builder, Node *node, int first, int second);
// Reshapes to `split`, permutes that, and reshapes to `merged`: how pixels move between an image and its channels.
Node *shuffled(Builder *builder, Node *node, const Shape *split, const int64_t *order, const Shape *merged);

// The axes of a slice, gathered one at a time. A zeroed one takes everything.
typedef struct SlicedAxes {
    int count;
    int64_t axes[MAX_RANK], begin[MAX_RANK], end[MAX_RANK], strides[MAX_RANK];
} SlicedAxes;

// Adds `begin:end:stride` of an axis, with Python's meaning, unless that is all of the axis.
void slice_axis(SlicedAxes *slice, const Node *node, int axis, int64_t begin, int64_t end, int64_t stride);
Node *sliced(Builder *builder, Node *node, const SlicedAxes *slice);
// Takes `begin:end` of one axis.
Node *sliced_along(Builder *builder, Node *node, int axis, int64_t begin, int64_t end);

// `widths` has (before, after) for each axis. `mode` and `value` are as `R.nn.pad` takes them. This builds a call even
// if all widths are zero.
Node *padded(Builder *builder, Node *node, const int64_t *widths, const char *mode, double value);
