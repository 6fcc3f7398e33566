// The names of the quantised model's lines. They are settled before any width is, so that the summary, the pins and
// the written model all use the same ones.
#include <ctype.h>

#include "sema/ir/provenance.h"
#include "sema/quantise/build/translate.h"

// Stands for the name of a place that has several, as one in a helper function has.
static const char SEVERAL_NAMES[] = "";

static const void *place_key(Span span) {
    return hash_key(hash_mix(hash_mix(0, span.start), span.end));
}

Map names_by_place(Context *ctx, const Function *function) {
    Map names = {0};
    block_each(node, function->body) {
        node_provenance(ctx, node); // This notes the key of its weights, which folding constants would lose.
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

// The node that does the work of a line: what comes before its clamps, and for a layer its product.
static const Node *line_operator(const Node *node) {
    WeightedLayer layer;
    while (is_clamp(node) && !has_own_line(node_operand(node, 0))) node = node_operand(node, 0);
    return layer_of_sum(node, &layer) ? layer.product : node;
}

// The name that the model gives a line's value, unless that is a mere letter. Else NULL.
static Name written_name(const Node *node) {
    for (;; node = node_operand(node, 0)) {
        if (node->name && (node->kind == NODE_PARAM || strlen(node->name) > 1)) return node->name;
        if (!is_clamp(node) || has_own_line(node_operand(node, 0))) return NULL;
    }
}

// Gives `stages_2_expand` for a layer with the weights `stages.2.expand.weight`. NULL if their key has no scope.
static const char *scope_name(Context *ctx, const Node *product) {
    WeightedLayer layer;
    if (!layer_of_product(product, &layer)) return NULL;
    SourceOperators sources = node_sources(ctx, product);
    const SourceOperator *source = principal_source(&sources);
    const char *key = source ? source->weights : NULL, *end = key ? strrchr(key, '.') : NULL;
    if (!end || end == key) return NULL;
    Text name = {.arena = ctx->arena};
    if (isdigit((unsigned char)*key)) text_append(&name, "layer");
    for (const char *c = key; c < end; c++) text_repeat(&name, isalnum((unsigned char)*c) ? *c : '_', 1);
    return text_string(&name);
}

static const char *operator_name(const Node *node) {
    if (node_is(node, "nn.conv2d")) return arg_int(&node->call, "groups") > 1 ? "dw" : "conv";
    if (node_is(node, "matmul") && !multiplies_activations(node)) return "fc";
    if (node->kind != NODE_CALL) return "x";
    if (node_is(node, "tuple_get") && node_is(node_operand(node, 0), "nn.lstm"))
        return (const char *[]){"lstm_outputs", "lstm_hidden", "lstm_cell"}[arg_int(&node->call, "index")];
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

// A value keeps a name that is its alone. The layers of a helper function are better known by their weights.
static const char *stem_for(Context *ctx, Arena *scratch, Map *written_counts, const Node *node) {
    Name written = written_name(node);
    if (written && count_of(ctx, scratch, written_counts, written)->uses == 1) return written;
    const char *scope = scope_name(ctx, line_operator(node));
    if (scope) return scope;
    return written ? written : operator_name(line_operator(node));
}

void label_values(Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    Arena *scratch = arena_create(ctx);
    Map written_counts = {0}, counts = {0};
    vec_each(node, &quantiser->nodes)
        if (has_own_line(*node) && written_name(*node))
            count_of(ctx, scratch, &written_counts, written_name(*node))->uses++;
    // The written model calls helpers of these names, so a line may not have them as they are.
    count_of(ctx, scratch, &counts, "conv")->uses = 1;
    vec_each(node, &quantiser->nodes)
        if (has_own_line(*node))
            count_of(ctx, scratch, &counts, stem_for(ctx, scratch, &written_counts, *node))->uses++;
    vec_each(node, &quantiser->nodes) {
        if (!has_own_line(*node)) continue;
        const char *stem = stem_for(ctx, scratch, &written_counts, *node), *label = stem;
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
