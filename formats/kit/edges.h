// Changes to the inputs and outputs of an imported model, which spare the user from editing its text.
//
// An input or output is known by its name in the text or in the file. Each function
// here takes a flat function whose nodes have the names of the text, and reports what it cannot do.
#pragma once

#include "sema/ir/graph.h"

// Makes an input and an output one state: each inference reads what the last one wrote, and the first reads zeros.
// `pairs` are each "INPUT=OUTPUT", where either may also be a place, counted from 0 in the model as it was.
bool carry_as_state(Context *ctx, Function *function, const char *const *pairs, int count);

// Moves the channels of some inputs and outputs from axis 1 to the last. `names` are separated by commas, or are "all"
// for every one of four axes that is not state.
bool put_channels_last(Context *ctx, Function *function, const char *names);
