// Operators on single elements.
#include <float.h>
#include <math.h>

#include "formats/onnx/importer.h"

static Node *import_unary(OnnxStep *step) {
    return unary_call(step->builder, step->row->op, step_input(step, 0));
}

// A constant of one element is a plain number, to rules and in the text, unless its axes add to those of the result.
static Node *binary_operand(OnnxStep *step, int side) {
    Node *node = step_input(step, side), *other = step_input(step, 1 - side);
    const Tensor *constant = node_constant(node);
    bool is_number =
        constant && tensor_count(constant) == 1 && !node_constant(other) && node->type->rank <= other->type->rank;
    return is_number ? with_shape(step->builder, node, &(Shape){0}) : node;
}

static Node *import_binary(OnnxStep *step) {
    return binary_call(step->builder, step->row->op, binary_operand(step, 0), binary_operand(step, 1));
}

static Node *import_variadic(OnnxStep *step) {
    Node *result = step_input(step, 0);
    for (int i = 1; i < step->inputs.count; i++) {
        if (!step_input(step, i)) return import_error(step->builder, "it lacks input %d", i);
        result = binary_call(step->builder, step->row->op, result, step_input(step, i));
    }
    return result;
}

static Node *import_mean(OnnxStep *step) {
    return times_number(step->builder, import_variadic(step), 1.0 / step->inputs.count);
}

static Node *import_identity(OnnxStep *step) {
    return step_input(step, 0);
}

static Node *import_dropout(OnnxStep *step) {
    ignore_attribute(step, "ratio");
    ignore_attribute(step, "seed");
    if (step_input(step, 2)) {
        const Tensor *is_training = required_tensor(step, 2, "training_mode");
        if (!is_training) return NULL;
        if (tensor_count(is_training) != 1 || tensor_get(is_training, 0) != 0)
            return import_error(step->builder, "it is in training mode");
    }
    Node *x = step_input(step, 0);
    Shape shape = node_shape(x);
    Scalar mask = step->opset < 10 ? x->type->dtype.storage : SCALAR_BOOL;
    return !has_output(step, 1) || set_output(step, 1, filled(step->builder, &shape, mask, 1)) ? x : NULL;
}

static Node *import_cast(OnnxStep *step) {
    // These are for the floats of 8 bits.
    ignore_attribute(step, "saturate");
    ignore_attribute(step, "round_mode");
    Node *like = step_input(step, 1);
    Scalar storage = like ? like->type->dtype.storage : onnx_scalar(step->ctx, attribute_int(step, "to", 0));
    return storage == SCALAR_UNKNOWN ? NULL : converted(step->builder, step_input(step, 0), PLAIN(storage));
}

// The exponent may have another type than the base, whose type the result has.
static Node *import_pow(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *base = step_input(step, 0), *exponent = binary_operand(step, 1);
    DType result = base->type->dtype;
    bool needs_floats = scalar_is_int(result.storage) && scalar_is_float(exponent->type->dtype.storage);
    DType working = needs_floats ? PLAIN(SCALAR_FLOAT64) : result;
    Node *power =
        binary_call(builder, "power", converted(builder, base, working), converted(builder, exponent, working));
    return converted(builder, power, result);
}

static Node *import_mod(OnnxStep *step) {
    const char *op = attribute_int(step, "fmod", 0) ? "mod" : "floor_mod";
    return binary_call(step->builder, op, step_input(step, 0), step_input(step, 1));
}

static Node *import_bit_shift(OnnxStep *step) {
    int direction = attribute_choice(step, "direction", (const char *[]){"LEFT", "RIGHT", NULL});
    if (direction < 0) return NULL;
    return binary_call(step->builder, direction ? "right_shift" : "left_shift", step_input(step, 0),
                       step_input(step, 1));
}

static Node *import_where(OnnxStep *step) {
    return BUILD(step->builder, "where", OPERAND(step_input(step, 0)), OPERAND(step_input(step, 1)),
                 OPERAND(step_input(step, 2)));
}

static Node *import_is_inf(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    bool negative = attribute_int(step, "detect_negative", 1), positive = attribute_int(step, "detect_positive", 1);
    if (negative && positive) return unary_call(builder, "isinf", x);
    return binary_call(builder, "equal", x, number_like(builder, x, positive ? INFINITY : negative ? -INFINITY : NAN));
}

static Node *import_reciprocal(OnnxStep *step) {
    Node *x = step_input(step, 0);
    return binary_call(step->builder, "divide", number_like(step->builder, x, 1), x);
}

// A whole number is written as an integer, so that a clip from 0 to 6 is known for `R.nn.relu6`.
static Value limit_value(double limit) {
    return fabs(limit) < INT32_MAX && limit == floor(limit) ? value_int((int64_t)limit) : value_float(limit);
}

static Node *clipped(Builder *builder, Node *x, double low, double high) {
    if (low == -INFINITY && high == INFINITY) return x;
    if (low == 0 && high == INFINITY) return unary_call(builder, "nn.relu", x);
    return BUILD(builder, "clip", OPERAND(x), POSITIONAL(limit_value(low)), POSITIONAL(limit_value(high)));
}

