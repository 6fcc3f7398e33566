// Operators that pad, repeat or reverse a tensor along its axes.
#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/movement/selection.h"

enum { MAX_CHANNELS = 1 << 24 };

typedef enum Spread { PADDED, CYCLIC, REPEATED, FLIPPED } Spread;

// The modes stand in the order of `Border`.
static const char *const pad_modes[] = {"constant", "reflect", "symmetric", "replicate", "circular", NULL};

// How a call walks an axis on which its operand has `length` and its result has `count`. The operand has leading
// axes of length 1 where the result's rank is higher.
static Walk walk_of(const Call *call, int axis, int64_t length, int64_t count) {
    Walk walk = {.start = 0, .step = 1, .count = count};
    switch (*(const Spread *)call->op->variant) {
    case PADDED:
        walk.start = -arg_list(call, "pad_width").items[2 * axis].integer;
        while (!arg_is(call, "pad_mode", pad_modes[walk.border])) walk.border++;
        break;
    case CYCLIC: walk.border = BORDER_CIRCULAR; break;
    case REPEATED: walk.again = count > length ? count / length - 1 : 0; break;
    case FLIPPED:
        if (axis == arg_int(call, "axis")) walk = (Walk){.start = length - 1, .step = -1, .count = count};
        break;
    }
    return walk;
}

// The result's type, with per-channel scales spread as the elements are.
static const Type *infer_spread(Infer *in, const Lengths *lengths) {
    const Type *x = arg_type(in->call, infer_param(in, 0));
    DType dtype = x->dtype;
    if (dtype_per_channel(dtype)) {
        int axis = dtype.quant->axis + lengths->rank - x->rank;
        if (!lengths->are_known || !dim_is_static(lengths->dims[axis]) || lengths->dims[axis].value > MAX_CHANNELS)
            return infer_fail(in, NULL,
                              "needs a static length, of at most %d, on an axis whose channels have scales "
                              "of their own",
                              MAX_CHANNELS);
        Walk walk = walk_of(in->call, axis, dtype.quant->count, lengths->dims[axis].value);
        dtype = dtype_walked(in->ctx->arena, dtype_on_axis(in->ctx->arena, dtype, axis), axis, walk);
    }
    return infer_tensor(in, dtype, lengths);
}

static bool spread_from(Run *run, const Shape *from) {
    const Shape *to = &run->out->shape;
    Shape raised = {.rank = to->rank};
    for (int axis = 0, source = from->rank - to->rank; axis < to->rank; axis++, source++)
        raised.dims[axis] = source < 0 ? 1 : from->dims[source];
    Selection selection = select_all(run->scratch, &raised);
    for (int axis = 0; axis < to->rank; axis++)
        select_walk(run->scratch, &selection, axis, walk_of(run->call, axis, raised.dims[axis], to->dims[axis]));
    selection_read(&selection, run_operand(run, 0), run->out);
    return true;
}

static bool run_spread(Run *run) {
    return spread_from(run, &run_operand(run, 0)->shape);
}

// ---- Padding

static const Type *infer_pad(Infer *in) {
    Context *ctx = in->ctx;
    const Type *x = arg_type(in->call, "data");
    List widths = arg_list(in->call, "pad_width");
    int border = infer_choice(in, "pad_mode", pad_modes);
    if (border < 0) return NULL;
    if (arg_is_untyped(in->call, "data")) return x;
    if (x->rank == UNKNOWN_RANK) return infer_fail(in, "data", "needs to know the rank of `data`");
    if (widths.count != 2 * x->rank || !value_is_sequence(arg(in->call, "pad_width")))
        return infer_fail(in, "pad_width", "needs %d widths, one before and one after each axis, but got %s",
                          2 * x->rank, value_text(ctx, arg(in->call, "pad_width")));
    Lengths lengths = lengths_of(x);
    for (int axis = 0; x->dims && axis < x->rank; axis++) {
        int64_t before = widths.items[2 * axis].integer, after = widths.items[2 * axis + 1].integer;
        if (MIN(before, after) < INT32_MIN) return infer_fail(in, "pad_width", "cannot remove that many elements");
        Dim length = dim_add(ctx, dim_add(ctx, x->dims[axis], dim_const(before)), dim_const(after));
        if (dim_is_static(length) && length.value < 0)
            return infer_fail(in, "pad_width", "would leave axis %d with a length of %s", axis, dim_text(ctx, length));
        if (border != BORDER_NOTHING && dim_is(x->dims[axis], 0) && !dim_is(length, 0))
            return infer_fail(in, "data", "has nothing to copy on axis %d, which is empty", axis);
        lengths.dims[axis] = length;
    }
    return infer_spread(in, &lengths);
}

static bool run_pad(Run *run) {
    tensor_fill(run->out, value_float(arg_float(run->call, "pad_value")));
    return run_spread(run);
}

// ---- Repeating

static const Type *infer_broadcast_to(Infer *in) {
    const Type *shape = infer_shape_arg(in, "shape");
    if (!infer_broadcasts_to(in, "x", shape)) return NULL;
    Lengths lengths = lengths_of(shape);
    return infer_spread(in, &lengths);
}

