// Sorts patterns into a discrimination tree, so that a node is tried only with those that its operands do not rule out.
//
// Each root operator has a trie. An edge of it is a probe and its answer: "the operand at this path is a call of
// R.exp", "it holds int8", "it is the number 2". A pattern is filed at the end of the path of all that it demands in
// that way. A lookup asks the node each probe that leaves a trie node, follows the edges whose answers it gives, and
// gathers the patterns on the way. Its cost depends on how many different probes there are, and not on how many
// patterns. The index may let through a pattern that will not match, but never drops one that would. A pattern's rank
// is its place in the order in which patterns are tried.
#include "sema/rewrite/match/index.h"

#include <stdlib.h>

enum { MAX_PROBE_DEPTH = 4 };

typedef enum ProbeKind { PROBE_OPERATOR, PROBE_ELEMENTS, PROBE_SHAPE, PROBE_NUMBER } ProbeKind;

// A question about the argument that a path of parameters leads to.
typedef struct Probe {
    uint8_t kind, length;
    uint8_t path[MAX_PROBE_DEPTH];
} Probe;

typedef struct Branch {
    Probe probe;
    Map children; // by the answer
} Branch;

typedef struct Trie {
    Ranks ranks;
    VEC(Branch) branches;
} Trie;

typedef struct Root {
    const Op *op;
    Ranks all;
    Trie trie;
} Root;

static const void *elements_key(const Type *type) {
    bool is_known = type->kind == TYPE_TENSOR && type->dtype.storage != SCALAR_UNKNOWN;
    return is_known ? hash_key(hash_mix(1, type->dtype.storage)) : NULL;
}

static const void *shape_key(const Type *type) {
    if (type->kind != TYPE_TENSOR || !type->dims) return NULL;
    uint64_t hash = 1;
    for (int i = 0; i < type->rank; i++) {
        if (!dim_is_static(type->dims[i])) return NULL;
        hash = hash_mix(hash, (uint64_t)type->dims[i].value);
    }
    return hash_key(hash);
}

// A number in a pattern is rounded to the type that it meets. Rounding both sides as float32 does keeps those
// together; for narrower floats see `is_coarse`.
static const void *number_key(Value value) {
    const Tensor *tensor = value.kind == VALUE_NODE ? node_constant(value.node) : NULL;
    if (tensor && tensor_count(tensor) == 1) value = value_float(tensor_get(tensor, 0));
    if (!value_is_number(value)) return NULL;
    return hash_key(value_hash(value_float(scalar_round(SCALAR_FLOAT32, value_to_double(value)))));
}

// Whether any number might agree with it.
static bool is_coarse(const Node *leaf) {
    Scalar storage = leaf->type->dtype.storage;
    return leaf->kind == NODE_LITERAL || (scalar_is_float(storage) && scalar_bits(storage) < 32);
}

static Trie *descend(Context *ctx, Trie *trie, Probe probe, ProbeKind kind, const void *key) {
    if (!key) return trie;
    probe.kind = kind;
    Branch *branch = NULL;
    vec_each(each, &trie->branches)
        if (memcmp(&each->probe, &probe, sizeof probe) == 0) branch = each;
    if (!branch) {
        vec_push(ctx->arena, &trie->branches, (Branch){.probe = probe});
        branch = &vec_last(&trie->branches);
    }
    Trie *child = map_get(&branch->children, key);
    if (!child) map_put(ctx->arena, &branch->children, key, child = NEW(ctx->arena, Trie));
    return child;
}

// Goes down by all that a call of `op` demands of its arguments.
static Trie *descend_call(Context *ctx, Trie *trie, Term *call, const Op *op, Probe probe) {
    const Form *form = term_form(ctx, call, op);
    if (form->misfit || probe.length == MAX_PROBE_DEPTH) return trie;
    int level = probe.length++;
    for (int i = 0; i < form->signature->count; i++) {
        Term *term = form->args[i];
        ParamKind kind = form->signature->params[i].kind;
        if (!term || param_takes_several(&form->signature->params[i])) continue;
        probe.path[level] = (uint8_t)i;
        if (term->kind == TERM_CALL && term->ops.count == 1) {
            trie = descend(ctx, trie, probe, PROBE_OPERATOR, term->ops.items[0]);
            trie = descend_call(ctx, trie, term, term->ops.items[0], probe);
        } else if (term->kind == TERM_VALUE && term->type) {
            trie = descend(ctx, trie, probe, PROBE_ELEMENTS, elements_key(term->type));
            trie = descend(ctx, trie, probe, PROBE_SHAPE, shape_key(term->type));
        } else if (term->kind == TERM_LITERAL && !term->tolerance &&
                   (kind == PARAM_TENSOR || kind == PARAM_NUMBER || kind == PARAM_FLOAT)) {
            trie = descend(ctx, trie, probe, PROBE_NUMBER, number_key(term->value));
        }
    }
    return trie;
}

static void add_to_root(Context *ctx, Root *root, const Pattern *pattern, int rank) {
    if (!pattern_has_root(pattern, root->op)) return;
    Term *result = term_uncast(pattern->result);
    Trie *trie = result->kind == TERM_CALL ? descend_call(ctx, &root->trie, result, root->op, (Probe){0}) : &root->trie;
    vec_push(ctx->arena, &trie->ranks, rank);
    vec_push(ctx->arena, &root->all, rank);
}

static Root *root_of(Context *ctx, PatternIndex *index, const Op *op) {
    Root *root = map_get(&index->by_root, op);
    if (root) return root;
    root = COPY_ARRAY(ctx->arena, Root, &(Root){.op = op}, 1);
    for (int rank = 0; rank < index->patterns.count; rank++) add_to_root(ctx, root, index->patterns.items[rank], rank);
    vec_push(ctx->arena, &index->roots, root);
    map_put(ctx->arena, &index->by_root, op, root);
    return root;
}

