// Integer arithmetic whose every bit is spelt out: a rescale by a given multiplier, and a table.
//
// The other quantised operators work their multipliers out from the types' scales, and round as TFLite does. TOSA and
// ONNX round differently, so they are written with these two, around exact integer sums. These read a type's zero
// point and ignore its scale.
#include "sema/ops/quantised/rescale.h"

#include "sema/ops/infer.h"
#include "sema/ops/quantised/kernels.h"

enum { BYTE_CODES = 256 };

int64_t rescale_factor_count(const Call *call) {
    if (value_is_sequence(arg(call, "scale"))) return 1;
    const Tensor *rows = arg_tensor(call, "scale");
    return rows ? rows->shape.dims[0] : 0;
}

RescaleFactor rescale_factor(const Call *call, int64_t index) {
    int64_t pair[2];
    const Tensor *rows = arg_tensor(call, "scale");
    if (rows) memcpy(pair, (const int64_t *)rows->data + 2 * index, sizeof pair);
    else arg_ints(call, "scale", pair, 2);
    return (RescaleFactor){.multiplier = (int32_t)pair[0], .shift = (int)pair[1]};
}

static bool is_factor(int64_t multiplier, int64_t shift) {
    return multiplier >= 0 && multiplier <= INT32_MAX && shift >= 0 && shift <= LARGEST_RESCALE_SHIFT;
}

static bool is_factor_pair(Value value) {
    if (!value_is_sequence(value) || value.list->count != 2) return false;
    const Value *items = value.list->items;
    return items[0].kind == VALUE_INT && items[1].kind == VALUE_INT && is_factor(items[0].integer, items[1].integer);
}

// Whether `scale` is a constant with a row (multiplier, shift) for each index of the axis.
static bool is_factor_rows(const Call *call, const Type *data, int axis) {
    const Node *node = arg_node(call, "scale");
    if (!node || node_resolve(node)->kind != NODE_CONSTANT) return false;
    const Type *type = node->type;
    if (!dtype_equal(type->dtype, PLAIN(SCALAR_INT64)) || type->rank != 2 || !dim_is(type->dims[1], 2)) return false;
    if (data->dims && dim_differs(data->dims[axis], type->dims[0])) return false;
    const Tensor *rows = node_constant(node);
    for (int64_t i = 0; rows && i < rows->shape.dims[0]; i++)
        if (!is_factor(tensor_get_int(rows, 2 * i), tensor_get_int(rows, 2 * i + 1))) return false;
    return true;
}

static bool check_integers(Infer *in, const char *param, DType dtype) {
    if (dtype.storage == SCALAR_UNKNOWN) return true;
    if (scalar_is_int(dtype.storage) && dtype.storage != SCALAR_UINT64 && !dtype_per_channel(dtype)) return true;
    return infer_error(in, param, "%s works on integers with at most one zero point, not on %s", infer_name(in),
                       dtype_text(in->ctx->arena, dtype));
}

static const Type *infer_rescale(Infer *in) {
    const Type *data = arg_type(in->call, "data");
    DType result = arg_dtype(in->call, "out_dtype");
    if (result.storage == SCALAR_UNKNOWN) return infer_error(in, "out_dtype", "%s needs `out_dtype`", infer_name(in));
    if (!check_integers(in, "data", data->dtype) || !check_integers(in, "out_dtype", result) ||
        infer_choice(in, "rounding", (const char *[]){"natural", "double", NULL}) < 0)
        return NULL;
    Value scale = arg(in->call, "scale");
    int axis;
    if (is_factor_pair(scale)) {
        // In normal form, one factor is a tuple and has no axis.
        infer_set(in, "scale", value_tuple(in->ctx->arena, scale.list->items, 2));
        infer_set(in, "axis", value_int(-1));
    } else if (!infer_axis(in, "axis", data->rank, &axis)) {
        return NULL;
    } else if (!is_factor_rows(in->call, data, axis)) {
        infer_error(in, "scale",
                    "%s takes as `scale` a multiplier from 0 to 2**31 - 1 and a shift from 0 to %d, or an int64 "
                    "constant with such a row for each index of `axis`",
                    infer_name(in), LARGEST_RESCALE_SHIFT);
        add_help(in->ctx, "`R.multiplier(factor)` gives one");
        return NULL;
    }
    return type_tensor(in->ctx, result, data->rank, data->dims);
}

