#include "sema/ops/infer.h"

#include <inttypes.h>

#include "sema/ops/signature.h"

static Span param_span(const Infer *in, const char *param) {
    int index = param && in->arg_spans ? param_index(in->call->signature, param) : -1;
    return index >= 0 && in->arg_spans[index].start ? in->arg_spans[index] : in->span;
}

const Type *infer_error(Infer *in, const char *param, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vreport(in->ctx, SEVERITY_ERROR, param_span(in, param), format, arguments);
    va_end(arguments);
    return NULL;
}

static void label_operand(Infer *in, const char *param, const char *fact) {
    const Node *node = arg_node(in->call, param);
    if (node->name) add_label(in->ctx, node->span, "`%s` %s", node->name, fact);
    else add_label(in->ctx, in->arg_spans ? param_span(in, param) : node->span, "this %s", fact);
}

void infer_label(Infer *in, const char *param) {
    Context *ctx = in->ctx;
    const Type *type = arg_type(in->call, param);
    if (type && type->kind == TYPE_TENSOR && type->dims)
        label_operand(in, param, format(ctx->arena, "has shape %s", dims_text(ctx, type->dims, type->rank)));
    else if (type) label_operand(in, param, format(ctx->arena, "is %s", type_text(ctx, type)));
}

static void label_dtype(Infer *in, const char *param) {
    Arena *arena = in->ctx->arena;
    label_operand(in, param, format(arena, "holds %s", dtype_text(arena, arg_type(in->call, param)->dtype)));
}

const char *infer_name(const Infer *in) {
    return format(in->ctx->arena, "`R.%s`", in->call->op->name);
}

void infer_set(Infer *in, const char *param, Value value) {
    int index = param_index(in->call->signature, param);
    if (index >= 0) in->call->args[index] = value;
}

bool infer_rank(Infer *in, const char *param, int rank) {
    const Type *type = arg_type(in->call, param);
    if (!type || type->rank == UNKNOWN_RANK || type->rank == rank) return true;
    infer_error(in, param, "%s needs `%s` of rank %d, not %d", infer_name(in), param, rank, type->rank);
    infer_label(in, param);
    return false;
}

bool infer_float(Infer *in, const char *param) {
    const Type *type = arg_type(in->call, param);
    if (!type || type->dtype.storage == SCALAR_UNKNOWN || scalar_is_float(type->dtype.storage)) return true;
    if (type->dtype.quant && in->call->op->traits & OP_QUANTISED) return true;
    infer_error(in, param, "%s needs floats in `%s`, not %s", infer_name(in), param,
                dtype_text(in->ctx->arena, type->dtype));
    label_dtype(in, param);
    return false;
}

bool infer_same_dtype(Infer *in, const char *first, const char *second, DType *dtype) {
    DType a = arg_type(in->call, first)->dtype, b = arg_type(in->call, second)->dtype;
    bool is_known = a.storage != SCALAR_UNKNOWN && b.storage != SCALAR_UNKNOWN;
    *dtype = is_known ? a : PLAIN(SCALAR_UNKNOWN);
    if (!is_known || dtype_equal(a, b)) return true;
    Arena *arena = in->ctx->arena;
    infer_error(in, second, "%s needs equal element types, not %s and %s", infer_name(in), dtype_text(arena, a),
                dtype_text(arena, b));
    label_dtype(in, first);
    label_dtype(in, second);
    add_help(in->ctx, "operators never promote: convert one with `R.astype`");
    return false;
}

Fit dim_broadcast(Dim a, Dim b, Dim *result) {
    *result = dim_is(a, 1) ? b : a;
    if (dim_is(a, 1) || dim_is(b, 1) || dim_equal(a, b)) return FIT_ALWAYS;
    return dim_is_static(a) && dim_is_static(b) ? FIT_NEVER : FIT_MAYBE;
}

static Dim dim_from_end(const Type *type, int back) {
    return back <= type->rank ? type->dims[type->rank - back] : dim_const(1);
}

