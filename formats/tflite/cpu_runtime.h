// Runs single operators of a .tflite file in the interpreter: the CPU's share of a compiled model.
#pragma once

#include "formats/tflite/file/tflite.h"
#include "sema/ir/graph.h"

typedef struct CpuRuntime CpuRuntime;

// It holds the file's resource variables from one inference to the next. `path` is for messages.
CpuRuntime *cpu_runtime_create(Context *ctx, const TfliteModel *model, const char *path);
// Has the operators that were exported from these calls give made-up results; see formats/tflite/stand_in.h.
void cpu_runtime_use_stand_ins(CpuRuntime *runtime, Nodes calls);

// Runs an operator of the first subgraph. `data[i]` is the memory of that subgraph's tensor i, and is not read for a
// constant or a resource. All inputs are read before any output, or any variable tensor among the inputs, is written.
bool cpu_runtime_run(CpuRuntime *runtime, const TfliteOperator *op, void *const *data);
