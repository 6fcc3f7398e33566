// The range of real numbers that each tensor's type spans.
#include <float.h>

#include "sema/ops/quantised/fixed_point.h"
#include "sema/quantise/choose/choose.h"

// Other inputs reach beyond the extremes of the samples. In int16 room for them costs nothing that shows. State may go
// on growing for longer than the samples last, and an output that is clipped makes ties among a classifier's best.
#define INT16_HEADROOM 1.25
#define STATE_HEADROOM 2.0
#define OUTPUT_HEADROOM 1.1

// Each end of a range is tried at this share of its last place, down to about a tenth of where it began.
#define NARROWING_STEP 0.93
enum { NARROWING_STEPS = 32 };
// Clipping errors have one sign, so they add up where rounding errors cancel, and there are more of them on new inputs.
#define CLIPPING_WEIGHT 4.0

DType dtype_spanning(Arena *arena, RealRange range, Scalar storage) {
    double low = fmin(range.low, 0), high = fmax(range.high, 0);
    if (high - low < FLT_MIN * UINT16_MAX) high = 1;
    if (storage == SCALAR_INT16) return dtype_quantised(arena, SCALAR_INT16, fmax(-low, high) / INT16_MAX, 0);
    double scale = (high - low) / UINT8_MAX;
    return dtype_quantised(arena, SCALAR_INT8, scale, (int32_t)saturate(llround(INT8_MIN - low / scale), SCALAR_INT8));
}

DType dtype_at_width(Quantiser *quantiser, const Node *node, Scalar storage) {
    Arena *arena = quantiser->ctx->arena;
    const Node *setter = range_setter(node);
    DType written = written_dtype(setter);
    if (written.storage == storage) return written;
    if (written.storage == SCALAR_UINT8 && storage == SCALAR_INT8)
        return dtype_quantised(arena, storage, dtype_scale(written, 0), dtype_zero_point(written, 0) + INT8_MIN);
    // TFLite's kernels, and the curves that an Ethos-U has built in, give these types and no other.
    bool is_share = node_is(node, "sigmoid") || node_is(node, "nn.softmax");
    if (is_share || node_is(node, "tanh")) {
        if (storage == SCALAR_INT16) return dtype_quantised(arena, storage, 0x1p-15, 0);
        return dtype_quantised(arena, storage, is_share ? 0x1p-8 : 0x1p-7, is_share ? INT8_MIN : 0);
    }
    const Fact *fact = fact_of(quantiser, setter);
    return dtype_spanning(arena, storage == SCALAR_INT16 ? fact->int16_range : fact->int8_range, storage);
}

static double bin_centre(RealRange range, int bin) {
    return range.low + (range.high - range.low) * (bin + 0.5) / RANGE_BINS;
}

// What the reader of a tensor makes of the middle of each bin: the table's result, or with no table the number itself.
static void read_bins(Context *ctx, const Node *table, RealRange range, float results[RANGE_BINS]) {
    for (int bin = 0; bin < RANGE_BINS; bin++) results[bin] = (float)bin_centre(range, bin);
    if (!table) return;
    Arena *scratch = arena_create(ctx);
    const Tensor *centres =
        &(Tensor){.dtype = PLAIN(SCALAR_FLOAT32), .shape = {.rank = 1, .dims = {RANGE_BINS}}, .data = results};
    const Tensor *read = run_on_floats(ctx, scratch, table, &centres, &centres->shape);
    if (read) memcpy(results, read->data, RANGE_BINS * sizeof *results);
    arena_destroy(scratch);
}

RealRange table_domain(Context *ctx, const Node *table, RealRange range, Scalar storage) {
    if (!(range.low < range.high) || has_pole_at_zero(table, node_operand(table, 0))) return range;
    float results[RANGE_BINS], least = INFINITY, most = -INFINITY;
    read_bins(ctx, table, range, results);
    for (int bin = 0; bin < RANGE_BINS; bin++) {
        least = fminf(least, results[bin]);
        most = fmaxf(most, results[bin]);
    }
    // A quarter of an int8 step of the result. The cap is for functions such as GELU, whose result has a long tail
    // that its own range may yet leave out.
    double tolerance = fmin(most - least, 8) * (storage == SCALAR_INT16 ? 0x1p-14 : 0x1p-10);
    int first = 0, last = RANGE_BINS - 1;
    while (first + 1 < last && fabsf(results[first + 1] - results[0]) < tolerance) first++;
    while (last - 1 > first && fabsf(results[last - 1] - results[RANGE_BINS - 1]) < tolerance) last--;
    return (RealRange){.low = first > 0 ? bin_centre(range, first) : range.low,
                       .high = last < RANGE_BINS - 1 ? bin_centre(range, last) : range.high};
}

