#include "sema/rewrite/select.h"

#include "sema/ir/transform.h"

// Constants stay what they are, so that the rules can compute with them. Gives the copy of the call, or NULL.
static Node *isolate_call(Context *ctx, const Node *call, Function *function, Nodes *operands) {
    Map images = {0};
    for (int i = 0; i < call->operand_count; i++) {
        Node *operand = node_operand(call, i);
        if (operand->kind == NODE_CONSTANT || operand->kind == NODE_LITERAL || map_get(&images, operand)) continue;
        Name name = operand->name ? operand->name : intern(ctx, "operand");
        map_put(ctx->arena, &images, operand, function_add_param(ctx, function, name, operand->type, operand->span));
        vec_push(ctx->arena, operands, operand);
    }
    Builder builder = builder_at_end(ctx, function->body);
    Node *copy = build_copy(&builder, call, &images, NULL);
    if (copy) function_finish(ctx, function, copy);
    return copy;
}

bool select_calls(RuleSet *set, const Function *function, NeedsRule *needs_rule, const Map *reasons, Map *selections) {
    Context *ctx = set->loader->ctx;
    block_each(node, function->body) {
        if (node->kind != NODE_CALL || node_is_plumbing(node) || map_get(reasons, node) || !needs_rule(node)) continue;
        NativeSelection *selection = NEW(ctx->arena, NativeSelection);
        Function *alone = function_new(ctx, function->name, node->span);
        Node *copy = isolate_call(ctx, node, alone, &selection->operands);
        Lowering lowering = {.needs_rule = needs_rule};
        if (!copy || !lower_function(set, alone, &lowering)) return false;
        selection->function = alone;
        selection->refusal = map_get(&lowering.reasons, copy);
        map_put(ctx->arena, selections, node, selection);
    }
    return true;
}
