// The kinds of number that a tensor can store, and their bits.
#pragma once

#include "support/base.h"

typedef enum Scalar {
    SCALAR_UNKNOWN,
    SCALAR_BOOL,
    SCALAR_INT8,
    SCALAR_INT16,
    SCALAR_INT32,
    SCALAR_INT64,
    SCALAR_UINT8,
    SCALAR_UINT16,
    SCALAR_UINT32,
    SCALAR_UINT64,
    SCALAR_COMPLEX64, // only passes between operators that npus does not run; here it is loaded and stored as its bits
    SCALAR_FLOAT16,
    SCALAR_BFLOAT16,
    SCALAR_FLOAT32,
    SCALAR_FLOAT64,
    SCALAR_FLOAT8_E4M3FN,
    SCALAR_FLOAT8_E5M2,
    SCALAR_FLOAT8_E8M0FNU,
    SCALAR_FLOAT4_E2M1FN, // one to a byte, in the low half
    SCALAR_COUNT,
} Scalar;

// "int8" and so on; "void" for an unknown one.
const char *scalar_name(Scalar scalar);
// SCALAR_UNKNOWN if there is none of that name.
Scalar scalar_named(const char *name);
int scalar_bits(Scalar scalar);
int scalar_bytes(Scalar scalar);

static inline bool scalar_is_signed_int(Scalar scalar) {
    return scalar >= SCALAR_INT8 && scalar <= SCALAR_INT64;
}

static inline bool scalar_is_int(Scalar scalar) {
    return scalar >= SCALAR_INT8 && scalar <= SCALAR_UINT64;
}

static inline bool scalar_is_float(Scalar scalar) {
    return scalar >= SCALAR_FLOAT16;
}

// The range of an integer type or bool. That of uint64 is cut at INT64_MAX.
int64_t scalar_min(Scalar scalar);
int64_t scalar_max(Scalar scalar);

// Element `index` of `data`, converted as a C cast would. A float that no int64 holds saturates.
double scalar_load(Scalar scalar, const void *data, int64_t index);
int64_t scalar_load_int(Scalar scalar, const void *data, int64_t index);
// Floats round to nearest even, and integers wrap.
void scalar_store(Scalar scalar, void *data, int64_t index, double value);
void scalar_store_int(Scalar scalar, void *data, int64_t index, int64_t value);
// The value that storing `value` and loading it again gives.
double scalar_round(Scalar scalar, double value);
