// The options that belong to no back end, and the search through everyone's.
#include "driver/options.h"

static const Option COMMON_OPTIONS[] = {
    {.name = "input",
     .letter = 'i',
     .kind = OPTION_STRINGS,
     .offset = offsetof(Options, inputs),
     .value = "IN.npy",
     .commands = "quantize compile run",
     .help = "an input; one for each, in order"},
    {.name = "output",
     .letter = 'o',
     .kind = OPTION_STRINGS,
     .offset = offsetof(Options, outputs),
     .value = "FILE",
     .commands = "import export quantize rewrite compile run",
     .help = "where a result goes"},
    {.name = "entry",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, entry),
     .value = "NAME",
     .commands = "export quantize compile run",
     .help = "the function to use, if not `main` or the only public one"},
    {.name = "outputs",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, results),
     .value = "NAME,...",
     .commands = "export compile run",
     .help = "makes these inner values the results"},
    {.name = "dim",
     .kind = OPTION_STRINGS,
     .offset = offsetof(Options, dims),
     .value = "NAME=LENGTH",
     .commands = "export quantize compile run",
     .help = "fixes a symbolic dimension"},
    {.name = "io",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, io),
     .value = "int8|float",
     .commands = "export quantize compile run",
     .help = "`int8` drops the float conversions at the edges"},
    {.name = "random-weights",
     .kind = OPTION_FLAG,
     .offset = offsetof(Options, random_weights),
     .commands = "export compile run",
     .help = "stands in for weights that do not exist yet"},
    {.name = "activations",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, activations),
     .value = "int8|int16",
     .commands = "quantize compile",
     .help = "one width for all activations, in place of int16 only where it is needed"},
    {.name = "quality",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, quality),
     .value = "DB",
     .commands = "quantize",
     .help = "the signal to noise that each output must keep; 18 by default"},
    {.name = "pin",
     .kind = OPTION_STRINGS,
     .offset = offsetof(Options, pins),
     .value = "NAME=WIDTH",
     .commands = "quantize",
     .help = "makes a value int8 or int16"},
    {.name = "compress",
     .kind = OPTION_FLAG,
     .offset = offsetof(Options, compress),
     .commands = "quantize",
     .help = "coarsens the weights, to save flash, as far as the quality allows"},
    {.name = "labels",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, labels),
     .value = "L.npy",
     .commands = "quantize",
     .help = "the right class of each sample, for the accuracy in the summary"},
    {.name = "percentile",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, percentile),
     .value = "P",
     .commands = "quantize",
     .help = "ranges reach this percentile, such as 99.99, in place of those of least error"},
    {.name = "format",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, format),
     .value = "text|json|dot",
     .commands = "check print",
     .help = "`json` for diagnostics, or `dot` for a graph"},
    {.name = "rules",
     .kind = OPTION_STRINGS,
     .offset = offsetof(Options, rules),
     .value = "R.npus",
     .commands = "quantize rewrite compile",
     .help = "applies the rules of this file too"},
    {.name = "disable-rule",
     .kind = OPTION_STRINGS,
     .offset = offsetof(Options, disabled_rules),
     .value = "NAME",
     .commands = "quantize rewrite verify compile",
     .help = "turns a rule off"},
    {.name = "explain",
     .kind = OPTION_FLAG,
     .offset = offsetof(Options, explain),
     .commands = "rewrite compile",
     .help = "lists where your rules fired, and why they did not elsewhere"},
    {.name = "explain-all",
     .kind = OPTION_FLAG,
     .offset = offsetof(Options, explain_all),
     .commands = "rewrite compile",
     .help = "explains the standard rules too"},
    {.name = "target",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, target),
     .value = "T",
     .commands = "quantize compile",
     .help = "a built-in name, such as ethos-u55-128, or a .npus file"},
    {.name = "optimise",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, optimise),
     .value = "speed|size",
     .commands = "compile",
     .help = "fewest cycles (the default) or least SRAM"},
    {.name = "sram",
     .kind = OPTION_COUNT,
     .offset = offsetof(Options, sram),
     .value = "BYTES",
     .commands = "quantize compile",
     .help = "the most SRAM to use; K and M are 1024 and 1024 * 1024"},
    {.name = "sweep",
     .kind = OPTION_FLAG,
     .offset = offsetof(Options, sweep),
     .commands = "compile",
     .help = "prints the trade between SRAM and cycles"},
    {.name = "verify",
     .kind = OPTION_FLAG,
     .offset = offsetof(Options, verify),
     .commands = "compile",
     .help = "compares the stream with the source on five inputs, not one"},
    {.name = "no-verify",
     .kind = OPTION_FLAG,
     .offset = offsetof(Options, no_verify),
     .commands = "quantize rewrite compile",
     .help = "skips the checks of your rules and of the result"},
    {.name = "dump-after",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, dump_after),
     .value = "model|quantise|simplify|lower|fuse|offload",
     .commands = "compile",
     .help = "prints the graph after a step"},
    {.name = "stats",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, stats),
     .value = "S.json",
     .commands = "compile run",
     .help = "writes cycles, memory and what stays on the CPU"},
    {.name = "report",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, report),
     .value = "R.html",
     .commands = "quantize compile",
     .help = "writes a page that shows where cycles and bytes go, or where precision is lost"},
    {.name = "depfile",
     .kind = OPTION_STRING,
     .offset = offsetof(Options, depfile),
     .value = "FILE.d",
     .commands = "import export quantize rewrite compile",
     .help = "writes the files that were read, for make or ninja"},
    {.name = "check",
     .kind = OPTION_FLAG,
     .offset = offsetof(Options, check),
     .commands = "fmt",
     .help = "changes nothing, and fails if a file is not formatted"},
    {.name = "seed",
     .kind = OPTION_COUNT,
     .offset = offsetof(Options, seed),
     .value = "N",
     .commands = "verify compile",
     .help = "for the values that are drawn"},
    {.name = "cases",
     .kind = OPTION_COUNT,
     .offset = offsetof(Options, cases),
     .value = "N",
     .commands = "verify",
     .help = "how many cases to draw for each pattern"},
    {0},
};