// The table that is the only reader of a value, or NULL.
static const Node *table_after(const Node *node) {
    return only_user(node) && is_table(only_user(node)) ? only_user(node) : NULL;
}

static RealRange scaled_range(RealRange range, double factor) {
    return (RealRange){.low = range.low * factor, .high = range.high * factor};
}

// An int16 table has 512 straight segments over the whole type, so each doubling of the range quadruples its error.
static RealRange int16_table_range(Context *ctx, const Node *table, RealRange range) {
    if (has_pole_at_zero(table, node_operand(table, 0))) return scaled_range(range, INT16_HEADROOM);
    range = table_domain(ctx, table, range, SCALAR_INT16);
    // Hard-swish bends at -3 and 3, which are put on the ends of segments.
    double segments_to_bend = floor(256 * 3 / fmax(-range.low, range.high));
    if (node_is(table, "nn.hard_swish") && segments_to_bend >= 1 && segments_to_bend <= 256)
        range.high = 256 * 3 / segments_to_bend;
    return range;
}

bool is_flag_input(Quantiser *quantiser, const Node *node) {
    const Fact *fact = fact_of(quantiser, node);
    bool is_compared = false;
    use_each(use, node) is_compared |= compares_with_number(use->user);
    return node->kind == NODE_PARAM && is_compared && fact->range.low >= 0 && fact->least_magnitude == fact->range.high;
}

static void set_ranges(Quantiser *quantiser, const Node *node) {
    Fact *fact = fact_of(quantiser, node);
    const Node *user = only_user(node), *table = table_after(node);
    fact->int8_range = fact->int16_range = fact->range;
    if (user && node_is(user, "nn.softmax") && isfinite(fact->least_peak) && arg_float(&user->call, "beta") > 0) {
        fact->int8_range.low = fmax(fact->range.low, fact->least_peak - softmax_depth(user, SCALAR_INT8));
        fact->int16_range.low = fmax(fact->range.low, fact->least_peak - softmax_depth(user, SCALAR_INT16));
    }
    if (is_flag_input(quantiser, node)) {
        // Its value is then 128 steps, which is exact in float32 too, so every comparison holds as it did.
        fact->int8_range = (RealRange){.low = 0, .high = fact->range.high * UINT8_MAX / 128};
        return;
    }
    if (quantiser->is_min_max) return;
    if (table) {
        fact->int8_range = table_domain(quantiser->ctx, table, fact->range, SCALAR_INT8);
        fact->int16_range = int16_table_range(quantiser->ctx, table, fact->range);
    } else if (!node_is(node, "clip")) {
        fact->int16_range = scaled_range(fact->int16_range, INT16_HEADROOM);
        if (is_end_value(quantiser, node)) fact->int8_range = scaled_range(fact->range, OUTPUT_HEADROOM);
    }
}

// The state and its next value get one type, so that nothing is rounded between two inferences.
static void join_state_ranges(Quantiser *quantiser) {
    const Nodes *params = &quantiser->function->params;
    for (int i = 1; i <= function_state_count(quantiser->function); i++) {
        Fact *now = fact_of(quantiser, range_setter(params->items[params->count - i]));
        Fact *next = fact_of(quantiser, quantiser->outputs.items[quantiser->outputs.count - i]);
        RealRange both = {.low = fmin(now->range.low, next->range.low),
                          .high = fmax(now->range.high, next->range.high)};
        now->int8_range = next->int8_range = both;
        now->int16_range = next->int16_range = scaled_range(both, quantiser->is_min_max ? 1 : STATE_HEADROOM);
    }
}

static bool rounds_its_result(const Node *node) {
    WeightedLayer layer;
    if (layer_of_product(node, &layer) || written_dtype(node).quant || written_dtype(range_setter(node)).quant)
        return false;
    if (node->kind == NODE_PARAM || chooses_type(node) || node_is(node, "nn.softmax")) return true;
    return node_is(node, "tuple_get") && node_is(node_operand(node, 0), "nn.lstm");
}

