#include "sema/ir/verifier.h"

#include "sema/ir/builder.h"
#include "sema/ir/provenance.h"

typedef struct GraphVerifier {
    Context *ctx;
    Arena *arena;
    Map in_scope;       // the parameters and nodes that may be used where the walk has come to
    Map checked_leaves; // a constant may have many users, and is checked at the first
} GraphVerifier;

static bool broken(const GraphVerifier *verifier, const Node *node, const char *fault) {
    error_at(verifier->ctx, node->span, "the graph is broken: %s %s", node_text(verifier->ctx, node), fault);
    note_provenance(verifier->ctx, node);
    return false;
}

static bool verify_uses(const GraphVerifier *verifier, const Node *node) {
    int count = 0;
    bool is_among_aliases = node->last_alias;
    for (Use *const *link = &node->uses; *link; link = &(*link)->next) {
        const Use *use = *link;
        if (use->link != link || *use->slot != node) return broken(verifier, node, "lists a use that is not its own");
        // A constant may also be used by a tuple that compile-time code holds outside any block.
        if (!use->user->block && !node_is_leaf(node))
            return broken(verifier, node, "is used by a node that has been removed");
        if (node_is(use->user, "alias") != is_among_aliases)
            return broken(verifier, node, "does not list its aliases before its other uses");
        if (use == node->last_alias) is_among_aliases = false;
        count++;
    }
    return count == node->use_count || broken(verifier, node, "has a wrong count of uses");
}

static bool verify_leaf(GraphVerifier *verifier, const Node *leaf) {
    if (map_get(&verifier->checked_leaves, leaf)) return true;
    map_put(verifier->arena, &verifier->checked_leaves, leaf, leaf);
    if (leaf->block || leaf->operand_count) return broken(verifier, leaf, "is a leaf, but has a block or operands");
    const Tensor *tensor = leaf->kind == NODE_CONSTANT ? node_constant(leaf) : NULL;
    if (tensor && type_fit(type_static(verifier->ctx, tensor->dtype, &tensor->shape), leaf->type) != FIT_ALWAYS)
        return broken(verifier, leaf, "has data of another type than its own");
    return verify_uses(verifier, leaf);
}

// Whether the nodes in `value` are the node's operands from `*next` on, in order.
static bool slots_agree(const Node *node, const Value *value, int *next) {
    if (value->kind == VALUE_NODE) return *next < node->operand_count && node->operands[(*next)++].slot == &value->node;
    for (int i = 0; value_is_sequence(*value) && i < value->list->count; i++)
        if (!slots_agree(node, &value->list->items[i], next)) return false;
    return true;
}

static bool operands_are_arguments(const Node *node) {
    if (node->kind == NODE_FUNCTION) return node->operand_count == 0;
    if (node->kind != NODE_CALL) return node->operand_count == 1 && node->operands->slot == &node->operand;
    int count = 0;
    for (int i = 0; i < node->call.signature->count; i++)
        if (!slots_agree(node, &node->call.args[i], &count)) return false;
    return count == node->operand_count;
}

static bool verify_operands(GraphVerifier *verifier, const Node *node) {
    if (!operands_are_arguments(node)) return broken(verifier, node, "has operands that are not its arguments");
    for (int i = 0; i < node->operand_count; i++) {
        const Use *use = &node->operands[i];
        const Node *operand = *use->slot;
        if (use->user != node || !use->link || *use->link != use)
            return broken(verifier, node, "is missing from the uses of an operand");
        if (operand->kind == NODE_CONSTANT || operand->kind == NODE_LITERAL) {
            if (!verify_leaf(verifier, operand)) return false;
        } else if (!map_get(&verifier->in_scope, operand)) {
            // Compile-time code outside any function can make a tuple of constants, which then stands in no block.
            if (!operand->block && node_is(operand, "tuple") && !operand->previous && !operand->next) continue;
            return broken(
                verifier, node,
                format(verifier->arena, "uses %s, which is not defined before it", node_text(verifier->ctx, operand)));
        }
    }
    return true;
}

