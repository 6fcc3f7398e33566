// Types, element types and symbolic dimensions.
#include <inttypes.h>
#include <math.h>

#include "parser/parser.h"
#include "sema/eval/frame.h"
#include "sema/ops/signature.h"

const Type *to_type(Eval *eval, Value value, Span span) {
    if (value.kind == VALUE_TYPE) return value.type;
    if (value.kind == VALUE_NONE) return type_tuple(eval->ctx, NULL, 0);
    if (failed(value)) return NULL;
    error_at(eval->ctx, span, "a type is needed here, not %s", describe(value));
    if (value_as(value, OBJECT_WILDCARD)) add_note(eval->ctx, "only the parameters of a pattern can be wildcards");
    return NULL;
}

static Value dim_from_string(Eval *eval, const char *text, Span span) {
    Frame *frame = eval->frame;
    if (frame->kind == FRAME_GRAPH && !frame->in_signature) {
        eval_error(eval, span, "a dimension can be a string only in a signature");
        add_help(eval->ctx, "write `%s` without quotes; `n = T.int64()` declares a new name", text);
        return ERROR_VALUE;
    }
    const Expr *expr = parse_expression(eval->ctx, text, span);
    bool outer = frame->in_dim_string;
    frame->in_dim_string = true;
    Value dim = expr ? eval_expr(eval, expr) : ERROR_VALUE;
    frame->in_dim_string = outer;
    return dim;
}

// Reads argument 0 as lengths, and argument `ndim_index` as their number, into a shape type.
static const Type *read_shape(BuiltinCall *call, int ndim_index) {
    Eval *eval = call->eval;
    Value shape = call->args[0];
    int64_t ndim = call->args[ndim_index].integer;
    if (ndim < UNKNOWN_RANK || ndim > MAX_RANK || (ndim != UNKNOWN_RANK && shape.kind != VALUE_NONE)) {
        eval_error(eval, call->spans[ndim_index], "`ndim` is from -1 to %d, and is not given beside a shape", MAX_RANK);
        return NULL;
    }
    if (shape.kind == VALUE_NONE) return type_shape(call->ctx, (int)ndim, NULL);
    if (shape.kind == VALUE_NODE && shape.node->type->kind == TYPE_SHAPE) return shape.node->type;
    if (!value_is_sequence(shape) || shape.list->count > MAX_RANK) {
        builtin_expected(call, 0, format(eval->arena, "a sequence of at most %d lengths", MAX_RANK));
        if (value_is_dim(shape))
            add_help(call->ctx, "a tuple of one needs its comma: `(%s,)`", value_text(call->ctx, shape));
        return NULL;
    }
    Dim *dims = NEW_ARRAY(eval->arena, Dim, shape.list->count);
    for (int axis = 0; axis < shape.list->count; axis++) {
        Value item = shape.list->items[axis];
        if (item.kind == VALUE_STRING) item = dim_from_string(eval, item.string, call->spans[0]);
        if (failed(item)) return NULL;
        if (!param_coerce(call->ctx, eval->arena, PARAM_DIM, &item) || !value_is_dim(item) ||
            (item.kind == VALUE_INT && item.integer < 0)) {
            eval_error(eval, call->spans[0], "a length is a natural number or a symbolic dimension, not %s",
                       value_text(call->ctx, item));
            if (item.kind == VALUE_NONE || (item.kind == VALUE_INT && item.integer == -1))
                add_help(call->ctx, "give a length that varies a name, as in `(\"n\", 8)`");
            return NULL;
        }
        dims[axis] = value_to_dim(item);
    }
    // It lasts only until the type proper is made.
    return COPY_ARRAY(eval->arena, Type, (&(Type){.kind = TYPE_SHAPE, .rank = shape.list->count, .dims = dims}), 1);
}

bool check_channels(Eval *eval, const Type *type, Span span) {
    const Quant *quant = type->dtype.quant;
    if (!dtype_per_channel(type->dtype) || !quant->scales || type->rank == UNKNOWN_RANK) return true;
    if (quant->axis < type->rank && (!type->dims || dim_is(type->dims[quant->axis], quant->count))) return true;
    eval_error(eval, span, "there are %d scales for axis %d of %s", quant->count, quant->axis,
               type_text(eval->ctx, type_with_dtype(eval->ctx, type, PLAIN(type->dtype.storage))));
    return false;
}