// False if that limit is computed. The largest float is how older exporters say that there is none.
static bool fixed_limit(OnnxStep *step, int index, const char *name, double *limit) {
    if (step_input(step, index)) {
        const Tensor *given = known_tensor(step, step_input(step, index));
        if (!given || tensor_count(given) != 1) return false;
        *limit = tensor_get(given, 0);
    } else {
        *limit = attribute_float(step, name, *limit);
    }
    if (fabs(*limit) == FLT_MAX) *limit = copysign(INFINITY, *limit);
    return true;
}

static Node *import_clip(OnnxStep *step) {
    Node *x = step_input(step, 0);
    double low = -INFINITY, high = INFINITY;
    if (scalar_is_float(x->type->dtype.storage) && fixed_limit(step, 1, "min", &low) &&
        fixed_limit(step, 2, "max", &high))
        return clipped(step->builder, x, fmin(low, high), high);
    if (step_input(step, 1)) x = binary_call(step->builder, "maximum", x, step_input(step, 1));
    return step_input(step, 2) ? binary_call(step->builder, "minimum", x, step_input(step, 2)) : x;
}

static Node *with_negative_slope(Builder *builder, Node *x, double slope) {
    return slope == 1 ? x : BUILD(builder, "nn.leakyrelu", OPERAND(x), KEYWORD("alpha", value_float(slope)));
}

static Node *import_leaky_relu(OnnxStep *step) {
    return with_negative_slope(step->builder, step_input(step, 0), attribute_float(step, "alpha", 0.01f));
}

// Slopes that vary along just one axis become the vector that `R.nn.prelu` and its rules know.
static Node *import_prelu(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0), *slopes = step_input(step, 1);
    Shape shape = node_shape(slopes);
    int64_t count = shape_count(&shape), axis = -1;
    const Tensor *known = count == 1 ? known_tensor(step, slopes) : NULL;
    if (known) return with_negative_slope(builder, x, tensor_get(known, 0));
    for (int i = 0; i < shape.rank && shape.rank <= x->type->rank; i++)
        if (shape.dims[i] == count) axis = x->type->rank - shape.rank + i;
    if (step->opset < 7 && shape.rank == 1) axis = 1; // Operands did not broadcast as NumPy's do then.
    if (count == 1) slopes = with_shape(builder, slopes, &(Shape){0});
    else if (axis >= 0) slopes = with_shape(builder, slopes, &(Shape){.rank = 1, .dims = {count}});
    return BUILD(builder, "nn.prelu", OPERAND(x), OPERAND(slopes), KEYWORD("axis", value_int(axis)));
}

// The unit is negative just where its input is, so a slope on its result scales the exponential part alone.
static Node *elu(Builder *builder, Node *x, double alpha) {
    return with_negative_slope(builder, unary_call(builder, "nn.elu", x), alpha);
}

static Node *import_elu(OnnxStep *step) {
    return elu(step->builder, step_input(step, 0), attribute_float(step, "alpha", 1));
}

static Node *import_celu(OnnxStep *step) {
    Builder *builder = step->builder;
    double alpha = attribute_float(step, "alpha", 1);
    if (!(alpha > 0)) return import_error(builder, "its `alpha` is not positive");
    return times_number(builder, elu(builder, times_number(builder, step_input(step, 0), 1 / alpha), 1), alpha);
}

static Node *import_selu(OnnxStep *step) {
    // The constants of Klambauer et al., "Self-Normalizing Neural Networks".
    const float usual_alpha = 1.6732632423543772f, usual_gamma = 1.0507009873554805f;
    double alpha = attribute_float(step, "alpha", usual_alpha), gamma = attribute_float(step, "gamma", usual_gamma);
    if (alpha == usual_alpha && gamma == usual_gamma) return unary_call(step->builder, "nn.selu", step_input(step, 0));
    return times_number(step->builder, elu(step->builder, step_input(step, 0), alpha), gamma);
}

static Node *import_gelu(OnnxStep *step) {
    int form = attribute_choice(step, "approximate", (const char *[]){"none", "tanh", NULL});
    return form < 0 ? NULL : unary_call(step->builder, form ? "nn.gelu_tanh" : "nn.gelu", step_input(step, 0));
}

static Node *import_hard_sigmoid(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *sloped = times_number(builder, step_input(step, 0), attribute_float(step, "alpha", 0.2f));
    return clipped(builder, plus_number(builder, sloped, attribute_float(step, "beta", 0.5)), 0, 1);
}

static Node *import_swish(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    double alpha = attribute_float(step, "alpha", 1);
    if (alpha == 1) return unary_call(builder, "nn.silu", x);
    return binary_call(builder, "multiply", x, unary_call(builder, "sigmoid", times_number(builder, x, alpha)));
}

