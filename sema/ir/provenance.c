// A provenance is a tree whose leaves are operators of the model. Trees never change and share their branches, so a
// rewrite costs the same however much work its nodes have gathered. Only a message or a report walks one.
#include "sema/ir/provenance.h"

#include <stdlib.h>

#include "sema/ops/op.h"

struct Provenance {
    const SourceOperator *source; // of a leaf, else NULL
    const Provenance *parts[2];   // either may be NULL
    const Origin *firing;         // the rule that made a node with this provenance, or NULL
    // The node does none of these operators' work, and a rule only added it for their sake, as it puts a transpose
    // before a convolution. When such a node is removed or fused, no other takes the operators on.
    bool is_auxiliary;
};

static bool does_work(const Node *node) {
    return node->kind == NODE_CALL && (!node_has_trait(node, OP_STRUCTURAL) || node_is(node, "invoke"));
}

// In `y = R.nn.relu(R.matmul(x, w))` the product has no name, and is known by `y`.
static Name statement_name(const Node *node) {
    enum { MAX_NESTING = 32 }; // a long helper would otherwise be walked again from each of its nodes
    for (int depth = 0; !node->name && node->uses && depth < MAX_NESTING; depth++) {
        const Node *user = node->uses->user;
        if (user->span.start > node->span.start || user->span.end < node->span.end) break;
        node = user;
    }
    return node->name;
}

static Name weights_key(const Node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node_resolve(node_operand(node, i));
        // A dense layer reads its weights through a transpose.
        if (node_is(operand, "permute_dims")) operand = node_resolve(node_operand(operand, 0));
        if (operand->kind == NODE_CONSTANT && operand->constant.weight) return operand->constant.weight->key;
    }
    return NULL;
}

static const Provenance *provenance_new(Context *ctx, Provenance provenance) {
    return COPY_ARRAY(ctx->arena, Provenance, &provenance, 1);
}

const Provenance *node_provenance(Context *ctx, const Node *node) {
    if (node->provenance || node->origin || !does_work(node)) return node->provenance;
    SourceOperator *source = NEW(ctx->arena, SourceOperator);
    *source = (SourceOperator){.name = statement_name(node), .weights = weights_key(node), .node = node};
    // The leaf is kept, so that every node which takes on this operator has the same one.
    return ((Node *)node)->provenance = provenance_new(ctx, (Provenance){.source = source});
}

// The work of both, less what is only auxiliary.
static const Provenance *join(Context *ctx, const Provenance *a, const Provenance *b) {
    if (a && a->is_auxiliary) a = NULL;
    if (b && b->is_auxiliary) b = NULL;
    if (!a || !b || a == b) return a ? a : b;
    return provenance_new(ctx, (Provenance){.parts = {a, b}});
}

void node_take_on(Context *ctx, Node *node, const Provenance *work) {
    if (work && !work->is_auxiliary) node->provenance = join(ctx, node_provenance(ctx, node), work);
}

// Handing over

// The matched calls of one operator.
typedef struct MatchedWork {
    const Op *op;
    const Provenance *work; // NULL if they are all auxiliary
    bool is_remade;         // the rule has made a call of this operator too
} MatchedWork;

typedef VEC(MatchedWork) MatchedWorks;

static MatchedWork *work_of(const MatchedWorks *works, const Node *node) {
    vec_each(work, works)
        if (work->op == node->call.op) return work;
    return NULL;
}

// How likely a new node is to do the work of the matched operators that are gone. One that computes is likelier than
// a view, and one of a new operator is likelier than one that only stands in for a matched call.
static int claim_of(const MatchedWorks *works, const Node *node) {
    return 1 + 2 * !node_has_trait(node, OP_VIEW) + !work_of(works, node);
}

