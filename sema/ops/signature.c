#include "sema/ops/signature.h"

#include "parser/parser.h"

static const struct {
    const char *annotation, *text;
} KINDS[] = {
    [PARAM_TENSOR] = {"Tensor", "a tensor"},
    [PARAM_TENSORS] = {"Tensors", "a tuple of tensors"},
    [PARAM_OPERAND] = {"Operand", "a value of the graph"},
    [PARAM_OPERANDS] = {"Operands", "values of the graph"},
    [PARAM_SHAPE] = {"shape", "a shape"},
    [PARAM_NUMBER] = {"number", "a number"},
    [PARAM_DIM] = {"dim", "an integer"},
    [PARAM_DIMS] = {"dims", "an integer or a tuple of integers"},
    [PARAM_INT] = {"int", "an integer"},
    [PARAM_INTS] = {"ints", "an integer or a tuple of integers"},
    [PARAM_FLOAT] = {"float", "a number"},
    [PARAM_BOOL] = {"bool", "True or False"},
    [PARAM_STRING] = {"str", "a string"},
    [PARAM_DTYPE] = {"dtype", "an element type"},
    [PARAM_TYPE] = {"type", "a type"},
    [PARAM_INDEX_MAP] = {"index_map", "an index map"},
    [PARAM_VALUE] = {"value", "plain data"},
    [PARAM_KEYWORDS] = {"", "plain data"},
    [PARAM_ANY] = {"", "anything"},
};

const char *param_kind_text(ParamKind kind) {
    return KINDS[kind].text;
}

// A default is a literal, a negated number or a tuple of those.
static Value read_default(Context *ctx, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_BOOL: return value_bool(expr->integer);
    case EXPR_INT: return value_int(expr->integer);
    case EXPR_FLOAT: return value_float(expr->real);
    case EXPR_STRING: return value_name(expr->string);
    case EXPR_UNARY:
        return expr->value->kind == EXPR_INT ? value_int(-expr->value->integer) : value_float(-expr->value->real);
    case EXPR_TUPLE:
    case EXPR_LIST: {
        Value tuple = value_tuple(ctx->arena, NULL, expr->count);
        for (int i = 0; i < expr->count; i++) tuple.list->items[i] = read_default(ctx, expr->items[i]);
        return tuple;
    }
    default: return NONE_VALUE;
    }
}

static ParamKind read_kind(const Parameter *parameter) {
    if (parameter->kind == PARAMETER_REST_KEYWORDS) return PARAM_KEYWORDS;
    for (ParamKind kind = 0; parameter->annotation && kind < PARAM_KEYWORDS; kind++)
        if (str_equal(KINDS[kind].annotation, parameter->annotation->name)) return kind;
    return PARAM_ANY;
}

Signature *signature_parse(Context *ctx, const char *text) {
    const Parameters *parameters = parse_parameters(ctx, text);
    Signature *signature = NEW(ctx->arena, Signature);
    signature->count = parameters ? parameters->count : 0;
    signature->params = NEW_ARRAY(ctx->arena, OpParam, signature->count);
    bool after_rest = false;
    for (int i = 0; i < signature->count; i++) {
        const Parameter *parameter = &parameters->items[i];
        OpParam *param = &signature->params[i];
        *param = (OpParam){
            .name = parameter->name, .kind = read_kind(parameter), .is_rest = parameter->kind == PARAMETER_REST};
        param->is_required = !parameter->default_value && !param->is_rest && param->kind != PARAM_KEYWORDS;
        param->is_extension = parameter->kind == PARAMETER_KEYWORD_ONLY && !after_rest;
        after_rest |= param->is_rest;
        if (parameter->default_value) param->fallback = read_default(ctx, parameter->default_value);
        if (param->fallback.kind != VALUE_NONE) param_coerce(ctx, ctx->arena, param->kind, &param->fallback);
    }
    return signature;
}

typedef struct Binder {
    Context *ctx;
    Arena *arena;
    const Callee *callee;
    Value *values;
    Span *spans;
    uint32_t given; // a bit for each parameter
} Binder;

int keyword_index(const Signature *signature, const char *keyword) {
    static const char *const renamed[][2] = {{"sinfo_args", "ty_args"},
                                             {"out_sinfo", "out_ty"},
                                             {"struct_info", "ty"},
                                             {"dev_type", "device_type"},
                                             {"dev_id", "index"}};
    int index = param_index(signature, keyword);
    for (size_t i = 0; index < 0 && i < COUNT_OF(renamed); i++)
        if (str_equal(keyword, renamed[i][0])) index = param_index(signature, renamed[i][1]);
    return index;
}

