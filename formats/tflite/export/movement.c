// Operators that move data.
#include "formats/tflite/export/exporter.h"

static int32_t export_same_elements(Exporter *exporter, const Call *call) {
    (void)call;
    Tensor result = result_like(exporter);
    int32_t x = first_operand(exporter);
    if (result.dtype.storage != tensor_at(exporter, x).dtype.storage) return EMIT(exporter, "BITCAST", result, x);
    return reshaped(exporter, x, result.dtype, result.shape);
}

static int32_t export_transpose(Exporter *exporter, const Call *call) {
    int axes[MAX_RANK];
    List given = arg_list(call, "axes");
    for (int i = 0; i < given.count; i++) axes[i] = (int)given.items[i].integer;
    return transposed(exporter, first_operand(exporter), axes);
}

static int32_t sliced(Exporter *exporter, int32_t x, Tensor result, const int64_t *begin, const int64_t *strides) {
    int rank = result.shape.rank;
    int64_t end[MAX_RANK], to_the_start = 0;
    bool is_dense = true;
    for (int axis = 0; axis < rank; axis++) {
        is_dense &= strides[axis] == 1;
        end[axis] = begin[axis] + result.shape.dims[axis] * strides[axis];
        to_the_start |= (int64_t)(end[axis] < 0) << axis;
    }
    int32_t starts = add_vector(exporter, begin, rank);
    if (is_dense) return EMIT(exporter, "SLICE", result, x, starts, add_vector(exporter, result.shape.dims, rank));
    int32_t y = EMIT(exporter, "STRIDED_SLICE", result, x, starts, add_vector(exporter, end, rank),
                     add_vector(exporter, strides, rank));
    set_int(exporter, "end_mask", to_the_start);
    return y;
}

static int32_t export_slice(Exporter *exporter, const Call *call) {
    Tensor result = result_like(exporter);
    int rank = result.shape.rank;
    int64_t begin[MAX_RANK] = {0}, strides[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) strides[axis] = 1;
    for (int i = 0; i < arg_list(call, "axes").count; i++) {
        int64_t axis = arg_list(call, "axes").items[i].integer;
        begin[axis] = arg_list(call, "begin").items[i].integer;
        strides[axis] = arg_list(call, "strides").items[i].integer;
    }
    int32_t x = first_operand(exporter);
    if (rank <= KERNEL_MAX_RANK) return sliced(exporter, x, result, begin, strides);

    // One axis is cut at a time, with those before it merged, and those after it too.
    Shape shape = tensor_at(exporter, x).shape;
    for (int axis = 0; axis < rank; axis++) {
        if (shape.dims[axis] == result.shape.dims[axis] && strides[axis] == 1) continue;
        Shape merged = {
            .rank = 3,
            .dims = {shape_product(&shape, 0, axis), shape.dims[axis], shape_product(&shape, axis + 1, rank)}};
        x = reshaped(exporter, x, result.dtype, merged);
        merged.dims[1] = shape.dims[axis] = result.shape.dims[axis];
        x = sliced(exporter, x, (Tensor){.dtype = result.dtype, .shape = merged}, (int64_t[]){0, begin[axis], 0},
                   (int64_t[]){1, strides[axis], 1});
    }
    return reshaped(exporter, x, result.dtype, result.shape);
}

static int32_t export_split(Exporter *exporter, const Call *call) {
    Arena *arena = exporter->ctx->arena;
    const Type *parts = exporter->node->type;
    int64_t axis = arg_int(call, "axis"), *sizes = NEW_ARRAY(arena, int64_t, parts->count), total = 0;
    for (int i = 0; i < parts->count; i++) total += sizes[i] = parts->fields[i]->dims[axis].value;
    if (total != arg_type(call, "x")->dims[axis].value) return refuse(exporter, "TFLite's parts cannot overlap");
    TfliteOperator op = {.name = "SPLIT_V"};
    vec_push(arena, &op.inputs, first_operand(exporter));
    vec_push(arena, &op.inputs, add_vector(exporter, sizes, parts->count));
    vec_push(arena, &op.inputs, add_scalar(exporter, axis));
    add_with_all_results(exporter, op);
    set_int(exporter, "num_splits", parts->count);
    return TFLITE_NO_TENSOR;
}

// TFLite's concat rescales only uint8. TFLite Micro's takes at most ten operands, so more go in rounds.
static int32_t export_concat(Exporter *exporter, const Call *call) {
    enum { MICRO_MAX_OPERANDS = 10 };
    Tensor joined = result_like(exporter);
    int64_t axis = arg_int(call, "axis");
    int32_t parts[MICRO_MAX_OPERANDS];
    joined.shape.dims[axis] = 0;
    for (int i = 0, count = 0; i < exporter->node->operand_count; i++) {
        int32_t part = export_tensor(exporter, node_operand(exporter->node, i));
        Tensor value = tensor_at(exporter, part);
        if (dtype_per_channel(value.dtype))
            return refuse(exporter, "TFLite cannot join tensors with scales per channel");
        parts[count++] = value.dtype.storage == SCALAR_UINT8 && joined.dtype.storage == SCALAR_UINT8
                             ? part
                             : rescaled(exporter, part);
        joined.shape.dims[axis] += value.shape.dims[axis];
        if (count < MICRO_MAX_OPERANDS && i + 1 < exporter->node->operand_count) continue;
        parts[0] = emit(exporter, "CONCATENATION", joined, parts, count);
        set_int(exporter, "axis", axis);
        count = 1;
    }
    return parts[0];
}

