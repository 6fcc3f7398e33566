// `owner.name`: what compile-time code can ask of tensors, types, classes and the rest.
#include <float.h>

#include "sema/eval/frame.h"

typedef struct Query {
    Eval *eval;
    Name name;
    Span span;
    Names *tried; // If set, this gathers the names that were tried.
} Query;

#define NOT_FOUND ((Value){.kind = VALUE_ELLIPSIS})

static bool asks(Query *query, const char *name) {
    if (str_equal(query->name, name)) return true;
    if (query->tried) vec_push(query->eval->arena, query->tried, intern(query->eval->ctx, name));
    return false;
}

static Value items_from(Eval *eval, const Tensor *tensor, int axis, int64_t *next) {
    Scalar storage = tensor->dtype.storage;
    if (axis == tensor->shape.rank) {
        int64_t index = (*next)++;
        if (scalar_is_float(storage)) return value_float(tensor_get(tensor, index));
        return storage == SCALAR_BOOL ? value_bool(tensor_get_int(tensor, index))
                                      : value_int(tensor_get_int(tensor, index));
    }
    Value list = value_new_list(eval->arena);
    for (int64_t i = 0; i < tensor->shape.dims[axis]; i++)
        vec_push(eval->arena, list.list, items_from(eval, tensor, axis + 1, next));
    return list;
}

Value constant_items(Eval *eval, const Tensor *tensor, Span span) {
    int64_t lists = 1;
    for (int axis = 0; axis < tensor->shape.rank; axis++) lists *= MAX(tensor->shape.dims[axis], 1);
    return spend_steps(eval, lists, span) ? items_from(eval, tensor, 0, &(int64_t){0}) : ERROR_VALUE;
}

static Value scales_of(Query *query, DType dtype) {
    if (dtype.quant && !dtype.quant->scales) return NONE_VALUE;
    if (!dtype_per_channel(dtype)) return value_float(dtype_scale(dtype, 0));
    Tensor *scales =
        tensor_new(query->eval->ctx->arena, PLAIN(SCALAR_FLOAT64), &(Shape){.rank = 1, .dims = {dtype.quant->count}});
    for (int i = 0; i < dtype.quant->count; i++) tensor_set(scales, i, dtype.quant->scales[i]);
    return eval_constant(query->eval, scales, query->span);
}

// The zero points are one number wherever all channels agree, and otherwise a constant.
static Value zero_points_of(Query *query, DType dtype) {
    const Quant *quant = dtype.quant;
    if (quant && !quant->zero_points) return NONE_VALUE;
    for (int i = 1; quant && i < quant->count; i++) {
        if (quant->zero_points[i] == quant->zero_points[0]) continue;
        Tensor all = {.dtype = PLAIN(SCALAR_INT32),
                      .shape = {.rank = 1, .dims = {quant->count}},
                      .data = (void *)quant->zero_points};
        return eval_constant(query->eval, COPY_ARRAY(query->eval->ctx->arena, Tensor, &all, 1), query->span);
    }
    return value_int(dtype_zero_point(dtype, 0));
}

static double largest_float(Scalar scalar) {
    static const double largest[SCALAR_COUNT] = {
        [SCALAR_FLOAT16] = 65504,          [SCALAR_BFLOAT16] = 0x1.FEp127, [SCALAR_FLOAT32] = FLT_MAX,
        [SCALAR_FLOAT64] = DBL_MAX,        [SCALAR_FLOAT8_E4M3FN] = 448,   [SCALAR_FLOAT8_E5M2] = 57344,
        [SCALAR_FLOAT8_E8M0FNU] = 0x1p127, [SCALAR_FLOAT4_E2M1FN] = 6,
    };
    return largest[scalar];
}

static Value dtype_attribute(Query *query, DType dtype) {
    Scalar storage = dtype.storage;
    bool is_float = scalar_is_float(storage);
    if (asks(query, "storage")) return value_string(query->eval->ctx, scalar_name(storage));
    if (asks(query, "scale")) return scales_of(query, dtype);
    if (asks(query, "zero_point")) return zero_points_of(query, dtype);
    if (asks(query, "axis")) return dtype_per_channel(dtype) ? value_int(dtype.quant->axis) : NONE_VALUE;
    if (asks(query, "is_quantised")) return value_bool(dtype.quant);
    if (asks(query, "is_float")) return value_bool(is_float);
    if (asks(query, "is_int")) return value_bool(scalar_is_int(storage) && !dtype.quant);
    if (!asks(query, "bits") && !asks(query, "min") && !asks(query, "max")) return NOT_FOUND;
    if (storage == SCALAR_UNKNOWN) return eval_refuse(query->eval, query->span, "the element type is not known");
    if (asks(query, "min")) return is_float ? value_float(-largest_float(storage)) : value_int(scalar_min(storage));
    if (asks(query, "max")) return is_float ? value_float(largest_float(storage)) : value_int(scalar_max(storage));
    return value_int(scalar_bits(storage));
}

