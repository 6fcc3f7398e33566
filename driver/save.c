// Models as text and as files.
#include "driver/dot.h"
#include "driver/model.h"
#include "driver/run/run.h"
#include "driver/weights_file.h"
#include "formats/kit/source.h"
#include "formats/tflite/export/export.h"
#include "formats/tflite/export/legalise.h"
#include "sema/ir/print/print.h"
#include "sema/ir/transform.h"

// A file that was compiled and left every operator to the CPU loads as a graph, but it can be listed too.
static bool list_commands(NpusModel *model, bool as_json, Text *out) {
    Context *ctx = model->session->ctx;
    const Backend *backend =
        model->backend || !model->file.bytes.data ? NULL : backend_of_file(&model->file, FILE_CPU_ONLY);
    if (backend && !(model = model_of_file(model->session, backend, &model->file, NULL))) return false;
    if (!model->backend) {
        error_in(ctx, model->path, "this is a graph, with no commands to list: compile it first");
        return false;
    }
    (as_json ? model->backend->list_json : model->backend->list)(ctx, model->program, out);
    return true;
}

bool model_text(NpusModel *model, NpusTextStyle style, Text *out) {
    Context *ctx = model->session->ctx;
    if (style == NPUS_TEXT_COMMANDS || style == NPUS_TEXT_COMMANDS_JSON)
        return list_commands(model, style == NPUS_TEXT_COMMANDS_JSON, out);
    const Module *module = model_module(model);
    if (!module) return false;
    if (style == NPUS_TEXT_DOT) module_print_dot(ctx, module, out);
    else module_print(ctx, module, &(PrintOptions){.abridged = style == NPUS_TEXT_ABRIDGED}, out);
    return true;
}

bool model_export(NpusModel *model, const char *path, OutputFiles *files) {
    Context *ctx = model->session->ctx;
    if (path_misleads(path, ".tflite")) {
        error_in(ctx, path, "an exported model is written as .tflite");
        return false;
    }
    Function *function = model_flat_entry(model, false);
    OutputFile file = {.path = path};
    if (!function || !check_static(ctx, function) || !function_fold_constants(ctx, function) ||
        !legalise_for_tflite(&model->session->loader, function) ||
        !export_function(ctx, function, model->file.tflite, &file.content))
        return false;
    vec_push(ctx->arena, files, file);
    return true;
}

// Adds the text, and its weights beside it if it has any. In a pipe the text must stand alone.
static bool graph_files(NpusModel *model, const char *path, OutputFiles *files) {
    Context *ctx = model->session->ctx;
    if (path_has_extension(path, ".tflite")) return model_export(model, path, files);
    if (path_misleads(path, ".npus .py")) {
        error_in(ctx, path, "a graph is written as .npus or .tflite");
        return false;
    }
    const char *weights_path = path_with_extension(ctx->arena, path, ".safetensors");
    Text text = {.arena = ctx->arena};
    Weights weights = {0};
    if (output_is_stream(ctx, path)) {
        module_print(ctx, model->module, &(PrintOptions){0}, &text);
    } else if (model->comment) {
        ModelSource source = model_source(ctx, model->module, model->comment, path_basename(weights_path));
        text_append(&text, source.text);
        weights = source.weights;
    } else {
        PrintOptions beside = {.weights = &weights, .weights_path = path_basename(weights_path)};
        module_print(ctx, model->module, &beside, &text);
    }
    vec_push(ctx->arena, files, (OutputFile){.path = path, .content = text_bytes(&text)});
    return weights.in_order.count == 0 || add_weights_file(ctx, &weights, weights_path, files);
}

static bool compiled_files(NpusModel *model, const char *path, OutputFiles *files) {
    Session *session = model->session;
    SaveJob job = {.path = path, .options = options_of_backend(session->options, model->backend)};
    if (model->compilation) job.cpu_operators = &model->compilation->compiled.statistics.cpu_operators;
    if (session->options->inputs.count) {
        Runner *runner = model_runner(model);
        GivenInputs given = {0};
        Tensors first;
        if (!runner || !open_inputs(session, &given)) return false;
        InputFeed feed = feed_start(session->ctx, session->ctx->arena, &runner->inputs, &given);
        feed.is_quiet = true; // The check of the stream has read the same files.
        if (!feed_read(&feed, session->ctx->arena, 0, &first)) return false;
        job.test_inputs = first.items;
        close_inputs(session, &given);
    }
    return model->backend->save(session->ctx, model->program, &job, files);
}

bool model_files(NpusModel *model, const char *path, OutputFiles *files) {
    if (model->backend) return compiled_files(model, path, files);
    return model_module(model) && graph_files(model, path, files);
}

static void append_for_make(Text *out, const char *path) {
    for (const char *c = path; *c; c++) {
        if (strchr(" \t#:", *c)) text_append(out, "\\");
        if (*c == '$') text_append(out, "$");
        // Make has no way to write a line break in a name, and `?` matches one.
        text_append_bytes(out, *c == '\n' || *c == '\r' ? "?" : c, 1);
    }
}

void add_depfile(Context *ctx, const char *path, OutputFiles *files) {
    Text text = {.arena = ctx->arena};
    append_for_make(&text, files->items[0].path);
    text_append(&text, ":");
    vec_each(input, &ctx->files_read) {
        text_append(&text, " \\\n  ");
        append_for_make(&text, canonical_path(ctx, *input));
    }
    text_append(&text, "\n");
    vec_push(ctx->arena, files, (OutputFile){.path = path, .content = text_bytes(&text)});
}
