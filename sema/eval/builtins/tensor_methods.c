// The methods of tensors. They are what NumPy and PyTorch users type by habit, and each is short for an operator.
// A spelling that means one thing in NumPy and another in PyTorch is refused, since a guess could be silently wrong.
#include "sema/eval/frame.h"

// Calls an operator on the tensor and on one more argument.
static Value apply(BuiltinCall *call, const char *op_name, Value argument) {
    Argument arguments[] = {{.value = call->self, .span = call->span}, {.value = argument, .span = call->spans[0]}};
    return call_operator(call->eval, op_name, arguments, COUNT_OF(arguments), call->span);
}

// For a method that takes `*args, **options`. Its arguments go to the operator of its name, with PyTorch's keywords
// too.
static Value forward(BuiltinCall *call) {
    Arena *arena = call->eval->arena;
    VEC(Argument) arguments = {0};
    vec_push(arena, &arguments, (Argument){.value = call->self, .span = call->span});
    vec_each(item, call->args[0].list) vec_push(arena, &arguments, (Argument){.value = *item, .span = call->span});
    vec_each(option, call->args[1].dict) {
        const char *keyword = option->key.string;
        if (str_equal(keyword, "dim")) keyword = "axis";
        if (str_equal(keyword, "keepdim")) keyword = "keepdims";
        vec_push(arena, &arguments,
                 (Argument){.keyword = intern(call->ctx, keyword), .value = option->value, .span = call->span});
    }
    const char *op_name = call->builtin->name + strlen("tensor.");
    return call_operator(call->eval, op_name, arguments.items, arguments.count, call->span);
}

static Value extreme(BuiltinCall *call) {
    if (call->args[0].list->count == 0 && !dict_get_string(call->args[1].dict, "dim")) return forward(call);
    const char *name = call->builtin->name + strlen("tensor.");
    eval_error(call->eval, call->span, "`.%s` along an axis gives values in NumPy, but also indices in PyTorch", name);
    add_help(call->ctx, "write `.%s(axis=...)` for the values, and `R.arg%s` for the indices", name, name);
    return ERROR_VALUE;
}

// `x.reshape(2, 3)` and `x.reshape((2, 3))` are the same.
static Value spread_or_whole(Value arguments) {
    if (arguments.list->count != 1) return arguments;
    Value first = arguments.list->items[0];
    bool is_shape = first.kind == VALUE_NODE && first.node->type->kind != TYPE_PRIM;
    return value_is_sequence(first) || first.kind == VALUE_UNKNOWN || is_shape ? first : arguments;
}

static Value astype(BuiltinCall *call) {
    return apply(call, "astype", call->args[0]);
}

static Value reshape(BuiltinCall *call) {
    return apply(call, "reshape", spread_or_whole(call->args[0]));
}

static Value permute(BuiltinCall *call) {
    return apply(call, "permute_dims", call->args[0].list->count ? spread_or_whole(call->args[0]) : NONE_VALUE);
}

static Value unsqueeze(BuiltinCall *call) {
    return apply(call, "expand_dims", call->args[0]);
}

static Value itself(BuiltinCall *call) {
    return call->self;
}

// Makes an axis non-negative, or refuses one that the tensor lacks.
static bool read_axis(Eval *eval, Value given, const Type *type, Span span, int *axis) {
    if (given.kind != VALUE_INT)
        return !failed(eval_error(eval, span, "an axis must be an integer, not %s", describe(given)));
    if (type->kind != TYPE_TENSOR || type->rank == UNKNOWN_RANK)
        return !failed(eval_refuse(eval, span, "the rank is not known"));
    if (given.integer < -type->rank || given.integer >= type->rank)
        return !failed(
            eval_refuse(eval, span, "a tensor of rank %d has no axis %s", type->rank, value_text(eval->ctx, given)));
    *axis = (int)floor_mod(given.integer, type->rank);
    return true;
}

Value tensor_swap_axes(Eval *eval, Value tensor, Value first, Value second, Span span) {
    Value order = UNKNOWN_VALUE; // A pattern learns the rank only from its match.
    if (!eval->is_tracing) {
        const Type *type = tensor.node->type;
        int a = 0, b = 0;
        if (!read_axis(eval, first, type, span, &a) || !read_axis(eval, second, type, span, &b)) return ERROR_VALUE;
        order = value_tuple(eval->arena, NULL, type->rank);
        for (int axis = 0; axis < type->rank; axis++)
            order.list->items[axis] = value_int(axis == a ? b : axis == b ? a : axis);
    }
    Argument arguments[] = {{.value = tensor, .span = span}, {.value = order, .span = span}};
    return call_operator(eval, "permute_dims", arguments, COUNT_OF(arguments), span);
}

