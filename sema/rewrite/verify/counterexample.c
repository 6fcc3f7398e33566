// Shrinks a failing case, and reports it.
#include "sema/rewrite/verify/trial.h"

// Shrinking stops after so many small trials, which take about a second.
enum { MOST_SHRINKS = 4000 };

// Whether the genome still fails, as it is or with other elements in its tensors. It then keeps those.
static bool still_fails(Tester *tester, Genome *genome, int *budget) {
    enum { RESEEDINGS = 6, WORK_PER_TRIAL = 5000 };
    Genome varied = *genome;
    for (int i = 0; i <= RESEEDINGS && *budget > 0; i++) {
        CaseTrial trial = try_genome(tester, &varied);
        Verdict verdict = trial.judgement.verdict;
        *budget -= 1 + (int)MIN(trial_work(&trial) / WORK_PER_TRIAL, MOST_SHRINKS);
        if (verdict == VERDICT_DIFFERS) *genome = varied;
        if (verdict != VERDICT_AGREES) return verdict == VERDICT_DIFFERS;
        vec_each(choice, &trial.choices)
            if (choice->options == VALUE_SEEDS) varied.genes[choice->gene] = (uint32_t)random_bits(&tester->random);
    }
    return false;
}

// Makes each choice of a failing genome as simple as it can be while that still fails.
static void shrink(Tester *tester, Genome *genome) {
    enum { OPTIONS_TRIED = 4 };
    int budget = MOST_SHRINKS;
    for (bool has_shrunk = true; has_shrunk && budget > 0;) {
        has_shrunk = false;
        CaseTrial failing = try_genome(tester, genome);
        int count = failing.choices.count;
        const Choice *choices = COPY_ARRAY(tester->ctx->arena, Choice, failing.choices.items, count);
        for (int i = 0; i < count; i++) {
            if (choices[i].options == VALUE_SEEDS) continue;
            uint32_t *gene = &genome->genes[choices[i].gene], before = *gene, chosen = before % choices[i].options;
            for (uint32_t option = 0; option < MIN(chosen, OPTIONS_TRIED) && *gene == before; option++) {
                *gene = option;
                // The last trial must find what the first did, so these may not use up the exhaustions.
                tester->exhausted_elements = 0;
                if (still_fails(tester, genome, &budget)) has_shrunk = true;
                else *gene = before;
                budget -= (int)(tester->exhausted_elements >> 12);
            }
        }
        tester->exhausted_elements = 0;
    }
}

void report_counterexample(Tester *tester, Genome *genome) {
    Context *ctx = tester->ctx;
    const Class *definition = tester->rule->definition;
    shrink(tester, genome);
    CaseTrial trial = try_genome(tester, genome);
    ASSERT(trial.judgement.verdict == VERDICT_DIFFERS);
    if (trial.error) {
        // Some errors name the rule themselves.
        const char *subject = format(ctx->arena, "the rule `%s` ", definition->name), *message = trial.error->message;
        bool has_subject = str_starts_with(message, subject);
        error_at(ctx, trial.error->span.end ? trial.error->span : definition->span, "%sis wrong: %s%s", subject,
                 has_subject ? "it " : "", has_subject ? message + strlen(subject) : message);
        vec_each(label, &trial.error->labels) add_label(ctx, label->span, "%s", label->message);
        trial.sides.pattern = side_of_function(trial.drawn.function);
        trial.inputs = trial.drawn.inputs.items;
        trial.judgement.element = -1;
    } else {
        error_at(ctx, definition->span, "the rule `%s` is wrong: %s", definition->name, trial.judgement.reason);
    }
    add_note(ctx, "counterexample:");
    note_function(ctx, trial.sides.pattern.function);
    note_inputs(ctx, &trial.sides.pattern, trial.inputs, &trial.judgement);
    if (tester->rule->inexact > 0) add_note(ctx, "the rule allows a difference of %g", tester->rule->inexact);
}
