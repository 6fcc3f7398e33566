// Options as tables. A row says how an option is spelled, and which field of its owner's struct holds its value. Help,
// the manual page, shell completions and `npus_set` all read the same rows.
#pragma once

#include "support/context.h"

typedef VEC(const char *) Strings;

typedef enum OptionKind {
    OPTION_FLAG,    // The field is a bool.
    OPTION_STRING,  // The field is a string. If the row's `value` has a `|`, it must be one of those words.
    OPTION_STRINGS, // The field is a Strings, and the option may be repeated.
    OPTION_COUNT,   // The field is an int64_t. The value is above 0, and may end in K or M.
} OptionKind;

// A table of options ends with a zeroed entry.
typedef struct Option {
    const char *name;
    char letter; // This is the short form, or 0.
    OptionKind kind;
    size_t offset;        // This is where the field lies in the owner's struct, whose zero is every default.
    const char *value;    // Help shows this after the name. A flag has none.
    const char *commands; // These commands of the program take the option. Spaces divide them.
    const char *help;
} Option;

// Sets the option's field in `values`, or with NULL for `value` restores its default. It reports a value that the
// option does not take.
bool option_set(Context *ctx, void *values, const Option *option, const char *value);
// Whether the option's field in `values` differs from its default.
bool option_is_set(const void *values, const Option *option);

// Whether `word` is one of those that `separator` divides `list` into.
bool list_has_word(const char *list, char separator, const char *word);

// Whether an option of kind OPTION_STRING was given as this word.
static inline bool option_is(const char *value, const char *word) {
    return value && str_equal(value, word);
}
