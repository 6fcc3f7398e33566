// Convolutions. Where the inputs and weights at hand prove that every sum fits 32 bits, vector loops do the work.
// Otherwise each sum is taken in 64 bits, and checked against the accumulator.
#include <inttypes.h>

#include "sim/ethosu/arithmetic.h"
#include "sim/ethosu/kernels.h"

#if defined(__x86_64__) && !defined(NPUS_PORTABLE)
#include <immintrin.h>
#define HAS_AVX2_PATH
#endif

enum { TILE = 4 }; // pixels that share each load of weights

// The scale records, with an array for each term so that they load as vectors.
typedef struct Records {
    int64_t *bias, *shift, *half, *nudge;
    uint32_t *multiplier;
    int64_t greatest_bias;
    bool are_narrow; // no product of a 32-bit value needs more than 64 bits
} Records;

typedef struct Convolution {
    const Operation *kernel;
    const Filter *filter;
    const Plane *ifm, *ofm;
    Records records;
    int64_t *taps; // for each, how many values it lies from the window's first
    int tap_count;
    Arena *scratch;
} Convolution;

static bool read_records(const Memory *memory, const Operation *kernel, Arena *scratch, Records *records) {
    int channels = kernel->work.ofm.depth, cores = memory->program->config->cores;
    int64_t *terms = NEW_ARRAY(scratch, int64_t, 4 * channels);
    *records = (Records){terms,
                         terms + channels,
                         terms + 2 * channels,
                         terms + 3 * channels,
                         NEW_ARRAY(scratch, uint32_t, channels),
                         .are_narrow = true};
    for (int c = 0; c < channels; c++) {
        const Operand *stream = &kernel->operands[OPERAND_SCALES + c % cores];
        int offset = c / cores * ETHOSU_SCALE_RECORD_BYTES;
        if (offset + ETHOSU_SCALE_RECORD_BYTES > stream->extent.depth)
            return fault(&kernel->site, "its scale stream of %d bytes has no record for channel %d",
                         stream->extent.depth, c);
        const uint8_t *record = memory->bytes + stream->base[0] + offset;
        uint32_t low_bias;
        Scale scale = {.shift = record[9], .rounding = kernel->scale.rounding};
        memcpy(&low_bias, record, sizeof low_bias);
        memcpy(&scale.multiplier, record + 5, sizeof scale.multiplier);
        if (scale.shift > 63) return fault(&kernel->site, "the shift of channel %d is %d, past 63", c, scale.shift);

        int64_t bias = records->bias[c] = (int8_t)record[4] * ((int64_t)1 << 32) + low_bias;
        records->multiplier[c] = scale.multiplier;
        records->shift[c] = scale.shift;
        records->half[c] = (int64_t)rounding_half(scale);
        records->nudge[c] = rounding_nudge(scale);
        records->greatest_bias = MAX(records->greatest_bias, bias < 0 ? -bias : bias);
        records->are_narrow &= scale.multiplier <= INT32_MAX && scale.shift < 63;
    }
    return true;
}

static const int32_t *window_of(const Convolution *conv, int64_t pixel) {
    const EthosuWork *work = &conv->kernel->work;
    return plane_pixel(conv->ifm, pixel / work->ofm.width * work->y.stride, pixel % work->ofm.width * work->x.stride);
}

static int64_t pixel_count(const Convolution *conv) {
    return (int64_t)conv->ofm->extent.height * conv->ofm->extent.width;
}

// The exact way

bool check_accumulator(const Operation *kernel, int64_t sum, int64_t pixel, int channel) {
    int bits = kernel->work.accumulator == ETHOSU_ACC_INT40 ? 40 : 32, width = kernel->work.ofm.width;
    if (sum >> (bits - 1) == sum >> 63) return true;
    return fault(&kernel->site,
                 "accumulator overflow: the sum %" PRId64 " for row %" PRId64 ", column %" PRId64
                 ", channel %d does not fit %d bits",
                 sum, pixel / width, pixel % width, channel, bits);
}

static int32_t scale_sum(const Convolution *conv, int64_t sum, int channel) {
    const Records *records = &conv->records;
    Scale scale = {records->multiplier[channel], (int)records->shift[channel], conv->kernel->scale.rounding};
    return saturate(apply_scale(sum + records->bias[channel], scale));
}

