// What the files of the language server share.
#pragma once

#include <sys/types.h>

#include "driver/lsp/transport.h"
#include "driver/model.h"

typedef struct Server Server;

// An open file. Each edit gives it a fresh context and drops the old one whole, with every field from `ctx` on, which
// keeps the memory flat.
typedef struct Document {
    struct Document *next;
    Server *server;
    char *uri, *path;
    char *text; // as the client has it
    size_t size;
    json_int_t version;
    size_t edited_offset; // where in the text the newest edit began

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

    // See tasks.h.
    VEC(struct Task) tasks;
    int finished_tasks;
    bool has_cpu_notes; // whether the analysis has done that task itself
    json_t *found;      // the lists of `Findings`, by name; NULL until a task has finished
    json_t *waiting;    // the requests that want more than has been found, or NULL
} Document;

// The child process that runs a task.
typedef struct Worker {
    pid_t process;      // 0 once it has gone
    Document *document; // NULL once it has been stopped
    FILE *results;
} Worker;

struct Server {
    FILE *in, *out;
    Document *documents; // the one that was last edited first
    Worker worker;
    json_t *settings; // {"target": ...}
    char *root;       // the workspace's folder, or NULL
    bool is_initialised, is_shut_down;
    bool may_refresh_lenses, may_refresh_hints;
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
    bool may_wait, is_waiting;
} Request;

// Has the handler's result dropped, and the request put again once the next task has finished, if there is one.
void wait_for_tasks(Request *request);
// Puts the waiting requests again. Unless they `may_wait` once more, they are answered with what is known.
void answer_waiting_requests(Document *document, bool may_wait);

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
const char *on_files_changed(Server *server, json_t *params);
void analyse_all(Server *server);
void close_all(Server *server);
// The open document that `params` names, or NULL.
Document *find_document(Server *server, json_t *params);
json_t *on_formatting(Request *request);

// ---- position.c: the protocol counts UTF-16 code units ----

// The offset in `text` of a position, held within its line and the text. False if it is no position.
bool read_position(json_t *position, const char *text, size_t size, size_t *offset);
// Whether a position that was read as `offset` really lies between the two code units of the character there.
bool splits_character(json_t *position, const char *text, size_t offset);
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
json_t *published_diagnostic(Document *document, Arena *scratch, const Diagnostic *diagnostic);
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

// lenses.c
json_t *on_code_lens(Request *request);
// What has been found out about a rule. NULL if nothing has, or if `class` is no rule.
const char *rule_summary(Request *request, const Class *class);
