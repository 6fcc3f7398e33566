#include "sema/rewrite/excerpt.h"

#include "sema/ir/transform.h"

bool node_is_runnable(const Node *node) {
    if (node->kind != NODE_CALL) return false;
    if (node->call.op->run || node_is(node, "match_cast")) return true;
    return node->call.op->traits & OP_STRUCTURAL && !node_is(node, "invoke");
}

// The call that computed a constant, if the excerpt holds that.
static Node *fold_behind(const Excerpt *excerpt, const Node *node) {
    return excerpt->folds && node->kind == NODE_CONSTANT ? map_get(excerpt->folds, node) : NULL;
}

// What a node of the excerpt is computed from, one by one; NULL after the last.
static Node *source_of(const Excerpt *excerpt, const Node *node, int index) {
    if (index < node->operand_count) return node_operand(node, index);
    return index == 0 ? fold_behind(excerpt, node) : NULL;
}

typedef struct Visit {
    Node *node;
    int next_operand;
} Visit;

// Lists what the results depend on. A call that is not in `inside` becomes an input, as does a parameter and a weight
// without data. The walk has a stack of its own, since a chain of operators may be as long as the model.
static void list_nodes(Arena *arena, const Map *inside, Excerpt *excerpt) {
    VEC(Visit) stack = {0};
    Map seen = {0};
    for (int i = excerpt->results.count - 1; i >= 0; i--)
        vec_push(arena, &stack, (Visit){.node = excerpt->results.items[i]});
    while (stack.count) {
        Visit visit = vec_pop(&stack);
        Node *node = visit.node;
        if (map_get(&seen, node)) continue;
        bool is_plumbing = node->kind == NODE_CALL &&
                           (node_is(node, "tuple") || node_resolve(node) != node ||
                            (node_is(node, "tuple_get") && map_get(inside, node_resolve(node_operand(node, 0)))));
        bool is_kept = is_plumbing || map_get(inside, node) || node->kind == NODE_LITERAL ||
                       (node->kind == NODE_CONSTANT && node_constant(node));
        Node *source = is_kept ? source_of(excerpt, node, visit.next_operand) : NULL;
        if (source) {
            vec_push(arena, &stack, (Visit){.node = node, .next_operand = visit.next_operand + 1});
            vec_push(arena, &stack, (Visit){.node = source});
            continue;
        }
        map_put(arena, &seen, node, node);
        Nodes *list = is_kept ? &excerpt->nodes : &excerpt->inputs;
        vec_push(arena, list, node);
    }
    excerpt->is_whole = true;
    vec_each(input, &excerpt->inputs) excerpt->is_whole &= !node_is_runnable(*input);
}

Excerpt excerpt_of_nodes(Arena *arena, const Map *inside, const Nodes *results) {
    Excerpt excerpt = {.results = *results};
    list_nodes(arena, inside, &excerpt);
    return excerpt;
}

Excerpt excerpt_of_match(Arena *arena, const Matcher *matcher, const Replacement *replacement) {
    Excerpt excerpt = {.replacement = replacement};
    Map inside = {0};
    vec_each(met, &matcher->calls) map_put(arena, &inside, met->node, met->node);
    vec_each(node, &replacement->made)
        if ((*node)->kind == NODE_CALL) map_put(arena, &inside, *node, *node);
    vec_each(root, &matcher->roots) vec_push(arena, &excerpt.results, *root);
    vec_each(result, &replacement->results) vec_push(arena, &excerpt.results, *result);
    list_nodes(arena, &inside, &excerpt);
    return excerpt;
}

Excerpt excerpt_behind(Arena *arena, const Nodes *values, int most_calls) {
    Map inside = {0};
    Nodes queue = {0};
    vec_each(value, values) vec_push(arena, &queue, *value);
    for (int i = 0; i < queue.count && inside.count < (size_t)most_calls; i++) {
        Node *node = queue.items[i];
        if (!node_is_runnable(node) || map_get(&inside, node)) continue;
        map_put(arena, &inside, node, node);
        for (int j = 0; j < node->operand_count; j++) vec_push(arena, &queue, node_operand(node, j));
    }
    return excerpt_of_nodes(arena, &inside, values);
}

