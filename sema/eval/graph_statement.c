// Dataflow blocks, branches that run with the model, and the rules on what may stand where.
#include "sema/eval/frame.h"

bool check_placement(Eval *eval, const Node *node, Span span) {
    GraphBody *graph = eval->graph;
    if (!graph || node_is_pure(node)) return true;
    if (!node->dataflow && !graph->first_impure) graph->first_impure = node;
    if (node->dataflow) error_at(eval->ctx, span, "a dataflow block cannot hold a call that has an effect");
    return !node->dataflow;
}

// An int64 parameter that is used as a length defines the dimension of its name, and says so in its type.
static bool define_by_scalar(Context *ctx, GraphBody *graph, Name name) {
    if (!graph) return false;
    bool is_defined = false;
    vec_each(param, &graph->function->params) {
        const Type *type = (*param)->type;
        if ((*param)->name != name || type->kind != TYPE_PRIM || type->dtype.storage != SCALAR_INT64) continue;
        if (!type->dims) (*param)->type = type_length(ctx, dim_var(ctx, name));
        is_defined = dim_as_var(*(*param)->type->dims) == name;
    }
    is_defined = is_defined || define_by_scalar(ctx, (GraphBody *)graph->outer, name);
    if (is_defined && !names_contain(&graph->dims, name)) vec_push(ctx->arena, &graph->dims, name);
    return is_defined;
}

static bool type_has_choices(const Type *type) {
    for (int i = 0; i < type->count; i++)
        if (type_has_choices(type->fields[i])) return true;
    return type->choices || (type->result && type_has_choices(type->result));
}

static bool holds_pattern_type(Value value) {
    if (value_is_sequence(value))
        vec_each(item, value.list)
            if (holds_pattern_type(*item)) return true;
    return value.kind == VALUE_TYPE && type_has_choices(value.type);
}

bool check_dims_defined(Eval *eval, Value value, Span span) {
    if (!eval->is_tracing && holds_pattern_type(value)) {
        error_at(eval->ctx, span, "only in a pattern may a type have `...` or a set of element types");
        add_help(eval->ctx, "leave out what is not known, as in `R.Tensor(dtype=\"float32\")`, or name the lengths");
        return false;
    }
    Names used = {0};
    if (eval->graph) value_collect_vars(eval->arena, value, &used);
    vec_each(name, &used) {
        if (define_by_scalar(eval->ctx, eval->graph, *name) || names_contain(&eval->graph->dims, *name)) continue;
        if (eval->graph->has_lost_dims) return false;
        error_at(eval->ctx, span, "nothing defines the dimension `%s`", *name);
        add_note(eval->ctx,
                 "a dimension is defined where it stands alone in a parameter's type or in an `R.match_cast`");
        return false;
    }
    return true;
}

static bool is_visible(const Eval *eval, const Node *node) {
    for (const GraphBody *graph = eval->graph; node->dataflow && graph; graph = graph->outer)
        if (graph->builder.dataflow == node->dataflow || map_get(&graph->outputs, node)) return true;
    return !node->dataflow;
}

void note_hidden(Eval *eval, Name name, const Node *node) {
    const Binding *binding = node->dataflow ? scope_find(eval->frame->scope, name) : NULL;
    if (!binding || binding->value.kind != VALUE_NODE) return;
    const Node *earlier = binding->value.node;
    if (earlier->dataflow == node->dataflow || !is_visible(eval, earlier))
        earlier = map_get(&eval->graph->hidden, earlier);
    if (earlier) map_put(eval->ctx->arena, &eval->graph->hidden, node, earlier);
}

Value visible_value(Eval *eval, const Binding *binding, Span span) {
    // A helper may be handed any node, and has no blocks of its own.
    if (binding->value.kind != VALUE_NODE || eval->frame->kind != FRAME_GRAPH || is_visible(eval, binding->value.node))
        return binding->value;
    Node *earlier = map_get(&eval->graph->hidden, binding->value.node);
    if (earlier) warning_at(eval->ctx, span, "this is the `%s` from before the dataflow block", binding->name);
    else error_at(eval->ctx, span, "`%s` does not outlive its dataflow block", binding->name);
    add_label(eval->ctx, binding->span, "%s", earlier ? "this one does not outlive the block" : "bound here");
    add_help(eval->ctx, "add it to the block's `R.output`");
    if (!earlier) map_put(eval->ctx->arena, &eval->graph->outputs, binding->value.node, binding->value.node);
    return value_node(earlier);
}

static bool is_dataflow_call(Eval *eval, const Stmt *stmt) {
    const Expr *call = stmt->value;
    Value callee = eval_expr(eval, call->kind == EXPR_CALL ? call->value : call);
    if (failed(callee)) return false;
    const BoundBuiltin *bound = value_as(callee, OBJECT_BUILTIN);
    if (bound && str_equal(bound->builtin->name, "R.dataflow") && call->kind == EXPR_CALL && !call->count &&
        !stmt->target)
        return true;
    return !failed(eval_error(eval, call->span, "`with` takes only `R.dataflow()`"));
}

