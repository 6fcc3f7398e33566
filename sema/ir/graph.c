// The uses of a node are a doubly linked list through the `Use` records of its users, so an operand is changed in
// constant time. Uses by aliases are kept at the front, which lets `node_reader_count` look through those without
// walking the rest.
#include "sema/ir/graph.h"

#include "sema/ops/op.h"

bool node_is(const Node *node, const char *op_name) {
    return node->kind == NODE_CALL && str_equal(node->call.op->name, op_name);
}

bool node_is_any(const Node *node, const char *const *op_names) {
    while (*op_names && !node_is(node, *op_names)) op_names++;
    return *op_names;
}

static bool block_is_pure(const Block *block) {
    block_each(node, block)
        if (!node_is_pure(node)) return false;
    return true;
}

bool node_is_pure(const Node *node) {
    if (node->kind == NODE_IF) return block_is_pure(node->then_block) && block_is_pure(node->else_block);
    if (node->kind != NODE_CALL) return true;
    if (node->call.op->traits & OP_STRUCTURAL && node_is(node, "invoke")) return node_operand(node, 0)->type->is_pure;
    return !(node->call.op->traits & OP_IMPURE);
}

int node_use_count(const Node *node) {
    return node->use_count;
}

Node *node_resolve(const Node *node) {
    while (node_is(node, "alias") && type_equal(node->type, node_operand(node, 0)->type)) node = node_operand(node, 0);
    return (Node *)node;
}

Value scalar_as_number(Context *ctx, Value value) {
    const Node *node = value.kind == VALUE_NODE ? node_resolve(value.node) : NULL;
    if (!node || node->type->kind != TYPE_PRIM) return value;
    if (node->kind == NODE_LITERAL) return node->literal;
    if (node->type->dims) return value_dim(ctx->arena, *node->type->dims);
    bool is_named = node->kind == NODE_PARAM && node->name && node->type->dtype.storage == SCALAR_INT64;
    return is_named ? value_dim(ctx->arena, dim_var(ctx, node->name)) : value;
}

const Tensor *node_constant(const Node *node) {
    while (node_is(node, "alias")) node = node_operand(node, 0);
    const Tensor *tensor = node->kind == NODE_CONSTANT ? node->constant.tensor : NULL;
    return tensor && tensor->data ? tensor : NULL;
}

int node_blocks(const Node *node, Block *blocks[2]) {
    if (node->kind == NODE_FUNCTION) blocks[0] = node->function->body;
    if (node->kind != NODE_IF) return node->kind == NODE_FUNCTION;
    blocks[0] = node->then_block;
    blocks[1] = node->else_block;
    return 2;
}

const char *callee_text(Context *ctx, const Node *node) {
    const Op *op = node->call.op;
    if (node_is(node, "tuple_get")) return "a field of a tuple";
    if (node_is(node, "tflite.operator"))
        return format(ctx->arena, "R.%s %s", op->name, value_text(ctx, arg(&node->call, "name")));
    return format(ctx->arena, "%s%s", op->traits & OP_STRUCTURAL ? "" : "R.", op->name);
}

const char *node_text(Context *ctx, const Node *node) {
    static const char *const kinds[] = {"a parameter", "a constant", "a literal", NULL,
                                        "an `if`",     "a function", "the result"};
    const char *what = node->kind == NODE_CALL ? callee_text(ctx, node) : kinds[node->kind];
    return node->name ? format(ctx->arena, "`%s` (%s)", node->name, what) : what;
}

void note_origin(Context *ctx, const Origin *origin) {
    enum { MOST_SHOWN = 6 };
    for (int shown = 0; origin && shown < MOST_SHOWN; origin = origin->before, shown++)
        add_note(ctx, "%s by the rule `%s` (%s)", shown ? "from a node made" : "made", origin->rule,
                 span_place(ctx, origin->rule_span));
}

