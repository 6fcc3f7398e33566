// The tasks that judge a document's rules: how often each matches in the model, and what `npus verify` says of it.
#include "driver/lsp/tasks.h"
#include "sema/rewrite/fixpoint.h"
#include "sema/rewrite/target.h"
#include "sema/rewrite/verify/verify.h"

static void remark_on_record(Findings *findings, const RuleRecord *record, const char *model_name) {
    Document *document = findings->document;
    Context *ctx = document->ctx;
    Span rule = record->rule->definition->span;
    const Miss *miss = &record->closest;
    if (record->firings)
        add_remark(findings, rule, "%d match%s in %s", record->firings, record->firings == 1 ? "" : "es", model_name);
    else if (!miss->progress) add_remark(findings, rule, "no match: nothing in the model resembles the pattern");
    else if (span_source(ctx, miss->span) != document->source) add_remark(findings, rule, "no match: %s", miss->reason);
    else add_remark(findings, rule, "no match: %s (line %d)", miss->reason, locate(ctx, miss->span.start).line);
}

// Runs the rules as `npus rewrite --no-verify --random-weights` would.
void count_matches(Findings *findings, Class *none) {
    (void)none;
    Document *document = findings->document;
    Context *ctx = document->ctx;
    NpusModel *model = subject_model(document);
    Module *module = model ? model_module(model) : NULL;
    // A pattern's `R.Constant` needs data, so weights that are only declared are made up, as they are for the cycles.
    for (int i = 0; module && i < module->functions.count; i++)
        if (module->functions.items[i]->body) make_up_weights(model, module->functions.items[i]);
    RewriteLog log = {0};
    RuleSet rules = {.loader = &document->session.loader, .log = &log, .skips_checks = true};
    if (module && rules_add(&rules, document->unit)) rewrite_module(&rules, PHASE_ANY, module);
    const Diagnostic *error = diagnostics_retract(ctx, document->diagnostic_count);
    if (!module) {
        warning_at(ctx, subject_span(document), "the rules cannot be tried on this model: %s", error->message);
        add_new_diagnostics(findings, false);
    } else if (error) {
        vec_each(class, &document->unit->rewriters)
            add_remark(findings, (*class)->span, "the rules stop with an error: %s", error->message);
    } else {
        const char *name = model->unit == document->unit ? "this file" : path_basename(model->path);
        vec_each(record, &log.records) remark_on_record(findings, *record, name);
    }
}

void verify_rule(Findings *findings, Class *rule) {
    Document *document = findings->document;
    Context *ctx = document->ctx;
    RuleSet set = {.loader = &document->session.loader};
    if (document->unit->targets.count) set.target = target_of(set.loader, document->unit);
    Text text = {.arena = ctx->arena};
    RuleOutcome outcome =
        rule_verify(&set, rule_new(ctx, rule), &(VerifyOptions){.cases = DEFAULT_VERIFY_CASES}, &text);
    // What was never drawn is too long for a lens.
    const char *verdict = text_string(&text);
    add_remark(findings, rule->span, "verify: %.*s", (int)strcspn(verdict, ";"), verdict);
    // That no case could be drawn is no mistake, so only the lens says it.
    if (outcome != RULE_NO_CASE) add_new_diagnostics(findings, false);
}
