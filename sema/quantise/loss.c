// Runs the float and the quantised function side by side, and compares every layer.
#include <math.h>
#include <stdlib.h>

#include "sema/ops/elements.h"
#include "sema/quantise/quantiser.h"

enum { MAX_COMPARED_SAMPLES = 128 };

typedef struct Power {
    double signal, noise;
    int64_t count, equal;
} Power;

// One for each node whose image stands for all of its values.
typedef struct Probe {
    double floor; // values below it count as it, where a softmax makes nothing of them
    const double *expected;
    Power power;
} Probe;

typedef struct Comparison {
    Map probes; // by node, of either function
    Arena *arena;
} Comparison;

static void accumulate(Arena *arena, Power *power, const double *expected, const Tensor *found) {
    const double *stored = tensor_reals(arena, found);
    double scale = dtype_scale(found->dtype, 0), zero = dtype_zero_point(found->dtype, 0);
    for (int64_t i = 0, count = tensor_count(found); i < count; i++) {
        double error = scale * (stored[i] - zero) - expected[i];
        power->signal += expected[i] * expected[i], power->noise += error * error;
        power->count++, power->equal += error == 0;
    }
}

static void see_float(void *data, const Node *node, Value value) {
    Comparison *comparison = data;
    Probe *probe = map_get(&comparison->probes, node);
    if (!probe) return;
    double *values = tensor_reals(comparison->arena, value.tensor);
    for (int64_t i = 0, count = tensor_count(value.tensor); i < count; i++) values[i] = MAX(values[i], probe->floor);
    probe->expected = values;
}

static void see_quantised(void *data, const Node *node, Value value) {
    Comparison *comparison = data;
    Probe *probe = map_get(&comparison->probes, node);
    ArenaMark mark = arena_mark(comparison->arena);
    if (probe) accumulate(comparison->arena, &probe->power, probe->expected, value.tensor);
    arena_rewind(comparison->arena, mark);
}

static double noise_share(Power power) {
    return power.noise > 0 ? power.noise / power.signal : 0;
}

static double decibels(double share) {
    return -10 * log10(share);
}

static double added_noise(const LayerLoss *layer) {
    return pow(10, -layer->after / 10) - pow(10, -layer->before / 10);
}

static int worst_first(const void *a, const void *b) {
    const LayerLoss *first = a, *second = b;
    double difference = added_noise(second) - added_noise(first);
    return difference > 0 ? 1 : difference < 0 ? -1 : first->node->index - second->node->index;
}

// A node without a probe passes on the noise of its operands, to be counted at the next that has one.
static void rank_layers(Context *ctx, Function *quantised, const Map *probes, Losses *losses) {
    double *shares = NEW_ARRAY(ctx->arena, double, function_number(ctx->arena, quantised).count);
    block_each(node, quantised->body) {
        double before = 0;
        for (int i = 0; i < node->operand_count; i++) before = fmax(before, shares[node_operand(node, i)->index]);
        const Probe *probe = map_get(probes, node);
        shares[node->index] = probe && probe->power.signal > 0 ? noise_share(probe->power) : before;
        if (shares[node->index] > before)
            vec_push(ctx->arena, &losses->layers, (LayerLoss){node, decibels(before), decibels(shares[node->index])});
    }
    if (losses->layers.count) qsort(losses->layers.items, (size_t)losses->layers.count, sizeof(LayerLoss), worst_first);
}

// Whether the node's type leaves out values that it takes, because a later node drops them.
static bool is_narrowed_later(const Quantiser *quantiser, const Node *node) {
    RealRange own = fact_of(quantiser, node)->range, kept = fact_of(quantiser, range_setter(node))->range;
    return own.low < kept.low || own.high > kept.high;
}

static void place_probes(const Quantiser *quantiser, Map *probes) {
    Arena *arena = quantiser->ctx->arena;
    vec_each(item, &quantiser->nodes) {
        const Node *node = *item, *user = only_user(node);
        const Fact *fact = fact_of(quantiser, node);
        const Node *image = node->kind == NODE_PARAM ? fact->converted : fact->image;

        if (!image || image->kind != NODE_CALL || !is_float_tensor(node) || is_narrowed_later(quantiser, node) ||
            map_get(probes, image))
            continue;
        Probe *probe = NEW(arena, Probe);
        probe->floor = user && node_is(user, "nn.softmax") ? fact->range.low : -INFINITY;
        map_put(arena, probes, node, probe);
        map_put(arena, probes, image, probe);
    }
}

bool measure_losses(const Quantiser *quantiser, Function *quantised, Losses *losses) {
    Context *ctx = quantiser->ctx;
    Comparison comparison = {0};
    place_probes(quantiser, &comparison.probes);
    Playback exact = playback_start(ctx, quantiser->source), rounded = playback_start(ctx, quantised);
    Power *outputs = NULL;
    int64_t count = MIN(quantiser->samples->count, MAX_COMPARED_SAMPLES);
    for (int64_t run = 0; run < count; run++) {
        int64_t sample = function_state_count(quantised) ? run : run * quantiser->samples->count / count;
        comparison.arena = arena_create(ctx);
        if (!playback_run(&exact, quantiser->samples, sample, &(Observer){see_float, &comparison}) ||
            !playback_run(&rounded, quantiser->samples, sample, &(Observer){see_quantised, &comparison}))
            return false;
        if (!outputs) outputs = NEW_ARRAY(ctx->arena, Power, exact.outputs.count);
        for (int i = 0; i < exact.outputs.count; i++)
            accumulate(comparison.arena, &outputs[i], tensor_reals(comparison.arena, exact.outputs.items[i]),
                       rounded.outputs.items[i]);
        arena_destroy(comparison.arena);
        report_progress(ctx, "measuring the loss", run + 1, count);
    }
    for (int i = 0; i < exact.outputs.count; i++)
        vec_push(ctx->arena, &losses->outputs,
                 (OutputLoss){!scalar_is_float(exact.outputs.items[i]->dtype.storage),
                              decibels(noise_share(outputs[i])),
                              (double)outputs[i].equal / (double)MAX(outputs[i].count, 1)});
    rank_layers(ctx, quantised, &comparison.probes, losses);
    return true;
}
