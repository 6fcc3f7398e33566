// All the state of one compilation. There is no other, so contexts on different threads never meet.
#pragma once

#include <setjmp.h>

#include "support/diagnostic.h"
#include "support/map.h"
#include "support/name.h"

// Tells the host how far a long step has come.
typedef void ProgressHook(void *host, const char *step, int64_t done, int64_t total);

struct Context {
    Arena *arena; // for whatever lives as long as the context
    Diagnostics diagnostics;
    VEC(Source *) sources;
    VEC(Name) files_read; // for depfiles, and so that no output replaces an input
    NameTable names;
    Map caches; // what the layers above work out once, by the address of what it describes

    ProgressHook *progress;
    void *host;

    Arena *arenas;            // every arena that is alive
    struct Cleanup *cleanups; // newest first
    jmp_buf *recovery;        // of the innermost `context_guard`
    bool out_of_memory;       // once set, the context is fit only to be destroyed
};

// NULL if there is no memory for it.
Context *context_create(void);
void context_destroy(Context *ctx);

// Returns `work(ctx, data)`, or false if memory runs out on the way. Every entry to the library runs
// inside this, which is why no allocation needs a check.
bool context_guard(Context *ctx, bool (*work)(Context *ctx, void *data), void *data);
_Noreturn void context_out_of_memory(Context *ctx);

// Has `release(resource)` called when the context goes: for what a library or the system allocated.
void context_own(Context *ctx, void *resource, void (*release)(void *resource));

void report_progress(const Context *ctx, const char *step, int64_t done, int64_t total);
