// Whole files in and out, and their paths.
#pragma once

#include "support/name.h"
#include "support/source.h"

typedef struct OutputFile {
    const char *path;
    Bytes content;
} OutputFile;

typedef VEC(OutputFile) OutputFiles;

// Reads a file into `arena`, aligned to 16 bytes. `blame` is the place that named it, if there is one.
bool file_read(Context *ctx, Arena *arena, const char *path, Span blame, Bytes *content);
bool file_exists(const char *path);

// Writes the files, each whole or not at all, and none unless all could be written out. A file that this
// context has read is refused.
bool files_write(Context *ctx, const OutputFile *files, int count);
// Replaces a file that was read, as a formatter does.
bool file_replace(Context *ctx, const char *path, Bytes content);

// What follows the last slash.
const char *path_basename(const char *path);
// `relative` as seen from the folder that holds `file`.
const char *path_beside(Arena *arena, const char *file, const char *relative);
// `path` with another extension, which includes its dot or is empty.
const char *path_with_extension(Arena *arena, const char *path, const char *extension);
// Absolute and without links if the file exists, and otherwise as it is.
Name canonical_path(Context *ctx, const char *path);
