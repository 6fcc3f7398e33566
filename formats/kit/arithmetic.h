// Short ways to build the commonest calls, for an operator that is imported as a formula. Like those of
// formats/kit/nodes.h, they give NULL for NULL.
#pragma once

#include "formats/kit/nodes.h"

static inline Node *unary_call(Builder *builder, const char *op, Node *x) {
    return BUILD(builder, op, OPERAND(x));
}

static inline Node *binary_call(Builder *builder, const char *op, Node *a, Node *b) {
    return BUILD(builder, op, OPERAND(a), OPERAND(b));
}

// A constant of no axes, with the storage of `like`.
static inline Node *number_like(Builder *builder, const Node *like, double number) {
    return like ? build_scalar(builder, like->type->dtype.storage, number) : NULL;
}

static inline Node *times_number(Builder *builder, Node *x, double factor) {
    return factor == 1 ? x : binary_call(builder, "multiply", x, number_like(builder, x, factor));
}

static inline Node *plus_number(Builder *builder, Node *x, double term) {
    return term == 0 ? x : binary_call(builder, "add", x, number_like(builder, x, term));
}

// `axes` has a bit for each axis that is reduced. With none, this gives `x`.
Node *reduced(Builder *builder, const char *op, Node *x, uint32_t axes, bool keeps_axes);
// The axes from `first` on, as such bits.
static inline uint32_t axes_from(int first, int rank) {
    return (1u << rank) - (1u << first);
}
// The same bits as a tuple, for an argument.
Value axes_value(const Builder *builder, uint32_t axes);

Node *concatenated(Builder *builder, Node *const *parts, int count, int64_t axis);
Node *flipped(Builder *builder, Node *x, int64_t axis);
// A tensor that holds one number throughout.
Node *filled(Builder *builder, const Shape *shape, Scalar storage, double number);
// Lays a vector along `axis`, so that it broadcasts against a tensor of that rank.
Node *laid_along(Builder *builder, Node *vector, int axis, int rank);
