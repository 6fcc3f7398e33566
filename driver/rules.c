// Gathers the rules that the options name, and applies or tests them.
#include "driver/pipeline.h"
#include "sema/rewrite/check.h"
#include "sema/rewrite/fixpoint.h"
#include "sema/rewrite/verify/verify.h"

static bool disable_and_check(const Options *options, RuleSet *rules) {
    vec_each(name, &options->disabled_rules)
        if (!rules_disable(rules, *name)) return false;
    return rules_check_before_running(rules);
}

// The user's rules come first, so they beat those of the target.
bool gather_rules(NpusModel *model, const Unit *target_unit, RuleSet *rules) {
    Session *session = model->session;
    rules->skips_checks = session->options->no_verify;
    if (rules->log) {
        rules->log->shows_standard = session->options->explain_all;
        rules->log->is_explained = session->options->explain || session->options->explain_all;
    }
    if (model->unit && !rules_add(rules, model->unit)) return false;
    vec_each(path, &session->options->rules) {
        const Unit *unit = unit_load_checked(session, *path);
        if (!unit || !rules_add(rules, unit)) return false;
        if (unit->rewriters.count == 0) warning_at(session->ctx, NO_SPAN, "`%s` has no `@R.rewriter`", *path);
    }
    if (target_unit && !rules_add(rules, target_unit)) return false;
    const char *module = target_unit ? backend_of_target(rules->target)->select_module : NULL;
    const Unit *selecting = module ? load_stdlib(&session->loader, module) : NULL;
    if (module && (!selecting || selecting->has_failed || !rules_add(rules, selecting))) return false;
    return disable_and_check(session->options, rules);
}

void disable_optional_rules(RuleSet *rules, const char *reason) {
    vec_each(each, &rules->rules) {
        Rule *rule = *each;
        if (!rule->is_optional || rule->is_disabled) continue;
        rule->is_disabled = true;
        if (!rule->definition->unit->is_stdlib)
            warning_at(rules->loader->ctx, rule->definition->span, "the optional rule `%s` is not applied: %s",
                       rule->definition->name, reason);
    }
    memset(rules->indexes, 0, sizeof rules->indexes);
}

// The target's own rules are not applied. They serve only to price what the optional rules would make.
static bool price_optional_rules(NpusModel *model, RuleSet *rules, Pipeline *pipeline) {
    bool has_any = false;
    vec_each(rule, &rules->rules) has_any |= (*rule)->is_optional && !(*rule)->is_disabled;
    if (has_any && model->session->options->target) {
        if (!pipeline_start(model, true, pipeline)) return false;
        rules->cost_model = pipeline->rules.cost_model;
    } else {
        disable_optional_rules(rules, "`--target` must say where it pays");
    }
    return true;
}

bool model_rewrite(NpusModel *model) {
    Session *session = model->session;
    Module *module = model_module(model);
    RewriteLog log = {0};
    bool is_explained = session->options->explain || session->options->explain_all;
    RuleSet rules = {.loader = &session->loader, .log = is_explained ? &log : NULL};
    Pipeline pricing;
    bool succeeded = module && gather_rules(model, NULL, &rules) && price_optional_rules(model, &rules, &pricing) &&
                     rewrite_module(&rules, PHASE_ANY, module);
    if (succeeded && rules.log) log_report(session->ctx, &log);
    model->runner = NULL;
    return succeeded;
}

bool verify_rule_files(Session *session, const char *const *paths, int count, Text *summary) {
    const Options *options = session->options;
    RuleSet rules = {.loader = &session->loader};
    for (int i = 0; i < count; i++) {
        const Unit *unit = unit_load_checked(session, paths[i]);
        if (!unit || !rules_add(&rules, unit)) return false;
        if (unit->targets.count) rules.target = target_of(rules.loader, unit);
    }
    if (rules.rules.count == 0) {
        error_in(session->ctx, count ? paths[0] : NULL, "there is no `@R.rewriter` to verify");
        return false;
    }
    VerifyOptions drawing = {.seed = (uint64_t)options->seed,
                             .cases = options->cases ? (int)MIN(options->cases, INT32_MAX) : DEFAULT_VERIFY_CASES};
    return disable_and_check(options, &rules) && rules_verify(&rules, &drawing, summary);
}
