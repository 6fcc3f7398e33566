#include "sema/eval/loader.h"

#include "parser/parser.h"
#include "sema/eval/frame.h"
#include "sema/ir/transform.h"
#include "support/embedded.h"
#include "support/file.h"

// The module that holds the function, or NULL for one that stands outside its file's module.
static Module *module_of(const Closure *closure) {
    if (closure->owner) return closure->owner->module;
    return closure->unit->module->name ? NULL : closure->unit->module;
}

void build_unbuilt_functions(Loader *loader, Unit *unit) {
    for (int i = 0; i < unit->unbuilt.count; i++) {
        Closure *closure = unit->unbuilt.items[i];
        if (closure->decorator.kind != DECORATOR_FUNCTION) {
            vec_push(loader->ctx->arena, &unit->unchecked, closure);
            continue;
        }
        Function *function = closure_function(loader, closure);
        unit->has_failed |= !function;
        if (!function || !module_of(closure)) continue;
        function->module = module_of(closure);
        vec_push(loader->ctx->arena, &function->module->functions, function);
    }
    unit->unbuilt.count = 0;
}

static void finish_unit(Loader *loader, Unit *unit) {
    build_unbuilt_functions(loader, unit);
    // The standard library is checked by its tests, and not at each start.
    for (int i = 0; !unit->is_stdlib && i < unit->unchecked.count; i++)
        unit->has_failed |= !closure_check_names(loader, unit->unchecked.items[i], NULL);
    if (!unit->module) return;
    unit->module->dataflow_count = loader->dataflow_count;
    if (!unit->has_failed && unit->has_calls) module_adopt_callees(loader->ctx, unit->module);
}

static Unit *run_unit(Loader *loader, Source *source, Name key, bool is_stdlib) {
    Context *ctx = loader->ctx;
    Unit *unit = NEW(ctx->arena, Unit);
    *unit = (Unit){.object = {.kind = OBJECT_UNIT},
                   .source = source,
                   .globals = scope_new(ctx->arena, NULL),
                   .is_stdlib = is_stdlib,
                   .is_loading = true};
    map_put(ctx->arena, &loader->units, key, unit);
    const SyntaxTree *tree =
        is_stdlib && !loader->references ? parse_file_lazily(ctx, source) : parse_file(ctx, source);

    Eval eval = eval_new(loader);
    Frame frame = {.kind = FRAME_FILE, .scope = unit->globals, .unit = unit};
    // An arena of its own marks the file's lists and dicts as not to be changed by anything that runs later.
    eval.arena = arena_create(ctx);
    eval.steps_left += source->size;
    eval.frame = &frame;
    bool has_stopped = run_suite(&eval, tree->body) != FLOW_NEXT;
    unit->has_failed |= has_stopped || frame.has_failed || tree->has_errors;
    if (!has_stopped) finish_unit(loader, unit);
    unit->is_loading = false;
    return unit;
}

Unit *load_source(Loader *loader, Source *source) {
    return run_unit(loader, source, canonical_path(loader->ctx, source->path), false);
}

static bool host_text(const Loader *loader, const char *path, Bytes *text) {
    return loader->read_source && loader->read_source(loader->host, path, text);
}

Source *loader_read(Loader *loader, FileName file) {
    const char *embedded = file.is_embedded ? embedded_text(file.path) : NULL;
    Bytes text = {.data = (const uint8_t *)embedded, .size = embedded ? strlen(embedded) : 0};
    return embedded || host_text(loader, file.path, &text) ? source_add(loader->ctx, file.path, text)
                                                           : source_load(loader->ctx, file.path);
}

static Unit *load_named(Loader *loader, FileName file) {
    if (!file.path) return NULL;
    Name key = file.is_embedded ? intern(loader->ctx, file.path) : canonical_path(loader->ctx, file.path);
    Unit *unit = map_get(&loader->units, key);
    Source *source = unit ? NULL : loader_read(loader, file);
    return source ? run_unit(loader, source, key, file.is_embedded) : unit;
}

Unit *load_file(Loader *loader, const char *path) {
    return load_named(loader, (FileName){.path = path});
}

// Turns the module "a.b" into the path "a/b.npus" within `folder`.
static const char *path_of_module(Context *ctx, const char *folder, const char *name) {
    Text path = {.arena = ctx->arena};
    text_append(&path, folder);
    for (const char *c = name; *c; c++) text_append_bytes(&path, *c == '.' ? "/" : c, 1);
    text_append(&path, ".npus");
    return text_string(&path);
}

static FileName find_embedded(const char *path) {
    return (FileName){.path = embedded_text(path) ? path : NULL, .is_embedded = true};
}

Unit *load_stdlib(Loader *loader, const char *name) {
    return load_named(loader, find_embedded(path_of_module(loader->ctx, "stdlib/", name)));
}

FileName find_import(const Loader *loader, FileName importer, const char *name, int level) {
    Context *ctx = loader->ctx;
    Text folder = {.arena = ctx->arena};
    for (int i = 1; i < level; i++) text_append(&folder, "../");
    const char *path = path_beside(ctx->arena, importer.path, path_of_module(ctx, text_string(&folder), name));
    if (importer.is_embedded && level) return find_embedded(path);
    // A file named like one of the standard library may import that one.
    if (!importer.is_embedded && canonical_path(ctx, path) != canonical_path(ctx, importer.path) &&
        (file_exists(path) || host_text(loader, path, &(Bytes){0})))
        return (FileName){.path = path};
    return level ? (FileName){0} : find_embedded(path_of_module(ctx, "stdlib/", name));
}

Unit *load_import(Loader *loader, const Unit *importer, const char *name, int level) {
    return load_named(
        loader, find_import(loader, (FileName){.path = importer->source->path, .is_embedded = importer->is_stdlib},
                            name, level));
}

void loader_provide_weights(Loader *loader, const char *path, const Weights *weights) {
    map_put(loader->ctx->arena, &loader->weights, canonical_path(loader->ctx, path), weights);
}
