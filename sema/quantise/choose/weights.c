// Rounds the weights of each layer, and corrects its bias for what that does to the mean of its result.
#include <float.h>

#include "sema/ops/elements.h"
#include "sema/quantise/choose/choose.h"

// The layers' inputs are observed on about this many samples, however many there are.
enum { OBSERVED_SAMPLES = 64, OBSERVED_STEPS = 1024 };

// NPUs that skip zeros need this pattern, known as 2:4 sparsity, in each run of neighbouring input channels.
enum { PRUNED_GROUP = 4, KEPT_OF_GROUP = 2 };

// A bias is kept below this many units of an int8 input's scale times the weights', to leave room in the accumulator.
#define LARGEST_BIAS_STEPS 0x1p28

void list_layers(Quantiser *quantiser) {
    Arena *arena = quantiser->ctx->arena;
    vec_each(node, &quantiser->nodes) {
        WeightedLayer layer;
        if (!layer_of_product(*node, &layer)) continue;
        Fact *fact = fact_of(quantiser, *node);
        fact->rounded = NEW(arena, RoundedLayer);
        fact->rounded->layer = layer;
        if (quantiser->is_min_max || quantiser->options.is_estimate) continue;
        fact->rounded->input_sum = NEW_ARRAY(arena, float, element_count(node_operand(*node, 0)));
        fact->rounded->drift_input_sum = NEW_ARRAY(arena, float, element_count(node_operand(*node, 0)));
        if (layer.kind != LAYER_OTHER && !fact->shares_weights)
            fact->rounded->covariance = covariance_new(arena, &layer);
    }
}

void observe_layers(Quantiser *quantiser, const RunTrace *trace) {
    int64_t wanted = function_state_count(quantiser->function) ? OBSERVED_STEPS : OBSERVED_SAMPLES;
    int64_t stride = MAX(quantiser->samples->count / wanted, 1);
    bool is_observed = trace->sample % (quantiser->holds_out_samples ? round_up(stride, 2) : stride) == 0;
    Arena *scratch = arena_create(quantiser->ctx);
    vec_each(node, &quantiser->nodes) {
        RoundedLayer *rounded = fact_of(quantiser, *node)->rounded;
        if (!rounded || !rounded->input_sum) continue;
        const Node *input = node_operand(*node, 0);
        if (is_drift_sample(quantiser, trace->sample))
            add_floats(rounded->drift_input_sum, trace_floats(trace, input), element_count(input));
        if (!is_observed) continue;
        add_floats(rounded->input_sum, trace_floats(trace, input), element_count(input));
        rounded->observed_count++;
        if (rounded->covariance) covariance_observe(scratch, rounded->covariance, &rounded->layer, trace);
    }
    arena_destroy(scratch);
}

// A layer's weights as a row for each output channel.
typedef struct WeightRows {
    int64_t rows, length;
    int64_t run; // how many neighbours in the tensor are of one output channel
    float *values;
    float *steps; // the values in units of their row's scale
    float *scales;
} WeightRows;

// Where element `k` of a row lies in the layer's tensor.
static int64_t place_in_tensor(const WeightRows *weights, int64_t row, int64_t k) {
    if (weights->run == weights->length) return row * weights->length + k;
    if (weights->run == 1) return k * weights->rows + row;
    return (k / weights->run * weights->rows + row) * weights->run + k % weights->run;
}

static WeightRows row_layout(const WeightedLayer *layer) {
    const Shape *shape = &layer->weights->shape;
    return (WeightRows){.rows = layer->channels,
                        .length = shape_count(shape) / layer->channels,
                        .run = shape_product(shape, layer->output_axis + 1, shape->rank)};
}

static WeightRows weight_rows(Context *ctx, Arena *scratch, const WeightedLayer *layer) {
    WeightRows weights = row_layout(layer);
    weights.values = NEW_ARRAY(scratch, float, weights.rows *weights.length);
    weights.steps = NEW_ARRAY(scratch, float, weights.rows *weights.length);
    weights.scales = NEW_ARRAY(ctx->arena, float, weights.rows);
    const float *stored = tensor_converted(scratch, layer->weights, SCALAR_FLOAT32)->data;
    for (int64_t row = 0; row < weights.rows; row++)
        for (int64_t k = 0; k < weights.length; k++)
            weights.values[row * weights.length + k] = stored[place_in_tensor(&weights, row, k)];
    return weights;
}

static float row_peak(const WeightRows *weights, int64_t row) {
    float peak = 0;
    for (int64_t k = 0; k < weights->length; k++) peak = MAX(fabsf(weights->values[row * weights->length + k]), peak);
    return peak;
}

