// Calls of operators: from the values of compile-time code to a checked node.
#include <math.h>

#include "sema/eval/frame.h"
#include "sema/ops/signature.h"

Value lower_closure(Eval *eval, Value value, Span span) {
    Closure *closure = value_as(value, OBJECT_CLOSURE);
    if (!closure) return value;
    if (closure->lambda_body) return call_named(eval, "T.index_map", value, span);
    if (closure->decorator.kind != DECORATOR_FUNCTION) return value;
    if (eval->graph) eval->graph->unit->has_calls = true;
    int outer_depth = eval->loader->depth;
    eval->loader->depth = eval->depth;
    Function *function = closure_function(eval->loader, closure);
    eval->loader->depth = outer_depth;
    return function ? (Value){.kind = VALUE_FUNCTION, .function = function} : ERROR_VALUE;
}

static Value lower_closures(Eval *eval, Value value, Span span) {
    if (!value_is_sequence(value) || !value_holds(value, VALUE_OBJECT)) return lower_closure(eval, value, span);
    value = value_tuple(eval->arena, value.list->items, value.list->count);
    vec_each(item, value.list) {
        *item = lower_closures(eval, *item, span);
        if (failed(*item)) return ERROR_VALUE;
    }
    return value;
}

Node *to_operand(Eval *eval, Value value, Span span) {
    if (!spend_on_value(eval, value, span)) return NULL;
    value = lower_closures(eval, value, span);
    if (failed(value) || !check_dims_defined(eval, value, span)) return NULL;
    if (value.kind == VALUE_OBJECT) {
        error_at(eval->ctx, span, "%s is not a value of the graph", describe(value));
        return NULL;
    }
    Builder builder = eval_builder(eval, span);
    return build_operand(&builder, value);
}

// The element type that a number takes as argument `index`: that of the nearest tensor that is not a condition.
static DType dtype_beside(const Call *call, int index, Value number) {
    const Signature *signature = call->signature;
    if (str_equal(signature->params[index].name, "indices")) return PLAIN(SCALAR_INT64);
    for (int i = 0; i < signature->count; i++) {
        Value other = call->args[i];
        if (signature->params[i].kind == PARAM_TENSORS && value_is_sequence(other))
            vec_each(item, call->args[i].list) other = item->kind == VALUE_NODE ? *item : other;
        if (signature->params[i].kind <= PARAM_TENSORS && other.kind == VALUE_NODE &&
            !str_equal(signature->params[i].name, "condition"))
            return other.node->type->dtype;
    }
    return PLAIN(number.kind == VALUE_FLOAT ? SCALAR_FLOAT32 : number.kind == VALUE_BOOL ? SCALAR_BOOL : SCALAR_INT32);
}

static bool can_hold(Scalar scalar, Value number) {
    double real = value_to_double(number);
    if (scalar_is_float(scalar)) return !isfinite(real) || isfinite(scalar_round(scalar, real));
    if (value_is_integer(number)) return number.integer >= scalar_min(scalar) && number.integer <= scalar_max(scalar);
    return real == trunc(real) && real >= (double)scalar_min(scalar) && real < (double)scalar_max(scalar) + 1;
}

// Makes a tensor of rank 0 from a scalar that is known only when the graph runs.
static Value scalar_as_tensor(Eval *eval, Value scalar, DType dtype, Span span) {
    Argument full[] = {{.value = value_tuple(eval->arena, NULL, 0), .span = span},
                       {.value = scalar, .span = span},
                       {.value = value_dtype(eval->arena, dtype), .span = span}};
    return eval_operator(eval, op_find(eval->ctx, "full"), full, COUNT_OF(full), span);
}

static Value number_as_tensor(Eval *eval, Value number, DType dtype, Span span) {
    Context *ctx = eval->ctx;
    if (dtype.quant || dtype.storage == SCALAR_UNKNOWN) {
        eval_refuse(eval, span, "the number %s stands beside a tensor %s", value_text(ctx, number),
                    dtype.quant ? "that is quantised, and cannot take its type" : "of unknown element type");
        if (!eval->in_rule) add_help(ctx, "give it a type of its own with `R.const`");
        return ERROR_VALUE;
    }
    if (number.kind == VALUE_DIM) return scalar_as_tensor(eval, number, dtype, span);
    if (!can_hold(dtype.storage, number))
        return eval_refuse(eval, span, "%s cannot hold the number %s", scalar_name(dtype.storage),
                           value_text(ctx, number));
    Tensor *tensor = tensor_new(ctx->arena, dtype, &(Shape){0});
    if (value_is_integer(number)) tensor_set_int(tensor, 0, number.integer);
    else tensor_set(tensor, 0, number.real);
    return eval_constant(eval, tensor, span);
}

