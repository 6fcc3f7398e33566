// The C API of npus. It is the whole product: the `npus` program uses nothing else.
//
// Everything belongs to an `Npus`, and lives until that is destroyed, or until `npus_free` is given the model that it
// came from. Two `Npus` share nothing, so each may work on a thread of its own. No function prints, exits or aborts,
// and none depends on the host's locale. One that fails returns false or NULL and leaves a diagnostic. After memory has
// run out every call fails, and `npus_destroy` still frees all.
#ifndef NPUS_H
#define NPUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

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

typedef enum NpusDiagnosticStyle {
    NPUS_DIAGNOSTIC_PLAIN,
    NPUS_DIAGNOSTIC_COLOUR, // The text has a terminal's escape codes.
    NPUS_DIAGNOSTIC_JSON,   // The text is an object, as `check --format json` lists them.
} NpusDiagnosticStyle;

typedef struct NpusOption {
    const char *name;     // This has no dashes.
    char letter;          // This is its short form on the command line, or 0.
    const char *value;    // Help shows this for its value. It is NULL for an option that takes none.
    const char *commands; // These commands of the program take it. Spaces divide them.
    const char *help;
} NpusOption;

typedef enum NpusTextStyle {
    NPUS_TEXT_SOURCE,        // A graph is .npus text that reads back equal.
    NPUS_TEXT_ABRIDGED,      // Likewise, but `...` stands for the elements of a large constant.
    NPUS_TEXT_DOT,           // A graph is drawn for Graphviz.
    NPUS_TEXT_COMMANDS,      // A compiled file has its commands listed.
    NPUS_TEXT_COMMANDS_JSON, // Likewise, as JSON.
} NpusTextStyle;

// One way to trade memory for time.
typedef struct NpusTrade {
    int64_t sram_bytes;
    int64_t cycles; // These are modelled.
} NpusTrade;

// Is told how far a long step has come.
typedef void NpusProgressHook(void *host, const char *step, int64_t done, int64_t total);

// Starting and ending

NPUS_API const char *npus_version(void);
// Gives NULL if there is no memory.
NPUS_API Npus *npus_create(void);
NPUS_API void npus_destroy(Npus *npus);
// Has `hook` called during long steps. It must not call this API. NULL turns that off.
NPUS_API void npus_on_progress(Npus *npus, NpusProgressHook *hook, void *host);

// Options

// Sets an option for the calls that follow. Options are named as on the command line, without the dashes:
// `npus_set(npus, "target", "ethos-u55-128")`. One that may be repeated, such as "rules", is added to. One that takes
// no value is turned on by "". NULL puts an option back to its default.
NPUS_API bool npus_set(Npus *npus, const char *option, const char *value);
// Describes option `index`. Returns false past the last one.
NPUS_API bool npus_option(Npus *npus, int index, NpusOption *option);

// Models

// Reads and checks a model of any kind: a .npus, another tool's model, or a compiled file.
NPUS_API NpusModel *npus_load(Npus *npus, const char *path);
// Does the same for bytes, which are copied. `name` stands for the path: messages show it, and the files that the model
// names are looked for beside it.
NPUS_API NpusModel *npus_load_bytes(Npus *npus, const char *name, const void *data, size_t size);
// Reads another tool's model as a graph that `npus_save` writes in the form that people edit.
NPUS_API NpusModel *npus_import(Npus *npus, const char *path);
// Ends the use of a model, and of every string and tensor that it gave. Models that were made from one another share
// their memory, which goes with the last of them. NULL is ignored.
NPUS_API void npus_free(NpusModel *model);

// Applies the model's own rules and those of the option "rules", in place.
NPUS_API bool npus_rewrite(NpusModel *model);
// Calibrates a float model on the samples of the option "input", and gives a new, quantised model.
NPUS_API NpusModel *npus_quantize(NpusModel *model);
// Compiles for the option "target", checks the result against the model, and gives it as a new model.
NPUS_API NpusModel *npus_compile(NpusModel *model);
// Gives the graph as compiling has it after the step of the option "dump-after", or else after "fuse".
NPUS_API NpusModel *npus_lower(NpusModel *model);
// Gives the trades that the option "sram" can choose from, smallest first, and their number in `count`.
NPUS_API const NpusTrade *npus_sweep(NpusModel *model, int *count);

// What a model says of itself

