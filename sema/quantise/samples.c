// The samples that a model is calibrated on. They stay in their files, and are read one at a time.
#include <inttypes.h>
#include <math.h>

#include "sema/ops/elements.h"
#include "sema/quantise/measure/playback.h"
#include "support/random.h"

// Either the array has one axis more than the parameter, or its first axis is the parameter's batch axis. A sample is
// then as many rows as that axis is long: one, if it is symbolic.
static SampleSource source_for(const Type *param, const RowReader *reader) {
    SampleSource source = {
        .reader = reader, .rows_per_sample = 1, .shape = reader->shape, .storage = param->dtype.storage};
    Shape *shape = &source.shape;
    if (shape->rank == param->rank) {
        if (param->dims && dim_is_static(param->dims[0])) source.rows_per_sample = param->dims[0].value;
        shape->dims[0] = source.rows_per_sample;
    } else {
        shape->rank--;
        memmove(shape->dims, shape->dims + 1, (size_t)shape->rank * sizeof *shape->dims);
    }
    return source;
}

static bool find_source(Context *ctx, const Node *param, const RowReader *reader, DimBindings *dims,
                        SampleSource *source) {
    const Type *type = param->type;
    Scalar storage = type->dtype.storage;
    bool fits = type->kind == TYPE_TENSOR && storage != SCALAR_UNKNOWN && reader->shape.rank > 0 &&
                (scalar_is_float(storage) || !scalar_is_float(reader->dtype.storage));
    if (fits) {
        *source = source_for(type, reader);
        fits = shape_fits(&source->shape, SCALAR_FLOAT64) && shape_count(&source->shape) > 0 &&
               reader->shape.dims[0] >= source->rows_per_sample;
    }
    if (fits) {
        const Type *found = type_static(ctx, type->dtype, &source->shape);
        type_bind_dims(ctx, type, found, dims);
        if (type_fit(found, type_substitute(ctx, type, dims)) != FIT_NEVER) return true;
    }
    error_in(ctx, reader->name, "%s of shape %s holds no samples for `%s`, which is %s",
             scalar_name(reader->dtype.storage), shape_text(ctx->arena, &reader->shape), param->name,
             type_text(ctx, type));
    add_help(ctx, "put the samples along the first axis, in front of the input's shape or in place of its batch");
    return false;
}

bool samples_from_rows(Context *ctx, const Function *function, const RowReader *const *readers, DimBindings *dims,
                       Samples *samples) {
    *samples = (Samples){0};
    for (int i = 0; i < function->params.count - function_state_count(function); i++) {
        SampleSource source;
        if (!find_source(ctx, function->params.items[i], readers[i], dims, &source)) return false;
        int64_t count = readers[i]->shape.dims[0] / source.rows_per_sample;
        if (i > 0 && count != samples->count) {
            error_in(ctx, readers[i]->name, "this has %" PRId64 " sample%s, but %s has %" PRId64, count, plural(count),
                     readers[0]->name, samples->count);
            return false;
        }
        samples->count = count;
        vec_push(ctx->arena, &samples->inputs, source);
    }
    return true;
}

bool samples_add_labels(Context *ctx, Samples *samples, const RowReader *labels) {
    const Shape *shape = &labels->shape;
    if (!scalar_is_int(labels->dtype.storage) || shape->rank == 0 || shape->dims[0] != samples->count ||
        shape_count(shape) != samples->count) {
        error_in(ctx, labels->name, "the labels must be %" PRId64 " integer%s, one for each sample, not %s of shape %s",
                 samples->count, plural(samples->count), scalar_name(labels->dtype.storage),
                 shape_text(ctx->arena, shape));
        return false;
    }
    samples->labels = labels;
    return true;
}

Samples samples_at_random(Context *ctx, const Function *function, int count) {
    Samples samples = {.count = count};
    Random random = {.state = 1};
    for (int i = 0; i < function->params.count - function_state_count(function); i++) {
        const Type *type = function->params.items[i]->type;
        SampleSource source = {.rows_per_sample = 1, .shape = type_to_shape(type), .storage = type->dtype.storage};
        Shape rows = {.rank = 2, .dims = {count, shape_count(&source.shape)}};
        Tensor *array = tensor_new(ctx->arena, PLAIN(source.storage), &rows);
        // Integers may be indices, and zero is always in range.
        for (int64_t k = 0; scalar_is_float(source.storage) && k < tensor_count(array); k++)
            tensor_set(array, k, random_normal(&random));
        source.reader = rows_of_tensor(ctx, array, "the made-up samples");
        vec_push(ctx->arena, &samples.inputs, source);
    }
    return samples;
}

// Minus infinity passes here, as a mask may hold it. Calibration refuses it anywhere else.
static bool check_values(Context *ctx, const Tensor *sample, const char *name, int64_t index) {
    const float *singles = sample->dtype.storage == SCALAR_FLOAT32 ? sample->data : NULL;
    int64_t count = scalar_is_float(sample->dtype.storage) ? tensor_count(sample) : 0;
    for (int64_t i = 0; i < count; i++) {
        double value = singles ? singles[i] : tensor_get(sample, i);
        if (value < INFINITY) continue;
        error_in(ctx, name, "sample %" PRId64 " is not finite: it holds %g", index, value);
        return false;
    }
    return true;
}

const Tensor *sample_read(Context *ctx, Arena *arena, const SampleSource *source, int64_t index) {
    Tensor *rows = rows_read(ctx, arena, source->reader, index * source->rows_per_sample, source->rows_per_sample);
    if (!rows) return NULL;
    rows->shape = source->shape;
    const Tensor *sample = tensor_converted(arena, rows, source->storage);
    return check_values(ctx, sample, source->reader->name, index) ? sample : NULL;
}
