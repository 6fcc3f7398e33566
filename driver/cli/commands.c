// What each command does.
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver/cli/command.h"

static NpusModel *load_operand(const Invocation *call) {
    return npus_load(call->npus, call->operands[0]);
}

// Returns false for NULL, which is how the API gives a failure.
static bool show(Invocation *call, const char *text) {
    if (text) fputs(text, call->results);
    return text;
}

// Only what goes to a file or a pipe must parse back.
static bool show_graph(Invocation *call, NpusModel *model) {
    return show(call, npus_text_as(model, isatty(STDOUT_FILENO) ? NPUS_TEXT_ABRIDGED : NPUS_TEXT_SOURCE));
}

// Checks that `-o` is given at most once, and at least once if `is_needed`.
static bool has_one_output(Invocation *call, bool is_needed) {
    int times = times_given(call, "output");
    if (times > 1) return misuse(call, NULL, "`-o` is given %d times, and there is one output", times);
    return times == 1 || !is_needed || misuse(call, NULL, "`-o` must say where the result goes");
}

// Adds the files of `--stats`, `--trace` and `--report`.
static bool save_figures(Invocation *call, NpusModel *model) {
    const char *statistics = given(call, "stats"), *trace = given(call, "trace"), *report = given(call, "report");
    return (!statistics || npus_save_text(call->npus, statistics, npus_statistics(model))) &&
           (!trace || npus_save_text(call->npus, trace, npus_trace(model))) &&
           (!report || npus_save_text(call->npus, report, npus_report(model)));
}

static bool check(Invocation *call) {
    if (is_word(given(call, "format"), "dot")) return misuse(call, NULL, "`--format dot` is for `npus print`");
    return npus_check(call->npus, call->operands, call->operand_count);
}

static bool print(Invocation *call) {
    const char *format = given(call, "format");
    if (is_word(format, "json")) return misuse(call, NULL, "`--format json` is for `npus check` and `npus dis`");
    NpusModel *model = load_operand(call);
    return is_word(format, "dot") ? show(call, npus_text_as(model, NPUS_TEXT_DOT)) : show_graph(call, model);
}

static bool format_files(Invocation *call) {
    bool succeeded = true;
    for (int i = 0; i < call->operand_count; i++) succeeded &= npus_format_file(call->npus, call->operands[i]);
    return succeeded;
}

static bool diff(Invocation *call) {
    return npus_diff(call->npus, call->operands[0], call->operands[1]);
}

static bool import(Invocation *call) {
    return has_one_output(call, true) && npus_save(npus_import(call->npus, call->operands[0]), given(call, "output"));
}

static bool export(Invocation *call) {
    return has_one_output(call, true) && npus_export(load_operand(call), given(call, "output"));
}

static bool quantize(Invocation *call) {
    if (!given(call, "input") && !given(call, "random-weights"))
        return misuse(call, NULL, "`-i` must give samples of each input");
    if (!has_one_output(call, true)) return false;
    NpusModel *quantised = npus_quantize(load_operand(call));
    call->summary = npus_summary(quantised);
    return npus_save(quantised, given(call, "output")) && save_figures(call, quantised);
}

static bool rewrite(Invocation *call) {
    if (!has_one_output(call, false)) return false;
    const char *path = given(call, "output");
    NpusModel *model = load_operand(call);
    return npus_rewrite(model) && (path ? npus_save(model, path) : show(call, npus_text(model)));
}

static bool verify(Invocation *call) {
    const char *verdicts;
    bool succeeded = npus_verify_rules(call->npus, call->operands, call->operand_count, &verdicts);
    return show(call, verdicts) && succeeded;
}

static bool show_sweep(Invocation *call, NpusModel *model) {
    int count;
    const NpusTrade *trades = npus_sweep(model, &count);
    if (trades) fprintf(call->results, "%12s %16s\n", "SRAM bytes", "modelled cycles");
    for (int i = 0; trades && i < count; i++)
        fprintf(call->results, "%12" PRId64 " %16" PRId64 "\n", trades[i].sram_bytes, trades[i].cycles);
    return trades;
}

// Saves under the name that Vela gives its result. A folder that cannot be made is reported when the file is written.
static bool save_in_folder(Invocation *call, NpusModel *compiled, const char *folder) {
    const char *name = basename(call->operands[0]), *dot = strrchr(name, '.');
    const char *extension = is_word(given(call, "output-format"), "raw") ? "npz" : "tflite";
    char path[PATH_MAX];
    int stem = (int)(dot ? (size_t)(dot - name) : strlen(name));
    if (!*folder || snprintf(path, sizeof path, "%s/%.*s_vela.%s", folder, stem, name, extension) >= (int)sizeof path)
        return misuse(call, NULL, "`--output-dir` must name a folder");
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, ACCESSPERMS);
        *slash = '/';
    }
    return npus_save(compiled, path);
}

