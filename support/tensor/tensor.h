// Dense row-major tensors: what files hold, kernels compute and simulators take and give.
#pragma once

#include "support/tensor/scalar.h"
#include "support/text.h"

enum { MAX_RANK = 16 };
// No tensor that has data is larger.
#define MAX_TENSOR_BYTES ((int64_t)1 << 31)

typedef struct Shape {
    int rank;
    int64_t dims[MAX_RANK];
} Shape;

// real = scale * (stored - zero_point), for a whole tensor or for each index of one axis.
typedef struct Quant {
    int count;                  // of scales and of zero points
    int axis;                   // PER_TENSOR, or the axis that has `count` channels
    const float *scales;        // NULL only in a pattern, where it matches any
    const int32_t *zero_points; // likewise
} Quant;

enum { PER_TENSOR = -1 };

// An element type.
typedef struct DType {
    Scalar storage;
    const Quant *quant; // NULL unless quantised
} DType;

typedef struct Tensor {
    DType dtype;
    Shape shape;
    void *data; // aligned for its elements; NULL for a weight that is only declared
} Tensor;

#define PLAIN(scalar) ((DType){.storage = (scalar)})

DType dtype_quantised(Arena *arena, Scalar storage, double scale, int32_t zero_point);
bool dtype_equal(DType a, DType b);
// "int8" with its quotes, or R.Quant(...). With `brief`, a list of scales is only counted, as for a message.
void dtype_print(Text *out, DType dtype, bool brief);
// For messages: int8, or R.Quant(...) in brief.
const char *dtype_text(Arena *arena, DType dtype);

// Channel `channel`'s scale and zero point; 1 and 0 for a plain type.
static inline float dtype_scale(DType dtype, int64_t channel) {
    return dtype.quant ? dtype.quant->scales[dtype.quant->count == 1 ? 0 : channel] : 1;
}

static inline int32_t dtype_zero_point(DType dtype, int64_t channel) {
    return dtype.quant ? dtype.quant->zero_points[dtype.quant->count == 1 ? 0 : channel] : 0;
}

static inline bool dtype_per_channel(DType dtype) {
    return dtype.quant && dtype.quant->axis != PER_TENSOR;
}

// The product of the lengths of axes `from` up to `to`.
int64_t shape_product(const Shape *shape, int from, int to);
bool shape_equal(const Shape *a, const Shape *b);
// Whether no length is negative and the data would be within MAX_TENSOR_BYTES.
bool shape_fits(const Shape *shape, Scalar storage);
// Row-major, in elements.
void shape_strides(const Shape *shape, int64_t strides[MAX_RANK]);
// Steps `index` to the next element. False once it has passed the last.
bool shape_next(const Shape *shape, int64_t index[MAX_RANK]);
// "(1, 25, 5)"
const char *shape_text(Arena *arena, const Shape *shape);

static inline int64_t shape_count(const Shape *shape) {
    return shape_product(shape, 0, shape->rank);
}

// A tensor of zero bits. The shape must fit.
Tensor *tensor_new(Arena *arena, DType dtype, const Shape *shape);
// The same type, shape and bits, but that any NaN equals any other.
bool tensor_equal(const Tensor *a, const Tensor *b);
// The real number that an element stands for.
double tensor_real(const Tensor *tensor, int64_t index);

static inline int64_t tensor_count(const Tensor *tensor) {
    return shape_count(&tensor->shape);
}

static inline size_t tensor_bytes(const Tensor *tensor) {
    return (size_t)tensor_count(tensor) * (size_t)scalar_bytes(tensor->dtype.storage);
}

// Stored values, by flat index.
static inline double tensor_get(const Tensor *tensor, int64_t index) {
    return scalar_load(tensor->dtype.storage, tensor->data, index);
}

static inline int64_t tensor_get_int(const Tensor *tensor, int64_t index) {
    return scalar_load_int(tensor->dtype.storage, tensor->data, index);
}

static inline void tensor_set(Tensor *tensor, int64_t index, double value) {
    scalar_store(tensor->dtype.storage, tensor->data, index, value);
}

static inline void tensor_set_int(Tensor *tensor, int64_t index, int64_t value) {
    scalar_store_int(tensor->dtype.storage, tensor->data, index, value);
}

// Appends the shortest Python literal that gives `value` again when rounded to `precision`.
void float_print(Text *out, double value, Scalar precision);
