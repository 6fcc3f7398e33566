// Tensors and operators of the file that is being made.
#include "formats/tflite/export/exporter.h"

#include <math.h>

#include "formats/tflite/fusion.h"
#include "sema/ops/elements.h"
#include "sema/ops/movement/selection.h"
#include "sema/ops/quantised/fixed_point.h"

int32_t refuse(Exporter *exporter, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!exporter->refusal) exporter->refusal = vformat(exporter->ctx->arena, format, arguments);
    va_end(arguments);
    return TFLITE_NO_TENSOR;
}

int32_t export_add_tensor(Exporter *exporter, TfliteTensor tensor) {
    vec_push(exporter->ctx->arena, &exporter->graph.tensors, tensor);
    vec_push(exporter->ctx->arena, &exporter->offsets, -1);
    return exporter->graph.tensors.count - 1;
}

void export_add_operator(Exporter *exporter, TfliteOperator op) {
    vec_push(exporter->ctx->arena, &exporter->graph.operators, op);
}

void export_place(Exporter *exporter, int32_t tensor, int32_t offset) {
    exporter->offsets.items[tensor] = offset;
}

int32_t add_value(Exporter *exporter, Tensor value) {
    return export_add_tensor(exporter, (TfliteTensor){"", value});
}

int32_t *node_tensors(Exporter *exporter, const Node *node) {
    if (node_is(node, "tuple_get")) {
        const Node *tuple = node_operand(node, 0);
        int field = (int)arg_int(&node->call, "index");
        return node_is(tuple, "tuple") ? node_tensors(exporter, node_operand(tuple, field))
                                       : node_tensors(exporter, tuple) + field;
    }
    int32_t *tensors = map_get(&exporter->tensors, node);
    if (tensors) return tensors;
    bool is_tuple = node->type->kind == TYPE_TUPLE;
    tensors = NEW_ARRAY(exporter->ctx->arena, int32_t, is_tuple ? node->type->count : 1);
    for (int i = 0; i < (is_tuple ? node->type->count : 1); i++) {
        const Type *type = is_tuple ? node->type->fields[i] : node->type;
        Tensor value = node_constant(node) ? *node_constant(node) : (Tensor){type->dtype, type_to_shape(type)};
        tensors[i] = export_add_tensor(exporter, (TfliteTensor){node->name ? node->name : "", value});
    }
    map_put(exporter->ctx->arena, &exporter->tensors, node, tensors);
    return tensors;
}

int32_t export_tensor(Exporter *exporter, const Node *node) {
    return *node_tensors(exporter, node);
}

int32_t operand(Exporter *exporter, const char *param) {
    return export_tensor(exporter, arg_node(&exporter->node->call, param));
}

int32_t first_operand(Exporter *exporter) {
    return export_tensor(exporter, node_operand(exporter->node, 0));
}

Tensor tensor_at(const Exporter *exporter, int32_t tensor) {
    return exporter->graph.tensors.items[tensor].value;
}

int32_t add_ints(Exporter *exporter, const int64_t *items, Shape shape) {
    Tensor *tensor = tensor_new(exporter->ctx->arena, PLAIN(SCALAR_INT32), &shape);
    for (int64_t i = 0; i < tensor_count(tensor); i++) tensor_set_int(tensor, i, saturate(items[i], SCALAR_INT32));
    return add_value(exporter, *tensor);
}

int32_t add_vector(Exporter *exporter, const int64_t *items, int count) {
    return add_ints(exporter, items, (Shape){.rank = 1, .dims = {count}});
}

int32_t add_scalar(Exporter *exporter, int64_t value) {
    return add_ints(exporter, &value, (Shape){0});
}

int32_t add_number(Exporter *exporter, DType dtype, double number) {
    Tensor *tensor = tensor_new(exporter->ctx->arena, dtype, &(Shape){0});
    if (scalar_is_int(dtype.storage) && !dtype.quant)
        tensor_set(tensor, 0, fmin(fmax(number, (double)scalar_min(dtype.storage)), (double)scalar_max(dtype.storage)));
    else element_set(tensor, 0, value_float(number));
    return add_value(exporter, *tensor);
}

Tensor result_like(const Exporter *exporter) {
    return (Tensor){exporter->node->type->dtype, type_to_shape(exporter->node->type)};
}

int32_t emit(Exporter *exporter, const char *builtin, Tensor result, const int32_t *inputs, int count) {
    Arena *arena = exporter->ctx->arena;
    TfliteOperator op = {.name = builtin};
    for (int i = 0; i < count; i++) vec_push(arena, &op.inputs, inputs[i]);
    vec_push(arena, &op.outputs, add_value(exporter, (Tensor){result.dtype, result.shape}));
    export_add_operator(exporter, op);
    return op.outputs.items[0];
}

void add_with_all_results(Exporter *exporter, TfliteOperator op) {
    for (int i = 0; i < exporter->node->type->count; i++)
        vec_push(exporter->ctx->arena, &op.outputs, node_tensors(exporter, exporter->node)[i]);
    export_add_operator(exporter, op);
}

void set_option(Exporter *exporter, TfliteOption option) {
    TfliteOperator *op = &vec_last(&exporter->graph.operators);
    vec_each(old, &op->options) {
        if (!str_equal(old->name, option.name)) continue;
        *old = option;
        return;
    }
    vec_push(exporter->ctx->arena, &op->options, option);
}

void set_int(Exporter *exporter, const char *name, int64_t integer) {
    set_option(exporter, (TfliteOption){.name = name, .kind = TFLITE_OPTION_INT, .integer = integer});
}