// The coarsest scale at which the row is whole numbers that an int8 holds, or 0 if there is none.
static float exact_scale(const WeightRows *weights, int64_t row) {
    const float *values = weights->values + row * weights->length;
    float peak = row_peak(weights, row);
    for (int steps = 1; peak > 0 && steps <= -INT8_MIN; steps++) {
        float scale = peak / (float)steps;
        int64_t k = 0;
        while (k < weights->length && fabsf(values[k] / scale - rintf(values[k] / scale)) < 1e-3F &&
               values[k] / scale < INT8_MAX + 0.5F)
            k++;
        if (k == weights->length) return scale;
    }
    return 0;
}

// Weights that were quantised before, as in training, are whole multiples of their scales. They keep those.
static bool recover_scales(WeightRows *weights) {
    if (weights->length < 4) return false; // so few are whole multiples of something by chance
    for (int64_t row = 0; row < weights->rows; row++) {
        weights->scales[row] = exact_scale(weights, row);
        if (weights->scales[row] == 0 && row_peak(weights, row) > 0) return false;
    }
    return true;
}

static void settle_scales(WeightRows *weights, const double *biases, double input_scale) {
    float widest = 0;
    for (int64_t row = 0; row < weights->rows; row++) {
        weights->scales[row] =
            fmaxf(weights->scales[row], (float)(fabs(biases[row]) / (input_scale * LARGEST_BIAS_STEPS)));
        widest = fmaxf(widest, weights->scales[row]);
    }
    for (int64_t row = 0; row < weights->rows; row++) {
        if (weights->scales[row] < FLT_MIN) weights->scales[row] = widest < FLT_MIN ? 1 : widest;
        for (int64_t i = row * weights->length; i < (row + 1) * weights->length; i++)
            weights->steps[i] = weights->values[i] / weights->scales[row];
    }
}

bool can_be_pruned(Quantiser *quantiser, const RoundedLayer *rounded) {
    const WeightedLayer *layer = &rounded->layer;
    return quantiser->options.compresses_weights && layer->kind == LAYER_DENSE && rounded->covariance &&
           rounded->observed_count > 0 && layer->weights->shape.dims[layer->input_axis] >= PRUNED_GROUP;
}

double weight_noise(const RoundedLayer *rounded) {
    return rounded->noise * pow(rounded->coarseness, 2) + (rounded->is_pruned ? rounded->pruning_noise : 0);
}

// Marks all but the two weights of a group that add most to the variance of their row's result.
static void drop_least_of_group(const float *values, const double *variances, int64_t count, bool *is_dropped) {
    double worth[PRUNED_GROUP];
    for (int64_t i = 0; i < count; i++) worth[i] = (double)values[i] * values[i] * (variances[i] + DBL_EPSILON);
    for (int64_t i = 0; i < count; i++) {
        int better_count = 0;
        for (int64_t j = 0; j < count; j++) better_count += worth[j] > worth[i] || (worth[j] == worth[i] && j < i);
        is_dropped[i] |= better_count >= KEPT_OF_GROUP;
    }
}

// Which weights must be zero. Those that were pruned in training stay so, as the weights compress well only then.
static const bool *dropped_weights(Arena *scratch, const WeightRows *weights, const RoundedLayer *rounded) {
    int64_t length = weights->length, count = weights->rows * length;
    bool *is_dropped = NEW_ARRAY(scratch, bool, count);
    for (int64_t i = 0; i < count; i++) is_dropped[i] = weights->values[i] == 0;
    if (!rounded->is_pruned) return is_dropped;
    double *variances = NEW_ARRAY(scratch, double, length);
    for (int64_t k = 0; k < length; k++) variances[k] = input_variance(rounded->covariance, k);
    // A row has all the input channels for one tap of its window, and then for the next.
    int64_t channels = rounded->layer.weights->shape.dims[rounded->layer.input_axis];
    for (int64_t tap = 0; tap < count; tap += channels)
        for (int64_t c = 0; c < channels; c += PRUNED_GROUP)
            drop_least_of_group(weights->values + tap + c, variances + tap % length + c,
                                MIN(PRUNED_GROUP, channels - c), is_dropped + tap + c);
    return is_dropped;
}

