// Corrects each layer's bias for the mean error of its input.
//
// Rounding errors do not all cancel: small exponentials round to zero, and a table's straight segments lie on one side
// of its curve. Such a drift passes from layer to layer. So the quantised function is run one node at a time, each on
// all of a few samples. When it reaches a layer, those before it are corrected already, and what is left of the drift
// in its input is taken out of its bias.
#include "sema/ops/elements.h"
#include "sema/quantise/build/translate.h"

enum {
    // The means of a layer with one row for each sample are then off by 3% of its noise.
    DRIFT_SAMPLES = 32,
    // Every value that is alive is held for all those samples, so a model with larger values than this is left alone.
    MAX_VALUE_BYTES = 4 << 20,
};

// The correction takes about as long as two trials, so it is tried only if this share of the outputs' noise is a drift,
// or if the quality is not met.
#define LEAST_DRIFT_SHARE 0.05
// It is fitted to samples that it is then measured on, so a smaller gain than this is no real one.
#define LEAST_GAIN_DB 0.2

// What one node gave for each sample.
typedef struct NodeValues {
    Arena *arena; // goes after the last use
    Value *values;
    int uses_left;
} NodeValues;

typedef struct DriftRun {
    Quantiser *quantiser;
    int64_t stride, count; // of the samples
    int64_t current;       // the place among those of the one that is being run
    NodeValues *by_index;
    Map layers; // from a node of the quantised function to its rounded layer
} DriftRun;

static int64_t drift_stride(const Quantiser *quantiser) {
    return round_up(ceil_div(quantiser->samples->count, DRIFT_SAMPLES), quantiser->holds_out_samples ? 2 : 1);
}

bool is_drift_sample(const Quantiser *quantiser, int64_t sample) {
    return sample % drift_stride(quantiser) == 0;
}

// A kernel's result may point into an operand, which may go first.
static Value copied(Arena *arena, Value value) {
    if (value.kind == VALUE_TENSOR) {
        Tensor *copy = tensor_new(arena, value.tensor->dtype, &value.tensor->shape);
        tensor_copy(copy, value.tensor);
        return value_tensor(copy);
    }
    if (!value_is_sequence(value)) return value;
    value = value_tuple(arena, value.list->items, value.list->count);
    vec_each(item, value.list) *item = copied(arena, *item);
    return value;
}

static Value operand_value(void *data, Node *node) {
    const DriftRun *run = data;
    if (node->kind == NODE_LITERAL) return node->literal;
    if (node->kind == NODE_CONSTANT) return value_tensor(node->constant.tensor);
    return run->by_index[node->index].values[run->current];
}

static Value run_call(DriftRun *run, Arena *scratch, const Node *node) {
    Value args[MAX_OP_PARAMS];
    Call call = {.op = node->call.op, .signature = node->call.signature, .args = args};
    for (int i = 0; i < call.signature->count; i++)
        args[i] = value_map_nodes(scratch, node->call.args[i], operand_value, run);
    if (node_is(node, "tuple")) return args[0];
    if (node_is(node, "tuple_get")) return args[0].list->items[args[1].integer];
    return run_kernel(run->quantiser->ctx, scratch, &call, node->type, node->span);
}

static Value read_input(const DriftRun *run, Arena *scratch, const Node *param) {
    // Parameters are numbered first.
    const SampleSource *source = &run->quantiser->samples->inputs.items[param->index];
    const Tensor *sample = sample_read(run->quantiser->ctx, scratch, source, run->current * run->stride);
    if (!sample) return ERROR_VALUE;
    Tensor *typed = COPY_ARRAY(scratch, Tensor, sample, 1);
    typed->dtype = param->type->dtype;
    return value_tensor(typed);
}

static bool run_on_all_samples(DriftRun *run, Arena *scratch, const Node *node) {
    NodeValues *own = &run->by_index[node->index];
    own->arena = arena_create(run->quantiser->ctx);
    own->values = NEW_ARRAY(own->arena, Value, run->count);
    own->uses_left = node_use_count(node);
    for (run->current = 0; run->current < run->count; run->current++) {
        Value value = node->kind == NODE_PARAM ? read_input(run, scratch, node) : run_call(run, scratch, node);
        if (value.kind == VALUE_ERROR) return false;
        own->values[run->current] = copied(own->arena, value);
        arena_rewind(scratch, (ArenaMark){0});
    }
    for (int i = 0; i < node->operand_count; i++) {
        NodeValues *operand = &run->by_index[node_operand(node, i)->index];
        if (!operand->arena || --operand->uses_left > 0) continue;
        arena_destroy(operand->arena);
        operand->arena = NULL;
    }
    return true;
}

