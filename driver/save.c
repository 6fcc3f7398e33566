// Models as text and as files.
#include "codegen/ethosu/firmware/c_output.h"
#include "driver/model.h"
#include "formats/kit/source.h"
#include "formats/tflite/import/import.h"
#include "sema/ir/print/print.h"

bool model_text(NpusModel *model, Text *out) {
    Context *ctx = model->npus->ctx;
    if (model->ethosu) ethosu_disassemble(ctx, model->ethosu, out);
    else if (model->tile) tile_disassemble(ctx, model->tile, out);
    else if (model_module(model)) module_print(ctx, model->unit->module, &(PrintOptions){0}, out);
    else return false;
    return true;
}

static bool add_source(Context *ctx, const char *path, const char *text, const Weights *weights, OutputFiles *files) {
    vec_push(ctx->arena, files, (OutputFile){path, {(const uint8_t *)text, strlen(text)}});
    if (weights->in_order.count == 0) return true;
    Bytes content = weights_to_file(ctx, weights);
    vec_push(ctx->arena, files, (OutputFile){path_with_extension(ctx->arena, path, ".safetensors"), content});
    return content.data;
}

static const char *weights_name(Context *ctx, const char *path) {
    return path_with_extension(ctx->arena, path_basename(path), ".safetensors");
}

bool module_files(Context *ctx, const Module *module, const char *path, OutputFiles *files) {
    Weights weights = {0};
    Text text = {.arena = ctx->arena};
    module_print(ctx, module, &(PrintOptions){.weights = &weights, .weights_path = weights_name(ctx, path)}, &text);
    return add_source(ctx, path, text_string(&text), &weights, files);
}

bool source_files(Context *ctx, const Module *module, const char *comment, const char *path, OutputFiles *files) {
    ModelSource source = model_source(ctx, module, comment, weights_name(ctx, path));
    return add_source(ctx, path, source.text, &source.weights, files);
}

bool import_files(Context *ctx, const char *tflite_path, const char *path, OutputFiles *files) {
    Bytes file;
    if (!file_read(ctx, ctx->arena, tflite_path, NO_SPAN, &file)) return false;
    const TfliteModel *tflite = tflite_read(ctx, ctx->arena, tflite_path, file);
    const Module *module = tflite ? import_tflite(ctx, tflite, tflite_path) : NULL;
    if (!module) return false;
    const char *comment = format(ctx->arena, "Imported from %s.", path_basename(tflite_path));
    return source_files(ctx, module, comment, path, files);
}

static bool c_files(NpusModel *model, const char *path, OutputFiles *files) {
    Npus *npus = model->npus;
    const Options *options = &npus->options;
    COutput output = {path, options->emit && str_equal(options->emit, "tflite-array"), options->self_test};
    Tensors given = {0}, inputs = {0};
    Types types = {0};
    if (options->self_test && options->inputs.count) {
        if (!read_inputs(npus, &given) || !model_input_types(model, &types) ||
            !fit_inputs(npus->ctx, npus->ctx->arena, &types, &given, &options->inputs, 0, &inputs))
            return false;
        output.test_inputs = inputs.items;
    }
    return c_output(npus->ctx, &model->system, model->file, &output, files);
}

bool model_files(NpusModel *model, const char *path, OutputFiles *files) {
    Context *ctx = model->npus->ctx;
    const Options *options = &model->npus->options;
    if (model->unit) return model_module(model) && module_files(ctx, model->unit->module, path, files);
    bool is_c = str_ends_with(path, ".c") || str_ends_with(path, ".cc") || str_ends_with(path, ".cpp");
    if (model->ethosu && is_c) return c_files(model, path, files);
    if (is_c || str_ends_with(path, model->tile ? ".tflite" : ".npub") || str_ends_with(path, ".npus")) {
        error_in(ctx, path, "a model for %s",
                 model->tile ? "a tile NPU is written as .npub" : "an Ethos-U is written as .tflite or .c");
        return false;
    }
    if (options->emit || options->self_test) {
        error_in(ctx, path, "`--%s` needs an output that ends in .c", options->emit ? "emit" : "self-test");
        return false;
    }
    vec_push(ctx->arena, files, (OutputFile){path, model->file});
    return true;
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
    vec_push(ctx->arena, files, (OutputFile){path, text_bytes(&text)});
}
