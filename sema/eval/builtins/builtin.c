#include "sema/eval/frame.h"
#include "sema/ops/signature.h"

const Signature *builtin_signature(Context *ctx, const Builtin *builtin) {
    const Signature *signature = map_get(&ctx->caches, &builtin->signature);
    if (signature) return signature;
    signature = signature_parse(ctx, builtin->signature);
    map_put(ctx->arena, &ctx->caches, &builtin->signature, signature);
    return signature;
}

Value bind_builtin(Arena *arena, const Builtin *builtin, Value self) {
    return value_object(
        COPY_ARRAY(arena, BoundBuiltin,
                   (&(BoundBuiltin){.object = {.kind = OBJECT_BUILTIN}, .builtin = builtin, .self = self}), 1));
}

Value call_builtin(Eval *eval, const Builtin *builtin, Value self, const Argument *arguments, int count, Span span) {
    for (int i = -1; i < count && !builtin->only_holds; i++) {
        Value value = i < 0 ? self : arguments[i].value;
        if (!spend_on_value(eval, value, span)) return ERROR_VALUE;
        if ((eval->is_tracing || eval->pattern_hook) && value_holds(value, VALUE_UNKNOWN)) return UNKNOWN_VALUE;
    }
    Value args[MAX_OP_PARAMS];
    Span spans[MAX_OP_PARAMS];
    Callee callee = {
        .signature = builtin_signature(eval->ctx, builtin), .prefix = "", .name = builtin->name, .span = span};
    if (!signature_bind(eval->ctx, eval->arena, &callee, arguments, count, args, spans)) return ERROR_VALUE;
    return builtin->call(&(BuiltinCall){
        .eval = eval, .ctx = eval->ctx, .builtin = builtin, .self = self, .args = args, .spans = spans, .span = span});
}

Value call_named(Eval *eval, const char *builtin, Value argument, Span span) {
    return call_builtin(eval, builtin_find(eval->ctx, builtin), NONE_VALUE,
                        &(Argument){.value = argument, .span = span}, 1, span);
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
