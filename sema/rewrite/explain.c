#include "sema/rewrite/explain.h"

#include "sema/rewrite/match/index.h"
#include "sema/rewrite/match/match.h"

// A whole match that did not lead to a rewrite, for no reason that the rule gave.
enum { PROGRESS_MATCHED = PROGRESS_REPLACEMENT - 1 };

void log_firing(Context *ctx, RewriteLog *log, const Rule *rule, const Node *replaced) {
    vec_push(ctx->arena, &log->firings, (Firing){rule, replaced->span, node_text(ctx, replaced)});
    RuleRecord *record = map_get(&log->by_rule, rule);
    record->firings++;
}

void log_retract(RewriteLog *log, int count) {
    while (log->firings.count > count) {
        RuleRecord *record = map_get(&log->by_rule, vec_pop(&log->firings).rule);
        record->firings--;
    }
}

Miss *log_miss(RewriteLog *log, const Rule *rule) {
    RuleRecord *record = map_get(&log->by_rule, rule);
    return record->firings || rule->definition->unit->is_stdlib ? NULL : &record->closest;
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
    MISS(matcher, progress, root->span, node->span, "the operator differs: %s is not %s", node_text(ctx, node),
         term_ops_text(ctx, root));
}

static void survey_block(Matcher *matcher, const Pattern *pattern, Block *block) {
    block_each(node, block) {
        Block *blocks[2];
        for (int i = 0, count = node_blocks(node, blocks); i < count; i++) survey_block(matcher, pattern, blocks[i]);
        if (node->kind != NODE_CALL || node_is(node, "alias") || matcher->has_failed) continue;
        if (!pattern_has_root(pattern, node->call.op)) try_other_root(matcher, pattern, node);
        else if (match_pattern(matcher, pattern, node))
            MISS(matcher, PROGRESS_MATCHED, pattern->definition->span, node->span, "it matches %s, but %s",
                 node_text(matcher->ctx, node),
                 !node_is_pure(node) ? "an impure call is never rewritten"
                 : ((const Rule *)pattern->owner)->phase == PHASE_LOWER && matcher->target
                     ? "the target takes that as it is, or an earlier rule lowered it"
                     : "an earlier rule changed that first");
    }
}

void log_survey(RewriteLog *log, PatternIndex *index, Matcher *matcher, Function *function) {
    Context *ctx = matcher->ctx;
    // No node was made in a round that is yet to come, so none is opaque.
    if (matcher->places) matcher->places->round++;
    vec_each(pattern, &index->patterns) {
        const Rule *rule = (*pattern)->owner;
        if (!map_get(&log->by_rule, rule)) {
            RuleRecord *record = NEW(ctx->arena, RuleRecord);
            record->rule = rule;
            vec_push(ctx->arena, &log->records, record);
            map_put(ctx->arena, &log->by_rule, rule, record);
        }
        matcher->miss = log_miss(log, rule);
        if (matcher->miss) survey_block(matcher, *pattern, function->body);
    }
    if (matcher->places) matcher->places->round--;
    matcher->miss = NULL;
}

static void report_miss(Context *ctx, const RuleRecord *record) {
    const Class *definition = record->rule->definition;
    const Miss *miss = &record->closest;
    if (!miss->progress) {
        note_at(ctx, definition->span, "`%s` never fired: nothing in the model resembles its pattern",
                definition->name);
        return;
    }
    note_at(ctx, miss->pattern_span, "`%s` never fired: %s", definition->name, miss->reason);
    add_label(ctx, miss->pattern_span, miss->is_guard ? "this guard failed" : "the pattern asks for this");
    add_label(ctx, miss->span, "the closest match");
}

void log_report(Context *ctx, const RewriteLog *log) {
    vec_each(firing, &log->firings) {
        const char *place = span_place(ctx, firing->span);
        note_at(ctx, NO_SPAN, "%s%s`%s` rewrote %s", place, *place ? ": " : "", firing->rule->definition->name,
                firing->replaced);
    }
    vec_each(record, &log->records)
        if (!(*record)->firings && !(*record)->rule->definition->unit->is_stdlib) report_miss(ctx, *record);
}
