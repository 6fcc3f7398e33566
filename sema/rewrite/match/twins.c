#include "sema/rewrite/match/twins.h"

// Larger constants are told apart by their address alone.
enum { MAX_COMPARED_BYTES = 1024 };

static bool constants_are_twins(const Node *a, const Node *b) {
    if (a->kind == NODE_LITERAL && b->kind == NODE_LITERAL)
        return value_equal(a->literal, b->literal) && type_equal(a->type, b->type);
    const Tensor *first = node_constant(a), *second = node_constant(b);
    if (!first || !second) return false;
    return first == second || (tensor_bytes(first) <= MAX_COMPARED_BYTES && tensor_equal(first, second));
}

static bool twins(const Node *a, const Node *b, const Origin *fresh);

static bool arguments_are_twins(Value a, Value b, const Origin *fresh) {
    if (a.kind == VALUE_NODE && b.kind == VALUE_NODE) {
        const Node *first = node_resolve(a.node), *second = node_resolve(b.node);
        if (first == second) return true;
        if (node_is_leaf(first)) return constants_are_twins(first, second);
        return fresh && first->origin == fresh && twins(first, second, fresh);
    }
    if (!value_is_sequence(a) || !value_is_sequence(b)) return value_equal(a, b);
    if (a.list->count != b.list->count) return false;
    for (int i = 0; i < a.list->count; i++)
        if (!arguments_are_twins(a.list->items[i], b.list->items[i], fresh)) return false;
    return true;
}

// Operands of `a` that came of `fresh` are compared likewise.
static bool twins(const Node *a, const Node *b, const Origin *fresh) {
    if (a->kind != NODE_CALL || b->kind != NODE_CALL || a->call.op != b->call.op) return false;
    for (int i = 0; i < a->call.signature->count; i++)
        if (!arguments_are_twins(a->call.args[i], b->call.args[i], fresh)) return false;
    return fresh || type_equal(a->type, b->type);
}

bool calls_are_twins(const Node *a, const Node *b) {
    return twins(a, b, NULL);
}

bool node_restates(Node *made, Node *old, const Origin *fresh) {
    return arguments_are_twins(value_node(made), value_node(old), fresh);
}

static uint64_t argument_hash(uint64_t hash, Value value) {
    if (value_is_sequence(value)) {
        vec_each(item, value.list) hash = argument_hash(hash, *item);
        return hash;
    }
    if (value.kind != VALUE_NODE) return hash_mix(hash, value_hash(value));
    const Node *node = node_resolve(value.node);
    if (node->kind == NODE_LITERAL) return hash_mix(hash, value_hash(node->literal));
    const Tensor *tensor = node_constant(node);
    if (tensor && tensor_bytes(tensor) <= MAX_COMPARED_BYTES)
        return hash_bytes(hash, tensor->data, tensor_bytes(tensor));
    return hash_mix(hash, tensor ? (uintptr_t)tensor : (uintptr_t)node);
}

uint64_t call_hash(const Node *node) {
    uint64_t hash = (uintptr_t)node->call.op;
    for (int i = 0; i < node->call.signature->count; i++) hash = argument_hash(hash, node->call.args[i]);
    return hash;
}
