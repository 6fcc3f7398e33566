// The entries of the C API that work on files and leave no model.
#include "driver/api/host.h"
#include "driver/lsp/lsp.h"
#include "driver/reference.h"
#include "parser/format.h"
#include "sema/ir/diff.h"
#include "sema/rewrite/check.h"

// The files share a session, so a mistake in one that several import is reported once.
static bool check(ApiCall *call) {
    const char *const *paths = call->in;
    bool succeeded = true;
    for (int i = 0; i < call->number; i++) {
        const NpusModel *model = model_load(call->session, paths[i]);
        succeeded &= model && (!model->unit || rules_check(&call->session->loader, model->unit));
    }
    return succeeded;
}

bool npus_check(Npus *npus, const char *const *paths, int count) {
    return call_in_new_session(npus, check, &(ApiCall){.in = paths, .number = count});
}

static bool verify_rules(ApiCall *call) {
    return verify_rule_files(call->session, call->in, call->number, &call->text);
}

bool npus_verify_rules(Npus *npus, const char *const *paths, int count, const char **summary) {
    ApiCall call = {.in = paths, .number = count};
    bool succeeded = call_in_new_session(npus, verify_rules, &call);
    *summary = npus && !npus->ctx->out_of_memory ? text_string(&call.text) : "";
    return succeeded;
}

static const Module *load_graph(Session *session, const char *path) {
    NpusModel *model = model_load(session, path);
    return model ? model_module(model) : NULL;
}

static bool diff(ApiCall *call) {
    const Module *first = load_graph(call->session, call->name), *second = load_graph(call->session, call->other);
    return first && second && modules_equal(call->ctx, first, second);
}

bool npus_diff(Npus *npus, const char *first_path, const char *second_path) {
    return call_in_new_session(npus, diff, &(ApiCall){.name = first_path, .other = second_path});
}

static bool format_bytes(Context *ctx, const char *name, Bytes bytes, Text *out) {
    Source *source = source_add(ctx, name, bytes);
    return source && format_source(ctx, source, out);
}

static bool format_text(ApiCall *call) {
    Bytes bytes = {.data = (const uint8_t *)call->other, .size = strlen(call->other)};
    return format_bytes(call->ctx, call->name, bytes, &call->text);
}

const char *npus_format(Npus *npus, const char *name, const char *text) {
    ApiCall call = {.name = name, .other = text};
    return text && call_in_new_session(npus, format_text, &call) ? text_string(&call.text) : NULL;
}

// What came from standard input goes to standard output, changed or not.
static bool format_file(ApiCall *call) {
    Context *ctx = call->ctx;
    Bytes before;
    Text after = {.arena = ctx->arena};
    if (!file_read(ctx, ctx->arena, call->name, NO_SPAN, &before) || !format_bytes(ctx, call->name, before, &after))
        return false;
    bool is_formatted = after.length == before.size && memcmp(text_string(&after), before.data, before.size) == 0;
    if (call->session->options->check) {
        if (!is_formatted) error_in(ctx, call->name, "this file is not formatted");
        return is_formatted;
    }
    return (is_formatted && !str_equal(call->name, "-")) || file_replace(ctx, call->name, text_bytes(&after));
}

bool npus_format_file(Npus *npus, const char *path) {
    return call_in_new_session(npus, format_file, &(ApiCall){.name = path});
}

static bool write_reference(ApiCall *call) {
    reference_print(call->ctx, &call->text);
    return true;
}

const char *npus_reference(Npus *npus) {
    ApiCall call = {0};
    return call_in_new_session(npus, write_reference, &call) ? text_string(&call.text) : NULL;
}

bool npus_serve_editor(FILE *in, FILE *out) {
    return lsp_serve(in, out);
}
