// What each kind of parameter accepts, and the form in which it holds it.
#include "sema/ops/signature.h"

static bool has_type(Value value, TypeKind kind) {
    return value.kind == VALUE_NODE && value.node->type->kind == kind;
}

// `R.prim_value(3)`, `R.shape([2, 3])`, `R.tuple(...)` and the like serve where the plain value is wanted.
static Value without_literal(Value value, ParamKind kind) {
    const Node *node = value.kind == VALUE_NODE ? node_resolve(value.node) : NULL;
    if (!node || node->kind == NODE_LITERAL) return node ? node->literal : value;
    if (node_is(node, "tuple") && (kind == PARAM_INTS || kind == PARAM_DIMS || kind == PARAM_SHAPE))
        return node->call.args[0];
    // So does `k = 3` in an `@R.function`, though that binds a tensor.
    const Tensor *tensor = kind >= PARAM_DIM && kind <= PARAM_FLOAT ? node_constant(node) : NULL;
    if (!tensor || tensor->shape.rank > 0 || tensor->dtype.quant) return value;
    return scalar_is_float(tensor->dtype.storage) ? value_float(tensor_get(tensor, 0))
                                                  : value_int(tensor_get_int(tensor, 0));
}

static bool is_data(Value value) {
    static const ValueKind others[] = {VALUE_OBJECT, VALUE_OP, VALUE_ERROR};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (value_holds(value, others[i])) return false;
    return true;
}

static bool is_operand(Value value) {
    for (int i = 0; value_is_sequence(value) && i < value.list->count; i++)
        if (!is_operand(value.list->items[i])) return false;
    return is_data(value) && value.kind != VALUE_DICT && value.kind != VALUE_TYPE && value.kind != VALUE_INDEX_MAP;
}

// Each item as a parameter of `kind` would hold it. The items are copied only if one changes.
static bool coerce_items(Context *ctx, Arena *arena, ParamKind kind, Value *value) {
    const List *given = value->list;
    value->kind = VALUE_TUPLE;
    for (int i = 0; i < given->count; i++) {
        Value item = given->items[i];
        if (!param_coerce(ctx, arena, kind, &item)) return false;
        if (item.kind == given->items[i].kind) continue;
        if (value->list == given) *value = value_tuple(arena, given->items, given->count);
        value->list->items[i] = item;
    }
    return true;
}

static bool coerce_dtype(Arena *arena, Value *value) {
    if (value->kind == VALUE_TYPE && value->type->kind == TYPE_PRIM) *value = value_dtype(arena, value->type->dtype);
    if (value->kind == VALUE_STRING) {
        Scalar scalar = scalar_named(value->string);
        // TVM reads "int", "uint" and "float" as 32 bits wide.
        if (scalar == SCALAR_UNKNOWN) scalar = scalar_named(format(arena, "%s32", value->string));
        if (scalar == SCALAR_UNKNOWN && value->string[0] && !str_equal(value->string, "void")) return false;
        *value = value_dtype(arena, PLAIN(scalar));
    }
    if (value->kind == VALUE_DTYPE && value->dtype->storage == SCALAR_UNKNOWN && !value->dtype->quant)
        *value = NONE_VALUE;
    return value->kind == VALUE_DTYPE || value->kind == VALUE_NONE;
}

static bool coerce_type(Context *ctx, Arena *arena, Value *value) {
    if (!value_is_sequence(*value)) return value->kind == VALUE_TYPE;
    const List *list = value->list;
    if (list->count == 0) {
        *value = NONE_VALUE;
        return true;
    }
    const Type **fields = NEW_ARRAY(arena, const Type *, list->count);
    for (int i = 0; i < list->count; i++) {
        Value field = list->items[i];
        if (!coerce_type(ctx, arena, &field) || field.kind != VALUE_TYPE) return false;
        fields[i] = field.type;
    }
    *value = value_of_type(list->count == 1 ? fields[0] : type_tuple(ctx, fields, list->count));
    return true;
}

static bool coerce_scalar(ParamKind kind, Value *value) {
    if (value->kind == VALUE_BOOL && kind != PARAM_NUMBER) *value = value_int(value->integer);
    switch (kind) {
    case PARAM_NUMBER: return value_is_number(*value) || value->kind == VALUE_DIM || value->kind == VALUE_NODE;
    case PARAM_DIM:
    case PARAM_DIMS: return value_is_dim(*value);
    case PARAM_FLOAT:
        if (value->kind == VALUE_INT) *value = value_float((double)value->integer);
        return value->kind == VALUE_FLOAT;
    case PARAM_BOOL:
        if (value->kind == VALUE_INT || value->kind == VALUE_NONE)
            *value = value_bool(value->kind == VALUE_INT && value->integer);
        return value->kind == VALUE_BOOL;
    case PARAM_STRING: return value->kind == VALUE_STRING;
    default: return value->kind == VALUE_INT;
    }
}

bool param_coerce(Context *ctx, Arena *arena, ParamKind kind, Value *value) {
    if (value->kind == VALUE_UNKNOWN || value->kind == VALUE_ELLIPSIS || kind == PARAM_ANY) return true;
    if (kind >= PARAM_SHAPE) *value = without_literal(*value, kind);
    if (kind == PARAM_DIM || kind == PARAM_DIMS) *value = scalar_as_number(ctx, *value);
    bool is_sequence = value_is_sequence(*value);
    switch (kind) {
    case PARAM_TENSOR:
        return has_type(*value, TYPE_TENSOR) || has_type(*value, TYPE_PRIM) || value_is_number(*value) ||
               value->kind == VALUE_DIM;
    case PARAM_TENSORS:
        if (is_sequence) return coerce_items(ctx, arena, PARAM_TENSOR, value);
        for (int i = 0; has_type(*value, TYPE_TUPLE) && i < value->node->type->count; i++)
            if (value->node->type->fields[i]->kind != TYPE_TENSOR) return false;
        return has_type(*value, TYPE_TUPLE);
    case PARAM_OPERAND: return is_operand(*value);
    case PARAM_OPERANDS:
        if (is_sequence) value->kind = VALUE_TUPLE;
        else if (!has_type(*value, TYPE_TUPLE)) *value = value_tuple(arena, value, 1);
        return is_operand(*value);
    case PARAM_SHAPE:
        if (value_is_dim(*value)) *value = value_tuple(arena, value, 1);
        if (!value_is_sequence(*value)) return has_type(*value, TYPE_SHAPE);
        return coerce_items(ctx, arena, PARAM_DIM, value);
    case PARAM_DIMS: return is_sequence ? coerce_items(ctx, arena, PARAM_DIM, value) : coerce_scalar(kind, value);
    case PARAM_INTS: return is_sequence ? coerce_items(ctx, arena, PARAM_INT, value) : coerce_scalar(kind, value);
    case PARAM_DTYPE: return coerce_dtype(arena, value);
    case PARAM_TYPE: return coerce_type(ctx, arena, value);
    case PARAM_INDEX_MAP: return value->kind == VALUE_INDEX_MAP;
    case PARAM_VALUE: return is_sequence ? coerce_items(ctx, arena, kind, value) : is_data(*value);
    case PARAM_KEYWORDS: return is_data(*value);
    default: return coerce_scalar(kind, value);
    }
}