static bool convolve_wide(const Convolution *conv) {
    bool is_depthwise = conv->kernel->work.operation == ETHOSU_DEPTHWISE;
    int depth = conv->ofm->extent.depth, inputs = conv->filter->length / conv->tap_count;
    for (int64_t pixel = 0; pixel < pixel_count(conv); pixel++) {
        for (int c = 0; c < depth; c++) {
            const int32_t *window = window_of(conv, pixel) + (is_depthwise ? c : 0);
            const int16_t *weights = conv->filter->weights + filter_index(conv->filter, c, 0);
            int64_t sum = 0;
            for (int tap = 0; tap < conv->tap_count; tap++)
                for (int i = 0; i < inputs; i++)
                    sum +=
                        (int64_t)window[conv->taps[tap] + i] * weights[filter_index(conv->filter, 0, tap * inputs + i)];
            if (!check_accumulator(conv->kernel, sum, pixel, c)) return false;
            conv->ofm->values[pixel * depth + c] = scale_sum(conv, sum, c);
        }
    }
    return true;
}

// The fast way

// Gives `sums`, which has a row for each pixel of a tile, the products of `patches` with one group of a filter.
typedef void MultiplyTile(const int16_t *patches, const int16_t *weights, int64_t pairs, int32_t *sums, int64_t row);

static void multiply_tile(const int16_t *patches, const int16_t *weights, int64_t pairs, int32_t *sums, int64_t row) {
    for (int pixel = 0; pixel < TILE; pixel++) {
        int32_t totals[FILTER_GROUP] = {0};
        for (int64_t pair = 0; pair < pairs; pair++) {
            const int16_t *a = patches + 2 * (pixel * pairs + pair), *w = weights + 2 * FILTER_GROUP * pair;
            for (int c = 0; c < FILTER_GROUP; c++) totals[c] += a[0] * w[2 * c] + a[1] * w[2 * c + 1];
        }
        memcpy(sums + pixel * row, totals, sizeof totals);
    }
}

#ifdef HAS_AVX2_PATH
__attribute__((target("avx2"))) static void multiply_tile_avx2(const int16_t *patches, const int16_t *weights,
                                                               int64_t pairs, int32_t *sums, int64_t row) {
    __m256i low[TILE] = {0}, high[TILE] = {0};
    for (int64_t pair = 0; pair < pairs; pair++) {
        const __m256i *w = (const __m256i *)weights + 2 * pair;
        __m256i low_weights = _mm256_loadu_si256(w), high_weights = _mm256_loadu_si256(w + 1);
#pragma GCC unroll 4
        for (int pixel = 0; pixel < TILE; pixel++) {
            int32_t two_inputs;
            memcpy(&two_inputs, patches + 2 * (pixel * pairs + pair), sizeof two_inputs);
            __m256i a = _mm256_set1_epi32(two_inputs);
            low[pixel] = _mm256_add_epi32(low[pixel], _mm256_madd_epi16(a, low_weights));
            high[pixel] = _mm256_add_epi32(high[pixel], _mm256_madd_epi16(a, high_weights));
        }
    }
#pragma GCC unroll 4
    for (int pixel = 0; pixel < TILE; pixel++) {
        _mm256_storeu_si256((__m256i *)(sums + pixel * row), low[pixel]);
        _mm256_storeu_si256((__m256i *)(sums + pixel * row) + 1, high[pixel]);
    }
}
#endif

static MultiplyTile *choose_multiply_tile(void) {
#ifdef HAS_AVX2_PATH
    if (__builtin_cpu_supports("avx2")) return multiply_tile_avx2;
#endif
    return multiply_tile;
}

VECTORISED static void gather_patch(const Convolution *conv, const int32_t *window, int16_t *restrict patch) {
    // Without dilation the taps of a row follow one another.
    int together = conv->kernel->work.x.dilation == 1 ? conv->kernel->work.x.taps : 1;
    int length = together * conv->ifm->extent.depth;
    for (int tap = 0; tap < conv->tap_count; tap += together, patch += length) {
        const int32_t *values = window + conv->taps[tap];
        for (int i = 0; i < length; i++) patch[i] = (int16_t)values[i];
    }
}

// `apply_scale`, for narrow records and for sums that fit 32 bits with their bias.
VECTORISED static void scale_narrow(const Records *records, const int32_t *sums, int32_t *restrict results, int count) {
    for (int c = 0; c < count; c++) {
        int32_t value = sums[c] + (int32_t)records->bias[c];
        int64_t sign = value >> 31, rounding = records->half[c] + ((records->nudge[c] ^ sign) - sign);
        int64_t scaled = ((int64_t)value * (int32_t)records->multiplier[c] + rounding) >> records->shift[c];
        scaled = MAX(scaled, INT32_MIN);
        results[c] = (int32_t)MIN(scaled, INT32_MAX);
    }
}

