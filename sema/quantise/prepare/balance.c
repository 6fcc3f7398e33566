// A tensor has one scale, so a channel whose values are small beside the others' gets few steps. These two passes mend
// that. Equalising is after Nagel et al., "Data-free quantization" (2019), with ranges from calibration.
#include <stdlib.h>

#include "sema/ops/movement/selection.h"
#include "sema/quantise/choose/choose.h"
#include "sema/quantise/prepare/prepare.h"

void scale_constant(Context *ctx, const ChannelConstant *constant, const double *factors) {
    const Tensor *before = channel_constant(constant);
    Tensor *after = tensor_new(ctx->arena, before->dtype, &before->shape);
    int64_t run = shape_product(&before->shape, constant->axis + 1, before->shape.rank),
            channels = before->shape.dims[constant->axis];
    const float *from = before->data;
    float *to = after->data;
    for (int64_t i = 0, count = tensor_count(before); i < count;)
        for (int64_t c = 0; c < channels; c++)
            for (int64_t end = i + run; i < end; i++) to[i] = (float)(from[i] * factors[c]);
    replace_constant(ctx, constant->user, constant->operand, after);
}

// The share of its tensor's range that each channel may take up, in the member where that is most. NULL if no member
// tells.
static double *channel_shares(Quantiser *quantiser, Arena *scratch, const ChannelGroup *group) {
    double *shares = NULL;
    vec_each(member, &group->members) {
        const Fact *fact = fact_of(quantiser, member->node);
        double peak = fmax(-fact->range.low, fact->range.high);
        if (range_setter(member->node) != member->node || member->axis != member->node->type->rank - 1 ||
            !fact->channel_lows || !(peak > 0 && peak < INFINITY))
            continue;
        if (!shares) shares = NEW_ARRAY(scratch, double, group->channels);
        // The shorter side of the range is allowed to grow a little.
        double below = fmax(-fact->range.low, peak / 4), above = fmax(fact->range.high, peak / 4);
        for (int64_t c = 0; c < group->channels; c++) {
            double share =
                fmax(fmax(-fact->channel_lows[c] / below, fact->channel_highs[c] / above), LEAST_CHANNEL_SHARE);
            shares[c] = fmax(shares[c], fmin(share * fact->peak_doubt, 1));
        }
    }
    return shares;
}

// Adds, for each input channel of a dense layer, the mean square of its weights, with each row scaled to its peak.
static void add_column_squares(Arena *scratch, const WeightedLayer *layer, int64_t inputs, double *squares) {
    const float *weights = layer->weights->data;
    int64_t count = tensor_count(layer->weights), length = count / layer->channels;
    bool is_by_rows = layer->output_axis == 0;
    double *scaled = NEW_ARRAY(scratch, double, length);
    for (int64_t row = 0; row < layer->channels; row++) {
        double peak = 1e-30;
        for (int64_t k = 0; k < length; k++) {
            scaled[k] = weights[is_by_rows ? row * length + k : k * layer->channels + row];
            peak = MAX(fabs(scaled[k]), peak);
        }
        double share = (double)inputs / (peak * peak * (double)count);
        for (int64_t first = 0; first < length; first += inputs)
            for (int64_t c = 0; c < inputs; c++) squares[c] += scaled[first + c] * scaled[first + c] * share;
    }
}

