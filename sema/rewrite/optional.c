// A match cannot be priced alone: an activation is free after a convolution, and a product of quantised values is
// written as floats between conversions. Nor can the whole model be priced at each match, which would take quadratic
// time. So a window is cut out of the graph: what the competing rules match, the operators next to that, and any
// conversions and views on the way to those. The window is priced as it is, and once with each rule's replacement in
// it. Windows of the same shape have the same price, so the repeated blocks of a network are priced once.
#include "sema/rewrite/optional.h"

#include <math.h>

#include "sema/rewrite/excerpt.h"
#include "sema/rewrite/replace.h"
#include "sema/rewrite/target.h"

// A window grows by at most this many calls around its matches, which bounds the time that a decision takes.
enum { MOST_NEIGHBOURS = 12 };

typedef struct PricedWindow {
    RuleSet *set;
    Matcher *matcher;
    Arena *arena;
    Phase next_phase; // The window has yet to go through this phase and those after it.
    Nodes calls;
    Map inside;    // This holds the calls, and for a while those of a replacement.
    Nodes outputs; // These calls are used outside the window.
} PricedWindow;

// The window

static bool add_call(PricedWindow *window, Node *node) {
    if (node->kind != NODE_CALL || !node_is_pure(node) || map_get(&window->inside, node)) return false;
    map_put(window->arena, &window->inside, node, node);
    vec_push(window->arena, &window->calls, node);
    return true;
}

// Such a call does no work of its own once it is lowered, so the window looks past it.
static bool is_transparent(const Node *node) {
    static const char *const CONVERSIONS[] = {"quantize", "dequantize", "astype", NULL};
    return node_is_plumbing(node) || node_has_trait(node, OP_VIEW) || node_is_any(node, CONVERSIONS);
}

// A call of very many operands, such as the tuple of a model's outputs, stays outside. Each operand would be an input
// of the window, and all the windows beside that call together would take quadratic time and memory.
static void add_neighbour(PricedWindow *window, Node *node) {
    enum { MOST_OPERANDS = 32 };
    if (node->operand_count <= MOST_OPERANDS) add_call(window, node);
}

static void add_neighbours(PricedWindow *window) {
    int matched = window->calls.count;
    for (int i = 0; i < window->calls.count; i++) {
        Node *node = window->calls.items[i];
        bool grows = i < matched || is_transparent(node);
        for (int j = 0; j < node->operand_count && window->calls.count < matched + MOST_NEIGHBOURS; j++)
            if (grows || is_transparent(node_operand(node, j))) add_neighbour(window, node_operand(node, j));
        use_each(use, node) {
            if (window->calls.count >= matched + MOST_NEIGHBOURS) break;
            if (grows || is_transparent(use->user)) add_neighbour(window, use->user);
        }
    }
}

static void find_outputs(PricedWindow *window) {
    vec_each(node, &window->calls) {
        use_each(use, *node) {
            if (map_get(&window->inside, use->user)) continue;
            vec_push(window->arena, &window->outputs, *node);
            break;
        }
    }
}

// Prices

// Gives NULL if the window cannot be compiled.
static const Cost *price_outputs(const PricedWindow *window, const Nodes *outputs) {
    static const Cost UNKNOWN = {0};
    Context *ctx = window->matcher->ctx;
    CostModel *model = window->set->cost_model;
    Excerpt excerpt = excerpt_of_nodes(window->arena, &window->inside, outputs);
    const void *key = hash_key(hash_mix(excerpt_shape_hash(ctx, window->arena, &excerpt), window->next_phase));
    const Cost *known = map_get(&model->known, key);
    if (!known) {
        // One of our own optional rules may meet this same window again while it is priced, and must not recurse.
        map_put(ctx->arena, &model->known, key, &UNKNOWN);
        int mark = diagnostics_mark(ctx);
        Function *piece = excerpt_function(ctx, &excerpt, 0, outputs->count, NULL);
        diagnostics_retract(ctx, mark);
        Cost *cost = NEW(ctx->arena, Cost);
        known = piece && model->estimate(model, piece, window->next_phase, cost) ? cost : &UNKNOWN;
        map_put(ctx->arena, &model->known, key, known);
    }
    return known == &UNKNOWN ? NULL : known;
}

// An operand that has been pointed at a replacement for the moment.
typedef struct Redirection {
    Node *user, *before;
    int index;
} Redirection;

static const Cost *price_replacement(PricedWindow *window, const Replacement *replacement) {
    const Nodes *roots = &window->matcher->roots;
    Nodes outputs = {.items = COPY_ARRAY(window->arena, Node *, window->outputs.items, window->outputs.count),
                     .count = window->outputs.count};
    VEC(Redirection) redirections = {0};
    for (int root = 0; root < roots->count; root++) {
        Node *old = roots->items[root], *result = replacement->results.items[root];
        vec_each(output, &outputs) *output = *output == old ? result : *output;
        vec_each(user, &window->calls) {
            for (int i = 0; i < (*user)->operand_count; i++) {
                if (node_operand(*user, i) != old) continue;
                vec_push(window->arena, &redirections, (Redirection){.user = *user, .before = old, .index = i});
                node_set_operand(*user, i, result);
            }
        }
    }
    vec_each(node, &replacement->made) map_put(window->arena, &window->inside, *node, *node);
    const Cost *cost = price_outputs(window, &outputs);
    vec_each(undone, &redirections) node_set_operand(undone->user, undone->index, undone->before);
    return cost;
}