static bool is_alias(const Node *node) {
    return node->kind == NODE_CALL && node->call.op->traits & OP_STRUCTURAL && node_is(node, "alias");
}

static void link_use(Use *use) {
    Node *operand = *use->slot;
    bool is_by_alias = is_alias(use->user);
    use->link = is_by_alias || !operand->last_alias ? &operand->uses : &operand->last_alias->next;
    use->next = *use->link;
    if (use->next) use->next->link = &use->next;
    *use->link = use;
    if (is_by_alias && !operand->last_alias) operand->last_alias = use;
    operand->use_count++;
}

static void unlink_use(Use *use) {
    if (!use->link) return;
    Node *operand = *use->slot;
    if (use == operand->last_alias)
        operand->last_alias = use == operand->uses ? NULL : (Use *)((char *)use->link - offsetof(Use, next));
    ASSERT(operand->use_count > 0 && *use->link == use);
    operand->use_count--;
    *use->link = use->next;
    if (use->next) use->next->link = use->link;
    use->link = NULL;
}

int node_reader_count(const Node *node) {
    int count = node->use_count;
    for (const Use *use = node->uses; use && is_alias(use->user); use = use->next)
        count += node_reader_count(use->user) - 1;
    return count;
}

// Counts the nodes in `value`, and gives each a use if `uses` is not NULL.
static int find_slots(Value *value, Use *uses) {
    if (value->kind == VALUE_NODE && uses) uses->slot = &value->node;
    if (!value_is_sequence(*value)) return value->kind == VALUE_NODE;
    int count = 0;
    vec_each(item, value->list) count += find_slots(item, uses ? uses + count : NULL);
    return count;
}

static void link_before(Node *node, Node *position) {
    node->block = position->block;
    node->previous = position->previous;
    node->next = position;
    if (node->previous) node->previous->next = node;
    else node->block->first = node;
    position->previous = node;
}

static void unlink_node(Node *node) {
    if (node->previous) node->previous->next = node->next;
    else node->block->first = node->next;
    node->next->previous = node->previous;
}

void node_insert(Context *ctx, Node *node, Node *position) {
    ASSERT(!node->block && !node_is_leaf(node));
    ASSERT(!position || position->block);
    if (node->kind == NODE_CALL) {
        List args = {.items = node->call.args, .count = node->call.signature->count};
        Value all = {.kind = VALUE_TUPLE, .list = &args};
        node->operand_count = find_slots(&all, NULL);
        node->operands = NEW_ARRAY(ctx->arena, Use, node->operand_count);
        find_slots(&all, node->operands);
    } else if (node->kind == NODE_IF) {
        node->operand_count = 1;
        node->operands = NEW(ctx->arena, Use);
        node->operands->slot = &node->operand;
    }
    for (int i = 0; i < node->operand_count; i++) {
        node->operands[i].user = node;
        link_use(&node->operands[i]);
    }
    if (position) link_before(node, position);
}

static void redirect(Use *use, Node *operand) {
    unlink_use(use);
    *use->slot = operand;
    link_use(use);
}

void node_set_operand(Node *node, int index, Node *operand) {
    ASSERT(index >= 0 && index < node->operand_count);
    ASSERT(operand && operand->kind != NODE_RETURN);
    redirect(&node->operands[index], operand);
}

void node_replace_uses(Node *node, Node *replacement) {
    while (node != replacement && node->uses) redirect(node->uses, replacement);
}

static void release_operands(Node *node) {
    for (int i = 0; i < node->operand_count; i++) unlink_use(&node->operands[i]);
    Block *blocks[2];
    for (int i = node_blocks(node, blocks); i-- > 0;)
        for (Node *inner = blocks[i]->first; inner; inner = inner->next) release_operands(inner);
}

void node_remove(Node *node) {
    ASSERT(node->block && node->kind != NODE_RETURN);
    release_operands(node);
    unlink_node(node);
    node->block = NULL;
}

