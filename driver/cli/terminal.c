// Shows diagnostics, and the progress of long steps.
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "driver/cli/command.h"

#define CLEAR_LINE "\r\033[K"

// The program has one terminal, so it has one line of progress.
static struct {
    clock_t next_update;
    bool is_shown;
} progress;

static bool is_terminal(void) {
    return isatty(STDERR_FILENO) && !is_word(getenv("TERM"), "dumb");
}

bool wants_colour(void) {
    return is_terminal() && !getenv("NO_COLOR");
}

static void show_progress(void *host, const char *step, int64_t done, int64_t total) {
    (void)host;
    if (clock() < progress.next_update) return;
    progress.next_update = clock() + CLOCKS_PER_SEC / 10;
    progress.is_shown = true;
    fprintf(stderr, CLEAR_LINE "%s: %.0f%%", step, total > 0 ? 100 * (double)done / (double)total : 0);
}

void watch_progress(Npus *npus) {
    if (!is_terminal()) return;
    progress.next_update = clock() + CLOCKS_PER_SEC / 2; // A command that is over sooner shows none.
    npus_on_progress(npus, show_progress, NULL);
}

void show_diagnostics(Npus *npus) {
    enum { MOST_ERRORS = 100 };
    if (progress.is_shown) fputs(CLEAR_LINE, stderr);
    NpusDiagnosticStyle style = wants_colour() ? NPUS_DIAGNOSTIC_COLOUR : NPUS_DIAGNOSTIC_PLAIN;
    int errors = 0;
    NpusDiagnostic diagnostic;
    for (int i = 0; npus_diagnostic(npus, i, &diagnostic); i++) {
        errors += is_word(diagnostic.severity, "error");
        const char *text = errors <= MOST_ERRORS ? npus_diagnostic_text(npus, i, style) : NULL;
        if (text) fprintf(stderr, "%s%s", i > 0 ? "\n" : "", text);
    }
    if (errors > MOST_ERRORS) fprintf(stderr, "\n%d more errors are not shown\n", errors - MOST_ERRORS);
}

void print_diagnostics_as_json(Npus *npus, FILE *out) {
    fputs("[", out);
    const char *object;
    for (int i = 0; (object = npus_diagnostic_text(npus, i, NPUS_DIAGNOSTIC_JSON)); i++)
        fprintf(out, "%s%.*s", i > 0 ? ", " : "", (int)strlen(object) - 1, object); // Its last line break is left out.
    fputs("]\n", out);
}
