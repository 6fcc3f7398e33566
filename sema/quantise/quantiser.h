// What the parts of the quantiser share.
#pragma once

#include "sema/ir/builder.h"
#include "sema/quantise/quantise.h"

typedef struct RealRange {
    double low, high;
} RealRange;

// What is known of one value of the float function.
typedef struct Fact {
    RealRange range;  // what it took over the samples, less what no result depends on
    bool varies;      // whether it ever took two values
    Node *image;      // in the new function, quantised or not
    Node *converted;  // the image as the other of the two, once that is needed
    bool is_absorbed; // a later node's image does its work too
} Fact;

typedef struct Quantiser {
    Context *ctx;
    Function *source;
    const Samples *samples;
    QuantiseOptions options;
    Nodes nodes; // of the source, by their `index`
    Fact *facts; // likewise
    Builder builder;
} Quantiser;

static inline Fact *fact_of(const Quantiser *quantiser, const Node *node) {
    return &quantiser->facts[node->index];
}

static inline bool is_float_tensor(const Node *node) {
    return node->type->kind == TYPE_TENSOR && scalar_is_float(node->type->dtype.storage);
}

// NULL unless the node has exactly one use.
static inline Node *only_user(const Node *node) {
    return node->uses && !node->uses->next ? node->uses->user : NULL;
}

// Runs a function on the samples in turn, carrying its state from each to the next.
typedef struct Playback {
    Context *ctx;
    const Function *function;
    const Tensor **arguments;
    Arena *arena; // holds `outputs` until the next run
    Tensors outputs;
} Playback;

Playback playback_start(Context *ctx, const Function *function);
// The observer sees the parameters too.
bool playback_run(Playback *playback, const Samples *samples, int64_t index, const Observer *observer);

// Fills in each fact's range.
bool calibrate(Quantiser *quantiser);
// Builds the quantised function.
Function *translate(Quantiser *quantiser);
bool measure_losses(const Quantiser *quantiser, Function *quantised, Losses *losses);

// The node whose range decides this one's type: a later one, if what lies outside that range is lost on the way there.
const Node *range_setter(const Node *node);
DType dtype_for(const Quantiser *quantiser, const Node *node);
// The image of a float tensor, quantised in whatever type it has or would best have.
Node *quantised_image(Quantiser *quantiser, const Node *node);

// If `node` is a convolution or matrix product with constant weights, builds it with the scaling and shifting that
// follow it folded in, and sets the image of the last of those. False, in silence, if it is no such layer.
bool translate_layer(Quantiser *quantiser, const Node *node);
// Likewise for an LSTM with constant weights.
bool translate_lstm(Quantiser *quantiser, const Node *node);
// The image in that very type.
Node *image_as(Quantiser *quantiser, const Node *node, DType dtype);
DType dtype_spanning(const Quantiser *quantiser, RealRange range);
