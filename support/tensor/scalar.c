#include "support/tensor/scalar.h"

#include <math.h>

// How a float narrower than float32 spends its largest exponent.
typedef enum Specials { INFINITIES_AND_NANS, ONE_NAN, ALL_FINITE } Specials;

typedef struct ScalarInfo {
    const char *name;
    int bits;
    int exponent_bits, fraction_bits; // of the narrow floats
    Specials specials;
} ScalarInfo;

static const ScalarInfo scalars[SCALAR_COUNT] = {
    [SCALAR_UNKNOWN] = {"void", 0},
    [SCALAR_BOOL] = {"bool", 8},
    [SCALAR_INT8] = {"int8", 8},
    [SCALAR_INT16] = {"int16", 16},
    [SCALAR_INT32] = {"int32", 32},
    [SCALAR_INT64] = {"int64", 64},
    [SCALAR_UINT8] = {"uint8", 8},
    [SCALAR_UINT16] = {"uint16", 16},
    [SCALAR_UINT32] = {"uint32", 32},
    [SCALAR_UINT64] = {"uint64", 64},
    [SCALAR_COMPLEX64] = {"complex64", 64},
    [SCALAR_FLOAT16] = {"float16", 16, 5, 10, INFINITIES_AND_NANS},
    [SCALAR_BFLOAT16] = {"bfloat16", 16, 8, 7, INFINITIES_AND_NANS},
    [SCALAR_FLOAT32] = {"float32", 32},
    [SCALAR_FLOAT64] = {"float64", 64},
    [SCALAR_FLOAT8_E4M3FN] = {"float8_e4m3fn", 8, 4, 3, ONE_NAN},
    [SCALAR_FLOAT8_E5M2] = {"float8_e5m2", 8, 5, 2, INFINITIES_AND_NANS},
    [SCALAR_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", 8},
    [SCALAR_FLOAT4_E2M1FN] = {"float4_e2m1fn", 4, 2, 1, ALL_FINITE},
};

const char *scalar_name(Scalar scalar) {
    return scalars[scalar].name;
}

Scalar scalar_named(const char *name) {
    for (Scalar scalar = SCALAR_BOOL; scalar < SCALAR_COUNT; scalar++)
        if (str_equal(name, scalars[scalar].name)) return scalar;
    return SCALAR_UNKNOWN;
}

int scalar_bits(Scalar scalar) {
    return scalars[scalar].bits;
}

int scalar_bytes(Scalar scalar) {
    return (scalars[scalar].bits + 7) / 8;
}

int64_t scalar_max(Scalar scalar) {
    if (scalar == SCALAR_BOOL) return 1;
    int bits = scalar_bits(scalar) - scalar_is_signed_int(scalar);
    return bits >= 63 ? INT64_MAX : (INT64_C(1) << bits) - 1;
}

int64_t scalar_min(Scalar scalar) {
    return scalar_is_signed_int(scalar) ? -scalar_max(scalar) - 1 : 0;
}

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static int exponent_bias(const ScalarInfo *info) {
    return (1 << (info->exponent_bits - 1)) - 1;
}

static unsigned sign_bit(const ScalarInfo *info) {
    return 1u << (info->bits - 1);
}

static unsigned largest_finite_code(const ScalarInfo *info) {
    unsigned all_ones = sign_bit(info) - 1;
    if (info->specials == ALL_FINITE) return all_ones;
    return all_ones - (info->specials == ONE_NAN ? 1 : 1u << info->fraction_bits);
}

static double decode_narrow(const ScalarInfo *info, unsigned code) {
    unsigned magnitude = code & (sign_bit(info) - 1), one = 1u << info->fraction_bits;
    int exponent = (int)(magnitude >> info->fraction_bits);
    double value = (magnitude % one + (exponent ? one : 0)) *
                   power_of_two(MAX(exponent, 1) - exponent_bias(info) - info->fraction_bits);
    if (magnitude > largest_finite_code(info))
        value = info->specials == INFINITIES_AND_NANS && magnitude % one == 0 ? INFINITY : NAN;
    return code & sign_bit(info) ? -value : value;
}

static unsigned encode_narrow(const ScalarInfo *info, double value) {
    unsigned sign = signbit(value) ? sign_bit(info) : 0;
    if (isnan(value)) return sign_bit(info) - 1;
    unsigned overflow = largest_finite_code(info) + (info->specials != ALL_FINITE);
    int least = 1 - exponent_bias(info), exponent = value == 0 ? least : ilogb(value);
    if (exponent > exponent_bias(info) + 1) return sign | overflow;
    exponent = MAX(exponent, least);
    // Codes count steps upwards from zero, so a fraction that rounds up carries into the exponent.
    unsigned steps = (unsigned)rint(fabs(value) * power_of_two(info->fraction_bits - exponent));
    unsigned code = ((unsigned)(exponent - least) << info->fraction_bits) + steps;
    return sign | MIN(code, overflow);
}

// E8M0 is an exponent alone: it has no sign, no zero and one NaN.
enum { E8M0_BIAS = 127, E8M0_NAN = 255 };

static uint8_t encode_e8m0(double value) {
    if (!(value > 0) || isinf(value)) return E8M0_NAN;
    int exponent;
    bool nearer_below = frexp(value, &exponent) < 0.75;
    return (uint8_t)clamp(exponent - nearer_below + E8M0_BIAS, 0, E8M0_NAN);
}

static int64_t saturate_to_int(double value) {
    if (isnan(value)) return 0;
    if (value >= 0x1p63) return INT64_MAX;
    return value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

static int64_t load_integer(Scalar scalar, const void *data, int64_t index) {
    switch (scalar) {
    case SCALAR_BOOL: return ((const uint8_t *)data)[index] != 0;
    case SCALAR_INT8: return ((const int8_t *)data)[index];
    case SCALAR_INT16: return ((const int16_t *)data)[index];
    case SCALAR_INT32: return ((const int32_t *)data)[index];
    case SCALAR_UINT8: return ((const uint8_t *)data)[index];
    case SCALAR_UINT16: return ((const uint16_t *)data)[index];
    case SCALAR_UINT32: return ((const uint32_t *)data)[index];
    default: return ((const int64_t *)data)[index];
    }
}

static void store_integer(Scalar scalar, void *data, int64_t index, int64_t value) {
    switch (scalar_bytes(scalar)) {
    case 1: ((uint8_t *)data)[index] = scalar == SCALAR_BOOL ? value != 0 : (uint8_t)value; break;
    case 2: ((uint16_t *)data)[index] = (uint16_t)value; break;
    case 4: ((uint32_t *)data)[index] = (uint32_t)value; break;
    default: ((int64_t *)data)[index] = value; break;
    }
}

double scalar_load(Scalar scalar, const void *data, int64_t index) {
    if (scalar == SCALAR_FLOAT32) return ((const float *)data)[index];
    if (scalar == SCALAR_FLOAT64) return ((const double *)data)[index];
    if (scalar == SCALAR_UINT64) return (double)((const uint64_t *)data)[index];
    if (!scalar_is_float(scalar)) return (double)load_integer(scalar, data, index);
    int code = (int)load_integer(scalar_bytes(scalar) == 2 ? SCALAR_UINT16 : SCALAR_UINT8, data, index);
    if (scalar == SCALAR_FLOAT8_E8M0FNU) return code == E8M0_NAN ? NAN : power_of_two(code - E8M0_BIAS);
    return decode_narrow(&scalars[scalar], (unsigned)code);
}

int64_t scalar_load_int(Scalar scalar, const void *data, int64_t index) {
    if (scalar_is_float(scalar)) return saturate_to_int(scalar_load(scalar, data, index));
    return load_integer(scalar, data, index);
}

void scalar_store(Scalar scalar, void *data, int64_t index, double value) {
    if (scalar == SCALAR_FLOAT32) ((float *)data)[index] = (float)value;
    else if (scalar == SCALAR_FLOAT64) ((double *)data)[index] = value;
    else if (scalar == SCALAR_FLOAT8_E8M0FNU) store_integer(scalar, data, index, encode_e8m0(value));
    else if (scalar_is_float(scalar)) store_integer(scalar, data, index, encode_narrow(&scalars[scalar], value));
    else if (scalar == SCALAR_UINT64 && value >= 0x1p63)
        ((uint64_t *)data)[index] = value < 0x1p64 ? (uint64_t)value : UINT64_MAX;
    else store_integer(scalar, data, index, scalar == SCALAR_BOOL ? value != 0 : saturate_to_int(value));
}

void scalar_store_int(Scalar scalar, void *data, int64_t index, int64_t value) {
    if (scalar_is_float(scalar)) scalar_store(scalar, data, index, (double)value);
    else store_integer(scalar, data, index, value);
}

double scalar_round(Scalar scalar, double value) {
    union {
        uint8_t bytes[8];
        uint16_t half;
        uint32_t word;
        int64_t wide;
        float single;
        double full;
    } element = {0};
    scalar_store(scalar, &element, 0, value);
    return scalar_load(scalar, &element, 0);
}
