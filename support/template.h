// Fills in the templates of generated files.
#pragma once

#include "support/text.h"

typedef struct Substitution {
    const char *key, *text;
} Substitution;

// Appends the embedded file at `path`, with each `@key@` replaced by its text, which is not searched again. The lines
// from `@if key` to `@end` are left out where that text is empty; such blocks do not nest. A zeroed entry ends
// `values`.
void template_fill(Text *out, const char *path, const Substitution *values);
