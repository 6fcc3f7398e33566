// The operators that only move elements. They become views, and planning makes copies only where it must.
#include "codegen/tile/ops/translate.h"

// A reversal takes a copy for each index, so a longer one is left to the host to keep the stream short.
enum { LONGEST_REVERSAL = 64 };

static Shape result_shape(const Translator *translator) {
    return type_to_shape(translated_type(translator));
}

static TileStep *translate_reshape(Translator *translator, const Call *call, int variant) {
    (void)variant;
    Shape shape = result_shape(translator);
    TileStep *x = translated_operand(translator, call, 0);
    Scalar scalar = translated_type(translator)->dtype.storage;
    if (scalar == x->scalar) return step_reshape(&translator->builder, x, &shape);
    return step_new(&translator->builder, STEP_RESHAPE, scalar, &shape, &x, 1);
}

static TileStep *translate_permute(Translator *translator, const Call *call, int variant) {
    (void)variant;
    int64_t given[MAX_RANK];
    int axes[MAX_RANK];
    for (int count = arg_ints(call, "axes", given, MAX_RANK); count-- > 0;) axes[count] = (int)given[count];
    return step_permute(&translator->builder, translated_operand(translator, call, 0), axes);
}

// Transfers cannot run backwards, so each index is a part of its own.
static TileStep *reversed_slice(StepBuilder *builder, TileStep *x, int axis, int64_t start, int64_t count,
                                int64_t step) {
    TileStep *parts[LONGEST_REVERSAL];
    for (int64_t i = 0; i < count; i++) parts[i] = step_slice(builder, x, axis, start + i * step, 1, 1);
    return step_concat(builder, parts, (int)count, axis);
}

static TileStep *translate_slice(Translator *translator, const Call *call, int variant) {
    (void)variant;
    int64_t axes[MAX_RANK], starts[MAX_RANK], steps[MAX_RANK];
    int count = arg_ints(call, "axes", axes, MAX_RANK);
    arg_ints(call, "begin", starts, MAX_RANK);
    arg_ints(call, "strides", steps, MAX_RANK);
    Shape shape = result_shape(translator);
    TileStep *x = translated_operand(translator, call, 0);
    for (int i = 0; i < count; i++) {
        int64_t length = shape.dims[axes[i]];
        int64_t last = starts[i] + (length - 1) * steps[i];
        if (steps[i] < 0 && length > LONGEST_REVERSAL)
            return translate_refuse(translator, "the NPU reverses at most %d indices", LONGEST_REVERSAL);
        if (MIN(starts[i], last) < 0 || MAX(starts[i], last) >= x->shape.dims[axes[i]])
            return translate_refuse(translator, "the slice passes the end of its axis");
        x = (steps[i] < 0 ? reversed_slice : step_slice)(&translator->builder, x, (int)axes[i], starts[i], length,
                                                         steps[i]);
    }
    return x;
}

