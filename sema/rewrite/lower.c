// An attempt changes the graph in place and keeps a journal of the operands that it has set, so it can be undone.
#include "sema/rewrite/lower.h"

#include "sema/ir/provenance.h"
#include "sema/ir/transform.h"
#include "sema/ir/verifier.h"
#include "sema/rewrite/match/index.h"
#include "sema/rewrite/optional.h"
#include "sema/rewrite/replace.h"
#include "sema/rewrite/verify/firing.h"

// How many rules may lower one another's results in turn, and how many replacements one source operator may cost.
enum { MAX_LOWERING_DEPTH = 24, MAX_ATTEMPTS = 1 << 18 };

typedef struct Edit {
    Node *user;
    int index;
    Node *before;
} Edit;

// How far the lowering of a node came before it failed.
typedef struct Trail {
    int depth; // of rules that fired
    const char *text;
} Trail;

// A source operator that has been lowered, and can come back if its producer stays on the CPU.
typedef struct Absorbable {
    Node *node, *result;
    Nodes operands;
} Absorbable;

typedef struct Lowerer {
    Context *ctx;
    Arena *arena;
    RuleSet *set;
    PatternIndex *index;
    Lowering *lowering;
    Matcher matcher;
    Node *nothing; // what a replaced node reads, so that its operands' uses are counted without it
    VEC(Edit) journal;
    const Rule *stack[MAX_LOWERING_DEPTH];
    int attempts;
    Map covered;       // nodes that an accepted user's entry takes with it
    Map absorbables;   // by producer
    Diagnostic *fault; // of the first wrong firing among the attempts in hand
    bool has_failed;
} Lowerer;

static void set_operand(Lowerer *lowerer, Node *user, int index, Node *operand) {
    vec_push(lowerer->arena, &lowerer->journal, (Edit){user, index, node_operand(user, index)});
    node_set_operand(user, index, operand);
}

static void release_operands(Lowerer *lowerer, Node *node) {
    for (int i = 0; i < node->operand_count; i++) set_operand(lowerer, node, i, lowerer->nothing);
}

static void redirect(Lowerer *lowerer, Node *node, Node *result) {
    while (node->uses) set_operand(lowerer, node->uses->user, (int)(node->uses - node->uses->user->operands), result);
    release_operands(lowerer, node);
}

static void undo(Lowerer *lowerer, int edits, Node *before, Node *node) {
    while (lowerer->journal.count > edits) {
        Edit edit = vec_pop(&lowerer->journal);
        node_set_operand(edit.user, edit.index, edit.before);
    }
    while (node->previous != before) node_remove(node->previous);
}

static bool is_accepted(Lowerer *lowerer, Node *node) {
    Target *target = lowerer->set->target;
    if (node_is_plumbing(node) || map_get(&lowerer->covered, node)) return true;
    const Lowering *lowering = lowerer->lowering;
    if (lowering->needs_rule)
        return node->kind != NODE_CALL || map_get(&lowering->reasons, node) || !lowering->needs_rule(node);
    if (!target_accepts(target, node)) return false;
    // An attempt that is undone may leave source nodes unlowered, so only those of its own making are marked.
    vec_each(met, &target->matcher->calls)
        if (met->node != node && met->node->origin == node->origin && node_use_count(met->node) == 1)
            map_put(lowerer->arena, &lowerer->covered, met->node, node);
    return true;
}

static void report_endless(Lowerer *lowerer, const Node *node, int depth) {
    Context *ctx = lowerer->ctx;
    Text names = {.arena = ctx->arena};
    for (int i = 0; i < depth; i++) {
        bool is_new = true;
        for (int j = 0; j < i; j++) is_new &= lowerer->stack[j] != lowerer->stack[i];
        if (is_new) text_printf(&names, "%s`%s`", i ? ", " : "", lowerer->stack[i]->definition->name);
    }
    error_at(ctx, lowerer->stack[depth - 1]->definition->span, "lowering would never end: it keeps going through %s",
             text_string(&names));
    add_label(ctx, node->span, "it began here");
    add_note(ctx, "at most %d rules may lower one another's results in turn", MAX_LOWERING_DEPTH);
    lowerer->has_failed = true;
}

// Whether the user's rules fill much of the full stack. Ours end, so where they go too deep the operator only
// stays on the CPU.
static bool has_user_cycle(const Lowerer *lowerer) {
    int count = 0;
    for (int i = 0; i < MAX_LOWERING_DEPTH; i++) count += !lowerer->stack[i]->definition->unit->is_stdlib;
    return count >= MAX_LOWERING_DEPTH / 4;
}

static bool lower_node(Lowerer *lowerer, Node *node, int depth, Trail *trail);

