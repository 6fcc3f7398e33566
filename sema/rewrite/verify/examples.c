#include "sema/rewrite/verify/examples.h"

#include "sema/ir/diff.h"
#include "sema/ir/transform.h"
#include "sema/rewrite/explain.h"
#include "sema/rewrite/fixpoint.h"
#include "sema/rewrite/verify/judge/compare.h"

static const char EXAMPLE[] = "example", RESULT[] = "result", UNCHANGED[] = "unchanged";

// What follows `prefix` in the name of such a method: "" or "_NAME". NULL for any other method.
static const char *suffix_after(const Closure *method, const char *prefix) {
    const Value *is_private = dict_get_string(&method->decorator.options, "private");
    if (method->decorator.kind != DECORATOR_FUNCTION || (is_private && is_private->integer)) return NULL;
    const char *suffix = str_starts_with(method->name, prefix) ? method->name + strlen(prefix) : NULL;
    return suffix && (!*suffix || *suffix == '_') ? suffix : NULL;
}

bool is_example_method(const Closure *method) {
    return suffix_after(method, EXAMPLE) || suffix_after(method, RESULT) || suffix_after(method, UNCHANGED);
}

static Closure *find_method(const Rule *rule, const char *prefix, const char *suffix) {
    vec_each(method, &rule->definition->methods) {
        const char *own = suffix_after(*method, prefix);
        if (own && str_equal(own, suffix)) return *method;
    }
    return NULL;
}

bool examples_check(Loader *loader, const Rule *rule) {
    bool is_sound = true;
    vec_each(method, &rule->definition->methods) {
        if (!is_example_method(*method)) continue;
        is_sound &= closure_function(loader, *method) != NULL;
        const char *suffix = suffix_after(*method, RESULT);
        if (!suffix || find_method(rule, EXAMPLE, suffix)) continue;
        error_at(loader->ctx, (*method)->span, "`%s` is the result of no example", (*method)->name);
        add_help(loader->ctx, "it belongs to an `@R.function` named `%s%s`", EXAMPLE, suffix);
        is_sound = false;
    }
    return is_sound;
}

// A replacement computes what depends on constants alone, so both graphs are compared with that done.
static bool has_expected_result(Loader *loader, const Rule *rule, const Function *rewritten, Closure *result) {
    Context *ctx = loader->ctx;
    Function *found = function_flatten(ctx, rewritten, NULL);
    Function *expected = function_flatten(ctx, closure_function(loader, result), NULL);
    if (!found || !expected || !function_fold_constants(ctx, found) || !function_fold_constants(ctx, expected))
        return false;
    found->attrs = expected->attrs;
    int mark = diagnostics_mark(ctx);
    if (modules_equal(ctx, &(Module){.functions = {.items = &found, .count = 1}},
                      &(Module){.functions = {.items = &expected, .count = 1}}))
        return true;
    const Diagnostic *difference = diagnostics_retract(ctx, mark);
    error_at(ctx, result->span, "the rule `%s` does not give `%s`", rule->definition->name, result->name);
    add_note(ctx, "%s", difference->message);
    vec_each(label, &difference->labels) add_label(ctx, label->span, "%s", label->message);
    add_note(ctx, "it gives:");
    note_function(ctx, found);
    return false;
}

static bool run_example(const RuleSet *outer, Rule *rule, Closure *example, const char *suffix) {
    Loader *loader = outer->loader;
    Context *ctx = loader->ctx;
    RewriteLog log = {0};
    RuleSet set = {.loader = loader, .target = outer->target, .log = &log};
    vec_push(ctx->arena, &set.rules, rule);
    Function *function = function_flatten(ctx, closure_function(loader, example), NULL);
    if (!function || !rewrite_function(&set, PHASE_ANY, function)) return false;
    const char *name = rule->definition->name;
    if (!suffix && log.firings.count) {
        error_at(ctx, example->span, "the rule `%s` fires in `%s`, which it must leave alone", name, example->name);
        add_label(ctx, log.firings.items[0].span, "it rewrites %s", log.firings.items[0].replaced);
        return false;
    }
    if (suffix && !log.firings.count) {
        error_at(ctx, example->span, "the rule `%s` does not fire in `%s`", name, example->name);
        const Miss *closest = log_miss(&log, rule);
        if (closest && closest->reason) add_note(ctx, "%s", closest->reason);
        return false;
    }
    Closure *result = suffix ? find_method(rule, RESULT, suffix) : NULL;
    return !result || has_expected_result(loader, rule, function, result);
}

bool examples_run(const RuleSet *set, Rule *rule, int *fired, int *count) {
    *fired = *count = 0;
    if (!examples_check(set->loader, rule)) return false;
    bool have_passed = true;
    vec_each(method, &rule->definition->methods) {
        const char *suffix = suffix_after(*method, EXAMPLE);
        if (!suffix && !suffix_after(*method, UNCHANGED)) continue;
        have_passed &= run_example(set, rule, *method, suffix);
        *fired += suffix != NULL;
        ++*count;
    }
    return have_passed;
}
