#include <inttypes.h>
#include <math.h>

#include "sema/ir/state.h"
#include "sema/ops/elements.h"
#include "sema/quantise/quantiser.h"
#include "support/random.h"

// The shape of one run's input. Either the array has one axis more than the parameter, or its first axis is the
// parameter's batch axis, of which a run takes as much as that is long: one sample, if it is symbolic.
static Shape run_shape(const Type *param, const Shape *array) {
    Shape shape = *array;
    if (array->rank == param->rank) {
        shape.dims[0] = param->dims && dim_is_static(param->dims[0]) ? param->dims[0].value : 1;
        return shape;
    }
    memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
    return shape;
}

static bool check_values(Context *ctx, const Tensor *array, const char *path) {
    int64_t count = scalar_is_float(array->dtype.storage) ? tensor_count(array) : 0;
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(tensor_get(array, i)))
            return !error_in(ctx, path, "sample %" PRId64 " is not finite: it holds %g",
                             i / (count / array->shape.dims[0]), tensor_get(array, i));
    return true;
}

// The array in the parameter's element type, and the shape of one run. NULL if it is unfit.
static const Tensor *checked_array(Context *ctx, const Node *param, const Tensor *array, const char *path,
                                   DimBindings *dims, Shape *shape) {
    const Type *type = param->type;
    Scalar storage = type->dtype.storage;
    bool fits = type->kind == TYPE_TENSOR && storage != SCALAR_UNKNOWN && array->shape.rank > 0 &&
                (scalar_is_float(storage) || !scalar_is_float(array->dtype.storage));
    if (fits) {
        *shape = run_shape(type, &array->shape);
        const Type *found = type_static(ctx, type->dtype, shape);
        type_bind_dims(ctx, type, found, dims);
        fits = type_fit(found, type_substitute(ctx, type, dims)) != FIT_NEVER;
    }
    if (!fits || shape_count(shape) == 0 || tensor_count(array) < shape_count(shape)) {
        error_in(ctx, path, "%s of shape %s holds no samples for `%s`, which is %s", scalar_name(array->dtype.storage),
                 shape_text(ctx->arena, &array->shape), param->name, type_text(ctx, type));
        add_help(ctx, "put the samples along the first axis, in front of the input's shape or in place of its batch");
        return NULL;
    }
    array = tensor_converted(ctx->arena, array, storage);
    return check_values(ctx, array, path) ? array : NULL;
}

bool samples_from_arrays(Context *ctx, const Function *function, const Tensor *const *arrays, const char *const *paths,
                         DimBindings *dims, Samples *samples) {
    *samples = (Samples){.width = function->params.count - function_state_count(function)};
    for (int i = 0; i < samples->width; i++) {
        Shape shape;
        const Tensor *array = checked_array(ctx, function->params.items[i], arrays[i], paths[i], dims, &shape);
        if (!array) return false;
        int64_t count = tensor_count(array) / shape_count(&shape);
        if (i == 0) {
            samples->count = count;
            samples->inputs = NEW_ARRAY(ctx->arena, const Tensor *, count * samples->width);
        } else if (count != samples->count) {
            return !error_in(ctx, paths[i], "this has %" PRId64 " sample%s, but %s has %" PRId64, count, plural(count),
                             paths[0], samples->count);
        }
        for (int64_t run = 0; run < count; run++) {
            Tensor sample = {array->dtype, shape};
            sample.data = (char *)array->data + run * tensor_bytes(&sample);
            samples->inputs[run * samples->width + i] = COPY_ARRAY(ctx->arena, Tensor, &sample, 1);
        }
    }
    return true;
}

Samples samples_at_random(Context *ctx, const Function *function, int count) {
    int width = function->params.count - function_state_count(function);
    Samples samples = {count, width, NEW_ARRAY(ctx->arena, const Tensor *, count *width)};
    Random random = {1};
    for (int i = 0; i < count * width; i++) {
        const Type *type = function->params.items[i % width]->type;
        Shape shape = type_to_shape(type);
        Tensor *sample = tensor_new(ctx->arena, type->dtype, &shape);
        // Integers may be indices, and zero is always in range.
        for (int64_t k = 0; scalar_is_float(type->dtype.storage) && k < tensor_count(sample); k++)
            tensor_set(sample, k, random_normal(&random));
        samples.inputs[i] = sample;
    }
    return samples;
}

Playback playback_start(Context *ctx, const Function *function) {
    int count = function->params.count, state = function_state_count(function);
    Playback playback = {ctx, function, NEW_ARRAY(ctx->arena, const Tensor *, count), arena_create(ctx)};
    for (int i = 0; i < state; i++) playback.arguments[count - state + i] = state_initial_value(ctx, function, i);
    return playback;
}

bool playback_run(Playback *playback, const Samples *samples, int64_t index, const Observer *observer) {
    const Nodes *params = &playback->function->params;
    for (int i = 0; i < params->count; i++) {
        if (i < samples->width) playback->arguments[i] = samples->inputs[index * samples->width + i];
        observer->see(observer->data, params->items[i], value_tensor(playback->arguments[i]));
    }
    Arena *arena = arena_create(playback->ctx);
    Tensors outputs = {0};
    if (!interpret_tensors(playback->ctx, arena, playback->function, playback->arguments, observer, &outputs))
        return false;
    // State that passes through unchanged would otherwise point into the arena that goes now.
    for (int i = samples->width; i < params->count; i++) {
        const Tensor *next = outputs.items[outputs.count - params->count + i];
        Tensor *kept = tensor_new(arena, next->dtype, &next->shape);
        tensor_copy(kept, next);
        playback->arguments[i] = kept;
    }
    arena_destroy(playback->arena);
    playback->arena = arena;
    playback->outputs = outputs;
    playback->outputs.count -= params->count - samples->width;
    return true;
}
