// Diagnostics and their quick fixes.
#include "driver/lsp/tasks.h"

static bool is_in(const Document *document, Span span) {
    return span_source(document->ctx, span) == document->source;
}

// Where a diagnostic is shown. One that lies in another file goes on a label in this one, on the import of that file,
// or else on the first line.
static Span shown_span(const Document *document, const Diagnostic *diagnostic) {
    if (is_in(document, diagnostic->span)) return diagnostic->span;
    vec_each(label, &diagnostic->labels)
        if (is_in(document, label->span)) return label->span;
    const Source *other = span_source(document->ctx, diagnostic->span);
    vec_each(reference, &document->references)
        if (other && reference->definition.end == other->base && is_in(document, reference->span))
            return reference->span;
    uint32_t start = document->source->base;
    return (Span){start, start + (uint32_t)strcspn(document->source->text, "\r\n")};
}

static void add_related(Document *document, json_t *related, Span span, const char *message) {
    if (!span.start) return;
    json_array_append_new(
        related, json_pack("{so so}", "location", location_json(document, span), "message", json_text(message)));
}

json_t *published_diagnostic(Document *document, Arena *scratch, const Diagnostic *diagnostic) {
    static const int severities[] = {[SEVERITY_ERROR] = 1, [SEVERITY_WARNING] = 2, [SEVERITY_NOTE] = 3};
    Text message = {.arena = scratch};
    json_t *related = json_array();
    if (!is_in(document, diagnostic->span)) {
        const char *place = diagnostic->path ? diagnostic->path : span_place(document->ctx, diagnostic->span);
        if (*place) text_printf(&message, "%s: ", place);
        add_related(document, related, diagnostic->span, diagnostic->message);
    }
    text_append(&message, diagnostic->message);
    vec_each(label, &diagnostic->labels) {
        if (memcmp(&label->span, &diagnostic->span, sizeof(Span)) == 0) text_printf(&message, "\n%s", label->message);
        else add_related(document, related, label->span, label->message);
    }
    vec_each(note, &diagnostic->notes) text_printf(&message, "\n%s%s", **note == ' ' ? "" : "note: ", *note);
    if (diagnostic->help) text_printf(&message, "\nhelp: %s", diagnostic->help);
    return json_pack("{so si ss so so}", "range", range_json(document, shown_span(document, diagnostic)), "severity",
                     severities[diagnostic->severity], "source", "npus", "message", json_text(text_string(&message)),
                     "relatedInformation", related);
}

void publish_diagnostics(Document *document) {
    Context *ctx = document->ctx;
    json_t *list = json_array();
    for (int i = 0; i < document->diagnostic_count; i++)
        json_array_append_new(list, published_diagnostic(document, ctx->arena, ctx->diagnostics.items[i]));
    json_array_extend(list, found_so_far(document, "diagnostics"));
    rpc_notify(document->server->out, "textDocument/publishDiagnostics",
               json_pack("{ss sI so}", "uri", document->uri, "version", document->version, "diagnostics", list));
}

json_t *on_code_action(Request *request) {
    Document *document = request->document;
    json_t *actions = json_array();
    for (int i = 0; i < document->diagnostic_count; i++) {
        const Diagnostic *diagnostic = request->ctx->diagnostics.items[i];
        Label fix = diagnostic->fix;
        if (!fix.message || !is_in(document, fix.span)) continue;
        if (!spans_touch(request->span, fix.span) && !spans_touch(request->span, diagnostic->span)) continue;
        const char *title =
            format(request->scratch, "%s `%s`", fix.span.start == fix.span.end ? "Insert" : "Change to", fix.message);
        json_array_append_new(actions, json_pack("{so ss sb s[o] s{s{s[o]}}}", "title", json_text(title), "kind",
                                                 "quickfix", "isPreferred", true, "diagnostics",
                                                 published_diagnostic(document, request->scratch, diagnostic), "edit",
                                                 "changes", document->uri, edit_json(document, fix.span, fix.message)));
    }
    return actions;
}
