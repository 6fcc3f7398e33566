// Integers must be equal. Floats may be added in another order and rounded at other points than the interpreter's,
// so they get a tolerance. Some models magnify such rounding: a sum that nearly cancels, a sharp softmax, or an argmax
// over a near tie. Before a difference counts, the source is therefore run again with each float result nudged by about
// one rounding. A difference that is no larger than what those runs show is the model's own, and not a fault.
#include "driver/check/compare.h"

#include <inttypes.h>

#include "sema/ir/provenance.h"
#include "sema/ir/transform.h"
#include "support/random.h"

enum {
    NUDGED_RUNS = 8,
    // A tolerance allows for a few roundings in a row: 16 for the narrow floats, and more for float32.
    NUDGES_PER_TOLERANCE = 16,
    // The stream's own roundings are one more draw beside the nudged runs, and may come out this many times as large.
    SPREAD_MARGIN = 2,
};

Difference difference_between(const Tensor *found, const Tensor *wanted) {
    if (!shape_equal(&found->shape, &wanted->shape)) return (Difference){.size = INFINITY, .index = -1};
    Difference difference = {0};
    if (found->dtype.storage == wanted->dtype.storage && memcmp(found->data, wanted->data, tensor_bytes(wanted)) == 0)
        return difference;
    double largest = 0;
    bool is_float = scalar_is_float(wanted->dtype.storage);
    for (int64_t i = 0, count = tensor_count(wanted); i < count; i++) {
        double a = tensor_get(found, i), b = tensor_get(wanted, i);
        double size = a == b || (isnan(a) && isnan(b)) ? 0 : isnan(a - b) ? INFINITY : fabs(a - b);
        // A double cannot tell all int64 values apart.
        if (!is_float && size == 0) size = tensor_get_int(found, i) != tensor_get_int(wanted, i);
        if (size > difference.size) difference = (Difference){.size = size, .index = i};
        if (isfinite(b)) largest = fmax(largest, fabs(b));
    }
    if (is_float && largest > 0) difference.size /= largest;
    return difference;
}

static double tolerance_of(Scalar storage) {
    if (!scalar_is_float(storage)) return 0;
    if (storage == SCALAR_BFLOAT16) return 0x1p-4;
    return scalar_bytes(storage) <= 2 ? 0x1p-6 : 0x1p-16;
}

// A float may differ by the tolerance of the coarsest float that the source computes with.
static bool is_within_tolerance(const Function *source, const Tensor *found, const Tensor *wanted) {
    double size = difference_between(found, wanted).size;
    if (size == 0) return true;
    if (!scalar_is_float(wanted->dtype.storage)) return false;
    block_each(node, source->body)
        if (size <= tolerance_of(node->type->dtype.storage)) return true;
    return false;
}

// Runs a function from the inference's inputs and state. A failure is silent, and gives no outputs.
static Tensors run_observed(const Inference *inference, const Function *function, const Observer *observer) {
    int mark = diagnostics_mark(inference->ctx);
    Tensors outputs = {0};
    Runner *runner = runner_of_function(inference->ctx, function);
    if (runner) {
        runner->observer = observer;
        for (int i = 0; i < MIN(inference->state.count, runner->state.count); i++)
            runner->state.items[i] = inference->state.items[i];
        if (!runner_step(runner, inference->arena, inference->inputs.items, &outputs)) outputs.count = 0;
    }
    diagnostics_retract(inference->ctx, mark);
    return outputs;
}

// Rounding

// Conversions and views give the same bits wherever they run, so the float edges of a quantised model stay exact.
static bool rounds_floats(const Node *node) {
    static const char *const EXACT[] = {"astype", "dequantize", "concat", "nn.pad", "take", NULL};
    return node->kind == NODE_CALL && node->type->kind == TYPE_TENSOR && scalar_is_float(node->type->dtype.storage) &&
           !node_has_trait(node, OP_VIEW | OP_STRUCTURAL) && !node_is_any(node, EXACT);
}

