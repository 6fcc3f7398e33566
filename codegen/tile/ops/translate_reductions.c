// Reductions, and what is built on them: softmax, norms and pools.
#include <math.h>

#include "codegen/tile/ops/translate.h"
#include "sema/ops/layers/window.h"

static TileStep *mean_of(StepBuilder *builder, TileStep *x, uint32_t axes) {
    TileStep *sum = step_reduce(builder, TILE_REDUCE_SUM, x, axes);
    int64_t count = shape_count(&x->shape) / shape_count(&sum->shape);
    return step_with(builder, TILE_DIVIDE, sum, (double)count);
}

// The reference kernels add integers in 64 bits, so a sum that is divided must not wrap.
static bool can_average(Translator *translator, Scalar scalar, int64_t count) {
    return scalar_is_float(scalar) || (scalar_bits(scalar) < 32 && count < INT32_MAX >> scalar_bits(scalar)) ||
           translate_refuse(translator, "its sum may overflow 32 bits");
}

static TileStep *translate_reduction(Translator *translator, const Call *call, int opcode) {
    StepBuilder *builder = &translator->builder;
    TileStep *x = translated_operand(translator, call, 0);
    Shape shape = type_to_shape(translated_type(translator));
    bool is_mean = str_equal(call->op->name, "mean");
    if (is_mean && !can_average(translator, x->scalar, shape_count(&x->shape) / shape_count(&shape))) return NULL;
    uint32_t axes = axes_argument(call, "axis");
    TileStep *reduced = is_mean ? mean_of(builder, x, axes) : step_reduce(builder, opcode, x, axes);
    return step_reshape(builder, step_convert(builder, reduced, x->scalar), &shape);
}

static TileStep *translate_softmax(Translator *translator, const Call *call, int is_logarithm) {
    StepBuilder *builder = &translator->builder;
    TileStep *given = translated_operand(translator, call, 0);
    TileStep *x =
        step_with(builder, TILE_MULTIPLY, step_widened(builder, given), is_logarithm ? 1 : arg_float(call, "beta"));
    uint32_t axis = 1u << arg_int(call, "axis");
    x = step_binary(builder, TILE_SUBTRACT, x, step_reduce(builder, TILE_REDUCE_MAX, x, axis));
    TileStep *powers = step_unary(builder, TILE_EXP, x), *sum = step_reduce(builder, TILE_REDUCE_SUM, powers, axis);
    x = is_logarithm ? step_binary(builder, TILE_SUBTRACT, x, step_unary(builder, TILE_LOG, sum))
                     : step_binary(builder, TILE_DIVIDE, powers, sum);
    return step_convert(builder, x, given->scalar);
}

// A parameter of a norm, in float32, with its axes where the argument `axes` or `axis` says.
static TileStep *norm_parameter(Translator *translator, const Call *call, const char *name) {
    StepBuilder *builder = &translator->builder;
    TileStep *x = translated_arg(translator, call, name);
    int64_t axes[MAX_RANK];
    int count = arg_ints(call, arg_given(call, "axes") ? "axes" : "axis", axes, MAX_RANK), order[MAX_RANK], placed = 0;
    Shape shape = type_to_shape(arg_type(call, "data"));
    for (int axis = 0; axis < shape.rank; axis++) {
        int found = 0;
        while (found < count && axes[found] != axis) found++;
        if (found < count) order[placed++] = found;
        else shape.dims[axis] = 1;
    }
    return step_widened(builder, step_reshape(builder, step_permute(builder, x, order), &shape));
}

// Divides by the root of `variance`, then scales and offsets as the call says.
static TileStep *normalise(Translator *translator, const Call *call, TileStep *x, TileStep *variance) {
    StepBuilder *builder = &translator->builder;
    TileStep *spread =
        step_unary(builder, TILE_SQRT, step_with(builder, TILE_ADD, variance, arg_float(call, "epsilon")));
    x = step_binary(builder, TILE_DIVIDE, x, spread);
    if (arg_given(call, "weight"))
        x = step_binary(builder, TILE_MULTIPLY, x, norm_parameter(translator, call, "weight"));
    if (arg_given(call, "gamma") && arg_int(call, "scale"))
        x = step_binary(builder, TILE_MULTIPLY, x, norm_parameter(translator, call, "gamma"));
    if (arg_given(call, "beta") && arg_int(call, "center"))
        x = step_binary(builder, TILE_ADD, x, norm_parameter(translator, call, "beta"));
    return step_convert(builder, x, operand_dtype(call, 0).storage);
}

// Translates a layer norm, or without `centres` an RMS norm.
static TileStep *translate_layer_norm(Translator *translator, const Call *call, int centres) {
    StepBuilder *builder = &translator->builder;
    TileStep *x = step_widened(builder, translated_operand(translator, call, 0));
    uint32_t axes = axes_argument(call, "axes");
    if (centres) x = step_binary(builder, TILE_SUBTRACT, x, mean_of(builder, x, axes));
    return normalise(translator, call, x, mean_of(builder, step_binary(builder, TILE_MULTIPLY, x, x), axes));
}

