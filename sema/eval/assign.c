// Assignments. In an @R.function they also give the graph its names, aliases and stated types.
#include "sema/eval/frame.h"

void bind_name(Eval *eval, Name name, Value value, Span span) {
    Frame *frame = eval->frame;
    const Binding *previous = value_as(value, OBJECT_DECLARATION) ? scope_find_own(frame->scope, name) : NULL;
    // Declaring a dimension that the signature or a match has defined leaves it as it is.
    if (previous && value_is_dim(previous->value)) value = previous->value;
    if (value_as(value, OBJECT_DECLARATION)) value = value_dim(eval->ctx->arena, dim_var(eval->ctx, name));
    // A function means what its file's names meant where it was defined.
    if (frame->kind == FRAME_FILE && scope_find_own(frame->scope, name))
        build_unbuilt_functions(eval->loader, frame->unit);
    scope_bind(frame->scope, name, value, span);
    record_reference(eval, span, span, value);
}

// The nodes of a block that a statement has made are those after this one.
static const Node *last_built(const Eval *eval) {
    return eval->builder && eval->builder->position ? eval->builder->position->previous : NULL;
}

static void name_node(const Eval *eval, Node *node, const Expr *target) {
    node->name = target->name;
    if (eval->frame->kind == FRAME_GRAPH && node_is_leaf(node)) node->span = target->span;
}

// A helper's names are hints for the nodes that have none.
static void hint_name(const Eval *eval, Value value, const Expr *target) {
    if (value.kind == VALUE_NODE && !value.node->name && !eval->in_rule && !eval->operator_hook)
        name_node(eval, value.node, target);
}

static bool assign_items(Eval *eval, const Expr *target, Value value) {
    int starred = -1;
    for (int i = 0; i < target->count; i++) starred = target->items[i]->kind == EXPR_STARRED ? i : starred;
    // A pattern's calls are known by their places, so it must take a tuple apart in the same way each time it runs.
    bool is_traced_tuple = eval->pattern_hook && starred < 0 && value.kind == VALUE_NODE &&
                           value.node->type->kind == TYPE_TUPLE && value.node->type->count == target->count;
    if (value.kind == VALUE_UNKNOWN || is_traced_tuple || (eval->is_tracing && value.kind == VALUE_NODE)) {
        for (int i = 0; i < target->count; i++) {
            Argument whole = {.value = value, .span = target->span},
                     index = {.value = value_int(i), .span = target->items[i]->span};
            const Expr *part = i == starred ? target->items[i]->value : target->items[i];
            if (!assign(eval, part, starred >= 0 ? UNKNOWN_VALUE : eval_subscript(eval, whole, index, index.span)))
                return false;
        }
        return true;
    }
    Value items = eval_items(eval, value, target->span);
    if (failed(items) || !spend_steps(eval, items.list->count, target->span)) return false;
    List list = *value_tuple(eval->arena, items.list->items, items.list->count).list;
    int spare = list.count - target->count;
    if (starred < 0 ? spare != 0 : spare < -1)
        return !failed(eval_refuse(eval, target->span, "%d name%s cannot take %d value%s", target->count,
                                   plural(target->count), list.count, plural(list.count)));
    for (int i = 0; i < target->count; i++) {
        Value item =
            i == starred ? value_new_list(eval->arena) : list.items[starred >= 0 && i > starred ? i + spare : i];
        for (int j = 0; i == starred && j <= spare; j++) vec_push(eval->arena, item.list, list.items[i + j]);
        if (!assign(eval, i == starred ? target->items[i]->value : target->items[i], item)) return false;
    }
    return true;
}

static bool assign_element(Eval *eval, const Expr *target, Value value) {
    Value owner = eval_expr(eval, target->value), index = failed(owner) ? owner : eval_expr(eval, target->index);
    if (is_void(owner) || is_void(index)) return !failed(index);
    if (owner.kind != VALUE_DICT && (owner.kind != VALUE_LIST || !value_is_integer(index)))
        return !failed(eval_error(eval, target->span, "only an item of a list or of a dict can be assigned"));
    if (!may_change(eval, owner, target->span) || !spend_on_value(eval, index, target->span)) return false;
    if (owner.kind == VALUE_DICT) {
        dict_set(eval->arena, owner.dict, value_is_sequence(index) ? value_freeze(eval->ctx, index, NULL) : index,
                 value);
        return spend_steps(eval, owner.dict->count / 8, target->span);
    }
    if (index.integer < -owner.list->count || index.integer >= owner.list->count)
        return !failed(eval_refuse(eval, target->index->span, "the index is out of range"));
    owner.list->items[floor_mod(index.integer, owner.list->count)] = value;
    return true;
}

bool assign(Eval *eval, const Expr *target, Value value) {
    if (failed(value)) return false;
    if (target->kind == EXPR_TUPLE || target->kind == EXPR_LIST) return assign_items(eval, target, value);
    if (target->kind == EXPR_SUBSCRIPT) return assign_element(eval, target, value);
    if (target->kind != EXPR_NAME) return !failed(eval_error(eval, target->span, "an attribute cannot be assigned"));
    hint_name(eval, value, target);
    bind_name(eval, target->name, value, target->span);
    return true;
}