// Gives a graph as .npus text, or the listing of a compiled model.
NPUS_API const char *npus_text(NpusModel *model);
// Gives the model as text of that style, and fails for a style that does not suit it.
NPUS_API const char *npus_text_as(NpusModel *model, NpusTextStyle style);
// Gives what the program prints of the step that made the model. It is empty for one that was only loaded.
NPUS_API const char *npus_summary(NpusModel *model);
// Gives the figures of a compiled model as JSON, as `--stats` writes them.
NPUS_API const char *npus_statistics(NpusModel *model);
// Gives the modelled timeline of a compiled model, as `--trace` writes it.
NPUS_API const char *npus_trace(NpusModel *model);
// Gives the HTML page of `--report`, for a model that `npus_compile` made.
NPUS_API const char *npus_report(NpusModel *model);

// Running

// Describes input `index`, with NULL for its data. Returns false, with no diagnostic, past the last one.
// A length that is not fixed is -1.
NPUS_API bool npus_input(NpusModel *model, int index, NpusTensor *input);
// Runs a graph in the interpreter, or a compiled model in the simulator. State is kept for the next run.
NPUS_API bool npus_run(NpusModel *model, const NpusTensor *inputs, int input_count);
// Gives output `index` of the last run, which lasts until the next. Returns false past the last one.
NPUS_API bool npus_output(NpusModel *model, int index, NpusTensor *output);
// Runs the model on the .npy files of the option "input", one sample at a time. It saves the outputs as the files of
// the option "output" and gives "", or without that option gives the outputs as text.
NPUS_API const char *npus_run_files(NpusModel *model);

// Writing files
//
// The files of one call are written whole or not at all. None replaces a file that was read, and one that goes beside
// the named file replaces only what npus wrote. The path `-` is standard output.

// Writes a graph as .npus or .tflite, or a compiled model as .tflite, .npub or .c. The extension chooses.
NPUS_API bool npus_save(NpusModel *model, const char *path);
// Writes a graph as a .tflite for the CPU alone, whatever it is called.
NPUS_API bool npus_export(NpusModel *model, const char *path);
NPUS_API bool npus_save_text(Npus *npus, const char *path, const char *text);
// From now on, files wait for `npus_write_held_files`, so that those of several calls are written all or none.
NPUS_API void npus_hold_files(Npus *npus);
// Writes the files that wait, and ends the waiting. If `depfile` is not NULL, a rule for make is written there that has
// the first of them depend on all that was read.
NPUS_API bool npus_write_held_files(Npus *npus, const char *depfile);

// Tools

// Checks files of models, rules and targets, without running anything.
NPUS_API bool npus_check(Npus *npus, const char *const *paths, int count);
// Runs both sides of each rule in the files on drawn cases. Whether or not all pass, `summary` gets a line for each.
NPUS_API bool npus_verify_rules(Npus *npus, const char *const *paths, int count, const char **summary);
// Succeeds if two graphs are equal up to their names. Otherwise the diagnostic shows the first difference.
NPUS_API bool npus_diff(Npus *npus, const char *first_path, const char *second_path);
// Gives .npus text formatted. `name` is for messages.
NPUS_API const char *npus_format(Npus *npus, const char *name, const char *text);
// Formats a file in place. With the option "check" it changes nothing, and fails if the file is not formatted.
NPUS_API bool npus_format_file(Npus *npus, const char *path);
// Gives the reference of operators and built-in functions, in Markdown.
NPUS_API const char *npus_reference(Npus *npus);
// Runs the language server until it is told to exit. Returns whether the client had asked for a shutdown. It verifies
// and compiles in child processes.
NPUS_API bool npus_serve_editor(FILE *in, FILE *out);

// Diagnostics

// Gives diagnostic `index`, in the order in which they arose. Returns false past the last one.
NPUS_API bool npus_diagnostic(Npus *npus, int index, NpusDiagnostic *diagnostic);
// Gives the whole text of diagnostic `index` in that style, or NULL past the last one.
NPUS_API const char *npus_diagnostic_text(Npus *npus, int index, NpusDiagnosticStyle style);
// Gives the candidate that a mistyped word most likely meant, as "did you mean" does, or NULL if none is near.
NPUS_API const char *npus_nearest_word(const char *word, const char *const *candidates, int count);

#ifdef __cplusplus
}
#endif

#endif
