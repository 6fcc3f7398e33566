// The commands of the program.
#pragma once

#include "driver/model.h"

enum { STATUS_SUCCESS, STATUS_FAILURE, STATUS_USAGE };

// What a command works on, and what it leaves. Files are written, all or none, only if it succeeds.
typedef struct Invocation {
    Npus *npus;
    Context *ctx;
    const Options *options;
    Strings operands;
    Text out; // for standard output
    OutputFiles files;
    bool is_misused; // whether the error is one of usage
} Invocation;

typedef struct Subcommand {
    const char *name;
    const char *operands; // as help shows them. Each word is one; a last one that ends in "..." may be repeated
    const char *options;  // their names, between spaces
    const char *summary;
    const char *example;
    bool (*run)(Invocation *call);
} Subcommand;

// Ends with a zeroed entry.
extern const Subcommand all_commands[];

// Reports wrong usage, and returns false.
bool misuse(Invocation *call, const char *format, ...) PRINTF_LIKE(2, 3);

// help.c
void print_overview(Text *out);
void print_command_help(const Subcommand *command, Text *out);
void print_manual(Text *out);
// False if there are none for that shell.
bool print_completions(const char *shell, Text *out);

// terminal.c
void show_diagnostics(Context *ctx);
// Shows long steps, if standard error is a terminal.
void watch_progress(Context *ctx);
