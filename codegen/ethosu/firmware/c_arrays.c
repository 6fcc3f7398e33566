#include "codegen/ethosu/firmware/c_arrays.h"

enum { BYTES_PER_LINE = 24, BYTES_PER_PIECE = 512 * BYTES_PER_LINE };

static void append_line(Text *out, const uint8_t *bytes, size_t count) {
    static const char DIGITS[] = "0123456789abcdef";
    char line[BYTES_PER_LINE * sizeof "0x00,"], *end = line;
    for (size_t i = 0; i < count; i++) {
        *end++ = '0';
        *end++ = 'x';
        *end++ = DIGITS[bytes[i] / 16];
        *end++ = DIGITS[bytes[i] % 16];
        *end++ = ',';
    }
    text_append(out, "\n    ");
    text_append_bytes(out, line, (size_t)(end - line));
}

Bytes c_array_stream_next(void *data) {
    CArrayStream *stream = data;
    if (stream->next_array == stream->arrays.count) {
        Bytes ending = stream->ending;
        stream->ending = (Bytes){0};
        return ending;
    }
    const CArray *array = &stream->arrays.items[stream->next_array];
    Text *piece = &stream->piece;
    piece->length = 0;
    // C has no empty arrays, so one of no bytes gets a zero.
    if (stream->next_byte == 0) text_printf(piece, "%s = {%s", array->declaration, array->bytes.size ? "" : "0");
    size_t end = MIN(stream->next_byte + BYTES_PER_PIECE, array->bytes.size);
    for (size_t start = stream->next_byte; start < end; start += BYTES_PER_LINE)
        append_line(piece, array->bytes.data + start, MIN(end - start, (size_t)BYTES_PER_LINE));
    stream->next_byte = end;
    if (end == array->bytes.size) {
        text_append(piece, "\n};\n\n");
        stream->next_array++;
        stream->next_byte = 0;
    }
    return text_bytes(piece);
}
