// A session is one context with the files that have been loaded into it. A model, and all that is made from it, lives
// in one session. Every function of the driver must run inside `context_guard`.
#pragma once

#include "driver/options.h"

typedef struct Session {
    Context *ctx;
    Loader loader;
    const Options *options;
    Map piped_inputs;  // This maps the path of each pipe that an input was read from to its RowReader.
    Map file_versions; // This maps each file that the loader has read to its `struct stat` at that time.
} Session;

// Starts a session in a fresh context, with every back end's operators in its language.
void session_start(Session *session, Context *ctx, const Options *options);

// Returns the unit if it and its targets are sound. It may be NULL.
Unit *unit_check_targets(Session *session, Unit *unit);
// Loads a .npus file of any kind, and checks its targets too. If the user has edited a file since the session read it,
// as between two compilations in a notebook, it is read again.
Unit *unit_load_checked(Session *session, const char *path);
// The names that `--target` takes, beside those of files.
Names builtin_targets(Context *ctx);
// Loads the file of a target, which is named as `--target` takes it.
const Unit *unit_load_target(Session *session, const char *name);
