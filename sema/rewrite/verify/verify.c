#include "sema/rewrite/verify/verify.h"

#include "sema/rewrite/verify/examples.h"
#include "sema/rewrite/verify/search.h"

// Searches each pattern of the rule, until one is refuted or has no case. `closest` is as for `search_pattern`.
static RuleOutcome search_rule(Tester *tester, Coverage *coverage, const char **closest) {
    const Rule *rule = tester->rule;
    const VerifyOptions *options = tester->options;
    // A rule's cases do not depend on which others are verified.
    tester->random = (Random){hash_bytes(options->seed, rule->definition->name, strlen(rule->definition->name))};
    vec_each(pattern, &rule->patterns) {
        if ((*pattern)->is_separate) continue;
        tester->pattern = *pattern;
        tester->literals =
            literals_of_rule(tester->ctx, tester->matcher.target, (*pattern)->definition, rule->replacement);
        tester->exhausted = (Map){0};
        tester->exhausted_elements = 0;
        RuleOutcome outcome = search_pattern(tester, options->cases, coverage, closest);
        if (outcome != RULE_PASSED) return outcome;
        coverage_finish_pattern(coverage, tester);
    }
    return RULE_PASSED;
}

static RuleOutcome verify_built_rule(const RuleSet *set, Rule *rule, Tester *tester, Text *verdict) {
    Context *ctx = tester->ctx;
    Coverage coverage = {0};
    const char *closest = NULL;
    RuleOutcome outcome = search_rule(tester, &coverage, &closest);
    if (outcome == RULE_REFUTED) {
        text_append(verdict, "WRONG");
        return outcome;
    }
    if (tester->rare_error) {
        warning_at(ctx, rule->definition->span, "the rule `%s` would stop with an error on a rare type: %s",
                   rule->definition->name, tester->rare_error->message);
        add_note(ctx, "its pattern matches %s", tester->rare_error_types);
        add_help(ctx, "a guard on `.dtype` would pass over such a match");
    }
    int fired_examples, examples;
    if (!examples_run(set, rule, &fired_examples, &examples)) {
        text_append(verdict, "FAILS ITS EXAMPLES");
        return RULE_REFUTED;
    }
    if (outcome == RULE_NO_CASE && !fired_examples) {
        error_at(ctx, tester->pattern->definition->span, "the rule `%s` is not verified: no case could be drawn for it",
                 rule->definition->name);
        if (closest) add_note(ctx, "the closest attempt failed so: %s", closest);
        add_help(ctx, "an `@R.function` named `example` in its class is a case of your own");
        text_append(verdict, "NOT VERIFIED");
        return RULE_NO_CASE;
    }
    text_append(verdict, "ok, ");
    if (examples) text_printf(verdict, "%d example%s, ", examples, plural(examples));
    if (outcome == RULE_NO_CASE) {
        text_append(verdict, "but no other case could be drawn and run");
        return RULE_PASSED;
    }
    coverage_print_cases(&coverage, verdict);
    if (rule->inexact > 0) text_printf(verdict, ", within %g", rule->inexact);
    if (rule->changes_model) text_append(verdict, ", whose values were not compared as it changes the model");
    else coverage_print_gaps(&coverage, verdict);
    return RULE_PASSED;
}

RuleOutcome rule_verify(const RuleSet *set, Rule *rule, const VerifyOptions *options, Text *verdict) {
    Context *ctx = set->loader->ctx;
    if (!rule_build(set->loader, rules_target(set), rule)) {
        text_append(verdict, "WRONG");
        return RULE_REFUTED;
    }
    Tester tester = {.ctx = ctx,
                     .options = options,
                     .rule = rule,
                     .arena = arena_create(ctx),
                     .matcher = matcher_new(set->loader, rules_target(set))};
    arena_alloc(tester.arena, 1, 1); // This makes rewinding keep the first chunk.
    tester.empty = arena_mark(tester.arena);
    RuleOutcome outcome = verify_built_rule(set, rule, &tester, verdict);
    matcher_destroy(&tester.matcher);
    arena_destroy(tester.arena);
    return outcome;
}

bool rules_verify(RuleSet *set, const VerifyOptions *options, Text *summary) {
    Context *ctx = set->loader->ctx;
    int mark = diagnostics_mark(ctx);
    for (int i = 0; i < set->rules.count; i++) {
        Rule *rule = set->rules.items[i];
        if (rule->is_disabled) continue;
        report_progress(ctx, "verifying rules", i, set->rules.count);
        text_printf(summary, "%s: ", rule->definition->name);
        rule_verify(set, rule, options, summary);
        text_append(summary, "\n");
    }
    return !errors_since(ctx, mark);
}
