// Integers must be equal, and floats close for their own size. Elements that are not become suspects, and both sides
// are then run with noise (see rounding.c) until that has explained every suspect or plainly will not.
#include "sema/rewrite/verify/judge/compare.h"

#include <inttypes.h>

#include "sema/ir/print/print.h"

// A tie flips in about half of the runs with noise, so after this many one in 16 million is left unexplained.
enum { MOST_NOISY_RUNS = 24 };

// An element on which the sides do not plainly agree.
typedef struct Suspect {
    int output;
    int64_t index;
    double pattern_spread, replacement_spread; // the most that noise has moved it; infinite if to another kind
} Suspect;

typedef struct Judge {
    Context *ctx;
    Arena *arena;
    const Sides *sides;
    const Value *inputs;
    Leniency leniency;
    Tensors before, after; // the results of the pattern and of the replacement
    VEC(Suspect) suspects;
    bool has_non_finite_input;
    RunSurvey survey;
    double *magnitudes; // by output: what an inexact rule's bound is relative to
} Judge;

static void element_print(Text *out, const Tensor *tensor, int64_t index) {
    if (scalar_is_float(tensor->dtype.storage)) float_print(out, tensor_get(tensor, index), tensor->dtype.storage);
    else text_printf(out, "%" PRId64, tensor_get_int(tensor, index));
}

// Prints a tensor as nested lists, cut short if it is long.
static void tensor_print(Text *out, const Tensor *tensor) {
    enum { MOST_SHOWN = 64, SHOWN_OF_MORE = 8 };
    const Shape *shape = &tensor->shape;
    int64_t count = tensor_count(tensor), shown = count > MOST_SHOWN ? SHOWN_OF_MORE : count;
    for (int64_t i = 0; i < shown; i++) {
        if (i) text_append(out, ", ");
        for (int axis = 0; axis < shape->rank; axis++)
            if (i % shape_product(shape, axis, shape->rank) == 0) text_append(out, "[");
        element_print(out, tensor, i);
        for (int axis = 0; axis < shape->rank; axis++)
            if ((i + 1) % shape_product(shape, axis, shape->rank) == 0) text_append(out, "]");
    }
    text_append(out, count > shown ? ", ..." : count ? "" : "[]");
}

static void index_print(Text *out, const Shape *shape, int64_t flat) {
    for (int axis = 0; axis < shape->rank; axis++)
        text_printf(out, "%s%" PRId64, axis ? ", " : "[",
                    flat / shape_product(shape, axis + 1, shape->rank) % shape->dims[axis]);
    if (shape->rank) text_append(out, "]");
}

static void input_print(Text *out, Value value) {
    if (value.kind == VALUE_TENSOR) {
        tensor_print(out, value.tensor);
    } else if (value_is_sequence(value)) {
        for (int i = 0; i < value.list->count; i++) {
            text_append(out, i ? ", " : "(");
            input_print(out, value.list->items[i]);
        }
        text_append(out, value.list->count ? ")" : "()");
    } else {
        value_print(out, value);
    }
}

void note_function(Context *ctx, Function *function) {
    enum { LONGEST_LINE = 400 };
    Text graph = {.arena = ctx->arena};
    function_print(ctx, function, &(PrintOptions){.terse = true}, &graph);
    for (const char *line = strstr(text_string(&graph), "def "); line && *line;) {
        size_t length = strcspn(line, "\n");
        add_note(ctx, "    %.*s", (int)MIN(length, LONGEST_LINE), line);
        line += length + (line[length] == '\n');
    }
}

void note_inputs(Context *ctx, const RuleSide *pattern, const Value *inputs, const Judgement *judgement) {
    enum { MOST_SHOWN_WHOLE = 8 };
    const Function *function = pattern->function;
    const Type *result = block_result(function->body)->type;
    for (int i = 0; i < function->params.count; i++) {
        const Node *param = function->params.items[i];
        Text text = {.arena = ctx->arena};
        bool is_counterpart = pattern->is_elementwise && judgement->element >= 0 && inputs[i].kind == VALUE_TENSOR &&
                              result->kind == TYPE_TENSOR && type_is_static(result);
        Shape shape = is_counterpart ? type_to_shape(result) : (Shape){0};
        if (is_counterpart && shape_equal(&shape, &inputs[i].tensor->shape) && shape_count(&shape) > MOST_SHOWN_WHOLE) {
            index_print(&text, &shape, judgement->element);
            text_append(&text, " = ");
            element_print(&text, inputs[i].tensor, judgement->element);
        } else {
            text_append(&text, " = ");
            input_print(&text, inputs[i]);
        }
        add_note(ctx, "with %s%s", param->name, text_string(&text));
    }
}

