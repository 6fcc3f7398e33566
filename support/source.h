// Source text and places in it. The sources of a context share one range of positions, so a span is
// eight bytes and needs no pointer to its file.
#pragma once

#include "support/vec.h"

enum { MAX_SOURCE_BYTES = 512 << 20 };

// Positions from `start` up to `end`. A zeroed span is no place.
typedef struct Span {
    uint32_t start, end;
} Span;

typedef struct Source {
    const char *path;
    const char *text; // ended by a NUL
    uint32_t size;
    uint32_t base;             // the position of text[0]
    VEC(uint32_t) line_starts; // offsets, found when first asked for
} Source;

typedef struct Location {
    Source *source;
    int line, column;      // from 1; a column counts characters
    const char *at;        // into the source's text
    const char *line_text; // where the line begins
    int line_length;       // in bytes, without its end
} Location;

#define NO_SPAN ((Span){0})

// Copies `text` into the context, less a byte-order mark. NULL, with an error, if it is too large.
Source *source_add(Context *ctx, const char *path, Bytes text);
Source *source_load(Context *ctx, const char *path);

// NULL for no place.
Source *span_source(const Context *ctx, Span span);
// `position` must lie in a span.
Location locate(Context *ctx, uint32_t position);
// "net.npus:12", or "" for no place.
const char *span_place(Context *ctx, Span span);
// The text that `span` covers.
const char *span_text(Context *ctx, Span span);

static inline Span span_join(Span first, Span last) {
    return (Span){first.start, last.end};
}

static inline bool span_contains(Span span, uint32_t position) {
    return span.start <= position && position <= span.end;
}
