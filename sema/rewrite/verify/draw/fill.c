#include "sema/rewrite/verify/draw/fill.h"

#define PICK(random, array) ((array)[random_int((random), 0, COUNT_OF(array) - 1)])

double tiny_scale(Scalar storage, int level) {
    static const double HALF[] = {0x1p-3, 0x1p-5, 0x1p-7}, SINGLE[] = {1e-3, 1e-5, 1e-8};
    return scalar_bits(storage) <= 8 ? 1 : storage == SCALAR_FLOAT16 ? HALF[level] : SINGLE[level];
}

static double random_literal(const Fill *fill, Random *random) {
    if (!fill->literals->count) return 0;
    double literal = value_to_double(fill->literals->items[random_int(random, 0, fill->literals->count - 1)]);
    return random_int(random, 0, 2) ? literal : -literal;
}

// Products of a few numbers in this range neither overflow nor vanish.
static bool is_in_working_range(double value, Scalar storage) {
    double largest = storage == SCALAR_FLOAT16 || scalar_bits(storage) <= 8 ? 16 : 1e6;
    return value == 0 || (fabs(value) <= largest && fabs(value) >= 1 / largest);
}

static double float_literal(const Fill *fill, Random *random, Scalar storage) {
    double value = random_literal(fill, random);
    if (fill->filling == FILL_NEAR_LITERALS) {
        double step = scalar_bits(storage) < 32 ? 0x1p-7 : 0x1p-22;
        const double near[] = {value * (1 + step), value * (1 - step), value * 1.01,      value * 0.99, value * 2,
                               value / 2,          value + 0.5,        sqrt(fabs(value)), 1 / value};
        value = PICK(random, near);
    }
    bool is_usable =
        fill->takes_extreme_literals ? isfinite(scalar_round(storage, value)) : is_in_working_range(value, storage);
    return is_usable ? value : (double)random_int(random, -3, 3);
}

static double float_element(const Fill *fill, Filling filling, Random *random, Scalar storage) {
    static const double NON_FINITE[] = {NAN, INFINITY, -INFINITY};
    bool is_narrow = scalar_bits(storage) < 32;
    double large = is_narrow ? 8 : 100;
    const double edges[] = {0, 1, -1, 0.5, -0.5, -0.0, large, -large, 1 / large, 2.5, -1.5, 6};
    switch (filling) {
    case FILL_SMALL: return (double)random_int(random, -3, 3);
    case FILL_EDGES: return PICK(random, edges);
    case FILL_SAME: return fill->same;
    case FILL_POSITIVE: return 0.1 + 2 * random_unit(random);
    case FILL_LARGE: return random_normal(random) * (is_narrow ? large : pow(10, 1 + 4 * random_unit(random)));
    case FILL_QUARTERS: return (double)random_int(random, -48, 48) / 4;
    case FILL_LITERALS:
    case FILL_NEAR_LITERALS: return float_literal(fill, random, storage);
    case FILL_NON_FINITE: return random_int(random, 0, 2) ? 2 * random_normal(random) : PICK(random, NON_FINITE);
    default: return 2 * random_normal(random);
    }
}

static int64_t integer_element(const Fill *fill, Filling filling, Random *random, DType dtype) {
    int64_t low = scalar_min(dtype.storage), high = scalar_max(dtype.storage), zero = dtype_zero_point(dtype, 0);
    const int64_t edges[] = {zero, zero + 1, zero - 1, low, high, low + 1, high - 1, high / 2 + 1};
    switch (filling) {
    case FILL_SMALL: return zero + random_int(random, -3, 3);
    case FILL_EDGES: return PICK(random, edges);
    case FILL_SAME: return zero + (int64_t)fill->same;
    case FILL_POSITIVE: return zero + random_int(random, 1, 20);
    case FILL_QUARTERS: return zero + random_int(random, -48, 48);
    case FILL_LARGE: {
        int64_t size = (int64_t)1 << random_int(random, 0, MIN(scalar_bits(dtype.storage), 63) - 1);
        int64_t value = random_int(random, 0, 1) ? size + random_int(random, -1, 1) : random_int(random, 0, size);
        return low < 0 && random_int(random, 0, 1) ? -value : value;
    }
    case FILL_LITERALS:
    case FILL_NEAR_LITERALS: {
        // A number beside a quantised tensor may be meant as a real value or as a stored one.
        double literal = random_literal(fill, random);
        if (dtype.quant && random_int(random, 0, 1)) literal = literal / dtype_scale(dtype, 0) + (double)zero;
        // What lies between zero and a limit is what a rule with that limit is for.
        if (filling == FILL_NEAR_LITERALS && random_int(random, 0, 1)) literal *= random_unit(random);
        int64_t offset = filling == FILL_NEAR_LITERALS ? random_int(random, -1, 1) : 0;
        return llround(fmin(fmax(literal, -0x1p62), 0x1p62)) + offset;
    }
    default: return random_int(random, low, high);
    }
}

void fill_tensor(Tensor *tensor, const Fill *fill, Random *random) {
    static const Filling VARIOUS[] = {FILL_SMALL, FILL_ANY,      FILL_EDGES,    FILL_LARGE,
                                      FILL_LARGE, FILL_QUARTERS, FILL_LITERALS, FILL_NEAR_LITERALS};
    Scalar storage = tensor->dtype.storage;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        Filling filling = fill->filling;
        if (filling == FILL_MIXED) filling = random_int(random, 0, 2) ? FILL_ANY : FILL_EDGES;
        if (filling == FILL_VARIOUS) filling = PICK(random, VARIOUS);
        double share = (double)(i + 1) / (double)count;
        if (filling == FILL_RISING && scalar_is_float(storage)) {
            tensor_set(tensor, i, fill->scale * (7 * share - 3));
        } else if (filling == FILL_RISING) {
            double low = fmax((double)scalar_min(storage), -0x1p40), high = fmin((double)scalar_max(storage), 0x1p40);
            tensor_set_int(tensor, i, llround(low + share * (high - low)));
        } else if (scalar_is_float(storage)) {
            tensor_set(tensor, i, fill->scale * float_element(fill, filling, random, storage));
        } else {
            int64_t element = integer_element(fill, filling, random, tensor->dtype);
            tensor_set_int(tensor, i, clamp(element, scalar_min(storage), scalar_max(storage)));
        }
    }
}
