// One way to run a graph or a compiled file, inference after inference.
#pragma once

#include "driver/model.h"

typedef struct Runner {
    Context *ctx;
    Types inputs;

    // One of these three runs it.
    const Function *function;
    EthosuSimulator *ethosu;
    TileSimulator *tile;

    const Observer *observer; // of the function, or NULL
    Tensors state;            // likewise; a simulator keeps its own
    Arena *state_arena;

    Tensors outputs; // of the last `model_run`
    Arena *arena;
} Runner;

// Each starts with the initial state. NULL if it cannot be run.
Runner *runner_of_function(Context *ctx, const Function *function);
Runner *runner_of_compiled(const NpusModel *model);

// Runs one inference on one tensor for each of `runner->inputs`.
bool runner_step(Runner *runner, Arena *arena, const Tensor *const *inputs, Tensors *outputs);