void choose_ranges(Quantiser *quantiser) {
    vec_each(item, &quantiser->nodes) {
        const Node *node = *item;
        if (!is_float_tensor(node)) continue;
        set_ranges(quantiser, node);
        Fact *point = fact_of(quantiser, range_setter(node));
        if (!point->rounder && point->channel_lows && rounds_its_result(node)) point->rounder = node;
    }
    join_state_ranges(quantiser);
}

bool may_be_clipped(const Quantiser *quantiser, const Node *point) {
    if (quantiser->is_min_max || quantiser->options.percentile > 0 || is_end_value(quantiser, point)) return false;
    const Function *function = quantiser->function;
    for (int i = 1; i <= function_state_count(function); i++)
        if (point == range_setter(function->params.items[function->params.count - i]) ||
            point == quantiser->outputs.items[quantiser->outputs.count - i])
            return false;
    // These read a value's extremes, or are far from linear in it, so gradients say little of what clipping does.
    use_each(use, point)
        if (node_is_any(use->user, (const char *[]){"nn.softmax", "nn.log_softmax", "exp", "max", "min", NULL}) ||
            has_pole_at_zero(use->user, point))
            return false;
    return !node_is_any(point, (const char *[]){"sigmoid", "tanh", "nn.softmax", "exp", NULL});
}

typedef struct ErrorModel {
    RealRange range; // that the bins cover
    const double *weights;
    float results[RANGE_BINS]; // of the reader, for each bin
} ErrorModel;

static int bin_of(RealRange range, double value) {
    return (int)fmin(fmax((value - range.low) / (range.high - range.low) * RANGE_BINS, 0), RANGE_BINS - 1);
}

// A value within the range has an error of step^2 / 12, times the square of the reader's slope. One outside it has
// the square of what clipping does to the reader's result.
static double error_within(const ErrorModel *model, RealRange kept) {
    int first = bin_of(model->range, kept.low), last = bin_of(model->range, kept.high);
    double step = (fmax(kept.high, 0) - fmin(kept.low, 0)) / UINT8_MAX;
    double step_in_bins = step / (model->range.high - model->range.low) * RANGE_BINS, error = 0;
    for (int bin = 0; bin < RANGE_BINS; bin++) {
        int nearest = (int)clamp(bin, first, last), lower = MIN(nearest, RANGE_BINS - 2);
        double rise = (model->results[lower + 1] - model->results[lower]) * step_in_bins;
        double clipping = model->results[bin] - model->results[nearest];
        error += model->weights[bin] * (rise * rise / 12 + CLIPPING_WEIGHT * clipping * clipping);
    }
    return error;
}

static void narrow_end(const ErrorModel *model, RealRange *kept, bool is_high) {
    RealRange tried = *kept;
    double *end = is_high ? &tried.high : &tried.low, least = error_within(model, *kept);
    *end = is_high ? model->range.high : model->range.low;
    if (is_high ? *end <= 0 : *end >= 0) return;
    for (int i = 0; i < NARROWING_STEPS && tried.low < tried.high; i++) {
        double error = error_within(model, tried);
        if (error < least) {
            least = error;
            *kept = tried;
        }
        *end *= NARROWING_STEP;
    }
}

// The histogram is of only some of the samples, and others may have reached further. So each end is moved out again, by
// the factor by which all the samples exceed those. Rare large inputs are then clipped no more than the usual ones.
static RealRange for_all_samples(const ErrorModel *model, RealRange kept) {
    int first = 0, last = RANGE_BINS - 1;
    while (first < last && model->weights[first] == 0) first++;
    while (last > first && model->weights[last] == 0) last--;
    RealRange all = model->range, seen = {.low = bin_centre(all, first), .high = bin_centre(all, last)};
    return (RealRange){.low = seen.low < 0 ? fmax(kept.low * all.low / seen.low, all.low) : all.low,
                       .high = seen.high > 0 ? fmin(kept.high * all.high / seen.high, all.high) : all.high};
}

double narrow_range(Quantiser *quantiser, const Node *point, const double weights[RANGE_BINS]) {
    RealRange *kept = &fact_of(quantiser, point)->int8_range;
    ErrorModel model = {.range = *kept, .weights = weights};
    read_bins(quantiser->ctx, table_after(point), *kept, model.results);
    double before = error_within(&model, *kept);
    if (!(before > 0)) return 1;
    narrow_end(&model, kept, true);
    narrow_end(&model, kept, false);
    narrow_end(&model, kept, true);
    *kept = for_all_samples(&model, *kept);
    return error_within(&model, *kept) / before;
}