void options_init(Arena *arena, Options *options) {
    *options = (Options){0};
    for (int i = 0; i < BACKEND_COUNT; i++) options->of_backend[i] = arena_alloc(arena, 1, backends[i]->options_bytes);
}

OptionSlot options_slot(Options *options, int index) {
    for (const Option *option = COMMON_OPTIONS; option->name; option++)
        if (index-- == 0) return (OptionSlot){.option = option, .values = options};
    for (int i = 0; i < BACKEND_COUNT; i++)
        for (const Option *option = backends[i]->options; option->name; option++)
            if (index-- == 0) return (OptionSlot){.option = option, .values = options->of_backend[i]};
    return (OptionSlot){0};
}

bool options_set(Context *ctx, Options *options, const char *name, const char *value) {
    NearName near = {.word = name};
    OptionSlot slot;
    for (int index = 0; (slot = options_slot(options, index)).option; index++) {
        if (str_equal(slot.option->name, name)) return option_set(ctx, slot.values, slot.option, value);
        near_name_consider(&near, slot.option->name);
    }
    error_in(ctx, NULL, "there is no option `%s`", name);
    if (near.best) add_help(ctx, "did you mean `%s`?", near.best);
    return false;
}

const void *options_of_backend(const Options *options, const Backend *backend) {
    for (int i = 0; i < BACKEND_COUNT; i++)
        if (backends[i] == backend) return options->of_backend[i];
    return NULL;
}

bool options_suit_backend(Context *ctx, const Options *options, const Backend *backend) {
    for (int i = 0; i < BACKEND_COUNT; i++) {
        for (const Option *option = backends[i]->options; backends[i] != backend && option->name; option++) {
            if (!option_is_set(options->of_backend[i], option)) continue;
            error_in(ctx, NULL, "`--%s` is only for %s", option->name, backends[i]->hardware);
            return false;
        }
    }
    return true;
}
