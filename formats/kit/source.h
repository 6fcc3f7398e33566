// Writes an imported or quantised model as .npus text for people to edit: a line to a layer, in the terms of `nn.nhwc`.
#pragma once

#include "sema/ir/graph.h"
#include "sema/ir/weights.h"

typedef struct ModelSource {
    const char *text;
    Weights weights;
} ModelSource;

// The functions must be flat, as `function_flatten` leaves them. The text opens with `comment`, and reads its
// constants from `weights_path`. Each node that has a line of its own is given the name that it has there.
ModelSource model_source(Context *ctx, const Module *module, const char *comment, const char *weights_path);
// Gives the nodes those names without writing the text.
void settle_names(Context *ctx, Function *function);
