// The graph that an importer is making: its inputs, outputs and state, and the errors of the import.
//
// An importer calls `import_begin`, adds the inputs, builds each of the file's operators with the helpers of
// formats/kit/nodes.h, and calls `import_finish`. The builder folds as it goes, so a call on constants is a constant.
#pragma once

#include "formats/kit/nodes.h"

// A value that outlives an inference.
typedef struct ImportedState {
    Node *param;           // what the last inference left
    Node *next;            // what this inference leaves
    const Tensor *initial; // what the first inference finds; NULL for zeros
} ImportedState;

typedef VEC(ImportedState) ImportedStates;

typedef struct ImportGraph {
    Context *ctx;
    const char *path;   // of the file, for messages
    Function *function; // NULL if only constants can be built
    Builder builder;
    Map failures; // by the interned text of a cause: the error that `import_blame` has given for it
} ImportGraph;

// Starts a function called `main`.
ImportGraph *import_begin(Context *ctx, const char *path);
// Starts a graph with no function, in which a call on anything but constants is an error.
ImportGraph *import_begin_constants(Context *ctx, const char *path);

// Adds a parameter. Those that are state must come last.
Node *import_add_input(ImportGraph *graph, const char *name, DType dtype, const Shape *shape);

// Sets the results, removes what they do not need, and puts the function in a module. `state` may be NULL, and is in
// the order of its parameters. Fails in silence if an output is NULL.
Module *import_finish(ImportGraph *graph, const Nodes *outputs, const ImportedStates *state);

// The graph has no source text yet, so an error from the builder has no place. This turns the first error since
// `mark` into "cannot import PLACE: CAUSE" in the file, and returns false. An importer may go on after it, to list
// all that is wrong in one run: a cause that has been given already only adds its place to the earlier error.
bool import_blame(ImportGraph *graph, int mark, const char *place);

// Makes a variable's name from the name of a layer or tensor: "/layer1/conv.0" gives `layer1_conv_0`. A long name
// keeps its end. Returns NULL if it has no letter.
Name identifier_from(Context *ctx, const char *source_name);
// Gives a call a line of its own in the text, under `name` unless it has one already. Passes `node` on, NULL too.
Node *named(Context *ctx, Node *node, const char *name);
