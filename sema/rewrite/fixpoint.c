// In a round, each rule in turn rewrites all its matches from the top down, and what it makes is opaque until the
// clean-up that ends the round. Only the first round looks at the whole function.
#include "sema/rewrite/fixpoint.h"

#include "sema/ir/provenance.h"
#include "sema/ir/verifier.h"
#include "sema/rewrite/match/index.h"
#include "sema/rewrite/optional.h"
#include "sema/rewrite/replace.h"
#include "sema/rewrite/target.h"
#include "sema/rewrite/verify/firing.h"
#include "sema/rewrite/worklist.h"

// A rewrite that uses up a node of the source is progress, however many there are. Rules that feed only on what rules
// made reach ever later generations, and what they make there is counted against an allowance.
enum { FREE_GENERATIONS = 4, ALLOWANCE_PER_NODE = 8 };
#ifdef NPUS_FUZZ
enum { BASE_ALLOWANCE = 100 }; // Many of a fuzzer's rules never end.
#else
enum { BASE_ALLOWANCE = 50000 };
#endif
// What costs as much as a node: so many bytes of a constant, or steps of a rule's code.
enum { CONSTANT_BYTES_PER_NODE = 4096, STEPS_PER_NODE = 256 };

typedef struct Fixpoint {
    Context *ctx;
    RuleSet *set;
    Phase phase;
    PatternIndex *index;
    RewriteLog *log;
    Matcher matcher;
    Worklist work;
    int64_t allowance;
    int64_t firings;

    Nodes *waiting; // by rank: where each pattern is to be tried in this round
    Ranks active;   // those that have any
    Ranks ranks;    // scratch
    Map choices;    // the OptionalChoice at each node where an optional rule has been tried in this round
} Fixpoint;

static void report_endless(Fixpoint *run, const Replacement *replacement) {
    enum { TRAIL_READ = 64 };
    Context *ctx = run->ctx;
    VEC(const Origin *) rules = {0};
    const Origin *origin = replacement->made.items[0]->origin;
    // The oldest part of a short trail may only have led into the cycle.
    int length = 0;
    for (const Origin *link = origin; link && length < 2 * TRAIL_READ; link = link->before) length++;
    for (int i = 0; i < (length + 1) / 2; i++, origin = origin->before) {
        bool is_new = true;
        vec_each(known, &rules) is_new &= (*known)->rule_span.start != origin->rule_span.start;
        if (is_new) vec_push(ctx->arena, &rules, origin);
    }
    Text names = {.arena = ctx->arena};
    for (int i = rules.count - 1; i >= 0; i--)
        text_printf(&names, "`%s`%s", rules.items[i]->rule, i > 1 ? ", " : i == 1 ? " and " : "");
    error_at(ctx, rules.items[0]->rule_span, "rewriting would never end: %s keep%s rewriting what %s made",
             text_string(&names), rules.count == 1 ? "s" : "", rules.count == 1 ? "it" : "they");
    for (int i = 1; i < rules.count; i++) add_label(ctx, rules.items[i]->rule_span, "this rule takes part");
    add_label(ctx, replacement->made.items[0]->span, "it began here");
    add_note(ctx, "stopped after %lld rewrites in %d rounds", (long long)run->firings, run->work.places.round);
    vec_each(met, &run->matcher.calls) {
        if (!met->is_swapped) continue;
        add_note(ctx, "R.%s also matches with its operands swapped", met->node->call.op->name);
        break;
    }
    add_help(ctx,
             "add a guard that the rule's own result does not pass, or drop one of two rules that undo each other");
}

static int64_t cost_of(const Replacement *replacement) {
    int64_t cost = 0;
    vec_each(node, &replacement->made) {
        cost += 1 + (*node)->operand_count / 4;
        for (int i = 0; i < (*node)->operand_count; i++) {
            const Tensor *tensor = node_constant(node_operand(*node, i));
            if (tensor) cost += (int64_t)tensor_bytes(tensor) / CONSTANT_BYTES_PER_NODE;
        }
    }
    return cost;
}

// Puts the replacement in place of the match. False if the rules have used up their allowance.
static bool commit(Fixpoint *run, const Replacement *replacement) {
    Worklist *work = &run->work;
    const Matcher *matcher = &run->matcher;
    if (run->log) log_firing(run->ctx, run->log, matcher->pattern->owner, matcher->anchor);
    run->firings++;
    run->set->moving_firings += rule_may_move_results(matcher->pattern->owner);
    const Place *position = place_of(&work->places, matcher->position);
    Place place = {.order = position->order, .region = position->region, .made_in = work->places.round};
    int first_new = work->places.all.count;
    vec_each(node, &replacement->made) worklist_add(work, *node, place);
    int end_new = work->places.all.count;
    node_take_on(run->ctx, replacement->results.items[0], replacement->eliminated);

    for (int i = 0; i < matcher->roots.count; i++)
        worklist_redirect(work, matcher->roots.items[i], replacement->results.items[i]);
    int least = INT32_MAX - 1;
    vec_each(root, &matcher->roots) {
        int generation = worklist_remove_unused(work, *root);
        least = MIN(least, generation);
    }
    for (int i = first_new; i < end_new; i++)
        if (!node_is_leaf(work->places.all.items[i].node)) work->places.all.items[i].generation = least + 1;
    int64_t cost = cost_of(replacement) + matcher->steps / STEPS_PER_NODE;
    run->allowance += least == 0 ? ALLOWANCE_PER_NODE * replacement->made.count : least >= FREE_GENERATIONS ? -cost : 0;
    if (run->allowance >= 0) return true;
    report_endless(run, replacement);
    return false;
}

