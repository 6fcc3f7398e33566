#include "sema/rewrite/explain.h"

#include "sema/rewrite/match/index.h"
#include "sema/rewrite/near_misses.h"

// A whole match that did not lead to a rewrite, for no reason that the rule gave.
enum { PROGRESS_MATCHED = PROGRESS_REPLACEMENT - 1 };

void log_firing(Context *ctx, RewriteLog *log, const Rule *rule, const Node *replaced) {
    vec_push(ctx->arena, &log->firings,
             (Firing){.rule = rule, .span = replaced->span, .replaced = node_text(ctx, replaced)});
    RuleRecord *record = map_get(&log->by_rule, rule);
    record->firings++;
}

void log_retract(RewriteLog *log, int count) {
    while (log->firings.count > count) {
        RuleRecord *record = map_get(&log->by_rule, vec_pop(&log->firings).rule);
        record->firings--;
    }
}

static bool is_standard(const Rule *rule) {
    return rule->definition->unit->is_stdlib;
}

static void file_pending(RewriteLog *log) {
    RuleRecord *record = log->pending_record;
    log->pending_record = NULL;
    if (!record || !log->pending.reason) return;
    if (log->pending.progress > record->closest.progress) record->closest = log->pending;
    // Up to the replacement, the surveys find the near misses themselves.
    if (log->pending.progress >= PROGRESS_REPLACEMENT) near_miss_add(log->ctx, record, log->pending.span, log->pending);
}

Miss *log_miss(RewriteLog *log, const Rule *rule) {
    if (is_standard(rule)) return NULL;
    RuleRecord *record = map_get(&log->by_rule, rule);
    if (!log->is_explained) return record->firings ? NULL : &record->closest;
    file_pending(log);
    log->pending_record = record;
    log->pending =
        (Miss){.progress = record->firings ? PROGRESS_MATCHED : MIN(record->closest.progress, PROGRESS_MATCHED)};
    return &log->pending;
}

void record_unused_match(Matcher *matcher, const Node *node) {
    const Rule *rule = matcher->pattern->owner;
    const char *cause = !node_is_pure(node) ? "an impure call is never rewritten"
                        : rule->phase == PHASE_LOWER && matcher->target
                            ? "the target takes that as it is, or an earlier rule lowered it"
                            : "an earlier rule changed that first";
    MISS(matcher, PROGRESS_MATCHED, matcher->pattern->definition->span, node->span, "it matches %s, but %s",
         node_text(matcher->ctx, node), cause);
}

// Where the root operator differs, the closest node is one that has operands like the pattern's.
static void try_other_root(Matcher *matcher, const Pattern *pattern, Node *node) {
    Context *ctx = matcher->ctx;
    Term *root = term_call(pattern->is_separate ? pattern->result->items.items[0] : pattern->result);
    if (root->kind != TERM_CALL || term_accepts_op(root, node->call.op) || node->call.op->traits & OP_STRUCTURAL)
        return;
    int operands = 0, alike = count_alike_operands(root, node);
    vec_each(argument, &root->arguments) {
        const Term *term = term_call(argument->term);
        operands += term->kind == TERM_CALL || term->kind == TERM_VALUE;
    }
    // Any attempt at a node of the right operator comes closer than these, unless the operands are alike.
    int progress = alike ? PROGRESS_STRUCTURE + 2 * alike : 1 + (operands == node->operand_count);
    MISS(matcher, progress, root->span, node->span, "the pattern has %s where the model has %s",
         term_ops_text(ctx, root), node_text(ctx, node));
}

static void survey_block(Matcher *matcher, const Pattern *pattern, Block *block) {
    block_each(node, block) {
        Block *blocks[2];
        for (int i = 0, count = node_blocks(node, blocks); i < count; i++) survey_block(matcher, pattern, blocks[i]);
        if (node->kind != NODE_CALL || node_is(node, "alias") || matcher->has_failed) continue;
        if (!pattern_has_root(pattern, node->call.op)) try_other_root(matcher, pattern, node);
        else if (match_pattern(matcher, pattern, node)) record_unused_match(matcher, node);
    }
}

