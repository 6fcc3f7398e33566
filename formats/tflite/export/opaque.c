// Writes `R.tflite.operator` as the operator that it was.
#include <stdlib.h>

#include "formats/tflite/builtins.h"
#include "formats/tflite/export/exporter.h"

static void write_option(Exporter *exporter, const char *name, Value value) {
    if (value.kind == VALUE_BOOL) set_bool(exporter, name, value.integer);
    else if (value.kind == VALUE_INT) set_int(exporter, name, value.integer);
    else if (value.kind == VALUE_FLOAT) set_float(exporter, name, value.real);
    else if (value.kind == VALUE_STRING) set_text(exporter, name, value.string);
    else {
        TfliteOption list = {.name = name, .kind = TFLITE_OPTION_INTS};
        List items = value_is_sequence(value) ? *value.list : (List){&value, 1};
        vec_each(item, &items) {
            if (item->kind != VALUE_INT)
                refuse(exporter, "the option `%s` cannot be %s", name, value_text(exporter->ctx, value));
            vec_push(exporter->ctx->arena, &list.ints, (int32_t)item->integer);
        }
        set_option(exporter, list);
    }
}

static Bytes from_hexadecimal(Arena *arena, const char *digits) {
    size_t size = strlen(digits) / 2;
    uint8_t *bytes = NEW_ARRAY(arena, uint8_t, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtol((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    return (Bytes){bytes, size};
}

static void move_subgraph_options(TfliteOperator *op, int by) {
    vec_each(option, &op->options)
        for (const char *const *name = subgraph_options; *name; name++)
            if (str_equal(option->name, *name)) option->integer += by;
}

// Appends all but the first subgraph of the model in `bytes`, and points the newest operator at them.
static void add_subgraphs(Exporter *exporter, const Tensor *bytes) {
    Context *ctx = exporter->ctx;
    int mark = diagnostics_mark(ctx), by = exporter->model.subgraphs.count - 1;
    TfliteModel *model = NULL;
    if (bytes) {
        size_t size = tensor_bytes(bytes);
        uint8_t *aligned = arena_alloc(ctx->arena, size / 16 + 1, 16);
        model = tflite_read(ctx, ctx->arena, "subgraphs", (Bytes){memcpy(aligned, bytes->data, size), size});
    }
    if (!model) {
        diagnostics_retract(ctx, mark);
        refuse(exporter, "its `subgraphs` are not the bytes of a .tflite model");
        return;
    }
    move_subgraph_options(&vec_last(&exporter->graph.operators), by);
    for (int i = 1; i < model->subgraphs.count; i++) {
        vec_each(op, &model->subgraphs.items[i].operators) move_subgraph_options(op, by);
        vec_push(ctx->arena, &exporter->model.subgraphs, model->subgraphs.items[i]);
    }
}

static bool lists(const Call *call, const char *param, int place) {
    List places = arg_list(call, param);
    vec_each(item, &places)
        if (item->integer == place) return true;
    return false;
}

static bool add_operands(Exporter *exporter, const Call *call, TfliteOperator *op) {
    Arena *arena = exporter->ctx->arena;
    const Type *type = exporter->node->type;
    List operands = arg_list(call, "inputs");
    int updated = (type->kind == TYPE_TUPLE ? type->count : 1) - arg_list(call, "variables").count;
    if (updated < 1) return !refuse(exporter, "it has no result besides its variables");
    for (int i = 0; i < updated; i++) vec_push(arena, &op->outputs, node_tensors(exporter, exporter->node)[i]);
    for (int place = 0, next = 0; next < operands.count || lists(call, "absent", place); place++) {
        const Node *node = lists(call, "absent", place) ? NULL : operands.items[next++].node;
        if (node && node->type->kind != TYPE_TENSOR) return !refuse(exporter, "its inputs must be tensors");
        if (node && lists(call, "variables", place) && !update_in_place(exporter, node, updated++)) return false;
        vec_push(arena, &op->inputs, node ? export_tensor(exporter, node) : TFLITE_NO_TENSOR);
    }
    const Type *inner = arg_given(call, "intermediates") ? arg(call, "intermediates").type : NULL;
    for (int i = 0; inner && i < (inner->kind == TYPE_TUPLE ? inner->count : 1); i++) {
        const Type *field = inner->kind == TYPE_TUPLE ? inner->fields[i] : inner;
        vec_push(arena, &op->intermediates, add_value(exporter, (Tensor){field->dtype, type_to_shape(field)}));
    }
    return true;
}

int32_t export_opaque(Exporter *exporter, const Call *call) {
    Arena *arena = exporter->ctx->arena;
    TfliteOperator op = {.name = arg_string(call, "name"), .version = (int)arg_int(call, "version")};
    if (arg_given(call, "custom")) {
        op.custom_name = op.name;
        op.name = "CUSTOM";
        op.custom_options = from_hexadecimal(arena, arg_string(call, "custom"));
    }
    if (!add_operands(exporter, call, &op)) return TFLITE_NO_TENSOR;
    export_add_operator(exporter, op);
    Dict options = arg_given(call, "options") ? *arg(call, "options").dict : (Dict){0};
    vec_each(entry, &options) {
        if (entry->key.kind != VALUE_STRING) return refuse(exporter, "the names of its options must be strings");
        write_option(exporter, entry->key.string, entry->value);
    }
    if (arg_given(call, "subgraphs")) add_subgraphs(exporter, arg_tensor(call, "subgraphs"));
    const char *fault = tflite_operator_fault(arena, &vec_last(&exporter->graph.operators));
    return fault ? refuse(exporter, "%s", fault) : TFLITE_NO_TENSOR;
}
