// The float conversions at the edges of a quantised model.
#pragma once

#include "sema/ir/graph.h"

// In a flat function, a float input that is only quantised becomes a quantised one, and an output that is dequantised
// is given as it was before. Warns of each float input or output that stays.
void function_drop_float_edges(Context *ctx, Function *function);
