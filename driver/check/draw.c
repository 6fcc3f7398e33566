// A fault may show only for large values, or only for small ones, so the draws span all that the model tells apart.
#include "driver/check/draw.h"

#include "support/random.h"

// Draws reach this share of a range beyond each end, so that saturation is tried too.
static const double OVERSHOOT = 1.0 / 32;

enum {
    // A float that nothing limits is normal noise times a power of two of up to this exponent, in either direction.
    FLOAT_EXPONENT = 4,
    // A wide integer that nothing limits has up to this many bits, so that the product of two fits in 32.
    INTEGER_BITS = 15,
};

typedef struct InputDrawer {
    Random random;
    Scalar storage;
    InputRanges ranges; // Each element comes from one of these. With none, its magnitude is drawn first.
} InputDrawer;

static InputRanges ranges_to_draw(Arena *arena, const ModelInput *input, DrawReach reach) {
    DType dtype = input->type->dtype;
    bool is_float = scalar_is_float(dtype.storage);
    InputRanges ranges = {0};
    if (!dtype.quant && reach != REACH_WIDE) {
        vec_push(arena, &ranges, (InputRange){.low = reach == REACH_ONES ? 1 : is_float ? -1 : 0, .high = 1});
        return ranges;
    }
    vec_each(range, &input->ranges) {
        double margin = is_float ? OVERSHOOT * (range->high - range->low) : 0;
        vec_push(arena, &ranges, (InputRange){.low = range->low - margin, .high = range->high + margin});
    }
    if (ranges.count == 0 && !is_float && (dtype.quant || scalar_bytes(dtype.storage) <= 2))
        vec_push(arena, &ranges,
                 (InputRange){.low = (double)scalar_min(dtype.storage), .high = (double)scalar_max(dtype.storage)});
    return ranges;
}

static double draw_noise(InputDrawer *drawer, const InputRange *range) {
    Random *random = &drawer->random;
    bool is_float = scalar_is_float(drawer->storage);
    if (range) return range->low + random_unit(random) * (range->high - range->low + !is_float);
    if (is_float) return ldexp(random_normal(random), (int)random_int(random, -FLOAT_EXPONENT, FLOAT_EXPONENT));
    double magnitude = ldexp(random_unit(random), (int)random_int(random, 1, INTEGER_BITS));
    return scalar_min(drawer->storage) < 0 && random_bits(random) % 2 ? -magnitude : magnitude;
}

static double draw_element(InputDrawer *drawer, DrawKind kind) {
    const InputRange *range = drawer->ranges.items;
    if (drawer->ranges.count > 1) range += random_int(&drawer->random, 0, drawer->ranges.count - 1);
    if (kind == DRAW_NOISE || kind == DRAW_MORE_NOISE) return draw_noise(drawer, range);
    bool is_low = kind == DRAW_LOWEST || (kind == DRAW_ENDS && random_bits(&drawer->random) % 2);
    if (range) return is_low ? range->low : range->high;
    double end = ldexp(1, scalar_is_float(drawer->storage) ? FLOAT_EXPONENT : INTEGER_BITS);
    return is_low ? -end : end;
}

const Tensor *draw_input(Arena *arena, const ModelInput *input, DrawKind kind, DrawReach reach, uint64_t seed) {
    Shape shape = type_to_shape(input->type);
    Tensor *tensor = tensor_new(arena, input->type->dtype, &shape);
    Scalar storage = tensor->dtype.storage;
    InputDrawer drawer = {
        .random = {.state = hash_mix(seed, kind)}, .storage = storage, .ranges = ranges_to_draw(arena, input, reach)};
    bool is_float = scalar_is_float(storage);
    double lowest = is_float ? 0 : (double)scalar_min(storage), highest = is_float ? 0 : (double)scalar_max(storage);
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        double value = draw_element(&drawer, kind);
        tensor_set(tensor, i, is_float ? value : fmin(fmax(floor(value), lowest), highest));
    }
    return tensor;
}
