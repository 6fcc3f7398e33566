// The signatures and type rules of the native operators.
#include "codegen/ethosu/ops/definitions.h"
#include "sema/ops/infer.h"

enum { MAX_SHIFT = 63, MAX_WINDOW_NUMBER = 1 << 17 };

static bool is_feature_type(DType dtype) {
    Scalar storage = dtype.storage;
    return !dtype_per_channel(dtype) &&
           (storage == SCALAR_INT8 || storage == SCALAR_UINT8 || storage == SCALAR_INT16 || storage == SCALAR_INT32);
}

// The type of a feature map, which has `rank` axes unless that is UNKNOWN_RANK.
static const Type *feature_map(Infer *in, const char *param, int rank) {
    const Type *type = arg_type(in->call, param);
    if (!type_is_static(type)) return infer_error(in, param, "%s needs a static shape and type", infer_name(in));
    if (!is_feature_type(type->dtype))
        return infer_error(in, param, "%s takes int8, uint8, int16 or int32 with at most one scale, not %s",
                           infer_name(in), dtype_text(in->ctx->arena, type->dtype));
    for (int axis = 0; axis < type->rank; axis++)
        if (type->dims[axis].value > INT32_MAX)
            return infer_error(in, param, "%s takes no axis longer than %d", infer_name(in), INT32_MAX);
    return rank == UNKNOWN_RANK || infer_rank(in, param, rank) ? type : NULL;
}

static bool is_scale(int64_t multiplier, int64_t shift) {
    return multiplier >= 0 && multiplier <= UINT32_MAX && shift >= 0 && shift <= MAX_SHIFT;
}

static bool is_pair(Value value) {
    return value_is_sequence(value) && value.list->count == 2;
}

static bool is_scale_pair(Value value) {
    if (!is_pair(value)) return false;
    const Value *items = value.list->items;
    return items[0].kind == VALUE_INT && items[1].kind == VALUE_INT && is_scale(items[0].integer, items[1].integer);
}

// The type of an argument that is a constant tensor, else NULL. Data stands for it when the call runs.
static const Type *constant_type(const Infer *in, const char *param) {
    const Node *node = arg_node(in->call, param);
    bool is_constant = node && node_resolve(node)->kind == NODE_CONSTANT;
    return is_constant && node->type->kind == TYPE_TENSOR && type_is_static(node->type) ? node->type : NULL;
}

static bool has_shape(const Type *type, Shape shape) {
    Shape found = type_to_shape(type);
    return shape_equal(&found, &shape);
}

// With `channels`, the scale may be a constant with a row for each.
static bool check_scale(Infer *in, int64_t channels) {
    const Type *rows = channels ? constant_type(in, "scale") : NULL;
    bool is_valid = rows ? rows->dtype.storage == SCALAR_INT64 && has_shape(rows, (Shape){2, {channels, 2}})
                         : is_scale_pair(arg(in->call, "scale"));
    const Tensor *data = rows && is_valid ? arg_tensor(in->call, "scale") : NULL;
    for (int64_t i = 0; data && i < channels; i++)
        is_valid = is_valid && is_scale(tensor_get_int(data, 2 * i), tensor_get_int(data, 2 * i + 1));
    if (is_valid) return true;
    infer_error(in, "scale", "%s takes as `scale` a multiplier below 2**32 and a shift from 0 to 63%s", infer_name(in),
                channels ? ", or an int64 constant with such a row for each output channel" : "");
    add_help(in->ctx, "`R.multiplier(factor)` gives one");
    return false;
}

// For what the hardware does not scale, or only shifts.
static bool check_unscaled(Infer *in, const char *what, bool may_shift) {
    if (!check_scale(in, 0)) return false;
    const Value *scale = arg(in->call, "scale").list->items;
    if (scale[0].integer == 1 && (may_shift || scale[1].integer == 0)) return true;
    return infer_error(in, "scale", "%s cannot scale %s: `scale` must be (1, %s)", infer_name(in), what,
                       may_shift ? "shift" : "0");
}

static bool check_clamp(Infer *in, Scalar storage) {
    if (arg(in->call, "clamp").kind == VALUE_NONE) return true;
    int64_t limits[2], least = scalar_min(storage), greatest = scalar_max(storage);
    if (!infer_ints(in, "clamp", 2, least, limits)) return false;
    if (limits[0] == least && limits[1] == greatest) infer_set(in, "clamp", NONE_VALUE);
    else if (storage == SCALAR_INT32)
        return infer_error(in, "clamp", "%s cannot clamp an int32 result", infer_name(in));
    else if (limits[0] > limits[1] || limits[1] > greatest)
        return infer_error(in, "clamp", "%s takes as `clamp` a least and a greatest %s value", infer_name(in),
                           scalar_name(storage));
    return true;
}

