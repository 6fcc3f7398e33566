// What each command does.
#include <inttypes.h>
#include <unistd.h>

#include "driver/cli/command.h"
#include "driver/dot.h"
#include "driver/lsp/lsp.h"
#include "driver/reference.h"
#include "driver/report/report.h"
#include "parser/format.h"
#include "sema/ir/diff.h"
#include "sema/ir/print/print.h"
#include "sema/rewrite/check.h"
#include "sema/rewrite/target.h"
#include "sema/rewrite/verify/verify.h"
#include "support/tensor/npy.h"

static NpusModel *load_operand(const Invocation *call, int index) {
    return npus_load(call->npus, call->operands.items[index]);
}

static Module *load_module(const Invocation *call, int index) {
    NpusModel *model = load_operand(call, index);
    return model ? model_module(model) : NULL;
}

static bool format_is(const Invocation *call, const char *name) {
    return call->options->format && str_equal(call->options->format, name);
}

// Sets `path` to that of `-o`, or to NULL.
static bool one_output(Invocation *call, bool is_needed, const char **path) {
    const Strings *outputs = &call->options->outputs;
    *path = outputs->count ? outputs->items[0] : NULL;
    if (outputs->count > 1) return misuse(call, "`-o` is given %d times, and there is one output", outputs->count);
    return *path || !is_needed || misuse(call, "`-o` must say where the result goes");
}

static void add_file(Invocation *call, const char *path, const char *text) {
    vec_push(call->ctx->arena, &call->files, (OutputFile){path, {(const uint8_t *)text, strlen(text)}});
}

static bool check(Invocation *call) {
    if (format_is(call, "dot")) return misuse(call, "`--format dot` is for `npus print`");
    bool succeeded = true;
    for (int i = 0; i < call->operands.count; i++) {
        const NpusModel *model = load_operand(call, i);
        succeeded &= model && (!model->unit || rules_check(&call->npus->loader, model->unit));
    }
    return succeeded;
}

// Only what goes to a file or a pipe must parse back.
static void show_graph(Invocation *call, const Module *module) {
    module_print(call->ctx, module, &(PrintOptions){.abridged = isatty(STDOUT_FILENO)}, &call->out);
}

static bool print(Invocation *call) {
    if (format_is(call, "json")) return misuse(call, "`--format json` is for `npus check`");
    const Module *module = load_module(call, 0);
    if (module && format_is(call, "dot")) module_print_dot(call->ctx, module, &call->out);
    else if (module) show_graph(call, module);
    return module;
}

static bool format_file(Invocation *call, const char *path) {
    Context *ctx = call->ctx;
    Bytes before;
    Text text = {.arena = ctx->arena};
    Source *source = file_read(ctx, ctx->arena, path, NO_SPAN, &before) ? source_add(ctx, path, before) : NULL;
    if (!source || !format_source(ctx, source, &text)) return false;
    if (text.length == before.size && memcmp(text_string(&text), before.data, before.size) == 0) return true;
    if (call->options->check) error_in(ctx, path, "this file is not formatted");
    return !call->options->check && file_replace(ctx, path, text_bytes(&text));
}

static bool format_files(Invocation *call) {
    bool succeeded = true;
    vec_each(path, &call->operands) succeeded &= format_file(call, *path);
    return succeeded;
}

static bool diff(Invocation *call) {
    const Module *a = load_module(call, 0), *b = load_module(call, 1);
    return a && b && modules_equal(call->ctx, a, b);
}

static bool import(Invocation *call) {
    const char *path;
    return one_output(call, true, &path) && import_files(call->ctx, call->operands.items[0], path, &call->files);
}

static bool export(Invocation *call) {
    const char *path;
    NpusModel *model = one_output(call, true, &path) ? load_operand(call, 0) : NULL;
    return model && model_export(model, path, &call->files);
}

static bool quantize(Invocation *call) {
    const char *path;
    if (call->options->inputs.count == 0) return misuse(call, "`-i` must give samples of each input");
    NpusModel *model = one_output(call, true, &path) ? load_operand(call, 0) : NULL;
    return model && model_quantise(model, path, &call->files, &call->out);
}

