// NumPy's .npy files: a magic string, a version, a header that is a Python dict, and the elements.
#include "support/tensor/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof MAGIC - 1, VERSION_BYTES = 2, HEADER_ALIGNMENT = 64, MAX_QUOTED_BYTES = 32 };

// NumPy's names for element types, less the byte order.
static const char *const type_codes[SCALAR_COUNT] = {
    [SCALAR_BOOL] = "b1",   [SCALAR_INT8] = "i1",    [SCALAR_INT16] = "i2",   [SCALAR_INT32] = "i4",
    [SCALAR_INT64] = "i8",  [SCALAR_UINT8] = "u1",   [SCALAR_UINT16] = "u2",  [SCALAR_UINT32] = "u4",
    [SCALAR_UINT64] = "u8", [SCALAR_FLOAT16] = "f2", [SCALAR_FLOAT32] = "f4", [SCALAR_FLOAT64] = "f8",
};

typedef struct Reader {
    Context *ctx;
    const char *path;
    const uint8_t *at, *end;
    bool takes_string;    // an element may be a string of bytes
    int64_t string_bytes; // the length of that string, if it is one
} Reader;

static bool refuse(const Reader *reader, const char *message) {
    error_in(reader->ctx, reader->path, "%s", message);
    return false;
}

static bool malformed(const Reader *reader) {
    return refuse(reader, "the header of this .npy file is malformed");
}

static void skip_spaces(Reader *reader) {
    while (reader->at < reader->end && isspace(*reader->at)) reader->at++;
}

static bool accept(Reader *reader, const char *token) {
    skip_spaces(reader);
    size_t length = strlen(token);
    if ((size_t)(reader->end - reader->at) < length || memcmp(reader->at, token, length) != 0) return false;
    reader->at += length;
    return true;
}

static bool read_quoted(Reader *reader, char text[MAX_QUOTED_BYTES]) {
    if (!accept(reader, "'") && !accept(reader, "\"")) return false;
    uint8_t quote = reader->at[-1];
    for (int length = 0; length < MAX_QUOTED_BYTES && reader->at < reader->end && isprint(*reader->at); length++) {
        uint8_t c = *reader->at++;
        text[length] = (char)(c == quote ? 0 : c);
        if (c == quote) return true;
    }
    return false;
}

static bool read_element_type(Reader *reader, NpyHeader *header) {
    char text[MAX_QUOTED_BYTES];
    if (accept(reader, "[")) return refuse(reader, "this .npy file holds records, not numbers");
    if (!read_quoted(reader, text)) return malformed(reader);
    header->is_big_endian = text[0] == '>';
    const char *code = text + (text[0] && strchr("<>|=", text[0]));
    for (Scalar scalar = SCALAR_BOOL; scalar < SCALAR_COUNT; scalar++)
        if (type_codes[scalar] && str_equal(type_codes[scalar], code)) header->scalar = scalar;
    if (reader->takes_string && code[0] == 'S' && isdigit((unsigned char)code[1])) {
        header->scalar = SCALAR_UINT8;
        reader->string_bytes = strtoll(code + 1, NULL, 10);
    }
    if (header->scalar != SCALAR_UNKNOWN) return true;
    error_in(reader->ctx, reader->path, "this .npy file holds elements of type '%s'", text);
    add_help(reader->ctx, "save it as booleans, integers, float16, float32 or float64");
    return false;
}

static bool read_order(Reader *reader, NpyHeader *header) {
    header->is_fortran_order = accept(reader, "True");
    return header->is_fortran_order || accept(reader, "False") || malformed(reader);
}

// A length too large for any file saturates.
static bool read_length(Reader *reader, int64_t *length) {
    skip_spaces(reader);
    const uint8_t *start = reader->at;
    for (*length = 0; reader->at < reader->end && isdigit(*reader->at); reader->at++)
        *length = MIN(*length * 10 + (*reader->at - '0'), INT64_MAX / 16);
    if (reader->at == start) return false;
    accept(reader, "L"); // as Python 2 wrote it
    return true;
}

