// The life of an `Npus` and of its sessions, its options, and the files that it writes.
#include "driver/api/host.h"

// Guards

typedef struct GuardedCall {
    ApiWork *work;
    ApiCall *call;
} GuardedCall;

static bool run_guarded(Context *ctx, void *data) {
    const GuardedCall *guarded = data;
    (void)ctx;
    return guarded->work(guarded->call);
}

static bool guard(Context *ctx, ApiWork *work, ApiCall *call) {
    return context_guard(ctx, run_guarded, &(GuardedCall){.work = work, .call = call});
}

static bool pass_own_diagnostics(ApiCall *call) {
    pass_diagnostics(call->npus, call->npus->ctx, &call->npus->own_diagnostics_passed);
    return true;
}

// Sessions

static bool detach_session(ApiCall *call) {
    detach_diagnostics(call->npus, call->ctx);
    return true;
}

static void release_session(HostedSession *hosted) {
    ASSERT(hosted->holders > 0);
    if (--hosted->holders > 0) return;
    Npus *npus = hosted->npus;
    guard(npus->ctx, detach_session, &(ApiCall){.npus = npus, .ctx = hosted->session.ctx});
    HostedSession **link = &npus->sessions;
    while (*link != hosted) link = &(*link)->next;
    *link = hosted->next;
    context_destroy(hosted->session.ctx);
}

static bool start_session(ApiCall *call) {
    HostedSession *hosted = NEW(call->ctx->arena, HostedSession);
    session_start(&hosted->session, call->ctx, &call->npus->options);
    hosted->npus = call->npus;
    hosted->next = call->npus->sessions;
    call->npus->sessions = hosted;
    call->session = &hosted->session;
    return true;
}

// Takes over what a call has left in its session: diagnostics, the names of the files that it read, and text that must
// outlive it.
static bool collect_from_session(ApiCall *call) {
    HostedSession *hosted = (HostedSession *)call->session;
    Context *host = call->npus->ctx;
    pass_diagnostics(call->npus, call->ctx, &hosted->diagnostics_passed);
    for (; hosted->files_passed < call->ctx->files_read.count; hosted->files_passed++) {
        Name path = intern(host, call->ctx->files_read.items[hosted->files_passed]);
        bool is_known = false;
        vec_each(known, &host->files_read) is_known |= *known == path;
        if (!is_known) vec_push(host->arena, &host->files_read, path);
    }
    if (!call->model) {
        Bytes text = text_bytes(&call->text);
        call->text = (Text){.arena = host->arena};
        if (text.size) text_append_bytes(&call->text, text.data, text.size);
    }
    return true;
}

// Files

static bool deliver_files(ApiCall *call) {
    Npus *npus = call->npus;
    if (!npus->holds_files) return files_write(npus->ctx, call->files.items, call->files.count);
    vec_each(file, &call->files) {
        file->path = intern(npus->ctx, file->path);
        vec_push(npus->ctx->arena, &npus->held_files, *file);
    }
    HostedSession *hosted = (HostedSession *)call->session;
    if (hosted) {
        vec_push(npus->ctx->arena, &npus->held_sessions, hosted);
        hosted->holders++;
    }
    return true;
}

static bool finish_call(ApiCall *call, bool succeeded) {
    Context *host = call->npus->ctx;
    if (succeeded && call->files.count) succeeded = guard(host, deliver_files, call);
    return guard(host, pass_own_diagnostics, call) && succeeded;
}

// The ways in

bool call_on_host(Npus *npus, ApiWork *work, ApiCall *call) {
    if (!npus) return false;
    call->npus = npus;
    call->ctx = npus->ctx;
    call->text.arena = npus->ctx->arena;
    return finish_call(call, guard(npus->ctx, work, call));
}

