// Decides whether two functions are the same graph, whatever their names and the order of their bindings.
//
// Comparing graphs is hard in general, but here the results are known to correspond, and operands have an order. So
// nodes are paired from the results backwards: each pair forces the pairs of its operands, and the graphs differ as
// soon as a node would need two partners. Calls with effects are paired in program order, and unused bindings by a hash
// of what they compute. A second pass compares the types and attributes of each pair in program order, so that the
// difference which is reported is the first, and not one that follows from it.
#include "sema/ir/diff.h"

#include <inttypes.h>
#include <stdlib.h>

#include "sema/ops/op.h"

typedef struct NodePair {
    const Node *a, *b;
} NodePair;

// The bindings that nothing uses in two blocks. They are paired last, as a difference there matters least.
typedef struct UnusedPair {
    const Block *a, *b;
    Nodes in_a, in_b;
} UnusedPair;

typedef struct Diff {
    Context *ctx;
    Arena *scratch;
    bool lone_functions;    // whether each module has but one, whose name then does not matter
    Map partners;           // from a node of the first graph to those of the second: one, unless it is freely copied
    Map paired;             // the nodes of the second graph that have a partner
    Map hashes;             // of nodes that nothing uses, and of what they use
    VEC(NodePair) unpaired; // whose operands are still to be paired
    VEC(UnusedPair) with_unused;
    DimBindings dims; // from the first graph's variables to the second's
    Names dims_of_b;  // those of the second that have been paired
} Diff;

// Reports a difference, with what each side has. Returns false.
static bool differ(Diff *diff, const char *what, Span a, const char *in_a, Span b, const char *in_b) {
    error_at(diff->ctx, a, "the graphs differ in %s", what);
    const Span spans[] = {a, b};
    const char *const found[] = {in_a, in_b}, *const sides[] = {"first", "second"};
    for (int i = 0; i < 2; i++) {
        if (spans[i].start) add_label(diff->ctx, spans[i], "the %s has %s", sides[i], found[i]);
        else add_note(diff->ctx, "the %s has %s", sides[i], found[i]);
    }
    return false;
}

static bool nodes_differ(Diff *diff, const char *what, const Node *a, const Node *b) {
    return differ(diff, what, a->span, node_text(diff->ctx, a), b->span, node_text(diff->ctx, b));
}

static bool same_count(Diff *diff, const char *what, Span a, int in_a, Span b, int in_b) {
    return in_a == in_b || differ(diff, format(diff->scratch, "the number of %s", what), a,
                                  format(diff->scratch, "%d", in_a), b, format(diff->scratch, "%d", in_b));
}

// ---- Pairing ----

// Whether it is all the same to have one node of this kind with two uses, or two of them.
static bool is_freely_copied(const Node *node) {
    return node->kind == NODE_CONSTANT || node->kind == NODE_LITERAL || node_is(node, "tuple") ||
           node_is(node, "tuple_get") || node_is(node, "alias");
}

static void record_pair(Diff *diff, const Node *a, const Node *b) {
    if (!map_get(&diff->partners, a)) map_put(diff->scratch, &diff->partners, a, NEW(diff->scratch, Nodes));
    Nodes *partners = map_get(&diff->partners, a);
    vec_push(diff->scratch, partners, (Node *)b);
    map_put(diff->scratch, &diff->paired, b, b);
}

static bool pair(Diff *diff, const Node *a, const Node *b) {
    a = node_resolve(a);
    b = node_resolve(b);
    const Nodes *partners = map_get(&diff->partners, a);
    for (int i = 0; partners && i < partners->count; i++)
        if (partners->items[i] == b) return true;
    if (a->kind != b->kind || (a->kind == NODE_CALL && a->call.op != b->call.op))
        return nodes_differ(diff, "an operation", a, b);
    if (a->kind == NODE_CONSTANT || a->kind == NODE_LITERAL) return true; // compared with their users
    bool is_taken = a->kind == NODE_PARAM || partners || map_get(&diff->paired, b);
    if (is_taken && !is_freely_copied(a)) return nodes_differ(diff, "which value is used", a, b);
    record_pair(diff, a, b);
    vec_push(diff->scratch, &diff->unpaired, (NodePair){.a = a, .b = b});
    return true;
}

