#include "sema/rewrite/verify/trial.h"

#include "sema/ops/layers/window.h"
#include "sema/rewrite/verify/judge/exhaust.h"

// Exhaustions stop once they have had so many combinations for each case that is wanted, which by default is 30 of the
// largest and some 0.1 s. Samples prove nothing, and stop sooner. Floats cost more, as they need runs with noise.
enum { EXHAUSTED_PER_CASE = 10000, SAMPLED_PER_CASE = 600, FLOAT_COST = 16 };

// Whether the case has the unusual shape or type that its stress is for. Not every length that is drawn is used.
static bool shows_stress(const Case *drawn, Stress stress) {
    enum { LEAST_LONG = 17 };
    bool is_shown = stress < STRESS_LONG_AXIS || stress == STRESS_RARE_TYPE;
    vec_each(each, &drawn->tensors) {
        const Tensor *tensor = *each;
        for (int i = 0; stress == STRESS_LONG_AXIS && i < tensor->shape.rank; i++)
            is_shown |= tensor->shape.dims[i] >= LEAST_LONG;
        is_shown |= stress == STRESS_EMPTY_AXIS && tensor_count(tensor) == 0;
        is_shown |= stress == STRESS_HIGH_RANK && tensor->shape.rank >= LEAST_HIGH_RANK;
        is_shown |= stress == STRESS_PER_CHANNEL && dtype_per_channel(tensor->dtype);
    }
    // What a window makes of an image without pixels is a convention, which no rule need keep.
    block_each(node, drawn->function->body)
        if (stress == STRESS_EMPTY_AXIS && node->kind == NODE_CALL && op_samples_image(node->call.op)) return false;
    return is_shown;
}

// Whether a max pool may have a window that sees only padding. No framework makes one, and its maximum of nothing is a
// convention too. Were it drawn, a relu could not even be moved behind a pool.
static bool pools_only_padding(const Function *function) {
    block_each(node, function->body) {
        if (node->kind != NODE_CALL || !str_starts_with(node->call.op->name, "nn.max_pool")) continue;
        int64_t taps[MAX_SPATIAL];
        int spatial = arg_ints(&node->call, "pool_size", taps, MAX_SPATIAL);
        Window window = arg_window(&node->call, spatial);
        const char *layout = arg_string(&node->call, "layout");
        Shape shape = type_to_shape(node_operand(node, 0)->type);
        for (int i = 0; i < spatial; i++) {
            WindowAxis axis = window.axes[i];
            int64_t place = strchr(layout, "DHW"[MAX_SPATIAL - spatial + i]) - layout;
            bool may_straddle =
                taps[i] > 1 && axis.before > 0 && place < shape.rank && axis.dilation > shape.dims[place];
            if (MAX(axis.before, axis.after) > (taps[i] - 1) * axis.dilation || may_straddle) return true;
        }
    }
    return false;
}

// Draws, and draws again with the arguments that the pattern turns out to compute.
static bool draw_match(Tester *tester, const Genome *genome, CaseTrial *trial) {
    enum { MOST_REDRAWS = 4 };
    Context *ctx = tester->ctx;
    const Pattern *pattern = tester->pattern;
    Matcher *matcher = &tester->matcher;
    const char **reason = &trial->judgement.reason;
    matcher->computed = NEW_ARRAY(tester->arena, Value, pattern->terms.count);
    for (int i = 0; i < pattern->terms.count; i++) matcher->computed[i].kind = VALUE_UNKNOWN;
    for (int redraws = 0; redraws < MOST_REDRAWS; redraws++) {
        Draw draw = {.ctx = ctx,
                     .arena = tester->arena,
                     .genome = genome,
                     .literals = &tester->literals,
                     .most_elements = tester->most_elements,
                     .largest_attribute = tester->largest_attribute};
        int mark = diagnostics_mark(ctx);
        bool is_drawn = draw_case(&draw, matcher->loader, pattern, matcher->computed, &trial->drawn);
        const Diagnostic *error = diagnostics_retract(ctx, mark);
        trial->choices = draw.choices;
        trial->sites = draw.sites;
        trial->unfilled = draw.unfilled;
        trial->progress = trial->drawn.calls;
        if (!is_drawn) *reason = error ? error->message : "the operands do not suit the operators";
        else if (!node_is_pure(trial->drawn.root)) *reason = "an impure call is never rewritten";
        else if (!shows_stress(&trial->drawn, genome->site.stress)) *reason = "the case is an ordinary one";
        else if (pools_only_padding(trial->drawn.function)) *reason = "a window of a max pool holds only padding";
        if (*reason) return false;
        *matcher->miss = (Miss){0};
        if (match_pattern(matcher, pattern, trial->drawn.root)) return true;
        if (matcher->miss->progress != PROGRESS_COMPUTED) break;
    }
    return false;
}

