// .safetensors files: named tensors of plain types, and named strings.
#pragma once

#include "support/context.h"
#include "support/tensor/tensor.h"

typedef struct NamedTensor {
    const char *name;
    Tensor tensor;
} NamedTensor;

typedef struct NamedString {
    const char *name;
    const char *text;
} NamedString;

// Both lists are in the order of the file's header, and neither has a name twice.
typedef struct Safetensors {
    VEC(NamedTensor) tensors;
    VEC(NamedString) metadata;
} Safetensors;

// Tensors point into `file` where it is aligned for them, so it must outlive the result. `path` is for messages.
Safetensors *safetensors_read(Context *ctx, Arena *arena, const char *path, Bytes file);

// Writes the stored values, each tensor aligned for its elements. Fails for a name that is used twice or is not
// UTF-8, and for an element type that the format lacks.
bool safetensors_write(Context *ctx, Arena *arena, const Safetensors *content, Bytes *file);
