// The life of the server, and the tables that take each message to its handler.
#include "driver/lsp/server.h"

#include <stdlib.h>

#include "driver/lsp/lsp.h"
#include "driver/lsp/tasks.h"

// Where in the document a request points.
typedef enum Aim { AT_WHOLE, AT_POSITION, AT_RANGE } Aim;

typedef struct Method {
    const char *name;
    Aim aim;
    json_t *(*handle)(Request *request);
} Method;

static const Method REQUESTS[] = {
    {"npus/subject", AT_WHOLE, on_subject},
    {"textDocument/codeAction", AT_RANGE, on_code_action},
    {"textDocument/codeLens", AT_WHOLE, on_code_lens},
    {"textDocument/completion", AT_POSITION, on_completion},
    {"textDocument/definition", AT_POSITION, on_definition},
    {"textDocument/documentSymbol", AT_WHOLE, on_document_symbol},
    {"textDocument/formatting", AT_WHOLE, on_formatting},
    {"textDocument/hover", AT_POSITION, on_hover},
    {"textDocument/inlayHint", AT_RANGE, on_inlay_hint},
    {"textDocument/prepareRename", AT_POSITION, on_prepare_rename},
    {"textDocument/references", AT_POSITION, on_references},
    {"textDocument/rename", AT_POSITION, on_rename},
    {"textDocument/signatureHelp", AT_POSITION, on_signature_help},
};

static const char CAPABILITIES[] = "{\"textDocumentSync\": {\"openClose\": true, \"change\": 2},"
                                   " \"codeActionProvider\": {\"codeActionKinds\": [\"quickfix\"]},"
                                   " \"codeLensProvider\": {},"
                                   " \"completionProvider\": {\"triggerCharacters\": [\".\", \"\\\"\"]},"
                                   " \"definitionProvider\": true,"
                                   " \"documentFormattingProvider\": true,"
                                   " \"documentSymbolProvider\": true,"
                                   " \"hoverProvider\": true,"
                                   " \"inlayHintProvider\": true,"
                                   " \"referencesProvider\": true,"
                                   " \"renameProvider\": {\"prepareProvider\": true},"
                                   " \"signatureHelpProvider\": {\"triggerCharacters\": [\"(\", \",\"]}}";

static void set_settings(Server *server, json_t *settings) {
    json_t *section = json_object_get(settings, "npus");
    if (!json_is_object(settings)) return;
    json_decref(server->settings);
    server->settings = json_incref(section ? section : settings);
}

static bool client_has(json_t *params, const char *group, const char *feature, const char *capability) {
    json_t *value = NULL;
    json_unpack(params, "{s{s{s{so}}}}", "capabilities", group, feature, capability, &value);
    return value && !json_is_false(value) && !json_is_null(value);
}

// Two providers may have options only for a client that asks for them.
static json_t *capabilities_for(json_t *params) {
    json_t *capabilities = json_loads(CAPABILITIES, 0, NULL);
    if (!client_has(params, "textDocument", "codeAction", "codeActionLiteralSupport"))
        json_object_set_new(capabilities, "codeActionProvider", json_true());
    if (!client_has(params, "textDocument", "rename", "prepareSupport"))
        json_object_set_new(capabilities, "renameProvider", json_true());
    return capabilities;
}

static json_t *initialise(Server *server, json_t *params) {
    json_t *folder = json_array_get(json_object_get(params, "workspaceFolders"), 0);
    const char *root = json_string_value(folder ? json_object_get(folder, "uri") : json_object_get(params, "rootUri"));
    server->root = root ? uri_path(root) : NULL;
    server->is_initialised = true;
    server->may_watch_files = client_has(params, "workspace", "didChangeWatchedFiles", "dynamicRegistration");
    server->may_refresh_lenses = client_has(params, "workspace", "codeLens", "refreshSupport");
    server->may_refresh_hints = client_has(params, "workspace", "inlayHint", "refreshSupport");
    set_settings(server, json_object_get(params, "initializationOptions"));
    return json_pack("{so s{ss ss}}", "capabilities", capabilities_for(params), "serverInfo", "name", "npus", "version",
                     NPUS_VERSION);
}

// A client tells of changes to imports, weights and models only once it has been asked to.
static const char *on_initialised(Server *server, json_t *params) {
    (void)params;
    if (!server->may_watch_files) return NULL;
    server->may_watch_files = false;
    rpc_request(server->out, "client/registerCapability",
                json_pack("{s[{ss ss s{s[{ss}]}}]}", "registrations", "id", "files", "method",
                          "workspace/didChangeWatchedFiles", "registerOptions", "watchers", "globPattern",
                          "**/*.{npus,safetensors,npy,tflite,onnx,tosa}"));
    return NULL;
}

static const char *on_configuration(Server *server, json_t *params) {
    set_settings(server, json_object_get(params, "settings"));
    analyse_all(server);
    return NULL;
}

static void take_notification(Server *server, const char *method, json_t *params) {
    static const struct {
        const char *name;
        const char *(*handle)(Server *server, json_t *params);
    } notifications[] = {
        {"initialized", on_initialised},
        {"textDocument/didChange", on_change},
        {"textDocument/didClose", on_close},
        {"textDocument/didOpen", on_open},
        {"workspace/didChangeConfiguration", on_configuration},
        {"workspace/didChangeWatchedFiles", on_files_changed},
    };
    enum { MESSAGE_ERROR = 1 };
    for (size_t i = 0; i < COUNT_OF(notifications); i++) {
        const char *problem = str_equal(notifications[i].name, method) ? notifications[i].handle(server, params) : NULL;
        if (problem)
            rpc_notify(server->out, "window/logMessage",
                       json_pack("{si ss++}", "type", MESSAGE_ERROR, "message", method, ": ", problem));
    }
}