// Channel c is stored divided by a number of at most 1. A depthwise layer has a scale for each channel, and so takes
// any such number for free. A dense layer's weights share a scale along each row, and lose what the channel gains, so
// the two meet half way. That is also as far as a channel below a clip may go, whose limit comes down with it.
static void equalise_group(Quantiser *quantiser, Arena *scratch, const ChannelGroup *group) {
    double *divisors = channel_shares(quantiser, scratch, group),
           *squares = NEW_ARRAY(scratch, double, group->channels);
    if (!divisors) return;
    bool has_dense_reader = false;
    vec_each(reader, &group->readers) {
        if (reader->kind != LAYER_DENSE) continue;
        has_dense_reader = true;
        add_column_squares(scratch, reader, group->channels, squares);
    }
    double most_square = 1e-30, most = 0, *inverses = NEW_ARRAY(scratch, double, group->channels);
    for (int64_t c = 0; c < group->channels; c++) most_square = fmax(most_square, squares[c]);
    for (int64_t c = 0; c < group->channels; c++) {
        if (group->has_clip || group->has_gate) divisors[c] = sqrt(divisors[c]);
        else if (has_dense_reader)
            divisors[c] = sqrt(divisors[c] / fmax(sqrt(squares[c] / most_square), LEAST_CHANNEL_SHARE));
        most = fmax(most, divisors[c]);
    }
    for (int64_t c = 0; c < group->channels; c++) {
        divisors[c] /= most;
        inverses[c] = 1 / divisors[c];
    }
    vec_each(constant, &group->constants)
        scale_constant(quantiser->ctx, constant, constant->is_reader ? divisors : inverses);
}

void equalise_channels(Quantiser *quantiser) {
    each_channel_group(quantiser, CHANGE_SCALE, equalise_group);
}

// No factor passes through a table, so there the channels are sorted by range, and cut into a few parts that each
// get scales and a table of their own. A part adds noise in proportion to the square of its range, times the squares
// of its depthwise weights. The cuts are made only if they lower the sum of that by this factor.
#define LEAST_CUT_GAIN 4.0
// Each further part costs some cycles, and must lower it by this one.
#define LEAST_PART_GAIN 1.5
// On MobileNetV3, five parts cost more cycles than they saved in int16.
enum { MAX_PARTS = 3 };

typedef struct TableChannel {
    RealRange range; // less what lies where the table is flat
    double weight;   // the sum of the squares of its depthwise weights
    int64_t index;
} TableChannel;

static double span_of(RealRange range) {
    return range.high - range.low;
}

static int narrowest_first(const void *a, const void *b) {
    const TableChannel *first = a, *second = b;
    if (span_of(first->range) != span_of(second->range)) return span_of(first->range) < span_of(second->range) ? -1 : 1;
    return first->index < second->index ? -1 : 1;
}

static TableChannel *sorted_channels(Quantiser *quantiser, Arena *scratch, const WeightedLayer *writer,
                                     const WeightedLayer *depthwise) {
    const Fact *fact = fact_of(quantiser, writer->sum);
    RealRange domain = table_domain(quantiser->ctx, only_user(writer->sum), fact->range, SCALAR_INT8);
    TableChannel *channels = NEW_ARRAY(scratch, TableChannel, writer->channels);
    const float *weights = depthwise->weights->data;
    for (int64_t c = 0; c < writer->channels; c++) {
        channels[c].index = c;
        channels[c].range = (RealRange){.low = fmin(fmax(fact->channel_lows[c], domain.low), 0),
                                        .high = fmax(fmin(fact->channel_highs[c], domain.high), 0)};
        for (int64_t i = c; i < tensor_count(depthwise->weights); i += writer->channels)
            channels[c].weight += (double)weights[i] * weights[i];
    }
    qsort(channels, (size_t)writer->channels, sizeof *channels, narrowest_first);
    return channels;
}

static double part_noise(const TableChannel *channels, int64_t first, int64_t end) {
    RealRange range = {0};
    double weight = 0;
    for (int64_t c = first; c < end; c++) {
        range =
            (RealRange){.low = MIN(range.low, channels[c].range.low), .high = MAX(range.high, channels[c].range.high)};
        weight += channels[c].weight;
    }
    return span_of(range) * span_of(range) * weight;
}

// The parts of the sorted channels. Part i runs from `ends[i]` up to `ends[i + 1]`.
typedef struct ChannelCuts {
    int count;
    int64_t ends[MAX_PARTS + 1];
    double noise;
} ChannelCuts;

