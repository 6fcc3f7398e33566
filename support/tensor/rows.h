// An array that is read a few rows at a time, where a row is what one index of its first axis selects. Samples lie
// along that axis, so a file of any number of them takes only the memory of those in use.
#pragma once

#include "support/context.h"
#include "support/tensor/tensor.h"

typedef struct RowReader {
    const char *name; // for messages: the path of a file
    DType dtype;
    Shape shape;          // of the whole array, which may be larger than any tensor
    const Tensor *tensor; // the array, if it is in memory
    struct NpyFile *file; // otherwise
} RowReader;

// Opens a .npy file and checks its header and its length. It stays open until `rows_close`, or until the context
// goes. A pipe is first copied to a temporary file, so rows can be read in any order, and more than once.
// The path may also be "FILE.npz:NAME" for one array of an archive, or "FILE.npz" if that has only one. Such an array
// is unpacked to a temporary file.
RowReader *rows_open(Context *ctx, const char *path);

typedef VEC(const char *) ArrayPaths;

// Adds `path` to `paths`. For an archive whose arrays were saved by position, it adds the path of each in its place.
bool add_array_paths(Context *ctx, const char *path, ArrayPaths *paths);
// Reads from a tensor, which must outlive the reader and all that it gives.
RowReader *rows_of_tensor(Context *ctx, const Tensor *tensor, const char *name);
void rows_close(const RowReader *reader);

// Gives `count` rows from row `first` on, as a tensor whose first axis is that long. The array must have them.
// Reports and returns NULL if the file cannot be read, or if the rows are too large for a tensor.
Tensor *rows_read(Context *ctx, Arena *arena, const RowReader *reader, int64_t first, int64_t count);
// Gives the whole array, which may have no axes.
Tensor *rows_read_all(Context *ctx, Arena *arena, const RowReader *reader);