static bool run_rescale(Run *run) {
    const Tensor *x = arg_tensor(run->call, "data");
    Tensor *out = run->out;
    int64_t channels = rescale_factor_count(run->call), run_length = tensor_count(x);
    if (channels > 1) run_length = shape_product(&x->shape, (int)arg_int(run->call, "axis") + 1, x->shape.rank);
    RescaleFactor *factors = NEW_ARRAY(run->scratch, RescaleFactor, channels);
    for (int64_t channel = 0; channel < channels; channel++) factors[channel] = rescale_factor(run->call, channel);

    bool rounds_twice = arg_is(run->call, "rounding", "double");
    int64_t from = dtype_zero_point(x->dtype, 0), to = dtype_zero_point(out->dtype, 0), low, high;
    if (__builtin_sub_overflow(scalar_min(out->dtype.storage), to, &low)) low = INT64_MIN;
    if (__builtin_sub_overflow(scalar_max(out->dtype.storage), to, &high)) high = INT64_MAX;
    for (int64_t i = 0, count = tensor_count(x), channel = 0; i < count; channel = (channel + 1) % channels) {
        for (int64_t end = i + run_length; i < end; i++) {
            int64_t steps = (int64_t)((uint64_t)tensor_get_int(x, i) - (uint64_t)from);
            tensor_set_int(out, i, clamp(rescaled_integer(steps, factors[channel], rounds_twice), low, high) + to);
        }
    }
    return true;
}

static const Type *infer_lookup(Infer *in) {
    const Type *data = arg_type(in->call, "data"), *table = arg_type(in->call, "table");
    Scalar storage = data->dtype.storage;
    if (storage == SCALAR_UNKNOWN) return type_tensor(in->ctx, data->dtype, data->rank, data->dims);
    if (!storage_has_kernels(storage))
        return infer_error(in, "data", "%s takes int8, uint8 or int16, not %s", infer_name(in), scalar_name(storage));
    bool interpolates = storage == SCALAR_INT16;
    int entries = interpolates ? INT16_TABLE_SIZE : BYTE_CODES;
    if (!infer_rank(in, "table", 1) || !check_integers(in, "table", table->dtype)) return NULL;
    if (table->dims && dim_differs(table->dims[0], dim_const(entries)))
        return infer_error(in, "table", "%s on %s needs a table of %d entries, not %s", infer_name(in),
                           scalar_name(storage), entries, dim_text(in->ctx, table->dims[0]));
    if (interpolates && table->dtype.storage != SCALAR_INT16 && table->dtype.storage != SCALAR_UNKNOWN)
        return infer_error(in, "table", "%s on int16 needs a table of int16", infer_name(in));
    return type_tensor(in->ctx, interpolates ? PLAIN(SCALAR_INT32) : table->dtype, data->rank, data->dims);
}

static bool run_lookup(Run *run) {
    const Tensor *x = arg_tensor(run->call, "data"), *table = arg_tensor(run->call, "table");
    int64_t least = scalar_min(x->dtype.storage), segment = 1 << LOOKUP_FRACTION_BITS;
    for (int64_t i = 0, count = tensor_count(x); i < count; i++) {
        int64_t index = tensor_get_int(x, i) - least;
        if (x->dtype.storage != SCALAR_INT16) {
            tensor_set_int(run->out, i, tensor_get_int(table, index));
            continue;
        }
        int64_t start = tensor_get_int(table, index / segment), end = tensor_get_int(table, index / segment + 1);
        tensor_set_int(run->out, i, start * segment + (end - start) * (index % segment));
    }
    return true;
}

const Op rescale_ops[] = {
    {.name = "rescale",
     .signature = "data: Tensor, scale: value, out_dtype: dtype, axis: int = -1, rounding: str = \"natural\"",
     .doc = "Integers, less their zero point, times `scale` = (multiplier, shift), plus the result's zero point, "
            "saturated. \"natural\" rounds once, halves up, and \"double\" as TFLite does. `scale` may be a constant "
            "with a row for each index of `axis`.",
     .traits = OP_QUANTISED | OP_EXTENSION,
     .infer = infer_rescale,
     .run = run_rescale},
    {.name = "lookup",
     .signature = "data: Tensor, table: Tensor",
     .doc = "The entries of a table that starts at the least stored value: 256 for 8 bits. For int16 it has 513, "
            "between which the result is interpolated, as int32 with 7 bits of fraction.",
     .traits = OP_QUANTISED | OP_EXTENSION,
     .infer = infer_lookup,
     .run = run_lookup},
    {0},
};
