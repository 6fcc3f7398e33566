// Measures what each rounding does to the outputs.
//
// A trace's gradient turns the errors of one tensor into one number: their effect on a sum of the outputs with random
// signs. Its square is, on average, the noise that they add there. The errors are the real ones, of rounding that
// tensor alone, so those that repeat from pixel to pixel count in full. Each channel's effect is squared by itself,
// which gives many numbers to average for each sample. That misses errors which all channels share, such as small
// squares that all round to zero, so the effect of the whole tensor is taken where it is clearly larger.
#include "sema/quantise/choose/choose.h"

enum {
    // The noise of a tensor with one channel is then known to about 30%, or a decibel.
    SENSITIVITY_SAMPLES = 24,
    // State needs time to reach the values that it has in use.
    SENSITIVITY_STEPS = 256,
};

// The whole tensor's noise is the mean of only one square for each sample, so this much of it may be chance.
#define WHOLE_DISCOUNT 0.7

// A rounding point.
typedef struct PointProbe {
    const Node *node;
    Fact *fact;
    DType dtype;                           // its int8 type before any narrowing
    double *histogram;                     // over its int8 range; NULL if that may not be narrowed
    double channel_squares, whole_squares; // the sums of the squared effects of each channel, and of the whole
} PointProbe;

// One way of rounding a layer's weights.
typedef struct LayerProbe {
    const WeightedLayer *layer;
    const Tensor *weight_errors;
    const double *bias_errors;
    double *noise; // where the result goes
} LayerProbe;

typedef struct Sensitivity {
    Quantiser *quantiser;
    Arena *scratch;
    VEC(PointProbe) probes;
    VEC(LayerProbe) layers;
} Sensitivity;

static double sum_of_squares(const float *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += (double)values[i] * values[i];
    return sum;
}

VECTORISED static void add_rounding_effects(const PointProbe *probe, const float *values, const float *gradient,
                                            float *restrict effects) {
    // Adding this and taking it away again rounds a float32 to a whole number, in a form that compilers vectorise.
    const float rounder = 0x1.8p23F;
    float scale = dtype_scale(probe->dtype, 0), inverse = 1 / scale;
    float low = (float)probe->fact->int8_range.low, high = (float)probe->fact->int8_range.high;
    int64_t channels = last_length(probe->node), count = element_count(probe->node);
    for (int64_t first = 0; first < count; first += channels)
        for (int64_t c = 0; c < channels; c++) {
            float x = values[first + c];
            x = x < low ? low : x;
            x = x > high ? high : x;
            effects[c] += gradient[first + c] * ((x * inverse + rounder - rounder) * scale - x);
        }
}

// A value whose gradient happens to be zero on these samples may matter on others, so every value also gets the mean
// of the weights. A zero is exact in any range, and what lies outside the range is of no account.
static void add_to_histogram(const PointProbe *probe, const float *values, const float *gradient) {
    int64_t count = element_count(probe->node);
    RealRange range = probe->fact->int8_range;
    float low = (float)range.low, gain = (float)(RANGE_BINS / (range.high - range.low));
    double mean = sum_of_squares(gradient, count) / (double)count;
    for (int64_t i = 0; i < count; i++) {
        float place = (values[i] - low) * gain;
        if (values[i] != 0 && place >= 0 && place < RANGE_BINS + 1)
            probe->histogram[MIN((int)place, RANGE_BINS - 1)] += (double)gradient[i] * gradient[i] + mean;
    }
}

static void probe_point(Arena *scratch, PointProbe *probe, const RunTrace *trace) {
    const Node *node = probe->node, *user = only_user(node);
    float *effects = NEW_ARRAY(scratch, float, last_length(node));
    add_rounding_effects(probe, trace_floats(trace, node), trace->gradients[node->index], effects);
    probe->channel_squares += sum_of_squares(effects, last_length(node));
    double whole = 0;
    for (int64_t c = 0; c < last_length(node); c++) whole += effects[c];
    probe->whole_squares += whole * whole;
    if (probe->histogram)
        add_to_histogram(probe, trace_floats(trace, node),
                         trace->gradients[(user && is_table(user) ? user : node)->index]);
}

