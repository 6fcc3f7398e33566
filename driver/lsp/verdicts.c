// Verifies the rules of the open documents while the client has nothing to say. The search looks for a waiting message
// between any two cases, and starts that rule again later if there is one, so typing is never held up.
#include <poll.h>

#include "driver/lsp/server.h"
#include "sema/rewrite/target.h"
#include "sema/rewrite/verify/verify.h"

// This is a pause in typing, and not the gap between two keys.
enum { QUIET_MILLISECONDS = 400 };

static bool has_input(const Server *server, int milliseconds) {
    struct pollfd input = {.fd = fileno(server->in), .events = POLLIN};
    return input.fd < 0 || poll(&input, 1, milliseconds) != 0;
}

static bool is_interrupted(void *server) {
    return has_input(server, 0);
}

// The first of the document's own rules that has no verdict yet, or NULL.
static Class *next_rule(const Document *document) {
    if (!document->ctx || document->ctx->out_of_memory || !document->is_sound) return NULL;
    vec_each(class, &document->unit->rewriters)
        if ((*class)->unit == document->unit && !map_get(&document->verdicts, *class)) return *class;
    return NULL;
}

static bool verify_next_rule(Context *ctx, void *data) {
    Document *document = data;
    Class *class = next_rule(document);
    RuleSet set = {.loader = &document->session.loader};
    if (document->unit->targets.count) set.target = target_of(set.loader, document->unit);
    VerifyOptions options = {.cases = DEFAULT_VERIFY_CASES,
                             .keeps_cases_small = true,
                             .is_interrupted = is_interrupted,
                             .host = document->server};
    Text verdict = {.arena = ctx->arena};
    RuleOutcome outcome = rule_verify(&set, rule_new(ctx, class), &options, &verdict);
    if (outcome != RULE_INTERRUPTED) map_put(ctx->arena, &document->verdicts, class, text_string(&verdict));
    // Only a mistake is worth a diagnostic. That no case could be drawn is said by the lens.
    if (outcome != RULE_REFUTED) {
        diagnostics_retract(ctx, document->diagnostic_count);
        return outcome != RULE_INTERRUPTED;
    }
    document->diagnostic_count = diagnostics_mark(ctx);
    publish_diagnostics(document);
    return true;
}

void verify_while_idle(Server *server) {
    bool has_waited = false;
    for (Document *document = server->documents; document; document = document->next) {
        if (!next_rule(document)) continue;
        if (!has_waited && has_input(server, QUIET_MILLISECONDS)) return;
        has_waited = true;
        while (next_rule(document))
            if (!context_guard(document->ctx, verify_next_rule, document)) return;
        if (server->may_refresh_lenses) rpc_request(server->out, "workspace/codeLens/refresh", NULL);
    }
}
