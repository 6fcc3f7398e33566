// Slices, as Python takes them.
#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/movement/selection.h"

// The first index that a slice reads, the one at which it stops, and how many it reads.
typedef struct SliceRange {
    Dim begin, end, count;
} SliceRange;

// Counts a negative bound from the end and, unless it is trusted, brings it within the axis.
static Dim resolve_bound(Context *ctx, Dim bound, Dim length, bool is_backward, bool is_trusted) {
    // A bound this far out stands for an open end. No axis is that long.
    const int64_t far = INT64_C(1) << 62;
    Dim least = dim_const(-is_backward), most = dim_add(ctx, length, least);
    if (dim_is_static(bound) && (bound.value >= far || bound.value <= -far)) return bound.value > 0 ? most : least;
    Dim is_negative = dim_less(ctx, bound, dim_const(0));
    if (is_trusted && !dim_is_static(is_negative)) return bound;
    bound = dim_add(ctx, bound, dim_mul(ctx, is_negative, length));
    if (is_trusted) return bound;
    if (!dim_is(is_negative, 0)) bound = dim_max(ctx, bound, least);
    return dim_is(is_negative, 1) ? bound : dim_min(ctx, bound, most);
}

static SliceRange resolve_range(Context *ctx, Dim begin, Dim end, Dim stride, Dim length, bool is_trusted) {
    bool is_backward = dim_is(dim_less(ctx, stride, dim_const(0)), 1);
    SliceRange range = {.begin = resolve_bound(ctx, begin, length, is_backward, is_trusted),
                        .end = resolve_bound(ctx, end, length, is_backward, is_trusted)};
    Dim distance = is_backward ? dim_sub(ctx, range.begin, range.end) : dim_sub(ctx, range.end, range.begin);
    Dim step = is_backward ? dim_sub(ctx, dim_const(0), stride) : stride;
    if (!is_trusted || dim_is_static(distance)) distance = dim_max(ctx, distance, dim_const(0));
    range.count = dim_add(ctx, dim_floordiv(ctx, dim_sub(ctx, distance, dim_const(1)), step), dim_const(1));
    return range;
}

static bool select_slice(Run *run, Selection *selection, int axis, int64_t begin, int64_t end, int64_t stride) {
    if (stride == 0) return run_error(run, "cannot take a stride of 0");
    SliceRange range = resolve_range(run->ctx, dim_const(begin), dim_const(end), dim_const(stride),
                                     dim_const(selection->shape.dims[axis]), false);
    select_walk(run->scratch, selection, axis,
                (Walk){.start = range.begin.value, .step = stride, .count = range.count.value});
    return true;
}

// Reads `begin`, `end` or `strides`: one dimension for each sliced axis.
static bool infer_bounds(Infer *in, const char *param, int count, Dim *bounds) {
    Value given = arg(in->call, param);
    List items = value_is_sequence(given) ? *given.list : (List){.items = &given, .count = 1};
    if (given.kind != VALUE_NONE && items.count != count)
        return infer_fail(in, param, "slices %d ax%ss, but `%s` has %d value%s", count, count == 1 ? "i" : "e", param,
                          items.count, plural(items.count));
    for (int i = 0; i < count; i++) bounds[i] = given.kind == VALUE_NONE ? dim_const(1) : value_to_dim(items.items[i]);
    return true;
}

