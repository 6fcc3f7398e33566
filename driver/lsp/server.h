// What the files of the language server share.
#pragma once

#include "driver/lsp/transport.h"
#include "driver/model.h"

typedef struct Server Server;

// An open file. Each edit gives it a fresh context and drops the old one whole, which keeps the memory flat.
typedef struct Document {
    struct Document *next;
    Server *server;
    char *uri, *path;
    char *text; // as the client has it
    size_t size;
    json_int_t version;

    Context *ctx; // NULL if memory ran out
    Source *source;
    Options options;
    Session session;
    Unit *unit;
    bool is_sound; // whether `npus check` would pass
    References references;
    int diagnostic_count; // of the context's, those that the analysis reported

    // Worked out when first needed.
    Map values; // see `value_at`
    int mapped_references;
    Map indexes; // see `index_source`
    Map uris;    // by source
    RewriteLog *rule_log;
    Map verdicts;             // by the class of a rule: what `npus verify` would say of it
    const char *rule_problem; // why the rules could not run
} Document;

struct Server {
    FILE *in, *out;
    Document *documents;
    json_t *settings; // {"target": ...}
    char *root;       // the workspace's folder, or NULL
    bool is_initialised, is_shut_down;
    bool may_refresh_lenses;
    bool may_watch_files; // whether the client would watch files, and has not been asked yet
};

// A request about a document. A handler returns its result, which is null if it returns NULL.
typedef struct Request {
    Document *document;
    Context *ctx;   // the document's
    Arena *scratch; // goes with the request
    json_t *params;
    Span span;           // the position or range that it gives, if any
    const char *refusal; // set by a handler that fails
} Request;

static inline bool spans_touch(Span a, Span b) {
    return a.start <= b.end && b.start <= a.end;
}

static inline const char *source_at(const Source *source, uint32_t position) {
    return source->text + (position - source->base);
}

// ---- document.c: each notification returns what is wrong with its parameters, or NULL ----

const char *on_open(Server *server, json_t *params);
const char *on_change(Server *server, json_t *params);
const char *on_close(Server *server, json_t *params);
void analyse_all(Server *server);
void close_all(Server *server);
// The open document that `params` names, or NULL.
Document *find_document(Server *server, json_t *params);
json_t *on_formatting(Request *request);

// ---- position.c: the protocol counts UTF-16 code units ----

// The offset in `text` of a position, held within its line and the text. False if it is no position.
bool read_position(json_t *position, const char *text, size_t size, size_t *offset);
json_t *position_json(Document *document, uint32_t position);
json_t *range_json(Document *document, Span span);
// NULL for no place.
json_t *location_json(Document *document, Span span);
json_t *edit_json(Document *document, Span span, const char *text);
const char *source_uri(Document *document, const Source *source);
// A new string. For a URI of another scheme than `file`, a copy of it.
char *uri_path(const char *uri);
bool is_same_file(const char *a, const char *b);
bool is_stdlib_source(const Source *source);

// ---- The features ----

// diagnostics.c
void publish_diagnostics(Document *document);
json_t *on_code_action(Request *request);

// hover.c
json_t *on_hover(Request *request);
json_t *on_inlay_hint(Request *request);

// completion.c
json_t *on_completion(Request *request);
json_t *on_signature_help(Request *request);

// navigate.c and outline.c
json_t *on_definition(Request *request);
json_t *on_references(Request *request);
json_t *on_prepare_rename(Request *request);
json_t *on_rename(Request *request);
json_t *on_document_symbol(Request *request);

// verdicts.c
// Verifies rules until all have a verdict, or until a message is waiting.
void verify_while_idle(Server *server);

// insight.c
json_t *on_code_lens(Request *request);
// How a rule of the document fares on its model. NULL if `class` is no such rule.
const char *rule_summary(Request *request, const Class *class);
// Reports, as notes, the operators that would stay on the CPU of the target that is set.
void note_cpu_operators(Document *document);
