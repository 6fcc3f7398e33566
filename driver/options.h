// The options of the command line and of the C API.
#pragma once

#include "support/context.h"

typedef VEC(const char *) Strings;

// A zeroed one has every default.
typedef struct Options {
    Strings inputs, outputs; // files
    const char *entry, *results, *io, *format;
    Strings dims;
    bool random_weights;
    const char *activations, *percentile;

    Strings rules, disabled_rules;
    bool explain;

    const char *target, *optimise, *power;
    int64_t sram;
    Strings configs;
    const char *system_config, *memory_mode;

    bool verify, sweep, self_test, check;
    const char *emit, *dump_after, *stats, *report, *depfile;
    int64_t seed, cases;
} Options;

typedef enum OptionKind {
    OPTION_FLAG,    // a bool
    OPTION_STRING,  // if `value` has a `|`, one of those words
    OPTION_STRINGS, // may be repeated
    OPTION_COUNT,   // an int64_t above 0, which may end in K or M
} OptionKind;

typedef struct Option {
    const char *name;
    OptionKind kind;
    size_t offset;     // in Options
    const char *value; // what help shows after the name
    const char *help;
    char letter; // or 0
} Option;

// Ends with a zeroed entry.
extern const Option all_options[];

// NULL if there is none.
const Option *option_find(const char *name);
// NULL for `value` restores the default. Reports a value that the option does not take.
bool option_set(Context *ctx, Options *options, const Option *option, const char *value);
// Whether `word` is one of those that `separator` divides `list` into.
bool list_has_word(const char *list, char separator, const char *word);
