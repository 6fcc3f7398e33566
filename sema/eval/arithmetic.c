// Python's unary and binary operators, on numbers, dimensions, sequences and tensors.
#include <math.h>

#include "sema/eval/frame.h"

static const char *const TENSOR_OPERATORS[] = {
    [OPERATOR_ADD] = "add",
    [OPERATOR_SUBTRACT] = "subtract",
    [OPERATOR_MULTIPLY] = "multiply",
    [OPERATOR_DIVIDE] = "divide",
    [OPERATOR_FLOOR_DIVIDE] = "floor_divide",
    [OPERATOR_MODULO] = "mod",
    [OPERATOR_POWER] = "power",
    [OPERATOR_MATMUL] = "matmul",
    [OPERATOR_SHIFT_LEFT] = "left_shift",
    [OPERATOR_SHIFT_RIGHT] = "right_shift",
    [OPERATOR_BIT_AND] = "bitwise_and",
    [OPERATOR_BIT_OR] = "bitwise_or",
    [OPERATOR_BIT_XOR] = "bitwise_xor",
    [OPERATOR_NEGATE] = "negative",
    [OPERATOR_INVERT] = "bitwise_not",
};

static Value report_operands(Eval *eval, Operator op, Value a, Value b, Span span) {
    eval_error(eval, span, "`%s` cannot combine %s and %s", operator_spelling(op), describe(a), describe(b));
    const Class *class = value_as(a, OBJECT_CLASS);
    if (class && class->decorator.kind == DECORATOR_REWRITER)
        add_help(eval->ctx, "rules need no joining: all those of a file apply, in the order in which they stand");
    return ERROR_VALUE;
}

static bool integer_power(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent > 0; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result)) return false;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return false;
    }
    return true;
}

// Applies an operator to two integers. Returns false if the result does not fit in 64 bits.
static bool integer_binary(Operator op, int64_t a, int64_t b, int64_t *result) {
    switch (op) {
    case OPERATOR_ADD: return !__builtin_add_overflow(a, b, result);
    case OPERATOR_SUBTRACT: return !__builtin_sub_overflow(a, b, result);
    case OPERATOR_MULTIPLY: return !__builtin_mul_overflow(a, b, result);
    case OPERATOR_POWER: return integer_power(a, b, result);
    case OPERATOR_SHIFT_LEFT:
        *result = 0;
        return a == 0 || (b < 64 && !__builtin_mul_overflow(a, (uint64_t)1 << b, result));
    case OPERATOR_FLOOR_DIVIDE:
        if (b == -1) return !__builtin_sub_overflow(0, a, result);
        *result = floor_div(a, b);
        break;
    case OPERATOR_MODULO: *result = b == -1 ? 0 : floor_mod(a, b); break;
    case OPERATOR_SHIFT_RIGHT: *result = a >> MIN(b, 63); break;
    case OPERATOR_BIT_AND: *result = a & b; break;
    case OPERATOR_BIT_OR: *result = a | b; break;
    default: *result = a ^ b; break;
    }
    return true;
}

static double float_binary(Operator op, double a, double b) {
    double rest = op == OPERATOR_MODULO || op == OPERATOR_FLOOR_DIVIDE ? fmod(a, b) : 0;
    if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
    switch (op) {
    case OPERATOR_ADD: return a + b;
    case OPERATOR_SUBTRACT: return a - b;
    case OPERATOR_MULTIPLY: return a * b;
    case OPERATOR_DIVIDE: return a / b;
    case OPERATOR_FLOOR_DIVIDE: return round((a - rest) / b);
    case OPERATOR_MODULO: return rest;
    default: return pow(a, b);
    }
}

