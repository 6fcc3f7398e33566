// The reference of operators and compile-time functions, written from their definitions.
#pragma once

#include "support/context.h"

// Appends all of it, as the Markdown that docs/operators.md holds.
void reference_print(Context *ctx, Text *out);
