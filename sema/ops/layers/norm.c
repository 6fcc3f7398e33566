// Normalisations and losses.
#include <math.h>

#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/reduce.h"

// Checks that the operands from the second to the one at `last` have the element type of `data`, and its lengths
// on `axes`.
static bool infer_coefficients(Infer *in, int last, const int *axes, int count) {
    DType dtype;
    if (!infer_float(in, "data")) return false;
    for (int position = 1; position <= last; position++) {
        const char *param = infer_param(in, position);
        if (!infer_same_dtype(in, "data", param, &dtype) || !infer_rank(in, param, count)) return false;
        for (int i = 0; i < count; i++)
            if (!infer_same_length(in, "data", axes[i], param, i) ||
                !infer_same_length(in, infer_param(in, 1), i, param, i))
                return false;
    }
    return true;
}

// The operand at `position`, whose axes stand for `axes` of `data`, repeated to the shape of `data`.
static const double *coefficients(Run *run, int position, const int64_t *axes, int count) {
    const Tensor *given = run_operand(run, position);
    Shape lone = {.rank = run->out->shape.rank};
    for (int axis = 0; axis < lone.rank; axis++) lone.dims[axis] = 1;
    Selection own = select_all(run->scratch, &given->shape);
    Selection repeated = select_broadcast(run->scratch, &lone, &run->out->shape);
    for (int i = 0; i < count; i++) repeated.offsets[axes[i]] = own.offsets[i];
    return tensor_reals(run->scratch, selected(run->scratch, &repeated, given));
}

// Gives `values`, which it changes, the scale and offset that the call asks for, and makes them the result.
static bool finish_norm(Run *run, double *values, const char *axes_param) {
    int64_t axes[MAX_RANK], total = tensor_count(run->out);
    int count = arg_ints(run->call, axes_param, axes, MAX_RANK);
    if (!arg_given(run->call, "scale") || arg_int(run->call, "scale")) {
        const double *gamma = coefficients(run, 1, axes, count);
        for (int64_t i = 0; i < total; i++) values[i] *= gamma[i];
    }
    if (arg_given(run->call, "center") && arg_int(run->call, "center")) {
        const double *beta = coefficients(run, 2, axes, count);
        for (int64_t i = 0; i < total; i++) values[i] += beta[i];
    }
    tensor_store_reals(run->out, values);
    return true;
}

// `data` in rows of doubles, which are normalised in place and then put back in the order of `data`.
typedef struct Normalising {
    Rows rows;
    Tensor *values;
} Normalising;

static Normalising start_norm(Run *run, uint32_t axes) {
    const Tensor *data = tensor_converted(run->scratch, run_operand(run, 0), SCALAR_FLOAT64);
    Rows rows = rows_along(run->scratch, &data->shape, axes);
    return (Normalising){.rows = rows, .values = selected(run->scratch, &rows.order, data)};
}

static double *row_of(const Normalising *norm, int64_t row) {
    return (double *)norm->values->data + row * norm->rows.length;
}

static void normalise_row(const Run *run, const Normalising *norm, int64_t row, Moments moments) {
    double *values = row_of(norm, row), deviation = sqrt(moments.variance + arg_float(run->call, "epsilon"));
    for (int64_t i = 0; i < norm->rows.length; i++) values[i] = (values[i] - moments.mean) / deviation;
}

static double *in_place_again(Run *run, const Normalising *norm) {
    Tensor *values = tensor_new(run->scratch, PLAIN(SCALAR_FLOAT64), &run->out->shape);
    selection_write(&norm->rows.order, values, norm->values);
    return values->data;
}

static double *standardised(Run *run, const Normalising *norm) {
    for (int64_t row = 0; row < norm->rows.count; row++)
        normalise_row(run, norm, row, moments_of(row_of(norm, row), norm->rows.length));
    return in_place_again(run, norm);
}