// Whether every float that was drawn is of an ordinary size, and no tensor is one value repeated.
static bool is_typical(const Case *drawn) {
    enum { LARGEST = 16, SAMPLED = 8 };
    vec_each(each, &drawn->tensors) {
        const Tensor *tensor = *each;
        if (!scalar_is_float(tensor->dtype.storage)) return false;
        if (ordinary_magnitude(tensor) > LARGEST) return false;
        for (int64_t i = 0; i < MIN(tensor_count(tensor), SAMPLED); i++) {
            double steps = tensor_get(tensor, i) * 100;
            if (fabs(steps - rint(steps)) < 1e-3) return false;
        }
    }
    return true;
}

static Leniency leniency_of(const Tester *tester, const Genome *genome, const CaseTrial *trial) {
    Stress stress = genome->site.stress;
    // On ordinary values, a rule may not make numbers of the pattern's NaNs: x / x is not 1.
    bool is_extreme = stress == STRESS_TINY || stress == STRESS_HUGE || stress == STRESS_EMPTY_AXIS ||
                      stress == STRESS_RARE_TYPE || draws_extreme_literals(genome);
    // Spelling out a norm overflows where its kernel does not. In float32 no model comes near that, in float16 many do.
    const RuleSide *pattern = &trial->sides.pattern;
    bool spells_out = stress == STRESS_HUGE && pattern->has_composite && pattern->coarsest_float != SCALAR_FLOAT16;
    return (Leniency){
        .inexact = tester->rule->inexact,
        .pattern_doubt = is_extreme ? DOUBT_POLES : DOUBT_OVERFLOWS,
        .replacement_may_overflow = spells_out || stress == STRESS_RARE_TYPE || draws_extreme_literals(genome),
        .is_typical = stress == STRESS_NONE && is_typical(&trial->drawn),
    };
}

// Tries every input of an elementwise case, or a large sample. A difference is then shown in the case's own shapes.
static void exhaust(Tester *tester, const Genome *genome, Leniency leniency, CaseTrial *trial) {
    Context *ctx = tester->ctx;
    Stress stress = genome->site.stress;
    Exhaustion all;
    if (stress == STRESS_RARE_TYPE || stress == STRESS_EMPTY_AXIS ||
        !exhaustion_prepare(ctx, tester->arena, &trial->sides, &all))
        return;
    // A sample beside huge or tiny constants would stress two things at once.
    if (!all.is_complete && stress != STRESS_NONE && stress != STRESS_EDGE) return;
    all.seed = all.is_complete ? 0 : genome->genes[0];
    const void *key = hash_key(hash_mix(all.hash, all.seed));
    if (!map_get(&tester->exhausted, key)) {
        int64_t per_case = all.is_complete ? EXHAUSTED_PER_CASE : SAMPLED_PER_CASE;
        if (tester->exhausted_elements >= per_case * tester->options->cases) return;
        bool has_floats = all.sides.pattern.coarsest_float != SCALAR_UNKNOWN;
        const Value *vectors;
        Judgement judgement = exhaustion_run(ctx, tester->arena, &all, &tester->literals, leniency, &vectors);
        if (judgement.verdict == VERDICT_DIFFERS && judgement.element >= 0) {
            trial->inputs = exhaustion_spread(tester->arena, &trial->sides, vectors, judgement.element);
            leniency.is_typical = false;
            trial->judgement = compare_sides(ctx, &trial->sides, trial->inputs, leniency);
            if (trial->judgement.verdict == VERDICT_DIFFERS) return;
        }
        tester->exhausted_elements += all.count * (all.is_complete && has_floats ? FLOAT_COST : 1);
        if (judgement.verdict != VERDICT_AGREES) return;
        map_put(ctx->arena, &tester->exhausted, key, tester);
    }
    trial->exhausted_inputs = all.is_complete ? all.count : 0;
    trial->exhaustion_hash = all.hash;
}

