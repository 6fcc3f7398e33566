// Makes masks cost no precision.
//
// A score that is far below its row's peak leaves no trace in a softmax, so all values below some floor are alike. That
// floor is carried backwards, through whatever lies between the softmax and the mask, as the interval in which each
// value matters. Constants are then clamped to their intervals, a factor such as -1e9 is made as small as will do, and
// any other value that goes beyond its interval is clipped, which costs nothing once it is quantised.
#include "sema/quantise/measure/measure.h"
#include "sema/quantise/prepare/prepare.h"

// Scores count as masked if they go this far below the floor. Milder ones are left to the softmax's own range.
enum { MASK_EXCESS = 40 };

static const RealRange EVERYTHING = {.low = -INFINITY, .high = INFINITY};

typedef struct MaskTamer {
    Quantiser *quantiser;
    Arena *scratch;
    Map intervals; // by node: the hull of the intervals that its users have asked for so far
} MaskTamer;

static RealRange range_of(Quantiser *quantiser, const Node *node) {
    return node_constant(node) ? constant_range(node_constant(node)) : fact_of(quantiser, node)->range;
}

static bool exceeds(RealRange range, RealRange interval) {
    return range.low < interval.low || range.high > interval.high;
}

static RealRange negated(RealRange range) {
    return (RealRange){.low = -range.high, .high = -range.low};
}

static double clamped(double value, RealRange interval) {
    return fmin(fmax(value, interval.low), interval.high);
}

static void clamp_constant(Context *ctx, Node *user, int position, RealRange interval) {
    const Tensor *constant = node_constant(node_operand(user, position));
    Tensor *tamed = tensor_new(ctx->arena, constant->dtype, &constant->shape);
    for (int64_t i = 0, count = tensor_count(tamed); i < count; i++)
        tensor_set(tamed, i, clamped(tensor_get(constant, i), interval));
    replace_constant(ctx, user, position, tamed);
}

static RealRange softmax_interval(Quantiser *quantiser, const Node *softmax) {
    const Fact *scores = fact_of(quantiser, node_operand(softmax, 0));
    if (!(arg_float(&softmax->call, "beta") > 0) || !isfinite(scores->least_peak)) return EVERYTHING;
    Scalar storage = quantiser->options.activations == SCALAR_INT16 ? SCALAR_INT16 : SCALAR_INT8;
    // The floor is a little lower than the samples need, for new inputs whose rows peak lower.
    double least = scores->least_peak - softmax_depth(softmax, storage) - 2 / arg_float(&softmax->call, "beta");
    return scores->range.low < least - MASK_EXCESS ? (RealRange){.low = least, .high = INFINITY} : EVERYTHING;
}

// The interval of x in which x * factor stays within `interval`, for any factor in a range that does not include zero.
static RealRange interval_before_product(RealRange interval, RealRange factors) {
    if (factors.low <= 0 && factors.high >= 0) return EVERYTHING;
    double ends[] = {interval.low / factors.low, interval.low / factors.high, interval.high / factors.low,
                     interval.high / factors.high};
    return (RealRange){.low = fmin(fmin(ends[0], ends[1]), fmin(ends[2], ends[3])),
                       .high = fmax(fmax(ends[0], ends[1]), fmax(ends[2], ends[3]))};
}

// Where every value of x but zero is taken beyond the interval by a constant factor, a smaller factor does the same.
static void shrink_factor(Quantiser *quantiser, Node *product, RealRange interval) {
    int position = node_constant(node_operand(product, 1)) ? 1 : 0;
    const Node *x = node_operand(product, 1 - position);
    if (!node_constant(node_operand(product, position)) || node_constant(x)) return;
    RealRange taken = fact_of(quantiser, product)->range;
    double reach = fmax(taken.low < 0 ? fabs(interval.low) : 0, taken.high > 0 ? fabs(interval.high) : 0);
    double limit = reach / fact_of(quantiser, x)->least_magnitude;
    RealRange limits = {.low = -limit, .high = limit};
    if (limit > 0 && exceeds(range_of(quantiser, node_operand(product, position)), limits))
        clamp_constant(quantiser->ctx, product, position, limits);
}

// Whether every element of the result is an element of a float operand.
static bool passes_values_on(const Node *node) {
    static const char *const selections[] = {"astype", "broadcast_to", "concat", "flip", "maximum", "minimum", "nn.pad",
                                             "repeat", "stack",        "take",   "tile", "where",   NULL};
    return node_has_trait(node, OP_VIEW) || is_clamp(node) || node_is_any(node, selections);
}

