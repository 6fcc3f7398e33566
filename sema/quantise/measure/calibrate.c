// Finds the range of every float tensor, and of each of its channels, in one pass over the samples.
#include <stdlib.h>

#include "sema/quantise/layers.h"
#include "sema/quantise/measure/measure.h"

enum {
    ENOUGH_SAMPLES = 32,
    // No score of a trained network comes near this, and the mildest mask that hides whole rows, -10,000 scaled by one
    // over the root of a head's depth, goes beyond it.
    MASKED_SCORE = -500,
    // The least size of a factor that may make a mask out of ones and zeros.
    MASK_FACTOR = 20,
};

// What is gathered of one value, beside its fact.
typedef struct Tally {
    const Node *node;
    Fact *fact;
    const Node *softmax;       // that reads it, or NULL
    float *lows[2], *highs[2]; // of each channel, over the even samples and over the odd ones
    bool is_mask_source, is_end;
    Variation variation; // of an end value
} Tally;

typedef struct Calibration {
    Quantiser *quantiser;
    VEC(Tally) tallies;
    void (*also)(Quantiser *quantiser, const RunTrace *trace);
} Calibration;

bool is_end_value(const Quantiser *quantiser, const Node *node) {
    for (int i = 0; i < quantiser->outputs.count - function_state_count(quantiser->function); i++)
        if (quantiser->outputs.items[i] == node) return true;
    use_each(use, node)
        if (use->user->kind == NODE_CALL && use->user->type->kind == TYPE_TENSOR && !is_real_tensor(use->user))
            return true;
    return false;
}

double softmax_depth(const Node *softmax, Scalar storage) {
    // All of a row together then comes to less than half a step of the result.
    double length = (double)softmax->type->dims[arg_int(&softmax->call, "axis")].value;
    return log(ldexp(length, scalar_bits(storage) + 1)) / arg_float(&softmax->call, "beta");
}

// Returns whether every value is a number.
VECTORISED static bool widen_channels(const float *values, int64_t count, int64_t channels, float *restrict lows,
                                      float *restrict highs) {
    for (const float *row = values; row < values + count; row += channels)
        for (int64_t c = 0; c < channels; c++) {
            lows[c] = row[c] < lows[c] ? row[c] : lows[c];
            highs[c] = row[c] > highs[c] ? row[c] : highs[c];
        }
    int has_nan = 0;
    for (int64_t i = 0; i < count; i++) has_nan |= isnan(values[i]);
    return !has_nan;
}

static double least_peak(const float *values, const Shape *shape, int axis) {
    int64_t length = shape->dims[axis], stride = shape_product(shape, axis + 1, shape->rank);
    float least = INFINITY;
    for (int64_t block = 0, count = shape_count(shape); block < count; block += length * stride)
        for (int64_t first = block; first < block + stride; first++) {
            float peak = -INFINITY;
            for (int64_t i = 0; i < length; i++) peak = MAX(peak, values[first + i * stride]);
            if (peak > MASKED_SCORE) least = MIN(least, peak);
        }
    return least;
}

static void report_not_finite(Context *ctx, const Node *node, int64_t sample) {
    error_at(ctx, node->span, "%s is not finite on sample %lld, so no scale can hold it", node_text(ctx, node),
             (long long)sample);
}

static bool add_to_tally(Tally *tally, const Tensor *tensor, int64_t sample) {
    Fact *fact = tally->fact;
    const float *values = tensor->data;
    int64_t count = tensor_count(tensor), channels = last_length(tally->node);
    float *lows = tally->lows[sample % 2], *highs = tally->highs[sample % 2];
    if (!widen_channels(values, count, channels, lows, highs)) return false;
    for (int64_t c = 0; c < channels; c++) {
        fact->range.low = MIN(fact->range.low, lows[c]);
        fact->range.high = MAX(fact->range.high, highs[c]);
    }
    if (!fact->infinite_sample && (fact->range.low == -INFINITY || fact->range.high == INFINITY))
        fact->infinite_sample = sample + 1;
    if (tally->softmax)
        fact->least_peak =
            fmin(fact->least_peak, least_peak(values, &tensor->shape, (int)arg_int(&tally->softmax->call, "axis")));
    for (int64_t i = 0; tally->is_mask_source && i < count; i++)
        if (values[i] != 0) fact->least_magnitude = MIN(fact->least_magnitude, fabsf(values[i]));
    if (tally->is_end) variation_add(&tally->variation, tensor);
    return true;
}

static bool see_run(void *data, const RunTrace *trace) {
    Calibration *calibration = data;
    vec_each(tally, &calibration->tallies) {
        if (add_to_tally(tally, trace->values[tally->node->index], trace->sample)) continue;
        report_not_finite(calibration->quantiser->ctx, tally->node, trace->sample);
        return false;
    }
    if (calibration->also) calibration->also(calibration->quantiser, trace);
    return true;
}

static bool is_large_product(const Node *user, const Node *operand) {
    if (!node_is(user, "multiply")) return false;
    const Tensor *factor = node_constant(node_operand(user, node_operand(user, 0) == operand ? 1 : 0));
    return factor && tensor_count(factor) > 0 && fabs(tensor_get(factor, 0)) >= MASK_FACTOR;
}

static float *filled(Arena *arena, int64_t count, float value) {
    float *values = NEW_ARRAY(arena, float, count);
    for (int64_t i = 0; i < count; i++) values[i] = value;
    return values;
}

