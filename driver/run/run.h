// One way to run a graph or a compiled file, inference after inference.
#pragma once

#include "driver/model.h"
#include "driver/run/inputs.h"

typedef struct Runner {
    Context *ctx;
    ModelInputs inputs; // State is not among them.

    // A graph has these.
    const Function *function;
    const Observer *observer; // This may be NULL.
    Tensors state;
    Arena *state_arena;

    // A compiled file has these. Its simulator keeps the state.
    const Backend *backend;
    void *simulator;

    Tensors outputs; // These are of the last `model_run`, and live in `arena`.
    Arena *arena;
} Runner;

// Each starts with the initial state, or reports and returns NULL if the model cannot be run.
Runner *runner_of_function(Context *ctx, const Function *function);
Runner *runner_of_compiled(const NpusModel *model);
// Gives the model's own runner, which keeps its state from one run to the next.
Runner *model_runner(NpusModel *model);

// Runs one inference on one tensor for each of `runner->inputs`.
bool runner_step(Runner *runner, Arena *arena, const Tensor *const *inputs, Tensors *outputs);

// The rest is in series.c. Inputs that all have one axis too many are a series of inferences, whose outputs are
// stacked.

// Leaves the outputs in the model's runner, where they last until the next run.
bool model_run(NpusModel *model, const GivenInputs *given);
// Runs the model on the files of the option `input`. If the option `output` names files, they are added to `files`, and
// otherwise the outputs are printed to `out`. However long a series is, it takes the memory of one inference.
bool model_run_files(NpusModel *model, OutputFiles *files, Text *out);
