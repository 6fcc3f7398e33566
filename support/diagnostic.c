#include "support/diagnostic.h"

#include "support/context.h"

// Runs `statement` with the variable arguments that follow `format` in `arguments`.
#define WITH_ARGUMENTS(statement)                                                                                      \
    va_list arguments;                                                                                                 \
    va_start(arguments, format);                                                                                       \
    statement;                                                                                                         \
    va_end(arguments)

static Diagnostic *newest(const Context *ctx) {
    return vec_last(&ctx->diagnostics);
}

Diagnostic *vreport(Context *ctx, Severity severity, Span span, const char *format, va_list arguments) {
    Diagnostic *diagnostic = NEW(ctx->arena, Diagnostic);
    *diagnostic = (Diagnostic){.severity = severity, .message = vformat(ctx->arena, format, arguments), .span = span};
    vec_push(ctx->arena, &ctx->diagnostics, diagnostic);
    return diagnostic;
}

Diagnostic *error_at(Context *ctx, Span span, const char *format, ...) {
    WITH_ARGUMENTS(vreport(ctx, SEVERITY_ERROR, span, format, arguments));
    return newest(ctx);
}

Diagnostic *error_in(Context *ctx, const char *path, const char *format, ...) {
    WITH_ARGUMENTS(vreport(ctx, SEVERITY_ERROR, NO_SPAN, format, arguments));
    newest(ctx)->path = path ? intern(ctx, path) : NULL;
    return newest(ctx);
}

Diagnostic *warning_at(Context *ctx, Span span, const char *format, ...) {
    WITH_ARGUMENTS(vreport(ctx, SEVERITY_WARNING, span, format, arguments));
    return newest(ctx);
}

Diagnostic *note_at(Context *ctx, Span span, const char *format, ...) {
    WITH_ARGUMENTS(vreport(ctx, SEVERITY_NOTE, span, format, arguments));
    return newest(ctx);
}

void add_label(Context *ctx, Span span, const char *format, ...) {
    if (!span.start) return;
    WITH_ARGUMENTS(const char *message = vformat(ctx->arena, format, arguments));
    vec_push(ctx->arena, &newest(ctx)->labels, (Label){span, message});
}

void add_note(Context *ctx, const char *format, ...) {
    WITH_ARGUMENTS(const char *note = vformat(ctx->arena, format, arguments));
    vec_push(ctx->arena, &newest(ctx)->notes, note);
}

void add_help(Context *ctx, const char *format, ...) {
    WITH_ARGUMENTS(newest(ctx)->help = vformat(ctx->arena, format, arguments));
}

void add_suggestion(Context *ctx, Span span, const char *name) {
    if (!name) return;
    add_help(ctx, "did you mean `%s`?", name);
    newest(ctx)->fix = (Label){span, name};
}

int diagnostics_mark(const Context *ctx) {
    return ctx->diagnostics.count;
}

static Diagnostic *first_error_since(const Context *ctx, int mark) {
    for (int i = mark; i < ctx->diagnostics.count; i++)
        if (ctx->diagnostics.items[i]->severity == SEVERITY_ERROR) return ctx->diagnostics.items[i];
    return NULL;
}

bool errors_since(const Context *ctx, int mark) {
    return first_error_since(ctx, mark) != NULL;
}

Diagnostic *diagnostics_retract(Context *ctx, int mark) {
    Diagnostic *first = first_error_since(ctx, mark);
    ctx->diagnostics.count = mark;
    return first;
}

const char *severity_name(Severity severity) {
    static const char *const names[] = {"error", "warning", "note"};
    return names[severity];
}
