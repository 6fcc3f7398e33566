// Loads .npus files: parses them, runs their top level and follows their imports.
#pragma once

#include "sema/eval/object.h"

// A name in the source and what it meant there, for the language server.
typedef struct Reference {
    Span span;
    Span definition; // `span` itself where the name is bound; no place for what is built in
    Value value;
} Reference;

typedef VEC(Reference) References;

typedef struct Loader {
    Context *ctx;
    // If set, gathers every name and attribute that is evaluated or bound outside the standard library. A function
    // that runs twice is there twice, and one that never runs has unknown values.
    References *references;
    // If set, is asked for a file's text before the disk is, and returns false to leave it to the disk.
    bool (*read_source)(void *host, const char *path, Bytes *text);
    void *host;
    // Lets a declared weight stand without data where its file lacks it, or has it with another type.
    bool allows_stale_weights;

    Map units;                    // by canonical path
    Map weights;                  // likewise
    Map missing_files;            // of weights, once reported
    struct Namespace *predefined; // holds `R`, `len` and the like; NULL until one is asked for
    int dataflow_count;
    int depth; // of the evaluation that is waiting for a file or a function
} Loader;

// A unit comes back even if it has errors, with `has_failed` set and as much in it as could be made.
Unit *load_source(Loader *loader, Source *source);
// Loads a file. Reports and returns NULL if it cannot be read.
Unit *load_file(Loader *loader, const char *path);
// `name` is as in an import: "targets.ethos_u". NULL, without an error, if there is no such file.
Unit *load_stdlib(Loader *loader, const char *name);

// A file on disk or in the standard library.
typedef struct FileName {
    const char *path; // NULL if there is no such file
    bool is_embedded;
} FileName;

// The file that an import names. Nothing is read.
FileName find_import(const Loader *loader, FileName importer, const char *name, int level);
// Reads a file without running it. NULL, with an error, if it cannot be read.
Source *loader_read(Loader *loader, FileName file);

// Makes `R.weights` find these under `path`, for a model that is not on disk.
void loader_provide_weights(Loader *loader, const char *path, const Weights *weights);