// In normal form a static slice begins at the first index that it reads, and ends within the axis or just outside it.
static const Type *infer_strided_slice(Infer *in) {
    Context *ctx = in->ctx;
    const Type *x = arg_type(in->call, "x");
    int axes[MAX_RANK], count;
    Dim begin[MAX_RANK], end[MAX_RANK], strides[MAX_RANK];
    if (!infer_axes(in, "axes", x->rank, axes, &count) || !infer_bounds(in, "begin", count, begin) ||
        !infer_bounds(in, "end", count, end) || !infer_bounds(in, "strides", count, strides))
        return NULL;
    Lengths lengths = lengths_of(x);
    DType dtype = x->dtype;
    int proved = 0;
    for (int i = 0; i < count; i++) {
        if (dim_is(strides[i], 0)) return infer_fail(in, "strides", "cannot take a stride of 0");
        if (!x->dims) continue;
        Dim length = x->dims[axes[i]];
        SliceRange range =
            resolve_range(ctx, begin[i], end[i], strides[i], length, arg_int(in->call, "assume_inbound"));
        if (dim_is_static(length) && dim_is_static(begin[i]) && dim_is_static(end[i]) && dim_is_static(strides[i])) {
            SliceRange inside = resolve_range(ctx, begin[i], end[i], strides[i], length, false);
            if (inside.count.value != range.count.value)
                return infer_fail(in, "assume_inbound", "assumes that %s:%s is within an axis of length %s",
                                  dim_text(ctx, begin[i]), dim_text(ctx, end[i]), dim_text(ctx, length));
            // Going backwards, the place before the first element can only be written as -length - 1.
            begin[i].value = inside.begin.value < 0 ? -length.value - 1 : inside.begin.value;
            end[i].value = inside.end.value < 0 ? -length.value - 1 : inside.end.value;
            Walk walk = {.start = inside.begin.value, .step = strides[i].value, .count = inside.count.value};
            dtype = dtype_walked(ctx->arena, dtype, axes[i], walk);
            proved++;
        } else if (axes[i] == dtype_channel_axis(dtype)) {
            return infer_fail(in, "begin", "needs static bounds on an axis whose channels have scales of their own");
        }
        lengths.dims[axes[i]] = range.count;
    }
    if (proved == count) infer_set(in, "assume_inbound", value_bool(false));
    infer_set(in, "begin", value_dims(ctx->arena, begin, count));
    infer_set(in, "end", value_dims(ctx->arena, end, count));
    infer_set(in, "strides", value_dims(ctx->arena, strides, count));
    return infer_tensor(in, dtype, &lengths);
}

static bool run_strided_slice(Run *run) {
    const Tensor *x = run_operand(run, 0);
    int64_t axes[MAX_RANK], begin[MAX_RANK], end[MAX_RANK], strides[MAX_RANK];
    int count = arg_ints(run->call, "axes", axes, MAX_RANK);
    arg_ints(run->call, "begin", begin, MAX_RANK);
    arg_ints(run->call, "end", end, MAX_RANK);
    arg_ints(run->call, "strides", strides, MAX_RANK);
    Selection selection = select_all(run->scratch, &x->shape);
    for (int i = 0; i < count; i++)
        if (!select_slice(run, &selection, (int)axes[i], begin[i], end[i], strides[i])) return false;
    selection_read(&selection, x, run->out);
    return true;
}

static const Type *infer_dynamic_slice(Infer *in) {
    const Type *x = arg_type(in->call, "x");
    for (int position = 1; position <= 3; position++) {
        const char *param = infer_param(in, position);
        const Type *bounds = arg_type(in->call, param);
        if (!infer_rank(in, param, 1) || !infer_integer(in, param)) return NULL;
        if (x->rank != UNKNOWN_RANK && bounds->dims && dim_differs(bounds->dims[0], dim_const(x->rank)))
            return infer_fail(in, param, "needs `%s` to have a value for each of the %d axes of `x`", param, x->rank);
    }
    return infer_ranked(in, x->dtype, x->rank);
}

static bool run_dynamic_slice(Run *run) {
    const Tensor *x = run_operand(run, 0), *begin = run_operand(run, 1), *end = run_operand(run, 2);
    Selection selection = select_all(run->scratch, &x->shape);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!select_slice(run, &selection, axis, tensor_get_int(begin, axis), tensor_get_int(end, axis),
                          tensor_get_int(run_operand(run, 3), axis)))
            return false;
    Tensor *out = run->out ? run->out : tensor_new(run->arena, x->dtype, &selection.shape);
    selection_read(&selection, x, out);
    run->result = value_tensor(out);
    return true;
}

