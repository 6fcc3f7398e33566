// NumPy's .npz files: zip archives of .npy files, stored or compressed. Nothing here ever unpickles.
#pragma once

#include <stdio.h>

#include "support/context.h"
#include "support/tensor/tensor.h"

typedef struct Npz {
    Context *ctx;
    const char *path;        // for messages
    VEC(const char *) names; // of the arrays, without ".npy", in the order in which they were saved
    struct zip *archive;
} Npz;

// These two report and return NULL if the archive is damaged. It stays open until `npz_close`, or until the context
// goes, and `file` must last as long.
Npz *npz_open(Context *ctx, const char *path);
Npz *npz_open_bytes(Context *ctx, const char *path, Bytes file);
void npz_close(Npz *npz);

bool npz_has(const Npz *npz, const char *name);
// Writes the .npy file of an array to `out`, a piece at a time. Reports if the archive lacks it or is damaged.
bool npz_extract(const Npz *npz, const char *name, FILE *out);
// Gives the .npy file of an array in the context's arena, aligned to 16 bytes.
bool npz_read(const Npz *npz, const char *name, Bytes *npy);

typedef struct NpzArray {
    const char *name;
    const Tensor *tensor;
} NpzArray;

// The same arrays always give the same bytes.
Bytes npz_write(Context *ctx, const NpzArray *arrays, int count);