const Type *infer_broadcast(Infer *in, const char *first, const char *second, DType dtype) {
    Context *ctx = in->ctx;
    const Type *a = arg_type(in->call, first), *b = arg_type(in->call, second);
    if (a->rank == UNKNOWN_RANK || b->rank == UNKNOWN_RANK) return type_tensor(ctx, dtype, UNKNOWN_RANK, NULL);
    int rank = MAX(a->rank, b->rank);
    if (!a->dims || !b->dims) return type_tensor(ctx, dtype, rank, NULL);

    Dim dims[MAX_RANK];
    bool is_known = true, is_first = rank == a->rank && dtype_equal(a->dtype, dtype) && !a->is_constant;
    for (int back = 1; back <= rank; back++) {
        Dim x = dim_from_end(a, back), y = dim_from_end(b, back);
        Fit fit = dim_broadcast(x, y, &dims[rank - back]);
        if (fit == FIT_NEVER) {
            infer_error(in, second, "%s cannot broadcast %s with %s: %s is not %s", infer_name(in),
                        dims_text(ctx, a->dims, a->rank), dims_text(ctx, b->dims, b->rank), dim_text(ctx, x),
                        dim_text(ctx, y));
            infer_label(in, first);
            infer_label(in, second);
            return NULL;
        }
        is_known &= fit == FIT_ALWAYS;
        is_first &= dim_equal(dims[rank - back], x);
    }
    return is_known && is_first ? a : type_tensor(ctx, dtype, rank, is_known ? dims : NULL);
}

static bool resolve_axis(Infer *in, const char *param, int64_t given, int rank, int *axis) {
    int limit = rank == UNKNOWN_RANK ? MAX_RANK : rank;
    if (given < -limit || given >= limit) {
        infer_error(in, param, "%s has no axis %" PRId64 " in a tensor of rank %s%d", infer_name(in), given,
                    rank == UNKNOWN_RANK ? "at most " : "", limit);
        infer_label(in, in->call->signature->params[0].name);
        return false;
    }
    *axis = (int)(given < 0 && rank != UNKNOWN_RANK ? given + rank : given);
    return true;
}

bool infer_axis(Infer *in, const char *param, int rank, int *axis) {
    if (!resolve_axis(in, param, arg_int(in->call, param), rank, axis)) return false;
    infer_set(in, param, value_int(*axis));
    return true;
}

bool infer_axes(Infer *in, const char *param, int rank, int axes[MAX_RANK], int *count) {
    int64_t given[MAX_RANK + 1];
    *count = arg_ints(in->call, param, given, MAX_RANK + 1);
    if (*count > MAX_RANK) return infer_error(in, param, "%s is given more than %d axes", infer_name(in), MAX_RANK);
    for (int i = 0; i < *count; i++) {
        if (!resolve_axis(in, param, given[i], rank, &axes[i])) return false;
        given[i] = axes[i];
        for (int j = 0; j < i; j++)
            if (axes[j] == axes[i]) return infer_error(in, param, "%s is given axis %d twice", infer_name(in), axes[i]);
    }
    if (arg_given(in->call, param)) infer_set(in, param, value_ints(in->ctx->arena, given, *count));
    return true;
}

bool infer_ints(Infer *in, const char *param, int count, int64_t least, int64_t *items) {
    Value value = arg(in->call, param);
    List given = value_is_sequence(value) ? *value.list : (List){.items = &value, .count = 1};
    if (given.count != 1 && given.count != count)
        return infer_error(in, param, "%s needs %d value%s in `%s`, not %d", infer_name(in), count, plural(count),
                           param, given.count);
    for (int i = 0; i < count; i++) {
        items[i] = given.items[i % given.count].integer;
        // The upper limit keeps a type rule's products of these within 64 bits.
        if (items[i] < least || items[i] > INT32_MAX)
            return infer_error(in, param, "%s needs `%s` of at %s %" PRId64 ", not %" PRId64, infer_name(in), param,
                               items[i] < least ? "least" : "most", items[i] < least ? least : INT32_MAX, items[i]);
    }
    if (value.kind != VALUE_TUPLE || given.count != count)
        infer_set(in, param, value_ints(in->ctx->arena, items, count));
    return true;
}