static bool pair_blocks(Diff *diff, const Block *a, const Block *b);

static bool pair_bodies(Diff *diff, const Function *a, const Function *b) {
    if (!same_count(diff, "parameters", a->span, a->params.count, b->span, b->params.count)) return false;
    for (int i = 0; i < a->params.count; i++) record_pair(diff, a->params.items[i], b->params.items[i]);
    return pair_blocks(diff, a->body, b->body);
}

static bool pair_operands(Diff *diff, const Node *a, const Node *b) {
    if (!same_count(diff, "operands", a->span, a->operand_count, b->span, b->operand_count)) return false;
    for (int i = 0; i < a->operand_count; i++)
        if (!pair(diff, node_operand(a, i), node_operand(b, i))) return false;
    if (a->kind == NODE_FUNCTION) return pair_bodies(diff, a->function, b->function);
    return a->kind != NODE_IF ||
           (pair_blocks(diff, a->then_block, b->then_block) && pair_blocks(diff, a->else_block, b->else_block));
}

// A summary of what a node computes, which no change of names or order affects. Its operands' come first.
static uint64_t node_hash(const Diff *diff, const Node *node) {
    node = node_resolve(node);
    const Tensor *tensor = node_constant(node);
    if (tensor && tensor_count(tensor)) return value_hash(value_float(tensor_get(tensor, 0)));
    const uint64_t *known = map_get(&diff->hashes, node);
    return known ? *known : node->kind;
}

static void put_hash(Diff *diff, const Node *node, uint64_t hash) {
    map_put(diff->scratch, &diff->hashes, node, COPY_ARRAY(diff->scratch, uint64_t, &hash, 1));
}

static void hash_block(Diff *diff, const Block *block) {
    const Nodes *params = &block->function->params;
    for (int i = 0; i < params->count; i++) put_hash(diff, params->items[i], hash_mix(1, (uint64_t)i));
    block_each(node, block) {
        uint64_t hash = node->kind == NODE_CALL ? (uintptr_t)node->call.op : node->kind;
        for (int i = 0; i < node->operand_count; i++) hash = hash_mix(hash, node_hash(diff, node_operand(node, i)));
        for (int i = 0; node->kind == NODE_CALL && i < node->call.signature->count; i++) {
            Value value = node->call.args[i];
            if (!value_holds(value, VALUE_NODE) && !value_holds(value, VALUE_DIM))
                hash = hash_mix(hash, value_hash(value));
        }
        put_hash(diff, node, hash);
    }
}

// The nodes of a block that its result does not lead to: those with effects, in order, and the unused pure ones.
static void find_roots(Diff *diff, const Block *block, Nodes *effects, Nodes *unused) {
    Map idle = {0}; // aliases and tuples that nothing needs
    for (Node *node = block->last->previous; node; node = node->previous) {
        bool is_used = false;
        use_each(use, node) is_used |= !map_get(&idle, use->user);
        if (!node_is_pure(node)) vec_push(diff->scratch, effects, node);
        else if (!is_used && is_freely_copied(node)) map_put(diff->scratch, &idle, node, node);
        else if (!is_used) vec_push(diff->scratch, unused, node);
    }
}

// Queues of nodes that have one hash. The hash, made odd so that it is not NULL, is the key.
static Nodes *bucket_of(Diff *diff, Map *buckets, const Node *node) {
    const void *key = (const void *)(uintptr_t)(node_hash(diff, node) | 1); // NOLINT(performance-no-int-to-ptr)
    if (!map_get(buckets, key)) map_put(diff->scratch, buckets, key, NEW(diff->scratch, Nodes));
    return map_get(buckets, key);
}