static TileStep *translate_batch_norm(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    TileStep *x = step_widened(builder, translated_operand(translator, call, 0)),
             **fields = NEW_ARRAY(builder->arena, TileStep *, 3);
    const char *const names[] = {"moving_mean", "moving_var"};
    uint32_t others = ~(1u << arg_int(call, "axis"));
    bool is_training = arg_int(call, "training");
    TileStep *moments[2];
    moments[0] = is_training ? mean_of(builder, x, others) : norm_parameter(translator, call, names[0]);
    x = step_binary(builder, TILE_SUBTRACT, x, moments[0]);
    moments[1] = is_training ? mean_of(builder, step_binary(builder, TILE_MULTIPLY, x, x), others)
                             : norm_parameter(translator, call, names[1]);
    fields[0] = normalise(translator, call, x, moments[1]);
    for (int i = 0; i < 2; i++) {
        TileStep *moving = fields[1 + i] = translated_arg(translator, call, names[i]);
        if (!is_training) continue;
        double momentum = arg_float(call, "momentum");
        TileStep *kept = step_with(builder, TILE_MULTIPLY, norm_parameter(translator, call, names[i]), 1 - momentum);
        TileStep *next = step_binary(builder, TILE_ADD, kept, step_with(builder, TILE_MULTIPLY, moments[i], momentum));
        fields[1 + i] = step_reshape(builder, step_convert(builder, next, moving->scalar), &moving->shape);
    }
    return translate_fields(translator, fields);
}

// A pool in the layout of its input.
typedef struct Pooling {
    TileStep *x;
    Shape shape;
    Sweep1d windows[MAX_REGION_RANK];
    int64_t after[MAX_REGION_RANK];
} Pooling;

static bool find_windows(Translator *translator, const Call *call, const int *axes, Pooling *pool) {
    int spatial = pool->shape.rank - 2;
    int64_t taps[MAX_SPATIAL];
    bool is_adaptive = arg_ints(LENIENT(call), "pool_size", taps, MAX_SPATIAL) == 0;
    for (int i = 0; i < pool->shape.rank; i++) pool->windows[i] = NO_WINDOW;
    for (int i = 0; i < spatial; i++) {
        int axis = axes[2 + i];
        int64_t length = pool->x->shape.dims[axis], share = length / pool->shape.dims[axis];
        if (is_adaptive && length % pool->shape.dims[axis] != 0)
            return translate_refuse(translator, "its windows differ in size");
        WindowAxis along =
            is_adaptive ? (WindowAxis){.stride = share, .dilation = 1} : arg_window(call, spatial).axes[i];
        pool->windows[axis] = (Sweep1d){.taps = is_adaptive ? share : taps[i],
                                        .stride = along.stride,
                                        .dilation = along.dilation,
                                        .before = along.before};
        pool->after[axis] = along.after;
    }
    return true;
}

// Reduces each window. A pool whose windows cover whole axes is a plain reduction.
static TileStep *pooled(StepBuilder *builder, const Pooling *pool, Opcode opcode) {
    uint32_t whole = 0;
    bool is_global = true;
    for (int i = 0; i < pool->shape.rank; i++) {
        const Sweep1d *window = &pool->windows[i];
        int64_t length = pool->x->shape.dims[i];
        bool covers = pool->shape.dims[i] == 1 && window->taps == length && window->dilation == 1;
        bool keeps = window->taps == 1 && window->stride == 1 && pool->shape.dims[i] == length;
        is_global &= window->before == 0 && (covers || keeps);
        whole |= (uint32_t)covers << i;
    }
    if (is_global) return step_reduce(builder, opcode, pool->x, whole);
    Scalar scalar = opcode == TILE_REDUCE_SUM ? accumulator_of(pool->x->scalar) : pool->x->scalar;
    TileStep *step = step_new(builder, STEP_POOL, scalar, &pool->shape, &pool->x, 1);
    step->opcode = opcode;
    step->channel_axis = pool->x->channel_axis;
    memcpy(step->windows, pool->windows, sizeof step->windows);
    return step;
}