static bool is_written_number(const Expr *expr) {
    if (expr->kind == EXPR_UNARY) return is_written_number(expr->value);
    if (expr->kind == EXPR_BINARY) return is_written_number(expr->left) && is_written_number(expr->right);
    return expr->kind == EXPR_BOOL || expr->kind == EXPR_INT || expr->kind == EXPR_FLOAT;
}

// What the right side of a binding is in the graph. Values that hold no node stay at compile time.
static Value graph_value(Eval *eval, const Stmt *stmt, Value value, const Type *stated) {
    Span span = stmt->value->span;
    if (value_is_number(value) && (stated ? stated->kind == TYPE_TENSOR : is_written_number(stmt->value)))
        return call_named(eval, "R.const", value, span);
    if (value_is_number(value) && stated && stated->kind == TYPE_PRIM)
        value = call_type(eval, type_prim(eval->ctx, stated->dtype.storage), &(Argument){.value = value, .span = span},
                          1, span);
    if (failed(value) || !spend_on_value(eval, value, span)) return ERROR_VALUE;
    bool is_tuple = stmt->value->kind == EXPR_TUPLE && value_holds(value, VALUE_NODE);
    return stated || is_tuple ? value_node(to_operand(eval, value, span)) : value;
}

static bool report_annotation(Eval *eval, const Stmt *stmt, const Node *node, const Type *stated) {
    Context *ctx = eval->ctx;
    error_at(ctx, stmt->annotation->span, "`%s` is annotated as %s, but its value is %s", stmt->target->name,
             type_text(ctx, stated), type_text(ctx, node->type));
    add_label(ctx, stmt->value->span, "this is %s", type_text(ctx, node->type));
    return false;
}

static bool bind_in_graph(Eval *eval, const Stmt *stmt, const Expr *target, Value value, const Node *before) {
    const Type *stated = NULL;
    if (stmt->kind == STMT_ANNOTATED) {
        stated = to_type(eval, eval_expr(eval, stmt->annotation), stmt->annotation->span);
        if (!stated || !check_dims_defined(eval, value_of_type(stated), stmt->annotation->span)) return false;
        if (value_as(value, OBJECT_DECLARATION)) stated = NULL;
    }
    value = graph_value(eval, stmt, value, stated);
    if (value.kind != VALUE_NODE) return assign(eval, target, value);

    Node *node = value.node;
    if (stated && type_fit(node->type, stated) == FIT_NEVER) return report_annotation(eval, stmt, node, stated);
    bool is_new = !node->name || (node == last_built(eval) && node != before);
    // Only a call takes a type that is vaguer than its own.
    bool is_call = is_new && node->kind == NODE_CALL && !node_is(node, "tuple") && !node_is(node, "tuple_get");
    bool keeps_type =
        !stated || (is_call ? type_equal(stated, node->type) : type_fit(node->type, stated) == FIT_ALWAYS);
    if (!is_new || !keeps_type) {
        Builder builder = eval_builder(eval, stmt->value->span);
        node = BUILD(&builder, "alias", OPERAND(node), {.value = keeps_type ? NONE_VALUE : value_of_type(stated)});
        if (!node) return false;
    }
    name_node(eval, node, target);
    note_hidden(eval, target->name, node);
    bind_name(eval, target->name, value_node(node), target->span);
    return true;
}

static Value eval_augmented(Eval *eval, const Stmt *stmt) {
    Argument left = {.value = eval_expr(eval, stmt->target), .span = stmt->target->span};
    Argument right = {.value = failed(left.value) ? left.value : eval_expr(eval, stmt->value),
                      .span = stmt->value->span};
    if (left.value.kind != VALUE_LIST || stmt->op != OPERATOR_ADD || is_void(right.value))
        return eval_binary(eval, stmt->op, left, right, stmt->span);
    Value done = call_builtin(eval, builtin_find(eval->ctx, "list.extend"), left.value, &right, 1, stmt->span);
    return failed(done) ? done : left.value;
}

Flow run_assignment(Eval *eval, const Stmt *stmt) {
    if (!stmt->value) return FLOW_NEXT;
    bool is_graph = eval->frame->kind == FRAME_GRAPH;
    Exprs targets = stmt->kind == STMT_ASSIGN ? stmt->targets : (Exprs){.items = (Expr **)&stmt->target, .count = 1};
    if (is_graph && targets.count > 1) {
        eval_error(eval, stmt->span, "a binding of an `@R.function` has one target");
        return FLOW_FAILED;
    }
    const Node *before = last_built(eval);
    Value value = stmt->kind == STMT_AUGMENTED ? eval_augmented(eval, stmt) : eval_expr(eval, stmt->value);
    if (failed(value)) return FLOW_FAILED;
    if (is_graph && targets.items[0]->kind == EXPR_NAME && (stmt->kind != STMT_AUGMENTED || value.kind == VALUE_NODE))
        return bind_in_graph(eval, stmt, targets.items[0], value, before) ? FLOW_NEXT : FLOW_FAILED;
    vec_each(target, &targets)
        if (!assign(eval, *target, value)) return FLOW_FAILED;
    return FLOW_NEXT;
}
