// Seeded random numbers (SplitMix64): the same on every machine. Start with `{seed}`.
#pragma once

#include <math.h>

#include "support/base.h"

typedef struct Random {
    uint64_t state;
} Random;

static inline uint64_t random_bits(Random *random) {
    uint64_t z = random->state += 0x9E3779B97F4A7C15u;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9u;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBu;
    return z ^ (z >> 31);
}

// From `low` to `high`, both included.
static inline int64_t random_int(Random *random, int64_t low, int64_t high) {
    uint64_t choices = (uint64_t)high - (uint64_t)low + 1, bits = random_bits(random);
    return (int64_t)((uint64_t)low + (choices ? bits % choices : bits));
}

// From 0 up to, but not including, 1.
static inline double random_unit(Random *random) {
    return (double)(random_bits(random) >> 11) * 0x1p-53;
}

static inline double random_normal(Random *random) {
    double radius = sqrt(-2 * log(1 - random_unit(random)));
    return radius * cos(2 * M_PI * random_unit(random));
}
