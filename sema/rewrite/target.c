#include "sema/rewrite/target.h"

#include <stdlib.h>

#include "sema/rewrite/match/index.h"
#include "sema/rewrite/match/match.h"

static Entry *entry_new(Context *ctx, const Class *target, Closure *definition) {
    Entry *entry = NEW(ctx->arena, Entry);
    *entry = (Entry){.name = definition->name,
                     .composite = intern(ctx, format(ctx->arena, "%s.%s", target->name, definition->name)),
                     .definition = definition};
    entry->priority = dict_get_string(&definition->decorator.options, "priority")->integer;
    return entry;
}

static int compare_entries(const void *left, const void *right) {
    const Entry *a = *(Entry *const *)left, *b = *(Entry *const *)right;
    if (a->priority != b->priority) return a->priority > b->priority ? -1 : 1;
    return a->definition->span.start > b->definition->span.start ? -1 : 1;
}

Target *target_new(Loader *loader, Class *definition) {
    Context *ctx = loader->ctx;
    Target *target = NEW(ctx->arena, Target);
    *target = (Target){.loader = loader,
                       .definition = definition,
                       .index = NEW(ctx->arena, PatternIndex),
                       .matcher = NEW(ctx->arena, Matcher)};
    *target->matcher = matcher_new(loader, definition);
    vec_each(method, &definition->methods) {
        if ((*method)->decorator.kind == DECORATOR_OFFLOAD)
            vec_push(ctx->arena, &target->entries, entry_new(ctx, definition, *method));
    }
    if (target->entries.count)
        qsort(target->entries.items, (size_t)target->entries.count, sizeof(Entry *), compare_entries);
    bool is_sound = true;
    vec_each(entry, &target->entries) {
        Pattern *pattern = pattern_trace(loader, definition, (*entry)->definition, *entry);
        if (pattern && term_uncast(pattern->result)->kind == TERM_LIST) {
            error_at(ctx, (*entry)->definition->span, "an entry of an offload table must return one call, not a tuple");
            pattern = NULL;
        }
        if (pattern) index_add(ctx, target->index, pattern);
        is_sound &= pattern != NULL;
    }
    return is_sound ? target : NULL;
}

Target *target_of(Loader *loader, const Unit *unit) {
    if (unit->targets.count) return target_new(loader, vec_last(&unit->targets));
    error_in(loader->ctx, unit->source->path, "this file has no @R.target class");
    return NULL;
}

const Binding *target_constant(const Target *target, const char *name) {
    return scope_find_own(target->definition->members, intern(target->loader->ctx, name));
}

bool node_is_plumbing(const Node *node) {
    return node_is(node, "tuple") || node_is(node, "tuple_get") || node_is(node, "alias");
}

static bool entry_matches(Target *target, int rank, Node *node) {
    target->matcher->has_failed = false;
    return match_pattern(target->matcher, target->index->patterns.items[rank], node);
}

const Entry *target_accepts(Target *target, Node *node) {
    if (node->kind != NODE_CALL) return NULL;
    vec_each(rank, index_by_root(target->loader->ctx, target->index, node->call.op))
        if (entry_matches(target, *rank, node)) return target->entries.items[*rank];
    return NULL;
}

const char *target_refusal(Target *target, Node *node) {
    Context *ctx = target->loader->ctx;
    if (node->kind != NODE_CALL) return format(ctx->arena, "%s has no branches or functions", target->definition->name);
    Miss miss = {0};
    int mark = diagnostics_mark(ctx);
    target->matcher->miss = &miss;
    target_accepts(target, node);
    target->matcher->miss = NULL;
    diagnostics_retract(ctx, mark); // a wrong guard has been reported before
    return miss.progress
               ? miss.reason
               : format(ctx->arena, "%s has no entry for R.%s", target->definition->name, node->call.op->name);
}

static int compare_nodes(const void *a, const void *b) {
    return (*(Node *const *)a)->index - (*(Node *const *)b)->index;
}

