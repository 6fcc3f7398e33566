// Renders a diagnostic for a terminal, with the lines of source that it concerns.
#include <stdio.h>
#include <stdlib.h>

#include "support/context.h"

enum { WIDEST_EXCERPT = 160, LEAD_IN = 40, TAB_WIDTH = 4 };

typedef struct Renderer {
    Context *ctx;
    Text *out;
    const char *accent, *frame, *bold, *plain; // escape sequences, empty without colour
    int gutter;                                // digits in the longest line number
} Renderer;

// Where the part of a line that is shown begins: near `location` if the line is too long to show whole.
static const char *excerpt_start(Location location) {
    if (location.line_length <= WIDEST_EXCERPT || location.at - location.line_text < WIDEST_EXCERPT - LEAD_IN)
        return location.line_text;
    const char *start = location.at - LEAD_IN;
    while (start < location.at && (*start & 0xC0) == 0x80) start++;
    return start;
}

static const char *excerpt_end(Location location, const char *start) {
    const char *line_end = location.line_text + location.line_length;
    if (line_end - start <= WIDEST_EXCERPT) return line_end;
    const char *end = start + WIDEST_EXCERPT;
    while (end > start && (*end & 0xC0) == 0x80) end--;
    return end;
}

static size_t display_width(const char *from, const char *to) {
    size_t width = 0;
    for (const char *c = from; c < to; c++) width += *c == '\t' ? TAB_WIDTH : (*c & 0xC0) != 0x80;
    return width;
}

// Control characters from a file must not reach the terminal.
static void append_printable(Text *out, const char *from, const char *to) {
    for (const char *c = from; c < to; c++) {
        if (*c == '\t') text_repeat(out, ' ', TAB_WIDTH);
        else text_append_bytes(out, (unsigned char)*c < ' ' && *c != '\n' ? "?" : c, 1);
    }
}

static void append_message(const Renderer *r, const char *message) {
    append_printable(r->out, message, message + strlen(message));
    text_printf(r->out, "%s\n", r->plain);
}

static void append_gutter(const Renderer *r, const char *after) {
    text_printf(r->out, "%s%*s |%s%s", r->frame, r->gutter, "", r->plain, after);
}

static void append_source_line(const Renderer *r, Location location) {
    const char *start = excerpt_start(location);
    text_printf(r->out, "%s%*d |%s ", r->frame, r->gutter, location.line, r->plain);
    append_printable(r->out, start, excerpt_end(location, start));
    text_append(r->out, "\n");
}

static void append_underline(const Renderer *r, Location location, Label label, bool primary) {
    const char *start = excerpt_start(location);
    const char *end = MIN(location.at + (label.span.end - label.span.start), excerpt_end(location, start));
    append_gutter(r, " ");
    text_repeat(r->out, ' ', display_width(start, location.at));
    text_append(r->out, primary ? r->accent : r->frame);
    size_t width = display_width(location.at, end);
    text_repeat(r->out, primary ? '^' : '-', MAX(width, 1));
    if (*label.message) text_append(r->out, " ");
    append_message(r, label.message);
}

static bool same_span(Span a, Span b) {
    return a.start == b.start && a.end == b.end;
}

static int by_position(const void *a, const void *b) {
    const Label *first = a, *second = b;
    if (first->span.start != second->span.start) return first->span.start < second->span.start ? -1 : 1;
    return strcmp(first->message, second->message);
}

static void append_heading(const Renderer *r, const char *arrow, Location location) {
    text_printf(r->out, "%s%*s%s%s %s:%d:%d\n", r->frame, r->gutter, "", arrow, r->plain, location.source->path,
                location.line, location.column);
    append_gutter(r, "\n");
}

// Shows the labels that lie in `home`, or else those that lie elsewhere.
static void append_labels(const Renderer *r, const Label *labels, int count, Span primary, bool at_home) {
    Source *home = span_source(r->ctx, primary);
    Location shown = {.source = home};
    for (int i = 0; i < count; i++) {
        Location location = locate(r->ctx, labels[i].span.start);
        if ((location.source == home) != at_home) continue;
        if (location.source != shown.source) append_heading(r, ":::", location);
        if (!shown.line_text || excerpt_start(location) != excerpt_start(shown)) append_source_line(r, location);
        append_underline(r, location, labels[i], same_span(labels[i].span, primary));
        shown = location;
    }
}

static void append_excerpts(Renderer *r, const Diagnostic *diagnostic) {
    VEC(Label) labels = {0};
    bool primary_shown = !diagnostic->span.start;
    vec_each(label, &diagnostic->labels) {
        vec_push(r->ctx->arena, &labels, *label);
        primary_shown |= same_span(label->span, diagnostic->span);
    }
    if (!primary_shown) vec_push(r->ctx->arena, &labels, (Label){diagnostic->span, ""});
    if (labels.count == 0) return;
    qsort(labels.items, (size_t)labels.count, sizeof(Label), by_position);
    vec_each(label, &labels) {
        int digits = snprintf(NULL, 0, "%d", locate(r->ctx, label->span.start).line);
        r->gutter = MAX(r->gutter, digits);
    }
    if (diagnostic->span.start) append_heading(r, "-->", locate(r->ctx, diagnostic->span.start));
    append_labels(r, labels.items, labels.count, diagnostic->span, true);
    append_labels(r, labels.items, labels.count, diagnostic->span, false);
    if (diagnostic->notes.count || diagnostic->help) append_gutter(r, "\n");
}

static void append_remark(const Renderer *r, const char *kind, const char *message) {
    text_printf(r->out, "%s%*s =%s %s%s%s: ", r->frame, r->gutter, "", r->plain, r->bold, kind, r->plain);
    append_message(r, message);
}

void diagnostic_render(Context *ctx, const Diagnostic *diagnostic, bool colour, Text *out) {
    static const char *const accents[] = {"\033[1;31m", "\033[1;33m", "\033[1;36m"};
    Renderer r = {ctx, out, "", "", "", "", 1};
    if (colour) r = (Renderer){ctx, out, accents[diagnostic->severity], "\033[1;34m", "\033[1m", "\033[0m", 1};
    text_printf(out, "%s%s%s%s: ", r.accent, severity_name(diagnostic->severity), r.plain, r.bold);
    if (diagnostic->path) text_printf(out, "%s: ", diagnostic->path);
    append_message(&r, diagnostic->message);
    append_excerpts(&r, diagnostic);
    vec_each(note, &diagnostic->notes) append_remark(&r, "note", *note);
    if (diagnostic->help) append_remark(&r, "help", diagnostic->help);
}
