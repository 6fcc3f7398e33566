// .safetensors files: the length of a header, the header as JSON, and the tensors' bytes with no gaps between them.
#include "support/tensor/safetensors.h"

#include <jansson.h>
#include <stdlib.h>

static const char METADATA_KEY[] = "__metadata__";
enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100000000, WIDEST_ELEMENT = 8 };

static const char *const type_codes[SCALAR_COUNT] = {
    [SCALAR_BOOL] = "BOOL",           [SCALAR_INT8] = "I8",
    [SCALAR_INT16] = "I16",           [SCALAR_INT32] = "I32",
    [SCALAR_INT64] = "I64",           [SCALAR_UINT8] = "U8",
    [SCALAR_UINT16] = "U16",          [SCALAR_UINT32] = "U32",
    [SCALAR_UINT64] = "U64",          [SCALAR_FLOAT16] = "F16",
    [SCALAR_BFLOAT16] = "BF16",       [SCALAR_FLOAT32] = "F32",
    [SCALAR_FLOAT64] = "F64",         [SCALAR_FLOAT8_E4M3FN] = "F8_E4M3",
    [SCALAR_FLOAT8_E5M2] = "F8_E5M2", [SCALAR_FLOAT8_E8M0FNU] = "F8_E8M0",
};

static void release_json(void *json) {
    json_decref(json);
}

// The context keeps `json` until it goes.
static json_t *owned(Context *ctx, json_t *json) {
    if (!json) context_out_of_memory(ctx);
    context_own(ctx, json, release_json);
    return json;
}

// Where a tensor lies in the data.
typedef struct DataRange {
    const char *name;
    size_t start, end;
} DataRange;

typedef struct Reader {
    Context *ctx;
    Arena *arena;
    const char *path;
    Bytes data; // what follows the header
    VEC(DataRange) extents;
} Reader;

static bool refuse_tensor(const Reader *reader, const char *name, const char *fault) {
    Text quoted = {.arena = reader->arena};
    text_append_quoted(&quoted, name);
    error_in(reader->ctx, reader->path, "tensor %s of this .safetensors file %s", text_string(&quoted), fault);
    return false;
}

static bool read_shape(const json_t *lengths, Shape *shape) {
    if (!json_is_array(lengths) || json_array_size(lengths) > MAX_RANK) return false;
    shape->rank = (int)json_array_size(lengths);
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *length = json_array_get(lengths, (size_t)axis);
        if (!json_is_integer(length)) return false;
        shape->dims[axis] = json_integer_value(length);
    }
    return true;
}

static bool read_tensor(Reader *reader, const char *name, json_t *entry, Tensor *tensor) {
    const char *code;
    json_t *lengths;
    json_int_t start, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &code, "shape", &lengths, "data_offsets", &start, &end))
        return refuse_tensor(reader, name, "needs a `dtype`, a `shape` and two `data_offsets`");
    for (Scalar scalar = SCALAR_BOOL; scalar < SCALAR_COUNT; scalar++)
        if (type_codes[scalar] && str_equal(type_codes[scalar], code)) tensor->dtype = PLAIN(scalar);
    Scalar scalar = tensor->dtype.storage;
    if (scalar == SCALAR_UNKNOWN)
        return refuse_tensor(reader, name, format(reader->arena, "has the unsupported type %.16s", code));
    if (!read_shape(lengths, &tensor->shape) || !shape_fits(&tensor->shape, scalar))
        return refuse_tensor(reader, name, "has a shape that is malformed or too large");
    if (start < 0 || end < start || (size_t)end > reader->data.size)
        return refuse_tensor(reader, name, "lies outside the file");
    size_t size = tensor_bytes(tensor);
    if ((size_t)(end - start) != size)
        return refuse_tensor(reader, name, format(reader->arena, "has %lld bytes, and needs %zu", end - start, size));

    vec_push(reader->arena, &reader->extents, (DataRange){name, (size_t)start, (size_t)end});
    tensor->data = (void *)(reader->data.data + start);
    return true;
}