static Value dim_binary(Eval *eval, Operator op, Value a, Value b, Span span) {
    static Dim (*const operations[OPERATOR_BIT_XOR + 1])(Context *, Dim, Dim) = {
        [OPERATOR_ADD] = dim_add,      [OPERATOR_SUBTRACT] = dim_sub,
        [OPERATOR_MULTIPLY] = dim_mul, [OPERATOR_FLOOR_DIVIDE] = dim_floordiv,
        [OPERATOR_MODULO] = dim_mod,
    };
    if ((op == OPERATOR_SHIFT_LEFT || op == OPERATOR_SHIFT_RIGHT) && b.kind == VALUE_INT && (uint64_t)b.integer < 63)
        return dim_binary(eval, op == OPERATOR_SHIFT_LEFT ? OPERATOR_MULTIPLY : OPERATOR_FLOOR_DIVIDE, a,
                          value_int(INT64_C(1) << b.integer), span);
    // The normal form makes each operation cost more than a step.
    if (!spend_steps(eval, 16, span)) return ERROR_VALUE;
    if (operations[op] && a.kind != VALUE_FLOAT && b.kind != VALUE_FLOAT)
        return value_dim(eval->arena, operations[op](eval->ctx, value_to_dim(a), value_to_dim(b)));
    return eval_refuse(eval, span, "`%s` needs numbers here, and `%s` is symbolic", operator_spelling(op),
                       value_text(eval->ctx, a.kind == VALUE_DIM ? a : b));
}

Value number_binary(Eval *eval, Operator op, Value a, Value b, Span span) {
    if ((!value_is_number(a) && a.kind != VALUE_DIM) || (!value_is_number(b) && b.kind != VALUE_DIM) ||
        op == OPERATOR_MATMUL)
        return report_operands(eval, op, a, b, span);
    bool divides = op == OPERATOR_DIVIDE || op == OPERATOR_FLOOR_DIVIDE || op == OPERATOR_MODULO;
    if (divides && b.kind != VALUE_DIM && value_to_double(b) == 0) return eval_refuse(eval, span, "division by zero");
    if (a.kind == VALUE_DIM || b.kind == VALUE_DIM) return dim_binary(eval, op, a, b, span);

    bool are_integers = value_is_integer(a) && value_is_integer(b), is_bitwise = op >= OPERATOR_SHIFT_LEFT;
    if (is_bitwise && !are_integers) return report_operands(eval, op, a, b, span);
    if (!are_integers || op == OPERATOR_DIVIDE || (op == OPERATOR_POWER && b.integer < 0))
        return value_float(float_binary(op, value_to_double(a), value_to_double(b)));
    if ((op == OPERATOR_SHIFT_LEFT || op == OPERATOR_SHIFT_RIGHT) && b.integer < 0)
        return eval_refuse(eval, span, "a shift cannot be negative");
    int64_t result;
    if (!integer_binary(op, a.integer, b.integer, &result))
        return eval_refuse(eval, span, "the result does not fit in a 64-bit integer");
    return op >= OPERATOR_BIT_AND && a.kind == VALUE_BOOL && b.kind == VALUE_BOOL ? value_bool(result)
                                                                                  : value_int(result);
}

// `first` some number of times, then `last`. The result is of the kind of `first`.
static Value join(Eval *eval, Value first, int64_t times, Value last, Span span) {
    bool is_string = first.kind == VALUE_STRING;
    int64_t each = is_string ? (int64_t)strlen(first.string) : first.list->count;
    times = each ? clamp(times, 0, MAX_STEPS + 1) : 0;
    int64_t total = each * times + (is_string ? (int64_t)strlen(last.string) : last.list->count);
    if (!spend_steps(eval, total, span)) return ERROR_VALUE;
    if (is_string) {
        Text text = {.arena = eval->arena};
        for (int64_t i = 0; i <= times; i++) text_append(&text, i < times ? first.string : last.string);
        return value_string(eval->ctx, text_string(&text));
    }
    Value result = value_tuple(eval->arena, NULL, (int)total);
    for (int64_t i = 0; i < total; i++)
        result.list->items[i] = i < each * times ? first.list->items[i % each] : last.list->items[i - each * times];
    result.kind = first.kind;
    result.list->arena = eval->arena;
    return result;
}

