// Starts sessions, and loads files of rules and targets into them.
#include "driver/session.h"

#include <sys/stat.h>

#include "sema/rewrite/check.h"
#include "support/embedded.h"

void session_start(Session *session, Context *ctx, const Options *options) {
    *session = (Session){.ctx = ctx, .loader = {.ctx = ctx}, .options = options};
    backends_add_vocabulary(ctx);
}

Unit *unit_check_targets(Session *session, Unit *unit) {
    if (!unit || unit->has_failed || !targets_check(&session->loader, unit)) return NULL;
    vec_each(class, &unit->targets) {
        const Target *target = (*class)->unit == unit ? target_new(&session->loader, *class) : NULL;
        const Backend *backend = target ? backend_of_target(target) : NULL;
        if (backend && backend->check_target && !backend->check_target(target)) return NULL;
    }
    return unit;
}

static void note_file_versions(Session *session) {
    Context *ctx = session->ctx;
    vec_each(path, &ctx->files_read) {
        struct stat now;
        if (!map_get(&session->file_versions, *path) && stat(*path, &now) == 0 && S_ISREG(now.st_mode))
            map_put(ctx->arena, &session->file_versions, *path, COPY_ARRAY(ctx->arena, struct stat, &now, 1));
    }
}

static bool has_changed(const Session *session, Name path) {
    const struct stat *then = map_get(&session->file_versions, path);
    struct stat now;
    return then && stat(path, &now) == 0 &&
           (now.st_ino != then->st_ino || now.st_size != then->st_size ||
            memcmp(&now.st_mtim, &then->st_mtim, sizeof now.st_mtim) != 0);
}

// Any of the user's files may import the one that has changed, so the loader forgets them all.
static void forget_edited_files(Session *session) {
    Context *ctx = session->ctx;
    bool any_has_changed = false;
    vec_each(path, &ctx->files_read) any_has_changed |= has_changed(session, *path);
    if (!any_has_changed) return;
    vec_each(path, &ctx->files_read) {
        Name key = canonical_path(ctx, *path);
        map_put(ctx->arena, &session->loader.units, key, NULL);
        if (has_changed(session, *path)) map_put(ctx->arena, &session->loader.weights, key, NULL);
    }
    session->file_versions = (Map){0};
}

Unit *unit_load_checked(Session *session, const char *path) {
    forget_edited_files(session);
    Unit *unit = load_file(&session->loader, path);
    note_file_versions(session);
    return unit_check_targets(session, unit);
}

// The built-in target `a-b` is the file stdlib/targets/a_b.npus.
static char *respelt(Arena *arena, const char *name, char from, char to) {
    char *copy = (char *)format(arena, "%s", name);
    for (char *c = copy; (c = strchr(c, from));) *c = to;
    return copy;
}

Names builtin_targets(Context *ctx) {
    Names names = {0};
    for (const EmbeddedFile *file = embedded_files; file->path; file++) {
        const char *stem = path_with_extension(ctx->arena, path_basename(file->path), "");
        if (str_equal(file->path, format(ctx->arena, "stdlib/targets/%s.npus", stem)))
            vec_push(ctx->arena, &names, intern(ctx, respelt(ctx->arena, stem, '_', '-')));
    }
    return names;
}

const Unit *unit_load_target(Session *session, const char *name) {
    Context *ctx = session->ctx;
    if (name && str_ends_with(name, ".npus")) return unit_load_checked(session, name);
    Names targets = builtin_targets(ctx);
    if (name && names_contain(&targets, intern(ctx, name))) {
        const Unit *unit =
            load_stdlib(&session->loader, format(ctx->arena, "targets.%s", respelt(ctx->arena, name, '-', '_')));
        return unit && !unit->has_failed ? unit : NULL;
    }
    Text known = {.arena = ctx->arena};
    vec_each(target, &targets) text_printf(&known, "%s, ", *target);
    if (name) error_in(ctx, NULL, "there is no target `%s`", name);
    else error_in(ctx, NULL, "compiling needs a target");
    add_help(ctx, "`--target` takes %sor a .npus file", text_string(&known));
    return NULL;
}
