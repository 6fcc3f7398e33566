// Compares the numbers and other fixed values of a pattern with those of the graph.
#include <math.h>

#include "sema/rewrite/match/goal.h"

// Whether the one element of a constant is the number, once that is rounded to the constant's type.
static bool element_is(const Tensor *tensor, Value number) {
    if (tensor->dtype.quant) return false;
    Scalar storage = tensor->dtype.storage;
    if (scalar_is_float(storage))
        return value_equal(value_float(scalar_round(storage, value_to_double(number))),
                           value_float(tensor_get(tensor, 0)));
    return value_equal(number, value_int(tensor_get_int(tensor, 0)));
}

// A node that only wraps a value gives way to that.
static Value unwrapped(Value value) {
    if (value.kind != VALUE_NODE) return value;
    Node *node = node_resolve(value.node);
    return node->kind == NODE_LITERAL ? node->literal : value_node(node);
}

bool values_agree(Value expected, Value found) {
    expected = unwrapped(expected);
    found = unwrapped(found);
    if (found.kind == VALUE_NODE) {
        if (expected.kind == VALUE_NODE && expected.node == found.node) return true;
        if (value_is_sequence(expected) && node_is(found.node, "tuple"))
            return values_agree(expected, found.node->call.args[0]);
        const Tensor *tensor = node_constant(found.node);
        if (tensor && value_is_number(expected)) return tensor->shape.rank == 0 && element_is(tensor, expected);
        const Tensor *wanted = expected.kind == VALUE_NODE ? node_constant(expected.node) : NULL;
        return tensor && wanted && tensor_equal(wanted, tensor);
    }
    if (expected.kind == VALUE_TYPE && found.kind == VALUE_TYPE)
        return type_fit(found.type, expected.type) == FIT_ALWAYS;
    if (!value_is_sequence(expected) || !value_is_sequence(found)) return value_equal(expected, found);
    if (expected.list->count != found.list->count) return false;
    for (int i = 0; i < found.list->count; i++)
        if (!values_agree(expected.list->items[i], found.list->items[i])) return false;
    return true;
}

// Whether a call would have the same type with a scalar in place of its operand of one element. That holds where it
// broadcasts against a tensor of at least its own rank, and not, say, where it is an index.
static bool acts_as_scalar(Context *ctx, const Node *holder, const Node *operand) {
    const Tensor *tensor = node_constant(operand);
    Node scalar = {.kind = NODE_CONSTANT, .type = type_tensor(ctx, tensor->dtype, 0, NULL)};
    scalar.constant.tensor = &(Tensor){.dtype = tensor->dtype, .data = tensor->data};
    Value args[MAX_OP_PARAMS];
    Call call = {.op = holder->call.op, .signature = holder->call.signature, .args = args};
    bool is_replaced = false;
    for (int i = 0; i < call.signature->count; i++) {
        args[i] = holder->call.args[i];
        if (call.signature->params[i].kind != PARAM_TENSOR || args[i].kind != VALUE_NODE ||
            node_resolve(args[i].node) != operand)
            continue;
        args[i] = value_node(&scalar);
        is_replaced = true;
    }
    int mark = diagnostics_mark(ctx);
    const Type *type = is_replaced ? call_infer(ctx, &call, NO_SPAN, NULL) : NULL;
    diagnostics_retract(ctx, mark);
    return type && type->rank != UNKNOWN_RANK && type_equal(type, holder->type);
}

static bool is_near(const Term *term, double found) {
    double wanted = value_to_double(term->value);
    return fabs(found - wanted) <= term->tolerance * fabs(wanted);
}

static bool number_matches(Matcher *matcher, const MatchGoal *goal) {
    const Term *term = goal->term;
    Value found = unwrapped(goal->found);
    if (found.kind != VALUE_NODE)
        return value_equal(term->value, found) || (found.kind == VALUE_FLOAT && is_near(term, found.real));
    const Tensor *tensor = node_constant(found.node);
    if (!tensor || tensor_count(tensor) != 1) return false;
    bool is_float = scalar_is_float(tensor->dtype.storage);
    if (!element_is(tensor, term->value) && !(is_float && term->tolerance && is_near(term, tensor_get(tensor, 0))))
        return false;
    return tensor->shape.rank == 0 || acts_as_scalar(matcher->ctx, goal->holder, found.node);
}

// Whether a float constant is so near the pattern's number that the model probably only prints it with fewer digits.
static bool is_rounding_of(const Term *term, Value found) {
    const Tensor *tensor = found.kind == VALUE_NODE ? node_constant(found.node) : NULL;
    if (!tensor || tensor_count(tensor) != 1 || !scalar_is_float(tensor->dtype.storage) ||
        !value_is_number(term->value))
        return false;
    double wanted = value_to_double(term->value), gap = fabs(tensor_get(tensor, 0) - wanted);
    return gap < 0.01 * fabs(wanted) && scalar_round(tensor->dtype.storage, wanted) != tensor_get(tensor, 0);
}

bool match_literal(Matcher *matcher, const MatchGoal *goal) {
    Context *ctx = matcher->ctx;
    const Term *term = goal->term;
    // An exact attribute waits for its normal form.
    bool is_judged = term->tolerance || (goal->found.kind == VALUE_NODE && !term->has_dims);
    if (!is_judged ||
        (value_is_number(term->value) ? number_matches(matcher, goal) : values_agree(term->value, goal->found)))
        return solve(matcher, goal->next);
    // Meeting a constant comes closer than meeting anything else.
    bool is_constant = goal->found.kind == VALUE_NODE && node_constant(goal->found.node);
    int progress = structure_progress(matcher) + is_constant;
    if (!matcher->miss || progress <= matcher->miss->progress) return false;
    const char *kind = term->tolerance ? "a number near " : value_is_number(term->value) ? "the number " : "";
    record_miss(matcher, progress, term->span, found_span(goal), "the pattern has %s%s where the model has %s", kind,
                found_text(ctx, term->value), found_text(ctx, goal->found));
    if (is_rounding_of(term, goal->found))
        matcher->miss->help = term->tolerance ? "give `R.near` a wider `tolerance`"
                                              : "`R.near(number)` matches a constant that has fewer digits";
    return false;
}
