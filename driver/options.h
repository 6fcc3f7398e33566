// The options of the command line and of the C API. The rows in options.c say what each means.
#pragma once

#include "codegen/backend.h"
#include "support/option.h"

typedef struct Options {
    // These name files.
    Strings inputs, outputs;
    const char *stats, *report, *trace, *depfile, *output_dir;

    // These choose the function to work on, and shape it.
    const char *entry, *results, *io;
    Strings dims;
    const char *nhwc; // This and the next apply as another tool's model is read.
    Strings carried;
    bool random_weights;

    // These are the quantiser's.
    const char *activations, *percentile, *quality, *labels;
    Strings pins;
    bool compress;

    // These concern rules.
    Strings rules, disabled_rules;
    bool explain, explain_all;
    int64_t cases;

    // These concern compiling.
    const char *target, *optimise, *dump_after;
    int64_t sram;
    bool sweep, advise;

    // These concern the checks of a result.
    bool verify, no_verify;
    int64_t seed;

    const char *format;
    bool check;

    void *of_backend[BACKEND_COUNT]; // Each back end has a struct of its own, which its table of options describes.
} Options;

// An option, and the struct that holds its value.
typedef struct OptionSlot {
    const Option *option;
    void *values;
} OptionSlot;

// Gives every option its default.
void options_init(Arena *arena, Options *options);
// Counts through the common options and then those of each back end. Past the last one, the slot is zeroed.
OptionSlot options_slot(Options *options, int index);
// Reports an unknown name, or a value that the option does not take. NULL for `value` restores the default.
bool options_set(Context *ctx, Options *options, const char *name, const char *value);

const void *options_of_backend(const Options *options, const Backend *backend);
// Reports an option that is set and belongs to another back end, since it would have no effect.
bool options_suit_backend(Context *ctx, const Options *options, const Backend *backend);
