// Runs a chain of a U85. Each kernel computes a band of rows in 64 bits, takes them through its output stage, and
// leaves them in a chain buffer or in memory.
#include <inttypes.h>

#include "codegen/ethosu/sim/arithmetic.h"
#include "codegen/ethosu/sim/u85/u85.h"

typedef struct ChainRun {
    Datapath *datapath;
    Range rows;
    Plane links[ETHOSU_MAX_LINKS]; // as they are stored, with their zero points
} ChainRun;

// The value that an element of some type has, if its bits are the low ones of `bits`.
static int32_t as_element(int64_t bits, const Operand *type) {
    if (type->element_bytes == 1) return type->is_signed ? (int8_t)bits : (uint8_t)bits;
    if (type->element_bytes == 2) return type->is_signed ? (int16_t)bits : (uint16_t)bits;
    return (int32_t)bits;
}

// Returns the band of an elementwise kernel's operand, less its zero point.
static Plane load_operand(const ChainRun *run, const Operation *kernel, EthosuMapRole role) {
    const Operand *operand = &kernel->operands[role];
    Workspace *workspace = &run->datapath->planes[role];
    if (operand->name) return plane_load_rows(operand, run->rows, workspace);
    if (kernel->work.maps[role].storage != ETHOSU_IN_CHAIN) {
        Plane scalar = plane_in(workspace, (EthosuExtent){1, 1, 1}, (Range){0, 1});
        scalar.values[0] = kernel->scalar;
        return scalar;
    }
    Plane plane = plane_in(workspace, operand->extent, run->rows);
    const int32_t *stored = run->links[operand->region].values;
    for (int64_t i = 0, count = extent_count(plane.extent); i < count; i++)
        plane.values[i] = as_element(stored[i], operand) - operand->zero_point;
    return plane;
}

// The MAC array

static void load_accumulators(const Operand *source, const Plane *ofm, int64_t *sums) {
    for (int y = ofm->top; y < ofm->top + ofm->extent.height; y++)
        for (int x = 0; x < ofm->extent.width; x++)
            for (int c = 0; c < ofm->extent.depth; c++, sums++) {
                memcpy(sums, operand_at(source, operand_address(source, y, x, c)), (size_t)source->element_bytes);
                if (source->element_bytes == 4) *sums = (int32_t)*sums;
            }
}

VECTORISED static void multiply_matrices(const Plane *ifm, const Plane *ifm2, int64_t *sums) {
    int depth = ifm->extent.depth;
    for (int row = 0; row < ifm->extent.width; row++)
        for (int column = 0; column < ifm2->extent.width; column++, sums++) {
            const int32_t *a = plane_pixel(ifm, 0, row), *b = plane_pixel(ifm2, 0, column);
            int64_t sum = 0;
            for (int c = 0; c < depth; c++) sum += (int64_t)a[c] * b[c];
            *sums += sum;
        }
}

// The place of the first maximum goes above the low 16 bits, which the scale then drops.
static void find_maxima(const EthosuWork *work, const Plane *ifm, const Plane *ofm, int64_t *sums) {
    int taps = work->y.taps * work->x.taps, depth = ofm->extent.depth;
    int64_t step = work->mode == ETHOSU_POOL_ARGMAX_X ? depth : (int64_t)ifm->extent.width * depth;
    for (int64_t y = ofm->top; y < ofm->top + ofm->extent.height; y++)
        for (int64_t x = 0; x < ofm->extent.width; x++)
            for (int c = 0; c < depth; c++) {
                const int32_t *values = plane_pixel(ifm, y * work->y.stride, x * work->x.stride) + c;
                int64_t best = 0;
                for (int64_t tap = 1; tap < taps; tap++) best = values[tap * step] > values[best * step] ? tap : best;
                *sums++ = best << 16;
            }
}