// Replaces `dtype` with that of the table's entries.
static bool check_table(Infer *in, DType *dtype) {
    Value lut = arg(in->call, "lut");
    bool is_int16 = dtype->storage == SCALAR_INT16;
    if (lut.kind == VALUE_NONE) return true;
    if (lut.kind == VALUE_STRING) {
        if (infer_choice(in, "lut", native_curves) < 0) return false;
        return is_int16 || infer_error(in, "lut", "%s has the built-in curves only for int16", infer_name(in));
    }

    const Type *table = constant_type(in, "lut");
    if (table && (is_feature_type(table->dtype) || table->dtype.storage == SCALAR_BOOL) &&
        dtype->storage != SCALAR_INT32) {
        Scalar entry = table->dtype.storage;
        bool fits = is_int16 ? entry == SCALAR_INT16 && has_shape(table, (Shape){2, {INT16_TABLE_SEGMENTS, 2}})
                             : entry != SCALAR_INT16 && has_shape(table, (Shape){1, {BYTE_TABLE_ENTRIES}});
        if (fits) return *dtype = table->dtype, true;
    }
    return infer_error(
        in, "lut",
        "%s takes as `lut` a constant: 256 entries of bool, 8 or 32 bits after an 8-bit result, or 512 rows "
        "of base and slope after an int16 one",
        infer_name(in));
}

// Checks the output stage, but for its scale, and gives the result's type.
static const Type *staged(Infer *in, const Type *input, const Shape *shape) {
    DType dtype = arg_dtype(in->call, "out_dtype");
    if (dtype.storage == SCALAR_UNKNOWN) infer_set(in, "out_dtype", value_dtype(in->ctx->arena, dtype = input->dtype));
    if (!is_feature_type(dtype))
        return infer_error(in, "out_dtype", "%s gives int8, uint8, int16 or int32 with at most one scale, not %s",
                           infer_name(in), dtype_text(in->ctx->arena, dtype));
    if (infer_choice(in, "rounding", native_roundings) < 0 || !check_clamp(in, dtype.storage) ||
        !check_table(in, &dtype))
        return NULL;
    return type_static(in->ctx, dtype, shape);
}

static bool window_numbers(Infer *in, const char *param, int count, int64_t least, int64_t *items) {
    if (!infer_ints(in, param, count, least, items)) return false;
    for (int i = 0; i < count; i++)
        if (items[i] > MAX_WINDOW_NUMBER)
            return infer_error(in, param, "%s takes no `%s` above %d", infer_name(in), param, MAX_WINDOW_NUMBER);
    return true;
}

// Works out the result's height and width. In normal form, there is no padding that the last window does not reach,
// and no stride along an axis that has one window.
static bool slide_window(Infer *in, const int64_t taps[2], const int64_t dilation[2], Shape *shape) {
    int64_t strides[2], padding[4];
    bool is_doubled = arg(in->call, "upscale").kind != VALUE_NONE;
    if (!window_numbers(in, "strides", 2, 1, strides) || !window_numbers(in, "padding", 4, 0, padding) ||
        (is_doubled && infer_choice(in, "upscale", native_upscales) < 0))
        return false;
    for (int i = 0; i < 2; i++) {
        int64_t length = shape->dims[1 + i] << is_doubled, span = (taps[i] - 1) * dilation[i] + 1;
        int64_t padded = padding[i] + length + padding[2 + i], room = padded - span;
        if (room < 0 || taps[i] < 1)
            return infer_error(in, NULL, "%s has a window of %lld that does not fit in a padded %s of %lld",
                               infer_name(in), (long long)span, i ? "width" : "height", (long long)padded);
        shape->dims[1 + i] = room / strides[i] + 1;
        int64_t unreached = room % strides[i];
        if (shape->dims[1 + i] == 1 && unreached <= padding[2 + i]) strides[i] = 1;
        padding[2 + i] = MAX(padding[2 + i] - unreached, 0);
    }
    infer_set(in, "strides", value_ints(in->ctx->arena, strides, 2));
    infer_set(in, "padding", value_ints(in->ctx->arena, padding, 4));
    return true;
}

