// A back end is one table: its operators and options, and how to estimate, compile, load, run, measure and list.
// Nothing outside its folder asks which back end it has.
#pragma once

#include "codegen/compiled.h"
#include "formats/tflite/file/tflite.h"
#include "sema/interpreter.h"
#include "sema/rewrite/cost.h"
#include "sema/rewrite/select.h"
#include "sema/vocabulary.h"
#include "support/file.h"
#include "support/option.h"

// What a back end is given to compile.
typedef struct CompileJob {
    Target *target;
    const void *options;  // This is the back end's own struct of options.
    const void *hardware; // This is what `configure` made.
    Goal goal;

    Function *function;  // It is flat, static and lowered.
    const Map *refusals; // It maps each call that the offload table refused to the reason, as a string.
    Map selections;      // It maps each other call that is not native to its NativeSelection.
    const TfliteModel
        *source; // The function was imported from this, whose names and metadata are kept. It may be NULL.
} CompileJob;

// One trade between memory and time.
typedef struct SweepPoint {
    int64_t sram_bytes, cycles;
} SweepPoint;

typedef VEC(SweepPoint) Sweep;

// A file that may hold a compiled model. All of it lives as long as the context.
typedef struct ModelFile {
    const char *path;
    Bytes bytes;               // They are aligned to 16.
    const TfliteModel *tflite; // This is what the bytes hold if they are a .tflite that has been read, and else NULL.
} ModelFile;

typedef enum FileKind {
    FILE_FOREIGN,  // The back end cannot load it.
    FILE_CPU_ONLY, // The back end can load it, but it never calls the NPU, so it is also an ordinary model.
    FILE_COMPILED,
} FileKind;

// What is asked of `Backend.save`.
typedef struct SaveJob {
    const char *path;
    const void *options;               // This is the back end's own struct of options.
    const Tensor *const *test_inputs;  // The user gave these, one for each input, for a test on the board; or NULL.
    const CpuOperators *cpu_operators; // These stayed on the CPU. It is NULL unless it was compiled in this session.
} SaveJob;

// How the summary shows one of a back end's own figures. A table of these ends with a zeroed entry.
typedef struct FigureLabel {
    const char *name; // This is the figure's key in the statistics.
    const char *label, *unit;
} FigureLabel;

// A function that returns false or NULL has reported why. Those that are marked as optional may be NULL. A `program` is
// what `load` returned, and a `simulator` what `start` did: only the back end knows their types.
typedef struct Backend {
    const char *hardware; // Messages name its chips so: "an Ethos-U".

    // What it adds to the language and to the command line.
    OpFamily operators;
    const Builtin *builtins; // This is optional.
    const Option *options;
    size_t options_bytes;

    // Targets.
    bool (*describes)(const Target *target);    // Whether the target is one of its chips.
    bool (*check_target)(const Target *target); // This is optional. It reports what is wrong with a description.
    bool needs_integers;                        // Its NPU computes nothing in floats.
    // This is optional. It says whether `producer`, which stays on the CPU, takes in its one user at no cost.
    bool (*cpu_absorbs)(const Node *producer, const Node *user);
    // These two are optional. Where a table takes more than the native operators, they say which calls are not native,
    // and name the module of the standard library whose rules make them so.
    NeedsRule *needs_rule;
    const char *select_module;

    // Compiling.
    // Works out the chip and its board from the job's target and options, before any time goes into lowering.
    const void *(*configure)(Context *ctx, const CompileJob *job);
    // Finds what would stay on the CPU, without scheduling anything. The job has no `hardware`.
    bool (*cpu_operators)(Context *ctx, const CompileJob *job, CpuOperators *operators);
    // This is the cost model. It prices a small function in far less time than a whole model takes to compile, and
    // fills in all of `cost` but the CPU's share.
    bool (*estimate)(Context *ctx, const CompileJob *job, Cost *cost, CpuOperators *on_cpu);
    bool (*compile)(Context *ctx, const CompileJob *job, Compiled *compiled);
    // This is optional. It goes from the smallest schedule to the fastest.
    bool (*sweep)(Context *ctx, const CompileJob *job, Sweep *sweep);

    // Compiled files.
    FileKind (*recognise)(const ModelFile *file);
    // `hardware` is that of the job which has just made the file, or NULL for a file from elsewhere.
    void *(*load)(Context *ctx, const ModelFile *file, const void *options, const void *hardware);
    // This is optional. It names the board that the program is timed on.
    const char *(*board)(Context *ctx, const void *program);
    bool (*is_made_up)(const void *program); // Whether it bears the mark of sema/ir/made_up.h.
    bool (*measure)(Context *ctx, const void *program, Statistics *statistics);
    const FigureLabel *figure_labels;
    void (*list)(Context *ctx, const void *program, Text *out);
    void (*list_json)(Context *ctx, const void *program, Text *out);
    // Adds the files that the program is saved as. The path's extension chooses their format.
    bool (*save)(Context *ctx, const void *program, const SaveJob *job, OutputFiles *files);

    // Simulating.
    // Gives the inputs in order, as tensors without data. State is not among them.
    Tensors (*inputs)(Context *ctx, const void *program);
    // This is optional. It gives the type that the program first converts a float input to, or a type without `quant`.
    DType (*input_conversion)(const void *program, int index);
    // Checks all that needs no input, and gives a simulator in its initial state.
    void *(*start)(Context *ctx, const void *program);
    // Runs one inference with every check on, and keeps the state for the next. The outputs are put in `arena`.
    bool (*simulate)(void *simulator, Arena *arena, const Tensor *const *inputs, Tensors *outputs);
    // This is optional. It makes the CPU give made-up results for these calls: see formats/tflite/stand_in.h.
    void (*use_stand_ins)(void *simulator, Nodes calls);
} Backend;

enum { BACKEND_COUNT = 2 };

extern const Backend ethosu_backend, tile_backend;
extern const Backend *const backends[BACKEND_COUNT];

// Adds the operators and builtins of every back end to the language. It must come before any source is evaluated.
void backends_add_vocabulary(Context *ctx);

// A target that only has an offload table gets a back end that can lower a model, and reports if asked for more.
const Backend *backend_of_target(const Target *target);
// Gives NULL if no back end takes the file for one of that kind.
const Backend *backend_of_file(const ModelFile *file, FileKind kind);

// This serves as `Backend.cpu_operators` where the offload table alone decides.
bool refused_operators(Context *ctx, const CompileJob *job, CpuOperators *operators);
