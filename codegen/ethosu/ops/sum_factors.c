// Turns an aligned 8-bit sum into the faster form that has a small whole factor for each operand.
//
// TFLite's sum is very nearly a * slope_a + b * slope_b, rounded. Two factors whose ratio is close to that of the
// slopes, and a scale for their sum, give very nearly the same line. The two can then round differently only for a
// pair of operands whose exact result is close to a half. Of the 65536 pairs few are, so they are all checked.
//
// The first factors to be tried are the best fractions for the ratio, which its continued fraction gives. Where
// TFLite's own roundings put a close pair on the other side of its half, no best fraction fits. Then every good
// fraction is tried, and the close pairs themselves say which scale, if any, suits it.
#include <math.h>

#include "codegen/ethosu/ops/definitions.h"
#include "codegen/ethosu/ops/interval.h"
#include "sema/ops/quantised/fixed_point.h"

enum {
    BYTE_VALUES = 256,
    MAX_FACTOR = INT16_MAX, // the registers have 16 bits, but Arm's compiler takes them for signed
    MAX_CLOSE_PAIRS = 256,  // that guide the search for a scale; there are usually about 16
    MAX_FULL_CHECKS = 4,    // of fractions that suit those pairs, which bounds the time that a hopeless sum takes
};

// How far the search lets a line stray from TFLite's, in steps of the result. With more, the close pairs grow too many
// to satisfy, and with less, the fractions too few.
static const double MAX_STRAY = 0x1p-13;

// A sum as a function of real numbers.
typedef struct SumLine {
    double slopes[2]; // steps of the result for one step of each operand
    double slack;     // how far the roundings on the way may move the result, before the last one
} SumLine;

// Two operands, less their zero points.
typedef struct OperandPair {
    int64_t values[2];
} OperandPair;

// Returns false to end the walk over the pairs.
typedef bool PairVisitor(void *state, OperandPair pair);

static double real_scale(NativeScale scale) {
    return ldexp(scale.multiplier, -scale.shift);
}

static SumLine line_of(const NativeCall *call, Scalar storage) {
    double out = real_scale(call->stage.scale);
    SumLine line = {.slopes = {out * (double)call->factors[0], out * (double)call->factors[1]}};
    if (call->aligned != NATIVE_UNALIGNED) {
        line.slopes[call->aligned] = out * real_scale(call->alignment);
        line.slopes[!call->aligned] = ldexp(out, sum_headroom(storage) - 1);
        line.slack = out;
    }
    if (call->kind == NATIVE_SUBTRACT) line.slopes[1] = -line.slopes[1];
    if (call->stage.rounding == NATIVE_ROUND_DOUBLE) line.slack += ldexp(1, 30 - call->stage.scale.shift);
    return line;
}

// Returns a number modulo 1, in units of 2^-32.
static uint32_t fraction_of(double real) {
    return (uint32_t)(int64_t)ldexp(real - floor(real), 32);
}

// Visits each pair of operands whose exact result is within `distance` of a half. False if the visitor has ended that.
static VECTORISED bool visit_close_pairs(const NativeCall *call, Scalar storage, double distance, PairVisitor *visit,
                                         void *state) {
    SumLine line = line_of(call, storage);
    int64_t first_a = scalar_min(storage) - call->zero_points[0], first_b = scalar_min(storage) - call->zero_points[1];
    uint32_t band = fraction_of(2 * distance), step = fraction_of(line.slopes[1]);
    for (int64_t a = first_a; a < first_a + BYTE_VALUES; a++) {
        uint32_t start = fraction_of((double)a * line.slopes[0] + (double)first_b * line.slopes[1] + 0.5 + distance);
        // Most rows have no close pair, which this loop finds out without a branch.
        uint32_t nearest = UINT32_MAX;
        for (uint32_t i = 0; i < BYTE_VALUES; i++) nearest = MIN(nearest, start + i * step);
        for (uint32_t i = 0; nearest <= band && i < BYTE_VALUES; i++)
            if (start + i * step <= band && !visit(state, (OperandPair){.values = {a, first_b + i}})) return false;
    }
    return true;
}

// Returns the clamped result, less its zero point.
static int64_t result_of(const NativeCall *call, Scalar storage, OperandPair pair) {
    const NativeStage *stage = &call->stage;
    int64_t sum = native_sum(call, storage, pair.values[0], pair.values[1]);
    return clamp(sum, stage->low - stage->zero_point, stage->high - stage->zero_point);
}

typedef struct FactorSearch {
    const NativeCall *aligned;
    NativeCall *factored;
    Scalar storage;
    int close_count;
    OperandPair close_pairs[MAX_CLOSE_PAIRS];
    RealInterval close_results[MAX_CLOSE_PAIRS]; // what must be rounded to give each pair's result
} FactorSearch;

static bool pair_agrees(void *state, OperandPair pair) {
    const FactorSearch *search = state;
    return result_of(search->aligned, search->storage, pair) == result_of(search->factored, search->storage, pair);
}

static bool always_agrees(FactorSearch *search) {
    SumLine wanted = line_of(search->aligned, search->storage), found = line_of(search->factored, search->storage);
    double distance = wanted.slack + found.slack + 0x1p-22; // the last term covers the walk's own rounding
    for (int i = 0; i < 2; i++) distance += BYTE_VALUES * fabs(wanted.slopes[i] - found.slopes[i]);
    if (distance > 0x1p-6) return false; // thousands of pairs would be close, and some would surely differ
    return visit_close_pairs(search->aligned, search->storage, distance, pair_agrees, search);
}

