// `import` and `from ... import`.
#include "sema/eval/frame.h"
#include "support/embedded.h"

static const char *head_of(Context *ctx, const char *path) {
    return intern_range(ctx, path, strcspn(path, "."));
}

static Value report_no_file(Eval *eval, const char *name, Span span) {
    Context *ctx = eval->ctx;
    eval_error(eval, span, "there is no file for `%s` beside this one or in the standard library", name);
    NearName near = {.word = name};
    for (const EmbeddedFile *file = embedded_files; file->path; file++) {
        if (!str_starts_with(file->path, "stdlib/")) continue;
        char *dotted = (char *)format(ctx->arena, "%.*s", (int)strcspn(file->path + 7, "."), file->path + 7);
        for (char *slash; (slash = strchr(dotted, '/'));) *slash = '.';
        near_name_consider(&near, dotted);
    }
    add_suggestion(ctx, span, near.best);
    return ERROR_VALUE;
}

// Loads the file that an import names. Returns None if there is no such file.
static Value find_unit(Eval *eval, const char *name, int level, Span span) {
    Loader *loader = eval->loader;
    int outer_depth = loader->depth;
    // Each file on the way costs about as much stack as this many expressions.
    loader->depth = eval->depth + 8;
    bool is_too_deep = loader->depth >= MAX_EVAL_DEPTH;
    Unit *unit = is_too_deep ? NULL : load_import(loader, eval->frame->unit, name, level);
    loader->depth = outer_depth;
    if (is_too_deep) return eval_error(eval, span, "imports are nested too deeply");
    if (!unit) return NONE_VALUE;
    if (unit->is_loading) return eval_error(eval, span, "`%s` imports this file in turn", name);
    eval->frame->has_failed |= unit->has_failed;
    record_reference(eval, span, (Span){.start = unit->source->base, .end = unit->source->base}, value_object(unit));
    return value_object(unit);
}

static bool is_python_module(Context *ctx, const char *path) {
    const char *head = head_of(ctx, path);
    static const char *const packages[] = {"tvm", "math", "typing", "numpy", "pytest", "torch"};
    for (size_t i = 0; i < COUNT_OF(packages); i++)
        if (str_equal(head, packages[i])) return true;
    return false;
}

// Pasted text imports much that its graphs never use. Such a name becomes an empty module, whose use is the error.
static Value imported_member(Eval *eval, Value module, Name name, Span span) {
    Namespace *space = value_as(module, OBJECT_NAMESPACE);
    bool is_open = space && !str_equal(space->path, "math") && !str_equal(space->path, "tvm.script");
    if (is_open && namespace_find(eval, space, name, span).kind == VALUE_NONE)
        return namespace_named(eval->ctx, format(eval->arena, "%s.%s", space->path, name));
    return eval_attribute(eval, module, name, span, span);
}

static Value find_module(Eval *eval, const char *path, int level, Span span) {
    if (level > 0 || !is_python_module(eval->ctx, path)) return find_unit(eval, path, level, span);
    Value module = namespace_named(eval->ctx, head_of(eval->ctx, path));
    for (const char *dot = path; (dot = strchr(dot, '.')) && !failed(module); dot++)
        module = imported_member(eval, module, head_of(eval->ctx, dot + 1), span);
    return module;
}

static void add_classes(Eval *eval, Value imported) {
    Unit *own = eval->frame->unit;
    const Unit *unit = value_as(imported, OBJECT_UNIT);
    if (value_as(imported, OBJECT_CLASS)) unit_add_class(eval->ctx, own, value_as(imported, OBJECT_CLASS));
    if (!unit) return;
    vec_each(class, &unit->rewriters) unit_add_class(eval->ctx, own, *class);
    vec_each(class, &unit->targets) unit_add_class(eval->ctx, own, *class);
}

