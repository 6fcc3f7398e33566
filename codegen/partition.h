// Divides a graph between the NPU and the CPU, with as few calls of the NPU as its dependencies allow.
#pragma once

#include "codegen/compiled.h"

// Nodes that run one after another on one side.
typedef struct Segment {
    bool on_npu;
    Nodes nodes;   // in the order of the function
    Nodes inputs;  // the parameters and earlier segments' values that it reads, in order of first use; no constants
    Nodes outputs; // its values that later segments read, or that are results
} Segment;

typedef struct Partition {
    VEC(Segment) segments;      // in an order in which they can run; the sides alternate
    Nodes results;              // the function's, with tuples flattened
    CpuOperators cpu_operators; // in the order in which they run
} Partition;

// `function` is flattened, and `refusals` maps each call that the NPU does not take to the reason (a string). A field
// of a tuple goes with the call that makes the tuple, and the tuple of results is in no segment. Reshapes that would
// have a call of the NPU to themselves go to the CPU, if that has other work.
Partition partition_function(Context *ctx, Function *function, const Map *refusals);
