// Text, or bytes, built piece by piece in an arena. Start with `{.arena = arena}`.
#pragma once

#include <stdarg.h>

#include "support/arena.h"
#include "support/base.h"

typedef struct Text {
    Arena *arena;
    char *data;
    size_t length, capacity;
} Text;

void text_append(Text *text, const char *string);
void text_append_bytes(Text *text, const void *data, size_t size);
void text_repeat(Text *text, char c, size_t count);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_vprintf(Text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
// Appends `string` as a double-quoted Python literal.
void text_append_quoted(Text *text, const char *string);

// The text so far, ended by a NUL.
static inline const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

static inline Bytes text_bytes(const Text *text) {
    return (Bytes){(const uint8_t *)text_string(text), text->length};
}

const char *format(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
const char *vformat(Arena *arena, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

// The ending of a noun that follows `count`.
static inline const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}
