// Operators that read or write the elements that other tensors name.
#include <math.h>

#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/movement/selection.h"

// ---- Along one axis

static const char *const take_modes[] = {"fast", "clip", "wrap", "nan", NULL};

static const Type *infer_take(Infer *in) {
    Context *ctx = in->ctx;
    const Type *x = arg_type(in->call, "x"), *indices = arg_type(in->call, "indices");
    int axis = 0;
    if (indices->kind != TYPE_TENSOR && indices->kind != TYPE_PRIM)
        return infer_fail(in, "indices", "needs a tensor or an integer for `indices`, not %s", type_text(ctx, indices));
    if (!infer_integer(in, "indices") || infer_choice(in, "mode", take_modes) < 0) return NULL;
    if (indices->kind == TYPE_PRIM) indices = infer_ranked(in, indices->dtype, 0);
    if (arg_given(in->call, "axis") && !infer_axis(in, "axis", x->rank, &axis)) return NULL;
    if (!arg_given(in->call, "axis") && x->rank != 1 && !arg_is_untyped(in->call, "x"))
        return infer_fail(in, "x", "needs an `axis`, unless `x` is a vector");
    if (arg_is(in->call, "mode", "nan") && !infer_float(in, "x")) return NULL;
    if (x->rank == UNKNOWN_RANK || indices->rank == UNKNOWN_RANK) return infer_ranked(in, x->dtype, UNKNOWN_RANK);
    int channel_axis = dtype_channel_axis(x->dtype);
    if (channel_axis == axis) return infer_fail(in, "x", "cannot choose among channels that have scales of their own");
    if (!infer_result_rank(in, x->rank + indices->rank - 1)) return NULL;
    Lengths lengths = {.are_known = true};
    lengths_append(&lengths, x, 0, axis);
    lengths_append(&lengths, indices, 0, indices->rank);
    lengths_append(&lengths, x, axis + 1, x->rank);
    if (channel_axis > axis) channel_axis += indices->rank - 1;
    return infer_tensor(in, dtype_on_axis(ctx->arena, x->dtype, channel_axis), &lengths);
}

static bool run_take(Run *run) {
    const Call *call = run->call;
    const Tensor *x = arg_tensor(call, "x"), *given = arg_tensor(call, "indices");
    int axis = arg_given(call, "axis") ? (int)arg_int(call, "axis") : 0;
    int64_t length = x->shape.dims[axis], count = given ? tensor_count(given) : 1;
    int64_t *indices = NEW_ARRAY(run->scratch, int64_t, count);
    bool gives_nan = arg_is(call, "mode", "nan"), is_checked = arg_is(call, "mode", "fast") || (!length && !gives_nan);
    Border border = gives_nan ? BORDER_NOTHING : arg_is(call, "mode", "wrap") ? BORDER_CIRCULAR : BORDER_REPLICATE;
    for (int64_t i = 0; i < count; i++) {
        indices[i] = given ? tensor_get_int(given, i) : arg_int(call, "indices");
        if (is_checked && !run_index(run, &indices[i], length)) return false;
        indices[i] = border_index(border, indices[i], length);
    }
    Selection selection = select_all(run->scratch, &x->shape);
    select_indices(run->scratch, &selection, axis, indices, count);
    if (gives_nan) tensor_fill(run->out, value_float(NAN));
    selection_read(&selection, x, run->out);
    return true;
}

static const Type *infer_one_hot(Infer *in) {
    const Type *indices = arg_type(in->call, "indices"), *on = arg_type(in->call, "on_value");
    DType dtype;
    int axis;
    for (int position = 1; position <= 2; position++)
        if (arg_type(in->call, infer_param(in, position))->kind != TYPE_PRIM)
            return infer_fail(in, infer_param(in, position), "needs a number for `%s`", infer_param(in, position));
    if (!infer_same_dtype(in, "on_value", "off_value", &dtype) || !infer_integer(in, "indices")) return NULL;
    if (arg_int(in->call, "depth") < 1) return infer_fail(in, "depth", "needs a positive `depth`");
    if (indices->rank == UNKNOWN_RANK) return infer_ranked(in, on->dtype, UNKNOWN_RANK);
    if (!infer_result_rank(in, indices->rank + 1) || !infer_axis(in, "axis", indices->rank + 1, &axis)) return NULL;
    Lengths lengths = lengths_of(indices);
    lengths_insert(&lengths, axis, dim_const(arg_int(in->call, "depth")));
    return infer_tensor(in, on->dtype, &lengths);
}

