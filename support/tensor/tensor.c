#include "support/tensor/tensor.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

DType dtype_quantised(Arena *arena, Scalar storage, double scale, int32_t zero_point) {
    Quant *quant = NEW(arena, Quant);
    *quant = (Quant){.count = 1, .axis = PER_TENSOR};
    quant->scales = COPY_ARRAY(arena, float, &(float){(float)scale}, 1);
    quant->zero_points = COPY_ARRAY(arena, int32_t, &zero_point, 1);
    return (DType){storage, quant};
}

static bool same_bytes(const void *a, const void *b, size_t size) {
    return a == b || (a && b && memcmp(a, b, size) == 0);
}

bool dtype_equal(DType a, DType b) {
    if (a.storage != b.storage || !a.quant != !b.quant) return false;
    if (a.quant == b.quant) return true;
    size_t count = (size_t)a.quant->count;
    return a.quant->count == b.quant->count && a.quant->axis == b.quant->axis &&
           same_bytes(a.quant->scales, b.quant->scales, count * sizeof(float)) &&
           same_bytes(a.quant->zero_points, b.quant->zero_points, count * sizeof(int32_t));
}

void float_print(Text *out, double value, Scalar precision) {
    if (!isfinite(value)) {
        text_printf(out, "float(\"%s\")", isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
        return;
    }
    char digits[32];
    value = scalar_round(precision, value);
    for (int count = 1; count <= DBL_DECIMAL_DIG; count++) {
        snprintf(digits, sizeof digits, "%.*g", count, value);
        if (scalar_round(precision, strtod(digits, NULL)) == value) break;
    }
    // Python writes 100.0, not 1e+02.
    double shortest = strtod(digits, NULL);
    if (shortest == trunc(shortest) && fabs(shortest) < 1e16) text_printf(out, "%.1f", shortest);
    else text_append(out, digits);
}

static void print_scales(Text *out, const Quant *quant, bool brief) {
    text_append(out, ", scale=");
    if (quant->axis == PER_TENSOR) {
        float_print(out, quant->scales[0], SCALAR_FLOAT32);
    } else if (brief) {
        text_printf(out, "[%d scale%s]", quant->count, plural(quant->count));
    } else {
        for (int i = 0; i < quant->count; i++) {
            text_append(out, i ? ", " : "[");
            float_print(out, quant->scales[i], SCALAR_FLOAT32);
        }
        text_append(out, "]");
    }
}

static void print_zero_points(Text *out, const Quant *quant) {
    bool all_equal = true;
    for (int i = 1; i < quant->count; i++) all_equal &= quant->zero_points[i] == quant->zero_points[0];
    if (all_equal) {
        text_printf(out, ", zero_point=%" PRId32, quant->zero_points[0]);
        return;
    }
    for (int i = 0; i < quant->count; i++)
        text_printf(out, "%s%" PRId32, i ? ", " : ", zero_point=[", quant->zero_points[i]);
    text_append(out, "]");
}

void dtype_print(Text *out, DType dtype, bool brief) {
    if (dtype.quant) text_append(out, "R.Quant(");
    text_append_quoted(out, scalar_name(dtype.storage));
    if (!dtype.quant) return;
    if (dtype.quant->scales) print_scales(out, dtype.quant, brief);
    if (dtype.quant->zero_points) print_zero_points(out, dtype.quant);
    if (dtype_per_channel(dtype)) text_printf(out, ", axis=%d", dtype.quant->axis);
    text_append(out, ")");
}

const char *dtype_text(Arena *arena, DType dtype) {
    if (!dtype.quant) return scalar_name(dtype.storage);
    Text text = {.arena = arena};
    dtype_print(&text, dtype, true);
    return text_string(&text);
}

int64_t shape_product(const Shape *shape, int from, int to) {
    int64_t product = 1;
    for (int axis = from; axis < to; axis++) product *= shape->dims[axis];
    return product;
}

bool shape_equal(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

bool shape_fits(const Shape *shape, Scalar storage) {
    // An empty axis counts as 1, so that no product of some of the lengths overflows either.
    int64_t bytes = MAX(scalar_bytes(storage), 1);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < 0 || __builtin_mul_overflow(bytes, MAX(shape->dims[axis], 1), &bytes)) return false;
    return bytes <= MAX_TENSOR_BYTES;
}

void shape_strides(const Shape *shape, int64_t strides[MAX_RANK]) {
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= shape->dims[axis];
    }
}

bool shape_next(const Shape *shape, int64_t index[MAX_RANK]) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (++index[axis] < shape->dims[axis]) return true;
        index[axis] = 0;
    }
    return false;
}

const char *shape_text(Arena *arena, const Shape *shape) {
    Text text = {.arena = arena};
    text_append(&text, "(");
    for (int axis = 0; axis < shape->rank; axis++)
        text_printf(&text, "%s%" PRId64, axis ? ", " : "", shape->dims[axis]);
    text_append(&text, shape->rank == 1 ? ",)" : ")");
    return text_string(&text);
}

Tensor *tensor_new(Arena *arena, DType dtype, const Shape *shape) {
    Tensor *tensor = NEW(arena, Tensor);
    *tensor = (Tensor){.dtype = dtype, .shape = *shape};
    tensor->data = arena_alloc(arena, (size_t)shape_count(shape), (size_t)scalar_bytes(dtype.storage));
    return tensor;
}

bool tensor_equal(const Tensor *a, const Tensor *b) {
    if (!dtype_equal(a->dtype, b->dtype) || !shape_equal(&a->shape, &b->shape)) return false;
    if (same_bytes(a->data, b->data, tensor_bytes(a))) return true;
    if (!a->data || !b->data || !scalar_is_float(a->dtype.storage)) return false;
    for (int64_t i = 0, count = tensor_count(a); i < count; i++) {
        double x = tensor_get(a, i), y = tensor_get(b, i);
        if (isnan(x) ? !isnan(y) : x != y || !signbit(x) != !signbit(y)) return false;
    }
    return true;
}

double tensor_real(const Tensor *tensor, int64_t index) {
    DType dtype = tensor->dtype;
    int64_t channel = 0;
    if (dtype_per_channel(dtype))
        channel = index / shape_product(&tensor->shape, dtype.quant->axis + 1, tensor->shape.rank) % dtype.quant->count;
    return (tensor_get(tensor, index) - dtype_zero_point(dtype, channel)) * dtype_scale(dtype, channel);
}
