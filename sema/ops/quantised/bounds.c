// Interval arithmetic over a value's producers. An operator that is not known here gives the whole range of its type.
#include "sema/ops/quantised/bounds.h"

#include "sema/ops/quantised/rescale.h"

// One question looks at no more producers than this, so that a rule which asks at every node stays linear. The
// longest runs of int32 operators in exported models have about a dozen.
enum { MOST_PRODUCERS = 64 };

__extension__ typedef __int128 WideBound;

typedef struct Interval {
    WideBound low, high;
} Interval;

static Interval bounds_of(const Node *node, int *budget);

static Interval whole_range(DType dtype) {
    return (Interval){.low = scalar_min(dtype.storage), .high = scalar_max(dtype.storage)};
}

static Interval joined(Interval a, Interval b) {
    return (Interval){.low = MIN(a.low, b.low), .high = MAX(a.high, b.high)};
}

static Interval between(WideBound a, WideBound b) {
    return (Interval){.low = MIN(a, b), .high = MAX(a, b)};
}

static Interval sum_of(Interval a, Interval b) {
    return (Interval){.low = a.low + b.low, .high = a.high + b.high};
}

static Interval product_of(Interval a, Interval b) {
    return joined(between(a.low * b.low, a.low * b.high), between(a.high * b.low, a.high * b.high));
}

static Interval times(Interval a, int64_t factor) {
    return between(a.low * factor, a.high * factor);
}

static Interval constant_bounds(const Tensor *tensor) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        int64_t value = tensor_get_int(tensor, i);
        low = MIN(low, value);
        high = MAX(high, value);
    }
    return low <= high ? between(low, high) : between(0, 0);
}

// The bounds of a value less its zero points.
static Interval centred_bounds(const Node *node, int *budget) {
    DType dtype = node->type->dtype;
    Interval offsets = between(-(int64_t)dtype_zero_point(dtype, 0), -(int64_t)dtype_zero_point(dtype, 0));
    for (int i = 1; dtype.quant && i < dtype.quant->count; i++)
        offsets = joined(offsets, between(-(int64_t)dtype_zero_point(dtype, i), offsets.low));
    return sum_of(bounds_of(node, budget), offsets);
}

static Interval rescale_bounds(const Node *node, int *budget) {
    const Call *call = &node->call;
    Interval steps = centred_bounds(node_operand(node, 0), budget), whole = whole_range(node->type->dtype);
    if (rescale_factor_count(call) != 1 || steps.low < INT64_MIN || steps.high > INT64_MAX) return whole;
    WideBound ends[] = {steps.low, steps.high};
    for (int i = 0; i < 2; i++) {
        ends[i] = rescaled_integer((int64_t)ends[i], rescale_factor(call, 0), arg_is(call, "rounding", "double"));
        ends[i] = MAX(MIN(ends[i] + dtype_zero_point(node->type->dtype, 0), whole.high), whole.low);
    }
    return between(ends[0], ends[1]);
}

static int64_t element_count(const Node *node) {
    Shape shape = type_to_shape(node->type);
    return shape_count(&shape);
}

// The exact sums of a quantised convolution or matrix product. Any term may be absent, as at a padded edge.
static Interval product_bounds(const Node *node, int *budget) {
    const Node *x = node_operand(node, 0), *weights = node_operand(node, 1);
    const Node *bias = arg_node(LENIENT(&node->call), "bias");
    int64_t terms = x->type->dims[x->type->rank - 1].value;
    if (arg_given(&node->call, "kernel_layout")) {
        const char *layout = arg_string(&node->call, "kernel_layout");
        terms = element_count(weights) / MAX(weights->type->dims[strchr(layout, 'O') - layout].value, 1);
    }
    Interval term = joined(product_of(centred_bounds(x, budget), centred_bounds(weights, budget)), between(0, 0));
    return sum_of(times(term, terms), bias ? bounds_of(bias, budget) : between(0, 0));
}

// The bounds of a call's result if its type had no limits.
static Interval unwrapped_bounds(const Node *node, int *budget) {
    static const char *const products[] = {"matmul", "linear", "nn.conv2d", "nn.conv2d_transpose", NULL};
    const Node *first = node_operand(node, 0);
    Interval whole = whole_range(node->type->dtype);
    if (node_is(node, "rescale")) return rescale_bounds(node, budget);
    if (node->type->dtype.quant || !scalar_is_int(first->type->dtype.storage)) return whole;
    if (first->type->dtype.quant) {
        bool has_blocks = arg_given(&node->call, "kernel_layout") && node_operand(node, 1)->type->rank != 4;
        return node_is_any(node, products) && !has_blocks ? product_bounds(node, budget) : whole;
    }
    if (node_is(node, "bitcast")) return whole;

    Interval a = bounds_of(first, budget);
    if (node_has_trait(node, OP_VIEW) || node_is(node, "astype")) return a;
    if (node_is(node, "take")) return joined(a, between(0, 0));
    if (node_is(node, "negative")) return times(a, -1);
    if (node_is(node, "abs")) return between(0, MAX(-a.low, a.high));
    if (node_is(node, "nn.relu")) return between(MAX(a.low, 0), MAX(a.high, 0));
    if (node_is(node, "sum"))
        return times(joined(a, between(0, 0)), element_count(first) / MAX(element_count(node), 1));
    if (node->operand_count != 2) return whole;

    Interval b = bounds_of(node_operand(node, 1), budget);
    if (node_is(node, "add")) return sum_of(a, b);
    if (node_is(node, "subtract")) return sum_of(a, times(b, -1));
    if (node_is(node, "multiply")) return product_of(a, b);
    return node_is(node, "maximum") || node_is(node, "minimum") ? joined(a, b) : whole;
}

static bool has_static_operands(const Node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const Type *type = node_operand(node, i)->type;
        if (type->kind != TYPE_TENSOR || !type_is_static(type) || type->dtype.storage == SCALAR_UINT64) return false;
    }
    return node->operand_count > 0 && type_is_static(node->type);
}

static Interval bounds_of(const Node *node, int *budget) {
    node = node_resolve(node);
    Interval whole = whole_range(node->type->dtype);
    if (node_constant(node)) return constant_bounds(node_constant(node));
    if (node->kind != NODE_CALL || !has_static_operands(node) || --*budget < 0) return whole;
    Interval found = unwrapped_bounds(node, budget);
    return found.low >= whole.low && found.high <= whole.high ? found : whole;
}

void node_bounds(const Node *node, int64_t bounds[2]) {
    ASSERT(scalar_is_int(node->type->dtype.storage) && node->type->dtype.storage != SCALAR_UINT64);
    int budget = MOST_PRODUCERS;
    Interval found = bounds_of(node, &budget);
    bounds[0] = (int64_t)found.low;
    bounds[1] = (int64_t)found.high;
}
