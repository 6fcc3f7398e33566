// The lenses over a document's rules and its model, which join the remarks that its tasks have made.
#include "driver/lsp/tasks.h"

// Gives NULL if there is nothing to say.
static const char *title_at(const Request *request, Span span, bool is_pending) {
    const char *remarks = remarks_at(request->document, request->scratch, span);
    if (is_pending) return format(request->scratch, "%s%schecking…", remarks, *remarks ? " | " : "");
    return *remarks ? remarks : NULL;
}

const char *rule_summary(Request *request, const Class *class) {
    const Document *document = request->document;
    if (class->decorator.kind != DECORATOR_REWRITER) return NULL;
    if (!document->is_sound) return class->unit == document->unit ? "not tried while the file has errors" : NULL;
    if (document->finished_tasks == 0) wait_for_tasks(request);
    return title_at(request, class->span, false);
}

static void add_lens(const Request *request, json_t *lenses, Span span, const char *title) {
    if (title)
        json_array_append_new(lenses, json_pack("{so s{so ss}}", "range", range_json(request->document, span),
                                                "command", "title", json_text(title), "command", ""));
}

json_t *on_code_lens(Request *request) {
    Document *document = request->document;
    // A client that cannot be told to ask again gets its one answer when all is known.
    if (document->finished_tasks == 0 || !document->server->may_refresh_lenses) wait_for_tasks(request);
    json_t *lenses = json_array();
    vec_each(class, &document->unit->rewriters) {
        if ((*class)->unit != document->unit) continue;
        add_lens(request, lenses, (*class)->span,
                 document->is_sound ? title_at(request, (*class)->span, is_rule_pending(document, *class))
                                    : rule_summary(request, *class));
    }
    // The model's lens stays while the file has errors, so that the lines below it do not jump about.
    Span model = chosen_target(document) ? subject_span(document) : NO_SPAN;
    if (span_source(request->ctx, model) == document->source)
        add_lens(request, lenses, model,
                 document->is_sound ? title_at(request, model, has_tasks_left(document))
                                    : "not compiled while the file has errors");
    return lenses;
}