// The errors of a layer's result are the layer itself, run with the errors of its weights and of its bias.
static double weight_effects(Context *ctx, Arena *scratch, const LayerProbe *probe, const RunTrace *trace) {
    const WeightedLayer *layer = probe->layer;
    const Tensor *operands[] = {trace->values[node_operand(layer->product, 0)->index], probe->weight_errors};
    const Tensor *result = run_on_floats(ctx, scratch, layer->product, operands, NULL);
    if (!result) return 0;
    const float *errors = result->data, *gradient = trace->gradients[layer->sum->index];
    float *effects = NEW_ARRAY(scratch, float, layer->channels);
    int64_t run = shape_product(&result->shape, layer->result_axis + 1, result->shape.rank);
    for (int64_t i = 0, count = tensor_count(result); i < count;)
        for (int64_t c = 0; c < layer->channels; c++)
            for (int64_t end = i + run; i < end; i++)
                effects[c] += gradient[i] * (errors[i] + (float)probe->bias_errors[c]);
    return sum_of_squares(effects, layer->channels);
}

static int64_t sensitivity_runs(const Quantiser *quantiser) {
    return MIN(measurable_samples(quantiser),
               function_state_count(quantiser->function) ? SENSITIVITY_STEPS : SENSITIVITY_SAMPLES);
}

static bool see_gradients(void *data, const RunTrace *trace) {
    Sensitivity *sensitivity = data;
    Quantiser *quantiser = sensitivity->quantiser;
    vec_each(probe, &sensitivity->probes) probe_point(sensitivity->scratch, probe, trace);
    vec_each(layer, &sensitivity->layers) {
        *layer->noise +=
            weight_effects(quantiser->ctx, sensitivity->scratch, layer, trace) / (double)sensitivity_runs(quantiser);
        arena_rewind(sensitivity->scratch, (ArenaMark){0});
    }
    arena_rewind(sensitivity->scratch, (ArenaMark){0});
    return true;
}

static void place_probes(Sensitivity *sensitivity, Arena *arena) {
    Quantiser *quantiser = sensitivity->quantiser;
    vec_each(node, &quantiser->nodes) {
        Fact *fact = fact_of(quantiser, *node);
        if (!fact->rounder) continue;
        PointProbe probe = {
            .node = *node, .fact = fact, .dtype = dtype_at_width(quantiser, fact->rounder, SCALAR_INT8)};
        if (fact->int8_range.high - fact->int8_range.low > 1e-30)
            probe.histogram = NEW_ARRAY(arena, double, RANGE_BINS);
        vec_push(arena, &sensitivity->probes, probe);
    }
}

static void place_layer_probes(Sensitivity *sensitivity, Arena *arena, RoundedLayer *rounded) {
    LayerProbe probe = {.layer = &rounded->layer,
                        .weight_errors = weight_errors(arena, rounded),
                        .bias_errors = rounded->bias_errors,
                        .noise = &rounded->noise};
    vec_push(arena, &sensitivity->layers, probe);
    if (!can_be_pruned(sensitivity->quantiser, rounded)) return;
    RoundedLayer pruned = *rounded;
    pruned.is_pruned = true;
    round_layer(sensitivity->quantiser, &pruned, 1);
    probe.weight_errors = weight_errors(arena, &pruned);
    probe.bias_errors = pruned.bias_errors;
    probe.noise = &rounded->pruning_noise;
    vec_push(arena, &sensitivity->layers, probe);
}

