// The operators that give a graph its structure. They have no kernels: the interpreter runs them itself.
#include <inttypes.h>

#include "sema/ops/checks.h"

static const Type *infer_tuple(Infer *in) {
    List fields = arg_list(in->call, "fields");
    const Type **types = NEW_ARRAY(in->ctx->arena, const Type *, fields.count);
    for (int i = 0; i < fields.count; i++) types[i] = fields.items[i].node->type;
    const Type *type = type_tuple(in->ctx, types, fields.count);
    if (type_is_within_limits(type)) return type;
    return infer_error(in, NULL, "a tuple holds at most %d values, %d deep", MAX_TYPE_PARTS, MAX_TYPE_DEPTH);
}

static const Type *infer_field(Infer *in) {
    const Type *type = arg_type(in->call, "tuple");
    int64_t index = arg_int(in->call, "index");
    if (type->kind == TYPE_TUPLE && index >= -type->count && index < type->count) {
        index = floor_mod(index, type->count);
        infer_set(in, "index", value_int(index));
        return type->fields[index];
    }
    if (type->kind != TYPE_TUPLE) infer_error(in, NULL, "%s has no fields", value_describe(arg(in->call, "tuple")));
    else infer_error(in, NULL, "a tuple of %d has no field %" PRId64, type->count, index);
    infer_label(in, "tuple");
    return NULL;
}

static const Type *infer_stated(Infer *in, const char *param) {
    const Type *found = arg_type(in->call, "value");
    if (!arg_given(in->call, param)) return found;
    const Type *stated = arg(in->call, param).type;
    if (type_fit(found, stated) != FIT_NEVER) return stated;
    infer_error(in, param, "a value of type %s can never be %s", type_text(in->ctx, found), type_text(in->ctx, stated));
    infer_label(in, "value");
    return NULL;
}

static const Type *infer_alias(Infer *in) {
    return infer_stated(in, "type");
}

static const Type *infer_match_cast(Infer *in) {
    return infer_stated(in, "ty");
}

static const Type *report_argument(Infer *in, int index, const Type *wanted) {
    Context *ctx = in->ctx;
    const Node *callee = arg_node(in->call, "callee"), *given = arg_list(in->call, "args").items[index].node;
    const Function *function = callee->kind == NODE_FUNCTION            ? callee->function
                               : callee->literal.kind == VALUE_FUNCTION ? callee->literal.function
                                                                        : NULL;
    infer_error(in, "args", "argument %d of `%s` must be %s, not %s", index + 1,
                value_text(ctx, arg(in->call, "callee")), type_text(ctx, wanted), type_text(ctx, given->type));
    if (callee->kind != NODE_CALL && function && index < function->params.count)
        add_label(ctx, function->params.items[index]->span, "the parameter is declared here");
    if (given->name) add_label(ctx, given->span, "`%s` is %s", given->name, type_text(ctx, given->type));
    return NULL;
}

static const Type *infer_invoke(Infer *in) {
    Context *ctx = in->ctx;
    const Type *callee = arg_type(in->call, "callee");
    List args = arg_list(in->call, "args");
    if (callee->kind != TYPE_CALLABLE)
        return infer_error(in, NULL, "%s cannot be called", value_describe(arg(in->call, "callee")));
    if (callee->count < 0) return callee->result;
    if (callee->count != args.count)
        return infer_error(in, NULL, "`%s` takes %d argument%s, not %d", value_text(ctx, arg(in->call, "callee")),
                           callee->count, plural(callee->count), args.count);

    DimBindings dims = {0};
    Names own = {0}, known = {0};
    for (int i = 0; i < args.count; i++) {
        type_bind_dims(ctx, callee->fields[i], args.items[i].node->type, &dims);
        type_collect_vars(ctx->arena, callee->fields[i], true, &own);
    }
    for (int i = 0; i < args.count; i++) {
        const Type *wanted = type_substitute(ctx, callee->fields[i], &dims);
        if (type_fit(args.items[i].node->type, wanted) == FIT_NEVER) return report_argument(in, i, wanted);
    }
    // A length of the callee that no argument tells means nothing to the caller.
    Names used = {0};
    type_collect_vars(ctx->arena, callee->result, false, &used);
    vec_each(name, &used)
        if (dim_lookup(&dims, *name) || !names_contain(&own, *name)) vec_push(ctx->arena, &known, *name);
    return type_substitute(ctx, type_forget_dims(ctx, callee->result, &known), &dims);
}

enum { STRUCTURAL = OP_STRUCTURAL | OP_ANY_DTYPE };

const Op structure_ops[] = {
    {"tuple", "*fields", "Groups values: `(a, b)`.", STRUCTURAL, infer_tuple},
    {"tuple_get", "tuple: Operand, index: int", "One field of a tuple: `t[0]`.", STRUCTURAL, infer_field},
    {"alias", "value: Operand, type: type = None", "Another name for a value: `y = x`.", STRUCTURAL, infer_alias},
    {"invoke", "callee: Operand, *args", "Calls a function of the graph: `cls.f(x)`.", STRUCTURAL, infer_invoke},
    {"match_cast", "value: Operand, ty: type",
     "Checks at run time that a value has a type, and defines the dimensions that stand alone in it.", OP_ANY_DTYPE,
     infer_match_cast},
    {0},
};
