#include "driver/options.h"

#include <errno.h>
#include <stdlib.h>

#define AT(field) offsetof(Options, field)

const Option all_options[] = {
    {"input", OPTION_STRINGS, AT(inputs), "IN.npy", "an input; one for each, in order", 'i'},
    {"output", OPTION_STRINGS, AT(outputs), "FILE", "where a result goes", 'o'},
    {"entry", OPTION_STRING, AT(entry), "NAME", "the function to use, if not `main` or the only public one"},
    {"outputs", OPTION_STRING, AT(results), "NAME,...", "makes these inner values the results"},
    {"dim", OPTION_STRINGS, AT(dims), "NAME=LENGTH", "fixes a symbolic dimension"},
    {"io", OPTION_STRING, AT(io), "int8|float", "`int8` drops the float conversions at the edges"},
    {"random-weights", OPTION_FLAG, AT(random_weights), NULL, "stands in for weights that do not exist yet"},
    {"activations", OPTION_STRING, AT(activations), "int8|int16", "what to quantise activations to; int8 by default"},
    {"percentile", OPTION_STRING, AT(percentile), "P", "ranges reach this percentile, such as 99.99, not the extremes"},
    {"format", OPTION_STRING, AT(format), "text|json|dot", "`json` for diagnostics, or `dot` for a graph"},
    {"rules", OPTION_STRINGS, AT(rules), "R.npus", "applies the rules of this file too"},
    {"disable-rule", OPTION_STRINGS, AT(disabled_rules), "NAME", "turns a rule off"},
    {"explain", OPTION_FLAG, AT(explain), NULL, "lists what fired where, and why a rule did not"},
    {"target", OPTION_STRING, AT(target), "T", "a built-in name, such as ethos-u55-128, or a .npus file"},
    {"optimise", OPTION_STRING, AT(optimise), "speed|size", "fewest cycles (the default) or least SRAM"},
    {"sram", OPTION_COUNT, AT(sram), "BYTES", "the most SRAM to use; K and M are 1024 and 1024 * 1024"},
    {"sweep", OPTION_FLAG, AT(sweep), NULL, "prints the trade between SRAM and cycles"},
    {"power", OPTION_STRING, AT(power), "MODE", "a tile target's power mode"},
    {"config", OPTION_STRINGS, AT(configs), "vela.ini", "a file of boards, as Vela reads them"},
    {"system-config", OPTION_STRING, AT(system_config), "NAME", "the board's clocks and ports"},
    {"memory-mode", OPTION_STRING, AT(memory_mode), "NAME", "which memory holds what"},
    {"verify", OPTION_FLAG, AT(verify), NULL, "simulates the result and compares it with the source"},
    {"emit", OPTION_STRING, AT(emit), "driver|tflite-array", "what a .c output is for: Arm's driver or TFLite Micro"},
    {"self-test", OPTION_FLAG, AT(self_test), NULL, "adds to a .c output a test to run on the board"},
    {"dump-after", OPTION_STRING, AT(dump_after), "model|quantise|simplify|lower|fuse|offload",
     "prints the graph after a step"},
    {"stats", OPTION_STRING, AT(stats), "S.json", "writes cycles, memory and what stays on the CPU"},
    {"report", OPTION_STRING, AT(report), "R.html", "writes a page that shows where cycles and bytes go"},
    {"depfile", OPTION_STRING, AT(depfile), "FILE.d", "writes the files that were read, for make or ninja"},
    {"check", OPTION_FLAG, AT(check), NULL, "changes nothing, and fails if a file is not formatted"},
    {"seed", OPTION_COUNT, AT(seed), "N", "for the values that are drawn"},
    {"cases", OPTION_COUNT, AT(cases), "N", "how many cases to draw for each pattern"},
    {0},
};

const Option *option_find(const char *name) {
    for (const Option *option = all_options; option->name; option++)
        if (str_equal(option->name, name)) return option;
    return NULL;
}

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

bool option_set(Context *ctx, Options *options, const Option *option, const char *value) {
    void *field = (char *)options + option->offset;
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
