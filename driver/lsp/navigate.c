// Definition, references and rename.
#include <glob.h>

#include "driver/lsp/index.h"
#include "parser/token.h"
#include "sema/eval/frame.h"
#include "support/file.h"

typedef VEC(const Occurrence *) Occurrences;

static const Occurrence *occurrence_under(Request *request) {
    Document *document = request->document;
    const Occurrence *occurrence = occurrence_at(index_source(document, document->source), request->span.start);
    return occurrence && occurrence->symbol ? occurrence : NULL;
}

json_t *on_definition(Request *request) {
    Document *document = request->document;
    const Occurrence *occurrence = occurrence_under(request);
    if (!occurrence) return NULL;
    const FileIndex *index = index_source(document, document->source);
    const Symbol *symbol = symbol_origin(occurrence->symbol);
    return location_json(document, binding_before(index, symbol, occurrence->span.start));
}

static void index_folder(Request *request, const char *folder, int depth) {
    Text pattern = {.arena = request->scratch};
    for (const char *c = folder; *c; c++) text_printf(&pattern, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    for (int level = 0; level < depth; level++) {
        glob_t found;
        const char *separator = str_ends_with(text_string(&pattern), "/") ? "" : "/";
        text_printf(&pattern, "%s*", separator);
        if (glob(format(request->scratch, "%s.npus", pattern.data), 0, NULL, &found) == 0)
            for (size_t i = 0; i < found.gl_pathc; i++) index_file(request->document, (FileName){found.gl_pathv[i]});
        globfree(&found);
    }
}

// Indexes the files that may import this one: those that are open, beside it, or in the workspace.
static void index_neighbours(Request *request) {
    enum { WORKSPACE_DEPTH = 4 };
    const Server *server = request->document->server;
    for (const Document *open = server->documents; open; open = open->next)
        index_file(request->document, (FileName){open->path});
    if (request->document->path[0] == '/')
        index_folder(request, path_beside(request->scratch, request->document->path, ""), 1);
    if (server->root) index_folder(request, server->root, WORKSPACE_DEPTH);
}

static Occurrences find_occurrences(Request *request, const Symbol *symbol) {
    Document *document = request->document;
    const FileIndex *home = index_source(document, span_source(request->ctx, symbol->span));
    // A function's variables are its own, but its parameters are named where it is called.
    const SymbolTable *table = table_at(home, symbol->span.start);
    bool is_local = table->is_function && !symbol->definition && !symbol->is_parameter;
    if (!is_local) index_neighbours(request);
    Occurrences found = {0};
    vec_each(source, &request->ctx->sources) {
        const FileIndex *index = map_get(&document->indexes, *source);
        for (int i = 0; index && i < index->occurrences.count; i++)
            if (index->occurrences.items[i].symbol == symbol)
                vec_push(request->scratch, &found, &index->occurrences.items[i]);
    }
    return found;
}

json_t *on_references(Request *request) {
    const Occurrence *under = occurrence_under(request);
    if (!under) return NULL;
    json_t *wants_declaration = json_object_get(json_object_get(request->params, "context"), "includeDeclaration");
    json_t *locations = json_array();
    Occurrences found = find_occurrences(request, under->symbol);
    vec_each(occurrence, &found)
        if (!json_is_false(wants_declaration) || (*occurrence)->span.start != under->symbol->span.start)
            json_array_append_new(locations, location_json(request->document, (*occurrence)->span));
    return locations;
}

// Refuses the request and returns NULL if there is nothing here that may be renamed.
static const Occurrence *renamed_occurrence(Request *request) {
    const Occurrence *under = occurrence_under(request);
    if (!under) request->refusal = "only a name that a file defines can be renamed";
    else if (under->symbol->span.start == under->symbol->span.end) request->refusal = "this is the name of a file";
    else if (is_stdlib_source(span_source(request->ctx, under->symbol->span)))
        request->refusal = "this name belongs to the standard library";
    return request->refusal ? NULL : under;
}

json_t *on_prepare_rename(Request *request) {
    const Occurrence *under = renamed_occurrence(request);
    return under ? range_json(request->document, under->span) : NULL;
}

static const char *rename_problem(Request *request, Occurrences found, const char *text) {
    if (!text || !is_identifier(text)) return "the new name is not an identifier";
    Name name = intern(request->ctx, text);
    Eval eval = eval_new(&request->document->session.loader);
    if (predefined(&eval, name).kind != VALUE_NONE) return format(request->scratch, "`%s` is built in", name);
    vec_each(occurrence, &found) {
        const Symbol *other = symbol_find((*occurrence)->table, name);
        if (other && other != (*occurrence)->symbol)
            return format(request->scratch, "`%s` is already defined, at %s", name,
                          span_place(request->ctx, other->span));
    }
    return NULL;
}

json_t *on_rename(Request *request) {
    const Occurrence *under = renamed_occurrence(request);
    if (!under) return NULL;
    const char *name = json_string_value(json_object_get(request->params, "newName"));
    Occurrences found = find_occurrences(request, under->symbol);
    request->refusal = rename_problem(request, found, name);
    if (request->refusal) return NULL;
    json_t *changes = json_object();
    vec_each(occurrence, &found) {
        const char *uri = source_uri(request->document, span_source(request->ctx, (*occurrence)->span));
        if (!json_object_get(changes, uri)) json_object_set_new(changes, uri, json_array());
        json_array_append_new(json_object_get(changes, uri), edit_json(request->document, (*occurrence)->span, name));
    }
    return json_pack("{so}", "changes", changes);
}
