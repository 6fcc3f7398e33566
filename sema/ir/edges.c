#include "sema/ir/edges.h"

#include "sema/ir/transform.h"

// The type that all the uses of a parameter quantise it to; NULL if there is none.
static const Type *quantised_type(const Node *param) {
    const Type *type = NULL;
    use_each(use, param) {
        const Node *user = use->user;
        if (!node_is(user, "astype") || !user->type->dtype.quant || (type && !type_equal(type, user->type)))
            return NULL;
        type = user->type;
    }
    return type;
}

bool param_drop_quantisation(Context *ctx, Node *param) {
    const Type *type = quantised_type(param);
    if (!type) return false;
    Nodes casts = {0};
    use_each(use, param) vec_push(ctx->arena, &casts, use->user);
    param->type = type;
    vec_each(cast, &casts) node_replace_uses(*cast, param);
    return true;
}

void function_drop_float_edges(Context *ctx, Function *function) {
    int state = function_state_count(function);
    for (int i = 0; i < function->params.count - state; i++) {
        Node *param = function->params.items[i];
        if (scalar_is_float(param->type->dtype.storage) && param->uses && !param_drop_quantisation(ctx, param))
            warning_at(ctx, param->span,
                       "the input `%s` stays float, as the model does not just quantise it to one type", param->name);
    }

    Nodes outputs = function_outputs(ctx, function);
    for (int i = 0; i < outputs.count - state; i++) {
        Node *output = outputs.items[i];
        if (!scalar_is_float(output->type->dtype.storage)) continue;
        if (node_is(output, "astype") && node_operand(output, 0)->type->dtype.quant)
            outputs.items[i] = node_operand(output, 0);
        else warning_at(ctx, output->span, "output %d stays float, as the model computes it in float", i);
    }
    Builder builder = builder_at_end(ctx, function->body);
    bool is_tuple = block_result(function->body)->type->kind == TYPE_TUPLE;
    function_finish(ctx, function, is_tuple ? build_tuple(&builder, outputs.items, outputs.count) : outputs.items[0]);
    function_remove_dead_nodes(ctx, function);
}
