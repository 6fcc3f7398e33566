// Errors and warnings as data. They gather in the context, and the host decides how to show them.
//
// A function that fails reports once, where it knows the cause, and returns false or NULL. Its callers
// pass the failure on in silence.
#pragma once

#include "support/source.h"
#include "support/text.h"

typedef enum Severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE } Severity;

typedef struct Label {
    Span span;
    const char *message;
} Label;

typedef struct Diagnostic {
    Severity severity;
    const char *message; // a headline that stands alone
    Span span;           // the symptom
    const char *path;    // the file, when there is no span
    VEC(Label) labels;   // where the facts came from; a label on `span` itself goes under the carets
    VEC(const char *) notes;
    const char *help; // advice
    Label fix;        // text to put in place of a span
} Diagnostic;

typedef VEC(Diagnostic *) Diagnostics;

Diagnostic *error_at(Context *ctx, Span span, const char *format, ...) PRINTF_LIKE(3, 4);
// For a file that has no lines.
Diagnostic *error_in(Context *ctx, const char *path, const char *format, ...) PRINTF_LIKE(3, 4);
Diagnostic *warning_at(Context *ctx, Span span, const char *format, ...) PRINTF_LIKE(3, 4);
Diagnostic *note_at(Context *ctx, Span span, const char *format, ...) PRINTF_LIKE(3, 4);
Diagnostic *vreport(Context *ctx, Severity severity, Span span, const char *format, va_list arguments)
    PRINTF_LIKE(4, 0);

// These add to the newest diagnostic. A label with no place is dropped.
void add_label(Context *ctx, Span span, const char *format, ...) PRINTF_LIKE(3, 4);
void add_note(Context *ctx, const char *format, ...) PRINTF_LIKE(2, 3);
void add_help(Context *ctx, const char *format, ...) PRINTF_LIKE(2, 3);
// Adds "did you mean" and a fix that puts `name` in place of `span`. Does nothing if `name` is NULL.
void add_suggestion(Context *ctx, Span span, const char *name);

// For work that is allowed to fail: note the mark, try, and take back what was reported since.
int diagnostics_mark(const Context *ctx);
bool errors_since(const Context *ctx, int mark);
// Returns the first error among those taken back, or NULL.
Diagnostic *diagnostics_retract(Context *ctx, int mark);

const char *severity_name(Severity severity);
// Appends the diagnostic with its source excerpts, as a terminal shows it.
void diagnostic_render(Context *ctx, const Diagnostic *diagnostic, bool colour, Text *out);
