// The operators that only move elements. They become views, and planning makes copies only where it must.
#include "codegen/tile/ops/translate.h"
#include "sema/interpreter.h"
#include "sema/ops/op.h"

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

// Transfers cannot run backwards.
static bool runs_forwards(const Node *node) {
    int64_t steps[MAX_RANK];
    for (int count = arg_ints(&node->call, "strides", steps, MAX_RANK); count-- > 0;)
        if (steps[count] < 0) return false;
    return true;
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
        if (starts[i] < 0 || last >= x->shape.dims[axes[i]])
            return translate_refuse(translator, "the slice passes the end of its axis");
        x = step_slice(&translator->builder, x, (int)axes[i], starts[i], length, steps[i]);
    }
    return x;
}

static TileStep *translate_broadcast(Translator *translator, const Call *call, int variant) {
    (void)variant;
    Shape shape = result_shape(translator);
    return step_broadcast(&translator->builder, translated_operand(translator, call, 0), &shape);
}

static bool keeps_types(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (!dtype_equal(node_operand(node, i)->type->dtype, node->type->dtype)) return false;
    return true;
}

static TileStep *translate_concat(Translator *translator, const Call *call, int variant) {
    (void)variant;
    List tensors = arg_list(call, "tensors");
    TileStep **parts = NEW_ARRAY(translator->builder.arena, TileStep *, tensors.count);
    for (int i = 0; i < tensors.count; i++) parts[i] = translated(translator, tensors.items[i].node);
    return step_concat(&translator->builder, parts, tensors.count, (int)arg_int(call, "axis"));
}

// What the call's own kernel makes of another operand, as a tensor of that shape. Refuses if the kernel fails.
static const Tensor *moved_by_kernel(Translator *translator, const Call *call, Tensor *operand, const Shape *shape) {
    Context *ctx = translator->builder.ctx;
    Arena *arena = translator->builder.arena;
    Call trial = {.op = call->op,
                  .signature = call->signature,
                  .args = COPY_ARRAY(arena, Value, call->args, call->signature->count)};
    trial.args[0] = value_tensor(operand);
    int mark = diagnostics_mark(ctx);
    Value result = run_kernel(ctx, arena, &trial, type_static(ctx, operand->dtype, shape), NO_SPAN);
    const Diagnostic *failure = diagnostics_retract(ctx, mark);
    if (failure) translate_refuse(translator, "%s", failure->message);
    return failure ? NULL : result.tensor;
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
    if (room > count && (!pads_with_zeros || translated_type(translator)->dtype.quant))
        return translate_refuse(translator, "the NPU fills the gaps of a layout only with plain zeros");
    if (x->shape.rank == 0) return translate_refuse(translator, "it has no axes");
    if (!shape_fits(&shape, SCALAR_INT32) || !shape_fits(&x->shape, SCALAR_INT32))
        return translate_refuse(translator, "a tensor is too large");
    Tensor *ramp = tensor_new(builder->arena, PLAIN(SCALAR_INT32), &x->shape);
    for (int64_t i = 0; i < count; i++) tensor_set_int(ramp, i, i + 1);
    const Tensor *moved = moved_by_kernel(translator, call, ramp, &shape);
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
    { name, translation, .takes_quantised = true }

const Translatable translatable_movement[] = {
    MOVES("reshape", translate_reshape),
    MOVES("flatten", translate_reshape),
    MOVES("nn.batch_flatten", translate_reshape),
    MOVES("squeeze", translate_reshape),
    MOVES("expand_dims", translate_reshape),
    MOVES("bitcast", translate_reshape),
    MOVES("permute_dims", translate_permute),
    {"strided_slice", translate_slice, .takes_quantised = true, .takes = runs_forwards},
    MOVES("broadcast_to", translate_broadcast),
    {"concat", translate_concat, .takes_quantised = true, .takes = keeps_types},
    MOVES("layout_transform", translate_layout),
    {0},
};
