// The file's metadata holds a checksum of its tensors. A mere mark would not do: a script that trains the weights
// further may well keep the metadata, and its result is then the user's work.
#include "driver/weights_file.h"

#include <zlib.h>

#include "support/tensor/safetensors.h"

static const char CHECKSUM_KEY[] = "npus_checksum";

// The tensors' CRCs are added up, so that their order in the file does not matter.
static const char *checksum_of(Arena *arena, const Safetensors *content) {
    uint32_t sum = 0;
    vec_each(entry, &content->tensors) {
        uLong name_crc = crc32_z(0, (const Bytef *)entry->name, strlen(entry->name));
        sum += (uint32_t)crc32_z(name_crc, entry->tensor.data, tensor_bytes(&entry->tensor));
    }
    return format(arena, "%08x", sum);
}

static const char *recorded_checksum(const Safetensors *content) {
    vec_each(entry, &content->metadata)
        if (str_equal(entry->name, CHECKSUM_KEY)) return entry->text;
    return "";
}

// Nothing is lost either where the file holds only the very tensors that would replace it.
static bool may_replace(Context *ctx, Bytes existing, Bytes replacement) {
    Arena *arena = arena_create(ctx);
    const Safetensors *old = safetensors_read(ctx, arena, "", existing);
    const Safetensors *vouching = old && old->metadata.count ? old : safetensors_read(ctx, arena, "", replacement);
    bool is_ours = old && vouching && str_equal(checksum_of(arena, old), recorded_checksum(vouching));
    arena_destroy(arena);
    return is_ours;
}

bool add_weights_file(Context *ctx, const Weights *weights, const char *path, OutputFiles *files) {
    Safetensors content = weights_as_stored(ctx, weights);
    vec_push(ctx->arena, &content.metadata,
             (NamedString){.name = CHECKSUM_KEY, .text = checksum_of(ctx->arena, &content)});
    OutputFile file = {.path = path, .may_replace = may_replace};
    if (!safetensors_write(ctx, ctx->arena, &content, &file.content)) return false;
    vec_push(ctx->arena, files, file);
    return true;
}