typedef struct Hasher {
    Context *ctx;
    bool reads_values; // of constants, scales and zero points
    Map hashes;        // of the nodes that have been listed, each of which stands for its node as an operand
} Hasher;

static uint64_t hash_dtype(const Hasher *hasher, uint64_t hash, DType dtype) {
    hash = hash_mix(hash, dtype.storage);
    const Quant *quant = dtype.quant;
    if (!quant) return hash;
    hash = hash_mix(hash, (uint64_t)quant->axis);
    size_t count = hasher->reads_values ? (size_t)quant->count : 0;
    if (quant->scales) hash = hash_bytes(hash, quant->scales, count * sizeof *quant->scales);
    if (quant->zero_points) hash = hash_bytes(hash, quant->zero_points, count * sizeof *quant->zero_points);
    return hash;
}

static uint64_t hash_type(const Hasher *hasher, uint64_t hash, const Type *type) {
    hash = hash_dtype(hasher, hash_mix(hash_mix(hash, type->kind), (uint64_t)type->rank), type->dtype);
    for (int i = 0; type->dims && i < type->rank; i++) hash = hash_mix(hash, dim_hash(type->dims[i]));
    for (int i = 0; i < type->count; i++) hash = hash_type(hasher, hash, type->fields[i]);
    return hash;
}

static uint64_t hash_argument(const Hasher *hasher, uint64_t hash, Value value) {
    hash = hash_mix(hash, value.kind);
    switch (value.kind) {
    case VALUE_NODE: return hash_mix(hash, (uintptr_t)map_get(&hasher->hashes, value.node));
    case VALUE_DTYPE: return hash_dtype(hasher, hash, *value.dtype);
    case VALUE_TYPE: return hash_type(hasher, hash, value.type);
    case VALUE_INT: return hash_mix(hash, (uint64_t)value.integer);
    case VALUE_INDEX_MAP: return hash_mix(hash, (uintptr_t)intern(hasher->ctx, value_text(hasher->ctx, value)));
    case VALUE_TUPLE:
    case VALUE_LIST:
        vec_each(item, value.list) hash = hash_argument(hasher, hash, *item);
        return hash_mix(hash, (uint64_t)value.list->count);
    default: return hash_mix(hash, value_hash(value));
    }
}

static uint64_t hash_excerpt(Hasher *hasher, Arena *arena, const Excerpt *excerpt) {
    for (int i = 0; i < excerpt->inputs.count; i++) {
        const Node *input = excerpt->inputs.items[i];
        map_put(arena, &hasher->hashes, input, hash_key(hash_type(hasher, hash_mix(1, (uint64_t)i << 8), input->type)));
    }
    vec_each(each, &excerpt->nodes) {
        const Node *node = *each;
        uint64_t hash = hash_type(hasher, hash_mix(2, (uint64_t)node->kind << 8), node->type);
        if (node->kind == NODE_LITERAL) hash = hash_argument(hasher, hash, node->literal);
        if (node->kind == NODE_CONSTANT && hasher->reads_values)
            hash = hash_bytes(hash, node->constant.tensor->data, tensor_bytes(node->constant.tensor));
        if (node->kind == NODE_CALL) hash = hash_mix(hash, (uintptr_t)node->call.op);
        for (int i = 0; node->kind == NODE_CALL && i < node->call.signature->count; i++)
            hash = hash_argument(hasher, hash, node->call.args[i]);
        map_put(arena, &hasher->hashes, node, hash_key(hash));
    }
    uint64_t hash = 0;
    vec_each(result, &excerpt->results) hash = hash_mix(hash, (uintptr_t)map_get(&hasher->hashes, *result));
    return hash;
}

uint64_t excerpt_hash(Context *ctx, Arena *arena, const Excerpt *excerpt) {
    return hash_excerpt(&(Hasher){.ctx = ctx, .reads_values = true}, arena, excerpt);
}