// The factor `fine` is for the operand with the finer scale, which is the one that was aligned.
static bool try_factors(FactorSearch *search, int64_t fine, int64_t coarse, double scale, NativeRounding rounding) {
    Multiplier nearest = multiplier_of(scale);
    if (nearest.exponent > 31) return false;
    NativeCall *factored = search->factored;
    *factored = *search->aligned;
    factored->aligned = NATIVE_UNALIGNED;
    factored->factors[search->aligned->aligned] = fine;
    factored->factors[!search->aligned->aligned] = coarse;
    factored->stage.scale = (NativeScale){.multiplier = (uint32_t)nearest.mantissa, .shift = 31 - nearest.exponent};
    factored->stage.rounding = rounding;
    return always_agrees(search);
}

static double coarse_slope(const FactorSearch *search) {
    return ldexp(real_scale(search->aligned->stage.scale), sum_headroom(search->storage) - 1);
}

// The factors are made as large as they can be, so that rounding twice moves the result as little as TFLite's does.
static bool try_fraction(FactorSearch *search, int64_t fine, int64_t coarse) {
    int64_t spread = (int64_t)1 << (bit_length((uint64_t)(MAX_FACTOR / coarse)) - 1);
    double scale = coarse_slope(search) / (double)(coarse * spread);
    return try_factors(search, fine * spread, coarse * spread, scale, NATIVE_ROUND_NATURAL) ||
           try_factors(search, fine * spread, coarse * spread, scale, NATIVE_ROUND_DOUBLE);
}

// Tries the last two convergents of the ratio's continued fraction that are small enough.
static bool try_best_fractions(FactorSearch *search, double ratio) {
    int64_t fine = 1, coarse = 0, previous_fine = 0, previous_coarse = 1;
    for (double rest = ratio; rest <= MAX_FACTOR && (int64_t)rest * coarse + previous_coarse <= MAX_FACTOR;) {
        int64_t term = (int64_t)rest;
        int64_t next_fine = term * fine + previous_fine, next_coarse = term * coarse + previous_coarse;
        previous_fine = fine;
        previous_coarse = coarse;
        fine = next_fine;
        coarse = next_coarse;
        rest = 1 / (rest - (double)term);
    }
    return try_fraction(search, fine, coarse) ||
           (previous_coarse > 0 && try_fraction(search, previous_fine, previous_coarse));
}

static bool keep_pair(void *state, OperandPair pair) {
    FactorSearch *search = state;
    const NativeStage *stage = &search->aligned->stage;
    search->close_pairs[search->close_count] = pair;
    search->close_results[search->close_count] =
        interval_rounding_to(result_of(search->aligned, search->storage, pair), stage->low - stage->zero_point,
                             stage->high - stage->zero_point);
    return ++search->close_count < MAX_CLOSE_PAIRS;
}

// Returns the scales with which these factors give every close pair its result, and stray little from the line.
static RealInterval suitable_scales(const FactorSearch *search, int64_t fine, int64_t coarse) {
    double factors[2], nominal = coarse_slope(search) / (double)coarse, leeway = MAX_STRAY / 2 / BYTE_VALUES;
    factors[search->aligned->aligned] = (double)fine;
    factors[!search->aligned->aligned] = (double)coarse;
    if (search->aligned->kind == NATIVE_SUBTRACT) factors[1] = -factors[1];
    RealInterval scales = {.low = nominal * (1 - leeway), .high = nominal * (1 + leeway)};
    for (int i = 0; i < search->close_count && interval_holds_multiplier(scales); i++) {
        const int64_t *values = search->close_pairs[i].values;
        interval_narrow(&scales, factors[0] * (double)values[0] + factors[1] * (double)values[1],
                        search->close_results[i]);
    }
    return scales;
}

static bool try_good_fractions(FactorSearch *search, double ratio) {
    visit_close_pairs(search->aligned, search->storage, MAX_STRAY, keep_pair, search);
    double tolerance = MAX_STRAY / 2 / BYTE_VALUES / coarse_slope(search); // of the ratio
    int checks = 0;
    for (int64_t coarse = MAX_FACTOR; coarse > 0 && checks < MAX_FULL_CHECKS; coarse--) {
        double exact = ratio * (double)coarse;
        int64_t fine = (int64_t)(exact + 0.5);
        if (fabs((double)fine - exact) > tolerance * (double)coarse) continue;
        RealInterval scales = suitable_scales(search, fine, coarse);
        if (!interval_holds_multiplier(scales)) continue;
        if (try_factors(search, fine, coarse, interval_middle(scales), NATIVE_ROUND_NATURAL)) return true;
        checks++;
    }
    return false;
}

bool native_factor_sum(const NativeCall *aligned, Scalar storage, NativeCall *factored) {
    if (aligned->aligned == NATIVE_UNALIGNED || scalar_bits(storage) != 8 ||
        aligned->stage.rounding == NATIVE_ROUND_TRUNCATE || aligned->stage.function >= NATIVE_TANH)
        return false;
    double ratio = ldexp(real_scale(aligned->alignment), 1 - sum_headroom(storage)); // of the fine scale to the coarse
    FactorSearch search = {.aligned = aligned, .factored = factored, .storage = storage};
    return ratio <= 1 && (try_best_fractions(&search, ratio) || try_good_fractions(&search, ratio));
}
