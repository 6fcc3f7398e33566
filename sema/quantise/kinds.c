// How each kind of float operator behaves once it is quantised.
#include <math.h>

#include "sema/ir/transform.h"
#include "sema/quantise/quantiser.h"

void quantiser_list_nodes(Quantiser *quantiser) {
    Arena *arena = quantiser->ctx->arena;
    quantiser->outputs = function_outputs(quantiser->ctx, quantiser->function);
    quantiser->nodes = (Nodes){0};
    vec_each(param, &quantiser->function->params) vec_push(arena, &quantiser->nodes, *param);
    block_each(node, quantiser->function->body) vec_push(arena, &quantiser->nodes, node);
}

Fact *fact_of(Quantiser *quantiser, const Node *node) {
    Fact *fact = map_get(&quantiser->facts, node);
    if (!fact) {
        fact = NEW(quantiser->ctx->arena, Fact);
        map_put(quantiser->ctx->arena, &quantiser->facts, node, fact);
    }
    return fact;
}

bool is_clamp(const Node *node) {
    return node_is(node, "nn.relu") || node_is(node, "clip");
}

bool is_table(const Node *node) {
    return node_has_trait(node, OP_POINTWISE) && node_has_trait(node, OP_QUANTISED) && is_float_tensor(node) &&
           node->operand_count == 1 && !is_clamp(node) && !node_is(node, "astype");
}

bool is_float_function(const Node *node) {
    return node_has_trait(node, OP_POINTWISE) && !node_has_trait(node, OP_QUANTISED) && is_float_tensor(node) &&
           node->operand_count == 1;
}

const Node *power_variable(const Node *node) {
    if (!node_is(node, "power") || !is_float_tensor(node)) return NULL;
    int position = node_constant(node_operand(node, 1)) ? 1 : 0;
    const Tensor *number = node_constant(node_operand(node, position));
    const Node *x = node_operand(node, 1 - position);
    return number && tensor_count(number) == 1 && is_activation(x) && type_equal(x->type, node->type) ? x : NULL;
}

bool compares_with_number(const Node *node) {
    static const char *const comparisons[] = {"equal",     "greater", "greater_equal", "less", "less_equal",
                                              "not_equal", NULL};
    if (!node_is_any(node, comparisons) || !is_float_tensor(node_operand(node, 0))) return false;
    const Tensor *first = node_constant(node_operand(node, 0)),
                 *number = first ? first : node_constant(node_operand(node, 1));
    return number && tensor_count(number) == 1;
}

bool needs_one_type(const Node *node) {
    static const char *const joins[] = {"concat", "maximum", "minimum", "slice_scatter", "stack", "where", NULL};
    return node_is_any(node, joins) || (node_is(node, "nn.pad") && arg_float(&node->call, "pad_value") != 0);
}

bool chooses_type(const Node *node) {
    static const char *const fixed[] = {"image.resize2d", "image.resize3d", "max", "min",
                                        "nn.log_softmax", "nn.softmax",     NULL};
    double factor;
    return node->kind == NODE_CALL && is_float_tensor(node) && param_index(node->call.signature, "out_dtype") >= 0 &&
           !node_is_any(node, fixed) && !rescaled_operand(node, &factor);
}

const Node *rescaled_operand(const Node *node, double *factor) {
    if (!node_is(node, "multiply") || !is_float_tensor(node)) return NULL;
    int position = node_constant(node_operand(node, 1)) ? 1 : 0;
    const Node *x = node_operand(node, 1 - position);
    const Tensor *constant = node_constant(node_operand(node, position));
    if (!constant || tensor_count(constant) != 1 || !type_equal(x->type, node->type)) return NULL;
    *factor = tensor_get(constant, 0);
    // Beyond these limits the new scale might not be a normal float32.
    return *factor > 1e-15 && *factor < 1e15 ? x : NULL;
}

bool has_pole_at_zero(const Node *node, const Node *operand) {
    return node_is(node, "rsqrt") || node_is(node, "log") ||
           (node_is(node, "divide") && node_operand(node, 1) == operand);
}

// Whether each element of the result is one of the operand's, or a limit that takes its place.
static bool only_selects(const Node *node) {
    return is_clamp(node) || node_has_trait(node, OP_VIEW) || node_is(node, "concat") || node_is(node, "nn.max_pool2d");
}

const Node *range_setter(const Node *node) {
    while (only_user(node) && only_selects(only_user(node)) && is_float_tensor(only_user(node))) node = only_user(node);
    return node;
}

DType written_dtype(const Node *node) {
    const Node *cast = only_user(node);
    DType dtype = cast && node_is(cast, "astype") ? cast->type->dtype : PLAIN(SCALAR_UNKNOWN);
    if (node_is(node, "astype") && node_operand(node, 0)->type->dtype.quant) dtype = node_operand(node, 0)->type->dtype;
    bool is_usable = dtype.quant && !dtype_per_channel(dtype) && scalar_bytes(dtype.storage) <= 2;
    return is_usable ? dtype : PLAIN(SCALAR_UNKNOWN);
}

RealRange constant_range(const Tensor *tensor) {
    RealRange range = {.low = INFINITY, .high = -INFINITY};
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        double value = tensor_get(tensor, i);
        range.low = MIN(value, range.low);
        range.high = MAX(value, range.high);
    }
    return range;
}
