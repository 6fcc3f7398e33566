// The names of the quantised model's lines. They are settled before any width is, so that the summary, the pins and
// the written model all use the same ones.
#include <ctype.h>

#include "sema/quantise/build/translate.h"

// Stands for the name of a place that has several, as one in a helper function has.
static const char SEVERAL_NAMES[] = "";

static const void *place_key(Span span) {
    return hash_key(hash_mix(span.start, span.end));
}

Map names_by_place(Context *ctx, const Function *function) {
    Map names = {0};
    block_each(node, function->body) {
        if (!node->name || node->span.end == 0) continue;
        Name known = map_get(&names, place_key(node->span));
        map_put(ctx->arena, &names, place_key(node->span), !known || known == node->name ? node->name : SEVERAL_NAMES);
    }
    return names;
}

void restore_names(const Function *function, const Map *names) {
    block_each(node, function->body) {
        Name name = map_get(names, place_key(node->span));
        if (node->name || !name || name == SEVERAL_NAMES || node_has_trait(node, OP_VIEW)) continue;
        // Of the nodes that a rule made in one place, the last gives the value that had the name.
        bool is_last = true;
        use_each(use, node)
            is_last &= use->user->kind != NODE_CALL || place_key(use->user->span) != place_key(node->span);
        if (is_last) node->name = name;
    }
}

// A layer shares its line with its bias and its activation.
static bool has_own_line(const Node *node) {
    WeightedLayer layer;
    const Node *user = only_user(node);
    return node->kind == NODE_PARAM ||
           (!node_is(node, "tuple") && !layer_of_product(node, &layer) && !(user && is_clamp(user)));
}

// A value keeps its name, unless that is a mere letter.
static const char *stem_for(const Node *node) {
    WeightedLayer layer;
    for (;; node = node_operand(node, 0)) {
        if (node->name && (node->kind == NODE_PARAM || strlen(node->name) > 1)) return node->name;
        if (!is_clamp(node) || has_own_line(node_operand(node, 0))) break;
    }
    if (layer_of_sum(node, &layer)) node = layer.product;
    if (node_is(node, "nn.conv2d")) return arg_int(&node->call, "groups") > 1 ? "dw" : "conv";
    if (node_is(node, "matmul") && !multiplies_activations(node)) return "fc";
    if (node->kind != NODE_CALL) return "x";
    const char *dot = strrchr(node->call.op->name, '.');
    return dot ? dot + 1 : node->call.op->name;
}

typedef struct StemCount {
    int uses, last_number;
} StemCount;

static StemCount *count_of(Context *ctx, Arena *scratch, Map *counts, const char *stem) {
    Name name = intern(ctx, stem);
    if (!map_get(counts, name)) map_put(scratch, counts, name, NEW(scratch, StemCount));
    return map_get(counts, name);
}

void label_values(Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    Arena *scratch = arena_create(ctx);
    Map counts = {0};
    // The written model calls helpers of these names, so a line may not have them as they are.
    count_of(ctx, scratch, &counts, "conv")->uses = 1;
    vec_each(node, &quantiser->nodes)
        if (has_own_line(*node)) count_of(ctx, scratch, &counts, stem_for(*node))->uses++;
    vec_each(node, &quantiser->nodes) {
        if (!has_own_line(*node)) continue;
        const char *stem = stem_for(*node), *label = stem;
        const char *joint = isdigit((unsigned char)stem[strlen(stem) - 1]) ? "_" : "";
        StemCount *count = count_of(ctx, scratch, &counts, stem);
        if ((*node)->kind != NODE_PARAM && count->uses > 1) {
            do label = format(scratch, "%s%s%d", stem, joint, ++count->last_number);
            while (count_of(ctx, scratch, &counts, label)->uses++ > 0);
        }
        fact_of(quantiser, *node)->label = intern(ctx, label);
    }
    arena_destroy(scratch);
}

Name label_of(Quantiser *quantiser, const Node *node) {
    while (!fact_of(quantiser, node)->label) node = only_user(node);
    return fact_of(quantiser, node)->label;
}
