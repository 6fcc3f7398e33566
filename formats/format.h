// The kinds of model file that npus imports. An importer is a folder beside this file, and a row in format.c.
#pragma once

#include "sema/eval/loader.h"

// What an importer is given.
typedef struct ImportRequest {
    const char *path; // for messages, and to find the files that this one names
    Bytes file;       // aligned to 16 bytes; constants may point into it, so it must live as long as the context
    DimBindings dims; // the lengths that the user has given to the model's symbolic dimensions
    Loader *loader;   // for the rules of the standard library that an importer runs
} ImportRequest;

typedef struct ModelFormat {
    const char *extension; // with its dot
    // Whether the bytes begin as a file of this format does, whatever the file is called.
    bool (*recognise)(Bytes file);
    // Gives a module with one flat function, `main`, whose shapes are all fixed. Reports and returns NULL if the file
    // is damaged, or holds what cannot be imported.
    Module *(*import)(Context *ctx, const ImportRequest *request);
} ModelFormat;

// The format that the bytes show, or else the one that the extension names. NULL for any other file.
const ModelFormat *model_format_of(const char *path, Bytes file);

// Lists the extensions for a message: ".tflite, .onnx or .tosa".
const char *model_extensions_text(Arena *arena);
// Reports and returns true if the file is one that PyTorch or ExecuTorch has saved.
bool refuse_pytorch_file(Context *ctx, const char *path, Bytes file);