// Takes the `...` out of the shape of a pattern's tensor, and notes where it stood.
static bool take_ellipsis(BuiltinCall *call, TypeChoices *choices) {
    Value shape = call->args[0];
    if (!value_is_sequence(shape) || !value_holds(shape, VALUE_ELLIPSIS)) return true;
    call->args[0] = value_new_list(call->eval->arena);
    vec_each(item, shape.list) {
        if (item->kind != VALUE_ELLIPSIS) {
            vec_push(call->eval->arena, call->args[0].list, *item);
            continue;
        }
        if (choices->has_ellipsis)
            return !failed(eval_error(call->eval, call->spans[0], "a shape can have only one `...`"));
        choices->has_ellipsis = true;
        choices->ellipsis_at = call->args[0].list->count;
    }
    return true;
}

// Checks an element type as the argument of any `dtype` parameter is checked.
static bool bind_dtype(BuiltinCall *call, Value given, Value *dtype) {
    Signature signature = {.params = &(OpParam){.name = "dtype", .kind = PARAM_DTYPE}, .count = 1};
    Callee callee = {.signature = &signature, .prefix = "", .name = call->builtin->name, .span = call->span};
    Argument argument = {.value = given, .span = call->spans[1]};
    return signature_bind(call->ctx, call->eval->arena, &callee, &argument, 1, dtype, &(Span){0});
}

// Reads argument 1 as one element type, or as a set of them for `choices`.
static bool read_dtypes(BuiltinCall *call, DType *dtype, TypeChoices *choices) {
    Value given = call->args[1];
    bool is_set = value_is_sequence(given);
    List items = is_set ? *given.list : (List){.items = &given, .count = 1};
    if (is_set && items.count == 0)
        return !failed(eval_error(call->eval, call->spans[1], "this set of types is empty"));
    DType *dtypes = is_set ? NEW_ARRAY(call->ctx->arena, DType, items.count) : dtype;
    for (int i = 0; i < items.count; i++) {
        Value item = NONE_VALUE;
        if (items.items[i].kind != VALUE_NONE && !bind_dtype(call, items.items[i], &item)) return false;
        if (item.kind == VALUE_DTYPE) dtypes[i] = *item.dtype;
    }
    if (is_set) *choices = (TypeChoices){.dtypes = dtypes, .dtype_count = items.count};
    return true;
}

static Value tensor_type(BuiltinCall *call) {
    Value *args = call->args;
    if ((args[0].kind == VALUE_STRING || args[0].kind == VALUE_DTYPE) && args[1].kind == VALUE_NONE) {
        args[1] = args[0];
        args[0] = NONE_VALUE;
    }
    DType dtype = PLAIN(SCALAR_UNKNOWN);
    TypeChoices choices = {0};
    const Type *shape =
        read_dtypes(call, &dtype, &choices) && take_ellipsis(call, &choices) ? read_shape(call, 3) : NULL;
    if (!shape) return ERROR_VALUE;
    Type *type = (Type *)type_tensor(call->ctx, dtype, shape->rank, shape->dims);
    if (choices.has_ellipsis) {
        choices.dims = type->dims;
        choices.dim_count = type->rank;
        type->dims = NULL;
        type->rank = UNKNOWN_RANK;
    }
    if (choices.has_ellipsis || choices.dtype_count)
        type->choices = COPY_ARRAY(call->ctx->arena, TypeChoices, &choices, 1);
    type->is_constant = call->builtin->variant;
    if (args[2].kind == VALUE_STRING) {
        type->device = module_device(call->eval, args[2].string, call->spans[2]);
        if (!type->device) return ERROR_VALUE;
    }
    return check_channels(call->eval, type, call->span) ? value_of_type(type) : ERROR_VALUE;
}

static Value shape_type(BuiltinCall *call) {
    const Type *shape = read_shape(call, 1);
    return value_of_type(shape ? type_shape(call->ctx, shape->rank, shape->dims) : NULL);
}

static const Type *tuple_of(BuiltinCall *call, Value given, Span span) {
    List items = value_is_sequence(given) ? *given.list : (List){.items = &given, .count = 1};
    const Type **fields = NEW_ARRAY(call->eval->arena, const Type *, items.count);
    for (int i = 0; i < items.count; i++) {
        fields[i] = to_type(call->eval, items.items[i], span);
        if (!fields[i]) return NULL;
    }
    const Type *tuple = type_tuple(call->ctx, fields, items.count);
    if (type_is_within_limits(tuple)) return tuple;
    eval_error(call->eval, span, "this type is too large or too deeply nested");
    return NULL;
}