// The choice

static bool match_optional(const PricedWindow *window, const Pattern *pattern, Node *node) {
    const Rule *rule = pattern->owner;
    RewriteLog *log = window->set->log;
    if (!rule->is_optional || window->matcher->has_failed) return false;
    window->matcher->miss = log ? log_miss(log, rule) : NULL;
    return match_pattern(window->matcher, pattern, node);
}

// Says for `--explain` and the summary why a rule that matched did not fire.
static void record_loss(Matcher *matcher, const Pattern *pattern, const Node *node, const OptionalChoice *choice,
                        const Cost *own) {
    Span rule_span = ((const Rule *)pattern->owner)->replacement->span;
    if (!own) {
        MISS(matcher, PROGRESS_REPLACEMENT, rule_span, node->span, "it is optional, and its result cannot be compiled");
    } else if (cost_is_lower(own, &choice->before)) {
        MISS(matcher, PROGRESS_REPLACEMENT, rule_span, node->span, "it is optional, and `%s` gains more",
             ((const Rule *)choice->winner->owner)->definition->name);
    } else if (own->cpu_elements > choice->before.cpu_elements) {
        MISS(matcher, PROGRESS_REPLACEMENT, rule_span, node->span, "it is optional, and would leave more to the CPU");
    } else {
        MISS(matcher, PROGRESS_REPLACEMENT, rule_span, node->span,
             "it is optional, and would not pay: about %+.0f cycles, %+.0f bytes of SRAM and %+.0f of flash",
             own->cycles - choice->before.cycles, own->sram_bytes - choice->before.sram_bytes,
             own->flash_bytes - choice->before.flash_bytes);
    }
}

// A rule that has matched and made a replacement, and the cost of that; NULL if it cannot be compiled.
typedef struct Competitor {
    const Pattern *pattern;
    const Cost *cost;
} Competitor;

static OptionalChoice choose_among(PricedWindow *window, const Patterns *patterns, Node *node) {
    Matcher *matcher = window->matcher;
    VEC(Competitor) competitors = {0};
    vec_each(pattern, patterns) {
        Replacement replacement;
        if (!match_optional(window, *pattern, node) || !replacement_build(matcher, &replacement)) continue;
        const Cost *cost = price_replacement(window, &replacement);
        replacement_discard(&replacement);
        vec_push(window->arena, &competitors, (Competitor){.pattern = *pattern, .cost = cost});
    }
    const Cost *before = competitors.count ? price_outputs(window, &window->outputs) : NULL;
    if (!before) return (OptionalChoice){0};

    OptionalChoice choice = {.before = *before, .after = *before};
    vec_each(competitor, &competitors) {
        if (!competitor->cost || !cost_is_lower(competitor->cost, &choice.after)) continue;
        choice.winner = competitor->pattern;
        choice.after = *competitor->cost;
    }
    vec_each(competitor, &competitors) {
        if (competitor->pattern == choice.winner || !window->set->log) continue;
        matcher->miss = log_miss(window->set->log, competitor->pattern->owner);
        record_loss(matcher, competitor->pattern, node, &choice, competitor->cost);
    }
    return choice;
}

OptionalChoice optional_choose(RuleSet *set, Phase phase, PatternIndex *index, Matcher *matcher, Node *node) {
    ASSERT(set->cost_model && node->kind == NODE_CALL);
    Context *ctx = matcher->ctx;
    Miss *miss = matcher->miss;
    PricedWindow window = {.set = set, .matcher = matcher, .arena = arena_create(ctx)};
    Patterns patterns = {0};
    bool are_all_standard = true;
    vec_each(rank, index_by_root(ctx, index, node->call.op)) {
        Pattern *pattern = index->patterns.items[*rank];
        if (!match_optional(&window, pattern, node)) continue;
        vec_push(window.arena, &patterns, pattern);
        vec_each(met, &matcher->calls) add_call(&window, met->node);
        are_all_standard &= ((const Rule *)pattern->owner)->definition->unit->is_stdlib;
    }
    OptionalChoice choice = {0};
    if (patterns.count) {
        add_neighbours(&window);
        find_outputs(&window);
        // Our own rules of the last phase leave nothing for another to do. `npus rewrite` runs all phases at once.
        window.next_phase = phase == PHASE_FUSE && are_all_standard ? PHASE_ANY
                            : phase == PHASE_ANY                    ? PHASE_MODEL
                                                                    : phase;
        if (window.outputs.count) choice = choose_among(&window, &patterns, node);
    }
    arena_destroy(window.arena);
    matcher->miss = miss;
    return choice;
}

void optional_record(const RuleSet *set, const OptionalChoice *choice) {
    if (!set->log) return;
    Arena *arena = set->loader->ctx->arena;
    Map *changes = &set->cost_model->changes;
    Cost *change = map_get(changes, choice->winner->owner);
    if (!change) map_put(arena, changes, choice->winner->owner, change = NEW(arena, Cost));
    change->cycles += choice->after.cycles - choice->before.cycles;
    change->flash_bytes += choice->after.flash_bytes - choice->before.flash_bytes;
    // SRAM is a peak and not a sum, so the largest change stands for all.
    double sram_bytes = choice->after.sram_bytes - choice->before.sram_bytes;
    if (fabs(sram_bytes) > fabs(change->sram_bytes)) change->sram_bytes = sram_bytes;
}
