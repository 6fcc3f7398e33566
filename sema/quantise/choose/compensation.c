// Rounds weights so that the errors of one cancel those of others, as GPTQ (Frantar et al., 2022) does.
//
// A layer's inputs are correlated, so much of one input can be predicted from the others. The weights of a row are
// rounded one input at a time, and the errors so far are handed on to the next weight by the coefficients of that
// prediction. Those are the unit triangular factor of the inputs' covariance (the LDLQ form of Chee et al., 2023).
// Inputs are taken in blocks, which bounds the time and memory that each weight costs. A depthwise layer counts
// as one long row, with a block for the taps of each channel.
#include <stdlib.h>

#include "sema/quantise/choose/choose.h"

enum {
    MAX_BLOCK_INPUTS = 384,
    MAX_DEPTHWISE_TAPS = 49,
    // Neighbouring pixels are much alike, so only this many of a sample's are observed.
    PIXELS_PER_SAMPLE = 96,
    ROWS_AT_ONCE = 64,
};

struct InputCovariance {
    int64_t length, block_length; // of a row of weights, and of each block but the last
    int64_t count;                // of the patches of inputs that were observed
    double *sums;                 // of each input
    float *products;              // a square for each block: the sums of the products of each two of its inputs
};

InputCovariance *covariance_new(Arena *arena, const WeightedLayer *layer) {
    InputCovariance *covariance = NEW(arena, InputCovariance);
    int64_t length = tensor_count(layer->weights) / layer->channels;
    int64_t block_length = ceil_div(length, ceil_div(length, MAX_BLOCK_INPUTS));
    if (layer->kind == LAYER_DEPTHWISE) {
        if (length > MAX_DEPTHWISE_TAPS) return NULL;
        length *= layer->channels;
    }
    *covariance = (InputCovariance){.length = length,
                                    .block_length = block_length,
                                    .sums = NEW_ARRAY(arena, double, length),
                                    .products = NEW_ARRAY(arena, float, length *block_length)};
    return covariance;
}

// Gives `count` of the layer's patches, each as a row of the inputs that meet one row of weights.
static const float *gather_patches(Arena *scratch, const WeightedLayer *layer, const RunTrace *trace, int64_t count) {
    const Node *input = node_operand(layer->product, 0);
    bool is_convolution = !node_is(layer->product, "matmul");
    const int64_t *dims = layer->weights->shape.dims;
    Patches patches =
        is_convolution ? patches_of(layer->product, dims[1], dims[2]) : (Patches){.height = 1, .width = 1};
    int64_t taps = patches.height * patches.width, channels = last_length(input);
    int64_t positions = element_count(layer->product) / layer->channels, *pixels = NEW_ARRAY(scratch, int64_t, taps);
    float *rows = NEW_ARRAY(scratch, float, count *taps *channels);
    for (int64_t i = 0; i < count; i++) {
        int64_t position = (i * positions / count + trace->run) % positions;
        pixels[0] = position;
        if (is_convolution) patch_pixels(&patches, position, pixels);
        for (int64_t tap = 0; tap < taps; tap++)
            if (pixels[tap] != OUTSIDE_IMAGE)
                memcpy(rows + (i * taps + tap) * channels, trace_floats(trace, input) + pixels[tap] * channels,
                       (size_t)channels * sizeof *rows);
    }
    return rows;
}

static void observe_dense(Arena *scratch, InputCovariance *covariance, const float *rows, int64_t count) {
    int64_t length = covariance->length;
    for (int64_t i = 0; i < count; i++)
        for (int64_t k = 0; k < length; k++) covariance->sums[k] += rows[i * length + k];
    for (int64_t first = 0; first < length; first += covariance->block_length) {
        FloatMatrix block = matrix_of(rows + first, count, MIN(covariance->block_length, length - first));
        block.row_stride = length;
        matrix_add_product(scratch, matrix_transposed(block), block,
                           covariance->products + first * covariance->block_length);
    }
}

// Each row is (tap, channel), so the channels are the lanes. `sums` has room for one of each.
VECTORISED static void observe_depthwise(InputCovariance *covariance, const float *rows, int64_t count,
                                         float *restrict sums) {
    int64_t length = covariance->length, taps = covariance->block_length, channels = length / taps;
    for (int64_t i = 0; i < taps; i++) {
        for (const float *row = rows; row < rows + count * length; row += length)
            for (int64_t c = 0; c < channels; c++) covariance->sums[c * taps + i] += row[i * channels + c];
        for (int64_t j = 0; j <= i; j++) {
            memset(sums, 0, (size_t)channels * sizeof *sums);
            for (const float *row = rows; row < rows + count * length; row += length)
                for (int64_t c = 0; c < channels; c++) sums[c] += row[i * channels + c] * row[j * channels + c];
            for (int64_t c = 0; c < channels; c++) {
                float *square = covariance->products + c * taps * taps;
                square[i * taps + j] += sums[c];
                square[j * taps + i] = square[i * taps + j];
            }
        }
    }
}

