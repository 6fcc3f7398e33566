// Finds the range of every float tensor: its extremes in one pass over the samples, and percentiles in a second.
#include <math.h>

#include "sema/ops/elements.h"
#include "sema/quantise/quantiser.h"

enum { BINS = 4096, ENOUGH_SAMPLES = 32 };

typedef struct Survey {
    Quantiser *quantiser;
    Arena *scratch;
    double *least_peaks;  // of the input of a softmax: the least of its rows' largest values
    int64_t **histograms; // NULL in the first pass
    const Node *culprit;  // the first whose value was NaN, or infinite where that is not a mask
} Survey;

static const Node *softmax_after(const Node *node) {
    const Node *user = only_user(node);
    return user && node_is(user, "nn.softmax") && arg_float(&user->call, "beta") > 0 ? user : NULL;
}

static double least_peak(const double *values, const Shape *shape, int axis) {
    int64_t length = shape->dims[axis], stride = shape_product(shape, axis + 1, shape->rank);
    double least = INFINITY;
    for (int64_t block = 0, count = shape_count(shape); block < count; block += length * stride)
        for (int64_t first = block; first < block + stride; first++) {
            double peak = -INFINITY;
            for (int64_t i = 0; i < length; i++) peak = MAX(peak, values[first + i * stride]);
            least = MIN(least, peak);
        }
    return least;
}

static void widen(Survey *survey, const Node *node, const Tensor *tensor, const double *values) {
    RealRange range = fact_of(survey->quantiser, node)->range;
    const Node *softmax = softmax_after(node);
    bool is_finite = true;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        range.low = MIN(range.low, values[i]), range.high = MAX(range.high, values[i]);
        is_finite &= values[i] < INFINITY && (softmax || values[i] > -INFINITY);
    }
    fact_of(survey->quantiser, node)->range = range;
    if (!is_finite && !survey->culprit) survey->culprit = node;
    if (softmax)
        survey->least_peaks[node->index] = fmin(
            survey->least_peaks[node->index], least_peak(values, &tensor->shape, (int)arg_int(&softmax->call, "axis")));
}

static void count_values(const Survey *survey, const Node *node, const double *values, int64_t count) {
    RealRange range = fact_of(survey->quantiser, node)->range;
    int64_t *bins = survey->histograms[node->index];
    double gain = range.high > range.low ? BINS / (range.high - range.low) : 0;
    for (int64_t i = 0; bins && i < count; i++) bins[(int)MIN(MAX((values[i] - range.low) * gain, 0), BINS - 1)]++;
}

static void see(void *data, const Node *node, Value value) {
    Survey *survey = data;
    if (value.kind != VALUE_TENSOR || !is_float_tensor(node)) return;
    ArenaMark mark = arena_mark(survey->scratch);
    const double *values = tensor_reals(survey->scratch, value.tensor);
    if (survey->histograms) count_values(survey, node, values, tensor_count(value.tensor));
    else widen(survey, node, value.tensor, values);
    arena_rewind(survey->scratch, mark);
}

static bool run_samples(Survey *survey, const char *step) {
    const Quantiser *quantiser = survey->quantiser;
    Context *ctx = quantiser->ctx;
    Playback playback = playback_start(ctx, quantiser->source);
    for (int64_t i = 0; i < quantiser->samples->count; i++) {
        if (!playback_run(&playback, quantiser->samples, i, &(Observer){see, survey})) return false;
        if (survey->culprit) {
            error_at(ctx, survey->culprit->span, "%s is not finite on sample %lld, so no scale can hold it",
                     node_text(ctx, survey->culprit), (long long)i);
            return false;
        }
        report_progress(ctx, step, i + 1, quantiser->samples->count);
    }
    arena_destroy(playback.arena);
    return true;
}

// Cuts off, at each end, as many whole bins as hold at most that share of the values.
static RealRange trimmed(RealRange range, const int64_t *bins, double share) {
    int64_t total = 0, below = 0, above = 0;
    for (int i = 0; i < BINS; i++) total += bins[i];
    int first = 0, last = BINS - 1;
    while (first < last && (double)(below += bins[first]) <= share * (double)total) first++;
    while (last > first && (double)(above += bins[last]) <= share * (double)total) last--;
    double width = (range.high - range.low) / BINS;
    return (RealRange){range.low + first * width, range.low + (last + 1) * width};
}

static bool take_percentiles(Survey *survey) {
    Quantiser *quantiser = survey->quantiser;
    Arena *arena = quantiser->ctx->arena;
    survey->histograms = NEW_ARRAY(arena, int64_t *, quantiser->nodes.count);
    vec_each(node, &quantiser->nodes)
        if (fact_of(quantiser, *node)->varies) survey->histograms[(*node)->index] = NEW_ARRAY(arena, int64_t, BINS);
    if (!run_samples(survey, "finding percentiles")) return false;
    for (int i = 0; i < quantiser->nodes.count; i++)
        if (survey->histograms[i])
            quantiser->facts[i].range =
                trimmed(quantiser->facts[i].range, survey->histograms[i], 1 - quantiser->options.percentile / 100);
    return true;
}

// Only where a value first stops varying, and not for all that follows from it.
static void warn_of_poor_samples(const Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    int64_t count = quantiser->samples->count;
    if (count < ENOUGH_SAMPLES) {
        warning_at(ctx, NO_SPAN, "too few samples: %lld may not show the range of every tensor", (long long)count);
        add_help(ctx, "give at least %d, and better a few hundred, of the kind that the model will see",
                 ENOUGH_SAMPLES);
    }
    vec_each(item, &quantiser->nodes) {
        const Node *node = *item;
        const Fact *fact = fact_of(quantiser, node);
        bool is_first = node->kind == NODE_PARAM;
        for (int i = 0; i < node->operand_count; i++) is_first |= fact_of(quantiser, node_operand(node, i))->varies;
        if (!is_first || fact->range.low != fact->range.high) continue;
        warning_at(ctx, node->span, "%s is constant: it is %g in every sample, so its scale is a guess",
                   node_text(ctx, node), fact->range.low);
    }
}

bool calibrate(Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    Survey survey = {quantiser, arena_create(ctx), NEW_ARRAY(ctx->arena, double, quantiser->nodes.count)};
    for (int i = 0; i < quantiser->nodes.count; i++) {
        quantiser->facts[i].range = (RealRange){INFINITY, -INFINITY};
        survey.least_peaks[i] = INFINITY;
    }
    if (!run_samples(&survey, "calibrating")) return false;
    vec_each(node, &quantiser->nodes) {
        Fact *fact = fact_of(quantiser, *node);
        fact->varies = fact->range.low < fact->range.high;
        const Node *softmax = softmax_after(*node);
        if (!softmax || !fact->varies) continue;
        // So far below its row's peak, all of a row together is less than a step of the result. Masks end up there.
        double length = (double)(*node)->type->dims[arg_int(&softmax->call, "axis")].value;
        double depth =
            log(ldexp(length, scalar_bits(quantiser->options.activations) + 1)) / arg_float(&softmax->call, "beta");
        fact->range.low = fmax(fact->range.low, survey.least_peaks[(*node)->index] - depth);
    }
    if (!quantiser->options.is_estimate) warn_of_poor_samples(quantiser);
    return quantiser->options.percentile >= 100 || take_percentiles(&survey);
}