static bool run_one_hot(Run *run) {
    const Tensor *indices = run_operand(run, 0);
    int64_t depth = arg_int(run->call, "depth");
    int64_t inner = shape_product(&indices->shape, (int)arg_int(run->call, "axis"), indices->shape.rank);
    tensor_fill(run->out, arg(run->call, "off_value"));
    for (int64_t i = tensor_count(indices); i-- > 0;) {
        int64_t hot = tensor_get_int(indices, i);
        if (hot >= 0 && hot < depth)
            element_set(run->out, (i / inner * depth + hot) * inner + i % inner, arg(run->call, "on_value"));
    }
    return true;
}

// ---- The kernels below all work out places: flat indices into `data`, which they then read or write.

typedef struct ElementOffsets {
    int64_t *items; // NULL after a failure
    int64_t count;
} ElementOffsets;

static bool gather(Run *run, ElementOffsets places) {
    if (!places.items) return false;
    for (int64_t i = 0; i < places.count; i++) element_copy(run->out, i, run_operand(run, 0), places.items[i]);
    return true;
}

typedef enum Merge { MERGE_UPDATE, MERGE_ADD, MERGE_MUL, MERGE_MEAN, MERGE_MIN, MERGE_MAX } Merge;
static const char *const merges[] = {"update", "add", "mul", "mean", "min", "max", NULL};

static double merge_reals(Merge merge, double old, double update) {
    if (merge == MERGE_MIN || merge == MERGE_MAX)
        return isnan(old) || (merge == MERGE_MIN ? old < update : old > update) ? old : update;
    return merge == MERGE_MUL ? old * update : (old + update) / (merge == MERGE_MEAN ? 2 : 1);
}

static Integer merge_integers(Merge merge, Integer old, Integer update) {
    if (merge == MERGE_MIN || merge == MERGE_MAX) return merge == MERGE_MIN ? MIN(old, update) : MAX(old, update);
    return merge == MERGE_MUL ? wrapping_multiply(old, update) : (old + update) / (merge == MERGE_MEAN ? 2 : 1);
}

// Updates are merged in one by one, in order.
static bool scatter(Run *run, ElementOffsets places, const Tensor *updates, Merge merge) {
    if (!places.items) return false;
    const Tensor *data = run_operand(run, 0);
    if (merge == MERGE_UPDATE) {
        tensor_copy(run->out, data);
        for (int64_t i = 0; i < places.count; i++) element_copy(run->out, places.items[i], updates, i);
    } else if (scalar_is_float(data->dtype.storage)) {
        double *values = tensor_reals(run->scratch, data), *given = tensor_reals(run->scratch, updates);
        for (int64_t i = 0; i < places.count; i++)
            values[places.items[i]] = merge_reals(merge, values[places.items[i]], given[i]);
        tensor_store_reals(run->out, values);
    } else {
        Integer *values = tensor_integers(run->scratch, data), *given = tensor_integers(run->scratch, updates);
        for (int64_t i = 0; i < places.count; i++)
            values[places.items[i]] = merge_integers(merge, values[places.items[i]], given[i]);
        tensor_store_integers(run->out, values);
    }
    return true;
}

static Merge merge_of(const Call *call) {
    Merge merge = MERGE_UPDATE;
    while (!arg_is(call, "reduction", merges[merge])) merge++;
    return merge;
}

// ---- An index for each element