static const Type *infer_batch_norm(Infer *in) {
    const Type *data = arg_type(in->call, "data");
    int axis;
    if (!infer_axis(in, "axis", data->rank, &axis) || !infer_coefficients(in, 4, &axis, 1)) return NULL;
    // TVM's default is training, which a person who compiles for inference never means, and which fails in silence.
    if (!arg_given(in->call, "training")) {
        infer_error(in, NULL, "%s must say whether it is for inference: add `training=False`", infer_name(in));
        add_note(in->ctx, "TVM's default, `training=True`, ignores the stored mean and variance and takes the batch's");
        return NULL;
    }
    const Type *fields[] = {data, arg_type(in->call, "moving_mean"), arg_type(in->call, "moving_var")};
    return type_tuple(in->ctx, fields, 3);
}

// What one channel goes through.
typedef struct ChannelNorm {
    double mean, factor, offset;
} ChannelNorm;

static bool run_batch_norm(Run *run) {
    const Call *call = run->call;
    const Tensor *data = run_operand(run, 0);
    int axis = (int)arg_int(call, "axis");
    int64_t channels = data->shape.dims[axis], inner = shape_product(&data->shape, axis + 1, data->shape.rank);
    Normalising batch = arg_int(call, "training") ? start_norm(run, ~(1u << axis)) : (Normalising){0};
    ChannelNorm *lines = NEW_ARRAY(run->scratch, ChannelNorm, channels);
    for (int64_t c = 0; c < channels; c++) {
        Moments moving = {.mean = tensor_get(run_operand(run, 3), c), .variance = tensor_get(run_operand(run, 4), c)},
                used = moving;
        if (batch.values) {
            used = moments_of(row_of(&batch, c), batch.rows.length);
            moving.mean += arg_float(call, "momentum") * (used.mean - moving.mean);
            moving.variance += arg_float(call, "momentum") * (used.variance - moving.variance);
        }
        tensor_set(&run->out[1], c, moving.mean);
        tensor_set(&run->out[2], c, moving.variance);
        double gamma = arg_int(call, "scale") ? tensor_get(run_operand(run, 1), c) : 1;
        lines[c].mean = used.mean;
        lines[c].factor = gamma / sqrt(used.variance + arg_float(call, "epsilon"));
        lines[c].offset = arg_int(call, "center") ? tensor_get(run_operand(run, 2), c) : 0;
    }
    double *values = tensor_reals(run->scratch, data), *end = values + tensor_count(data);
    for (double *x = values; x < end;)
        for (int64_t c = 0; c < channels; c++)
            for (int64_t i = 0; i < inner; i++, x++) *x = (*x - lines[c].mean) * lines[c].factor + lines[c].offset;
    tensor_store_reals(run->out, values);
    return true;
}

static const Type *infer_over_axes(Infer *in) {
    const Type *data = arg_type(in->call, "data");
    int axes[MAX_RANK], count, last = arg_given(in->call, "beta") ? 2 : 1;
    return infer_axes(in, "axes", data->rank, axes, &count) && infer_coefficients(in, last, axes, count) ? data : NULL;
}

static bool run_layer_norm(Run *run) {
    Normalising norm = start_norm(run, arg_axis_mask(run->call, "axes"));
    return finish_norm(run, standardised(run, &norm), "axes");
}

static bool run_rms_norm(Run *run) {
    Normalising norm = start_norm(run, arg_axis_mask(run->call, "axes"));
    for (int64_t row = 0; row < norm.rows.count; row++) {
        Moments moments = moments_of(row_of(&norm, row), norm.rows.length);
        normalise_row(run, &norm, row,
                      (Moments){.mean = 0, .variance = moments.variance + moments.mean * moments.mean});
    }
    return finish_norm(run, in_place_again(run, &norm), "axes");
}

static const Type *infer_per_channel(Infer *in) {
    const Type *data = arg_type(in->call, "data");
    int axes[MAX_RANK], count, channel_axis;
    if (!infer_axes(in, "axes", data->rank, axes, &count) ||
        !infer_axis(in, "channel_axis", data->rank, &channel_axis) || !infer_coefficients(in, 2, &channel_axis, 1))
        return NULL;
    for (int i = 0; i < count; i++)
        if (axes[i] == channel_axis) return infer_fail(in, "axes", "cannot have the channel axis among `axes`");
    return data;
}