static Value repeat(Eval *eval, Value items, int64_t times, Span span) {
    return join(eval, items, times, items.kind == VALUE_STRING ? value_name("") : value_new_list(eval->arena), span);
}

// `R.prim_value(3)` computes as the number does.
static Value unwrap_scalar(Value value) {
    const Node *node = value.kind == VALUE_NODE ? node_resolve(value.node) : NULL;
    return node && node->kind == NODE_LITERAL && node->type->kind == TYPE_PRIM ? node->literal : value;
}

bool scalars_as_dims(Eval *eval, Value *a, Value *b, Span span) {
    if (!eval->graph || (a->kind != VALUE_NODE && b->kind != VALUE_NODE)) return true;
    Value first = scalar_as_number(eval->ctx, *a), second = scalar_as_number(eval->ctx, *b);
    if (!value_is_dim(first) || !value_is_dim(second)) return true;
    *a = first;
    *b = second;
    return check_dims_defined(eval, first, span) && check_dims_defined(eval, second, span);
}

Value eval_binary(Eval *eval, Operator op, Argument left, Argument right, Span span) {
    Value a = unwrap_scalar(left.value), b = unwrap_scalar(right.value);
    if (failed(a) || failed(b) || !scalars_as_dims(eval, &a, &b, span)) return ERROR_VALUE;
    if (a.kind == VALUE_NODE || b.kind == VALUE_NODE)
        return call_operator(eval, TENSOR_OPERATORS[op], (Argument[]){left, right}, 2, span);
    if (is_void(a) || is_void(b)) return UNKNOWN_VALUE;
    bool a_has_items = value_is_sequence(a) || a.kind == VALUE_STRING;
    bool b_has_items = value_is_sequence(b) || b.kind == VALUE_STRING;
    if (op == OPERATOR_ADD && a_has_items && b_has_items && value_is_sequence(a) == value_is_sequence(b))
        return join(eval, a, 1, b, span);
    if (op == OPERATOR_MULTIPLY && a_has_items && value_is_integer(b)) return repeat(eval, a, b.integer, span);
    if (op == OPERATOR_MULTIPLY && b_has_items && value_is_integer(a)) return repeat(eval, b, a.integer, span);
    return number_binary(eval, op, a, b, span);
}

Value eval_fold(Eval *eval, Operator op, const Argument *operands, int count, Span span) {
    Value total = operands[0].value;
    for (int i = 1; i < count; i++)
        total = eval_binary(eval, op, (Argument){.value = total, .span = span}, operands[i], span);
    return total;
}

Value eval_unary(Eval *eval, Operator op, Value operand, Span span) {
    operand = unwrap_scalar(operand);
    if (is_void(operand)) return passed_on(operand);
    if (op == OPERATOR_NOT && operand.kind == VALUE_DIM)
        return value_dim(eval->arena, dim_compare_equal(eval->ctx, *operand.dim, dim_const(0)));
    if (op == OPERATOR_NOT) {
        Truth truth = eval_truth(eval, operand, span);
        return truth == TRUTH_FAILED ? ERROR_VALUE : truth == TRUTH_UNKNOWN ? UNKNOWN_VALUE : value_bool(!truth);
    }
    if (operand.kind == VALUE_NODE)
        return op == OPERATOR_PLUS
                   ? operand
                   : call_operator(eval, TENSOR_OPERATORS[op], &(Argument){.value = operand, .span = span}, 1, span);
    if (!value_is_number(operand) && operand.kind != VALUE_DIM)
        return eval_error(eval, span, "`%s` needs a number, not %s", operator_spelling(op), describe(operand));
    if (op == OPERATOR_INVERT) return number_binary(eval, OPERATOR_BIT_XOR, operand, value_int(-1), span);
    return number_binary(eval, OPERATOR_MULTIPLY, operand, value_int(op == OPERATOR_PLUS ? 1 : -1), span);
}
