// The entries of the C API that run a model.
#include "driver/api/host.h"
#include "driver/run/run.h"

static NpusTensor describe_tensor(DType dtype, const Shape *shape, const void *data) {
    return (NpusTensor){.dtype = scalar_name(dtype.storage),
                        .rank = shape->rank,
                        .shape = shape->dims,
                        .data = data,
                        .scale = dtype.quant ? dtype_scale(dtype, 0) : 0,
                        .zero_point = dtype_zero_point(dtype, 0)};
}

static bool describe_input(ApiCall *call) {
    const Runner *runner = model_runner(call->model);
    if (!runner || call->number < 0 || call->number >= runner->inputs.count) return false;
    const Type *type = runner->inputs.items[call->number].type;
    Shape *shape = NEW(call->ctx->arena, Shape);
    for (; shape->rank < type->rank; shape->rank++)
        shape->dims[shape->rank] =
            type->dims && dim_is_static(type->dims[shape->rank]) ? type->dims[shape->rank].value : -1;
    *(NpusTensor *)call->out = describe_tensor(type->dtype, shape, NULL);
    return true;
}

bool npus_input(NpusModel *model, int index, NpusTensor *input) {
    return call_on_model(model, describe_input, &(ApiCall){.number = index, .out = input});
}

static RowReader *read_tensor(Context *ctx, Arena *arena, const NpusTensor *given, int index) {
    Tensor tensor = {.dtype = PLAIN(given->dtype ? scalar_named(given->dtype) : SCALAR_UNKNOWN),
                     .shape = {.rank = given->rank},
                     .data = (void *)given->data};
    bool has_rank = given->rank >= 0 && given->rank <= MAX_RANK && (given->shape || given->rank == 0);
    for (int axis = 0; has_rank && axis < given->rank; axis++) tensor.shape.dims[axis] = given->shape[axis];
    if (!has_rank || !tensor.dtype.storage || !tensor.data || !shape_fits(&tensor.shape, tensor.dtype.storage)) {
        error_in(ctx, NULL, "input %d needs an element type, a shape within the limits, and data", index + 1);
        return NULL;
    }
    RowReader reader = {.dtype = tensor.dtype, .shape = tensor.shape, .tensor = COPY_ARRAY(arena, Tensor, &tensor, 1)};
    return COPY_ARRAY(arena, RowReader, &reader, 1);
}

static bool run(ApiCall *call) {
    const NpusTensor *tensors = call->in;
    Arena *scratch = arena_create(call->ctx);
    GivenInputs given = {0};
    bool succeeded = true;
    for (int i = 0; succeeded && i < call->number; i++) {
        vec_push(scratch, &given, read_tensor(call->ctx, scratch, &tensors[i], i));
        succeeded = vec_last(&given);
    }
    succeeded = succeeded && model_run(call->model, &given);
    arena_destroy(scratch);
    return succeeded;
}

bool npus_run(NpusModel *model, const NpusTensor *inputs, int input_count) {
    return call_on_model(model, run, &(ApiCall){.in = inputs, .number = input_count});
}

bool npus_output(NpusModel *model, int index, NpusTensor *output) {
    if (!model || !model->runner || host_of(model)->ctx->out_of_memory) return false;
    const Tensors *outputs = &model->runner->outputs;
    if (index < 0 || index >= outputs->count) return false;
    *output = describe_tensor(outputs->items[index]->dtype, &outputs->items[index]->shape, outputs->items[index]->data);
    return true;
}

static bool run_files(ApiCall *call) {
    return model_run_files(call->model, &call->files, &call->text);
}

const char *npus_run_files(NpusModel *model) {
    return text_of_model(model, run_files, 0);
}
