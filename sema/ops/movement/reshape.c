// Operators that give a tensor's elements another shape or order, and keep each of them once.
#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/movement/selection.h"

// The axis of `to` that alone tells which channel an element of `from` belongs to, or -1. One of the same length
// is preferred, and of those the one nearest to where the channels were.
static int reshaped_channel_axis(const Shape *from, int channel_axis, const Shape *to) {
    int64_t length = from->dims[channel_axis], stride = shape_product(from, channel_axis + 1, from->rank);
    int found = -1;
    for (int axis = 0; axis < to->rank; axis++) {
        int64_t inner = shape_product(to, axis + 1, to->rank);
        if (stride % inner != 0 || inner * to->dims[axis] % (stride * length) != 0) continue;
        bool is_better = to->dims[axis] == length && (found < 0 || to->dims[found] != length || channel_axis > 0);
        if (found < 0 || is_better) found = axis;
    }
    return found;
}

// The type of the first operand in another shape, with its scales carried along if it has one for each channel.
static const Type *reshaped(Infer *in, const Lengths *lengths) {
    const char *operand = infer_param(in, 0);
    const Type *x = arg_type(in->call, operand), *result = infer_tensor(in, x->dtype, lengths);
    if (!dtype_per_channel(x->dtype)) return result;
    if (!type_is_static(x) || !type_is_static(result) || type_bytes(x) == 0)
        return infer_fail(in, operand, "needs static, non-empty shapes for a tensor that is quantised per channel");
    Shape from = type_to_shape(x), to = type_to_shape(result);
    if (shape_equal(&from, &to)) return result;
    int channel_axis = x->dtype.quant->axis, axis = reshaped_channel_axis(&from, channel_axis, &to);
    Arena *arena = in->ctx->arena;
    if (axis < 0 && from.dims[channel_axis] == 1)
        return type_with_dtype(in->ctx, result, dtype_on_axis(arena, x->dtype, PER_TENSOR));
    if (axis < 0)
        return infer_fail(in, operand,
                          "would spread the channels of axis %d, which have scales of their own, over "
                          "several axes of %s",
                          channel_axis, shape_text(arena, &to));
    int64_t run = shape_product(&from, channel_axis + 1, from.rank) / shape_product(&to, axis + 1, to.rank);
    Walk channels = {.start = 0, .step = 1, .count = to.dims[axis], .again = run - 1, .border = BORDER_CIRCULAR};
    DType dtype = dtype_walked(arena, x->dtype, channel_axis, channels);
    return type_with_dtype(in->ctx, result, dtype_on_axis(arena, dtype, axis));
}

// Replaces each 0 by the operand's length on that axis, and a -1 by what is left.
static bool resolve_shape(Infer *in, const Type *x, Lengths *lengths) {
    Context *ctx = in->ctx;
    int free_axis = -1;
    Dim known = dim_const(1), count = x->dims ? dim_product(ctx, x->dims, x->rank) : known;
    for (int axis = 0; axis < lengths->rank; axis++) {
        Dim *length = &lengths->dims[axis];
        int64_t code = dim_is_static(*length) ? length->value : 1;
        if (code < -1) return infer_fail(in, "shape", "cannot make an axis of length %lld", (long long)code);
        if (code <= 0 && !x->dims)
            return infer_fail(in, "x", "can work out a length of %d only if the shape of `x` is known", (int)code);
        if (code == -1) {
            if (free_axis >= 0) return infer_fail(in, "shape", "takes at most one length of -1");
            free_axis = axis;
            continue;
        }
        // In the shape of an empty tensor, 0 is a length like any other.
        if (code == 0 && !dim_is(count, 0)) {
            if (axis >= x->rank) return infer_fail(in, "shape", "has a 0 for axis %d, which `x` lacks", axis);
            *length = x->dims[axis];
        }
        known = dim_mul(ctx, known, *length);
    }
    if (free_axis >= 0) lengths->dims[free_axis] = dim_floordiv(ctx, count, known);
    return true;
}

