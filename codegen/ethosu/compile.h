// The Ethos-U back end: from a lowered graph to a .tflite that TFLite Micro loads.
#pragma once

#include "codegen/backend.h"
#include "codegen/ethosu/config.h"
#include "formats/tflite/file/tflite.h"

typedef struct EthosuJob {
    Function *function;  // flattened, static and lowered
    const Map *refusals; // from each call that the offload table refused to the reason (a string)
    const EthosuSystem *system;
    Goal goal;
    bool uses_resource_variables; // for all state, where by default the NPU updates what it can in place
    const TfliteModel *source;    // that the function was imported from, for its names and metadata; may be NULL
} EthosuJob;

// Fills in `file`, `layers` and `buffers`, and of the statistics `cpu_operators`: the rest is read from the file.
// If nothing fits `goal.sram_limit`, reports the smallest size that does and the layers that set it.
bool ethosu_compile(Context *ctx, const EthosuJob *job, Compiled *compiled);

// From the smallest schedule to the fastest. Compiling with a point's size as the limit gives that point or a faster.
bool ethosu_sweep(Context *ctx, const EthosuJob *job, Sweep *sweep);
