// What widening each class of values costs, in cycles and in SRAM, as a share of the all-int8 model's cost.
#include "sema/quantise/choose/choose.h"

// A tenth more SRAM at the peak is taken to be as bad as a fortieth more cycles.
#define SRAM_WEIGHT 0.25

// The cycles of one operator when it reads int8, and when it reads int16.
typedef struct OperatorCycles {
    double narrow, wide;
} OperatorCycles;

// Whether the node needs no pass over memory of its own: it is a view, or a step of the operator before it.
static bool is_free(const Node *node) {
    double factor;
    WeightedLayer layer;
    bool is_fused =
        (is_clamp(node) || is_table(node)) && only_user(node_operand(node, 0)) && chooses_type(node_operand(node, 0));
    return node->kind != NODE_CALL || !is_float_tensor(node) || node_has_trait(node, OP_VIEW | OP_STRUCTURAL) ||
           node_is(node, "concat") || node_is(node, "astype") || rescaled_operand(node, &factor) || is_fused ||
           layer_of_sum(node, &layer);
}

// Without a target, a small NPU is assumed: 128 multiplications a cycle, or 16 in a depthwise layer, four elements a
// cycle elsewhere, a byte of weights a cycle, and a few hundred cycles to start any operator. int16 halves the rates.
static OperatorCycles counted_cycles(const Node *node) {
    WeightedLayer layer;
    double work = 0, weight_bytes = 0, results = (double)element_count(node);
    if (layer_of_product(node, &layer)) {
        weight_bytes = (double)tensor_count(layer.weights);
        work = results * weight_bytes / (double)layer.channels / (layer.kind == LAYER_DEPTHWISE ? 16 : 128);
    } else if (multiplies_activations(node)) {
        work = results * (double)last_length(node_operand(node, 0)) / 32;
    } else {
        for (int i = 0; i < node->operand_count; i++)
            if (is_float_tensor(node_operand(node, i))) work += (double)element_count(node_operand(node, i)) / 4;
    }
    return (OperatorCycles){.narrow = 300 + fmax(work, weight_bytes), .wide = 300 + fmax(2 * work, weight_bytes)};
}

static const Node *first_activation(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (is_activation(node_operand(node, i))) return node_operand(node, i);
    return NULL;
}

static void price_cycles(Quantiser *quantiser) {
    double total = 1;
    vec_each(item, &quantiser->nodes) {
        const Node *node = *item, *operand = first_activation(node);
        if (is_free(node) || !operand) continue;
        OperatorCycles cycles = counted_cycles(node);
        total += cycles.narrow;
        width_class_of(quantiser, operand)->price += fmax(cycles.wide - cycles.narrow, 0);
        // Writing the extra byte of each element takes an eighth of a cycle.
        width_class_of(quantiser, node)->price += (double)element_count(node) / 8;
    }
    vec_each(class, &quantiser->width_classes) (*class)->price /= total;
}

// The place of the last node that reads the value, or a view of it.
static int last_reader(const Node *node, const int *last_readers) {
    int last = node->index;
    use_each(use, node) {
        if (use->user->kind != NODE_CALL) continue;
        last = MAX(last, is_free(use->user) ? last_readers[use->user->index] : use->user->index);
    }
    return last;
}

// A class is charged what its largest buffer would add to the peak of the bytes that are alive at one time.
static void price_memory(Quantiser *quantiser, Arena *scratch) {
    int count = quantiser->nodes.count, *last_readers = NEW_ARRAY(scratch, int, count);
    Node **nodes = quantiser->nodes.items;
    int64_t *alive = NEW_ARRAY(scratch, int64_t, count + 1), *sizes = NEW_ARRAY(scratch, int64_t, count), peak = 1;
    for (int i = 0; i < count; i++) nodes[i]->index = i;
    for (int i = count - 1; i >= 0; i--) {
        last_readers[i] = last_reader(nodes[i], last_readers);
        if (is_float_tensor(nodes[i]) && (nodes[i]->kind == NODE_PARAM || !is_free(nodes[i])))
            sizes[i] = element_count(nodes[i]);
        alive[i] += sizes[i];
        alive[last_readers[i] + 1] -= sizes[i];
    }
    for (int i = 0; i < count; i++) {
        if (i > 0) alive[i] += alive[i - 1];
        peak = MAX(peak, alive[i]);
    }
    Map excesses = {0};
    for (int i = 0; i < count; i++) {
        if (sizes[i] == 0) continue;
        WidthClass *class = width_class_of(quantiser, nodes[i]);
        if (!map_get(&excesses, class)) map_put(scratch, &excesses, class, NEW(scratch, int64_t));
        int64_t *excess = map_get(&excesses, class);
        for (int time = i; time <= last_readers[i]; time++) *excess = MAX(*excess, alive[time] + sizes[i] - peak);
    }
    vec_each(class, &quantiser->width_classes) {
        const int64_t *excess = map_get(&excesses, *class);
        if (excess) (*class)->price += SRAM_WEIGHT * (double)*excess / (double)peak;
    }
}

void price_width_classes(Quantiser *quantiser) {
    Arena *scratch = arena_create(quantiser->ctx);
    price_cycles(quantiser);
    price_memory(quantiser, scratch);
    arena_destroy(scratch);
}
