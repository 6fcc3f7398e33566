// The file as a whole: its inputs and outputs, their names, and its arena plan.
#include "formats/tflite/builtins.h"
#include "formats/tflite/export/exporter.h"
#include "sema/ir/made_up.h"
#include "sema/ir/transform.h"

static const char plan_name[] = "OfflineMemoryAllocation";

Exporter *new_exporter(Context *ctx, Function *function) {
    Exporter *exporter = NEW(ctx->arena, Exporter);
    exporter->ctx = ctx;
    exporter->function = function;
    vec_push(ctx->arena, &exporter->model.subgraphs, exporter->graph);
    return exporter;
}

Exporter *exporter_create(Context *ctx, Function *function, const TfliteModel *source) {
    Exporter *exporter = new_exporter(ctx, function);
    exporter->source = source;
    return exporter;
}

void export_keep_tensor(Exporter *exporter, int32_t tensor) {
    vec_push(exporter->ctx->arena, &exporter->unused, tensor);
}

void export_add_metadata(Exporter *exporter, TfliteMetadata entry) {
    vec_push(exporter->ctx->arena, &exporter->model.metadata, entry);
}

static ExportFunction *find_export(const char *op) {
    const Export *const tables[] = {layer_exports, movement_exports, elementwise_exports};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const Export *entry = tables[i]; entry->op; entry++)
            if (str_equal(entry->op, op)) return entry->write;
    return str_equal(op, "tflite.operator") ? export_opaque : direct_for_op(op) ? export_direct : NULL;
}

// Whether a file can hold a value of that type.
static bool check_type(Exporter *exporter, const Type *type) {
    for (int i = 0; type->kind == TYPE_TUPLE && i < type->count; i++)
        if (!check_type(exporter, type->fields[i])) return false;
    if (type->kind == TYPE_TUPLE) return true;
    if (type->kind != TYPE_TENSOR || !type_is_static(type))
        refuse(exporter, "TFLite has no value of the type %s", type_text(exporter->ctx, type));
    else if (type->dtype.storage > SCALAR_FLOAT64)
        refuse(exporter, "TFLite has no %s", scalar_name(type->dtype.storage));
    return !exporter->refusal;
}

static void write_call(Exporter *exporter, const Node *node) {
    exporter->node = node;
    if (node_is(node, "tuple") || node_is(node, "tuple_get")) return;
    ExportFunction *write = node->kind == NODE_CALL ? find_export(node->call.op->name) : NULL;
    if (!write) refuse(exporter, "TFLite has no such operator");
    for (int i = 0; i < node->operand_count; i++) check_type(exporter, node_operand(node, i)->type);
    if (exporter->refusal || !check_type(exporter, node->type)) return;

    int operators = exporter->graph.operators.count;
    bool is_fused = fusing_producer(exporter);
    int32_t value = write(exporter, &node->call);
    if (value == TFLITE_NO_TENSOR || exporter->refusal) return;
    Tensor result = result_like(exporter);
    if (exporter->graph.operators.count == operators && !is_fused)
        EMIT(exporter, "RESHAPE", result, value,
             add_ints(exporter, result.shape.dims, (Shape){.rank = 1, .dims = {result.shape.rank}}));
    // The operator that wrote the value now writes the node's own tensor. A fused call's need not be the last.
    int32_t own = export_tensor(exporter, node);
    TfliteOperator *writer = &vec_last(&exporter->graph.operators);
    while (is_fused && (writer->outputs.count == 0 || writer->outputs.items[0] != value)) writer--;
    writer->outputs.items[0] = own;
}

const char *export_refusal(Context *ctx, const Node *node) {
    Exporter *trial = new_exporter(ctx, node->block->function);
    write_call(trial, node);
    return trial->refusal;
}

bool export_call(Exporter *exporter, const Node *node) {
    Context *ctx = exporter->ctx;
    write_call(exporter, node);
    if (!exporter->refusal) return true;
    error_at(ctx, node->span, "%s cannot run on the CPU: %s", node_text(ctx, node), exporter->refusal);
    note_origin(ctx, node->origin);
    exporter->refusal = NULL;
    return false;
}

// `numbers` has, for each old tensor, its new number plus one, or 0 until it is first met. `kept` is the other way
// round.
static void renumber(Arena *arena, TfliteIndices *tensors, int32_t *numbers, TfliteIndices *kept) {
    TfliteIndices renumbered = {0};
    vec_each(tensor, tensors) {
        if (*tensor != TFLITE_NO_TENSOR && numbers[*tensor] == 0) {
            vec_push(arena, kept, *tensor);
            numbers[*tensor] = kept->count;
        }
        vec_push(arena, &renumbered, *tensor == TFLITE_NO_TENSOR ? *tensor : numbers[*tensor] - 1);
    }
    *tensors = renumbered;
}

