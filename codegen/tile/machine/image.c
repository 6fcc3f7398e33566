#include "codegen/tile/machine/image.h"

#include <zlib.h>

enum { IMAGE_VERSION = 1, DATA_ALIGNMENT = 16 };

// An offset counts from the start of the file.
typedef struct ImageRange {
    uint32_t offset, bytes;
} ImageRange;

// A range for each input and each output follows, with an address for its offset, and then one for each stream.
typedef struct ImageHeader {
    char magic[4];
    uint32_t version;
    uint32_t checksum; // CRC-32 of the data
    uint32_t work_bytes;
    ImageRange data, constants, manifest;
    uint32_t input_count, output_count, state_count, segment_count, core_count;
} ImageHeader;

bool image_has_magic(Bytes file) {
    return file.size >= 4 && memcmp(file.data, "NPUI", 4) == 0;
}

static void append_tensors(Text *out, const NpubTensors *tensors) {
    vec_each(tensor, tensors) {
        ImageRange range = {.offset = (uint32_t)tensor->address, .bytes = (uint32_t)tensor_bytes(&tensor->type)};
        text_append_bytes(out, &range, sizeof range);
    }
}

static ImageRange range_in_data(const Npub *npub, uint32_t data_offset, Bytes part) {
    if (!part.data) return (ImageRange){0};
    return (ImageRange){.offset = data_offset + (uint32_t)(part.data - npub->data.data), .bytes = (uint32_t)part.size};
}

// Appends all that stands before the data.
static void append_tables(Text *out, const Npub *npub, uint32_t checksum) {
    int cores = npub->machine->cores.count;
    int64_t ranges = (int64_t)npub->inputs.count + npub->outputs.count + (int64_t)npub->segments.count * cores;
    uint32_t start = (uint32_t)round_up((int64_t)(sizeof(ImageHeader) + ranges * sizeof(ImageRange)), DATA_ALIGNMENT);
    ImageHeader header = {
        .magic = "NPUI",
        .version = IMAGE_VERSION,
        .checksum = checksum,
        .work_bytes = (uint32_t)npub->work_bytes,
        .data = range_in_data(npub, start, npub->data),
        .constants = range_in_data(npub, start, npub->constants),
        .manifest = {.offset = start + (uint32_t)npub->data.size, .bytes = (uint32_t)npub->manifest.size},
        .input_count = (uint32_t)npub->inputs.count,
        .output_count = (uint32_t)npub->outputs.count,
        .state_count = (uint32_t)npub->state_count,
        .segment_count = (uint32_t)npub->segments.count,
        .core_count = (uint32_t)cores};
    text_append_bytes(out, &header, sizeof header);
    append_tensors(out, &npub->inputs);
    append_tensors(out, &npub->outputs);
    vec_each(segment, &npub->segments) {
        for (int core = 0; core < cores; core++) {
            ImageRange stream = range_in_data(npub, start, segment->streams[core]);
            text_append_bytes(out, &stream, sizeof stream);
        }
    }
    text_repeat(out, 0, start - out->length);
}

static uint32_t checksum_of(Bytes data) {
    return (uint32_t)crc32_z(0, data.data, data.size);
}

Bytes image_write(Arena *arena, const Npub *npub) {
    Text file = {.arena = arena};
    append_tables(&file, npub, checksum_of(npub->data));
    text_append_bytes(&file, npub->data.data, npub->data.size);
    text_append_bytes(&file, npub->manifest.data, npub->manifest.size);
    return text_bytes(&file);
}

static bool damaged(Context *ctx, const char *path, const char *fault) {
    error_in(ctx, path, "the image is damaged: %s", fault);
    return false;
}

static bool lies_within(Bytes file, ImageRange range) {
    return (uint64_t)range.offset + range.bytes <= file.size;
}

bool image_read(Context *ctx, const char *path, Bytes file, Npub *npub) {
    ImageHeader header;
    if (file.size < sizeof header) return damaged(ctx, path, "it is cut short");
    memcpy(&header, file.data, sizeof header);
    if (header.version != IMAGE_VERSION) {
        error_in(ctx, path, "the image has version %u, and this npus reads version %d", header.version, IMAGE_VERSION);
        add_help(ctx, "compile the model again");
        return false;
    }
    if (!lies_within(file, header.data) || !lies_within(file, header.manifest))
        return damaged(ctx, path, "it is cut short, and npus needs the manifest at its end");
    if (header.data.offset % DATA_ALIGNMENT != 0) return damaged(ctx, path, "its data is not aligned");
    Bytes data = {file.data + header.data.offset, header.data.bytes};
    if (!npub_read_parts(ctx, path, "image", (Bytes){file.data + header.manifest.offset, header.manifest.bytes}, data,
                         npub))
        return false;

    // Firmware reads the tables and npus the manifest, so the two must say the same.
    Text tables = {.arena = ctx->arena};
    append_tables(&tables, npub, header.checksum);
    if (!npub->machine->encoding || tables.length > file.size || memcmp(tables.data, file.data, tables.length) != 0)
        return damaged(ctx, path, "its tables and its manifest disagree");
    if (checksum_of(data) != header.checksum)
        warning_at(ctx, NO_SPAN, "the streams or the constants of %s have been changed since it was compiled", path);
    return true;
}