static void nudge(void *random, const Node *node, Value value) {
    if (value.kind != VALUE_TENSOR || !rounds_floats(node)) return;
    Tensor result = *value.tensor; // It shares its elements with the value that the run goes on with.
    double size = tolerance_of(result.dtype.storage) / NUDGES_PER_TOLERANCE;
    for (int64_t i = 0, count = tensor_count(&result); i < count; i++)
        tensor_set(&result, i, tensor_get(&result, i) * (1 + size * (2 * random_unit(random) - 1)));
}

bool output_agrees(const Inference *inference, int index, const Tensor *found) {
    const Tensor *wanted = inference->outputs.items[index];
    if (is_within_tolerance(inference->source, found, wanted)) return true;
    bool has_roundings = false;
    block_each(node, inference->source->body) has_roundings |= rounds_floats(node);
    double size = difference_between(found, wanted).size;
    Random random = {0};
    for (int run = 0; has_roundings && isfinite(size) && run < NUDGED_RUNS; run++) {
        Tensors nudged = run_observed(inference, inference->source, &(Observer){.see = nudge, .data = &random});
        double spread = index < nudged.count ? difference_between(nudged.items[index], wanted).size : 0;
        if (isfinite(spread) && size <= SPREAD_MARGIN * spread) return true;
    }
    return false;
}

// The layer at fault

// A value of the source, and the one before it of the same name.
typedef struct SeenValue {
    const Node *node;
    const Tensor *value;
    const struct SeenValue *earlier;
} SeenValue;

typedef struct CulpritSearch {
    const Inference *inference;
    Map by_name; // This maps a name to the last SeenValue that has it.
    const Node *culprit;
} CulpritSearch;

static void remember_layer(void *data, const Node *node, Value value) {
    CulpritSearch *search = data;
    Arena *arena = search->inference->arena;
    if (!node->name || value.kind != VALUE_TENSOR) return;
    Tensor *copy = tensor_new(arena, value.tensor->dtype, &value.tensor->shape);
    memcpy(copy->data, value.tensor->data, tensor_bytes(copy));
    SeenValue seen = {.node = node, .value = copy, .earlier = map_get(&search->by_name, node->name)};
    map_put(arena, &search->by_name, node->name, COPY_ARRAY(arena, SeenValue, &seen, 1));
}

// A lowered node keeps the name and the place of the one that it replaced. Inlining may have made several of those.
static void compare_layer(void *data, const Node *node, Value value) {
    CulpritSearch *search = data;
    if (search->culprit || !node->name || value.kind != VALUE_TENSOR) return;
    bool has_counterpart = false;
    for (const SeenValue *seen = map_get(&search->by_name, node->name); seen; seen = seen->earlier) {
        if (seen->node->span.start != node->span.start || !type_equal(seen->node->type, node->type)) continue;
        if (is_within_tolerance(search->inference->source, value.tensor, seen->value)) return;
        has_counterpart = true;
    }
    if (has_counterpart) search->culprit = node;
}

void report_difference(const Inference *inference, Function *lowered, int index, const Tensor *found) {
    Context *ctx = inference->ctx;
    CulpritSearch search = {.inference = inference};
    run_observed(inference, inference->source, &(Observer){.see = remember_layer, .data = &search});
    run_observed(inference, lowered, &(Observer){.see = compare_layer, .data = &search});
    const Node *culprit = search.culprit;
    if (culprit)
        error_at(ctx, culprit->span, "the compiled model differs from its source, first at %s",
                 node_text(ctx, culprit));
    else error_at(ctx, inference->source->span, "the compiled model differs from its source");

    const Tensor *wanted = inference->outputs.items[index];
    int64_t element = difference_between(found, wanted).index;
    if (element < 0) add_note(ctx, "output %d has another shape", index + 1);
    else
        add_note(ctx, "element %" PRId64 " of output %d is %.9g, and should be %.9g", element, index + 1,
                 tensor_get(found, element), tensor_get(wanted, element));
    // Values are paired by name, and a result may have none.
    Nodes results = function_outputs(ctx, lowered);
    if (!culprit && index < results.count) culprit = results.items[index];
    if (culprit) note_provenance(ctx, culprit);
    add_help(ctx, "`npus verify` tests a file of rules, and `--outputs` compares inner values");
}
