#include "formats/tflite/builtins.h"

#include <math.h>

static const DirectBuiltin direct_builtins[] = {
    {"ABS", "abs", FORM_UNARY, true},
    {"CEIL", "ceil", FORM_UNARY},
    {"COS", "cos", FORM_UNARY},
    {"ELU", "nn.elu", FORM_UNARY, true},
    {"EXP", "exp", FORM_UNARY, true},
    {"FLOOR", "floor", FORM_UNARY},
    {"HARD_SWISH", "nn.hard_swish", FORM_UNARY, true},
    {"LOG", "log", FORM_UNARY, true},
    {"LOGICAL_NOT", "logical_not", FORM_UNARY},
    {"LOGISTIC", "sigmoid", FORM_UNARY, true},
    {"NEG", "negative", FORM_UNARY, true},
    {"ROUND", "round", FORM_UNARY},
    {"RSQRT", "rsqrt", FORM_UNARY, true},
    {"SIGN", "sign", FORM_UNARY},
    {"SIN", "sin", FORM_UNARY},
    {"SQRT", "sqrt", FORM_UNARY, true},
    {"SQUARE", "square", FORM_UNARY},
    {"TANH", "tanh", FORM_UNARY, true},
    {"ADD", "add", FORM_ARITHMETIC, true},
    {"DIV", "divide", FORM_ARITHMETIC, true},
    {"MUL", "multiply", FORM_ARITHMETIC, true},
    {"SUB", "subtract", FORM_ARITHMETIC, true},
    {"ATAN2", "atan2", FORM_BINARY},
    {"BITWISE_XOR", "bitwise_xor", FORM_BINARY},
    {"EQUAL", "equal", FORM_BINARY, true},
    {"FLOOR_DIV", "floor_divide", FORM_BINARY},
    {"FLOOR_MOD", "floor_mod", FORM_BINARY},
    {"GREATER", "greater", FORM_BINARY, true},
    {"GREATER_EQUAL", "greater_equal", FORM_BINARY, true},
    {"LESS", "less", FORM_BINARY, true},
    {"LESS_EQUAL", "less_equal", FORM_BINARY, true},
    {"LOGICAL_AND", "logical_and", FORM_BINARY},
    {"LOGICAL_OR", "logical_or", FORM_BINARY},
    {"NOT_EQUAL", "not_equal", FORM_BINARY, true},
    {"POW", "power", FORM_BINARY},
    {"SQUARED_DIFFERENCE", "squared_difference", FORM_BINARY, true},
    {"MAXIMUM", "maximum", FORM_STORED, true},
    {"MINIMUM", "minimum", FORM_STORED, true},
    {"MEAN", "mean", FORM_REDUCTION, true},
    {"REDUCE_MAX", "max", FORM_REDUCTION, true},
    {"REDUCE_MIN", "min", FORM_REDUCTION, true},
    {"REDUCE_ALL", "min", FORM_REDUCTION},
    {"REDUCE_ANY", "max", FORM_REDUCTION},
    {"REDUCE_PROD", "prod", FORM_REDUCTION},
    {"SUM", "sum", FORM_REDUCTION, true},
};

static const ClipBuiltin clips[] = {
    {"RELU", 0, INFINITY, true},
    {"RELU6", 0, 6, true},
    {"RELU_N1_TO_1", -1, 1, true},
    {"RELU_0_TO_1", 0, 1},
};

const char *const subgraph_options[] = {"then_subgraph_index", "else_subgraph_index", "cond_subgraph_index",
                                        "body_subgraph_index", NULL};

const DirectBuiltin *direct_for_builtin(const char *builtin) {
    for (size_t i = 0; i < COUNT_OF(direct_builtins); i++)
        if (str_equal(direct_builtins[i].builtin, builtin)) return &direct_builtins[i];
    return NULL;
}

const DirectBuiltin *direct_for_op(const char *op) {
    for (size_t i = 0; i < COUNT_OF(direct_builtins); i++)
        if (str_equal(direct_builtins[i].op, op)) return &direct_builtins[i];
    return NULL;
}

const ClipBuiltin *clip_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(clips); i++)
        if (str_equal(clips[i].name, name)) return &clips[i];
    return NULL;
}

const ClipBuiltin *clip_between(double low, double high) {
    for (size_t i = 0; i < COUNT_OF(clips); i++)
        if (clips[i].low == low && clips[i].high == high) return &clips[i];
    return NULL;
}
