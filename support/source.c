#include "support/source.h"

#include "support/context.h"
#include "support/file.h"

Source *source_add(Context *ctx, const char *path, Bytes text) {
    if (text.size >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0) text = (Bytes){text.data + 3, text.size - 3};
    const Source *last = ctx->sources.count ? vec_last(&ctx->sources) : NULL;
    uint32_t base = last ? last->base + last->size + 1 : 1;
    if (text.size > MAX_SOURCE_BYTES || text.size >= UINT32_MAX - base) {
        error_in(ctx, path, "the file is too large: the limit is %d MiB", MAX_SOURCE_BYTES >> 20);
        return NULL;
    }
    char *copy = NEW_ARRAY(ctx->arena, char, text.size + 1);
    if (text.size) memcpy(copy, text.data, text.size);
    Source *source = NEW(ctx->arena, Source);
    *source = (Source){.path = intern(ctx, path), .text = copy, .size = (uint32_t)text.size, .base = base};
    vec_push(ctx->arena, &ctx->sources, source);
    return source;
}

Source *source_load(Context *ctx, const char *path) {
    Arena *scratch = arena_create(ctx);
    Bytes text;
    Source *source = file_read(ctx, scratch, path, NO_SPAN, &text) ? source_add(ctx, path, text) : NULL;
    arena_destroy(scratch);
    return source;
}

Source *span_source(const Context *ctx, Span span) {
    for (int i = ctx->sources.count - 1; i >= 0; i--)
        if (ctx->sources.items[i]->base <= span.start) return ctx->sources.items[i];
    return NULL;
}

static void find_line_starts(Context *ctx, Source *source) {
    vec_push(ctx->arena, &source->line_starts, 0);
    for (uint32_t i = 0; i < source->size; i++)
        if (source->text[i] == '\n' || (source->text[i] == '\r' && source->text[i + 1] != '\n'))
            vec_push(ctx->arena, &source->line_starts, i + 1);
}

Location locate(Context *ctx, uint32_t position) {
    Source *source = span_source(ctx, (Span){position, position});
    if (source->line_starts.count == 0) find_line_starts(ctx, source);
    uint32_t offset = MIN(position - source->base, source->size);
    int low = 0, high = source->line_starts.count;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (source->line_starts.items[middle] <= offset) low = middle;
        else high = middle;
    }
    Location location = {.source = source, .line = low + 1, .column = 1, .at = source->text + offset};
    location.line_text = source->text + source->line_starts.items[low];
    location.line_length = (int)strcspn(location.line_text, "\r\n");
    for (const char *c = location.line_text; c < location.at; c++) location.column += (*c & 0xC0) != 0x80;
    return location;
}

const char *span_place(Context *ctx, Span span) {
    if (!span.start) return "";
    Location location = locate(ctx, span.start);
    return format(ctx->arena, "%s:%d", location.source->path, location.line);
}

const char *span_text(Context *ctx, Span span) {
    const Source *source = span_source(ctx, span);
    return source ? intern_range(ctx, source->text + (span.start - source->base), span.end - span.start) : "";
}
