// Comparisons and truth. What depends on a symbolic dimension stays symbolic, and cannot be branched on.
#include <math.h>

#include "sema/eval/frame.h"

// Returns whether two values are equal, as 1, 0, or a symbolic comparison where that cannot be proved.
static Dim equality(Context *ctx, Value a, Value b) {
    if (value_is_dim(a) && value_is_dim(b)) return dim_compare_equal(ctx, value_to_dim(a), value_to_dim(b));
    if (a.kind == VALUE_FLOAT && isnan(a.real)) return dim_const(0);
    if (a.kind == VALUE_NODE && b.kind == VALUE_NODE) return dim_const(node_resolve(a.node) == node_resolve(b.node));
    if (!value_is_sequence(a) || !value_is_sequence(b)) return dim_const(value_equal(a, b));
    Dim all = dim_const(a.list->count == b.list->count);
    for (int i = 0; i < a.list->count && !dim_is(all, 0); i++)
        all = dim_mul(ctx, all, equality(ctx, a.list->items[i], b.list->items[i]));
    return all;
}

static Dim negation(Context *ctx, Dim truth) {
    return dim_compare_equal(ctx, truth, dim_const(0));
}

static Value truth_value(Eval *eval, Dim truth) {
    if (dim_is_static(truth)) return value_bool(truth.value);
    return value_dim(eval->arena,
                     dim_is_comparison(truth) ? truth : dim_compare_unequal(eval->ctx, truth, dim_const(0)));
}

static Value eval_membership(Eval *eval, bool wanted, Value item, Value container, Span span) {
    if (item.kind == VALUE_STRING && container.kind == VALUE_STRING)
        return value_bool((strstr(container.string, item.string) != NULL) == wanted);
    Value items = eval_items(eval, container, span);
    if (is_void(items)) return passed_on(items);
    Dim absent = dim_const(1);
    vec_each(candidate, items.list)
        absent = dim_mul(eval->ctx, absent, negation(eval->ctx, equality(eval->ctx, item, *candidate)));
    return truth_value(eval, wanted ? negation(eval->ctx, absent) : absent);
}

// Evaluates `a < b`, or `a <= b` if `or_equal` is set.
static Value eval_order(Eval *eval, bool or_equal, Value a, Value b, Span span) {
    Context *ctx = eval->ctx;
    if ((value_is_dim(a) || a.kind == VALUE_BOOL) && (value_is_dim(b) || b.kind == VALUE_BOOL))
        return truth_value(eval, (or_equal ? dim_less_equal : dim_less)(ctx, value_to_dim(a), value_to_dim(b)));
    if (value_is_number(a) && value_is_number(b))
        return value_bool(or_equal ? value_to_double(a) <= value_to_double(b)
                                   : value_to_double(a) < value_to_double(b));
    if (a.kind == VALUE_STRING && b.kind == VALUE_STRING) return value_bool(strcmp(a.string, b.string) < or_equal);
    if (a.kind == VALUE_DIM || b.kind == VALUE_DIM)
        return eval_refuse(eval, span, "%s cannot be compared with %s", value_text(ctx, a), value_text(ctx, b));
    if (!value_is_sequence(a) || !value_is_sequence(b))
        return eval_error(eval, span, "%s and %s have no order", describe(a), describe(b));
    for (int i = 0; i < MIN(a.list->count, b.list->count); i++)
        if (!value_equal(a.list->items[i], b.list->items[i]))
            return eval_order(eval, false, a.list->items[i], b.list->items[i], span);
    return value_bool(a.list->count < b.list->count + or_equal);
}

static bool is_tensor(Value value) {
    return value.kind == VALUE_NODE && value.node->kind != NODE_LITERAL;
}

static Value compare_tensors(Eval *eval, Operator op, Argument left, Argument right, Span span) {
    static const char *const names[] = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"};
    const char *name = names[op - OPERATOR_EQUAL];
    if (op >= OPERATOR_LESS) return call_operator(eval, name, (Argument[]){left, right}, 2, span);
    eval_error(eval, span, "`%s` does not compare the elements of tensors", operator_spelling(op));
    add_help(eval->ctx, "use `R.%s`", name);
    return ERROR_VALUE;
}

