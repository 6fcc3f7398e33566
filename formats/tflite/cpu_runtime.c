// Each operator is imported as a model of its own, the first time that it runs.
#include "formats/tflite/cpu_runtime.h"

#include "formats/tflite/import/importer.h"
#include "formats/tflite/stand_in.h"
#include "sema/interpreter.h"
#include "sema/ops/elements.h"

// An operator as a function, with the tensor behind each parameter and result.
typedef struct ImportedOperator {
    Function *function;
    TfliteIndices inputs, outputs;
} ImportedOperator;

struct CpuRuntime {
    Context *ctx;
    const TfliteModel *model;
    const char *path;
    Map steps;     // by operator
    Map variables; // Tensor, by the name of the resource
    Map has_run;   // the CALL_ONCE operators
    Nodes stand_ins;
};

CpuRuntime *cpu_runtime_create(Context *ctx, const TfliteModel *model, const char *path) {
    return COPY_ARRAY(ctx->arena, CpuRuntime, &((CpuRuntime){.ctx = ctx, .model = model, .path = path}), 1);
}

void cpu_runtime_use_stand_ins(CpuRuntime *runtime, Nodes calls) {
    runtime->stand_ins = calls;
}

static TfliteImporter importer_for(const CpuRuntime *runtime) {
    return tflite_importer(import_begin(runtime->ctx, runtime->path), runtime->model);
}

static const ImportedOperator *step_for(CpuRuntime *runtime, const TfliteOperator *op) {
    Arena *arena = runtime->ctx->arena;
    ImportedOperator *step = map_get(&runtime->steps, op);
    if (step) return step;
    step = NEW(arena, ImportedOperator);
    TfliteSubgraph graph = runtime->model->subgraphs.items[0];
    graph.operators.items = COPY_ARRAY(arena, TfliteOperator, op, 1);
    graph.operators.count = 1;
    vec_each(tensor, &op->inputs) {
        bool is_new = *tensor != TFLITE_NO_TENSOR;
        vec_each(known, &step->inputs) is_new &= *known != *tensor;
        const TfliteTensor *entry = is_new ? &graph.tensors.items[*tensor] : NULL;
        if (entry && !entry->value.data && !entry->is_variable) vec_push(arena, &step->inputs, *tensor);
    }
    vec_each(tensor, &op->outputs) vec_push(arena, &step->outputs, *tensor);
    graph.inputs = step->inputs, graph.outputs = step->outputs;

    TfliteImporter importer = importer_for(runtime);
    importer.keeps_opaque = stands_in_for(runtime->stand_ins, &graph, op);
    if (!import_subgraph(&importer, &graph)) return NULL;
    Nodes opaque = opaque_calls(runtime->ctx, importer.graph->function);
    if (opaque.count > 0 && !importer.keeps_opaque) {
        error_in(runtime->ctx, runtime->path, "cannot run this model: npus has no kernel for its %s operator",
                 tflite_operator_name(op));
        return NULL;
    }
    use_stand_ins(runtime->ctx, opaque);
    step->function = importer.graph->function;
    vec_each(variable, &importer.state) {
        vec_push(arena, &step->inputs, (*variable)->tensor);
        vec_push(arena, &step->outputs, (*variable)->tensor);
    }
    map_put(arena, &runtime->steps, op, step);
    return step;
}

static bool copy_out(const CpuRuntime *runtime, const Tensor *from, int32_t tensor, void *const *data) {
    const Tensor *to = &runtime->model->subgraphs.items[0].tensors.items[tensor].value;
    if (to->data || tensor_bytes(to) != tensor_bytes(from)) {
        error_in(runtime->ctx, runtime->path, "tensor %d cannot hold the %zu bytes that are written to it", tensor,
                 tensor_bytes(from));
        return false;
    }
    memmove(data[tensor], from->data, tensor_bytes(to));
    return true;
}

// A copy, since the memory of a planned tensor may be misaligned, or shared with a result.
static Tensor *copy_in(const CpuRuntime *runtime, Arena *arena, int32_t tensor, void *const *data) {
    const Tensor *from = &runtime->model->subgraphs.items[0].tensors.items[tensor].value;
    Tensor *copy = tensor_new(arena, from->dtype, &from->shape);
    memcpy(copy->data, from->data ? from->data : data[tensor], tensor_bytes(copy));
    return copy;
}

static bool run_set_up(CpuRuntime *runtime, const TfliteOperator *op) {
    Arena *arena = runtime->ctx->arena;
    if (map_get(&runtime->has_run, op)) return true;
    map_put(arena, &runtime->has_run, op, op);
    TfliteImporter importer = importer_for(runtime);
    importer.op = op;
    if (!import_variable_operator(&importer)) return false;
    vec_each(variable, &importer.variables)
        map_put(arena, &runtime->variables, (*variable)->resource, (*variable)->initial);
    return true;
}

static bool run_variable_operator(CpuRuntime *runtime, const TfliteOperator *op, void *const *data) {
    Context *ctx = runtime->ctx;
    const TfliteSubgraph *graph = &runtime->model->subgraphs.items[0];
    if (str_equal(op->name, "VAR_HANDLE")) return true;
    if (str_equal(op->name, "CALL_ONCE")) return run_set_up(runtime, op);
    bool is_read = str_equal(op->name, "READ_VARIABLE");
    Name name = op->inputs.count == 2 - is_read ? resource_name(ctx, graph, op->inputs.items[0]) : NULL;
    int32_t tensor = !name || op->outputs.count != is_read ? TFLITE_NO_TENSOR
                     : is_read                             ? op->outputs.items[0]
                                                           : op->inputs.items[1];
    if (tensor == TFLITE_NO_TENSOR || graph->tensors.items[tensor].is_resource)
        return !error_in(ctx, runtime->path, "a %s operator lacks its variable or its value", op->name);
    Tensor *value = is_read ? map_get(&runtime->variables, name) : copy_in(runtime, ctx->arena, tensor, data);
    if (!value) {
        const Tensor *like = &graph->tensors.items[tensor].value;
        tensor_fill(value = tensor_new(ctx->arena, like->dtype, &like->shape), value_int(0));
    }
    map_put(ctx->arena, &runtime->variables, name, value);
    return !is_read || copy_out(runtime, value, tensor, data);
}

bool cpu_runtime_run(CpuRuntime *runtime, const TfliteOperator *op, void *const *data) {
    if (is_variable_operator(op)) return run_variable_operator(runtime, op, data);
    const ImportedOperator *step = step_for(runtime, op);
    if (!step) return false;
    Arena *arena = arena_create(runtime->ctx);
    const Tensor **inputs = NEW_ARRAY(arena, const Tensor *, step->inputs.count);
    for (int i = 0; i < step->inputs.count; i++) inputs[i] = copy_in(runtime, arena, step->inputs.items[i], data);
    Tensors outputs = {0};
    bool succeeded = interpret_tensors(runtime->ctx, arena, step->function, inputs, NULL, &outputs);
    for (int i = 0; succeeded && i < outputs.count; i++)
        succeeded = copy_out(runtime, outputs.items[i], step->outputs.items[i], data);
    arena_destroy(arena);
    return succeeded;
}
