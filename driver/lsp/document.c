// Keeps the open documents in step with the client, and runs the compiler's front end on each change.
#include <stdlib.h>

#include "driver/lsp/server.h"
#include "parser/format.h"
#include "sema/rewrite/check.h"

static const char *document_uri(json_t *params) {
    return json_string_value(json_object_get(json_object_get(params, "textDocument"), "uri"));
}

Document *find_document(Server *server, json_t *params) {
    const char *uri = document_uri(params);
    Document *document = uri ? server->documents : NULL;
    while (document && !str_equal(document->uri, uri)) document = document->next;
    return document;
}

static Bytes document_bytes(const Document *document) {
    return (Bytes){(const uint8_t *)document->text, document->size};
}

// An import sees what is in the editor, saved or not.
static bool read_open_document(void *server, const char *path, Bytes *text) {
    for (const Document *document = ((Server *)server)->documents; document; document = document->next) {
        if (!is_same_file(document->path, path)) continue;
        *text = document_bytes(document);
        return true;
    }
    return false;
}

static bool analyse_guarded(Context *ctx, void *data) {
    Document *document = data;
    document->source = source_add(ctx, document->path, document_bytes(document));
    if (!document->source) return false;
    options_init(ctx->arena, &document->options);
    session_start(&document->session, ctx, &document->options);
    Loader *loader = &document->session.loader;
    loader->references = &document->references;
    loader->read_source = read_open_document;
    loader->host = document->server;
    document->unit = load_source(loader, document->source);
    document->is_sound = unit_check_targets(&document->session, document->unit) && rules_check(loader, document->unit);
    if (document->is_sound && document->unit->module) note_cpu_operators(document);
    document->diagnostic_count = diagnostics_mark(ctx);
    publish_diagnostics(document);
    return true;
}

static void drop_analysis(Document *document) {
    if (document->ctx) context_destroy(document->ctx);
    memset(&document->ctx, 0, sizeof *document - offsetof(Document, ctx));
}

static const char *analyse(Document *document) {
    drop_analysis(document);
    document->ctx = context_create();
    if (document->ctx && context_guard(document->ctx, analyse_guarded, document)) return NULL;
    drop_analysis(document);
    return "the document is too large";
}

void analyse_all(Server *server) {
    for (Document *document = server->documents; document; document = document->next) analyse(document);
}

static bool has_read(const Document *document, const char *path) {
    for (int i = 0; document->ctx && i < document->ctx->sources.count; i++)
        if (is_same_file(document->ctx->sources.items[i]->path, path)) return true;
    return false;
}

static void analyse_importers(Server *server, const Document *changed) {
    for (Document *document = server->documents; document; document = document->next)
        if (document != changed && has_read(document, changed->path)) analyse(document);
}

static const char *take_new_text(Document *document, json_t *params) {
    document->version = json_integer_value(json_object_get(json_object_get(params, "textDocument"), "version"));
    const char *problem = analyse(document);
    analyse_importers(document->server, document);
    return problem;
}

static bool replace_text(Document *document, size_t start, size_t end, json_t *string) {
    size_t length = json_string_length(string), size = document->size - (end - start) + length;
    char *text = realloc(document->text, MAX(size, document->size) + 1);
    if (!text) return false;
    memmove(text + start + length, text + end, document->size - end);
    memcpy(text + start, json_string_value(string), length);
    text[size] = '\0';
    document->text = text;
    document->size = size;
    return true;
}

static void free_document(Document *document) {
    drop_analysis(document);
    free(document->uri);
    free(document->path);
    free(document->text);
    free(document);
}

static Document *add_document(Server *server, const char *uri) {
    Document *document = malloc(sizeof *document);
    if (!document) return NULL;
    *document = (Document){server->documents, server, strdup(uri), uri_path(uri), strdup("")};
    if (document->uri && document->path && document->text) return server->documents = document;
    free_document(document);
    return NULL;
}

const char *on_open(Server *server, json_t *params) {
    json_t *text = json_object_get(json_object_get(params, "textDocument"), "text");
    if (!document_uri(params) || !json_is_string(text)) return "`textDocument` needs a `uri` and a `text`";
    Document *document = find_document(server, params);
    if (!document) document = add_document(server, document_uri(params));
    return document && replace_text(document, 0, document->size, text) ? take_new_text(document, params)
                                                                       : "out of memory";
}

static bool apply_change(Document *document, json_t *change) {
    json_t *range = json_object_get(change, "range"), *text = json_object_get(change, "text");
    size_t start = 0, end = document->size;
    if (range && !json_is_null(range) &&
        (!read_position(json_object_get(range, "start"), document->text, document->size, &start) ||
         !read_position(json_object_get(range, "end"), document->text, document->size, &end)))
        return false;
    return json_is_string(text) && start <= end && replace_text(document, start, end, text);
}

const char *on_change(Server *server, json_t *params) {
    Document *document = find_document(server, params);
    json_t *changes = json_object_get(params, "contentChanges");
    if (!document || !json_is_array(changes)) return "it needs an open `textDocument` and `contentChanges`";
    size_t applied = 0;
    while (applied < json_array_size(changes) && apply_change(document, json_array_get(changes, applied))) applied++;
    const char *problem = take_new_text(document, params);
    return applied < json_array_size(changes) ? "a change is malformed" : problem;
}

const char *on_close(Server *server, json_t *params) {
    Document *document = find_document(server, params), **link = &server->documents;
    if (!document) return "the document is not open";
    while (*link != document) link = &(*link)->next;
    *link = document->next;
    rpc_notify(server->out, "textDocument/publishDiagnostics",
               json_pack("{ss s[]}", "uri", document->uri, "diagnostics"));
    analyse_importers(server, document);
    free_document(document);
    return NULL;
}

void close_all(Server *server) {
    while (server->documents) {
        Document *document = server->documents;
        server->documents = document->next;
        free_document(document);
    }
}

json_t *on_formatting(Request *request) {
    Source *source = request->document->source;
    Text formatted = {.arena = request->scratch};
    if (!format_source(request->ctx, source, &formatted)) return NULL;
    if (str_equal(text_string(&formatted), source->text)) return json_array();
    Span whole = {source->base, source->base + source->size};
    return json_pack("[o]", edit_json(request->document, whole, text_string(&formatted)));
}
