// The three places where a tensor can have its data: raw bytes, a list of numbers, or another file.
#include <errno.h>
#include <stdlib.h>

#include "formats/onnx/file/onnx.h"
#include "support/file.h"

Scalar onnx_scalar(Context *ctx, int64_t element_type) {
    static const Scalar storages[] = {
        [1] = SCALAR_FLOAT32,   [2] = SCALAR_UINT8,    [3] = SCALAR_INT8,    [4] = SCALAR_UINT16,
        [5] = SCALAR_INT16,     [6] = SCALAR_INT32,    [7] = SCALAR_INT64,   [9] = SCALAR_BOOL,
        [10] = SCALAR_FLOAT16,  [11] = SCALAR_FLOAT64, [12] = SCALAR_UINT32, [13] = SCALAR_UINT64,
        [16] = SCALAR_BFLOAT16,
    };
    static const char *const refused[] = {
        [8] = "strings",         [14] = "complex numbers", [15] = "complex numbers", [17] = "8-bit floats",
        [18] = "8-bit floats",   [19] = "8-bit floats",    [20] = "8-bit floats",    [21] = "4-bit integers",
        [22] = "4-bit integers", [23] = "4-bit floats",    [24] = "8-bit floats",    [25] = "2-bit integers",
        [26] = "2-bit integers", [27] = "6-bit floats",    [28] = "6-bit floats",
    };
    uint64_t index = (uint64_t)element_type;
    if (index < COUNT_OF(storages) && storages[index] != SCALAR_UNKNOWN) return storages[index];
    if (index < COUNT_OF(refused) && refused[index]) error_at(ctx, NO_SPAN, "npus imports no %s", refused[index]);
    else error_at(ctx, NO_SPAN, "npus does not know the element type %lld", (long long)element_type);
    return SCALAR_UNKNOWN;
}

// Whether `path`, which has no links, is in the folder of `file` or below it.
static bool is_beside(const char *path, const char *file) {
    return strncmp(path, file, (size_t)(path_basename(file) - file)) == 0;
}

// A model must not be able to make npus read any file of the user's, and copy it into the output. Links are followed
// before the check. The model may be a link itself, as in a download cache, and then its target's folder counts too.
static bool stays_in_folder(OnnxFile *file, const char *path) {
    Context *ctx = file->ctx;
    Name folder = canonical_path(ctx, path_beside(ctx->arena, file->path, ".")), target = canonical_path(ctx, path);
    return is_beside(target, str_equal(folder, "/") ? folder : format(ctx->arena, "%s/", folder)) ||
           (file_exists(file->path) && is_beside(target, canonical_path(ctx, file->path)));
}

static const Bytes *external_file(OnnxFile *file, const char *location) {
    Context *ctx = file->ctx;
    Name key = intern(ctx, location);
    Bytes *content = map_get(&file->external_files, key);
    if (content) return content;
    const char *path = path_beside(ctx->arena, file->path, location), *shown = onnx_shown(ctx, location);
    bool climbs = location[0] == '/' || strstr(format(ctx->arena, "/%s/", location), "/../");
    if (climbs || (file_exists(path) && !stays_in_folder(file, path))) {
        error_at(ctx, NO_SPAN, "the external data `%s` is outside the model's folder", shown);
        return NULL;
    }
    if (!*location || !file_exists(path)) {
        error_at(ctx, NO_SPAN, "the file `%s`, which holds its weights, is not beside the model", shown);
        add_help(ctx, "the exporter wrote both files; keep them in one folder, under the names that it gave them");
        return NULL;
    }
    content = NEW(ctx->arena, Bytes);
    if (!file_read(ctx, ctx->arena, path, NO_SPAN, content)) return NULL;
    map_put(ctx->arena, &file->external_files, key, content);
    return content;
}

static const char *external_entry(const OnnxTensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external; i++)
        if (str_equal(tensor->external[i]->key, key)) return tensor->external[i]->value;
    return NULL;
}

// Leaves `number` as it is if the tensor has no such entry.
static bool external_number(Context *ctx, const OnnxTensor *tensor, const char *key, size_t *number) {
    const char *digits = external_entry(tensor, key);
    if (!digits) return true;
    char *end;
    errno = 0;
    long long value = strtoll(digits, &end, 10);
    if (errno || end == digits || *end || value < 0)
        return !error_at(ctx, NO_SPAN, "the %s of the external data of `%s` is not a number of bytes", key,
                         onnx_shown(ctx, tensor->name));
    *number = (size_t)value;
    return true;
}

static bool external_bytes(OnnxFile *file, const OnnxTensor *tensor, size_t wanted, Bytes *bytes) {
    Context *ctx = file->ctx;
    const char *location = external_entry(tensor, "location");
    const Bytes *content = external_file(file, location ? location : "");
    size_t offset = 0, length = wanted;
    if (!content || !external_number(ctx, tensor, "offset", &offset) ||
        !external_number(ctx, tensor, "length", &length))
        return false;
    if (offset > content->size || length > content->size - offset)
        return !error_at(ctx, NO_SPAN,
                         "the file `%s` ends before its weights do: it is cut short, or is another model's",
                         onnx_shown(ctx, location));
    *bytes = (Bytes){.data = content->data + offset, .size = length};
    return true;
}