// Numbers the tensors in the order of their first use, which drops those that have none.
static void drop_unused_tensors(Exporter *exporter) {
    Arena *arena = exporter->ctx->arena;
    TfliteSubgraph *graph = &exporter->graph;
    int32_t *numbers = NEW_ARRAY(arena, int32_t, graph->tensors.count);
    TfliteIndices kept = {0};
    renumber(arena, &graph->inputs, numbers, &kept);
    vec_each(op, &graph->operators) {
        renumber(arena, &op->inputs, numbers, &kept);
        renumber(arena, &op->outputs, numbers, &kept);
        renumber(arena, &op->intermediates, numbers, &kept);
    }
    renumber(arena, &graph->outputs, numbers, &kept);
    renumber(arena, &exporter->unused, numbers, &kept);
    const TfliteTensor *tensors = COPY_ARRAY(arena, TfliteTensor, graph->tensors.items, graph->tensors.count);
    const int32_t *offsets = COPY_ARRAY(arena, int32_t, exporter->offsets.items, exporter->offsets.count);
    graph->tensors.count = exporter->offsets.count = kept.count;
    for (int i = 0; i < kept.count; i++) {
        graph->tensors.items[i] = tensors[kept.items[i]];
        exporter->offsets.items[i] = offsets[kept.items[i]];
    }
}

// Words: the format's version, the number of subgraphs, the number of their tensors, and an offset or -1 for each.
static void add_plan(Exporter *exporter) {
    Arena *arena = exporter->ctx->arena;
    bool is_planned = false;
    vec_each(offset, &exporter->offsets) is_planned |= *offset >= 0;
    if (!is_planned) return;
    int count = 0;
    vec_each(graph, &exporter->model.subgraphs) count += graph->tensors.count;
    int32_t *words = NEW_ARRAY(arena, int32_t, 3 + count);
    words[1] = exporter->model.subgraphs.count;
    words[2] = count;
    for (int i = 0; i < count; i++) words[3 + i] = i < exporter->offsets.count ? exporter->offsets.items[i] : -1;
    vec_push(arena, &exporter->model.metadata,
             (TfliteMetadata){plan_name, {(uint8_t *)words, (3 + (size_t)count) * sizeof *words}});
}

// The source's ports, on the tensors that stand at the same places among ours.
static TflitePorts moved_ports(Arena *arena, TflitePorts ports, TfliteIndices from, TfliteIndices to) {
    TflitePorts moved = {0};
    vec_each(port, &ports) {
        int i = 0;
        while (i < from.count && from.items[i] != port->tensor) i++;
        if (i < from.count) vec_push(arena, &moved, (TflitePort){port->name, to.items[i]});
    }
    return moved;
}

static void keep_names(Exporter *exporter, const TfliteModel *source) {
    Arena *arena = exporter->ctx->arena;
    const TfliteSubgraph *old = &source->subgraphs.items[0];
    TfliteSubgraph *graph = &exporter->graph;
    vec_each(entry, &source->metadata)
        if (!str_equal(entry->name, plan_name) && !tflite_metadata(&exporter->model, entry->name))
            export_add_metadata(exporter, *entry);
    if (old->inputs.count != graph->inputs.count || old->outputs.count != graph->outputs.count) return;
    for (int i = 0; i < old->outputs.count; i++)
        graph->tensors.items[graph->outputs.items[i]].name = old->tensors.items[old->outputs.items[i]].name;
    for (int i = 0; i < old->inputs.count; i++)
        graph->tensors.items[graph->inputs.items[i]].name = old->tensors.items[old->inputs.items[i]].name;
    vec_each(signature, &source->signatures)
        if (signature->subgraph == 0)
            vec_push(arena, &exporter->model.signatures,
                     (TfliteSignature){signature->key, 0,
                                       moved_ports(arena, signature->inputs, old->inputs, graph->inputs),
                                       moved_ports(arena, signature->outputs, old->outputs, graph->outputs)});
}

bool exporter_finish(Exporter *exporter, Bytes *file) {
    Context *ctx = exporter->ctx;
    Function *function = exporter->function;
    Nodes results = function_outputs(ctx, function);
    int state = function_state_count(function);
    vec_each(param, &function->params) check_type(exporter, (*param)->type);
    vec_each(result, &results) check_type(exporter, (*result)->type);
    if (exporter->refusal)
        return !error_at(ctx, function->span, "`%s` cannot be a .tflite model: %s", function->name, exporter->refusal);
    for (int i = 0; i < function->params.count - state; i++)
        vec_push(ctx->arena, &exporter->graph.inputs, export_tensor(exporter, function->params.items[i]));
    for (int i = 0; i < results.count - state; i++)
        vec_push(ctx->arena, &exporter->graph.outputs, export_tensor(exporter, results.items[i]));
    add_resource_variables(exporter, results);
    // With an offset, a variable would count as free after its last operator, and be overwritten.
    vec_each(tensor, &exporter->kept_apart) export_place(exporter, *tensor, -1);
    drop_unused_tensors(exporter);
    if (function_is_made_up(function))
        export_add_metadata(exporter,
                            (TfliteMetadata){.name = MADE_UP_MARK, .data = {.data = (const uint8_t *)"1", .size = 1}});
    if (exporter->source) keep_names(exporter, exporter->source);
    exporter->graph.name = function->name;
    exporter->model.description = "npus " NPUS_VERSION;
    exporter->model.subgraphs.items[0] = exporter->graph;
    add_plan(exporter);
    return tflite_write(ctx, ctx->arena, &exporter->model, file);
}

bool export_function(Context *ctx, Function *function, const TfliteModel *source, Bytes *file) {
    Exporter *exporter = exporter_create(ctx, function, source);
    bool succeeded = true;
    block_each(node, function->body) succeeded &= export_call(exporter, node);
    return succeeded && exporter_finish(exporter, file);
}