static bool infer_element_indices(Infer *in) {
    const Type *data = arg_type(in->call, "data");
    int axis;
    return infer_integer(in, "indices") && (data->rank == UNKNOWN_RANK || infer_rank(in, "indices", data->rank)) &&
           infer_axis(in, "axis", data->rank, &axis);
}

static ElementOffsets element_places(Run *run) {
    const Tensor *data = arg_tensor(run->call, "data"), *indices = arg_tensor(run->call, "indices");
    int axis = (int)arg_int(run->call, "axis");
    int64_t count = tensor_count(indices), index[MAX_RANK] = {0};
    ElementOffsets places = {.items = NEW_ARRAY(run->scratch, int64_t, count), .count = count};
    for (int64_t i = 0; i < count; i++, shape_next(&indices->shape, index)) {
        for (int other = 0; other < data->shape.rank; other++) {
            int64_t at = other == axis ? tensor_get_int(indices, i) : index[other];
            if (!run_index(run, &at, data->shape.dims[other])) return (ElementOffsets){0};
            places.items[i] = places.items[i] * data->shape.dims[other] + at;
        }
    }
    return places;
}

static const Type *infer_gather_elements(Infer *in) {
    if (!infer_element_indices(in)) return NULL;
    return type_with_dtype(in->ctx, arg_type(in->call, "indices"), arg_type(in->call, "data")->dtype);
}

static bool run_gather_elements(Run *run) {
    return gather(run, element_places(run));
}

static const Type *infer_scatter_elements(Infer *in) {
    DType dtype;
    bool fits = infer_element_indices(in) && infer_same_dtype(in, "data", "updates", &dtype) &&
                infer_same_shape(in, "indices", "updates") && infer_choice(in, "reduction", merges) >= 0;
    return fits ? arg_type(in->call, "data") : NULL;
}

static bool run_scatter_elements(Run *run) {
    return scatter(run, element_places(run), arg_tensor(run->call, "updates"), merge_of(run->call));
}

// ---- Coordinates of blocks

// `count` blocks of `data`, each named by `depth` coordinates: that of block i on an axis is element
// `i * stride + first[axis]` of `tensors[axis]`. The blocks come in equal runs, one for each index of the batch axes.
typedef struct Coordinates {
    int batch_rank, depth;
    int64_t count, stride, first[MAX_RANK];
    const Tensor *tensors[MAX_RANK];
} Coordinates;

static ElementOffsets block_places(Run *run, const Coordinates *at) {
    const Shape *shape = &run_operand(run, 0)->shape;
    int64_t block = shape_product(shape, at->batch_rank + at->depth, shape->rank);
    int64_t per_batch = at->count / MAX(shape_product(shape, 0, at->batch_rank), 1);
    ElementOffsets places = {.items = NEW_ARRAY(run->scratch, int64_t, at->count * block), .count = 0};
    for (int64_t i = 0; i < at->count; i++) {
        int64_t start = i / per_batch;
        for (int axis = 0; axis < at->depth; axis++) {
            int64_t index = tensor_get_int(at->tensors[axis], i * at->stride + at->first[axis]);
            int64_t length = shape->dims[at->batch_rank + axis];
            if (!run_index(run, &index, length)) return (ElementOffsets){0};
            start = start * length + index;
        }
        for (int64_t j = 0; j < block; j++) places.items[places.count++] = start * block + j;
    }
    return places;
}

// Returns the offsets of the elements that `indices` names by the coordinates along its last axis.
static ElementOffsets nd_places(Run *run, int batch_rank) {
    const Tensor *indices = arg_tensor(run->call, "indices");
    int last = indices->shape.rank - 1, depth = (int)indices->shape.dims[last];
    Coordinates at = {
        .batch_rank = batch_rank, .depth = depth, .count = shape_product(&indices->shape, 0, last), .stride = depth};
    for (int axis = 0; axis < depth; axis++) {
        at.tensors[axis] = indices;
        at.first[axis] = axis;
    }
    return block_places(run, &at);
}

