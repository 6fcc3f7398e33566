// The part of an output that depends on the input, which is the signal that precision is spent on.
#include "sema/ops/elements.h"
#include "sema/quantise/measure/measure.h"

// Less than this share of the squares is lost in the rounding of the sums.
#define LEAST_VARYING_SHARE 1e-9

Variation variation_new(Arena *arena, const Shape *shape) {
    int64_t count = shape_count(shape);
    return (Variation){.count = count, .is_one_row = is_one_row(shape), .sums = NEW_ARRAY(arena, double, count)};
}

void variation_add(Variation *variation, const Tensor *output) {
    // An output whose length depends on the data counts only as far as the first run's went.
    for (int64_t i = 0, count = MIN(tensor_count(output), variation->count); i < count; i++) {
        double value = tensor_real(output, i);
        variation->sums[i] += value;
        variation->squares += value * value;
    }
    variation->run_count++;
}

double variation_energy(const Variation *variation) {
    double total = 0, squared_sums = 0;
    for (int64_t i = 0; i < variation->count; i++) {
        total += variation->sums[i];
        squared_sums += variation->sums[i] * variation->sums[i];
    }
    if (variation->is_one_row) squared_sums = total * total / (double)variation->count;
    double varying = variation->squares - squared_sums / (double)MAX(variation->run_count, 1);
    return varying > LEAST_VARYING_SHARE * variation->squares ? varying : variation->squares;
}
