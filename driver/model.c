// Loads models of every kind.
#include "driver/model.h"

#include "codegen/ethosu/vela_ini.h"
#include "codegen/tile/compile.h"
#include "formats/kit/source.h"
#include "formats/tflite/import/import.h"
#include "sema/rewrite/check.h"

static NpusModel *model_new(Npus *npus, const char *path) {
    return COPY_ARRAY(npus->ctx->arena, NpusModel, (&(NpusModel){npus, intern(npus->ctx, path)}), 1);
}

bool board_from_options(Npus *npus, const EthosuConfig *config, EthosuSystem *system) {
    const Options *options = &npus->options;
    EthosuBoard board = {options->configs.items, options->configs.count, options->system_config, options->memory_mode};
    return ethosu_read_system(npus->ctx, config, &board, system);
}

static bool load_ethosu(NpusModel *model, const EthosuSystem *system) {
    model->ethosu = ethosu_program_load(model->npus->ctx, model->path, model->tflite);
    if (!model->ethosu) return false;
    if (system) model->system = *system;
    return system || board_from_options(model->npus, ethosu_program_config(model->ethosu), &model->system);
}

NpusModel *model_from_compiled(Npus *npus, const char *path, Bytes file, const EthosuSystem *system) {
    Context *ctx = npus->ctx;
    NpusModel *model = model_new(npus, path);
    model->file = file;
    if (tile_is_compiled(file)) {
        model->tile = tile_program_load(ctx, path, file);
        const char *power = npus->options.power;
        return model->tile && (!power || tile_program_set_power(ctx, model->tile, power)) ? model : NULL;
    }
    model->tflite = tflite_read(ctx, ctx->arena, path, file);
    return model->tflite && load_ethosu(model, system) ? model : NULL;
}

Unit *unit_check_targets(Npus *npus, Unit *unit) {
    if (!unit || unit->has_failed || !targets_check(&npus->loader, unit)) return NULL;
    vec_each(class, &unit->targets) {
        const Target *target = (*class)->unit == unit ? target_new(&npus->loader, *class) : NULL;
        if (target && tile_is_target(target) && !tile_check_target(target)) return NULL;
    }
    return unit;
}

Unit *unit_load_checked(Npus *npus, const char *path) {
    return unit_check_targets(npus, load_file(&npus->loader, path));
}

// A .tflite is checked as the text that `import` would write, so messages and reports have lines to point at.
static Unit *load_imported(NpusModel *model) {
    Context *ctx = model->npus->ctx;
    const Module *module = import_tflite(ctx, model->tflite, model->path);
    if (!module) return NULL;
    const char *weights_path = "<imported>.safetensors";
    ModelSource *imported = NEW(ctx->arena, ModelSource);
    *imported =
        model_source(ctx, module, format(ctx->arena, "Imported from %s.", path_basename(model->path)), weights_path);
    loader_provide_weights(&model->npus->loader, weights_path, &imported->weights);
    const char *name = format(ctx->arena, "<%s>", path_basename(model->path));
    Source *source = source_add(ctx, name, (Bytes){(const uint8_t *)imported->text, strlen(imported->text)});
    Unit *unit = source ? load_source(&model->npus->loader, source) : NULL;
    return unit && !unit->has_failed ? unit : NULL;
}

NpusModel *model_from_bytes(Npus *npus, const char *path, Bytes file) {
    Context *ctx = npus->ctx;
    npus->loader.allows_stale_weights = npus->options.random_weights;
    if (tile_is_compiled(file)) return model_from_compiled(npus, path, file, NULL);
    NpusModel *model = model_new(npus, path);
    if (str_ends_with(path, ".npub")) {
        error_in(ctx, path, "this is not a .npub file");
        return NULL;
    }
    if (!str_ends_with(path, ".tflite") && !tflite_recognise(file)) {
        Source *source = source_add(ctx, path, file);
        model->unit = source ? unit_check_targets(npus, load_source(&npus->loader, source)) : NULL;
        return model->unit ? model : NULL;
    }
    model->file = file;
    model->tflite = tflite_read(ctx, ctx->arena, path, file);
    if (!model->tflite) return NULL;
    if (ethosu_is_compiled(model->tflite)) return load_ethosu(model, NULL) ? model : NULL;
    model->unit = load_imported(model);
    return model->unit ? model : NULL;
}

NpusModel *model_load(Npus *npus, const char *path) {
    Context *ctx = npus->ctx;
    Arena *arena = arena_create(ctx);
    Bytes file;
    NpusModel *model = file_read(ctx, arena, path, NO_SPAN, &file) ? model_from_bytes(npus, path, file) : NULL;
    // Source text has been copied.
    if (model && !model->file.data) arena_destroy(arena);
    return model;
}

Module *model_module(NpusModel *model) {
    Context *ctx = model->npus->ctx;
    if (!model->unit) {
        error_in(ctx, model->path, "this model has been compiled already, and holds commands in place of a graph");
        add_help(ctx, "`npus run` runs it, and `npus dis` lists it");
        return NULL;
    }
    if (!model->unit->module) error_in(ctx, model->path, "this file has no `@R.function` and no `@I.ir_module`");
    return model->unit->module;
}
