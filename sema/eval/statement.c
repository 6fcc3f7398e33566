// Runs statements.
#include "sema/eval/frame.h"

typedef struct Filler {
    Eval *eval;
    Value value;
    bool returns;
} Filler;

static void fill_name(Identifier name, void *data) {
    const Filler *filler = data;
    scope_bind(filler->eval->frame->scope, name.name, filler->value, name.span);
}

// Binds every name that a statement could have bound to one value, for a statement that did not run to its end.
static void fill_names(Filler *filler, const Stmt *stmt) {
    filler->returns |= stmt->kind == STMT_RETURN;
    stmt_each_bound_name(filler->eval->ctx, stmt, fill_name, filler);
    vec_each(inner, &stmt->body) fill_names(filler, *inner);
    vec_each(inner, &stmt->otherwise) fill_names(filler, *inner);
}

// While a pattern is traced, passes over a statement whose course only a match will tell.
static Flow skip_unknown(Eval *eval, const Stmt *stmt) {
    Filler filler = {.eval = eval, .value = UNKNOWN_VALUE};
    fill_names(&filler, stmt);
    eval->has_skipped_guards = true;
    if (filler.returns) eval->frame->result = UNKNOWN_VALUE;
    return filler.returns ? FLOW_RETURN : FLOW_NEXT;
}

static Flow run_if(Eval *eval, const Stmt *stmt) {
    Value condition = eval_expr(eval, stmt->value);
    bool is_graph = eval->frame->kind == FRAME_GRAPH;
    bool runs_with_model = condition.kind == VALUE_NODE
                               ? is_graph || node_resolve(condition.node)->kind != NODE_CONSTANT
                               : condition.kind == VALUE_DIM && is_graph;
    if (runs_with_model && eval->builder && !eval->operator_hook) return run_branches(eval, stmt, condition);
    Truth truth = eval_truth(eval, condition, stmt->value->span);
    if (truth > TRUTH_TRUE) return truth == TRUTH_FAILED ? FLOW_FAILED : skip_unknown(eval, stmt);
    return run_suite(eval, truth ? stmt->body : stmt->otherwise);
}

// Returns whether the loop goes on. An error ends it, as each further round would report it again.
static bool run_round(Eval *eval, const Stmt *stmt, Flow *flow) {
    int mark = diagnostics_mark(eval->ctx);
    *flow = spend_steps(eval, 1, stmt->span) ? run_suite(eval, stmt->body) : FLOW_FAILED;
    if (errors_since(eval->ctx, mark)) *flow = FLOW_FAILED;
    bool repeats = *flow == FLOW_NEXT || *flow == FLOW_CONTINUE;
    if (repeats || *flow == FLOW_BREAK) *flow = FLOW_NEXT;
    return repeats;
}

static Flow run_for(Eval *eval, const Stmt *stmt) {
    Value items = eval_items(eval, eval_expr(eval, stmt->value), stmt->value->span);
    if (is_void(items)) return failed(items) ? FLOW_FAILED : skip_unknown(eval, stmt);
    Flow flow = FLOW_NEXT;
    for (int i = 0; i < items.list->count; i++) {
        if (!assign(eval, stmt->target, items.list->items[i])) return FLOW_FAILED;
        if (!run_round(eval, stmt, &flow)) break;
    }
    return flow;
}

static Flow run_while(Eval *eval, const Stmt *stmt) {
    Flow flow = FLOW_NEXT;
    Truth truth;
    while ((truth = eval_truth(eval, eval_expr(eval, stmt->value), stmt->value->span)) == TRUTH_TRUE)
        if (!run_round(eval, stmt, &flow)) return flow;
    return truth == TRUTH_FAILED ? FLOW_FAILED : truth == TRUTH_UNKNOWN ? skip_unknown(eval, stmt) : FLOW_NEXT;
}

static Flow run_return(Eval *eval, const Stmt *stmt) {
    Frame *frame = eval->frame;
    if (frame->kind < FRAME_CALL || frame->open_branches) {
        eval_error(eval, stmt->span,
                   frame->open_branches ? "a branch cannot `return`" : "`return` is outside a function");
        if (frame->open_branches) add_help(eval->ctx, "bind the same name in both branches, and return that");
        return FLOW_FAILED;
    }
    frame->result = stmt->value ? eval_expr(eval, stmt->value) : NONE_VALUE;
    if (frame->kind == FRAME_GRAPH && !failed(frame->result))
        frame->result = value_node(to_operand(eval, frame->result, stmt->value ? stmt->value->span : stmt->span));
    frame->return_span = stmt->span;
    frame->has_failed |= failed(frame->result);
    return failed(frame->result) && frame->kind == FRAME_CALL ? FLOW_FAILED : FLOW_RETURN;
}

