// What stands behind an `Npus`, and the way in that every entry of the C API takes.
//
// An `Npus` holds the options, the diagnostics and the files that wait to be written. Each load starts a session with a
// context of its own, so that a model's memory can be given back. A session lasts while anything holds it: a model, a
// file that waits, or a call in progress.
#pragma once

#include "driver/model.h"

typedef struct HostedSession {
    Session session; // It comes first, so a model's session leads here.
    Npus *npus;
    int holders;
    int diagnostics_passed, files_passed; // So many of its diagnostics, and of the files it read, are known to `npus`.
    struct HostedSession *next;
} HostedSession;

// A diagnostic is rendered when it is first asked for, or else just before its session ends.
typedef struct HostedDiagnostic {
    Context *ctx; // It was reported here. This is NULL once that context has gone.
    const Diagnostic *diagnostic;
    NpusDiagnostic described;                    // This is zeroed until it has been rendered,
    const char *texts[NPUS_DIAGNOSTIC_JSON + 1]; // and so is each of these, by style.
} HostedDiagnostic;

struct Npus {
    Context *ctx; // If memory runs out in any session, it has run out here too.
    Options options;
    HostedSession *sessions;
    VEC(HostedDiagnostic) diagnostics;
    int own_diagnostics_passed; // So many of those in `ctx` are among them.

    bool holds_files;
    OutputFiles held_files;
    VEC(HostedSession *) held_sessions; // The content of those files lives in these.
};

// The arguments and the results of one call of the API.
typedef struct ApiCall {
    // The way in sets these.
    Npus *npus;
    Context *ctx; // This is the session's, if there is one.
    Session *session;
    NpusModel *model;

    // The entry sets those that its work needs.
    const char *name, *other;
    const void *in;
    void *out;
    size_t size;
    int number;

    // The work leaves these.
    NpusModel *made;   // This model is the caller's to free.
    Text text;         // This lives as long as the model, or without one as long as the `Npus`.
    OutputFiles files; // These are written, or held, if the work succeeds.
} ApiCall;

typedef bool ApiWork(ApiCall *call);

// Each runs `work` inside `context_guard`, and fails at once if it is given NULL.
bool call_on_host(Npus *npus, ApiWork *work, ApiCall *call);
bool call_in_new_session(Npus *npus, ApiWork *work, ApiCall *call);
bool call_on_model(NpusModel *model, ApiWork *work, ApiCall *call);
// Gives the text that the work leaves, or NULL if it fails.
const char *text_of_model(NpusModel *model, ApiWork *work, int number);

static inline Npus *host_of(const NpusModel *model) {
    return ((const HostedSession *)model->session)->npus;
}

// These are in diagnostics.c, and run inside the guard of the host's context.

// Adds the context's diagnostics from `*passed` on to the host's.
void pass_diagnostics(Npus *npus, Context *from, int *passed);
// Renders every diagnostic of a context that is about to go.
void detach_diagnostics(Npus *npus, Context *from);
