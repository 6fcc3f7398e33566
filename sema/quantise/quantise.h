// Post-training quantisation: int8 weights with a scale for each channel, and int8 or int16 activations whose scales
// come from running the float model on samples. quantise.c lists the steps.
#pragma once

#include "sema/eval/loader.h"
#include "sema/interpreter.h"
#include "sema/rewrite/cost.h"
#include "support/tensor/rows.h"

// Where the samples of one input come from.
typedef struct SampleSource {
    const RowReader *reader;
    int64_t rows_per_sample;
    Shape shape;    // of one sample
    Scalar storage; // that the input takes
} SampleSource;

typedef struct Samples {
    int64_t count;
    VEC(SampleSource) inputs;
    const RowReader *labels; // the right class for each sample, or NULL
} Samples;

// The user's choice of a width for the values of that name.
typedef struct WidthPin {
    const char *name;
    Scalar storage;
} WidthPin;

// The quantiser knows no target. It asks its caller what a quantised function costs.
typedef struct TargetPrices {
    // Prices a flat function, which it may change. False if it cannot be compiled.
    bool (*estimate)(void *data, Function *function, Cost *cost);
    // Whether the target can run a whole model within the user's limit on SRAM. NULL if there is no limit.
    bool (*fits)(void *data, const Function *function);
    void *data;
} TargetPrices;

// The least signal to noise that is accepted by default. Pretrained image classifiers then still give the float
// model's class for some 95% of inputs.
#define DEFAULT_QUALITY_DB 18.0

typedef struct QuantiseOptions {
    Scalar activations; // int8 or int16 for all of them, or SCALAR_UNKNOWN to choose for each
    double percentile;  // of a tensor's values that its range reaches at each end, or 0 to choose the ranges
    double quality_db;  // the signal to noise that every output must have
    VEC(WidthPin) pins;
    TargetPrices pricing;       // an estimate needs none
    bool compresses_weights;    // coarsens and prunes the weights as far as the quality allows
    bool has_int8_edges;        // inputs and outputs are not widened
    bool has_uniform_operators; // each operator gives the width that it takes, as TFLite's kernels need
    bool accepts_poor_quality;  // a result that falls short gets a warning, and not an error
    bool is_estimate;           // the samples are made up, so nothing is measured
} QuantiseOptions;

// How one output of the quantised model compares with that of the float model.
typedef struct OutputQuality {
    bool is_discrete;  // integers or bools, such as a class
    bool is_scores;    // one row of numbers, as a classifier gives
    double decibels;   // the signal to noise, infinite if exact. For a discrete output it follows from `agreement`
    double centred_db; // the same, where the signal is only what varies
    double agreement;  // the share of equal elements, or for scores of samples whose greatest is the same
} OutputQuality;

typedef struct Quality {
    int64_t sample_count;
    VEC(OutputQuality) outputs;
    double decibels, centred_db;     // of the worst output
    double drift_share;              // of the noise, that which is the same in every run; the largest among the outputs
    bool has_accuracy;               // the samples have labels
    double accuracy, float_accuracy; // of the first output
} Quality;

// One place where the quantised model rounds.
typedef struct NoiseSource {
    Name name; // of its line in the quantised model
    const char *operator_text;
    Span span;
    int position;    // among all the sources, in the order in which the model runs
    bool is_weights; // and not the line's result
    Scalar storage;
    double noise; // that it adds at the outputs, as a share of their signal
} NoiseSource;

typedef struct QuantiseReport {
    Quality quality;
    int64_t sample_count;
    VEC(NoiseSource) sources;     // the noisiest first
    int wide_count, result_count; // how many of the rounded results are int16, and how many there are
    double weight_bits_saved;     // by `compresses_weights`, for each weight on average
    int pruned_count;             // of the layers that it left with two weights in each four
} QuantiseReport;

// Cuts an array for each input of `function` into samples along its first axis, and binds the function's symbolic
// dimensions to fit them.
bool samples_from_rows(Context *ctx, const Function *function, const RowReader *const *readers, DimBindings *dims,
                       Samples *samples);
// Reports unless the array holds one class for each sample.
bool samples_add_labels(Context *ctx, Samples *samples, const RowReader *labels);
// Seeded normal numbers, for a function with static parameters.
Samples samples_at_random(Context *ctx, const Function *function, int count);

// `function` is flat and static, and is used up. The result has the same inputs and outputs, and is measured against
// `reference`, a separate function that has them too. An operator that has no quantised form stays in float, with a
// warning. Reports and returns NULL if the quality is not met. For an estimate, `reference` and `report` are NULL.
Function *quantise_function(Loader *loader, Function *function, Function *reference, const Samples *samples,
                            const QuantiseOptions *options, QuantiseReport *report);
// "the weights of `conv3` (R.nn.conv2d) in int8, from net.npus:12"
const char *noise_source_text(Context *ctx, const NoiseSource *source);

// Whether any value that the function takes or computes is quantised.
bool function_is_quantised(const Function *function);

// Gives seeded values of a plausible size to the weights of a flat function that are only declared. Reports one that
// has no declared shape.
bool function_invent_weights(Context *ctx, Function *function);
