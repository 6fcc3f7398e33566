#include "support/text.h"

#include <stdio.h>

// Returns room for `size` more bytes and a NUL.
static char *reserve(Text *text, size_t size) {
    if (text->length + size >= text->capacity) {
        size_t capacity = MAX(2 * text->capacity, text->length + size + 32);
        text->data = memcpy(NEW_ARRAY(text->arena, char, capacity), text_string(text), text->length);
        text->capacity = capacity;
    }
    return text->data + text->length;
}

static void advance(Text *text, size_t size) {
    text->length += size;
    text->data[text->length] = '\0';
}

void text_append_bytes(Text *text, const void *data, size_t size) {
    if (size == 0) return;
    memcpy(reserve(text, size), data, size);
    advance(text, size);
}

void text_append(Text *text, const char *string) {
    text_append_bytes(text, string, strlen(string));
}

void text_repeat(Text *text, char c, size_t count) {
    memset(reserve(text, count), c, count);
    advance(text, count);
}

void text_vprintf(Text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    char *end = reserve(text, 0);
    size_t room = text->capacity - text->length;
    int written = vsnprintf(end, room, format, arguments);
    size_t size = (size_t)MAX(written, 0);
    if (size >= room) vsnprintf(reserve(text, size), size + 1, format, again);
    va_end(again);
    advance(text, size);
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

void text_append_quoted(Text *text, const char *string) {
    text_append(text, "\"");
    for (const char *c = string; *c; c++) {
        if (*c == '"' || *c == '\\') text_printf(text, "\\%c", *c);
        else if (*c == '\n') text_append(text, "\\n");
        else if ((unsigned char)*c < ' ' || *c == 0x7F) text_printf(text, "\\x%02x", *c);
        else text_append_bytes(text, c, 1);
    }
    text_append(text, "\"");
}

const char *vformat(Arena *arena, const char *format, va_list arguments) {
    Text text = {.arena = arena};
    text_vprintf(&text, format, arguments);
    return text_string(&text);
}

const char *format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *result = vformat(arena, format, arguments);
    va_end(arguments);
    return result;
}
