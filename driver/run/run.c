// Runs one inference after another: of a graph in the interpreter, and of a compiled file in its simulator.
#include "driver/run/run.h"

#include "sema/ir/state.h"

static void add_inputs(Arena *arena, const Type *type, InputRanges ranges, ModelInputs *inputs) {
    if (type->kind != TYPE_TUPLE) vec_push(arena, inputs, (ModelInput){.type = type, .ranges = ranges});
    for (int i = 0; type->kind == TYPE_TUPLE && i < type->count; i++)
        add_inputs(arena, type->fields[i], ranges, inputs);
}

Runner *runner_of_function(Context *ctx, const Function *function) {
    Runner *runner = NEW(ctx->arena, Runner);
    *runner = (Runner){.ctx = ctx, .function = function};
    int states = function_state_count(function), inputs = function->params.count - states;
    for (int i = 0; i < inputs; i++) {
        const Node *param = function->params.items[i];
        add_inputs(ctx->arena, param->type, find_input_ranges(ctx->arena, param), &runner->inputs);
    }
    for (int i = 0; i < states; i++) {
        const Node *param = function->params.items[inputs + i];
        Shape shape = type_to_shape(param->type);
        if (param->type->kind != TYPE_TENSOR || !type_is_static(param->type) ||
            !shape_fits(&shape, param->type->dtype.storage)) {
            error_at(ctx, param->span, "state must be a tensor of a fixed shape and type");
            return NULL;
        }
        const Tensor *initial = state_initial_value(ctx, function, i);
        if (!initial) return NULL;
        vec_push(ctx->arena, &runner->state, initial);
    }
    return runner;
}

Runner *runner_of_compiled(const NpusModel *model) {
    Context *ctx = model->session->ctx;
    const Backend *backend = model->backend;
    Runner *runner = NEW(ctx->arena, Runner);
    *runner = (Runner){.ctx = ctx, .backend = backend, .simulator = backend->start(ctx, model->program)};
    Tensors declared = backend->inputs(ctx, model->program);
    for (int i = 0; i < declared.count; i++) {
        const Tensor *tensor = declared.items[i];
        ModelInput input = {.type = type_static(ctx, tensor->dtype, &tensor->shape)};
        DType converted = backend->input_conversion ? backend->input_conversion(model->program, i) : (DType){0};
        if (converted.quant && !tensor->dtype.quant) vec_push(ctx->arena, &input.ranges, quantised_range(converted));
        vec_push(ctx->arena, &runner->inputs, input);
    }
    return runner->simulator ? runner : NULL;
}

// Takes from `next` the tensors for one parameter. A shape comes as a list of lengths, and a scalar at rank 0.
static Value take_argument(Arena *arena, const Type *type, const Tensor *const **next) {
    if (type->kind == TYPE_TUPLE) {
        Value fields = value_tuple(arena, NULL, type->count);
        for (int i = 0; i < type->count; i++) fields.list->items[i] = take_argument(arena, type->fields[i], next);
        return fields;
    }
    Tensor *tensor = COPY_ARRAY(arena, Tensor, *(*next)++, 1);
    bool is_float = scalar_is_float(tensor->dtype.storage);
    if (type->kind == TYPE_PRIM && tensor_count(tensor) == 1)
        return is_float ? value_float(tensor_get(tensor, 0)) : value_int(tensor_get_int(tensor, 0));
    if (type->kind == TYPE_SHAPE && tensor->shape.rank == 1 && tensor->shape.dims[0] <= MAX_RANK && !is_float) {
        Value lengths = value_tuple(arena, NULL, (int)tensor->shape.dims[0]);
        for (int i = 0; i < lengths.list->count; i++) lengths.list->items[i] = value_int(tensor_get_int(tensor, i));
        return lengths;
    }
    if (tensor->dtype.storage == type->dtype.storage) tensor->dtype = type->dtype;
    return value_tensor(tensor);
}

static bool interpret_once(Runner *runner, Arena *arena, const Tensor *const *inputs, Tensors *outputs) {
    const Function *function = runner->function;
    int states = runner->state.count, first_state = function->params.count - states;
    Value *arguments = NEW_ARRAY(arena, Value, function->params.count);
    for (int i = 0; i < first_state; i++) arguments[i] = take_argument(arena, function->params.items[i]->type, &inputs);
    for (int i = 0; i < states; i++) arguments[first_state + i] = value_tensor(runner->state.items[i]);
    Value result = interpret(runner->ctx, arena, function, arguments, runner->observer);
    if (result.kind == VALUE_ERROR || !result_tensors(runner->ctx, arena, function, result, outputs)) return false;

    Arena *state_arena = arena_create(runner->ctx);
    outputs->count -= states;
    for (int i = 0; i < states; i++) {
        Tensor *next = COPY_ARRAY(state_arena, Tensor, outputs->items[outputs->count + i], 1);
        next->data =
            arena_copy(state_arena, next->data, (size_t)tensor_count(next), (size_t)scalar_bytes(next->dtype.storage));
        runner->state.items[i] = next;
    }
    if (runner->state_arena) arena_destroy(runner->state_arena);
    runner->state_arena = state_arena;
    return true;
}

bool runner_step(Runner *runner, Arena *arena, const Tensor *const *inputs, Tensors *outputs) {
    Context *ctx = runner->ctx;
    *outputs = (Tensors){0};
    if (runner->function) return interpret_once(runner, arena, inputs, outputs);
    for (int i = 0; i < runner->inputs.count; i++) {
        Shape shape = type_to_shape(runner->inputs.items[i].type);
        if (shape_equal(&shape, &inputs[i]->shape)) continue;
        error_in(ctx, NULL, "input %d has shape %s, but the model takes %s", i + 1,
                 shape_text(ctx->arena, &inputs[i]->shape), shape_text(ctx->arena, &shape));
        return false;
    }
    return runner->backend->simulate(runner->simulator, arena, inputs, outputs);
}

Runner *model_runner(NpusModel *model) {
    Context *ctx = model->session->ctx;
    const Options *options = model->session->options;
    if (model->runner) return model->runner;
    bool is_changed = options->results || options->dims.count || options->io || options->random_weights;
    if (model->backend && is_changed && !model->compilation) {
        error_in(ctx, model->path, "the inputs, outputs and weights of a compiled model are fixed");
        add_help(ctx, "give `--outputs`, `--dim`, `--io` and `--random-weights` to `npus compile`");
        return NULL;
    }
    if (model->backend) return model->runner = runner_of_compiled(model);
    const Function *function = is_changed ? model_flat_entry(model, false) : model_entry(model);
    return model->runner = function ? runner_of_function(ctx, function) : NULL;
}
