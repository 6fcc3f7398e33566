// Unpacks the messages of an ONNX file into the context's arena.
#include <jansson.h>

#include "formats/onnx/file/onnx.h"
#include "formats/onnx/import.h"

// A message of two bytes unpacks to a struct of up to 200, so a small file could fill the memory. Unpacking may take
// this much beside two copies of the file, which is enough for about half a million nodes.
#define MAX_STRUCTURE_BYTES ((size_t)512 << 20)
// Protobuf cannot hold a larger message.
#define MAX_FILE_BYTES ((size_t)INT32_MAX)

// ONNX has no magic number. But writers put the fields in order, so a file begins with `ir_version`, which is small,
// and then the tag of another field of the model. No text begins so.
bool onnx_recognise(Bytes file) {
    enum { IR_VERSION_TAG = 0x08, MAX_IR_VERSION = 64 };
    static const uint8_t next_tags[] = {0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42};
    return file.size > 2 && file.data[0] == IR_VERSION_TAG && file.data[1] > 0 && file.data[1] < MAX_IR_VERSION &&
           memchr(next_tags, file.data[2], sizeof next_tags);
}

static void *allocate(void *data, size_t size) {
    enum { ALIGNMENT = 16 };
    OnnxFile *file = data;
    size_t units = size / ALIGNMENT + 1;
    if (units * ALIGNMENT >= file->memory_left) {
        file->memory_left = 0;
        return NULL;
    }
    file->memory_left -= units * ALIGNMENT;
    return arena_alloc(file->ctx->arena, units, ALIGNMENT);
}

static void leave_to_the_arena(void *data, void *memory) {
    (void)data;
    (void)memory;
}

static void *unpack(OnnxFile *file, const ProtobufCMessageDescriptor *message, Bytes bytes) {
    ProtobufCAllocator allocator = {.alloc = allocate, .free = leave_to_the_arena, .allocator_data = file};
    return protobuf_c_message_unpack(message, &allocator, bytes.size, bytes.data);
}

static bool has_at(Bytes bytes, size_t offset, const char *text) {
    return bytes.size >= offset + strlen(text) && memcmp(bytes.data + offset, text, strlen(text)) == 0;
}

// What people have under the name of a model by mistake. NULL for anything else.
static const char *other_kind_of_file(Bytes bytes) {
    if (bytes.size == 0) return "it is empty";
    if (has_at(bytes, 0, "version https://git-lfs"))
        return "it is a Git LFS pointer, for which `git lfs pull` gets the model";
    if (has_at(bytes, 0, "PK\3\4")) return "it is a zip archive, such as `torch.save` writes";
    if (has_at(bytes, 0, "\x1f\x8b")) return "it is compressed with gzip";
    if (has_at(bytes, 4, "ORTM")) return "it is in ONNX Runtime's own format";
    if (has_at(bytes, 0, "<!") || has_at(bytes, 0, "<html")) return "it is a web page";
    if (has_at(bytes, 0, "ir_version") || has_at(bytes, 0, "{")) return "it is text, and npus reads the binary form";
    return NULL;
}

OnnxFile *onnx_read(Context *ctx, const char *path, Bytes bytes) {
    const char *other = bytes.size > MAX_FILE_BYTES ? "it is larger than 2 GiB" : other_kind_of_file(bytes);
    if (other) {
        error_in(ctx, path, "this is not an ONNX model: %s", other);
        return NULL;
    }
    OnnxFile *file = NEW(ctx->arena, OnnxFile);
    *file = (OnnxFile){.ctx = ctx, .path = path, .memory_left = MAX_STRUCTURE_BYTES + 2 * bytes.size};
    file->model = unpack(file, &onnx__model__descriptor, bytes);
    if (file->model && file->model->graph) return file;
    if (file->memory_left == 0)
        error_in(ctx, path, "this ONNX model has too many parts: they take more than %zu MiB",
                 MAX_STRUCTURE_BYTES >> 20);
    else if (!onnx_recognise(bytes)) error_in(ctx, path, "this is not an ONNX model");
    else if (!file->model) error_in(ctx, path, "this ONNX model is damaged or cut short");
    else error_in(ctx, path, "this ONNX model has no graph, so it may be cut short");
    return NULL;
}

const OnnxGraph *onnx_read_subgraph(OnnxFile *file, const OnnxAttribute *attribute) {
    Bytes bytes = {.data = attribute->graph.data, .size = attribute->graph.len};
    const OnnxGraph *graph = bytes.size > 0 ? unpack(file, &onnx__graph__descriptor, bytes) : NULL;
    if (!graph)
        error_at(file->ctx, NO_SPAN, "its subgraph `%s` is %s", onnx_shown(file->ctx, attribute->name),
                 file->memory_left ? "damaged" : "too large");
    return graph;
}

const char *onnx_shown(Context *ctx, const char *name) {
    enum { LONGEST = 100 };
    size_t length = strnlen(name, LONGEST);
    // A character of UTF-8 is not cut in two.
    while (length > 0 && (name[length] & 0xC0) == 0x80) length--;
    char *shown = (char *)format(ctx->arena, "%.*s%s", (int)length, name, name[length] ? "..." : "");
    json_t *as_text = json_string(shown); // NULL unless it is UTF-8
    for (char *c = shown; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f' || (*c & 0x80 && !as_text)) *c = '?';
    json_decref(as_text);
    return shown;
}
