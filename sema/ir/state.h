// What a function's state holds before the first inference.
#pragma once

#include "sema/ir/graph.h"

// For state `index`, counted from 0, of a function with static parameters. It is real zero, unless the function's
// attribute "initial_state" has a constant at that place.
const Tensor *state_initial_value(Context *ctx, const Function *function, int index);
// Whether that is how TFLite resets a variable tensor: to the zero point for int8, and else to zero bits.
bool state_starts_reset(Context *ctx, const Function *function, int index);