static void scale_pixel(const Convolution *conv, const int32_t *sums, int64_t pixel) {
    int depth = conv->ofm->extent.depth;
    int32_t *results = conv->ofm->values + pixel * depth;
    if (conv->records.are_narrow) scale_narrow(&conv->records, sums, results, depth);
    else
        for (int c = 0; c < depth; c++) results[c] = scale_sum(conv, sums[c], c);
}

static void convolve_narrow(const Convolution *conv) {
    MultiplyTile *multiply = choose_multiply_tile();
    int64_t pairs = filter_pairs(conv->filter), row = round_up(conv->ofm->extent.depth, FILTER_GROUP);
    int16_t *patches = NEW_ARRAY(conv->scratch, int16_t, TILE * 2 * pairs);
    int32_t *sums = NEW_ARRAY(conv->scratch, int32_t, TILE * row);
    for (int64_t first = 0; first < pixel_count(conv); first += TILE) {
        int64_t count = MIN(pixel_count(conv) - first, TILE);
        for (int i = 0; i < count; i++) gather_patch(conv, window_of(conv, first + i), patches + 2 * pairs * i);
        for (int c = 0; c < row; c += FILTER_GROUP)
            multiply(patches, conv->filter->weights + 2 * pairs * c, pairs, sums + c, row);
        for (int i = 0; i < count; i++) scale_pixel(conv, sums + i * row, first + i);
    }
}

VECTORISED static void sum_taps(const Convolution *conv, const int32_t *window, const int32_t *weights,
                                int32_t *restrict sums) {
    int depth = conv->ofm->extent.depth;
    memset(sums, 0, (size_t)depth * sizeof *sums);
    for (int tap = 0; tap < conv->tap_count; tap++, weights += depth) {
        const int32_t *values = window + conv->taps[tap];
        for (int c = 0; c < depth; c++) sums[c] += values[c] * weights[c];
    }
}

static void depthwise_narrow(const Convolution *conv) {
    int64_t depth = conv->ofm->extent.depth;
    int32_t *weights = NEW_ARRAY(conv->scratch, int32_t, conv->tap_count * depth);
    int32_t *sums = NEW_ARRAY(conv->scratch, int32_t, depth);
    for (int tap = 0; tap < conv->tap_count; tap++)
        for (int c = 0; c < depth; c++)
            weights[tap * depth + c] = conv->filter->weights[filter_index(conv->filter, c, tap)];
    for (int64_t pixel = 0; pixel < pixel_count(conv); pixel++) {
        sum_taps(conv, window_of(conv, pixel), weights, sums);
        scale_pixel(conv, sums, pixel);
    }
}

// The greatest magnitude that an input may have: by its type if that is 8 bits, else as it is.
VECTORISED static int32_t greatest_input(const Operand *operand, const Plane *plane, bool *fits_16_bits) {
    int32_t low = 0, high = 0;
    if (operand->element_bytes == 1) {
        low = (operand->is_signed ? INT8_MIN : 0) - operand->zero_point;
        high = low + UINT8_MAX;
    } else {
        for (int64_t i = 0, count = extent_count(plane->extent); i < count; i++) {
            low = MIN(low, plane->values[i]);
            high = MAX(high, plane->values[i]);
        }
    }
    *fits_16_bits = low >= INT16_MIN && high <= INT16_MAX;
    return MAX(-low, high);
}

bool convolve(const Memory *memory, const Operation *kernel, const Filter *filter, const Plane *ifm, const Plane *ofm,
              Arena *scratch) {
    const EthosuWork *work = &kernel->work;
    Convolution conv = {kernel, filter, ifm, ofm, .tap_count = work->y.taps * work->x.taps, .scratch = scratch};
    if (!read_records(memory, kernel, scratch, &conv.records)) return false;
    conv.taps = NEW_ARRAY(scratch, int64_t, conv.tap_count);
    for (int tap = 0; tap < conv.tap_count; tap++)
        conv.taps[tap] =
            plane_pixel(ifm, tap / work->x.taps * work->y.dilation, tap % work->x.taps * work->x.dilation) -
            ifm->values;

    bool fits_16_bits;
    int64_t greatest_sum = greatest_input(&kernel->operands[ETHOSU_IFM], ifm, &fits_16_bits) * filter->greatest_sum;
    if (!fits_16_bits || greatest_sum > INT32_MAX) return convolve_wide(&conv);
    conv.records.are_narrow &= greatest_sum + conv.records.greatest_bias <= INT32_MAX;
    if (work->operation == ETHOSU_DEPTHWISE) depthwise_narrow(&conv);
    else convolve_narrow(&conv);
    return true;
}