// `import a.b` binds `a` to a folder that holds `b`.
static void bind_path(Eval *eval, Scope *scope, const char *path, Value module, Span span) {
    Context *ctx = eval->ctx;
    Name head = head_of(ctx, path);
    if (!strchr(path, '.')) {
        scope_bind(scope, head, module, span);
        return;
    }
    const Binding *existing = scope_find_own(scope, head);
    Class *folder = existing ? value_as(existing->value, OBJECT_CLASS) : NULL;
    if (!folder || folder->unit) {
        folder = COPY_ARRAY(
            ctx->arena, Class,
            (&(Class){.object = {.kind = OBJECT_CLASS}, .name = head, .members = scope_new(ctx->arena, NULL)}), 1);
        scope_bind(scope, head, value_object(folder), span);
    }
    bind_path(eval, folder->members, strchr(path, '.') + 1, module, span);
}

static bool import_module(Eval *eval, const ImportItem *item) {
    Identifier path = item->path;
    Value module = find_module(eval, path.name, 0, path.span);
    if (module.kind == VALUE_NONE) module = report_no_file(eval, path.name, path.span);
    if (failed(module)) return false;
    add_classes(eval, module);
    if (item->alias.name) bind_name(eval, item->alias.name, module, item->alias.span);
    else if (value_as(module, OBJECT_UNIT)) bind_path(eval, eval->frame->scope, path.name, module, path.span);
    return true;
}

static bool import_member(Eval *eval, const Import *import, Value module, const ImportItem *item) {
    Identifier name = item->path;
    const Unit *unit = value_as(module, OBJECT_UNIT);
    Value member = NONE_VALUE;
    // It may be a file of the folder, as in `from nn import nhwc`.
    if (module.kind == VALUE_NONE || (unit && !scope_find_own(unit->globals, name.name))) {
        const char *folder = import->module.name;
        const char *path = folder ? format(eval->arena, "%s.%s", folder, name.name) : name.name;
        member = find_unit(eval, path, import->level, name.span);
        if (member.kind == VALUE_NONE && !unit)
            member = report_no_file(eval, folder ? folder : path, folder ? import->module.span : name.span);
    }
    if (member.kind == VALUE_NONE && unit && unit->has_failed && !scope_find_own(unit->globals, name.name))
        return false;
    if (member.kind == VALUE_NONE) member = imported_member(eval, module, name.name, name.span);
    if (failed(member)) return false;
    add_classes(eval, member);
    if (item->alias.name) {
        bind_name(eval, item->alias.name, member, item->alias.span);
    } else {
        // The name keeps the place of its definition, which is where an editor should go.
        const Binding *origin = unit ? scope_find_own(unit->globals, name.name) : NULL;
        scope_bind(eval->frame->scope, name.name, member, origin ? origin->span : name.span);
    }
    return true;
}

static bool import_all(Eval *eval, const Import *import, Value module, Span span) {
    const Unit *unit = value_as(module, OBJECT_UNIT);
    if (module.kind == VALUE_NONE && import->module.name)
        return !failed(report_no_file(eval, import->module.name, import->module.span));
    if (!unit) return !failed(eval_error(eval, span, "`*` imports only from a .npus file"));
    vec_each(binding, &unit->globals->bindings)
        if (binding->name[0] != '_') scope_bind(eval->frame->scope, binding->name, binding->value, binding->span);
    add_classes(eval, module);
    return true;
}

static bool import_from(Eval *eval, const Import *import, Span span) {
    Identifier path = import->module;
    if (path.name && str_equal(path.name, "__future__")) return true;
    Value module = path.name ? find_module(eval, path.name, import->level, path.span) : NONE_VALUE;
    if (failed(module)) return false;
    if (import->count == 0) return import_all(eval, import, module, span);
    vec_each(item, import)
        if (!import_member(eval, import, module, item)) return false;
    return true;
}

Flow run_import(Eval *eval, const Stmt *stmt) {
    if (eval->frame->kind != FRAME_FILE) {
        eval_error(eval, stmt->span, "an import belongs at the top level of a file");
        return FLOW_FAILED;
    }
    if (stmt->kind == STMT_FROM_IMPORT) return import_from(eval, stmt->import, stmt->span) ? FLOW_NEXT : FLOW_FAILED;
    vec_each(item, stmt->import)
        if (!import_module(eval, item)) return FLOW_FAILED;
    return FLOW_NEXT;
}