static int compare_extents(const void *a, const void *b) {
    const DataRange *first = a, *second = b;
    if (first->start != second->start) return first->start < second->start ? -1 : 1;
    return (first->end > second->end) - (first->end < second->end);
}

// The format asks that every byte of the data belong to exactly one tensor.
static bool check_coverage(Reader *reader) {
    size_t covered = 0;
    if (reader->extents.count)
        qsort(reader->extents.items, (size_t)reader->extents.count, sizeof(DataRange), compare_extents);
    vec_each(extent, &reader->extents) {
        if (extent->start != covered)
            return refuse_tensor(reader, extent->name, extent->start < covered ? "overlaps another" : "follows a gap");
        covered = extent->end;
    }
    if (covered == reader->data.size) return true;
    error_in(reader->ctx, reader->path, "this .safetensors file goes on after its last tensor");
    return false;
}

static bool take_values(const Reader *reader, NamedTensor *named) {
    Tensor *tensor = &named->tensor;
    const uint8_t *data = tensor->data;
    size_t size = tensor_bytes(tensor), width = (size_t)scalar_bytes(tensor->dtype.storage);
    for (size_t i = 0; tensor->dtype.storage == SCALAR_BOOL && i < size; i++)
        if (data[i] > 1) return refuse_tensor(reader, named->name, "has a boolean that is neither 0 nor 1");
    if ((uintptr_t)data % width) tensor->data = arena_copy(reader->arena, data, size / width, width);
    return true;
}

static bool read_metadata(const Reader *reader, json_t *entries, Safetensors *content) {
    bool is_valid = json_is_object(entries) || json_is_null(entries);
    const char *name;
    json_t *text;
    json_object_foreach(entries, name, text) {
        is_valid = is_valid && json_is_string(text);
        vec_push(reader->arena, &content->metadata, (NamedString){name, json_string_value(text)});
    }
    if (!is_valid) error_in(reader->ctx, reader->path, "the metadata of a .safetensors file must be named strings");
    return is_valid;
}

static json_t *read_header(Reader *reader, Bytes file) {
    uint64_t length = 0;
    if (file.size > LENGTH_BYTES) memcpy(&length, file.data, LENGTH_BYTES);
    if (length == 0 || length > MAX_HEADER_BYTES || file.data[LENGTH_BYTES] != '{') {
        error_in(reader->ctx, reader->path, "this is not a .safetensors file");
        return NULL;
    }
    if (length > file.size - LENGTH_BYTES) {
        error_in(reader->ctx, reader->path, "this .safetensors file ends inside its header");
        return NULL;
    }
    reader->data = (Bytes){file.data + LENGTH_BYTES + length, file.size - LENGTH_BYTES - length};
    json_error_t error;
    json_t *header = json_loadb((const char *)file.data + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &error);
    if (header || json_error_code(&error) == json_error_out_of_memory) return owned(reader->ctx, header);
    error_in(reader->ctx, reader->path, "the header of this .safetensors file is malformed: %s", error.text);
    return NULL;
}

Safetensors *safetensors_read(Context *ctx, Arena *arena, const char *path, Bytes file) {
    Reader reader = {.ctx = ctx, .arena = arena, .path = path};
    json_t *header = read_header(&reader, file);
    if (!header) return NULL;
    Safetensors *content = NEW(arena, Safetensors);
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        if (str_equal(name, METADATA_KEY)) {
            if (!read_metadata(&reader, entry, content)) return NULL;
            continue;
        }
        NamedTensor named = {.name = name};
        if (!read_tensor(&reader, name, entry, &named.tensor)) return NULL;
        vec_push(arena, &content->tensors, named);
    }
    if (!check_coverage(&reader)) return NULL;
    vec_each(named, &content->tensors)
        if (!take_values(&reader, named)) return NULL;
    return content;
}

