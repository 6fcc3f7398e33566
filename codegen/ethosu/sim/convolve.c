// Convolutions. Where the inputs and weights at hand prove that every sum fits 32 bits, vector loops do the work.
// Otherwise each sum is taken in 64 bits, and checked against the accumulator.
#include <inttypes.h>
#include <stdlib.h>

#include "codegen/ethosu/sim/arithmetic.h"
#include "codegen/ethosu/sim/decoder.h"
#include "codegen/ethosu/sim/vector.h"

typedef struct Convolution {
    const Operation *kernel;
    const DecodedFilter *filter;
    const Plane *ifm, *ofm;
    ChannelRecord *records;
    ScaleTerms *terms; // the records in the form for vectors; NULL if one of them cannot take it
    int64_t *taps;     // for each, how many values it lies from the window's first
    int tap_count;
    VectorLoops loops;
    Arena *scratch;
} Convolution;

const uint8_t *record_bytes(const Operation *kernel, int stream, int index, int channel) {
    const Operand *records = &kernel->operands[OPERAND_SCALES + stream];
    int offset = index * ETHOSU_SCALE_RECORD_BYTES;
    if (offset + ETHOSU_SCALE_RECORD_BYTES <= records->extent.depth)
        return operand_at(records, records->base[0] + offset);
    fault(&kernel->site, "its scale stream of %d bytes has no record for channel %d", records->extent.depth, channel);
    return NULL;
}

static const int32_t *window_of(const Convolution *conv, int64_t pixel) {
    const EthosuWork *work = &conv->kernel->work;
    return plane_pixel(conv->ifm, conv->ifm->top + pixel / work->ofm.width * work->y.stride,
                       pixel % work->ofm.width * work->x.stride);
}

static int64_t pixel_count(const Convolution *conv) {
    return (int64_t)conv->ofm->extent.height * conv->ofm->extent.width;
}

// The exact way

bool check_accumulator(const Operation *kernel, int64_t sum, const Plane *ofm, int64_t pixel, int channel) {
    static const int widths[] = {[ETHOSU_ACC_INT32] = 32, [ETHOSU_ACC_INT40] = 40, [ETHOSU_ACC_INT48] = 48};
    int bits = widths[kernel->work.accumulator], width = kernel->work.ofm.width;
    if (sum >> (bits - 1) == sum >> 63) return true;
    return fault(&kernel->site,
                 "accumulator overflow: the sum %" PRId64 " for row %" PRId64 ", column %" PRId64
                 ", channel %d does not fit %d bits",
                 sum, ofm->top + pixel / width, pixel % width, channel, bits);
}

static int32_t scale_sum(const Convolution *conv, int64_t sum, int channel) {
    return saturate(apply_scale(sum + conv->records[channel].bias, conv->records[channel].scale));
}

static int64_t exact_sum(const Convolution *conv, int64_t pixel, int channel) {
    int inputs = conv->filter->length / conv->tap_count;
    const int32_t *window = window_of(conv, pixel) + (conv->kernel->work.operation == ETHOSU_DEPTHWISE ? channel : 0);
    const int16_t *weights = conv->filter->weights + filter_index(conv->filter, channel, 0);
    int64_t sum = 0;
    for (int tap = 0; tap < conv->tap_count; tap++)
        for (int i = 0; i < inputs; i++)
            sum += (int64_t)window[conv->taps[tap] + i] * weights[filter_index(conv->filter, 0, tap * inputs + i)];
    return sum;
}

static bool convolve_wide(const Convolution *conv) {
    int depth = conv->ofm->extent.depth;
    for (int64_t pixel = 0; pixel < pixel_count(conv); pixel++) {
        for (int c = 0; c < depth; c++) {
            int64_t sum = exact_sum(conv, pixel, c);
            if (!check_accumulator(conv->kernel, sum, conv->ofm, pixel, c)) return false;
            conv->ofm->values[pixel * depth + c] = scale_sum(conv, sum, c);
        }
    }
    return true;
}

// The fast way