Value eval_compare(Eval *eval, Operator op, Argument left, Argument right, Span span) {
    Value a = left.value, b = right.value;
    if (failed(a) || failed(b) || !spend_on_value(eval, a, span) || !spend_on_value(eval, b, span)) return ERROR_VALUE;
    bool is_equality = op == OPERATOR_EQUAL || op == OPERATOR_NOT_EQUAL;
    if (is_equality && !scalars_as_dims(eval, &a, &b, span)) return ERROR_VALUE;
    // In a rule, `a == b` asks whether two wildcards met the same value.
    bool is_identity = is_equality && (a.kind == VALUE_NONE || b.kind == VALUE_NONE ||
                                       (eval->in_rule && a.kind == b.kind) || eval->is_tracing);
    if (op <= OPERATOR_GREATER_EQUAL && (is_tensor(a) || is_tensor(b)) && !is_identity)
        return compare_tensors(eval, op, left, right, span);
    if (value_holds(a, VALUE_UNKNOWN) || value_holds(b, VALUE_UNKNOWN)) return UNKNOWN_VALUE;
    if (eval->is_tracing && a.kind == VALUE_NODE && b.kind == VALUE_NODE) return UNKNOWN_VALUE;
    if (a.kind == VALUE_NODE && a.node->kind == NODE_LITERAL) a = a.node->literal;
    if (b.kind == VALUE_NODE && b.node->kind == NODE_LITERAL) b = b.node->literal;
    switch (op) {
    case OPERATOR_EQUAL: return truth_value(eval, equality(eval->ctx, a, b));
    case OPERATOR_NOT_EQUAL:
        if (value_is_dim(a) && value_is_dim(b))
            return truth_value(eval, dim_compare_unequal(eval->ctx, value_to_dim(a), value_to_dim(b)));
        return truth_value(eval, negation(eval->ctx, equality(eval->ctx, a, b)));
    case OPERATOR_IS:
    case OPERATOR_IS_NOT:
        return value_bool((a.kind == b.kind && dim_is(equality(eval->ctx, a, b), 1)) == (op == OPERATOR_IS));
    case OPERATOR_IN:
    case OPERATOR_NOT_IN: return eval_membership(eval, op == OPERATOR_IN, a, b, span);
    case OPERATOR_LESS:
    case OPERATOR_LESS_EQUAL: return eval_order(eval, op == OPERATOR_LESS_EQUAL, a, b, span);
    default: return eval_order(eval, op == OPERATOR_GREATER_EQUAL, b, a, span);
    }
}

static Truth node_truth(Eval *eval, const Node *node, Span span) {
    const Tensor *tensor = node_constant(node);
    if (eval->is_tracing) return TRUTH_UNKNOWN;
    if (tensor && tensor_count(tensor) == 1) return tensor_real(tensor, 0) != 0;
    if (node->kind == NODE_LITERAL) return eval_truth(eval, node->literal, span);
    error_at(eval->ctx, span, "a tensor is neither true nor false at compile time");
    add_help(eval->ctx, "`is None` tests whether there is one; `R.where` and `R.assert_op` test its elements");
    return TRUTH_FAILED;
}

Truth eval_truth(Eval *eval, Value value, Span span) {
    switch (value.kind) {
    case VALUE_ERROR: return TRUTH_FAILED;
    case VALUE_UNKNOWN: return TRUTH_UNKNOWN;
    case VALUE_NONE: return TRUTH_FALSE;
    case VALUE_BOOL:
    case VALUE_INT: return value.integer != 0;
    case VALUE_FLOAT: return value.real != 0;
    case VALUE_STRING: return value.string[0] != '\0';
    case VALUE_TUPLE:
    case VALUE_LIST: return value.list->count > 0;
    case VALUE_DICT: return value.dict->count > 0;
    case VALUE_NODE: return node_truth(eval, value.node, span);
    case VALUE_DIM:
        if (dim_differs(*value.dim, dim_const(0))) return TRUTH_TRUE;
        if (eval->is_tracing) return TRUTH_UNKNOWN;
        eval_refuse(eval, span, "`%s` cannot be decided at compile time", dim_text(eval->ctx, *value.dim));
        return TRUTH_FAILED;
    default: return TRUTH_TRUE;
    }
}

Value join_truths(Eval *eval, bool decides, Value a, Value b, Span span) {
    Dim truths[2];
    for (int i = 0; i < 2; i++) {
        Value side = i ? b : a;
        if (side.kind == VALUE_DIM) {
            truths[i] = value_to_dim(truth_value(eval, *side.dim));
            continue;
        }
        Truth truth = eval_truth(eval, side, span);
        if (truth > TRUTH_TRUE) return truth == TRUTH_FAILED ? ERROR_VALUE : UNKNOWN_VALUE;
        truths[i] = dim_const(truth);
    }
    return truth_value(eval, (decides ? dim_max : dim_min)(eval->ctx, truths[0], truths[1]));
}
