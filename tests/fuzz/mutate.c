// Mutates text a word at a time. Nearly every change to the bytes of a program is a syntax error, so libFuzzer's own
// mutations seldom get past the parser. The readers of binary formats keep to those.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "driver/session.h"
#include "support/random.h"
#include "tests/fuzz/readers.h"

// A name with its dots, or a number.
typedef struct Word {
    size_t start, length;
} Word;

static bool is_in_word(uint8_t byte) {
    return isalnum(byte) || byte == '_' || byte == '.';
}

static Word random_word(const uint8_t *text, size_t size, Random *random) {
    size_t start = (size_t)random_int(random, 0, (int64_t)size - 1), end = start;
    while (start > 0 && is_in_word(text[start - 1])) start--;
    while (end < size && is_in_word(text[end])) end++;
    return (Word){.start = start, .length = end - start};
}

static const char *random_operator(Random *random) {
    static Context *ctx; // It lasts as long as the fuzzer.
    if (!ctx) backends_add_vocabulary(ctx = context_create());
    const Ops *ops = op_all(ctx);
    return ops->items[random_int(random, 0, ops->count - 1)]->name;
}

// Writes something that may stand where the word does.
static void draw_replacement(const uint8_t *text, size_t size, Word word, Random *random, char *out, size_t room) {
    static const char *const VALUES[] = {"0",
                                         "1",
                                         "-1",
                                         "2",
                                         "17",
                                         "65536",
                                         "2147483648",
                                         "9223372036854775807",
                                         "0.5",
                                         "1e39",
                                         "None",
                                         "True",
                                         "...",
                                         "()",
                                         "(1, 2)",
                                         "[0]",
                                         "\"n\"",
                                         "\"int8\"",
                                         "\"bool\"",
                                         "R.const(1)",
                                         "R.Quant(\"int8\", 0.5, 3)"};
    static const char *const SUFFIXES[] = {"[0]",    "[::-1]", "[..., None]", ".T",    ".mT",
                                           ".shape", ".dtype", ".flatten(1)", " or x", "[x]"};
    const char *own = (const char *)text + word.start;
    Word other = random_word(text, size, random);
    int64_t kind = random_int(random, 0, 5);
    if (kind < 3 && word.length > 2 && own[0] == 'R' && own[1] == '.')
        snprintf(out, room, "R.%s", random_operator(random));
    else if (kind < 3) snprintf(out, room, "%s", VALUES[random_int(random, 0, COUNT_OF(VALUES) - 1)]);
    else if (kind == 3)
        snprintf(out, room, "%.*s%s", (int)word.length, own, SUFFIXES[random_int(random, 0, COUNT_OF(SUFFIXES) - 1)]);
    else snprintf(out, room, "%.*s", (int)other.length, (const char *)text + other.start);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    const char *reader = getenv("NPUS_READER");
    bool is_text = reader && (str_equal(reader, "source") || str_equal(reader, "rules") || str_equal(reader, "server"));
    Random random = {.state = seed};
    if (!is_text || size == 0 || random_int(&random, 0, 3) == 0) return LLVMFuzzerMutate(data, size, most);

    Word word = random_word(data, size, &random);
    char replacement[128];
    draw_replacement(data, size, word, &random, replacement, sizeof replacement);
    size_t length = strlen(replacement), end = word.start + word.length;
    if (word.length == 0 || size - word.length + length > most) return LLVMFuzzerMutate(data, size, most);
    memmove(data + word.start + length, data + end, size - end);
    // NOLINTNEXTLINE(bugprone-not-null-terminated-result): the data is no string
    memcpy(data + word.start, replacement, length);
    return size - word.length + length;
}
