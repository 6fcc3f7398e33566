#include "formats/tflite/builtins.h"

#include <math.h>

// Where two rows have one operator of the language, export starts from the first.
static const DirectBuiltin direct_builtins[] = {
    {.builtin = "ABS", .op = "abs", .form = FORM_UNARY, .takes_quantised = true},
    {.builtin = "CEIL", .op = "ceil", .form = FORM_UNARY},
    {.builtin = "COS", .op = "cos", .form = FORM_UNARY},
    {.builtin = "ELU", .op = "nn.elu", .form = FORM_UNARY, .takes_quantised = true},
    {.builtin = "EXP", .op = "exp", .form = FORM_UNARY, .takes_quantised = true},
    {.builtin = "FLOOR", .op = "floor", .form = FORM_UNARY},
    {.builtin = "GELU", .op = "nn.gelu", .form = FORM_UNARY, .takes_quantised = true, .flag = "approximate"},
    {.builtin = "GELU",
     .op = "nn.gelu_tanh",
     .form = FORM_UNARY,
     .takes_quantised = true,
     .flag = "approximate",
     .flag_value = true},
    {.builtin = "HARD_SWISH", .op = "nn.hard_swish", .form = FORM_UNARY, .takes_quantised = true},
    {.builtin = "LEAKY_RELU",
     .op = "nn.leakyrelu",
     .form = FORM_UNARY,
     .takes_quantised = true,
     .real = "alpha",
     .stem = "leaky"},
    {.builtin = "LOG", .op = "log", .form = FORM_UNARY, .takes_quantised = true},
    {.builtin = "LOGICAL_NOT", .op = "logical_not", .form = FORM_UNARY},
    {.builtin = "LOGISTIC", .op = "sigmoid", .form = FORM_UNARY, .takes_quantised = true},
    {.builtin = "NEG", .op = "negative", .form = FORM_UNARY, .takes_quantised = true},
    {.builtin = "ROUND", .op = "round", .form = FORM_UNARY},
    {.builtin = "RSQRT", .op = "rsqrt", .form = FORM_UNARY, .takes_quantised = true},
    {.builtin = "SIGN", .op = "sign", .form = FORM_UNARY},
    {.builtin = "SIN", .op = "sin", .form = FORM_UNARY},
    {.builtin = "SQRT", .op = "sqrt", .form = FORM_UNARY, .takes_quantised = true},
    {.builtin = "SQUARE", .op = "square", .form = FORM_UNARY},
    {.builtin = "TANH", .op = "tanh", .form = FORM_UNARY, .takes_quantised = true},
    {.builtin = "ADD", .op = "add", .form = FORM_ARITHMETIC, .takes_quantised = true},
    {.builtin = "DIV", .op = "divide", .form = FORM_ARITHMETIC, .takes_quantised = true},
    {.builtin = "MUL", .op = "multiply", .form = FORM_ARITHMETIC, .takes_quantised = true},
    {.builtin = "SUB", .op = "subtract", .form = FORM_ARITHMETIC, .takes_quantised = true},
    {.builtin = "ATAN2", .op = "atan2", .form = FORM_BINARY},
    {.builtin = "BITWISE_XOR", .op = "bitwise_xor", .form = FORM_BINARY},
    {.builtin = "EQUAL", .op = "equal", .form = FORM_BINARY, .takes_quantised = true},
    {.builtin = "FLOOR_DIV", .op = "floor_divide", .form = FORM_BINARY},
    {.builtin = "FLOOR_MOD", .op = "floor_mod", .form = FORM_BINARY},
    {.builtin = "GREATER", .op = "greater", .form = FORM_BINARY, .takes_quantised = true},
    {.builtin = "GREATER_EQUAL", .op = "greater_equal", .form = FORM_BINARY, .takes_quantised = true},
    {.builtin = "LESS", .op = "less", .form = FORM_BINARY, .takes_quantised = true},
    {.builtin = "LESS_EQUAL", .op = "less_equal", .form = FORM_BINARY, .takes_quantised = true},
    {.builtin = "LOGICAL_AND", .op = "logical_and", .form = FORM_BINARY},
    {.builtin = "LOGICAL_OR", .op = "logical_or", .form = FORM_BINARY},
    {.builtin = "NOT_EQUAL", .op = "not_equal", .form = FORM_BINARY, .takes_quantised = true},
    {.builtin = "POW", .op = "power", .form = FORM_BINARY},
    {.builtin = "SQUARED_DIFFERENCE", .op = "squared_difference", .form = FORM_BINARY, .takes_quantised = true},
    {.builtin = "MAXIMUM", .op = "maximum", .form = FORM_STORED, .takes_quantised = true},
    {.builtin = "MINIMUM", .op = "minimum", .form = FORM_STORED, .takes_quantised = true},
    {.builtin = "ARG_MAX", .op = "argmax", .form = FORM_INDEX, .takes_quantised = true},
    {.builtin = "ARG_MIN", .op = "argmin", .form = FORM_INDEX, .takes_quantised = true},
    {.builtin = "MEAN", .op = "mean", .form = FORM_REDUCTION, .takes_quantised = true},
    {.builtin = "REDUCE_MAX", .op = "max", .form = FORM_REDUCTION, .takes_quantised = true},
    {.builtin = "REDUCE_MIN", .op = "min", .form = FORM_REDUCTION, .takes_quantised = true},
    {.builtin = "REDUCE_ALL", .op = "min", .form = FORM_REDUCTION},
    {.builtin = "REDUCE_ANY", .op = "max", .form = FORM_REDUCTION},
    {.builtin = "REDUCE_PROD", .op = "prod", .form = FORM_REDUCTION},
    {.builtin = "SUM", .op = "sum", .form = FORM_REDUCTION, .takes_quantised = true},
};

static const ClipBuiltin clips[] = {
    {.name = "RELU", .low = 0, .high = INFINITY, .can_fuse = true},
    {.name = "RELU6", .low = 0, .high = 6, .can_fuse = true},
    {.name = "RELU_N1_TO_1", .low = -1, .high = 1, .can_fuse = true},
    {.name = "RELU_0_TO_1", .low = 0, .high = 1},
};

const char *const subgraph_options[] = {"then_subgraph_index", "else_subgraph_index", "cond_subgraph_index",
                                        "body_subgraph_index", NULL};

const DirectBuiltin *direct_for_builtin(const char *builtin) {
    for (size_t i = 0; i < COUNT_OF(direct_builtins); i++)
        if (str_equal(direct_builtins[i].builtin, builtin)) return &direct_builtins[i];
    return NULL;
}

const DirectBuiltin *direct_for_operator(const TfliteOperator *op) {
    for (const DirectBuiltin *row = direct_builtins; row < direct_builtins + COUNT_OF(direct_builtins); row++) {
        if (!str_equal(row->builtin, op->name)) continue;
        const TfliteOption *flag = row->flag ? tflite_option(op, row->flag) : NULL;
        if ((flag && flag->integer) == row->flag_value) return row;
    }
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
