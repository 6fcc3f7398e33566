// The formatter. It changes only white space and quotes, keeps the author's line breaks, and adds its own to lines
// that are too long.
#pragma once

#include "support/context.h"

// Appends the formatted text. Reports and returns false if the source has a syntax error.
bool format_source(Context *ctx, Source *source, Text *out);
