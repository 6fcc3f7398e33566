// Which values of an input a model tells apart.
//
// The type of a quantised input says so. For a float input it is decided further on, where the model converts it to
// integers, and for an index by the axis that it selects from.
#pragma once

#include "sema/ir/graph.h"

typedef struct InputRange {
    double low, high;
    // All values beyond the range saturate. This is false where the range is only a good guess at what matters.
    bool is_sharp;
} InputRange;

// An input has a range for each conversion that it reaches. It has none if nothing limits it.
typedef VEC(InputRange) InputRanges;

// Follows a parameter forwards through the graph.
InputRanges find_input_ranges(Arena *arena, const Node *param);
// Gives the real numbers that a quantised type stands for, over all its channels.
InputRange quantised_range(DType dtype);
