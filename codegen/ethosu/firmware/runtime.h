// What a compiled .tflite asks of the runtime on the board, and how a runtime that lacks it is made to say so.
#pragma once

#include "codegen/ethosu/config.h"
#include "formats/tflite/export/export.h"

// Adds a tensor that makes a runtime refuse the file at start-up if it would lose state that the NPU updates in place.
void runtime_guard_state_in_place(Exporter *exporter, const EthosuConfig *config);

typedef struct RuntimeNeeds {
    const char *operators;       // all that the resolver needs, as a list in words
    const char *missing_kernels; // the builtins among them that TFLite Micro lacks; empty if there is none
    int resource_variables;
    bool has_state_in_place;
} RuntimeNeeds;

RuntimeNeeds runtime_needs(Context *ctx, const TfliteModel *model);
// Tells the user of each need that ordinary firmware may not meet. `path` is the file that is being written.
void runtime_report_needs(Context *ctx, const char *path, const RuntimeNeeds *needs);