static void correct_layer(DriftRun *run, Arena *scratch, Node *image, RoundedLayer *rounded) {
    Context *ctx = run->quantiser->ctx;
    Node *x = node_operand(image, 0);
    int64_t count = element_count(x);
    float *errors = NEW_ARRAY(scratch, float, count);
    for (int64_t i = 0; i < count; i++) errors[i] = -rounded->drift_input_sum[i];
    for (run->current = 0; run->current < run->count; run->current++) {
        const Tensor *input = operand_value(run, x).tensor;
        for (int64_t i = 0; i < count; i++) errors[i] += (float)tensor_real(input, i);
    }
    const WeightedLayer *layer = &rounded->layer;
    const double *drifts =
        mean_result(ctx, scratch, layer, errors, run->count, tensor_converted(scratch, layer->weights, SCALAR_FLOAT32));
    rounded->biases = COPY_ARRAY(ctx->arena, double, rounded->biases, layer->channels);
    for (int64_t c = 0; c < layer->channels; c++) rounded->biases[c] -= drifts[c];
    replace_constant(ctx, image, image->operand_count - 1, quantised_biases(ctx->arena, rounded, x->type->dtype));
    arena_rewind(scratch, (ArenaMark){0});
}

static bool can_be_run_by_nodes(const Function *function) {
    block_each(node, function->body) {
        bool is_plain = node->call.op->run || node_is(node, "tuple") || node_is(node, "tuple_get");
        if (!is_plain || !type_is_static(node->type)) return false;
        if (node->type->kind == TYPE_TENSOR && type_bytes(node->type) > MAX_VALUE_BYTES) return false;
    }
    return function_state_count(function) == 0;
}

static bool correct_layers(Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    TranslationLog log = {0};
    Function *function = translate(quantiser, &log);
    if (!function) return false;
    Arena *arena = arena_create(ctx), *scratch = arena_create(ctx);
    Nodes nodes = function_number(arena, function);
    DriftRun run = {.quantiser = quantiser,
                    .stride = drift_stride(quantiser),
                    .count = ceil_div(quantiser->samples->count, drift_stride(quantiser)),
                    .by_index = NEW_ARRAY(arena, NodeValues, nodes.count)};
    vec_each(node, &quantiser->nodes) {
        RoundedLayer *rounded = fact_of(quantiser, *node)->rounded;
        if (rounded && rounded->drift_input_sum)
            map_put(arena, &run.layers, map_get(&log.images, rounded->layer.sum), rounded);
    }
    bool succeeded = true;
    for (int i = 0; succeeded && i < nodes.count; i++) {
        Node *node = nodes.items[i];
        if (node_is_leaf(node) && node->kind != NODE_PARAM) continue;
        if (map_get(&run.layers, node)) correct_layer(&run, scratch, node, map_get(&run.layers, node));
        succeeded = run_on_all_samples(&run, scratch, node);
        report_progress(ctx, "correcting biases", i + 1, nodes.count);
    }
    for (int i = 0; i < nodes.count; i++)
        if (run.by_index[i].arena) arena_destroy(run.by_index[i].arena);
    arena_destroy(scratch);
    arena_destroy(arena);
    return succeeded;
}

bool correct_drift(Quantiser *quantiser, const FloatOutputs *reference, MeasuredModel *best) {
    bool falls_short = best->quality.decibels < quantiser->options.quality_db;
    if ((best->quality.drift_share < LEAST_DRIFT_SHARE && !falls_short) || !can_be_run_by_nodes(best->function))
        return true;
    Map old_biases = {0};
    vec_each(node, &quantiser->nodes) {
        RoundedLayer *rounded = fact_of(quantiser, *node)->rounded;
        if (rounded) map_put(quantiser->ctx->arena, &old_biases, rounded, rounded->biases);
    }
    MeasuredModel candidate;
    if (!correct_layers(quantiser) || !build_and_measure(quantiser, reference, &candidate)) return false;
    if (candidate.quality.decibels > best->quality.decibels + LEAST_GAIN_DB) {
        *best = candidate;
        return true;
    }
    vec_each(node, &quantiser->nodes) {
        RoundedLayer *rounded = fact_of(quantiser, *node)->rounded;
        if (rounded) rounded->biases = map_get(&old_biases, rounded);
    }
    return true;
}
