// Converts between the compiler's spans and paths and the protocol's ranges and URIs.
#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "driver/lsp/server.h"
#include "sema/eval/frame.h"
#include "support/embedded.h"
#include "support/file.h"

// The UTF-16 code units of the character that this byte begins: none if it only continues one.
static int code_units(char byte) {
    return (byte & 0xC0) == 0x80 ? 0 : (byte & 0xF8) == 0xF0 ? 2 : 1;
}

bool read_position(json_t *position, const char *text, size_t size, size_t *offset) {
    json_int_t line, character;
    if (json_unpack(position, "{sI sI}", "line", &line, "character", &character) || line < 0 || character < 0)
        return false;
    const char *c = text, *end = text + size;
    while (line > 0 && c < end) {
        c += strcspn(c, "\r\n");
        line -= *c != '\0';
        if (c < end) c += c[0] == '\r' && c[1] == '\n' ? 2 : 1;
    }
    for (; c < end && *c != '\r' && *c != '\n' && character >= code_units(*c); c++) character -= code_units(*c);
    *offset = (size_t)(c - text);
    return true;
}

bool splits_character(json_t *position, const char *text, size_t offset) {
    if (code_units(text[offset]) != 2) return false;
    json_int_t character = 0;
    for (size_t i = offset; i > 0 && text[i - 1] != '\n' && text[i - 1] != '\r'; i--)
        character += code_units(text[i - 1]);
    return json_integer_value(json_object_get(position, "character")) > character;
}

json_t *position_json(Document *document, uint32_t position) {
    Location location = locate(document->ctx, position);
    bool follows_mark =
        location.source == document->source && location.line == 1 && document->size != document->source->size;
    int character = follows_mark;
    for (const char *c = location.line_text; c < location.at; c++) character += code_units(*c);
    return json_pack("{si si}", "line", location.line - 1, "character", character);
}

json_t *range_json(Document *document, Span span) {
    return json_pack("{so so}", "start", position_json(document, span.start), "end", position_json(document, span.end));
}

json_t *location_json(Document *document, Span span) {
    const Source *source = span_source(document->ctx, span);
    return source ? json_pack("{ss so}", "uri", source_uri(document, source), "range", range_json(document, span))
                  : NULL;
}

json_t *edit_json(Document *document, Span span, const char *text) {
    return json_pack("{so so}", "range", range_json(document, span), "newText", json_text(text));
}

bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return str_equal(a, b) || (*a == '/' && *b == '/' && stat(a, &first) == 0 && stat(b, &second) == 0 &&
                               first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

bool is_stdlib_source(const Source *source) {
    return embedded_text(source->path) != NULL;
}

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

// The standard library is built into the program, but an editor needs a file. This keeps a read-only copy in the
// user's cache, in a folder named after its content.
static const char *stdlib_copy(Context *ctx, const Source *source) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (!cache || *cache != '/') cache = format(ctx->arena, "%s/.cache", home ? home : "");
    char *path = (char *)format(ctx->arena, "%s/npus/%08x/%s", cache,
                                (uint32_t)hash_bytes(0, source->text, source->size), source->path);
    if (file_exists(path)) return path;
    make_folders(path);
    int mark = diagnostics_mark(ctx);
    if (files_write(ctx, &(OutputFile){path, {(const uint8_t *)source->text, source->size}}, 1)) chmod(path, 0444);
    diagnostics_retract(ctx, mark);
    return path;
}

const char *source_uri(Document *document, const Source *source) {
    Context *ctx = document->ctx;
    for (const Document *open = document->server->documents; open; open = open->next)
        if (source == document->source ? open == document : is_same_file(open->path, source->path)) return open->uri;
    const char *known = map_get(&document->uris, source);
    if (known) return known;
    const char *path = is_stdlib_source(source) ? stdlib_copy(ctx, source) : source->path;
    if (strstr(path, "/../")) path = canonical_path(ctx, path);
    Text uri = {.arena = ctx->arena};
    text_append(&uri, "file://");
    for (const char *c = path; *c; c++)
        text_printf(&uri, isalnum((unsigned char)*c) || strchr("/-._~", *c) ? "%c" : "%%%02X", (unsigned char)*c);
    map_put(ctx->arena, &document->uris, source, uri.data);
    return uri.data;
}

char *uri_path(const char *uri) {
    const char *start = str_starts_with(uri, "file://") ? strchr(uri + strlen("file://"), '/') : NULL;
    char *path = strdup(start ? start : uri), *to = path;
    if (!path || !start) return path;
    for (const char *c = start; *c; c++) {
        bool is_escape = c[0] == '%' && isxdigit((unsigned char)c[1]) && isxdigit((unsigned char)c[2]);
        *to++ = is_escape ? (char)strtol((char[]){c[1], c[2], '\0'}, NULL, 16) : *c;
        if (is_escape) c += 2;
    }
    *to = '\0';
    return path;
}