uint64_t excerpt_shape_hash(Context *ctx, Arena *arena, const Excerpt *excerpt) {
    return hash_excerpt(&(Hasher){.ctx = ctx}, arena, excerpt);
}

void excerpt_collect_vars(Arena *arena, const Excerpt *excerpt, Names *names) {
    vec_each(input, &excerpt->inputs) type_collect_vars(arena, (*input)->type, false, names);
    vec_each(each, &excerpt->nodes) {
        const Node *node = *each;
        if (node->kind == NODE_LITERAL) value_collect_vars(arena, node->literal, names);
        // A cast defines dimensions of its own, which the data decides.
        for (int i = 0; node->kind == NODE_CALL && !node_is(node, "match_cast") && i < node->call.signature->count; i++)
            value_collect_vars(arena, node->call.args[i], names);
    }
}

static bool has_calls_of_functions(const Function *function) {
    block_each(node, function->body)
        if (node_is(node, "invoke")) return true;
    return false;
}

Function *excerpt_function(Context *ctx, const Excerpt *excerpt, int first, int count, const DimBindings *dims) {
    Arena *arena = arena_create(ctx);
    Function *function = function_new(ctx, intern(ctx, "main"), NO_SPAN);
    Builder builder = builder_at_end(ctx, function->body);
    DimBindings own_dims = {0};
    for (int i = 0; dims && i < dims->count; i++) vec_push(ctx->arena, &own_dims, dims->items[i]);
    Map images = {0}, needed = {0};
    for (int i = 0; i < excerpt->inputs.count; i++) {
        const Node *input = excerpt->inputs.items[i];
        Name name = input->name ? input->name : intern(ctx, format(arena, "input%d", i + 1));
        const Type *type = type_substitute(ctx, input->type, &own_dims);
        map_put(ctx->arena, &images, input, function_add_param(ctx, function, name, type, input->span));
    }
    Node **results = COPY_ARRAY(arena, Node *, excerpt->results.items + first, count);
    for (int i = 0; i < count; i++) map_put(arena, &needed, results[i], results[i]);
    for (int i = excerpt->nodes.count - 1; i >= 0; i--) {
        const Node *node = excerpt->nodes.items[i];
        for (int j = 0; map_get(&needed, node) && source_of(excerpt, node, j); j++)
            map_put(arena, &needed, source_of(excerpt, node, j), node);
    }
    bool is_sound = true;
    for (int i = 0; is_sound && i < excerpt->nodes.count; i++) {
        const Node *node = excerpt->nodes.items[i];
        if (!map_get(&needed, node)) continue;
        builder.span = node->span;
        // The copy has constants of its own, so that it adds no uses to the model's.
        Node *copy = fold_behind(excerpt, node)    ? map_get(&images, fold_behind(excerpt, node))
                     : node->kind == NODE_CONSTANT ? build_constant(&builder, node->constant.tensor)
                                                   : build_copy(&builder, node, &images, &own_dims);
        if (copy) map_put(ctx->arena, &images, node, copy);
        is_sound = copy != NULL;
    }
    for (int i = 0; i < count; i++) results[i] = map_get(&images, results[i]);
    Node *result = !is_sound ? NULL : count == 1 ? results[0] : build_tuple(&builder, results, count);
    arena_destroy(arena);
    if (!result) return NULL;
    function_finish(ctx, function, result);
    return has_calls_of_functions(function) ? function_flatten(ctx, function, NULL) : function;
}

Excerpt excerpt_unfold(Arena *arena, const Excerpt *match) {
    Excerpt unfolded = {.results = match->results, .folds = &match->replacement->folds};
    Map inside = {0};
    vec_each(node, &match->nodes) map_put(arena, &inside, *node, *node);
    vec_each(node, &match->replacement->folded_calls) map_put(arena, &inside, *node, *node);
    list_nodes(arena, &inside, &unfolded);
    return unfolded;
}
