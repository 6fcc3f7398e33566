// State becomes variable tensors, which an operator updates in place, or else resource variables.
#include "sema/ir/state.h"
#include "formats/tflite/export/exporter.h"
#include "sema/ir/transform.h"

void export_state_in_place(Exporter *exporter, const Node *param) {
    int32_t tensor = export_tensor(exporter, param);
    exporter->graph.tensors.items[tensor].is_variable = true;
}

bool update_in_place(Exporter *exporter, const Node *state, int updated) {
    Function *function = exporter->function;
    Nodes results = function_outputs(exporter->ctx, function);
    for (int i = 0, count = function_state_count(function); i < count; i++) {
        const Node *next = results.items[results.count - count + i];
        if (function->params.items[function->params.count - count + i] != state || node_use_count(state) != 1 ||
            !node_is(next, "tuple_get") || node_operand(next, 0) != exporter->node ||
            arg_int(&next->call, "index") != updated || !state_starts_reset(exporter->ctx, function, i))
            continue;
        export_state_in_place(exporter, state);
        int32_t *field = node_tensors(exporter, exporter->node) + updated;
        *field = export_tensor(exporter, state);
        vec_push(exporter->ctx->arena, &exporter->kept_apart, *field);
        return true;
    }
    refuse(exporter, "TFLite keeps this operator's state from one inference to the next, so it must be state of the "
                     "function, start at zero, and have no other use");
    return false;
}

// Appends an operator that has no result, or is a VAR_HANDLE.
static void add_variable_operator(Exporter *exporter, const char *name, int32_t handle, int32_t read, int32_t written) {
    Arena *arena = exporter->ctx->arena;
    TfliteOperator op = {.name = name};
    if (handle != TFLITE_NO_TENSOR) vec_push(arena, &op.inputs, handle);
    if (read != TFLITE_NO_TENSOR) vec_push(arena, &op.inputs, read);
    if (written != TFLITE_NO_TENSOR) vec_push(arena, &op.outputs, written);
    export_add_operator(exporter, op);
}

static int32_t add_handle(Exporter *exporter, int state) {
    const char *name = format(exporter->ctx->arena, "state%d", state);
    int32_t handle = export_add_tensor(exporter, (TfliteTensor){name, {PLAIN(SCALAR_INT32)}, .is_resource = true});
    add_variable_operator(exporter, "VAR_HANDLE", TFLITE_NO_TENSOR, TFLITE_NO_TENSOR, handle);
    set_text(exporter, "container", "");
    set_text(exporter, "shared_name", name);
    return handle;
}

// A subgraph of its own gives each variable its first value.
void add_resource_variables(Exporter *exporter, Nodes results) {
    Context *ctx = exporter->ctx;
    const Function *function = exporter->function;
    int count = function_state_count(function);
    TfliteSubgraph body = exporter->graph;
    Exporter *set_up = new_exporter(ctx, exporter->function);
    int32_t *handles = NEW_ARRAY(ctx->arena, int32_t, count);
    memset(&exporter->graph.operators, 0, sizeof exporter->graph.operators);
    for (int i = 0; i < count; i++) {
        int32_t tensor = export_tensor(exporter, function->params.items[function->params.count - count + i]);
        handles[i] = TFLITE_NO_TENSOR;
        if (exporter->graph.tensors.items[tensor].is_variable) continue;
        if (set_up->graph.operators.count == 0) {
            export_add_operator(exporter, (TfliteOperator){.name = "CALL_ONCE"});
            set_int(exporter, "init_subgraph_index", exporter->model.subgraphs.count);
        }
        int32_t initial = add_value(set_up, *state_initial_value(ctx, function, i));
        add_variable_operator(set_up, "ASSIGN_VARIABLE", add_handle(set_up, i), initial, TFLITE_NO_TENSOR);
        add_variable_operator(exporter, "READ_VARIABLE", handles[i] = add_handle(exporter, i), TFLITE_NO_TENSOR,
                              tensor);
    }
    vec_each(op, &body.operators) export_add_operator(exporter, *op);
    for (int i = 0; i < count; i++)
        if (handles[i] != TFLITE_NO_TENSOR)
            add_variable_operator(exporter, "ASSIGN_VARIABLE", handles[i],
                                  export_tensor(exporter, results.items[results.count - count + i]), TFLITE_NO_TENSOR);
    set_up->graph.name = "set_up";
    if (set_up->graph.operators.count > 0) vec_push(ctx->arena, &exporter->model.subgraphs, set_up->graph);
}
