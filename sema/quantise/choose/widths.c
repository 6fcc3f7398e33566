// Groups the float values into classes that must share a width, and settles the widths that are not left to the search.
// A layer or an arithmetic operator may read one width and write the other, so widths mix without conversions.
#include "sema/quantise/choose/choose.h"

WidthClass *width_class_of(Quantiser *quantiser, const Node *node) {
    Fact *fact = fact_of(quantiser, node);
    if (!fact->width_class) {
        fact->width_class = NEW(quantiser->ctx->arena, WidthClass);
        fact->width_class->storage = SCALAR_INT8;
    }
    while (fact->width_class->leader) {
        WidthClass *leader = fact->width_class->leader;
        if (leader->leader) fact->width_class->leader = leader->leader;
        fact->width_class = leader;
    }
    return fact->width_class;
}

static void join(Quantiser *quantiser, const Node *a, const Node *b) {
    WidthClass *first = width_class_of(quantiser, a), *second = width_class_of(quantiser, b);
    if (first != second) second->leader = first;
}

bool multiplies_activations(const Node *node) {
    WeightedLayer layer;
    return node_is(node, "matmul") && is_float_tensor(node) && !layer_of_product(node, &layer);
}

static bool may_change_width(const Node *node) {
    WeightedLayer layer;
    return layer_of_product(node, &layer) ||
           (chooses_type(node) &&
            node_is_any(node, (const char *[]){"add", "subtract", "multiply", "mean", "sum", "matmul", NULL}));
}

static void join_around(Quantiser *quantiser, const Node *node) {
    WeightedLayer layer;
    if (node_is(node, "tuple") || (multiplies_activations(node) && !quantiser->has_wide_products)) return;
    const Node *first = may_change_width(node) && !layer_of_sum(node, &layer) ? NULL : node;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node_operand(node, i);
        if (!is_activation(operand) && operand->type->kind != TYPE_TUPLE) continue;
        if (first) join(quantiser, first, operand);
        else first = operand;
    }
}

static void fix_width(Quantiser *quantiser, const Node *node, Scalar storage) {
    WidthClass *class = width_class_of(quantiser, node);
    if (!class->is_fixed) class->storage = storage;
    class->is_fixed = true;
}

// A label such as `hidden3` also answers to the name `hidden`, which the model gave to several values.
static bool answers_to(Quantiser *quantiser, const Node *node, const char *name) {
    Name label = fact_of(quantiser, node)->label;
    return is_float_tensor(node) && ((label && str_equal(label, name)) || (node->name && str_equal(node->name, name)));
}

static bool apply_pin(Quantiser *quantiser, const WidthPin *pin) {
    Context *ctx = quantiser->ctx;
    NearName near = {.word = pin->name};
    bool is_found = false;
    vec_each(node, &quantiser->nodes) {
        if (fact_of(quantiser, *node)->label) near_name_consider(&near, fact_of(quantiser, *node)->label);
        if (!answers_to(quantiser, *node, pin->name)) continue;
        is_found = true;
        fix_width(quantiser, *node, pin->storage);
        if (width_class_of(quantiser, *node)->storage == pin->storage) continue;
        error_at(ctx, (*node)->span,
                 "`%s` cannot be %s: it must have the width of a value that is pinned or quantised otherwise",
                 pin->name, scalar_name(pin->storage));
        return false;
    }
    if (is_found) return true;
    error_in(ctx, NULL, "there is no value `%s` to pin", pin->name);
    if (near.best) add_help(ctx, "did you mean `%s`?", near.best);
    else add_help(ctx, "use a name of the summary, or of a line of the quantised model");
    return false;
}

// In int8 such an operand could round to the pole itself, which no gradient shows. It is mostly small: a norm has one
// for each row.
static bool is_read_near_a_pole(const Node *node) {
    use_each(use, node)
        if (has_pole_at_zero(use->user, node) && is_table(use->user)) return true;
    return false;
}

// Whether the value is one over a root, or a product of such. A gain like that may round to zero, and no gradient shows
// this either where a later norm cancels its small errors.
static bool is_reciprocal(const Node *node, int depth) {
    if (!node_is(node, "multiply")) return node_is(node, "rsqrt");
    return depth > 0 && is_reciprocal(node_operand(node, 0), depth - 1) &&
           is_reciprocal(node_operand(node, 1), depth - 1);
}

// Whether widening the value would gain nothing, because it is rounded to int8 for its reader anyway.
static bool is_needed_narrow(const Quantiser *quantiser, const Node *node) {
    use_each(use, node)
        if (multiplies_activations(use->user) && !quantiser->has_wide_products) return true;
    return false;
}

bool is_int8_edge(const Quantiser *quantiser, const Node *node) {
    const QuantiseOptions *options = &quantiser->options;
    if (!options->has_int8_edges || options->activations == SCALAR_INT16 || written_dtype(node).quant) return false;
    const Function *function = quantiser->function;
    int states = function_state_count(function);
    for (int i = 0; i < function->params.count - states; i++)
        if (function->params.items[i] == node) return true;
    for (int i = 0; i < quantiser->outputs.count - states; i++)
        if (quantiser->outputs.items[i] == node) return true;
    return false;
}

bool is_always_narrow(Quantiser *quantiser, const Node *point) {
    return is_int8_edge(quantiser, point) || is_int8_edge(quantiser, fact_of(quantiser, point)->rounder);
}

// The earlier reason wins. Where a class is int16 although one of its values is needed in int8, that one is converted.
static bool fix_widths(Quantiser *quantiser) {
    const QuantiseOptions *options = &quantiser->options;
    vec_each(node, &quantiser->nodes)
        if (is_float_tensor(*node) && written_dtype(*node).quant)
            fix_width(quantiser, *node, written_dtype(*node).storage == SCALAR_INT16 ? SCALAR_INT16 : SCALAR_INT8);
    vec_each(pin, &options->pins)
        if (!apply_pin(quantiser, pin)) return false;
    vec_each(node, &quantiser->nodes) {
        if (options->activations != SCALAR_UNKNOWN) fix_width(quantiser, *node, options->activations);
        else if (quantiser->is_min_max) fix_width(quantiser, *node, SCALAR_INT8);
        else if (is_float_tensor(*node) && (is_read_near_a_pole(*node) || is_reciprocal(*node, 2)))
            fix_width(quantiser, *node, SCALAR_INT16);
    }
    vec_each(node, &quantiser->nodes)
        if (is_float_tensor(*node) && is_needed_narrow(quantiser, *node)) fix_width(quantiser, *node, SCALAR_INT8);
    return true;
}

bool form_width_classes(Quantiser *quantiser) {
    vec_each(node, &quantiser->nodes) fact_of(quantiser, *node)->width_class = NULL;
    vec_each(node, &quantiser->nodes)
        if ((*node)->kind == NODE_CALL) join_around(quantiser, *node);
    const Nodes *params = &quantiser->function->params;
    for (int i = 1; i <= function_state_count(quantiser->function); i++)
        join(quantiser, params->items[params->count - i], quantiser->outputs.items[quantiser->outputs.count - i]);

    quantiser->width_classes.count = 0;
    vec_each(node, &quantiser->nodes) {
        if (!is_float_tensor(*node)) continue;
        WidthClass *class = width_class_of(quantiser, *node);
        if (class->largest_count == 0) vec_push(quantiser->ctx->arena, &quantiser->width_classes, class);
        class->largest_count = MAX(class->largest_count, MAX(element_count(*node), 1));
    }
    return fix_widths(quantiser);
}