static Value tuple_type(BuiltinCall *call) {
    const List *given = call->args[0].list;
    bool is_one_list = given->count == 1 && value_is_sequence(given->items[0]);
    return value_of_type(tuple_of(call, is_one_list ? given->items[0] : call->args[0], call->spans[0]));
}

static Value callable_type(BuiltinCall *call) {
    Value *args = call->args;
    const Type *params = args[0].kind == VALUE_NONE ? type_any() : tuple_of(call, args[0], call->spans[0]);
    const Type *result = args[1].kind == VALUE_NONE
                             ? type_any()
                             : tuple_of(call, value_tuple(call->eval->arena, &args[1], 1), call->spans[1]);
    if (!params || !result) return ERROR_VALUE;
    bool has_params = params->kind == TYPE_TUPLE, is_pure = args[2].kind == VALUE_NONE ? has_params : args[2].integer;
    return value_of_type(type_callable(call->ctx, params->fields, has_params ? params->count : -1,
                                       result->kind == TYPE_TUPLE ? result->fields[0] : result, is_pure));
}

static Value any_type(BuiltinCall *call) {
    (void)call;
    return value_of_type(type_any());
}

static Value prim_type(BuiltinCall *call) {
    Value value = call->args[1];
    if (value.kind == VALUE_STRING) value = dim_from_string(call->eval, value.string, call->spans[1]);
    if (failed(value)) return value;
    if (value.kind == VALUE_DIM && !dim_is_comparison(*value.dim))
        return value_of_type(type_length(call->ctx, *value.dim));
    if (call->args[0].kind == VALUE_NONE) {
        Builder builder = eval_builder(call->eval, call->span);
        const Node *scalar = value_is_number(value) || value.kind == VALUE_DIM || value.kind == VALUE_NODE
                                 ? build_operand(&builder, value)
                                 : NULL;
        return scalar && scalar->type->kind == TYPE_PRIM
                   ? value_of_type(scalar->type)
                   : builtin_error(call, "needs a `dtype`, or a scalar as its `value`");
    }
    if (call->args[0].dtype->quant) return builtin_expected(call, 0, "a plain element type");
    return value_of_type(type_prim(call->ctx, call->args[0].dtype->storage));
}

// `T.int64()` declares a dimension, and `T.float32(1.5)` is a scalar of that type.
static Value scalar_value(BuiltinCall *call) {
    static const Object declaration = {.kind = OBJECT_DECLARATION};
    Scalar scalar = call->self.type->dtype.storage;
    Value value = call->args[0];
    if (value.kind == VALUE_NONE)
        return scalar == SCALAR_INT64
                   ? value_object((void *)&declaration)
                   : eval_error(call->eval, call->span, "a symbolic dimension is declared with `T.int64()`");
    if (value.kind == VALUE_STRING && scalar_is_float(scalar))
        value = call_named(call->eval, "float", value, call->span);
    if (failed(value) || (scalar == SCALAR_INT64 && value_is_dim(value))) return value;
    if (!value_is_number(value) || (!scalar_is_float(scalar) && value.kind == VALUE_FLOAT))
        return builtin_expected(call, 0, scalar_is_float(scalar) ? "a number" : "an integer");
    if (scalar_is_float(scalar)) value = value_float(value_to_double(value));
    else if (value.integer < scalar_min(scalar) || value.integer > scalar_max(scalar))
        return eval_error(call->eval, call->span, "%s cannot hold %" PRId64, scalar_name(scalar), value.integer);
    else value.kind = scalar == SCALAR_BOOL ? VALUE_BOOL : VALUE_INT;
    Builder builder = eval_builder(call->eval, call->span);
    return scalar == SCALAR_FLOAT64 || scalar == SCALAR_BOOL
               ? value
               : value_node(build_literal(&builder, value, call->self.type));
}

Value call_type(Eval *eval, const Type *type, const Argument *arguments, int count, Span span) {
    static const char *const names[] = {"R.Any", "R.Tensor", "R.Tuple", "R.Shape", "T.int64", "R.Callable"};
    bool is_bare = type->rank == UNKNOWN_RANK && type->count <= 0 && (type->kind == TYPE_PRIM || !type->dtype.storage);
    if (!is_bare) return eval_error(eval, span, "the type %s cannot be called", type_text(eval->ctx, type));
    const Builtin *builtin = builtin_find(eval->ctx, type->is_constant ? "R.Constant" : names[type->kind]);
    return call_builtin(eval, builtin, value_of_type(type), arguments, count, span);
}

