// JSON text from jansson's values.
#pragma once

#include <jansson.h>

#include "support/context.h"

// A string whose bytes need not be UTF-8: any that are not become `?`.
json_t *json_text(const char *text);
// Takes the value over, and gives its text with a last newline.
const char *json_finish(Context *ctx, json_t *value);
// The diagnostic as docs/commands.md describes it.
json_t *diagnostic_json(Context *ctx, const Diagnostic *diagnostic);
