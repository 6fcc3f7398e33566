// Each node runs at the earliest level that its operands allow. Even levels are the CPU's, and odd ones the NPU's.
#include "codegen/partition.h"

#include "sema/ir/transform.h"

enum { NO_LEVEL = -1 };

typedef struct Placement {
    int level;    // NO_LEVEL for what is in no segment
    int input_of; // the last level that has listed it as an input
    bool is_result;
} Placement;

typedef struct Partitioner {
    Context *ctx;
    const Map *refusals;
    Nodes nodes;
    Placement *placements; // by the index of the node
    bool *has_work;        // by level: whether it holds more than reshapes
    int level_count;
    bool cpu_has_work;
} Partitioner;

static bool on_npu(int level) {
    return level % 2 == 1;
}

static int level_of(const Partitioner *partitioner, const Node *node) {
    return partitioner->placements[node->index].level;
}

// Whether it only gathers results.
static bool is_result_tuple(const Node *node) {
    if (!node_is(node, "tuple")) return false;
    use_each(use, node) {
        if (use->user->kind != NODE_RETURN && !is_result_tuple(use->user)) return false;
    }
    return true;
}

// Whether either side can have it at no cost.
static bool is_neutral(const Partitioner *partitioner, const Node *node) {
    return node_is(node, "reshape") && !map_get(partitioner->refusals, node);
}

static void assign_earliest_levels(Partitioner *partitioner) {
    int last_effect = 0;
    vec_each(item, &partitioner->nodes) {
        const Node *node = *item;
        Placement *placement = &partitioner->placements[node->index];
        placement->level = placement->input_of = NO_LEVEL;
        if (node_is_leaf(node) || node->kind == NODE_RETURN || is_result_tuple(node)) continue;

        int level = node_is_pure(node) ? 0 : last_effect;
        for (int i = 0; i < node->operand_count; i++) level = MAX(level, level_of(partitioner, node_operand(node, i)));
        if (!is_neutral(partitioner, node) && !node_is(node, "tuple_get")) {
            bool for_npu = !map_get(partitioner->refusals, node) && !node_is(node, "tuple");
            level += on_npu(level) != for_npu;
            partitioner->has_work[level] = true;
            partitioner->cpu_has_work |= !for_npu;
        }
        if (!node_is_pure(node)) last_effect = level;
        placement->level = level;
        partitioner->level_count = MAX(partitioner->level_count, level + 2);
    }
}

// A reshape has followed its operand so far. One that the CPU does not need goes on to the NPU's next call.
static void hand_reshapes_to_npu(Partitioner *partitioner) {
    for (int i = partitioner->nodes.count - 1; i >= 0; i--) {
        const Node *node = partitioner->nodes.items[i];
        int level = level_of(partitioner, node);
        if (level == NO_LEVEL || on_npu(level) || !is_neutral(partitioner, node)) continue;
        bool moves = partitioner->has_work[level + 1] || !partitioner->cpu_has_work;
        use_each(use, node) moves &= use->user->kind == NODE_RETURN || level_of(partitioner, use->user) != level;
        partitioner->placements[node->index].level += moves;
    }
}

static bool leaves_segment(const Partitioner *partitioner, const Node *node) {
    if (partitioner->placements[node->index].is_result) return true;
    use_each(use, node) {
        if (use->user->kind != NODE_RETURN && level_of(partitioner, use->user) > level_of(partitioner, node))
            return true;
    }
    return false;
}

static void find_edges(Partitioner *partitioner, Segment *segment, int level) {
    Arena *arena = partitioner->ctx->arena;
    vec_each(node, &segment->nodes) {
        for (int i = 0; i < (*node)->operand_count; i++) {
            Node *operand = node_operand(*node, i);
            Placement *placement = &partitioner->placements[operand->index];
            bool is_known = node_is_leaf(operand) && operand->kind != NODE_PARAM;
            if (is_known || placement->level == level || placement->input_of == level) continue;
            placement->input_of = level;
            vec_push(arena, &segment->inputs, operand);
        }
        if (leaves_segment(partitioner, *node)) vec_push(arena, &segment->outputs, *node);
    }
}

static void list_cpu_operators(const Partitioner *partitioner, const Segment *segment, CpuOperators *operators) {
    Arena *arena = partitioner->ctx->arena;
    vec_each(item, &segment->nodes) {
        const Node *node = *item;
        if (node->kind != NODE_CALL || node_is(node, "tuple") || node_is(node, "tuple_get")) continue;
        const char *reason = map_get(partitioner->refusals, node), *callee = callee_text(partitioner->ctx, node);
        const char *name = node->name ? format(arena, "%s (%s)", node->name, callee) : callee;
        vec_push(arena, operators,
                 (CpuOperator){node, name, reason ? reason : "it only reshapes a value that is on the CPU"});
    }
}

Partition partition_function(Context *ctx, Function *function, const Map *refusals) {
    Arena *arena = ctx->arena;
    Partition partition = {.results = function_outputs(ctx, function)};
    Partitioner partitioner = {.ctx = ctx, .refusals = refusals, .nodes = function_number(arena, function)};
    partitioner.placements = NEW_ARRAY(arena, Placement, partitioner.nodes.count);
    partitioner.has_work = NEW_ARRAY(arena, bool, partitioner.nodes.count + 2);
    vec_each(result, &partition.results) partitioner.placements[(*result)->index].is_result = true;
    assign_earliest_levels(&partitioner);
    hand_reshapes_to_npu(&partitioner);

    Segment *levels = NEW_ARRAY(arena, Segment, partitioner.level_count);
    vec_each(node, &partitioner.nodes) {
        int level = level_of(&partitioner, *node);
        if (level != NO_LEVEL) vec_push(arena, &levels[level].nodes, *node);
    }
    for (int level = 0; level < partitioner.level_count; level++) {
        Segment *segment = &levels[level];
        if (!segment->nodes.count) continue;
        segment->on_npu = on_npu(level);
        find_edges(&partitioner, segment, level);
        if (!segment->on_npu) list_cpu_operators(&partitioner, segment, &partition.cpu_operators);
        vec_push(arena, &partition.segments, *segment);
    }
    return partition;
}