static bool read_shape(Reader *reader, NpyHeader *header) {
    Shape *shape = &header->shape;
    if (!accept(reader, "(")) return malformed(reader);
    while (!accept(reader, ")")) {
        if (shape->rank == MAX_RANK) {
            error_in(reader->ctx, reader->path, "this .npy file has more than %d axes", MAX_RANK);
            return false;
        }
        if (!read_length(reader, &shape->dims[shape->rank++])) return malformed(reader);
        if (!accept(reader, ",")) return accept(reader, ")") || malformed(reader);
    }
    return true;
}

static bool read_dict(Reader *reader, NpyHeader *header) {
    static const struct {
        const char *key;
        bool (*read)(Reader *reader, NpyHeader *header);
    } fields[] = {{"descr", read_element_type}, {"fortran_order", read_order}, {"shape", read_shape}};

    bool seen[COUNT_OF(fields)] = {0};
    if (!accept(reader, "{")) return malformed(reader);
    for (size_t done = 0; done < COUNT_OF(fields); done++) {
        char key[MAX_QUOTED_BYTES];
        if (!read_quoted(reader, key) || !accept(reader, ":")) return malformed(reader);
        size_t field = 0;
        while (field < COUNT_OF(fields) && !str_equal(fields[field].key, key)) field++;
        if (field == COUNT_OF(fields) || seen[field]) return malformed(reader);
        seen[field] = true;
        if (!fields[field].read(reader, header)) return false;
        accept(reader, ",");
    }
    return accept(reader, "}") || malformed(reader);
}

// Leaves the reader around the header's text.
static bool find_header(Reader *reader) {
    size_t size = (size_t)(reader->end - reader->at);
    if (size >= 2 && memcmp(reader->at, "PK", 2) == 0) {
        refuse(reader, "this is an .npz archive, not a .npy file");
        add_help(reader->ctx,
                 "write each array with `numpy.save`; an archive of samples must have a name that ends in .npz");
        return false;
    }
    if (size < MAGIC_BYTES + VERSION_BYTES || memcmp(reader->at, MAGIC, MAGIC_BYTES) != 0)
        return refuse(reader, "this is not a .npy file");
    int version = reader->at[MAGIC_BYTES];
    if (version < 1 || version > 3) {
        error_in(reader->ctx, reader->path, "this .npy file has version %d, and only 1 to 3 are known", version);
        return false;
    }
    size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + VERSION_BYTES + length_bytes;
    uint32_t length = 0;
    if (size >= start) memcpy(&length, reader->at + start - length_bytes, length_bytes);
    if (size < start + length) return refuse(reader, "this .npy file ends inside its header");
    reader->at += start;
    reader->end = reader->at + length;
    return true;
}

bool npy_read_header(Context *ctx, const char *path, Bytes start, NpyHeader *header) {
    Reader reader = {.ctx = ctx, .path = path, .at = start.data, .end = start.data + start.size};
    *header = (NpyHeader){0};
    if (!find_header(&reader) || !read_dict(&reader, header)) return false;
    header->data_offset = reader.end - start.data;
    return true;
}

bool npy_check_size(Context *ctx, const char *path, const NpyHeader *header, int64_t file_bytes) {
    // An empty axis counts as 1 towards the limit, so that no product of some of the lengths overflows either.
    int64_t bound = scalar_bytes(header->scalar);
    for (int axis = 0; axis < header->shape.rank; axis++)
        if (__builtin_mul_overflow(bound, MAX(header->shape.dims[axis], 1), &bound)) {
            error_in(ctx, path, "the array in this .npy file is too large for any file");
            return false;
        }
    int64_t needed = shape_count(&header->shape) * scalar_bytes(header->scalar);
    int64_t present = file_bytes - header->data_offset;
    if (present >= needed) return true;
    error_in(ctx, path, "this .npy file is cut short: %s %s needs %" PRId64 " bytes, and it has %" PRId64,
             scalar_name(header->scalar), shape_text(ctx->arena, &header->shape), needed, present);
    return false;
}

bool npy_is_native(const NpyHeader *header) {
    return !header->is_big_endian && !header->is_fortran_order && header->scalar != SCALAR_BOOL;
}