static bool pair_unused(Diff *diff, Nodes a, Nodes b) {
    Map buckets = {0}, chosen = {0};
    for (int i = b.count; i-- > 0;) {
        Nodes *bucket = bucket_of(diff, &buckets, b.items[i]);
        vec_push(diff->scratch, bucket, b.items[i]);
    }
    const Node *odd_a = NULL, *odd_b = NULL;
    vec_each(node, &a) {
        Nodes *bucket = bucket_of(diff, &buckets, *node);
        const Node *like = bucket->count ? vec_pop(bucket) : NULL;
        if (!like) odd_a = *node;
        else if (!pair(diff, *node, like)) return false;
        else map_put(diff->scratch, &chosen, like, like);
    }
    vec_each(node, &b)
        if (!map_get(&chosen, *node)) odd_b = *node;
    if (odd_a && odd_b) return nodes_differ(diff, "a binding that is not used", odd_a, odd_b);
    return (!odd_a && !odd_b) || differ(diff, "a binding that is not used", odd_a ? odd_a->span : NO_SPAN,
                                        odd_a ? node_text(diff->ctx, odd_a) : "none", odd_b ? odd_b->span : NO_SPAN,
                                        odd_b ? node_text(diff->ctx, odd_b) : "none");
}

static bool pair_blocks(Diff *diff, const Block *a, const Block *b) {
    Nodes effects_a = {0}, effects_b = {0}, unused_a = {0}, unused_b = {0};
    find_roots(diff, a, &effects_a, &unused_a);
    find_roots(diff, b, &effects_b, &unused_b);
    if (!same_count(diff, "impure calls", a->function->span, effects_a.count, b->function->span, effects_b.count))
        return false;
    for (int i = 0; i < effects_a.count; i++)
        if (!pair(diff, effects_a.items[i], effects_b.items[i])) return false;
    record_pair(diff, a->last, b->last);
    vec_push(diff->scratch, &diff->unpaired, (NodePair){.a = a->last, .b = b->last});
    if (unused_a.count || unused_b.count)
        vec_push(diff->scratch, &diff->with_unused, (UnusedPair){.a = a, .b = b, .in_a = unused_a, .in_b = unused_b});
    return true;
}

static bool pair_functions(Diff *diff, const Function *a, const Function *b) {
    bool same = pair_bodies(diff, a, b);
    while (same && (diff->unpaired.count || diff->with_unused.count)) {
        if (diff->unpaired.count) {
            NodePair nodes = vec_pop(&diff->unpaired);
            same = pair_operands(diff, nodes.a, nodes.b);
        } else {
            UnusedPair unused = vec_pop(&diff->with_unused);
            hash_block(diff, unused.a);
            hash_block(diff, unused.b);
            same = pair_unused(diff, unused.in_a, unused.in_b);
        }
    }
    return same;
}

// ---- Comparing ----

// Pairs the variables that stand alone in two types, where both are new.
static void pair_dims(Diff *diff, const Type *a, const Type *b) {
    if (a->kind != b->kind) return;
    for (int i = 0; a->kind == TYPE_TUPLE && i < MIN(a->count, b->count); i++)
        pair_dims(diff, a->fields[i], b->fields[i]);
    for (int axis = 0; a->dims && b->dims && axis < MIN(a->rank, b->rank); axis++) {
        Name in_a = dim_as_var(a->dims[axis]), in_b = dim_as_var(b->dims[axis]);
        if (!in_a || dim_lookup(&diff->dims, in_a)) continue;
        // With no counterpart, it gets a name that nothing equals.
        bool is_new = in_b && !names_contain(&diff->dims_of_b, in_b);
        Name image = is_new ? in_b : intern(diff->ctx, format(diff->scratch, "%s'", in_a));
        vec_push(diff->scratch, &diff->dims, (DimBinding){.variable = in_a, .value = dim_var(diff->ctx, image)});
        vec_push(diff->scratch, &diff->dims_of_b, image);
    }
}

static bool types_equal(Diff *diff, const char *what, const Type *a, Span at_a, const Type *b, Span at_b) {
    // A function's type follows from the function, which is compared on its own.
    if (a->kind == TYPE_CALLABLE && b->kind == TYPE_CALLABLE && !what) return true;
    if (type_equal(diff->dims.count ? type_substitute(diff->ctx, a, &diff->dims) : a, b)) return true;
    return differ(diff, what ? what : "a type", at_a, type_text(diff->ctx, a), at_b, type_text(diff->ctx, b));
}

