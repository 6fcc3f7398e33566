// Decorators, the wildcards of patterns, and what a module says about itself.
#include "sema/eval/frame.h"
#include "sema/ops/signature.h"

static Value decorator(BuiltinCall *call) {
    Arena *arena = call->ctx->arena;
    Decorator *made = NEW(arena, Decorator);
    *made = (Decorator){
        .object = {.kind = OBJECT_DECORATOR}, .kind = (DecoratorKind)call->builtin->variant, .span = call->span};
    const Signature *signature = builtin_signature(call->ctx, call->builtin);
    for (int i = 0; i < signature->count; i++)
        dict_set(arena, &made->options, value_name(signature->params[i].name),
                 value_freeze(call->ctx, call->args[i], NULL));
    return value_object(made);
}

bool builtin_is_decorator(const Builtin *builtin) {
    return builtin->call == decorator;
}

static Value wildcard(BuiltinCall *call) {
    Wildcard *made = NEW(call->ctx->arena, Wildcard);
    *made = (Wildcard){.object = {.kind = OBJECT_WILDCARD}, .kind = (WildcardKind)call->builtin->variant};
    for (int i = 0; made->kind == WILDCARD_OP && i < call->args[0].list->count; i++) {
        Value op = call->args[0].list->items[i];
        if (op.kind != VALUE_OP) return builtin_error(call, "takes operators, not %s", describe(op));
        vec_push(call->ctx->arena, &made->ops, op.op);
    }
    return value_object(made);
}

// `variant` is the trait.
static Value operators_with_trait(BuiltinCall *call) {
    Value ops = value_new_list(call->ctx->arena);
    vec_each(op, op_all(call->ctx))
        if ((*op)->traits & (unsigned)call->builtin->variant)
            vec_push(call->ctx->arena, ops.list, (Value){.kind = VALUE_OP, .op = *op});
    return ops;
}

static Value near_number(BuiltinCall *call) {
    Eval *eval = call->eval;
    if (!eval->pattern_hook && !eval->is_tracing) return builtin_error(call, "can stand only in a pattern");
    if (!value_is_number(call->args[0])) {
        builtin_error(call, "needs a number that is known before the match");
        add_help(call->ctx, "take the constant as a parameter, and compare its `.value` in a guard");
        return ERROR_VALUE;
    }
    if (!value_is_number(call->args[1]) || !(value_to_double(call->args[1]) > 0 && value_to_double(call->args[1]) < 1))
        return builtin_error(call, "needs a `tolerance` above 0 and below 1, which is relative to the number");
    Argument arguments[] = {{.value = call->args[0]}, {.value = call->args[1]}};
    return eval->pattern_hook ? eval->pattern_hook(eval, PATTERN_NEAR, arguments, 2, call->span) : call->args[0];
}

static Value this_target(BuiltinCall *call) {
    if (call->eval->is_tracing) return UNKNOWN_VALUE;
    return call->eval->target ? value_object(call->eval->target)
                              : eval_refuse(call->eval, call->span, "there is no target");
}

static Value module_attributes(BuiltinCall *call) {
    const Class *class = call->eval->frame->class;
    if (!class || !class->module) return builtin_error(call, "belongs in an `@I.ir_module` class");
    Dict *dict = call->builtin->variant ? &class->module->global_infos : &class->module->attrs;
    if (!add_attributes(call, dict, NULL)) return ERROR_VALUE;
    vec_each(entry, dict) {
        if (!call->builtin->variant || value_is_sequence(entry->value)) continue;
        dict->count = 0;
        return builtin_error(call, "needs a list for each key");
    }
    return NONE_VALUE;
}

// `variant` counts the parameters.
static Value global_info(BuiltinCall *call) {
    return value_tuple(call->eval->arena, call->args, call->builtin->variant);
}

const Builtin definition_builtins[] = {
    {"I.ir_module", "*, s_tir: bool = False, check_well_formed: bool = True", "Makes a class a module of functions.",
     decorator, DECORATOR_MODULE},
    {"R.function", "*, private: bool = False, pure: bool = True, check_well_formed: bool = True",
     "Makes a function a graph.", decorator, DECORATOR_FUNCTION},
    {"R.rewriter", "*, phase: str = \"model\", inexact = None, optional: bool = False, changes_model: bool = False",
     "Makes a class a rule, with a `pattern` and a `replacement`.", decorator, DECORATOR_REWRITER},
    {"R.target", "", "Makes a class a device, with its constants and its offload table.", decorator, DECORATOR_TARGET},
    {"R.offload", "*, priority: int = 0", "Makes a function a pattern that a target runs.", decorator,
     DECORATOR_OFFLOAD},
    {"R.Attr", NULL, "In a pattern, matches an attribute or an element of one.", wildcard, WILDCARD_ATTR},
    {"R.Attrs", NULL, "In a pattern, matches all the attributes that a call does not name.", wildcard, WILDCARD_ATTRS},
    {"R.Op", "*operators", "In a pattern, matches any of these operators.", wildcard, WILDCARD_OP},
    {"R.near", "number, tolerance = 1e-5", "In a pattern, matches a float within a relative tolerance of a number.",
     near_number, .only_holds = true},
    {"R.pointwise", NULL, "The operators that map each element of one tensor on its own.", operators_with_trait,
     OP_POINTWISE},
    {"R.views", NULL, "The operators that only reshape, transpose or slice one tensor.", operators_with_trait, OP_VIEW},
    {"R.reshapes", NULL, "The operators that change only the shape of a tensor.", operators_with_trait, OP_RESHAPE},
    {"R.this_target", "", "In a rule, the class of the target that is being compiled for.", this_target},
    {"I.module_attrs", "attributes", "Sets attributes of the module.", module_attributes, false},
    {"I.module_global_infos", "infos", "Lists the module's devices.", module_attributes, true},
    {"I.vdevice", "target: value = None, vdevice_id: int = 0, memory_scope: str = \"global\"", "A virtual device.",
     global_info, 3},
    {"R.device_mesh", "shape: ints, device_ids: ints", "A grid of devices.", global_info, 2},
    {"I.dummy_global_info", "", "A placeholder among a module's devices.", global_info, 0},
    {0},
};
