#include "sema/rewrite/rules.h"

#include "sema/rewrite/match/index.h"
#include "sema/rewrite/target.h"
#include "sema/rewrite/verify/examples.h"

static const char *const PHASE_NAMES[] = {"model", "quantise", "simplify", "lower", "fuse", "select", "any"};

const char *phase_name(Phase phase) {
    return PHASE_NAMES[phase];
}

static bool read_phase(Context *ctx, Rule *rule, Value value) {
    for (Phase phase = PHASE_MODEL; value.kind == VALUE_STRING && phase < PHASE_ANY; phase++) {
        if (!str_equal(value.string, PHASE_NAMES[phase])) continue;
        rule->phase = phase;
        return true;
    }
    error_at(ctx, rule->definition->decorator.span, "there is no phase %s", value_text(ctx, value));
    add_help(ctx, "the phases are \"model\", \"quantise\", \"simplify\", \"lower\", \"fuse\" and \"select\"");
    return false;
}

static bool read_bound(Context *ctx, Rule *rule, Value value) {
    if (value.kind == VALUE_NONE) return true;
    if (value_is_number(value) && value.kind != VALUE_BOOL && value_to_double(value) > 0) {
        rule->inexact = value_to_double(value);
        return true;
    }
    error_at(ctx, rule->definition->decorator.span, "`inexact` must be a bound above zero, not %s",
             value_text(ctx, value));
    add_note(ctx, "it counts steps of an integer type, and is relative for a float");
    return false;
}

Rule *rule_new(Context *ctx, Class *definition) {
    const Dict *options = &definition->decorator.options;
    Span span = definition->decorator.span;
    Rule *rule = NEW(ctx->arena, Rule);
    *rule = (Rule){.definition = definition,
                   .changes_model = dict_get_string(options, "changes_model")->integer,
                   .is_optional = dict_get_string(options, "optional")->integer};
    if (!read_phase(ctx, rule, *dict_get_string(options, "phase")) ||
        !read_bound(ctx, rule, *dict_get_string(options, "inexact")))
        return NULL;
    if (rule->is_optional && rule->phase == PHASE_SELECT) {
        error_at(ctx, span, "a rule of the phase \"select\" cannot be optional");
        add_help(ctx, "a choice among forms belongs in the phase \"fuse\"");
        return NULL;
    }
    if (!rule->is_optional || !rule->changes_model) return rule;
    error_at(ctx, span, "a rule that changes the model cannot be optional");
    add_note(ctx, "what the model computes would then depend on the target");
    return NULL;
}

bool rules_add(RuleSet *set, const Unit *unit) {
    Context *ctx = set->loader->ctx;
    bool is_sound = true;
    vec_each(definition, &unit->rewriters) {
        if (map_get(&set->by_definition, *definition)) continue;
        Rule *rule = rule_new(ctx, *definition);
        is_sound &= rule != NULL;
        if (!rule) continue;
        vec_push(ctx->arena, &set->rules, rule);
        map_put(ctx->arena, &set->by_definition, *definition, rule);
    }
    memset(set->indexes, 0, sizeof set->indexes);
    return is_sound;
}

bool rules_disable(RuleSet *set, const char *name) {
    Context *ctx = set->loader->ctx;
    NearName near = {.word = name};
    bool is_found = false;
    vec_each(rule, &set->rules) {
        near_name_consider(&near, (*rule)->definition->name);
        if (str_equal((*rule)->definition->name, name)) is_found = (*rule)->is_disabled = true;
    }
    memset(set->indexes, 0, sizeof set->indexes);
    if (is_found) return true;
    error_at(ctx, NO_SPAN, "there is no rule `%s` to disable", name);
    if (near.best) add_help(ctx, "did you mean `%s`?", near.best);
    return false;
}

RuleSet rules_without(const RuleSet *set, const Rule *left_out) {
    RuleSet others = {
        .loader = set->loader, .target = set->target, .cost_model = set->cost_model, .skips_checks = set->skips_checks};
    vec_each(each, &set->rules) {
        Rule *rule = *each;
        bool is_left_out = left_out ? rule == left_out : rule->is_optional && !rule->definition->unit->is_stdlib;
        if (!is_left_out) vec_push(set->loader->ctx->arena, &others.rules, rule);
    }
    return others;
}

void rules_disable_standard(RuleSet *set, Phase phase) {
    vec_each(rule, &set->rules) (*rule)->is_disabled |= (*rule)->phase == phase && (*rule)->definition->unit->is_stdlib;
    memset(set->indexes, 0, sizeof set->indexes);
}

static bool is_pattern_name(Name name) {
    return str_equal(name, "pattern") || str_starts_with(name, "pattern_");
}