static Tally start_tally(Quantiser *quantiser, const Node *node) {
    Fact *fact = fact_of(quantiser, node);
    *fact = (Fact){.range = {.low = INFINITY, .high = -INFINITY}, .least_magnitude = INFINITY, .least_peak = INFINITY};
    Tally tally = {.node = node, .fact = fact, .is_end = is_end_value(quantiser, node)};
    Shape shape = type_to_shape(node->type);
    if (tally.is_end) tally.variation = variation_new(quantiser->ctx->arena, &shape);
    for (int half = 0; half < 2; half++) {
        tally.lows[half] = filled(quantiser->ctx->arena, last_length(node), INFINITY);
        tally.highs[half] = filled(quantiser->ctx->arena, last_length(node), -INFINITY);
    }
    use_each(use, node) {
        if (node_is(use->user, "nn.softmax")) tally.softmax = use->user;
        tally.is_mask_source |= is_large_product(use->user, node) || compares_with_number(use->user);
    }
    return tally;
}

static int ascending(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

// A channel that answers to one rare thing, as those late in a classifier do, may be far larger on the next input than
// on any sample. The two halves of the samples show by how much: this is the factor between their peaks that all but a
// twentieth of the channels stay within.
static double peak_doubt(Arena *scratch, const Tally *tally) {
    int64_t channels = last_length(tally->node);
    double least = fmax(-tally->fact->range.low, tally->fact->range.high) * LEAST_CHANNEL_SHARE;
    if (!(least > 0 && least < INFINITY)) return 1;
    double *ratios = NEW_ARRAY(scratch, double, channels);
    for (int64_t c = 0; c < channels; c++) {
        double even = fmax(fmaxf(-tally->lows[0][c], tally->highs[0][c]), least);
        double odd = fmax(fmaxf(-tally->lows[1][c], tally->highs[1][c]), least);
        ratios[c] = fmax(even / odd, odd / even);
    }
    qsort(ratios, (size_t)channels, sizeof *ratios, ascending);
    return ratios[channels * 19 / 20];
}

static void finish_tally(Arena *scratch, const Tally *tally, int64_t samples) {
    Fact *fact = tally->fact;
    fact->energy = variation_energy(&tally->variation) / (double)samples;
    fact->peak_doubt = peak_doubt(scratch, tally);
    fact->channel_lows = tally->lows[0];
    fact->channel_highs = tally->highs[0];
    for (int64_t c = 0; c < last_length(tally->node); c++) {
        fact->channel_lows[c] = MIN(tally->lows[0][c], tally->lows[1][c]);
        fact->channel_highs[c] = MAX(tally->highs[0][c], tally->highs[1][c]);
    }
}

bool calibrate(Quantiser *quantiser, const char *step, void (*also)(Quantiser *quantiser, const RunTrace *trace)) {
    Context *ctx = quantiser->ctx;
    quantiser_list_nodes(quantiser);
    Calibration calibration = {.quantiser = quantiser, .also = also};
    vec_each(node, &quantiser->nodes) {
        WeightedLayer layer;
        if (is_real_tensor(*node) && type_is_static((*node)->type) && element_count(*node) > 0 &&
            !layer_of_product(*node, &layer))
            vec_push(ctx->arena, &calibration.tallies, start_tally(quantiser, *node));
    }
    int64_t samples = quantiser->samples->count;
    Playback playback = {.function = quantiser->function,
                         .samples = quantiser->samples,
                         .run_count = samples,
                         .step = step,
                         .detail = TRACE_VALUES,
                         .consume = see_run,
                         .data = &calibration};
    if (!play_samples(ctx, &playback)) return false;
    Arena *scratch = arena_create(ctx);
    vec_each(tally, &calibration.tallies) finish_tally(scratch, tally, samples);
    arena_destroy(scratch);
    return true;
}

bool check_ranges_are_finite(Quantiser *quantiser) {
    vec_each(node, &quantiser->nodes) {
        const Fact *fact = fact_of(quantiser, *node);
        RealRange kept = fact_of(quantiser, range_setter(*node))->range;
        if (!fact->infinite_sample || (isfinite(kept.low) && isfinite(kept.high))) continue;
        report_not_finite(quantiser->ctx, *node, fact->infinite_sample - 1);
        return false;
    }
    return true;
}

static bool varies(Quantiser *quantiser, const Node *node) {
    WeightedLayer layer;
    if (layer_of_product(node, &layer)) node = node_operand(node, 0);
    RealRange range = fact_of(quantiser, node)->range;
    return range.low < range.high;
}

void warn_of_poor_samples(Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    int64_t count = quantiser->samples->count;
    if (count < ENOUGH_SAMPLES) {
        warning_at(ctx, NO_SPAN, "too few samples: %lld may not show the range of every tensor", (long long)count);
        add_help(ctx, "give at least %d, and better a few hundred, of the kind that the model will see",
                 ENOUGH_SAMPLES);
    }
    // The warning is only where a value first stops varying, and not for all that follows from it.
    vec_each(item, &quantiser->nodes) {
        const Node *node = *item;
        const Fact *fact = fact_of(quantiser, node);
        bool is_first = node->kind == NODE_PARAM;
        for (int i = 0; i < node->operand_count; i++) is_first |= varies(quantiser, node_operand(node, i));
        bool is_mask = fact->range.high < MASKED_SCORE;
        if (is_first && is_float_tensor(node) && fact->channel_lows && !varies(quantiser, node) && !is_mask)
            warning_at(ctx, node->span, "%s is constant: it is %g in every sample, so its scale is a guess",
                       node_text(ctx, node), fact->range.low);
    }
}
