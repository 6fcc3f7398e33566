// Joining tensors along an axis, and splitting one.
#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/movement/selection.h"
#include "sema/ops/quantised/kernels.h"

enum { MAX_SECTIONS = 1 << 16 };

static bool infer_common_rank(Infer *in, OperandTypes parts, int *rank) {
    *rank = UNKNOWN_RANK;
    for (int i = 0; i < parts.count; i++) {
        int found = parts.items[i]->rank;
        if (found != UNKNOWN_RANK && *rank != UNKNOWN_RANK && found != *rank)
            return infer_fail(in, "tensors", "needs tensors of one rank, but item %d has rank %d and an earlier one %d",
                              i, found, *rank);
        *rank = MAX(*rank, found);
    }
    return true;
}

static void label_part(Infer *in, int index) {
    const Node *part = arg_list(in->call, "tensors").items[index].node;
    add_label(in->ctx, part->span, "item %d has shape %s", index,
              dims_text(in->ctx, part->type->dims, part->type->rank));
}

// The lengths that the parts share, with the sum of theirs on `joined_axis`, which may be -1.
static bool infer_joined_lengths(Infer *in, OperandTypes parts, int joined_axis, Lengths *lengths) {
    Context *ctx = in->ctx;
    bool are_known = true;
    int first = -1;
    for (int i = 0; i < parts.count; i++) {
        const Type *part = parts.items[i];
        are_known &= part->dims != NULL;
        if (part->dims && first < 0) *lengths = lengths_of(parts.items[first = i]);
        for (int axis = 0; part->dims && i != first && axis < part->rank; axis++) {
            Dim *length = &lengths->dims[axis];
            if (axis == joined_axis) {
                *length = dim_add(ctx, *length, part->dims[axis]);
            } else if (dim_differs(*length, part->dims[axis])) {
                infer_fail(in, "tensors", "needs the same length on axis %d, but item %d has %s and item %d has %s",
                           axis, first, dim_text(ctx, *length), i, dim_text(ctx, part->dims[axis]));
                label_part(in, first);
                label_part(in, i);
                return false;
            } else {
                are_known &= dim_equal(*length, part->dims[axis]);
            }
        }
    }
    lengths->are_known = are_known;
    return true;
}

// Parts that are joined along their channels keep their own scales.
static bool join_channels(Infer *in, OperandTypes parts, int axis, DType *dtype) {
    Arena *arena = in->ctx->arena;
    VEC(float) scales = {0};
    VEC(int32_t) zero_points = {0};
    for (int i = 0; i < parts.count; i++) {
        DType part = parts.items[i]->dtype;
        if (dtype_channel_axis(part) != axis || part.storage != parts.items[0]->dtype.storage)
            return infer_fail(in, "tensors",
                              "needs every item to have item 0's storage and channel axis, but item %d "
                              "is %s",
                              i, dtype_text(arena, part));
        for (int channel = 0; channel < part.quant->count; channel++) {
            vec_push(arena, &scales, dtype_scale(part, channel));
            vec_push(arena, &zero_points, dtype_zero_point(part, channel));
        }
    }
    Quant quant = {.count = scales.count, .axis = axis, .scales = scales.items, .zero_points = zero_points.items};
    *dtype = (DType){.storage = parts.items[0]->dtype.storage, .quant = COPY_ARRAY(arena, Quant, &quant, 1)};
    return true;
}

// Parts that have one scale each are brought to `out_dtype`, which is by default the type of the first.
static bool infer_concat_dtype(Infer *in, OperandTypes parts, int axis, DType *dtype) {
    Arena *arena = in->ctx->arena;
    DType first = parts.items[0]->dtype;
    if (!first.quant || dtype_per_channel(first)) {
        if (arg_given(in->call, "out_dtype"))
            return infer_fail(in, "out_dtype", "takes `out_dtype` only for tensors that have one scale each");
        if (first.quant && first.quant->axis == axis) return join_channels(in, parts, axis, dtype);
        return infer_common_dtype(in, "tensors", parts, dtype);
    }
    *dtype = infer_dtype_or(in, "out_dtype", first);
    if (!dtype->quant || dtype_per_channel(*dtype))
        return infer_fail(in, "out_dtype", "needs `out_dtype` to have one scale, as the tensors do");
    for (int i = 0; i < parts.count; i++) {
        DType part = parts.items[i]->dtype;
        if (!part.quant || dtype_per_channel(part) || part.storage != dtype->storage)
            return infer_fail(in, "tensors", "cannot bring item %d from %s to %s", i, dtype_text(arena, part),
                              dtype_text(arena, *dtype));
    }
    infer_set(in, "out_dtype", value_dtype(arena, *dtype));
    return true;
}

static const Type *infer_concat(Infer *in) {
    OperandTypes parts;
    Lengths lengths = {0};
    DType dtype;
    int axis;
    if (!infer_tensors(in, "tensors", &parts) || !infer_common_rank(in, parts, &lengths.rank)) return NULL;
    if (!arg_given(in->call, "axis") && lengths.rank > 1)
        return infer_fail(in, "axis", "takes `axis=None` only for vectors");
    if (!infer_axis(in, "axis", lengths.rank, &axis) || !infer_concat_dtype(in, parts, axis, &dtype)) return NULL;
    return infer_joined_lengths(in, parts, axis, &lengths) ? infer_tensor(in, dtype, &lengths) : NULL;
}

