// Writes graphs as .npus text that parses back to an equal graph.
#pragma once

#include "sema/ir/graph.h"
#include "sema/ir/weights.h"

typedef struct PrintOptions {
    // For people to edit: no types on bindings, and no attribute that has its default.
    bool terse;
    // If given, constants of more than a few elements go here, and the text reads them from `weights_path`.
    // If not, a constant from a file is named by that file, and any other is written out in full.
    Weights *weights;
    const char *weights_path;
    // For reading only: `...` stands for the elements of a large constant that would be written out.
    bool abridged;
} PrintOptions;

void module_print(Context *ctx, const Module *module, const PrintOptions *options, Text *out);
// Prints one function, with no module around it.
void function_print(Context *ctx, Function *function, const PrintOptions *options, Text *out);
