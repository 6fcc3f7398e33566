// Post-training quantisation in TFLite's scheme: int8 weights with a scale for each channel, and activations whose
// scales come from running the float model on samples.
#pragma once

#include "sema/eval/loader.h"
#include "sema/interpreter.h"

// `count` runs' worth of inputs: `inputs[run * width + i]` is for parameter i.
typedef struct Samples {
    int64_t count;
    int width;
    const Tensor **inputs;
} Samples;

typedef struct QuantiseOptions {
    Scalar activations; // int8 or int16
    double percentile;  // of a tensor's values that its range reaches at each end; 100 for the minimum and maximum
    bool is_estimate;   // the weights or samples are made up, so what they show is not worth a warning
} QuantiseOptions;

// Signal-to-noise ratios in decibels, against the float model. An exact tensor's is infinite.
typedef struct LayerLoss {
    const Node *node;     // of the quantised function
    double before, after; // of its noisiest operand, and of its result
} LayerLoss;

typedef struct OutputLoss {
    bool is_discrete;        // integers or bools, such as a class, of which only `agreement` means anything
    double ratio, agreement; // the second is the share of elements that are equal
} OutputLoss;

typedef struct Losses {
    VEC(OutputLoss) outputs;
    VEC(LayerLoss) layers; // those that add noise, the worst first
} Losses;

// Cuts an array for each input of `function` into samples along its first axis, and binds the function's symbolic
// dimensions to fit them. `paths` are for messages.
bool samples_from_arrays(Context *ctx, const Function *function, const Tensor *const *arrays, const char *const *paths,
                         DimBindings *dims, Samples *samples);
// Seeded normal numbers, for a function with static parameters.
Samples samples_at_random(Context *ctx, const Function *function, int count);

// `function` is flat and static, and is left rewritten into the form that was calibrated. The result has the same
// inputs and outputs. An operator that has no quantised form stays in float, with a warning. `losses` may be NULL.
Function *quantise_function(Loader *loader, Function *function, const Samples *samples, const QuantiseOptions *options,
                            Losses *losses);

// Whether any value that the function takes or computes is quantised.
bool function_is_quantised(const Function *function);

// Gives seeded values of a plausible size to the weights of a flat function that are only declared. Reports one that
// has no declared shape.
bool function_invent_weights(Context *ctx, Function *function);
