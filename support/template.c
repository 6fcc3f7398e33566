#include "support/template.h"

#include "support/embedded.h"

// The substitution whose key stands at `text` and is followed by `terminator`, or NULL.
static const Substitution *match_key(const Substitution *values, const char *text, char terminator) {
    for (; values->key; values++)
        if (str_starts_with(text, values->key) && text[strlen(values->key)] == terminator) return values;
    return NULL;
}

static void fill_line(Text *out, const char *line, const char *end, const Substitution *values) {
    while (line < end) {
        const Substitution *value = *line == '@' ? match_key(values, line + 1, '@') : NULL;
        if (value) text_append(out, value->text);
        else text_append_bytes(out, line, 1);
        line += value ? strlen(value->key) + 2 : 1;
    }
}

void template_fill(Text *out, const char *path, const Substitution *values) {
    bool is_kept = true;
    for (const char *line = embedded_text(path), *end; *line; line = end) {
        end = line + strcspn(line, "\n");
        end += *end == '\n';
        if (str_starts_with(line, "@if ")) is_kept = *match_key(values, line + strlen("@if "), '\n')->text;
        else if (str_starts_with(line, "@end\n")) is_kept = true;
        else if (is_kept) fill_line(out, line, end, values);
    }
}