// Returns why the run failed, or NULL. `noise` may be NULL.
static const char *run_for_results(const Judge *judge, Arena *arena, const RuleSide *side, Noise *noise,
                                   Tensors *results) {
    Context *ctx = judge->ctx;
    int mark = diagnostics_mark(ctx);
    Value result = noise ? run_with_noise(ctx, arena, side->function, judge->inputs, noise)
                         : interpret(ctx, arena, side->function, judge->inputs, NULL);
    if (result.kind != VALUE_ERROR) result_tensors(ctx, arena, side->function, result, results);
    const Diagnostic *error = diagnostics_retract(ctx, mark);
    return error ? error->message : NULL;
}

static const char *find_other_form(const Judge *judge) {
    Arena *arena = judge->ctx->arena;
    if (judge->before.count != judge->after.count)
        return format(arena, "the pattern gives %d tensors, and the replacement %d", judge->before.count,
                      judge->after.count);
    for (int i = 0; i < judge->before.count; i++) {
        const Tensor *before = judge->before.items[i], *after = judge->after.items[i];
        if (!shape_equal(&before->shape, &after->shape))
            return format(arena, "the pattern gives shape %s, and the replacement %s",
                          shape_text(arena, &before->shape), shape_text(arena, &after->shape));
        if (!dtype_equal(before->dtype, after->dtype))
            return format(arena, "the pattern gives %s, and the replacement %s", dtype_text(arena, before->dtype),
                          dtype_text(arena, after->dtype));
    }
    return NULL;
}

// How far apart two elements are: infinitely far if just one is finite, or if they are different kinds of non-finite.
static double distance(const Tensor *first, const Tensor *second, int64_t index) {
    double a = tensor_get(first, index), b = tensor_get(second, index);
    if (!scalar_is_float(first->dtype.storage))
        return tensor_get_int(first, index) == tensor_get_int(second, index) ? 0 : fmax(fabs(a - b), 1);
    if (a == b || (isnan(a) && isnan(b))) return 0;
    return isfinite(a) && isfinite(b) ? fabs(a - b) : INFINITY;
}

static void find_suspects(Judge *judge) {
    double inexact = judge->leniency.inexact;
    for (int output = 0; output < judge->before.count; output++) {
        const Tensor *before = judge->before.items[output], *after = judge->after.items[output];
        if (memcmp(before->data, after->data, tensor_bytes(before)) == 0) continue;
        Scalar storage = before->dtype.storage;
        bool is_float = scalar_is_float(storage);
        double relative = fmax(float_tolerance(storage), inexact), floor = float_floor(storage);
        for (int64_t i = 0, count = tensor_count(before); i < count; i++) {
            double gap = distance(before, after, i), size = fabs(tensor_get(before, i));
            if (gap == 0 || (isfinite(gap) && gap <= (is_float ? fmax(relative * size, floor) : inexact))) continue;
            if (!isfinite(size) && judge->has_non_finite_input) continue;
            vec_push(judge->arena, &judge->suspects, (Suspect){.output = output, .index = i});
        }
    }
}

// What an inexact rule's bound is a share of: the result's ordinary values, or the terms that the element is made of.
static double inexact_scale(const Judge *judge, const Suspect *suspect) {
    const Tensor *before = judge->before.items[suspect->output];
    double terms = suspect->pattern_spread * NOISE_MARGIN / float_tolerance(judge->sides->pattern.coarsest_float);
    return fmax(fabs(tensor_get(before, suspect->index)), fmax(judge->magnitudes[suspect->output], terms));
}

