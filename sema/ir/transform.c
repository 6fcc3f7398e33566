#include "sema/ir/transform.h"

Node *node_shortcut(Node *node) {
    node = node_resolve(node);
    const Node *tuple = node_is(node, "tuple_get") ? node_resolve(node_operand(node, 0)) : NULL;
    if (!tuple || !node_is(tuple, "tuple")) return node;
    return node_resolve(node_operand(tuple, (int)arg_int(&node->call, "index")));
}

static void remove_aliases(Block *block) {
    block_each(node, block) {
        Block *inner[2];
        for (int i = node_blocks(node, inner); i-- > 0;) remove_aliases(inner[i]);
        Node *value = node_shortcut(node);
        if (value == node) continue;
        if (!value->name && !node_is_leaf(value)) value->name = node->name;
        node_replace_uses(node, value);
        node_remove(node);
    }
}

void function_remove_aliases(Function *function) {
    if (function->body) remove_aliases(function->body);
}

bool node_is_dead(const Node *node) {
    if (node->uses || !node_is_pure(node)) return false;
    // Later lengths may be in terms of a dimension that a cast defines.
    return !node_is(node, "match_cast") || type_is_static(node->type) ||
           type_fit(node_operand(node, 0)->type, node->type) == FIT_ALWAYS;
}

static void remove_dead_nodes(Block *block) {
    for (Node *node = block->last->previous, *previous; node; node = previous) {
        previous = node->previous;
        Block *inner[2];
        for (int i = node_blocks(node, inner); i-- > 0;) remove_dead_nodes(inner[i]);
        if (node_is_dead(node)) node_remove(node);
    }
}

void function_remove_dead_nodes(Context *ctx, Function *function) {
    (void)ctx;
    if (function->body) remove_dead_nodes(function->body);
}

static void gather_outputs(Builder *builder, Node *node, Nodes *outputs) {
    const Node *tuple = node_resolve(node);
    if (node->type->kind != TYPE_TUPLE) vec_push(builder->ctx->arena, outputs, node);
    for (int i = 0; node->type->kind == TYPE_TUPLE && i < node->type->count; i++) {
        Node *field = node_is(tuple, "tuple") ? node_operand(tuple, i) : NULL;
        use_each(use, node)
            if (!field && node_is(use->user, "tuple_get") && arg_int(&use->user->call, "index") == i &&
                use->user->block == builder->position->block)
                field = use->user;
        gather_outputs(builder, field ? field : build_field(builder, node, i), outputs);
    }
}

Nodes function_outputs(Context *ctx, Function *function) {
    Builder builder = builder_at_end(ctx, function->body);
    Nodes outputs = {0};
    gather_outputs(&builder, block_result(function->body), &outputs);
    return outputs;
}

static void adopt(Context *ctx, Module *module, Function *function) {
    Name base = function->name;
    for (int suffix = 1; module_find(module, function->name); suffix++)
        function->name = intern(ctx, format(ctx->arena, "%s_%d", base, suffix));
    function->is_private = true;
    function->module = module;
    vec_push(ctx->arena, &module->functions, function);
}

void module_adopt_callees(Context *ctx, Module *module) {
    Arena *scratch = arena_create(ctx);
    Map held = {0};
    vec_each(function, &module->functions) map_put(scratch, &held, *function, *function);
    for (int i = 0; i < module->functions.count; i++) {
        Nodes nodes = function_number(scratch, module->functions.items[i]);
        vec_each(node, &nodes) {
            Value *literal = &(*node)->literal;
            if ((*node)->kind != NODE_LITERAL || literal->kind != VALUE_FUNCTION) continue;
            Function *callee = map_get(&held, literal->function);
            if (!callee) {
                // It may belong to another module, which must keep it as it is.
                callee = COPY_ARRAY(ctx->arena, Function, literal->function, 1);
                if (callee->body) callee->body->function = callee;
                adopt(ctx, module, callee);
                map_put(scratch, &held, literal->function, callee);
                map_put(scratch, &held, callee, callee);
            }
            literal->function = callee;
        }
    }
    arena_destroy(scratch);
}

bool function_fold_constants(Context *ctx, Function *function) {
    block_each(node, function->body) {
        bool is_known = node->kind == NODE_CALL && node->type->kind == TYPE_TENSOR && node_is_pure(node);
        for (int i = 0; is_known && i < node->operand_count; i++)
            is_known = node_is_leaf(node_operand(node, i)) && node_operand(node, i)->kind != NODE_PARAM;
        if (!is_known) continue;
        Builder builder = builder_before(ctx, node);
        builder.fold = true;
        Node *folded = build_call(&builder, &node->call, node->span, NULL);
        if (!folded) return false;
        node_replace_uses(node, folded);
    }
    function_remove_aliases(function);
    function_remove_dead_nodes(ctx, function);
    return true;
}
