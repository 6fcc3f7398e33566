// Seeded inputs for a model that the user has given none for.
#pragma once

#include "driver/run/inputs.h"

// The longer check draws one inference of each kind, and the default check only the first.
typedef enum DrawKind { DRAW_NOISE, DRAW_LOWEST, DRAW_HIGHEST, DRAW_ENDS, DRAW_MORE_NOISE, DRAW_KIND_COUNT } DrawKind;

// A model may have no answer for some plain numbers: an index that is out of range, a divisor of 0 or a float that
// overflows. Its inputs are then drawn again from less of their type. Quantised inputs always span all of theirs.
typedef enum DrawReach { REACH_WIDE, REACH_SMALL, REACH_ONES, REACH_COUNT } DrawReach;

const Tensor *draw_input(Arena *arena, const ModelInput *input, DrawKind kind, DrawReach reach, uint64_t seed);
