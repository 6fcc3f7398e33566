// Functions of the corresponding elements of two or three tensors, which broadcast.
#include <math.h>

#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/movement/selection.h"
#include "sema/ops/quantised/kernels.h"

typedef enum Arithmetic {
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    MINIMUM,
    MAXIMUM,
    SQUARED_DIFFERENCE, // the last that has a quantised kernel
    FLOOR_DIVIDE,
    MOD,
    FLOOR_MOD,
    POWER,
    ATAN2,
    LOG_ADD_EXP,
    LOGICAL_AND,
    LOGICAL_OR,
    LOGICAL_XOR,
    BITWISE_AND, // the first that has no meaning for floats
    BITWISE_OR,
    BITWISE_XOR,
    LEFT_SHIFT,
    RIGHT_SHIFT,
} Arithmetic;

static const QuantisedBinary quantised_kernels[] = {
    [ADD] = QUANTISED_ADD,
    [SUBTRACT] = QUANTISED_SUBTRACT,
    [MULTIPLY] = QUANTISED_MULTIPLY,
    [DIVIDE] = QUANTISED_DIVIDE,
    [MINIMUM] = QUANTISED_MINIMUM,
    [MAXIMUM] = QUANTISED_MAXIMUM,
    [SQUARED_DIFFERENCE] = QUANTISED_SQUARED_DIFFERENCE,
};

static double real_floor_mod(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// `storage` is the type in which a quotient is rounded before its floor is taken.
static double apply_real(Arithmetic kind, double a, double b, Scalar storage) {
    switch (kind) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case MINIMUM: return a < b || isnan(a) ? a : b;
    case MAXIMUM: return a > b || isnan(a) ? a : b;
    case SQUARED_DIFFERENCE: return (a - b) * (a - b);
    case FLOOR_DIVIDE: return floor(scalar_round(storage, a / b));
    case MOD: return fmod(a, b);
    case FLOOR_MOD: return real_floor_mod(a, b);
    case POWER: return pow(a, b);
    case ATAN2: return atan2(a, b);
    case LOG_ADD_EXP: return a == b ? a + M_LN2 : fmax(a, b) + log1p(exp(-fabs(a - b)));
    case LOGICAL_AND: return a != 0 && b != 0;
    case LOGICAL_OR: return a != 0 || b != 0;
    default: return (a != 0) != (b != 0);
    }
}

// A negative power is a fraction, which is cut to zero unless the base is 1 or -1.
static Integer integer_power(Integer base, Integer exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    Integer power = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base = wrapping_multiply(base, base))
        if (bits & 1) power = wrapping_multiply(power, base);
    return power;
}

static Integer apply_integer(Arithmetic kind, Integer a, Integer b) {
    switch (kind) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return wrapping_multiply(a, b);
    case DIVIDE: return a / b;
    case MINIMUM: return MIN(a, b);
    case MAXIMUM: return MAX(a, b);
    case SQUARED_DIFFERENCE: return wrapping_multiply(a - b, a - b);
    case FLOOR_DIVIDE: return a / b - (a % b != 0 && (a < 0) != (b < 0));
    case MOD: return a % b;
    case FLOOR_MOD: return (a % b + b) % b;
    case POWER: return integer_power(a, b);
    case BITWISE_AND: return a & b;
    case BITWISE_OR: return a | b;
    case BITWISE_XOR: return a ^ b;
    case LEFT_SHIFT: return b < 0 || b > 63 ? 0 : (uint64_t)a << b;
    case RIGHT_SHIFT: return a >> (b < 0 || b > 64 ? 64 : b);
    default: return (Integer)apply_real(kind, (double)a, (double)b, SCALAR_FLOAT64);
    }
}

static const Tensor *broadcast_operand(Run *run, int position) {
    return broadcast(run->scratch, run_operand(run, position), &run->out->shape);
}