static bool report_kind(const Binder *binder, const OpParam *param, Value value, Span span) {
    Context *ctx = binder->ctx;
    const Callee *callee = binder->callee;
    error_at(ctx, span, "`%s` of `%s%s` must be %s, not %s", param->name, callee->prefix, callee->name,
             param_kind_text(param->kind), value_describe(value));
    const Node *node = value.kind == VALUE_NODE ? value.node : NULL;
    if (value_is_sequence(value)) add_label(ctx, span, "this is %s", value_text(ctx, value));
    bool takes_numbers = param->kind >= PARAM_SHAPE && param->kind <= PARAM_FLOAT;
    for (int i = 0; takes_numbers && !node && value_is_sequence(value) && i < value.list->count; i++) {
        Value item = value.list->items[i];
        if (item.kind == VALUE_NODE && !param_coerce(ctx, binder->arena, PARAM_DIM, &item))
            node = value.list->items[i].node;
    }
    if (node && node->name) add_label(ctx, node->span, "`%s` is %s", node->name, type_text(ctx, node->type));
    if (node && node->type->kind == TYPE_TENSOR && node->type->rank == 0 && takes_numbers)
        add_help(ctx, "`k = 3` in an `@R.function` binds a tensor, and `k = I.meta_var(3)` a number");
    if (param->kind == PARAM_SHAPE && value_holds(value, VALUE_STRING))
        add_note(ctx, "a dimension can be a string only in a signature");
    if (param->kind == PARAM_DTYPE && value.kind == VALUE_STRING) {
        vec_last(&ctx->diagnostics)->message = format(ctx->arena, "there is no element type \"%s\"", value.string);
        NearName near = {.word = value.string};
        for (Scalar scalar = SCALAR_BOOL; scalar < SCALAR_COUNT; scalar++)
            near_name_consider(&near, scalar_name(scalar));
        if (near.best) add_suggestion(ctx, span, format(ctx->arena, "\"%s\"", near.best));
    }
    return false;
}

static bool accept(Binder *binder, int index, Value value, Span span) {
    const OpParam *param = &binder->callee->signature->params[index];
    // TVM's joins take `axis=None` too.
    bool takes_none = param->fallback.kind == VALUE_NONE ||
                      (index == 1 && param[-1].kind == PARAM_TENSORS && param->kind == PARAM_INT);
    bool is_absent = value.kind == VALUE_NONE && !param->is_required && takes_none;
    Value coerced = value;
    if (!is_absent && !param_coerce(binder->ctx, binder->arena, param->kind, &coerced))
        return report_kind(binder, param, value, span);
    if (param->kind == PARAM_DTYPE && coerced.kind == VALUE_NONE && param->is_required)
        return report_kind(binder, param, coerced, span);
    binder->values[index] = coerced.kind == VALUE_NONE && param->kind == PARAM_DTYPE ? param->fallback : coerced;
    binder->spans[index] = span;
    binder->given |= 1U << index;
    return true;
}

static Span argument_span(const Binder *binder, const Argument *argument) {
    return argument->span.start ? argument->span : binder->callee->span;
}

static bool bind_rest(Binder *binder, int index, const Argument *arguments, int count) {
    const OpParam *param = &binder->callee->signature->params[index];
    Value rest = value_tuple(binder->arena, NULL, count);
    for (int i = 0; i < count; i++) rest.list->items[i] = arguments[i].value;
    Span span = count ? span_join(argument_span(binder, arguments), argument_span(binder, &arguments[count - 1]))
                      : binder->callee->span;
    for (int i = 0; param->kind == PARAM_OPERANDS && i < count; i++)
        if (!param_coerce(binder->ctx, binder->arena, PARAM_OPERAND, &rest.list->items[i]))
            return report_kind(binder, param, arguments[i].value, argument_span(binder, &arguments[i]));
    return accept(binder, index, rest, span);
}

