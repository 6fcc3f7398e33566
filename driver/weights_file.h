// The .safetensors file that is written beside a model's text.
#pragma once

#include "sema/ir/weights.h"
#include "support/file.h"

// Adds the file. The user has not named it, so it will replace only one that npus wrote and nobody has changed since.
bool add_weights_file(Context *ctx, const Weights *weights, const char *path, OutputFiles *files);
