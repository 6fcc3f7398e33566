// Whole files in and out, and their paths.
#pragma once

#include <stdio.h>

#include "support/name.h"
#include "support/source.h"

typedef struct OutputFile {
    const char *path; // `-` is standard output.
    Bytes content;
    FILE *rest; // If set, all that this temporary file holds follows `content`.
    // If this is set instead, it is called with `pieces` for what follows `content`, until it returns no bytes.
    Bytes (*next_piece)(void *pieces);
    void *pieces;
    // This is set for a file that the user did not name, such as the weights beside a model. It says whether npus
    // wrote what is there now. If not, the file is someone's work, and is not replaced.
    bool (*may_replace)(Context *ctx, Bytes existing, Bytes content);
} OutputFile;

typedef VEC(OutputFile) OutputFiles;

// Reads a file into `arena`, aligned to 16 bytes; `-` is standard input. `blame` is the place that named it, if there
// is one.
bool file_read(Context *ctx, Arena *arena, const char *path, Span blame, Bytes *content);
bool file_exists(const char *path);

// Writes the files, each whole or not at all, and none unless all could be written out. A file that this
// context has read is refused. Symbolic links are followed, and pipes and devices are written in place.
bool files_write(Context *ctx, const OutputFile *files, int count);
// Whether writing to the path would go to a pipe, a device or a standard stream, so that no file can stand beside it.
bool output_is_stream(Context *ctx, const char *path);
// Replaces a file that was read, as a formatter does.
bool file_replace(Context *ctx, const char *path, Bytes content);

// What follows the last slash.
const char *path_basename(const char *path);
// `relative` as seen from the folder that holds `file`.
const char *path_beside(Arena *arena, const char *file, const char *relative);
// `path` with another extension, which includes its dot or is empty.
const char *path_with_extension(Arena *arena, const char *path, const char *extension);
// Whether the path ends in one of the extensions, in either case. Spaces divide them: ".c .cc".
bool path_has_extension(const char *path, const char *extensions);
// Whether the path's extension promises a well-known format that is not among these.
bool path_misleads(const char *path, const char *extensions);
// Absolute and without links if the file exists, and otherwise as it is.
Name canonical_path(Context *ctx, const char *path);