Flow run_dataflow(Eval *eval, const Stmt *stmt) {
    GraphBody *graph = eval->graph;
    if (!is_dataflow_call(eval, stmt)) return FLOW_FAILED;
    // What a rule or a helper builds joins the block in which it is used.
    if (eval->frame->kind != FRAME_GRAPH) return run_suite(eval, stmt->body);
    if (graph->builder.dataflow) {
        eval_error(eval, stmt->value->span, "dataflow blocks do not nest");
        return FLOW_FAILED;
    }
    graph->builder.dataflow = ++eval->loader->dataflow_count;
    graph->output_span = NO_SPAN;
    int mark = diagnostics_mark(eval->ctx);
    Flow flow = run_suite(eval, stmt->body);
    vec_each(inner, &stmt->body) {
        const Stmt *late = *inner;
        if (errors_since(eval->ctx, mark)) break;
        if (!graph->output_span.start || late->span.start < graph->output_span.end || late->kind == STMT_RETURN)
            continue;
        eval->frame->has_failed = failed(eval_error(eval, late->span, "nothing may follow the `R.output` of a block"));
        break;
    }
    // If an error kept `R.output` from running, which names were meant to outlive the block is not known.
    if (eval->frame->has_failed && !graph->output_span.start)
        for (Node *node = graph->builder.position->previous; node && node->dataflow == graph->builder.dataflow;
             node = node->previous)
            map_put(eval->ctx->arena, &graph->outputs, node, node);
    graph->builder.dataflow = 0;
    return flow;
}

// The name that a branch binds last, or none.
static Identifier branch_result(Suite branch) {
    const Stmt *last = branch.count ? branch.items[branch.count - 1] : NULL;
    if (!last) return (Identifier){0};
    if (last->kind == STMT_IF) return branch_result(last->body);
    // What ends a dataflow block is its `R.output`.
    if (last->kind == STMT_WITH)
        return branch_result((Suite){.items = last->body.items, .count = last->body.count - 1});
    if (last->kind == STMT_DEF) return (Identifier){.name = last->definition->name, .span = last->definition->span};
    const Expr *target = last->kind == STMT_ASSIGN                                      ? last->targets.items[0]
                         : last->kind == STMT_ANNOTATED || last->kind == STMT_AUGMENTED ? last->target
                                                                                        : NULL;
    return target && target->kind == EXPR_NAME ? (Identifier){.name = target->name, .span = target->span}
                                               : (Identifier){0};
}

static bool build_branch(Eval *eval, Suite suite, Block *block, const Stmt *stmt) {
    Frame *frame = eval->frame;
    Scope *outer_scope = frame->scope;
    Builder *builder = eval->builder;
    Node *outer_position = builder->position;
    int outer_dims = eval->graph ? eval->graph->dims.count : 0, mark = diagnostics_mark(eval->ctx);
    frame->scope = scope_new(outer_scope->arena, outer_scope);
    frame->open_branches++;
    builder->position = block->last;

    Flow flow = run_suite(eval, suite);
    Identifier name = branch_result(suite);
    const Binding *bound = name.name ? scope_find_own(frame->scope, name.name) : NULL;
    bool is_for_effect = !name.name && vec_last(&suite)->kind == STMT_EXPR;
    if (!bound && !is_for_effect && flow != FLOW_FAILED && !errors_since(eval->ctx, mark))
        eval_error(eval, vec_last(&suite)->span, "each branch of this `if` must end by binding a name");
    if (flow == FLOW_BREAK || flow == FLOW_CONTINUE)
        eval_error(eval, stmt->value->span, "a loop cannot end on this condition");
    Node *result = NULL;
    if (flow == FLOW_NEXT && (bound || is_for_effect))
        result = to_operand(eval, bound ? visible_value(eval, bound, name.span) : NONE_VALUE, vec_last(&suite)->span);
    if (result) block_set_result(block, result);

    builder->position = outer_position;
    frame->open_branches--;
    frame->scope = outer_scope;
    if (eval->graph) eval->graph->dims.count = outer_dims;
    return result;
}

Flow run_branches(Eval *eval, const Stmt *stmt, Value condition) {
    Span span = stmt->value->span;
    Builder builder = eval_builder(eval, span);
    if (builder.dataflow || stmt->otherwise.count == 0) {
        eval_error(eval, span,
                   builder.dataflow ? "a dataflow block cannot hold an `if` on a value of the graph"
                                    : "an `if` on a value of the graph needs an `else`");
        return FLOW_FAILED;
    }
    Node *operand = to_operand(eval, condition, span), *node = operand ? build_if(&builder, operand) : NULL;
    if (!node) return FLOW_FAILED;
    bool is_sound = build_branch(eval, stmt->body, node->then_block, stmt);
    is_sound &= build_branch(eval, stmt->otherwise, node->else_block, stmt);
    if (!is_sound) return FLOW_FAILED;
    Identifier first = branch_result(stmt->body), second = branch_result(stmt->otherwise);
    if (!first.name != !second.name) {
        eval_error(eval, first.name ? first.span : second.span, "only one branch of this `if` ends by binding a name");
        return FLOW_FAILED;
    }
    if (first.name != second.name) {
        eval_error(eval, second.span, "both branches must end by binding the same name, not `%s` and `%s`", first.name,
                   second.name);
        add_label(eval->ctx, first.span, "the first binds `%s`", first.name);
        return FLOW_FAILED;
    }
    finish_if(eval->ctx, node);
    node->name = first.name;
    if (first.name) bind_name(eval, first.name, value_node(node), first.span);
    return FLOW_NEXT;
}