static bool is_explained(const Judge *judge, const Suspect *suspect) {
    // A mask of minus infinity is often written as a number at least this large.
    static const double LEAST_MASK = 1e4;
    const Tensor *before = judge->before.items[suspect->output], *after = judge->after.items[suspect->output];
    double a = tensor_get(before, suspect->index), b = tensor_get(after, suspect->index);
    double gap = distance(before, after, suspect->index), inexact = judge->leniency.inexact;
    double spread = suspect->pattern_spread + suspect->replacement_spread;
    // A quantised result moves by the steps that noise moves it. An index or a truth value that noise changes is a tie.
    if (!scalar_is_float(before->dtype.storage)) return before->dtype.quant ? gap <= inexact + 2 * spread : spread > 0;
    if (!isfinite(a)) {
        if (suspect->pattern_spread > 0) return true;
        if (!isfinite(b)) return isnan(a) || judge->survey.has_made_non_finite;
        return isinf(a) && a * b > 0 && fabs(b) >= LEAST_MASK;
    }
    if (!isfinite(b)) {
        // Next to a pole, or to the end of the range, noise moves the pattern's result by as much as its size.
        bool is_unstable = suspect->pattern_spread >= fmax(fabs(a) / 4, 0x1p-10);
        return is_unstable || (judge->leniency.replacement_may_overflow && suspect->replacement_spread > 0);
    }
    return gap <= NOISE_MARGIN * spread + (inexact > 0 ? inexact * inexact_scale(judge, suspect) : 0);
}

static void drop_explained(Judge *judge) {
    int kept = 0;
    vec_each(suspect, &judge->suspects)
        if (!is_explained(judge, suspect)) judge->suspects.items[kept++] = *suspect;
    judge->suspects.count = kept;
}

static void measure_spread(Judge *judge, bool is_pattern, Noise *noise) {
    const RuleSide *side = is_pattern ? &judge->sides->pattern : &judge->sides->unfolded;
    const Tensors *plain = is_pattern ? &judge->before : &judge->after;
    if (side->coarsest_float == SCALAR_UNKNOWN || !judge->suspects.count) return;
    Arena *arena = arena_create(judge->ctx);
    Tensors noisy = {0};
    if (!run_for_results(judge, arena, side, noise, &noisy)) {
        vec_each(suspect, &judge->suspects) {
            const Tensor *first = plain->items[suspect->output], *second = noisy.items[suspect->output];
            double *spread = is_pattern ? &suspect->pattern_spread : &suspect->replacement_spread;
            if (shape_equal(&first->shape, &second->shape))
                *spread = fmax(*spread, distance(first, second, suspect->index));
        }
        drop_explained(judge);
    }
    arena_destroy(arena);
}

// A side that cancels away all its digits is noisy enough to explain anything. So where the inputs are typical, the
// sides may not be far apart in most elements, whatever the reason.
static bool has_lost_all_precision(const Judge *judge) {
    enum { FEWEST_ELEMENTS = 16, TYPICAL_LARGEST = 4 };
    static const double FAR = 0.02;
    if (!judge->leniency.is_typical || judge->leniency.inexact > 0 || judge->survey.has_made_non_finite ||
        float_tolerance(judge->sides->pattern.coarsest_float) > float_tolerance(SCALAR_FLOAT32))
        return false;
    int64_t total = 0, far = 0;
    vec_each(tensor, &judge->before) total += tensor_count(*tensor);
    vec_each(suspect, &judge->suspects) {
        const Tensor *before = judge->before.items[suspect->output], *after = judge->after.items[suspect->output];
        double gap = distance(before, after, suspect->index), size = fabs(tensor_get(before, suspect->index));
        far += scalar_is_float(before->dtype.storage) && isfinite(gap) && gap > FAR * fmax(size, TYPICAL_LARGEST);
    }
    return total >= FEWEST_ELEMENTS && 2 * far > total;
}