// By dynamic programming: the best cuts of the first so many channels into one part more are the best cuts of fewer,
// and a last part.
static ChannelCuts choose_cuts(Arena *scratch, const TableChannel *channels, int64_t count) {
    // NPUs work on channels in blocks of 8 or 16, which the parts fill unless there are very few.
    int64_t granule = 16 * ceil_div(count, 1024);
    if (count <= 32) granule = count <= 16 ? 1 : 8;
    int64_t places = ceil_div(count, granule);
    ChannelCuts *best = NEW_ARRAY(scratch, ChannelCuts, places + 1); // by the place where the last part ends
    for (int64_t place = 1; place <= places; place++) {
        int64_t end = MIN(place * granule, count);
        best[place] = (ChannelCuts){.count = 1, .ends = {0, end}, .noise = part_noise(channels, 0, end)};
    }
    ChannelCuts whole = best[places], chosen = whole;
    for (int parts = 2; parts <= MAX_PARTS; parts++) {
        for (int64_t place = places; place > 1; place--)
            for (int64_t before = 1, end = MIN(place * granule, count); before < place; before++) {
                ChannelCuts tried = best[before];
                tried.noise += part_noise(channels, before * granule, end);
                tried.ends[++tried.count] = end;
                if (tried.noise < best[place].noise) best[place] = tried;
            }
        if (best[places].noise * LEAST_PART_GAIN < chosen.noise) chosen = best[places];
    }
    return chosen.noise * LEAST_CUT_GAIN < whole.noise ? chosen : whole;
}

static void permute_constant(Context *ctx, Arena *scratch, const ChannelConstant *constant, const int64_t *order) {
    const Tensor *before = channel_constant(constant);
    Selection selection = select_all(scratch, &before->shape);
    select_indices(scratch, &selection, constant->axis, order, before->shape.dims[constant->axis]);
    replace_constant(ctx, constant->user, constant->operand, selected(ctx->arena, &selection, before));
}

static void insert_cuts(Context *ctx, const WeightedLayer *writer, const ChannelCuts *cuts) {
    Node *table = only_user(writer->sum);
    Builder builder = builder_before(ctx, table);
    builder.span = writer->sum->span;
    Value parts[MAX_PARTS], axis = value_int(writer->result_axis);
    for (int i = 0; i < cuts->count; i++)
        parts[i] = value_node(BUILD(&builder, "strided_slice", OPERAND(writer->sum),
                                    {.value = value_tuple(ctx->arena, &axis, 1)},
                                    {.value = value_ints(ctx->arena, cuts->ends + i, 1)},
                                    {.value = value_ints(ctx->arena, cuts->ends + i + 1, 1)}));
    node_set_operand(
        table, 0, BUILD(&builder, "concat", {.value = value_tuple(ctx->arena, parts, cuts->count)}, {.value = axis}));
}

static void cut_after(Quantiser *quantiser, Arena *scratch, const WeightedLayer *writer) {
    const Node *table = only_user(writer->sum), *reader = table && is_table(table) ? only_user(table) : NULL;
    WeightedLayer depthwise;
    ChannelGroup group;
    if (writer->kind != LAYER_DENSE || !fact_of(quantiser, writer->sum)->channel_lows || !reader ||
        !layer_of_product(reader, &depthwise) || depthwise.kind != LAYER_DEPTHWISE)
        return;
    const TableChannel *channels = sorted_channels(quantiser, scratch, writer, &depthwise);
    ChannelCuts cuts = choose_cuts(scratch, channels, writer->channels);
    int64_t *order = NEW_ARRAY(scratch, int64_t, writer->channels);
    if (cuts.count == 1 || !find_channel_group(quantiser, scratch, writer, CHANGE_ORDER, &group)) return;
    for (int64_t c = 0; c < writer->channels; c++) order[c] = channels[c].index;
    vec_each(constant, &group.constants) permute_constant(quantiser->ctx, scratch, constant, order);
    // The ranges of the channels no longer go with them, so no later cut may use those.
    vec_each(member, &group.members) fact_of(quantiser, member->node)->channel_lows = NULL;
    insert_cuts(quantiser->ctx, writer, &cuts);
}

void cut_channels_at_tables(Quantiser *quantiser) {
    Arena *scratch = arena_create(quantiser->ctx);
    block_each(node, quantiser->function->body) {
        WeightedLayer writer;
        if (layer_of_sum(node, &writer)) cut_after(quantiser, scratch, &writer);
        arena_rewind(scratch, (ArenaMark){0});
    }
    arena_destroy(scratch);
}