static Value type_attribute(Query *query, const Type *type) {
    Eval *eval = query->eval;
    if (type->kind == TYPE_TUPLE && asks(query, "fields")) {
        Value fields = value_tuple(eval->arena, NULL, type->count);
        for (int i = 0; i < type->count; i++) fields.list->items[i] = value_of_type(type->fields[i]);
        return fields;
    }
    if ((type->kind == TYPE_TENSOR || type->kind == TYPE_PRIM) && asks(query, "dtype"))
        return value_dtype(eval->arena, type->dtype);
    if (type->kind != TYPE_TENSOR && type->kind != TYPE_SHAPE) return NOT_FOUND;
    if (asks(query, "ndim"))
        return type->rank == UNKNOWN_RANK ? eval_refuse(eval, query->span, "the rank is not known")
                                          : value_int(type->rank);
    if (!asks(query, "shape") && !asks(query, "size") && !asks(query, "nbytes")) return NOT_FOUND;
    if (!type->dims) return eval_refuse(eval, query->span, "the shape is not known");
    if (asks(query, "shape")) return value_dims(eval->arena, type->dims, type->rank);
    Dim size = dim_product(eval->ctx, type->dims, type->rank);
    if (asks(query, "size")) return value_dim(eval->arena, size);
    if (type->dtype.storage == SCALAR_UNKNOWN) return eval_refuse(eval, query->span, "the element type is not known");
    return value_dim(eval->arena, dim_mul(eval->ctx, size, dim_const(scalar_bytes(type->dtype.storage))));
}

static Value node_attribute(Query *query, const Node *node) {
    if (asks(query, "ty") || asks(query, "struct_info")) return value_of_type(node->type);
    if (!asks(query, "value")) return type_attribute(query, node->type);
    const Tensor *tensor = node_constant(node);
    if (node_resolve(node)->kind == NODE_LITERAL) return node_resolve(node)->literal;
    if (!tensor || tensor_count(tensor) != 1)
        return eval_refuse(query->eval, query->span, "only a constant of one element has a `value`");
    return constant_items(query->eval, &(Tensor){.dtype = tensor->dtype, .data = tensor->data}, query->span);
}

static const char *method_prefix(Value owner) {
    static const char *const prefixes[VALUE_ERROR] = {
        [VALUE_INT] = "int.",   [VALUE_FLOAT] = "float.", [VALUE_STRING] = "str.",  [VALUE_TUPLE] = "list.",
        [VALUE_LIST] = "list.", [VALUE_DICT] = "dict.",   [VALUE_NODE] = "tensor.",
    };
    return value_as(owner, OBJECT_WEIGHTS) ? "weights." : prefixes[owner.kind];
}

static Value find_method(Query *query, Value owner) {
    Eval *eval = query->eval;
    const char *prefix = method_prefix(owner);
    if (!prefix) return NOT_FOUND;
    const Builtin *method = builtin_find(eval->ctx, format(eval->arena, "%s%s", prefix, query->name));
    if (method) return bind_builtin(eval->arena, method, owner);
    if (query->tried)
        vec_each(other, builtin_all(eval->ctx))
            if (str_starts_with((*other)->name, prefix)) asks(query, (*other)->name + strlen(prefix));
    return NOT_FOUND;
}

static Value find_transpose(Query *query, Value tensor) {
    Eval *eval = query->eval;
    if (asks(query, "mT")) return tensor_swap_axes(eval, tensor, value_int(-2), value_int(-1), query->span);
    if (!asks(query, "T")) return NOT_FOUND;
    return call_operator(eval, "permute_dims", &(Argument){.value = tensor, .span = query->span}, 1, query->span);
}

