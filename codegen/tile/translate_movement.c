// The operators that only move elements. They become views, and planning makes copies only where it must.
#include "codegen/tile/translate.h"

enum { LONGEST_REVERSAL = 64 };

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

// Transfers cannot run backwards, so each index is a part of its own.
static Step *reversed_slice(StepBuilder *builder, Step *x, int axis, int64_t start, int64_t count, int64_t step) {
    Step *parts[LONGEST_REVERSAL];
    for (int64_t i = 0; i < count; i++) parts[i] = step_slice(builder, x, axis, start + i * step, 1, 1);
    return step_concat(builder, parts, (int)count, axis);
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

static Step *translate_concat(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    List tensors = arg_list(call, "tensors");
    Step **parts = NEW_ARRAY(builder->arena, Step *, tensors.count);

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
    {0},
};