static void explain_by_rounding(Judge *judge) {
    enum { RUNS_BEFORE_GIVING_UP = 6, MANY_SUSPECTS = 256 };
    Context *ctx = judge->ctx;
    const RuleSide *pattern = &judge->sides->pattern;
    int mark = diagnostics_mark(ctx);
    survey_run(ctx, judge->arena, pattern->function, judge->inputs, &judge->survey);
    RunSurvey both = judge->survey;
    if (!both.may_have_rounded) survey_run(ctx, judge->arena, judge->sides->unfolded.function, judge->inputs, &both);
    diagnostics_retract(ctx, mark);
    for (int i = 0; judge->leniency.inexact > 0 && i < judge->before.count; i++)
        judge->magnitudes[i] = fmax(ordinary_magnitude(judge->before.items[i]), judge->survey.pointwise_operand);
    // Where the pattern's exp(x) vanishes, a replacement's exp(-x) must be allowed to overflow.
    judge->leniency.replacement_may_overflow |= judge->survey.has_lost_exponential;
    if (has_lost_all_precision(judge)) return;
    drop_explained(judge);

    // A replacement that computes in a coarser type than the pattern does is not excused for that.
    Noise before = {.random = {1}, .coarsest_float = both.may_have_rounded ? pattern->coarsest_float : SCALAR_UNKNOWN};
    Noise after = {.random = {2}, .coarsest_float = before.coarsest_float};
    before.doubt = judge->has_non_finite_input ? DOUBT_PRODUCTS : judge->leniency.pattern_doubt;
    if (pattern->tests_finiteness) before.doubt = DOUBT_NONE;
    if (judge->leniency.replacement_may_overflow) after.doubt = DOUBT_OVERFLOWS;
    int at_first = judge->suspects.count;
    for (int run = 0; run < MOST_NOISY_RUNS && judge->suspects.count; run++) {
        if (run >= RUNS_BEFORE_GIVING_UP && judge->suspects.count > MAX(at_first / 2, MANY_SUSPECTS)) break;
        measure_spread(judge, true, &before);
        measure_spread(judge, false, &after);
    }
}

// Describes the suspect on which the sides are furthest apart.
static Judgement describe_difference(const Judge *judge) {
    const Suspect *worst = judge->suspects.items;
    double widest = 0, excess = 0;
    vec_each(suspect, &judge->suspects) {
        const Tensor *before = judge->before.items[suspect->output];
        double gap = distance(before, judge->after.items[suspect->output], suspect->index);
        if (judge->leniency.inexact > 0)
            excess = fmax(excess, scalar_is_float(before->dtype.storage) ? gap / inexact_scale(judge, suspect) : gap);
        if (gap <= widest) continue;
        widest = gap;
        worst = suspect;
    }
    const Tensor *before = judge->before.items[worst->output];
    Text text = {.arena = judge->ctx->arena};
    if (judge->before.count > 1) text_printf(&text, "in output %d, ", worst->output);
    if (before->shape.rank) {
        text_append(&text, "at ");
        index_print(&text, &before->shape, worst->index);
        text_append(&text, " ");
    }
    text_append(&text, "the pattern gives ");
    element_print(&text, before, worst->index);
    text_append(&text, ", and the replacement ");
    element_print(&text, judge->after.items[worst->output], worst->index);
    return (Judgement){.verdict = VERDICT_DIFFERS,
                       .reason = text_string(&text),
                       .element = worst->index,
                       .excess = isfinite(excess) ? excess : 0};
}

static Judgement judge_sides(Judge *judge) {
    const Sides *sides = judge->sides;
    const char *reason = run_for_results(judge, judge->arena, &sides->pattern, NULL, &judge->before);
    if (reason) return (Judgement){.verdict = VERDICT_NO_CASE, .reason = reason, .element = -1};
    reason = run_for_results(judge, judge->arena, &sides->replacement, NULL, &judge->after);
    if (reason && sides->replacement.opaque_call)
        return (Judgement){.verdict = VERDICT_NO_CASE, .reason = reason, .element = -1};
    bool has_failed = reason != NULL;
    reason = has_failed ? format(judge->ctx->arena, "the replacement fails: %s", reason) : find_other_form(judge);
    if (reason)
        return (Judgement){.verdict = VERDICT_DIFFERS, .reason = reason, .element = -1, .has_failed = has_failed};

    for (int i = 0; i < sides->pattern.function->params.count; i++)
        judge->has_non_finite_input |= holds_non_finite(judge->inputs[i]);
    judge->magnitudes = NEW_ARRAY(judge->arena, double, judge->before.count);
    find_suspects(judge);
    if (judge->suspects.count && sides->pattern.coarsest_float != SCALAR_UNKNOWN) explain_by_rounding(judge);
    return judge->suspects.count ? describe_difference(judge) : (Judgement){.verdict = VERDICT_AGREES, .element = -1};
}

Judgement compare_sides(Context *ctx, const Sides *sides, const Value *inputs, Leniency leniency) {
    Judge judge = {.ctx = ctx, .arena = arena_create(ctx), .sides = sides, .inputs = inputs, .leniency = leniency};
    Judgement judgement = judge_sides(&judge);
    arena_destroy(judge.arena);
    return judgement;
}
