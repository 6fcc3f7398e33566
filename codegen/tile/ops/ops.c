// The table of the tile back end's operators, and the definitions of those that models themselves call.
#include <math.h>

#include "codegen/tile/ops/native.h"
#include "sema/ops/elements.h"
#include "sema/ops/infer.h"

enum {
    BLOCK = 32,            // the elements that share a scale in the MX formats
    LARGEST_PIN = 1 << 24, // the largest size that a command's fields hold
};

// `R.matmul` reads only the parameters that these operators share with it.
static const Type *infer_as_matmul(Infer *in) {
    DType result = arg_dtype(in->call, "out_dtype");
    if (!scalar_is_float(result.storage)) return infer_error(in, "out_dtype", "%s gives floats", infer_name(in));
    return op_find(in->ctx, "matmul")->infer(in);
}

static bool run_as_matmul(Run *run, const Tensor *a, const Tensor *b) {
    Call call = *run->call;
    call.args = COPY_ARRAY(run->scratch, Value, call.args, call.signature->count);
    call.args[param_index(call.signature, "x1")] = value_tensor(a);
    call.args[param_index(call.signature, "x2")] = value_tensor(b);
    Run plain = *run;
    plain.call = &call;
    return op_find(run->ctx, "matmul")->run(&plain);
}

static bool check_storage(Infer *in, const char *param, const char *wanted, const Scalar *choices) {
    Scalar storage = arg_type(in->call, param)->dtype.storage;
    for (; *choices; choices++)
        if (storage == *choices || storage == SCALAR_UNKNOWN) return true;
    return infer_error(in, param, "%s needs `%s` in %s, not %s", infer_name(in), param, wanted, scalar_name(storage));
}

static const Type *infer_tf32(Infer *in) {
    const Scalar single[] = {SCALAR_FLOAT32, 0};
    if (!check_storage(in, "x1", "float32", single) || !check_storage(in, "x2", "float32", single) ||
        infer_choice(in, "ties", (const char *[]){"even", "away", NULL}) < 0)
        return NULL;
    return infer_as_matmul(in);
}

// TF32 has the range of float32, and 10 bits of fraction.
static const Tensor *rounded_to_tf32(Run *run, const char *param) {
    const Tensor *x = arg_tensor(run->call, param);
    double (*whole)(double) = arg_is(run->call, "ties", "even") ? rint : round, *values = tensor_reals(run->scratch, x);
    for (int64_t i = 0, count = tensor_count(x); i < count; i++) {
        if (!isfinite(values[i]) || values[i] == 0) continue;
        int last_bit = MAX(ilogb(values[i]), -126) - 10;
        values[i] = ldexp(whole(ldexp(values[i], -last_bit)), last_bit);
    }
    Tensor *rounded = tensor_new(run->scratch, x->dtype, &x->shape);
    tensor_store_reals(rounded, values);
    return rounded;
}

static bool run_tf32(Run *run) {
    return run_as_matmul(run, rounded_to_tf32(run, "x1"), rounded_to_tf32(run, "x2"));
}

// K is the axis `from_last` places before the last.
static bool check_blocks(Infer *in, const char *param, const char *scales_param, int from_last) {
    const Scalar narrow[] = {SCALAR_FLOAT8_E4M3FN, SCALAR_FLOAT8_E5M2, SCALAR_FLOAT4_E2M1FN, 0};
    if (!check_storage(in, param, "float8_e4m3fn, float8_e5m2 or float4_e2m1fn", narrow) ||
        !check_storage(in, scales_param, "float8_e8m0fnu", (Scalar[]){SCALAR_FLOAT8_E8M0FNU, 0}))
        return false;
    const Type *x = arg_type(in->call, param), *scales = arg_type(in->call, scales_param);
    if (x->rank == UNKNOWN_RANK) return true;
    if (x->rank < 2) return infer_error(in, param, "%s needs operands with at least two axes", infer_name(in));
    if (!infer_rank(in, scales_param, x->rank)) return false;
    for (int axis = 0; x->dims && scales->dims && axis < x->rank; axis++) {
        bool is_depth = axis == x->rank - 1 - from_last;
        if (is_depth && !dim_is_static(x->dims[axis])) continue;
        Dim wanted = is_depth ? dim_const(ceil_div(x->dims[axis].value, BLOCK)) : x->dims[axis];
        if (dim_differs(scales->dims[axis], wanted))
            return infer_error(in, scales_param,
                               "%s needs one scale for each %d elements along K: axis %d of `%s` must be %s, not %s",
                               infer_name(in), BLOCK, axis, scales_param, dim_text(in->ctx, wanted),
                               dim_text(in->ctx, scales->dims[axis]));
    }
    return true;
}

static const Type *infer_mx(Infer *in) {
    return check_blocks(in, "x1", "x1_scales", 0) && check_blocks(in, "x2", "x2_scales", 1) ? infer_as_matmul(in)
                                                                                            : NULL;
}

static const Tensor *scaled_blocks(Run *run, const char *param, const char *scales_param, int from_last) {
    const Tensor *x = arg_tensor(run->call, param), *scales = arg_tensor(run->call, scales_param);
    int axis = x->shape.rank - 1 - from_last;
    int64_t inner = shape_product(&x->shape, axis + 1, x->shape.rank), depth = x->shape.dims[axis];
    Tensor *scaled = tensor_new(run->scratch, PLAIN(SCALAR_FLOAT32), &x->shape);
    for (int64_t i = 0, count = tensor_count(x); i < count; i++) {
        int64_t block = i / inner / depth * scales->shape.dims[axis] + i / inner % depth / BLOCK;
        tensor_set(scaled, i, tensor_get(x, i) * tensor_get(scales, block * inner + i % inner));
    }
    return scaled;
}

