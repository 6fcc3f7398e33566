// Compares the outputs of a quantised function with those of the float model.
#include <stdlib.h>

#include "sema/ops/elements.h"
#include "sema/quantise/measure/measure.h"

enum {
    // A comparison takes this many samples, or more of a small model's while they stay within the budget below.
    LEAST_COMPARED_SAMPLES = 64,
    MOST_COMPARED_SAMPLES = 512,
    COMPARED_ELEMENTS_BUDGET = 64 << 20, // computed in all the runs together
    REFERENCE_BYTES_BUDGET = 256 << 20,
    QUICK_DIVISOR = 8,
};

// A discrete output is held to the same figure as any other: a share of unequal elements counts as noise that is this
// many times smaller. The default quality then means that 90% are equal.
#define ERRORS_PER_NOISE 6.3

struct FloatOutputs {
    int64_t run_count;
    Tensors *outputs; // for each run
};

typedef struct OutputTally {
    Variation variation;   // of the expected values
    double *error_sums;    // of each element
    double squares, noise; // of those, and of the errors
    double *run_noise;     // the part of that from each run
    int64_t count, equal_count, same_class_count;
} OutputTally;

typedef struct Comparison {
    Quantiser *quantiser;
    const FloatOutputs *reference;
    int64_t stride; // from one run to the next, among the reference's
    OutputTally *tallies;
    int64_t right_count, float_right_count;
    Arena *scratch;
} Comparison;

typedef struct Recording {
    Arena *arena;
    FloatOutputs *reference;
} Recording;

static bool record_outputs(void *data, const RunTrace *trace) {
    const Recording *recording = data;
    vec_each(output, &trace->outputs) {
        Tensor *copy = tensor_new(recording->arena, (*output)->dtype, &(*output)->shape);
        tensor_copy(copy, *output);
        vec_push(recording->arena, &recording->reference->outputs[trace->run], copy);
    }
    return true;
}

static int64_t compared_runs(const Quantiser *quantiser) {
    int64_t elements = 1, output_bytes = 1;
    vec_each(node, &quantiser->nodes)
        if (is_float_tensor(*node)) elements += element_count(*node);
    vec_each(node, &quantiser->outputs)
        if (is_float_tensor(*node)) output_bytes += type_bytes((*node)->type);
    int64_t count = clamp(COMPARED_ELEMENTS_BUDGET / elements, LEAST_COMPARED_SAMPLES, MOST_COMPARED_SAMPLES);
    count = MIN(count, MAX(REFERENCE_BYTES_BUDGET / output_bytes, QUICK_DIVISOR));
    return MIN(count / QUICK_DIVISOR * QUICK_DIVISOR, measurable_samples(quantiser));
}

FloatOutputs *record_float_outputs(Quantiser *quantiser, Function *function) {
    Arena *arena = quantiser->ctx->arena;
    FloatOutputs *reference = NEW(arena, FloatOutputs);
    reference->run_count = compared_runs(quantiser);
    reference->outputs = NEW_ARRAY(arena, Tensors, reference->run_count);
    Playback playback = {.function = function,
                         .samples = quantiser->samples,
                         .run_count = reference->run_count,
                         .takes_odd_samples = quantiser->holds_out_samples,
                         .step = "running the float model",
                         .detail = TRACE_OUTPUTS,
                         .consume = record_outputs,
                         .data = &(Recording){.arena = arena, .reference = reference}};
    return play_samples(quantiser->ctx, &playback) ? reference : NULL;
}

static bool is_discrete(const Tensor *output) {
    return !scalar_is_float(output->dtype.storage) && !output->dtype.quant;
}

static bool is_scores(const Tensor *output) {
    return !is_discrete(output) && is_one_row(&output->shape);
}

// The class that an output names: its one integer, or the place of its greatest score. -1 for any other output.
static int64_t class_of(const Tensor *output) {
    if (is_discrete(output) && tensor_count(output) == 1) return tensor_get_int(output, 0);
    if (!is_scores(output)) return -1;
    int64_t best = 0;
    for (int64_t i = 1, count = tensor_count(output); i < count; i++)
        if (tensor_get(output, i) > tensor_get(output, best)) best = i;
    return best;
}

static void add_to_tally(OutputTally *tally, const Tensor *expected, const Tensor *found) {
    // An output whose length depends on the data may differ in that too.
    int64_t count = tensor_count(expected), found_count = tensor_count(found);
    for (int64_t i = 0; i < count; i++) {
        double exact = tensor_real(expected, i), error = (i < found_count ? tensor_real(found, i) : 0) - exact;
        tally->squares += exact * exact;
        tally->noise += error * error;
        if (i < tally->variation.count) tally->error_sums[i] += error;
        tally->equal_count += error == 0;
    }
    tally->count += count;
    variation_add(&tally->variation, expected);
    tally->same_class_count += class_of(expected) == class_of(found);
}

static bool compare_run(void *data, const RunTrace *trace) {
    Comparison *comparison = data;
    const Tensors *expected = &comparison->reference->outputs[trace->run * comparison->stride];
    for (int i = 0; i < expected->count; i++) {
        OutputTally *tally = &comparison->tallies[i];
        double before = tally->noise;
        add_to_tally(tally, expected->items[i], trace->outputs.items[i]);
        tally->run_noise[trace->run] = tally->noise - before;
    }
    const RowReader *labels = comparison->quantiser->samples->labels;
    if (!labels) return true;
    Context *ctx = comparison->quantiser->ctx;
    if (expected->count == 0 || (!is_scores(expected->items[0]) &&
                                 !(is_discrete(expected->items[0]) && tensor_count(expected->items[0]) == 1))) {
        error_in(ctx, labels->name, "labels need a model whose first output is one class, or one row of scores");
        return false;
    }
    const Tensor *label = rows_read(ctx, comparison->scratch, labels, trace->sample, 1);
    if (!label) return false;
    comparison->right_count += class_of(trace->outputs.items[0]) == tensor_get_int(label, 0);
    comparison->float_right_count += class_of(expected->items[0]) == tensor_get_int(label, 0);
    return true;
}

