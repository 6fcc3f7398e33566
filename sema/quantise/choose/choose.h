// The quantiser's decisions: the range of each tensor, its width, and the integers that the weights become.
#pragma once

#include "sema/quantise/layers.h"
#include "sema/quantise/measure/measure.h"

// ranges.c

enum { RANGE_BINS = 1024 };

// Finds the rounding points, and gives every float value the ranges that follow from calibration alone.
void choose_ranges(Quantiser *quantiser);
// The type of that storage whose values just span the range, and zero.
DType dtype_spanning(Arena *arena, RealRange range, Scalar storage);
// The type of that storage for a float value.
DType dtype_at_width(Quantiser *quantiser, const Node *node, Scalar storage);
// Whether the value is an input that is compared with a number, and is only ever zero or one other value, as a mask is.
bool is_flag_input(Quantiser *quantiser, const Node *node);
// Whether a rounding point's int8 range may leave out some of its values.
bool may_be_clipped(const Quantiser *quantiser, const Node *point);
// Narrows a rounding point's int8 range to that of least error. `weights` is a histogram over that range, of how much
// an error in each value matters. Returns the new error as a share of the old.
double narrow_range(Quantiser *quantiser, const Node *point, const double weights[RANGE_BINS]);
// The part of `range` outside which the table's result no longer changes, at that width.
RealRange table_domain(Context *ctx, const Node *table, RealRange range, Scalar storage);

// weights.c

struct RoundedLayer {
    WeightedLayer layer;
    float *input_sum;                   // element by element, over the samples that were observed
    int64_t observed_count;             // of those samples
    float *drift_input_sum;             // the same over the samples that a drift is measured on
    struct InputCovariance *covariance; // NULL unless its rounding is compensated

    const Tensor *weights; // quantised, with the output channels first for a matrix product
    double *biases;        // as real numbers, corrected for the rounding
    double *bias_errors;   // the corrections
    double coarseness;     // the weights' step over the finest that would hold them
    double noise;          // that they add at the outputs, as a share of their signal, at a coarseness of 1
    bool is_pruned;        // to two weights in each four input channels
    double pruning_noise;  // that pruning would add to `noise`; measured only if the weights are to be compressed
};

// Gives each layer's product its `rounded`, as yet without statistics or integers.
void list_layers(Quantiser *quantiser);
// Gathers what the layers' inputs are like. It is to be called by `calibrate`.
void observe_layers(Quantiser *quantiser, const RunTrace *trace);
// Sets the layer's weights and biases.
void round_layer(Quantiser *quantiser, RoundedLayer *rounded, double coarseness);
// Whether `is_pruned` may be set.
bool can_be_pruned(Quantiser *quantiser, const RoundedLayer *rounded);
// The noise that the weights add at the outputs as they are rounded now.
double weight_noise(const RoundedLayer *rounded);
// For each channel, the mean of what the layer gives with these float32 weights and no bias, given the sum of `count`
// inputs.
double *mean_result(Context *ctx, Arena *scratch, const WeightedLayer *layer, float *input_sum, int64_t count,
                    const Tensor *weights);
// The rounded weights less the float ones, in float32 and laid out as those are.
const Tensor *weight_errors(Arena *arena, const RoundedLayer *rounded);

// compensation.c

typedef struct InputCovariance InputCovariance;

// NULL for a depthwise layer whose window is too large.
InputCovariance *covariance_new(Arena *arena, const WeightedLayer *layer);
void covariance_observe(Arena *scratch, InputCovariance *covariance, const WeightedLayer *layer, const RunTrace *trace);
// Rounds the layer's `count` weights, which lie row by row in units of their step, to whole numbers that an int8
// holds. Those that `is_dropped` marks become zero.
void round_with_compensation(Arena *scratch, const InputCovariance *covariance, float *steps, const bool *is_dropped,
                             int64_t count);
// The variance of the input that meets element `k` of each row of weights.
double input_variance(const InputCovariance *covariance, int64_t k);

// widths.c

// Values that must all have one width, such as the two sides of a table or the operands of a sum.
struct WidthClass {
    WidthClass *leader; // of the class that it was merged into, or NULL
    Scalar storage;
    bool is_fixed;         // its storage is not left to the search
    double noise;          // that it adds at the outputs in int8, as a share of their signal
    double price;          // of making it int16, as a share of the all-int8 model's cost
    int64_t largest_count; // of the elements of one of its values
};

// Forms the classes, all int8 but for those whose width is settled already. Reports a pin that is wrong.
bool form_width_classes(Quantiser *quantiser);
WidthClass *width_class_of(Quantiser *quantiser, const Node *node);
// Whether the value is an input or an output that the options want in int8, whatever the width of its class.
bool is_int8_edge(const Quantiser *quantiser, const Node *node);
// Whether a rounding point has the noise of int8 even in a wide class, because it is such an edge.
bool is_always_narrow(Quantiser *quantiser, const Node *point);
// Whether the node is a product of matrices that is not a layer's.
bool multiplies_activations(const Node *node);

// prices.c

// Sets the price of each class. Those that the target cannot run in int16, or has no room for, are fixed at int8.
bool price_width_classes(Quantiser *quantiser);
// What one operator of a quantised function costs with its output stage. False if the NPU cannot run it.
bool price_operator_alone(Quantiser *quantiser, const Node *image, Cost *cost);
// Whether the target multiplies two int16 matrices at a speed that makes them worth pricing like any other operator.
bool has_fast_wide_products(Quantiser *quantiser);
// How many elements the operators that the target leaves to the CPU read and write.
double elements_on_cpu(const Quantiser *quantiser, const Function *quantised);
bool fits_in_sram(const Quantiser *quantiser, Function *quantised);
// The same, and reports if it does not.
bool check_fits_in_sram(const Quantiser *quantiser, Function *quantised);

// search.c

typedef struct MeasuredModel {
    Function *function;
    Quality quality;
} MeasuredModel;

// Leaves the classes at the widths that serve best, and gives the function that has them.
bool search_widths(Quantiser *quantiser, const FloatOutputs *reference, MeasuredModel *best);
// Builds the function that the present choices give, and measures it.
bool build_and_measure(Quantiser *quantiser, const FloatOutputs *reference, MeasuredModel *candidate);

// drift.c

bool is_drift_sample(const Quantiser *quantiser, int64_t sample);
// Corrects the biases for the mean errors of the layers' inputs, if `best` is then better.
bool correct_drift(Quantiser *quantiser, const FloatOutputs *reference, MeasuredModel *best);

// compression.c

// Coarsens and prunes the weights as far as the quality allows. `best` is the model with the finest weights at first.
bool compress_weights(Quantiser *quantiser, const FloatOutputs *reference, MeasuredModel *best);