int infer_choice(Infer *in, const char *param, const char *const *choices) {
    const char *given = arg_string(in->call, param);
    for (int i = 0; given && choices[i]; i++)
        if (str_equal(choices[i], given)) return i;
    Text list = {.arena = in->ctx->arena};
    for (int i = 0; choices[i]; i++)
        text_printf(&list, "%s\"%s\"", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    infer_error(in, param, "%s takes %s as `%s`, not %s", infer_name(in), text_string(&list), param,
                value_text(in->ctx, arg(in->call, param)));
    return -1;
}

const Type *infer_shape_arg(Infer *in, const char *param) {
    if (arg_type(in->call, param)) return arg_type(in->call, param);
    List list = arg_list(in->call, param);
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < list.count; axis++) dims[axis] = value_to_dim(list.items[axis]);
    return type_shape(in->ctx, list.count, dims);
}

static const Type *refuse_complex(Infer *in, const char *param) {
    infer_error(in, param, "%s does not compute with complex numbers", infer_name(in));
    add_note(in->ctx, "they can only pass from one `R.tflite.operator` to another");
    return NULL;
}

static bool check_operand(Infer *in, const OpParam *param, const Node *node, Name *device) {
    const Op *op = in->call->op;
    DType dtype = node->type->dtype;
    if (node->type->device && *device && node->type->device != *device)
        return infer_error(in, param->name, "%s has operands on two devices, \"%s\" and \"%s\"", infer_name(in),
                           *device, node->type->device);
    if (node->type->device) *device = node->type->device;
    if (dtype.storage == SCALAR_COMPLEX64) return refuse_complex(in, param->name);
    if (!dtype.quant || op->traits & OP_PER_CHANNEL || (op->traits & OP_QUANTISED && !dtype_per_channel(dtype)))
        return true;
    infer_error(in, param->name, "%s does not take %s", infer_name(in),
                op->traits & OP_QUANTISED ? "tensors that are quantised per channel" : "quantised tensors");
    if (arg_node(in->call, param->name)) label_dtype(in, param->name);
    add_help(in->ctx, "`R.astype(x, \"float32\")` gives the real values, and `R.bitcast` the stored ones");
    return false;
}

// What holds for the arguments of every operator that computes.
static bool check_arguments(Infer *in, Name *device) {
    const Signature *signature = in->call->signature;
    for (int i = 0; i < signature->count; i++) {
        const OpParam *param = &signature->params[i];
        Value *value = &in->call->args[i];
        List items = value_is_sequence(*value) ? *value->list : (List){.items = value, .count = 1};
        if (param->kind == PARAM_SHAPE && items.count > MAX_RANK)
            return infer_error(in, param->name, "a shape has at most %d axes, not %d", MAX_RANK, items.count);
        vec_each(item, &items)
            if (item->kind == VALUE_NODE && !check_operand(in, param, item->node, device)) return false;
    }
    return true;
}

static const Type *finish_result(Infer *in, const Type *type, Name device) {
    for (int axis = 0; type->kind == TYPE_TENSOR && type->dims && axis < type->rank; axis++)
        if (dim_is_static(type->dims[axis]) && type->dims[axis].value < 0)
            return infer_error(in, NULL, "%s would give the shape %s, which has a negative length", infer_name(in),
                               dims_text(in->ctx, type->dims, type->rank));
    // Checking a rule runs type rules on its parameters' types, whose limits say nothing of a result.
    if (type->is_constant || type->choices) {
        Type plain = *type;
        plain.is_constant = false;
        plain.choices = NULL;
        type = COPY_ARRAY(in->ctx->arena, Type, &plain, 1);
    }
    if (!device || type->device) return type;
    if (type->kind == TYPE_TENSOR) return type_with_device(in->ctx, type, device);
    if (type->kind != TYPE_TUPLE) return type;
    const Type **fields = NEW_ARRAY(in->ctx->arena, const Type *, type->count);
    for (int i = 0; i < type->count; i++) {
        fields[i] = finish_result(in, type->fields[i], device);
        if (!fields[i]) return NULL;
    }
    return type_tuple(in->ctx, fields, type->count);
}

const Type *call_infer(Context *ctx, Call *call, Span span, const Span *arg_spans) {
    Infer in = {.ctx = ctx, .call = call, .span = span, .arg_spans = arg_spans};
    Name device = NULL;
    bool computes = call->op->run || call->op->expand;
    if (computes && !check_arguments(&in, &device)) return NULL;
    const Type *type = call->op->infer(&in);
    if (type && computes && type->dtype.storage == SCALAR_COMPLEX64) return refuse_complex(&in, NULL);
    return type ? finish_result(&in, type, device) : NULL;
}