static Flow run_bare(Eval *eval, const Stmt *stmt) {
    Value value = eval_expr(eval, stmt->value);
    if (value.kind != VALUE_NODE || eval->frame->kind != FRAME_GRAPH) return failed(value) ? FLOW_FAILED : FLOW_NEXT;
    if (value.node->type->kind == TYPE_TUPLE && value.node->type->count == 0) return FLOW_NEXT;
    eval_error(eval, stmt->span, "this result, of type %s, is not bound to a name",
               type_text(eval->ctx, value.node->type));
    add_help(eval->ctx, "to drop it on purpose, write `_ = ...`");
    return FLOW_FAILED;
}

static Flow run_statement(Eval *eval, const Stmt *stmt) {
    switch (stmt->kind) {
    case STMT_EXPR: return run_bare(eval, stmt);
    case STMT_ASSIGN:
    case STMT_ANNOTATED:
    case STMT_AUGMENTED: return run_assignment(eval, stmt);
    case STMT_RETURN: return run_return(eval, stmt);
    case STMT_ASSERT: return run_assert(eval, stmt);
    case STMT_IF: return run_if(eval, stmt);
    case STMT_FOR: return run_for(eval, stmt);
    case STMT_WHILE: return run_while(eval, stmt);
    case STMT_WITH: return run_dataflow(eval, stmt);
    case STMT_BREAK: return FLOW_BREAK;
    case STMT_CONTINUE: return FLOW_CONTINUE;
    case STMT_PASS: return FLOW_NEXT;
    case STMT_DEF: return run_def(eval, stmt);
    case STMT_CLASS: return run_class(eval, stmt);
    case STMT_IMPORT:
    case STMT_FROM_IMPORT: return run_import(eval, stmt);
    default: return FLOW_FAILED;
    }
}

// In a graph, what a binding computed on its way to a node is freed at once, so memory does not grow with it.
static Flow run_and_tidy(Eval *eval, const Stmt *stmt) {
    const Frame *frame = eval->frame;
    const Expr *target = stmt->kind == STMT_ANNOTATED ? stmt->target
                         : stmt->kind == STMT_ASSIGN  ? *stmt->targets.items
                                                      : NULL;
    if (frame->kind != FRAME_GRAPH || !target || target->kind != EXPR_NAME || frame->scope->arena == eval->arena)
        return run_statement(eval, stmt);
    ArenaMark mark = arena_mark(eval->arena);
    int changes = eval->changes;
    Flow flow = run_statement(eval, stmt);
    const Binding *bound = scope_find_own(frame->scope, target->name);
    if (flow == FLOW_NEXT && bound && bound->value.kind == VALUE_NODE && changes == eval->changes)
        arena_rewind(eval->arena, mark);
    return flow;
}

// Whether a frame goes on after a failed statement, to find other errors.
static bool goes_on(const Eval *eval) {
    enum { MOST_DIAGNOSTICS = 1000 };
    return eval->frame->kind != FRAME_CALL && eval->steps_left >= 0 && eval->ctx->diagnostics.count < MOST_DIAGNOSTICS;
}

static Flow run_statements(Eval *eval, Suite suite) {
    Frame *frame = eval->frame;
    for (int i = 0; i < suite.count; i++) {
        const Stmt *stmt = suite.items[i];
        Flow flow = run_and_tidy(eval, stmt);
        if (flow == FLOW_FAILED && goes_on(eval)) {
            frame->has_failed = true;
            fill_names(&(Filler){.eval = eval, .value = ERROR_VALUE}, stmt);
            if (eval->graph && stmt->value && strstr(span_text(eval->ctx, stmt->value->span), "match_cast"))
                eval->graph->has_lost_dims = true;
        } else if (flow != FLOW_NEXT) {
            bool always_returns = flow == FLOW_RETURN && (stmt->kind == STMT_RETURN || stmt->kind == STMT_WITH);
            if (always_returns && frame->kind == FRAME_GRAPH && i + 1 < suite.count)
                frame->has_failed =
                    failed(eval_error(eval, suite.items[i + 1]->span, "nothing may follow the `return`"));
            return flow;
        }
    }
    return FLOW_NEXT;
}

Flow run_suite(Eval *eval, Suite suite) {
    eval->depth++;
    Flow flow = run_statements(eval, suite);
    eval->depth--;
    return flow;
}
