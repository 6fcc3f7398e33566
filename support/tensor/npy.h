// NumPy's .npy files: one tensor each.
#pragma once

#include "support/context.h"
#include "support/tensor/tensor.h"

// Takes any byte order and memory order. The result has a plain type, and points into `file` where it can.
// `path` is for messages.
Tensor *npy_read(Context *ctx, Arena *arena, const char *path, Bytes file);

// Gives the bytes of a vector of uint8, or of one string of bytes, which is how Vela stores a command stream.
bool npy_read_bytes(Context *ctx, const char *path, Bytes file, Bytes *bytes);

// Writes the stored values. Floats that NumPy has no type for, such as bfloat16, are widened to float32.
Bytes npy_write(Arena *arena, const Tensor *tensor);

// The rest is for writing and reading a file in parts.

// The tensor as `npy_write` would store it.
const Tensor *npy_storable(Arena *arena, const Tensor *tensor);
// All that comes before the elements. `scalar` is that of a storable tensor.
Text npy_write_header(Arena *arena, Scalar scalar, const Shape *shape);

typedef struct NpyHeader {
    Scalar scalar;
    bool is_big_endian, is_fortran_order;
    Shape shape;
    int64_t data_offset; // in bytes, from the start of the file
} NpyHeader;

// `start` is the beginning of a file, and must hold its whole header.
bool npy_read_header(Context *ctx, const char *path, Bytes start, NpyHeader *header);
// Reports a file that is too short for the array that its header describes.
bool npy_check_size(Context *ctx, const char *path, const NpyHeader *header, int64_t file_bytes);
// Whether the file stores its elements just as a tensor does.
bool npy_is_native(const NpyHeader *header);
// Fills `tensor` from an array of its shape that is stored in the header's byte order and memory order.
void npy_decode(const NpyHeader *header, const uint8_t *from, Tensor *tensor);