static bool check_bias(Infer *in, int64_t channels) {
    const Type *bias = arg_type(in->call, "bias");
    if (!bias) return true;
    Scalar storage = bias->dtype.storage;
    if (type_is_static(bias) && has_shape(bias, (Shape){1, {channels}}) &&
        (storage == SCALAR_INT32 || storage == SCALAR_INT64))
        return true;
    return infer_error(in, "bias", "%s takes a bias of int32 or int64 with shape (%lld,), not %s", infer_name(in),
                       (long long)channels, type_text(in->ctx, bias));
}

static const Type *infer_convolution(Infer *in) {
    bool is_depthwise = *(const NativeKind *)in->call->op->variant == NATIVE_DEPTHWISE;
    const Type *x = feature_map(in, "x", 4), *w = arg_type(in->call, "w");
    if (!x || !infer_rank(in, "w", 4)) return NULL;
    int channel_axis = is_depthwise ? 3 : 0;
    Scalar storage = w->dtype.storage;
    if (!type_is_static(w) || (storage != SCALAR_INT8 && storage != SCALAR_UINT8 && storage != SCALAR_INT16) ||
        (dtype_per_channel(w->dtype) && w->dtype.quant->axis != channel_axis))
        return infer_error(
            in, "w", "%s takes int8, uint8 or int16 weights with a static shape, and scales only by output channel",
            infer_name(in));

    Shape shape = type_to_shape(x), weights = type_to_shape(w);
    if (weights.dims[3] != shape.dims[3] || (is_depthwise && weights.dims[0] != 1))
        return infer_error(in, "w", "%s takes weights of shape (%s, height, width, %lld), not %s", infer_name(in),
                           is_depthwise ? "1" : "outputs", (long long)shape.dims[3],
                           shape_text(in->ctx->arena, &weights));
    int64_t dilation[2], channels = shape.dims[3] = weights.dims[channel_axis];
    if (!window_numbers(in, "dilation", 2, 1, dilation)) return NULL;
    for (int i = 0; i < 2; i++)
        if (weights.dims[1 + i] == 1) dilation[i] = 1;
    infer_set(in, "dilation", value_ints(in->ctx->arena, dilation, 2));
    if (!slide_window(in, weights.dims + 1, dilation, &shape) || !check_bias(in, channels) ||
        !check_scale(in, channels))
        return NULL;
    return staged(in, x, &shape);
}

// Each core must have a channel in each of its groups, and each slice an input.
static bool codes_fit(const Type *codes, int64_t channels, int64_t depth) {
    if (!type_is_static(codes) || codes->rank != CODES_RANK || scalar_bits(codes->dtype.storage) != 8) return false;
    Shape shape = type_to_shape(codes);
    int64_t cores = shape.dims[CODES_CORE], group = shape.dims[CODES_OFM];
    if (channels < cores || cores < 1 || group < 1) return false;
    int64_t groups = ceil_div(channels / cores, group);
    return groups == ceil_div(ceil_div(channels, cores), group) &&
           has_shape(codes, (Shape){CODES_RANK, {cores, ceil_div(depth, 32), groups, 4, group, 8}});
}

static const Type *infer_coded_convolution(Infer *in) {
    const Type *x = feature_map(in, "x", 4);
    if (!x) return NULL;
    Shape shape = type_to_shape(x);
    int64_t channels = arg_int(in->call, "channels");
    if (scalar_bits(x->dtype.storage) != 8) return infer_error(in, "x", "%s takes an 8-bit input", infer_name(in));
    if (channels > MAX_WINDOW_NUMBER || !codes_fit(arg_type(in->call, "codes"), channels, shape.dims[3]))
        return infer_error(
            in, "codes",
            "%s takes 8-bit codes of shape (cores, slices of 32 inputs, groups of outputs, 4, outputs in "
            "a group, 8), with no slice or group to spare",
            infer_name(in));
    shape.dims[3] = channels;
    return check_bias(in, channels) && check_scale(in, channels) ? staged(in, x, &shape) : NULL;
}