// Takes `value`, which is NULL if it could not be made.
static bool add_entry(Context *ctx, json_t *object, const char *name, json_t *value) {
    bool is_taken = json_object_get(object, name) != NULL;
    if (json_object_set_new(object, name, value) == 0 && !is_taken) return true;
    Text quoted = {.arena = ctx->arena};
    text_append_quoted(&quoted, name);
    error_at(ctx, NO_SPAN, "a .safetensors file cannot hold %s: %s", text_string(&quoted),
             is_taken ? "the name is taken" : "it is not UTF-8");
    return false;
}

static json_t *describe(const Tensor *tensor, size_t offset) {
    json_t *lengths = json_array();
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        json_array_append_new(lengths, json_integer(tensor->shape.dims[axis]));
    return json_pack("{s:s, s:o, s:[II]}", "dtype", type_codes[tensor->dtype.storage], "shape", lengths, "data_offsets",
                     (json_int_t)offset, (json_int_t)offset + (json_int_t)tensor_bytes(tensor));
}

// The format allows no gaps, so wider elements go first to keep every tensor aligned. Returns the total size.
static size_t place_tensors(const Safetensors *content, size_t *offsets) {
    size_t size = 0;
    for (int width = WIDEST_ELEMENT; width > 0; width /= 2)
        for (int i = 0; i < content->tensors.count; i++) {
            const Tensor *tensor = &content->tensors.items[i].tensor;
            if (scalar_bytes(tensor->dtype.storage) != width) continue;
            offsets[i] = size;
            size += tensor_bytes(tensor);
        }
    return size;
}

static json_t *make_header(Context *ctx, const Safetensors *content, const size_t *offsets) {
    json_t *header = owned(ctx, json_object()), *metadata = owned(ctx, json_object());
    add_entry(ctx, header, METADATA_KEY, json_incref(metadata));
    vec_each(entry, &content->metadata)
        if (!add_entry(ctx, metadata, entry->name, json_string(entry->text))) return NULL;
    for (int i = 0; i < content->tensors.count; i++) {
        const NamedTensor *named = &content->tensors.items[i];
        Scalar scalar = named->tensor.dtype.storage;
        if (!type_codes[scalar]) {
            error_at(ctx, NO_SPAN, "a .safetensors file cannot hold elements of type %s", scalar_name(scalar));
            return NULL;
        }
        if (!add_entry(ctx, header, named->name, describe(&named->tensor, offsets[i]))) return NULL;
    }
    if (content->metadata.count == 0) json_object_del(header, METADATA_KEY);
    return header;
}

bool safetensors_write(Context *ctx, Arena *arena, const Safetensors *content, Bytes *file) {
    size_t *offsets = NEW_ARRAY(arena, size_t, content->tensors.count);
    size_t data_size = place_tensors(content, offsets);
    const json_t *header = make_header(ctx, content, offsets);
    if (!header) return false;

    uint64_t length = (uint64_t)round_up((int64_t)json_dumpb(header, NULL, 0, JSON_COMPACT), WIDEST_ELEMENT);
    size_t size = LENGTH_BYTES + length + data_size;
    uint8_t *bytes = arena_alloc(arena, size / WIDEST_ELEMENT + 1, WIDEST_ELEMENT);
    memcpy(bytes, &length, LENGTH_BYTES);
    memset(bytes + LENGTH_BYTES, ' ', length);
    if (json_dumpb(header, (char *)bytes + LENGTH_BYTES, length, JSON_COMPACT) == 0) context_out_of_memory(ctx);
    for (int i = 0; i < content->tensors.count; i++) {
        const Tensor *tensor = &content->tensors.items[i].tensor;
        if (tensor_bytes(tensor))
            memcpy(bytes + LENGTH_BYTES + length + offsets[i], tensor->data, tensor_bytes(tensor));
    }
    *file = (Bytes){bytes, size};
    return true;
}
