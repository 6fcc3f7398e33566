// Finds out whether the groups of a convolution may share a fractal.
//
// In a shared fractal, every channel is multiplied by zero for the other groups. Integers do not mind. But zero times
// an infinity or a NaN is NaN, so in floats such a value would spread to the other groups of its pixel. That changes no
// result of the model if both of these hold:
//   - The image has been clamped, and so holds no infinity. Only a NaN can then spread, and only to pixels in which its
//     own group is NaN too.
//   - All that reads the result is a product that sums over all the channels of a pixel. One NaN in a pixel then gives
//     the same as many.
// A depthwise convolution between a relu6 and a pointwise convolution is the usual case.
#include "codegen/tile/ops/groups.h"

#include <math.h>

#include "sema/ops/op.h"

// The largest float16. A limit beyond it might round to infinity.
static const double largest_limit = 65504;

static bool is_finite_number(Value value) {
    return value_is_number(value) && fabs(value_to_double(value)) <= largest_limit;
}

static bool holds_no_infinity(const Node *node) {
    static const char *const views[] = {"reshape", "permute_dims", NULL};
    while (node_is_any(node, views) || (node_is(node, "nn.pad") && is_finite_number(arg(&node->call, "pad_value"))))
        node = node_operand(node, 0);
    if (node_is(node, "clip"))
        return is_finite_number(arg(&node->call, "min")) && is_finite_number(arg(&node->call, "max"));
    return node_is(node, "nn.relu6");
}

static bool is_convolution(const Node *node) {
    return node_is_any(node, (const char *[]){"nn.conv1d", "nn.conv2d", "nn.conv3d", NULL});
}

// The axis of the channels in the layout that an argument names, or -1 if they are in blocks.
static int channel_axis_in(const Node *convolution, const char *argument) {
    const char *layout = arg_string(&convolution->call, argument);
    return strchr(layout, 'c') ? -1 : (int)(strchr(layout, 'C') - layout);
}

// Whether each element of the result is NaN where that of `operand` is, and depends on no other of its elements.
static bool passes_nan_on(const Node *node, const Node *operand) {
    static const char *const names[] = {"add", "subtract", "multiply", "clip", "nn.relu", "nn.relu6", NULL};
    return node_is_any(node, names) && type_equal(node->type, operand->type);
}

static bool sums_over_channels(const Node *reader, const Node *operand, int channel_axis) {
    if (reader->kind != NODE_CALL || node_operand(reader, 0) != operand || reader->type->dtype.quant) return false;
    if (is_convolution(reader))
        return arg_int(&reader->call, "groups") == 1 && channel_axis_in(reader, "data_layout") == channel_axis;
    return node_is_any(reader, (const char *[]){"matmul", "linear", NULL}) && channel_axis == operand->type->rank - 1;
}

bool groups_may_share_fractal(const StepBuilder *builder, Scalar scalar) {
    const Node *node = builder->node;
    if (!scalar_is_float(scalar)) return true;
    if (!is_convolution(node) || !holds_no_infinity(node_operand(node, 0))) return false;
    int channel_axis = channel_axis_in(node, "out_layout");
    while (node_use_count(node) == 1 && passes_nan_on(node->uses->user, node)) node = node->uses->user;
    return channel_axis >= 0 && node_use_count(node) == 1 && sums_over_channels(node->uses->user, node, channel_axis);
}