static const Type *infer_reshape(Infer *in) {
    Context *ctx = in->ctx;
    const Type *x = arg_type(in->call, "x");
    const Node *shape = arg_node(in->call, "shape");
    Lengths lengths = lengths_of(infer_shape_arg(in, "shape"));
    if (!shape && !resolve_shape(in, x, &lengths)) return NULL;
    if (x->dims && lengths.are_known) {
        Dim before = dim_product(ctx, x->dims, x->rank), after = dim_product(ctx, lengths.dims, lengths.rank);
        if (dim_differs(before, after))
            return infer_fail(in, "x", "cannot turn shape %s, which has %s elements, into %s",
                              dims_text(ctx, x->dims, x->rank), dim_text(ctx, before),
                              shape ? dims_text(ctx, lengths.dims, lengths.rank)
                                    : value_text(ctx, arg(in->call, "shape")));
    }
    if (!shape) infer_set(in, "shape", value_dims(ctx->arena, lengths.dims, lengths.rank));
    return reshaped(in, &lengths);
}

// Merges the axes from `first` on into one.
static const Type *infer_merged(Infer *in, int first) {
    const Type *x = arg_type(in->call, infer_param(in, 0));
    Lengths lengths = lengths_of(x);
    if (x->dims) lengths.dims[first] = dim_product(in->ctx, x->dims + first, x->rank - first);
    lengths.rank = first + 1;
    return reshaped(in, &lengths);
}

static const Type *infer_flatten(Infer *in) {
    return infer_merged(in, 0);
}

static const Type *infer_batch_flatten(Infer *in) {
    return infer_rank_at_least(in, "data", 2) ? infer_merged(in, 1) : NULL;
}

static const Type *infer_squeeze(Infer *in) {
    const Type *x = arg_type(in->call, "x");
    int axes[MAX_RANK], count;
    if (!infer_axes(in, "axis", x->rank, axes, &count)) return NULL;
    bool is_listed = arg_given(in->call, "axis");
    if (x->rank == UNKNOWN_RANK || (!is_listed && !x->dims)) return reshaped(in, &(Lengths){.rank = UNKNOWN_RANK});
    uint32_t candidates = is_listed ? arg_axis_mask(in->call, "axis") : UINT32_MAX;
    Lengths lengths = {.are_known = true};
    for (int axis = 0; axis < x->rank; axis++) {
        bool is_static = x->dims && dim_is_static(x->dims[axis]);
        if (!is_listed && !is_static) return reshaped(in, &(Lengths){.rank = UNKNOWN_RANK});
        if (!(candidates >> axis & 1) || (is_static && x->dims[axis].value != 1))
            lengths_append(&lengths, x, axis, axis + 1);
    }
    return reshaped(in, &lengths);
}

static const Type *infer_expand_dims(Infer *in) {
    const Type *x = arg_type(in->call, "x");
    Value given = arg(in->call, "axis");
    int added = value_is_sequence(given) ? given.list->count : 1, axes[MAX_RANK], count;
    int rank = x->rank == UNKNOWN_RANK ? UNKNOWN_RANK : x->rank + added;
    if (!infer_result_rank(in, rank) || !infer_axes(in, "axis", rank, axes, &count)) return NULL;
    Lengths lengths = lengths_of(x);
    for (int axis = 0; axis < rank; axis++)
        if (arg_axis_mask(in->call, "axis") >> axis & 1) lengths_insert(&lengths, axis, dim_const(1));
    return reshaped(in, &lengths);
}

static const Type *infer_permute_dims(Infer *in) {
    const Type *x = arg_type(in->call, "x");
    int axes[MAX_RANK], count, channel_axis = PER_TENSOR;
    if (!arg_given(in->call, "axes")) {
        if (x->rank == UNKNOWN_RANK) return infer_ranked(in, x->dtype, UNKNOWN_RANK);
        int64_t reversed[MAX_RANK];
        for (int axis = 0; axis < x->rank; axis++) reversed[axis] = x->rank - 1 - axis;
        infer_set(in, "axes", value_ints(in->ctx->arena, reversed, x->rank));
    }
    if (arg_is_untyped(in->call, "x")) x = infer_ranked(in, x->dtype, MIN(arg_list(in->call, "axes").count, MAX_RANK));
    if (x->rank == UNKNOWN_RANK) return infer_fail(in, "x", "needs to know the rank of `x` when `axes` is given");
    if (!infer_axes(in, "axes", x->rank, axes, &count)) return NULL;
    if (count != x->rank)
        return infer_fail(in, "axes", "needs all %d axes of `x` in `axes`, but got %d", x->rank, count);
    Lengths lengths = {.are_known = true};
    for (int i = 0; i < count; i++) {
        lengths_append(&lengths, x, axes[i], axes[i] + 1);
        if (axes[i] == dtype_channel_axis(x->dtype)) channel_axis = i;
    }
    return infer_tensor(in, dtype_on_axis(in->ctx->arena, x->dtype, channel_axis), &lengths);
}