static bool values_equal(Diff *diff, const char *what, Value a, Span at_a, Value b, Span at_b) {
    if (a.kind == VALUE_NODE && b.kind == VALUE_NODE) return true; // they are operands
    if (value_is_sequence(a) && value_is_sequence(b) && a.list->count == b.list->count && value_holds(a, VALUE_NODE)) {
        for (int i = 0; i < a.list->count; i++)
            if (!values_equal(diff, what, a.list->items[i], at_a, b.list->items[i], at_b)) return false;
        return true;
    }
    if (a.kind == VALUE_FUNCTION && b.kind == VALUE_FUNCTION &&
        (diff->lone_functions || a.function->name == b.function->name))
        return true;
    return value_equal(diff->dims.count ? value_freeze(diff->ctx, a, &diff->dims) : a, b) ||
           differ(diff, strchr(what, ' ') ? what : format(diff->scratch, "`%s`", what), at_a, value_text(diff->ctx, a),
                  at_b, value_text(diff->ctx, b));
}

static const char *element_text(Diff *diff, const Tensor *tensor, int64_t index) {
    Text text = {.arena = diff->scratch};
    if (scalar_is_float(tensor->dtype.storage)) float_print(&text, tensor_get(tensor, index), tensor->dtype.storage);
    else text_printf(&text, "%" PRId64, tensor_get_int(tensor, index));
    if (tensor->shape.rank) text_printf(&text, " at element %" PRId64, index);
    return text_string(&text);
}

static bool constants_equal(Diff *diff, const Node *a, Span at_a, const Node *b, Span at_b) {
    const Tensor *x = node_constant(a), *y = node_constant(b);
    if (!x || !y) {
        if (!x && !y && a->constant.weight->key == b->constant.weight->key) return true;
        return differ(diff, "a constant", at_a, x ? "its data" : a->constant.weight->key, at_b,
                      y ? "its data" : b->constant.weight->key);
    }
    if (tensor_equal(x, y)) return true;
    int64_t index = 0, size = scalar_bytes(x->dtype.storage);
    while (memcmp((char *)x->data + index * size, (char *)y->data + index * size, (size_t)size) == 0) index++;
    return differ(diff, "a constant", at_a, element_text(diff, x, index), at_b, element_text(diff, y, index));
}

// Compares the operands that are no nodes of a block.
static bool leaves_equal(Diff *diff, const Node *user_a, const Node *user_b) {
    for (int i = 0; i < user_a->operand_count; i++) {
        const Node *a = node_resolve(node_operand(user_a, i)), *b = node_resolve(node_operand(user_b, i));
        if (a->kind != NODE_CONSTANT && a->kind != NODE_LITERAL) continue;
        Span at_a = user_a->span, at_b = user_b->span;
        if (!types_equal(diff, NULL, a->type, at_a, b->type, at_b)) return false;
        if (a->kind == NODE_CONSTANT ? !constants_equal(diff, a, at_a, b, at_b)
                                     : !values_equal(diff, "a literal", a->literal, at_a, b->literal, at_b))
            return false;
    }
    return true;
}

static bool blocks_equal(Diff *diff, const Block *block);

// The constants in an attribute are no operands, so nothing else compares them.
static bool attributes_equal(Diff *diff, const char *what, Value a, Span at_a, Value b, Span at_b) {
    if (a.kind == VALUE_NODE && b.kind == VALUE_NODE)
        return types_equal(diff, NULL, a.node->type, at_a, b.node->type, at_b) &&
               constants_equal(diff, a.node, at_a, b.node, at_b);
    if (!value_is_sequence(a) || !value_is_sequence(b) || a.list->count != b.list->count)
        return values_equal(diff, what, a, at_a, b, at_b);
    for (int i = 0; i < a.list->count; i++)
        if (!attributes_equal(diff, what, a.list->items[i], at_a, b.list->items[i], at_b)) return false;
    return true;
}

static bool dicts_equal(Diff *diff, const char *what, const Dict *a, Span at_a, const Dict *b, Span at_b) {
    bool has_same_keys = a->count == b->count;
    vec_each(entry, a) has_same_keys &= dict_get(b, entry->key) != NULL;
    for (int i = 0; has_same_keys && i < a->count; i++)
        if (!attributes_equal(diff, what, a->items[i].value, at_a, *dict_get(b, a->items[i].key), at_b)) return false;
    return has_same_keys || values_equal(diff, what, (Value){.kind = VALUE_DICT, .dict = (Dict *)a}, at_a,
                                         (Value){.kind = VALUE_DICT, .dict = (Dict *)b}, at_b);
}

