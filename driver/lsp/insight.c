// What the later stages of the compiler would do with a document: its rules, and its operators on a target.
#include "driver/lsp/server.h"
#include "sema/rewrite/fixpoint.h"

// Runs the document's rules as `npus rewrite` would. Hovers lose nothing by it: a replaced node keeps its type.
static void run_rules(Document *document) {
    Context *ctx = document->ctx;
    if (document->rule_log) return;
    document->rule_log = NEW(ctx->arena, RewriteLog);
    if (!document->unit->module) {
        document->rule_problem = "no model in this file to match";
        return;
    }
    if (!document->is_sound) {
        document->rule_problem = "not tried while the file has errors";
        return;
    }
    int mark = diagnostics_mark(ctx);
    // Running a firing on a large model would hold up typing. The rules are verified when there is a pause.
    RuleSet rules = {.loader = &document->session.loader, .log = document->rule_log, .skips_checks = true};
    if (rules_add(&rules, document->unit)) rewrite_module(&rules, PHASE_ANY, document->unit->module);
    const Diagnostic *error = diagnostics_retract(ctx, mark);
    if (error) document->rule_problem = format(ctx->arena, "the rules stop with an error: %s", error->message);
}

static const char *record_summary(Request *request, const RuleRecord *record) {
    const Miss *miss = &record->closest;
    if (record->firings)
        return format(request->scratch, "%d match%s in this file", record->firings, record->firings == 1 ? "" : "es");
    if (!miss->progress) return "no match: nothing in the model resembles the pattern";
    if (!miss->span.start) return format(request->scratch, "no match: %s", miss->reason);
    return format(request->scratch, "no match: %s (line %d)", miss->reason,
                  locate(request->ctx, miss->span.start).line);
}

const char *rule_summary(Request *request, const Class *class) {
    Document *document = request->document;
    if (class->decorator.kind != DECORATOR_REWRITER) return NULL;
    run_rules(document);
    if (document->rule_problem) return document->rule_problem;
    vec_each(record, &document->rule_log->records)
        if ((*record)->rule->definition == class) return record_summary(request, *record);
    return class->unit == document->unit ? "not tried: it has errors" : NULL;
}

json_t *on_code_lens(Request *request) {
    Document *document = request->document;
    json_t *lenses = json_array();
    vec_each(class, &document->unit->rewriters) {
        const char *summary = (*class)->unit == document->unit ? rule_summary(request, *class) : NULL;
        const char *verdict = map_get(&document->verdicts, *class);
        // What was never drawn is too long for a lens.
        if (summary && verdict)
            summary = format(request->scratch, "%s | verify: %.*s", summary, (int)strcspn(verdict, ";"), verdict);
        if (summary)
            json_array_append_new(lenses, json_pack("{so s{so ss}}", "range", range_json(document, (*class)->span),
                                                    "command", "title", json_text(summary), "command", ""));
    }
    return lenses;
}

// The word after a `# target:` among the comments that open the file, or no place.
static Span find_target_comment(const Source *source) {
    static const char label[] = "# target:";
    for (const char *c = source->text; *(c += strspn(c, " \t\r\n")) == '#'; c += strcspn(c, "\r\n")) {
        if (!str_starts_with(c, label)) continue;
        c += strlen(label);
        c += strspn(c, " \t");
        uint32_t start = source->base + (uint32_t)(c - source->text);
        return (Span){start, start + (uint32_t)strcspn(c, " \t\r\n")};
    }
    return NO_SPAN;
}

// A target file is found beside the document that names it, or in the workspace whose settings do.
static const char *chosen_target(Document *document, Span comment) {
    Context *ctx = document->ctx;
    const Server *server = document->server;
    const char *target =
        comment.start ? span_text(ctx, comment) : json_string_value(json_object_get(server->settings, "target"));
    if (!target || !*target) return NULL;
    if (!str_ends_with(target, ".npus")) return intern(ctx, target);
    bool is_in_workspace = !comment.start && server->root;
    return path_beside(ctx->arena, is_in_workspace ? format(ctx->arena, "%s/", server->root) : document->path, target);
}

void note_cpu_operators(Document *document) {
    Context *ctx = document->ctx;
    Span comment = find_target_comment(document->source);
    Options *options = &document->options;
    options->target = chosen_target(document, comment);
    options->random_weights = options->no_verify = true; // Nothing that is slow may happen between two keystrokes.
    if (!options->target) return;

    int mark = diagnostics_mark(ctx);
    CpuOperators operators = {0};
    model_cpu_operators(model_of_unit(&document->session, document->path, document->unit), &operators);
    // The file is sound, so what keeps it from compiling is no error of its own.
    Diagnostic *obstacle = diagnostics_retract(ctx, mark);
    if (obstacle) {
        obstacle->severity = SEVERITY_WARNING;
        obstacle->message = format(ctx->arena, "for %s: %s", path_basename(options->target), obstacle->message);
        if (!obstacle->span.start) obstacle->span = comment;
        vec_push(ctx->arena, &ctx->diagnostics, obstacle);
    }
    vec_each(op, &operators)
        note_at(ctx, op->node->span, "%s stays on the CPU: %s", node_text(ctx, op->node), op->reason);
}
