// The evaluator's state: its limits, its errors and what it records.
#include "sema/eval/frame.h"

Eval eval_new(Loader *loader) {
    return (Eval){.ctx = loader->ctx,
                  .loader = loader,
                  .arena = loader->ctx->arena,
                  .steps_left = MAX_STEPS,
                  .depth = loader->depth};
}

Value eval_error(Eval *eval, Span span, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vreport(eval->ctx, SEVERITY_ERROR, span, format, arguments);
    va_end(arguments);
    return ERROR_VALUE;
}

Value eval_refuse(Eval *eval, Span span, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (eval->in_rule)
        eval->refusal = (Refusal){.message = vformat(eval->ctx->arena, format, arguments), .span = span, .values = ""};
    else vreport(eval->ctx, SEVERITY_ERROR, span, format, arguments);
    va_end(arguments);
    return ERROR_VALUE;
}

bool spend_steps(Eval *eval, int64_t steps, Span span) {
    if (eval->steps_left < 0) return false;
    eval->steps_left -= steps;
    if (eval->steps_left >= 0) return true;
    error_at(eval->ctx, span, "compile-time code has run for too long: the limit is %d steps", MAX_STEPS);
    return false;
}

static bool spend_within(Eval *eval, Value value, int depth, Span span) {
    bool is_dict = value.kind == VALUE_DICT;
    if (!is_dict && !value_is_sequence(value)) return true;
    if (depth == MAX_VALUE_DEPTH) {
        error_at(eval->ctx, span, "this value is nested more than %d deep", MAX_VALUE_DEPTH);
        return false;
    }
    int count = is_dict ? value.dict->count : value.list->count;
    for (int i = 0; i < count; i++)
        if (!spend_within(eval, is_dict ? value.dict->items[i].value : value.list->items[i], depth + 1, span))
            return false;
    return spend_steps(eval, 1 + count / 4, span);
}

bool spend_on_value(Eval *eval, Value value, Span span) {
    return spend_within(eval, value, 0, span);
}

bool may_change(Eval *eval, Value container, Span span) {
    eval->changes++;
    if ((container.kind == VALUE_DICT ? container.dict->arena : container.list->arena) == eval->arena) return true;
    error_at(eval->ctx, span, "%s that was made elsewhere cannot be changed here", value_describe(container));
    add_help(eval->ctx, "change a copy: `%s(...)` makes one", container.kind == VALUE_DICT ? "dict" : "list");
    return false;
}

Builder eval_builder(const Eval *eval, Span span) {
    Builder builder = eval->builder ? *eval->builder : (Builder){.ctx = eval->ctx};
    if (eval->in_rule && eval->builder) return builder;
    builder.span = eval->frame && eval->frame->user_span.start ? eval->frame->user_span : span;
    return builder;
}

Value eval_constant(Eval *eval, const Tensor *tensor, Span span) {
    Builder builder = eval_builder(eval, span);
    return value_node(build_constant(&builder, tensor));
}

void record_reference(const Eval *eval, Span span, Span definition, Value value) {
    References *references = eval->loader->references;
    if (!references || eval->in_rule || !span.start || (eval->frame && eval->frame->unit->is_stdlib)) return;
    vec_push(eval->ctx->arena, references, (Reference){.span = span, .definition = definition, .value = value});
}

const char *describe(Value value) {
    static const char *const objects[] = {
        [OBJECT_CLOSURE] = "a function",  [OBJECT_BUILTIN] = "a function",
        [OBJECT_CLASS] = "a class",       [OBJECT_UNIT] = "a file",
        [OBJECT_NAMESPACE] = "a module",  [OBJECT_DECORATOR] = "a decorator",
        [OBJECT_WILDCARD] = "a wildcard", [OBJECT_WEIGHTS] = "a weight file",
        [OBJECT_SLICE] = "a slice",       [OBJECT_DECLARATION] = "a declaration",
    };
    return value.kind == VALUE_OBJECT ? objects[value.object->kind] : value_describe(value);
}

void append_str(Text *out, Value value) {
    if (value.kind == VALUE_STRING) text_append(out, value.string);
    else if (value.kind == VALUE_DTYPE) text_append(out, dtype_text(out->arena, *value.dtype));
    else value_print(out, value);
}
