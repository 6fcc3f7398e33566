#include "sema/rewrite/verify/verify.h"

#include "sema/rewrite/verify/examples.h"
#include "sema/rewrite/verify/search.h"

// Searches each pattern of the rule, until one is refuted or has no case. `closest` is as for `search_pattern`.
static SearchOutcome search_rule(Tester *tester, const VerifyOptions *options, Coverage *coverage,
                                 const char **closest) {
    const Rule *rule = tester->rule;
    // A rule's cases do not depend on which others are verified.
    tester->random = (Random){hash_bytes(options->seed, rule->definition->name, strlen(rule->definition->name))};
    vec_each(pattern, &rule->patterns) {
        if ((*pattern)->is_separate) continue;
        tester->pattern = *pattern;
        tester->literals =
            literals_of_rule(tester->ctx, tester->matcher.target, (*pattern)->definition, rule->replacement);
        tester->exhausted = (Map){0};
        tester->exhausted_elements = 0;
        SearchOutcome outcome = search_pattern(tester, options->cases, coverage, closest);
        if (outcome != SEARCH_PASSED) return outcome;
        coverage_finish_pattern(coverage, tester);
    }
    return SEARCH_PASSED;
}

// Appends the rule's verdict to its line of the summary.
static void verify_rule(RuleSet *set, Tester *tester, Rule *rule, const VerifyOptions *options, Text *line) {
    Context *ctx = tester->ctx;
    Coverage coverage = {0};
    const char *closest = NULL;
    int fired_examples, examples;
    tester->rule = rule;
    bool is_built = rule_build(set->loader, rules_target(set), rule);
    SearchOutcome outcome = is_built ? search_rule(tester, options, &coverage, &closest) : SEARCH_REFUTED;
    if (outcome == SEARCH_REFUTED) {
        text_append(line, "WRONG");
        return;
    }
    if (!examples_run(set, rule, &fired_examples, &examples)) {
        text_append(line, "FAILS ITS EXAMPLES");
        return;
    }
    if (outcome == SEARCH_NO_CASE && !fired_examples) {
        error_at(ctx, tester->pattern->definition->span, "the rule `%s` is not verified: no case could be drawn for it",
                 rule->definition->name);
        if (closest) add_note(ctx, "the closest attempt failed so: %s", closest);
        add_help(ctx, "an `@R.function` named `example` in its class is a case of your own");
        text_append(line, "NOT VERIFIED");
        return;
    }
    text_append(line, "ok, ");
    if (examples) text_printf(line, "%d example%s, ", examples, plural(examples));
    if (outcome == SEARCH_NO_CASE) {
        text_append(line, "but no other case could be drawn and run");
        return;
    }
    coverage_print_cases(&coverage, line);
    if (rule->inexact > 0) text_printf(line, ", within %g", rule->inexact);
    if (rule->changes_model) text_append(line, ", whose values were not compared as it changes the model");
    else coverage_print_gaps(&coverage, line);
}

bool rules_verify(RuleSet *set, const VerifyOptions *options, Text *summary) {
    Context *ctx = set->loader->ctx;
    int mark = diagnostics_mark(ctx);
    Tester tester = {.ctx = ctx, .arena = arena_create(ctx), .matcher = matcher_new(set->loader, rules_target(set))};
    arena_alloc(tester.arena, 1, 1); // so that rewinding keeps the first chunk
    tester.empty = arena_mark(tester.arena);
    for (int i = 0; i < set->rules.count; i++) {
        Rule *rule = set->rules.items[i];
        if (rule->is_disabled) continue;
        report_progress(ctx, "verifying rules", i, set->rules.count);
        text_printf(summary, "%s: ", rule->definition->name);
        verify_rule(set, &tester, rule, options, summary);
        text_append(summary, "\n");
    }
    matcher_destroy(&tester.matcher);
    arena_destroy(tester.arena);
    return !errors_since(ctx, mark);
}
