// Turns an ONNX model into a graph.
#pragma once

#include "formats/format.h"

bool onnx_recognise(Bytes file);

// Fixes the inputs' shapes, and then computes all that depends only on shapes and weights. Layouts stay as the file
// has them. Reports every node that cannot be imported.
Module *import_onnx(Context *ctx, const ImportRequest *request);