static void store_weights(Arena *arena, const WeightRows *weights, RoundedLayer *rounded) {
    const WeightedLayer *layer = &rounded->layer;
    bool is_matrix = node_is(layer->product, "matmul");
    Quant quant = {.count = (int)weights->rows,
                   .axis = is_matrix ? 0 : layer->output_axis,
                   .scales = weights->scales,
                   .zero_points = NEW_ARRAY(arena, int32_t, weights->rows)};
    if (weights->rows == 1) quant.axis = PER_TENSOR;
    Shape matrix = {.rank = 2, .dims = {weights->rows, weights->length}};
    Tensor *tensor = tensor_new(arena, (DType){.storage = SCALAR_INT8, .quant = COPY_ARRAY(arena, Quant, &quant, 1)},
                                is_matrix ? &matrix : &layer->weights->shape);
    for (int64_t row = 0, i = 0; row < weights->rows; row++)
        for (int64_t k = 0; k < weights->length; k++, i++) {
            int64_t place = place_in_tensor(weights, row, k);
            ((int8_t *)tensor->data)[is_matrix ? i : place] = (int8_t)weights->steps[i];
        }
    rounded->weights = tensor;
}

const Tensor *weight_errors(Arena *arena, const RoundedLayer *rounded) {
    const WeightedLayer *layer = &rounded->layer;
    const Shape *shape = &layer->weights->shape;
    Tensor *errors = tensor_new(arena, PLAIN(SCALAR_FLOAT32), shape);
    const float *exact = tensor_converted(arena, layer->weights, SCALAR_FLOAT32)->data;
    const int8_t *steps = rounded->weights->data;
    WeightRows layout = row_layout(layer);
    bool is_matrix = node_is(layer->product, "matmul");
    for (int64_t row = 0; row < layout.rows; row++) {
        float scale = dtype_scale(rounded->weights->dtype, row);
        for (int64_t k = 0; k < layout.length; k++) {
            int64_t place = place_in_tensor(&layout, row, k);
            ((float *)errors->data)[place] =
                (float)steps[is_matrix ? row * layout.length + k : place] * scale - exact[place];
        }
    }
    return errors;
}

// A layer is linear, so the mean of its results is its result for the mean input.
double *mean_result(Context *ctx, Arena *scratch, const WeightedLayer *layer, float *input_sum, int64_t count,
                    const Tensor *weights) {
    double *means = NEW_ARRAY(scratch, double, layer->channels);
    Tensor input = {.dtype = PLAIN(SCALAR_FLOAT32), .shape = type_to_shape(node_operand(layer->product, 0)->type)};
    input.data = input_sum;
    const Tensor *sums = run_on_floats(ctx, scratch, layer->product, (const Tensor *[]){&input, weights}, NULL);
    if (!sums) return means;
    int64_t size = tensor_count(sums), run = shape_product(&sums->shape, layer->result_axis + 1, sums->shape.rank);
    double share = (double)layer->channels / (double)(size * count);
    for (int64_t i = 0; i < size; i++) means[i / run % layer->channels] += ((const float *)sums->data)[i] * share;
    return means;
}

static void correct_biases(Context *ctx, Arena *scratch, RoundedLayer *rounded) {
    const double *errors = mean_result(ctx, scratch, &rounded->layer, rounded->input_sum, rounded->observed_count,
                                       weight_errors(scratch, rounded));
    for (int64_t c = 0; c < rounded->layer.channels; c++) {
        rounded->bias_errors[c] = -errors[c];
        rounded->biases[c] -= errors[c];
    }
}

void round_layer(Quantiser *quantiser, RoundedLayer *rounded, double coarseness) {
    Context *ctx = quantiser->ctx;
    const WeightedLayer *layer = &rounded->layer;
    Arena *scratch = arena_create(ctx);
    WeightRows weights = weight_rows(ctx, scratch, layer);
    rounded->coarseness = coarseness;
    rounded->biases = tensor_reals(ctx->arena, layer->bias);
    rounded->bias_errors = NEW_ARRAY(ctx->arena, double, layer->channels);

    bool is_exact = coarseness == 1 && !rounded->is_pruned && recover_scales(&weights);
    for (int64_t row = 0; !is_exact && row < weights.rows; row++)
        weights.scales[row] = row_peak(&weights, row) * (float)coarseness / INT8_MAX;
    settle_scales(&weights, rounded->biases,
                  dtype_scale(dtype_at_width(quantiser, node_operand(layer->product, 0), SCALAR_INT8), 0));
    int64_t count = weights.rows * weights.length;
    const bool *is_dropped = dropped_weights(scratch, &weights, rounded);
    if (rounded->covariance && !is_exact)
        round_with_compensation(scratch, rounded->covariance, weights.steps, is_dropped, count);
    for (int64_t i = 0; i < count; i++)
        weights.steps[i] = is_dropped[i] ? 0 : fminf(fmaxf(roundf(weights.steps[i]), INT8_MIN), INT8_MAX);
    store_weights(ctx->arena, &weights, rounded);
    if (rounded->observed_count > 0) correct_biases(ctx, scratch, rounded);
    arena_destroy(scratch);
}
