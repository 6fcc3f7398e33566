// An input of a compiled model, with the output that the simulator gives for it from the reset state.
#pragma once

#include "codegen/ethosu/sim/simulator.h"

typedef struct TestVector {
    const Tensor *const *inputs;
    Tensors outputs;
} TestVector;

// Without `inputs`, it tries several seeded ones, and keeps that whose output tells most.
bool test_vector_make(Context *ctx, const EthosuProgram *program, const EthosuSystem *system,
                      const Tensor *const *inputs, TestVector *vector);