static const Type *infer_arithmetic(Infer *in) {
    DType dtype;
    bool fits = in->call->op->traits & OP_QUANTISED ? infer_rescaled(in, (const char *[]){"x1", "x2", NULL}, &dtype)
                                                    : infer_same_dtype(in, "x1", "x2", &dtype);
    Arithmetic kind = *(const Arithmetic *)in->call->op->variant;
    if (fits && (kind == ADD || kind == SUBTRACT)) fits = infer_sum_scales(in, "x1", "x2", dtype);
    return fits ? infer_broadcast(in, "x1", "x2", dtype) : NULL;
}

// The four operations on float32, which give the same bits as they do by way of doubles, in a fraction of the time.
VECTORISED static void apply_singles(Arithmetic kind, const float *a, const float *b, float *out, int64_t count) {
    if (kind == ADD)
        for (int64_t i = 0; i < count; i++) out[i] = a[i] + b[i];
    if (kind == SUBTRACT)
        for (int64_t i = 0; i < count; i++) out[i] = a[i] - b[i];
    if (kind == MULTIPLY)
        for (int64_t i = 0; i < count; i++) out[i] = a[i] * b[i];
    if (kind == DIVIDE)
        for (int64_t i = 0; i < count; i++) out[i] = a[i] / b[i];
}

static bool run_arithmetic(Run *run) {
    Arithmetic kind = *(const Arithmetic *)run->call->op->variant;
    Scalar storage = run->out->dtype.storage;
    int64_t count = tensor_count(run->out);
    if (run->out->dtype.quant) {
        quantised_binary(run, quantised_kernels[kind], run_operand(run, 0), run_operand(run, 1));
    } else if (storage == SCALAR_FLOAT32 && kind <= DIVIDE) {
        apply_singles(kind, broadcast_operand(run, 0)->data, broadcast_operand(run, 1)->data, run->out->data, count);
    } else if (scalar_is_float(storage)) {
        if (kind >= BITWISE_AND) return run_error(run, "has no meaning for %s", scalar_name(storage));
        double *a = tensor_reals(run->scratch, broadcast_operand(run, 0));
        const double *b = tensor_reals(run->scratch, broadcast_operand(run, 1));
        for (int64_t i = 0; i < count; i++) a[i] = apply_real(kind, a[i], b[i], storage);
        tensor_store_reals(run->out, a);
    } else {
        bool divides = kind == DIVIDE || kind == FLOOR_DIVIDE || kind == MOD || kind == FLOOR_MOD;
        Integer *a = tensor_integers(run->scratch, broadcast_operand(run, 0));
        const Integer *b = tensor_integers(run->scratch, broadcast_operand(run, 1));
        for (int64_t i = 0; i < count; i++) {
            if (divides && b[i] == 0) return run_error(run, "divides an integer by zero");
            a[i] = apply_integer(kind, a[i], b[i]);
        }
        tensor_store_integers(run->out, a);
    }
    return true;
}

// A comparison is the set of outcomes for which it holds.
typedef enum Ordering { BELOW = 1, EQUAL = 2, ABOVE = 4, UNORDERED = 8 } Ordering;

static bool is_quantised_byte(DType dtype) {
    return dtype.quant && scalar_bits(dtype.storage) == 8;
}

// Plain numbers of any two types compare. Quantised ones must share a type, or at 8 bits just their storage.
static const Type *infer_comparison(Infer *in) {
    DType dtype, a = arg_type(in->call, "x1")->dtype, b = arg_type(in->call, "x2")->dtype;
    bool rescales = is_quantised_byte(a) && b.quant && a.storage == b.storage;
    if ((a.quant || b.quant) && !rescales && !infer_same_dtype(in, "x1", "x2", &dtype)) return NULL;
    return infer_broadcast(in, "x1", "x2", PLAIN(SCALAR_BOOL));
}

#define OUTCOME(a, b) ((a) < (b) ? BELOW : (a) > (b) ? ABOVE : (a) == (b) ? EQUAL : UNORDERED)

static const Tensor *compared_operand(Run *run, int position) {
    const Tensor *x = run_operand(run, position);
    return broadcast(run->scratch, is_quantised_byte(x->dtype) ? quantised_keys(run->scratch, x) : x, &run->out->shape);
}

