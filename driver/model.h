// What stands behind the C API's NpusModel: a graph or a compiled file, and what can be done with it.
#pragma once

#include "driver/npus.h"
#include "driver/session.h"
#include "sema/rewrite/explain.h"

// What compiling leaves, beside the file itself.
typedef struct Compilation {
    // The result is checked against this flat copy of the model, to which the inexact rules have been applied.
    // It is NULL with `--no-verify`.
    Function *source;
    Function *written; // This is the same before those rules, or NULL if none of them fired.
    Function *lowered;
    Map refusals; // This says why each of its operators on the CPU is there.
    Compiled compiled;
    RewriteLog log;
} Compilation;

struct NpusModel {
    Session *session;
    const char *path;
    ModelFile file;      // A model that was loaded as source text has no bytes here.
    const char *summary; // The step that made the model says here what came of it. A loaded one has NULL.

    // A graph has these.
    Module *module;      // This is NULL for a file that holds only rules or targets.
    const Unit *unit;    // This holds its own rules. It is NULL for a graph that npus has made.
    const char *comment; // If set, the graph is saved in the form that people edit, and opens with this.
    bool is_imported;    // It is another tool's model, and its importer has applied the option `dim`.
    bool is_shaped;      // The options that choose and shape the entry function have been applied already.
    const struct QuantiseReport *quantisation; // This is NULL unless it was quantised in this session.

    // A compiled model has these.
    const Backend *backend;
    void *program;
    Compilation *compilation; // This is NULL unless it was compiled in this session.

    struct Runner *runner; // This is made when the model is first run.
    bool is_freed;
};

// Loading: model.c
NpusModel *model_load(Session *session, const char *path);
// `bytes` must live as long as the context, and be aligned to 16.
NpusModel *model_from_bytes(Session *session, const char *path, Bytes bytes);
// Reads another tool's model as a graph to be saved for people to edit.
NpusModel *model_import(Session *session, const char *path);
NpusModel *model_of_unit(Session *session, const char *path, const Unit *unit);
// `hardware` is as for `Backend.load`.
NpusModel *model_of_file(Session *session, const Backend *backend, const ModelFile *file, const void *hardware);
// Gives a graph that a step has made from `source`, with one flat function.
NpusModel *model_of_function(const NpusModel *source, Function *function);
// Reports and returns NULL for a compiled model, and for a file with no functions.
Module *model_module(NpusModel *model);

// The function to work on: entry.c
// Gives the entry function as it is written.
Function *model_entry(NpusModel *model);
// Gives a flat copy of it, with the options `outputs`, `dim`, `io` and `random-weights` applied. With
// `needs_integers`, the last of those leaves a float model for `quantise_for_estimate`.
Function *model_flat_entry(NpusModel *model, bool needs_integers);
// Reads the option `dim`.
bool parse_dims(const Session *session, DimBindings *dims);
// Gives the lengths that are still to be put into `function`, and reports a name that its parameters lack.
bool read_dims(const NpusModel *model, const Function *function, DimBindings *dims);
// Reports unless a flat function has fixed shapes, data for its constants, and no control flow.
bool check_static(Context *ctx, Function *function);

// Quantising: quantise.c
NpusModel *model_quantise(NpusModel *model);
// Quantises a float function on made-up samples, and applies the option `io`.
Function *quantise_for_estimate(Session *session, Function *function);

// The option `random-weights`: random_weights.c
// Gives values to the weights of a flat function that are only declared, and if there are any, marks it and warns.
bool make_up_weights(NpusModel *model, Function *function);
// Whether the option is given and the function is still in float.
bool needs_made_up_scales(const Options *options, const Function *function);
// For such a function with no made-up weights, marks it and warns; or reports, if it is to be written to a file.
bool check_made_up_scales(NpusModel *model, Function *function);
// Whether the model bears the mark.
bool model_is_made_up(const NpusModel *model);

// Rules: rules.c
// Gathers the model's own rules, those of the option `rules`, and then those of `target_unit`, which may be NULL.
bool gather_rules(NpusModel *model, const Unit *target_unit, RuleSet *rules);
bool model_rewrite(NpusModel *model);
// Tests the rules of some files on drawn cases, and adds a line for each to `summary`.
bool verify_rule_files(Session *session, const char *const *paths, int count, Text *summary);

// Compiling: pipeline.c
// Gives a compiled model that has passed its check.
NpusModel *model_compile(NpusModel *model);
// Stops after the step of the option `dump-after`, and gives the graph as it then is.
NpusModel *model_lower(NpusModel *model);
// Finds the operators that compiling would leave to the CPU, without scheduling anything.
bool model_cpu_operators(NpusModel *model, CpuOperators *operators);
bool model_sweep(NpusModel *model, Sweep *sweep);

// Text and files: save.c
bool model_text(NpusModel *model, NpusTextStyle style, Text *out);
// Adds the files that saving the model as `path` makes.
bool model_files(NpusModel *model, const char *path, OutputFiles *files);
// Adds the model as a .tflite with every operator on the CPU.
bool model_export(NpusModel *model, const char *path, OutputFiles *files);
// Adds a rule for make that has the first of `files` depend on all that the context has read.
void add_depfile(Context *ctx, const char *path, OutputFiles *files);

// Figures: statistics.c and summary.c
bool model_statistics(NpusModel *model, Statistics *statistics);
const char *statistics_json(Context *ctx, const Statistics *statistics);
void statistics_summary(const NpusModel *model, const Statistics *statistics, Text *out);