static bool read_place(const Document *document, json_t *position, uint32_t *place) {
    size_t offset, mark = document->size - document->source->size; // a source has no byte-order mark
    if (!read_position(position, document->text, document->size, &offset)) return false;
    *place = document->source->base + (uint32_t)(offset > mark ? offset - mark : 0);
    return true;
}

static bool read_aim(Request *request, Aim aim) {
    json_t *position = json_object_get(request->params, "position"), *range = json_object_get(request->params, "range");
    json_t *start = aim == AT_RANGE ? json_object_get(range, "start") : position;
    json_t *end = aim == AT_RANGE ? json_object_get(range, "end") : position;
    return aim == AT_WHOLE || (read_place(request->document, start, &request->span.start) &&
                               read_place(request->document, end, &request->span.end));
}

typedef struct Answer {
    Request request;
    const Method *method;
    json_t *id;
} Answer;

void wait_for_tasks(Request *request) {
    request->is_waiting = request->may_wait && has_tasks_left(request->document);
}

static bool answer_guarded(Context *ctx, void *data) {
    Answer *answer = data;
    Request *request = &answer->request;
    FILE *out = request->document->server->out;
    request->scratch = arena_create(ctx);
    json_t *result = answer->method->handle(request);
    if (request->is_waiting) json_decref(result);
    else if (request->refusal) rpc_reply_error(out, answer->id, RPC_REQUEST_FAILED, request->refusal);
    else rpc_reply(out, answer->id, result);
    diagnostics_retract(ctx, request->document->diagnostic_count);
    arena_destroy(request->scratch);
    return true;
}

static void answer_about_document(Server *server, const Method *method, json_t *id, json_t *params, bool may_wait) {
    Document *document = find_document(server, params);
    Context *ctx = document ? document->ctx : NULL;
    Answer answer = {.request = {.document = document, .ctx = ctx, .params = params, .may_wait = may_wait},
                     .method = method,
                     .id = id};
    if (!document) {
        rpc_reply_error(server->out, id, RPC_INVALID_PARAMS, "`textDocument.uri` names no open document");
    } else if (ctx && !read_aim(&answer.request, method->aim)) {
        rpc_reply_error(server->out, id, RPC_INVALID_PARAMS, "the position or range is missing or malformed");
    } else if (!ctx || ctx->out_of_memory || !context_guard(ctx, answer_guarded, &answer)) {
        rpc_reply_error(server->out, id, RPC_INTERNAL_ERROR, "the document is too large");
    } else if (answer.request.is_waiting) {
        if (!document->waiting) document->waiting = json_array();
        json_array_append_new(document->waiting, json_pack("[iOO]", (int)(method - REQUESTS), id, params));
    }
}

void answer_waiting_requests(Document *document, bool may_wait) {
    json_t *requests = document->waiting, *request, *id, *params;
    document->waiting = NULL;
    size_t index;
    int method;
    json_array_foreach(requests, index, request) {
        if (json_unpack(request, "[ioo]", &method, &id, &params) == 0)
            answer_about_document(document->server, &REQUESTS[method], id, params, may_wait);
    }
    json_decref(requests);
}

static void take_request(Server *server, const char *name, json_t *id, json_t *params) {
    const Method *method = NULL;
    for (size_t i = 0; i < COUNT_OF(REQUESTS); i++)
        if (str_equal(REQUESTS[i].name, name)) method = &REQUESTS[i];
    if (server->is_shut_down) {
        rpc_reply_error(server->out, id, RPC_INVALID_REQUEST, "the server is shut down");
    } else if (!server->is_initialised) {
        if (str_equal(name, "initialize")) rpc_reply(server->out, id, initialise(server, params));
        else rpc_reply_error(server->out, id, RPC_NOT_INITIALISED, "the first request must be `initialize`");
    } else if (str_equal(name, "initialize")) {
        rpc_reply_error(server->out, id, RPC_INVALID_REQUEST, "the server is initialised already");
    } else if (str_equal(name, "shutdown")) {
        server->is_shut_down = true;
        close_all(server);
        rpc_reply(server->out, id, NULL);
    } else if (method) {
        answer_about_document(server, method, id, params, true);
    } else {
        rpc_reply_error(server->out, id, RPC_METHOD_NOT_FOUND, "the server has no such method");
    }
}

// Returns false for `exit`.
static bool take_message(Server *server, json_t *message) {
    const char *method = json_string_value(json_object_get(message, "method"));
    json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    bool has_good_id = json_is_number(id) || json_is_string(id);
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error"))) return true;
    if (!method || (id && !has_good_id))
        rpc_reply_error(server->out, has_good_id ? id : NULL, RPC_INVALID_REQUEST,
                        "a message is an object with a `method`, and its `id` is a number or a string");
    else if (id) take_request(server, method, id, params);
    else if (str_equal(method, "exit")) return false;
    else if (server->is_initialised && !server->is_shut_down) take_notification(server, method, params);
    return true;
}

bool lsp_serve(FILE *in, FILE *out) {
    Server server = {.in = in, .out = out};
    setvbuf(in, NULL, _IONBF, 0); // A message that waited in a buffer could not be seen by polling.
    for (bool goes_on = true; goes_on && !ferror(out);) {
        json_t *message = rpc_receive(in, out);
        goes_on = message && take_message(&server, message);
        json_decref(message);
        if (goes_on) work_until_message(&server);
    }
    close_all(&server);
    end_worker(&server);
    json_decref(server.settings);
    free(server.root);
    return server.is_shut_down;
}