// One number, a list of them or a constant, as a list. Empty for None; NULL `items` if it is none of those.
static List numbers_of(BuiltinCall *call, int index) {
    Value value = call->args[index];
    const Tensor *tensor = value.kind == VALUE_NODE ? node_constant(value.node) : NULL;
    if (tensor) value = constant_items(call->eval, tensor, call->span);
    List list =
        value_is_sequence(value) ? *value.list : *value_tuple(call->eval->arena, &value, value.kind != VALUE_NONE).list;
    vec_each(item, &list)
        if (index == 1 ? !value_is_number(*item) : !value_is_integer(*item)) return (List){0};
    return list;
}

static Value quant_type(BuiltinCall *call) {
    Arena *arena = call->ctx->arena;
    Value *args = call->args;
    Scalar storage = args[0].kind == VALUE_DTYPE ? args[0].dtype->storage : SCALAR_UNKNOWN;
    if (storage && !scalar_is_int(storage)) return builtin_expected(call, 0, "an integer type");
    List scales = numbers_of(call, 1), zero_points = numbers_of(call, 2);
    if (!scales.items) return builtin_expected(call, 1, "a number, or one for each channel");
    if (!zero_points.items) return builtin_expected(call, 2, "an integer, or one for each channel");
    Quant quant = {.count = MAX(MAX(scales.count, zero_points.count), 1),
                   .axis = args[3].kind == VALUE_NONE ? PER_TENSOR : (int)args[3].integer};
    if (args[3].kind == VALUE_INT ? args[3].integer < 0 || args[3].integer >= MAX_RANK : quant.count > 1)
        return builtin_error(call, "needs an `axis` from 0 to %d for a list of scales", MAX_RANK - 1);
    if ((scales.count > 1 && scales.count != quant.count) ||
        (zero_points.count > 1 && zero_points.count != quant.count))
        return builtin_error(call, "has %d scales and %d zero points", scales.count, zero_points.count);

    float *kept_scales = NEW_ARRAY(arena, float, quant.count);
    int32_t *kept_zero_points = NEW_ARRAY(arena, int32_t, quant.count);
    for (int i = 0; i < quant.count; i++) {
        double scale = scales.count ? scalar_round(SCALAR_FLOAT32, value_to_double(scales.items[i % scales.count])) : 1;
        int64_t zero_point = zero_points.count ? zero_points.items[i % zero_points.count].integer : 0;
        if (!isfinite(scale) || scale < 0 || (scale == 0 && quant.axis == PER_TENSOR))
            return eval_refuse(call->eval, call->spans[1], "a scale must be positive and finite as a float32");
        if (zero_point != (int32_t)zero_point ||
            (storage && (zero_point < scalar_min(storage) || zero_point > scalar_max(storage))))
            return eval_refuse(call->eval, call->spans[2], "%s cannot hold the zero point %" PRId64,
                               scalar_name(storage), zero_point);
        kept_scales[i] = (float)scale;
        kept_zero_points[i] = (int32_t)zero_point;
    }
    // What is left out matches anything in a pattern. Elsewhere a scale alone means a zero point of 0.
    bool is_pattern = call->eval->frame->in_signature && !call->eval->graph;
    quant.scales = scales.count ? kept_scales : NULL;
    quant.zero_points = zero_points.count || (scales.count && !is_pattern) ? kept_zero_points : NULL;
    return value_dtype(call->eval->arena, (DType){.storage = storage, .quant = COPY_ARRAY(arena, Quant, &quant, 1)});
}

static Value typed_scalar(BuiltinCall *call) {
    const Type *type = type_prim(call->ctx, call->args[0].dtype->storage);
    return call_type(call->eval, type, &(Argument){.value = call->args[1], .span = call->spans[1]}, 1, call->span);
}

static Dim dim_ceildiv(Context *ctx, Dim a, Dim b) {
    return dim_floordiv(ctx, dim_add(ctx, a, dim_sub(ctx, b, dim_const(1))), b);
}

static Value dim_function(BuiltinCall *call) {
    static Dim (*const functions[])(Context *, Dim, Dim) = {dim_min, dim_max, dim_floordiv, dim_mod, dim_ceildiv};
    if (call->builtin->variant >= 2 && dim_is(value_to_dim(call->args[1]), 0))
        return eval_refuse(call->eval, call->span, "division by zero");
    return value_dim(call->eval->arena, functions[call->builtin->variant](call->ctx, value_to_dim(call->args[0]),
                                                                          value_to_dim(call->args[1])));
}

static Value dim_logic(BuiltinCall *call) {
    return join_truths(call->eval, call->builtin->variant, call->args[0], call->args[1], call->span);
}

