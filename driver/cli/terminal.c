// What goes to standard error: diagnostics, and the progress of long steps.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "driver/cli/command.h"

#define CLEAR_LINE "\r\033[K"

typedef struct Progress {
    clock_t next_update;
    bool is_shown;
} Progress;

static bool is_terminal(void) {
    const char *kind = getenv("TERM");
    return isatty(STDERR_FILENO) && !(kind && str_equal(kind, "dumb"));
}

static void show_progress(void *host, const char *step, int64_t done, int64_t total) {
    Progress *progress = host;
    if (clock() < progress->next_update) return;
    *progress = (Progress){clock() + CLOCKS_PER_SEC / 10, true};
    fprintf(stderr, CLEAR_LINE "%s: %.0f%%", step, 100 * (double)done / (double)MAX(total, 1));
}

void watch_progress(Context *ctx) {
    if (!is_terminal()) return;
    ctx->progress = show_progress;
    ctx->host = COPY_ARRAY(ctx->arena, Progress, &(Progress){clock() + CLOCKS_PER_SEC / 2}, 1);
}

void show_diagnostics(Context *ctx) {
    enum { MOST_ERRORS = 100 };
    if (ctx->host && ((Progress *)ctx->host)->is_shown) fputs(CLEAR_LINE, stderr);
    bool colour = is_terminal() && !getenv("NO_COLOR");
    int errors = 0;
    Text text = {.arena = ctx->arena};
    vec_each(diagnostic, &ctx->diagnostics) {
        errors += (*diagnostic)->severity == SEVERITY_ERROR;
        if (errors > MOST_ERRORS) continue;
        if (text.length) text_append(&text, "\n");
        diagnostic_render(ctx, *diagnostic, colour, &text);
    }
    if (errors > MOST_ERRORS) text_printf(&text, "\n%d more errors are not shown\n", errors - MOST_ERRORS);
    fputs(text_string(&text), stderr);
}