static bool run_comparison(Run *run) {
    unsigned holds = *(const unsigned *)run->call->op->variant;
    const Tensor *x1 = compared_operand(run, 0), *x2 = compared_operand(run, 1);
    bool *out = run->out->data;
    if (scalar_is_float(x1->dtype.storage) || scalar_is_float(x2->dtype.storage)) {
        const double *a = tensor_reals(run->scratch, x1), *b = tensor_reals(run->scratch, x2);
        for (int64_t i = tensor_count(x1); i-- > 0;) out[i] = holds & OUTCOME(a[i], b[i]);
    } else {
        const Integer *a = tensor_integers(run->scratch, x1), *b = tensor_integers(run->scratch, x2);
        for (int64_t i = tensor_count(x1); i-- > 0;) out[i] = holds & OUTCOME(a[i], b[i]);
    }
    return true;
}

static const Type *infer_where(Infer *in) {
    const Type *condition = arg_type(in->call, "condition");
    DType dtype;
    if (dtype_fit(condition->dtype, PLAIN(SCALAR_BOOL)) == FIT_NEVER)
        return infer_fail(in, "condition", "needs a bool condition, not %s",
                          dtype_text(in->ctx->arena, condition->dtype));
    const Type *values = infer_same_dtype(in, "x1", "x2", &dtype) ? infer_broadcast(in, "x1", "x2", dtype) : NULL;
    if (!values) return NULL;
    Lengths lengths = lengths_of(values);
    if (!lengths_broadcast(&lengths, condition))
        return infer_fail(in, "condition", "cannot broadcast a condition of shape %s with values of shape %s",
                          dims_text(in->ctx, condition->dims, condition->rank),
                          dims_text(in->ctx, values->dims, values->rank));
    return infer_tensor(in, dtype, &lengths);
}

static bool run_where(Run *run) {
    const Tensor *condition = broadcast_operand(run, 0), *a = broadcast_operand(run, 1), *b = broadcast_operand(run, 2);
    for (int64_t i = tensor_count(run->out); i-- > 0;)
        element_copy(run->out, i, tensor_get_int(condition, i) ? a : b, i);
    return true;
}

static const Type *infer_fma(Infer *in) {
    static const char *const operands[] = {"x1", "x2", "x3"};
    Lengths lengths = {.rank = UNKNOWN_RANK, .are_known = true};
    DType dtype = arg_type(in->call, "x1")->dtype, pair;
    for (int i = 0; i < 3; i++) {
        const char *operand = operands[i], *next = operands[(i + 1) % 3];
        if (!infer_same_dtype(in, operand, next, &pair) || !infer_same_shape(in, operand, next)) return NULL;
        if (pair.storage == SCALAR_UNKNOWN) dtype = pair;
        const Type *type = arg_type(in->call, operand);
        lengths.rank = MAX(lengths.rank, type->rank);
        lengths.are_known &= type->dims != NULL;
    }
    if (lengths.are_known) lengths = lengths_of(arg_type(in->call, "x1"));
    return infer_tensor(in, dtype, &lengths);
}

static bool run_fma(Run *run) {
    Arena *scratch = run->scratch;
    const Tensor *x1 = run_operand(run, 0), *x2 = run_operand(run, 1), *x3 = run_operand(run, 2);
    if (scalar_is_float(x1->dtype.storage)) {
        double *a = tensor_reals(scratch, x1), *b = tensor_reals(scratch, x2), *c = tensor_reals(scratch, x3);
        for (int64_t i = tensor_count(x1); i-- > 0;) a[i] = a[i] * b[i] + c[i];
        tensor_store_reals(run->out, a);
    } else {
        Integer *a = tensor_integers(scratch, x1), *b = tensor_integers(scratch, x2), *c = tensor_integers(scratch, x3);
        for (int64_t i = tensor_count(x1); i-- > 0;) a[i] = wrapping_multiply(a[i], b[i]) + c[i];
        tensor_store_integers(run->out, a);
    }
    return true;
}

