// Turns a .tflite model into a graph.
#pragma once

#include "formats/format.h"
#include "formats/tflite/file/tflite.h"

// The first subgraph becomes `main`, and what it keeps between inferences becomes its state. An operator that the
// language lacks becomes `R.tflite.operator`. `model` must live as long as the context; `path` is for messages.
Module *import_tflite(Context *ctx, const TfliteModel *model, const char *path);
// Reads the file first.
Module *import_tflite_file(Context *ctx, const ImportRequest *request);
