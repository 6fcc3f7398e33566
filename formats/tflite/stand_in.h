// Made-up results for the operators that npus cannot run. With the same in a model and in its compiled file, the two
// can still be compared: a wrong operand of such an operator changes its results, and all that follows has values to
// work on.
#pragma once

#include "formats/tflite/file/tflite.h"
#include "sema/ir/graph.h"

// The calls of `R.tflite.operator` in a flat function.
Nodes opaque_calls(Context *ctx, const Function *function);
// Makes those calls run so in the interpreter.
void use_stand_ins(Context *ctx, Nodes calls);

// Whether `op` is what one of those calls was exported as.
bool stands_in_for(Nodes calls, const TfliteSubgraph *graph, const TfliteOperator *op);
