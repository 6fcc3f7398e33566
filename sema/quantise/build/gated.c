// TFLite has no int16 kernels for hard-swish and GELU, and in float they would run on the CPU. Each is its operand
// times a gate from 0 to 1, so for a .tflite file that gate is built from the int16 kernels that there are.
#include "sema/ops/elements.h"
#include "sema/quantise/build/translate.h"

// GELU's gate is within 0.0002 of sigmoid(x * (GELU_SLOPE + GELU_CURVE * x^2)), which is its usual form with tanh.
#define GELU_SLOPE 1.5957691
#define GELU_CURVE 0.0713548
// Beyond these the gate is 0 or 1 in int16, so the steps before it may saturate.
#define LARGEST_GELU_SQUARE 25.0
#define LARGEST_SIGMOID_OPERAND 12.0

static DType int16_up_to(ImageBuilder *translator, double largest) {
    return dtype_quantised(translator->ctx->arena, SCALAR_INT16, largest / -INT16_MIN, 0);
}

static Node *number(ImageBuilder *translator, double value) {
    Tensor *tensor = tensor_new(translator->ctx->arena, int16_up_to(translator, 2 * value), &(Shape){0});
    tensor_set_int(tensor, 0, -INT16_MIN / 2);
    return build_constant(&translator->builder, tensor);
}

static Node *combined(ImageBuilder *translator, const char *op, Node *a, Node *b, DType result) {
    return BUILD(&translator->builder, op, OPERAND(a), OPERAND(b),
                 KEYWORD("out_dtype", value_dtype(translator->ctx->arena, result)));
}

// The first product saturates where the gate is flat.
static Node *hard_swish_gate(ImageBuilder *translator, Node *x) {
    Node *slope = combined(translator, "multiply", x, number(translator, 1.0 / 6), int16_up_to(translator, 0.5));
    return combined(translator, "add", slope, number(translator, 0.5), int16_up_to(translator, 1));
}

static Node *gelu_gate(ImageBuilder *translator, Node *x) {
    DType factor_dtype = int16_up_to(translator, GELU_SLOPE + GELU_CURVE * LARGEST_GELU_SQUARE);
    Node *square = combined(translator, "multiply", x, x, int16_up_to(translator, LARGEST_GELU_SQUARE));
    Node *curve = combined(translator, "multiply", square, number(translator, GELU_CURVE), factor_dtype);
    Node *factor = combined(translator, "add", curve, number(translator, GELU_SLOPE), factor_dtype);
    Node *operand = combined(translator, "multiply", x, factor, int16_up_to(translator, LARGEST_SIGMOID_OPERAND));
    return BUILD(&translator->builder, "sigmoid", OPERAND(operand),
                 KEYWORD("out_dtype", value_dtype(translator->ctx->arena, int16_up_to(translator, 1))));
}

int gated_step_count(const Quantiser *quantiser, const Node *node) {
    enum { HARD_SWISH_STEPS = 3, GELU_STEPS = 5 }; // a sigmoid is part of the step before it
    if (!quantiser->options.has_uniform_operators || !is_float_tensor(node)) return 0;
    if (node_is(node, "nn.hard_swish")) return HARD_SWISH_STEPS;
    return node_is(node, "nn.gelu") || node_is(node, "nn.gelu_tanh") ? GELU_STEPS : 0;
}

Node *translate_gated(ImageBuilder *translator, const Node *node) {
    if (gated_step_count(translator->quantiser, node) == 0 || operand_storage(translator, node) != SCALAR_INT16)
        return NULL;
    bool is_gelu = !node_is(node, "nn.hard_swish");
    Node *x = image_at_width(translator, node_operand(node, 0), SCALAR_INT16);
    // A product of two int16 numbers may be scaled down, and up only by the one bit that it has to spare.
    double largest = largest_real(x->type->dtype);
    if (is_gelu && largest * largest > LARGEST_GELU_SQUARE * -INT16_MIN) return NULL;
    Node *gate = is_gelu ? gelu_gate(translator, x) : hard_swish_gate(translator, x);
    return combined(translator, "multiply", x, gate, result_dtype(translator, node, SCALAR_INT16, largest));
}