static bool permute(Run *run, const Shape *shape, const int *axes) {
    Selection selection = select_all(run->scratch, shape);
    select_permuted(&selection, axes);
    selection_read(&selection, run_operand(run, 0), run->out);
    return true;
}

static bool run_permute_dims(Run *run) {
    List given = arg_list(run->call, "axes");
    int axes[MAX_RANK];
    for (int i = 0; i < given.count; i++) axes[i] = (int)given.items[i].integer;
    return permute(run, &run_operand(run, 0)->shape, axes);
}

static const Type *infer_pixel_shuffle(Infer *in) {
    Context *ctx = in->ctx;
    const Type *x = arg_type(in->call, "data");
    Dim factor = dim_const(arg_int(in->call, "upscale_factor")), area = dim_mul(ctx, factor, factor);
    if (factor.value < 1) return infer_fail(in, "upscale_factor", "needs a positive `upscale_factor`");
    if (!infer_rank_at_least(in, "data", 3)) return NULL;
    Lengths lengths = lengths_of(x);
    if (!x->dims) return infer_tensor(in, x->dtype, &lengths);
    Dim *image = lengths.dims + x->rank - 3;
    if (dim_differs(dim_mod(ctx, image[0], area), dim_const(0)))
        return infer_fail(in, "data", "needs a multiple of %s channels, not %s", dim_text(ctx, area),
                          dim_text(ctx, image[0]));
    image[0] = dim_floordiv(ctx, image[0], area);
    image[1] = dim_mul(ctx, image[1], factor);
    image[2] = dim_mul(ctx, image[2], factor);
    return infer_tensor(in, x->dtype, &lengths);
}

static bool run_pixel_shuffle(Run *run) {
    const Shape *from = &run_operand(run, 0)->shape;
    int64_t factor = arg_int(run->call, "upscale_factor");
    int height_axis = from->rank - 2;
    if (tensor_count(run->out) == 0) return true;
    Shape cells = {.rank = 5,
                   .dims = {shape_product(&run->out->shape, 0, height_axis), factor, factor, from->dims[height_axis],
                            from->dims[height_axis + 1]}};
    return permute(run, &cells, (const int[]){0, 3, 1, 4, 2});
}

enum { RESHAPES = OP_RESHAPE | OP_VIEW | OP_ANY_DTYPE };

const Op reshape_ops[] = {
    {"reshape", "x: Tensor, shape: shape",
     "The same elements in another shape. A length of -1 is worked out, and 0 keeps that of `x`.", RESHAPES,
     infer_reshape, run_copy},
    {"flatten", "x: Tensor", "The same elements as a vector.", RESHAPES, infer_flatten, run_copy},
    {"nn.batch_flatten", "data: Tensor", "Merges every axis but the first.", RESHAPES, infer_batch_flatten, run_copy},
    {"squeeze", "x: Tensor, axis: ints = None", "Drops the axes of length 1: all of them, or those among `axis`.",
     RESHAPES, infer_squeeze, run_copy},
    {"expand_dims", "x: Tensor, axis: ints", "Adds axes of length 1, at these places of the result.", RESHAPES,
     infer_expand_dims, run_copy},
    {"permute_dims", "x: Tensor, axes: ints = None", "Reorders the axes; by default, reverses them.",
     OP_VIEW | OP_ANY_DTYPE, infer_permute_dims, run_permute_dims},
    {"nn.pixel_shuffle", "data: Tensor, upscale_factor: int",
     "Spreads the channels of a (..., C, H, W) tensor over squares of pixels.", OP_QUANTISED, infer_pixel_shuffle,
     run_pixel_shuffle},
    {0},
};