Block *block_new(Context *ctx, Function *function, Node *owner) {
    Block *block = NEW(ctx->arena, Block);
    Node *end = NEW(ctx->arena, Node);
    *end = (Node){.kind = NODE_RETURN, .type = type_any(), .span = function->span, .block = block};
    end->operands = NEW(ctx->arena, Use);
    *end->operands = (Use){.slot = &end->operand, .user = end};
    *block = (Block){.first = end, .last = end, .function = function, .owner = owner};
    return block;
}

void block_set_result(Block *block, Node *result) {
    block->last->operand_count = 1;
    node_set_operand(block->last, 0, result);
}

Function *function_new(Context *ctx, Name name, Span span) {
    Function *function = NEW(ctx->arena, Function);
    *function = (Function){.name = name, .span = span, .is_pure = true};
    function->body = block_new(ctx, function, NULL);
    return function;
}

Node *function_add_param(Context *ctx, Function *function, Name name, const Type *type, Span span) {
    Node *param = NEW(ctx->arena, Node);
    *param = (Node){.kind = NODE_PARAM, .type = type, .name = name, .span = span};
    vec_push(ctx->arena, &function->params, param);
    return param;
}

static void collect_param_vars(Context *ctx, const Function *function, Names *names) {
    vec_each(param, &function->params) type_collect_vars(ctx->arena, (*param)->type, true, names);
}

void collect_vars_before(Context *ctx, const Node *position, Names *names) {
    for (; position && position->block; position = position->block->owner) {
        for (const Node *node = position->previous; node; node = node->previous)
            if (node_is(node, "match_cast")) type_collect_vars(ctx->arena, node->type, true, names);
        collect_param_vars(ctx, position->block->function, names);
    }
}

void function_set_type(Context *ctx, Function *function, const Type *result) {
    Names defined = {0};
    collect_param_vars(ctx, function, &defined);
    if (!type_is_static(result)) collect_vars_before(ctx, function->body->owner, &defined);
    const Type **params = NEW_ARRAY(ctx->arena, const Type *, function->params.count);
    for (int i = 0; i < function->params.count; i++) params[i] = function->params.items[i]->type;
    result = type_forget_dims(ctx, result, &defined);
    function->type = type_callable(ctx, params, function->params.count, result, function->is_pure);
    if (function->body->owner) function->body->owner->type = function->type;
}

void function_finish(Context *ctx, Function *function, Node *result) {
    block_set_result(function->body, result);
    function_set_type(ctx, function, result->type);
}

int function_state_count(const Function *function) {
    const Value *count = dict_get_string(&function->attrs, "state");
    return count && count->kind == VALUE_INT ? (int)clamp(count->integer, 0, function->params.count) : 0;
}

static void number_node(Arena *arena, Node *node, Nodes *nodes) {
    if (node->index >= 0 && node->index < nodes->count && nodes->items[node->index] == node) return;
    node->index = nodes->count;
    vec_push(arena, nodes, node);
}

static void number_block(Arena *arena, Block *block, Nodes *nodes) {
    for (Node *node = block->first; node; node = node->next) {
        for (int i = 0; i < node->operand_count; i++) number_node(arena, node_operand(node, i), nodes);
        if (node->kind != NODE_RETURN) number_node(arena, node, nodes);
        if (node->kind == NODE_FUNCTION)
            vec_each(param, &node->function->params) number_node(arena, *param, nodes);
        Block *blocks[2];
        for (int i = 0, count = node_blocks(node, blocks); i < count; i++) number_block(arena, blocks[i], nodes);
    }
}

Nodes function_number(Arena *arena, Function *function) {
    Nodes nodes = {0};
    vec_each(param, &function->params) number_node(arena, *param, &nodes);
    if (function->body) number_block(arena, function->body, &nodes);
    return nodes;
}

Function *module_find(const Module *module, const char *name) {
    vec_each(function, &module->functions)
        if (str_equal((*function)->name, name)) return *function;
    return NULL;
}