static bool run_mx(Run *run) {
    return run_as_matmul(run, scaled_blocks(run, "x1", "x1_scales", 0), scaled_blocks(run, "x2", "x2_scales", 1));
}

static const Type *infer_pin(Infer *in) {
    const Call *call = in->call;
    for (int i = 0; i < call->signature->count; i++) {
        const char *param = call->signature->params[i].name;
        if (call->args[i].kind == VALUE_INT && (call->args[i].integer < 1 || call->args[i].integer > LARGEST_PIN))
            return infer_error(in, param, "%s needs `%s` from 1 to %d", infer_name(in), param, LARGEST_PIN);
    }
    if (arg_given(call, "outer") && infer_choice(in, "outer", (const char *[]){"m", "n", NULL}) < 0) return NULL;
    return arg_type(call, "x");
}

#define LANES(its_name, opcode, its_signature, its_doc)                                                                \
    {                                                                                                                  \
        .name = "vector." its_name, .signature = (its_signature), .doc = (its_doc), .traits = OP_EXTENSION,            \
        .infer = infer_vector_lanes, .run = run_vector_lanes, .variant = &(const Opcode) {                             \
            opcode                                                                                                     \
        }                                                                                                              \
    }
#define ONE "x1: Tensor"
#define TWO "x1: Tensor, x2: Tensor"

const Op tile_ops[] = {
    {"matmul_tf32", "x1: Tensor, x2: Tensor, ties: str = \"even\", out_dtype: dtype = \"float32\"",
     "`R.matmul` of float32 operands that are first rounded to TF32, with ties to even or away from zero.",
     OP_EXTENSION, infer_tf32, run_tf32},
    {"matmul_mx", "x1: Tensor, x1_scales: Tensor, x2: Tensor, x2_scales: Tensor, out_dtype: dtype = \"float32\"",
     "`R.matmul` of 8-bit or 4-bit floats, with a power of two that scales each 32 elements along K.", OP_EXTENSION,
     infer_mx, run_mx},
    {"pin_tiles",
     "x: Tensor, *, m: int = None, k: int = None, n: int = None, ka: int = None, kb: int = None, m1: int = None, "
     "n1: int = None, outer: str = None, split_k: bool = False",
     "`x` itself. On a tile NPU it fixes the tiles of the matmul or convolution that makes `x`.",
     OP_EXTENSION | OP_QUANTISED, infer_pin, run_copy},
    {.name = "matrix.conv",
     .signature =
         "data: Tensor, weight: Tensor, pad_value: int, strides: ints = 1, padding: value = 0, dilation: ints = 1, "
         "groups: int = 1, data_layout: str = \"NCHW\", kernel_layout: str = \"OIHW\", out_layout: str = None, "
         "out_dtype: dtype = \"int32\"",
     .doc = "The sums of a convolution of int8, in one to three dimensions, whose padding holds `pad_value`.",
     .traits = OP_EXTENSION,
     .infer = infer_matrix_conv,
     .run = run_matrix_conv},
    {.name = "matrix.requantise",
     .signature = "sums: Tensor, mantissas: Tensor, exponents: Tensor, axis: int, out_dtype: dtype",
     .doc = "What a store with `fixed_scale` makes of a product's sums: TFLite's rescale by `mantissa * 2**(exponent - "
            "31)`, plus the zero point, saturated.",
     .traits = OP_EXTENSION | OP_QUANTISED,
     .infer = infer_matrix_requantise,
     .run = run_matrix_requantise},
    LANES("round_away", TILE_ROUND_AWAY, ONE, "The nearest whole number, with halves away from zero."),
    LANES("leading_zeros", TILE_LEADING_ZEROS, ONE, "How many of an int32's top bits are 0."),
    LANES("high_multiply", TILE_HIGH_MULTIPLY, TWO, "`x1 * x2 / 2**31` of int32, with halves rounded up."),
    LANES("shift_left", TILE_SHIFT_LEFT, TWO, "`x1 * 2**x2` of int32, which wraps."),
    LANES("shift_right", TILE_SHIFT_RIGHT, TWO, "`x1 / 2**x2` of int32, with halves rounded away from zero."),
    LANES("less", TILE_LESS, TWO, "1 where `x1 < x2` and else 0, in the operands' type."),
    LANES("equal", TILE_EQUAL, TWO, "1 where `x1 == x2` and else 0, in the operands' type."),
    LANES("mask", TILE_MASK, TWO, "`x1` where `x2` is not 0, and elsewhere -0, which changes no sum."),
    {.name = "vector.lookup",
     .signature = "x: Tensor, table: Tensor",
     .doc = "The entries of a table of 256 values of any type, by the bits of each byte.",
     .traits = OP_EXTENSION | OP_QUANTISED,
     .infer = infer_vector_lookup,
     .run = run_vector_lookup},
    {.name = "vector.reduce",
     .signature = "x: Tensor, kind: str, axes: ints",
     .doc = "The \"sum\", \"max\" or \"min\" over some axes, which keep a length of 1. A sum is int32 or float32.",
     .traits = OP_EXTENSION,
     .infer = infer_vector_reduce,
     .run = run_vector_reduce},
    {.name = "vector.pool",
     .signature = "x: Tensor, kind: str, counts: ints, taps: ints, strides: ints, dilation: ints, before: ints",
     .doc = "Likewise over `counts` windows along every axis. Taps outside `x` are left out.",
     .traits = OP_EXTENSION,
     .infer = infer_vector_pool,
     .run = run_vector_pool},
    {0},
};
