// Plans a document's tasks, and keeps what they find.
#include "driver/lsp/tasks.h"

static void add_task(Document *document, void (*run)(Findings *, Class *), Class *rule) {
    vec_push(document->ctx->arena, &document->tasks, (Task){.run = run, .rule = rule});
}

// The document's own rules, starting with the last that begins before the newest edit.
static Classes rules_by_urgency(const Document *document) {
    Classes own = {0}, ordered = {0};
    int first = 0;
    vec_each(class, &document->unit->rewriters) {
        if ((*class)->unit != document->unit) continue;
        if ((*class)->decorator.span.start - document->source->base <= document->edited_offset) first = own.count;
        vec_push(document->ctx->arena, &own, *class);
    }
    for (int i = 0; i < own.count; i++) vec_push(document->ctx->arena, &ordered, own.items[(first + i) % own.count]);
    return ordered;
}

void plan_tasks(Document *document) {
    Classes rules = rules_by_urgency(document);
    bool has_model = subject_span(document).start, has_target = chosen_target(document);
    if (has_model && rules.count) add_task(document, count_matches, NULL);
    if (has_target && document->unit->module && !document->has_cpu_notes) add_task(document, find_cpu_operators, NULL);
    vec_each(rule, &rules) {
        add_task(document, verify_rule, *rule);
        if (has_target && !has_model) add_task(document, estimate_example, *rule);
    }
    if (has_target && has_model) add_task(document, estimate_model, NULL);
}

bool has_tasks_left(const Document *document) {
    return document->finished_tasks < document->tasks.count && !document->ctx->out_of_memory;
}

bool is_rule_pending(const Document *document, const Class *rule) {
    for (int i = document->finished_tasks; i < document->tasks.count; i++)
        if (!document->tasks.items[i].rule || document->tasks.items[i].rule == rule) return true;
    return false;
}

json_t *found_so_far(const Document *document, const char *list) {
    return json_object_get(document->found, list);
}

const char *remarks_at(const Document *document, Arena *arena, Span span) {
    Text text = {.arena = arena};
    size_t index;
    json_t *remark;
    json_array_foreach(found_so_far(document, "remarks"), index, remark) {
        if (json_integer_value(json_object_get(remark, "at")) != span.start) continue;
        text_printf(&text, "%s%s", text.length ? " | " : "", json_string_value(json_object_get(remark, "text")));
    }
    return text_string(&text);
}

static json_t *remark_json(Span span, const char *text) {
    return json_pack("{sI so}", "at", (json_int_t)span.start, "text", json_text(text));
}

static bool publish_guarded(Context *ctx, void *document) {
    (void)ctx;
    publish_diagnostics(document);
    return true;
}

void finish_task(Document *document, json_t *found) {
    const Task *task = &document->tasks.items[document->finished_tasks++];
    if (!document->found) document->found = json_pack("{s[] s[] s[]}", "diagnostics", "hints", "remarks");
    const char *name;
    json_t *items;
    json_object_foreach(found, name, items) json_array_extend(found_so_far(document, name), items);
    if (!found)
        json_array_append_new(found_so_far(document, "remarks"),
                              remark_json(task->rule ? task->rule->span : subject_span(document),
                                          "a check was cut short, perhaps for lack of memory"));

    const Server *server = document->server;
    if (json_array_size(json_object_get(found, "diagnostics"))) context_guard(document->ctx, publish_guarded, document);
    if (json_array_size(json_object_get(found, "hints")) && server->may_refresh_hints)
        rpc_request(server->out, "workspace/inlayHint/refresh", NULL);
    if (server->may_refresh_lenses) rpc_request(server->out, "workspace/codeLens/refresh", NULL);
    json_decref(found);
    answer_waiting_requests(document, true);
}

void add_remark(Findings *findings, Span span, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(findings->remarks,
                          remark_json(span, vformat(findings->document->ctx->arena, format, arguments)));
    va_end(arguments);
}

void add_new_diagnostics(Findings *findings, bool has_notes) {
    Document *document = findings->document;
    Context *ctx = document->ctx;
    for (int i = document->diagnostic_count; i < ctx->diagnostics.count; i++) {
        const Diagnostic *diagnostic = ctx->diagnostics.items[i];
        if (has_notes || diagnostic->severity != SEVERITY_NOTE)
            json_array_append_new(findings->diagnostics, published_diagnostic(document, ctx->arena, diagnostic));
    }
}
