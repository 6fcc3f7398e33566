// The float conversions at the edges of a quantised model.
#pragma once

#include "sema/ir/graph.h"

// In a flat function, a float input that is only quantised becomes a quantised one, and an output that is dequantised
// is given as it was before. Warns of each float input or output that stays.
void function_drop_float_edges(Context *ctx, Function *function);

// Gives a parameter the quantised type that all its uses convert it to, and leaves those casts unused. False if there
// is no such type. The function's own type is then out of date.
bool param_drop_quantisation(Context *ctx, Node *param);