static bool rewrite(Invocation *call) {
    const char *path;
    NpusModel *model = one_output(call, false, &path) ? load_operand(call, 0) : NULL;
    return npus_rewrite(model) && (path ? model_files(model, path, &call->files) : model_text(model, &call->out));
}

static bool verify(Invocation *call) {
    RuleSet rules = {&call->npus->loader};
    vec_each(path, &call->operands) {
        const Unit *unit = unit_load_checked(call->npus, *path);
        if (!unit || !rules_add(&rules, unit)) return false;
        if (unit->targets.count) rules.target = target_of(rules.loader, unit);
    }
    if (rules.rules.count == 0) {
        error_in(call->ctx, call->operands.items[0], "there is no `@R.rewriter` to verify");
        return false;
    }
    vec_each(name, &call->options->disabled_rules)
        if (!rules_disable(&rules, *name)) return false;
    int cases = call->options->cases ? (int)MIN(call->options->cases, INT32_MAX) : DEFAULT_VERIFY_CASES;
    return rules_check_before_running(&rules) &&
           rules_verify(&rules, &(VerifyOptions){(uint64_t)call->options->seed, cases}, &call->out);
}

static bool dump_graph(Invocation *call, const Module *module, const char *path) {
    if (path) return module_files(call->ctx, module, path, &call->files);
    show_graph(call, module);
    return true;
}

static bool describe_compiled(Invocation *call, NpusModel *compiled) {
    const Options *options = call->options;
    const Compilation *compilation = compiled->compilation;
    // Standard output holds a dumped graph alone, so that it can be read back.
    Text *summary = options->dump_after ? &(Text){.arena = call->ctx->arena} : &call->out;
    statistics_summary(compiled, &compilation->compiled.statistics, summary);
    if (options->verify && !model_verify(compiled, summary)) return false;
    if (options->stats) add_file(call, options->stats, npus_statistics(compiled));
    if (!options->report) return true;
    Text page = {.arena = call->ctx->arena};
    report_html(
        call->ctx,
        &(Report){path_basename(compiled->path), compilation->lowered, &compilation->compiled, &compilation->log},
        &page);
    add_file(call, options->report, text_string(&page));
    return true;
}

static bool compile(Invocation *call) {
    const Options *options = call->options;
    const char *path;
    if (!options->target) return misuse(call, "`--target` must say what to compile for");
    if (options->inputs.count && !options->verify && !options->self_test)
        return misuse(call, "`-i` is for `--verify` and `--self-test`");
    NpusModel *model = one_output(call, false, &path) ? load_operand(call, 0) : NULL;
    if (!model || (options->sweep && !model_sweep(model, &call->out))) return false;
    bool needs_stream = options->verify || options->stats || options->report;
    if (options->sweep && !path && !needs_stream) return true;

    Module *dump = NULL;
    if (options->dump_after && (path ? str_ends_with(path, ".npus") : !needs_stream)) {
        dump = model_lower(model);
        return dump && dump_graph(call, dump, path);
    }
    NpusModel *compiled = model_compile(model, &dump);
    if (dump) dump_graph(call, dump, NULL);
    return compiled && (!path || model_files(compiled, path, &call->files)) && describe_compiled(call, compiled);
}

static void print_tensor(Text *out, const Tensor *tensor) {
    enum { MOST_SHOWN = 64 };
    int64_t count = tensor_count(tensor);
    text_printf(out, "%s %s [", dtype_text(out->arena, tensor->dtype), shape_text(out->arena, &tensor->shape));
    for (int64_t i = 0; i < MIN(count, MOST_SHOWN); i++) {
        if (i > 0) text_append(out, ", ");
        if (scalar_is_float(tensor->dtype.storage)) float_print(out, tensor_get(tensor, i), tensor->dtype.storage);
        else text_printf(out, "%" PRId64, tensor_get_int(tensor, i));
    }
    text_append(out, count > MOST_SHOWN ? ", ...]\n" : "]\n");
}