static const Type *infer_tile(Infer *in) {
    const Type *x = arg_type(in->call, "data");
    Value given = arg(in->call, "repeats");
    int count = value_is_sequence(given) ? given.list->count : 1;
    int64_t repeats[MAX_RANK];
    if (!infer_result_rank(in, count) || !infer_ints(in, "repeats", count, 0, repeats)) return NULL;
    Lengths lengths = lengths_of(x);
    if (x->rank == UNKNOWN_RANK) return infer_spread(in, &lengths);
    while (lengths.rank < count) lengths_insert(&lengths, 0, dim_const(1));
    for (int i = 0; i < count; i++) {
        Dim *length = &lengths.dims[lengths.rank - count + i];
        *length = dim_mul(in->ctx, *length, dim_const(repeats[i]));
    }
    return infer_spread(in, &lengths);
}

static const Type *infer_repeat(Infer *in) {
    const Type *x = arg_type(in->call, "data");
    Dim repeats = dim_const(arg_int(in->call, "repeats"));
    Lengths lengths = lengths_of(x);
    int axis = 0;
    if (repeats.value < 0) return infer_fail(in, "repeats", "cannot repeat a negative number of times");
    if (arg_given(in->call, "axis")) {
        if (!infer_axis(in, "axis", x->rank, &axis)) return NULL;
    } else if (dtype_per_channel(x->dtype)) {
        return infer_fail(in, "data", "needs an `axis` for a tensor that is quantised per channel");
    } else {
        lengths.rank = 1;
        if (x->dims) lengths.dims[0] = dim_product(in->ctx, x->dims, x->rank);
    }
    if (x->dims) lengths.dims[axis] = dim_mul(in->ctx, lengths.dims[axis], repeats);
    return infer_spread(in, &lengths);
}

static bool run_repeat(Run *run) {
    if (arg_given(run->call, "axis")) return run_spread(run);
    return spread_from(run, &(Shape){.rank = 1, .dims = {tensor_count(run_operand(run, 0))}});
}

// ---- Reversing

static const Type *infer_flip(Infer *in) {
    const Type *x = arg_type(in->call, "data");
    Lengths lengths = lengths_of(x);
    int axis;
    return infer_axis(in, "axis", x->rank, &axis) ? infer_spread(in, &lengths) : NULL;
}

static const Type *infer_reverse_sequence(Infer *in) {
    const Type *x = arg_type(in->call, "data");
    int sequence_axis, batch_axis;
    if (!infer_rank(in, "seq_lengths", 1) || !infer_integer(in, "seq_lengths") ||
        !infer_axis(in, "seq_axis", x->rank, &sequence_axis) || !infer_axis(in, "batch_axis", x->rank, &batch_axis))
        return NULL;
    if (sequence_axis == batch_axis) return infer_fail(in, "seq_axis", "needs `seq_axis` and `batch_axis` to differ");
    return infer_same_length(in, "data", batch_axis, "seq_lengths", 0) ? x : NULL;
}

static bool run_reverse_sequence(Run *run) {
    const Tensor *x = run_operand(run, 0), *lengths = run_operand(run, 1);
    int sequence_axis = (int)arg_int(run->call, "seq_axis"), batch_axis = (int)arg_int(run->call, "batch_axis");
    int64_t index[MAX_RANK] = {0}, stride = shape_product(&x->shape, sequence_axis + 1, x->shape.rank);
    for (int64_t i = 0, count = tensor_count(x); i < count; i++, shape_next(&x->shape, index)) {
        int64_t length = clamp(tensor_get_int(lengths, index[batch_axis]), 0, x->shape.dims[sequence_axis]);
        int64_t step = index[sequence_axis];
        element_copy(run->out, i, x, step < length ? i + (length - 1 - 2 * step) * stride : i);
    }
    return true;
}

#define WALKS(how) VARIANT(Spread, how)

const Op spread_ops[] = {
    {"nn.pad", "data: Tensor, pad_width: ints, pad_mode: str = \"constant\", pad_value: float = 0.0",
     "Pads before and after each axis. The modes are constant, reflect, symmetric, replicate and circular.",
     OP_ANY_DTYPE, infer_pad, run_pad, WALKS(PADDED)},
    {"broadcast_to", "x: Tensor, shape: shape", "Repeats a tensor along new axes and those of length 1.", OP_ANY_DTYPE,
     infer_broadcast_to, run_spread, WALKS(CYCLIC)},
    {"tile", "data: Tensor, repeats: ints", "Repeats the whole tensor along each of its last axes.", OP_ANY_DTYPE,
     infer_tile, run_spread, WALKS(CYCLIC)},
    {"repeat", "data: Tensor, repeats: int, axis: int = None",
     "Repeats each element along an axis, or in the flattened tensor.", OP_ANY_DTYPE, infer_repeat, run_repeat,
     WALKS(REPEATED)},
    {"flip", "data: Tensor, axis: int", "Reverses an axis.", OP_ANY_DTYPE, infer_flip, run_spread, WALKS(FLIPPED)},
    {"reverse_sequence", "data: Tensor, seq_lengths: Tensor, seq_axis: int = 1, batch_axis: int = 0",
     "Reverses the first `seq_lengths[b]` steps of each sequence `b` of a batch.", OP_QUANTISED, infer_reverse_sequence,
     run_reverse_sequence},
    {0},
};
