#include "driver/inputs.h"

#include <math.h>

#include "support/random.h"

// Whether axes `from` onwards of `shape` could be the axes `type_from` onwards of `type`.
static bool tails_agree(const Shape *shape, int from, const Type *type, int type_from) {
    if (type->rank == UNKNOWN_RANK || type->kind != TYPE_TENSOR) return from == 0 && type_from == 0;
    if (shape->rank < from || type->rank < type_from || shape->rank - from != type->rank - type_from) return false;
    for (int i = 0; type->dims && i < shape->rank - from; i++)
        if (dim_differs(dim_const(shape->dims[from + i]), type->dims[type_from + i])) return false;
    return true;
}

static bool may_be_one_sample(const Type *type) {
    return type->kind == TYPE_TENSOR && type->rank > 0 && type->dims && !dim_differs(type->dims[0], dim_const(1));
}

// Whether axes `from` onwards of `shape` are one inference's input, with or without its batch axis.
static bool is_one_input(const Shape *shape, int from, const Type *type) {
    return tails_agree(shape, from, type, 0) ||
           (may_be_one_sample(type) && type->rank > 1 && tails_agree(shape, from, type, 1));
}

int64_t series_length(const Types *types, const Tensors *given) {
    if (given->count != types->count || given->count == 0) return 0;
    for (int i = 0; i < given->count; i++) {
        const Shape *shape = &given->items[i]->shape;
        if (is_one_input(shape, 0, types->items[i]) || !is_one_input(shape, 1, types->items[i]) ||
            shape->dims[0] != given->items[0]->shape.dims[0])
            return 0;
    }
    return given->items[0]->shape.dims[0];
}

static Tensor *quantise(Arena *arena, const Tensor *real, DType dtype) {
    Tensor *stored = tensor_new(arena, dtype, &real->shape);
    int64_t run = dtype_per_channel(dtype) ? shape_product(&real->shape, dtype.quant->axis + 1, real->shape.rank) : 1;
    for (int64_t i = 0, count = tensor_count(real); i < count; i++) {
        int64_t channel = i / run % dtype.quant->count;
        double steps =
            roundf((float)tensor_get(real, i) / dtype_scale(dtype, channel)) + (double)dtype_zero_point(dtype, channel);
        if (isnan(steps)) return NULL;
        tensor_set(stored, i, fmin(fmax(steps, (double)scalar_min(dtype.storage)), (double)scalar_max(dtype.storage)));
    }
    return stored;
}

// NULL if an integer type cannot hold every value.
static Tensor *convert(Arena *arena, const Tensor *source, DType dtype) {
    Tensor *result = tensor_new(arena, dtype, &source->shape);
    bool are_integers = !scalar_is_float(source->dtype.storage) && !scalar_is_float(dtype.storage);
    for (int64_t i = 0, count = tensor_count(source); i < count; i++) {
        if (are_integers) tensor_set_int(result, i, tensor_get_int(source, i));
        else tensor_set(result, i, tensor_get(source, i));
        if (!scalar_is_float(dtype.storage) && tensor_get(result, i) != tensor_get(source, i)) return NULL;
    }
    return result;
}

static const Tensor *fit_dtype(Context *ctx, Arena *arena, const Tensor *given, const Type *type, const char *name) {
    Scalar from = given->dtype.storage, to = type->dtype.storage;
    if (to == SCALAR_UNKNOWN || from == to) return given;
    bool quantises = type->dtype.quant && scalar_is_float(from);
    // Bytes of the other sign are most likely pixels that still need their offset, so nothing is plain about them.
    bool is_doubtful = type->dtype.quant && !quantises && scalar_bytes(from) <= scalar_bytes(to);
    const Tensor *result = is_doubtful || !shape_fits(&given->shape, to)
                               ? NULL
                               : (quantises ? quantise : convert)(arena, given, type->dtype);
    if (result && quantises)
        note_at(ctx, NO_SPAN, "%s holds floats, which are quantised to %s", name, dtype_text(ctx->arena, type->dtype));
    if (result) return result;
    error_in(ctx, NULL, "%s holds %s, but the model takes %s", name, scalar_name(from),
             dtype_text(ctx->arena, type->dtype));
    if (quantises) add_note(ctx, "NaN has no quantised value");
    else if (type->dtype.quant)
        add_help(ctx, "give the stored values as %s, or the real values as floats", scalar_name(to));
    else add_note(ctx, "%s cannot hold all its values", scalar_name(to));
    return NULL;
}

static Tensor *fit_shape(Arena *arena, const Tensor *given, const Type *type, bool is_series, int64_t step) {
    Tensor *part = COPY_ARRAY(arena, Tensor, given, 1);
    Shape *shape = &part->shape;
    if (is_series) {
        memmove(shape->dims, shape->dims + 1, (size_t)--shape->rank * sizeof *shape->dims);
        part->data = (char *)part->data + (size_t)step * tensor_bytes(part);
    }
    if (!tails_agree(shape, 0, type, 0) && may_be_one_sample(type) && tails_agree(shape, 0, type, 1)) {
        memmove(shape->dims + 1, shape->dims, (size_t)shape->rank++ * sizeof *shape->dims);
        shape->dims[0] = 1;
    }
    return part;
}

bool fit_inputs(Context *ctx, Arena *arena, const Types *types, const Tensors *given, const Strings *names,
                int64_t step, Tensors *inputs) {
    if (given->count != types->count) {
        error_in(ctx, NULL, "the model takes %d input%s, not %d", types->count, plural(types->count), given->count);
        for (int i = 0; i < MIN(types->count, 8); i++)
            add_note(ctx, "input %d is %s", i + 1, type_text(ctx, types->items[i]));
        return false;
    }
    bool is_series = series_length(types, given) > 0;
    *inputs = (Tensors){0};
    for (int i = 0; i < given->count; i++) {
        const char *name = names ? format(arena, "`%s`", names->items[i]) : format(arena, "input %d", i + 1);
        int mark = diagnostics_mark(ctx);
        const Tensor *input = fit_shape(arena, given->items[i], types->items[i], is_series, step);
        // A tensor of the wrong shape goes on as it is, to be reported at the parameter that refuses it.
        if (tails_agree(&input->shape, 0, types->items[i], 0))
            input = fit_dtype(ctx, arena, input, types->items[i], name);
        if (!input) return false;
        if (step > 0) diagnostics_retract(ctx, mark);
        vec_push(arena, inputs, input);
    }
    return true;
}

const Tensor *draw_input(Arena *arena, const Type *type, int round, uint64_t seed) {
    enum { LOWEST = 1, HIGHEST, MIXED };
    Shape shape = type_to_shape(type);
    Tensor *tensor = tensor_new(arena, type->dtype, &shape);
    Scalar storage = type->dtype.storage;
    Random random = {hash_mix(seed, (uint64_t)round)};
    // Wide plain integers are mostly indices and counts, which large values would put out of range.
    bool is_index = !type->dtype.quant && scalar_bytes(storage) > 2;
    bool is_float = scalar_is_float(storage);
    int64_t low = is_float   ? -1
                  : is_index ? 0
                             : scalar_min(storage),
            high = is_float || is_index ? 1 : scalar_max(storage);
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        bool is_low = round == LOWEST || (round == MIXED && random_bits(&random) % 2);
        if (round >= LOWEST && round <= MIXED) tensor_set_int(tensor, i, is_low ? low : high);
        else if (is_float) tensor_set(tensor, i, random_normal(&random));
        else tensor_set_int(tensor, i, random_int(&random, low, high));
    }
    return tensor;
}
