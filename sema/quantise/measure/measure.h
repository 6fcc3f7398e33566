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

static inline double decibels_of(double noise_share) {
    return -10 * log10(noise_share);
}

static inline double noise_share_of(double decibels) {
    return pow(10, -decibels / 10);
}