// Noise that is not a number counts as infinite.
static double ratio_db(double signal, double noise) {
    if (noise == 0) return INFINITY;
    return signal > 0 && noise < INFINITY ? decibels_of(noise / signal) : -INFINITY;
}

// Errors that have nothing in common leave a share of one over the runs in their means, which is not counted.
static double drift_share(const OutputTally *tally, int64_t runs) {
    double squares = 0;
    for (int64_t i = 0; i < tally->variation.count; i++) squares += tally->error_sums[i] * tally->error_sums[i];
    return tally->noise > 0 ? (squares / tally->noise - 1) / (double)runs : 0;
}

// Returns the nodes whose values depend on a ranking, as the boxes that a detector picks by their scores do.
static Map find_ranked(const Quantiser *quantiser, Arena *arena) {
    static const char *const RANKINGS[] = {"topk", "argmax", "argmin", "argsort", NULL};
    Map ranked = {0};
    vec_each(node, &quantiser->nodes) {
        bool is_ranked = node_is_any(*node, RANKINGS);
        for (int i = 0; i < (*node)->operand_count; i++) is_ranked |= map_get(&ranked, node_operand(*node, i)) != NULL;
        if (is_ranked) map_put(arena, &ranked, *node, *node);
    }
    return ranked;
}

static int compare_noise(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

// The least rounding turns a near tie, and an output that was picked by it is then another one altogether. So it may
// differ in as many runs as a discrete output may, and its noise is that of the others.
static void forgive_turned_ties(OutputTally *tally, int64_t runs, double quality_db) {
    const double most_share = 0.5; // however low the quality that is asked for
    if (!isfinite(tally->noise)) return;
    int64_t kept = runs - (int64_t)((double)runs * fmin(ERRORS_PER_NOISE * noise_share_of(quality_db), most_share));
    qsort(tally->run_noise, (size_t)runs, sizeof *tally->run_noise, compare_noise);
    tally->noise = 0;
    for (int64_t run = 0; run < kept; run++) tally->noise += tally->run_noise[run] * (double)runs / (double)kept;
}

static OutputQuality output_quality(const OutputTally *tally, const Tensor *example, int64_t runs) {
    OutputQuality output = {.is_discrete = is_discrete(example), .is_scores = is_scores(example)};
    double count = (double)MAX(tally->count, 1);
    if (output.is_discrete) {
        output.agreement = tally->count ? (double)tally->equal_count / count : 1;
        output.decibels = output.centred_db = ratio_db(ERRORS_PER_NOISE, 1 - output.agreement);
        return output;
    }
    output.agreement = (double)tally->same_class_count / (double)runs;
    output.decibels = ratio_db(tally->squares, tally->noise);
    output.centred_db = ratio_db(variation_energy(&tally->variation), tally->noise);
    return output;
}

bool measure_quality(Quantiser *quantiser, const FloatOutputs *reference, Function *quantised, bool is_quick,
                     Quality *quality) {
    Context *ctx = quantiser->ctx;
    const Tensors *examples = &reference->outputs[0];
    bool can_skip = is_quick && reference->run_count % QUICK_DIVISOR == 0 && function_state_count(quantised) == 0;
    Comparison comparison = {.quantiser = quantiser,
                             .reference = reference,
                             .stride = can_skip ? QUICK_DIVISOR : 1,
                             .tallies = NEW_ARRAY(ctx->arena, OutputTally, examples->count),
                             .scratch = arena_create(ctx)};
    Arena *arena = arena_create(ctx);
    for (int i = 0; i < examples->count; i++) {
        comparison.tallies[i].variation = variation_new(arena, &examples->items[i]->shape);
        comparison.tallies[i].error_sums = NEW_ARRAY(arena, double, tensor_count(examples->items[i]));
        comparison.tallies[i].run_noise = NEW_ARRAY(arena, double, reference->run_count);
    }
    int64_t runs = reference->run_count / comparison.stride;
    Playback playback = {.function = quantised,
                         .samples = quantiser->samples,
                         .run_count = runs,
                         .takes_odd_samples = quantiser->holds_out_samples,
                         .step = "measuring the result",
                         .detail = TRACE_OUTPUTS,
                         .consume = compare_run,
                         .data = &comparison};
    if (!play_samples(ctx, &playback)) return false;
    arena_destroy(comparison.scratch);
    *quality = (Quality){.sample_count = runs,
                         .has_accuracy = quantiser->samples->labels != NULL,
                         .decibels = INFINITY,
                         .centred_db = INFINITY,
                         .accuracy = (double)comparison.right_count / (double)runs,
                         .float_accuracy = (double)comparison.float_right_count / (double)runs};
    Map ranked = find_ranked(quantiser, arena);
    for (int i = 0; i < examples->count; i++) {
        quality->drift_share = fmax(quality->drift_share, drift_share(&comparison.tallies[i], runs));
        if (i < quantiser->outputs.count && map_get(&ranked, quantiser->outputs.items[i]))
            forgive_turned_ties(&comparison.tallies[i], runs, quantiser->options.quality_db);
        OutputQuality output = output_quality(&comparison.tallies[i], examples->items[i], runs);
        quality->decibels = fmin(quality->decibels, output.decibels);
        quality->centred_db = fmin(quality->centred_db, output.centred_db);
        vec_push(ctx->arena, &quality->outputs, output);
    }
    arena_destroy(arena);
    return true;
}