void npy_decode(const NpyHeader *header, const uint8_t *from, Tensor *tensor) {
    const Shape *shape = &tensor->shape;
    int bytes = scalar_bytes(header->scalar);
    int64_t strides[MAX_RANK], index[MAX_RANK] = {0}, count = shape_count(shape);
    shape_strides(shape, strides);
    if (header->is_fortran_order)
        for (int axis = 0; axis < shape->rank; axis++) strides[axis] = shape_product(shape, 0, axis);

    uint8_t *to = tensor->data;
    for (int64_t i = 0; i < count; i++, shape_next(shape, index)) {
        const uint8_t *element = from;
        for (int axis = 0; axis < shape->rank; axis++) element += index[axis] * strides[axis] * bytes;
        for (int k = 0; k < bytes; k++) *to++ = element[header->is_big_endian ? bytes - 1 - k : k];
        if (header->scalar == SCALAR_BOOL) to[-1] = to[-1] != 0;
    }
}

bool npy_read_bytes(Context *ctx, const char *path, Bytes file, Bytes *bytes) {
    Reader reader = {.ctx = ctx, .path = path, .at = file.data, .end = file.data + file.size, .takes_string = true};
    NpyHeader header = {0};
    if (!find_header(&reader) || !read_dict(&reader, &header)) return false;
    header.data_offset = reader.end - file.data;
    if (reader.string_bytes > 0 && header.shape.rank == 0) header.shape = (Shape){1, {reader.string_bytes}};
    if (scalar_bytes(header.scalar) != 1 || header.shape.rank != 1)
        return refuse(&reader, "an array that must hold a row of bytes holds something else");
    *bytes = (Bytes){.data = reader.end, .size = (size_t)header.shape.dims[0]};
    return npy_check_size(ctx, path, &header, (int64_t)file.size);
}

Tensor *npy_read(Context *ctx, Arena *arena, const char *path, Bytes file) {
    NpyHeader header;
    if (!npy_read_header(ctx, path, file, &header)) return NULL;
    if (!shape_fits(&header.shape, header.scalar)) {
        error_in(ctx, path, "the array in this .npy file is too large: the limit is %lld bytes",
                 (long long)MAX_TENSOR_BYTES);
        return NULL;
    }
    if (!npy_check_size(ctx, path, &header, (int64_t)file.size)) return NULL;

    Tensor stored = {
        .dtype = PLAIN(header.scalar), .shape = header.shape, .data = (void *)(file.data + header.data_offset)};
    bool is_aligned = (uintptr_t)stored.data % (uintptr_t)scalar_bytes(header.scalar) == 0;
    if (is_aligned && npy_is_native(&header)) return COPY_ARRAY(arena, Tensor, &stored, 1);

    Tensor *tensor = tensor_new(arena, stored.dtype, &header.shape);
    npy_decode(&header, stored.data, tensor);
    return tensor;
}

static const Tensor *widen(Arena *arena, const Tensor *tensor) {
    Tensor *wide = NEW(arena, Tensor);
    int64_t count = tensor_count(tensor);
    *wide = (Tensor){PLAIN(SCALAR_FLOAT32), tensor->shape, NEW_ARRAY(arena, float, count)};
    for (int64_t i = 0; i < count; i++) tensor_set(wide, i, tensor_get(tensor, i));
    return wide;
}

const Tensor *npy_storable(Arena *arena, const Tensor *tensor) {
    return type_codes[tensor->dtype.storage] ? tensor : widen(arena, tensor);
}

Text npy_write_header(Arena *arena, Scalar scalar, const Shape *shape) {
    const char *dict = format(arena, "{'descr': '%c%s', 'fortran_order': False, 'shape': %s, }",
                              scalar_bytes(scalar) == 1 ? '|' : '<', type_codes[scalar], shape_text(arena, shape));
    size_t start = MAGIC_BYTES + VERSION_BYTES + sizeof(uint16_t);
    size_t end = (size_t)round_up((int64_t)(start + strlen(dict) + 1), HEADER_ALIGNMENT);
    uint16_t length = (uint16_t)(end - start);

    Text file = {.arena = arena};
    text_append(&file, MAGIC);
    text_append_bytes(&file, (uint8_t[]){1, 0}, VERSION_BYTES);
    text_append_bytes(&file, &length, sizeof length);
    text_printf(&file, "%-*s\n", length - 1, dict);
    return file;
}

Bytes npy_write(Arena *arena, const Tensor *tensor) {
    tensor = npy_storable(arena, tensor);
    Text file = npy_write_header(arena, tensor->dtype.storage, &tensor->shape);
    text_append_bytes(&file, tensor->data, tensor_bytes(tensor));
    return text_bytes(&file);
}