// Lowers the nodes of a replacement that has taken the place of `node`.
static bool lower_made(Lowerer *lowerer, Nodes made, int depth, Trail *trail) {
    const char *rule = lowerer->stack[depth]->definition->name;
    for (int i = made.count - 1; i >= 0; i--) {
        Node *node = made.items[i];
        Trail inner;
        if (!node->uses) release_operands(lowerer, node);
        if (!node->uses || is_accepted(lowerer, node) || lower_node(lowerer, node, depth + 1, &inner)) continue;
        if (lowerer->lowering->needs_rule) {
            *trail = (Trail){.depth = inner.depth + 1, .text = inner.text}; // the model has none of what was made
        } else if (inner.depth >= trail->depth && !lowerer->has_failed) {
            const char *what = node->kind == NODE_CALL ? node->call.op->name : "If";
            *trail = (Trail){.depth = inner.depth + 1, .text = inner.text};
            if (lowerer->lowering->names_rules)
                trail->text = format(lowerer->ctx->arena, "%s made R.%s%s%s", rule, what,
                                     inner.depth ? ", then " : ": ", inner.text);
        }
        return false;
    }
    return true;
}

static bool attempt(Lowerer *lowerer, const Pattern *pattern, Node *node, int depth, Trail *trail) {
    Matcher *matcher = &lowerer->matcher;
    RewriteLog *log = lowerer->set->log;
    const Rule *rule = pattern->owner;
    Node *before = node->previous;
    Replacement replacement;
    if (!match_pattern(matcher, pattern, node) || !replacement_build(matcher, &replacement)) {
        lowerer->has_failed |= matcher->has_failed;
        return false;
    }
    Nodes made = {COPY_ARRAY(lowerer->arena, Node *, replacement.made.items, replacement.made.count),
                  replacement.made.count};
    int edits = lowerer->journal.count, firings = log ? log->firings.count : 0;
    // A wrong replacement that the target refuses does no harm, so it is reported only if it would be kept.
    Diagnostic *earlier_fault = lowerer->fault;
    if (!earlier_fault) lowerer->fault = firing_check(lowerer->set, matcher, &replacement);
    int64_t moving_firings = lowerer->set->moving_firings;
    lowerer->set->moving_firings += rule_may_move_results(rule);
    if (log) log_firing(lowerer->ctx, log, rule, node);
    lowerer->stack[depth] = rule;
    // Where a deeper rule makes nothing, the attempt around it may yet be undone, and its other nodes name the work.
    if (depth == 0) node_take_on(lowerer->ctx, replacement.results.items[0], replacement.eliminated);
    redirect(lowerer, node, replacement.results.items[0]);
    if (++lowerer->attempts > MAX_ATTEMPTS) report_endless(lowerer, node, depth + 1);
    if (!lowerer->has_failed && lower_made(lowerer, made, depth, trail)) return true;

    undo(lowerer, edits, before, node);
    lowerer->fault = earlier_fault;
    lowerer->set->moving_firings = moving_firings;
    if (log) log_retract(log, firings);
    Miss *miss = log ? log_miss(log, rule) : NULL;
    if (miss && trail->depth)
        *miss = (Miss){PROGRESS_REPLACEMENT,
                       format(lowerer->ctx->arena, "the target refuses its replacement: %s", trail->text),
                       rule->replacement->span, node->span};
    return false;
}

// Why neither the table nor the pattern of any rule takes a node.
static const char *refusal(Lowerer *lowerer, Node *node, const Rule *closest, const Miss *miss) {
    Target *target = lowerer->set->target;
    if (lowerer->lowering->needs_rule) {
        if (miss->progress >= PROGRESS_GUARDS) return miss->reason;
        DType dtype = (node->operand_count > 0 ? node_operand(node, 0) : node)->type->dtype;
        return format(lowerer->ctx->arena, "the NPU cannot compute R.%s on %s%s", node->call.op->name,
                      dtype.quant ? "quantised " : "", scalar_name(dtype.storage));
    }
    bool is_native = node->kind != NODE_CALL || index_by_root(lowerer->ctx, target->index, node->call.op)->count;
    if (is_native) return target_refusal(target, node);
    if (closest && !lowerer->lowering->names_rules) return miss->reason;
    if (closest) return format(lowerer->ctx->arena, "%s declined: %s", closest->definition->name, miss->reason);
    return format(lowerer->ctx->arena, "the NPU has no R.%s, and no rule lowers it", node->call.op->name);
}

// Tries the optional rule that gives a cheaper result than the other rules would, if there is one.
static bool lower_optionally(Lowerer *lowerer, Node *node, int depth, Trail *trail) {
    OptionalChoice choice = optional_choose(lowerer->set, PHASE_LOWER, lowerer->index, &lowerer->matcher, node);
    lowerer->has_failed |= lowerer->matcher.has_failed;
    if (!choice.winner || !attempt(lowerer, choice.winner, node, depth, trail)) return false;
    optional_record(lowerer->set, &choice);
    return true;
}