static bool table_accepts(Fixpoint *run, const Replacement *replacement) {
    Target *target = run->set->target;
    if (run->phase != PHASE_FUSE || !target) return true;
    vec_each(node, &replacement->made) {
        if (node_is_plumbing(*node) || target_accepts(target, *node)) continue;
        const Rule *rule = run->matcher.pattern->owner;
        return MISS(&run->matcher, PROGRESS_REPLACEMENT, rule->replacement->span, run->matcher.anchor->span,
                    "the target refuses the replacement: %s", target_refusal(target, *node));
    }
    return true;
}

// The optional rules that match at a node are priced together when the first of them has its turn. The winner then
// fires in its own turn.
static const OptionalChoice *choice_at(Fixpoint *run, Node *node) {
    OptionalChoice *choice = map_get(&run->choices, node);
    if (choice) return choice;
    choice = NEW(run->work.arena, OptionalChoice);
    *choice = optional_choose(run->set, run->phase, run->index, &run->matcher, node);
    map_put(run->work.arena, &run->choices, node, choice);
    return choice;
}

// False if that ends the rewriting.
static bool try_pattern(Fixpoint *run, const Pattern *pattern, Node *node) {
    Matcher *matcher = &run->matcher;
    Replacement replacement;
    if (node_is_removed(node)) return true;
    const OptionalChoice *choice = rule_is_priced(run->set, pattern->owner) ? choice_at(run, node) : NULL;
    if (choice && choice->winner != pattern) return !matcher->has_failed;
    matcher->miss = run->log ? log_miss(run->log, pattern->owner) : NULL;
    if (!match_pattern(matcher, pattern, node) || !replacement_build(matcher, &replacement))
        return !matcher->has_failed;
    bool is_wanted = table_accepts(run, &replacement);
    Diagnostic *fault = is_wanted ? firing_check(run->set, matcher, &replacement) : NULL;
    if (is_wanted && !fault && choice) optional_record(run->set, choice);
    if (is_wanted && !fault) return commit(run, &replacement);
    replacement_discard(&replacement);
    if (fault) firing_report(run->ctx, fault);
    return !fault;
}

static void hand_out(Fixpoint *run, const Nodes *nodes) {
    run->active.count = 0;
    vec_each(node, nodes) {
        if (node_is_removed(*node) || (*node)->kind != NODE_CALL || !node_is_pure(*node)) continue;
        index_lookup(run->ctx, run->index, *node, &run->ranks);
        vec_each(rank, &run->ranks) {
            if (!run->waiting[*rank].count) vec_push(run->work.arena, &run->active, *rank);
            vec_push(run->work.arena, &run->waiting[*rank], *node);
        }
    }
    ranks_sort(&run->active);
}

static bool run_rounds(Fixpoint *run) {
    for (;;) {
        Nodes nodes = worklist_next_round(&run->work);
        run->matcher.looks_ahead = run->work.places.round > 1;
        run->choices = (Map){0};
        hand_out(run, &nodes);
        int64_t before = run->firings;
        vec_each(rank, &run->active) {
            run->work.places.sweep++;
            vec_each(node, &run->waiting[*rank])
                if (!try_pattern(run, run->index->patterns.items[*rank], *node)) return false;
            run->waiting[*rank].count = 0;
        }
        if (run->firings == before) return true;
        worklist_clean(&run->work);
    }
}

static bool run_index(RuleSet *set, Phase phase, PatternIndex *index, Function *function) {
    Context *ctx = set->loader->ctx;
    RewriteLog *log = set->log;
    if (!index->patterns.count || !function->body) return true;
    int mark = diagnostics_mark(ctx);
    Fixpoint run = {.ctx = ctx,
                    .set = set,
                    .phase = phase,
                    .index = index,
                    .log = log,
                    .matcher = matcher_new(set->loader, rules_target(set)),
                    .work = worklist_new(ctx, function, index->depth)};
    run.matcher.places = &run.work.places;
    run.allowance = BASE_ALLOWANCE + (int64_t)ALLOWANCE_PER_NODE * run.work.places.all.count;
    run.waiting = NEW_ARRAY(run.work.arena, Nodes, index->patterns.count);
    if (log) log_survey(log, index, &run.matcher, function);
    bool is_done = !run.matcher.has_failed && run_rounds(&run);
    run.work.places.sweep = 0;
    if (is_done && log && run.firings) log_survey(log, index, &run.matcher, function);
    matcher_destroy(&run.matcher);
    worklist_destroy(&run.work);
    function_assert_valid(ctx, function, phase_name(phase));
    return is_done && !errors_since(ctx, mark);
}

bool rewrite_function(RuleSet *set, Phase phase, Function *function) {
    PatternIndex *index = rules_index(set, phase);
    // Folding constants at the same time would turn the weights into floats before these rules had seen them.
    if (index && phase == PHASE_ANY && rules_index(set, PHASE_QUANTISE)->patterns.count &&
        !(rewrite_function(set, PHASE_MODEL, function) && rewrite_function(set, PHASE_QUANTISE, function)))
        return false;
    return index && run_index(set, phase, index, function);
}

bool rewrite_module(RuleSet *set, Phase phase, Module *module) {
    if (!rules_index(set, phase)) return false;
    for (int i = 0, count = module->functions.count; i < count; i++)
        if (!rewrite_function(set, phase, module->functions.items[i])) return false;
    module_adopt_callees(set->loader->ctx, module);
    return true;
}
