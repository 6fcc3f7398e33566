// Writes a model that was compiled for an Ethos-U as a C source and its header.
#pragma once

#include "codegen/ethosu/config.h"
#include "support/file.h"
#include "support/tensor/tensor.h"

typedef struct COutput {
    const char *path;  // of the source. The header goes beside it, and its name is the prefix of all that they define
    bool tflite_array; // the .tflite as one array, for TFLite Micro, in place of code for Arm's driver alone
    bool self_test;
    const Tensor *const *test_inputs; // one for each input of the model; NULL to have them chosen
} COutput;

// `file` is the compiled .tflite. Adds the source and the header to `files`, in the context's arena.
bool c_output(Context *ctx, const EthosuSystem *system, Bytes file, const COutput *options, OutputFiles *files);
