// Holds the outputs of a compiled model against its source's, and says where they part.
#pragma once

#include "driver/run/run.h"

// The largest difference between two tensors.
typedef struct Difference {
    double size;   // It is in stored units for integers. For floats it is relative to the largest value.
    int64_t index; // This is the element that has it, or -1 if the shapes differ.
} Difference;

Difference difference_between(const Tensor *found, const Tensor *wanted);

// One inference of the source, with all that is needed to run it again.
typedef struct Inference {
    Context *ctx;
    Arena *arena;
    const Function *source;
    Tensors inputs, state;
    Tensors outputs;
} Inference;

// Whether output `index` of the compiled model is the source's, but for what the rounding of floats explains.
bool output_agrees(const Inference *inference, int index, const Tensor *found);
// Reports the difference in that output, at the first layer where the lowered graph leaves the source.
void report_difference(const Inference *inference, Function *lowered, int index, const Tensor *found);