void set_bool(Exporter *exporter, const char *name, bool truth) {
    set_option(exporter, (TfliteOption){.name = name, .kind = TFLITE_OPTION_BOOL, .integer = truth});
}

void set_float(Exporter *exporter, const char *name, double real) {
    set_option(exporter, (TfliteOption){.name = name, .kind = TFLITE_OPTION_FLOAT, .real = real});
}

void set_text(Exporter *exporter, const char *name, const char *text) {
    set_option(exporter, (TfliteOption){.name = name, .kind = TFLITE_OPTION_TEXT, .text = text});
}

TfliteOperator *fusing_producer(Exporter *exporter) {
    if (!tflite_fuses_with_producer(exporter->node)) return NULL;
    int32_t tensor = export_tensor(exporter, node_operand(exporter->node, 0));
    // Other operators may have been written since. And a layer may end in a transpose or a crop, which an activation
    // or a bias can as well come before.
    for (int i = exporter->graph.operators.count - 1; i >= 0; i--) {
        TfliteOperator *op = &exporter->graph.operators.items[i];
        if (op->outputs.count != 1 || op->outputs.items[0] != tensor) continue;
        if (tflite_option(op, "fused_activation_function")) return op;
        if (!str_equal(op->name, "TRANSPOSE") && !str_equal(op->name, "SLICE") && !str_equal(op->name, "RESHAPE"))
            break;
        tensor = op->inputs.items[0];
    }
    return NULL;
}

int32_t reshaped(Exporter *exporter, int32_t tensor, DType dtype, Shape shape) {
    Tensor from = tensor_at(exporter, tensor), to = {dtype, shape, from.data};
    if (dtype_equal(from.dtype, dtype) && shape_equal(&from.shape, &shape)) return tensor;
    if (from.data) return add_value(exporter, to);
    return EMIT(exporter, "RESHAPE", to, tensor,
                add_ints(exporter, shape.dims, (Shape){.rank = 1, .dims = {shape.rank}}));
}

int32_t rescaled(Exporter *exporter, int32_t tensor) {
    Tensor to = {exporter->node->type->dtype, tensor_at(exporter, tensor).shape};
    return dtype_equal(tensor_at(exporter, tensor).dtype, to.dtype) ? tensor : EMIT(exporter, "QUANTIZE", to, tensor);
}

int32_t along_one_axis(Exporter *exporter, const Call *call, int64_t *axis) {
    int32_t x = first_operand(exporter);
    Tensor value = tensor_at(exporter, x);
    *axis = arg_given(call, "axis") ? arg_int(call, "axis") : 0;
    return arg_given(call, "axis")
               ? x
               : reshaped(exporter, x, value.dtype, (Shape){.rank = 1, .dims = {tensor_count(&value)}});
}

// Merges the axes that stay neighbours, and drops those of length 1.
static void merge_axes(Shape *shape, int64_t *axes) {
    for (int i = shape->rank - 1; i >= 0 && shape->rank > 1; i--) {
        int64_t axis = axes[i];
        bool follows = i > 0 && axes[i - 1] == axis - 1;
        if (!follows && shape->dims[axis] != 1) continue;
        if (follows) shape->dims[axis - 1] *= shape->dims[axis];
        shape->rank--;
        for (int k = (int)axis; k < shape->rank; k++) shape->dims[k] = shape->dims[k + 1];
        for (int k = i; k < shape->rank; k++) axes[k] = axes[k + 1];
        for (int k = 0; k < shape->rank; k++) axes[k] -= axes[k] > axis;
    }
}

int32_t transposed(Exporter *exporter, int32_t tensor, const int *axes) {
    Arena *arena = exporter->ctx->arena;
    Tensor from = tensor_at(exporter, tensor), to = from;
    int64_t order[MAX_RANK];
    bool moves = false;
    for (int i = 0; i < from.shape.rank; i++) {
        order[i] = axes[i];
        moves |= axes[i] != i;
        to.shape.dims[i] = from.shape.dims[axes[i]];
        if (axes[i] == dtype_channel_axis(from.dtype)) to.dtype = dtype_on_axis(arena, from.dtype, i);
    }
    if (!moves) return tensor;
    if (from.data) {
        Selection selection = select_all(arena, &from.shape);
        select_permuted(&selection, axes);
        to.data = selected(arena, &selection, &from)->data;
        return add_value(exporter, to);
    }
    Tensor moved = to;
    if (from.shape.rank > KERNEL_MAX_RANK) {
        merge_axes(&from.shape, order);
        tensor = reshaped(exporter, tensor, from.dtype, from.shape);
        moved.shape.rank = from.shape.rank;
        for (int i = 0; i < from.shape.rank; i++) moved.shape.dims[i] = from.shape.dims[order[i]];
    }
    tensor = EMIT(exporter, "TRANSPOSE", moved, tensor,
                  add_ints(exporter, order, (Shape){.rank = 1, .dims = {from.shape.rank}}));
    return reshaped(exporter, tensor, to.dtype, to.shape);
}

int32_t padded_with(Exporter *exporter, int32_t tensor, const int64_t *widths, double filler) {
    Tensor to = tensor_at(exporter, tensor);
    for (int axis = 0; axis < to.shape.rank; axis++) to.shape.dims[axis] += widths[2 * axis] + widths[2 * axis + 1];
    int32_t amounts = add_ints(exporter, widths, (Shape){.rank = 2, .dims = {to.shape.rank, 2}});
    if (filler == 0) return EMIT(exporter, "PAD", to, tensor, amounts);
    return EMIT(exporter, "PADV2", to, tensor, amounts, add_number(exporter, to.dtype, filler));
}
