// NumPy's .npy files: one tensor each.
#pragma once

#include "support/context.h"
#include "support/tensor/tensor.h"

// Takes any byte order and memory order. The result has a plain type, and points into `file` where it can.
// `path` is for messages.
Tensor *npy_read(Context *ctx, Arena *arena, const char *path, Bytes file);

// Writes the stored values. Floats that NumPy has no type for, such as bfloat16, are widened to float32.
Bytes npy_write(Arena *arena, const Tensor *tensor);
