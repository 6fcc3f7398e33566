// A place is near if the pattern's operators are all there as it writes them, so that only a type, an attribute or a
// guard has failed. It is near too if most of them are there in some other arrangement. How far the matcher came does
// not show that, since a product that is grouped otherwise fails at its first step. So the operators below a node are
// counted against the pattern's, without regard to their order.
#include "sema/rewrite/near_misses.h"

// The most calls that are looked at below a node.
enum { MAX_NEIGHBOURS = 64 };

typedef struct Candidate {
    Node *node;
    Miss miss;
    Nodes alike;    // the calls at and below `node` that have been paired with one of the pattern's
    bool is_hidden; // it is a part of a better candidate, or of a match
} Candidate;

typedef struct NearSearch {
    Matcher *matcher;
    Arena *arena;
    const Pattern *pattern;
    Terms calls;          // of the pattern, by its first alternatives
    bool has_chain;       // whether it spells out a sum or a product of three or more
    Map candidates;       // by node
    VEC(Candidate *) all; // in the order of the function
} NearSearch;

static void gather_calls(NearSearch *search, Term *term, const Term *user) {
    bool is_regrouped = term_uncast(term)->kind == TERM_EITHER;
    term = term_call(term);
    vec_each(known, &search->calls)
        if (*known == term) return;
    if (term->kind == TERM_CALL) {
        vec_push(search->arena, &search->calls, term);
        const Op *op = term->ops.count == 1 ? term->ops.items[0] : NULL;
        search->has_chain |= op && op->traits & OP_COMMUTATIVE && !is_regrouped && !term->is_inner && user &&
                             user->ops.count == 1 && user->ops.items[0] == op;
    }
    vec_each(item, &term->items) gather_calls(search, *item, NULL);
    vec_each(argument, &term->arguments) gather_calls(search, argument->term, term);
}

// Pairs the calls at and below `root`, nearest first, with those of the pattern that take their operators.
static Nodes find_alike(const NearSearch *search, Node *root) {
    Node *neighbours[MAX_NEIGHBOURS] = {root};
    int depths[MAX_NEIGHBOURS] = {0}, count = 1;
    bool *is_paired = NEW_ARRAY(search->arena, bool, search->calls.count);
    Nodes alike = {0};
    for (int next = 0; next < count; next++) {
        Node *node = neighbours[next];
        for (int i = 0; i < search->calls.count; i++) {
            if (is_paired[i] || !term_accepts_op(search->calls.items[i], node->call.op)) continue;
            is_paired[i] = true;
            vec_push(search->arena, &alike, node);
            break;
        }
        // Another grouping can be one level deeper than the pattern.
        for (int i = 0; depths[next] < search->pattern->depth && i < node->operand_count; i++) {
            Node *operand = node_resolve(node_operand(node, i));
            bool is_new = operand->kind == NODE_CALL && count < MAX_NEIGHBOURS;
            for (int j = 0; is_new && j < count; j++) is_new = neighbours[j] != operand;
            if (!is_new) continue;
            depths[count] = depths[next] + 1;
            neighbours[count++] = operand;
        }
    }
    return alike;
}

static bool has_structure(const Candidate *candidate) {
    return candidate->miss.progress >= PROGRESS_ATTRIBUTES;
}

// One spelling of a formula resembles the pattern at several of its nodes. The one that has most of it is kept, and of
// two that have as much, the inner one.
static void hide_overlaps(const NearSearch *search, Candidate *candidate) {
    vec_each(node, &candidate->alike) {
        Candidate *inner = map_get(&search->candidates, *node);
        if (!inner || inner->is_hidden || (has_structure(inner) && has_structure(candidate))) continue;
        bool is_better =
            has_structure(candidate) || (!has_structure(inner) && candidate->alike.count > inner->alike.count);
        (is_better ? inner : candidate)->is_hidden = true;
    }
}

static void consider(NearSearch *search, Node *node) {
    Matcher *matcher = search->matcher;
    const Rule *rule = search->pattern->owner;
    // What the rule has made is no place where it should have fired.
    if (node->origin && node->origin->rule_span.start == rule->definition->span.start) return;
    Candidate found = {.node = node};
    matcher->miss = &found.miss;
    if (match_pattern(matcher, search->pattern, node)) record_unused_match(matcher, node);
    matcher->miss = NULL;
    if (!found.miss.progress) return;

    found.alike = find_alike(search, node);
    int wanted = search->calls.count;
    if (!has_structure(&found) && (found.alike.count < 2 || 4 * found.alike.count < 3 * wanted)) return;
    if (!has_structure(&found) && !found.miss.help && search->has_chain && found.alike.count == wanted) {
        found.miss.reason = format(matcher->ctx->arena,
                                   "the model has the same operators in another arrangement, so %s", found.miss.reason);
        found.miss.help = "`math.prod([a, b, c])` and `sum([a, b, c])` match their operands in any grouping";
    }
    Candidate *candidate = COPY_ARRAY(search->arena, Candidate, &found, 1);
    hide_overlaps(search, candidate);
    map_put(search->arena, &search->candidates, node, candidate);
    vec_push(search->arena, &search->all, candidate);
}

static void search_block(NearSearch *search, Block *block) {
    block_each(node, block) {
        Block *blocks[2];
        for (int i = 0, count = node_blocks(node, blocks); i < count; i++) search_block(search, blocks[i]);
        if (node->kind == NODE_CALL && !search->matcher->has_failed && pattern_has_root(search->pattern, node->call.op))
            consider(search, node);
    }
}

void near_miss_add(Context *ctx, RuleRecord *record, Span place, Miss miss) {
    NearMiss *known = map_get(&record->by_place, span_key(place));
    if (!known) {
        known = NEW(ctx->arena, NearMiss);
        known->place = place;
        map_put(ctx->arena, &record->by_place, span_key(place), known);
        vec_push(ctx->arena, &record->near_misses, known);
    }
    if (miss.progress > known->miss.progress) known->miss = miss;
}

void find_near_misses(Matcher *matcher, const Pattern *pattern, Function *function, RuleRecord *record) {
    Context *ctx = matcher->ctx;
    NearSearch search = {.matcher = matcher, .arena = arena_create(ctx), .pattern = pattern};
    gather_calls(&search, pattern->result, NULL);
    search_block(&search, function->body);
    vec_each(candidate, &search.all)
        if (!(*candidate)->is_hidden) near_miss_add(ctx, record, (*candidate)->node->span, (*candidate)->miss);
    arena_destroy(search.arena);
}