static const Type *infer_pool(Infer *in) {
    const Type *x = feature_map(in, "x", 4);
    int choice = x ? infer_choice(in, "kind", native_pool_kinds) : -1;
    int64_t size[2], padding[4];
    if (choice < 0 || !window_numbers(in, "size", 2, 1, size)) return NULL;
    Shape shape = type_to_shape(x), before = shape;
    if (!slide_window(in, size, (int64_t[]){1, 1}, &shape)) return NULL;
    arg_ints(in->call, "padding", padding, 4);
    bool is_padded = padding[0] || padding[1] || padding[2] || padding[3];

    NativeKind kind = NATIVE_MAX_POOL + choice;
    if (kind == NATIVE_SUM_POOL) {
        if (size[0] != 1 || size[1] != 1 || is_padded || !shape_equal(&shape, &before))
            return infer_error(in, "kind", "%s sums the channels of each pixel, and takes no window", infer_name(in));
        shape.dims[3] = 1;
    }
    if (kind == NATIVE_ARGMAX_POOL &&
        (MIN(size[0], size[1]) > 1 || is_padded || arg_dtype(in->call, "out_dtype").storage != SCALAR_INT32))
        return infer_error(in, "kind", "%s gives int32 places within one row or one column, without padding",
                           infer_name(in));
    if (MAX(padding[0], padding[2]) >= size[0] || MAX(padding[1], padding[3]) >= size[1])
        return infer_error(in, "padding", "%s has a window that holds only padding", infer_name(in));
    bool is_valid = kind == NATIVE_MAX_POOL || kind >= NATIVE_MIN_POOL || is_padded
                        ? check_unscaled(in,
                                         kind == NATIVE_AVERAGE_POOL ? "a padded average"
                                         : kind == NATIVE_MIN_POOL   ? "a minimum"
                                                                     : "a maximum",
                                         false)
                        : check_scale(in, 0);
    return is_valid ? staged(in, x, &shape) : NULL;
}

// `align` and `factors` are for adding and subtracting narrow operands, and exclude each other.
static bool check_operand_scaling(Infer *in, bool is_allowed) {
    int64_t factors[2];
    if (!infer_ints(in, "factors", 2, 0, factors)) return false;
    Value align = arg(in->call, "align");
    int ways = (align.kind != VALUE_NONE) + (factors[0] != 1 || factors[1] != 1);
    if (ways > is_allowed)
        return infer_error(in, NULL, "%s takes `align` or `factors`, and only to add or subtract 8 or 16 bits",
                           infer_name(in));
    if (MAX(factors[0], factors[1]) > UINT16_MAX)
        return infer_error(in, "factors", "%s takes `factors` below 65536", infer_name(in));
    if (align.kind == VALUE_NONE) return true;
    const Value *parts = is_pair(align) ? align.list->items : NULL;
    if (parts && parts[0].kind == VALUE_INT && (uint64_t)parts[0].integer <= 1 && is_scale_pair(parts[1])) return true;
    return infer_error(in, "align", "%s takes as `align` an operand, 0 or 1, and its scale", infer_name(in));
}

static const Type *infer_elementwise(Infer *in) {
    const Type *a = feature_map(in, "a", UNKNOWN_RANK), *result = a;
    int choice = a ? infer_choice(in, "kind", native_elementwise_kinds) : -1;
    if (choice < 0) return NULL;
    NativeKind kind = NATIVE_MULTIPLY + choice;
    const Type *b = arg_type(in->call, "b");
    if (native_is_binary(kind) != (b != NULL))
        return infer_error(in, "kind", "%s takes %s for \"%s\"", infer_name(in), b ? "one operand" : "two operands",
                           native_elementwise_kinds[choice]);
    if (b && (!feature_map(in, "b", UNKNOWN_RANK) || !(result = infer_broadcast(in, "a", "b", a->dtype)))) return NULL;
    if (b && b->dtype.storage != a->dtype.storage)
        return infer_error(in, "b", "%s takes operands of one storage, not %s and %s", infer_name(in),
                           scalar_name(a->dtype.storage), scalar_name(b->dtype.storage));

    bool is_wide = a->dtype.storage == SCALAR_INT32, is_sum = kind == NATIVE_ADD || kind == NATIVE_SUBTRACT;
    bool is_valid = kind == NATIVE_MIN || kind == NATIVE_MAX || kind >= NATIVE_CLZ
                        ? check_unscaled(in, format(in->ctx->arena, "\"%s\"", native_elementwise_kinds[choice]), false)
                    : is_wide ? check_unscaled(in, "int32 operands but by a shift", true)
                              : check_scale(in, 0);
    Shape shape = type_to_shape(result);
    return is_valid && check_operand_scaling(in, is_sum && !is_wide) ? staged(in, a, &shape) : NULL;
}