static void pool_into(const EthosuWork *work, const Plane *ifm, const Plane *ofm, int64_t *sums, Arena *scratch) {
    int64_t count = (int64_t)ofm->extent.width * ofm->extent.depth, *totals = NEW_ARRAY(scratch, int64_t, count);
    bool is_fresh = work->accumulator_start == ETHOSU_START_RESET;
    for (int y = ofm->top; y < ofm->top + ofm->extent.height; y++, sums += count) {
        pool_row(work, ifm, y, work->mode == ETHOSU_POOL_AVERAGE, is_fresh ? sums : totals);
        for (int64_t i = 0; !is_fresh && i < count; i++)
            sums[i] = work->mode == ETHOSU_POOL_MAX   ? MAX(sums[i], totals[i])
                      : work->mode == ETHOSU_POOL_MIN ? MIN(sums[i], totals[i])
                                                      : sums[i] + totals[i];
    }
}

static void accumulate(Datapath *datapath, const Operation *kernel, const DecodedFilter *filter, const Plane *ofm,
                       int64_t *sums) {
    const EthosuWork *work = &kernel->work;
    size_t bytes = (size_t)extent_count(ofm->extent) * sizeof *sums;
    if (work->accumulator_start == ETHOSU_START_KEPT) memcpy(sums, datapath->accumulators.data, bytes);
    else if (work->accumulator_start == ETHOSU_START_IFM2) load_accumulators(&kernel->operands[ETHOSU_IFM2], ofm, sums);
    else memset(sums, 0, bytes);
    if (work_is_pool(work, ETHOSU_POOL_NONE)) return;

    Plane ifm = plane_load_window(kernel, ofm, &datapath->planes[ETHOSU_IFM]);
    if (filter) {
        convolve_into(kernel, filter, &ifm, ofm, sums, datapath->scratch);
    } else if (work_is_matmul(work)) {
        Plane ifm2 = plane_load_rows(&kernel->operands[ETHOSU_IFM2], (Range){0, 1}, &datapath->planes[ETHOSU_IFM2]);
        multiply_matrices(&ifm, &ifm2, sums);
    } else if (work->mode >= ETHOSU_POOL_ARGMAX_X) {
        find_maxima(work, &ifm, ofm, sums);
    } else {
        pool_into(work, &ifm, ofm, sums, datapath->scratch);
    }
}

// An average has divided already, and OFM_SCALE does not act on it.
static bool scale_sums(const Operation *kernel, const Plane *ofm, int64_t *sums) {
    int64_t count = extent_count(ofm->extent), depth = ofm->extent.depth;
    if (work_is_pool(&kernel->work, ETHOSU_POOL_AVERAGE)) return true;
    if (kernel->is_scale_global) scale_all(sums, count, kernel->scale);
    for (int c = 0; !kernel->is_scale_global && c < depth; c++) {
        ChannelRecord record;
        if (!u85_read_record(kernel, c, &record)) return false;
        for (int64_t i = c; i < count; i += depth) sums[i] = apply_scale(sums[i] + record.bias, record.scale);
    }
    return true;
}

static bool run_array(Datapath *datapath, const Operation *kernel, const DecodedFilter *filter, const Plane *ofm,
                      int64_t *results) {
    const EthosuWork *work = &kernel->work;
    int64_t count = extent_count(ofm->extent), depth = ofm->extent.depth;
    bool has_output = work->maps[ETHOSU_OFM].storage != ETHOSU_NOWHERE;
    // The fast convolution saturates at 32 bits, which a clamp hides.
    if (filter && has_output && work->accumulator_start == ETHOSU_START_RESET &&
        work->maps[ETHOSU_OFM].element_bytes <= 4) {
        Plane ifm = plane_load_window(kernel, ofm, &datapath->planes[ETHOSU_IFM]);
        if (!convolve(kernel, filter, &ifm, ofm, datapath->scratch)) return false;
        bool has_saturated = false;
        for (int64_t i = 0; i < count; i++) {
            results[i] = ofm->values[i];
            has_saturated |= results[i] == INT32_MIN || results[i] == INT32_MAX;
        }
        if (!has_saturated || !kernel->activation.is_unclamped) return true;
    }
    accumulate(datapath, kernel, filter, ofm, results);
    for (int64_t i = 0; i < count; i++)
        if (results[i] != (int32_t)results[i] &&
            !check_accumulator(kernel, results[i], ofm, i / depth, (int)(i % depth)))
            return false;
    if (has_output) return scale_sums(kernel, ofm, results);
    memcpy(workspace_take(&datapath->accumulators, count * (int64_t)sizeof *results), results,
           (size_t)count * sizeof *results);
    return true;
}

