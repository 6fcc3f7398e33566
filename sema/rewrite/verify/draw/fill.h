// Fills tensors with the kinds of values that bring out a rule's mistakes.
#pragma once

#include "sema/rewrite/verify/draw/literals.h"
#include "support/random.h"

typedef enum Filling {
    FILL_SMALL,         // whole numbers from -3 to 3, which give ties and exact arithmetic
    FILL_ANY,           // floats are normal, with a deviation of 2; integers cover their type
    FILL_EDGES,         // zeros, halves, and the ends of an integer type
    FILL_SAME,          // `Fill.same` everywhere
    FILL_POSITIVE,      // small numbers above zero
    FILL_MIXED,         // FILL_ANY with some of FILL_EDGES
    FILL_LARGE,         // floats up to some 100,000, and integers of every bit length
    FILL_QUARTERS,      // multiples of 1/4 from -12 to 12, which meet the thresholds that people write
    FILL_RISING,        // from the least to the greatest, so that each row's extremes are at its ends
    FILL_LITERALS,      // the rule's own numbers, with either sign
    FILL_NEAR_LITERALS, // their neighbours, halves, doubles and roots
    FILL_VARIOUS,       // for each element, one of the kinds above
    FILL_NON_FINITE,    // FILL_ANY with infinities and NaNs
} Filling;

typedef struct Fill {
    Filling filling;
    double same;
    double scale; // floats are multiplied by this
    const Literals *literals;
    // Literals far outside the range in which models work are used too, so products of them may overflow.
    bool takes_extreme_literals;
} Fill;

void fill_tensor(Tensor *tensor, const Fill *fill, Random *random);
// A scale at which floats of this type are tiny, but their squares are not yet lost. `level` is 0, 1 or 2.
double tiny_scale(Scalar storage, int level);