static bool holds_node(const Nodes *nodes, const Node *node) {
    vec_each(each, nodes)
        if (*each == node) return true;
    return false;
}

// A capture lives in the matcher's scratch memory, and a composite outlives that.
static Value lasting(Context *ctx, Value value) {
    return value.kind == VALUE_OP ? value : value_freeze(ctx, value, NULL);
}

static Composite *composite_of_match(Context *ctx, const Matcher *matcher) {
    Composite *composite = NEW(ctx->arena, Composite);
    *composite = (Composite){.entry = matcher->pattern->owner, .root = matcher->anchor};
    vec_each(met, &matcher->calls)
        if (!holds_node(&composite->nodes, met->node)) vec_push(ctx->arena, &composite->nodes, met->node);
    qsort(composite->nodes.items, (size_t)composite->nodes.count, sizeof(Node *), compare_nodes);
    for (int i = 0; i < matcher->pattern->definition->params.count; i++)
        dict_set(ctx->arena, &composite->captures, value_name(matcher->pattern->terms.items[i]->name),
                 lasting(ctx, matcher->captures[i]));
    return composite;
}

// Whether what an inner node gives to the outside comes back in, with each composite taken as one node. It may not
// reach an impure call either, which could not wait for the rest of the composite.
static bool leads_back(Arena *arena, const Offload *offload, const Composite *composite) {
    Nodes pending = {0};
    Map seen = {0};
    vec_each(node, &composite->nodes)
        if (*node != composite->root)
            use_each(use, *node)
                if (!holds_node(&composite->nodes, use->user)) vec_push(arena, &pending, use->user);
    while (pending.count) {
        Node *node = vec_pop(&pending);
        if (holds_node(&composite->nodes, node) || !node_is_pure(node)) return true;
        if (map_get(&seen, node)) continue;
        map_put(arena, &seen, node, node);
        const Composite *other = map_get(&offload->by_node, node);
        if (other)
            vec_each(member, &other->nodes) vec_push(arena, &pending, *member);
        use_each(use, node) vec_push(arena, &pending, use->user);
    }
    return false;
}

// A match gives way to one that came before it, unless it is of the same entry and holds all of that.
static bool is_free(const Offload *offload, const Composite *composite) {
    vec_each(node, &composite->nodes) {
        const Composite *other = map_get(&offload->by_node, *node);
        if (other && other->entry != composite->entry) return false;
        if (other)
            vec_each(member, &other->nodes)
                if (!holds_node(&composite->nodes, *member)) return false;
    }
    return true;
}

// Each entry in turn takes its matches, from the top down. A match is passed over if an earlier one has any of its
// nodes, or if running it as one unit would need its own result.
Offload target_offload(Target *target, Function *function) {
    Context *ctx = target->loader->ctx;
    Offload offload = {0};
    Arena *scratch = arena_create(ctx);
    function_number(scratch, function);
    Nodes *roots = NEW_ARRAY(scratch, Nodes, target->entries.count);
    block_each(node, function->body)
        if (node->kind == NODE_CALL)
            vec_each(rank, index_by_root(ctx, target->index, node->call.op)) vec_push(scratch, &roots[*rank], node);
    for (int rank = 0; rank < target->entries.count; rank++)
        vec_each(root, &roots[rank]) {
            if (map_get(&offload.by_node, *root) || !entry_matches(target, rank, *root)) continue;
            Composite *composite = composite_of_match(ctx, target->matcher);
            if (!is_free(&offload, composite) || leads_back(scratch, &offload, composite)) continue;
            vec_each(node, &composite->nodes) map_put(ctx->arena, &offload.by_node, *node, composite);
        }
    block_each(node, function->body) {
        Composite *composite = map_get(&offload.by_node, node);
        if (composite && composite->root == node) vec_push(ctx->arena, &offload.composites, composite);
    }
    arena_destroy(scratch);
    return offload;
}
