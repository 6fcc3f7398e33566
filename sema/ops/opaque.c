// Calls of functions that npus cannot see into, and the two operators that have effects.
#include "sema/ops/checks.h"
#include "sema/ops/elements.h"

// An external function is known by its name, however the call writes it.
static bool infer_callee(Infer *in) {
    const char *param = infer_param(in, 0);
    Value callee = arg(in->call, param);
    if (in->call->signature->params[0].kind != PARAM_VALUE || callee.kind == VALUE_STRING || callee.kind == VALUE_NODE)
        return true;
    if (callee.kind != VALUE_FUNCTION || !callee.function->symbol)
        return infer_fail(in, param, "needs the name of an external function, not %s", value_describe(callee));
    infer_set(in, param, value_name(callee.function->symbol));
    return true;
}

static bool infer_inplace_indices(Infer *in) {
    Value given = arg(LENIENT(in->call), "inplace_indices");
    if (given.kind == VALUE_NONE) return true;
    if (!value_is_sequence(given)) infer_set(in, "inplace_indices", value_tuple(in->ctx->arena, &given, 1));
    List indices = arg_list(in->call, "inplace_indices");
    int count = arg_list(in->call, "args").count, reused = 0;
    for (int i = 0; i < indices.count; i++) {
        int64_t index = indices.items[i].integer;
        if (index < -1 || index >= count)
            return infer_fail(in, "inplace_indices", "has no argument %lld to write in place", (long long)index);
        for (int j = 0; index >= 0 && j < i; j++)
            if (indices.items[j].integer == index)
                return infer_fail(in, "inplace_indices", "cannot write two results into argument %lld",
                                  (long long)index);
        reused += index >= 0;
    }
    return reused > 0 || infer_fail(in, "inplace_indices", "needs at least one result to be written in place");
}

// TVM prints the kind of object that holds a call's attributes. For the usual one that says nothing.
static void drop_attrs_type_key(Infer *in) {
    Value given = arg(LENIENT(in->call), "attrs");
    const Value *key = given.kind == VALUE_DICT ? dict_get_string(given.dict, "attrs_type_key") : NULL;
    if (!key || key->kind != VALUE_STRING || !str_ends_with(key->string, "DictAttrs")) return;
    Value kept = value_new_dict(in->ctx->arena);
    vec_each(entry, given.dict)
        if (&entry->value != key) dict_set(in->ctx->arena, kept.dict, entry->key, entry->value);
    infer_set(in, "attrs", kept);
}

// A result that is written over an argument must have a type that covers the argument's.
static bool infer_inplace_results(Infer *in, const Type *type) {
    List indices = arg_list(in->call, "inplace_indices");
    bool is_several = type->kind == TYPE_TUPLE && indices.count > 1;
    if (indices.count != (is_several ? type->count : 1))
        return infer_fail(in, "inplace_indices", "needs one of `inplace_indices` for each result");
    for (int i = 0; i < indices.count; i++) {
        if (indices.items[i].integer < 0) continue;
        const Type *result = is_several ? type->fields[i] : type,
                   *argument = arg_list(in->call, "args").items[indices.items[i].integer].node->type;
        if (type_fit(argument, result) != FIT_ALWAYS)
            return infer_fail(in, "inplace_indices", "cannot write a result of type %s over an argument of type %s",
                              type_text(in->ctx, result), type_text(in->ctx, argument));
    }
    return true;
}

static const Type *infer_packed(Infer *in) {
    if (!infer_callee(in) || !infer_inplace_indices(in)) return NULL;
    drop_attrs_type_key(in);
    // Either name will do, as TVM reads one and prints the other.
    if (param_index(in->call->signature, "out_ty") >= 0 && arg_given(in->call, "ty_args")) {
        infer_set(in, "out_ty", arg(in->call, "ty_args"));
        infer_set(in, "ty_args", NONE_VALUE);
    }
    Value stated = arg(in->call, arg_given(in->call, "out_ty") ? "out_ty" : "ty_args");
    const Type *type = stated.kind == VALUE_TYPE ? stated.type : type_any();
    return !arg_given(in->call, "inplace_indices") || infer_inplace_results(in, type) ? type : NULL;
}

// The caller makes room for the results, so it must know their shapes.
static const Type *infer_destination_passing(Infer *in) {
    const Type *type = infer_packed(in);
    if (!type) return NULL;
    int count = type->kind == TYPE_TUPLE ? type->count : 1;
    for (int i = 0; i < count; i++) {
        const Type *result = type->kind == TYPE_TUPLE ? type->fields[i] : type;
        if (result->kind != TYPE_TENSOR || !result->dims)
            return infer_fail(in, "out_ty", "needs each result to be a tensor with a shape, not %s",
                              type_text(in->ctx, result));
    }
    return type;
}

static const Type *infer_closure(Infer *in) {
    (void)in;
    return type_any();
}

// ---- Effects

enum { MAX_ELEMENTS_SHOWN = 1000 };

static void render_element(Text *out, const Tensor *tensor, int64_t index) {
    Scalar storage = tensor->dtype.storage;
    if (tensor->dtype.quant) float_print(out, tensor_real(tensor, index), SCALAR_FLOAT32);
    else if (scalar_is_float(storage)) text_printf(out, "%.8g", tensor_get(tensor, index));
    else if (storage == SCALAR_BOOL) text_append(out, tensor_get_int(tensor, index) ? "True" : "False");
    else if (storage == SCALAR_UINT64) text_printf(out, "%llu", (unsigned long long)tensor_get_int(tensor, index));
    else text_printf(out, "%lld", (long long)tensor_get_int(tensor, index));
}

