// What stands behind the C API: a session and its models. These functions must run inside `context_guard`.
#pragma once

#include "codegen/compiled.h"
#include "codegen/ethosu/sim/simulator.h"
#include "codegen/tile/sim/simulator.h"
#include "driver/inputs.h"
#include "driver/npus.h"
#include "driver/options.h"
#include "sema/rewrite/explain.h"
#include "support/file.h"

struct Npus {
    Context *ctx;
    Loader loader;
    Options options;
};

// What compiling leaves, beside the file itself.
typedef struct Compilation {
    Function *source;  // flat, and as the result must compute: after the inexact rules. Only with `--verify`
    Function *written; // the same before those rules; NULL if none of them fired
    Function *lowered;
    Compiled compiled;
    RewriteLog log;
} Compilation;

struct NpusModel {
    Npus *npus;
    const char *path;
    const TfliteModel *tflite; // of a .tflite, compiled or not

    Unit *unit; // of a graph; NULL for a compiled model

    Bytes file; // of a compiled model, which has one of the two programs
    EthosuProgram *ethosu;
    TileProgram *tile;
    EthosuSystem system;
    Compilation *compilation; // NULL unless it was compiled in this session

    struct Runner *runner; // once it has been run
};

// model.c
NpusModel *model_load(Npus *npus, const char *path);
// `file` must live as long as the context, and be aligned to 16 bytes.
NpusModel *model_from_bytes(Npus *npus, const char *path, Bytes file);
// `file` is what a back end made. `system` is NULL for a tile target.
NpusModel *model_from_compiled(Npus *npus, const char *path, Bytes file, const EthosuSystem *system);
// Returns the unit if it and its targets are sound. It may be NULL.
Unit *unit_check_targets(Npus *npus, Unit *unit);
// Loads a .npus file of any kind, and checks its rules and targets too.
Unit *unit_load_checked(Npus *npus, const char *path);
// Reports and returns NULL for a compiled model, and for a file with no functions.
Module *model_module(NpusModel *model);
bool board_from_options(Npus *npus, const EthosuConfig *config, EthosuSystem *system);

// entry.c
// The entry function as it is written.
Function *model_entry(NpusModel *model);
// A flat copy of it, with the options `outputs`, `dim`, `io` and `random-weights` applied. With `needs_integers`, the
// last of those also quantises a float model.
Function *model_flat_entry(NpusModel *model, bool needs_integers);
// Reads the option `dim`.
bool read_dims(Npus *npus, const Function *function, DimBindings *dims);

// convert.c
// Adds the quantised model's files, and says in `summary` what was lost.
bool model_quantise(NpusModel *model, const char *path, OutputFiles *files, Text *summary);
// Quantises a float function on made-up samples. Any other is given back as it is.
Function *quantise_for_estimate(Npus *npus, Function *function);
// Adds the model as a .tflite with every operator on the CPU.
bool model_export(NpusModel *model, const char *path, OutputFiles *files);

// pipeline.c
bool model_rewrite(NpusModel *model);
// Reports unless a flat function has fixed shapes, data for its constants, and no control flow.
bool check_static(Context *ctx, Function *function);
// With `--dump-after`, the graph after that step goes to `dump`.
NpusModel *model_compile(NpusModel *model, Module **dump);
// Stops after the step of `--dump-after`, and gives the graph as it then is.
Module *model_lower(NpusModel *model);
// The operators that compiling would leave to the CPU, found without running a back end.
bool model_cpu_operators(NpusModel *model, CpuOperators *operators);
bool model_sweep(NpusModel *model, Text *out);

// save.c
bool model_text(NpusModel *model, Text *out);
// Adds the files that saving the model as `path` makes.
bool model_files(NpusModel *model, const char *path, OutputFiles *files);
// Adds `path`, and its weights beside it if it has any.
bool module_files(Context *ctx, const Module *module, const char *path, OutputFiles *files);
// The same for people to edit, for a module of flat functions. The text opens with `comment`.
bool source_files(Context *ctx, const Module *module, const char *comment, const char *path, OutputFiles *files);
// Adds the .npus and .safetensors that a .tflite is imported as.
bool import_files(Context *ctx, const char *tflite_path, const char *path, OutputFiles *files);
// Adds a rule for make that has the first of `files` depend on all that was read.
void add_depfile(Context *ctx, const char *path, OutputFiles *files);

// run.c
// The types of the tensors that a run takes. State is not among them.
bool model_input_types(NpusModel *model, Types *types);
// Converts each input where its meaning is plain. Inputs that all have one axis too many are a series of inferences,
// whose outputs are stacked. `names` (which may be NULL) are for messages. The outputs last until the next run.
bool model_run(NpusModel *model, const Tensors *inputs, const Strings *names, Tensors *outputs);
Tensors model_last_outputs(const NpusModel *model);
// Reads the files of the option `input`.
bool read_inputs(Npus *npus, Tensors *inputs);

// compare.c
// Runs a model that was compiled with `--verify` beside its source, and says in `summary` what was compared.
bool model_verify(NpusModel *compiled, Text *summary);

// statistics.c
bool model_statistics(NpusModel *model, Statistics *statistics);
const char *statistics_json(Context *ctx, const Statistics *statistics);
void statistics_summary(const NpusModel *model, const Statistics *statistics, Text *out);
