#include "sema/eval/frame.h"
#include "sema/ops/signature.h"

static const Builtin *const FAMILIES[] = {
#define BUILTIN_FAMILY(family) family,
#include "sema/eval/builtins/families.h" // NOLINT(readability-duplicate-include)
#undef BUILTIN_FAMILY
};

typedef struct Registry {
    Builtins builtins;
    Map by_name;
} Registry;

static const Registry *registry_of(Context *ctx) {
    Registry *registry = map_get(&ctx->caches, FAMILIES);
    if (registry) return registry;
    registry = NEW(ctx->arena, Registry);
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        for (const Builtin *builtin = FAMILIES[i]; builtin->name; builtin++) {
            vec_push(ctx->arena, &registry->builtins, builtin);
            map_put(ctx->arena, &registry->by_name, intern(ctx, builtin->name), builtin);
        }
    map_put(ctx->arena, &ctx->caches, FAMILIES, registry);
    return registry;
}

const Builtin *builtin_find(Context *ctx, const char *name) {
    return map_get(&registry_of(ctx)->by_name, intern(ctx, name));
}

const Builtins *builtin_all(Context *ctx) {
    return &registry_of(ctx)->builtins;
}

static const Signature *builtin_signature(Context *ctx, const Builtin *builtin) {
    const Signature *signature = map_get(&ctx->caches, &builtin->signature);
    if (signature) return signature;
    signature = signature_parse(ctx, builtin->signature);
    map_put(ctx->arena, &ctx->caches, &builtin->signature, signature);
    return signature;
}

Value bind_builtin(Arena *arena, const Builtin *builtin, Value self) {
    return value_object(COPY_ARRAY(arena, BoundBuiltin, (&(BoundBuiltin){{OBJECT_BUILTIN}, builtin, self}), 1));
}

Value call_builtin(Eval *eval, const Builtin *builtin, Value self, const Argument *arguments, int count, Span span) {
    for (int i = -1; i < count && !builtin->only_holds; i++) {
        Value value = i < 0 ? self : arguments[i].value;
        if (!spend_on_value(eval, value, span)) return ERROR_VALUE;
        if (eval->is_tracing && value_holds(value, VALUE_UNKNOWN)) return UNKNOWN_VALUE;
    }
    Value args[MAX_OP_PARAMS];
    Span spans[MAX_OP_PARAMS];
    Callee callee = {builtin_signature(eval->ctx, builtin), "", builtin->name, span};
    if (!signature_bind(eval->ctx, eval->arena, &callee, arguments, count, args, spans)) return ERROR_VALUE;
    return builtin->call(&(BuiltinCall){eval, eval->ctx, builtin, self, args, spans, span});
}

Value call_named(Eval *eval, const char *builtin, Value argument, Span span) {
    return call_builtin(eval, builtin_find(eval->ctx, builtin), NONE_VALUE, &(Argument){NULL, argument, span}, 1, span);
}

Value builtin_expected(BuiltinCall *call, int index, const char *wanted) {
    return eval_error(call->eval, call->spans[index], "`%s` of `%s` must be %s, not %s",
                      builtin_signature(call->ctx, call->builtin)->params[index].name, call->builtin->name, wanted,
                      describe(call->args[index]));
}

Value builtin_error(BuiltinCall *call, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = vformat(call->ctx->arena, format, arguments);
    va_end(arguments);
    return eval_error(call->eval, call->span, "`%s` %s", call->builtin->name, message);
}
