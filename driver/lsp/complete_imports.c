// Completes an import: the files beside the document and in the standard library, and the names that they define.
#include <dirent.h>

#include "driver/lsp/offers.h"
#include "support/embedded.h"

// Joins the names with `separator` after each.
static const char *joined(Arena *arena, Names names, const char *separator) {
    Text text = {.arena = arena};
    vec_each(name, &names) text_printf(&text, "%s%s", *name, separator);
    return text_string(&text);
}

// `rest` is the path of a file within the folder that is being listed.
static void offer_head(Offers *offers, const char *rest, const char *detail) {
    offer(offers, format(offers->request->scratch, "%.*s", (int)strcspn(rest, "/."), rest), ITEM_MODULE, detail);
}

static void offer_folder(Offers *offers, Names names) {
    Arena *scratch = offers->request->scratch;
    const char *own_path = offers->request->document->path, *folder = joined(scratch, names, "/");
    DIR *listing = opendir(path_beside(scratch, own_path, format(scratch, "%s.", folder)));
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        bool is_itself = names.count == 0 && str_equal(entry->d_name, path_basename(own_path));
        const char *after_name = entry->d_name + strcspn(entry->d_name, ".- ");
        bool is_importable = str_equal(after_name, entry->d_type == DT_DIR ? "" : ".npus");
        if (is_importable && !is_itself) offer_head(offers, entry->d_name, NULL);
    }
    if (listing) closedir(listing);
    const char *prefix = format(scratch, "stdlib/%s", folder);
    for (const EmbeddedFile *file = embedded_files; file->path; file++)
        if (str_starts_with(file->path, prefix)) offer_head(offers, file->path + strlen(prefix), "standard library");
}

void offer_imports(Offers *offers, const Cursor *cursor) {
    Document *document = offers->request->document;
    Names module = cursor->imported_from;
    offer_folder(offers, module.count ? module : cursor->path);
    if (module.count == 0) return;
    const char *dotted = joined(offers->request->scratch, module, ".");
    FileName file = find_import(&document->session.loader, (FileName){.path = document->path},
                                intern_range(document->ctx, dotted, strlen(dotted) - 1), 0);
    const FileIndex *index = file.path ? index_file(document, file) : NULL;
    if (index) offer_symbols(offers, index->globals, 0);
}