// The type of the blocks that `indices` names.
static const Type *infer_nd_blocks(Infer *in, int64_t batch_rank) {
    const Type *data = arg_type(in->call, "data"), *indices = arg_type(in->call, "indices");
    if (!infer_integer(in, "indices") || !infer_rank_at_least(in, "indices", (int)batch_rank + 1)) return NULL;
    if (data->rank == UNKNOWN_RANK || !indices->dims || !dim_is_static(indices->dims[indices->rank - 1]))
        return infer_ranked(in, data->dtype, UNKNOWN_RANK);
    int64_t depth = indices->dims[indices->rank - 1].value;
    if (depth > data->rank - batch_rank)
        return infer_fail(in, "indices", "got %lld coordinates for each block, but `data` has too few axes for that",
                          (long long)depth);
    for (int axis = 0; axis < batch_rank; axis++)
        if (!infer_same_length(in, "data", axis, "indices", axis)) return NULL;
    int used = (int)(batch_rank + depth);
    if (!infer_result_rank(in, indices->rank - 1 + data->rank - used)) return NULL;
    Lengths lengths = {.are_known = true};
    lengths_append(&lengths, indices, 0, indices->rank - 1);
    lengths_append(&lengths, data, used, data->rank);
    return infer_tensor(in, data->dtype, &lengths);
}

static const Type *infer_gather_nd(Infer *in) {
    int64_t batch_rank = arg_int(in->call, "batch_dims");
    if (batch_rank < 0 || batch_rank > MAX_RANK)
        return infer_fail(in, "batch_dims", "needs `batch_dims` to be from 0 to %d", MAX_RANK);
    return infer_nd_blocks(in, batch_rank);
}

static bool run_gather_nd(Run *run) {
    return gather(run, nd_places(run, (int)arg_int(run->call, "batch_dims")));
}

static const Type *infer_scatter_nd(Infer *in) {
    const Type *blocks = infer_nd_blocks(in, 0), *updates = arg_type(in->call, "updates");
    DType dtype;
    if (!blocks || !infer_same_dtype(in, "data", "updates", &dtype) || infer_choice(in, "reduction", merges) < 0)
        return NULL;
    if (type_fit(updates, blocks) == FIT_NEVER)
        return infer_fail(in, "updates", "needs `updates` to be %s", type_text(in->ctx, blocks));
    return arg_type(in->call, "data");
}

static bool run_scatter_nd(Run *run) {
    return scatter(run, nd_places(run, 0), arg_tensor(run->call, "updates"), merge_of(run->call));
}

// The type of `data[indices]`, where the index tensors broadcast together.
static const Type *infer_index_tensor(Infer *in) {
    const Type *data = arg_type(in->call, "data");
    OperandTypes indices;
    if (!infer_tensors(in, "indices", &indices)) return NULL;
    if (data->rank != UNKNOWN_RANK && indices.count > data->rank)
        return infer_fail(in, "indices", "got %d index tensors for %d axes", indices.count, data->rank);
    Lengths lengths = {.are_known = true};
    for (int i = 0; i < indices.count; i++) {
        DType dtype = indices.items[i]->dtype;
        if (dtype.quant || (dtype.storage != SCALAR_UNKNOWN && !scalar_is_int(dtype.storage)))
            return infer_fail(in, "indices", "needs integers, but index tensor %d is %s", i,
                              dtype_text(in->ctx->arena, dtype));
        if (!lengths_broadcast(&lengths, indices.items[i]))
            return infer_fail(in, "indices", "cannot broadcast index tensor %d with those before it", i);
    }
    if (data->rank == UNKNOWN_RANK || !lengths.are_known) return infer_ranked(in, data->dtype, UNKNOWN_RANK);
    if (!infer_result_rank(in, lengths.rank + data->rank - indices.count)) return NULL;
    lengths_append(&lengths, data, indices.count, data->rank);
    return infer_tensor(in, data->dtype, &lengths);
}