static Value find_attribute(Query *query, Value owner) {
    Value found = owner.kind == VALUE_NODE ? find_transpose(query, owner) : NOT_FOUND;
    if (found.kind != VALUE_ELLIPSIS) return found;
    bool is_placeholder = owner.kind == VALUE_NODE && query->eval->is_tracing;
    if (owner.kind == VALUE_NODE && !is_placeholder) found = node_attribute(query, owner.node);
    if (owner.kind == VALUE_TYPE) found = type_attribute(query, owner.type);
    if (owner.kind == VALUE_DTYPE) found = dtype_attribute(query, *owner.dtype);
    if (owner.kind == VALUE_STRING && scalar_named(owner.string))
        found = dtype_attribute(query, PLAIN(scalar_named(owner.string)));
    if (owner.kind == VALUE_OP && asks(query, "name")) found = value_string(query->eval->ctx, owner.op->name);
    if (found.kind == VALUE_ELLIPSIS) found = find_method(query, owner);
    return found.kind == VALUE_ELLIPSIS && is_placeholder ? UNKNOWN_VALUE : found;
}

Names attribute_names(Eval *eval, Value owner) {
    Names names = {0};
    find_attribute(&(Query){.eval = eval, .name = "", .tried = &names}, owner);
    return names;
}

// Says how to write a method of NumPy's or PyTorch's that a tensor lacks. Returns false if it knows no such method.
static bool suggest_for_method(Context *ctx, Name name, Span name_span, Span span) {
    static const char *const spellings[][2] = {
        {"float", ".astype(\"float32\")"},
        {"half", ".astype(\"float16\")"},
        {"long", ".astype(\"int64\")"},
        {"int", ".astype(\"int32\")"},
        {"to", ".astype(...)"},
        {"dim", ".ndim"},
        {"numel", ".size"},
        {"item", ".value"},
        {"t", ".T"},
        {"ravel", ".flatten()"},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (!str_equal(spellings[i][0], name)) continue;
        add_help(ctx, "write `%s`", spellings[i][1]);
        return true;
    }
    const Op *op = operator_known_as(ctx, name);
    if (!op) return false;
    const Source *source = span_source(ctx, span);
    const char *after = source->text + (span.end - source->base);
    const char *tensor = span_text(ctx, (Span){.start = span.start, .end = name_span.start - 1});
    // Only a call with no arguments is sure to mean the same as the operator.
    if (op->traits & OP_POINTWISE && str_starts_with(after, "()"))
        add_suggestion(ctx, (Span){.start = span.start, .end = span.end + 2},
                       format(ctx->arena, "R.%s(%s)", op->name, tensor));
    else add_help(ctx, "write `R.%s(%s, ...)`", op->name, tensor);
    return true;
}

static Value scope_member(Eval *eval, const Scope *scope, const char *owner_name, Name name, Span span) {
    const Binding *member = scope_find_own(scope, name);
    if (member) {
        record_reference(eval, span, member->span, member->value);
        return member->value;
    }
    eval_error(eval, span, "`%s` has no member `%s`", owner_name, name);
    NearName near = {.word = name};
    vec_each(binding, &scope->bindings) near_name_consider(&near, binding->name);
    add_suggestion(eval->ctx, span, near.best);
    return ERROR_VALUE;
}

Value eval_attribute(Eval *eval, Value owner, Name name, Span name_span, Span span) {
    if (is_void(owner)) return passed_on(owner);
    const Class *class = value_as(owner, OBJECT_CLASS);
    const Unit *unit = value_as(owner, OBJECT_UNIT);
    Namespace *space = value_as(owner, OBJECT_NAMESPACE);
    if (class) return scope_member(eval, class->members, class->name, name, name_span);
    if (unit) return scope_member(eval, unit->globals, unit->source->path, name, name_span);

    Query query = {.eval = eval, .name = name, .span = span};
    Value found = space ? namespace_find(eval, space, name, span) : find_attribute(&query, owner);
    if (space && found.kind == VALUE_NONE) return report_missing_member(eval, space, name, name_span, span);
    if (found.kind != VALUE_ELLIPSIS) {
        record_reference(eval, name_span, NO_SPAN, found);
        return found;
    }
    eval_error(eval, name_span, "%s has no attribute `%s`", describe(owner), name);
    if (owner.kind == VALUE_NODE && suggest_for_method(eval->ctx, name, name_span, span)) return ERROR_VALUE;
    NearName near = {.word = name};
    Names known = attribute_names(eval, owner);
    vec_each(other, &known) near_name_consider(&near, *other);
    add_suggestion(eval->ctx, name_span, near.best);
    return ERROR_VALUE;
}