bool measure_sensitivities(Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    Arena *arena = arena_create(ctx);
    Sensitivity sensitivity = {.quantiser = quantiser, .scratch = arena_create(ctx)};
    place_probes(&sensitivity, arena);
    vec_each(probe, &sensitivity.probes)
        if (!may_be_clipped(quantiser, probe->node)) probe->histogram = NULL;
    vec_each(node, &quantiser->nodes) {
        RoundedLayer *rounded = fact_of(quantiser, *node)->rounded;
        if (rounded && element_count(*node) > 0) place_layer_probes(&sensitivity, arena, rounded);
    }
    // With these weights, each output's noise counts as a share of its own signal.
    Map weights = {0};
    vec_each(node, &quantiser->nodes) {
        double energy = fact_of(quantiser, *node)->energy;
        if (energy > 1e-30)
            map_put(arena, &weights, *node, COPY_ARRAY(arena, float, &(float){(float)(1 / sqrt(energy))}, 1));
    }
    Playback playback = {.function = quantiser->function,
                         .samples = quantiser->samples,
                         .run_count = sensitivity_runs(quantiser),
                         .takes_odd_samples = quantiser->holds_out_samples,
                         .step = "finding where precision matters",
                         .detail = TRACE_GRADIENTS,
                         .output_weights = &weights,
                         .consume = see_gradients,
                         .data = &sensitivity};
    if (!play_samples(ctx, &playback)) return false;
    vec_each(probe, &sensitivity.probes) {
        double share = probe->histogram ? narrow_range(quantiser, probe->node, probe->histogram) : 1;
        double squares = fmax(probe->channel_squares, WHOLE_DISCOUNT * probe->whole_squares);
        probe->fact->noise = fmin(squares / (double)playback.run_count * share, 1e30);
    }
    vec_each(probe, &sensitivity.layers) {
        // The pruned weights were rounded too, and that noise is counted by itself.
        RoundedLayer *rounded = fact_of(quantiser, probe->layer->product)->rounded;
        if (probe->noise == &rounded->pruning_noise) *probe->noise = fmax(*probe->noise - rounded->noise, 0);
    }
    arena_destroy(sensitivity.scratch);
    arena_destroy(arena);
    return true;
}

static bool count_values(void *data, const RunTrace *trace) {
    const Sensitivity *sensitivity = data;
    vec_each(probe, &sensitivity->probes) {
        RealRange range = probe->fact->int8_range;
        const float *values = trace_floats(trace, probe->node);
        double gain = RANGE_BINS / (range.high - range.low);
        for (int64_t i = 0, count = element_count(probe->node); probe->histogram && i < count; i++)
            probe->histogram[(int)MIN(MAX((values[i] - range.low) * gain, 0), RANGE_BINS - 1)]++;
    }
    return true;
}

// Cuts off, at each end, as many whole bins as hold at most that share of the values.
static RealRange trimmed(RealRange range, const double *counts, double share) {
    double total = 0;
    for (int i = 0; i < RANGE_BINS; i++) total += counts[i];
    int first = 0, last = RANGE_BINS - 1;
    for (double below = counts[first]; first < last && below <= share * total;) below += counts[++first];
    for (double above = counts[last]; last > first && above <= share * total;) above += counts[--last];
    double width = (range.high - range.low) / RANGE_BINS;
    return (RealRange){.low = range.low + first * width, .high = range.low + (last + 1) * width};
}

bool take_percentiles(Quantiser *quantiser) {
    Arena *arena = arena_create(quantiser->ctx);
    Sensitivity sensitivity = {.quantiser = quantiser};
    place_probes(&sensitivity, arena);
    Playback playback = {.function = quantiser->function,
                         .samples = quantiser->samples,
                         .run_count = quantiser->samples->count,
                         .step = "finding percentiles",
                         .detail = TRACE_VALUES,
                         .consume = count_values,
                         .data = &sensitivity};
    if (!play_samples(quantiser->ctx, &playback)) return false;
    vec_each(probe, &sensitivity.probes) {
        Fact *fact = probe->fact;
        if (probe->histogram)
            fact->int8_range = fact->int16_range =
                trimmed(fact->int8_range, probe->histogram, 1 - quantiser->options.percentile / 100);
    }
    arena_destroy(arena);
    return true;
}