static void judge_match(Tester *tester, const Genome *genome, const Replacement *replacement, CaseTrial *trial) {
    const Case *drawn = &trial->drawn;
    Excerpt match = excerpt_of_match(tester->arena, &tester->matcher, replacement);
    Value *inputs = NEW_ARRAY(tester->arena, Value, match.inputs.count);
    for (int i = 0; i < match.inputs.count; i++)
        for (int j = 0; j < drawn->function->params.count; j++)
            if (drawn->function->params.items[j] == match.inputs.items[i]) inputs[i] = drawn->inputs.items[j];
    trial->inputs = inputs;
    trial->progress = PROGRESS_DRAWN + PROGRESS_REPLACEMENT + 1;
    if (!sides_of_match(tester->ctx, tester->arena, &match, NULL, &trial->sides)) return;
    if (trial->sides.pattern.work + trial->sides.replacement.work > tester->most_work) {
        trial->progress = PROGRESS_DRAWN + PROGRESS_REPLACEMENT;
        trial->judgement.reason = "the case is too large to run";
        return;
    }
    // A zero among a product's weights spreads a NaN, yet it is the usual way to pad a kernel or to sum a part. A
    // quantised NaN is an arbitrary number. Either is held against a rule only if its pattern takes care to keep NaNs
    // out.
    const RuleSide *pattern = &trial->sides.pattern;
    bool is_careless_of_nans = trial->sides.replacement.sums_products || pattern->quantises;
    if (genome->site.stress == STRESS_NON_FINITE && is_careless_of_nans && !pattern->selects &&
        !pattern->tests_finiteness)
        return;
    fill_inputs(&trial->unfilled);
    Leniency leniency = leniency_of(tester, genome, trial);
    trial->judgement = compare_sides(tester->ctx, &trial->sides, inputs, leniency);
    // A run that fails on an empty tensor, as R.max does, is no more silent than an error in the rule's code.
    if (trial->judgement.has_failed && genome->site.stress == STRESS_EMPTY_AXIS)
        trial->judgement.verdict = VERDICT_NO_CASE;
    if (trial->judgement.verdict == VERDICT_DIFFERS && tester->rule->changes_model && trial->judgement.element >= 0)
        trial->judgement.verdict = VERDICT_AGREES;
    if (trial->judgement.verdict == VERDICT_AGREES && !tester->rule->changes_model)
        exhaust(tester, genome, leniency, trial);
}

// Whether a layer of the case makes floats of another type by its `out_dtype`, which few models do.
static bool has_mixed_layer(const Function *function) {
    block_each(node, function->body) {
        if (node->kind != NODE_CALL || !node->operand_count || node_has_trait(node, OP_POINTWISE)) continue;
        const Type *given = node_operand(node, 0)->type, *made = node->type;
        if (given->kind != TYPE_TENSOR || made->kind != TYPE_TENSOR) continue;
        if (scalar_is_float(made->dtype.storage) && made->dtype.storage != given->dtype.storage) return true;
    }
    return false;
}

// An error in a rule's own code refutes it, unless the pattern itself cannot be run: computing with constants may fail
// just as the model would. An error stops a compilation and so does no silent harm, which is why it is only a warning
// on a rare type, and nothing on shapes and constants that hardly a model has: a reshape with a -1 fails on an empty
// tensor, for one.
static void judge_error(Tester *tester, Stress stress, CaseTrial *trial) {
    if (stress == STRESS_EMPTY_AXIS || stress == STRESS_LONG_AXIS || stress == STRESS_HUGE || stress == STRESS_TINY)
        return;
    fill_inputs(&trial->unfilled);
    int mark = diagnostics_mark(tester->ctx);
    interpret(tester->ctx, tester->arena, trial->drawn.function, trial->drawn.inputs.items, NULL);
    if (diagnostics_retract(tester->ctx, mark)) return;
    if (stress != STRESS_PER_CHANNEL && stress != STRESS_RARE_TYPE && !has_mixed_layer(trial->drawn.function)) {
        trial->judgement.verdict = VERDICT_DIFFERS;
    } else if (!tester->rare_error) {
        tester->rare_error = trial->error;
        Text types = {.arena = tester->ctx->arena};
        vec_each(tensor, &trial->drawn.tensors)
            text_printf(&types, "%s%s", types.length ? ", " : "",
                        type_text(tester->ctx, type_static(tester->ctx, (*tensor)->dtype, &(*tensor)->shape)));
        tester->rare_error_types = text_string(&types);
    }
}

CaseTrial try_genome(Tester *tester, const Genome *genome) {
    Context *ctx = tester->ctx;
    Matcher *matcher = &tester->matcher;
    arena_rewind(tester->arena, tester->empty);
    CaseTrial trial = {0};
    Miss miss = {0};
    Replacement replacement;
    matcher->miss = &miss;
    matcher->has_failed = false;
    int mark = diagnostics_mark(ctx);
    if (draw_match(tester, genome, &trial) && replacement_build_traced(matcher, &replacement)) {
        judge_match(tester, genome, &replacement, &trial);
        replacement_discard(&replacement);
    } else if (!trial.judgement.reason) {
        trial.progress = PROGRESS_DRAWN + miss.progress;
        trial.judgement.reason = miss.reason;
    }
    trial.error = diagnostics_retract(ctx, mark);
    if (trial.error) judge_error(tester, genome->site.stress, &trial);
    matcher->miss = NULL;
    return trial;
}

// A case that is not run costs only its drawing, which counts where the pattern has made that large.
int64_t trial_work(const CaseTrial *trial) {
    enum { DECLINED_SHARE = 64 }; // of the work, for a replacement that gives up
    if (trial->progress < PROGRESS_DRAWN + PROGRESS_REPLACEMENT) return trial->drawn.stated_elements;
    return trial->drawn.work / (trial->progress == PROGRESS_DRAWN + PROGRESS_REPLACEMENT ? DECLINED_SHARE : 1);
}
