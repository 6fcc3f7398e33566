#include "support/context.h"

#include <fenv.h>
#include <locale.h>
#include <stdlib.h>

typedef struct Cleanup {
    struct Cleanup *older;
    void *resource;
    void (*release)(void *resource);
} Cleanup;

static bool create_main_arena(Context *ctx, void *unused) {
    (void)unused;
    ctx->arena = arena_create(ctx);
    return true;
}

Context *context_create(void) {
    Context *ctx = calloc(1, sizeof *ctx);
    if (!ctx || context_guard(ctx, create_main_arena, NULL)) return ctx;
    free(ctx);
    return NULL;
}

void context_destroy(Context *ctx) {
    if (!ctx) return;
    while (ctx->cleanups) {
        Cleanup *cleanup = ctx->cleanups;
        ctx->cleanups = cleanup->older;
        cleanup->release(cleanup->resource);
        free(cleanup);
    }
    while (ctx->arenas) arena_destroy(ctx->arenas);
    free(ctx);
}

// Nothing of the host's may change a result: neither a locale with a decimal comma, which would change how numbers are
// read and printed, nor a mode of rounding or of flushing small floats. Both belong to the thread, and are put back.
bool context_guard(Context *ctx, bool (*work)(Context *ctx, void *data), void *data) {
    locale_t plain = ctx->out_of_memory ? NULL : newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain) {
        ctx->out_of_memory = true;
        return false;
    }
    locale_t host_locale = uselocale(plain);
    fenv_t host_floats;
    fegetenv(&host_floats);
    fesetenv(FE_DFL_ENV);

    jmp_buf recovery, *outer = ctx->recovery;
    volatile bool succeeded = false;
    ctx->recovery = &recovery;
    if (setjmp(recovery) == 0) succeeded = work(ctx, data);
    ctx->recovery = outer;

    fesetenv(&host_floats);
    uselocale(host_locale);
    freelocale(plain);
    return succeeded;
}

void context_out_of_memory(Context *ctx) {
    ctx->out_of_memory = true;
    longjmp(*ctx->recovery, 1);
}

void context_own(Context *ctx, void *resource, void (*release)(void *resource)) {
    Cleanup *cleanup = malloc(sizeof *cleanup);
    if (!cleanup) {
        release(resource);
        context_out_of_memory(ctx);
    }
    *cleanup = (Cleanup){ctx->cleanups, resource, release};
    ctx->cleanups = cleanup;
}

void report_progress(const Context *ctx, const char *step, int64_t done, int64_t total) {
    if (ctx->progress) ctx->progress(ctx->host, step, done, total);
}