// Returns the offsets of the elements of `data[indices]`, and gives its shape.
static ElementOffsets indexed_places(Run *run, Shape *shape) {
    const Shape *data = &run_operand(run, 0)->shape;
    List indices = arg_list(run->call, "indices");
    Lengths lengths = {.are_known = true};
    vec_each(item, &indices) lengths_broadcast(&lengths, type_static(run->ctx, (DType){0}, &item->tensor->shape));
    *shape = (Shape){.rank = lengths.rank};
    for (int axis = 0; axis < lengths.rank; axis++) shape->dims[axis] = lengths.dims[axis].value;
    Coordinates at = {.batch_rank = 0, .depth = indices.count, .count = shape_count(shape), .stride = 1};
    Shape grid = *shape;
    for (int axis = indices.count; axis < data->rank; axis++) shape->dims[shape->rank++] = data->dims[axis];
    if (!shape_fits(&grid, SCALAR_INT64) || !shape_fits(shape, SCALAR_INT64)) {
        run_error(run, "names too many elements: %s", shape_text(run->scratch, shape));
        return (ElementOffsets){0};
    }
    for (int i = 0; i < indices.count; i++) at.tensors[i] = broadcast(run->scratch, indices.items[i].tensor, &grid);
    return block_places(run, &at);
}

static bool run_index_tensor(Run *run) {
    Shape shape;
    return gather(run, indexed_places(run, &shape));
}

static const Type *infer_index_put(Infer *in) {
    const Type *indexed = infer_index_tensor(in);
    int rank = arg_type(in->call, "data")->rank, given = arg_list(in->call, "indices").count;
    if (indexed && given < rank)
        return infer_fail(in, "indices", "needs an index tensor for each of %d axes, not %d", rank, given);
    DType dtype;
    bool fits = indexed && infer_same_dtype(in, "data", "values", &dtype) && infer_broadcasts_to(in, "values", indexed);
    return fits ? arg_type(in->call, "data") : NULL;
}

static bool run_index_put(Run *run) {
    Shape shape;
    ElementOffsets places = indexed_places(run, &shape);
    return places.items && scatter(run, places, broadcast(run->scratch, arg_tensor(run->call, "values"), &shape),
                                   arg_int(run->call, "accumulate") ? MERGE_ADD : MERGE_UPDATE);
}

const Op gather_ops[] = {
    {"take", "x: Tensor, indices: Operand, axis: int = None, mode: str = \"fast\"",
     "Picks along an axis. An index out of range is an error, unless the mode is clip, wrap or nan.", OP_ANY_DTYPE,
     infer_take, run_take},
    {"one_hot", "indices: Tensor, on_value: Operand, off_value: Operand, depth: int, axis: int = -1",
     "Adds an axis of length `depth`, which is `on_value` at each index and `off_value` elsewhere.", 0, infer_one_hot,
     run_one_hot},
    {"gather_elements", "data: Tensor, indices: Tensor, axis: int = 0",
     "Picks one element along `axis` for each index.", OP_QUANTISED, infer_gather_elements, run_gather_elements},
    {"scatter_elements", "data: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = \"update\"",
     "Merges updates into the places that `R.gather_elements` would read: by update, add, mul, mean, min or max.", 0,
     infer_scatter_elements, run_scatter_elements},
    {"gather_nd", "data: Tensor, indices: Tensor, batch_dims: int = 0",
     "Picks the blocks whose coordinates lie along the last axis of `indices`.", OP_QUANTISED, infer_gather_nd,
     run_gather_nd},
    {"scatter_nd", "data: Tensor, indices: Tensor, updates: Tensor, reduction: str = \"update\"",
     "Merges updates into the blocks that `R.gather_nd` would read.", 0, infer_scatter_nd, run_scatter_nd},
    {"index_tensor", "data: Tensor, indices: Tensors", "NumPy's `data[indices]`, with a tensor for each leading axis.",
     OP_QUANTISED, infer_index_tensor, run_index_tensor},
    {"index_put", "data: Tensor, indices: Tensors, values: Tensor, accumulate: bool = False",
     "`data` after NumPy's `data[indices] = values`, or with the values added.", 0, infer_index_put, run_index_put},
    {0},
};