void index_add(Context *ctx, PatternIndex *index, Pattern *pattern) {
    vec_each(root, &index->roots) add_to_root(ctx, *root, pattern, index->patterns.count);
    vec_push(ctx->arena, &index->patterns, pattern);
    index->depth = MAX(index->depth, pattern->depth);
}

const Ranks *index_by_root(Context *ctx, PatternIndex *index, const Op *op) {
    return &root_of(ctx, index, op)->all;
}

// The distinct answers to a probe: there may be several, as a commutative operator is matched both ways round.
typedef struct Answers {
    const void *keys[1 << MAX_PROBE_DEPTH];
    int count;
} Answers;

// A walk through a trie, for a node or else for a pattern's term.
typedef struct Lookup {
    Context *ctx;
    Arena *arena;
    Ranks *ranks;
    Node *node;
    Term *term;
    bool is_unsure; // met an argument that the trie cannot sort
} Lookup;

static void add_answer(Answers *answers, const void *key) {
    for (int i = 0; i < answers->count; i++)
        if (answers->keys[i] == key) return;
    if (key) answers->keys[answers->count++] = key;
}

static void ask_value(Lookup *lookup, const Probe *probe, int level, Value value, Answers *answers) {
    Node *node = value.kind == VALUE_NODE ? node_resolve(value.node) : NULL;
    bool is_call = node && node->kind == NODE_CALL;
    if (level < probe->length) {
        int index = probe->path[level];
        if (!is_call || index >= node->call.signature->count) return;
        ask_value(lookup, probe, level + 1, node->call.args[index], answers);
        if (node->call.op->traits & OP_COMMUTATIVE && index < 2)
            ask_value(lookup, probe, level + 1, node->call.args[1 - index], answers);
        return;
    }
    if (probe->kind == PROBE_OPERATOR && is_call) add_answer(answers, node->call.op);
    if (probe->kind == PROBE_ELEMENTS && node) add_answer(answers, elements_key(node->type));
    if (probe->kind == PROBE_SHAPE && node) add_answer(answers, shape_key(node->type));
    if (probe->kind != PROBE_NUMBER) return;
    add_answer(answers, number_key(value));
    lookup->is_unsure |= node && node_is_leaf(node) && is_coarse(node);
}

static void ask_term(Context *ctx, const Probe *probe, int level, Term *term, Answers *answers) {
    if (!term) return;
    const Op *op = term->kind == TERM_CALL && term->ops.count ? term->ops.items[0] : NULL;
    if (level < probe->length) {
        int index = probe->path[level];
        const Form *form = op ? term_form(ctx, term, op) : NULL;
        if (!form || index >= form->signature->count) return;
        ask_term(ctx, probe, level + 1, form->args[index], answers);
        if (op->traits & OP_COMMUTATIVE && index < 2) ask_term(ctx, probe, level + 1, form->args[1 - index], answers);
        return;
    }
    if (probe->kind == PROBE_OPERATOR) add_answer(answers, op);
    if (probe->kind == PROBE_ELEMENTS && term->type) add_answer(answers, elements_key(term->type));
    if (probe->kind == PROBE_SHAPE && term->type) add_answer(answers, shape_key(term->type));
    if (probe->kind == PROBE_NUMBER && term->kind == TERM_LITERAL) add_answer(answers, number_key(term->value));
}

static void walk(Lookup *lookup, const Trie *trie) {
    vec_each(rank, &trie->ranks) vec_push(lookup->arena, lookup->ranks, *rank);
    vec_each(branch, &trie->branches) {
        Answers answers;
        answers.count = 0;
        if (lookup->node) ask_value(lookup, &branch->probe, 0, value_node(lookup->node), &answers);
        else ask_term(lookup->ctx, &branch->probe, 0, lookup->term, &answers);
        for (int i = 0; i < answers.count; i++) {
            const Trie *child = map_get(&branch->children, answers.keys[i]);
            if (child) walk(lookup, child);
        }
    }
}

static int compare_ranks(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

void index_lookup(Context *ctx, PatternIndex *index, Node *node, Ranks *ranks) {
    ranks->count = 0;
    if (node->kind != NODE_CALL) return;
    const Root *root = root_of(ctx, index, node->call.op);
    Lookup lookup = {.ctx = ctx, .arena = ctx->arena, .ranks = ranks, .node = node};
    walk(&lookup, &root->trie);
    if (lookup.is_unsure)
        vec_each(rank, &root->all) vec_push(ctx->arena, ranks, *rank);
    ranks_sort(ranks);
}

void ranks_sort(Ranks *ranks) {
    if (ranks->count < 2) return;
    qsort(ranks->items, (size_t)ranks->count, sizeof *ranks->items, compare_ranks);
    int kept = 1;
    for (int i = 1; i < ranks->count; i++)
        if (ranks->items[i] != ranks->items[kept - 1]) ranks->items[kept++] = ranks->items[i];
    ranks->count = kept;
}

void index_generalisations(Context *ctx, PatternIndex *index, const Pattern *pattern, Arena *arena, Ranks *ranks) {
    Term *term = term_call(pattern->result);
    if (term->kind == TERM_CALL && !term->ops.count) return;
    const Op *op = term->kind == TERM_CALL ? term->ops.items[0] : op_find(ctx, "tuple");
    walk(&(Lookup){.ctx = ctx, .arena = arena, .ranks = ranks, .term = term}, &root_of(ctx, index, op)->trie);
    ranks_sort(ranks);
}