static bool bind_positional(Binder *binder, const Argument *arguments, int count) {
    const Callee *callee = binder->callee;
    const Signature *signature = callee->signature;
    for (int i = 0; i <= count; i++) {
        const OpParam *param = i < signature->count ? &signature->params[i] : NULL;
        if (param && param->is_rest) return bind_rest(binder, i, arguments + i, count - i);
        if (i == count) break;
        if (!param || param->is_extension || param->kind == PARAM_KEYWORDS) {
            error_at(binder->ctx, argument_span(binder, &arguments[i]),
                     "`%s%s` takes at most %d argument%s by position, not %d", callee->prefix, callee->name, i,
                     plural(i), count);
            return false;
        }
        if (!accept(binder, i, arguments[i].value, argument_span(binder, &arguments[i]))) return false;
    }
    return true;
}

// The parameter that PyTorch has under this keyword, or NULL.
static const char *keyword_from_pytorch(const Signature *signature, const char *keyword) {
    static const char *const names[][2] = {
        {"dim", "axis"},
        {"dims", "axes"},
        {"kernel_size", "pool_size"},
        {"eps", "epsilon"},
        {"negative_slope", "alpha"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (str_equal(keyword, names[i][0]) && param_index(signature, names[i][1]) >= 0) return names[i][1];
    return NULL;
}

static bool report_keyword(const Binder *binder, const Argument *argument) {
    const Callee *callee = binder->callee;
    Span span = argument->keyword_span.start ? argument->keyword_span : callee->span;
    error_at(binder->ctx, span, "`%s%s` has no parameter `%s`", callee->prefix, callee->name, argument->keyword);
    NearName near = {.word = argument->keyword};
    Text names = {.arena = binder->ctx->arena};
    for (int i = 0; i < callee->signature->count; i++) {
        near_name_consider(&near, callee->signature->params[i].name);
        text_printf(&names, "%s%s", i ? ", " : "", callee->signature->params[i].name);
    }
    const char *meant = keyword_from_pytorch(callee->signature, argument->keyword);
    if (!meant) meant = near.best;
    if (meant && argument->keyword_span.start) add_suggestion(binder->ctx, span, meant);
    else if (names.length) add_note(binder->ctx, "its parameters are %s", text_string(&names));
    return false;
}

static bool bind_keyword(Binder *binder, const Argument *argument) {
    const Signature *signature = binder->callee->signature;
    int last = signature->count - 1, index = keyword_index(signature, argument->keyword);
    Span span = argument_span(binder, argument);
    if (index >= 0 && !signature->params[index].is_rest && signature->params[index].kind != PARAM_KEYWORDS) {
        if (!(binder->given >> index & 1)) return accept(binder, index, argument->value, span);
        error_at(binder->ctx, span, "`%s` of `%s%s` is given twice", signature->params[index].name,
                 binder->callee->prefix, binder->callee->name);
        add_label(binder->ctx, binder->spans[index], "first here");
        return false;
    }
    if (last < 0 || signature->params[last].kind != PARAM_KEYWORDS) return report_keyword(binder, argument);
    dict_set(binder->arena, binder->values[last].dict, value_string(binder->ctx, argument->keyword), argument->value);
    return true;
}

bool signature_bind(Context *ctx, Arena *arena, const Callee *callee, const Argument *arguments, int count,
                    Value *values, Span *spans) {
    const Signature *signature = callee->signature;
    Binder binder = {.ctx = ctx, .arena = arena, .callee = callee, .values = values, .spans = spans};
    for (int i = 0; i < signature->count; i++) {
        const OpParam *param = &signature->params[i];
        values[i] = param->kind == PARAM_KEYWORDS ? value_new_dict(arena) : param->fallback;
        if (param->is_rest) values[i] = value_tuple(arena, NULL, 0);
        spans[i] = callee->span;
    }
    int positional = 0;
    while (positional < count && !arguments[positional].keyword) positional++;
    if (!bind_positional(&binder, arguments, positional)) return false;
    for (int i = positional; i < count; i++)
        if (!bind_keyword(&binder, &arguments[i])) return false;
    for (int i = 0; i < signature->count; i++) {
        const OpParam *param = &signature->params[i];
        if (!param->is_required || binder.given >> i & 1) continue;
        error_at(ctx, callee->span, "`%s%s` needs its argument `%s`", callee->prefix, callee->name, param->name);
        if (param->kind != PARAM_ANY)
            add_label(ctx, callee->span, "`%s` is %s", param->name, param_kind_text(param->kind));
        return false;
    }
    return true;
}