// The tensor shares the bytes where it can.
static bool take_bytes(Context *ctx, const OnnxTensor *source, Bytes bytes, Tensor *tensor) {
    Scalar storage = tensor->dtype.storage;
    if (bytes.size != tensor_bytes(tensor))
        return !error_at(ctx, NO_SPAN, "the tensor `%s` has %zu bytes, where its shape %s needs %zu",
                         onnx_shown(ctx, source->name), bytes.size, shape_text(ctx->arena, &tensor->shape),
                         tensor_bytes(tensor));
    if (bytes.size > 0 && storage != SCALAR_BOOL && (uintptr_t)bytes.data % (size_t)scalar_bytes(storage) == 0) {
        tensor->data = (void *)bytes.data;
        return true;
    }
    *tensor = *tensor_new(ctx->arena, tensor->dtype, &tensor->shape);
    uint8_t *copy = tensor->data;
    for (size_t i = 0; i < bytes.size; i++) copy[i] = storage == SCALAR_BOOL ? bytes.data[i] != 0 : bytes.data[i];
    return true;
}

static size_t listed_count(const OnnxTensor *source, Scalar storage) {
    switch (storage) {
    case SCALAR_FLOAT32: return source->n_floats;
    case SCALAR_FLOAT64: return source->n_doubles;
    case SCALAR_INT64: return source->n_int64s;
    case SCALAR_UINT32:
    case SCALAR_UINT64: return source->n_uint64s;
    default: return source->n_int32s;
    }
}

static bool take_list(Context *ctx, const OnnxTensor *source, Tensor *tensor) {
    Scalar storage = tensor->dtype.storage;
    int64_t count = tensor_count(tensor);
    if (listed_count(source, storage) != (size_t)count)
        return !error_at(ctx, NO_SPAN, "the tensor `%s` has %zu elements, where its shape %s needs %lld",
                         onnx_shown(ctx, source->name), listed_count(source, storage),
                         shape_text(ctx->arena, &tensor->shape), (long long)count);
    *tensor = *tensor_new(ctx->arena, tensor->dtype, &tensor->shape);
    for (int64_t i = 0; i < count; i++) {
        switch (storage) {
        case SCALAR_FLOAT32: tensor_set(tensor, i, source->floats[i]); break;
        case SCALAR_FLOAT64: tensor_set(tensor, i, source->doubles[i]); break;
        case SCALAR_INT64: tensor_set_int(tensor, i, source->int64s[i]); break;
        case SCALAR_UINT32:
        case SCALAR_UINT64: tensor_set_int(tensor, i, (int64_t)source->uint64s[i]); break;
        case SCALAR_FLOAT16:
        case SCALAR_BFLOAT16: scalar_store_int(SCALAR_UINT16, tensor->data, i, source->int32s[i]); break;
        case SCALAR_BOOL: tensor_set_int(tensor, i, source->int32s[i] != 0); break;
        default: tensor_set_int(tensor, i, source->int32s[i]);
        }
    }
    return true;
}

static bool read_shape(Context *ctx, const OnnxTensor *source, Tensor *tensor) {
    if (source->n_dims > MAX_RANK)
        return !error_at(ctx, NO_SPAN, "the tensor `%s` has more than %d axes", onnx_shown(ctx, source->name),
                         MAX_RANK);
    tensor->shape.rank = (int)source->n_dims;
    for (int axis = 0; axis < tensor->shape.rank; axis++) tensor->shape.dims[axis] = source->dims[axis];
    return shape_fits(&tensor->shape, tensor->dtype.storage) ||
           !error_at(ctx, NO_SPAN, "the tensor `%s` has the shape %s, which is negative or larger than 2 GiB",
                     onnx_shown(ctx, source->name), shape_text(ctx->arena, &tensor->shape));
}

const Tensor *onnx_read_tensor(OnnxFile *file, const OnnxTensor *source) {
    enum { IN_ANOTHER_FILE = 1 };
    Context *ctx = file->ctx;
    Tensor *tensor = NEW(ctx->arena, Tensor);
    tensor->dtype = PLAIN(onnx_scalar(ctx, source->element_type));
    if (tensor->dtype.storage == SCALAR_UNKNOWN || !read_shape(ctx, source, tensor)) return NULL;
    Bytes bytes = {.data = source->raw.data, .size = source->raw.len};
    bool is_external = source->location == IN_ANOTHER_FILE;
    if (is_external && !external_bytes(file, source, tensor_bytes(tensor), &bytes)) return NULL;
    bool is_read =
        is_external || bytes.size > 0 ? take_bytes(ctx, source, bytes, tensor) : take_list(ctx, source, tensor);
    return is_read ? tensor : NULL;
}
