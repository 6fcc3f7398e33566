// Functions of numbers: Python's `math` and its rounding, and linear algebra.
#include <math.h>

#include "sema/eval/builtins/svd.h"
#include "sema/eval/frame.h"

typedef enum Function1 { SQRT, EXP, LOG, LOG2, TANH, ERF, SIN, COS, FLOOR, CEIL, TRUNCATE, ROUND } Function1;

static double (*const FUNCTIONS[])(double) = {sqrt, exp, log, log2, tanh, erf, sin, cos, floor, ceil, trunc, nearbyint};

static Value real_function(BuiltinCall *call) {
    double x = call->args[0].real, y = FUNCTIONS[call->builtin->variant](x);
    if (isfinite(y) || !isfinite(x)) return value_float(y);
    return eval_refuse(call->eval, call->span, "`%s` has no finite value at %g", call->builtin->name, x);
}

static Value to_integer(BuiltinCall *call) {
    Value value = call->args[0];
    if (value.kind == VALUE_DIM) return value;
    if (value_is_integer(value)) return value_int(value.integer);
    if (value.kind != VALUE_FLOAT) return builtin_expected(call, 0, "a number");
    double whole = FUNCTIONS[call->builtin->variant](value.real);
    if (whole >= -0x1p63 && whole < 0x1p63) return value_int((int64_t)whole);
    return eval_refuse(call->eval, call->span, "%g does not fit in a 64-bit integer", value.real);
}

static Value greatest_common_divisor(BuiltinCall *call) {
    uint64_t result = 0;
    vec_each(item, call->args[0].list)
        for (uint64_t other = item->integer < 0 ? -(uint64_t)item->integer : (uint64_t)item->integer; other;) {
            uint64_t rest = result % other;
            result = other;
            other = rest;
        }
    return value_int((int64_t)result);
}

static Value divide_with_rest(BuiltinCall *call) {
    Value pair[2] = {number_binary(call->eval, OPERATOR_FLOOR_DIVIDE, call->args[0], call->args[1], call->span)};
    if (failed(pair[0])) return ERROR_VALUE;
    pair[1] = number_binary(call->eval, OPERATOR_MODULO, call->args[0], call->args[1], call->span);
    return value_tuple(call->eval->arena, pair, 2);
}

static Value fraction_and_exponent(BuiltinCall *call) {
    int exponent;
    double fraction = frexp(call->args[0].real, &exponent);
    return value_tuple(call->eval->arena, (Value[]){value_float(fraction), value_int(exponent)}, 2);
}

static Value is_finite(BuiltinCall *call) {
    return value_bool(isfinite(call->args[0].real));
}

static Value constant(BuiltinCall *call) {
    return value_float((double[]){M_PI, M_E, INFINITY, NAN}[call->builtin->variant]);
}

const Builtin math_builtins[] = {
    {"int", "x", "A number without its fraction.", to_integer, TRUNCATE},
    {"round", "x", "The nearest integer; of two, the even one.", to_integer, ROUND},
    {"divmod", "a, b", "`(a // b, a % b)`.", divide_with_rest},
    {"math.floor", "x", "The largest integer that is not above a number.", to_integer, FLOOR},
    {"math.ceil", "x", "The smallest integer that is not below a number.", to_integer, CEIL},
    {"math.sqrt", "x: float", "The square root.", real_function, SQRT},
    {"math.exp", "x: float", "The exponential.", real_function, EXP},
    {"math.log", "x: float", "The natural logarithm.", real_function, LOG},
    {"math.log2", "x: float", "The logarithm to base 2.", real_function, LOG2},
    {"math.tanh", "x: float", "The hyperbolic tangent.", real_function, TANH},
    {"math.erf", "x: float", "The error function.", real_function, ERF},
    {"math.sin", "x: float", "The sine.", real_function, SIN},
    {"math.cos", "x: float", "The cosine.", real_function, COS},
    {"math.gcd", "*integers: ints", "The greatest common divisor.", greatest_common_divisor},
    {"math.frexp", "x: float", "`(m, e)` such that `x == m * 2**e` and `0.5 <= abs(m) < 1`.", fraction_and_exponent},
    {"math.isfinite", "x: float", "Whether a number is neither infinite nor NaN.", is_finite},
    {"R.linalg.svd", "matrix",
     "`(u, s, vh)` of a constant, such that it is `(u * s) @ vh`, with the singular values `s` from the largest down.",
     builtin_svd},
    {"math.pi", NULL, "3.14159...", constant, 0},
    {"math.e", NULL, "2.71828...", constant, 1},
    {"math.inf", NULL, "Infinity.", constant, 2},
    {"math.nan", NULL, "Not a number.", constant, 3},
    {0},
};