static const Type *infer_identity(Infer *in) {
    const Type *x = feature_map(in, "x", UNKNOWN_RANK);
    if (!x || !check_scale(in, 0)) return NULL;
    Shape shape = type_to_shape(x);
    return staged(in, x, &shape);
}

static const Type *infer_matmul(Infer *in) {
    const Type *a = feature_map(in, "a", 2), *b = a ? feature_map(in, "b", 2) : NULL;
    if (!b || !check_scale(in, 0)) return NULL;
    if (scalar_bits(a->dtype.storage) != scalar_bits(b->dtype.storage) || a->dtype.storage == SCALAR_INT32)
        return infer_error(in, "b", "%s takes two operands of 8 bits, or two of 16", infer_name(in));
    if (a->dims[1].value != b->dims[1].value)
        return infer_error(in, "b", "%s takes operands whose rows are equally long", infer_name(in));
    return staged(in, a, &(Shape){.rank = 2, .dims = {a->dims[0].value, b->dims[0].value}});
}

static bool check_sampling(Infer *in, const char *param) {
    enum { MAX_UNIT = 2048, MAX_INPUTS_PER_STEP = 16 };
    int64_t numbers[3];
    if (!infer_ints(in, param, 3, -MAX_UNIT, numbers)) return false;
    NativeSampling axis = {.unit = numbers[0], .step = numbers[1], .offset = numbers[2]};
    if (axis.unit >= 1 && axis.unit <= MAX_UNIT && axis.step >= 0 && axis.step < MAX_INPUTS_PER_STEP * axis.unit &&
        axis.offset >= -axis.unit && axis.offset < axis.unit)
        return true;
    return infer_error(
        in, param, "%s takes as `%s` a unit up to 2048, a step of less than 16 units, and an offset within one unit",
        infer_name(in), param);
}

static const Type *infer_resize(Infer *in) {
    const Type *x = feature_map(in, "x", 4);
    if (!x || infer_choice(in, "kind", native_resize_kinds) < 0 || !check_unscaled(in, "but by a shift", true))
        return NULL;
    if (x->dtype.storage == SCALAR_INT32) return infer_error(in, "x", "%s takes 8 or 16 bits", infer_name(in));
    Shape shape = type_to_shape(x);
    bool is_valid =
        window_numbers(in, "size", 2, 1, shape.dims + 1) && check_sampling(in, "rows") && check_sampling(in, "columns");
    return is_valid ? staged(in, x, &shape) : NULL;
}

static const Type *infer_gather(Infer *in) {
    const Type *x = feature_map(in, "x", 2), *indices = x ? feature_map(in, "indices", 1) : NULL;
    if (!indices) return NULL;
    if (indices->dtype.storage != SCALAR_INT32 || x->dims[0].value < 1)
        return infer_error(in, "indices", "%s takes int32 indices, and at least one row", infer_name(in));
    return type_static(in->ctx, x->dtype, &(Shape){.rank = 2, .dims = {indices->dims[0].value, x->dims[1].value}});
}

static const Type *infer_join_words(Infer *in) {
    const Type *x = feature_map(in, "x", UNKNOWN_RANK);
    if (!x) return NULL;
    Shape shape = type_to_shape(x);
    if (x->dtype.storage != SCALAR_INT32 || shape.rank == 0 || shape.dims[--shape.rank] != 2)
        return infer_error(in, "x", "%s takes int32 with a last axis of length 2", infer_name(in));
    return type_static(in->ctx, PLAIN(SCALAR_INT64), &shape);
}

static const Type *infer_split_words(Infer *in) {
    const Type *x = arg_type(in->call, "x");
    if (!type_is_static(x) || x->rank == MAX_RANK || x->dtype.storage != SCALAR_INT64)
        return infer_error(in, "x", "%s takes int64 with a static shape, and room for another axis", infer_name(in));
    Shape shape = type_to_shape(x);
    shape.dims[shape.rank++] = 2;
    return type_static(in->ctx, PLAIN(SCALAR_INT32), &shape);
}

static bool run_words(Run *run) {
    memcpy(run->out->data, arg_tensor(run->call, "x")->data, tensor_bytes(run->out));
    return true;
}

#define STAGE                                                                                                          \
    "scale: value = (1, 0), rounding: str = \"double\", out_dtype: dtype = None, clamp: ints = None, "                 \
    "lut: value = None"