static const Type *infer_window_at(Infer *in) {
    const Type *x = arg_type(in->call, "x"), *begin = arg_type(in->call, "begin");
    int64_t size[MAX_RANK];
    if (!infer_rank(in, "begin", 1) || !infer_integer(in, "begin")) return NULL;
    if (x->rank < 1) return infer_fail(in, "x", "needs `x` to have a known rank of at least 1");
    if (begin->dims && dim_differs(begin->dims[0], dim_const(x->rank)))
        return infer_fail(in, "begin", "needs `begin` to have a value for each of the %d axes of `x`", x->rank);
    if (!infer_ints(in, "size", x->rank, 0, size)) return NULL;
    Shape shape = {.rank = x->rank};
    for (int axis = 0; axis < x->rank; axis++) {
        shape.dims[axis] = size[axis];
        if (x->dims && dim_is_static(x->dims[axis]) && size[axis] > x->dims[axis].value)
            return infer_fail(in, "size", "cannot take %lld indices of axis %d, which has %lld", (long long)size[axis],
                              axis, (long long)x->dims[axis].value);
    }
    return type_static(in->ctx, x->dtype, &shape);
}

static bool run_window_at(Run *run) {
    const Tensor *x = run_operand(run, 0);
    Selection selection = select_all(run->scratch, &x->shape);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        Walk walk = {
            .start = tensor_get_int(run_operand(run, 1), axis), .step = 1, .count = run->out->shape.dims[axis]};
        if (walk.start < 0 || walk.start > x->shape.dims[axis] - walk.count)
            return run_error(run, "cannot take %lld indices from %lld on, of an axis of length %lld",
                             (long long)walk.count, (long long)walk.start, (long long)x->shape.dims[axis]);
        select_walk(run->scratch, &selection, axis, walk);
    }
    selection_read(&selection, x, run->out);
    return true;
}

static const Type *infer_slice_scatter(Infer *in) {
    const Type *x = arg_type(in->call, "input_tensor"), *source = arg_type(in->call, "src");
    DType dtype;
    int axis;
    if (!infer_same_dtype(in, "input_tensor", "src", &dtype) || !infer_axis(in, "axis", x->rank, &axis)) return NULL;
    if (x->rank != UNKNOWN_RANK && !infer_rank(in, "src", x->rank)) return NULL;
    Dim step = value_to_dim(arg(in->call, "step"));
    if (dim_is(step, 0)) return infer_fail(in, "step", "cannot take a step of 0");
    if (!x->dims || !source->dims) return x;
    for (int other = 0; other < x->rank; other++)
        if (other != axis && !infer_same_length(in, "input_tensor", other, "src", other)) return NULL;
    SliceRange range = resolve_range(in->ctx, value_to_dim(arg(in->call, "start")), value_to_dim(arg(in->call, "end")),
                                     step, x->dims[axis], false);
    if (dim_differs(range.count, source->dims[axis]))
        return infer_fail(in, "src", "writes a slice of length %s, but `src` has %s on axis %d",
                          dim_text(in->ctx, range.count), dim_text(in->ctx, source->dims[axis]), axis);
    return x;
}

static bool run_slice_scatter(Run *run) {
    const Call *call = run->call;
    Selection slice = select_all(run->scratch, &run->out->shape);
    if (!select_slice(run, &slice, (int)arg_int(call, "axis"), arg_int(call, "start"), arg_int(call, "end"),
                      arg_int(call, "step")))
        return false;
    tensor_copy(run->out, arg_tensor(call, "input_tensor"));
    selection_write(&slice, run->out, arg_tensor(call, "src"));
    return true;
}

const Op slice_ops[] = {
    {"strided_slice",
     "x: Tensor, axes: ints, begin: dims, end: dims, strides: dims = None, assume_inbound: bool = False",
     "Takes `begin:end:stride` of each of `axes`, as Python would.", OP_VIEW | OP_ANY_DTYPE, infer_strided_slice,
     run_strided_slice},
    {"dynamic_strided_slice", "x: Tensor, begin: Tensor, end: Tensor, strides: Tensor",
     "A slice of every axis, whose bounds are data.", OP_QUANTISED, infer_dynamic_slice, run_dynamic_slice},
    {"dynamic_slice", "x: Tensor, begin: Tensor, size: ints",
     "A block of a fixed size, whose first index on each axis is data. It must lie within `x`.",
     OP_QUANTISED | OP_EXTENSION, infer_window_at, run_window_at},
    {"slice_scatter", "input_tensor: Tensor, src: Tensor, start: dim, end: dim, step: dim, axis: int = 0",
     "The input with `src` in place of a slice of one axis.", OP_QUANTISED, infer_slice_scatter, run_slice_scatter},
    {0},
};