static bool run_instance_norm(Run *run) {
    Normalising norm = start_norm(run, arg_axis_mask(run->call, "axes"));
    return finish_norm(run, standardised(run, &norm), "channel_axis");
}

static const Type *infer_group_norm(Infer *in) {
    const Type *data = infer_per_channel(in);
    int64_t groups = arg_int(in->call, "num_groups");
    if (!data) return NULL;
    if (groups < 1) return infer_fail(in, "num_groups", "needs at least one group");
    Dim channels = data->dims ? data->dims[arg_int(in->call, "channel_axis")] : dim_const(0);
    if (dim_differs(dim_mod(in->ctx, channels, dim_const(groups)), dim_const(0)))
        return infer_fail(in, "num_groups", "cannot share %s channels equally among %lld groups",
                          dim_text(in->ctx, channels), (long long)groups);
    return data;
}

static bool run_group_norm(Run *run) {
    // With the channel axis just before `axes`, the rows of a group's channels lie together and make one row.
    const Tensor *data = tensor_converted(run->scratch, run_operand(run, 0), SCALAR_FLOAT64);
    int channel_axis = (int)arg_int(run->call, "channel_axis"), order[MAX_RANK], placed = 0;
    uint32_t axes = arg_axis_mask(run->call, "axes");
    for (int part = 0; part < 3; part++)
        for (int axis = 0; axis < data->shape.rank; axis++)
            if (part == (axis == channel_axis ? 1 : axes >> axis & 1 ? 2 : 0)) order[placed++] = axis;
    if (tensor_count(data) == 0) return true;
    Rows rows = rows_along(run->scratch, &data->shape, axes | 1u << channel_axis);
    rows.order = select_all(run->scratch, &data->shape);
    select_permuted(&rows.order, order);
    rows.count *= arg_int(run->call, "num_groups");
    rows.length /= arg_int(run->call, "num_groups");
    Normalising norm = {.rows = rows, .values = selected(run->scratch, &rows.order, data)};
    return finish_norm(run, standardised(run, &norm), "channel_axis");
}

static const Type *infer_dropout(Infer *in) {
    const Type *data = arg_type(in->call, "data");
    return type_tuple(in->ctx, (const Type *[]){data, data}, 2);
}

static bool run_dropout(Run *run) {
    tensor_fill(&run->out[1], value_int(1));
    return run_copy(run);
}

// ---- Losses

static const Type *infer_cross_entropy(Infer *in) {
    DType dtype;
    bool fits = infer_same_dtype(in, "predictions", "labels", &dtype) && infer_same_shape(in, "predictions", "labels");
    return fits ? infer_ranked(in, dtype, 0) : NULL;
}

static bool run_cross_entropy(Run *run) {
    const Tensor *predictions = run_operand(run, 0), *labels = run_operand(run, 1);
    double total = 0, batch = predictions->shape.rank > 1 ? (double)predictions->shape.dims[0] : 1;
    for (int64_t i = tensor_count(labels); i-- > 0;) total += tensor_get(predictions, i) * tensor_get(labels, i);
    tensor_set(run->out, 0, -total / batch);
    return true;
}

static const Type *infer_nll_loss(Infer *in) {
    static const char *const reductions[] = {"none", "sum", "mean", NULL};
    const Type *predictions = arg_type(in->call, "predictions"), *targets = arg_type(in->call, "targets");
    DType dtype = predictions->dtype;
    int class_axis = predictions->rank != 1;
    if (infer_choice(in, "reduction", reductions) < 0 || !infer_integer(in, "targets") ||
        !infer_rank_at_least(in, "predictions", 1))
        return NULL;
    if (predictions->rank != UNKNOWN_RANK && !infer_rank(in, "targets", predictions->rank - 1)) return NULL;
    for (int axis = 0; axis < targets->rank; axis++)
        if (!infer_same_length(in, "predictions", axis + (axis > 0), "targets", axis)) return NULL;
    if (arg_given(in->call, "weights") &&
        !(infer_same_dtype(in, "predictions", "weights", &dtype) && infer_rank(in, "weights", 1) &&
          infer_same_length(in, "predictions", class_axis, "weights", 0)))
        return NULL;
    if (!arg_is(in->call, "reduction", "none")) return infer_ranked(in, dtype, 0);
    if (!predictions->dims && (targets->dims || predictions->rank == UNKNOWN_RANK))
        return type_with_dtype(in->ctx, targets, dtype);
    Lengths lengths = {.are_known = true};
    lengths_append(&lengths, predictions, 0, class_axis);
    lengths_append(&lengths, predictions, class_axis + 1, predictions->rank);
    return infer_tensor(in, dtype, &lengths);
}