// The interval in which an operand matters, given that of the node's result.
static RealRange operand_interval(Quantiser *quantiser, const Node *node, int position, RealRange interval) {
    if (node_is(node, "nn.softmax")) return softmax_interval(quantiser, node);
    WeightedLayer layer;
    if (!exceeds(EVERYTHING, interval) || layer_of_sum(node, &layer)) return EVERYTHING;
    if (passes_values_on(node)) return interval;
    if (node_is(node, "negative")) return negated(interval);
    if (node->operand_count != 2) return EVERYTHING;
    RealRange other = range_of(quantiser, node_operand(node, 1 - position));
    if (node_is(node, "multiply")) return interval_before_product(interval, other);
    if (!node_is(node, "add") && !node_is(node, "subtract")) return EVERYTHING;
    // a - b is a + (-b), and its negative is b + (-a).
    if (node_is(node, "subtract")) other = negated(other);
    if (node_is(node, "subtract") && position == 1) interval = negated(interval);
    return (RealRange){.low = isfinite(interval.low) ? interval.low - other.high : -INFINITY,
                       .high = isfinite(interval.high) ? interval.high - other.low : INFINITY};
}

static void ask_for(MaskTamer *tamer, Node *user, int position, RealRange interval) {
    Node *operand = node_operand(user, position);
    if (!is_float_tensor(operand)) return;
    if (node_constant(operand)) {
        if (exceeds(EVERYTHING, interval) && exceeds(constant_range(node_constant(operand)), interval))
            clamp_constant(tamer->quantiser->ctx, user, position, interval);
        return;
    }
    RealRange *hull = map_get(&tamer->intervals, operand);
    if (hull) *hull = (RealRange){.low = fmin(hull->low, interval.low), .high = fmax(hull->high, interval.high)};
    else map_put(tamer->scratch, &tamer->intervals, operand, COPY_ARRAY(tamer->scratch, RealRange, &interval, 1));
}

static void insert_clip(Quantiser *quantiser, Node *node, RealRange interval) {
    Context *ctx = quantiser->ctx;
    Builder builder = builder_before(ctx, node->kind == NODE_PARAM ? quantiser->function->body->first : node->next);
    builder.span = node->span;
    Node *clip = BUILD(&builder, "clip", OPERAND(node), {.value = value_float(interval.low)},
                       {.value = value_float(interval.high)});
    node_replace_uses(node, clip);
    node_set_operand(clip, 0, node);
    *fact_of(quantiser, clip) = *fact_of(quantiser, node);
}

// The users of the node have all been seen, so its interval is known.
static void tame_node(MaskTamer *tamer, Node *node) {
    Quantiser *quantiser = tamer->quantiser;
    const RealRange *asked = map_get(&tamer->intervals, node);
    Fact *fact = fact_of(quantiser, node);
    RealRange interval = asked && exceeds(fact->range, *asked) ? *asked : EVERYTHING;
    if (node_is(node, "multiply") && exceeds(EVERYTHING, interval)) shrink_factor(quantiser, node, interval);
    // All the intervals are found first, since asking for one may clamp a constant that the next depends on.
    RealRange *intervals = NEW_ARRAY(tamer->scratch, RealRange, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) intervals[i] = operand_interval(quantiser, node, i, interval);
    for (int i = 0; i < node->operand_count; i++) ask_for(tamer, node, i, intervals[i]);
    if (!exceeds(EVERYTHING, interval)) return;
    fact->range = (RealRange){.low = clamped(fact->range.low, interval), .high = clamped(fact->range.high, interval)};
    double factor;
    if (!node_has_trait(node, OP_VIEW) && !rescaled_operand(node, &factor)) insert_clip(quantiser, node, interval);
}

void tame_masks(Quantiser *quantiser) {
    MaskTamer tamer = {.quantiser = quantiser, .scratch = arena_create(quantiser->ctx)};
    ask_for(&tamer, quantiser->function->body->last, 0, EVERYTHING);
    for (int i = quantiser->nodes.count - 1; i >= 0; i--) tame_node(&tamer, quantiser->nodes.items[i]);
    arena_destroy(tamer.scratch);
    quantiser_list_nodes(quantiser);
}