static bool convert_numbers(Eval *eval, Call *call, const Span *spans) {
    for (int i = 0; i < call->signature->count; i++) {
        Value *value = &call->args[i];
        if (call->signature->params[i].kind > PARAM_TENSORS) continue;
        if (value_is_sequence(*value)) *value = value_tuple(eval->arena, value->list->items, value->list->count);
        List items = value_is_sequence(*value) ? *value->list : (List){.items = value, .count = 1};
        vec_each(item, &items) {
            if (value_is_number(*item) || item->kind == VALUE_DIM)
                *item = number_as_tensor(eval, *item, dtype_beside(call, i, *item), spans[i]);
            else if (item->kind == VALUE_NODE && item->node->type->kind == TYPE_PRIM)
                *item = item->node->kind == NODE_LITERAL
                            ? number_as_tensor(eval, item->node->literal, item->node->type->dtype, spans[i])
                            : scalar_as_tensor(eval, *item, item->node->type->dtype, spans[i]);
            if (failed(*item)) return false;
        }
    }
    return true;
}

static bool check_dims(Eval *eval, const Call *call, const Span *spans) {
    if (eval->graph && str_equal(call->op->name, "match_cast"))
        type_collect_vars(eval->ctx->arena, arg(call, "ty").type, true, &eval->graph->dims);
    for (int i = 0; i < call->signature->count; i++)
        if (!check_dims_defined(eval, call->args[i], spans[i])) return false;
    return true;
}

// A rule hands on what it has captured: the one axis of a reduction as a tuple, or a length that is symbolic here.
static bool adapt_capture(Eval *eval, const Op *op, Argument *argument, int position) {
    Value *value = &argument->value;
    bool is_single = value_is_sequence(*value) && value->list->count == 1;
    bool is_symbolic = value_holds(*value, VALUE_DIM);
    if (!is_single && !is_symbolic) return true;
    const Signature *signature = op_signature(eval->ctx, op);
    int index = argument->keyword ? keyword_index(signature, argument->keyword) : position;
    if (index < 0 || index >= signature->count) return true;
    const OpParam *param = &signature->params[index];
    if (is_single && param->kind == PARAM_INT) *value = value->list->items[0];
    if (!is_symbolic || (param->kind != PARAM_INT && param->kind != PARAM_INTS && param->kind != PARAM_FLOAT))
        return true;
    return !failed(eval_refuse(eval, argument->span, "`%s` of `R.%s` must be fixed, and %s is symbolic", param->name,
                               op->name, value_text(eval->ctx, *value)));
}

Value eval_operator(Eval *eval, const Op *op, const Argument *arguments, int count, Span span) {
    if (!spend_steps(eval, 2, span)) return ERROR_VALUE;
    Argument *lowered = COPY_ARRAY(eval->arena, Argument, arguments, count);
    for (int i = 0; i < count; i++) {
        if (!spend_on_value(eval, lowered[i].value, span)) return ERROR_VALUE;
        lowered[i].value = lower_closures(eval, lowered[i].value, lowered[i].span);
        if (failed(lowered[i].value) || (eval->in_rule && !adapt_capture(eval, op, &lowered[i], i))) return ERROR_VALUE;
    }
    Value args[MAX_OP_PARAMS];
    Span spans[MAX_OP_PARAMS];
    Call call = {.args = args};
    if (!call_bind_in(eval->ctx, eval->arena, op, lowered, count, span, &call, spans) ||
        !convert_numbers(eval, &call, spans) || !check_dims(eval, &call, spans))
        return ERROR_VALUE;
    Builder builder = eval_builder(eval, span);
    Node *node = build_call(&builder, &call, span, spans);
    return node && check_placement(eval, node, span) ? value_node(node) : ERROR_VALUE;
}
