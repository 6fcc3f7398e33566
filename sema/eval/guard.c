// `assert`: an error in a model, and in a rule the reason why it does not apply.
#include "sema/eval/frame.h"

typedef struct Reader {
    Eval *eval;
    Text text;
    Names seen;
} Reader;

static bool is_place(const Expr *expr) {
    bool is_part = expr->kind == EXPR_ATTRIBUTE || (expr->kind == EXPR_SUBSCRIPT && expr->index->height <= 2);
    return expr->kind == EXPR_NAME || (is_part && is_place(expr->value));
}

// Appends "c = 70000" for each name, attribute and item that the condition reads.
static void read_values(const Expr *expr, void *data) {
    enum { MOST_VALUES = 6 };
    Reader *reader = data;
    Eval *eval = reader->eval;
    if (expr->kind == EXPR_LIST_COMP || expr->kind == EXPR_GENERATOR) return;
    if (!is_place(expr)) {
        if (expr->kind != EXPR_CALL) expr_each_child(expr, read_values, reader);
        else
            vec_each(argument, expr) read_values(*argument, reader);
        return;
    }
    Value value = eval_expr(eval, expr);
    if (value.kind > VALUE_DIM || !spend_on_value(eval, value, expr->span) || value_holds(value, VALUE_NODE)) return;
    // "found = None" tells nothing that the guard `found is not None` has not.
    if (value.kind == VALUE_NONE) return;
    Name place = span_text(eval->ctx, expr->span);
    if (reader->seen.count == MOST_VALUES || names_contain(&reader->seen, place)) return;
    text_printf(&reader->text, "%s%s = ", reader->seen.count ? ", " : "", place);
    append_str(&reader->text, value);
    vec_push(eval->arena, &reader->seen, place);
}

static const char *values_read(Eval *eval, const Expr *condition) {
    // Some of them may not exist, such as a name in a branch that was not taken.
    int mark = diagnostics_mark(eval->ctx);
    Reader reader = {.eval = eval, .text = {.arena = eval->arena}};
    read_values(condition, &reader);
    if (eval->steps_left >= 0) diagnostics_retract(eval->ctx, mark);
    return intern(eval->ctx, text_string(&reader.text));
}

Flow run_assert(Eval *eval, const Stmt *stmt) {
    Context *ctx = eval->ctx;
    if (eval->is_tracing) {
        eval->has_skipped_guards = true;
        return FLOW_NEXT;
    }
    Value condition = eval_expr(eval, stmt->value);
    bool is_unprovable = condition.kind == VALUE_DIM;
    Truth truth = is_unprovable ? TRUTH_FALSE : eval_truth(eval, condition, stmt->value->span);
    if (truth != TRUTH_FALSE) return truth == TRUTH_FAILED ? FLOW_FAILED : FLOW_NEXT;

    if (eval->in_rule && eval->is_terse) {
        eval->refusal = (Refusal){.message = "a guard does not hold", .span = stmt->span, .values = ""};
        return FLOW_FAILED;
    }

    int64_t steps = eval->steps_left;
    Value message = stmt->message ? eval_expr(eval, stmt->message) : NONE_VALUE;
    if (failed(message) || !spend_on_value(eval, message, stmt->span)) return FLOW_FAILED;
    Text text = {.arena = eval->arena};
    if (stmt->message) append_str(&text, message);
    else text_printf(&text, "`%s` does not hold", span_text(ctx, stmt->value->span));
    if (is_unprovable) text_printf(&text, ": `%s` cannot be proved", value_text(ctx, condition));
    const char *values = values_read(eval, stmt->value);
    if (eval->in_rule) {
        eval->refusal = (Refusal){.message = intern(ctx, text_string(&text)), .span = stmt->span, .values = values};
        // The steps that a match has taken tell how close it came, and wording its failure brings it no closer.
        if (eval->steps_left >= 0) eval->steps_left = steps;
    } else {
        error_at(ctx, stmt->value->span, "%s", text_string(&text));
        if (values[0]) add_note(ctx, "%s", values);
    }
    return FLOW_FAILED;
}