#define CONVOLUTION                                                                                                    \
    "x: Tensor, w: Tensor, bias: Tensor = None, *, strides: ints = (1, 1), padding: ints = (0, 0, 0, 0), "             \
    "dilation: ints = (1, 1), upscale: str = None, " STAGE
#define NATIVE(type_rule, first_kind)                                                                                  \
    OP_QUANTISED | OP_PER_CHANNEL | OP_EXTENSION, type_rule, native_run, .variant = &(const NativeKind) {              \
        first_kind                                                                                                     \
    }

const Op ethosu_ops[] = {
    {"ethosu.conv2d", CONVOLUTION, "An Ethos-U convolution of NHWC `x` with OHWI weights, and its output stage.",
     NATIVE(infer_convolution, NATIVE_CONV), .guesses = &window_guesses},
    {"ethosu.depthwise_conv2d", CONVOLUTION, "An Ethos-U convolution of each channel alone, with 1HWC weights.",
     NATIVE(infer_convolution, NATIVE_DEPTHWISE), .guesses = &depthwise_guesses},
    {"ethosu.coded_conv2d", "x: Tensor, codes: Tensor, bias: Tensor = None, *, channels: int, " STAGE,
     "An Ethos-U 1x1 convolution whose weights the model computes, as the bytes of an uncompressed weight stream.",
     NATIVE(infer_coded_convolution, NATIVE_CONV), .guesses = &window_guesses},
    {"ethosu.pool",
     "x: Tensor, *, kind: str, size: ints = (1, 1), strides: ints = (1, 1), padding: ints = (0, 0, 0, 0), "
     "upscale: str = None, raw: bool = False, " STAGE,
     "An Ethos-U pool: \"max\", \"average\" (a sum, unless padded) or \"sum\" (of channels), and on a U85 "
     "\"min\" or \"argmax\". `raw` ignores zero points.",
     NATIVE(infer_pool, NATIVE_MAX_POOL), .guesses = &window_guesses},
    {"ethosu.elementwise",
     "a: Tensor, b: Tensor = None, *, kind: str, align: value = None, factors: ints = (1, 1), " STAGE,
     "An Ethos-U \"add\", \"subtract\", \"multiply\", \"min\", \"max\", \"shr\", \"shl\", \"abs\", \"leaky_relu\" or "
     "\"clz\". A U85 also has \"divide\", \"and\", \"or\" and \"and_not\", and gives -1 for a true \"equal\", "
     "\"not_equal\", \"greater_equal\" or \"greater\".",
     NATIVE(infer_elementwise, NATIVE_MULTIPLY), .guesses = &elementwise_guesses},
    {"ethosu.identity", "x: Tensor, *, " STAGE,
     "An Ethos-U copy through the output stage: it scales, adds the zero point, clamps and looks up.",
     NATIVE(infer_identity, NATIVE_IDENTITY), .guesses = &elementwise_guesses},
    {"ethosu.matmul", "a: Tensor, b: Tensor, *, " STAGE,
     "An Ethos-U85 product of (M, K) `a` with the transpose of (N, K) `b`.", NATIVE(infer_matmul, NATIVE_MATMUL),
     .guesses = &elementwise_guesses},
    {"ethosu.resize", "x: Tensor, *, kind: str, size: ints, rows: ints, columns: ints, " STAGE,
     "An Ethos-U85 \"nearest\" or \"bilinear\" resize of stored values. `rows` and `columns` are (unit, step, offset), "
     "and "
     "output i lies at (i * step + offset) / unit. It does not divide by the units, and rounds ties away from zero.",
     NATIVE(infer_resize, NATIVE_RESIZE), .guesses = &window_guesses},
    {"ethosu.gather", "x: Tensor, indices: Tensor",
     "An Ethos-U85 copy of the rows of a matrix that `indices` names. Each must be in range.",
     NATIVE(infer_gather, NATIVE_GATHER), .guesses = &elementwise_guesses},
    {"ethosu.join_words", "x: Tensor", "Views pairs of int32, the low word first, as the int64 that an Ethos-U lacks.",
     OP_EXTENSION, infer_join_words, run_words, .guesses = &elementwise_guesses},
    {"ethosu.split_words", "x: Tensor", "Views int64 as pairs of int32, the low word first.", OP_EXTENSION,
     infer_split_words, run_words, .guesses = &elementwise_guesses},
    {0},
};
