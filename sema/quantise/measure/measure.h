// What the quantiser learns by running functions on the samples.
#pragma once

#include <math.h>

#include "sema/quantise/measure/playback.h"

// calibrate.c

// Runs the float function on every sample, and fills in the facts that come from calibration. It also shows each run
// to `also`, if that is given. Reports a value that is NaN.
bool calibrate(Quantiser *quantiser, const char *step, void (*also)(Quantiser *quantiser, const RunTrace *trace));
// Reports the first value whose type would have to span an infinity.
bool check_ranges_are_finite(Quantiser *quantiser);
void warn_of_poor_samples(Quantiser *quantiser);
// Whether noise in the value counts as it is: it is an output, or something discrete is decided from it.
bool is_end_value(const Quantiser *quantiser, const Node *node);
// How far below its row's peak an operand of this softmax leaves no trace in a result of that width.
double softmax_depth(const Node *softmax, Scalar storage);

// sensitivity.c

// Narrows the int8 range of each rounding point to that of least error at the outputs, and finds the noise that each
// rounding point, and the weights of each layer, add there.
bool measure_sensitivities(Quantiser *quantiser);
// Narrows both ranges of each rounding point to the percentiles of the options.
bool take_percentiles(Quantiser *quantiser);

// quality.c

// The outputs of the float model on some of the samples.
typedef struct FloatOutputs FloatOutputs;

FloatOutputs *record_float_outputs(Quantiser *quantiser, Function *function);
// Compares on the reference's samples, or with `is_quick` on about an eighth of them.
bool measure_quality(Quantiser *quantiser, const FloatOutputs *reference, Function *quantised, bool is_quick,
                     Quality *quality);

// Whether an output of this shape is one row of numbers, as a classifier's scores are.
static inline bool is_one_row(const Shape *shape) {
    return shape->rank > 0 && shape_count(shape) > 1 && shape_count(shape) == shape->dims[shape->rank - 1];
}

// variation.c

// How much of an output is news. Scores are compared with each other, so only what they all share is not. In any other
// output neither is what an element has in every run, such as the anchor of a detector's box.
typedef struct Variation {
    int64_t count, run_count; // of the elements of a run, and of the runs
    bool is_one_row;
    double *sums; // of each element
    double squares;
} Variation;

Variation variation_new(Arena *arena, const Shape *shape);
void variation_add(Variation *variation, const Tensor *output);
// The sum of the squares of what varies, over all the runs. If nothing does, that of the values themselves.
double variation_energy(const Variation *variation);

static inline double decibels_of(double noise_share) {
    return -10 * log10(noise_share);
}

static inline double noise_share_of(double decibels) {
    return pow(10, -decibels / 10);
}
