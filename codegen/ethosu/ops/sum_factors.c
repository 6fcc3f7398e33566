// The hardware adds faster with a 16-bit factor for each operand than with one operand aligned to the other. A good
// fraction for the ratio of the scales is so close that it seldom changes any result, and all 65536 can be checked.
#include <math.h>

#include "codegen/ethosu/ops/definitions.h"
#include "sema/ops/quantised/fixed_point.h"

enum { VALUES = 256 };

// An operand's weight in the result, and how far rounding may move the result before the last step.
typedef struct SumSlopes {
    double slopes[2];
    double slack;
} SumSlopes;

static double real_scale(NativeScale scale) {
    return ldexp(scale.multiplier, -scale.shift);
}

static SumSlopes line_of(const NativeCall *call, Scalar storage) {
    double out = real_scale(call->stage.scale);
    SumSlopes line = {{out * (double)call->factors[0], out * (double)call->factors[1]}};
    if (call->aligned != NATIVE_UNALIGNED) {
        line.slopes[call->aligned] = out * real_scale(call->alignment);
        line.slopes[!call->aligned] = ldexp(out, sum_headroom(storage) - 1);
        line.slack = out;
    }
    if (call->kind == NATIVE_SUBTRACT) line.slopes[1] = -line.slopes[1];
    if (call->stage.rounding == NATIVE_ROUND_DOUBLE) line.slack += ldexp(1, 30 - call->stage.scale.shift);
    return line;
}

// Modulo 1, in units of 2^-32.
static uint32_t fraction_of(double real) {
    return (uint32_t)(int64_t)ldexp(real - floor(real), 32);
}

static int64_t result_of(const NativeCall *call, Scalar storage, int64_t a, int64_t b) {
    return clamp(native_sum(call, storage, a, b) + call->stage.zero_point, call->stage.low, call->stage.high);
}

// Only a pair whose exact result is near a half can round differently, and those are few.
static VECTORISED bool always_agree(const NativeCall *aligned, const NativeCall *factored, Scalar storage) {
    SumSlopes wanted = line_of(aligned, storage), found = line_of(factored, storage);
    double doubt = wanted.slack + found.slack + 0x1p-22;
    for (int i = 0; i < 2; i++) doubt += VALUES * fabs(wanted.slopes[i] - found.slopes[i]);
    if (doubt > 0x1p-6) return false;

    int64_t first_a = scalar_min(storage) - aligned->zero_points[0];
    int64_t first_b = scalar_min(storage) - aligned->zero_points[1];
    uint32_t band = fraction_of(2 * doubt), step = fraction_of(wanted.slopes[1]);
    for (int64_t a = first_a; a < first_a + VALUES; a++) {
        uint32_t start = fraction_of((double)a * wanted.slopes[0] + (double)first_b * wanted.slopes[1] + 0.5 + doubt);
        uint32_t nearest = UINT32_MAX;
        for (uint32_t i = 0; i < VALUES; i++) nearest = MIN(nearest, start + i * step);
        for (uint32_t i = 0; nearest <= band && i < VALUES; i++)
            if (start + i * step <= band &&
                result_of(aligned, storage, a, first_b + i) != result_of(factored, storage, a, first_b + i))
                return false;
    }
    return true;
}

static bool try_fraction(const NativeCall *aligned, Scalar storage, int64_t fine, int64_t coarse,
                         NativeCall *factored) {
    int64_t spread = UINT16_MAX / coarse;
    spread = (int64_t)1 << (bit_length((uint64_t)spread) - 1);
    double out = ldexp(real_scale(aligned->stage.scale), sum_headroom(storage) - 1) / (double)(coarse * spread);
    Multiplier nearest = multiplier_of(out);
    if (nearest.exponent > 31) return false;

    *factored = *aligned;
    factored->aligned = NATIVE_UNALIGNED;
    factored->factors[aligned->aligned] = fine * spread;
    factored->factors[!aligned->aligned] = coarse * spread;
    factored->stage.scale = (NativeScale){(uint32_t)nearest.mantissa, 31 - nearest.exponent};
    factored->stage.rounding = NATIVE_ROUND_NATURAL;
    if (always_agree(aligned, factored, storage)) return true;
    factored->stage.rounding = NATIVE_ROUND_DOUBLE;
    return always_agree(aligned, factored, storage);
}

bool native_factor_sum(const NativeCall *aligned, Scalar storage, NativeCall *factored) {
    if (aligned->aligned == NATIVE_UNALIGNED || scalar_bits(storage) != 8 ||
        aligned->stage.rounding == NATIVE_ROUND_TRUNCATE || aligned->stage.function >= NATIVE_TANH)
        return false;
    double rest = ldexp(real_scale(aligned->alignment), 1 - sum_headroom(storage));
    if (rest > 1) return false;

    // The convergents of the continued fraction, of which the last two that fit are worth a try.
    int64_t fine[2] = {0, 1}, coarse[2] = {1, 0};
    while (rest <= UINT16_MAX && (int64_t)rest * coarse[1] + coarse[0] <= UINT16_MAX) {
        int64_t term = (int64_t)rest, next_fine = term * fine[1] + fine[0], next_coarse = term * coarse[1] + coarse[0];
        fine[0] = fine[1], coarse[0] = coarse[1];
        fine[1] = next_fine, coarse[1] = next_coarse;
        rest = 1 / (rest - (double)term);
    }
    return try_fraction(aligned, storage, fine[1], coarse[1], factored) ||
           (coarse[0] && try_fraction(aligned, storage, fine[0], coarse[0], factored));
}
