// Runs a function on samples, several at a time, and shows each run to a consumer in the order of the samples.
#pragma once

#include "sema/quantise/quantiser.h"

// All that one run computed. It lasts only while the consumer looks at it.
typedef struct RunTrace {
    int64_t run, sample; // its place among the runs, and that of its sample among all samples
    Tensors outputs;     // less the next values of the state
    Nodes nodes;         // by their `index`
    // By `index` too. Floats and quantised tensors are held as real float32. NULL for what is not a tensor.
    const Tensor **values;
    // The derivative, by each element of each real tensor, of a sum of the outputs with random signs. Rounding errors
    // `e` in a tensor therefore add (gradient . e)^2 to the outputs' noise, on average over those signs.
    float **gradients;
} RunTrace;

typedef enum TraceDetail { TRACE_OUTPUTS, TRACE_VALUES, TRACE_GRADIENTS } TraceDetail;

typedef struct Playback {
    Function *function; // flat and static
    const Samples *samples;
    int64_t run_count;      // the runs are spread evenly over the samples, or with state take the first
    bool takes_odd_samples; // and none of the even ones
    const char *step;       // for showing progress
    TraceDetail detail;
    const Map *output_weights; // for gradients: by node, the float that multiplies its elements in the sum
    bool (*consume)(void *data, const RunTrace *trace); // reports and returns false to stop
    void *data;
} Playback;

// Only the runs are done on other threads. The consumer is called on this one, so nothing depends on their number.
bool play_samples(Context *ctx, const Playback *playback);

// Reports and returns NULL if the sample cannot be read, or is not finite.
const Tensor *sample_read(Context *ctx, Arena *arena, const SampleSource *source, int64_t index);

static inline bool is_real_tensor(const Node *node) {
    return is_float_tensor(node) || (node->type->kind == TYPE_TENSOR && node->type->dtype.quant);
}

static inline const float *trace_floats(const RunTrace *trace, const Node *node) {
    return trace->values[node->index]->data;
}

// Runs a node's operator in float32 on other operands, which may have other shapes if the result has `shape`. For the
// field of a tuple, the operands are those of the call that gives the tuple, and `shape` is NULL. NULL if it fails.
const Tensor *run_on_floats(Context *ctx, Arena *arena, const Node *node, const Tensor *const *operands,
                            const Shape *shape);

// Given the gradients of the outputs, adds those of every other value. `seed` makes random choices repeatable.
void backpropagate(Context *ctx, const RunTrace *trace, uint64_t seed);
// The part of that for convolutions, pools and matrix products. False if the node is none that it knows.
bool backpropagate_product(Arena *scratch, const RunTrace *trace, const Node *node);
