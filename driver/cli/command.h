// The `npus` program. It is a client of npus.h like any other, and sees nothing else of the compiler.
#pragma once

#include <string.h>

#include "driver/npus.h"

enum { STATUS_SUCCESS, STATUS_FAILURE, STATUS_USAGE };

// An option as it stood on the command line.
typedef struct GivenOption {
    const char *name;
    const char *value; // This is "" for an option that takes none.
} GivenOption;

// What a command works on, and what it leaves. Its files are written, all or none, only if it succeeds.
typedef struct Invocation {
    Npus *npus;
    const struct Subcommand *command;
    const char **operands;
    int operand_count;
    GivenOption *options;
    int option_count;

    FILE *results;       // What is written here goes to standard output after the diagnostics.
    const char *summary; // This describes the files, so it is shown only once they are written.
    bool is_misused;     // The error is one of usage.
} Invocation;

typedef struct Subcommand {
    const char *name;
    const char *operands; // Help shows these. Each word is one, and a last one that ends in "..." may be repeated.
    const char *summary;
    const char *example;
    bool (*run)(Invocation *call);
} Subcommand;

// The table ends with a zeroed entry.
extern const Subcommand all_commands[];

static inline bool is_word(const char *text, const char *word) {
    return text && strcmp(text, word) == 0;
}

// arguments.c
// Reports wrong usage and returns false. Without `suggestion`, the help is the command's example.
bool misuse(Invocation *call, const char *suggestion, const char *format, ...) __attribute__((format(printf, 3, 4)));
// Reports and returns NULL if there is no such command.
const Subcommand *find_command(Invocation *call, const char *name);
// Counts through the options that a command takes. `*cursor` starts at 0.
bool next_option(Npus *npus, const Subcommand *command, int *cursor, NpusOption *option);
// Reads the words after the command's name, and sets the options.
bool read_arguments(Invocation *call, int count, char **words);
bool check_operands(Invocation *call);
// Gives the option's last value, or NULL if it was not given.
const char *given(const Invocation *call, const char *name);
int times_given(const Invocation *call, const char *name);

// help.c
void print_overview(FILE *out);
void print_command_help(Npus *npus, const Subcommand *command, FILE *out);
void print_manual(Npus *npus, FILE *out);
// Returns false if there are none for that shell.
bool print_completions(Npus *npus, const char *shell, FILE *out);

// terminal.c
// Whether standard error is a terminal that takes colours.
bool wants_colour(void);
// Shows long steps, if standard error is a terminal.
void watch_progress(Npus *npus);
void show_diagnostics(Npus *npus);
void print_diagnostics_as_json(Npus *npus, FILE *out);