// How many taps of each window fall on the input, or with `counts_padding` on the input or its padding.
static TileStep *tap_counts(StepBuilder *builder, const Pooling *pool, bool counts_padding, Scalar scalar) {
    Shape shape = pool->shape;
    int64_t *counts[MAX_REGION_RANK], index[MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        const Sweep1d *window = &pool->windows[axis];
        int64_t first = counts_padding ? -window->before : 0;
        int64_t end = pool->x->shape.dims[axis] + (counts_padding ? pool->after[axis] : 0);
        counts[axis] = NEW_ARRAY(builder->arena, int64_t, shape.dims[axis]);
        bool varies = false;
        for (int64_t i = 0; i < shape.dims[axis]; i++) {
            int64_t start = i * window->stride - window->before,
                    skipped = ceil_div(MAX(first - start, 0), window->dilation);
            counts[axis][i] = MAX(MIN(window->taps, ceil_div(MAX(end - start, 0), window->dilation)) - skipped, 0);
            varies |= counts[axis][i] != counts[axis][0];
        }
        if (!varies) shape.dims[axis] = 1;
    }
    Tensor *table = tensor_new(builder->arena, PLAIN(scalar), &shape);
    for (int64_t i = 0; i < tensor_count(table); i++, shape_next(&shape, index)) {
        double count = 1;
        for (int axis = 0; axis < shape.rank; axis++) count *= (double)counts[axis][index[axis]];
        tensor_set(table, i, count);
    }
    return step_constant(builder, scalar, &shape, table->data);
}

static TileStep *averaged(Translator *translator, const Call *call, const Pooling *pool) {
    StepBuilder *builder = &translator->builder;
    DType dtype = operand_dtype(call, 0);
    double taps = 1;
    for (int i = 0; i < pool->shape.rank; i++) taps *= (double)pool->windows[i].taps;
    if (!can_average(translator, dtype.storage, (int64_t)fmin(taps, 0x1p40))) return NULL;
    bool counts_padding = arg_given(call, "count_include_pad") && arg_int(call, "count_include_pad");
    TileStep *sum = pooled(builder, pool, TILE_REDUCE_SUM),
             *counts = tap_counts(builder, pool, counts_padding, sum->scalar);
    TileStep *divisor = counts;
    if (shape_count(&counts->shape) > 1 || scalar_load(counts->scalar, counts->data, 0) == 0)
        divisor = step_with(builder, TILE_MAXIMUM, counts, 1);
    if (dtype.quant) {
        // The padding is the zero point, and halves round away from zero.
        TileStep *padding = step_binary(builder, TILE_SUBTRACT, divisor, tap_counts(builder, pool, false, sum->scalar));
        sum =
            step_binary(builder, TILE_ADD, sum, step_with(builder, TILE_MULTIPLY, padding, dtype_zero_point(dtype, 0)));
        TileStep *half = step_with(builder, TILE_DIVIDE, divisor, 2);
        sum = step_binary(builder, TILE_ADD, sum,
                          step_binary(builder, TILE_MULTIPLY, step_clamp(builder, sum, -1, 1), half));
    }
    return step_convert(builder, step_binary(builder, TILE_DIVIDE, sum, divisor), dtype.storage);
}

static TileStep *translate_pool(Translator *translator, const Call *call, int opcode) {
    int axes[MAX_REGION_RANK], out_axes[MAX_REGION_RANK], order[MAX_REGION_RANK];
    if (!layout_axes(translator, arg_string(call, "layout"), axes) ||
        !layout_axes(translator, arg_string(call, "out_layout"), out_axes))
        return NULL;
    Shape shape = type_to_shape(translated_type(translator));
    Pooling pool = {.x = translated_operand(translator, call, 0), .shape = shape};
    for (int i = 0; i < shape.rank; i++) {
        pool.shape.dims[axes[i]] = shape.dims[out_axes[i]];
        order[out_axes[i]] = axes[i];
    }
    if (!find_windows(translator, call, axes, &pool)) return NULL;
    TileStep *result =
        opcode == TILE_REDUCE_SUM ? averaged(translator, call, &pool) : pooled(&translator->builder, &pool, opcode);
    return result ? step_permute(&translator->builder, result, order) : NULL;
}

#define POOLS(name, opcode)                                                                                            \
    {name "1d", translate_pool, translate_pool, opcode}, {name "2d", translate_pool, translate_pool, opcode}, {        \
        name "3d", translate_pool, translate_pool, opcode                                                              \
    }

const Translatable translatable_reductions[] = {
    {"sum", translate_reduction, quantised_reduction, TILE_REDUCE_SUM},
    {"mean", translate_reduction, quantised_reduction, TILE_REDUCE_SUM},
    {"max", translate_reduction, quantised_reduction, TILE_REDUCE_MAX},
    {"min", translate_reduction, quantised_reduction, TILE_REDUCE_MIN},
    {"nn.softmax", translate_softmax, quantised_softmax_steps, false},
    {"nn.log_softmax", translate_softmax, NULL, true},
    {"nn.layer_norm", translate_layer_norm, NULL, true},
    {"nn.rms_norm", translate_layer_norm, NULL, false},
    {"nn.batch_norm", translate_batch_norm},
    POOLS("nn.max_pool", TILE_REDUCE_MAX),
    POOLS("nn.avg_pool", TILE_REDUCE_SUM),
    POOLS("nn.adaptive_avg_pool", TILE_REDUCE_SUM),
    {0},
};