static bool compile(Invocation *call) {
    if (!given(call, "target") && !given(call, "accelerator-config"))
        return misuse(call, NULL, "`--target` must say what to compile for");
    if (given(call, "verify") && given(call, "no-verify"))
        return misuse(call, NULL, "`--verify` and `--no-verify` contradict each other");
    if (given(call, "input") && given(call, "no-verify") && !given(call, "self-test"))
        return misuse(call, NULL, "`-i` is for the check and for `--self-test`, and there is neither");
    if (!has_one_output(call, false)) return false;
    const char *path = given(call, "output"), *folder = given(call, "output-dir");
    if (path && folder) return misuse(call, NULL, "`-o` and `--output-dir` contradict each other");
    // What is compiled for that format differs a little, so the name must decide it beforehand.
    bool is_raw = path && is_word(strrchr(path, '.'), ".npz");
    if (is_raw && !given(call, "output-format") && !npus_set(call->npus, "output-format", "raw")) return false;
    bool needs_stream = path || folder || given(call, "verify") || given(call, "stats") || given(call, "trace") ||
                        given(call, "report");
    NpusModel *model = load_operand(call);

    if (given(call, "sweep") && !show_sweep(call, model)) return false;
    if (given(call, "dump-after")) {
        NpusModel *graph = npus_lower(model);
        if (path && is_word(strrchr(path, '.'), ".npus")) return npus_save(graph, path);
        if (!show_graph(call, graph)) return false;
    }
    if (!needs_stream && (given(call, "sweep") || given(call, "dump-after"))) return true;

    NpusModel *compiled = npus_compile(model);
    // Standard output holds a dumped graph alone, so that it can be read back.
    if (!given(call, "dump-after")) call->summary = npus_summary(compiled);
    return compiled && (!path || npus_save(compiled, path)) && (!folder || save_in_folder(call, compiled, folder)) &&
           save_figures(call, compiled);
}

static bool run(Invocation *call) {
    NpusModel *model = load_operand(call);
    if (!model || !save_figures(call, model)) return false;
    // The figures need no inference.
    if ((given(call, "stats") || given(call, "trace")) && !given(call, "input") && !given(call, "output")) return true;
    return show(call, npus_run_files(model));
}

static bool disassemble(Invocation *call) {
    const char *format = given(call, "format");
    if (is_word(format, "dot")) return misuse(call, NULL, "`--format dot` is for `npus print`");
    NpusTextStyle style = is_word(format, "json") ? NPUS_TEXT_COMMANDS_JSON : NPUS_TEXT_COMMANDS;
    return show(call, npus_text_as(load_operand(call), style));
}

static bool serve_editor(Invocation *call) {
    (void)call;
#ifdef M_TRIM_THRESHOLD
    // Each edit frees one analysis and makes another like it. Keeping that memory saves the kernel's clearing it anew.
    enum { KEPT_BYTES = 64 << 20, LARGEST_KEPT_BLOCK = 32 << 20 };
    mallopt(M_TRIM_THRESHOLD, KEPT_BYTES);
    mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK);
#endif
    return npus_serve_editor(stdin, stdout);
}

static bool list_operators(Invocation *call) {
    return show(call, npus_reference(call->npus));
}

const Subcommand all_commands[] = {
    {.name = "check",
     .operands = "FILE...",
     .summary = "parses and checks models, rules and targets",
     .example = "npus check net.npus rules.npus",
     .run = check},
    {.name = "print",
     .operands = "MODEL",
     .summary = "prints the graph with every inferred type",
     .example = "npus print net.npus",
     .run = print},
    {.name = "fmt",
     .operands = "FILE...",
     .summary = "formats files in place, keeping their comments",
     .example = "npus fmt net.npus",
     .run = format_files},
    {.name = "diff",
     .operands = "A B",
     .summary = "compares two graphs, up to their names",
     .example = "npus diff before.npus after.npus",
     .run = diff},
    {.name = "import",
     .operands = "MODEL",
     .summary = "writes another tool's model as .npus and .safetensors",
     .example = "npus import net.tflite -o net.npus",
     .run = import},
    {.name = "export",
     .operands = "MODEL",
     .summary = "writes a model as a .tflite for the CPU alone",
     .example = "npus export net.npus -o net.tflite",
     .run = export},
    {.name = "quantize",
     .operands = "MODEL",
     .summary = "calibrates a float model on samples, and writes it quantised",
     .example = "npus quantize net.npus -i samples.npy -o q.npus",
     .run = quantize},
    {.name = "rewrite",
     .operands = "MODEL",
     .summary = "applies rules until none matches",
     .example = "npus rewrite net.npus --rules rules.npus --explain",
     .run = rewrite},
    {.name = "verify",
     .operands = "RULES...",
     .summary = "runs both sides of each rule on drawn cases",
     .example = "npus verify rules.npus",
     .run = verify},
    {.name = "compile",
     .operands = "MODEL",
     .summary = "makes a command stream for an NPU",
     .example = "npus compile net.tflite --target ethos-u55-128 -o out.tflite",
     .run = compile},
    {.name = "run",
     .operands = "FILE",
     .summary = "runs a model in the interpreter, or a compiled file in the simulator",
     .example = "npus run out.tflite -i x.npy -o y.npy",
     .run = run},
    {.name = "dis",
     .operands = "FILE",
     .summary = "lists the commands of a compiled file",
     .example = "npus dis out.tflite",
     .run = disassemble},
    {.name = "lsp",
     .operands = "",
     .summary = "runs the language server on standard input and output",
     .example = "npus lsp",
     .run = serve_editor},
    {.name = "operators",
     .operands = "",
     .summary = "prints the reference of operators and built-in functions",
     .example = "npus operators",
     .run = list_operators},
    {0},
};