// The output stage

// Returns base * 2^bits + slope * offset, for the segment of a 16-bit table that holds `value`.
static int64_t interpolate(const uint8_t *table, int64_t value, int bits) {
    enum { MIDDLE_SEGMENT = 256 };
    int16_t base_and_slope[2];
    memcpy(base_and_slope, table + ((value >> bits) + MIDDLE_SEGMENT) * sizeof base_and_slope, sizeof base_and_slope);
    return base_and_slope[0] * ((int64_t)1 << bits) + base_and_slope[1] * (value & ((1 << bits) - 1));
}

// `x` is in units of 1/0x3000.
static int64_t curve(const uint8_t *table, bool is_tanh, int64_t x) {
    int bits = is_tanh ? 8 : 9;
    int64_t limit = (256 << bits) - 1, y = interpolate(table, clamp(x, -limit, limit), bits) - (x < 0);
    return is_tanh ? (y + 128) >> 8 : (y + (1 << 24) + 512) >> 10;
}

static void look_up(const Operation *kernel, const uint8_t *table, int64_t *values, int64_t count) {
    const Activation *activation = &kernel->activation;
    int64_t entry_bytes = kernel->operands[ETHOSU_OFM].element_bytes, first = activation->is_signed ? INT8_MIN : 0;
    for (int64_t i = 0; i < count; i++) {
        if (activation->bytes == 2) {
            values[i] =
                entry_bytes == 4 ? interpolate(table, values[i], 7) : (interpolate(table, values[i], 7) + 64) >> 7;
        } else if (entry_bytes == 1) {
            values[i] = table[values[i] - first];
        } else {
            int32_t entry = 0;
            memcpy(&entry, table + (values[i] - first) * entry_bytes, (size_t)entry_bytes);
            values[i] = entry;
        }
    }
}

VECTORISED static void offset_and_clamp(int64_t *values, int64_t count, int zero_point, Range allowed) {
    for (int64_t i = 0; i < count; i++) values[i] = clamp(values[i] + zero_point, allowed.start, allowed.end - 1);
}

static bool activate(const Operation *kernel, int64_t *values, int64_t count) {
    const Activation *activation = &kernel->activation;
    const Operand *ofm = &kernel->operands[ETHOSU_OFM], *operand = &kernel->operands[OPERAND_TABLE];
    EthosuFunction function = kernel->work.function;
    const uint8_t *table = function ? operand_at(operand, operand->base[0]) : NULL;
    for (int64_t i = 0; function >= ETHOSU_TANH && i < count; i++)
        values[i] = curve(table, function == ETHOSU_TANH, values[i]);
    // Without the clamp, a narrow OFM keeps the low bits of a 32-bit result.
    int bits = function || !activation->is_unclamped ? 8 * activation->bytes : ofm->element_bytes == 8 ? 62 : 32;
    int64_t lowest = activation->is_signed || bits > 16 ? -((int64_t)1 << (bits - 1)) : 0,
            highest = lowest + ((int64_t)1 << bits) - 1;
    if (!activation->is_unclamped)
        offset_and_clamp(
            values, count, ofm->zero_point,
            (Range){clamp(activation->low, lowest, highest), clamp(activation->high, lowest, highest) + 1});
    for (int64_t i = 0; activation->is_unclamped && i < count; i++) {
        values[i] += ofm->zero_point;
        if (values[i] < lowest || values[i] > highest)
            return fault(&kernel->site, "overflow: the result %" PRId64 " does not fit %d bits", values[i], bits);
    }
    if (function == ETHOSU_TABLE) look_up(kernel, table, values, count);
    return true;
}

