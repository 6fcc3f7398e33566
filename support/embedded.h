// Text that is built into the program: `stdlib/`, and the templates of generated files (`*.template`).
#pragma once

#include "support/base.h"

typedef struct EmbeddedFile {
    const char *path; // from the project's root
    const char *text;
} EmbeddedFile;

// Ends with a zeroed entry.
extern const EmbeddedFile embedded_files[];

// NULL if there is no such file.
static inline const char *embedded_text(const char *path) {
    for (const EmbeddedFile *file = embedded_files; file->path; file++)
        if (str_equal(file->path, path)) return file->text;
    return NULL;
}
