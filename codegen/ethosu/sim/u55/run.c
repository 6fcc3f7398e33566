// Runs a kernel of a U55 or U65, through its output stage.
#include <math.h>

#include "codegen/ethosu/sim/arithmetic.h"
#include "codegen/ethosu/sim/u55/u55.h"

enum { CURVE_POINTS = 256 };

static double logistic(double step) {
    return 65536 / (1 + exp(-step / 24));
}

// The points between which tanh and sigmoid interpolate. Each is moved by half the error at the middle of its segment.
static void trace_curve(int32_t curve[CURVE_POINTS]) {
    for (int i = 0; i < CURVE_POINTS - 1; i++) {
        double error = logistic(i + 0.5) - (logistic(i) + logistic(i + 1)) / 2;
        curve[i] = (int32_t)lround(logistic(i) + error / 2);
    }
    curve[CURVE_POINTS - 1] = UINT16_MAX;
}

// `x` is in units of 1/0x3000.
static int32_t built_in(const int32_t *curve, bool is_tanh, int64_t x) {
    int bits = is_tanh ? 8 : 9;
    int64_t magnitude = x < 0 ? -x : x, i = magnitude >> bits;
    int32_t y = is_tanh ? 0xFFFF00 : 0x1FFFC00;
    if (i < CURVE_POINTS - 1) y = (curve[i] << bits) + (int32_t)(magnitude % (1 << bits)) * (curve[i + 1] - curve[i]);
    if (is_tanh) return x >= 0 ? (y - (1 << 23) + 128) >> 8 : ((1 << 23) - y + 127) >> 8;
    return x >= 0 ? (y + 512) >> 10 : ((1 << 25) - y + 511) >> 10;
}

VECTORISED static void offset_and_clamp(int32_t *values, int64_t count, int zero_point, int low, int high) {
    int32_t least = low - zero_point, most = high - zero_point;
    for (int64_t i = 0; i < count; i++) {
        int32_t value = MAX(values[i], least);
        values[i] = MIN(value, most) + zero_point;
    }
}

// `lowest` is the value that the first entry stands for.
static void look_up(const Operation *kernel, const uint8_t *table, int lowest, int32_t *values, int64_t count) {
    if (kernel->activation.bytes == 2) {
        for (int64_t i = 0; i < count; i++) {
            int16_t base_and_slope[2];
            memcpy(base_and_slope, table + ((values[i] - lowest) >> 7) * sizeof base_and_slope, sizeof base_and_slope);
            values[i] = base_and_slope[0] + ((base_and_slope[1] * (values[i] & 127) + 64) >> 7);
        }
    } else if (kernel->operands[ETHOSU_OFM].element_bytes == 4) {
        for (int64_t i = 0; i < count; i++) memcpy(&values[i], table + (values[i] - lowest) * 4, 4);
    } else {
        for (int64_t i = 0; i < count; i++) values[i] = table[values[i] - lowest];
    }
}

// Takes scaled results to the values that are stored: zero point, clamp, and table or built-in function.
static void activate(const Operation *kernel, const uint8_t *table, int32_t *values, int64_t count) {
    const Activation *activation = &kernel->activation;
    const Operand *ofm = &kernel->operands[ETHOSU_OFM];
    if (ofm->element_bytes == 4 && !table) return;
    if (kernel->work.function == ETHOSU_TANH || kernel->work.function == ETHOSU_SIGMOID) {
        int32_t curve[CURVE_POINTS];
        trace_curve(curve);
        for (int64_t i = 0; i < count; i++)
            values[i] = built_in(curve, kernel->work.function == ETHOSU_TANH, values[i]);
    }
    int choices = 1 << 8 * activation->bytes, lowest = activation->is_signed ? -choices / 2 : 0;
    int highest = lowest + choices - 1;
    offset_and_clamp(values, count, ofm->zero_point, (int)clamp(activation->low, lowest, highest),
                     (int)clamp(activation->high, lowest, highest));
    if (table) look_up(kernel, table, lowest, values, count);
}

// An average divides by itself only if it is padded.
static bool pool(const Operation *kernel, const Plane *ifm, const Plane *ofm, Arena *scratch) {
    int64_t width = ofm->extent.width, depth = ofm->extent.depth, count = width * depth;
    int64_t *totals = NEW_ARRAY(scratch, int64_t, count);
    bool averages = work_is_pool(&kernel->work, ETHOSU_POOL_AVERAGE) && work_is_padded(&kernel->work);
    for (int row = 0; row < ofm->extent.height; row++) {
        bool fits = pool_row(&kernel->work, ifm, ofm->top + row, averages, totals);
        for (int64_t i = 0; !fits && i < count; i++)
            if (!check_accumulator(kernel, totals[i], ofm, row * width + i / depth, (int)(i % depth))) return false;
        scale_all(totals, count, kernel->scale);
        saturate_all(totals, count, ofm->values + row * count);
    }
    return true;
}

static bool compute(Datapath *datapath, const Operation *kernel, const DecodedFilter *filter, const Plane *ofm) {
    Plane ifm = plane_load_window(kernel, ofm, &datapath->planes[ETHOSU_IFM]);
    if (filter) return convolve(kernel, filter, &ifm, ofm, datapath->scratch);
    if (kernel->work.operation == ETHOSU_POOL) return pool(kernel, &ifm, ofm, datapath->scratch);
    int32_t scalar = kernel->scalar;
    Plane ifm2 = {.values = &scalar, .extent = {1, 1, 1}};
    if (kernel->operands[ETHOSU_IFM2].name)
        ifm2 = plane_load_rows(&kernel->operands[ETHOSU_IFM2], plane_rows(ofm), &datapath->planes[ETHOSU_IFM2]);
    return u55_elementwise(kernel, &ifm, &ifm2, ofm, datapath->scratch);
}

bool u55_run_rows(Datapath *datapath, const KernelChain *chain, const DecodedFilter *filter, Range rows) {
    const Operation *kernel = chain->members;
    Plane ofm = plane_in(&datapath->planes[ETHOSU_OFM], kernel->work.ofm, rows);
    if (!compute(datapath, kernel, filter, &ofm)) return false;
    const Operand *table = &kernel->operands[OPERAND_TABLE];
    activate(kernel, table->name ? operand_at(table, table->base[0]) : NULL, ofm.values, extent_count(ofm.extent));
    plane_store(datapath->memory, &kernel->operands[ETHOSU_OFM], &ofm);
    return true;
}
