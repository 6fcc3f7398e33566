// The C API of npus: load a model, rewrite it, compile it, run it, and read the diagnostics.
//
// Everything belongs to an `Npus`, and lives until that is destroyed. Two of them share nothing, so each may work on
// a thread of its own. No function prints, exits or aborts. One that fails returns false or NULL and leaves a
// diagnostic. After memory has run out every call fails, and `npus_destroy` still frees all.
#ifndef NPUS_H
#define NPUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NPUS_API __attribute__((visibility("default")))

typedef struct Npus Npus;
// A graph, or a compiled file.
typedef struct NpusModel NpusModel;

// Dense and row-major.
typedef struct NpusTensor {
    const char *dtype; // how elements are stored: "int8", "float32" and so on
    int rank;
    const int64_t *shape;
    const void *data;
    double scale; // real = scale * (stored - zero_point); 0 unless quantised. An input's are not read
    int32_t zero_point;
} NpusTensor;

typedef struct NpusDiagnostic {
    const char *severity; // "error", "warning" or "note"
    const char *message;  // one line
    const char *file;     // or NULL
    int line, column;     // from 1; 0 where there is no place
    const char *text;     // all of it, with source excerpts, as a terminal shows it
} NpusDiagnostic;

NPUS_API const char *npus_version(void);

// NULL if there is no memory.
NPUS_API Npus *npus_create(void);
NPUS_API void npus_destroy(Npus *npus);

// Sets an option for the calls that follow. Options are named as on the command line, without the dashes:
// `npus_set(npus, "target", "ethos-u55-128")`. One that may be repeated, such as "rules", is added to. One that takes
// no value is turned on by "". NULL puts an option back to its default.
NPUS_API bool npus_set(Npus *npus, const char *option, const char *value);

// Reads and checks a .npus, a .tflite or a .npub.
NPUS_API NpusModel *npus_load(Npus *npus, const char *path);
// Applies the model's own rules and those of the option "rules", in place.
NPUS_API bool npus_rewrite(NpusModel *model);
// Compiles for the option "target", and gives a new model.
NPUS_API NpusModel *npus_compile(NpusModel *model);
// Writes a graph as .npus, or a compiled model as .tflite, .npub or .c, whole or not at all.
NPUS_API bool npus_save(NpusModel *model, const char *path);
// A graph as .npus text, or the listing of a compiled model.
NPUS_API const char *npus_text(NpusModel *model);
// The figures of a compiled model as JSON, as `--stats` writes them.
NPUS_API const char *npus_statistics(NpusModel *model);

// Describes input `index`, with NULL for its data. Returns false, with no diagnostic, past the last one.
// A length that is not fixed is -1.
NPUS_API bool npus_input(NpusModel *model, int index, NpusTensor *input);
// Runs a graph in the interpreter, or a compiled model in the simulator. State is kept for the next run.
NPUS_API bool npus_run(NpusModel *model, const NpusTensor *inputs, int input_count);
// Gives output `index` of the last run, which lasts until the next. Returns false past the last one.
NPUS_API bool npus_output(NpusModel *model, int index, NpusTensor *output);

// Gives diagnostic `index`, in the order in which they arose. Returns false past the last one.
NPUS_API bool npus_diagnostic(Npus *npus, int index, NpusDiagnostic *diagnostic);

#ifdef __cplusplus
}
#endif

#endif
