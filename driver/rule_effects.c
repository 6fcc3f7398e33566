// Measures what each of the user's rules did to the compiled model, by compiling it again without that rule.
//
// The optional rules are left out together, in one compilation. That keeps their cost in time to one more compilation
// however many there are, and it is also their guarantee: each firing was judged within a small window, and here the
// whole model must have become better. Where several have fired, each one's share is what the windows estimated.
#include <math.h>

#include "driver/pipeline.h"

// Each measurement is a compilation, so a large library of rules gets only its first few measured.
enum { MOST_MEASURED_RULES = 16 };

static bool is_the_users(const Rule *rule) {
    return !rule->definition->unit->is_stdlib && !rule->is_disabled;
}

// A target of the user's own may have rules too, but they are a part of the compiler for that chip.
static bool is_the_targets(const Pipeline *pipeline, const Rule *rule) {
    vec_each(definition, &pipeline->target_unit->rewriters)
        if (*definition == rule->definition) return true;
    return false;
}

static int count_firings(const Compilation *compilation, const Rule *rule) {
    const RuleRecord *record = map_get(&compilation->log.by_rule, rule);
    return record ? record->firings : 0;
}

static int count_fired_optional_rules(const Pipeline *pipeline) {
    int count = 0;
    vec_each(rule, &pipeline->rules.rules)
        count += is_the_users(*rule) && (*rule)->is_optional && count_firings(pipeline->compilation, *rule) > 0;
    return count;
}

// Compares two compilations by the CPU's work, then by what the goal asks for, and then by the other figures.
// The result is negative if the first is the better.
static double compare_for_goal(Goal goal, const Statistics *a, const Statistics *b) {
    double cycles = (double)(a->cycles - b->cycles), sram_bytes = (double)(a->sram_bytes - b->sram_bytes);
    const double differences[] = {
        count_cpu_elements(&a->cpu_operators) - count_cpu_elements(&b->cpu_operators),
        goal.smallest ? sram_bytes : cycles,
        goal.smallest ? cycles : sram_bytes,
        (double)(a->flash_bytes + a->command_bytes - b->flash_bytes - b->command_bytes),
    };
    for (size_t i = 0; i < COUNT_OF(differences); i++)
        if (differences[i] != 0) return differences[i];
    return 0;
}

static void fill_measured(const Pipeline *pipeline, const Compilation *without, RuleEffect *effect) {
    if (!without) {
        effect->kind = EFFECT_NEEDED;
        return;
    }
    const Statistics *with = &pipeline->compilation->compiled.statistics, *other = &without->compiled.statistics;
    effect->kind = EFFECT_MEASURED;
    effect->cycles = with->cycles - other->cycles;
    effect->sram_bytes = with->sram_bytes - other->sram_bytes;
    effect->flash_bytes = with->flash_bytes + with->command_bytes - other->flash_bytes - other->command_bytes;
    effect->cpu_operators = with->cpu_operators.count - other->cpu_operators.count;
    effect->is_worse = compare_for_goal(pipeline->job.goal, with, other) > 0;
}

// What has been learnt of the optional rules as a whole.
typedef struct OptionalTrial {
    int fired_rules;
    const Compilation *without; // This is NULL if the model does not compile without them.
    const Compilation *dropped; // This had them, and was given up.
} OptionalTrial;

static const char *why_not_fired(const Pipeline *pipeline, const OptionalTrial *trial, const Rule *rule) {
    const Compilation *compilation = trial->dropped && rule->is_optional ? trial->dropped : pipeline->compilation;
    const RuleRecord *record = map_get(&compilation->log.by_rule, rule);
    if (record && record->firings) return "it is optional, and the whole model came out no better with it";
    return record && record->closest.progress ? record->closest.reason : "nothing in the model resembles its pattern";
}

static RuleEffect find_effect(const Pipeline *pipeline, const OptionalTrial *trial, const Rule *rule, int *measured) {
    RuleEffect effect = {.name = rule->definition->name,
                         .span = rule->definition->span,
                         .is_optional = rule->is_optional,
                         .firings = count_firings(pipeline->compilation, rule)};
    if (effect.firings == 0) {
        effect.kind = EFFECT_NONE;
        effect.reason = why_not_fired(pipeline, trial, rule);
    } else if (rule->is_optional && trial->fired_rules == 1) {
        fill_measured(pipeline, trial->without, &effect);
    } else if (rule->is_optional) {
        const Cost *change = map_get(&pipeline->rules.cost_model->changes, rule);
        effect.kind = EFFECT_ESTIMATED;
        effect.cycles = llround(change->cycles);
        effect.sram_bytes = llround(change->sram_bytes);
        effect.flash_bytes = llround(change->flash_bytes);
    } else if (++*measured > MOST_MEASURED_RULES) {
        effect.kind = EFFECT_NOT_MEASURED;
    } else {
        RuleSet others = rules_without(&pipeline->rules, rule);
        others.skips_checks = true;
        fill_measured(pipeline, pipeline_compile_with(pipeline, others, false), &effect);
    }
    return effect;
}

bool weigh_rules(Pipeline *pipeline, bool is_compiled) {
    RuleSet all = pipeline->rules;
    OptionalTrial trial = {.fired_rules = count_fired_optional_rules(pipeline)};
    if (trial.fired_rules > 0) {
        RuleSet required = rules_without(&all, NULL);
        Compilation *without = pipeline_compile_with(pipeline, required, !pipeline->options->no_verify);
        trial.without = without;
        if (without &&
            (!is_compiled || compare_for_goal(pipeline->job.goal, &pipeline->compilation->compiled.statistics,
                                              &without->compiled.statistics) >= 0)) {
            trial.dropped = pipeline->compilation;
            pipeline->compilation = without;
            pipeline->rules = required;
            pipeline->job.function = without->lowered;
            pipeline->job.refusals = &without->refusals;
            is_compiled = true;
        }
    }
    if (!is_compiled || pipeline->skips_effects) return is_compiled;

    Arena *arena = pipeline->ctx->arena;
    RuleEffects *effects = &pipeline->compilation->compiled.statistics.rule_effects;
    int measured = 0;
    vec_each(rule, &all.rules)
        if (is_the_users(*rule) && !is_the_targets(pipeline, *rule))
            vec_push(arena, effects, find_effect(pipeline, &trial, *rule, &measured));
    if (trial.fired_rules > 1 && !trial.dropped) {
        RuleEffect together = {.is_optional = true};
        vec_each(effect, effects) together.firings += effect->is_optional ? effect->firings : 0;
        fill_measured(pipeline, trial.without, &together);
        vec_push(arena, effects, together);
    }
    return true;
}
