// Operators that order elements, or search among them.
#include <stdlib.h>

#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/reduce.h"

// A run of `width` keys, and where it stood.
typedef struct Ranked {
    const uint64_t *keys;
    int64_t width, place;
} Ranked;

static int compare_keys(const Ranked *a, const Ranked *b) {
    for (int64_t i = 0; i < a->width; i++)
        if (a->keys[i] != b->keys[i]) return a->keys[i] < b->keys[i] ? -1 : 1;
    return 0;
}

static int compare_ranked(const void *first, const void *second) {
    const Ranked *a = first, *b = second;
    int order = compare_keys(a, b);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

// Sorts `count` runs of `width` keys. Equal ones keep their order.
static void rank_runs(Ranked *ranked, const uint64_t *keys, int64_t count, int64_t width) {
    for (int64_t i = 0; i < count; i++) ranked[i] = (Ranked){.keys = keys + i * width, .width = width, .place = i};
    qsort(ranked, (size_t)count, sizeof *ranked, compare_ranked);
}

// Sorts each row of the first operand and keeps `count` elements of it, from rank `first` on: their values in one
// tensor, and the places that they had in another. Either may be NULL. `axes` are those that the rows run over.
typedef struct Ranking {
    uint32_t axes;
    bool is_descending;
    int64_t first, count;
    Tensor *values, *places;
} Ranking;

static bool rank_rows(Run *run, Ranking ranking) {
    Arena *scratch = run->scratch;
    Rows rows = rows_along(scratch, &run_operand(run, 0)->shape, ranking.axes);
    const Tensor *x = selected(scratch, &rows.order, run_operand(run, 0));
    uint64_t *keys = tensor_order_keys(scratch, x);
    for (int64_t i = tensor_count(x); ranking.is_descending && i-- > 0;) keys[i] = ~keys[i];
    // Only a result with one axis of `count` elements has rows of more than one.
    int last_axis = bit_length(ranking.axes) - 1;
    int64_t inner = ranking.count > 1 ? shape_product(&run_operand(run, 0)->shape, last_axis + 1, x->shape.rank) : 1;
    Ranked *ranked = NEW_ARRAY(scratch, Ranked, rows.length);
    for (int64_t row = 0; row < rows.count; row++) {
        rank_runs(ranked, keys + row * rows.length, rows.length, 1);
        for (int64_t i = 0; i < ranking.count; i++) {
            int64_t place = ranked[ranking.first + i].place;
            int64_t at = (row / inner * ranking.count + i) * inner + row % inner;
            if (ranking.values) element_copy(ranking.values, at, x, row * rows.length + place);
            if (ranking.places) tensor_set_int(ranking.places, at, place);
        }
    }
    return true;
}

// All that the result holds along `axis`.
static Ranking ranking_along_axis(const Run *run, bool is_descending) {
    int axis = (int)arg_int(run->call, "axis");
    return (Ranking){
        .axes = 1u << axis, .is_descending = is_descending, .first = 0, .count = run->out->shape.dims[axis]};
}

static const Type *infer_sort(Infer *in) {
    const Type *x = arg_type(in->call, infer_param(in, 0));
    int axis;
    return infer_axis(in, "axis", x->rank, &axis) ? x : NULL;
}

static bool run_sort(Run *run) {
    Ranking ranking = ranking_along_axis(run, arg_int(run->call, "descending"));
    ranking.values = run->out;
    return rank_rows(run, ranking);
}

// Places may be given as any plain number.
static const Type *infer_places(Infer *in, const Type *values) {
    DType dtype = infer_dtype_or(in, "dtype", values->dtype);
    return dtype.quant ? infer_fail(in, "dtype", "cannot give quantised indices")
                       : type_with_dtype(in->ctx, values, dtype);
}

static const Type *infer_argsort(Infer *in) {
    const Type *x = infer_sort(in);
    return x ? infer_places(in, x) : NULL;
}

static bool run_argsort(Run *run) {
    Ranking ranking = ranking_along_axis(run, arg_int(run->call, "descending"));
    ranking.places = run->out;
    return rank_rows(run, ranking);
}

static const Type *infer_topk(Infer *in) {
    static const char *const results[] = {"values", "indices", "both", NULL};
    const Type *x = arg_type(in->call, "data");
    int axis, result = infer_choice(in, "ret_type", results);
    if (result < 0 || !infer_axis(in, "axis", x->rank, &axis)) return NULL;
    Lengths lengths = lengths_of(x);
    Dim k = dim_const(arg_int(in->call, "k"));
    if (x->dims && k.value > 0) lengths.dims[axis] = dim_min(in->ctx, k, x->dims[axis]);
    const Type *fields[2] = {infer_tensor(in, x->dtype, &lengths)};
    fields[1] = infer_places(in, fields[0]);
    if (!fields[1]) return NULL;
    return result < 2 ? fields[result] : type_tuple(in->ctx, fields, 2);
}

static bool run_topk(Run *run) {
    Ranking ranking = ranking_along_axis(run, arg_int(run->call, "largest"));
    if (!arg_is(run->call, "ret_type", "indices")) ranking.values = run->out;
    if (!arg_is(run->call, "ret_type", "values")) ranking.places = run->out + (ranking.values != NULL);
    return rank_rows(run, ranking);
}

static const Type *infer_median(Infer *in) {
    const Type *x = arg_type(in->call, "x");
    int axes[MAX_RANK], count;
    if (!infer_axes(in, "axis", x->rank, axes, &count)) return NULL;
    const Type *values = infer_reduced(in, x->dtype);
    if (count != 1) return values;
    return type_tuple(in->ctx, (const Type *[]){values, infer_reduced(in, PLAIN(SCALAR_INT64))}, 2);
}

static bool run_median(Run *run) {
    Rows rows = reduced_rows(run);
    if (rows.count > 0 && rows.length == 0) return run_error(run, "has no elements to choose from");
    Tensor *places = arg_list(run->call, "axis").count == 1 ? run->out + 1 : NULL;
    return rank_rows(run, (Ranking){.axes = reduced_axes(run->call),
                                    .is_descending = false,
                                    .first = (rows.length - 1) / 2,
                                    .count = 1,
                                    .values = run->out,
                                    .places = places});
}

// ---- Results whose size depends on the data

static const char *const unique_extras[] = {"return_index", "return_inverse", "return_counts"};

static const Type *infer_unique(Infer *in) {
    const Type *x = arg_type(in->call, "x"), *fields[4];
    int axis, count = 0;
    bool has_axis = arg_given(in->call, "axis");
    if (has_axis && !infer_axis(in, "axis", x->rank, &axis)) return NULL;
    Lengths vector = {.rank = 1, .are_known = x->rank == 0, .dims = {dim_const(1)}};
    fields[count++] = has_axis ? infer_ranked(in, x->dtype, x->rank) : infer_tensor(in, x->dtype, &vector);
    for (size_t i = 0; i < COUNT_OF(unique_extras); i++)
        if (arg_int(in->call, unique_extras[i])) fields[count++] = infer_tensor(in, PLAIN(SCALAR_INT64), &vector);
    return count == 1 ? fields[0] : type_tuple(in->ctx, fields, count);
}

// The groups of equal slices along an axis.
typedef struct Groups {
    int64_t count;
    int64_t *first, *of_slice, *size; // in the order of `unique_extras`
} Groups;

static Groups find_groups(Arena *arena, const Tensor *x, int axis, bool is_sorted) {
    Rows slices = rows_along(arena, &x->shape, ~(1u << axis));
    int64_t count = slices.count, *leaders = NEW_ARRAY(arena, int64_t, count);
    Ranked *ranked = NEW_ARRAY(arena, Ranked, count);
    rank_runs(ranked, tensor_order_keys(arena, selected(arena, &slices.order, x)), count, slices.length);
    for (int64_t i = 0; i < count; i++) {
        bool repeats = i > 0 && compare_keys(&ranked[i - 1], &ranked[i]) == 0;
        leaders[ranked[i].place] = repeats ? leaders[ranked[i - 1].place] : ranked[i].place;
    }
    Groups groups = {.count = 0,
                     .first = NEW_ARRAY(arena, int64_t, count),
                     .of_slice = NEW_ARRAY(arena, int64_t, count),
                     .size = NEW_ARRAY(arena, int64_t, count)};
    // In either order, a group's leader comes before its other members.
    for (int64_t i = 0; i < count; i++) {
        int64_t slice = is_sorted ? ranked[i].place : i, leader = leaders[slice];
        if (slice == leader) groups.first[groups.count] = slice;
        groups.of_slice[slice] = slice == leader ? groups.count++ : groups.of_slice[leader];
        groups.size[groups.of_slice[slice]]++;
    }
    return groups;
}

static bool run_unique(Run *run) {
    Tensor x = *run_operand(run, 0);
    int axis = arg_given(run->call, "axis") ? (int)arg_int(run->call, "axis") : 0;
    if (!arg_given(run->call, "axis")) x.shape = (Shape){.rank = 1, .dims = {tensor_count(&x)}};
    Groups groups = find_groups(run->scratch, &x, axis, arg_int(run->call, "sorted"));
    Selection firsts = select_all(run->scratch, &x.shape);
    select_indices(run->scratch, &firsts, axis, groups.first, groups.count);
    Value fields[4] = {value_tensor(selected(run->arena, &firsts, &x))};
    const int64_t *extras[] = {groups.first, groups.of_slice, groups.size};
    int count = 1;
    for (size_t i = 0; i < COUNT_OF(unique_extras); i++) {
        if (!arg_int(run->call, unique_extras[i])) continue;
        Shape shape = {.rank = 1, .dims = {extras[i] == groups.of_slice ? x.shape.dims[axis] : groups.count}};
        Tensor *extra = tensor_new(run->arena, PLAIN(SCALAR_INT64), &shape);
        memcpy(extra->data, extras[i], tensor_bytes(extra));
        fields[count++] = value_tensor(extra);
    }
    run->result = count == 1 ? fields[0] : value_tuple(run->arena, fields, count);
    return true;
}

static const Type *infer_nonzero(Infer *in) {
    return infer_ranked(in, PLAIN(SCALAR_INT64), 2);
}

static bool run_nonzero(Run *run) {
    const Tensor *x = run_operand(run, 0);
    int64_t total = tensor_count(x), index[MAX_RANK] = {0};
    Shape shape = {.rank = 2, .dims = {MAX(x->shape.rank, 1)}};
    for (int64_t i = 0; i < total; i++) shape.dims[1] += tensor_get(x, i) != 0;
    if (!shape_fits(&shape, SCALAR_INT64)) return run_error(run, "found too many elements for one tensor to list");
    Tensor *out = tensor_new(run->arena, PLAIN(SCALAR_INT64), &shape);
    for (int64_t i = 0, found = 0; i < total; i++, shape_next(&x->shape, index)) {
        if (tensor_get(x, i) == 0) continue;
        for (int axis = 0; axis < x->shape.rank; axis++) tensor_set_int(out, axis * shape.dims[1] + found, index[axis]);
        found++;
    }
    run->result = value_tensor(out);
    return true;
}

// ---- Searches

static const Type *infer_bucketize(Infer *in) {
    if (!infer_rank(in, "boundaries", 1)) return NULL;
    Scalar storage = arg_int(in->call, "out_int32") ? SCALAR_INT32 : SCALAR_INT64;
    return type_with_dtype(in->ctx, arg_type(in->call, "input_tensor"), PLAIN(storage));
}

static bool run_bucketize(Run *run) {
    const Tensor *x = run_operand(run, 0), *boundaries = run_operand(run, 1);
    if (x->dtype.storage != boundaries->dtype.storage) {
        x = tensor_converted(run->scratch, x, SCALAR_FLOAT64);
        boundaries = tensor_converted(run->scratch, boundaries, SCALAR_FLOAT64);
    }
    const uint64_t *keys = tensor_order_keys(run->scratch, x), *limits = tensor_order_keys(run->scratch, boundaries);
    bool passes_equal = arg_int(run->call, "right");
    for (int64_t i = tensor_count(x); i-- > 0;) {
        int64_t low = 0, high = tensor_count(boundaries);
        while (low < high) {
            int64_t middle = (low + high) / 2;
            if (limits[middle] < keys[i] || (passes_equal && limits[middle] == keys[i])) low = middle + 1;
            else high = middle;
        }
        tensor_set_int(run->out, i, low);
    }
    return true;
}

static const Type *infer_multinomial(Infer *in) {
    for (int position = 0; position < 3; position++) {
        const char *param = infer_param(in, position);
        const Type *type = arg_type(in->call, param);
        if (!infer_rank(in, param, 2) || !(position < 2 ? infer_float(in, param) : infer_integer(in, param)))
            return NULL;
        if (position > 0 && type->dims && dim_differs(type->dims[1], dim_const(1)))
            return infer_fail(in, param, "needs `%s` to have one column", param);
    }
    if (!infer_same_length(in, "uniform_sample", 0, "sample_indices", 0) || !infer_index_dtype(in, "dtype"))
        return NULL;
    return type_with_dtype(in->ctx, arg_type(in->call, "uniform_sample"), arg_dtype(in->call, "dtype"));
}

static bool run_multinomial(Run *run) {
    const Tensor *chances = run_operand(run, 0), *draws = run_operand(run, 1);
    int64_t classes = chances->shape.dims[1];
    for (int64_t i = 0; i < tensor_count(draws); i++) {
        int64_t row = tensor_get_int(run_operand(run, 2), i), chosen = 0;
        if (!run_index(run, &row, chances->shape.dims[0])) return false;
        for (double total = 0; chosen < classes - 1; chosen++) {
            total += tensor_get(chances, row * classes + chosen);
            if (total > tensor_get(draws, i)) break;
        }
        tensor_set_int(run->out, i, chosen);
    }
    return true;
}

const Op sort_ops[] = {
    {"sort", "x: Tensor, axis: int = -1, descending: bool = False", "Sorts along an axis. NaN counts as the greatest.",
     OP_QUANTISED, infer_sort, run_sort},
    {"argsort", "data: Tensor, axis: int = -1, descending: bool = False, dtype: dtype = \"int32\"",
     "The indices that would sort an axis. Equal elements keep their order.", OP_QUANTISED, infer_argsort, run_argsort},
    {"topk",
     "data: Tensor, k: int = 1, axis: int = -1, ret_type: str = \"both\", largest: bool = True, "
     "dtype: dtype = \"int32\"",
     "The `k` greatest or least along an axis, in order (all, if `k` is below 1): their values, indices or both.",
     OP_QUANTISED, infer_topk, run_topk},
    {"median", "x: Tensor, axis: ints = None, keepdims: bool = False",
     "The middle element, or the lower of the two. Along one axis, a pair of it and its index.", OP_QUANTISED,
     infer_median, run_median},
    {"unique",
     "x: Tensor, sorted: bool = True, return_index: bool = False, return_inverse: bool = False, "
     "return_counts: bool = False, axis: int = None",
     "The distinct elements, or slices along an axis, with the extras that NumPy's `unique` gives.", 0, infer_unique,
     run_unique},
    {"nonzero", "x: Tensor", "The coordinates of the non-zero elements: a row for each axis.", 0, infer_nonzero,
     run_nonzero},
    {"bucketize", "input_tensor: Tensor, boundaries: Tensor, out_int32: bool = False, right: bool = False",
     "How many of the sorted boundaries lie below each element, or with `right`, not above it.", 0, infer_bucketize,
     run_bucketize},
    {"multinomial_from_uniform",
     "prob: Tensor, uniform_sample: Tensor, sample_indices: Tensor, dtype: dtype = \"int64\"",
     "For each sample, the first class at which the running sum of its row of `prob` exceeds it.", 0, infer_multinomial,
     run_multinomial},
    {0},
};
