#include "support/json.h"

#include <stdlib.h>

json_t *json_text(const char *text) {
    json_t *string = text ? json_string(text) : json_null();
    char *ascii = string || !text ? NULL : strdup(text);
    if (!ascii) return string;
    for (char *c = ascii; *c; c++) *c = *c & 0x80 ? '?' : *c;
    string = json_string(ascii);
    free(ascii);
    return string;
}

const char *json_finish(Context *ctx, json_t *value) {
    char *text = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    json_decref(value);
    if (!text) context_out_of_memory(ctx);
    context_own(ctx, text, free);
    return format(ctx->arena, "%s\n", text);
}

static int append_piece(const char *piece, size_t size, void *out) {
    text_append_bytes(out, piece, size);
    return 0;
}

static void append_value(Context *ctx, Text *out, json_t *value, size_t flags) {
    int status = json_dump_callback(value, append_piece, out, flags);
    json_decref(value);
    if (status != 0) context_out_of_memory(ctx);
}

JsonListing json_listing_start(Context *ctx, Text *out, json_t *head, const char *key) {
    text_append(out, "{");
    append_value(ctx, out, head, JSON_EMBED);
    text_printf(out, ",\n\"%s\": [", key);
    return (JsonListing){.ctx = ctx, .out = out};
}

void json_listing_add(JsonListing *listing, json_t *item) {
    text_append(listing->out, listing->has_items ? ",\n" : "\n");
    append_value(listing->ctx, listing->out, item, 0);
    listing->has_items = true;
}

void json_listing_finish(JsonListing *listing) {
    text_append(listing->out, "\n]}\n");
}

static json_t *place_json(Context *ctx, Span span, const char *path, const char *message) {
    Location start = span.start ? locate(ctx, span.start) : (Location){0},
             end = span.start ? locate(ctx, span.end) : start;
    return json_pack("{so so si si si si}", "message", json_text(message), "file",
                     json_text(start.source ? start.source->path : path), "line", start.line, "column", start.column,
                     "end_line", end.line, "end_column", end.column);
}

json_t *diagnostic_json(Context *ctx, const Diagnostic *diagnostic) {
    json_t *object = place_json(ctx, diagnostic->span, diagnostic->path, diagnostic->message);
    json_t *labels = json_array(), *notes = json_array();
    vec_each(label, &diagnostic->labels)
        json_array_append_new(labels, place_json(ctx, label->span, NULL, label->message));
    vec_each(note, &diagnostic->notes) json_array_append_new(notes, json_text(*note));
    const Label *fix = &diagnostic->fix;
    json_object_update_new(object,
                           json_pack("{ss so so so so}", "severity", severity_name(diagnostic->severity), "labels",
                                     labels, "notes", notes, "help", json_text(diagnostic->help), "fix",
                                     fix->message ? place_json(ctx, fix->span, NULL, fix->message) : json_null()));
    return object;
}
