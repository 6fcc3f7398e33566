// JSON text from jansson's values.
#pragma once

#include <jansson.h>

#include "support/context.h"
#include "support/text.h"

// A string whose bytes need not be UTF-8: any that are not become `?`.
json_t *json_text(const char *text);
// Takes the value over, and gives its text with a last newline.
const char *json_finish(Context *ctx, json_t *value);
// The diagnostic as docs/commands.md describes it.
json_t *diagnostic_json(Context *ctx, const Diagnostic *diagnostic);

// Writes an object whose last member is a list that may be too long to hold as values. Each item has a line.
typedef struct JsonListing {
    Context *ctx;
    Text *out;
    bool has_items;
} JsonListing;

// `head` has the other members, of which there is at least one. These two take their values over.
JsonListing json_listing_start(Context *ctx, Text *out, json_t *head, const char *key);
void json_listing_add(JsonListing *listing, json_t *item);
void json_listing_finish(JsonListing *listing);