void log_survey(RewriteLog *log, PatternIndex *index, Matcher *matcher, Function *function) {
    Context *ctx = matcher->ctx;
    log->ctx = ctx;
    file_pending(log);
    // No node was made in a round that is yet to come, so none is opaque.
    if (matcher->places) matcher->places->round++;
    vec_each(pattern, &index->patterns) {
        const Rule *rule = (*pattern)->owner;
        RuleRecord *record = map_get(&log->by_rule, rule);
        if (!record) {
            record = NEW(ctx->arena, RuleRecord);
            record->rule = rule;
            vec_push(ctx->arena, &log->records, record);
            map_put(ctx->arena, &log->by_rule, rule, record);
        }
        if (is_standard(rule)) continue;
        matcher->miss = &record->closest;
        if (!record->firings) survey_block(matcher, *pattern, function->body);
        if (log->is_explained) find_near_misses(matcher, *pattern, function, record);
    }
    if (matcher->places) matcher->places->round--;
    matcher->miss = NULL;
}

static void describe_miss(Context *ctx, const Miss *miss, const char *place_label) {
    add_label(ctx, miss->pattern_span, miss->is_guard ? "this guard failed" : "the pattern asks for this");
    add_label(ctx, miss->span, "%s", place_label);
    if (miss->help) add_help(ctx, "%s", miss->help);
}

static bool is_same_miss(const Miss *a, const Miss *b) {
    return a->span.start == b->span.start && a->span.end == b->span.end && a->progress == b->progress;
}

static void report_never_fired(Context *ctx, const RuleRecord *record) {
    const Class *definition = record->rule->definition;
    Miss miss = record->closest;
    if (!miss.progress) {
        note_at(ctx, definition->span, "`%s` never fired: nothing in the model resembles its pattern",
                definition->name);
        return;
    }
    vec_each(near, &record->near_misses)
        if (is_same_miss(&(*near)->miss, &miss)) miss = (*near)->miss;
    note_at(ctx, miss.pattern_span, "`%s` never fired: %s", definition->name, miss.reason);
    describe_miss(ctx, &miss, "the closest match");
}

static void report_near_misses(Context *ctx, const RewriteLog *log, const RuleRecord *record) {
    enum { MOST_SHOWN = 8 };
    if (!record->near_misses.count) return;
    Map fired_at = {0};
    vec_each(firing, &log->firings)
        if (firing->rule == record->rule) map_put(ctx->arena, &fired_at, span_key(firing->span), firing);
    const char *name = record->rule->definition->name;
    int count = 0;
    vec_each(each, &record->near_misses) {
        const NearMiss *near = *each;
        bool is_told = !record->firings && record->closest.progress && is_same_miss(&near->miss, &record->closest);
        if (is_told || map_get(&fired_at, span_key(near->place)) || ++count > MOST_SHOWN) continue;
        const char *place = span_place(ctx, near->place);
        note_at(ctx, near->miss.pattern_span, "%s%s`%s` did not fire here: %s", place, *place ? ": " : "", name,
                near->miss.reason);
        describe_miss(ctx, &near->miss, "the model has this");
    }
    if (count > MOST_SHOWN)
        note_at(ctx, NO_SPAN, "`%s` came near in %d more place%s", name, count - MOST_SHOWN,
                plural(count - MOST_SHOWN));
}

// Returns how many firings are of that kind of rule.
static int report_firings(Context *ctx, const RewriteLog *log, bool of_standard_rules) {
    int count = 0;
    vec_each(firing, &log->firings) {
        if (is_standard(firing->rule) != of_standard_rules) continue;
        count++;
        if (of_standard_rules && !log->shows_standard) continue;
        const char *place = span_place(ctx, firing->span);
        note_at(ctx, NO_SPAN, "%s%s`%s` rewrote %s", place, *place ? ": " : "", firing->rule->definition->name,
                firing->replaced);
    }
    return count;
}

void log_report(Context *ctx, RewriteLog *log) {
    file_pending(log);
    report_firings(ctx, log, false);
    vec_each(record, &log->records) {
        if (is_standard((*record)->rule)) continue;
        if (!(*record)->firings) report_never_fired(ctx, *record);
        report_near_misses(ctx, log, *record);
    }
    int count = report_firings(ctx, log, true);
    if (count && !log->shows_standard)
        note_at(ctx, NO_SPAN, "the standard rules fired %d time%s, which `--explain-all` lists", count, plural(count));
}
