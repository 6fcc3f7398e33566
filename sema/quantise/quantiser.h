// What the parts of the quantiser share. All of them work on one float function, and keep a `Fact` for each value.
#pragma once

#include "sema/ir/builder.h"
#include "sema/quantise/quantise.h"

typedef struct RealRange {
    double low, high;
} RealRange;

typedef struct WidthClass WidthClass;
typedef struct RoundedLayer RoundedLayer;

// A channel that was all but dead on the samples may not be so on other inputs. It counts as having at least this share
// of its tensor's range.
#define LEAST_CHANNEL_SHARE (1.0 / 32)

// What is known of one value of the float function.
typedef struct Fact {
    // From calibration.
    RealRange range;                     // what it took over the samples
    float *channel_lows, *channel_highs; // the same for each index of its last axis
    double peak_doubt;                   // the factor by which a channel may go beyond that on other inputs
    double least_magnitude;              // of those that are not zero; only for a value that may be a mask
    double least_peak;                   // of the rows of a softmax's operand, leaving out those that are wholly masked
    double energy;                       // of an output: a sample's sum of the squares of what varies
    int64_t infinite_sample;             // the first in which it was infinite, counted from 1; or 0

    // A rounding point is a value whose range sets a type. Only those have the next three.
    const Node *rounder;               // the node that computes in that type; NULL for any other value
    RealRange int8_range, int16_range; // what its type spans at each width
    double noise;                      // that rounding it to int8 adds at the outputs, as a share of their signal

    WidthClass *width_class;
    RoundedLayer *rounded; // of a layer's product
    bool shares_weights;   // of a layer's product: another layer has the same weights, and both must keep them
    Name label;            // its name in the quantised model, if it has a line there
} Fact;

typedef struct Quantiser {
    Context *ctx;
    Function *function;
    const Samples *samples;
    QuantiseOptions options;
    bool is_min_max; // leaves out every step that improves on the plain extremes and rounding to nearest
    Map facts;       // by node
    Nodes nodes;     // the parameters and calls, in order
    Nodes outputs;   // with the next values of the state at the end
    VEC(WidthClass *) width_classes;
    bool has_wide_products; // two int16 activations may be multiplied as matrices
    // Rounding that is fitted to some samples does far better on those than on others, once the weights are coarse.
    // It is then fitted to the even samples, and noise is measured on the odd ones.
    bool holds_out_samples;
} Quantiser;

// How many of the samples noise may be measured on.
static inline int64_t measurable_samples(const Quantiser *quantiser) {
    return quantiser->holds_out_samples ? quantiser->samples->count / 2 : quantiser->samples->count;
}

// Brings `nodes` and `outputs` up to date with the function.
void quantiser_list_nodes(Quantiser *quantiser);
// A node that has no fact yet gets a zeroed one.
Fact *fact_of(Quantiser *quantiser, const Node *node);

static inline bool is_float_tensor(const Node *node) {
    return node->type->kind == TYPE_TENSOR && scalar_is_float(node->type->dtype.storage);
}

// A float tensor that is not a constant.
static inline bool is_activation(const Node *node) {
    return is_float_tensor(node) && node->kind != NODE_CONSTANT;
}

// Of a static tensor.
static inline int64_t element_count(const Node *node) {
    Shape shape = type_to_shape(node->type);
    return shape_count(&shape);
}

// The length of a static tensor's last axis, or 1 if it has no axes.
static inline int64_t last_length(const Node *node) {
    return node->type->rank ? node->type->dims[node->type->rank - 1].value : 1;
}

// NULL unless the node has exactly one use.
static inline Node *only_user(const Node *node) {
    return node->uses && !node->uses->next ? node->uses->user : NULL;
}

// kinds.c: how each kind of operator behaves once it is quantised.

// Whether it becomes a table: a function of one number, other than a clamp.
bool is_table(const Node *node);
// Whether it is a function of one number that has no quantised form, and so is computed between conversions.
bool is_float_function(const Node *node);
// The `x` of `x ** number` or `number ** x`, which is such a function too. NULL for any other node.
const Node *power_variable(const Node *node);
bool is_clamp(const Node *node);
// Whether the node compares a float tensor with one number.
bool compares_with_number(const Node *node);
// Whether the operands must come in the result's type.
bool needs_one_type(const Node *node);
// Whether it rounds its result to a type that is free to choose, and does not just pass its operand's on.
bool chooses_type(const Node *node);
// If the node multiplies a tensor by one positive number, which changes only the scale, gives that tensor.
const Node *rescaled_operand(const Node *node, double *factor);
// Whether the node reads this operand by a function that has a pole at zero, as a reciprocal has.
bool has_pole_at_zero(const Node *node, const Node *operand);
// The node whose range decides this one's type: a later one, if what lies outside that range is lost on the way there.
const Node *range_setter(const Node *node);
// The quantised type that the model as written gives a float value, or an unknown one.
DType written_dtype(const Node *node);
// The range of a constant's values.
RealRange constant_range(const Tensor *tensor);