// A rule does not say which of its new nodes stands for which of the old, and to give each the work of all would
// spread a name over the whole model as a transpose moves through it. So a new call takes the work of the matched
// calls of its own operator, and the work that is left goes to the new nodes with the strongest claim. A node that gets
// no work in either way is auxiliary.
const Provenance *provenance_hand_over(Context *ctx, Arena *scratch, const Nodes *matched, const Nodes *made,
                                       const Origin *firing) {
    MatchedWorks works = {0};
    const Provenance *served = NULL; // what an auxiliary node is there for
    vec_each(node, matched) {
        if ((*node)->kind != NODE_CALL) continue;
        const Provenance *provenance = node_provenance(ctx, *node);
        if (!provenance) continue;
        if (!served || (served->is_auxiliary && !provenance->is_auxiliary)) served = provenance;
        if (!work_of(&works, *node)) vec_push(scratch, &works, (MatchedWork){.op = (*node)->call.op});
        MatchedWork *work = work_of(&works, *node);
        work->work = join(ctx, work->work, provenance);
    }

    int strongest_claim = 0;
    vec_each(node, made) {
        if (!does_work(*node)) continue;
        MatchedWork *same = work_of(&works, *node);
        if (same) same->is_remade = true;
        strongest_claim = MAX(strongest_claim, claim_of(&works, *node));
    }
    const Provenance *left = NULL;
    vec_each(work, &works)
        if (!work->is_remade) left = join(ctx, left, work->work);

    vec_each(node, made) {
        if (!does_work(*node)) continue;
        const MatchedWork *same = work_of(&works, *node);
        Provenance own = {.parts = {same ? same->work : NULL, claim_of(&works, *node) == strongest_claim ? left : NULL},
                          .firing = firing};
        own.is_auxiliary = !own.parts[0] && !own.parts[1];
        if (own.is_auxiliary) own.parts[0] = served;
        (*node)->provenance = provenance_new(ctx, own);
    }
    return strongest_claim ? NULL : left;
}

// Reading

typedef VEC(const Provenance *) Provenances;

// Every branch of a tree once, each before its parts. A tree can be as deep as the model is long, so this does not
// recurse.
static Provenances branches_of(Arena *arena, const Provenance *root) {
    Provenances branches = {0};
    Map seen = {0};
    if (root) vec_push(arena, &branches, root);
    for (int i = 0; i < branches.count; i++)
        for (int side = 0; side < 2; side++) {
            const Provenance *part = branches.items[i]->parts[side];
            if (!part || map_get(&seen, part)) continue;
            map_put(arena, &seen, part, part);
            vec_push(arena, &branches, part);
        }
    return branches;
}

// A call ends after the calls within it, which also run before it.
static int compare_sources(const void *left, const void *right) {
    const Node *a = (*(const SourceOperator *const *)left)->node, *b = (*(const SourceOperator *const *)right)->node;
    if (a->span.end != b->span.end) return a->span.end < b->span.end ? -1 : 1;
    return strcmp(a->call.op->name, b->call.op->name);
}

SourceOperators node_sources(Context *ctx, const Node *node) {
    Arena *scratch = arena_create(ctx);
    SourceOperators sources = {0};
    Provenances branches = branches_of(scratch, node_provenance(ctx, node));
    vec_each(branch, &branches)
        if ((*branch)->source) vec_push(ctx->arena, &sources, (*branch)->source);
    arena_destroy(scratch);
    if (sources.count > 1) qsort((void *)sources.items, (size_t)sources.count, sizeof(void *), compare_sources);
    return sources;
}

static int weight_of(const SourceOperator *source) {
    return node_has_trait(source->node, OP_VIEW) ? 0 : node_has_trait(source->node, OP_POINTWISE) ? 1 : 2;
}

const SourceOperator *principal_source(const SourceOperators *sources) {
    const SourceOperator *principal = NULL;
    vec_each(source, sources)
        if (!principal || weight_of(*source) > weight_of(principal)) principal = *source;
    return principal;
}

const char *sources_name(Context *ctx, const SourceOperators *sources) {
    enum { MOST_NAMED = 6 };
    Names names = {0};
    vec_each(source, sources)
        if ((*source)->name && names.count <= MOST_NAMED && !names_contain(&names, (*source)->name))
            vec_push(ctx->arena, &names, (*source)->name);
    Text text = {.arena = ctx->arena};
    for (int i = 0; i < names.count; i++)
        text_printf(&text, "%s%s", i ? " + " : "", i < MOST_NAMED ? names.items[i] : "...");
    return text.data;
}

Origins node_rules(Context *ctx, const Node *node) {
    Arena *scratch = arena_create(ctx);
    Origins rules = {0};
    Provenances branches = branches_of(scratch, node->provenance);
    for (int i = branches.count - 1; i >= 0; i--) {
        const Origin *firing = branches.items[i]->firing;
        bool is_new = firing;
        vec_each(known, &rules) is_new = is_new && (*known)->rule_span.start != firing->rule_span.start;
        if (is_new) vec_push(ctx->arena, &rules, firing);
    }
    arena_destroy(scratch);
    return rules;
}

void note_provenance(Context *ctx, const Node *node) {
    enum { MOST_LABELLED = 4 };
    SourceOperators sources = node->origin ? node_sources(ctx, node) : (SourceOperators){0};
    int labelled = 0;
    vec_each(source, &sources) {
        const Node *written = (*source)->node;
        // The diagnostic points at the node's own place already.
        if (written->span.start == node->span.start || labelled++ >= MOST_LABELLED) continue;
        add_label(ctx, written->span, "it also does the work of %s", node_text(ctx, written));
    }
    note_origin(ctx, node->origin);
}
