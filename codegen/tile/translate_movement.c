// The operators that only move elements. They become views, and planning makes copies only where it must.
#include "codegen/tile/translate.h"
#include "sema/ops/elements.h"

static Shape result_shape(const Translator *translator) {
    return type_to_shape(translated_type(translator));
}

static Step *translate_reshape(Translator *translator, const Call *call, int variant) {
    (void)variant;
    Shape shape = result_shape(translator);
    Step *x = translated_operand(translator, call, 0);
    Scalar scalar = translated_type(translator)->dtype.storage;
    if (scalar == x->scalar) return step_reshape(&translator->builder, x, &shape);
    return step_new(&translator->builder, STEP_RESHAPE, scalar, &shape, &x, 1);
}

static Step *translate_permute(Translator *translator, const Call *call, int variant) {
    (void)variant;
    int64_t given[MAX_RANK];
    int axes[MAX_RANK];
    for (int count = arg_ints(call, "axes", given, MAX_RANK); count-- > 0;) axes[count] = (int)given[count];
    return step_permute(&translator->builder, translated_operand(translator, call, 0), axes);
}

static Step *translate_slice(Translator *translator, const Call *call, int variant) {
    (void)variant;
    int64_t axes[MAX_RANK], starts[MAX_RANK], steps[MAX_RANK];
    int count = arg_ints(call, "axes", axes, MAX_RANK);
    arg_ints(call, "begin", starts, MAX_RANK);
    arg_ints(call, "strides", steps, MAX_RANK);
    Shape shape = result_shape(translator);
    Step *x = translated_operand(translator, call, 0);
    for (int i = 0; i < count; i++) {
        int64_t length = shape.dims[axes[i]];
        if (steps[i] < 0 && length > 1) return translate_refuse(translator, "transfers cannot run backwards");
        if (starts[i] < 0 || starts[i] + (length - 1) * steps[i] >= x->shape.dims[axes[i]])
            return translate_refuse(translator, "the slice passes the end of its axis");
        x = step_slice(&translator->builder, x, (int)axes[i], starts[i], length, steps[i]);
    }
    return x;
}

static Step *translate_split(Translator *translator, const Call *call, int variant) {
    (void)variant;
    const Type *type = translated_type(translator);
    Step *x = translated_operand(translator, call, 0),
         **fields = NEW_ARRAY(translator->builder.arena, Step *, type->count);
    int axis = (int)arg_int(call, "axis");
    int64_t start = 0;
    for (int i = 0; i < type->count; i++) {
        int64_t length = type->fields[i]->dims[axis].value;
        fields[i] = step_slice(&translator->builder, x, axis, start, length, 1);
        start += length;
    }
    if (start != x->shape.dims[axis]) return translate_refuse(translator, "its sections overlap");
    return translate_fields(translator, fields);
}

static Step *translate_broadcast(Translator *translator, const Call *call, int variant) {
    (void)variant;
    Shape shape = result_shape(translator);
    return step_broadcast(&translator->builder, translated_operand(translator, call, 0), &shape);
}

// A concat, or with `stacks` a stack.
static Step *translate_join(Translator *translator, const Call *call, int stacks) {
    StepBuilder *builder = &translator->builder;
    List tensors = arg_list(call, "tensors");
    Step **parts = NEW_ARRAY(builder->arena, Step *, tensors.count);
    int axis = (int)arg_int(call, "axis");
    Shape layer = result_shape(translator);
    layer.dims[axis] = 1;
    for (int i = 0; i < tensors.count; i++) {
        Node *part = tensors.items[i].node;
        DType to = translated_type(translator)->dtype;
        parts[i] = translated(translator, part);
        if (stacks) parts[i] = step_reshape(builder, parts[i], &layer);
        if (dtype_equal(part->type->dtype, to)) continue;
        if (scalar_bytes(parts[i]->scalar) != 1 || dtype_per_channel(to))
            return translate_refuse(translator,
                                    "it changes the quantisation of an operand that is not 8 bits per tensor");
        const Tensor *table = requantised(builder->arena, every_code(builder->arena, part->type->dtype), to);
        parts[i] = step_lookup(builder, parts[i], to.storage, table->data);
    }
    return step_concat(builder, parts, tensors.count, axis);
}

static Step *translate_pad(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    DType dtype = operand_dtype(call, 0);
    if (!arg_is(call, "pad_mode", "constant") || dtype_per_channel(dtype))
        return translate_refuse(translator, "the NPU pads only with one constant");
    Tensor *value = tensor_new(builder->arena, dtype, &(Shape){0});
    tensor_fill(value, arg(call, "pad_value"));
    int64_t widths[2 * MAX_RANK] = {0};
    arg_ints(call, "pad_width", widths, 2 * MAX_RANK);
    Step *x = translated_operand(translator, call, 0),
         *fill = step_constant(builder, x->scalar, &value->shape, value->data);
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        Step *parts[3];
        int count = 0;
        for (int side = 0; side < 2; side++) {
            Shape border = x->shape;
            border.dims[axis] = widths[2 * axis + side];
            if (border.dims[axis] < 0) return translate_refuse(translator, "a width is negative");
            if (border.dims[axis] > 0) parts[count++] = step_broadcast(builder, fill, &border);
            if (side == 0) parts[count++] = x;
        }
        x = step_concat(builder, parts, count, axis);
    }
    return x;
}

#define MOVES(name, translation, variant)                                                                              \
    { name, translation, translation, variant }

const Translatable translatable_movement[] = {
    MOVES("reshape", translate_reshape, 0),
    MOVES("flatten", translate_reshape, 0),
    MOVES("nn.batch_flatten", translate_reshape, 0),
    MOVES("squeeze", translate_reshape, 0),
    MOVES("expand_dims", translate_reshape, 0),
    MOVES("bitcast", translate_reshape, 0),
    MOVES("permute_dims", translate_permute, 0),
    MOVES("strided_slice", translate_slice, 0),
    MOVES("split", translate_split, 0),
    MOVES("broadcast_to", translate_broadcast, 0),
    MOVES("concat", translate_join, false),
    MOVES("stack", translate_join, true),
    MOVES("nn.pad", translate_pad, 0),
    {0},
};
