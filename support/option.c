// Reads the values of options.
#include "support/option.h"

#include <errno.h>
#include <stdlib.h>

bool list_has_word(const char *list, char separator, const char *word) {
    for (const char *end;; list = end + 1) {
        end = strchrnul(list, separator);
        if ((size_t)(end - list) == strlen(word) && str_starts_with(list, word)) return true;
        if (!*end) return false;
    }
}

static bool read_count(const char *text, int64_t *count) {
    static const struct {
        const char *suffix;
        int shift;
    } units[] = {{"", 0}, {"K", 10}, {"k", 10}, {"KiB", 10}, {"M", 20}, {"MiB", 20}};
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, str_starts_with(text, "0x") ? 16 : 10);
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (str_equal(end, units[i].suffix))
            return !errno && number > 0 && !__builtin_mul_overflow(number, 1 << units[i].shift, count);
    return false;
}

bool option_set(Context *ctx, void *values, const Option *option, const char *value) {
    void *field = (char *)values + option->offset;
    const char *kept = value ? intern(ctx, value) : NULL;
    int64_t count = 0;
    bool is_choice = option->kind == OPTION_STRING && strchr(option->value, '|');
    if (value && (option->kind == OPTION_COUNT ? !read_count(value, &count)
                                               : is_choice && !list_has_word(option->value, '|', value))) {
        error_in(ctx, NULL, "`--%s` takes %s, not `%s`", option->name,
                 is_choice ? option->value : "a whole number above 0", value);
        return false;
    }
    switch (option->kind) {
    case OPTION_FLAG: *(bool *)field = value; break;
    case OPTION_STRING: *(const char **)field = kept; break;
    case OPTION_COUNT: *(int64_t *)field = count; break;
    case OPTION_STRINGS:
        if (value) vec_push(ctx->arena, (Strings *)field, kept);
        else *(Strings *)field = (Strings){0};
        break;
    }
    return true;
}

bool option_is_set(const void *values, const Option *option) {
    const void *field = (const char *)values + option->offset;
    switch (option->kind) {
    case OPTION_FLAG: return *(const bool *)field;
    case OPTION_STRING: return *(const char *const *)field;
    case OPTION_COUNT: return *(const int64_t *)field;
    case OPTION_STRINGS: return ((const Strings *)field)->count;
    }
    return false;
}