// Runs the type rule again. A rewrite may leave a type less exact than it could now be, so the two need only be able
// to describe one value. For static types that means equal.
static bool verify_type(const GraphVerifier *verifier, const Node *node) {
    Context *ctx = verifier->ctx;
    Call call = node->call;
    call.args = COPY_ARRAY(verifier->arena, Value, call.args, call.signature->count);
    int mark = diagnostics_mark(ctx);
    const Type *type = call_infer(ctx, &call, node->span, NULL);
    const Diagnostic *refusal = diagnostics_retract(ctx, mark);
    if (!type) return broken(verifier, node, format(verifier->arena, "is ill-typed: %s", refusal->message));
    if (type_fit(type, node->type) != FIT_NEVER) return true;
    return broken(verifier, node,
                  format(verifier->arena, "has type %s, but its operands give %s", type_text(ctx, node->type),
                         type_text(ctx, type)));
}

static bool verify_function(GraphVerifier *verifier, const Function *function);
static bool verify_block(GraphVerifier *verifier, const Block *block);

static bool verify_node(GraphVerifier *verifier, const Node *node) {
    if (node_is_leaf(node)) return broken(verifier, node, "is a leaf, but stands in a block");
    if (!verify_operands(verifier, node) || !verify_uses(verifier, node)) return false;
    Block *blocks[2];
    for (int i = node_blocks(node, blocks); i-- > 0;)
        if (blocks[i]->owner != node) return broken(verifier, node, "holds a block that has another owner");
    if (node->kind == NODE_CALL && !verify_type(verifier, node)) return false;
    if (node->kind == NODE_IF &&
        !(verify_block(verifier, node->then_block) && verify_block(verifier, node->else_block)))
        return false;
    map_put(verifier->arena, &verifier->in_scope, node, node);
    // A nested function is in scope within itself, as it may call itself.
    return node->kind != NODE_FUNCTION || verify_function(verifier, node->function);
}

static bool verify_block(GraphVerifier *verifier, const Block *block) {
    const Node *previous = NULL;
    for (const Node *node = block->first; node; previous = node, node = node->next) {
        if (node->block != block || node->previous != previous)
            return broken(verifier, node, "is not linked into its block");
        if ((node->kind == NODE_RETURN) != !node->next || (node == block->last) != !node->next)
            return broken(verifier, node, "stands where it cannot: a block ends with its result, and only there");
        if (!verify_node(verifier, node)) return false;
    }
    for (const Node *node = block->first; node; node = node->next)
        map_put(verifier->arena, &verifier->in_scope, node, NULL);
    return true;
}

static bool verify_function(GraphVerifier *verifier, const Function *function) {
    vec_each(param, &function->params) {
        if (!verify_leaf(verifier, *param)) return false;
        map_put(verifier->arena, &verifier->in_scope, *param, *param);
    }
    if (!function->body) return true;
    if (!verify_block(verifier, function->body)) return false;
    vec_each(param, &function->params) map_put(verifier->arena, &verifier->in_scope, *param, NULL);
    return type_fit(block_result(function->body)->type, function->type->result) != FIT_NEVER ||
           broken(verifier, function->body->last, "does not have the type that its function states");
}

bool function_verify(Context *ctx, const Function *function) {
    GraphVerifier verifier = {.ctx = ctx, .arena = arena_create(ctx)};
    bool is_valid = verify_function(&verifier, function);
    arena_destroy(verifier.arena);
    return is_valid;
}

void function_assert_valid(Context *ctx, const Function *function, const char *step) {
#ifdef NPUS_CHECKED
    if (function_verify(ctx, function)) return;
    Text text = {.arena = ctx->arena};
    text_printf(&text, "the graph is valid after the step `%s`\n", step);
    diagnostic_render(ctx, vec_last(&ctx->diagnostics), false, &text);
    __assert_fail(text_string(&text), __FILE__, __LINE__, __func__);
#else
    (void)ctx, (void)function, (void)step;
#endif
}
