// Finds the model that a document's rules are tried on, and the target that it is compiled for.
#include "driver/lsp/tasks.h"

Span find_directive(const Source *source, const char *name) {
    for (const char *c = source->text; *(c += strspn(c, " \t\r\n")) == '#'; c += strcspn(c, "\r\n")) {
        const char *word = c + 1 + strspn(c + 1, " \t");
        if (!str_starts_with(word, name) || word[strlen(name)] != ':') continue;
        const char *value = word + strlen(name) + 1;
        value += strspn(value, " \t");
        uint32_t start = source->base + (uint32_t)(value - source->text);
        return (Span){.start = start, .end = start + (uint32_t)strcspn(value, " \t\r\n")};
    }
    return NO_SPAN;
}

// A target file is found beside the document that names it, or in the workspace whose settings do.
const char *chosen_target(Document *document) {
    Context *ctx = document->ctx;
    const Server *server = document->server;
    Span comment = find_directive(document->source, "target");
    const char *target =
        comment.start ? span_text(ctx, comment) : json_string_value(json_object_get(server->settings, "target"));
    if (!target || !*target) return NULL;
    if (!str_ends_with(target, ".npus")) return intern(ctx, target);
    bool is_in_workspace = !comment.start && server->root;
    return path_beside(ctx->arena, is_in_workspace ? format(ctx->arena, "%s/", server->root) : document->path, target);
}

// A comment such as `# model: a small one` is prose, so only a word with an extension counts. That also keeps `-` from
// standing for the standard input, which carries the client's messages.
static Span find_model_comment(Document *document) {
    Span path = find_directive(document->source, "model");
    return path.start && path_has_extension(span_text(document->ctx, path), ".npus .tflite .onnx .tosa") ? path
                                                                                                         : NO_SPAN;
}

Span subject_span(Document *document) {
    Span comment = find_model_comment(document);
    const Module *module = document->unit->module;
    if (comment.start || !module || module->functions.count == 0) return comment;
    const Function *main = module_find(module, "main");
    vec_each(function, &module->functions)
        if (!main && (*function)->body && !(*function)->is_private) main = *function;
    return main ? main->span : NO_SPAN;
}

NpusModel *subject_model(Document *document) {
    Context *ctx = document->ctx;
    Span comment = find_model_comment(document);
    if (!comment.start) return model_of_unit(&document->session, document->path, document->unit);
    vec_push(ctx->arena, &document->options.rules, document->path);
    return model_load(&document->session, path_beside(ctx->arena, document->path, span_text(ctx, comment)));
}

json_t *on_subject(Request *request) {
    Document *document = request->document;
    Span comment = find_model_comment(document);
    const char *model =
        comment.start ? path_beside(request->scratch, document->path, span_text(request->ctx, comment)) : NULL;
    json_t *targets = json_array();
    Names names = builtin_targets(request->ctx);
    vec_each(name, &names) json_array_append_new(targets, json_text(*name));
    return json_pack("{so so so}", "model", json_text(model), "target", json_text(chosen_target(document)), "targets",
                     targets);
}
