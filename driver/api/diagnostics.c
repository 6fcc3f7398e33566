// The diagnostics of all of a host's sessions as one list, in the form that the C API gives them.
#include "driver/api/host.h"
#include "support/json.h"

void pass_diagnostics(Npus *npus, Context *from, int *passed) {
    for (; *passed < from->diagnostics.count; ++*passed)
        vec_push(npus->ctx->arena, &npus->diagnostics,
                 (HostedDiagnostic){.ctx = from, .diagnostic = from->diagnostics.items[*passed]});
}

typedef struct Rendering {
    const Diagnostic *diagnostic;
    NpusDiagnosticStyle style;
    const char *text;
    Location place;
} Rendering;

static bool render_at_home(Context *ctx, void *data) {
    Rendering *rendering = data;
    const Diagnostic *diagnostic = rendering->diagnostic;
    if (diagnostic->span.start) rendering->place = locate(ctx, diagnostic->span.start);
    if (rendering->style == NPUS_DIAGNOSTIC_JSON) {
        rendering->text = json_finish(ctx, diagnostic_json(ctx, diagnostic));
        return true;
    }
    Text text = {.arena = ctx->arena};
    diagnostic_render(ctx, diagnostic, rendering->style == NPUS_DIAGNOSTIC_COLOUR, &text);
    rendering->text = text_string(&text);
    return true;
}

// Only the context that a diagnostic was reported in has its source text. The result is copied to the host's.
static void render(Context *host, HostedDiagnostic *hosted, NpusDiagnosticStyle style) {
    if (hosted->texts[style]) return;
    const Diagnostic *diagnostic = hosted->diagnostic;
    Rendering rendering = {.diagnostic = diagnostic, .style = style};
    if (!context_guard(hosted->ctx, render_at_home, &rendering)) context_out_of_memory(host);
    hosted->texts[style] = format(host->arena, "%s", rendering.text);
    if (style != NPUS_DIAGNOSTIC_PLAIN) return;
    const char *file = rendering.place.source ? rendering.place.source->path : diagnostic->path;
    hosted->described = (NpusDiagnostic){.severity = severity_name(diagnostic->severity),
                                         .message = format(host->arena, "%s", diagnostic->message),
                                         .file = file ? intern(host, file) : NULL,
                                         .line = rendering.place.line,
                                         .column = rendering.place.column,
                                         .text = hosted->texts[style]};
}

void detach_diagnostics(Npus *npus, Context *from) {
    vec_each(hosted, &npus->diagnostics) {
        if (hosted->ctx != from) continue;
        for (size_t style = 0; style < COUNT_OF(hosted->texts); style++)
            render(npus->ctx, hosted, (NpusDiagnosticStyle)style);
        hosted->ctx = NULL;
        hosted->diagnostic = NULL;
    }
}

static bool render_one(ApiCall *call) {
    if (call->number < 0 || call->number >= call->npus->diagnostics.count) return false;
    render(call->ctx, &call->npus->diagnostics.items[call->number], *(const NpusDiagnosticStyle *)call->in);
    return true;
}

static bool is_out_of_memory(const Npus *npus) {
    return !npus || npus->ctx->out_of_memory;
}

const char *npus_diagnostic_text(Npus *npus, int index, NpusDiagnosticStyle style) {
    if (style > NPUS_DIAGNOSTIC_JSON) return NULL;
    if (call_on_host(npus, render_one, &(ApiCall){.number = index, .in = &style}))
        return npus->diagnostics.items[index].texts[style];
    if (index != 0 || !is_out_of_memory(npus)) return NULL;
    return style == NPUS_DIAGNOSTIC_JSON ? "{\"severity\": \"error\", \"message\": \"out of memory\"}\n"
                                         : "error: out of memory\n";
}

bool npus_diagnostic(Npus *npus, int index, NpusDiagnostic *diagnostic) {
    const char *text = npus_diagnostic_text(npus, index, NPUS_DIAGNOSTIC_PLAIN);
    if (!text) return false;
    if (is_out_of_memory(npus))
        *diagnostic = (NpusDiagnostic){.severity = "error", .message = "out of memory", .text = text};
    else *diagnostic = npus->diagnostics.items[index].described;
    return true;
}

const char *npus_nearest_word(const char *word, const char *const *candidates, int count) {
    NearName near = {.word = word};
    for (int i = 0; i < count; i++) near_name_consider(&near, candidates[i]);
    return near.best;
}
