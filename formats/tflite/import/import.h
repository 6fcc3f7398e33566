// Turns a .tflite model into a graph.
#pragma once

#include "formats/format.h"
#include "formats/tflite/file/tflite.h"

// The first subgraph becomes `main`, and what it keeps between inferences becomes its state. An operator that the
// language lacks becomes `R.tflite.operator`.
Module *import_tflite(Context *ctx, const ImportRequest *request);