static int32_t export_stack(Exporter *exporter, const Call *call) {
    int count = exporter->node->operand_count;
    int32_t *parts = NEW_ARRAY(exporter->ctx->arena, int32_t, count);
    for (int i = 0; i < count; i++) parts[i] = export_tensor(exporter, node_operand(exporter->node, i));
    int32_t y = emit(exporter, "PACK", result_like(exporter), parts, count);
    set_int(exporter, "values_count", count);
    set_int(exporter, "axis", arg_int(call, "axis"));
    return y;
}

static int32_t export_pad(Exporter *exporter, const Call *call) {
    int64_t widths[2 * MAX_RANK];
    int count = arg_ints(call, "pad_width", widths, 2 * MAX_RANK);
    if (arg_is(call, "pad_mode", "constant"))
        return padded_with(exporter, first_operand(exporter), widths, arg_float(call, "pad_value"));
    bool reflects = arg_is(call, "pad_mode", "reflect"), fits = reflects || arg_is(call, "pad_mode", "symmetric");
    for (int i = 0; i < count; i++) fits &= widths[i] <= arg_type(call, "data")->dims[i / 2].value - reflects;
    if (!fits) return refuse(exporter, "TFLite pads with a constant, or with one mirror image");
    int32_t y = EMIT(exporter, "MIRROR_PAD", result_like(exporter), first_operand(exporter),
                     add_ints(exporter, widths, (Shape){.rank = 2, .dims = {count / 2, 2}}));
    set_text(exporter, "mode", reflects ? "REFLECT" : "SYMMETRIC");
    return y;
}

static int32_t export_flip(Exporter *exporter, const Call *call) {
    int64_t axis = arg_int(call, "axis");
    return EMIT(exporter, "REVERSE_V2", result_like(exporter), first_operand(exporter), add_vector(exporter, &axis, 1));
}

static int32_t export_spread(Exporter *exporter, const Call *call) {
    Tensor result = result_like(exporter);
    int32_t x = first_operand(exporter);
    int rank = result.shape.rank;
    if (!arg_given(call, "repeats"))
        return EMIT(exporter, "BROADCAST_TO", result, x, add_vector(exporter, result.shape.dims, rank));
    Shape own = tensor_at(exporter, x).shape, widened = {rank};
    int64_t repeats[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        widened.dims[axis] = axis + own.rank >= rank ? own.dims[axis + own.rank - rank] : 1;
        repeats[axis] = result.shape.dims[axis] / MAX(widened.dims[axis], 1);
    }
    return EMIT(exporter, "TILE", result, reshaped(exporter, x, result.dtype, widened),
                add_vector(exporter, repeats, rank));
}

static int32_t export_take(Exporter *exporter, const Call *call) {
    if (!arg_is(call, "mode", "fast")) return refuse(exporter, "TFLite's GATHER needs every index in range");
    int64_t axis;
    int32_t x = along_one_axis(exporter, call, &axis),
            y = EMIT(exporter, "GATHER", result_like(exporter), x, operand(exporter, "indices"));
    set_int(exporter, "axis", axis);
    return y;
}

static int32_t export_gather_nd(Exporter *exporter, const Call *call) {
    int32_t x = first_operand(exporter), indices = operand(exporter, "indices");
    int64_t batch = arg_int(call, "batch_dims");
    if (batch == 0) return EMIT(exporter, "GATHER_ND", result_like(exporter), x, indices);
    Tensor places = tensor_at(exporter, indices);
    if (places.shape.dims[--places.shape.rank] != 1)
        return refuse(exporter, "TFLite gathers within a batch only along one axis");
    int32_t y =
        EMIT(exporter, "GATHER", result_like(exporter), x, reshaped(exporter, indices, places.dtype, places.shape));
    set_int(exporter, "axis", batch);
    set_int(exporter, "batch_dims", batch);
    return y;
}

// TFLite wants the start and the size in one type.
static int32_t export_dynamic_slice(Exporter *exporter, const Call *call) {
    Tensor result = result_like(exporter);
    Scalar storage = arg_type(call, "begin")->dtype.storage;
    if (storage != SCALAR_INT32 && storage != SCALAR_INT64)
        return refuse(exporter, "TFLite's SLICE starts at int32 or int64");
    Tensor *size = tensor_new(exporter->ctx->arena, PLAIN(storage), &(Shape){.rank = 1, .dims = {result.shape.rank}});
    for (int axis = 0; axis < result.shape.rank; axis++) tensor_set_int(size, axis, result.shape.dims[axis]);
    return EMIT(exporter, "SLICE", result, first_operand(exporter), operand(exporter, "begin"),
                add_value(exporter, *size));
}

const Export movement_exports[] = {
    {.op = "bitcast", .write = export_same_elements},
    {.op = "broadcast_to", .write = export_spread},
    {.op = "concat", .write = export_concat},
    {.op = "dynamic_slice", .write = export_dynamic_slice},
    {.op = "expand_dims", .write = export_same_elements},
    {.op = "flatten", .write = export_same_elements},
    {.op = "flip", .write = export_flip},
    {.op = "gather_nd", .write = export_gather_nd},
    {.op = "nn.batch_flatten", .write = export_same_elements},
    {.op = "nn.pad", .write = export_pad},
    {.op = "permute_dims", .write = export_transpose},
    {.op = "reshape", .write = export_same_elements},
    {.op = "split", .write = export_split},
    {.op = "squeeze", .write = export_same_elements},
    {.op = "stack", .write = export_stack},
    {.op = "strided_slice", .write = export_slice},
    {.op = "take", .write = export_take},
    {.op = "tile", .write = export_spread},
    {0},
};