#define PAIR "x1: Tensor, x2: Tensor"
#define BINARY(name, signature, kind, doc, traits)                                                                     \
    { name, signature, doc, traits, infer_arithmetic, run_arithmetic, VARIANT(Arithmetic, kind) }
#define RESCALING(name, kind, doc, traits)                                                                             \
    BINARY(name, PAIR ", *, out_dtype: dtype = None", kind, doc, OP_QUANTISED | (traits))
#define PLAIN_ONLY(name, kind, doc) BINARY(name, PAIR, kind, doc, 0)
#define COMPARISON(name, outcomes, doc)                                                                                \
    { name, PAIR, doc, OP_QUANTISED, infer_comparison, run_comparison, VARIANT(unsigned, outcomes) }

const Op binary_ops[] = {
    RESCALING("add", ADD, "`x1 + x2`.", OP_COMMUTATIVE),
    RESCALING("subtract", SUBTRACT, "`x1 - x2`.", 0),
    RESCALING("multiply", MULTIPLY, "`x1 * x2`.", OP_COMMUTATIVE),
    RESCALING("divide", DIVIDE, "`x1 / x2`. Integers round towards zero.", 0),
    RESCALING("minimum", MINIMUM, "The smaller of two elements, or NaN if either is.", 0),
    RESCALING("maximum", MAXIMUM, "The larger of two elements, or NaN if either is.", 0),
    RESCALING("squared_difference", SQUARED_DIFFERENCE, "`(x1 - x2) ** 2`, rounded once.", OP_EXTENSION),
    PLAIN_ONLY("floor_divide", FLOOR_DIVIDE, "`x1 // x2`: the quotient, rounded down."),
    PLAIN_ONLY("mod", MOD, "`x1 % x2`: the remainder, with the sign of `x1`."),
    PLAIN_ONLY("floor_mod", FLOOR_MOD, "The remainder, with the sign of `x2`."),
    PLAIN_ONLY("power", POWER, "`x1 ** x2`."),
    PLAIN_ONLY("atan2", ATAN2, "The angle of the point (`x2`, `x1`), in radians."),
    PLAIN_ONLY("log_add_exp", LOG_ADD_EXP, "`log(exp(x1) + exp(x2))`, without overflow."),
    PLAIN_ONLY("logical_and", LOGICAL_AND, "1 where both elements are non-zero, else 0."),
    PLAIN_ONLY("logical_or", LOGICAL_OR, "1 where either element is non-zero, else 0."),
    PLAIN_ONLY("logical_xor", LOGICAL_XOR, "1 where just one element is non-zero, else 0."),
    PLAIN_ONLY("bitwise_and", BITWISE_AND, "The bits that both elements have."),
    PLAIN_ONLY("bitwise_or", BITWISE_OR, "The bits that either element has."),
    PLAIN_ONLY("bitwise_xor", BITWISE_XOR, "The bits that just one element has."),
    PLAIN_ONLY("left_shift", LEFT_SHIFT, "`x1` shifted left by `x2` bits."),
    PLAIN_ONLY("right_shift", RIGHT_SHIFT, "`x1` shifted right by `x2` bits, keeping its sign."),
    COMPARISON("equal", EQUAL, "Whether the elements are equal."),
    COMPARISON("not_equal", BELOW | ABOVE | UNORDERED, "Whether the elements differ."),
    COMPARISON("less", BELOW, "`x1 < x2`."),
    COMPARISON("less_equal", BELOW | EQUAL, "`x1 <= x2`."),
    COMPARISON("greater", ABOVE, "`x1 > x2`."),
    COMPARISON("greater_equal", ABOVE | EQUAL, "`x1 >= x2`."),
    {"where", "condition: Tensor, " PAIR, "`x1` where the condition holds, else `x2`.", OP_QUANTISED, infer_where,
     run_where},
    {"ewise_fma", PAIR ", x3: Tensor", "`x1 * x2 + x3`, for tensors of one shape.", 0, infer_fma, run_fma},
    {0},
};