// Stores results one at a time, as those must be that are transposed, reversed or 64 bits wide.
static void scatter(Memory *memory, const Operation *kernel, const Plane *band, const int64_t *values) {
    const EthosuWork *work = &kernel->work;
    const Operand *ofm = &kernel->operands[ETHOSU_OFM];
    EthosuAxis axes[ETHOSU_AXIS_COUNT];
    for (int axis = 0; axis < ETHOSU_AXIS_COUNT; axis++) axes[axis] = ethosu_computed_axis(work->transposition, axis);
    for (int y = band->top; y < band->top + band->extent.height; y++)
        for (int x = 0; x < work->ofm.width; x++)
            for (int c = 0; c < work->ofm.depth; c++) {
                const int at[ETHOSU_AXIS_COUNT] = {work->reversal == ETHOSU_REVERSE_H ? work->ofm.height - 1 - y : y,
                                                   work->reversal == ETHOSU_REVERSE_W ? work->ofm.width - 1 - x : x,
                                                   work->reversal == ETHOSU_REVERSE_C ? work->ofm.depth - 1 - c : c};
                int channel = at[axes[ETHOSU_DEPTH]];
                int64_t place = operand_address(ofm, at[axes[ETHOSU_HEIGHT]], at[axes[ETHOSU_WIDTH]], channel),
                        end = place + ofm->element_bytes;
                memcpy(operand_at(ofm, place), values++, (size_t)ofm->element_bytes);
                memory_mark(memory, (Range){place, end}, true);
                if (ofm->bricks && channel == ofm->extent.depth - 1)
                    memory_mark(memory,
                                (Range){end, end + floor_mod(-ofm->extent.depth, ETHOSU_BRICK) * ofm->element_bytes},
                                false);
            }
}

// Kernels

static bool compute(const ChainRun *run, const Operation *kernel, const DecodedFilter *filter, const Plane *ofm,
                    int64_t *results) {
    const EthosuWork *work = &kernel->work;
    Datapath *datapath = run->datapath;
    if (u85_uses_array(work)) return run_array(datapath, kernel, filter, ofm, results);
    if (work->operation == ETHOSU_RESIZE) {
        Plane ifm = plane_load_rows(&kernel->operands[ETHOSU_IFM], sampled_range(&work->sampling_y, run->rows),
                                    &datapath->planes[ETHOSU_IFM]);
        u85_resize(kernel, &ifm, ofm, results);
        return true;
    }
    const Plane inputs[2] = {load_operand(run, kernel, ETHOSU_IFM), load_operand(run, kernel, ETHOSU_IFM2)};
    return u85_elementwise(kernel, inputs, ofm, results, datapath->scratch);
}

bool u85_run_rows(Datapath *datapath, const KernelChain *chain, const DecodedFilter *filter, Range rows) {
    ChainRun run = {.datapath = datapath, .rows = rows};
    EthosuExtent extent = chain->members[0].work.ofm;
    int64_t count = (rows.end - rows.start) * extent.width * extent.depth;
    int64_t *results = workspace_take(&datapath->results, count * (int64_t)sizeof *results);
    for (int i = 0; i < chain->count; i++) {
        const Operation *kernel = &chain->members[i];
        const Operand *target = &kernel->operands[ETHOSU_OFM];
        bool is_last = i == chain->count - 1;
        Plane ofm = plane_in(is_last ? &datapath->planes[ETHOSU_OFM] : &datapath->links[i], extent, rows);
        if (!compute(&run, kernel, filter, &ofm, results)) return false;
        if (is_last && !target->name) return true;
        if (!activate(kernel, results, count)) return false;
        for (int64_t j = 0; j < count; j++) ofm.values[j] = (int32_t)results[j];
        if (!is_last) run.links[i] = ofm;
        else if (work_reorders(&kernel->work) || target->element_bytes == 8)
            scatter(datapath->memory, kernel, &ofm, results);
        else plane_store(datapath->memory, target, &ofm);
    }
    return true;
}
