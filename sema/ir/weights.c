#include "sema/ir/weights.h"

#include <math.h>

#include "support/tensor/safetensors.h"

void weights_add(Context *ctx, Weights *weights, const char *key, const Tensor *tensor) {
    Name name = intern(ctx, key);
    vec_push(ctx->arena, &weights->in_order, (Weight){.key = name, .tensor = tensor});
    map_put(ctx->arena, &weights->by_key, name, tensor);
}

const Tensor *weights_find(Context *ctx, const Weights *weights, const char *key) {
    return map_get(&weights->by_key, intern(ctx, key));
}

static const char *part_key(Context *ctx, const char *key, const char *part) {
    return format(ctx->arena, "%s:%s", key, part);
}

static bool is_part(Context *ctx, const Weights *stored, const char *key) {
    const char *colon = strrchr(key, ':');
    return colon && (str_equal(colon, ":scale") || str_equal(colon, ":zero_point") || str_equal(colon, ":axis")) &&
           weights_find(ctx, stored, intern_range(ctx, key, (size_t)(colon - key)));
}

// Returns what is wrong with the parts, or NULL.
static const char *join_parts(Context *ctx, const Weights *stored, const char *key, Tensor *tensor) {
    const Tensor *scales = weights_find(ctx, stored, part_key(ctx, key, "scale"));
    const Tensor *zero_points = weights_find(ctx, stored, part_key(ctx, key, "zero_point"));
    const Tensor *axis = weights_find(ctx, stored, part_key(ctx, key, "axis"));
    if (!scales) return zero_points || axis ? "it has no scale" : NULL;
    if (!scalar_is_int(tensor->dtype.storage)) return "its elements are not integers";
    if (axis &&
        (tensor_count(axis) != 1 || tensor_get_int(axis, 0) < 0 || tensor_get_int(axis, 0) >= tensor->shape.rank))
        return "its axis is not one of the tensor's";
    int channel_axis = axis ? (int)tensor_get_int(axis, 0) : PER_TENSOR;
    int64_t count = axis ? tensor->shape.dims[channel_axis] : 1;
    if (count == 0 || tensor_count(scales) != count ||
        (zero_points && tensor_count(zero_points) != count && tensor_count(zero_points) != 1))
        return "it does not have a scale and a zero point for each channel";

    float *kept_scales = NEW_ARRAY(ctx->arena, float, count);
    int32_t *kept_zero_points = NEW_ARRAY(ctx->arena, int32_t, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t zero_point = zero_points ? tensor_get_int(zero_points, i % tensor_count(zero_points)) : 0;
        kept_scales[i] = (float)tensor_get(scales, i);
        kept_zero_points[i] = (int32_t)zero_point;
        if (!isfinite(kept_scales[i]) || kept_scales[i] < 0) return "a scale is negative or not finite";
        if (zero_point != kept_zero_points[i] || zero_point < scalar_min(tensor->dtype.storage) ||
            zero_point > scalar_max(tensor->dtype.storage))
            return "a zero point is outside the range of its elements";
    }
    Quant quant = {.count = (int)count, .axis = channel_axis, .scales = kept_scales, .zero_points = kept_zero_points};
    tensor->dtype.quant = COPY_ARRAY(ctx->arena, Quant, &quant, 1);
    return NULL;
}

bool weights_from_file(Context *ctx, const char *path, Bytes file, Weights *weights) {
    Safetensors *content = safetensors_read(ctx, ctx->arena, path, file);
    if (!content) return false;
    Weights stored = {0};
    vec_each(named, &content->tensors) weights_add(ctx, &stored, named->name, &named->tensor);
    vec_each(named, &content->tensors) {
        if (is_part(ctx, &stored, named->name)) continue;
        const char *fault = join_parts(ctx, &stored, named->name, &named->tensor);
        if (fault) {
            error_in(ctx, path, "the quantisation of `%s` is wrong: %s", named->name, fault);
            return false;
        }
        weights_add(ctx, weights, named->name, &named->tensor);
    }
    return true;
}

static void add_part(Context *ctx, Safetensors *content, const char *key, Scalar scalar, int count, const void *data) {
    Tensor part = {.dtype = PLAIN(scalar), .shape = {.rank = 1, .dims = {count}}, .data = (void *)data};
    vec_push(ctx->arena, &content->tensors, (NamedTensor){.name = key, .tensor = part});
}

Safetensors weights_as_stored(Context *ctx, const Weights *weights) {
    Safetensors content = {0};
    vec_each(weight, &weights->in_order) {
        vec_push(ctx->arena, &content.tensors, (NamedTensor){.name = weight->key, .tensor = *weight->tensor});
        const Quant *quant = weight->tensor->dtype.quant;
        if (!quant) continue;
        add_part(ctx, &content, part_key(ctx, weight->key, "scale"), SCALAR_FLOAT32, quant->count, quant->scales);
        add_part(ctx, &content, part_key(ctx, weight->key, "zero_point"), SCALAR_INT32, quant->count,
                 quant->zero_points);
        if (quant->axis != PER_TENSOR)
            add_part(ctx, &content, part_key(ctx, weight->key, "axis"), SCALAR_INT32, 1, &quant->axis);
    }
    return content;
}

Bytes weights_to_file(Context *ctx, const Weights *weights) {
    Safetensors content = weights_as_stored(ctx, weights);
    Bytes file = {0};
    return safetensors_write(ctx, ctx->arena, &content, &file) ? file : (Bytes){0};
}
