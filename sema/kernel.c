// Runs one operator's reference kernel.
#include <inttypes.h>

#include "sema/interpreter.h"
#include "sema/ops/op.h"

// The tensors that a kernel fills: the type itself or its fields. 0 if it must make its own result.
static int output_count(const Type *type) {
    if (!type_is_static(type)) return 0;
    for (int i = 0; i < type->count; i++)
        if (type->fields[i]->kind != TYPE_TENSOR) return 0;
    return type->kind == TYPE_TENSOR ? 1 : type->count;
}

static bool allocate_outputs(Run *run, const Type *type, int count) {
    run->out = NEW_ARRAY(run->arena, Tensor, count);
    run->result = value_tuple(run->arena, NULL, count);
    for (int i = 0; i < count; i++) {
        const Type *field = type->kind == TYPE_TUPLE ? type->fields[i] : type;
        Shape shape = type_to_shape(field);
        if (!shape_fits(&shape, field->dtype.storage)) {
            error_at(run->ctx, run->span, "a result of shape %s is too large: a tensor holds at most %" PRId64 " GiB",
                     shape_text(run->ctx->arena, &shape), MAX_TENSOR_BYTES >> 30);
            return false;
        }
        run->out[i] = *tensor_new(run->arena, field->dtype, &shape);
        run->result.list->items[i] = value_tensor(&run->out[i]);
    }
    if (type->kind == TYPE_TENSOR) run->result = value_tensor(run->out);
    return true;
}

Value run_kernel(Context *ctx, Arena *arena, const Call *call, const Type *type, Span span) {
    if (!call->op->run) {
        error_at(ctx, span, "`R.%s` is opaque, and cannot be run", call->op->name);
        add_help(ctx, "a rule can replace it with operators that can");
        return ERROR_VALUE;
    }
    Run run = {.ctx = ctx, .call = call, .span = span, .arena = arena, .result = value_tuple(arena, NULL, 0)};
    int count = output_count(type);
    if (count > 0 && !allocate_outputs(&run, type, count)) return ERROR_VALUE;
    run.scratch = arena_create(ctx);
    bool succeeded = call->op->run(&run);
    arena_destroy(run.scratch);
    return succeeded ? run.result : ERROR_VALUE;
}