static bool call_in_session(HostedSession *hosted, ApiWork *work, ApiCall *call) {
    Context *host = hosted->npus->ctx;
    call->npus = hosted->npus;
    call->session = &hosted->session;
    call->ctx = hosted->session.ctx;
    call->text.arena = call->ctx->arena;
    call->ctx->progress = host->progress;
    call->ctx->host = host->host;

    hosted->holders++;
    bool succeeded = !host->out_of_memory && guard(call->ctx, work, call);
    host->out_of_memory |= call->ctx->out_of_memory;
    succeeded = finish_call(call, guard(host, collect_from_session, call) && succeeded);
    if (!succeeded) call->made = NULL;
    if (call->made) hosted->holders++;
    release_session(hosted);
    return succeeded;
}

bool call_in_new_session(Npus *npus, ApiWork *work, ApiCall *call) {
    if (!npus || npus->ctx->out_of_memory) return false;
    call->npus = npus;
    call->ctx = context_create();
    if (call->ctx && guard(call->ctx, start_session, call))
        return call_in_session((HostedSession *)call->session, work, call);
    context_destroy(call->ctx);
    npus->ctx->out_of_memory = true;
    return false;
}

bool call_on_model(NpusModel *model, ApiWork *work, ApiCall *call) {
    if (!model) return false;
    ASSERT(!model->is_freed);
    call->model = model;
    return call_in_session((HostedSession *)model->session, work, call);
}

const char *text_of_model(NpusModel *model, ApiWork *work, int number) {
    ApiCall call = {.number = number};
    return call_on_model(model, work, &call) ? text_string(&call.text) : NULL;
}

// Entries

const char *npus_version(void) {
    return NPUS_VERSION;
}

static bool create(ApiCall *call) {
    Npus *npus = NEW(call->ctx->arena, Npus);
    npus->ctx = call->ctx;
    options_init(call->ctx->arena, &npus->options);
    call->npus = npus;
    return true;
}

Npus *npus_create(void) {
    ApiCall call = {.ctx = context_create()};
    if (call.ctx && !guard(call.ctx, create, &call)) context_destroy(call.ctx);
    return call.npus;
}

void npus_destroy(Npus *npus) {
    if (!npus) return;
    for (HostedSession *hosted = npus->sessions, *next; hosted; hosted = next) {
        next = hosted->next;
        context_destroy(hosted->session.ctx);
    }
    context_destroy(npus->ctx);
}

void npus_free(NpusModel *model) {
    if (!model) return;
    ASSERT(!model->is_freed);
    model->is_freed = true;
    release_session((HostedSession *)model->session);
}

void npus_on_progress(Npus *npus, NpusProgressHook *hook, void *host) {
    if (!npus) return;
    npus->ctx->progress = hook;
    npus->ctx->host = host;
}

static bool set_option(ApiCall *call) {
    return options_set(call->ctx, &call->npus->options, call->name, call->other);
}

bool npus_set(Npus *npus, const char *option, const char *value) {
    return call_on_host(npus, set_option, &(ApiCall){.name = option, .other = value});
}

bool npus_option(Npus *npus, int index, NpusOption *option) {
    const Option *row = npus ? options_slot(&npus->options, index).option : NULL;
    if (!row) return false;
    *option = (NpusOption){
        .name = row->name, .letter = row->letter, .value = row->value, .commands = row->commands, .help = row->help};
    return true;
}

static bool save_text(ApiCall *call) {
    text_append(&call->text, call->other);
    vec_push(call->ctx->arena, &call->files, (OutputFile){.path = call->name, .content = text_bytes(&call->text)});
    return true;
}

bool npus_save_text(Npus *npus, const char *path, const char *text) {
    return text && call_on_host(npus, save_text, &(ApiCall){.name = path, .other = text});
}

void npus_hold_files(Npus *npus) {
    if (npus) npus->holds_files = true;
}

static bool take_held_files(ApiCall *call) {
    Npus *npus = call->npus;
    call->files = npus->held_files;
    npus->held_files = (OutputFiles){0};
    npus->holds_files = false;
    if (call->name && call->files.count) add_depfile(call->ctx, call->name, &call->files);
    return true;
}

bool npus_write_held_files(Npus *npus, const char *depfile) {
    bool succeeded = call_on_host(npus, take_held_files, &(ApiCall){.name = depfile});
    while (npus && npus->held_sessions.count) release_session(vec_pop(&npus->held_sessions));
    return succeeded;
}
