// Runs models: graphs in the interpreter, and compiled files in their simulator.
#include "driver/run.h"

#include "sema/ir/state.h"
#include "support/tensor/npy.h"

static void add_tensor_types(Arena *arena, const Type *type, Types *types) {
    if (type->kind != TYPE_TUPLE) vec_push(arena, types, type);
    for (int i = 0; type->kind == TYPE_TUPLE && i < type->count; i++) add_tensor_types(arena, type->fields[i], types);
}

Runner *runner_of_function(Context *ctx, const Function *function) {
    Runner *runner = NEW(ctx->arena, Runner);
    *runner = (Runner){ctx, .function = function};
    int states = function_state_count(function), inputs = function->params.count - states;
    for (int i = 0; i < inputs; i++) add_tensor_types(ctx->arena, function->params.items[i]->type, &runner->inputs);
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
    Context *ctx = model->npus->ctx;
    Runner *runner = NEW(ctx->arena, Runner);
    runner->ctx = ctx;
    Tensors inputs = {0};
    if (model->tile) {
        runner->tile = tile_simulator_create(ctx, model->tile);
        inputs = tile_program_inputs(ctx, model->tile);
    } else {
        const TfliteSubgraph *graph = model->tflite->subgraphs.items;
        runner->ethosu = ethosu_simulator_create(ctx, model->ethosu, &model->system);
        vec_each(index, &graph->inputs) vec_push(ctx->arena, &inputs, &graph->tensors.items[*index].value);
    }
    vec_each(input, &inputs) vec_push(ctx->arena, &runner->inputs, type_static(ctx, (*input)->dtype, &(*input)->shape));
    return runner->tile || runner->ethosu ? runner : NULL;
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
        Shape shape = type_to_shape(runner->inputs.items[i]);
        if (shape_equal(&shape, &inputs[i]->shape)) continue;
        error_in(ctx, NULL, "input %d has shape %s, but the model takes %s", i + 1,
                 shape_text(ctx->arena, &inputs[i]->shape), shape_text(ctx->arena, &shape));
        return false;
    }
    return runner->tile ? tile_simulate(runner->tile, arena, inputs, outputs)
                        : ethosu_simulate(runner->ethosu, arena, inputs, outputs);
}

static Runner *runner_of(NpusModel *model) {
    const Options *options = &model->npus->options;
    if (model->runner) return model->runner;
    bool is_changed = options->results || options->dims.count || options->io || options->random_weights;
    if (!model->unit && is_changed && !model->compilation) {
        error_in(model->npus->ctx, model->path, "the inputs, outputs and weights of a compiled model are fixed");
        add_help(model->npus->ctx, "give `--outputs`, `--dim`, `--io` and `--random-weights` to `npus compile`");
        return NULL;
    }
    if (!model->unit) return model->runner = runner_of_compiled(model);
    const Function *function = is_changed ? model_flat_entry(model, false) : model_entry(model);
    return model->runner = function ? runner_of_function(model->npus->ctx, function) : NULL;
}

bool model_input_types(NpusModel *model, Types *types) {
    if (runner_of(model)) *types = model->runner->inputs;
    return model->runner;
}

// Puts one inference's output at its place in the series. `joins` is for inputs that came without their batch axis.
static bool stack_output(Runner *runner, int index, const Tensor *output, int64_t step, int64_t steps, bool joins) {
    Shape shape = {1, {steps}};
    for (int axis = joins && output->shape.rank && output->shape.dims[0] == 1;
         axis < output->shape.rank && shape.rank < MAX_RANK; axis++)
        shape.dims[shape.rank++] = output->shape.dims[axis];
    bool fits = shape_fits(&shape, output->dtype.storage) && shape_count(&shape) == steps * tensor_count(output);
    if (fits && step == 0)
        vec_push(runner->arena, &runner->outputs, tensor_new(runner->arena, PLAIN(output->dtype.storage), &shape));
    if (!fits || !shape_equal(&shape, &runner->outputs.items[index]->shape)) {
        error_in(runner->ctx, NULL,
                 "output %d cannot be stacked over the inferences: it is too large, or changes its shape", index + 1);
        return false;
    }
    Tensor *stacked = (Tensor *)runner->outputs.items[index];
    if (!dtype_per_channel(output->dtype)) stacked->dtype = output->dtype;
    memcpy((char *)stacked->data + (size_t)step * tensor_bytes(output), output->data, tensor_bytes(output));
    return true;
}

static bool run_series(Runner *runner, const Tensors *given, const Strings *names, int64_t steps) {
    Context *ctx = runner->ctx;
    bool joins = given->items[0]->shape.rank == runner->inputs.items[0]->rank, succeeded = true;
    for (int64_t step = 0; succeeded && step < steps; step++) {
        Arena *scratch = arena_create(ctx);
        Tensors inputs, outputs = {0};
        succeeded = fit_inputs(ctx, scratch, &runner->inputs, given, names, step, &inputs) &&
                    runner_step(runner, scratch, inputs.items, &outputs);
        for (int i = 0; succeeded && i < outputs.count; i++)
            succeeded = stack_output(runner, i, outputs.items[i], step, steps, joins);
        arena_destroy(scratch);
        report_progress(ctx, "running", step + 1, steps);
    }
    return succeeded;
}

bool model_run(NpusModel *model, const Tensors *inputs, const Strings *names, Tensors *outputs) {
    Runner *runner = runner_of(model);
    if (!runner) return false;
    // The inputs may be the outputs of the last run, so those stay until this one has ended.
    Arena *previous = runner->arena;
    runner->arena = arena_create(runner->ctx);
    runner->outputs = (Tensors){0};
    int64_t steps = series_length(&runner->inputs, inputs);
    Tensors fitted;
    bool succeeded = steps > 0 ? run_series(runner, inputs, names, steps)
                               : fit_inputs(runner->ctx, runner->arena, &runner->inputs, inputs, names, 0, &fitted) &&
                                     runner_step(runner, runner->arena, fitted.items, &runner->outputs);
    if (previous) arena_destroy(previous);
    if (!succeeded) runner->outputs.count = 0;
    *outputs = runner->outputs;
    return succeeded;
}

Tensors model_last_outputs(const NpusModel *model) {
    return model->runner ? model->runner->outputs : (Tensors){0};
}

bool read_inputs(Npus *npus, Tensors *inputs) {
    Context *ctx = npus->ctx;
    vec_each(path, &npus->options.inputs) {
        Bytes file;
        const Tensor *tensor =
            file_read(ctx, ctx->arena, *path, NO_SPAN, &file) ? npy_read(ctx, ctx->arena, *path, file) : NULL;
        if (!tensor) return false;
        vec_push(ctx->arena, inputs, tensor);
    }
    return true;
}
