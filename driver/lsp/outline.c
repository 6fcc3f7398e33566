// The symbols of a document: its classes, functions and constants.
#include "driver/lsp/index.h"

// The protocol's numbers.
enum { SYMBOL_CLASS = 5, SYMBOL_METHOD = 6, SYMBOL_FUNCTION = 12, SYMBOL_CONSTANT = 14 };

typedef struct Outline {
    Request *request;
    const Stmt *owner; // NULL at the top of the file
    const Stmt *stmt;
    json_t *symbols;
} Outline;

static json_t *outline_of(Request *request, const Stmt *owner, Suite suite);

static void add_symbol(Identifier name, void *data) {
    Outline *outline = data;
    Document *document = outline->request->document;
    const Stmt *stmt = outline->stmt;
    bool in_class = outline->owner && outline->owner->kind == STMT_CLASS;
    int kind = stmt->kind == STMT_CLASS ? SYMBOL_CLASS
               : stmt->kind == STMT_DEF ? (in_class ? SYMBOL_METHOD : SYMBOL_FUNCTION)
                                        : SYMBOL_CONSTANT;
    json_t *symbol = json_pack("{ss si so so}", "name", name.name, "kind", kind, "range",
                               range_json(document, stmt->span), "selectionRange", range_json(document, name.span));
    json_array_append_new(outline->symbols, symbol);
    if (kind == SYMBOL_CONSTANT) return;
    const Definition *definition = stmt->definition;
    json_object_set_new(symbol, "children", outline_of(outline->request, stmt, definition_body(definition)));
    if (definition->decorators.count)
        json_object_set_new(symbol, "detail",
                            json_text(span_text(document->ctx, definition->decorators.items[0]->span)));
}

static void add_suite(Outline *outline, Suite suite) {
    bool in_function = outline->owner && outline->owner->kind == STMT_DEF;
    vec_each(item, &suite) {
        const Stmt *stmt = outline->stmt = *item;
        bool is_constant = !in_function && (stmt->kind == STMT_ASSIGN || stmt->kind == STMT_ANNOTATED);
        if (is_constant || stmt->kind == STMT_DEF || stmt->kind == STMT_CLASS)
            stmt_each_bound_name(outline->request->ctx, stmt, add_symbol, outline);
        if (stmt->kind == STMT_ERROR) continue;
        add_suite(outline, stmt->body);
        add_suite(outline, stmt->otherwise);
    }
}

static json_t *outline_of(Request *request, const Stmt *owner, Suite suite) {
    Outline outline = {request, owner, .symbols = json_array()};
    add_suite(&outline, suite);
    return outline.symbols;
}

json_t *on_document_symbol(Request *request) {
    return outline_of(request, NULL, index_source(request->document, request->document->source)->body);
}