void covariance_observe(Arena *scratch, InputCovariance *covariance, const WeightedLayer *layer,
                        const RunTrace *trace) {
    ArenaMark mark = arena_mark(scratch);
    int64_t count = MIN(element_count(layer->product) / layer->channels, PIXELS_PER_SAMPLE);
    const float *rows = gather_patches(scratch, layer, trace, count);
    if (layer->kind == LAYER_DENSE) observe_dense(scratch, covariance, rows, count);
    else observe_depthwise(covariance, rows, count, NEW_ARRAY(scratch, float, layer->channels));
    covariance->count += count;
    arena_rewind(scratch, mark);
}

typedef struct RankedInput {
    double variance;
    int64_t index; // within its block
} RankedInput;

static int most_varied_first(const void *a, const void *b) {
    const RankedInput *first = a, *second = b;
    if (first->variance != second->variance) return first->variance < second->variance ? 1 : -1;
    return first->index < second->index ? -1 : 1;
}

// One block's inputs, in the order in which their weights are rounded.
typedef struct InputBlock {
    int64_t first, length;
    RankedInput *order;
    double *factor; // (length, length); only the part below the diagonal has a meaning in the end
} InputBlock;

static double covariance_at(const InputCovariance *covariance, const InputBlock *block, int64_t i, int64_t j) {
    const double *sums = covariance->sums + block->first;
    double count = (double)covariance->count;
    return covariance->products[block->first * covariance->block_length + i * block->length + j] / count -
           sums[i] * sums[j] / (count * count);
}

double input_variance(const InputCovariance *covariance, int64_t k) {
    int64_t first = k - k % covariance->block_length;
    InputBlock block = {.first = first, .length = MIN(covariance->block_length, covariance->length - first)};
    return fmax(covariance_at(covariance, &block, k - first, k - first), 0);
}

// Fills the lower triangle with the covariance. A larger diagonal makes the predictions cautious. It grows where there
// are few patches for each input, and with the means, whose squares have taken up some of float32's precision.
static void fill_damped(const InputCovariance *covariance, InputBlock *block) {
    int64_t length = block->length;
    double level = 0;
    for (int64_t i = 0; i < length; i++) {
        double mean = covariance->sums[block->first + i] / (double)covariance->count;
        block->order[i] = (RankedInput){.variance = covariance_at(covariance, block, i, i), .index = i};
        level += (block->order[i].variance + 0.003 * mean * mean) / (double)length;
    }
    qsort(block->order, (size_t)length, sizeof *block->order, most_varied_first);
    for (int64_t i = 0; i < length; i++) {
        for (int64_t j = 0; j <= i; j++)
            block->factor[i * length + j] =
                covariance_at(covariance, block, block->order[i].index, block->order[j].index);
        block->factor[i * length + i] += level * (0.01 + 0.1 * (double)length / (double)covariance->count);
    }
}

// Factors the covariance as L^T D L in place, from the last input to the first. False if it is not positive definite.
VECTORISED static bool factor_block(const InputBlock *block) {
    int64_t length = block->length;
    for (int64_t k = length - 1; k >= 0; k--) {
        double *row = block->factor + k * length, pivot = row[k];
        if (!(pivot > 0 && pivot < INFINITY)) return false;
        for (int64_t i = 0; i < k; i++) {
            double *restrict other = block->factor + i * length, share = row[i] / pivot;
            for (int64_t j = 0; j <= i; j++) other[j] -= share * row[j];
        }
        for (int64_t j = 0; j < k; j++) row[j] /= pivot;
    }
    return true;
}

// `errors` has room for ROWS_AT_ONCE of each input of the block.
VECTORISED static void round_rows(const InputBlock *block, float *steps, const bool *is_dropped, int64_t row_length,
                                  int64_t rows, float *errors) {
    for (int64_t k = 0; k < block->length; k++) {
        float handed_on[ROWS_AT_ONCE] = {0};
        for (int64_t j = 0; j < k; j++) {
            float share = (float)block->factor[k * block->length + j];
            for (int row = 0; row < ROWS_AT_ONCE; row++) handed_on[row] += share * errors[j * ROWS_AT_ONCE + row];
        }
        for (int64_t row = 0; row < rows; row++) {
            int64_t i = row * row_length + block->first + block->order[k].index;
            float rounded = is_dropped[i] ? 0 : fminf(fmaxf(rintf(steps[i] + handed_on[row]), -INT8_MAX), INT8_MAX);
            errors[k * ROWS_AT_ONCE + row] = steps[i] - rounded;
            steps[i] = rounded;
        }
    }
}

void round_with_compensation(Arena *scratch, const InputCovariance *covariance, float *steps, const bool *is_dropped,
                             int64_t count) {
    int64_t length = covariance->length, most = covariance->block_length, rows = count / length;
    InputBlock block = {.order = NEW_ARRAY(scratch, RankedInput, most),
                        .factor = NEW_ARRAY(scratch, double, most *most)};
    float *errors = NEW_ARRAY(scratch, float, most *ROWS_AT_ONCE);
    for (block.first = 0; covariance->count > 0 && block.first < length; block.first += most) {
        block.length = MIN(most, length - block.first);
        fill_damped(covariance, &block);
        if (!factor_block(&block)) continue;
        for (int64_t row = 0; row < rows; row += ROWS_AT_ONCE)
            round_rows(&block, steps + row * length, is_dropped + row * length, length, MIN(ROWS_AT_ONCE, rows - row),
                       errors);
    }
}
