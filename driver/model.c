// Loads models of every kind.
#include "driver/model.h"

#include "formats/format.h"
#include "formats/kit/edges.h"
#include "formats/kit/source.h"

static NpusModel *model_new(Session *session, const char *path) {
    NpusModel *model = NEW(session->ctx->arena, NpusModel);
    *model = (NpusModel){.session = session, .path = intern(session->ctx, path)};
    return model;
}

NpusModel *model_of_unit(Session *session, const char *path, const Unit *unit) {
    if (!unit || unit->has_failed) return NULL;
    NpusModel *model = model_new(session, path);
    model->unit = unit;
    model->module = unit->module;
    return model;
}

NpusModel *model_of_file(Session *session, const Backend *backend, const ModelFile *file, const void *hardware) {
    NpusModel *model = model_new(session, file->path);
    model->file = *file;
    model->backend = backend;
    model->program = backend->load(session->ctx, file, options_of_backend(session->options, backend), hardware);
    return model->program ? model : NULL;
}

NpusModel *model_of_function(const NpusModel *source, Function *function) {
    Arena *arena = source->session->ctx->arena;
    NpusModel *model = model_new(source->session, source->path);
    model->file = source->file;
    model->is_shaped = true;
    model->module = function->module = NEW(arena, Module);
    function->is_private = false;
    vec_push(arena, &model->module->functions, function);
    return model;
}

static const char *import_comment(Context *ctx, const char *path) {
    return format(ctx->arena, "Imported from %s.", path_basename(path));
}

static bool changes_edges(const Options *options) {
    return options->nhwc || options->carried.count > 0;
}

static bool change_edges(Session *session, Module *module) {
    Context *ctx = session->ctx;
    const Options *options = session->options;
    Function *function = module->functions.items[0];
    settle_names(ctx, function);
    return (options->carried.count == 0 ||
            carry_as_state(ctx, function, options->carried.items, options->carried.count)) &&
           (!options->nhwc || put_channels_last(ctx, function, options->nhwc));
}

static Module *import_file(Session *session, const ModelFormat *format, const ModelFile *file) {
    ImportRequest request = {.path = file->path, .file = file->bytes, .loader = &session->loader};
    Module *module = parse_dims(session, &request.dims) ? format->import(session->ctx, &request) : NULL;
    return module && (!changes_edges(session->options) || change_edges(session, module)) ? module : NULL;
}

// An imported model is checked as the text that `import` would write, so messages and reports have lines to point at.
static Unit *load_imported(Session *session, const ModelFormat *model_format, const ModelFile *file) {
    static const char WEIGHTS_PATH[] = "<imported>.safetensors";
    Context *ctx = session->ctx;
    const Module *module = import_file(session, model_format, file);
    if (!module) return NULL;
    ModelSource *imported = NEW(ctx->arena, ModelSource);
    *imported = model_source(ctx, module, import_comment(ctx, file->path), WEIGHTS_PATH);
    loader_provide_weights(&session->loader, WEIGHTS_PATH, &imported->weights);
    const char *name = format(ctx->arena, "<%s>", path_basename(file->path));
    Source *source = source_add(ctx, name, (Bytes){(const uint8_t *)imported->text, strlen(imported->text)});
    return source ? load_source(&session->loader, source) : NULL;
}

static NpusModel *load_text(Session *session, const ModelFile *file) {
    Source *source = source_add(session->ctx, file->path, file->bytes);
    Unit *unit = source ? load_source(&session->loader, source) : NULL;
    return model_of_unit(session, file->path, unit_check_targets(session, unit));
}

static NpusModel *read_model(Session *session, const char *path, Bytes bytes) {
    Context *ctx = session->ctx;
    session->loader.allows_stale_weights = session->options->random_weights;
    ModelFile file = {.path = intern(ctx, path), .bytes = bytes};
    const Backend *backend = backend_of_file(&file, FILE_COMPILED);
    // A .tflite must be read before anyone can tell whether it has been compiled.
    if (!backend && (str_ends_with(path, ".tflite") || tflite_recognise(bytes))) {
        file.tflite = tflite_read(ctx, ctx->arena, path, bytes);
        if (!file.tflite) return NULL;
        backend = backend_of_file(&file, FILE_COMPILED);
    }
    const ModelFormat *model_format = backend ? NULL : model_format_of(path, bytes);
    if (!model_format && changes_edges(session->options)) {
        error_in(ctx, path, "`--nhwc` and `--carry` apply as a %s model is imported, and this is none",
                 model_extensions_text(ctx->arena));
        add_help(ctx, "give them to the command that made this file");
        return NULL;
    }
    if (backend)
        return options_suit_backend(ctx, session->options, backend) ? model_of_file(session, backend, &file, NULL)
                                                                    : NULL;
    if (!model_format) return refuse_pytorch_file(ctx, path, bytes) ? NULL : load_text(session, &file);
    NpusModel *model = model_of_unit(session, path, load_imported(session, model_format, &file));
    if (!model) return NULL;
    model->file = file;
    model->is_imported = true;
    return model;
}

NpusModel *model_from_bytes(Session *session, const char *path, Bytes bytes) {
    NpusModel *model = read_model(session, path, bytes);
    if (model && model_is_made_up(model))
        warning_at(session->ctx, NO_SPAN, "%s was made with `--random-weights`, so its results mean nothing", path);
    return model;
}

NpusModel *model_load(Session *session, const char *path) {
    Arena *arena = arena_create(session->ctx);
    Bytes bytes;
    if (!file_read(session->ctx, arena, path, NO_SPAN, &bytes)) return NULL;
    NpusModel *model = model_from_bytes(session, path, bytes);
    if (model && !model->file.bytes.data) arena_destroy(arena); // Source text has been copied.
    return model;
}

NpusModel *model_import(Session *session, const char *path) {
    Context *ctx = session->ctx;
    NpusModel *model = model_new(session, path);
    ModelFile *file = &model->file;
    file->path = model->path;
    if (!file_read(ctx, ctx->arena, path, NO_SPAN, &file->bytes)) return NULL;
    const ModelFormat *model_format = model_format_of(path, file->bytes);
    if (!model_format) {
        if (!refuse_pytorch_file(ctx, path, file->bytes))
            error_in(ctx, path, "this is not a %s model", model_extensions_text(ctx->arena));
        return NULL;
    }
    model->module = import_file(session, model_format, file);
    model->is_imported = true;
    model->comment = import_comment(ctx, path);
    return model->module ? model : NULL;
}

Module *model_module(NpusModel *model) {
    Context *ctx = model->session->ctx;
    if (model->backend) {
        error_in(ctx, model->path, "this model has been compiled already, and holds commands in place of a graph");
        add_help(ctx, "`npus run` runs it, and `npus dis` lists it");
    } else if (!model->module) {
        error_in(ctx, model->path, "this file has no `@R.function` and no `@I.ir_module`");
    }
    return model->module;
}