static bool run(Invocation *call) {
    const Options *options = call->options;
    Tensors inputs = {0}, outputs = {0};
    NpusModel *model = load_operand(call, 0);
    const char *statistics = options->stats ? npus_statistics(model) : "";
    if (!model || !statistics || !read_inputs(call->npus, &inputs)) return false;
    if (options->stats) add_file(call, options->stats, statistics);
    // The figures need no inference.
    if (options->stats && inputs.count == 0 && options->outputs.count == 0) return true;
    if (!model_run(model, &inputs, &options->inputs, &outputs)) return false;
    if (options->outputs.count && options->outputs.count != outputs.count) {
        error_in(call->ctx, model->path, "the model has %d output%s, and `-o` is given %d time%s", outputs.count,
                 plural(outputs.count), options->outputs.count, plural(options->outputs.count));
        return false;
    }
    for (int i = 0; i < outputs.count; i++) {
        if (options->outputs.count == 0) print_tensor(&call->out, outputs.items[i]);
        else
            vec_push(call->ctx->arena, &call->files,
                     (OutputFile){options->outputs.items[i], npy_write(call->ctx->arena, outputs.items[i])});
    }
    return true;
}

static bool disassemble(Invocation *call) {
    NpusModel *model = load_operand(call, 0);
    if (model && model->unit && model->tflite)
        model = model_from_compiled(call->npus, model->path, model->file, &(EthosuSystem){0});
    if (model && model->unit)
        error_in(call->ctx, model->path, "this is a graph, with no commands to list: compile it first");
    return model && !model->unit && model_text(model, &call->out);
}

static bool serve_editor(Invocation *call) {
    (void)call;
    return lsp_serve(stdin, stdout);
}

static bool list_operators(Invocation *call) {
    reference_print(call->ctx, &call->out);
    return true;
}

#define MODEL_OPTIONS "entry outputs dim io random-weights"
#define BOARD_OPTIONS "config system-config memory-mode power"

const Subcommand all_commands[] = {
    {"check", "FILE...", "format", "parses and checks models, rules and targets", "npus check net.npus rules.npus",
     check},
    {"print", "MODEL", "format", "prints the graph with every inferred type", "npus print net.npus", print},
    {"fmt", "FILE...", "check", "formats files in place, keeping their comments", "npus fmt net.npus", format_files},
    {"diff", "A B", "", "compares two graphs, up to their names", "npus diff before.npus after.npus", diff},
    {"import", "MODEL.tflite", "output depfile", "writes a .tflite as .npus and .safetensors",
     "npus import net.tflite -o net.npus", import},
    {"export", "MODEL", "output " MODEL_OPTIONS " depfile", "writes a model as a .tflite for the CPU alone",
     "npus export net.npus -o net.tflite", export},
    {"quantize", "MODEL", "input output entry dim io activations percentile rules disable-rule depfile",
     "calibrates a float model on samples, and writes it quantised", "npus quantize net.npus -i samples.npy -o q.npus",
     quantize},
    {"rewrite", "MODEL", "output rules disable-rule explain depfile", "applies rules until none matches",
     "npus rewrite net.npus --rules rules.npus --explain", rewrite},
    {"verify", "RULES...", "disable-rule seed cases", "runs both sides of each rule on drawn cases",
     "npus verify rules.npus", verify},
    {"compile", "MODEL",
     "input output " MODEL_OPTIONS " activations rules disable-rule explain target optimise sram sweep " BOARD_OPTIONS
     " verify seed emit self-test dump-after stats report depfile",
     "makes a command stream for an NPU", "npus compile net.tflite --target ethos-u55-128 --verify -o out.tflite",
     compile},
    {"run", "FILE", "input output " MODEL_OPTIONS " " BOARD_OPTIONS " stats",
     "runs a model in the interpreter, or a compiled file in the simulator", "npus run out.tflite -i x.npy -o y.npy",
     run},
    {"dis", "FILE", "", "lists the commands of a compiled file", "npus dis out.tflite", disassemble},
    {"lsp", "", "", "runs the language server on standard input and output", "npus lsp", serve_editor},
    {"operators", "", "", "prints the reference of operators and built-in functions", "npus operators", list_operators},
    {0},
};
