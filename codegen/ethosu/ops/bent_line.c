// A PReLU of an 8-bit value can be a sum of two taps: the value's negative part, and the result for its positive part.
// The taps share a scale, and a weight has only 9 bits, so this searches for weights that change no result.
#include <math.h>
#include <stdlib.h>

#include "codegen/ethosu/ops/definitions.h"
#include "sema/ops/quantised/fixed_point.h"

enum { MOST_BIAS = 64, BELOW = 0, ABOVE = 1 };

static const double STEEPEST = 512; // any slope above this saturates at once

typedef struct Interval {
    double low, high;
} Interval;

// For each stored input, the tap that is not zero, its value, and the sums that would round to the right result.
typedef struct Point {
    int tap, value;
    Interval result;
} Point;

static double middle(Interval interval) {
    return (interval.low + interval.high) / 2;
}

// Keeps of `factor` what takes `value` into `wanted`.
static inline void narrow(Interval *factor, double value, Interval wanted) {
    if (value == 0) {
        if (wanted.low > 0 || wanted.high <= 0) factor->high = -INFINITY;
        return;
    }
    double inverse = 1 / value;
    double low = (value > 0 ? wanted.low : wanted.high) * inverse,
           high = (value > 0 ? wanted.high : wanted.low) * inverse;
    factor->low = MAX(factor->low, low);
    factor->high = MIN(factor->high, high);
}

// Whether some scale makes a line exact. A point that shows that none does moves forward, to be asked sooner next time.
static bool find_scale(Point *points, BentLine *line) {
    Interval factor = {0x1p-20, STEEPEST};
    for (int i = 0; i < BYTE_TABLE_ENTRIES; i++) {
        Point point = points[i];
        narrow(&factor, line->weights[point.tap] * point.value + line->bias, point.result);
        if (factor.high >= factor.low * (1 + 0x1p-28)) continue; // wide enough for a multiplier of 31 bits
        memmove(points + 1, points, (size_t)i * sizeof *points);
        points[0] = point;
        return false;
    }
    Multiplier nearest = multiplier_of(middle(factor));
    line->scale = (NativeScale){(uint32_t)nearest.mantissa, 31 - nearest.exponent};
    return true;
}

static bool find_line(Point *points, BentLine *line) {
    Interval slopes[2] = {{-STEEPEST, STEEPEST}, {0.5, 2}};
    for (const Point *point = points; point < points + BYTE_TABLE_ENTRIES; point++)
        if (point->value) narrow(&slopes[point->tap], point->value, point->result);
    double below = middle(slopes[BELOW]), above = middle(slopes[ABOVE]), ratio = below / above;
    double doubt = (fabs(slopes[BELOW].high - below) + fabs(ratio * (slopes[ABOVE].high - above))) / above;
    int longest = (int)(NATIVE_MAX_WEIGHT / MAX(fabs(ratio), 1));

    // Where TFLite rounds twice, no line through zero may fit. A bias tilts the line, and so lets more ratios fit too.
    for (int n = slopes[BELOW].high <= slopes[BELOW].low; n <= 2 * MOST_BIAS; n++) {
        int bias = n % 2 ? (n + 1) / 2 : -n / 2;
        for (int unit = longest; unit > 0; unit--) {
            int weight = (int)(ratio * unit + copysign(0.5, ratio));
            if (fabs(weight - ratio * unit) > doubt * unit + abs(bias) / 32.0) continue;
            *line = (BentLine){{[BELOW] = weight, [ABOVE] = unit}, bias};
            if (find_scale(points, line)) return true;
        }
    }
    return false;
}

bool native_fit_bent_line(const int32_t *results, DType input, DType output, BentLine *line) {
    int32_t input_zero = dtype_zero_point(input, 0), output_zero = dtype_zero_point(output, 0);
    int64_t least = scalar_min(output.storage), greatest = scalar_max(output.storage);
    Point points[BYTE_TABLE_ENTRIES];
    for (int i = 0, x = (int)scalar_min(input.storage) - input_zero; i < BYTE_TABLE_ENTRIES; i++, x++) {
        int y = results[i] - output_zero;
        points[i] = (Point){x > 0 ? ABOVE : BELOW,
                            x > 0 ? y : x,
                            {results[i] == least ? -INFINITY : y - 0.5, results[i] == greatest ? INFINITY : y + 0.5}};
    }
    if (!find_line(points, line)) return false;
    // The hardware takes the input's zero point from both taps.
    line->bias += line->weights[ABOVE] * (input_zero - output_zero);
    return true;
}
