#include "sema/ops/elements.h"

#include <math.h>

#include "sema/ops/quantised/fixed_point.h"

double *tensor_reals(Arena *arena, const Tensor *tensor) {
    int64_t count = tensor_count(tensor);
    double *reals = NEW_ARRAY(arena, double, count);
    const float *singles = tensor->data;
    if (tensor->dtype.storage == SCALAR_FLOAT32)
        for (int64_t i = 0; i < count; i++) reals[i] = singles[i];
    else
        for (int64_t i = 0; i < count; i++) reals[i] = tensor_get(tensor, i);
    return reals;
}

void tensor_store_reals(Tensor *tensor, const double *reals) {
    int64_t count = tensor_count(tensor);
    float *singles = tensor->data;
    if (tensor->dtype.storage == SCALAR_FLOAT32)
        for (int64_t i = 0; i < count; i++) singles[i] = (float)reals[i];
    else
        for (int64_t i = 0; i < count; i++) tensor_set(tensor, i, reals[i]);
}

Integer *tensor_integers(Arena *arena, const Tensor *tensor) {
    int64_t count = tensor_count(tensor);
    Integer *integers = NEW_ARRAY(arena, Integer, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t bits = tensor_get_int(tensor, i);
        integers[i] = tensor->dtype.storage == SCALAR_UINT64 ? (Integer)(uint64_t)bits : (Integer)bits;
    }
    return integers;
}

void tensor_store_integers(Tensor *tensor, const Integer *integers) {
    int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) tensor_set_int(tensor, i, (int64_t)integers[i]);
}

static uint64_t order_key(const Tensor *tensor, int64_t index) {
    const uint64_t sign = UINT64_C(1) << 63;
    Scalar storage = tensor->dtype.storage;
    if (!scalar_is_float(storage))
        return (uint64_t)tensor_get_int(tensor, index) ^ (storage == SCALAR_UINT64 ? 0 : sign);
    double real = tensor_get(tensor, index), magnitude = fabs(real);
    if (isnan(real)) return NAN_KEY;
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return real < 0 ? sign - bits : sign + bits;
}

uint64_t *tensor_order_keys(Arena *arena, const Tensor *tensor) {
    int64_t count = tensor_count(tensor);
    uint64_t *keys = NEW_ARRAY(arena, uint64_t, count);
    for (int64_t i = 0; i < count; i++) keys[i] = order_key(tensor, i);
    return keys;
}

void element_copy(Tensor *to, int64_t to_index, const Tensor *from, int64_t from_index) {
    int size = scalar_bytes(to->dtype.storage);
    memcpy((char *)to->data + to_index * size, (const char *)from->data + from_index * size, (size_t)size);
}

void tensor_copy(Tensor *to, const Tensor *from) {
    if (tensor_count(to) > 0) memcpy(to->data, from->data, tensor_bytes(to));
}

const Tensor *tensor_converted(Arena *arena, const Tensor *tensor, Scalar storage) {
    if (tensor->dtype.storage == storage) return tensor;
    Tensor *converted = tensor_new(arena, PLAIN(storage), &tensor->shape);
    if (scalar_is_float(storage) || scalar_is_float(tensor->dtype.storage))
        tensor_store_reals(converted, tensor_reals(arena, tensor));
    else tensor_store_integers(converted, tensor_integers(arena, tensor));
    return converted;
}

void element_set(Tensor *tensor, int64_t index, Value number) {
    DType dtype = tensor->dtype;
    if (dtype.quant) {
        int64_t channel = 0;
        if (dtype_per_channel(dtype))
            channel =
                index / shape_product(&tensor->shape, dtype.quant->axis + 1, tensor->shape.rank) % dtype.quant->count;
        tensor_set_int(tensor, index, quantise_real(value_to_double(number), dtype, channel));
    } else if (number.kind == VALUE_FLOAT) {
        tensor_set(tensor, index, number.real);
    } else {
        tensor_set_int(tensor, index, number.integer);
    }
}

void tensor_fill(Tensor *tensor, Value number) {
    int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        if (i == 0 || dtype_per_channel(tensor->dtype)) element_set(tensor, i, number);
        else element_copy(tensor, i, tensor, 0);
    }
}

bool run_error(Run *run, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_at(run->ctx, run->span, "`R.%s` %s", run->call->op->name, vformat(run->scratch, format, arguments));
    va_end(arguments);
    return false;
}

bool run_index(Run *run, int64_t *index, int64_t length) {
    if (*index < -length || *index >= length)
        return run_error(run, "got index %lld, which is out of range for an axis of length %lld", (long long)*index,
                         (long long)length);
    if (*index < 0) *index += length;
    return true;
}

bool run_copy(Run *run) {
    tensor_copy(run->out, run_operand(run, 0));
    return true;
}