static bool is_private(const Closure *method) {
    const Value *option = dict_get_string(&method->decorator.options, "private");
    return option && option->integer;
}

int closure_param_index(const Closure *closure, Name name) {
    for (int i = 0; i < closure->params.count; i++)
        if (closure->params.items[i].name == name) return i;
    return -1;
}

int rule_capture_index(const Rule *rule, const Pattern *pattern, int param) {
    if (!rule->has_alternatives) return param;
    return closure_param_index(pattern->definition, rule->replacement->params.items[param].name);
}

static bool check_pairing(Context *ctx, const Rule *rule, const Pattern *pattern) {
    const Closure *replacement = rule->replacement, *definition = pattern->definition;
    if (!rule->has_alternatives && replacement->params.count != definition->params.count) {
        error_at(ctx, replacement->span, "`replacement` has %d parameter%s, and `%s` has %d", replacement->params.count,
                 plural(replacement->params.count), definition->name, definition->params.count);
        add_label(ctx, definition->span, "they pair up by position");
        return false;
    }
    for (int i = 0; i < replacement->params.count; i++) {
        const ClosureParam *param = &replacement->params.items[i];
        int index = rule_capture_index(rule, pattern, i);
        bool is_starred = param->kind >= CLOSURE_REST;
        if (index < 0 && !param->has_default && !is_starred) {
            error_at(ctx, param->span, "`%s` does not bind `%s`", definition->name, param->name);
            add_help(ctx, "give it a default in `replacement`");
            return false;
        }
        if (index < 0) continue;
        const ClosureParam *source = &definition->params.items[index];
        if ((is_starred || source->kind >= CLOSURE_REST) && source->kind != param->kind) {
            error_at(ctx, param->span, "`%s` must have as many stars as the parameter that it pairs with", param->name);
            add_label(ctx, source->span, "it pairs with this");
            return false;
        }
    }
    return true;
}

static bool sort_methods(Context *ctx, Rule *rule) {
    const Class *definition = rule->definition;
    int pattern_count = 0;
    vec_each(each, &definition->methods) {
        Closure *method = *each;
        if (str_equal(method->name, "replacement")) {
            rule->replacement = method;
        } else if (is_pattern_name(method->name)) {
            pattern_count++;
        } else if (method->decorator.kind == DECORATOR_FUNCTION && !is_private(method) && !is_example_method(method)) {
            error_at(ctx, method->span,
                     "`%s` must be private: a rule's only public functions are its pattern, its replacement and its "
                     "examples",
                     method->name);
            add_help(ctx, "write `@R.function(private=True)`");
            return false;
        }
    }
    rule->has_alternatives = pattern_count > 1;
    if (pattern_count && rule->replacement) return true;
    error_at(ctx, definition->span, "the rule `%s` has no function `%s`", definition->name,
             pattern_count ? "replacement" : "pattern");
    return false;
}

bool rule_build(Loader *loader, Class *target, Rule *rule) {
    Context *ctx = loader->ctx;
    if (rule->is_built) return !rule->has_failed;
    rule->is_built = rule->has_failed = true;
    if (!sort_methods(ctx, rule)) return false;
    vec_each(method, &rule->definition->methods) {
        if (!is_pattern_name((*method)->name)) continue;
        Pattern *pattern = pattern_trace(loader, target, *method, rule);
        if (!pattern || !check_pairing(ctx, rule, pattern)) return false;
        vec_push(ctx->arena, &rule->patterns, pattern);
        Pattern *separate = pattern_separate(ctx, pattern);
        if (separate) vec_push(ctx->arena, &rule->patterns, separate);
    }
    rule->has_failed = false;
    return true;
}

bool rule_may_move_results(const Rule *rule) {
    return rule->inexact > 0 || rule->changes_model ||
           (rule->phase == PHASE_QUANTISE && rule->definition->unit->is_stdlib);
}

bool rule_runs_in(const Rule *rule, Phase phase) {
    return !rule->is_disabled && (phase == PHASE_ANY || phase == rule->phase);
}

PatternIndex *rules_index(RuleSet *set, Phase phase) {
    Context *ctx = set->loader->ctx;
    if (set->indexes[phase]) return set->indexes[phase];
    PatternIndex *index = NEW(ctx->arena, PatternIndex);
    bool is_sound = true;
    vec_each(rule, &set->rules) {
        if (!rule_runs_in(*rule, phase)) continue;
        is_sound &= rule_build(set->loader, rules_target(set), *rule);
        vec_each(pattern, &(*rule)->patterns) index_add(ctx, index, *pattern);
    }
    return set->indexes[phase] = is_sound ? index : NULL;
}

Class *rules_target(const RuleSet *set) {
    return set->target ? set->target->definition : NULL;
}
