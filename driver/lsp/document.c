// Keeps the open documents in step with the client, and runs the compiler's front end on each change.
#include <stdlib.h>

#include "driver/lsp/tasks.h"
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
    document->has_cpu_notes &= document->is_sound && document->unit->module && chosen_target(document);
    if (document->has_cpu_notes) note_cpu_operators(document);
    if (document->is_sound) plan_tasks(document);
    document->diagnostic_count = diagnostics_mark(ctx);
    publish_diagnostics(document);
    return true;
}

// The requests that wait point into the text as it is, so this comes before any change to that.
static void give_up_tasks(Document *document) {
    if (document->server->worker.document == document) stop_worker(document->server);
    answer_waiting_requests(document, false);
}

static void drop_analysis(Document *document) {
    give_up_tasks(document);
    json_decref(document->found);
    if (document->ctx) context_destroy(document->ctx);
    memset(&document->ctx, 0, sizeof *document - offsetof(Document, ctx));
}

// Unless the user `is_typing`, the very first diagnostics also say what stays on the CPU.
static const char *analyse(Document *document, bool is_typing) {
    drop_analysis(document);
    document->ctx = context_create();
    document->has_cpu_notes = !is_typing;
    if (document->ctx && context_guard(document->ctx, analyse_guarded, document)) return NULL;
    drop_analysis(document);
    return "the document is too large";
}

void analyse_all(Server *server) {
    for (Document *document = server->documents; document; document = document->next) analyse(document, false);
}

static bool is_open(const Server *server, const char *uri) {
    for (const Document *document = server->documents; document && uri; document = document->next)
        if (str_equal(document->uri, uri)) return true;
    return false;
}

// Saving an open file changes nothing, but for a document that reads its `# model:` from the disk.
const char *on_files_changed(Server *server, json_t *params) {
    bool are_all_open = true;
    size_t index;
    json_t *change;
    json_array_foreach(json_object_get(params, "changes"), index, change) {
        are_all_open &= is_open(server, json_string_value(json_object_get(change, "uri")));
    }
    for (Document *document = server->documents; document; document = document->next)
        if (!are_all_open || (document->ctx && find_directive(document->source, "model").start))
            analyse(document, true);
    return NULL;
}

static bool has_read(const Document *document, const char *path) {
    for (int i = 0; document->ctx && i < document->ctx->sources.count; i++)
        if (is_same_file(document->ctx->sources.items[i]->path, path)) return true;
    return false;
}

static void analyse_importers(Server *server, const Document *changed) {
    for (Document *document = server->documents; document; document = document->next)
        if (document != changed && has_read(document, changed->path)) analyse(document, true);
}

static void unlink_document(Document *document) {
    Document **link = &document->server->documents;
    while (*link != document) link = &(*link)->next;
    *link = document->next;
}

static const char *take_new_text(Document *document, json_t *params, bool is_typing) {
    unlink_document(document);
    document->next = document->server->documents;
    document->server->documents = document;
    document->version = json_integer_value(json_object_get(json_object_get(params, "textDocument"), "version"));
    const char *problem = analyse(document, is_typing);
    analyse_importers(document->server, document);
    return problem;
}

static bool replace_text(Document *document, size_t start, size_t end, const char *replacement, size_t length) {
    give_up_tasks(document);
    size_t size = document->size - (end - start) + length;
    char *text = realloc(document->text, MAX(size, document->size) + 1);
    if (!text) return false;
    memmove(text + start + length, text + end, document->size - end);
    memcpy(text + start, replacement, length);
    text[size] = '\0';
    document->text = text;
    document->size = size;
    document->edited_offset = start;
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
    *document = (Document){
        .next = server->documents, .server = server, .uri = strdup(uri), .path = uri_path(uri), .text = strdup("")};
    if (document->uri && document->path && document->text) return server->documents = document;
    free_document(document);
    return NULL;
}

const char *on_open(Server *server, json_t *params) {
    json_t *text = json_object_get(json_object_get(params, "textDocument"), "text");
    if (!document_uri(params) || !json_is_string(text)) return "`textDocument` needs a `uri` and a `text`";
    Document *document = find_document(server, params);
    if (!document) document = add_document(server, document_uri(params));
    bool has_text =
        document && replace_text(document, 0, document->size, json_string_value(text), json_string_length(text));
    return has_text ? take_new_text(document, params, false) : "out of memory";
}

// An edit may begin or end between the two UTF-16 code units of one character. That character then becomes a
// replacement character for each unit, so that later positions still agree with the client's.
static bool split_character_at(Document *document, json_t *position) {
    static const char halves[] = "\uFFFD\uFFFD";
    enum { PAIR_BYTES = 4 };
    size_t offset;
    if (!read_position(position, document->text, document->size, &offset)) return false;
    return !splits_character(position, document->text, offset) ||
           replace_text(document, offset, offset + PAIR_BYTES, halves, strlen(halves));
}

static bool apply_change(Document *document, json_t *change) {
    json_t *range = json_object_get(change, "range"), *text = json_object_get(change, "text");
    json_t *from = json_object_get(range, "start"), *to = json_object_get(range, "end");
    bool has_range = range && !json_is_null(range);
    if (!json_is_string(text) ||
        (has_range && !(split_character_at(document, from) && split_character_at(document, to))))
        return false;
    size_t start = 0, end = document->size;
    if (has_range) {
        read_position(from, document->text, document->size, &start);
        read_position(to, document->text, document->size, &end);
    }
    return start <= end && replace_text(document, start, end, json_string_value(text), json_string_length(text));
}

const char *on_change(Server *server, json_t *params) {
    Document *document = find_document(server, params);
    json_t *changes = json_object_get(params, "contentChanges");
    if (!document || !json_is_array(changes)) return "it needs an open `textDocument` and `contentChanges`";
    size_t applied = 0;
    while (applied < json_array_size(changes) && apply_change(document, json_array_get(changes, applied))) applied++;
    const char *problem = take_new_text(document, params, true);
    return applied < json_array_size(changes) ? "a change is malformed" : problem;
}

const char *on_close(Server *server, json_t *params) {
    Document *document = find_document(server, params);
    if (!document) return "the document is not open";
    give_up_tasks(document);
    unlink_document(document);
    rpc_notify(server->out, "textDocument/publishDiagnostics",
               json_pack("{ss s[]}", "uri", document->uri, "diagnostics"));
    analyse_importers(server, document);
    free_document(document);
    return NULL;
}

void close_all(Server *server) {
    while (server->documents) {
        Document *document = server->documents;
        give_up_tasks(document);
        unlink_document(document);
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