// NULL unless every sum with its bias, every multiplier and every result is sure to fit 32 signed bits.
static ScaleTerms *scale_terms(const Convolution *conv, int64_t greatest_sum) {
    // AVX2 cannot shift a signed 64-bit number. Adding this makes any product positive, and leaves a known excess.
    const uint64_t lift = (uint64_t)1 << 63;
    int depth = conv->ofm->extent.depth;
    ScaleTerms *all = NEW_ARRAY(conv->scratch, ScaleTerms, ceil_div(depth, SCALE_LANES));
    for (int c = 0; c < depth; c++) {
        ChannelRecord record = conv->records[c];
        Scale scale = record.scale;
        int64_t greatest = greatest_sum + llabs(record.bias);
        if (greatest > INT32_MAX || scale.multiplier > INT32_MAX || scale.shift > 62 ||
            apply_scale(greatest, scale) >= INT32_MAX)
            return NULL;
        ScaleTerms *terms = &all[c / SCALE_LANES];
        int i = c % SCALE_LANES, lane = scale_lane(i);
        terms->bias[i] = (int32_t)record.bias;
        terms->multiplier[i] = (int32_t)scale.multiplier;
        terms->excess[i] = (uint32_t)(lift >> scale.shift);
        terms->rounding[0][lane] = lift + (uint64_t)rounding_term(scale, false);
        terms->rounding[1][lane] = lift + (uint64_t)rounding_term(scale, true);
        terms->shift[lane] = (uint64_t)scale.shift;
    }
    return all;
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

// `sums` has room for a whole number of vectors.
static void scale_pixel(const Convolution *conv, int32_t *sums, int64_t pixel) {
    int depth = conv->ofm->extent.depth;
    if (conv->terms) conv->loops.scale(conv->terms, sums, ceil_div(depth, SCALE_LANES));
    else
        for (int c = 0; c < depth; c++) sums[c] = scale_sum(conv, sums[c], c);
    memcpy(conv->ofm->values + pixel * depth, sums, (size_t)depth * sizeof *sums);
}

static void convolve_narrow(const Convolution *conv) {
    int64_t pairs = filter_pairs(conv->filter), row = round_up(conv->ofm->extent.depth, FILTER_GROUP);
    int16_t *patches = NEW_ARRAY(conv->scratch, int16_t, TILE_PIXELS * 2 * pairs);
    int32_t *sums = NEW_ARRAY(conv->scratch, int32_t, TILE_PIXELS * row);
    for (int64_t first = 0; first < pixel_count(conv); first += TILE_PIXELS) {
        int64_t count = MIN(pixel_count(conv) - first, TILE_PIXELS);
        for (int i = 0; i < count; i++) gather_patch(conv, window_of(conv, first + i), patches + 2 * pairs * i);
        for (int c = 0; c < row; c += FILTER_GROUP)
            conv->loops.multiply_tile(patches, conv->filter->weights + 2 * pairs * c, pairs, sums + c, row);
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
    int32_t *sums = NEW_ARRAY(conv->scratch, int32_t, round_up(depth, SCALE_LANES));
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

static Convolution describe(const Operation *kernel, const DecodedFilter *filter, const Plane *ifm, const Plane *ofm,
                            Arena *scratch) {
    const EthosuWork *work = &kernel->work;
    Convolution conv = {.kernel = kernel,
                        .filter = filter,
                        .ifm = ifm,
                        .ofm = ofm,
                        .tap_count = work->y.taps * work->x.taps,
                        .scratch = scratch};
    conv.taps = NEW_ARRAY(scratch, int64_t, conv.tap_count);
    for (int tap = 0; tap < conv.tap_count; tap++)
        conv.taps[tap] =
            plane_pixel(ifm, ifm->top + tap / work->x.taps * work->y.dilation, tap % work->x.taps * work->x.dilation) -
            ifm->values;
    return conv;
}

void convolve_into(const Operation *kernel, const DecodedFilter *filter, const Plane *ifm, const Plane *ofm,
                   int64_t *sums, Arena *scratch) {
    Convolution conv = describe(kernel, filter, ifm, ofm, scratch);
    for (int64_t pixel = 0; pixel < pixel_count(&conv); pixel++)
        for (int c = 0; c < ofm->extent.depth; c++) *sums++ += exact_sum(&conv, pixel, c);
}

bool convolve(const Operation *kernel, const DecodedFilter *filter, const Plane *ifm, const Plane *ofm,
              Arena *scratch) {
    const EthosuWork *work = &kernel->work;
    Convolution conv = describe(kernel, filter, ifm, ofm, scratch);
    conv.records = NEW_ARRAY(scratch, ChannelRecord, work->ofm.depth);
    for (int c = 0; c < work->ofm.depth; c++)
        if (!site_decoder(&kernel->site)->read_record(kernel, c, &conv.records[c])) return false;

    bool fits_16_bits;
    int64_t greatest_sum = greatest_input(&kernel->operands[ETHOSU_IFM], ifm, &fits_16_bits) * filter->greatest_sum;
    if (!fits_16_bits || greatest_sum > INT32_MAX) return convolve_wide(&conv);
    conv.terms = scale_terms(&conv, greatest_sum);
    conv.loops = vector_loops();
    if (work->operation == ETHOSU_DEPTHWISE) depthwise_narrow(&conv);
    else convolve_narrow(&conv);
    return true;
}