static const Type *infer_stack(Infer *in) {
    OperandTypes parts;
    Lengths lengths = {0};
    DType dtype;
    int axis;
    if (!infer_tensors(in, "tensors", &parts) || !infer_common_rank(in, parts, &lengths.rank)) return NULL;
    if (!infer_common_dtype(in, "tensors", parts, &dtype)) return NULL;
    if (lengths.rank == UNKNOWN_RANK) return infer_ranked(in, dtype, UNKNOWN_RANK);
    if (!infer_result_rank(in, lengths.rank + 1) || !infer_axis(in, "axis", lengths.rank + 1, &axis)) return NULL;
    if (!infer_joined_lengths(in, parts, -1, &lengths)) return NULL;
    lengths_insert(&lengths, axis, dim_const(parts.count));
    int channel_axis = dtype_channel_axis(dtype);
    return infer_tensor(in, dtype_on_axis(in->ctx->arena, dtype, channel_axis + (channel_axis >= axis)), &lengths);
}

// Both joins lay the parts side by side in each row of the axes before theirs.
static bool run_join(Run *run) {
    Tensor *out = run->out;
    if (tensor_count(out) == 0) return true;
    size_t rows = (size_t)shape_product(&out->shape, 0, (int)arg_int(run->call, "axis"));
    size_t pitch = tensor_bytes(out) / rows;
    char *column = out->data;
    List parts = arg_list(run->call, "tensors");
    vec_each(item, &parts) {
        const Tensor *part = item->tensor;
        if (arg_given(run->call, "out_dtype")) part = requantised(run->scratch, part, out->dtype);
        size_t width = tensor_bytes(part) / rows;
        for (size_t row = 0; width && row < rows; row++)
            memcpy(column + row * pitch, (const char *)part->data + row * width, width);
        column += width;
    }
    return true;
}

// ---- Splitting

static int section_count(const Call *call) {
    Value sections = arg(call, "indices_or_sections");
    return value_is_sequence(sections) ? sections.list->count + 1 : (int)sections.integer;
}

// Where section `index` starts, on an axis of `length`. The one after the last starts at the end.
static Dim section_start(Context *ctx, const Call *call, int index, Dim length) {
    Value sections = arg(call, "indices_or_sections");
    int count = section_count(call);
    if (index == 0 || index == count) return index ? length : dim_const(0);
    if (value_is_sequence(sections))
        return dim_min(ctx, dim_const(MAX(sections.list->items[index - 1].integer, 0)), length);
    Dim size = dim_floordiv(ctx, dim_add(ctx, length, dim_const(count - 1)), dim_const(count));
    Dim start = dim_mul(ctx, size, dim_const(index));
    return dim_is_static(length) ? dim_min(ctx, start, length) : start;
}

static const Type *infer_section(Infer *in, const Type *x, int axis, int index) {
    Context *ctx = in->ctx;
    Lengths lengths = lengths_of(x);
    if (!x->dims) return infer_tensor(in, x->dtype, &lengths);
    Dim start = section_start(ctx, in->call, index, x->dims[axis]);
    Dim size = dim_sub(ctx, section_start(ctx, in->call, index + 1, x->dims[axis]), start);
    if (value_is_sequence(arg(in->call, "indices_or_sections"))) size = dim_max(ctx, size, dim_const(0));
    lengths.dims[axis] = size;
    return infer_tensor(
        in, dtype_walked(ctx->arena, x->dtype, axis, (Walk){.start = start.value, .step = 1, .count = size.value}),
        &lengths);
}

static const Type *infer_split(Infer *in) {
    const Type *x = arg_type(in->call, "x");
    Value sections = arg(in->call, "indices_or_sections");
    int axis;
    if (!value_is_sequence(sections) && (sections.integer < 1 || sections.integer > MAX_SECTIONS))
        return infer_fail(in, "indices_or_sections", "needs from 1 to %d sections, not %lld", MAX_SECTIONS,
                          (long long)sections.integer);
    if (!infer_axis(in, "axis", x->rank, &axis)) return NULL;
    int count = section_count(in->call);
    if (count == 1) return x;
    const Type **fields = NEW_ARRAY(in->ctx->arena, const Type *, count);
    for (int i = 0; i < count; i++) fields[i] = infer_section(in, x, axis, i);
    return type_tuple(in->ctx, fields, count);
}

static bool run_split(Run *run) {
    const Tensor *x = run_operand(run, 0);
    int axis = (int)arg_int(run->call, "axis");
    Selection whole = select_all(run->scratch, &x->shape);
    for (int i = 0; i < section_count(run->call); i++) {
        Selection section = whole;
        int64_t start = section_start(run->ctx, run->call, i, dim_const(x->shape.dims[axis])).value;
        select_walk(run->scratch, &section, axis,
                    (Walk){.start = start, .step = 1, .count = run->out[i].shape.dims[axis]});
        selection_read(&section, x, &run->out[i]);
    }
    return true;
}

const Op join_ops[] = {
    {"concat", "tensors: Tensors, axis: int = 0, *, out_dtype: dtype = None", "Joins tensors along an axis.",
     OP_ANY_DTYPE, infer_concat, run_join},
    {"stack", "tensors: Tensors, axis: int = 0", "Joins tensors of one shape along a new axis.", OP_ANY_DTYPE,
     infer_stack, run_join},
    {"split", "x: Tensor, indices_or_sections: ints, axis: int = 0",
     "Cuts an axis at some indices, or into a number of equal sections of which the last may be shorter.", OP_ANY_DTYPE,
     infer_split, run_split},
    {0},
};