static Node *import_mish(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    return binary_call(builder, "multiply", x, unary_call(builder, "tanh", unary_call(builder, "nn.softplus", x)));
}

static Node *import_softsign(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    return binary_call(builder, "divide", x, plus_number(builder, unary_call(builder, "abs", x), 1));
}

static Node *import_thresholded_relu(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    Node *passes = binary_call(builder, "greater", x, number_like(builder, x, attribute_float(step, "alpha", 1)));
    return BUILD(builder, "where", OPERAND(passes), OPERAND(x), OPERAND(number_like(builder, x, 0)));
}

#define UNARY(onnx_name, op_name)                                                                                      \
    { .name = (onnx_name), .build = import_unary, .inputs = 1, .op = (op_name) }
#define BINARY(onnx_name, op_name)                                                                                     \
    { .name = (onnx_name), .build = import_binary, .inputs = 2, .op = (op_name) }

const OnnxOperator onnx_elementwise[] = {
    UNARY("Abs", "abs"),
    UNARY("Acos", "acos"),
    UNARY("Acosh", "acosh"),
    UNARY("Asin", "asin"),
    UNARY("Asinh", "asinh"),
    UNARY("Atan", "atan"),
    UNARY("Atanh", "atanh"),
    UNARY("BitwiseNot", "bitwise_not"),
    UNARY("Ceil", "ceil"),
    UNARY("Cos", "cos"),
    UNARY("Cosh", "cosh"),
    UNARY("Erf", "erf"),
    UNARY("Exp", "exp"),
    UNARY("Floor", "floor"),
    UNARY("HardSwish", "nn.hard_swish"),
    UNARY("IsNaN", "isnan"),
    UNARY("Log", "log"),
    UNARY("Neg", "negative"),
    UNARY("Not", "logical_not"),
    UNARY("Relu", "nn.relu"),
    UNARY("Round", "round"),
    UNARY("Sigmoid", "sigmoid"),
    UNARY("Sign", "sign"),
    UNARY("Sin", "sin"),
    UNARY("Sinh", "sinh"),
    UNARY("Softplus", "nn.softplus"),
    UNARY("Sqrt", "sqrt"),
    UNARY("Tan", "tan"),
    UNARY("Tanh", "tanh"),
    UNARY("com.microsoft.Gelu", "nn.gelu"),
    BINARY("Add", "add"),
    BINARY("And", "logical_and"),
    BINARY("BitwiseAnd", "bitwise_and"),
    BINARY("BitwiseOr", "bitwise_or"),
    BINARY("BitwiseXor", "bitwise_xor"),
    BINARY("Div", "divide"),
    BINARY("Equal", "equal"),
    BINARY("Greater", "greater"),
    BINARY("GreaterOrEqual", "greater_equal"),
    BINARY("Less", "less"),
    BINARY("LessOrEqual", "less_equal"),
    BINARY("Mul", "multiply"),
    BINARY("Or", "logical_or"),
    BINARY("Sub", "subtract"),
    BINARY("Xor", "logical_xor"),
    {.name = "BitShift", .build = import_bit_shift, .inputs = 2},
    {.name = "Cast", .build = import_cast, .inputs = 1},
    {.name = "CastLike", .build = import_cast, .inputs = 2},
    {.name = "Celu", .build = import_celu, .inputs = 1},
    {.name = "Clip", .build = import_clip, .inputs = 1},
    {.name = "Dropout", .build = import_dropout, .inputs = 1},
    {.name = "Elu", .build = import_elu, .inputs = 1},
    {.name = "Gelu", .build = import_gelu, .inputs = 1},
    {.name = "HardSigmoid", .build = import_hard_sigmoid, .inputs = 1},
    {.name = "Identity", .build = import_identity, .inputs = 1, .operands = TAKES_STORED},
    {.name = "IsInf", .build = import_is_inf, .inputs = 1},
    {.name = "LeakyRelu", .build = import_leaky_relu, .inputs = 1},
    {.name = "Max", .build = import_variadic, .inputs = 1, .op = "maximum"},
    {.name = "Mean", .build = import_mean, .inputs = 1, .op = "add"},
    {.name = "Min", .build = import_variadic, .inputs = 1, .op = "minimum"},
    {.name = "Mish", .build = import_mish, .inputs = 1},
    {.name = "Mod", .build = import_mod, .inputs = 2},
    {.name = "PRelu", .build = import_prelu, .inputs = 2},
    {.name = "Pow", .build = import_pow, .inputs = 2},
    {.name = "Reciprocal", .build = import_reciprocal, .inputs = 1},
    {.name = "Selu", .build = import_selu, .inputs = 1},
    {.name = "Softsign", .build = import_softsign, .inputs = 1},
    {.name = "Sum", .build = import_variadic, .inputs = 1, .op = "add"},
    {.name = "Swish", .build = import_swish, .inputs = 1},
    {.name = "ThresholdedRelu", .build = import_thresholded_relu, .inputs = 1},
    {.name = "Where", .build = import_where, .inputs = 3},
    {0},
};