static Value dim_choice(BuiltinCall *call) {
    Context *ctx = call->ctx;
    Value holds = join_truths(call->eval, false, call->args[0], value_bool(true), call->spans[0]);
    if (failed(holds)) return holds;
    Dim otherwise = value_to_dim(call->args[2]), change = dim_sub(ctx, value_to_dim(call->args[1]), otherwise);
    return value_dim(call->eval->arena, dim_add(ctx, otherwise, dim_mul(ctx, value_to_dim(holds), change)));
}

static Value type_variable(BuiltinCall *call) {
    return value_dim(call->eval->arena, dim_var(call->ctx, call->args[0].string));
}

static Value index_map(BuiltinCall *call) {
    Context *ctx = call->ctx;
    Closure *closure = value_as(call->args[0], OBJECT_CLOSURE);
    if (call->args[0].kind == VALUE_INDEX_MAP) return call->args[0];
    if (!closure || closure->params.count > MAX_RANK) return builtin_expected(call, 0, "a lambda");
    // The indices are named by position, so that maps which differ only in their names are equal.
    IndexMap *map = NEW(ctx->arena, IndexMap);
    Argument indices[MAX_RANK];
    for (int i = 0; i < closure->params.count; i++) {
        vec_push(ctx->arena, &map->indices, intern(ctx, format(ctx->arena, "i%d", i)));
        indices[i] =
            (Argument){.value = value_dim(ctx->arena, dim_var(ctx, vec_last(&map->indices))), .span = call->span};
    }
    Value result = call_closure(call->eval, closure, indices, closure->params.count, call->span);
    if (is_void(result)) return passed_on(result);
    List results = value_is_sequence(result) ? *result.list : (List){.items = &result, .count = 1};
    vec_each(item, &results) {
        if (!value_is_dim(*item) || results.count > MAX_RANK)
            return builtin_error(call, "needs at most %d integer indices", MAX_RANK);
        vec_push(ctx->arena, &map->results, value_to_dim(*item));
    }
    return (Value){.kind = VALUE_INDEX_MAP, .index_map = map};
}

#define TENSOR_PARAMS "shape = None, dtype = None, vdevice: str = None, ndim: int = -1"

const Builtin type_builtins[] = {
    {"R.Tensor", TENSOR_PARAMS, "The type of a tensor. What is left out may be anything.", tensor_type, false},
    {"R.Constant", TENSOR_PARAMS, "In a pattern, a tensor that is known at compile time.", tensor_type, true},
    {"R.Tuple", "*fields", "The type of a tuple.", tuple_type},
    {"R.Shape", "values = None, ndim: int = -1", "The type of a shape.", shape_type},
    {"R.Prim", "dtype: dtype = None, value = None", "The type of a scalar.", prim_type},
    {"R.Callable", "params = None, ret = None, purity: bool = None", "The type of a function.", callable_type},
    {"R.Any", "", "The type of any value.", any_type},
    {"R.Quant", "storage: dtype = None, scale = None, zero_point = None, axis: int = None",
     "A quantised element type: real = scale * (stored - zero_point), per tensor or along `axis`.", quant_type},
    {"T.int64", "value = None, *, is_size_var: bool = False",
     "Declares a symbolic dimension, or makes a scalar. Each element type has one of these.", scalar_value},
    {"T.min", "a: dim, b: dim", "The smaller of two dimensions.", dim_function, 0},
    {"T.max", "a: dim, b: dim", "The larger of two dimensions.", dim_function, 1},
    {"T.floordiv", "a: dim, b: dim", "`a // b`.", dim_function, 2},
    {"T.floormod", "a: dim, b: dim", "`a % b`.", dim_function, 3},
    {"T.ceildiv", "a: dim, b: dim", "`a / b`, rounded up.", dim_function, 4},
    {"T.And", "a, b", "`a and b`, on comparisons of dimensions.", dim_logic, false},
    {"T.Or", "a, b", "`a or b`, on comparisons of dimensions.", dim_logic, true},
    {"T.if_then_else", "condition, a: dim, b: dim", "One of two dimensions, by a comparison of others.", dim_choice},
    {"T.Cast", "dtype: dtype, value", "A number as a scalar of that type.", typed_scalar},
    {"T.index_map", "mapping, *, inverse_index_map = None, index_dtype = None", "An index map, from a lambda.",
     index_map},
    {"TypeVar", "name: str", "A symbolic dimension.", type_variable},
    {0},
};