static bool lower_node(Lowerer *lowerer, Node *node, int depth, Trail *trail) {
    *trail = (Trail){0, "the rules go too deep"};
    if (depth == MAX_LOWERING_DEPTH) {
        if (has_user_cycle(lowerer)) report_endless(lowerer, node, depth);
        return false;
    }
    Miss miss = {0};
    const Rule *closest = NULL;
    const Ranks none = {0};
    const Ranks *ranks = node->kind == NODE_CALL ? index_by_root(lowerer->ctx, lowerer->index, node->call.op) : &none;
    bool has_priced = false;
    vec_each(rank, ranks) {
        const Pattern *pattern = lowerer->index->patterns.items[*rank];
        if (rule_is_priced(lowerer->set, pattern->owner)) {
            lowerer->matcher.miss = NULL;
            if (!has_priced && lower_optionally(lowerer, node, depth, trail)) return true;
            if (lowerer->has_failed) return false;
            has_priced = true;
            continue;
        }
        int progress = miss.progress;
        lowerer->matcher.miss = &miss;
        if (attempt(lowerer, pattern, node, depth, trail)) return true;
        if (lowerer->has_failed) return false;
        if (miss.progress == progress) continue;
        closest = pattern->owner;
        Miss *logged = lowerer->set->log ? log_miss(lowerer->set->log, closest) : NULL;
        if (logged && logged->progress < miss.progress) *logged = miss;
    }
    if (!trail->depth) trail->text = refusal(lowerer, node, closest, &miss);
    return false;
}

// Puts back the source operator, if any, that would be a part of `producer` on the CPU.
static void restore_user(Lowerer *lowerer, Node *producer) {
    const Absorbable *user = map_get(&lowerer->absorbables, producer);
    if (!user) return;
    for (int i = 0; i < user->operands.count; i++) node_set_operand(user->node, i, user->operands.items[i]);
    node_replace_uses(user->result, user->node);
    map_put(
        lowerer->ctx->arena, &lowerer->lowering->reasons, user->node,
        format(lowerer->ctx->arena, "it is a part of %s, which stays on the CPU", node_text(lowerer->ctx, producer)));
}

static void lower_source_node(Lowerer *lowerer, Node *node) {
    Lowering *lowering = lowerer->lowering;
    Node *producer = node->operand_count ? node_operand(node, 0) : NULL;
    Absorbable *absorbable = NULL;
    if (lowering->cpu_absorbs && producer && producer->kind == NODE_CALL && node->kind == NODE_CALL && node->uses &&
        !producer->uses->next && lowering->cpu_absorbs(producer, node)) {
        absorbable = NEW(lowerer->arena, Absorbable);
        absorbable->node = node;
        for (int i = 0; i < node->operand_count; i++)
            vec_push(lowerer->arena, &absorbable->operands, node_operand(node, i));
    }
    const Use *use = node->uses;
    Trail trail;
    lowerer->attempts = lowerer->journal.count = 0;
    if (!lower_node(lowerer, node, 0, &trail)) {
        map_put(lowerer->ctx->arena, &lowering->reasons, node, trail.text);
        restore_user(lowerer, node);
    } else if (lowerer->fault) {
        firing_report(lowerer->ctx, lowerer->fault);
        lowerer->has_failed = true;
    } else if (absorbable && *use->slot != producer && !node_is_leaf(*use->slot)) {
        absorbable->result = *use->slot;
        map_put(lowerer->arena, &lowerer->absorbables, producer, absorbable);
    }
}

bool lower_function(RuleSet *set, Function *function, Lowering *lowering) {
    Context *ctx = set->loader->ctx;
    int mark = diagnostics_mark(ctx);
    Phase phase = lowering->needs_rule ? PHASE_SELECT : PHASE_LOWER;
    PatternIndex *index = rules_index(set, phase);
    if (!index) return false;
    Lowerer lowerer = {ctx, arena_create(ctx), set, index, lowering, matcher_new(set->loader, rules_target(set))};
    Builder builder = builder_at_end(ctx, function->body);
    lowerer.nothing = build_scalar(&builder, SCALAR_BOOL, 0);
    if (set->log) log_survey(set->log, index, &lowerer.matcher, function);

    for (Node *node = function->body->last->previous, *previous; node && !lowerer.has_failed; node = previous) {
        previous = node->previous;
        if (node_is_dead(node)) release_operands(&lowerer, node);
        else if (!is_accepted(&lowerer, node)) lower_source_node(&lowerer, node);
    }
    function_remove_dead_nodes(ctx, function);
    function_remove_aliases(function);
    function_remove_dead_nodes(ctx, function);
    matcher_destroy(&lowerer.matcher);
    arena_destroy(lowerer.arena);
    if (!errors_since(ctx, mark)) function_assert_valid(ctx, function, phase_name(phase));
    return !errors_since(ctx, mark);
}