// `next` counts the elements that have been shown.
static void render_axes(Text *out, const Tensor *tensor, int axis, int64_t *next) {
    if (axis == tensor->shape.rank) {
        render_element(out, tensor, (*next)++);
        return;
    }
    text_append(out, "[");
    for (int64_t i = 0; tensor_count(tensor) > 0 && i < tensor->shape.dims[axis]; i++) {
        if (i > 0) text_append(out, ", ");
        if (*next >= MAX_ELEMENTS_SHOWN) {
            text_append(out, "...");
            break;
        }
        render_axes(out, tensor, axis + 1, next);
    }
    text_append(out, "]");
}

static void render(Text *out, Value value) {
    if (value.kind == VALUE_TENSOR) {
        render_axes(out, value.tensor, 0, &(int64_t){0});
    } else if (value_is_sequence(value)) {
        text_append(out, "(");
        vec_each(item, value.list) {
            if (item != value.list->items) text_append(out, ", ");
            render(out, *item);
        }
        text_append(out, ")");
    } else if (value.kind == VALUE_STRING || value.kind == VALUE_CLOSURE) {
        text_append(out, value.kind == VALUE_STRING ? value.string : "a function");
    } else {
        value_print(out, value);
    }
}

// Each `{}` of the call's `format` takes the next value. Those that are left follow, with spaces between them.
static const char *formatted(const Run *run, List values) {
    Text text = {.arena = run->scratch};
    const char *rest = arg_string(run->call, "format");
    vec_each(value, &values) {
        const char *hole = strstr(rest, "{}");
        size_t length = hole ? (size_t)(hole - rest) : strlen(rest);
        text_append_bytes(&text, rest, length);
        if (!hole && text.length) text_append(&text, " ");
        rest += length + (hole ? 2 : 0);
        render(&text, *value);
    }
    text_append(&text, rest);
    return text_string(&text);
}

static const Type *infer_print(Infer *in) {
    return type_tuple(in->ctx, NULL, 0);
}

static bool run_print(Run *run) {
    note_at(run->ctx, run->span, "%s", formatted(run, arg_list(run->call, "values")));
    return true;
}

static const Type *infer_assert(Infer *in) {
    const Type *condition = arg_type(in->call, "condition");
    const Type *wanted =
        condition->kind == TYPE_PRIM ? type_prim(in->ctx, SCALAR_BOOL) : infer_ranked(in, PLAIN(SCALAR_BOOL), 0);
    if (type_fit(condition, wanted) == FIT_NEVER)
        return infer_fail(in, "condition", "needs one bool as its condition, not %s", type_text(in->ctx, condition));
    return type_tuple(in->ctx, NULL, 0);
}

static bool run_assert(Run *run) {
    Value condition = arg(run->call, "condition");
    if (condition.kind == VALUE_TENSOR ? tensor_get_int(condition.tensor, 0) : condition.integer) return true;
    const char *message = formatted(run, arg_list(run->call, "format_args"));
    return run_error(run, "failed%s%s", *message ? ": " : "", message);
}

enum { EFFECT = OP_ANY_DTYPE | OP_IMPURE };

const Op opaque_ops[] = {
    {"call_packed", "func: value, *args, ty_args: type = None, **attrs",
     "Calls an external function, which may have effects. Other keywords become attributes.", EFFECT, infer_packed},
    {"call_pure_packed", "func: value, *args, ty_args: type = None, **attrs",
     "Calls an external function that has no effects.", OP_ANY_DTYPE, infer_packed},
    {"call_inplace_packed", "func: value, *args, inplace_indices: ints, ty_args: type",
     "Calls an external function that writes its results over some of its arguments.", OP_ANY_DTYPE, infer_packed},
    {"call_dps_packed", "func: value, args: Operands, out_ty: type",
     "Calls an external function that fills the tensors which it is given.", OP_ANY_DTYPE, infer_destination_passing},
    {"call_builtin_with_ctx", "func: value, args: Operands, ty_args: type = None", "Calls a function of TVM's runtime.",
     EFFECT, infer_packed},
    {"call_py_func", "py_func_name: str, *args, out_ty: type = None, ty_args: type = None", "Calls a Python function.",
     OP_ANY_DTYPE, infer_packed},
    {"call_tir", "gvar: Operand, args: Operands, out_ty: type, *, tir_vars: shape = None",
     "Calls a loop-level function that fills the tensors which it is given.", OP_ANY_DTYPE, infer_destination_passing},
    {"call_tir_inplace",
     "gvar: Operand, args: Operands, inplace_indices: ints, out_ty: type, *, tir_vars: shape = None",
     "`R.call_tir`, with results written over some of the arguments.", OP_ANY_DTYPE, infer_destination_passing},
    {"call_tir_with_grad",
     "gvar: Operand, args: Operands, out_ty: type, te_grad_name: str, te_grad_kwargs: value = None, *, "
     "tir_vars: shape = None",
     "`R.call_tir`, with the name of a function for its gradient.", OP_ANY_DTYPE, infer_destination_passing},
    {"make_closure", "func: Operand, args: Operands", "Binds a function's last arguments.", OP_ANY_DTYPE,
     infer_closure},
    {"invoke_closure", "closure: Operand, args: Operands, ty_args: type = None",
     "Calls what `R.make_closure` made, which may have effects.", EFFECT, infer_packed},
    {"invoke_pure_closure", "closure: Operand, args: Operands, ty_args: type = None",
     "Calls what `R.make_closure` made, which has no effects.", OP_ANY_DTYPE, infer_packed},
    {"print", "*values, format: str = \"\"", "Shows values as a note when the graph runs. Each `{}` takes one.", EFFECT,
     infer_print, run_print},
    {"assert_op", "condition: Operand, format_args: Operands = None, format: str = \"\"",
     "Stops the run with a message unless a condition holds.", EFFECT, infer_assert, run_assert},
    {0},
};
