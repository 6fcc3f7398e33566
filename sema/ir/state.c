#include "sema/ir/state.h"

#include "sema/ops/elements.h"

static const Type *state_type(const Function *function, int index) {
    return function->params.items[function->params.count - function_state_count(function) + index]->type;
}

const Tensor *state_initial_value(Context *ctx, const Function *function, int index) {
    const Type *type = state_type(function, index);
    const Value *given = dict_get_string(&function->attrs, "initial_state");
    if (given && given->list->items[index].kind == VALUE_NODE) return node_constant(given->list->items[index].node);
    Shape shape = type_to_shape(type);
    Tensor *zeros = tensor_new(ctx->arena, type->dtype, &shape);
    tensor_fill(zeros, value_int(0));
    return zeros;
}

bool state_starts_reset(Context *ctx, const Function *function, int index) {
    const Tensor *initial = state_initial_value(ctx, function, index);
    Tensor *reset = tensor_new(ctx->arena, initial->dtype, &initial->shape);
    if (reset->dtype.storage == SCALAR_INT8) tensor_fill(reset, value_int(0));
    return tensor_equal(initial, reset);
}