static Value swap_axes(BuiltinCall *call) {
    return tensor_swap_axes(call->eval, call->self, call->args[0], call->args[1], call->span);
}

// NumPy takes the whole new order, and PyTorch two axes to swap. Only on a matrix can two axes mean either.
static Value transpose(BuiltinCall *call) {
    const List *axes = call->args[0].list;
    if (axes->count != 2) return permute(call);
    int first = 0;
    const Type *type = call->self.node->type;
    if (!call->eval->is_tracing && type->rank == 2) {
        if (!read_axis(call->eval, axes->items[0], type, call->span, &first)) return ERROR_VALUE;
        if (first == 0)
            return eval_refuse(call->eval, call->span,
                               "this leaves a matrix as it is in NumPy, but transposes it in PyTorch: write `.T`");
    }
    return tensor_swap_axes(call->eval, call->self, axes->items[0], axes->items[1], call->span);
}

static Value flatten(BuiltinCall *call) {
    Eval *eval = call->eval;
    Value start = call->args[0], end = call->args[1];
    if (start.integer == 0 && end.integer == -1)
        return call_operator(eval, "flatten", &(Argument){.value = call->self, .span = call->span}, 1, call->span);
    if (eval->is_tracing) return apply(call, "reshape", UNKNOWN_VALUE);
    const Type *type = call->self.node->type;
    int first = 0, last = 0;
    if (!read_axis(eval, start, type, call->span, &first) || !read_axis(eval, end, type, call->span, &last))
        return ERROR_VALUE;
    if (first > last) return eval_refuse(eval, call->span, "`start_dim` comes after `end_dim`");
    if (!type->dims) return eval_refuse(eval, call->span, "the shape is not known");
    Dim lengths[MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < type->rank; axis++) {
        if (axis == first) lengths[rank++] = dim_product(call->ctx, type->dims + first, last - first + 1);
        else if (axis < first || axis > last) lengths[rank++] = type->dims[axis];
    }
    return apply(call, "reshape", value_dims(eval->arena, lengths, rank));
}

static Value to_list(BuiltinCall *call) {
    if (call->eval->is_tracing) return UNKNOWN_VALUE;
    const Tensor *tensor = node_constant(call->self.node);
    if (!tensor) return eval_refuse(call->eval, call->span, "only a constant's elements are known at compile time");
    return constant_items(call->eval, tensor, call->span);
}

#define FORWARDED "*args, **options"

const Builtin tensor_method_builtins[] = {
    {"tensor.astype", "dtype", "`R.astype(x, dtype)`.", astype, .only_holds = true},
    {"tensor.reshape", "*shape", "`R.reshape(x, shape)`.", reshape, .only_holds = true},
    {"tensor.view", "*shape", "`R.reshape(x, shape)`.", reshape, .only_holds = true},
    {"tensor.flatten", "start_dim: int = 0, end_dim: int = -1", "Merges these axes into one.", flatten},
    {"tensor.permute", "*axes", "`R.permute_dims(x, axes)`.", permute, .only_holds = true},
    {"tensor.transpose", "*axes", "Swaps two axes. With any other number of them, `R.permute_dims(x, axes)`.",
     transpose, .only_holds = true},
    {"tensor.swapaxes", "axis1, axis2", "Swaps two axes.", swap_axes, .only_holds = true},
    {"tensor.squeeze", FORWARDED, "`R.squeeze(x, ...)`.", forward, .only_holds = true},
    {"tensor.unsqueeze", "dim", "`R.expand_dims(x, dim)`.", unsqueeze, .only_holds = true},
    {"tensor.contiguous", "", "`x` itself, since a graph has no layout in memory.", itself},
    {"tensor.sum", FORWARDED, "`R.sum(x, ...)`.", forward, .only_holds = true},
    {"tensor.mean", FORWARDED, "`R.mean(x, ...)`.", forward, .only_holds = true},
    {"tensor.max", FORWARDED, "`R.max(x, ...)`, with any axis as `axis=`.", extreme, .only_holds = true},
    {"tensor.min", FORWARDED, "`R.min(x, ...)`, with any axis as `axis=`.", extreme, .only_holds = true},
    {"tensor.argmax", FORWARDED, "`R.argmax(x, ...)`.", forward, .only_holds = true},
    {"tensor.argmin", FORWARDED, "`R.argmin(x, ...)`.", forward, .only_holds = true},
    {"tensor.tolist", "", "A constant's stored values, as nested lists.", to_list},
    {0},
};