static TileStep *translate_split(Translator *translator, const Call *call, int variant) {
    (void)variant;
    const Type *type = translated_type(translator);
    TileStep *x = translated_operand(translator, call, 0),
             **fields = NEW_ARRAY(translator->builder.arena, TileStep *, type->count);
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

static TileStep *translate_broadcast(Translator *translator, const Call *call, int variant) {
    (void)variant;
    Shape shape = result_shape(translator);
    return step_broadcast(&translator->builder, translated_operand(translator, call, 0), &shape);
}

static TileStep *translate_concat(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    List tensors = arg_list(call, "tensors");
    TileStep **parts = NEW_ARRAY(builder->arena, TileStep *, tensors.count);

    for (int i = 0; i < tensors.count; i++) {
        Node *part = tensors.items[i].node;
        DType to = translated_type(translator)->dtype;
        parts[i] = translated(translator, part);

        if (dtype_equal(part->type->dtype, to)) continue;
        if (scalar_bytes(parts[i]->scalar) != 1 || dtype_per_channel(to))
            return translate_refuse(translator,
                                    "it changes the quantisation of an operand that is not 8 bits per tensor");
        const Tensor *table = requantised(builder->arena, every_code(builder->arena, part->type->dtype), to);
        parts[i] = step_lookup(builder, parts[i], to.storage, table->data);
    }
    return step_concat(builder, parts, tensors.count, (int)arg_int(call, "axis"));
}

// Guesses the strides of an axis whose index i lies at `places[i * pitch]`. The caller checks the guess.
static RegionAxis axis_through(const int32_t *places, int64_t length, int64_t pitch) {
    RegionAxis axis = {.length = length, .stride = length > 1 ? places[pitch] : 0};
    for (int64_t i = 2; i < length; i++)
        if (places[i * pitch] != i * axis.stride)
            return (RegionAxis){.length = length, .stride = axis.stride, .block = i, .block_stride = places[i * pitch]};
    return axis;
}

// The operator's own kernel shows where each element goes, by moving the numbers from 1 up.
static TileStep *translate_layout(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    TileStep *x = translated_operand(translator, call, 0);
    Shape shape = result_shape(translator);
    int64_t count = shape_count(&x->shape), room = shape_count(&shape);
    bool pads_with_zeros = !arg_given(call, "pad_value") || arg_float(call, "pad_value") == 0;
    if (room > count && (!pads_with_zeros || operand_dtype(call, 0).quant))
        return translate_refuse(translator, "the NPU fills the gaps of a layout only with plain zeros");
    if (x->shape.rank == 0) return translate_refuse(translator, "it has no axes");
    if (!shape_fits(&shape, SCALAR_INT32) || !shape_fits(&x->shape, SCALAR_INT32))
        return translate_refuse(translator, "a tensor is too large");
    Tensor *ramp = tensor_new(builder->arena, PLAIN(SCALAR_INT32), &x->shape);
    for (int64_t i = 0; i < count; i++) tensor_set_int(ramp, i, i + 1);
    const Tensor *moved = translate_by_kernel(translator, call, ramp, ramp->dtype, &shape);
    if (!moved) return NULL;
    int32_t *places = NEW_ARRAY(builder->arena, int32_t, count + 1) + 1;
    for (int64_t i = 0; i < room; i++) places[tensor_get_int(moved, i) - 1] = (int32_t)i;

    Region layout = region_dense(builder->machine->roles[ROLE_MAIN], x->scalar, &shape), scatter = layout;
    scatter.rank = x->shape.rank;
    for (int axis = 0; axis < scatter.rank; axis++)
        scatter.axes[axis] =
            axis_through(places, x->shape.dims[axis], shape_product(&x->shape, axis + 1, scatter.rank));
    int64_t index[MAX_RANK] = {0};
    for (int64_t i = 0; i < count; i++, shape_next(&x->shape, index)) {
        int64_t place = 0;
        for (int axis = 0; axis < scatter.rank; axis++) place += region_axis_offset(&scatter.axes[axis], index[axis]);
        if (place != places[i]) return translate_refuse(translator, "strides and blocks cannot express its map");
    }
    return step_pack(builder, x, &scatter, &layout, room);
}

#define MOVES(name, translation)                                                                                       \
    { name, translation, translation }

const Translatable translatable_movement[] = {
    MOVES("reshape", translate_reshape),
    MOVES("flatten", translate_reshape),
    MOVES("nn.batch_flatten", translate_reshape),
    MOVES("squeeze", translate_reshape),
    MOVES("expand_dims", translate_reshape),
    MOVES("bitcast", translate_reshape),
    MOVES("permute_dims", translate_permute),
    MOVES("strided_slice", translate_slice),
    MOVES("split", translate_split),
    MOVES("broadcast_to", translate_broadcast),
    MOVES("concat", translate_concat),
    MOVES("layout_transform", translate_layout),
    {0},
};