static bool definitions_equal(Diff *diff, const Function *a, const Function *b) {
    for (int i = 0; i < a->params.count; i++) pair_dims(diff, a->params.items[i]->type, b->params.items[i]->type);
    for (int i = 0; i < a->params.count; i++) {
        const Node *x = a->params.items[i], *y = b->params.items[i];
        if (!types_equal(diff, "the type of a parameter", x->type, x->span, y->type, y->span)) return false;
    }
    return values_equal(diff, "pure", value_bool(a->is_pure), a->span, value_bool(b->is_pure), b->span) &&
           dicts_equal(diff, "R.func_attr", &a->attrs, a->span, &b->attrs, b->span) && blocks_equal(diff, a->body) &&
           types_equal(diff, "the type of a result", a->type->result, a->span, b->type->result, b->span);
}

// Dimensions that are defined within a branch or a nested function are known there alone.
static bool inner_blocks_equal(Diff *diff, const Node *a, const Node *b) {
    int known = diff->dims.count;
    bool same = a->kind == NODE_FUNCTION ? definitions_equal(diff, a->function, b->function)
                                         : blocks_equal(diff, a->then_block);
    diff->dims.count = diff->dims_of_b.count = known;
    same = same && (a->kind == NODE_FUNCTION || blocks_equal(diff, a->else_block));
    diff->dims.count = diff->dims_of_b.count = known;
    return same;
}

static bool nodes_equal(Diff *diff, const Node *a, const Node *b) {
    if (node_is(a, "match_cast")) pair_dims(diff, a->type, b->type);
    if (!leaves_equal(diff, a, b)) return false;
    for (int i = 0; a->kind == NODE_CALL && i < a->call.signature->count; i++)
        if (!values_equal(diff, a->call.signature->params[i].name, a->call.args[i], a->span, b->call.args[i], b->span))
            return false;
    if ((a->kind == NODE_IF || a->kind == NODE_FUNCTION) && !inner_blocks_equal(diff, a, b)) return false;
    return types_equal(diff, NULL, a->type, a->span, b->type, b->span);
}

static bool blocks_equal(Diff *diff, const Block *block) {
    for (const Node *node = block->first; node; node = node->next) {
        const Nodes *others = map_get(&diff->partners, node);
        for (int i = 0; others && i < others->count; i++)
            if (!nodes_equal(diff, node, others->items[i])) return false;
    }
    return true;
}

static bool functions_equal(Context *ctx, const Function *a, const Function *b, bool are_lone) {
    Diff diff = {.ctx = ctx, .scratch = arena_create(ctx), .lone_functions = are_lone};
    bool same = values_equal(&diff, "R.ExternFunc", a->body ? NONE_VALUE : value_name(a->symbol), a->span,
                             b->body ? NONE_VALUE : value_name(b->symbol), b->span) &&
                (are_lone || values_equal(&diff, "private", value_bool(a->is_private), a->span,
                                          value_bool(b->is_private), b->span)) &&
                (!a->body || (pair_functions(&diff, a, b) && definitions_equal(&diff, a, b)));
    arena_destroy(diff.scratch);
    return same;
}

static bool has_all_functions(Context *ctx, const Module *module, const Module *other, const char *side) {
    vec_each(function, &module->functions) {
        if (module_find(other, (*function)->name)) continue;
        error_at(ctx, (*function)->span, "the graphs differ: only the %s has a function `%s`", side, (*function)->name);
        return false;
    }
    return true;
}

bool modules_equal(Context *ctx, const Module *a, const Module *b) {
    bool are_lone = a->functions.count == 1 && b->functions.count == 1;
    if (!are_lone && (!has_all_functions(ctx, a, b, "first") || !has_all_functions(ctx, b, a, "second"))) return false;
    vec_each(function, &a->functions)
        if (!functions_equal(ctx, *function, are_lone ? b->functions.items[0] : module_find(b, (*function)->name),
                             are_lone))
            return false;
    Diff diff = {.ctx = ctx, .scratch = ctx->arena};
    return dicts_equal(&diff, "I.module_attrs", &a->attrs, NO_SPAN, &b->attrs, NO_SPAN) &&
           dicts_equal(&diff, "I.module_global_infos", &a->global_infos, NO_SPAN, &b->global_infos, NO_SPAN);
}