static bool run_nll_loss(Run *run) {
    const Tensor *predictions = run_operand(run, 0), *targets = run_operand(run, 1);
    const Tensor *weights = arg_tensor(run->call, "weights");
    const Shape *shape = &predictions->shape;
    int class_axis = shape->rank > 1;
    int64_t classes = shape->dims[class_axis], inner = shape_product(shape, class_axis + 1, shape->rank);
    bool is_reduced = !arg_is(run->call, "reduction", "none");
    double total = 0, total_weight = 0;
    for (int64_t i = 0; i < tensor_count(targets); i++) {
        int64_t target = tensor_get_int(targets, i);
        if (target == arg_int(run->call, "ignore_index")) continue;
        if (!run_index(run, &target, classes)) return false;
        double weight = weights ? tensor_get(weights, target) : 1;
        double loss = -weight * tensor_get(predictions, (i / inner * classes + target) * inner + i % inner);
        if (!is_reduced) tensor_set(run->out, i, loss);
        total += loss;
        total_weight += weight;
    }
    if (is_reduced) tensor_set(run->out, 0, arg_is(run->call, "reduction", "mean") ? total / total_weight : total);
    return true;
}

#define AFFINE "data: Tensor, gamma: Tensor, beta: Tensor, "
#define OPTIONS ", epsilon: float = 1e-5, center: bool = True, scale: bool = True"

const Op norm_ops[] = {
    {"nn.batch_norm",
     AFFINE "moving_mean: Tensor, moving_var: Tensor, axis: int" OPTIONS
            ", momentum: float = 0.1, training: bool = None",
     "Normalises each channel. `training` must be given: False takes the stored moments, and True the batch's own. "
     "Gives (result, mean, variance).",
     0, infer_batch_norm, run_batch_norm},
    {"nn.layer_norm", AFFINE "axes: ints" OPTIONS,
     "Gives zero mean and unit variance over `axes`, then scales and offsets along them.", 0, infer_over_axes,
     run_layer_norm},
    {"nn.rms_norm", "data: Tensor, weight: Tensor, axes: ints = -1, epsilon: float = 1e-5",
     "Divides by the root mean square over `axes`, then scales along them.", 0, infer_over_axes, run_rms_norm},
    {"nn.instance_norm", AFFINE "channel_axis: int, axes: ints" OPTIONS,
     "Gives zero mean and unit variance over `axes`, then scales and offsets each channel.", 0, infer_per_channel,
     run_instance_norm},
    {"nn.group_norm", AFFINE "num_groups: int, channel_axis: int, axes: ints" OPTIONS,
     "As `R.nn.instance_norm`, with moments shared by each group of channels.", 0, infer_group_norm, run_group_norm},
    {"nn.dropout", "data: Tensor, rate: float = 0.5", "Dropout at inference: gives `data` and a mask of ones.", 0,
     infer_dropout, run_dropout},
    {"nn.cross_entropy_with_logits", "predictions: Tensor, labels: Tensor",
     "`-sum(predictions * labels)`, averaged over the batch.", 0, infer_cross_entropy, run_cross_entropy},
    {"nn.nll_loss",
     "predictions: Tensor, targets: Tensor, weights: Tensor = None, reduction: str = \"mean\", "
     "ignore_index: int = -100",
     "The negated prediction for each target class, weighted, and reduced by none, sum or mean.", 0, infer_nll_loss,
     run_nll_loss},
    {0},
};
