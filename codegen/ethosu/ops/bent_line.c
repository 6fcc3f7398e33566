// Finds the depthwise convolution that gives exactly one channel of an 8-bit PReLU.
//
// A PReLU is a line that bends at zero. It can be a sum of two taps: the value's negative part, and the result for its
// positive part. The taps share one scale, and a weight has only 9 bits, so the ratio of the weights must come close
// enough to that of the two slopes to change none of the 256 results. The search goes through the weights whose ratio
// is near enough, largest first, and for each narrows down the scale until it is found or none is left.
//
// The first tap can also be the whole value, which saves the kernel that clamps it. The second tap's weight then makes
// up for what the first adds above zero. That tap was rounded, so this works only while the negative slope is gentle.
#include <math.h>
#include <stdlib.h>

#include "codegen/ethosu/ops/definitions.h"
#include "codegen/ethosu/ops/interval.h"
#include "sema/ops/quantised/fixed_point.h"

enum { NEGATIVE_TAP, POSITIVE_TAP };

// The search's bias, in magnitude. It is at most a quarter of the positive tap's weight, so a quarter of a step.
enum { MAX_BIAS = 64 };

static const double MAX_SLOPE = 512; // one step of the input then takes any result past its limits

// One stored input: the values of its taps, and the sums that round to the right result.
typedef struct BentLinePoint {
    int taps[2];
    RealInterval result;
} BentLinePoint;

// Sets the line's scale, if any makes it exact. A point that shows that none does moves to the front, as it is likely
// to rule out the next line too.
static bool find_scale(BentLinePoint *points, BentLine *line) {
    RealInterval scales = {.low = 0x1p-20, .high = MAX_SLOPE};
    for (int i = 0; i < BYTE_TABLE_ENTRIES; i++) {
        BentLinePoint point = points[i];
        int sum = line->weights[0] * point.taps[0] + line->weights[1] * point.taps[1];
        interval_narrow(&scales, sum + line->bias, point.result);
        if (interval_holds_multiplier(scales)) continue;
        memmove(points + 1, points, (size_t)i * sizeof *points);
        points[0] = point;
        return false;
    }
    Multiplier nearest = multiplier_of(interval_middle(scales));
    line->scale = (NativeScale){.multiplier = (uint32_t)nearest.mantissa, .shift = 31 - nearest.exponent};
    return true;
}

static bool find_line(BentLinePoint *points, BentLine *line) {
    // The positive tap holds the result already, so its slope is about 1, less what the other tap adds.
    RealInterval slopes[2] = {[NEGATIVE_TAP] = {.low = -MAX_SLOPE, .high = MAX_SLOPE},
                              [POSITIVE_TAP] = {.low = 1.0 / NATIVE_MAX_WEIGHT, .high = 2}};
    for (const BentLinePoint *point = points; point < points + BYTE_TABLE_ENTRIES; point++)
        if (point->taps[NEGATIVE_TAP] < 0)
            interval_narrow(&slopes[NEGATIVE_TAP], point->taps[NEGATIVE_TAP], point->result);
    double below = interval_middle(slopes[NEGATIVE_TAP]);
    for (const BentLinePoint *point = points; point < points + BYTE_TABLE_ENTRIES; point++) {
        double added = below * point->taps[NEGATIVE_TAP];
        RealInterval rest = {.low = point->result.low - added, .high = point->result.high - added};
        if (point->taps[POSITIVE_TAP]) interval_narrow(&slopes[POSITIVE_TAP], point->taps[POSITIVE_TAP], rest);
    }
    double above = interval_middle(slopes[POSITIVE_TAP]), ratio = below / above;
    if (slopes[POSITIVE_TAP].high <= slopes[POSITIVE_TAP].low) return false;
    double ratio_error =
        (fabs(slopes[NEGATIVE_TAP].high - below) + fabs(ratio * (slopes[POSITIVE_TAP].high - above))) / above;
    int largest_weight = (int)(NATIVE_MAX_WEIGHT / MAX(fabs(ratio), 1));

    // Where TFLite rounds twice, no line through zero may fit. A bias tilts the line, and so lets more ratios fit too:
    // by about its size over 32, which is a typical distance from zero. The biases are 0, 1, -1, 2, -2 and so on.
    bool needs_bias = slopes[NEGATIVE_TAP].high <= slopes[NEGATIVE_TAP].low;
    for (int attempt = needs_bias ? 1 : 0; attempt <= 2 * MAX_BIAS; attempt++) {
        int bias = attempt % 2 ? (attempt + 1) / 2 : -attempt / 2;
        for (int positive = largest_weight; positive > 0; positive--) {
            int negative = (int)(ratio * positive + copysign(0.5, ratio));
            if (fabs(negative - ratio * positive) > ratio_error * positive + abs(bias) / 32.0) continue;
            *line = (BentLine){.weights = {[NEGATIVE_TAP] = negative, [POSITIVE_TAP] = positive}, .bias = bias};
            if (find_scale(points, line)) return true;
        }
    }
    return false;
}

bool native_fit_bent_line(const int32_t *results, DType input, DType output, bool reads_value, BentLine *line) {
    int32_t input_zero = dtype_zero_point(input, 0), output_zero = dtype_zero_point(output, 0);
    int64_t least = scalar_min(output.storage) - output_zero, greatest = scalar_max(output.storage) - output_zero;
    BentLinePoint points[BYTE_TABLE_ENTRIES];
    for (int i = 0; i < BYTE_TABLE_ENTRIES; i++) {
        int x = (int)scalar_min(input.storage) + i - input_zero, y = results[i] - output_zero;
        points[i] =
            (BentLinePoint){.taps = {[NEGATIVE_TAP] = reads_value ? x : MIN(x, 0), [POSITIVE_TAP] = x > 0 ? y : 0},
                            .result = interval_rounding_to(y, least, greatest)};
    }
    if (!find_line(points, line)) return false;
    // The hardware takes the input's zero point from both taps.
    line->bias += line->weights[POSITIVE_TAP] * (input_zero - output_zero);
    return true;
}
